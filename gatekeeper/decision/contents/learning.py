"""Widens a table's outlines by what rows show, and by what an operator answers."""

from gatekeeper.decision.contents.refusing import fingerprint, refusals
from gatekeeper.decision.objections import everyone
from gatekeeper.decision.state import LearntContents, RowCount, TableState
from gatekeeper.model.contents import MAX_OUTLINES, Excuse, Inside, Tally
from gatekeeper.model.errors import Refused
from gatekeeper.model.events import Command, ContentsSighting
from gatekeeper.model.outlines import ELEMENT, Fact, Kind, Outline
from gatekeeper.model.terms import Terms

MAX_EXCUSES = 16


def with_sighting(state: TableState, seen: ContentsSighting, terms: Terms) -> TableState:
    inside, key = terms.inside or Inside(), (seen.column, seen.event_type)
    known = {contents.key: contents for contents in state.contents}
    if not (state.eras and inside.among([seen.column], [seen.column])):
        return state
    if key not in known and len(known) >= MAX_OUTLINES:
        return state
    contents = known.get(key) or LearntContents(
        column=seen.column, event_type=seen.event_type, learning=True
    )
    contents = _widened(_counted(contents, seen, inside), seen)
    # An export reads old rows with the new, so the stream knows better what has gone.
    if seen.position.record or not state.has_rows:
        always = (path for path in seen.gone if (path, Kind.ABSENT) not in contents.outline)
        gone = {*contents.gone, *always}.difference(seen.returned)
        contents = contents.but(gone=sorted(gone & contents.outline.kinds.keys()))
    known[key] = contents.but(named=inside.columns is not None)
    return state.but(contents=tuple(known.values()))


def under_terms(state: TableState, terms: Terms) -> TableState:
    """Without the columns that are no longer named. To name one again starts it afresh."""
    inside = terms.inside or Inside()
    kept = [c for c in state.contents if inside.among([c.column], () if c.named else [c.column])]
    return state if len(kept) == len(state.contents) else state.but(contents=kept)


def accept_contents(state: TableState) -> TableState:
    """From now on the new kinds are usual, and a field that has gone is one that may be absent."""
    answered = [
        contents.but(
            outline=contents.outline.widened((path, Kind.ABSENT) for path in contents.gone),
            contested=Outline(),
            since=None,
        )
        for contents in state.contents
    ]
    return state.but(contents=answered) if answered else state


def is_of_contents(state: TableState, command: Command, terms: Terms) -> bool:
    return command.fingerprint in {fingerprint(c, terms) for c in state.contents} - {None}


def admit_contents(state: TableState, command: Command, terms: Terms) -> TableState:
    """Lets through the rows that are in Kafka by now. A later one like them is a change again."""
    if command.consumer is not None and command.consumer not in terms.consumers:
        raise Refused(f"{command.consumer} is not among the consumers of {state.table}")
    return state.but(
        contents=[
            _excused(c, command.consumer, terms)
            if command.fingerprint == fingerprint(c, terms)
            else c
            for c in state.contents
        ]
    )


def _counted(contents: LearntContents, seen: ContentsSighting, inside: Inside) -> LearntContents:
    if not contents.learning:
        return contents
    read = contents.read | {
        partition: _added(contents.read.get(partition), tally)
        for partition, tally in seen.tallies.items()
    }
    learning = sum(count.rows for count in read.values()) < inside.learning_rows
    return contents.but(learning=learning, read=read if learning else {})


def _added(so_far: RowCount | None, tally: Tally) -> RowCount:
    """No row counts twice, although the scanner and any number of consumers read it.

    The scanner reads offsets 0 to 399, restarts, and reads 400 to 699: that makes 700. A consumer
    that has read 0 to 499 meanwhile adds nothing, and one that has read 0 to 799 makes it 800.
    """
    if so_far is None or tally.first > so_far.last:
        before = so_far.rows if so_far else 0
        return RowCount(first=tally.first, last=tally.last, rows=before + tally.rows, before=before)
    rows = tally.rows + (so_far.before if tally.first >= so_far.first else 0)
    return so_far.but(last=max(so_far.last, tally.last), rows=max(so_far.rows, rows))


def _widened(contents: LearntContents, seen: ContentsSighting) -> LearntContents:
    outline = contents.outline.widened(seen.facts)
    usual = outline.placed(contents.outline - contents.contested)
    contested = Outline(() if contents.learning else filter(usual.clashes_with, outline))
    return contents.but(
        outline=outline,
        contested=contested,
        since=(contents.since or seen.position) if contested else None,
        excuses=[excuse.but(facts=outline.placed(excuse.facts)) for excuse in contents.excuses],
    )


def _excused(contents: LearntContents, consumer: str | None, terms: Terms) -> LearntContents:
    if consumer is None:
        facts = _with_all_within(contents)
        # What is not contested any more is all that their contracts are held against.
        breached = refusals(contents.but(contested=Outline()), terms)
        names = [name for name in everyone(terms) if facts.isdisjoint(breached.get(name, ()))]
        contents = contents.but(outline=contents.outline - facts, contested=Outline(), since=None)
    else:
        facts, names = refusals(contents, terms).get(consumer, Outline()), [consumer]
    if not (facts and terms.today):
        return contents
    until_ms = int(terms.today.timestamp() * 1000)
    excuse = Excuse(facts=facts, until_ms=until_ms, consumers=tuple(names))
    return contents.but(excuses=(*contents.excuses, excuse)[-MAX_EXCUSES:])


def _with_all_within(contents: LearntContents) -> Outline:
    """The contested facts, and those of the objects and lists among them."""

    def is_within(fact: Fact) -> bool:
        path = fact[0]
        holders = (
            (path[:depth], Kind.LIST if step == ELEMENT else Kind.OBJECT)
            for depth, step in enumerate(path)
        )
        return not contents.contested.isdisjoint(holders)

    return Outline(contents.contested.union(filter(is_within, contents.outline)))
