"""Takes a column's first row for its encoding, where that is none that we know for its type.

A converter sends Oracle's NUMBER(1) as a boolean. The table's first row looks just as it would if
a statement had retyped the column and were still on its way. But every change that a connector or
the trigger sees has its statement. So the row waits for one, and if none comes, nothing changed.
"""

from gatekeeper.decision.state import Era, TableState
from gatekeeper.model.eras import order
from gatekeeper.model.events import Sighting
from gatekeeper.model.positions import Position


def with_presumption(
    before: TableState, state: TableState, index: int, sighting: Sighting
) -> TableState:
    """Marks the era in which a row and a statement were tied in spite of their encodings.

    There is no doubt if both have one position, as in a snapshot, or if a later statement is in.
    """
    position, era = sighting.position, before.eras[index]
    row = position if sighting.route.knows.rows else era.first_row
    passed = row and state.last_statement and row.precedes(state.last_statement)
    if passed or order(position, era) == 0:
        return state
    return state.with_era(index, presumed=True, first_row=row)


def presumes(before: TableState, after: TableState) -> bool:
    return sum(era.presumed for era in after.eras) > sum(era.presumed for era in before.eras)


def withdrawn(state: TableState, statement: Sighting) -> tuple[TableState, list[Sighting]]:
    """Takes back each presumption that the statement upsets, and gives its row to be placed anew.

    `ADD b int` at 200 is taken for the cause of a row at 301, in which b is text. The statement at
    300 then comes between the two.
    """
    rows: list[Sighting] = []
    for index, era in enumerate(state.eras):
        if not (era.presumed and era.first_row and _comes_between(statement.position, era)):
            continue
        views = {route: view for route, view in era.views.items() if not route.knows.rows}
        rows += (
            Sighting(table=state.table, position=era.first_row, route=r, shape=state.shapes[view])
            for r, view in era.views.items()
            if r not in views
        )
        starts = [start for start in era.starts if start != era.first_row] or era.starts
        state = state.with_era(index, views=views, starts=starts, first_row=None, presumed=False)
    return state, rows


def _comes_between(position: Position, era: Era) -> bool:
    """A row with no position follows the statements that reached Kafka before it."""
    if not era.first_row or (order(position, era) or 0) <= 0:
        return False
    found = position.compare(era.first_row)
    return not position.arrived_after(era.first_row) if found is None else found < 0
