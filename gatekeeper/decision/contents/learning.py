"""Widens a table's outlines by what rows show."""

from gatekeeper.decision.state import LearntContents, RowCount, TableState
from gatekeeper.model.contents import MAX_OUTLINES, Inside, Tally
from gatekeeper.model.events import ContentsSighting
from gatekeeper.model.outlines import Kind, Outline
from gatekeeper.model.terms import Terms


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
    lost = inside.among(state.lost_outlines, state.lost_outlines)
    same = (len(kept), len(lost)) == (len(state.contents), len(state.lost_outlines))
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


def _widened(contents: LearntContents, seen: ContentsSighting) -> LearntContents:
    outline = contents.outline.widened(seen.facts)
    usual = outline.placed(contents.usual)
    contested = Outline(() if contents.learning else filter(usual.clashes_with, outline))
    return contents.but(
        outline=outline,
        contested=contested,
        set_aside=outline.placed(contents.set_aside) - outline,
        since=(contents.since or seen.position) if contested else None,
        excuses=[excuse.but(facts=outline.placed(excuse.facts)) for excuse in contents.excuses],
    )
