"""Reads a table's verdict off its state: who is paused, and which shapes whom may write."""

from collections.abc import Iterator
from functools import lru_cache

from gatekeeper.cdc.debezium.rows import OUTBOX_PAYLOAD
from gatekeeper.decision.carriage import carried
from gatekeeper.decision.contents.findings import findings_inside
from gatekeeper.decision.contents.refusing import as_judged
from gatekeeper.decision.judging import breaking, weighed
from gatekeeper.decision.objections import breaches, displaced, everyone, is_strict, objections
from gatekeeper.decision.row_columns import with_row_columns
from gatekeeper.decision.state import OPEN, Published, Standing, TableState
from gatekeeper.decision.stretches import retired_stretches, stretches
from gatekeeper.decision.translating import translations
from gatekeeper.model.contents import JudgedContents
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.model.verdicts import ANYONE, Action, BlockedShape, Stretch, Verdict


def verdict(state: TableState, terms: Terms) -> Verdict:
    if state.forgotten:
        return _farewell(state, terms)
    era = state.present
    consumers = everyone(terms)
    outage = weighed(_outage(state), terms)
    told, untranslatable = _with_translations(state, stretches(state, terms), terms)
    excerpted = terms.partial_rows or state.has_excerpts
    told, row_columns = with_row_columns(state, told) if excerpted else (told, ())

    def action(name: str, consumer: Consumer) -> Action:
        cut_off = breaking(outage) and consumer.contract is None and is_strict(consumer, terms)
        hurt = name not in told[-1].translations and objections(state, era, name, consumer, terms)
        return Action.PAUSE if state.manual_pause or cut_off or hurt else Action.RESUME

    actions = {name: action(name, consumer) for name, consumer in consumers.items()}
    translated = tuple(name for name in told[-1].translations if actions[name] is Action.RESUME)
    contents = tuple(as_judged(each, terms) for each in state.contents)
    held_from = None if state.manual_pause else _held_from(state, actions, contents)
    refused = {name for each in contents for name in each.refused}
    by_contents = tuple(n for n in actions if n in refused and actions[n] is Action.RESUME)
    actions |= dict.fromkeys(by_contents, Action.PAUSE)
    findings = [
        *filter(None, [state.manual_pause]),
        *(_with_other_cause(state, finding, terms) for finding in _unanswered(state)),
        *(f for name, c in terms.consumers.items() for f in breaches(state, era, name, c, terms)),
        *(f for name, c in terms.consumers.items() for f in displaced(state, era, name, c)),
        *findings_inside(state, terms),
        *outage,
        *_unstored(state, terms),
    ]
    owners = _owners(terms)
    if owners or terms.owner:
        findings = [f.but(owner=owners.get(f.consumer or ANYONE, terms.owner)) for f in findings]
    shape = state.shapes[era.shape] if era.shape and not era.lost else None
    admitted = _admitted(state, told, terms)
    published = state.published or Published()
    return Verdict(
        table=state.table,
        source=state.source,
        revision=published.revision,
        action=actions.pop(ANYONE),
        findings=tuple(findings),
        consumers=actions,
        by_topic=tuple(name for name, consumer in terms.consumers.items() if consumer.by_topic),
        translated=translated,
        untranslatable=untranslatable,
        admitted=admitted,
        fingerprint=era.name,
        current=state.with_aliases(era.fingerprints),
        columns=shape.columns if shape else None,
        key=shape.key if shape else None,
        carried=carried(state, state.present),
        baseline=state.shapes[base].columns
        if (base := state.baseline) and base != era.shape
        else None,
        position=era.starts[0],
        held_from=held_from,
        ddl=era.ddl,
        routes=state.routes,
        schema_ids={i: shape for i, shape in state.schema_ids.items() if shape in admitted},
        wire_schemas={
            shape: state.wire_schemas[shape]
            for stretch in told
            for translation in stretch.translations.values()
            for shape in translation.like
            if shape in state.wire_schemas
        },
        partial_rows=terms.partial_rows,
        row_columns=row_columns,
        inside=terms.inside,
        contents=contents,
        by_contents=by_contents,
        lost_outlines=state.lost_outlines,
        blocked=tuple(_blocked(state, told, admitted, terms)),
        eras=(*retired_stretches(state), *told),
        restarts=state.restarts,
        partitions=state.partitions,
        owner=terms.owner,
        owners=owners,
        topics=state.topics,
        kin=state.kin,
        spent=state.spent,
        subject=None if state.unstored else state.subject,
        at=published.at,
        paused_since=published.paused_since,
    )


def _held_from(
    state: TableState, by_shape: dict[str, Action], contents: tuple[JudgedContents, ...]
) -> Position | None:
    if Action.PAUSE in by_shape.values():
        return state.eras[state.hold_start].starts[0]
    return next((each.since for each in contents if each.refused and each.since), None)


def _unanswered(state: TableState) -> Iterator[Finding]:
    era, joining = state.present, state.joining(len(state.eras) - 1)
    for finding in era.findings:
        if finding.breaking and era.standing is Standing.ACCEPTED:
            continue
        if finding.breaking and finding.rule is Rule.TABLE_DROPPED:
            finding = finding.but(hint=f"{finding.hint} Then accept it, or run gatekeeper forget.")
        beside = f" (against the other tables in {joining.topic})" if joining else ""
        compared = beside and finding.column and finding.breaking
        yield finding.but(message=finding.message + beside) if compared else finding


