"""A table keeps its shape, and its stream tells less of it, or misses rows.

Each such statement begins an era, so that gates tell the rows before it from those after. Its
incident passes to each later era until an operator has answered for it, as a rewrite's does.
"""

from collections.abc import Iterator
from typing import assert_never

from gatekeeper.decision.hindsight import settle_past
from gatekeeper.decision.judging import breaking, settle, topic
from gatekeeper.decision.objections import with_breaches
from gatekeeper.decision.state import Era, Standing, StreamChange, TableState
from gatekeeper.decision.timeline import rewrites
from gatekeeper.decision.timeline.placement import elapsed
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.eras import earliest, order
from gatekeeper.model.events import (
    Identity,
    IdentityChanged,
    RowsAdded,
    Unpublished,
    VersioningChanged,
)
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.terms import Terms

MAX_ROUTE_GAP_MS = 24 * 3600 * 1000
"""An accept covers the other route's word of a statement for this long. Later, it is another."""

_NO_COLUMNS = ColumnSet(columns=())
_HINTS = {
    "rows": "Copies of the table lack those rows: refresh them in full.",
    "table": "Copies miss changes, and publishing it again does not bring those back: "
    "publish it, refresh them, then accept.",
    "column": "Publish it again and refresh the copies, or stop reading it; then accept.",
    "identity": "Put the replica identity back, or accept once no consumer needs the old values.",
    "versioning": "Debezium cannot follow this statement, and needs a new snapshot. "
    "Rebuild the targets that upsert or compact by the key, then accept.",
}
_UNDONE_BY: dict[type, Rule] = {
    IdentityChanged: Rule.IDENTITY_CHANGED,
    VersioningChanged: Rule.KEY_CHANGED,
}
"""A later event of these kinds may put back what an earlier one was charged with."""
_VERSIONING = {
    True: "system versioning was added: the key gains the end of each row's period, "
    "and the log has old versions of rows beside the current ones",
    False: "system versioning was dropped: the key loses the end of each row's period, "
    "and the old versions of rows went with no delete events",
}


def apply_stream_change(
    state: TableState, event: StreamChange, lasting: tuple[Finding, ...], terms: Terms
) -> tuple[TableState, bool]:
    """The next state, and whether it is news. `lasting` is what else the present would pass on."""
    if state.present.had(Rule.TABLE_DROPPED) or _is_repeat(state, event):
        return state, False
    if (index := _told_by_another_route(state, event)) is not None:
        return _tied(state, index, event), False
    orders = [order(event.position, era) for era in state.eras]
    index = next((i for i, found in enumerate(orders) if (found or 0) < 0), len(orders))
    if index == 0:
        return state, False  # It is from before all that is kept.
    earlier = state.eras[index - 1]
    incidents = tuple(_incidents(state, index, event, terms))
    if not incidents and not earlier.had(_UNDONE_BY.get(type(event), "")):
        return state, False
    if orders[index - 1] == 0 or not earlier.shape:
        index -= 1  # The same statement changed the shape, or there is no shape to go on in.
    else:
        own = lasting if earlier is state.present else ()
        era = _following(earlier, event, (*own, *rewrites.of_new_era(state, index, {}, {})))
        state = state.but(eras=(*state.eras[:index], era, *state.eras[index:]))
    state = state.with_era(index, stream=(*state.eras[index].stream, event.but(ddl=None)))
    state = rewrites.laid(_superseded(state, index, event), index, incidents, terms)
    for past, era in enumerate(state.eras[index:-1], index):
        if era.shape and era.standing is Standing.HELD:
            state = with_breaches(settle_past(state, past, terms), past, terms)
    return settle(state, terms), True


def _following(earlier: Era, event: StreamChange, incidents: tuple[Finding, ...]) -> Era:
    """Rows that lose a column will look different, and must still be found to lie in it."""
    views = earlier.views
    if isinstance(event, Unpublished) and event.columns:
        views = {route: view for route, view in views.items() if not route.knows.rows} or views
    return Era(
        shape=earlier.shape,
        route=earlier.route,
        views=views,
        starts=(event.position,),
        ddl=event.ddl,
        incidents=incidents,
    )


