"""Replaces a long-lived client that has lost its brokers for good.

A cluster that is stopping can answer that it has no brokers. librdkafka then drops those that it
knew, and now and then fails to go back to `bootstrap.servers`. No call undoes that, and to the
client it looks like an outage. One that is cheap to replace is replaced whenever it keeps failing.
A member of a group is not, since that costs a rebalance: it has a `StrandingWatch`.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable

RENEW_AFTER = 5.0
"""Seconds of failures on end. A new client gets as long to connect."""

_LOOKS = 3
"""At a client, `RENEW_AFTER` apart. They outlast its longest wait to reconnect, of 10 s."""

_log = get_logger(__name__)

OnDelivery = Callable[[KafkaError | None, Message], None]


class Renewable:
    """A consumer that joins no group. For one thread at a time."""

    def __init__(self, config: Config, **extra: object) -> None:
        """`extra` is as for `clients.consumer`."""
        self._connect = partial(clients.consumer, config, f"{config.namespace}.reader", **extra)
        self._failing_since: float | None = None
        self.client = self._connect()

    def answered(self) -> None:
        self._failing_since = None

    def failed(self) -> bool:
        """Whether `client` is now a new one, with no assignment."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        if now - self._failing_since < RENEW_AFTER:
            return False
        old, self.client, self._failing_since = self.client, self._connect(), None
        old.close()
        return True

    def close(self) -> None:
        self.client.close()


class RenewableProducer:
    """Replaced once a record has timed out. Safe to share between threads."""

    def __init__(self, config: Config, **extra: object) -> None:
        """`extra` is as for `clients.producer`. It connects on first use."""
        self._connect = partial(clients.producer, config, **extra)
        self._lock = threading.Lock()
        self._client: Producer | None = None
        self._previous: Producer | None = None
        """Kept, since it may yet deliver what it holds."""
        self._timed_out = threading.Event()

    def send(
        self, topic: str, records: Iterable[tuple[str, str | bytes]], on_delivery: OnDelivery
    ) -> Producer:
        """Keys and values, in order. Gives the client to poll for their reports."""
        with self._lock:
            if self._client is not None:
                self._client.poll(0)
            if self._client is None or self._timed_out.is_set():
                self._previous, self._client = self._client, self._connect()
                self._timed_out = threading.Event()
            client, timed_out = self._client, self._timed_out

        def report(error: KafkaError | None, message: Message) -> None:
            if error and error.code() == KafkaError._MSG_TIMED_OUT:
                timed_out.set()
            on_delivery(error, message)

        for key, value in records:
            client.produce(topic, value, key, on_delivery=report)
        return client

    def close(self, patience: float) -> None:
        """Drops its clients too, which would go on connecting and asking for tokens."""
        held, self._previous, self._client = (self._previous, self._client), None, None
        for client in held:
            if client is not None:
                client.flush(patience)
                client.purge()


class Stranded(Exception):
    """Kafka answers a new client, and not one of the caller's. Close them, and start again."""


class StrandingWatch:
    """Tells stranded clients from an outage. For one thread, which it never keeps waiting."""

    def __init__(self, witness: Callable[[], AdminClient]) -> None:
        """`witness` makes a new client of the same cluster."""
        self._witness = witness
        self._asking = threading.Lock()
        self._look_at = time.monotonic() + RENEW_AFTER
        self._misses, self._closed = 0, False

    def check(self, topic: str, *watched: Consumer | Producer) -> None:
        """Call it often, with a topic that the clients may describe.

        When it raises `Stranded` no look is under way, so they may be closed.
        """
        if time.monotonic() < self._look_at:
            return
        if self._misses >= _LOOKS:
            self._misses = 0
            _log.warning("a Kafka client has lost its brokers for good, and is replaced")
            raise Stranded
        self._look_at = math.inf
        look = partial(self._look, topic, watched)
        threading.Thread(target=look, name="stranding", daemon=True).start()

    def close(self) -> None:
        """Before its clients: librdkafka crashes if one is closed during a call."""
        with self._asking:
            self._closed = True

    def _look(self, topic: str, watched: tuple[Consumer | Producer, ...]) -> None:
        try:
            with self._asking:
                cut_off = not self._closed and any(_has_no_broker(c, topic) for c in watched)
            self._misses = self._misses + 1 if cut_off and self._is_answered(topic) else 0
        finally:
            self._look_at = time.monotonic() + (RENEW_AFTER if self._misses < _LOOKS else 0)

    def _is_answered(self, topic: str) -> bool:
        with suppress(KafkaException, Unavailable):
            return bool(self._witness().list_topics(topic, timeout=clients.TIMEOUT / 2).brokers)
        return False


def stranding_watch(config: Config) -> StrandingWatch:
    return StrandingWatch(partial(clients.admin, config, allow_auto_create_topics=False))


def _has_no_broker(client: Consumer | Producer, topic: str) -> bool:
    """A slow answer is not that: the request may only be waiting behind a long fetch."""
    try:
        client.list_topics(topic, timeout=0.5)
    except KafkaException as error:
        return bool(error.args[0].code() == KafkaError._TRANSPORT)
    return False
