"""Faust's Kafka driver, changed so that no record can stop or fool it.

It overrides private methods, which is why Faust and aiokafka are pinned to exact versions.
"""

from functools import partial
from typing import Any

from aiokafka import AIOKafkaConsumer, client, errors
from faust.transport.consumer import RecordMap
from faust.transport.drivers import aiokafka as stock
from faust.types import TP

from gatekeeper.logs import get_logger

_OF_A_RECORD = (
    errors.CorruptRecordException,
    errors.RecordTooLargeError,
    errors.UnsupportedCodecError,
)
_OF_THE_CLIENT = errors.KafkaError, errors.ConsumerStoppedError

log = get_logger(__name__)

# aiokafka has no setting for it, and would make a deleted topic again with the broker's defaults.
client.MetadataRequest = partial(client.MetadataRequest, allow_auto_topic_creation=False)


class _Thread(stock.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: stock.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        # Faust sets this only with `exactly_once`, and would deliver an aborted command.
        consumer._isolation_level = "read_committed"
        return consumer

    async def _fetch_records(
        self, consumer: AIOKafkaConsumer, *args: Any, **kwargs: Any
    ) -> RecordMap:
        """Skips what aiokafka cannot decode, such as a header whose name is not UTF-8.

        Its error names no partition, so all go to their ends. The inboxes read what was skipped.
        """
        try:
            return await super()._fetch_records(consumer, *args, **kwargs)
        except Exception as error:
            if isinstance(error, _OF_THE_CLIENT) and not isinstance(error, _OF_A_RECORD):
                raise
            ends = {place: consumer.last_stable_offset(place) for place in consumer.assignment()}
            behind = [p for p, end in ends.items() if end and await consumer.position(p) < end]
            if not behind:
                raise  # No record is to blame.
            log.warning("Faust cannot decode an observation", cause=type(error).__name__)
            for place in consumer.assignment().intersection(behind):
                consumer.seek(place, ends[place])
            return {}


class _Consumer(stock.Consumer):
    """Commits past the last record that was delivered, since the journal knows what is decided.

    Faust would wait for each offset before it. A transaction's marker never comes, so it would
    stop committing there, and keep every later offset in memory.
    """

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        pass

    def _new_offset(self, tp: TP) -> int | None:
        last = max(self._acked[tp], default=None)
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return None if last is None else last + 1


class Transport(stock.Transport):
    Consumer = _Consumer
