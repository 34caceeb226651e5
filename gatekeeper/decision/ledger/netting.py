"""What a transaction's statements come to, once the states that no row ever had are left out.

    ALTER TABLE t ALTER state TYPE text;      no row is written, so nobody ever reads text
    ALTER TABLE t ALTER state TYPE ripeness;  judged against what the transaction found

What a skipped state did to the stored rows still counts: a column that was dropped, values that
were rewritten, and the default with which a new column was filled. So does what a judged state did,
since to undo it within its own transaction is no revert.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from gatekeeper.ddl.fold import DDL_CHARS
from gatekeeper.ddl.postgres.conversions import conversion
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import (
    Dropped,
    IdentityChanged,
    Rewrite,
    Sighting,
    StreamEvent,
    TableEvent,
    Unfollowed,
    Unpublished,
)
from gatekeeper.model.types import Sized
from gatekeeper.policy.fit import fits

E = TypeVar("E")

_Trail = list[tuple[int, Column]]
"""One column through a run: as it was after each statement. What the run found is at -1."""


def netted(events: Sequence[E]) -> list[E | Sighting | IdentityChanged | None]:
    """What is left to judge in the place of each of a transaction's events."""
    left: list[E | Sighting | IdentityChanged | None] = list(events)
    for earlier, run in _runs(events):
        shown = {at: event for at, event in run.items() if isinstance(event, Sighting)}
        changed = {at: event for at, event in run.items() if isinstance(event, IdentityChanged)}
        nets = (
            (shown, _states(_charged(earlier, list(shown.values())))),
            (changed, _identities(list(changed.values()))),
        )
        for places, net in nets:
            for at, event in zip(places, [*[None] * (len(places) - len(net)), *net], strict=True):
                left[at] = event
        mended = max((at for at, event in shown.items() if event.republished), default=0)
        for at, event in run.items():
            if at < mended and isinstance(event, Unpublished):
                left[at] = None
        # A table that has had no row has no reader to miss anything.
        for at, event in run.items() if _is_of_a_new_table(run, events) else ():
            if isinstance(event, StreamEvent):
                left[at] = None
    return left


def _runs(events: Sequence[object]) -> Iterator[tuple[list[Sighting], dict[int, TableEvent]]]:
    """The events of one table between which no row was written to it, by their places.

    Each run comes after the table's statements that are known to have led up to it.
    """
    tables: dict[str, list[tuple[int, TableEvent]]] = {}
    for at, event in enumerate(events):
        if isinstance(event, TableEvent) and not _is_of_a_row(event):
            tables.setdefault(event.table, []).append((at, event))
    for placed in tables.values():
        earlier: list[Sighting] = []
        for writes, group in groupby(placed, key=lambda each: _writes(each[1])):
            run = dict(group)
            if writes is None:
                earlier = []
            else:
                yield earlier, run
                earlier = [*earlier, *(e for e in run.values() if isinstance(e, Sighting))]


def _is_of_a_new_table(run: dict[int, TableEvent], events: Sequence[object]) -> bool:
    at, first = next(iter(run.items()))
    made = isinstance(first, Sighting) and first.before is not None and not first.before.columns
    return made and not any(isinstance(e, Dropped) and e.table == first.table for e in events[:at])


def _is_of_a_row(event: TableEvent) -> bool:
    return isinstance(event, Sighting) and not event.route.knows.statements


def _writes(event: TableEvent) -> int | None:
    """None for an event that nothing is netted across."""
    unknown = isinstance(event, Sighting) and event.before is None
    return None if unknown or isinstance(event, Dropped | Unfollowed) else event.writes


def _identities(changes: list[IdentityChanged]) -> list[IdentityChanged]:
    if not changes or changes[0].before == changes[-1].after:
        return []
    return [changes[-1].but(before=changes[0].before)]


def _charged(earlier: list[Sighting], run: list[Sighting]) -> list[Sighting]:
    """The run, with the values that it and an earlier one lose between them: DROP, UPDATE, ADD."""
    if not (earlier and run):
        return run
    known = _rewritten(earlier)
    lost = {name: how for name, how in _rewritten([*earlier, *run]).items() if name not in known}
    return [*run[:-1], run[-1].but(rewritten=lost | run[-1].rewritten)]


def _states(run: list[Sighting]) -> list[Sighting]:
    """The last, after one more if a new column's default is no longer its first."""
    if len(run) < 2 or (found := run[0].before) is None:
        return run
    ddl = ";\n".join(each.ddl for each in run if each.ddl)[:DDL_CHARS] or None
    last = run[-1].but(ddl=ddl, renames={}, rewritten={})
    if not found.columns:
        return [last]
    trails = _trails(found, run)
    renames = {old: new for old, new in _survivors(trails).items() if old != new}
    net = last.but(renames=renames, rewritten=_rewritten(run))
    filled = last.shape.but(columns=[_as_filled(trail) for trail in trails.values()])
    if filled == last.shape:
        return [net]
    return [net.but(shape=filled, position=run[-2].position), run[-1].but(renames={}, rewritten={})]


def _trails(found: ColumnSet, run: list[Sighting]) -> dict[str, _Trail]:
    """Those of the columns that are left at the end, in their order and by their last names."""
    trails = {column.name: [(-1, column)] for column in found.columns}
    for at, statement in enumerate(run):
        renames = statement.renames
        staying = {name: trail for name, trail in trails.items() if name not in renames}
        moved = staying | {new: trails[old] for old, new in renames.items() if old in trails}
        trails = {c.name: [*moved.get(c.name, ()), (at, c)] for c in statement.shape.columns}
    return trails


def _survivors(trails: dict[str, _Trail]) -> dict[str, str]:
    """The last name of each column that the run found and left, by its first."""
    return {trail[0][1].name: name for name, trail in trails.items() if trail[0][0] < 0}


def _rewritten(run: list[Sighting]) -> dict[str, Rewrite]:
    if not (found := run[0].before) or not found.columns:
        return {}
    trails = _trails(found, run)
    vacated = found.by_name.keys() - _survivors(trails)
    return {
        name: how
        for name, trail in trails.items()
        if (how := _rewrite(trail, run, vacated=name in vacated))
    }


def _rewrite(trail: _Trail, run: list[Sighting], *, vacated: bool) -> Rewrite | None:
    """`vacated` says that the column which had its name at the start is gone."""
    told = [how for at, c in trail if at >= 0 and (how := run[at].rewritten.get(c.name))]
    if vacated or Rewrite.REPLACED in told:
        return Rewrite.REPLACED
    if told:
        return told[0]
    was, *passed = (column.type for _, column in trail)
    if trail[0][0] >= 0 or was is None:
        return None
    ways = (way for way in passed if way and not fits(was, way))
    # A change of type refuses a string that is too long. Only a cast cuts it, and that was told.
    lossy = [way for way in ways if way != passed[-1] and not isinstance(way, Sized)]
    return Rewrite.ROUNDED if conversion(was, lossy, passed[-1]) else None


def _as_filled(trail: _Trail) -> Column:
    """The rows that were there got a new column's first default, whatever became of that."""
    (added, first), (_, last) = trail[0], trail[-1]
    if added < 0 or first.default == last.default:
        return last
    return last.but(default=first.default, nullable=first.nullable)
