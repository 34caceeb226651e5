"""Reads one table's history out of a partition that it shares with thousands of others.

A verdict says when its revision was decided, and each entry when the one before it was. Kafka finds
a record by its time, so the reader steps back from revision to revision. Where a step fails, as at
an entry of the first release or under a broker's slow clock, it reads all that lies before.
"""

from collections.abc import Iterator
from datetime import datetime

from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.tail import Tail
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import HistoryEntry, Verdict

SHORT = 2000
"""Offsets that are quicker read through than searched."""

REACH = 200
"""How much further back a step starts, for each entry that the last one found. A table's revisions
come in bursts, and each step costs a round trip."""


def history(tail: Tail, partition: Partition, latest: Verdict) -> list[HistoryEntry]:
    """Oldest first. Blocks while it reads."""
    first, end = tail.bounds(*partition)
    found: list[HistoryEntry] = []
    revision, reach = latest.revision, REACH
    at: datetime | None = latest.at
    while at and end - first > SHORT:
        if (start := tail.offset_at(partition, at)) is None or start >= end:
            break
        step = {}
        for offset, entry in entries(tail, partition, latest.table, max(first, start - reach), end):
            step[offset] = entry
            if entry.revision == revision:
                break
        else:
            break
        found[:0], end, reach = step.values(), min(step), REACH * len(step)
        if found[0].revision == 1:
            return found
        revision, at = found[0].revision - 1, found[0].previous_at
    return [entry for _, entry in entries(tail, partition, latest.table, first, end)] + found


def entries(
    tail: Tail, partition: Partition, table: TableId, start: int, end: int
) -> Iterator[tuple[int, HistoryEntry]]:
    """The table's entries between these offsets, each with its own."""
    key = table.encode()
    for message in tail.read([partition.at(start)]) if start < end else ():
        if (offset := message.offset() or 0) >= end:
            return
        if message.key() == key and (value := message.value()):
            yield offset, HistoryEntry.read(table, value)
