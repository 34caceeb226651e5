"""Kafka clients, all built from the config's one set of settings."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from gatekeeper.config.sections import Config
from gatekeeper.kafka import oauth
from gatekeeper.kafka.settings import SESSION_TIMEOUT_MS as SESSION_TIMEOUT_MS
from gatekeeper.kafka.settings import (
    Settings,
    for_admin,
    for_consumer,
    for_producer,
    layered,
    membership,
)
from gatekeeper.model.errors import InputError, Unavailable

TIMEOUT = 10.0
"""Seconds to wait for a broker's answer."""

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
"""Of our own records, before compression. A table's state holds its earlier shapes too."""

_NOT_SHARED = dict.fromkeys(
    (
        # Each names one client, and a second with that name would fence it.
        "transactional.id",
        "group.instance.id",
        # Our producers retry in order, for as long as a record may take, and hear of each record.
        "retries",
        "queuing.strategy",
        "queue.buffering.backpressure.threshold",
        "enable.gapless.guarantee",
        "delivery.report.only.error",
        "enable.partition.eof",
    )
)
"""What the config may say for the sake of other clients. Ours go without."""

_CODECS_OF_ANY_BROKER = ("none", "gzip")

_Client = TypeVar("_Client")


def producer(config: Config, **extra: Any) -> Producer:
    """`extra` is librdkafka properties with `_` for `.`, which win over the config's."""
    defaults = {"linger.ms": 0, "message.max.bytes": MAX_MESSAGE_BYTES}
    required = {
        # librdkafka's own partitioner differs from Java's, and a source must keep one partition.
        "partitioner": "murmur2_random",
        "enable.idempotence": True,
        "acks": "all",
        # The first release reads only gzip among the observations, and that is slow.
        "compression.type": "none",
        # A topic made by accident would have the broker's settings, not ours.
        "allow.auto.create.topics": False,
    }
    shared = _shared(config)
    settings = layered(defaults, shared, required, _dotted(extra))
    # Event Hubs refuses lz4, and a config says so by naming what it does take.
    codec = shared.get("compression.type")
    if settings["compression.type"] == "lz4" and codec in _CODECS_OF_ANY_BROKER:
        settings["compression.type"] = codec
    return _client(Producer, for_producer(settings))


def consumer(config: Config, group: str, **extra: Any) -> Consumer:
    """Reads committed records from the earliest, and commits nothing unless told to."""
    return _client(Consumer, for_consumer(consumer_settings(config, group, **extra)))


def consumer_settings(config: Config, group: str, **extra: Any) -> Settings:
    shared = _shared(config)
    defaults = {"fetch.queue.backoff.ms": 10, **membership(shared)}
    required = {
        "group.id": group,
        # Under the newer protocol the broker matches a pattern, against whole names and past our
        # blacklist: `^shop\.` would silently watch nothing, and `^.*` our own topics too.
        "group.protocol": "classic",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
    }
    return layered(defaults, shared, required, _dotted(extra))


def admin(config: Config, **extra: Any) -> AdminClient:
    return _client(AdminClient, for_admin(layered(_shared(config), _dotted(extra))))


def require_broker(config: Config) -> ClusterMetadata:
    """The cluster's metadata, or `Unavailable` with the reason within `TIMEOUT`."""
    if "bootstrap.servers" not in config.kafka:
        raise InputError("this needs a broker: set kafka.bootstrap.servers in the config")
    failures: list[KafkaError] = []
    client = admin(config, error_cb=failures.append)
    deadline = time.monotonic() + TIMEOUT
    patience = 0.5
    while True:
        try:
            return client.list_topics(timeout=patience)
        except KafkaException as error:
            client.poll(0)
            causes = [f for f in failures if f.code() != KafkaError._ALL_BROKERS_DOWN]
            refused = [f for f in causes if f.code() == KafkaError._AUTHENTICATION]
            patience = min(2 * patience, deadline - time.monotonic())
            if refused or patience <= 0:
                cause = (refused or causes or error.args)[-1].str()
                if not causes and oauth.is_oidc(config.kafka):
                    # It connects only once it has a token, and retries that for long in silence.
                    cause += "; sasl.oauthbearer.token.endpoint.url may be down"
                servers = config.kafka["bootstrap.servers"]
                raise Unavailable(f"cannot reach Kafka at {servers}: {cause}") from error


def _shared(config: Config) -> Settings:
    # Level 3 keeps out the warning for each producer property that reaches a consumer.
    defaults = {"client.id": config.namespace, "log_level": 3, "logger": oauth.LOG}
    return layered(defaults, config.kafka, _NOT_SHARED)


def _dotted(extra: dict[str, Any]) -> dict[str, Any]:
    return {k if callable(v) else k.replace("_", "."): v for k, v in extra.items()}


def _client(kind: Callable[[Settings], _Client], settings: Settings) -> _Client:
    try:
        return kind(oauth.with_tokens(settings))
    except KafkaException as error:
        if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED:
            raise Unavailable(f"Kafka's client took no token from {oauth.CALLBACK}") from None
        raise InputError(f"kafka: {error.args[0].str()}") from None
