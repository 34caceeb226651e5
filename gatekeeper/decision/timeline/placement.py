"""Finds the era that a sighting belongs to, in whatever order the routes deliver.

Nothing orders one topic against another, and every topic redelivers. So a sighting is placed by
its position and its columns, never by its arrival: that is what makes one change one verdict.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from gatekeeper.decision.agreement import Comparison, respelled
from gatekeeper.decision.state import Era, TableState
from gatekeeper.decision.timeline.implied import implies
from gatekeeper.decision.timeline.rekeying import record_key
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.eras import CLOCK_SLACK_MS, SOURCE_TICK_MS, earliest, order
from gatekeeper.model.events import Sighting
from gatekeeper.model.findings import Rule
from gatekeeper.model.positions import Position
from gatekeeper.model.record_keys import keys_differ
from gatekeeper.model.routes import Route
from gatekeeper.model.types import Type


@dataclass(frozen=True)
class Within:
    """It shows an era that is already known."""

    index: int
    unexpected: bool = False
    """It does so only if rows carry some column in a way that we do not know."""


@dataclass(frozen=True)
class Before:
    """It shows a shape that ended before this era began, and that the faster routes skipped."""

    index: int


@dataclass(frozen=True)
class After:
    """It shows a new change."""


def place(state: TableState, sighting: Sighting) -> Within | Before | After:
    """An encoding that we do not know is the last explanation tried, before a change."""
    found = _place(state, sighting)
    return found if isinstance(found, Within) else _despite_encodings(state, sighting) or found


def _place(state: TableState, sighting: Sighting) -> Within | Before | After:
    """The first era that looks like the sighting, of those that its position allows.

    With eras A from 10, B from 50 and A again from 90: a row like A at 95 is in the third, since
    the second had begun. At 20 it is a redelivery from the first. A row like C at 70 is before the
    third, and one like B at 95 is a new change, although B is known.
    """
    orders = [order(sighting.position, era) for era in state.eras]
    floor = earliest(sighting.position, state.eras)
    if _finds_lost_table(state, sighting):
        return Within(len(orders) - 1) if _shows(state, len(orders) - 1, sighting) else After()
    for index in range(floor or 0, len(state.eras)):
        if _shows(state, index, sighting):
            return Within(index)
        if (orders[index] or 0) < 0 and index != floor:
            return Before(index)
    # Past the floor lie only eras that this log has not reached, so its order cannot tell.
    in_step = floor is not None and not state.eras[floor].had(Rule.SHAPE_UNKNOWN)
    for index in range(0 if floor is None else floor + 1, len(orders)):
        if orders[index] is None and _precedes(sighting, state.eras[index], in_step):
            return Before(index)
    return After()


def _despite_encodings(state: TableState, sighting: Sighting) -> Within | None:
    """The era that needs the fewest, of those in which a statement may meet its first row."""
    knows, fits = sighting.route.knows, []
    for index in range(earliest(sighting.position, state.eras) or 0, len(state.eras)):
        era = state.eras[index]
        if sighting.route in era.views or not era.route or era.route not in era.views:
            continue
        found = order(sighting.position, era)
        if knows.encoded:
            meets = era.knows.sent_with_rows and (found or 0) >= 0
        else:
            earlier = not sighting.position.arrived_after(era.starts[0])
            meets = knows.sent_with_rows and era.knows.encoded
            meets = meets and (earlier if found is None else found <= 0)
        known = state.shapes[era.views[era.route]]
        if meets and (names := compare(state, index, sighting, known, era.route).unexpected()):
            fits.append((len(names), index))
    return Within(min(fits)[1], unexpected=True) if fits else None


def without_early_probes(state: TableState, statement: Sighting) -> TableState:
    """Forgets each era that only a probe showed, if the statement's own era was put after it.

    Two ALTERs give B and then C, and an export probes C. A row in B is scanned next, and the clocks
    are too close to call it history, so the eras read A, C, B. The statement of B follows that of A
    and so knows better. Left in, C would be what B is judged against, and translated into.
    """
    probed = [at for at, era in enumerate(state.eras) if era.views.keys() == {Route.PROBE}]
    if not probed:
        return state
    floor, found = earliest(statement.position, state.eras), place(state, statement)
    if floor is None or not isinstance(found, Within) or state.eras[found.index].stated:
        return state
    in_step = not state.eras[floor].had(Rule.SHAPE_UNKNOWN)
    skipped = (at for at in probed if floor < at < found.index)
    early = {at for at in skipped if _precedes(statement, state.eras[at], in_step)}
    return state.but(eras=[era for at, era in enumerate(state.eras) if at not in early])


def with_start(era: Era, sighting: Sighting) -> tuple[Position, ...]:
    """The era's starts, once it is known to have begun by this sighting.

    A row at 21 makes an era, and its statement at 20 then moves the start there. A statement's
    start goes first, since only that one is exact.
    """
    position = sighting.position
    found = order(position, era)
    if found is not None and found >= 0:
        return era.starts
    others = [start for start in era.starts if position.compare(start) is None]
    first = sighting.route.knows.statements or position.compare(era.starts[0]) is not None
    return (position, *others) if first else (*others, position)


def compare(
    state: TableState, index: int, sighting: Sighting, known: ColumnSet, route: Route | None
) -> Comparison:
    """The sighting beside `known`: an era's view through `route`, or with None its whole shape."""
    lesser = route is None or sighting.route.knows.rank <= route.knows.rank

    def spelled(known: ColumnSet, seen: ColumnSet) -> tuple[ColumnSet, ColumnSet]:
        return (known, respelled(seen, known)) if lesser else (respelled(known, seen), seen)

    anchor, recoded = None, set()
    for at, era in reversed(list(enumerate(state.eras[: index + 1]))):
        theirs = era.views.get(route) if route else era.shape
        if theirs and sighting.route in era.views:
            anchor = spelled(state.shapes[theirs], state.shapes[era.views[sighting.route]])
            recoded = _recoded(state.encodings(at), sighting.encodings or state.encodings(index))
            break
    known, seen = spelled(known, sighting.shape)
    poorer, fuller = (sighting.route, known) if lesser else (route, seen)
    rows = poorer and poorer.knows.rows
    # At one position, as in a snapshot, what the rows lack is filtered out and not dropped.
    if rows and not anchor and order(sighting.position, state.eras[index]) == 0:
        return Comparison(known, seen, anchor, lesser, fuller.by_name)
    unsent = _unsent(state, fuller) if rows else ()
    return Comparison(known, seen, anchor, lesser, unsent, bool(rows), recoded)


