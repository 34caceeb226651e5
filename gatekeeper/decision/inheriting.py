"""The fingerprints that an era has from its verdict alone, since the state was lost.

Their columns are gone, so nothing can be compared with them. They are told on as they were.
"""

from collections.abc import Iterable

from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.model.eras import order, possible
from gatekeeper.model.events import Sighting
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.positions import Position


def with_inherited(
    state: TableState, era: Era, shown: Iterable[str] | None, heritage: tuple[str, ...]
) -> Iterable[str] | None:
    """A rescale after the loss leaves rows as they look, and no comparison can show that any more.
    So a refused era that has had no row of its own may have any of the `heritage` of all eras."""
    if era.inherited:
        return state.with_aliases((*((shown or ()) if era.shape else ()), *era.inherited))
    if era.shape and _refuses(era) and not any(route.knows.rows for route in era.views):
        return state.with_aliases((*(shown or ()), *heritage))
    return shown


def is_inherited(state: TableState, sighting: Sighting) -> bool:
    """Whether it is a row that was placed before the loss. Placed again by what is left, it could
    be tied to the era after its own, and take that era's start back over refused rows."""
    shape, at = sighting.shape.fingerprint, sighting.position
    if not (sighting.route.knows.rows and any(shape in era.inherited for era in state.eras)):
        return False
    eras = (state.eras[index] for index in possible(at, state.eras))
    return any(shape in era.inherited and _had_begun(era, at) for era in eras)


def absorbed(state: TableState, index: int, sighting: Sighting) -> TableState | None:
    """For a row that comes before the era at `index`, and looks like no other.

    If the era before is refused and its shape is lost, the row may be its own. Judged by itself it
    would not show a rescale, and pass.
    """
    if not (era := _lost_before(state, index)):
        return None
    if order(sighting.position, era) == 0 and sighting.route.knows.statements:
        return state  # It began that era, and is sent again.
    if not (era.standing is Standing.HELD and sighting.route.knows.rows):
        return None
    shown = tuple(dict.fromkeys((*era.inherited, sighting.shape.fingerprint)))
    return state.with_era(index - 1, inherited=shown)


def doubts(state: TableState, index: int) -> tuple[Finding, ...]:
    """For an era that turns up late at this index, with nothing before it to be compared with."""
    message = "the shape before this one was lost with the worker's state"
    doubt = Finding(rule=Rule.SHAPE_UNKNOWN, severity=Severity.BREAKING, message=message)
    return (doubt,) if _lost_before(state, index) else ()


def _lost_before(state: TableState, index: int) -> Era | None:
    era = state.eras[index - 1]
    return era if index and era.inherited and not era.shape else None


def _refuses(era: Era) -> bool:
    return era.standing is Standing.HELD or bool(era.breached)


def _had_begun(era: Era, at: Position) -> bool:
    found = order(at, era)
    return found is not None and found >= 0
