"""What an accept, an approval and an admit do to the new kinds in a table's outlines.

`size` was a number, and a row has "XL". The string joins the outline, as *contested*.

- An accept ends the contest, and strings are usual.
- An admit takes the string out of the outline, so that the next one is a change again. An *excuse*
  lets through the records that were written by then.
- An admit for one consumer is an excuse for that one, and is noted as *waived*.
"""

from collections.abc import Iterable, Sequence
from typing import Final

from gatekeeper.decision.approving import in_time, with_spent
from gatekeeper.decision.contents.refusing import fingerprint, refusals
from gatekeeper.decision.state import LearntContents, TableState
from gatekeeper.model.approvals import Approval
from gatekeeper.model.contents import Excuse
from gatekeeper.model.errors import Refused
from gatekeeper.model.events import Command
from gatekeeper.model.findings import Rule
from gatekeeper.model.outlines import ELEMENT, VALUELESS, Fact, Kind, Outline, path_text
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import ANYONE
from gatekeeper.policy.approvals import as_outcome

MAX_EXCUSES: Final = 16


def accept_contents(state: TableState, terms: Terms) -> TableState:
    """From now on the new kinds are usual, and a field that has gone is one that may be absent.

    As for columns, it spends the approvals that name them.
    """
    named = (a for c in state.contents for a in _approvals(state, c, terms) if a)
    answered = [
        _usual(c).but(outline=c.outline.widened((path, Kind.ABSENT) for path in c.gone))
        for c in state.contents
    ]
    return with_spent(state, named).but(contents=answered, lost_outlines=())


def approve_contents(state: TableState, terms: Terms) -> TableState:
    """Accepts in each outline whose new kinds are all approved, and break no contract."""
    for index, contents in enumerate(state.contents if terms.approvals else ()):
        named = _approvals(state, contents, terms)
        if named and all(named) and contents.contested.isdisjoint(_breaches(contents, terms)):
            answered = *state.contents[:index], _usual(contents), *state.contents[index + 1 :]
            state = with_spent(state, filter(None, named)).but(contents=answered)
    return state


def is_of_contents(state: TableState, command: Command, terms: Terms) -> bool:
    return command.fingerprint in {fingerprint(c, terms) for c in state.contents} - {None}


def admit_contents(state: TableState, command: Command, terms: Terms) -> TableState:
    """Lets through the rows that are in Kafka by now. A later one like them is a change again."""
    consumer = command.consumer
    if consumer is not None and consumer not in terms.consumers:
        raise Refused(f"{consumer} is not among the consumers of {state.table}")

    def admitted(contents: LearntContents) -> LearntContents:
        if command.fingerprint != fingerprint(contents, terms):
            return contents
        return _for_one(contents, consumer, terms) if consumer else _for_all(contents, terms)

    return state.but(contents=[*map(admitted, state.contents)])


def _usual(contents: LearntContents) -> LearntContents:
    return contents.but(contested=Outline(), since=None)


def _breaches(contents: LearntContents, terms: Terms) -> set[Fact]:
    return {fact for facts in refusals(_usual(contents), terms).values() for fact in facts}


def _approvals(state: TableState, contents: LearntContents, terms: Terms) -> list[Approval | None]:
    """For each contested fact, the first that names it."""
    usable = [
        approval
        for approval in in_time(contents.since, terms)
        if approval.rule is Rule.TYPE_CHANGED and approval.key not in state.spent
    ]

    def naming(column: str, outcome: str) -> Approval | None:
        return next((a for a in usable if a.column == column and a.to in (None, outcome)), None)

    return [
        naming(path_text(contents.column, path), as_outcome(kind))
        for path in contents.contested.kinds
        for kind in contents.contested.families(path)
    ]


def _for_all(contents: LearntContents, terms: Terms) -> LearntContents:
    """The contested facts leave the outline, and are excused for all whose contracts take them."""
    facts = _within(contents.contested, contents)
    return _excused(_without(facts, _usual(contents)), facts, [ANYONE], terms)


def _for_one(contents: LearntContents, consumer: str, terms: Terms) -> LearntContents:
    """A usual kind that only contracts refuse is set aside, once each is admitted by name.

    A fraction breaks `int64`, and its writer is mended. If it stayed in the outline the consumer
    would be paused for good, and if it were just taken out, it would be new to everyone else.
    """
    refused = refusals(contents, terms)
    if consumer not in refused:
        return contents
    facts = _within(refused[consumer], contents)
    contents = contents.but(waived=contents.waived | {consumer: facts})
    owed = (of.difference(contents.waived.get(name, ())) for name, of in refused.items())
    aside = _within((fact for fact in refused[consumer] if fact[1] not in VALUELESS), contents)
    if not aside.isdisjoint(contents.contested.union(*owed)):
        return _excused(contents, facts, [consumer], terms)
    contents = _without(aside, contents).but(set_aside=contents.set_aside | aside)
    return _excused(contents, facts, [ANYONE, consumer], terms)


def _without(facts: Outline, contents: LearntContents) -> LearntContents:
    waived = {name: of - facts for name, of in contents.waived.items() if of - facts}
    return contents.but(outline=contents.outline - facts, waived=waived)


def _excused(
    contents: LearntContents, facts: Outline, names: Sequence[str], terms: Terms
) -> LearntContents:
    if not (facts and terms.today):
        return contents
    until_ms, by_name = int(terms.today.timestamp() * 1000), [n for n in names if n != ANYONE]
    # The scanner does not report a whole number where it has seen a fraction.
    facts = Outline(facts | {(path, Kind.INTEGER) for path, kind in facts if kind == Kind.FRACTION})
    excuse = Excuse(facts=facts, until_ms=until_ms, consumers=names, by_name=by_name)
    return contents.but(excuses=(*contents.excuses, excuse)[-MAX_EXCUSES:])


def _within(facts: Iterable[Fact], contents: LearntContents) -> Outline:
    """The facts, and those of all that the objects and lists among them hold."""
    outer = Outline(facts)

    def is_within(fact: Fact) -> bool:
        path = fact[0]
        holders = (
            (path[:depth], Kind.LIST if step == ELEMENT else Kind.OBJECT)
            for depth, step in enumerate(path)
        )
        return not outer.isdisjoint(holders)

    return Outline(outer.union(filter(is_within, contents.outline)))
