"""Warns while there is still time, when a hold may outlast the records that it holds back."""

import logging
import math
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from confluent_kafka import Message
from confluent_kafka.admin import AdminClient, ConfigResource

from gatekeeper.kafka.polling import origin
from gatekeeper.kafka.settings import for_admin
from gatekeeper.model.tables import TableId

WARN_AT = 0.5
"""The share of a topic's retention that a held record may use up before the first warning."""

BY_SIZE_AFTER = 10.0
"""Seconds of age before a warning of `retention.bytes`, so that a wait for a verdict gives none."""

WARN_EVERY = 600.0
ASK_EVERY = 15.0

_ASKED = "cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms"
_AGE_LIMITS = {"delete": "retention.ms", "compact": "delete.retention.ms"}
"""By cleanup policy. Compaction keeps each key's last row, but not the news of its deletion."""

_log = logging.getLogger("gatekeeper.gate")


@dataclass(frozen=True, slots=True)
class Hold:
    """A partition that is stopped."""

    topic: str
    partition: int
    offset: int
    """Of the first record that was not delivered."""
    table: TableId | None
    """Null if the record could not be read."""
    reason: str
    written_at: float | None
    """That record's timestamp, in seconds since the epoch, from which retention counts."""
    judging: bool = False
    """It lasts only until the worker has judged the record, and so far needs no operator."""


def hold_at(message: Message, table: TableId | None, reason: str, judging: bool = False) -> Hold:
    at = origin(message)
    written_at = at.timestamp_ms / 1000 if at.timestamp_ms else None
    return Hold(at.topic, at.partition, at.offset, table, reason, written_at, judging)


class Expiry(NamedTuple):
    left: float
    """Seconds until retention may delete a held record."""
    near: bool


class RetentionWatch:
    """It never blocks: a topic's retention is asked for on one call and used on a later one."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        """`settings` are the consumer's, since its topics need not be on the verdicts' cluster."""
        # Level 3 keeps out a warning for each property that only a consumer has.
        self._settings = for_admin({**settings, "log_level": 3})
        self._admin: AdminClient | None = None
        self._asked: dict[str, tuple[float, Future[Any]]] = {}
        self._known: dict[str, dict[str, str]] = {}
        self._warned: dict[object, float] = {}

    def check(self, hold: Hold) -> Expiry | None:
        """None if the topic's settings are not known yet, or it deletes nothing by age."""
        settings = self._settings_of(hold.topic)
        policy = settings.get("cleanup.policy", "")
        place = hold.topic, hold.partition
        held = f"{hold.topic}[{hold.partition}] is held at offset {hold.offset}, which"
        age = time.time() - (hold.written_at or math.inf)
        # No client can ask how many bytes lie before a record, so this cannot be foreseen.
        if "delete" in policy and int(settings["retention.bytes"]) >= 0 and age >= BY_SIZE_AFTER:
            self._warn((*place, "size"), f"{held} retention.bytes may delete as the topic grows")
        limits = [
            (int(settings[key]) / 1000, key) for kind, key in _AGE_LIMITS.items() if kind in policy
        ]
        retention, key = min((limit for limit in limits if limit[0] >= 0), default=(0, ""))
        if not key or hold.written_at is None:
            return None
        expiry = Expiry(max(retention - age, 0), age >= WARN_AT * retention)
        if expiry.near:
            self._warn(
                place,
                f"{held} retention may delete in {expiry.left:.0f} s: "
                f"end the hold, or raise the topic's {key}",
            )
        return expiry

    def close(self) -> None:
        """Destroys the client here and now.

        It has no `close`, and goes with its last reference. Left to the garbage collector, that
        could be on the client's own thread, which aborts the process.
        """
        self._admin = None

    def _settings_of(self, topic: str) -> dict[str, str]:
        """As last answered, and empty until then."""
        now = time.monotonic()
        if topic not in self._asked or now - self._asked[topic][0] > ASK_EVERY:
            if self._admin is None:
                self._admin = AdminClient(self._settings)
            (answer,) = self._admin.describe_configs([ConfigResource("topic", topic)]).values()
            self._asked[topic] = now, answer
        _, answer = self._asked[topic]
        if answer.done() and (error := answer.exception()):
            self._warn(topic, f"the retention of {topic} cannot be read: {error.args[0].str()}")
        elif answer.done():
            self._known[topic] = {name: answer.result()[name].value for name in _ASKED}
        return self._known.get(topic, {})

    def _warn(self, subject: object, message: str) -> None:
        now = time.monotonic()
        if subject not in self._warned or now - self._warned[subject] > WARN_EVERY:
            self._warned[subject] = now
            _log.warning(message)
