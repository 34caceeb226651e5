"""The ways in which a table's shape reaches us, and what each of them knows."""

from enum import StrEnum
from typing import Literal, NamedTuple


class Knowledge(NamedTuple):
    rank: int
    """A route of higher rank may sharpen what a lower one told of the same change."""
    facets: Literal["names", "some", "all"]
    """What it says of each column."""
    told_by: Literal["statements", "rows", "reads"]
    """Statements show every change. Rows and reads skip a shape that nobody wrote or read."""
    proves_reverts: bool = True
    """A probe may read a lagging replica, and a bare name may come back with another type."""
    trails_rows: bool = False
    """`CREATE TABLE ... AS` logs all of its rows before this route tells of the table."""
    sent_with_rows: bool = False
    """The rows' own connector sends it, so no change reaches them without one on its way."""

    @property
    def complete(self) -> bool:
        return self.facets == "all"

    @property
    def statements(self) -> bool:
        return self.told_by == "statements"

    @property
    def rows(self) -> bool:
        return self.told_by == "rows"

    @property
    def encoded(self) -> bool:
        """Whether its types are those in which a connector sends the rows."""
        return self.rows and self.rank == 1


class Route(StrEnum):
    """How a shape reached us. Shapes are equal only within a route, as each has its encoding."""

    SQL = "sql"
    """DDL text, folded onto the catalog."""
    TABLE_CHANGES = "table-changes"
    """Debezium's description of the whole table."""
    TRIGGER = "trigger"
    """The catalog's columns, sent by our PostgreSQL event trigger."""
    PROBE = "probe"
    """Read from the live database by a consumer. It has no place in the source's log."""
    MAXWELL = "maxwell"
    """Maxwell's table definition, which lacks lengths and nullability."""
    CANAL_ROWS = "canal-rows"
    REGISTRY = "registry"
    """A schema adopted from an existing subject."""
    JSON_ROWS = "json-rows"
    AVRO_ROWS = "avro-rows"
    BARE_ROWS = "bare-rows"
    """Rows with no schema, which give column names only."""

    @property
    def knows(self) -> Knowledge:
        return _KNOWLEDGE[self]


_KNOWLEDGE = {
    Route.BARE_ROWS: Knowledge(0, "names", "rows", proves_reverts=False),
    Route.JSON_ROWS: Knowledge(1, "some", "rows"),
    Route.AVRO_ROWS: Knowledge(1, "some", "rows"),
    Route.REGISTRY: Knowledge(1, "some", "reads"),
    Route.CANAL_ROWS: Knowledge(2, "some", "rows"),
    Route.MAXWELL: Knowledge(2, "some", "statements"),
    Route.PROBE: Knowledge(3, "all", "reads", proves_reverts=False),
    Route.SQL: Knowledge(4, "all", "statements"),
    Route.TABLE_CHANGES: Knowledge(4, "all", "statements", sent_with_rows=True),
    Route.TRIGGER: Knowledge(4, "all", "statements", trails_rows=True, sent_with_rows=True),
}
