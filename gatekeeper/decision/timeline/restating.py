"""Keeps the baseline and the present shape in the same terms.

The judge compares types as they stand. So one route's spelling or encoding of a column must never
be set against another's, unless the column really changed.
"""

from gatekeeper.cdc.debezium.encoding import may_be_converted
from gatekeeper.decision.agreement import Comparison, alike, respelled
from gatekeeper.decision.judging import rebased
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.decision.timeline import placement
from gatekeeper.decision.timeline.implied import with_implied
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Sighting


def restate(
    state: TableState, sighting: Sighting, known: str, *, tied: bool
) -> tuple[TableState, ColumnSet]:
    """All that is known of the table once the sighting is added to the shape `known`.

    `tied` says that both describe one era. The state returned has the baseline to match.
    """
    comparison = placement.compare(state, len(state.eras) - 1, sighting, state.shapes[known], None)
    shape = sighting.shape if sighting.route.knows.complete else comparison.merged()
    state, shape = with_implied(state, sighting, shape, known)
    if state.baseline is None:
        return state.knowing(shape), shape
    baseline = state.shapes[state.baseline]
    if tied or sighting.route.knows.complete:
        baseline = _sharpened(state, respelled(baseline, shape), comparison, shape, tied=tied)
    else:
        baseline = _unmasked(baseline, comparison) if _was_described_late(state) else baseline
        shape = _with_reverts(state, sighting, comparison, shape)
    return rebased(state.knowing(shape, baseline), baseline.fingerprint), shape


def _sharpened(
    state: TableState, baseline: ColumnSet, comparison: Comparison, shape: ColumnSet, *, tied: bool
) -> ColumnSet:
    """The baseline, with each column that it shares with `shape` as this better route has it."""
    known = respelled(comparison.known, shape)
    exact = [state.shapes[era.shape] for era in state.eras if era.shape and era.knows.complete]
    if tied and not exact and state.baseline == state.present.shape:
        return shape  # The first full description: columns that the rows left out are not new.
    before = comparison.anchor[1] if comparison.anchor and not tied else None

    def sharpened(column: Column) -> Column | None:
        name, now = column.name, shape.by_name.get(column.name)
        restated = before is not None and before.by_name.get(name) != now
        # It has drifted from the baseline already, or this very route says that it just changed.
        if column != known.by_name.get(name):
            reverted = restated and column.native is None
            return now if reverted and alike(column, now) else column
        # A column that only rows had shown is news to this route, and not a change.
        converted = tied and column.native is None and may_be_converted(now, column)
        if (restated and before and name in before.by_name) or not (
            converted or alike(column, now)
        ):
            return column
        # Added on the word of a route that cannot tell if it is required: judge it once more.
        unseen = column.nullable is None and exact and name not in exact[-1].by_name
        return None if unseen and state.present.standing is not Standing.ACCEPTED else now

    columns = tuple(filter(None, map(sharpened, baseline.columns)))
    return ColumnSet(columns=columns, key=shape.key if baseline.key is None else baseline.key)


def _was_described_late(state: TableState) -> bool:
    """Whether a declaration was taken for that of rows which were written before it."""
    return any(era.knows.complete and era.first_row == era.starts[0] for era in state.eras)


def _unmasked(baseline: ColumnSet, comparison: Comparison) -> ColumnSet:
    """Takes back a sharpening that was really the change itself, now that rows show it.

    A first ALTER to `datetime(6)` passes for a description of rows in milliseconds, as some
    connector settings would send it so.
    """

    def unmasked(column: Column) -> Column:
        was = comparison.anchor[1].by_name.get(column.name) if comparison.anchor else None
        now = comparison.seen.by_name.get(column.name)
        if not (was and now and was.type != now.type == column.type):
            return column
        untouched = column == comparison.known.by_name.get(column.name)
        return was if untouched and not comparison.agrees_on(was.name) else column

    return baseline.but(columns=tuple(map(unmasked, baseline.columns)))


def _with_reverts(
    state: TableState, sighting: Sighting, comparison: Comparison, shape: ColumnSet
) -> ColumnSet:
    """The shape, with each column that rows show as they did at the baseline taken from it."""
    baseline = state.shapes[state.baseline or ""]
    standing = (era for era in reversed(state.eras) if era.stood)
    view = next(
        (era.views[sighting.route] for era in standing if sighting.route in era.views), None
    )
    then = respelled(state.shapes[view], baseline).by_name if view else {}

    def reverted(column: Column) -> Column:
        was, seen = baseline.by_name.get(column.name), comparison.seen.by_name.get(column.name)
        back = seen and seen == then.get(column.name) and not comparison.agrees_on(column.name)
        return was if was and back and alike(was, seen) else column

    return shape.but(columns=tuple(map(reverted, shape.columns)))
