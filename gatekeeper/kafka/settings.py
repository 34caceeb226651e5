"""Fits one set of librdkafka settings to clients that need different things.

The config's `kafka` section is often what a team gives all its clients: a producer's settings and a
consumer's together, under any of their names. librdkafka checks settings against each other, so one
that is sound alone can fail beside ours: `delivery.timeout.ms: 120000` is longer than the decider's
transactions may last.
"""

from collections.abc import Mapping
from typing import Any

from gatekeeper.model.errors import InputError

Settings = dict[str, Any]

SESSION_TIMEOUT_MS = 10_000
"""How long a dead worker keeps its partitions, unless the config says otherwise."""

_HEARTBEAT_MS = 500

_ALIASES = {
    "compression.codec": "compression.type",
    "delivery.timeout.ms": "message.timeout.ms",
    "max.in.flight.requests.per.connection": "max.in.flight",
    "max.partition.fetch.bytes": "fetch.message.max.bytes",
    "message.send.max.retries": "retries",
    "metadata.broker.list": "bootstrap.servers",
    "queue.buffering.max.ms": "linger.ms",
    "request.required.acks": "acks",
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}

_CLASSIC_ONLY = (
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "partition.assignment.strategy",
    "group.protocol.type",
)
"""Under `group.protocol: consumer` the broker decides these."""

_MOST_IN_FLIGHT = 5
"""The requests of an idempotent producer that a broker can tell from repeats."""

_LIBRDKAFKA = {
    "linger.ms": 5,
    "max.poll.interval.ms": 300_000,
    "message.max.bytes": 1_000_000,
    "message.timeout.ms": 300_000,
    "transaction.timeout.ms": 60_000,
}
"""Its defaults."""


def layered(*layers: Mapping[str, Any]) -> Settings:
    """Each setting under one name, with the last value that it is given. None means unset."""
    return {_ALIASES.get(name, name): value for layer in layers for name, value in layer.items()}


def for_producer(given: Settings) -> Settings:
    settings = _without_unset(given)
    if settings.get("enable.idempotence"):
        _cap(settings, "max.in.flight", _MOST_IN_FLIGHT)
    if "transactional.id" in settings:
        lasts = _number(settings, "transaction.timeout.ms")
        settings.setdefault("message.timeout.ms", lasts)
        _cap(settings, "message.timeout.ms", lasts)
        _cap(settings, "socket.timeout.ms", lasts)
    if patience := _number(settings, "message.timeout.ms"):
        _cap(settings, "linger.ms", patience // 2)
    return settings


def for_admin(given: Settings) -> Settings:
    """To librdkafka it is a producer, which would check these and then ask for a producer id."""
    idle = ("transactional.id", "enable.idempotence", "enable.gapless.guarantee", "linger.ms")
    return _without_unset(given | dict.fromkeys((*idle, "on_commit")))


def for_consumer(given: Settings) -> Settings:
    if str(given.get("group.protocol")).lower() == "consumer":
        given = given | dict.fromkeys(_CLASSIC_ONLY)
    settings = _without_unset(given)
    if "fetch.max.bytes" in settings:
        # The first is meant for producers, and may not be above the second.
        limits = (_number(settings, name) for name in ("message.max.bytes", "fetch.max.bytes"))
        settings["message.max.bytes"] = max(min(limits), 1000)
    return settings


def membership(given: Settings) -> Settings:
    """The session and heartbeat of our groups: the config's, or short ones that suit the rest.

    A heartbeat every 15 s is sound with librdkafka's session of 45 s. With ours of 10 s, the member
    would be thrown out between any two.
    """
    settings = {"heartbeat.interval.ms": _HEARTBEAT_MS} | given
    heartbeat = _number(settings, "heartbeat.interval.ms")
    longest = _number(settings, "max.poll.interval.ms")
    settings.setdefault("session.timeout.ms", min(max(SESSION_TIMEOUT_MS, 3 * heartbeat), longest))
    session = _number(settings, "session.timeout.ms")
    if heartbeat >= session:
        raise InputError(
            f"kafka.heartbeat.interval.ms: {heartbeat} must be below session.timeout.ms and "
            f"max.poll.interval.ms, which allow {session}"
        )
    return {"session.timeout.ms": session, "heartbeat.interval.ms": heartbeat}


def _without_unset(settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if value is not None}


def _cap(settings: Settings, name: str, most: int) -> None:
    if name in settings and _number(settings, name) > most:
        settings[name] = most


def _number(settings: Settings, name: str) -> int:
    try:
        return int(float(settings[name] if name in settings else _LIBRDKAFKA[name]))
    except (ValueError, OverflowError):
        raise InputError(f"kafka.{name}: expected a number") from None
