"""What the decision needs of a schema registry. The caller supplies it; replay has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Level
from gatekeeper.model.verdicts import Subject


@dataclass(frozen=True, slots=True)
class Registration:
    """A shape that has become a table's baseline. It is sent again when the level changes."""

    table: TableId
    shape: ColumnSet
    level: Level
    previous: Subject | None
    """Where the baseline before it is registered."""
    forced: bool
    """An operator or `on_drift` let it through, so a refusal starts a new generation instead."""
    level_changed: bool = False
    """The existing subject's level must be set anew."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """The registry holds the shape incompatible with the previous baseline."""

    message: str


@dataclass(frozen=True, slots=True)
class Outage:
    """The registry gave no answer that can be used. The message holds no credential."""

    message: str


class Registrar(Protocol):
    def register(self, batch: Sequence[Registration]) -> list[Subject | Refusal | Outage]:
        """One answer for each, in order; no table is in a batch twice.

        Never raises for the registry's sake, and gives up within seconds when it is down.
        Repeating a batch makes no further version, since a crash may lose the answers.
        """
