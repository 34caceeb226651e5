"""One membership of a relay's group: it copies the partitions that it is given.

Whatever goes wrong ends it. The next one starts from the committed offsets, and so needs nothing
that this one remembered.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from gatekeeper.gate.consumer.consumer import GatedConsumer
from gatekeeper.gate.consumer.retention import Expiry, Hold
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.polling import Partition, runs
from gatekeeper.kafka.topics import Topics, discovery
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.tables import TableId
from gatekeeper.relay.outlet import RelayOutlet
from gatekeeper.relay.places import Places, group_of, resume_flag, standing
from gatekeeper.relay.transactions import Transactions

BATCH = 2000
TICK = 0.1
RETRY_EVERY = 10.0
"""Seconds between attempts at a partition that could not be started."""

_SETTLED_WITHIN = 60.0
"""Seconds. A partition's offset is not told while a dead copy's transaction on it is open."""

_log = get_logger(__name__)


class Stop(NamedTuple):
    """A partition that is not being copied."""

    partition: Partition
    offset: int | None
    reason: str
    table: TableId | None = None
    expiry: Expiry | None = None
    gap: bool = False


class _Consumer(GatedConsumer):
    def __init__(self, gate: Gate, relay: str, outlet: RelayOutlet) -> None:
        self._outlet = outlet
        settings = clients.consumer_settings(
            gate.config,
            group_of(gate.config, relay),
            auto_offset_reset="error",
            enable_auto_offset_store=False,
            # With an eager strategy every copy commits before any partition moves.
            group_protocol="classic",
            partition_assignment_strategy="roundrobin",
            **discovery(gate.config),
        )
        super().__init__(gate, settings, unreadable=gate.config.relays[relay].unreadable)

    def expiry(self, hold: Hold) -> Expiry | None:
        return self._retention.check(hold)


class Member:
    """For one thread. Every call may raise KafkaException or `Unavailable`; then close it."""

    def __init__(
        self,
        gate: Gate,
        relay: str,
        outlet: RelayOutlet,
        places: Places,
        transactions: Transactions,
        refusals: Mapping[Partition, str],
    ) -> None:
        """`refusals` has the output partitions to leave alone. The caller may change it."""
        self._relay, self._places = relay, places
        self._transactions, self._refusals = transactions, refusals
        self._output = gate.config.relays[relay].output
        self.committed: dict[Partition, int] = {}
        """Of the partitions that it has a place in."""
        self._unstarted: dict[Partition, str] = {}
        self._gaps: dict[Partition, str] = {}
        self._complaints: set[str] = set()
        self._membership: object = None
        self._stamps: dict[str, str] = {}
        self._retry_at = 0.0
        self._closing = False
        self._consumer = _Consumer(gate, relay, outlet)
        topics = sorted(set(gate.config.relays[relay].topics) - Topics(gate.config).not_data)
        try:
            self._consumer.subscribe(topics, self._assigned, self._revoked, self._lost)
        except KafkaException:
            self._consumer.close()
            why = "librdkafka takes only plain regular expressions, with no lookahead"
            raise InputError(
                f"relays.{relay}.topics: one of {topics} is not valid; {why}"
            ) from None

    @property
    def joined(self) -> bool:
        return self._membership is not None

    def work(self) -> None:
        """Copies what arrives within a tick, and commits when that is due."""
        patience = min(max(self._transactions.due_at - time.monotonic(), 0), TICK)
        batch = self._consumer.consume(BATCH, patience)
        while batch and batch[-1].error():
            self._hear(batch.pop())
        for partition, run in runs(batch):
            self._transactions.copy(partition, run, self._output(partition.topic))
        if time.monotonic() >= self._transactions.due_at:
            self.commit()

    def commit(self) -> None:
        self._verify_topics(self._transactions.sources)
        self.committed |= self._transactions.commit(self._membership, self._stamps)

    def settle(self) -> None:
        """Commits as far as it has read."""
        # Skipped records and transaction markers move a place too. Left behind, it would turn
        # into a gap once retention has deleted them.
        started = [p.plain() for p in self.committed if p not in self._unstarted]
        for place in self._consumer.position(started):
            if place.offset > self.committed[Partition.of(place)]:
                self._transactions.reach(Partition.of(place), place.offset)
        self.commit()

    def tidy(self) -> None:
        """What is due only now and then."""
        self.settle()  # No transaction may be open through what follows, which can take long.
        self._verify_topics(self._stamps)  # The quiet ones too, which no commit asks about.
        if self._unstarted and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + RETRY_EVERY
            if self._find_starts(list(self._unstarted)):
                self._start([*self.committed.keys() | self._unstarted.keys()])

    def stops(self) -> list[Stop]:
        stops = {p: Stop(p, self.committed.get(p), why) for p, why in self._unstarted.items()}
        stops |= {p: Stop(p, self.committed[p], why, gap=True) for p, why in self._gaps.items()}
        for hold in self._consumer.holds():
            partition, expiry = Partition(hold.topic, hold.partition), self._consumer.expiry(hold)
            stops[partition] = Stop(partition, hold.offset, hold.reason, hold.table, expiry)
        return list(stops.values())

    def close(self) -> None:
        """It commits nothing more."""
        self._closing = True
        with suppress(KafkaException):
            self._consumer.close()

    def _assigned(self, _: GatedConsumer, partitions: list[TopicPartition]) -> None:
        if self._closing:
            return
        # Taken now and not at each commit: a client that has lost its place in the group gives a
        # membership of no generation, which the broker lets commit unchecked.
        self._membership = self._consumer.consumer_group_metadata()
        if not self._consumer.memberid():
            raise Unavailable("it lost its place in the group as it was given partitions")
        self._start(list(map(Partition.of, partitions)))
        _log.info("assigned", relay=self._relay, partitions=len(partitions))

    def _revoked(self, _: GatedConsumer, __: list[TopicPartition]) -> None:
        if not self._closing:
            self.commit()
        self._forget()

    def _lost(self, _: GatedConsumer, __: list[TopicPartition]) -> None:
        if not self._closing:
            raise Unavailable("the group gave its partitions to another copy")

    def _forget(self) -> None:
        self.committed, self._unstarted, self._gaps, self._stamps = {}, {}, {}, {}

    def _verify_topics(self, topics: Collection[str]) -> None:
        """A record does not tell its topic's id, so the id must be the same before and after it.

        Say two records are copied, and the source is made again with five. The client goes on at
        offset 2 without a word, and the last three would pass for the rest of the old topic.
        """
        found = self._places.stamps(topics)
        if gone := [topic for topic in topics if found.get(topic) != self._stamps.get(topic)]:
            raise Unavailable(f"the topic {min(gone)}, or its copy, was deleted")

    def _start(self, partitions: list[Partition]) -> None:
        self._forget()
        self._retry_at = time.monotonic() + RETRY_EVERY
        starts = self._find_starts(partitions)
        for partition, at in starts.items():
            del self._unstarted[partition]
            # Before any record, so that a hold at the very first has a place that outlives it.
            if at != self.committed.get(partition):
                self._transactions.reach(partition, at)
        self.commit()
        self._consumer.assign([partition.at(at) for partition, at in starts.items()])

    def _find_starts(self, partitions: list[Partition]) -> dict[Partition, int]:
        """Those that can be started. It notes why the others cannot."""
        if not partitions:
            return {}
        topics = {partition.topic for partition in partitions}
        refused = self._places.outputs.prepare(topics, self._transactions.producer)
        self._stamps = self._places.stamps(topics - refused.keys()) | self._stamps
        refused = dict.fromkeys(topics - self._stamps.keys(), "it or its copy is gone") | refused
        stored = self._consumer.committed([p.plain() for p in partitions], _SETTLED_WITHIN)
        if failure := next((place.error for place in stored if place.error), None):
            raise KafkaException(failure)
        committed = {Partition.of(place): standing(place, self._stamps) for place in stored}
        self.committed |= {partition: at for partition, at in committed.items() if at >= 0}
        starts = {}
        for partition, at in self._places.starts(committed).items():
            why = refused.get(partition.topic) or self._refusals.get(self._places.output(partition))
            self._unstarted[partition] = why or (at if isinstance(at, str) else "it is starting")
            if not why and isinstance(at, int):
                starts[partition] = at
        return starts

    def _hear(self, event: Message) -> None:
        error, partition = event.error(), Partition.of_message(event)
        assert error is not None
        if error.fatal() or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise KafkaException(error)
        if error.code() == KafkaError._AUTO_OFFSET_RESET and partition in self.committed:
            first = self._places.offsets.starts([partition], TIMEOUT).get(partition, "OFFSET")
            self._gaps[partition] = (
                f"its next records are gone, and the topic now starts at offset {first}. To go on "
                f"without them, run with {resume_flag(partition, first)}"
            )
        elif error.str() not in self._complaints:
            self._complaints.add(error.str())
            _log.warning("cannot read", relay=self._relay, topic=event.topic(), cause=error.str())
