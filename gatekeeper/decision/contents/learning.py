"""Widens a table's outlines by what rows show."""

from collections.abc import Iterable
from typing import Final

from gatekeeper.cdc.debezium.mongodb import DOCUMENT
from gatekeeper.cdc.debezium.rows import OUTBOX_PAYLOAD
from gatekeeper.decision.state import LearntContents, RowCount, TableState
from gatekeeper.model.contents import MAX_OUTLINES, Inside, Tally
from gatekeeper.model.events import ContentsSighting
from gatekeeper.model.outlines import ENTRY, VALUELESS, Kind, Outline, Path
from gatekeeper.model.terms import Terms
from gatekeeper.policy.paths import declared_fields, read_inside

DOCUMENTS: Final = DOCUMENT, OUTBOX_PAYLOAD
"""The columns that some formats mark as documents, so that no config need name them."""


def with_sighting(state: TableState, seen: ContentsSighting, terms: Terms) -> TableState:
    inside, key = terms.inside or Inside(), (seen.column, seen.event_type)
    known = {contents.key: contents for contents in state.contents}
    if not (state.eras and inside.among([seen.column], DOCUMENTS)):
        return state
    if key not in known and len(known) >= MAX_OUTLINES:
        return state
    contents = known.get(key) or LearntContents(
        column=seen.column, event_type=seen.event_type, learning=True
    )
    contents = _widened(_counted(contents, seen, inside), seen, terms)
    # An export reads old rows with the new, so the stream knows better what has gone.
    if seen.position.record or not state.has_rows:
        always = (path for path in seen.gone if (path, Kind.ABSENT) not in contents.outline)
        gone = {*contents.gone, *always}.difference(seen.returned)
        contents = contents.but(gone=sorted(gone & contents.outline.kinds.keys()))
    known[key] = contents.but(named=bool(inside.among([seen.column])))
    return state.but(contents=tuple(known.values()))


def under_terms(state: TableState, terms: Terms) -> TableState:
    """Without the columns that are no longer named, and with the fields that contracts now name.

    To name a column again starts it afresh.
    """
    inside = terms.inside or Inside()
    kept = tuple(
        _with_fields(each, _declared(each.column, terms))
        for each in state.contents
        if inside.among([each.column], () if each.named else DOCUMENTS)
    )
    lost = tuple(inside.among(state.lost_outlines, DOCUMENTS))
    same = (kept, lost) == (state.contents, state.lost_outlines)
    return state if same else state.but(contents=kept, lost_outlines=lost)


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


def _widened(contents: LearntContents, seen: ContentsSighting, terms: Terms) -> LearntContents:
    """Kinds are compared before any field becomes a map's entry, which is no change of kind.

    `size` was a number, and "XL" holds the table. Then a hundred keys with strings make a map of
    its object. Unless `size` is pinned it joins them, and the held row passes as one of theirs.
    """
    # An export's manifest gives back a whole outline, with the fields that were pinned in it.
    pinned = (fact for fact in seen.facts if fact[1] == Kind.PINNED)
    news = Outline(contents.outline.union(pinned)).placed(seen.facts)
    clashes = () if contents.learning else filter(contents.usual.clashes_with, news)
    contested = contents.contested.union(clashes)
    named = {*_declared(contents.column, terms), *(path for path, _ in contested)}
    outline = contents.outline.widened(news | Outline(contents.outline | news).pins(named))
    outline = _pinned(outline, named)
    contested = outline.placed(contested)
    return contents.but(
        outline=outline,
        contested=contested,
        set_aside=outline.placed(contents.set_aside) - outline,
        inherited=_unsettled(outline.placed(contents.inherited), outline),
        since=(contents.since or seen.position) if contested else None,
        excuses=[excuse.but(facts=outline.placed(excuse.facts)) for excuse in contents.excuses],
    )


def _with_fields(contents: LearntContents, declared: set[Path]) -> LearntContents:
    """A key that a contract takes out of a map keeps the kinds that were usual for its entries.

    `price_2024` was a number under `*`, and "free" holds the table there. Then a contract names it.
    If it started with no kinds, the held row would be the first to have it, and pass.
    """
    outline = _pinned(contents.outline, declared)
    for field in outline.kinds.keys() - contents.outline.kinds.keys():
        inherited = contents.inherited | _as_field(contents.usual, field)
        excuses = [e.but(facts=e.facts | _as_field(e.facts, field)) for e in contents.excuses]
        contents = contents.but(inherited=inherited, excuses=excuses)
    return contents.but(outline=outline)


def _as_field(facts: Outline, field: Path) -> Outline:
    """The kinds in the entries beside a field, as if they were its own."""
    entry, depth = (*field[:-1], ENTRY), len(field)
    return Outline(
        (field + path[depth:], kind)
        for path, kind in facts
        if path[:depth] == entry and kind not in VALUELESS
    )


def _unsettled(inherited: Outline, outline: Outline) -> Outline:
    """Once a row has shown which of them a field has, it is judged by itself."""
    return Outline(
        (path, kind)
        for path, kind in inherited
        if {*inherited.families(path)}.isdisjoint(outline.families(path))
    )


def _declared(column: str, terms: Terms) -> set[Path]:
    read = filter(None, (read_inside(consumer, column) for consumer in terms.consumers.values()))
    return {path for whole in read for path, _ in declared_fields(whole)}


def _pinned(outline: Outline, paths: Iterable[Path]) -> Outline:
    return Outline(outline | outline.pins(paths))
