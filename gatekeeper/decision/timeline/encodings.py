"""Keeps what statements foretell of their columns' encodings, and judges anew when rows tell."""

from gatekeeper.decision.hindsight import follow_through, settle_past
from gatekeeper.decision.judging import settle
from gatekeeper.decision.recoding import recodings
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.model.events import Sighting
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms


def heeded(state: TableState, statement: Sighting) -> tuple[TableState, Sighting]:
    """Leaves out, of either, the encodings that must not be set against the other's.

    A snapshot reads the catalog, where every BOOL is a TINYINT(1). Nobody has changed the table,
    so it is left to the next row to tell if the connector has changed its mind.
    """
    if statement.route is Route.SQL:
        # DDL from a log comes as bare text only from Maxwell and Canal, which have no such quirks.
        moot = Route.TABLE_CHANGES in state.routes or statement.position.in_source
        return state, statement.but(encodings={}) if moot else statement
    if not (statement.snapshot and state.eras and _is_latest(state, statement)):
        return state, statement
    if state.present.standing is Standing.HELD:
        return state, statement  # It may be the revert.
    told = state.encodings(len(state.eras) - 1)
    stale = {name for name, sent in statement.encodings.items() if told.get(name, sent) != sent}
    eras = (
        era.but(encodings={n: sent for n, sent in era.encodings.items() if n not in stale})
        for era in state.eras
    )
    return state.but(eras=tuple(eras)) if stale else state, statement


def with_encodings(state: TableState, index: int, statement: Sighting) -> TableState:
    """For an era that the statement is tied to. One that is sent again tells nothing new."""
    if statement.encodings and _is_latest(state, statement):
        return state.with_era(index, encodings=statement.encodings)
    return state


def rejudged(before: TableState, state: TableState, index: int, terms: Terms) -> TableState:
    """Once a sighting is tied to that era, judges again each one whose recodings are now others.

    A statement widens a BOOL that no statement had spelled to a SMALLINT, and passes. Its first row
    then carries a number where readers had a boolean. Or a statement is held for what it foretells,
    and its first row shows that a converter keeps the encoding as it was.
    """
    last = len(state.eras) - 1
    old, new = before.eras[index], state.eras[index]
    if (old.views, old.encodings) == (new.views, new.encodings):
        return state
    for later in range(index, last + 1):
        if recodings(before, later) == recodings(state, later):
            continue
        if later < last:
            state = settle_past(state, later, terms)
        else:
            state = settle(follow_through(state, last, terms), terms)
    return state


def _is_latest(state: TableState, statement: Sighting) -> bool:
    position, last = statement.position, state.last_statement
    return not (position.in_former_life or (last and position.precedes(last)))
