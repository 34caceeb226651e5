"""Keeps a table's state to a bounded size."""

from gatekeeper.decision.archiving import archived
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.decision.stretches import stretches
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Rule
from gatekeeper.model.terms import Terms

MAX_ERAS = 64
FEWEST_ERAS = 2
MAX_STORED_COLUMNS = 50_000
"""Over all of a table's shapes, each of which is written again at every change."""

_ROWS_KEPT = 8
_UPDATES_KEPT = MAX_ERAS // 4
_ROUTINE = {Rule.ROWS_REMOVED, Rule.ROWS_ADDED}


def trimmed(state: TableState, terms: Terms, most: int | None = None) -> TableState:
    """Retires old eras, keeping who may write them, and drops the shapes that nothing names."""
    while True:
        named = {state.baseline, state.registered, *state.lineage}
        named.update(pending.shape for pending in state.unregistered)
        named.update(shape for era in state.eras for shape in (*era.fingerprints, *era.inherited))
        named.update(shape for _, *shapes in state.retired_rows for shape in shapes)
        named.update(era.joining.shape for era in state.eras if era.joining)
        shapes = {name: shape for name, shape in state.shapes.items() if name in named}
        bulky = sum(len(shape.columns) for shape in shapes.values()) > MAX_STORED_COLUMNS
        if len(state.eras) <= (FEWEST_ERAS if bulky else most or MAX_ERAS):
            return archived(state if len(shapes) == len(state.shapes) else _only(state, shapes))
        if (index := _mere_truncate(state) or _mere_update(state)) is None:
            index = 0
            state = _retire_oldest(state, terms)
        eras = (*state.eras[:index], *state.eras[index + 1 :])
        state = state.but(eras=eras, lineage=state.lineage[1:] if bulky else state.lineage)


def _only(state: TableState, shapes: dict[str, ColumnSet]) -> TableState:
    aliases = {a: of for a, of in state.aliases.items() if of in shapes or of in state.retired}
    wire = {
        name: of for name, of in state.wire_schemas.items() if name in shapes or name in aliases
    }
    return state.but(shapes=shapes, aliases=aliases, wire_schemas=wire)


def _retire_oldest(state: TableState, terms: Terms) -> TableState:
    """A fingerprint that was refused in any retired era stays so, since their places are lost."""
    oldest, following = state.eras[:2]
    first, second, *_ = stretches(state, terms, oldest=2)
    state = state.recalling(*first.fingerprints or ())
    retired = dict(state.retired)
    for shape in first.fingerprints or ():
        earlier = retired.get(shape, first.consumers)
        retired[shape] = tuple(name for name in first.consumers if name in earlier)
    # Rows may have gone on looking the same, and no later era has seen one for itself.
    inherited = {
        route: view
        for route, view in oldest.views.items()
        if route.knows.rows and following.shape and view in (second.fingerprints or ())
    }
    # Or they may look so again after a later statement, whose era must then list them as its own.
    rows = {view: (route, view, shape) for route, view, shape in state.retired_rows}
    for route, view in oldest.views.items():
        if route.knows.rows and oldest.shape:
            rows.pop(view, None)
            rows[view] = route, view, oldest.shape
    state = state.but(retired=retired, retired_rows=list(rows.values())[-_ROWS_KEPT:])
    return state.with_era(1, views=inherited | following.views)


def _mere_update(state: TableState) -> int | None:
    """Updates that leave columns out make an era each, until `partial_rows` is set.

    Retired, their shapes would stay refused after that. Forgotten, one is judged again when a
    consumer meets it. The first few stay, since consumers wait there. The inserts between the
    forgotten ones come to repeat each other, and go too.
    """
    eras = list(enumerate(state.eras[1:-1], 1))
    held = [at for at, era in eras if era.lacks_by_updates and era.standing is Standing.HELD]
    if len(held) != _UPDATES_KEPT:
        return max(held[_UPDATES_KEPT:], default=None)
    unplaced = [era.but(starts=(), first_row=None, findings=()) for era in state.eras]
    repeats = (at for at, era in eras if not era.stated and unplaced[at] == unplaced[at - 1])
    return max(repeats, default=None)


def _mere_truncate(state: TableState) -> int | None:
    """Such an era goes first, or a nightly truncate or attach would push out every real one."""
    for index, era in enumerate(state.eras[1:-1], 1):
        earlier = state.eras[index - 1]
        repeats = era.shape == earlier.shape and era.views.items() <= earlier.views.items()
        routine = {incident.rule for incident in era.incidents} <= _ROUTINE
        truncate = era.incidents and routine and not era.rewritten
        if truncate and repeats and era.standing is earlier.standing:
            return index
    return None
