"""The scanner's producer, which compresses once an observation would not fit otherwise."""

import gzip

from confluent_kafka import KafkaError, Message, Producer

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.capacity import capacity, topic_settings
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.limits import MAX_MESSAGE_BYTES

_MARGIN = 1.05
"""The client's zlib may pack a little worse than Python's."""


class Sender:
    """With gzip, since a decider of the first release stops at any other codec. That is too slow
    to spend on the way to every pause."""

    def __init__(self, config: Config) -> None:
        """Blocks while it asks the broker."""
        self._config, self._topics = config, Topics(config)
        self.room = capacity(config, self._topics.observations, self._topics.dead_letters)
        """The bytes of key and value that a record may have."""
        self.producer, self._compresses = self._new_producer("none"), False
        self._deferred: list[tuple[str, bytes, bytes]] = []
        """From the first record that needs compression on, until all before it are delivered."""
        self._failure: KafkaError | None = None

    def fits_compressed(self, text: bytes, spare: int) -> bool:
        """With `spare` bytes beside it. Blocks while it asks the broker."""
        return _MARGIN * len(gzip.compress(text, 6)) + spare <= self.room and self._keeps_gzip()

    def send(self, topic: str, key: bytes, value: bytes) -> None:
        if self._deferred or (len(key) + len(value) > self.room and not self._compresses):
            self._deferred.append((topic, key, value))
        else:
            self.producer.produce(topic, value, key, on_delivery=self._on_delivery)

    def delivered(self, timeout: float) -> bool:
        """Whether the broker has all that was sent. Raises if it refused any of it."""
        waiting = self.producer.flush(timeout)
        if self._failure:
            raise Unavailable(f"Kafka refused the scanner's output: {self._failure.str()}")
        if waiting or not self._deferred:
            return not waiting
        self.producer, self._compresses = self._new_producer("gzip"), True
        deferred, self._deferred = self._deferred, []
        for record in deferred:
            self.send(*record)
        return self.delivered(timeout)

    def _new_producer(self, codec: str) -> Producer:
        return clients.producer(
            self._config,
            # An observation waits out any outage: giving up on it would lose a change.
            message_timeout_ms=0,
            compression_type=codec,
            # A broker's limit is on the batch. A larger record goes in one of its own.
            batch_size=min(MAX_MESSAGE_BYTES, self.room),
        )

    def _keeps_gzip(self) -> bool:
        """A topic with another `compression.type` unpacks a record, and then measures it again."""
        (settings,) = topic_settings(self._config, self._topics.observations).values()
        return settings.get("compression.type") in ("producer", "gzip")

    def _on_delivery(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error
