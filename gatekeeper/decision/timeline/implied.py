"""What MySQL and MariaDB hold true of a table, and Debezium's description of it leaves out.

Debezium reads the statement and never asks the server. After `MODIFY id BIGINT` it calls the key
nullable, and so do its rows. An export then reads NOT NULL from the server, which would fail the
level. Such a column can hold no null whatever a route says, so an era's shape keeps it as it was
known, and only each route's view is as it was told.
"""

from gatekeeper.decision.state import Era, TableState
from gatekeeper.model import spatial
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Sighting
from gatekeeper.model.types import Opaque


def with_implied(
    state: TableState, sighting: Sighting, shape: ColumnSet, known: str | None
) -> tuple[TableState, ColumnSet]:
    """`shape` is of the sighting's era, and `known` names the one before it."""
    earlier = state.shapes[known] if known else ColumnSet(columns=())
    before = {sighting.renames.get(column.name, column.name): column for column in earlier.columns}
    key, period = shape.key, [name for name in state.period if name in shape.by_name]
    logged = state.has_rows or state.has_statements  # SQLite, which has no log, has null keys.
    keyed = {name for name in key or () if logged and name in before}
    fixed = {*period, *(name for name in keyed if before[name].name in (earlier.key or ()))}

    def completed(column: Column) -> Column:
        was = before.get(column.name)
        # Only the statement that gives an SRID tells of it, so it stands until another does.
        if was and isinstance(column.type, Opaque) and spatial.has_srid(was.type, column.type):
            column = column.but(type=was.type)
        if was and column.name in fixed and {was.nullable, column.nullable} == {True, False}:
            column = column.but(nullable=was.nullable)
        return column

    columns = tuple(map(completed, shape.columns))
    if key and set(key).isdisjoint(period):
        key = (*key, *period[1:])
    if (columns, key) != (shape.columns, shape.key):
        shape = shape.but(columns=columns, key=key)
    return state.knowing(shape), shape


def implies(state: TableState, sighting: Sighting, era: Era) -> bool:
    """Whether two full descriptions differ in no more than this."""
    if not (era.shape and era.knows.complete and sighting.route.knows.complete):
        return False
    return with_implied(state, sighting, sighting.shape, era.shape)[1].fingerprint == era.shape


def with_period(state: TableState, statement: Sighting) -> TableState:
    """Only a CREATE names the period's columns, so they are followed from there."""
    period = statement.period or tuple(statement.renames.get(name, name) for name in state.period)
    period = period if statement.shape.by_name.keys() >= set(period) else ()
    return state if period == state.period else state.but(period=period)
