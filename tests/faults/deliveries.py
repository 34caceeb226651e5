"""What one reader was given, beside what it should have been."""

import threading
from collections import Counter, defaultdict
from typing import NamedTuple


class Tally(NamedTuple):
    rows: int
    lost: int = 0
    doubled: int = 0
    reordered: int = 0
    """Partitions whose rows first came in another order than they were written in."""
    early: int = 0
    """Rows of a refused era that came before its accept was sent."""
    resumed: int = 0
    """Rows that came again under a later assignment, as they may to any consumer in a group."""

    @property
    def clean(self):
        return not (self.lost or self.doubled or self.reordered or self.early)


class Deliveries:
    """Safe to share between the members of a group."""

    def __init__(self, admitted):
        self._admitted, self._lock = admitted, threading.Lock()
        self._rows = defaultdict(dict)
        """By place and row, in the order of arrival, the assignments under which it came."""
        self._early = 0

    def add(self, place, row, assignment=None):
        with self._lock:
            self._early += not self._admitted(row)
            self._rows[place].setdefault(row, []).append(assignment)

    def have(self, due):
        with self._lock:
            return all(rows[-1] in self._rows[place] for place, rows in due.items() if rows)

    def tally(self, due, stored=()):
        """`stored` has each row as often as its source topic does. A producer that is unsure of
        a write sends it again under a new epoch, and then two copies are due."""
        times = {row: each for rows in self._rows.values() for row, each in rows.items()}
        copies = Counter(stored)
        return Tally(
            rows=len(times),
            lost=sum(row not in self._rows[place] for place, rows in due.items() for row in rows),
            doubled=sum(
                max(0, count - (copies[row] or 1))
                for row, each in times.items()
                for count in Counter(each).values()
            ),
            reordered=sum(list(rows) != sorted(rows) for rows in self._rows.values()),
            early=self._early,
            resumed=sum(len(set(each)) - 1 for each in times.values()),
        )
