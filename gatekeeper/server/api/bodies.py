"""What the API takes and gives."""

from typing import Annotated

from pydantic import (
    ConfigDict,
    Field,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from gatekeeper.model.base import ABSENT_IF_EMPTY, Section, Value
from gatekeeper.model.changes import Change
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.verdicts.relays.status import RelayStatus

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class Body(Section):
    # FastAPI's alias for a body makes pydantic warn, if the model is first built in a request.
    model_config = ConfigDict(defer_build=False)


class Migration(Body):
    source: Name
    """The first part of the tables' ids: Debezium's `topic.prefix`."""
    dialect: Dialect
    database: Name | None = None
    """Of the tables that the DDL does not qualify."""
    ddl: Annotated[str, StringConstraints(min_length=1)]
    """One statement or a whole script. Empty text, as an unset variable gives, must not pass."""


class Ddl(Migration):
    id: Name | int | None = None
    """DDL with an id that the source has sent before is not applied again, so retries are safe."""


class _Command(Body):
    revision: StrictInt | None = None
    """The table's, as the operator saw it. The command is refused at any other."""


class Accept(_Command):
    fingerprint: Name | None = Field(None, validate_default=True)
    """The table's, as the operator saw it, or that of one of its blocked shapes.

    Only an accept with the revision takes the new kinds inside a column."""
    reason: Reason

    @field_validator("fingerprint")
    @classmethod
    def _names_what_was_seen(cls, fingerprint: str | None, body: ValidationInfo) -> str | None:
        if fingerprint is None and body.data.get("revision") is None:
            raise ValueError("name the fingerprint that you saw, or the revision")
        return fingerprint


class Admit(_Command):
    fingerprint: Name
    """That of one of the table's blocked shapes, or of one of its `contents`."""
    reason: Reason
    consumer: Name | None = None
    """Admit its rows for this consumer alone, and in spite of its contract."""


class Pause(_Command):
    reason: Reason


class Resume(_Command):
    reason: Reason | None = None


class AcceptChange(Body):
    reason: Reason
    tables: Annotated[list[TableId], Field(min_length=1)] | None = None
    """Those that the operator saw. Left out, it is all that the change has by now."""


class Forget(Body):
    pattern: Annotated[str, StringConstraints(min_length=1, max_length=1000)]
    """A table's id, or a pattern."""
    reason: Reason


class Changes(Value):
    changes: list[Change]


class Status(Value):
    tables: list[Verdict]
    total: int
    """Of the tables that match, on all pages."""
    heartbeat_age_seconds: float | None
    """Of the quietest decider; null if one was never heard. Verdicts are only as fresh as this."""


class Relays(Value):
    relays: list[RelayStatus]


class History(Value):
    history: list[HistoryEntry]


class Decided(Value):
    tables: list[Verdict]
    """Those whose record changed."""
    omitted: Annotated[int | None, ABSENT_IF_EMPTY] = None
    """How many more did, if the decider's reply had no room for their ids."""
