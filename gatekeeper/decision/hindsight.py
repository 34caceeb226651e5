"""Judges eras that are over, and what follows for the present when one turns up late."""

from gatekeeper.decision.agreement import alike, respelled
from gatekeeper.decision.approving import spending, uncovered
from gatekeeper.decision.judging import breaking, renamed, settle, topic, weighed
from gatekeeper.decision.recoding import carried_alike, unexplained
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import OnDrift, Terms
from gatekeeper.model.verdicts import ANYONE
from gatekeeper.policy.judge import judge

_IN_NO_SHAPE = Rule.VALUES_REWRITTEN, *rules_with(Trait.OF_THE_STREAM)


def resettle(state: TableState, terms: Terms) -> TableState:
    """Judges on new terms whatever is held: the present, and the shapes whose rows are blocked."""
    for index, era in enumerate(state.eras[:-1]):
        if era.standing is not Standing.HELD or not era.shape:
            continue
        findings = weighed(era.findings, terms)
        if all(finding.rule is Rule.LEVEL for finding in breaking(findings)):
            state = settle_past(state, index, terms)  # The level itself may be another now.
        elif terms.on_drift is not OnDrift.FAIL:
            state = state.with_era(index, findings=findings, standing=Standing.TOLERATED)
    return settle(state, terms)


def settle_past(state: TableState, index: int, terms: Terms) -> TableState:
    """Judges an era that is over. That decides who may write its rows, and gives no verdict."""
    era = state.eras[index]
    shape, old = state.shapes[era.shape or ""], baseline_at(state, index)
    later = [each for each in state.eras[index + 1 :] if each.shape]
    findings: tuple[Finding, ...] = ()
    if old:
        findings = _judged(state, index, old, _renames_at(state, index), terms)
    elif state.retired and era.standing is Standing.HELD and breaking(era.findings):
        return state  # The era that it broke with is retired, and no other can clear it.
    elif state.retired and state.baseline and not any(each.stood for each in state.eras):
        # The hold has outlasted the eras that are kept, so the baseline is the one before them all.
        findings = judge(state.shapes[state.baseline], shape, terms)
    elif later and era.standing is Standing.HELD:
        # It may be the table's first shape, or a trimmed era's whose statement was let through.
        after = state.shapes[later[0].shape or ""]
        passed = later[0].stated and all(ANYONE in names for names in state.retired.values())
        forwards = passed or not state.retired
        findings = judge(shape, after, terms) if forwards else judge(after, shape, terms)
    findings = (*weighed(era.incidents, terms), *findings)
    state = state.with_era(index, findings=findings)

    answered = era.standing in (Standing.ACCEPTED, Standing.ADMITTED) and not era.by_approval
    harms = set(map(topic, breaking(findings)))
    if answered and harms <= _asked(state, era, old, terms):
        return state
    if not harms:
        return state.with_era(index, standing=Standing.PASSED)
    if terms.approvals and not uncovered(state, index, old, terms):
        # Its rows stay refused for any consumer whose contract it broke.
        return spending(state, index, terms).with_era(
            index, standing=Standing.ACCEPTED, by_approval=True
        )
    if terms.on_drift is not OnDrift.FAIL:
        return state.with_era(index, standing=Standing.TOLERATED)
    accepted = (
        i for i, e in enumerate(state.eras) if i > index and e.standing is Standing.ACCEPTED
    )
    covered = old and any(covers(state, each, index, terms) for each in accepted)
    return state.with_era(index, standing=Standing.ACCEPTED if covered else Standing.HELD)


