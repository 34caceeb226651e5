"""What a running export tells its caller. Each event arrives on the thread that called it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from gatekeeper.export.manifest import PartFile
from gatekeeper.model.findings import Finding
from gatekeeper.model.verdicts import Verdict


@dataclass(frozen=True, slots=True)
class Planned:
    """The work is known. Sent again whenever earlier work has to be redone."""

    chunks: int | None
    """None for a topic, whose parts cannot be counted beforehand."""
    done: int
    rows: int


@dataclass(frozen=True, slots=True)
class Committed:
    """A chunk is durable, and a resumed run will not read it again."""

    part: PartFile | None
    """None if the chunk had no rows."""
    chunks: int | None
    done: int
    rows: int
    """Of this run so far."""


@dataclass(frozen=True, slots=True)
class Waiting:
    """The gate is closed. Sent again when the reason changes."""

    reason: str
    verdict: Verdict | None
    at_document: bool = False
    """It is closed to one row, so to mend that in the source opens it too."""


@dataclass(frozen=True, slots=True)
class Resumed:
    """The gate has opened after a `Waiting`."""


@dataclass(frozen=True, slots=True)
class Discarded:
    """Committed parts were given up, because their rows are read again."""

    parts: int
    reason: str


@dataclass(frozen=True, slots=True)
class Warned:
    """Something that the operator should know of, and that does not stop the run."""

    message: str
    finding: Finding | None = None
    """If it is one of the run's own, which no verdict has."""


Progress: TypeAlias = Planned | Committed | Waiting | Resumed | Discarded | Warned
OnProgress: TypeAlias = Callable[[Progress], object]
