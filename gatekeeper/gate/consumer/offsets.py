"""Which offsets a gated consumer stores for the next commit."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition

from gatekeeper.kafka.polling import Partition


class Advance(NamedTuple):
    """How far one call took a partition."""

    start: int
    """The first record that it dealt with."""
    delivered: int | None
    """The offset after the last record that the caller gets, if it gets any."""
    reached: int
    """Where a restart must begin: at a held record itself, never past it."""


class StoredOffsets:
    """With `automatic`, a record counts as written once it is delivered. Else the caller says.

    The caller never sees a skipped record, so it could not store past one, and a topic of nothing
    else would lag for ever. Those are stored here, once all that was delivered before them is.
    """

    def __init__(self, client: Consumer, *, automatic: bool) -> None:
        self._client, self._automatic = client, automatic
        self._unwritten: dict[Partition, int] = {}
        """What the caller has yet to store."""
        self._skipped_to: dict[Partition, int] = {}

    def move_to(self, client: Consumer) -> None:
        self._client = client

    def advance(self, advances: Mapping[Partition, Advance]) -> None:
        if self._automatic:
            self._store({partition: moved.reached for partition, moved in advances.items()})
            return
        for partition, (start, delivered, reached) in advances.items():
            if delivered is not None:
                self._unwritten[partition] = delivered
                self._skipped_to.pop(partition, None)
            if reached > (delivered or start):
                self._skipped_to[partition] = reached
        self._store_skipped()

    def deliver(self, partition: Partition, at: int) -> None:
        """As `advance` over one delivered record, which it takes back if it raises."""
        if not self._automatic:
            self._unwritten[partition] = at + 1
            self._skipped_to.pop(partition, None)
            return
        try:
            self._client.store_offsets(offsets=[partition.at(at + 1)])
        except BaseException:
            self.take_back({partition: Advance(at, at + 1, at + 1)})
            raise

    def take_back(self, advances: Mapping[Partition, Advance]) -> None:
        """For a call that raised, and so delivered nothing, however far `advance` had come."""
        for partition in advances:
            self._skipped_to.pop(partition, None)
        if self._automatic:
            with suppress(KafkaException):
                self._store({partition: moved.start for partition, moved in advances.items()})

    def written(self, offsets: Iterable[tuple[Partition, int]]) -> None:
        """The caller has stored these."""
        for partition, stored in offsets:
            if stored >= self._unwritten.get(partition, 0):
                self._unwritten.pop(partition, None)
        self._store_skipped()

    def sought(self, partition: Partition) -> None:
        self._skipped_to.pop(partition, None)

    def forget(self, partition: Partition) -> None:
        self._skipped_to.pop(partition, None)
        self._unwritten.pop(partition, None)

    def _store_skipped(self) -> None:
        due = {p: place for p, place in self._skipped_to.items() if p not in self._unwritten}
        self._store(due)
        for partition in due:
            del self._skipped_to[partition]

    def _store(self, places: Mapping[Partition, int]) -> None:
        offsets: list[TopicPartition] = [partition.at(place) for partition, place in places.items()]
        if offsets:
            self._client.store_offsets(offsets=offsets)
