"""Warns while there is still time, when a hold may outlast the records that it holds back."""

import logging
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType

from gatekeeper.model.tables import TableId

WARN_AT = 0.5
"""The share of a topic's retention that a held record may use up before the first warning."""

WARN_EVERY = 600.0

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


class RetentionWatch:
    """It never blocks: a topic's retention is asked for on one call and used on a later one."""

    def __init__(self, admin: AdminClient) -> None:
        self._admin = admin
        self._settings: dict[str, Future[Any]] = {}
        self._warned: dict[tuple[str, int], tuple[int, float]] = {}

    def check(self, hold: Hold) -> None:
        retention, now = self._retention(hold.topic), time.time()
        if retention is None or hold.written_at is None:
            return
        offset, warned_at = self._warned.get((hold.topic, hold.partition), (-1, 0.0))
        age = now - hold.written_at
        if age >= WARN_AT * retention and (offset != hold.offset or now - warned_at > WARN_EVERY):
            self._warned[hold.topic, hold.partition] = hold.offset, now
            _log.warning(
                "%s[%d] is held at offset %d, which the topic's retention may delete in %.0f s: "
                "end the hold, or raise retention.ms",
                *(hold.topic, hold.partition, hold.offset, max(retention - age, 0)),
            )

    def _retention(self, topic: str) -> float | None:
        """In seconds. None if it is not known yet, or the topic deletes nothing by age."""
        if topic not in self._settings:
            asked = self._admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)])
            (self._settings[topic],) = asked.values()
        if not self._settings[topic].done():
            return None
        try:
            settings = self._settings[topic].result()
        except KafkaException as error:
            if (topic, -1) not in self._warned:
                self._warned[topic, -1] = -1, 0.0
                _log.warning("the retention of %s cannot be read: %s", topic, error.args[0].str())
            return None
        milliseconds = int(settings["retention.ms"].value)
        deletes = "delete" in settings["cleanup.policy"].value and milliseconds >= 0
        return milliseconds / 1000 if deletes else None
