"""A table's state, worked back from what was published of it.

A verdict has each era's place, fingerprints and writers, and these are told again as they were. The
history has the eras' shapes. Whatever cannot be worked back errs towards holding.
"""

from collections.abc import Iterable, Sequence

from gatekeeper.decision.contents.restoring import with_outlines
from gatekeeper.decision.hindsight import renames_since
from gatekeeper.decision.judging import breaking, settle, topic
from gatekeeper.decision.objections import writers
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.positions import CLOCK, SUBMITTED, Position
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms
from gatekeeper.model.types import UNKNOWN, Sized
from gatekeeper.model.verdicts import ANYONE, Action, HistoryEntry, Stretch, Verdict

_OF_NO_ERA = Rule.MANUAL_PAUSE, Rule.REGISTRY_UNAVAILABLE
_NOWHERE = Position(text="before the state was lost", log=CLOCK, order=(0,))


def _doubt(rule: Rule, message: str, hint: str | None = None) -> Finding:
    return Finding(rule=rule, severity=Severity.BREAKING, message=message, hint=hint)


_UNKNOWN = _doubt(Rule.SHAPE_UNKNOWN, "this shape was lost with the worker's state")
_DROPPED = _doubt(Rule.TABLE_DROPPED, "the table was dropped")
_UNEXPLAINED = _doubt(
    Rule.MANUAL_PAUSE,
    "paused by gatekeeper recover: it was held, and why could not be worked out again",
    "Read its history. It stays paused until someone resumes it.",
)


def accounts_for(found: Verdict, published: Verdict) -> bool:
    """Whether a verdict that was decided anew is the published one, or one that follows from it."""
    eras = {_outline(era) for era in found.eras}
    ahead = bool(published.eras) and found.fingerprint != published.fingerprint
    # A verdict of the first release lists no eras, and so cannot show that this one is further on.
    alike = (found.fingerprint, found.action) == (published.fingerprint, published.action)
    return (
        (bool(published.eras) or alike)
        and all(_outline(era) in eras for era in published.eras if era.starts)
        and all({*found.admitted.get(s, ())} <= {*names} for s, names in published.admitted.items())
        and bool(_manual_pause(found)) == bool(_manual_pause(published))
        and (ahead or (found.baseline, found.columns) == (published.baseline, published.columns))
    )


def restored(published: Verdict, history: Sequence[HistoryEntry], terms: Terms) -> TableState:
    """It pauses all whom the verdict pauses, and admits no row that the verdict refuses."""
    *earlier, present = published.stretches
    told = [*(era for era in earlier if era.starts), present]
    baseline = _baseline(published, history)
    shapes = [_shape_of(era, published, history, baseline) for era in told]
    eras = [_era(era, shape, published, history) for era, shape in zip(told, shapes, strict=True)]
    views = [
        _view(era.route, shape, published)
        for era, shape in zip(eras, shapes, strict=True)
        if era.route and shape
    ]
    kept = "table", "source", "routes", "topics", "kin", "spent", "partitions", "restarts"
    state = TableState(
        **{name: getattr(published, name) for name in kept},
        eras=eras,
        retired=_retired(published, history),
        baseline=baseline and baseline.fingerprint,
        manual_pause=_manual_pause(published),
        schema_ids=published.schema_ids,
        filtered=terms.filtered_columns,
        has_excerpts=bool(published.row_columns),
        last_statement=next((era.starts[0] for era in eras[::-1] if era.stated), None),
    ).knowing(*filter(None, (*shapes, *views, baseline)))
    state = with_outlines(state, published, history)
    for index, was in enumerate(told[:-1]):
        state = _with_past(state, index, was, published, terms)
    state = _with_present(state, published, history, terms)
    if _lets_through(verdict(state, terms), published) or _lacks_baseline(state, published):
        state = state.but(manual_pause=state.manual_pause or _UNEXPLAINED)
    return state


def _with_past(
    state: TableState, index: int, told: Stretch, published: Verdict, terms: Terms
) -> TableState:
    """With the writers that it had, whatever its findings and the contracts would say now."""
    era, allowed = state.eras[index], set(writers(state, terms, state.eras[index]))
    if not allowed & _named(published) <= {*told.consumers}:
        era = era.but(shape=None, route=None, views={}, incidents=(_UNKNOWN,))
        era = era.but(standing=Standing.HELD, findings=(*era.findings, _UNKNOWN))
        allowed = set()
    waived = [name for name in told.consumers if name not in (ANYONE, *allowed)]
    return state.with_era(index, **dict(era.but(waived=waived, former=(told.name,))))


