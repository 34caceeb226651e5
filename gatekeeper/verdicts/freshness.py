"""Tells a quiet verdicts topic from a broker that is gone: to a follower, both are silence."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial

from gatekeeper.config.sections import Config
from gatekeeper.kafka.identity import TopicWatch
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable

ASK_EVERY = 0.25
LOOK_EVERY = 1.0
PATIENCE = 1.0

LOST_AFTER = 5.0
"""Seconds of staleness that count as an outage. A change of leader takes less."""

_log = get_logger("gatekeeper.gate")


class Freshness:
    """Asks where the verdicts end. Once that much is read, all was known at the time of asking."""

    def __init__(
        self,
        config: Config,
        partitions: Sequence[Partition],
        shown: Callable[[Mapping[int, int]], bool],
        read_at: float,
        rewind: Callable[[str], None],
    ) -> None:
        """`read_at` is the `time.monotonic` at which the first reading of every verdict began.

        `rewind` is called, on its thread, with each of a gate's topics that is made anew.
        """
        topics = Topics(config)
        self._watched = TopicWatch(
            config, [topics.verdicts, topics.judged, topics.heartbeats, topics.ddl]
        )
        self._rewind, self._next_look = rewind, time.monotonic() + LOOK_EVERY
        self._offsets = Offsets(config, committed=True)
        self._partitions, self._shown, self._fresh_at = partitions, shown, read_at
        self._awaited: deque[tuple[float, dict[int, int]]] = deque(maxlen=100)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._reported = False
        self.lost = False
        """The verdicts have been stale for `LOST_AFTER`, and no broker answers."""
        self._thread = threading.Thread(target=self._watch, name="freshness", daemon=True)
        self._thread.start()

    def staleness(self) -> float:
        return time.monotonic() - self._fresh_at

    def settle(self) -> None:
        """Call it when more verdicts have been read."""
        with self._lock:
            while self._awaited and self._shown(self._awaited[0][1]):
                self._fresh_at = self._awaited.popleft()[0]

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        with closing(self._offsets):
            while True:
                try:
                    failure, answered = self._ask(), True
                except Unavailable as error:
                    failure, answered = str(error), self._any_broker_answers()
                stale = (seconds := self.staleness()) > LOST_AFTER
                # A broker that has only lost the topic still shows the DDL that rows must wait for.
                self.lost = stale and not answered
                if stale and not self._reported:
                    cause = failure or "they cannot be read to their end"
                    _log.warning("verdicts are stale", seconds=round(seconds), cause=cause)
                elif self._reported and not stale:
                    _log.info("verdicts are fresh again")
                self._reported = stale
                if self._stop.wait(ASK_EVERY):
                    return

    def _ask(self) -> str:
        """Returns why the answer is of no use, if it is not. Raises `Unavailable`."""
        asked_at = time.monotonic()
        ends = self._offsets.ends(self._partitions, PATIENCE)
        if asked_at >= self._next_look or len(ends) < len(self._partitions):
            self._next_look = asked_at + LOOK_EVERY
            with suppress(Unavailable):
                self._take_up_new_topics()
        if len(ends) < len(self._partitions):
            return f"{self._partitions[0].topic} is gone, or may no longer be read"
        with self._lock:
            self._awaited.append((asked_at, {p.number: end for p, end in ends.items()}))
        self.settle()
        return ""

    def _any_broker_answers(self) -> bool:
        """Say one broker of three dies. It leads some verdicts for nine seconds more, while the
        others take a statement and the rows behind it. Those rows must still wait for a look.

        Neighbouring partitions have different leaders, and metadata may be asked of a frozen one.
        """
        questions: list[Callable[[], object]] = [
            *(partial(self._offsets.ends, [each], PATIENCE) for each in self._partitions[:2]),
            partial(self._offsets.refusal, self._partitions[0].topic, PATIENCE),
        ]
        for ask in questions:
            with suppress(Unavailable):
                if not self._stop.is_set():
                    ask()
                    return True
        return False

    def _take_up_new_topics(self) -> None:
        for topic in self._watched.look(PATIENCE).replaced:
            _log.warning("a topic was made anew, and is read from its start", topic=topic)
            self._rewind(topic)
            with self._lock:
                self._awaited.clear()  # The new verdicts may never reach the old offsets.