def _recoded(then: Mapping[str, Type], now: Mapping[str, Type]) -> set[str]:
    return {name for name, sent in now.items() if then.get(name, sent) != sent}


def _unsent(state: TableState, shape: ColumnSet) -> set[str]:
    """The columns whose absence from rows is known to be no drop."""
    return {*state.unsent, *(column.name for column in shape.columns if not column.logged)}


def _shows(state: TableState, index: int, sighting: Sighting) -> bool:
    """Within one route, shapes are equal or not. Across routes, they agree or not.

    `CHANGE a b, CHANGE b a` leaves the shape as it was and is a change all the same, so a later
    statement that renames columns onto names that are still there never shows the same era. Nor
    does one that spells a BOOL as a TINYINT(1).
    """
    era = state.eras[index]
    if sighting.rewritten and not _may_have_begun(state, index, sighting):
        return False
    if keys_differ(record_key(state, index), sighting.record_key):
        return False
    if sighting.route in era.views:
        swapped = sighting.renames and sighting.renames.keys() <= sighting.shape.by_name.keys()
        recoded = _recoded(state.encodings(index), sighting.encodings)
        if (swapped or recoded) and order(sighting.position, era) != 0:
            return False
        return era.views[sighting.route] == sighting.shape.fingerprint
    if not era.views:
        return False
    if implies(state, sighting, era):
        return True
    route = max(era.views, key=lambda route: route.knows.rank)
    known = state.shapes[era.views[route]]
    keys = {known.key, sighting.shape.key} - {None}
    return len(keys) < 2 and compare(state, index, sighting, known, route).agrees()


def _may_have_begun(state: TableState, index: int, rewrite: Sighting) -> bool:
    """A rewrite begins an era though the shape stays, so it shows none that was there before it."""
    era, position = state.eras[index], rewrite.position
    found = order(position, era)
    if rewrite.route in era.views:
        # PostgreSQL's `order` differs when a restart sends a record again, and its text does not.
        again = any(
            (start.log, start.text) == (position.log, position.text) for start in era.starts
        )
        return found == 0 or (again and position.in_source and bool(era.rewritten))
    if not rewrite.rewritten.keys().isdisjoint(era.rewritten):
        return True
    if found is None:
        return index > 0 and era.shape != state.eras[index - 1].shape
    return found <= 0


def _finds_lost_table(state: TableState, sighting: Sighting) -> bool:
    """A complete sighting ends an unknown shape even if it looks like an earlier era."""
    if not (state.eras and state.present.had(Rule.SHAPE_UNKNOWN) and sighting.route.knows.complete):
        return False
    found = order(sighting.position, state.present)
    return (elapsed(state.present.starts[0], sighting.position) if found is None else found) >= 0


def _precedes(sighting: Sighting, era: Era, in_step: bool) -> bool:
    """By the clocks, between logs that share no numbering.

    An export probes a table after two ALTERs, and then the first of them arrives. Its log shows
    every change and has yet to show the probe's, so it is history, and no step back. Anything else
    is history only if the source's clock and Kafka's both say so: by a slow source's clock alone,
    every change would seem older than the table's adoption.
    """
    start, position, knows = era.starts[0], sighting.position, sighting.route.knows
    then = start.record_ms or start.at_ms
    by_source = elapsed(start, position)
    by_kafka = position.record_ms - then if position.record_ms and then else by_source
    if knows.statements and in_step:
        return min(by_source, by_kafka) <= CLOCK_SLACK_MS
    since = max(by_source, by_kafka)
    return since < -(CLOCK_SLACK_MS if knows.statements else SOURCE_TICK_MS if knows.rows else 0)


def elapsed(start: Position, end: Position) -> int:
    """Milliseconds by the source's clock, or 0 if either has no time."""
    return 0 if start.at_ms is None or end.at_ms is None else end.at_ms - start.at_ms
