"""What a reader knows of each DDL partition: its mark, and the statements beyond it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gatekeeper.kafka.polling import Partition
from gatekeeper.model.admission import Unjudged
from gatekeeper.model.marks import Mark
from gatekeeper.verdicts.unjudged.reading import Read, Statement, anything

_MOST_EARLY = 16
"""Marks kept while they wait for their verdicts. Each later one says all that they do."""


@dataclass(slots=True)
class _Lane:
    sources: set[str] = field(default_factory=set)
    judged: int | None = None
    """By the last mark whose verdicts have been read."""
    early: list[Mark] = field(default_factory=list)
    """The marks since, which have outrun their verdicts."""
    read: int = 0
    statements: list[Statement] = field(default_factory=list)
    unread: Statement | None = None
    """Stands for all from `read` on, until a later look gets further."""

    @property
    def start(self) -> int:
        return max(self.read, self.early[0].offset if self.judged is None else self.judged)


class Backlog:
    """Safe to share between threads. No call blocks."""

    def __init__(self, shared_topic: str, shown: Callable[[Mapping[int, int]], bool]) -> None:
        """Any source may have DDL in `shared_topic`. `shown` says whether the verdicts have been
        read up to these offsets."""
        self._shared_topic, self._shown = shared_topic, shown
        self._lock = threading.Lock()
        self._lanes: dict[Partition, _Lane] = {}
        self._early: set[Partition] = set()
        self._unjudged: dict[str, Sequence[Unjudged]] = {}
        self.generation = 0
        """Changes whenever `unjudged` may, or `widened` does."""
        self.widened = 0
        """How often a source was found to have DDL somewhere new, where no look has been."""

    def unjudged(self, source: str) -> Sequence[Unjudged]:
        with self._lock:
            if (found := self._unjudged.get(source)) is None:
                found = self._unjudged[source] = self._gather(source)
            return found

    def starts(self, source: str) -> dict[Partition, int]:
        """The source's DDL partitions, each with its first offset that is not accounted for."""
        with self._lock:
            return {p: lane.start for p, lane in self._lanes.items() if self._has(p, source)}

    def mark(self, partition: Partition, mark: Mark | None) -> None:
        with self._lock:
            if mark is None:
                self._lanes.pop(partition, None)
                self._early.discard(partition)
                self._changed()
                return
            fresh = partition not in self._lanes
            lane = self._lanes.setdefault(partition, _Lane())
            lane.early.append(mark)
            del lane.early[1:-_MOST_EARLY]
            self._early.add(partition)
            self._settle(partition)
            if fresh or not lane.sources.issuperset(mark.sources):
                lane.sources.update(mark.sources)
                self.widened += 1
                self._changed()

    def settle(self) -> None:
        """Call it when more verdicts have been read."""
        with self._lock:
            for partition in list(self._early):
                self._settle(partition)

    def add(self, partition: Partition, read: Read) -> None:
        with self._lock:
            if lane := self._lanes.get(partition):
                before = lane.unread
                lane.read = read.reached
                lane.statements += read.statements
                unread = anything(partition, read.reached, read.obstacle)
                lane.unread = unread if read.obstacle else None
                if read.statements or _place(before) != _place(lane.unread):
                    self._changed()
                self._prune(lane)

    def restart(self, partition: Partition) -> None:
        """Its topic was made anew, so nothing that is known of its offsets holds."""
        with self._lock:
            if lane := self._lanes.get(partition):
                self._lanes[partition] = _Lane(lane.sources, judged=0)
                self._changed()

    def partitions(self, topic: str) -> list[Partition]:
        with self._lock:
            return [partition for partition in self._lanes if partition.topic == topic]

    def _has(self, partition: Partition, source: str) -> bool:
        return partition.topic == self._shared_topic or source in self._lanes[partition].sources

    def _gather(self, source: str) -> list[Unjudged]:
        found = []
        for partition, lane in self._lanes.items():
            if lane.judged is None and source in lane.sources:
                found.append(anything(partition, lane.start, "its verdict is on its way").unjudged)
            ours = (source, None) if self._has(partition, source) else (source,)
            statements = (*lane.statements, lane.unread)
            found += [s.unjudged for s in statements if s and s.source in ours]
        return found

    def _settle(self, partition: Partition) -> None:
        lane = self._lanes[partition]
        # The latest that is shown: one from before the verdicts were rebuilt may never be.
        for index in reversed(range(len(lane.early))):
            if self._shown(lane.early[index].verdicts):
                if lane.judged is None:
                    self._changed()
                lane.judged = lane.early[index].offset
                del lane.early[: index + 1]
                break
        if not lane.early:
            self._early.discard(partition)
        self._prune(lane)

    def _prune(self, lane: _Lane) -> None:
        judged = lane.judged or 0
        if lane.statements and lane.statements[0].offset < judged:
            lane.statements = [s for s in lane.statements if s.offset >= judged]
            self._changed()

    def _changed(self) -> None:
        self._unjudged.clear()
        self.generation += 1


def _place(statement: Statement | None) -> str | None:
    return statement.unjudged.place if statement else None
