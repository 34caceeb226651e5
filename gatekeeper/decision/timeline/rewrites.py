"""Stored values that a statement changed, with no row event to say so.

No comparison of shapes finds that, and no later shape undoes it. So it is an incident of the era
that the statement began, and of each one after it until an operator has answered for it.
"""

from collections.abc import Iterable, Iterator, Mapping

from gatekeeper.decision.hindsight import follow_through, settle_past
from gatekeeper.decision.judging import breaking, settle, weighed
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.model.events import Rewrite
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import Terms

_HOW = {
    Rewrite.COMPUTED: "stored values were rewritten by an expression",
    Rewrite.TRUNCATED: "stored values were cut to fit by an explicit cast",
    Rewrite.REPLACED: "stored values were lost when the column was made again",
    Rewrite.ROUNDED: "stored values were rounded by a type that the column had on the way",
    Rewrite.RELABELLED: "stored values were changed by the renaming of an enum member",
    Rewrite.UNSEEN: "stored values may have been rewritten by a statement that could not be read",
}
_RULES = (
    Rule.VALUES_REWRITTEN,
    Rule.COLUMN_DROPPED,
    Rule.DECIMAL_RESCALED,
    Rule.KEY_CHANGED,
    *rules_with(Trait.OF_THE_STREAM),
)
"""As incidents, these pass from an era that nobody has answered for to the next."""


def of_new_era(
    state: TableState, index: int, renames: Mapping[str, str], rewritten: Mapping[str, Rewrite]
) -> tuple[Finding, ...]:
    """The incidents for an era that is about to take this index."""
    earlier = state.eras[index - 1] if index else None
    unanswered = earlier and earlier.standing in (Standing.HELD, Standing.ADMITTED)
    lasting = [i for i in earlier.incidents if i.rule in _RULES] if earlier and unanswered else []
    return _once(*_renamed(lasting, renames), *_incidents(state, index, rewritten))


def charged(
    state: TableState, index: int, rewritten: Mapping[str, Rewrite], terms: Terms
) -> TableState:
    """Lays a rewrite on an era that was judged without it, and on all that came after.

    A row at 21 shows a bigint, which passes or is accepted. The statement at 20 then tells that
    it was made `USING price * 100`. No row could have shown that, so no earlier answer covers it.
    """
    incidents = _once(*_incidents(state, index, rewritten))
    state = laid(state, index, incidents, terms)
    if not breaking(weighed(incidents, terms)):
        return state
    for later, era in enumerate(state.eras[index:-1], index):
        state = settle_past(state, later, terms) if era.shape else state
    return follow_through(settle(state, terms), index, terms)


def laid(state: TableState, index: int, incidents: tuple[Finding, ...], terms: Terms) -> TableState:
    """Each era from `index` on has these incidents. If they break it, it is yet to be judged."""
    if not incidents:
        return state
    found = weighed(incidents, terms)
    for later, era in enumerate(state.eras[index:], index):
        incidents = tuple(_renamed(incidents, era.renames if later > index else {}))
        era = era.but(
            incidents=_once(*era.incidents, *incidents),
            findings=_once(*era.findings, *weighed(incidents, terms)),
        )
        era = _reopened(era) if breaking(found) else era
        state = state.with_era(later, **dict(era))
    return state


def _reopened(era: Era) -> Era:
    return era.but(standing=Standing.HELD, waived=())


def _incidents(
    state: TableState, index: int, rewritten: Mapping[str, Rewrite]
) -> Iterator[Finding]:
    before = state.shapes.get(state.eras[index - 1].shape or "") if index else None
    # The baseline still has a column whose drop is held.
    shapes = filter(None, (before, state.shapes.get(state.baseline or "")))
    had = {name.casefold() for shape in shapes for name in shape.by_name} if before else None
    for column, how in rewritten.items():
        if how is Rewrite.RESCALED:
            what = "may have been rescaled: it was defined anew, and nothing had told its scale"
            yield _incident(Rule.DECIMAL_RESCALED, column, what)
            continue
        if how is Rewrite.REPLACED:
            if had is not None and column.casefold() not in had:
                continue  # DROP COLUMN IF EXISTS, read with no catalog
            yield _incident(Rule.COLUMN_DROPPED, column, "dropped and added again")
        yield _incident(Rule.VALUES_REWRITTEN, column, f"{_HOW[how]}, and no row event says so")


def _incident(rule: Rule, column: str, what: str) -> Finding:
    """Its real severity is the terms' to say, each time that it is judged."""
    message, hint = f"{column}: {what}", Rule.VALUES_REWRITTEN.hint
    return Finding(rule=rule, severity=Severity.NOTICE, column=column, message=message, hint=hint)


def _renamed(incidents: Iterable[Finding], renames: Mapping[str, str]) -> Iterator[Finding]:
    for incident in incidents:
        old = incident.column or ""
        new = renames.get(old, old)
        message = new + incident.message.removeprefix(old)
        yield incident.but(column=new or None, message=message)


def _once(*findings: Finding) -> tuple[Finding, ...]:
    return tuple(dict.fromkeys(findings))
