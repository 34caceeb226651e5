"""Writes copies and the offsets of their sources together, or neither."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.embedded import is_embedded
from gatekeeper.kafka.polling import Partition, offset
from gatekeeper.kafka.settings import layered
from gatekeeper.model.translations import TRANSLATED_HEADER
from gatekeeper.relay.deadlines import in_time

COMMIT_EVERY = 0.1
LINGER_MS = 5

TRANSACTION_TIMEOUT_MS = 10_000
"""After which the broker ends a dead copy's transaction. Readers of its output wait until then."""

_GIVE_UP_AFTER = 1.5 * TIMEOUT
"""The client ignores its timeout while it looks for a coordinator, which can be for ever."""

_LASTING = {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}


class Transactions:
    """For one thread. After any exception, close it: the next with its id settles all."""

    def __init__(
        self, config: Config, transactional_id: str, count: Callable[[int, int], None]
    ) -> None:
        """`count` hears how many records each commit held, and how many were translated."""
        self._count, self._copied, self._translated = count, 0, 0
        self.has_copied = False
        self.refused: dict[Partition, str] = {}
        """The output partitions that refused a record, and would again."""
        self.producer = clients.producer(
            config,
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
            message_timeout_ms=TRANSACTION_TIMEOUT_MS,
            linger_ms=LINGER_MS,
            # A record may be over its topic's limit unless it is compressed, as its source was.
            compression_type=layered(config.kafka).get("compression.type", "lz4"),
            allow_auto_create_topics=is_embedded(clients.require_broker(config)),
            # The queue holds one transaction's records, which come from a bounded fetch queue.
            queue_buffering_max_messages=0,
            queue_buffering_max_kbytes=2**31 - 1,
            delivery_report_only_error=True,
            on_delivery=self._failed,
        )
        self.due_at = math.inf
        """When the open transaction is to be committed."""
        self._offsets: dict[Partition, int] = {}

    @property
    def sources(self) -> set[str]:
        """The topics whose offsets the open transaction moves."""
        return {partition.topic for partition in self._offsets}

    def open(self) -> None:
        self.producer.init_transactions(TIMEOUT)

    def copy(self, source: Partition, run: list[Message], topic: str) -> None:
        self.reach(source, offset(run[-1]) + 1)
        self._copied += len(run)
        self.has_copied = True
        produce, number = self.producer.produce, source.number
        try:
            for message in run:
                if (headers := message.headers()) and headers[-1][0] == TRANSLATED_HEADER:  # type: ignore[index]
                    self._translated += 1
                value, key, (_, at) = message.value(), message.key(), message.timestamp()
                produce(topic, value, key, number, timestamp=at, headers=headers)
        except (SystemError, UnicodeDecodeError):
            cause = f"offset {offset(message)} has a header whose name is not UTF-8"
            raise self._refuse(Partition(topic, number), cause) from None
        except KafkaException as error:
            self._failed(error.args[0], Message(topic=topic, partition=number))
            raise

    def reach(self, source: Partition, at: int) -> None:
        """All before this offset is dealt with."""
        if not self._offsets:
            self.producer.begin_transaction()
            self.due_at = time.monotonic() + COMMIT_EVERY
        self._offsets[source] = at

    def commit(self, membership: object, stamps: Mapping[str, str]) -> dict[Partition, int]:
        """Gives the offsets. The broker refuses a membership that a rebalance has ended."""
        offsets = self._offsets
        if offsets:
            places = [TopicPartition(*p, at, stamps.get(p.topic, "")) for p, at in offsets.items()]
            in_time(
                lambda: self.producer.send_offsets_to_transaction(places, membership, TIMEOUT),
                _GIVE_UP_AFTER,
                "the group's coordinator",
            )
            self.producer.commit_transaction(TIMEOUT)
        self._count(self._copied, self._translated)
        self._offsets, self.due_at, self._copied, self._translated = {}, math.inf, 0, 0
        return offsets

    def abort(self) -> None:
        if self._offsets:
            self._offsets = {}
            with suppress(KafkaException):
                self.producer.abort_transaction(TIMEOUT / 2)

    def close(self) -> None:
        self.producer.purge()
        self.producer.flush(0)
        del self.producer  # Its callback refers to us, and a cycle could be freed on any thread.

    def _failed(self, error: KafkaError | None, message: Message) -> None:
        if error and error.code() in _LASTING:
            self._refuse(Partition.of_message(message), error.str())

    def _refuse(self, output: Partition, cause: str) -> KafkaException:
        self.refused[output] = f"{output.topic} does not take its next records: {cause}"
        return KafkaException(KafkaError(KafkaError.INVALID_RECORD, self.refused[output]))
