"""A table's outlines, worked back from what was published of them."""

from collections.abc import Sequence

from gatekeeper.decision.contents.learning import DOCUMENTS
from gatekeeper.decision.state import LearntContents, TableState
from gatekeeper.model.contents import Contents, Inside, JudgedContents
from gatekeeper.model.outlines import Kind, Outline
from gatekeeper.model.verdicts import HistoryEntry, Verdict


def for_history(contents: JudgedContents) -> JudgedContents:
    """With only as much of its outline as it takes to judge the same kinds again."""
    held = contents.contested.union(*contents.refused.values())
    paths = {path[:depth] for path, _ in held for depth in range(len(path) + 1)}
    kept = (fact for fact in contents.outline if fact[0] in paths)
    gone = [path for path in contents.gone if (path, Kind.ABSENT) in held]
    return contents.but(outline=Outline(kept), gone=gone)


def has_outlines(published: Verdict) -> bool:
    """A history entry has not, nor has the hold that stands in for a verdict."""
    return bool(published.eras) and not isinstance(published, HistoryEntry)


def contests_as(found: Verdict, published: Verdict) -> bool:
    """Whether a verdict that was decided anew has every kind that the published one holds."""
    ours = {contents.key: contents for contents in found.contents}
    blank = JudgedContents(column="")
    return all(
        theirs.contested <= (own := ours.get(theirs.key, blank)).contested
        and theirs.outline <= own.outline
        for theirs in published.contents
    )


def with_outlines(
    state: TableState, published: Verdict, history: Sequence[HistoryEntry] = ()
) -> TableState:
    """Where only the history is left, so are only the held paths, and a notice says so."""
    told = next((each for each in (published, *history[::-1]) if each.eras), published)
    inside = told.inside or Inside()
    learnt = {contents.key: contents for contents in state.contents}

    def as_learnt(contents: JudgedContents) -> LearntContents:
        blank = LearntContents(column=contents.column)
        members = {name: getattr(contents, name) for name in Contents.model_fields}
        named = bool(inside.among([contents.column]))
        return learnt.get(contents.key, blank).but(**members, named=named)

    state = state.but(contents=[*map(as_learnt, told.contents)])
    if has_outlines(published):
        return state.but(lost_outlines=published.lost_outlines)
    judged = inside.among((c.name for c in told.columns or ()), DOCUMENTS)
    return state.but(lost_outlines=sorted({*judged, *(each.column for each in told.contents)}))
