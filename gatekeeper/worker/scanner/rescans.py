"""Scans again what was sent to an observations topic that has since been lost.

An offset says that all before it was sent, so it holds only for the topic that it was sent to.
Each is committed with that topic's id.
"""

from collections.abc import Collection

from confluent_kafka import Consumer, KafkaException, TopicPartition

from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.identity import TopicIds, differ
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.retries import retrying

PATIENCE = 2.0

_log = get_logger(__name__)


class Rescans:
    def __init__(self, config: Config) -> None:
        """Blocks while it asks for the id."""
        topic = Topics(config).observations
        patient = retrying("topic id", lambda e: isinstance(e, Unavailable), timeout=3 * TIMEOUT)
        self._id = patient(TopicIds(config).of, [topic]).get(topic)
        self.unchecked: set[Partition] = set()
        """Not to be committed yet, which would erase the id that their offsets have."""
        self.unstamped: dict[Partition, int] = {}
        """Offsets from the first release. A quiet partition would otherwise never get an id."""

    def stamped(self, partition: Partition, offset: int) -> TopicPartition:
        """For a commit."""
        return TopicPartition(*partition, offset, self._id) if self._id else partition.at(offset)

    def assign(self, consumer: Consumer, partitions: Collection[Partition]) -> None:
        """Call it as partitions are assigned, before the client has fetched their offsets."""
        if self._id:
            self.unchecked.update(partitions)
            self.rewind(consumer, partitions)

    def revoke(self, partition: Partition) -> None:
        self.unchecked.discard(partition)
        self.unstamped.pop(partition, None)

    def rewind(self, consumer: Consumer, partitions: Collection[Partition]) -> bool:
        """Whether any offset was moved back. If the broker does not answer, they stay unchecked."""
        try:
            asked = [partition.plain() for partition in partitions]
            answers = consumer.committed(asked, PATIENCE) if asked else []
            found = {Partition.of(each): each for each in answers if not each.error}
            void = [
                self.stamped(p, min(each.offset, consumer.get_watermark_offsets(each, TIMEOUT)[0]))
                for p, each in found.items()
                if differ(each.metadata, self._id)
            ]
            done = consumer.commit(offsets=void, asynchronous=False) if void else []
        except KafkaException as error:
            _log.warning("kafka error", cause=error.args[0].str())
            return False
        failed = {Partition.of(each) for each in done if each.error}
        self.unchecked -= found.keys() - failed
        self.unstamped |= {
            p: c.offset for p, c in found.items() if c.offset >= 0 and not c.metadata
        }
        if moved := len(void) - len(failed):
            _log.warning("scanning again, since the observations were lost", partitions=moved)
        return bool(moved)
