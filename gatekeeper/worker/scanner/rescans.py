"""Scans again what was sent to an observations topic that has since been lost.

An offset says that all before it was sent, so it holds only for the topic that it was sent to.
Each is committed with that topic's id.
"""

from collections.abc import Sequence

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

    def stamped(self, partition: Partition, offset: int) -> TopicPartition:
        """For a commit."""
        return TopicPartition(*partition, offset, self._id) if self._id else partition.at(offset)

    def rewind(self, consumer: Consumer, assigned: Sequence[TopicPartition]) -> None:
        """Call it as partitions are assigned, before the client has fetched their offsets."""
        if not (self._id and assigned):
            return
        try:
            committed = consumer.committed(list(assigned), PATIENCE)
        except KafkaException as error:
            _log.warning("kafka error", cause=error.args[0].str())
            return
        if not (void := [each for each in committed if differ(each.metadata, self._id)]):
            return
        try:
            starts = (consumer.get_watermark_offsets(each, TIMEOUT)[0] for each in void)
            offsets = [
                self.stamped(Partition.of(each), min(start, each.offset))
                for each, start in zip(void, starts, strict=True)
            ]
            consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            raise Unavailable(f"cannot go back to scan again: {error.args[0].str()}") from error
        _log.warning("scanning again, since the observations were lost", partitions=len(void))