def _is_repeat(state: TableState, event: StreamChange) -> bool:
    """PostgreSQL's `order` differs when a restart sends a record again, and its text does not."""
    at = event.position
    for told in (told for era in state.eras for told in era.stream if _tells(told, event)):
        then = told.position.in_its_life(state.restarts)
        same_record = at.in_source and (at.log, at.text) == (then.log, then.text)
        if same_record or at.precedes(then) or at.compare(then) == 0:
            return True
    return False


def _told_by_another_route(state: TableState, event: StreamChange) -> int | None:
    """The first era that this log has yet to reach, and of which another log told the same."""
    floor = earliest(event.position, state.eras) or 0
    for index, era in enumerate(state.eras[floor:], floor):
        alike = [told.position for told in era.stream if _tells(told, event)]
        if alike and all(at.in_source != event.position.in_source for at in alike):
            recent = abs(elapsed(alike[0], event.position)) <= MAX_ROUTE_GAP_MS
            if recent or (index >= state.hold_start and era.standing is Standing.HELD):
                return index
    return None


def _tells(told: StreamChange, event: StreamChange) -> bool:
    """Each route has its own words for the cause, and DDL text may not know what was before."""
    match told, event:
        case Unpublished(), Unpublished():
            return set(told.columns) == set(event.columns)
        case IdentityChanged(), IdentityChanged():
            ours, theirs = told.after, event.after
            keyed = ours.kind in ("default", "index")
            return ours.kind == theirs.kind and not (keyed and {*ours.columns} ^ {*theirs.columns})
        case VersioningChanged(), VersioningChanged():
            return told.versioned == event.versioned
    return told.kind == event.kind


def _tied(state: TableState, index: int, event: StreamChange) -> TableState:
    """A place in the source's log goes first, since rows are compared with that."""
    era, at = state.eras[index], event.position
    starts = era.starts
    if era.shape and ((found := order(at, era)) is None or found < 0):
        others = [start for start in starts if at.compare(start) is None]
        starts = (at, *others) if at.in_source else (*others, at)
    stream = (*era.stream, event.but(ddl=None))
    return state.with_era(index, starts=starts, stream=stream, ddl=era.ddl or event.ddl)


def _superseded(state: TableState, index: int, event: StreamChange) -> TableState:
    """Takes back what the held eras from `index` on were charged with, and the event explains.

    A row at 21 lacks `note`, and is held as a drop. The statement at 20 then tells that the column
    only left the publication, so the table still has it.
    """
    for later, era in enumerate(state.eras[index:], index):
        if era.standing is not Standing.HELD:
            continue
        if undone := _UNDONE_BY.get(type(event)):
            others = [each for each in era.incidents if each.rule is not undone]
            state = state.with_era(later, incidents=others)
        elif isinstance(event, Unpublished) and later > index and era.shape and era.knows.rows:
            whole = state.shapes.get(state.eras[index].shape or "", _NO_COLUMNS)
            columns = list((shape := state.shapes[era.shape]).columns)
            for place, column in enumerate(whole.columns):
                if column.name in event.columns and column.name not in shape.by_name:
                    columns.insert(place, column)
            shape = shape.but(columns=columns)
            state = state.knowing(shape).with_era(later, shape=shape.fingerprint)
    return state