def _with_other_cause(state: TableState, finding: Finding, terms: Terms) -> Finding:
    """Says what else than a drop makes rows lack a column, and what ends that hold."""
    era = state.present
    if finding.rule is not Rule.COLUMN_DROPPED or not era.shape or era.stated:
        return finding
    whole = next((era for era in reversed(state.eras) if not era.by_updates), state.eras[0])
    had = state.shapes[whole.shape].by_name if whole.shape else {}
    from_the_log = not era.views.keys().isdisjoint((Route.BARE_ROWS, Route.CANAL_ROWS))
    if from_the_log and state.shapes[era.shape].by_name.keys() == {OUTBOX_PAYLOAD}:
        hint = (
            "If this is an outbox, its events have not changed. They are now read as one column, "
            f"`{OUTBOX_PAYLOAD}`: ready its exports and Python consumers for that, and accept."
        )
    elif era.by_updates and not terms.partial_rows and finding.column in had:
        setting = f'tables: {{"{state.table}": {{partial_rows: true}}}}'
        hint = f"Only rows have lacked it. If they leave out unchanged columns, set `{setting}`."
    elif from_the_log and terms.partial_rows and not state.has_statements:
        hint = (
            "Under `binlog_row_image=MINIMAL` inserts leave columns out too, and only DDL tells "
            "that from a drop: watch it, publish the table's `CREATE TABLE`, and accept."
        )
    else:
        return finding
    return finding.but(hint=f"{hint} Otherwise: {finding.hint}")


def _farewell(state: TableState, terms: Terms) -> Verdict:
    """It admits no shape, so a reader that does not know `forgotten` still reports the next row."""
    published = state.published or Published()
    return Verdict(
        table=state.table,
        source=state.source,
        revision=published.revision,
        action=Action.RESUME,
        fingerprint=state.present.name,
        owner=terms.owner,
        owners=_owners(terms),
        forgotten=True,
        at=published.at,
    )


def _owners(terms: Terms) -> dict[str, str]:
    return {name: c.owner for name, c in terms.consumers.items() if c.owner}


def _with_translations(
    state: TableState, told: list[Stretch], terms: Terms
) -> tuple[list[Stretch], dict[str, str]]:
    """Also gives the relays that cannot translate the present, each with the reason."""
    result, untranslatable = told.copy(), {}
    for name in (name for name, consumer in terms.consumers.items() if consumer.translates):
        for index, way in translations(state, told, name, terms):
            if not isinstance(way, str):
                ways = result[index].translations | {name: way}
                result[index] = result[index].but(translations=ways)
            elif index == len(told) - 1:
                untranslatable[name] = way
    return result, untranslatable


def _admitted(state: TableState, told: list[Stretch], terms: Terms) -> dict[str, tuple[str, ...]]:
    """Where eras look alike to a route, its fingerprint is admitted if any of them is."""
    admitted, consumers = dict(state.retired), everyone(terms)
    contracts = any(consumer.contract is not None for consumer in consumers.values())
    for era, stretch in zip(state.eras, told, strict=True):
        names = stretch.consumers
        # Only a contract that was edited since makes an era's writers other than they would be now.
        if contracts:
            names = tuple(n for n in names if not objections(state, era, n, consumers[n], terms))
        for shape in (stretch.fingerprints or ()) if era.shape or era.inherited else ():
            others = admitted.setdefault(shape, names)
            if others != names:
                admitted[shape] = tuple(sorted({*others, *names}))
    return admitted


def _blocked(
    state: TableState, told: list[Stretch], admitted: dict[str, tuple[str, ...]], terms: Terms
) -> Iterator[BlockedShape]:
    """The steps of the present hold are left out: its accept or revert comes first."""
    consumers = everyone(terms)
    barred = {w: tuple(n for n in consumers if n not in w) for w in set(state.retired.values())}
    for shape, allowed in state.retired.items():
        if barred[allowed]:
            yield _retired_block(shape, barred[allowed])
    for index, era in enumerate(state.eras[: state.hold_start]):
        rows = [view for route, view in era.views.items() if route.knows.rows]
        if not (era.shape or era.inherited) or not (rows or era.breached or era.standing in OPEN):
            continue
        free = set(told[index].consumers).intersection(*(admitted[view] for view in rows))
        free.update(told[index].translations)
        if names := [name for name in consumers if name not in free]:
            findings = (f for n in names for f in objections(state, era, n, consumers[n], terms))
            yield BlockedShape(
                fingerprint=era.name,
                consumers=tuple(names),
                findings=tuple(dict.fromkeys(findings)),
                since=era.starts[0],
                until=state.eras[index + 1].starts[0],
            )


@lru_cache(maxsize=1024)
def _retired_block(shape: str, consumers: tuple[str, ...]) -> BlockedShape:
    return BlockedShape(fingerprint=shape, consumers=consumers, findings=())


def _outage(state: TableState) -> Iterator[Finding]:
    if state.outage:
        yield Finding(
            rule=Rule.REGISTRY_UNAVAILABLE,
            severity=Severity.BREAKING,
            message=f"the new baseline could not be registered: {state.outage}",
            hint="It is tried again until the registry takes it. If the message shows a wrong "
            "URL, credential, grant or mode, mend that. To go on without the registry, set the "
            "rule registry-unavailable to notice.",
        )


def _unstored(state: TableState, terms: Terms) -> Iterator[Finding]:
    if state.unstored and terms.severity(Rule.REGISTRY_REFUSED) is not Severity.OFF:
        yield Finding(
            rule=Rule.REGISTRY_REFUSED,
            severity=Severity.NOTICE,
            message=f"the baseline stands, and is not in the registry: {state.unstored}",
            hint="The registry is asked again at the table's next change.",
        )
