"""Follows the marks, and looks beyond them when asked. Nothing is read in the background."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message
from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.tail import Follower, Forbidden
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.marks import Mark
from gatekeeper.verdicts.unjudged.backlog import Backlog
from gatekeeper.verdicts.unjudged.reading import Read, StatementReader

PATIENCE = 1.0
"""Seconds that a look waits for the ends of the partitions, and again for their records."""

REST = 2.0
"""Seconds after a failed look in which others fail at once."""

READ_ON = 0.1

TRY_AGAIN = 5.0
"""Seconds until a topic that is missing, or may not be read, is tried again."""

_log = get_logger("gatekeeper.gate")


class _Look(NamedTuple):
    began: float
    widened: int
    retry_at: float | None
    """Set if it left records unread, for which all of the source's tables wait."""


class DdlWatch:
    """Safe to share between threads. It has read the marks by the time that it is built."""

    def __init__(self, config: Config, shown: Callable[[Mapping[int, int]], bool]) -> None:
        self._config, self._topics = config, Topics(config)
        self.backlog = Backlog(self._topics.ddl, shown)
        self._offsets, self._reader = Offsets(config), StatementReader(config)
        self._lock = threading.Lock()
        self._looked: dict[str, _Look] = {}
        self._failure, self._rest_until = "", -math.inf
        self._skipped: dict[str, float] = {}
        self._warned: set[str] = set()
        self._follower: Follower | None = None
        self._closed = threading.Event()
        self._retrier = threading.Thread(target=self._retry, name="marks", daemon=True)
        try:
            self._follow(clients.TIMEOUT)
        except BaseException:
            self._offsets.close()
            raise
        self._retrier.start()

    def look(self, source: str, since: float) -> str:
        """As `VerdictStore.look`."""
        if self._has_looked(source, since):
            return ""
        with self._lock:
            if self._has_looked(source, since):
                return ""
            began, widened = time.monotonic(), self.backlog.widened
            if began < self._rest_until:
                return self._failure
            try:
                retry_at = None if self._read_on(source) else time.monotonic() + READ_ON
                self._looked[source] = _Look(began, widened, retry_at)
            except Unavailable as error:
                self._failure, self._rest_until = str(error), time.monotonic() + REST
                return self._failure
        return ""

    def rewind(self, topic: str) -> None:
        """Call it when one of the gatekeeper's topics was made anew."""
        if topic == self._topics.judged and self._follower:
            self._follower.rewind()
        with self._lock:
            self._skipped.pop(topic, None)
            for partition in self.backlog.partitions(topic):
                self.backlog.restart(partition)

    def close(self) -> None:
        self._closed.set()
        self._retrier.join()
        if self._follower:
            self._follower.close()
        with self._lock:
            self._reader.close()
            self._offsets.close()

    def _has_looked(self, source: str, since: float) -> bool:
        look = self._looked.get(source)
        if not look or look.began < since or look.widened != self.backlog.widened:
            return False
        return look.retry_at is None or time.monotonic() < look.retry_at

    def _read_on(self, source: str) -> bool:
        """Whether it got to the end of each partition."""
        # Taken before the ends, so that a start beyond an end can only mean a new topic.
        starts, now = self.backlog.starts(source), time.monotonic()
        starts = {p: at for p, at in starts.items() if self._skipped.get(p.topic, now) <= now}
        ends = self._offsets.ends(starts, PATIENCE)
        deadline, whole = time.monotonic() + PATIENCE, True
        for partition, start in starts.items():
            try:
                read = self._read(partition, start, ends.get(partition), deadline)
            except Forbidden:
                self._skipped[partition.topic] = now + TRY_AGAIN
                self._warn_of_grant(partition.topic)
                read = Read([], start)
            self.backlog.add(partition, read)
            whole &= not read.obstacle
        return whole

    def _read(self, partition: Partition, start: int, end: int | None, deadline: float) -> Read:
        if end is None and _is_denial(self._offsets.refusal(partition.topic, PATIENCE)):
            raise Forbidden(f"cannot describe {partition.topic}")
        if end is None:  # It was deleted, and its mark is still there.
            self._skipped[partition.topic] = time.monotonic() + TRY_AGAIN
            return Read([], start)
        if end < start:
            self.backlog.restart(partition)
            start = 0
        return self._reader.read(partition, start, end, deadline)

    def _follow(self, patience: float) -> None:
        topic = self._topics.judged
        if not (refusal := self._offsets.refusal(topic, patience)):
            start = Partition(topic, 0).at(OFFSET_BEGINNING)
            try:
                self._follower = Follower(self._config, [start], self._take)
            except Forbidden:
                self._warn_of_grant(topic)
        elif _is_denial(refusal):
            self._warn_of_grant(topic)
        else:
            self._warn(topic, f"the topic {topic} does not exist: upgrade the worker")

    def _retry(self) -> None:
        while not self._follower and not self._closed.wait(TRY_AGAIN):
            with suppress(Unavailable):
                self._follow(PATIENCE)

    def _take(self, message: Message) -> None:
        if partition := Partition.named((message.key() or b"").decode(errors="replace")):
            try:
                mark = Mark.model_validate_json(value) if (value := message.value()) else None
            except ValidationError:
                mark = None
                topic = self._topics.judged
                self._warn(topic, f"{topic} has a record that this release cannot read")
            self.backlog.mark(partition, mark)

    def _warn_of_grant(self, topic: str) -> None:
        self._warn(topic, f"grant this consumer Read on the topic {topic}")

    def _warn(self, topic: str, remedy: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _log.warning(f"rows may outrun their DDL while the worker lags; {remedy}")


def _is_denial(error: KafkaError | None) -> bool:
    return error is not None and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