def covers(state: TableState, answered: int, index: int, terms: Terms) -> bool:
    """Whether readers that are ready for one era's harms are ready for an earlier one's."""
    accepted, earlier = state.eras[answered], state.eras[index]
    if accepted.shape is None or earlier.shape is None:
        return False
    theirs, ours = state.shapes[accepted.shape], state.shapes[earlier.shape]
    harms, asked = breaking(earlier.findings), set(map(topic, accepted.findings))
    if any(harm.rule is Rule.KEY_CHANGED for harm in harms) and ours.key != theirs.key:
        return False
    # Columns that traded names and traded back look as they did, so only the finding can tell.
    moved = {topic(harm) for harm in harms if harm.rule is Rule.COLUMN_RENAMED}
    if any(name in ours.by_name for _, name in moved - asked):
        return False
    # So it is with rewritten values or a poorer stream: one harm, whatever the type has become.
    unseen = {topic(harm) for harm in harms if harm.rule in _IN_NO_SHAPE}
    if any(name is None or name in theirs.by_name for _, name in unseen - asked):
        return False
    harms = [harm for harm in harms if topic(harm) not in unseen]
    hurt = (n for n in ours.by_name | theirs.by_name if any(harm.concerns(n) for harm in harms))
    same = all(
        alike(ours.by_name.get(name), theirs.by_name.get(name))
        and carried_alike(state, index, answered, name)
        for name in hurt
    )
    return same and not _has_passing_form(state, answered, index, terms)


def _has_passing_form(state: TableState, answered: int, index: int, terms: Terms) -> bool:
    """Whether a column that came during a hold, or got its name then, was harmed before the accept.

    After `ADD z decimal(10,2)` and `MODIFY z decimal(12,4)`, no reader has ever known the first.
    """
    if (baseline := baseline_at(state, index)) is None:
        return False
    ours, theirs = (state.shapes[state.eras[at].shape or ""] for at in (index, answered))
    onward = renames_since(state, index, answered)
    new = {*_renames_at(state, index).values(), *(ours.by_name.keys() - baseline.by_name.keys())}
    if new & {*onward, *onward.values()}:
        return True
    pairs = ((ours.by_name.get(name), theirs.by_name.get(name)) for name in new)
    changed = ((was, now) for was, now in pairs if was and now and not alike(was, now))
    return any(
        breaking(judge(ColumnSet(columns=(was,)), ColumnSet(columns=(now,)), terms))
        for was, now in changed
    )


def follow_through(state: TableState, index: int, terms: Terms) -> TableState:
    """Judges again what came after an era that has only now turned up, or been told in full.

    One partition shows A, and then A with y. That passes. A lagging partition then shows A with x
    in between. So x was dropped, from under readers that get it from that partition.

    Likewise a row shows a new column, and a statement before it then tells that two others traded
    names. An accept stands against such hindsight, except for that: no row could have shown it.
    """
    last = len(state.eras) - 1
    for later in range(index + 1, last):
        if state.eras[later].shape and _is_open_to_hindsight(state, later):
            state = settle_past(state, later, terms)
    present, stood = state.present, _stood_before(state, last)
    if stood is None or not present.shape or not (old := baseline_at(state, last)):
        return state
    # The eras of the first release kept no renames, only their sum.
    told = any(era.renames for era in state.eras)
    renames = _renames_at(state, last) if told else state.renames
    found = _judged(state, last, old, renames, terms)
    harms = breaking(found)
    match present.standing:
        case Standing.HELD:
            # What rows showed stays held until a statement has told of it.
            comparable = stood >= index or state.eras[stood].knows.complete
            reopened = comparable and (bool(harms) or present.knows.complete)
        case Standing.PASSED:
            reopened = bool(harms)
        case Standing.ACCEPTED if present.by_approval:
            seen = {(f.rule, f.column, f.to) for f in present.findings}
            reopened = any((harm.rule, harm.column, harm.to) not in seen for harm in harms)
        case Standing.ACCEPTED:
            unasked = (h for h in harms if topic(h) not in _asked(state, present, old, terms))
            reopened = any(harm.rule is Rule.COLUMN_RENAMED for harm in unasked)
        case _:
            reopened = False
    if not reopened:
        exact = present.knows.complete and state.eras[stood].knows.complete
        return _with_widenings(state, found) if exact and stood == last - 1 else state
    state = state.knowing(old).but(baseline=old.fingerprint, renames=renames)
    return settle(state.with_era(-1, standing=Standing.HELD), terms)


