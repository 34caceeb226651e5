"""A table's state, worked back from what was published of it.

A verdict has each era's place and writers, and the history has their shapes. How rows showed each
era is lost, so a consumer reports the next row, and that is placed as any other. Whatever cannot be
worked back errs towards holding.
"""

from collections.abc import Iterable, Sequence

from gatekeeper.decision.hindsight import renames_since
from gatekeeper.decision.judging import breaking, settle, topic
from gatekeeper.decision.objections import writers
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.positions import CLOCK, SUBMITTED, Position
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import ANYONE, Action, HistoryEntry, Stretch, Verdict

_OF_NO_ERA = Rule.MANUAL_PAUSE, Rule.REGISTRY_UNAVAILABLE
_NOWHERE = Position(text="before the state was lost", log=CLOCK, order=(0,))


def _doubt(rule: Rule, message: str, hint: str | None = None) -> Finding:
    return Finding(rule=rule, severity=Severity.BREAKING, message=message, hint=hint)


_UNKNOWN = _doubt(Rule.SHAPE_UNKNOWN, "the table's shape was lost with its state")
_DROPPED = _doubt(Rule.TABLE_DROPPED, "the table was dropped")
_REFUSED = _doubt(Rule.ROWS_REMOVED, "it was refused, for a reason that was lost with the state")
_UNEXPLAINED = _doubt(
    Rule.MANUAL_PAUSE,
    "paused by gatekeeper recover: it was held, and why could not be worked out again",
    "Read its history. It stays paused until someone resumes it.",
)


def accounts_for(found: Verdict, published: Verdict) -> bool:
    """Whether a verdict that was decided anew is the published one, or one that follows from it."""
    eras = {_outline(era) for era in found.eras}
    ahead = found.eras[-1:] and published.eras and found.eras[-1].name != published.eras[-1].name
    return (
        bool(published.eras)
        and all(_outline(era) in eras for era in published.eras if era.starts)
        and all({*found.admitted.get(s, ())} <= {*names} for s, names in published.admitted.items())
        and bool(_manual_pause(found)) == bool(_manual_pause(published))
        and (
            bool(ahead)
            or (found.baseline, found.columns) == (published.baseline, published.columns)
        )
    )


def restored(published: Verdict, history: Sequence[HistoryEntry], terms: Terms) -> TableState:
    """It pauses all whom the verdict pauses, and admits no row that the verdict refuses."""
    told = published.stretches
    shapes = [_shape_of(era, published, history) for era in told]
    # An era whose shape is unknown is retired, with all before it, as an old one would be.
    first = max(
        (at + 1 for at, era in enumerate(told[:-1]) if _is_vague(era, shapes[at])), default=0
    )
    for start in range(first, len(told)):
        state = _from_eras(published, history, start, terms)
        past = zip(state.eras[:-1], told[start:], strict=False)
        if all(
            {*writers(state, terms, era)} & _named(published) <= {*was.consumers}
            for era, was in past
        ):
            break
    if _lets_through(verdict(state, terms), published) or _lacks_baseline(state, published):
        state = state.but(manual_pause=state.manual_pause or _UNEXPLAINED)
    return state


def _from_eras(
    published: Verdict, history: Sequence[HistoryEntry], start: int, terms: Terms
) -> TableState:
    """With the eras from this index on."""
    told = published.stretches
    shapes = [_shape_of(era, published, history) for era in told[start:]]
    eras = [
        _era(era, shape, published, history)
        for era, shape in zip(told[start:], shapes, strict=True)
    ]
    baseline = _baseline(published, history)
    kept = "table", "source", "routes", "topics", "kin", "spent", "partitions", "restarts"
    state = TableState(
        **{name: getattr(published, name) for name in kept},
        eras=eras,
        retired=_retired(published, history, start),
        baseline=baseline and baseline.fingerprint,
        manual_pause=_manual_pause(published),
        filtered=terms.filtered_columns,
        has_excerpts=bool(published.row_columns),
        last_statement=next((era.starts[0] for era in eras[::-1] if era.stated), None),
    ).knowing(*filter(None, (*shapes, baseline)))
    return _with_present(state, published, terms)


