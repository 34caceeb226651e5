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
from gatekeeper.decision.ledger.lineage import Lineage
from gatekeeper.model.events import (
    Dropped,
    IdentityChanged,
    Sighting,
    StreamEvent,
    TableEvent,
    Unfollowed,
    Unpublished,
)
from gatekeeper.model.tables import TableId

E = TypeVar("E")


def netted(events: Sequence[E]) -> list[E | Sighting | IdentityChanged | None]:
    """What is left to judge in the place of each of a transaction's events."""
    left: list[E | Sighting | IdentityChanged | None] = list(events)
    drops = {e.table: at for at, e in reversed([*enumerate(events)]) if isinstance(e, Dropped)}
    for past, run in _runs(events):
        shown = {at: event for at, event in run.items() if isinstance(event, Sighting)}
        changed = {at: event for at, event in run.items() if isinstance(event, IdentityChanged)}
        nets = (
            (shown, _states(past.charged(list(shown.values())))),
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
        for at, event in run.items() if _is_of_a_new_table(run, drops) else ():
            if isinstance(event, StreamEvent):
                left[at] = None
    return left


def _runs(events: Sequence[object]) -> Iterator[tuple["_Past", dict[int, TableEvent]]]:
    """The events of one table between which no row was written to it, by their places.

    Runs share a past for as long as one is known to have led up to the next.
    """
    tables: dict[str, list[tuple[int, TableEvent]]] = {}
    for at, event in enumerate(events):
        if isinstance(event, TableEvent) and not _is_of_a_row(event):
            tables.setdefault(event.table, []).append((at, event))
    for placed in tables.values():
        past = _Past()
        for writes, group in groupby(placed, key=lambda each: _writes(each[1])):
            run = dict(group)
            if writes is None:
                past = _Past()
            else:
                yield past, run


def _is_of_a_new_table(run: dict[int, TableEvent], first_drops: dict[TableId, int]) -> bool:
    at, first = next(iter(run.items()))
    made = isinstance(first, Sighting) and first.before is not None and not first.before.columns
    return made and first_drops.get(first.table, at) >= at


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


class _Past:
    """A table's runs so far."""

    def __init__(self) -> None:
        self._lineage: Lineage | None = None

    def charged(self, run: list[Sighting]) -> list[Sighting]:
        """The next, with the values that it and an earlier one lose together: DROP, UPDATE, ADD."""
        if not run or (found := run[0].before) is None:
            return run
        if self._lineage is None:
            self._lineage = Lineage(found)
            self._lineage.follow(run)
            return run
        known = self._lineage.rewritten()
        self._lineage.follow(run)
        lost = {name: how for name, how in self._lineage.rewritten().items() if name not in known}
        return [*run[:-1], run[-1].but(rewritten=lost | run[-1].rewritten)]


def _states(run: list[Sighting]) -> list[Sighting]:
    """The last, after one more if a new column's default is no longer its first."""
    if len(run) < 2 or (found := run[0].before) is None:
        return run
    ddl = ";\n".join(each.ddl for each in run if each.ddl)[:DDL_CHARS] or None
    last = run[-1].but(ddl=ddl, renames={}, rewritten={})
    if not found.columns:
        return [last]
    lineage = Lineage(found)
    lineage.follow(run)
    net = last.but(renames=lineage.renames(), rewritten=lineage.rewritten())
    filled = last.shape.but(columns=lineage.as_filled())
    if filled == last.shape:
        return [net]
    return [net.but(shape=filled, position=run[-2].position), run[-1].but(renames={}, rewritten={})]
