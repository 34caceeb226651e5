"""What a route that cannot see a new column's first default knows of it.

    ALTER TABLE orders ADD paid boolean DEFAULT false NOT NULL;
    ALTER TABLE orders ALTER paid DROP DEFAULT;

That is how Django adds a field, and statement by statement it passes. But no row is written in
between, so rows show a required column that never had a default, and that would fail the level.
"""

from gatekeeper.decision.judging import breaking
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.model.backfills import lacks_default, marked
from gatekeeper.model.columns import Column
from gatekeeper.model.events import Sighting
from gatekeeper.model.findings import Rule
from gatekeeper.model.routes import Route

_SEE_EVERY_DEFAULT = (Route.SQL, Route.TRIGGER)


def with_backfills(state: TableState, sighting: Sighting) -> Sighting:
    """Marks the new columns that the sighting vouches for, and those that were marked before.

    During a hold the baseline stays, so there no route's comparison sees a default that has gone.
    """
    if not (known := _known(state)):
        return sighting
    baseline = state.shapes[state.baseline].by_name if state.baseline else known
    names = {name for name in sighting.backfilled if name not in known}
    for name, column in known.items():
        unjudged = name not in baseline and name not in state.renames.values()
        still = column.backfilled and (unjudged or sighting.route not in _SEE_EVERY_DEFAULT)
        if still or (unjudged and column.default is not None):
            names.add(name)
    shape = marked(sighting.shape, names)
    return sighting if shape is sighting.shape else sighting.but(shape=shape)


def awaits_default(before: TableState, after: TableState) -> bool:
    """Whether all that rows hold against the table is a default which its statement may give.

    MySQL takes a required column with no default too, so there only the statement can tell.
    """
    if not (before.has_statements and after.present.standing is Standing.HELD):
        return False
    known = _known(before)
    new = {name for name, c in _known(after).items() if name not in known and lacks_default(c)}
    harms = breaking(after.present.findings)
    return bool(harms) and all(harm.rule is Rule.LEVEL and harm.column in new for harm in harms)


def _known(state: TableState) -> dict[str, Column]:
    latest = next((era.shape for era in reversed(state.eras) if era.shape), None)
    return state.shapes[latest].by_name if latest else {}
