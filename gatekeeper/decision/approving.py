"""Which approvals an era may use, and whether they are enough."""

from datetime import UTC, datetime

from gatekeeper.decision.state import TableState
from gatekeeper.model.approvals import Approval
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import Terms
from gatekeeper.policy.approvals import naming, to_be_named

MAX_SPENT = 256

_OF_THE_STREAM = rules_with(Trait.OF_THE_STREAM)


def usable(state: TableState, index: int, terms: Terms) -> list[Approval]:
    """Those that were in time for the era, and that no earlier change has spent.

    Rows may run ahead of their statements, so one that a later era spent was meant for this one
    too. And a rewrite that is told late is laid on each era after its own.
    """
    era = state.eras[index]
    at_ms = era.starts[0].at_ms or era.starts[0].record_ms
    at = datetime.fromtimestamp(at_ms / 1000, UTC) if at_ms else terms.today
    spent = set(state.spent).difference(*(later.spent for later in state.eras[index:]))
    earlier = state.eras[index - 1].incidents if index else ()
    inherited = [i for i in era.incidents if i in earlier]
    carried = {(i.rule, i.column) for i in inherited if i.column or i.rule in _OF_THE_STREAM}
    carried = {each for each in carried if all(each[0] != told.kind for told in era.stream)}
    return [
        approval
        for approval in terms.approvals
        if approval.lasts(at)
        and (
            approval.key not in spent
            or (
                (approval.rule, approval.column) in carried and approval.column not in era.rewritten
            )
        )
    ]


def named(state: TableState, index: int, terms: Terms) -> dict[Finding, Approval]:
    # Rows do not show a varchar's length. If no statement will, what they do show must suffice.
    best = state.eras[index].knows.complete or not state.has_statements
    return naming(state.eras[index].findings, usable(state, index, terms), roughly=best)


def uncovered(state: TableState, index: int, old: ColumnSet | None, terms: Terms) -> list[Finding]:
    """The era's breaking findings that no approval covers. `old` is what it was judged against."""
    era, covered = state.eras[index], list(named(state, index, terms))
    new = state.shapes.get(era.shape or "")
    return [
        f for f in to_be_named(era.findings, covered, old, new, terms.level) if f not in covered
    ]


def spending(state: TableState, index: int, terms: Terms) -> TableState:
    """Uses up the approvals that name the era's findings."""
    keys = [approval.key for approval in named(state, index, terms).values()]
    state = state.with_era(index, spent=tuple(dict.fromkeys((*state.eras[index].spent, *keys))))
    return state.but(spent=tuple(dict.fromkeys((*state.spent, *keys)))[-MAX_SPENT:])
