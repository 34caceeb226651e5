"""Tells apart rows that have one key for part of a transaction, as a DEFERRABLE key allows.

`SET id = id + 1` sends: delete 1, insert 2, delete 2, insert 3. The second delete is of the row
that had 2 before, and taken by its key alone it would remove the row that has just arrived.
PostgreSQL logs such a table only under REPLICA IDENTITY FULL, so a delete shows which row it is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.topic.rows import COMMITTED_AT, OP, POSITION, UNCHANGED


class _Image(NamedTuple):
    """A row of the destination, or an event."""

    key: tuple[object, ...]
    op: str
    transaction: int
    """Its time, which is that of its commit."""
    lsn: str
    digest: int | None
    """Of its values. None if it lacks some."""

    def precedes(self, other: "_Image") -> bool:
        return (self.transaction, self.lsn) < (other.transaction, other.lsn)


def whole_deletes(events: pa.RecordBatch) -> pa.Array:
    """A mask of PostgreSQL's deletes that lack no value."""
    whole = pc.and_(pc.equal(events[OP], "d"), events[UNCHANGED].is_null())
    return pc.and_(whole, pc.match_substring(events[POSITION], "/")).fill_null(False)


def void_events(
    events: pa.RecordBatch,
    key: Sequence[str],
    columns: Sequence[str],
    read: Callable[[pa.Table], Batches],
) -> set[int]:
    """The indexes of the events to leave out, so that the rest can be taken by key alone."""
    deleted = pa.table(events.select(key).filter(whole_deletes(events)))
    if not deleted.num_rows:
        return set()
    holders: dict[object, list[tuple[int | None, _Image]]] = defaultdict(list)
    for batch in read(deleted.group_by(list(key)).aggregate([])):
        holders.update({image.key: [(None, image)] for image in _images(batch, key, columns)})
    void: set[int] = set()
    for at, event in enumerate(_images(events, key, columns)):
        # What does not precede an event was left by its first sending.
        held = [(index, image) for index, image in holders[event.key] if image.precedes(event)]
        if event.op != "d":
            holders[event.key] = [*(held if event.op == "c" else ()), (at, event)]
            continue
        holders[event.key] = []
        arrival, newest = held[-1] if held else (None, None)
        if not (newest and newest.op == "c" and newest.transaction == event.transaction):
            continue
        # A row that is committed already has taken the place of any other with its key.
        if None in (newest.digest, event.digest) or (len(held) == 1 and arrival is not None):
            continue
        if newest.digest != event.digest:
            void.add(at)
            holders[event.key] = held[-1:]
        elif arrival is not None:
            void |= {arrival, at}
            holders[event.key] = held[:-1]
    return void


def _images(rows: pa.RecordBatch, key: Sequence[str], columns: Sequence[str]) -> Iterator[_Image]:
    for start in range(0, len(rows), 1_000):
        batch = rows.slice(start, 1_000)
        times = batch[COMMITTED_AT].cast(pa.int64()).fill_null(0).to_pylist()
        told = batch.select([*columns, OP, POSITION, UNCHANGED]).to_pylist()
        for time, row in zip(times, told, strict=True):
            digest = None if row[UNCHANGED] else hash(repr([row[name] for name in columns]))
            lsn = (row[POSITION] or "").rpartition(":")[2]
            yield _Image(tuple(row[name] for name in key), row[OP], time, lsn, digest)