def _with_widenings(state: TableState, found: tuple[Finding, ...]) -> TableState:
    """Rows ran ahead and passed, and could not show that `bit(2)` became a `varbit`."""
    present = state.present
    told = {finding.column for finding in present.findings}
    news = [f for f in found if f.rule is Rule.TYPE_WIDENED and f.column not in told]
    if present.standing is not Standing.PASSED or not news:
        return state
    return state.with_era(-1, findings=(*present.findings, *news))


def _judged(
    state: TableState, index: int, old: ColumnSet, renames: dict[str, str], terms: Terms
) -> tuple[Finding, ...]:
    """By the era's shape, and then by what its rows carry."""
    found = judge(old, state.shapes[state.eras[index].shape or ""], terms, renames=renames)
    return *found, *unexplained(state, index, terms, found)


def _is_open_to_hindsight(state: TableState, index: int) -> bool:
    era = state.eras[index]
    if era.standing is Standing.ACCEPTED:
        return era.by_approval or bool(_renames_at(state, index))
    return era.standing is Standing.PASSED or (era.standing is Standing.HELD and era.knows.complete)


def _stood_before(state: TableState, index: int) -> int | None:
    return max((i for i, era in enumerate(state.eras[:index]) if era.stood), default=None)


def _renames_at(state: TableState, index: int) -> dict[str, str]:
    first_known = next(at for at, era in enumerate(state.eras) if era.shape)
    return renames_since(state, _stood_before(state, index) or first_known, index)


def renames_since(state: TableState, stood: int, index: int) -> dict[str, str]:
    """From the names of an earlier era to this one's."""
    baseline, renames = state.shapes[state.eras[stood].shape or ""], dict[str, str]()
    for era in state.eras[stood + 1 : index + 1]:
        if era.shape and (era.renames or renames):
            renames = renamed(baseline, renames, era.renames, state.shapes[era.shape])
    return renames


def baseline_at(state: TableState, index: int) -> ColumnSet | None:
    if joining := state.joining(index):
        return state.shapes[joining.shape]
    stood = _stood_before(state, index)
    return None if stood is None else shape_as_of(state, stood, index)


def shape_as_of(state: TableState, stood: int, index: int) -> ColumnSet:
    """The shape of an earlier era, in this one's own terms."""
    before, era = state.eras[stood], state.eras[index]
    old, new = state.shapes[before.shape or ""], state.shapes[era.shape or ""].by_name
    if era.knows.complete and before.knows.complete:
        return old
    # Only what the era's own route showed can differ. The rest is an encoding, or was carried
    # over from whichever shape was the latest known when the era was made.
    view = era.views.get(era.route) if era.route and not era.knows.complete else None
    seen = respelled(state.shapes[view], old).by_name if view else new

    held = (each for each in state.eras[stood + 1 : index] if each.shape and each.knows.complete)
    drifted = {column for each in held for column in state.shapes[each.shape or ""].columns}

    def as_seen(column: Column) -> Column:
        now = new.get(column.name)
        unchanged = now and now not in drifted and alike(column, seen.get(column.name, now))
        return now if now and unchanged else column

    # What the route left out of the earlier era too was not dropped.
    then = before.views.get(era.route) if era.route and view else None
    shown = respelled(state.shapes[then], old).by_name if then else old.by_name
    return old.but(columns=[as_seen(c) for c in old.columns if c.name in shown or c.name in new])


def _asked(
    state: TableState, era: Era, old: ColumnSet | None, terms: Terms
) -> set[tuple[str, str | None]]:
    """What an operator answered for: the era as it was known then, whatever came before it."""
    shown = state.shapes.get(era.former[-1]) if era.former else None
    return set(map(topic, (*era.findings, *(judge(old, shown, terms) if old and shown else ()))))