def _incidents(
    state: TableState, index: int, event: StreamChange, terms: Terms
) -> Iterator[Finding]:
    """`index` is that of the first era after the event."""
    match event:
        case RowsAdded():
            yield _incident(Rule.ROWS_ADDED, "rows were added with no insert events", "rows")
        case Unpublished(columns=()):
            message = f"changes no longer reach the stream: {event.cause}"
            yield _incident(Rule.UNPUBLISHED, message, "table")
        case Unpublished():
            # Rows may have run ahead, and what they lack may have been accepted as dropped.
            accepted = (era for era in state.eras[index:] if era.standing is Standing.ACCEPTED)
            answered = {topic(f) for era in accepted for f in breaking(era.findings)}
            for name in (name for name in event.columns if name not in terms.filtered_columns):
                if (Rule.COLUMN_DROPPED, name) not in answered:
                    message = f"{name}: rows no longer carry it: {event.cause}"
                    yield _incident(Rule.UNPUBLISHED, message, "column").but(column=name)
        case IdentityChanged():
            shape = state.shapes.get(state.eras[index - 1].shape or "", _NO_COLUMNS)
            yield from _of_identity(_relied_on(state, index, event), event.after, shape)
        case VersioningChanged(versioned=versioned):
            earlier = state.eras[index - 1]
            opposite = any(each.message == _VERSIONING[not versioned] for each in earlier.incidents)
            if not (opposite and earlier.standing is Standing.HELD):
                yield _incident(Rule.KEY_CHANGED, _VERSIONING[versioned], "versioning")
        case _:
            assert_never(event)


def _relied_on(state: TableState, index: int, event: IdentityChanged) -> Identity:
    """The one from before the hold: after FULL, NOTHING and DEFAULT, readers still lack FULL."""
    origin: Identity | None = None
    for era in state.eras[:index]:
        if origin:
            origin = origin.but(columns=[era.renames.get(name, name) for name in origin.columns])
        told = (each.before for each in era.stream if isinstance(each, IdentityChanged))
        lost = any(each.rule is Rule.IDENTITY_CHANGED for each in breaking(era.incidents))
        unanswered = lost and era.standing in (Standing.HELD, Standing.ADMITTED)
        origin = (origin or next(told, None)) if unanswered else None
    origin = origin or event.before
    if origin.kind == "default" and not origin.columns:
        # The key may have been dropped a statement earlier, only to be made again.
        return origin.but(columns=state.shapes.get(state.baseline or "", _NO_COLUMNS).key or ())
    return origin


def _of_identity(before: Identity, after: Identity, shape: ColumnSet) -> Iterator[Finding]:
    # Under DEFAULT the identity is the key, and what becomes of that is `key-changed`.
    if before.kind == after.kind == "default" or (before == after and before.kind != "unknown"):
        return
    change = f"the replica identity went from {_spelled(before)} to {_spelled(after)}"
    had, has = _carried(before, shape), _carried(after, shape)
    lost = [name for name in had if name not in has]
    untold = before.kind == "unknown" or (before.kind == "full" and not had)
    if after.kind == "full" or not (lost or untold):
        yield Finding(rule=Rule.IDENTITY_CHANGED, severity=Severity.NOTICE, message=change)
        return
    what = "the whole old row" if before.kind == "full" else f"the old {', '.join(lost)}"
    harm = (
        f"updates and deletes no longer carry {what}"
        if has
        else "PostgreSQL refuses updates and deletes while it is published"
    )
    if "unknown" in (before.kind, after.kind) and after.kind != "nothing":
        harm = "updates and deletes may carry less of the old row"
    yield _incident(Rule.IDENTITY_CHANGED, f"{change}: {harm}", "identity")


def _carried(identity: Identity, shape: ColumnSet) -> tuple[str, ...]:
    return {"full": tuple(shape.by_name), "nothing": ()}.get(identity.kind, identity.columns)


def _spelled(identity: Identity) -> str:
    columns = f"({', '.join(identity.columns)})"
    return {
        "default": f"the key {columns}" if identity.columns else "DEFAULT with no key",
        "index": f"an index on {columns}" if identity.columns else "an index that is gone",
        "unknown": "one that was never seen",
    }.get(identity.kind, identity.kind.upper())


def _incident(rule: Rule, message: str, hint: str) -> Finding:
    return Finding(rule=rule, severity=rule.default, message=message, hint=_HINTS[hint])
