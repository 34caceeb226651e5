"""Judges an era against the baseline, and moves the baseline when it may."""

from collections.abc import Iterable

from gatekeeper.decision.recoding import retypings, unexplained
from gatekeeper.decision.state import Standing, TableState, Unregistered
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import OnDrift, Terms
from gatekeeper.policy.judge import judge

MAX_WARNINGS = 100
MAX_LINEAGE = 64

_GRADED = rules_with(Trait.GRADED)


def settle(state: TableState, terms: Terms) -> TableState:
    """Judges the present era. Safe to repeat: what was let through once is not asked again."""
    era = state.present
    drift = _drift(state, terms)
    asked = () if era.standing is Standing.HELD else era.findings
    drift += tuple(unexplained(state, len(state.eras) - 1, terms, (*asked, *drift)))
    if era.standing is Standing.HELD:
        found = (*weighed(era.incidents, terms), *drift)
    elif breaking(drift):
        # A better route showed harm that the first could not see.
        cleared = (*era.cleared, *(f.column for f in retypings(era.findings) if f.column))
        state = state.with_era(-1, incidents=(), former=(), cleared=cleared)
        found = (*(f for f in era.findings if not f.breaking), *drift)
    else:
        told = {(finding.rule, finding.column) for finding in era.findings}
        news = [finding for finding in drift if (finding.rule, finding.column) not in told]
        return rebased(state.with_era(-1, findings=(*era.findings, *news)), era.shape)

    findings = tuple(dict.fromkeys((*found, *state.warnings)))
    if breaking(found) and terms.on_drift is OnDrift.FAIL:
        return state.with_era(-1, findings=findings, standing=Standing.HELD)
    standing = Standing.TOLERATED if breaking(findings) else Standing.PASSED
    state = state.with_era(-1, findings=findings, standing=standing)
    insisted = any(consumer.on_drift is OnDrift.FAIL for consumer in terms.consumers.values())
    if era.shape and (terms.on_drift is OnDrift.WARN or insisted):
        lasting = [
            finding for finding in breaking(findings) if finding.rule is not Rule.SHAPE_UNKNOWN
        ]
        state = state.but(warnings=lasting[:MAX_WARNINGS])
    # The subject of a table that was forgotten has no say in its first shape since.
    returned = state.subject is not None and state.registered is None
    return move_baseline(state, forced=returned or terms.on_drift is not OnDrift.FAIL)


def move_baseline(state: TableState, *, forced: bool) -> TableState:
    """Makes the present shape the baseline, if it has one."""
    era = state.present
    if era.shape is None or era.shape == state.baseline:
        return state if era.shape is None else state.but(renames={})
    # A shape that fails its level starts a new subject, where the older ones do not count.
    anew = any(finding.rule is Rule.LEVEL for finding in era.findings) or not state.baseline
    return state.but(
        baseline=era.shape,
        lineage=() if anew else (*state.lineage, state.baseline)[-MAX_LINEAGE:],
        renames={},
        unregistered=(*state.unregistered, Unregistered(shape=era.shape, forced=forced)),
    )


def rebased(state: TableState, shape: str | None) -> TableState:
    """Replaces the baseline with a better description of the same thing."""
    if shape is None or state.baseline in (None, shape):
        return state
    old, new = (state.shapes[s or ""].columns for s in (state.baseline, shape))
    if [(c.name, c.type) for c in old] == [(c.name, c.type) for c in new]:
        return state.but(baseline=shape)
    unregistered = (*state.unregistered, Unregistered(shape=shape, forced=True))
    return state.but(baseline=shape, unregistered=unregistered)


def renamed(
    baseline: ColumnSet, so_far: dict[str, str], step: dict[str, str], shape: ColumnSet
) -> dict[str, str]:
    """Carries the renames since the baseline through one more statement, which gives `shape`."""
    taken = set(so_far.values())
    names = {name: name for name in baseline.by_name if name not in taken} | so_far
    # MySQL lets a statement spell the old name in any case.
    exact = set(names.values())
    loose = {old.casefold(): new for old, new in step.items() if old not in exact}
    names = {old: step.get(now) or loose.get(now.casefold(), now) for old, now in names.items()}
    return {old: new for old, new in names.items() if old != new and new in shape.by_name}


def weighed(findings: Iterable[Finding], terms: Terms) -> list[Finding]:
    """The findings, with the severity that the terms give their rules."""
    rated = (finding.but(severity=_severity(finding, terms)) for finding in findings)
    return [finding for finding in rated if finding.severity is not Severity.OFF]


def _severity(finding: Finding, terms: Terms) -> Severity:
    given = terms.severity(finding.rule)
    harmless = finding.rule in _GRADED and not finding.breaking
    return Severity.NOTICE if harmless and given is Severity.BREAKING else given


def breaking(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.breaking]


def topic(finding: Finding) -> tuple[str, str | None]:
    """What a finding is about. A rename is first seen as a drop, and accepted as one."""
    rule = Rule.COLUMN_DROPPED if finding.rule is Rule.COLUMN_RENAMED else finding.rule
    return rule, finding.column


def _drift(state: TableState, terms: Terms) -> tuple[Finding, ...]:
    shape, baseline = state.present.shape, state.baseline
    if shape is None or baseline is None or (shape == baseline and not state.renames):
        return ()
    earlier = [state.shapes[s] for s in state.lineage] if terms.level.transitive else []
    old, new = state.shapes[baseline], state.shapes[shape]
    return judge(old, new, terms, renames=state.renames, earlier=earlier)
