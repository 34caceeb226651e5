"""Faust's Kafka driver, changed so that no record can stop or fool it.

It overrides private methods, which is why Faust and aiokafka are pinned to exact versions.
"""

import asyncio
from functools import partial
from typing import Any

from aiokafka import AIOKafkaConsumer, client, errors
from faust.transport.consumer import RecordMap
from faust.transport.drivers import aiokafka as stock
from faust.types import TP
from mode.threads import WorkerThread

from gatekeeper.logs import get_logger

_OF_A_RECORD = (
    errors.CorruptRecordException,
    errors.RecordTooLargeError,
    errors.UnsupportedCodecError,
)
_OF_THE_CLIENT = errors.KafkaError, errors.ConsumerStoppedError

_LEAVE_WITHIN = 3.0
"""Seconds. A member that has not left by then is dropped when its session ends."""

log = get_logger(__name__)

# aiokafka has no setting for it, and would make a deleted topic again with the broker's defaults.
client.MetadataRequest = partial(client.MetadataRequest, allow_auto_topic_creation=False)


class _Daemon(WorkerThread):
    """Whatever it still waits for, it does not keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(stock.AIOKafkaConsumerThread):
    Worker = _Daemon

    async def on_thread_stop(self) -> None:
        """aiokafka retries its last requests for as long as it has no broker, or no token."""
        leaving = asyncio.ensure_future(super().on_thread_stop())
        await asyncio.wait([leaving], timeout=_LEAVE_WITHIN)
        if leaving.done():
            leaving.result()
        elif self._consumer is not None:
            await self._consumer._client.close()  # The thread then cancels what is left.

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
