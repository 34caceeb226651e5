"""The observations that Faust has delivered for one partition, on their way to its decider.

Faust acknowledges an event whatever became of it, and skips some during a rebalance. So its
offsets are never trusted. The journal's own offset says what comes next, and whatever Faust did
not deliver is read from the topic. So is the record after a transaction's marker, since only the
topic can show that nothing lies in the gap.
"""

import threading
from collections.abc import Iterator

from gatekeeper.logs import get_logger
from gatekeeper.worker.decider.journal import Input, Journal

MAX_RECORDS = 64

log = get_logger(__name__)


class Inbox:
    """`offer` and `wake` are for any thread, and the rest for the decider's."""

    def __init__(self) -> None:
        self._records: dict[int, Input] = {}
        """By the offset at which each is next: its own, or the start of the gap before it."""
        self._end = 0
        self._end_last_seen: int | None = None
        self._woken = False
        self._arrival = threading.Condition()

    def offer(self, record: Input) -> None:
        """Never blocks. What does not fit is read again from the topic when its turn comes."""
        with self._arrival:
            if len(self._records) < MAX_RECORDS:
                self._records[record.offset] = record
            self._end = max(self._end, record.offset + 1)
            self._arrival.notify()

    def wake(self) -> None:
        """Ends the present or the next wait, since there is other work."""
        with self._arrival:
            self._woken = True
            self._arrival.notify()

    def take(self, journal: Journal, patience: float) -> tuple[int, Iterator[Input]]:
        """The offset that is next, and the records from there on as far as none may be missing."""
        offset = journal.progress.next_offset
        with self._arrival:
            self._arrival.wait_for(lambda: self._end > offset or self._woken, patience)
            self._records = {at: record for at, record in self._records.items() if at >= offset}
            end, self._woken = self._end, False
        if end > offset and offset not in self._records:
            offset = self._read_missed(journal, offset)
        return offset, self._following(offset)

    def lag(self, journal: Journal, offset: int) -> int:
        """Asks the broker, and so learns of records that Faust will never deliver."""
        end = journal.input_end()
        with self._arrival:
            # Faust is the faster way, so it gets until the next look to deliver these.
            overdue = end if self._end_last_seen is None else self._end_last_seen
            self._end, self._end_last_seen = max(self._end, overdue), end
        return max(0, end - offset)

    def _following(self, offset: int) -> Iterator[Input]:
        while record := self._records.get(offset):
            yield record
            offset = record.offset + 1

    def _read_missed(self, journal: Journal, offset: int) -> int:
        # Asked first, so that an empty read shows that nothing before it is left.
        end = max(offset, journal.input_end())
        missed = journal.inputs(offset, MAX_RECORDS)
        first = missed[0].offset if missed else end
        # Markers and aborted records leave gaps too, but not below the log's start.
        if first > offset and (lost := min(first, journal.input_start()) - offset) > 0:
            log.error("observations expired undecided", partition=journal.partition, count=lost)
        starts = [first, *(record.offset + 1 for record in missed)]
        with self._arrival:
            self._records = dict(zip(starts, missed, strict=False))
        return first
