"""Splits an era in two, when a statement shows that two routes only seemed to tell of one."""

from gatekeeper.decision.hindsight import settle_past
from gatekeeper.decision.objections import with_breaches
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.decision.timeline.placement import compare
from gatekeeper.model.events import Sighting
from gatekeeper.model.positions import CLOCK
from gatekeeper.model.terms import Terms


def untied(state: TableState, statement: Sighting, terms: Terms) -> TableState:
    for index, era in enumerate(state.eras):
        tied = era.first_row and not era.presumed
        tied = tied and era.knows.complete and _may_precede_its_rows(statement, era)
        if not tied or statement.shape.fingerprint in era.fingerprints:
            continue
        rows, others = _halves(era)
        if era.stated and era is not state.present and era.starts[0].precedes(statement.position):
            # A row at 301 carries text. A statement at 200 declares a decimal, which rows may carry
            # so, and is taken for its cause. This one, at 300, comes between the two.
            state = _replaced(state, index, others.but(standing=Standing.HELD, former=()), rows)
            return with_breaches(settle_past(state, index, terms), index, terms)
        view = state.shapes[rows.shape or ""]
        if not era.stated and compare(state, index, statement, view, rows.route).agrees():
            # A row shows a new column, and a probe a longer varchar as well. This statement has
            # only the column, so the probe was of a later era.
            known = compare(state, index, statement, state.shapes[era.shape or ""], era.route)
            return state if known.agrees() else _replaced(state, index, rows, others)
    return state


def _may_precede_its_rows(statement: Sighting, era: Era) -> bool:
    found = era.first_row and statement.position.compare(era.first_row)
    return found < 0 if isinstance(found, int) else not era.stated


def _halves(era: Era) -> tuple[Era, Era]:
    """The era as rows alone showed it, and as the other routes did."""
    assert era.first_row
    rows = {route: view for route, view in era.views.items() if route.knows.rows}
    others = {route: view for route, view in era.views.items() if route not in rows}
    route, view = next(iter(rows.items()))
    told = [s for s in era.starts if (s is era.starts[0] if era.stated else s.log == CLOCK)]
    seen = [start for start in era.starts if start not in told and start != era.first_row]
    shown = era.but(shape=view, route=route, views=rows, starts=(era.first_row, *seen))
    shown = shown.but(ddl=None, renames={}, rewritten=())
    return shown, era.but(views=others, starts=told, first_row=None)


def _replaced(state: TableState, index: int, *halves: Era) -> TableState:
    return state.but(eras=(*state.eras[:index], *halves, *state.eras[index + 1 :]))