def _with_present(
    state: TableState, published: Verdict, history: Sequence[HistoryEntry], terms: Terms
) -> TableState:
    """What a comparison with the baseline finds again ends with a revert. The rest stays."""
    if not (harms := _harms(published)):
        notices = [f for f in published.findings if not (f.breaking or f.consumer or f.inside)]
        standing = _let_through(_entries(published.stretches[-1], history), state.present)
        return state.with_era(-1, standing=standing, findings=notices)
    if not _is_held(published):
        state = state.but(warnings=harms)
        return state.with_era(-1, standing=Standing.TOLERATED, findings=harms)
    last = len(state.eras) - 1
    if stood := [at for at, era in enumerate(state.eras[:-1]) if era.stood]:
        state = state.but(renames=renames_since(state, stood[-1], last))
    state = state.with_era(-1, standing=Standing.HELD, incidents=(), findings=())
    found_again = set(map(topic, breaking(settle(state, terms).present.findings)))
    lasting = [harm for harm in harms if topic(harm) not in found_again]
    return settle(state.with_era(-1, incidents=lasting), terms)


def _era(
    told: Stretch, shape: ColumnSet | None, published: Verdict, history: Sequence[HistoryEntry]
) -> Era:
    entries = _entries(told, history)
    route = _route(told, published.routes) if shape else None
    era = Era(
        shape=shape and shape.fingerprint,
        route=route,
        views={route: _view(route, shape, published).fingerprint} if route and shape else {},
        starts=[_before_any_script(start) for start in told.starts] or [_NOWHERE],
        ddl=entries[-1].ddl if entries else published.ddl if _is_present(told, published) else None,
        incidents=() if shape else (_DROPPED if told.fingerprints == () else _UNKNOWN,),
        renames=told.renames,
        rewritten=told.rewritten,
        record_key=told.record_key,
        inherited=() if shape is None and _is_present(told, published) else told.fingerprints or (),
    )
    if _is_present(told, published):
        return era
    era = era.but(breached=[name for name in published.consumers if name not in told.consumers])
    if ANYONE in told.consumers:
        stood = not entries or entries[-1].baseline is None or _was_baseline(shape, published)
        return era.but(standing=_let_through(entries, era) if stood else Standing.ADMITTED)
    blocked = (shape for shape in published.blocked if shape.fingerprint == told.name)
    listed = [finding for each in blocked for finding in each.findings if not finding.consumer]
    harms = _harms(entries[-1]) if entries else []
    harms = list(dict.fromkeys((*era.incidents, *(harms or listed))))
    if not harms:  # It was refused in hindsight, and why is lost.
        era, harms = era.but(shape=None, route=None, views={}), [_UNKNOWN]
    return era.but(standing=Standing.HELD, findings=harms, incidents=harms)


def _let_through(entries: Sequence[HistoryEntry], era: Era) -> Standing:
    """A statement that is still to come may reopen what only passed, but not an accept."""
    answered = any(_harms(e) or any(not f.inside for f in e.approved) for e in entries)
    return Standing.PASSED if entries and era.shape and not answered else Standing.ACCEPTED


def _shape_of(
    era: Stretch, published: Verdict, history: Sequence[HistoryEntry], baseline: ColumnSet | None
) -> ColumnSet | None:
    if _is_present(era, published):
        return (
            ColumnSet(columns=published.columns, key=published.key) if published.columns else None
        )
    told = (each for each in _entries(era, history)[::-1] if each.columns)
    if entry := next(told, None):
        return ColumnSet(columns=entry.columns or (), key=entry.key)
    return baseline if baseline and baseline.fingerprint == era.name else None


def _baseline(published: Verdict, history: Sequence[HistoryEntry]) -> ColumnSet | None:
    """A verdict has the baseline's columns alone. Its key is the one that gives its name."""
    if not published.baseline and published.columns:
        return ColumnSet(columns=published.columns, key=published.key)
    known = (each.baseline or each.columns for each in (published, *history[::-1]))
    if not (columns := next(filter(None, known), None)):
        return None
    keys = [published.key, *(era.outgoing_key for era in published.eras), *(e.key for e in history)]
    names = [era.name for era in published.stretches[-2::-1] if ANYONE in era.consumers]
    shapes = [ColumnSet(columns=columns, key=key) for key in keys]
    return next(
        (shape for name in names for shape in shapes if shape.fingerprint == name), shapes[0]
    )


