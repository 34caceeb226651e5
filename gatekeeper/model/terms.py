"""The terms on which a table is judged: its level, its rules and its consumers."""

from datetime import datetime
from typing import Annotated

from gatekeeper.model.approvals import Approval
from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.columns import ColumnSet, TypeText
from gatekeeper.model.contents import Inside
from gatekeeper.model.rules import Rule, Severity
from gatekeeper.model.tables import Spelled
from gatekeeper.model.translations import Fill


class Level(Spelled):
    """Confluent's compatibility levels."""

    NONE = "NONE"
    BACKWARD = "BACKWARD"
    BACKWARD_TRANSITIVE = "BACKWARD_TRANSITIVE"
    FORWARD = "FORWARD"
    FORWARD_TRANSITIVE = "FORWARD_TRANSITIVE"
    FULL = "FULL"
    FULL_TRANSITIVE = "FULL_TRANSITIVE"

    @property
    def transitive(self) -> bool:
        return self.endswith("_TRANSITIVE")


class OnDrift(Spelled):
    FAIL = "fail"
    WARN = "warn"
    CONTINUE = "continue"


class Match(Spelled):
    """How a producer's fields are held against a contract's. These are not the Avro levels."""

    READABLE = "readable"
    EXACT = "exact"
    ORDERED = "ordered"
    ORDERED_CI = "ordered-ci"
    BY_POSITION = "by-position"
    BACKWARD = "backward"
    FORWARD = "forward"
    ANY = "any"


class Consumer(Value):
    contract: ColumnSet | None = None
    """The columns that it reads. With none, every breaking finding pauses it."""
    match: Match = Match.READABLE
    cursor: str | None = None
    on_drift: OnDrift | None = None
    """Overrides the table's, for this consumer alone."""
    by_topic: bool = False
    """It is a relay, and no entry of the config names this table for it."""
    by_pattern: bool = False
    """It reads a family of tables, which may lose this one."""
    owner: str | None = None
    translates: bool = False
    fill: dict[str, Fill] = {}
    """What a translation writes for these columns, once they are dropped."""
    inside: Annotated[dict[str, TypeText], ABSENT_IF_EMPTY] = {}
    """What it reads inside the columns whose contents are judged. `contract` has their names."""


class Terms(Value):
    level: Level = Level.BACKWARD
    on_drift: OnDrift = OnDrift.FAIL
    rules: dict[Rule, Severity] = {}
    """Only the rules whose default is overridden."""
    consumers: dict[str, Consumer] = {}
    filtered_columns: tuple[str, ...] = ()
    """Those that the connector leaves out of rows."""
    partial_rows: bool = False
    """Its updates leave out the columns that they did not change."""
    inside: Annotated[Inside | None, ABSENT_IF_EMPTY] = None
    approvals: tuple[Approval, ...] = ()
    owner: str | None = None
    today: datetime | None = None
    """Stands for the time of a change that has none, as a file of SQL has not."""

    def severity(self, rule: str) -> Severity:
        known = Rule(rule)
        return self.rules.get(known, known.default)
