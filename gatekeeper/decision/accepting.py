"""Accepts a table's present shape: at an operator's word, or by the approvals in the config."""

from gatekeeper.decision.approving import spending, uncovered, usable
from gatekeeper.decision.contents.findings import findings_inside
from gatekeeper.decision.hindsight import covers
from gatekeeper.decision.judging import breaking, move_baseline
from gatekeeper.decision.state import OPEN, Occasion, Standing, TableState
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.approvals import APPROVER
from gatekeeper.model.findings import Finding
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import Action
from gatekeeper.policy.approvals import may_foretell


def accept(state: TableState, terms: Terms) -> TableState:
    """Makes the present the baseline. Earlier eras with the same harm are accepted with it.

    It spends the approvals that name its findings, whoever accepts. They were meant for this
    change, and would otherwise be left for another.
    """
    last = len(state.eras) - 1
    if state.present.standing not in OPEN:
        return state
    state = spending(state, last, terms).with_era(last, by_approval=False)
    eras = [
        era.but(standing=Standing.ACCEPTED)
        if index == last or (era.standing in OPEN and covers(state, last, index, terms))
        else era
        for index, era in enumerate(state.eras)
    ]
    return move_baseline(state.but(eras=eras, warnings=()), forced=True)


def as_approved(state: TableState, terms: Terms) -> TableState:
    """Accepted, if approvals cover every open finding and no contract objects."""
    if not _may_be_approved(state, terms) or _uncovered(state, terms):
        return state
    accepted = accept(state, terms)
    objects = _a_contract_objects(state, terms) or _a_contract_objects(accepted, terms)
    return state if objects else accepted.with_era(-1, by_approval=True)


def approval_between(before: TableState, after: TableState, terms: Terms) -> Occasion | None:
    """For the history, if any approval was spent on the way."""
    if not (keys := set(after.spent) - set(before.spent)):
        return None
    reasons = dict.fromkeys(each.reason for each in terms.approvals if each.key in keys)
    harms = [f for era in after.eras if keys & set(era.spent) for f in breaking(era.findings)]
    left = findings_inside(after, terms)
    harms += (f for f in breaking(findings_inside(before, terms)) if f not in left)
    return Occasion(
        cause="accept",
        news=True,
        actor=APPROVER,
        reason="; ".join(reasons),
        approved=tuple(dict.fromkeys(harms)),
    )


def awaits_statement(state: TableState, terms: Terms) -> bool:
    """Whether only a statement can tell if the harm that rows have just shown is approved.

    A row shows `note` gone and `memo` new, a moment before its statement. If a rename is approved,
    to judge the row would pause the table for that moment. If a drop is, it would accept a rename.
    """
    if not (_may_be_approved(state, terms) and state.present.shape):
        return False
    approvals, shape = usable(state, len(state.eras) - 1, terms), state.shapes[state.present.shape]
    harms = _uncovered(state, terms)
    return (bool(harms) or state.has_statements) and all(
        any(may_foretell(harm, a, shape, stated=state.has_statements) for a in approvals)
        for harm in harms
    )


def _may_be_approved(state: TableState, terms: Terms) -> bool:
    return bool(terms.approvals and state.eras) and state.present.standing in OPEN


def _uncovered(state: TableState, terms: Terms) -> list[Finding]:
    return uncovered(state, len(state.eras) - 1, state.shapes.get(state.baseline or ""), terms)


def _a_contract_objects(state: TableState, terms: Terms) -> bool:
    """Not one that only warns, nor that of a relay which goes on translating into it."""
    told = verdict(state.but(manual_pause=None, contents=()), terms)
    objectors = {finding.consumer for finding in breaking(told.findings) if finding.consumer}
    return any(told.action_for(name) is Action.PAUSE for name in objectors)
