"""Required columns that were added with a value for the rows before them, yet show no default."""

from collections.abc import Container

from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.tables import Dialect


def lacks_default(column: Column) -> bool:
    return column.nullable is False and column.default is None


def vouched_for(shape: ColumnSet, dialect: Dialect | None) -> tuple[str, ...]:
    """Those that the database itself shows to be backfilled, should they be new.

    PostgreSQL refuses a required column unless every row has a value for it. MySQL takes one.
    """
    if dialect is not Dialect.POSTGRES:
        return ()
    return tuple(column.name for column in shape.columns if lacks_default(column))


def marked(shape: ColumnSet, names: Container[str]) -> ColumnSet:
    chosen = {c.name for c in shape.columns if c.name in names and lacks_default(c)}
    columns = [c.but(backfilled=True) if c.name in chosen else c for c in shape.columns]
    return shape.but(columns=columns) if chosen else shape
