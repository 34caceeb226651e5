"""Which approvals an era may use, and whether they are enough."""

from collections.abc import Iterable
from datetime import UTC, datetime

from gatekeeper.decision.state import TableState
from gatekeeper.model.approvals import Approval
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding
from gatekeeper.model.positions import Position
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import Terms
from gatekeeper.policy.approvals import naming, to_be_named

MAX_SPENT = 256

_OF_THE_STREAM = rules_with(Trait.OF_THE_STREAM)


def in_time(change: Position | None, terms: Terms) -> list[Approval]:
    at_ms = change and (change.at_ms or change.record_ms)
    at = datetime.fromtimestamp(at_ms / 1000, UTC) if at_ms else terms.today
    return [approval for approval in terms.approvals if approval.lasts(at)]


def usable(state: TableState, index: int, terms: Terms) -> list[Approval]:
    """Those that were in time for the era, and that no earlier change has spent.

    Rows may run ahead of their statements, so one that a later era spent was meant for this one
    too. And a rewrite that is told late is laid on each era after its own.
    """
    era = state.eras[index]
    spent = set(state.spent).difference(*(later.spent for later in state.eras[index:]))
    earlier = state.eras[index - 1].incidents if index else ()
    inherited = [i for i in era.incidents if i in earlier]
    carried = {(i.rule, i.column) for i in inherited if i.column or i.rule in _OF_THE_STREAM}
    carried = {each for each in carried if all(each[0] != told.kind for told in era.stream)}
    return [
        approval
        for approval in in_time(era.starts[0], terms)
        if approval.key not in spent
        or ((approval.rule, approval.column) in carried and approval.column not in era.rewritten)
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
    approvals = named(state, index, terms).values()
    keys = *state.eras[index].spent, *(approval.key for approval in approvals)
    return with_spent(state.with_era(index, spent=tuple(dict.fromkeys(keys))), approvals)


def with_spent(state: TableState, approvals: Iterable[Approval]) -> TableState:
    keys = *state.spent, *(approval.key for approval in approvals)
    return state.but(spent=tuple(dict.fromkeys(keys))[-MAX_SPENT:])
