"""What MySQL and MariaDB hold true of a table, and Debezium's description of it leaves out.

Debezium reads the statement and never asks the server. After `MODIFY id BIGINT` it calls the key
nullable, and so do its rows. An export then reads NOT NULL from the server, which would fail the
level. So an era's shape has what the server has, and only each route's view is as it was told.
"""

from gatekeeper.decision.state import TableState
from gatekeeper.model import spatial
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Sighting
from gatekeeper.model.types import Opaque


def with_implied(
    state: TableState, sighting: Sighting, shape: ColumnSet, known: str | None
) -> tuple[TableState, ColumnSet]:
    """`shape` is of the sighting's era, and `known` names the one before it."""
    earlier = state.shapes[known].columns if known else ()
    before = {sighting.renames.get(column.name, column.name): column for column in earlier}
    key, period = shape.key, [name for name in state.period if name in shape.by_name]

    def completed(column: Column) -> Column:
        was = before.get(column.name)
        # Only the statement that gives an SRID tells of it, so it stands until another does.
        if was and isinstance(column.type, Opaque) and spatial.has_srid(was.type, column.type):
            column = column.but(type=was.type)
        keyed = was and was.nullable is False and column.name in (key or ())
        required = column.nullable and (keyed or column.name in period)
        return column.but(nullable=False) if required else column

    columns = tuple(map(completed, shape.columns))
    if key and set(key).isdisjoint(period):
        key = (*key, *period[1:])
    if (columns, key) != (shape.columns, shape.key):
        shape = shape.but(columns=columns, key=key)
    return state.knowing(shape), shape


def with_period(state: TableState, statement: Sighting) -> TableState:
    """Only a CREATE names the period's columns, so they are followed from there.

    A baseline in which they are nullable is left so, or it would seem to have changed.
    """
    baseline = state.shapes[state.baseline].columns if state.baseline else ()
    if statement.period and not any(c.nullable and c.name in statement.period for c in baseline):
        return state.but(period=statement.period)
    period = tuple(statement.renames.get(name, name) for name in state.period)
    period = period if statement.shape.by_name.keys() >= set(period) else ()
    return state if period == state.period else state.but(period=period)