def _retired(published: Verdict, history: Sequence[HistoryEntry]) -> dict[str, tuple[str, ...]]:
    """The verdict's own, and the eras that it has ceased to list, or an abridged entry leaves out.

    Their places are lost, so each is for those alone whom every such era admits.
    """
    told = published.stretches
    listed = {start.text for era in told for start in era.starts}
    older = {era.starts[0].text: era for entry in history for era in entry.eras if era.starts}
    abridged = isinstance(published, HistoryEntry) and published.abridged
    known = () if abridged else published.admitted
    own = [(s, era) for era in told[:-1] if not era.starts for s in era.fingerprints or ()]
    unlisted = [
        (shape, era)
        for place, era in older.items()
        for shape in era.fingerprints or ()
        if place not in listed and shape not in known
    ]
    retired: dict[str, tuple[str, ...]] = {}
    for shape, era in (*unlisted, *own):
        retired[shape] = tuple(n for n in retired.get(shape, era.consumers) if n in era.consumers)
    return retired


def _entries(era: Stretch, history: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """Those from when it was the present; failing that, from when its shape was."""
    alike = [entry for entry in history if entry.fingerprint == era.name and not entry.forgotten]
    return [entry for entry in alike if entry.position in era.starts] or alike


def _route(era: Stretch, routes: Iterable[Route | str]) -> Route:
    known = [route for route in routes if isinstance(route, Route)]
    if era.stated:
        fitting = [route for route in known if route.knows.statements]
        return max(fitting, key=lambda route: route.knows.rank, default=Route.SQL)
    rows = [route for route in known if route.knows.rows]
    probed = era.starts and era.starts[0].log == CLOCK
    return max(() if probed else rows, key=lambda route: route.knows.rank, default=Route.PROBE)


def _view(route: Route, shape: ColumnSet, published: Verdict) -> ColumnSet:
    """Without the lengths that rows only took over from the era before. With them, the era's own
    statement, if that is still to come, might not be known for its own."""
    if not route.knows.rows or not any(column.native for column in shape.columns):
        return shape

    def sent(column: Column) -> Column:
        if route.knows.facets == "names":
            return Column(name=column.name)
        kind = published.carried.get(column.name, column.type)
        kind = Sized(kind.kind, UNKNOWN) if isinstance(kind, Sized) else kind
        return column.but(type=kind, native=None, default=None)

    return ColumnSet(columns=tuple(map(sent, shape.columns)))


def _before_any_script(start: Position) -> Position:
    """Scripts are numbered by the state, which now counts from 1 again."""
    return start.but(order=(-1, *start.order)) if start.log == SUBMITTED else start


def _harms(told: Verdict) -> list[Finding]:
    own = (f for f in breaking(told.findings) if not f.consumer and f.rule not in _OF_NO_ERA)
    return [finding.but(owner=None) for finding in own if not finding.inside]


def _is_held(published: Verdict) -> bool:
    refused = ANYONE not in published.stretches[-1].consumers
    return refused or (not published.eras and published.action is Action.PAUSE)


def _is_present(era: Stretch, published: Verdict) -> bool:
    return era is published.stretches[-1]


def _was_baseline(shape: ColumnSet | None, published: Verdict) -> bool:
    return shape is not None and shape.columns == published.baseline


def _named(published: Verdict) -> set[str]:
    return {ANYONE, *published.consumers}


def _lets_through(found: Verdict, published: Verdict) -> bool:
    """An outage of the registry aside, which the worker will find out for itself."""
    held = any(f.rule is not Rule.REGISTRY_UNAVAILABLE for f in breaking(published.findings))
    paused = (name for name in _named(published) if published.action_for(name) is Action.PAUSE)
    unasked = {*published.by_topic, *published.consumers.keys() - found.consumers.keys()}
    return held and any(found.action_for(n) is Action.RESUME for n in paused if n not in unasked)


def _lacks_baseline(state: TableState, published: Verdict) -> bool:
    """The next shape that is seen would be taken for the first."""
    return state.baseline is None and published.paused and not published.eras


def _manual_pause(told: Verdict) -> Finding | None:
    return next((f.but(owner=None) for f in told.findings if f.rule == Rule.MANUAL_PAUSE), None)


def _outline(era: Stretch) -> tuple[str, str, tuple[str, ...]]:
    return era.name, era.starts[0].text if era.starts else "", era.consumers
