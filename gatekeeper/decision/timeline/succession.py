"""A column that pgroll replaces with its successor, in statements that each commit by themselves.

    ALTER TABLE t ADD _pgroll_new_note text;           filled, perhaps for days
    ALTER TABLE t DROP note;                           waits
    ALTER TABLE t RENAME _pgroll_new_note TO note;     waits too, if note was NOT NULL
    ALTER TABLE t ALTER note SET NOT NULL;             judged as a change of note's type

To leave a statement waiting is safe, since no consumer is given a shape that has no verdict. A row
that is written in between does lack the column, and is judged as it is.
"""

from gatekeeper.decision.state import TableState
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Rewrite, Sighting
from gatekeeper.model.helpers import is_helper_column, successor_of


def is_midway(state: TableState, statement: Sighting) -> bool:
    """Whether it leaves a replacement unfinished, and does nothing that a later one would hide."""
    if not (_may_replace(state, statement) and (filled := _last_filled(state))):
        return False
    replaced, now = _replaced(filled), statement.shape.by_name
    names = {column.name for column in replaced}

    def others(shape: ColumnSet) -> list[Column]:
        return [c for c in shape.columns if c.name not in names and not is_helper_column(c.name)]

    def unfinished(column: Column) -> bool:
        if successor_of(column.name) in now:
            return column.name not in now
        return column.name in now and column.nullable is False and bool(now[column.name].nullable)

    told = as_retype(state, statement)
    alone = others(statement.shape) == others(filled) and not (told.renames or told.rewritten)
    return alone and any(map(unfinished, replaced))


def as_retype(state: TableState, statement: Sighting) -> Sighting:
    """Without the successor's rename, by which copies would take its values for the column's."""
    if not (_may_replace(state, statement) and (filled := _last_filled(state))):
        return statement
    names = {column.name for column in _replaced(filled)}
    taken = {n for n in names if statement.renames.get(successor_of(n)) == n}
    return statement.but(
        renames={old: new for old, new in statement.renames.items() if new not in taken},
        rewritten={
            name: how
            for name, how in statement.rewritten.items()
            if not (name in taken and how is Rewrite.REPLACED)
        },
    )


def _may_replace(state: TableState, statement: Sighting) -> bool:
    names = *statement.shape.by_name, *statement.renames
    return state.midway is not None or any(map(is_helper_column, names))


def _last_filled(state: TableState) -> ColumnSet | None:
    """The last shape that a statement showed with a column and its successor side by side."""
    shapes = (state.shapes[era.shape] for era in reversed(state.eras) if era.shape and era.stated)
    return next(filter(_replaced, shapes), None)


def _replaced(shape: ColumnSet) -> list[Column]:
    return [column for column in shape.columns if successor_of(column.name) in shape.by_name]
