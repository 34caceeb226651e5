"""Lets the halves of a change of key through only together.

On PostgreSQL the insert lacks the row's large values, so they must be taken from the row that the
delete removes. The two may be in different partitions, and one may reach Kafka before the other.
"""

import time
from collections.abc import Callable, Iterator

from gatekeeper.export.topic.events import Event, precedes

_MATE_MS = 60_000
"""After this long, a half is taken alone."""


class Pairing:
    def __init__(self, was_taken: Callable[[Event], bool]) -> None:
        self._was_taken = was_taken
        self._waiting: list[Event] = []
        """A delete, and what has come since: tombstones, and changes that are sent again."""
        self.parted = False
        """A half's mate is not in Kafka yet, so that the rest is for the next run."""

    @property
    def settled(self) -> bool:
        return not (self._waiting or self.parted)

    def paired(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            if self._waiting:
                delete = self._waiting[0]
                mated = event.half == "new" and event.is_with(delete)
                if not (mated or _follows(event, delete)):
                    self._waiting.append(event)
                    continue
                if not mated and _is_recent(delete):
                    self.parted = True
                    return
                yield from self._released()
                if mated:
                    yield event
                    continue
            half = event.half if _lacks_values(event) and not self._was_taken(event) else None
            if half == "new" and _is_recent(event):
                self.parted = True
                return
            if half == "old":
                self._waiting.append(event)
            else:
                yield event

    def rest(self) -> list[Event]:
        """At the topic's end: a delete whose insert will never come."""
        lost = self._waiting and not (self.parted or _is_recent(self._waiting[0]))
        return self._released() if lost else []

    def _released(self) -> list[Event]:
        waited, self._waiting = self._waiting, []
        return waited


def _follows(event: Event, other: Event) -> bool:
    if event.row is None or other.row is None or event.is_with(other):
        return False
    return not precedes(event.row.position, other.row.position)


def _lacks_values(event: Event) -> bool:
    """A flattened topic, which has no `version`, may have dropped the delete."""
    row = None if event.foreign else event.row
    return bool(row and row.position.log == "lsn" and "version" in row.metadata)


def _is_recent(event: Event) -> bool:
    return abs(time.time() * 1000 - (event.origin.timestamp_ms or 0)) < _MATE_MS
