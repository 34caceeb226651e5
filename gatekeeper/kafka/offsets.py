"""Asks where partitions start and end."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException
from confluent_kafka.admin import TopicMetadata

from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.renewal import Renewable
from gatekeeper.model.errors import Unavailable
from gatekeeper.retries import retrying

_GLANCE = 0.5
"""Seconds that a question may add to one that has failed."""

_ABSENT = {
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}


class Offsets:
    """A client that never fetches, since a broker answers a connection's requests in turn and
    would keep these behind a long poll. Safe to share between threads.

    A partition that does not exist, or may not be seen, is left out of an answer. Any other
    failure, such as a partition with no leader, is `Unavailable`.
    """

    def __init__(self, config: Config, *, committed: bool = False) -> None:
        """With `committed`, a partition ends where its first open transaction starts."""
        level = "read_committed" if committed else "read_uncommitted"
        self._consumer = Renewable(config, isolation_level=level, allow_auto_create_topics=False)
        self._lock = threading.Lock()

    def starts(self, partitions: Collection[Partition], timeout: float) -> dict[Partition, int]:
        with self._asking():
            return self._ask(partitions, OFFSET_BEGINNING, timeout)

    def ends(self, partitions: Collection[Partition], timeout: float) -> dict[Partition, int]:
        with self._asking():
            return self._ask(partitions, OFFSET_END, timeout)

    def of_new(self, partitions: Collection[Partition], which: int) -> dict[Partition, int]:
        """Starts or ends, of partitions that may be too new to have a leader. It waits for one."""
        patient = retrying(
            "offsets", lambda e: isinstance(e, Unavailable), timeout=3 * TIMEOUT, jitter=0.1
        )
        return patient(self.ends if which == OFFSET_END else self.starts, partitions, TIMEOUT)

    def partitions(self, topic: str, timeout: float) -> int:
        with self._asking():
            return len(self._describe(topic, timeout).partitions)

    def refusal(self, topic: str, timeout: float) -> KafkaError | None:
        """Why the broker does not describe the topic, if it does not."""
        with self._asking():
            refusal: KafkaError | None = self._describe(topic, timeout).error
        return refusal

    def close(self) -> None:
        with self._lock:
            self._consumer.close()

    @contextmanager
    def _asking(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except Unavailable:
                self._consumer.failed()
                raise
            self._consumer.answered()

    def _ask(
        self, partitions: Collection[Partition], which: int, timeout: float
    ) -> dict[Partition, int]:
        """The client takes a partition for unknown, and for minutes, if it had no leader or did not
        exist when the client last heard of its topic. Only the broker can say which is true now."""
        try:
            found = self._list(partitions, which, timeout)
        except Unavailable:
            self._look_for_leaders({partition.topic for partition in partitions})
            raise
        missing = [partition for partition in partitions if partition not in found]
        topics = {topic: self._describe(topic, timeout) for topic in {p.topic for p in missing}}
        existing = [p for p in missing if p.number in topics[p.topic].partitions]
        found |= self._list(existing, which, timeout)
        if leaderless := set(existing) - found.keys():
            topic, number = min(leaderless)
            raise Unavailable(f"cannot list offsets of {topic}: partition {number} has no leader")
        return found

    def _look_for_leaders(self, topics: Collection[str]) -> None:
        """The client would go on asking a dead leader for minutes. Nor is it replaced, so long as
        other brokers answer its other questions."""
        with suppress(Unavailable):
            for topic in topics:
                self._describe(topic, _GLANCE)

    def _describe(self, topic: str, timeout: float) -> TopicMetadata:
        client = self._consumer.client
        try:
            topics: dict[str, TopicMetadata] = client.list_topics(topic, timeout).topics
        except KafkaException as error:
            raise Unavailable(f"cannot describe {topic}: {error.args[0].str()}") from error
        return topics[topic]

    def _list(
        self, partitions: Collection[Partition], which: int, timeout: float
    ) -> dict[Partition, int]:
        if not partitions:
            return {}
        client = self._consumer.client
        try:
            client.consume(100, 0)  # Its log lines and errors would pile up unread.
            found = client.offsets_for_times([p.at(which) for p in partitions], timeout)
        except KafkaException as error:
            if error.args[0].code() in _ABSENT:
                return {}
            raise Unavailable(f"cannot list offsets: {error.args[0].str()}") from error
        for answer in found:
            if answer.error and answer.error.code() not in _ABSENT:
                raise Unavailable(f"cannot list offsets of {answer.topic}: {answer.error.str()}")
        return {Partition.of(p): p.offset for p in found if not p.error and p.offset >= 0}