def _with_present(state: TableState, published: Verdict, terms: Terms) -> TableState:
    """What a comparison with the baseline finds again ends with a revert. The rest stays."""
    harms = _harms(published)
    if not harms:
        notices = [f for f in published.findings if not (f.breaking or f.consumer)]
        return state.with_era(-1, standing=Standing.ACCEPTED, findings=notices)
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
    route = shape and _route(told, shape, published.routes)
    era = Era(
        shape=shape and shape.fingerprint,
        route=route,
        views={route: shape.fingerprint} if route and shape else {},
        starts=[_before_any_script(start) for start in told.starts] or [_NOWHERE],
        ddl=entries[-1].ddl if entries else published.ddl if _is_present(told, published) else None,
        incidents=() if shape else (_DROPPED if told.fingerprints == () else _UNKNOWN,),
        renames=told.renames,
        rewritten=told.rewritten,
        record_key=told.record_key,
    )
    if _is_present(told, published):
        return era
    named = [name for name in published.consumers if name in told.consumers]
    era = era.but(waived=named, breached=[n for n in published.consumers if n not in named])
    if ANYONE in told.consumers:
        stood = not entries or entries[-1].baseline is None or _was_baseline(shape, published)
        return era.but(standing=Standing.ACCEPTED if stood else Standing.ADMITTED)
    blocked = (
        f for each in published.blocked if each.fingerprint == told.name for f in each.findings
    )
    harms = (_harms(entries[-1]) if entries else [f for f in blocked if not f.consumer]) or [
        _REFUSED
    ]
    return era.but(standing=Standing.HELD, findings=harms, incidents=harms)


def _shape_of(
    era: Stretch, published: Verdict, history: Sequence[HistoryEntry]
) -> ColumnSet | None:
    told = [published] if _is_present(era, published) else _entries(era, history)[::-1]
    shapes = [ColumnSet(columns=each.columns, key=each.key) for each in told if each.columns]
    if not told and (baseline := _baseline(published, history)):
        return baseline if baseline.fingerprint == era.name else None
    return shapes[0] if shapes else None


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


def _retired(
    published: Verdict, history: Sequence[HistoryEntry], start: int
) -> dict[str, tuple[str, ...]]:
    """Their places are lost, so each is for those alone whom every era that has it admits."""
    told = published.stretches
    # The history also has the eras that a verdict has ceased to list, or an entry leaves out.
    listed = {era.starts[0].text for era in told if era.starts}
    older = {era.starts[0].text: era for entry in history for era in entry.eras if era.starts}
    whole = not (isinstance(published, HistoryEntry) and published.abridged)
    unlisted = [
        era.but(
            fingerprints=[
                s for s in era.fingerprints or () if not (whole and s in published.admitted)
            ]
        )
        for place, era in older.items()
        if place not in listed
    ]
    gone = {shape for era in (*unlisted, *told[:start]) for shape in era.fingerprints or ()}
    retired: dict[str, tuple[str, ...]] = {}
    for era in (*unlisted, *told):
        for shape in gone.intersection(era.fingerprints or ()):
            retired[shape] = tuple(
                n for n in retired.get(shape, era.consumers) if n in era.consumers
            )
    return dict(sorted(retired.items()))


def _entries(era: Stretch, history: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """Those from when it was the present; failing that, from when its shape was."""
    alike = [entry for entry in history if entry.fingerprint == era.name and not entry.forgotten]
    return [entry for entry in alike if entry.position in era.starts] or alike


def _route(era: Stretch, shape: ColumnSet, routes: Iterable[Route | str]) -> Route:
    known = [route for route in routes if isinstance(route, Route)]
    if era.stated:
        fitting = [route for route in known if route.knows.statements]
        return max(fitting, key=lambda route: route.knows.rank, default=Route.SQL)
    rows = [route for route in known if route.knows.rows]
    declared = any(column.native for column in shape.columns) and Route.CANAL_ROWS not in rows
    return max(() if declared else rows, key=lambda r: r.knows.rank, default=Route.PROBE)


def _before_any_script(start: Position) -> Position:
    """Scripts are numbered by the state, which now counts from 1 again."""
    return start.but(order=(-1, *start.order)) if start.log == SUBMITTED else start


def _harms(told: Verdict) -> list[Finding]:
    own = (f for f in breaking(told.findings) if not f.consumer and f.rule not in _OF_NO_ERA)
    return [finding.but(owner=None) for finding in own]


def _is_held(published: Verdict) -> bool:
    refused = ANYONE not in published.stretches[-1].consumers
    return refused or (not published.eras and published.action is Action.PAUSE)


def _is_present(era: Stretch, published: Verdict) -> bool:
    return era is published.stretches[-1]


def _is_vague(era: Stretch, shape: ColumnSet | None) -> bool:
    return not era.starts or (shape is None and era.fingerprints != ())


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
