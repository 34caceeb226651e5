"""Reads the watched topics, and forwards to the decider only what could be a change."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin, Row, Unreadable, holding
from gatekeeper.config.rulebook import table_terms
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.arrivals import Arrivals
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import (
    Partition,
    next_batch,
    offset,
    origin,
    runs,
    subscribe,
    unknown_schemas,
)
from gatekeeper.kafka.renewal import Stranded, stranding_watch
from gatekeeper.kafka.topics import Topics, discovery, ensure_topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.events import Observation
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.registry.cache import SchemaCache
from gatekeeper.registry.protocol import Registry
from gatekeeper.worker import metrics
from gatekeeper.worker.scanner.contents import ContentsScan
from gatekeeper.worker.scanner.ddl_partitions import DdlPartitions
from gatekeeper.worker.scanner.inquiries import Inquiries
from gatekeeper.worker.scanner.marks import Marks
from gatekeeper.worker.scanner.outbox import Outbox
from gatekeeper.worker.scanner.rescans import Rescans
from gatekeeper.worker.scanner.sender import Sender

BATCH = 2000
TICK = 0.1
COMMIT_EVERY = 1.0
STUCK_AFTER = 120.0

_log = get_logger(__name__)


@dataclass(slots=True)
class _Lane:
    """An assigned partition."""

    changes: ChangeFilter
    scanned: int | None = None
    """The offset after the last record that was dealt with."""
    committed: int | None = None
    arrived_at: float = 0.0
    """By when the records that were fetched last were in Kafka."""
    generation: int = 0
    """Of the verdicts that its checks go by."""


class Scanner:
    """An offset is committed only once the broker has all that came of the records before it.

    Where there is DDL, it is committed only once those records are judged.
    """

    name = "scanner"
    _contents: ContentsScan
    _ddl: DdlPartitions
    _inquiries: Inquiries
    _rescans: Rescans
    _check_clients: Callable[[], None]

    def __init__(self, config: Config, registry: Registry) -> None:
        self._config = config
        self._topics = Topics(config)
        self._schemas = SchemaCache(registry)
        self._reader = Reader(config.sources, self._schemas, config.registry.apicurio_id)
        self._arrivals = Arrivals()
        self._terms = self._amended = Rulebook(overrides=table_terms(config))
        self._lanes: dict[Partition, _Lane] = {}
        self._waiting: dict[Partition, list[Message]] = {}
        """The partitions paused for a schema, with the records that were already fetched."""
        self._joined = False
        self._outage: str | None = None
        self._alive_at = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        partitions = ensure_topics(self._config)
        self._rescans = Rescans(self._config)
        with closing(self._schemas):
            while not stop.is_set():
                # New clients start from the committed offsets, as after a restart.
                self._lanes, self._waiting, self._joined = {}, {}, False
                with suppress(Stranded):
                    self._serve(partitions, stop)

    def _serve(self, partitions: int, stop: threading.Event) -> None:
        sender = Sender(self._config)
        outbox = Outbox(sender, self._topics, self._config.signing.key)
        with (
            closing(Offsets(self._config)) as offsets,
            Marks(self._config, partitions, offsets) as marks,
            closing(Inquiries(self._config, partitions, outbox)) as self._inquiries,
            closing(ContentsScan(self._config, self._terms)) as self._contents,
            closing(self._subscribed()) as consumer,
            closing(stranding_watch(self._config)) as stranding,
        ):
            check = partial(stranding.check, self._topics.ddl, consumer, marks.producer)
            self._check_clients = lambda: check(sender.producer)
            self._ddl = DdlPartitions(self._config, marks, offsets, outbox)
            next_commit = next_retry = 0.0
            while not stop.is_set():
                now = self._alive_at = time.monotonic()
                if self._amended is not self._terms:
                    self._take_up(self._amended)
                if self._waiting and now >= next_retry:
                    self._retry(consumer, outbox)
                    next_retry = now + TICK
                self._scan_batch(consumer, outbox)
                if now >= next_commit:
                    if self._contents.misjudged():
                        self._take_up(self._terms)
                    self._ddl.catch_up(consumer, self._lanes, self._waiting)
                    for observation in self._contents.progress():
                        with suppress(Unreadable):  # Its row is a dead letter already.
                            outbox.add(observation)
                self._ddl.send()
                if now >= next_commit and self._await_delivery(outbox, stop):
                    self._commit(consumer)
                    self._take_stock(consumer)
                    self._check_clients()
                    next_commit = time.monotonic() + COMMIT_EVERY
            self._ddl.catch_up(consumer, self._lanes, self._waiting)
            self._ddl.send()
            if self._await_delivery(outbox, stop):
                marks.finish()
                self._commit(consumer)

    def amend(self, rulebook: Rulebook) -> None:
        """The terms of an edited config. Safe to call from another thread."""
        if _scanned_by(rulebook) != _scanned_by(self._amended):
            self._amended = Rulebook(overrides=rulebook.overrides)

    def unready(self) -> str | None:
        return self._outage or (None if self._joined else "it has not joined its group yet")

    def stuck(self) -> str | None:
        idle = time.monotonic() - self._alive_at
        return f"it has read nothing for {idle:.0f} s" if idle > STUCK_AFTER else None

    def assignment(self) -> set[Partition]:
        return set(self._lanes.copy())

    def _take_up(self, terms: Rulebook) -> None:
        """What was sifted under the earlier ones no longer speaks for the rows to come."""
        self._terms = terms
        self._contents.take_up(terms)
        for lane in self._lanes.values():
            lane.changes = self._new_filter()

    def _new_filter(self) -> ChangeFilter:
        return ChangeFilter(self._terms.has_partial_rows)

    def _subscribed(self) -> Consumer:
        consumer = clients.consumer(
            self._config,
            f"{self._config.namespace}.scanner",
            # A new table's topic then takes no partition from anyone, nor their memory of it.
            partition_assignment_strategy="cooperative-sticky",
            enable_auto_offset_store=False,
            error_cb=self._on_error,
            **discovery(self._config),
        )
        watched = sorted({self._topics.ddl, *self._config.topics} - self._topics.not_data)
        try:
            subscribe(consumer, watched, on_assign=self._on_assign, on_revoke=self._on_revoke)
        except KafkaException as error:
            consumer.close()
            raise InputError(f"topics: a name or pattern in {watched} is not valid") from error
        return consumer

    def _scan_batch(self, consumer: Consumer, outbox: Outbox) -> None:
        records, errors = next_batch(consumer, BATCH, TICK)
        for error in filter(None, map(Message.error, errors)):
            self._on_error(error)
        metrics.RECORDS.inc(len(records))
        if self._ddl.unopened:
            self._ddl.open(consumer)
        for partition, run in runs(records):
            if partition in self._lanes:
                self._lanes[partition].arrived_at = self._arrivals.of(consumer, partition, run)
            if partition in self._waiting:
                self._waiting[partition] += run
            elif partition in self._lanes and (
                cause := self._scan(consumer, partition, run, outbox)
            ):
                _log.warning("partition paused", **partition._asdict(), cause=cause)
                consumer.pause([partition.plain()])

    def _retry(self, consumer: Consumer, outbox: Outbox) -> None:
        for partition in list(self._waiting):
            if not self._scan(consumer, partition, self._waiting.pop(partition), outbox):
                _log.info("partition resumed", **partition._asdict())
                consumer.resume([partition.plain()])

    def _scan(
        self, consumer: Consumer, partition: Partition, run: list[Message], outbox: Outbox
    ) -> str | None:
        """Returns why the rest of the run has to wait, if it does."""
        lane, ddl = self._lanes[partition], self._ddl
        if partition in ddl.unopened:
            self._waiting[partition] = run
            return "Kafka has not said where the partition starts"
        if partition in ddl:
            ddl.check_gap(consumer, partition, run)
        self._schemas.begin(lane.changes.known, lane.arrived_at)
        if lane.generation != (generation := self._contents.generation()):
            lane.generation = generation
            lane.changes.known.checks.clear()
        for index in unknown_schemas(run, lane.changes.known):
            place = origin(run[index])
            try:
                with holding():
                    self._read(partition, run[index].value() or b"", place, outbox)
            except Unreadable as error:
                if (source := outbox.reject(place, error)) is not None and partition in ddl:
                    ddl.note(partition, place.offset, source)
            except Unavailable as error:
                self._reach(partition, place.offset)
                self._waiting[partition] = run[index:]
                return str(error)
        self._reach(partition, offset(run[-1]) + 1)
        return None

    def _read(self, partition: Partition, value: bytes, place: Origin, outbox: Outbox) -> None:
        """A row's shape is told before what is new in its documents."""
        content, signature = reading = self._reader.read(value, place)
        inspected = (
            content if isinstance(content, Row) and self._contents.concerns(content) else None
        )
        check = None
        if inspected and signature:
            cells = partial(self._reader.cells, value, place, inspected)
            if not (check := self._contents.check(inspected, cells)):
                reading = reading._replace(signature=None)
        if observation := self._lanes[partition].changes.sift(reading, check):
            outbox.add(self._inquiries.blanked(observation))
            if isinstance(content, Observation):
                self._ddl.note(partition, place.offset, observation.source)
        for observation in self._contents.news(inspected) if inspected else ():
            outbox.add(observation)

    def _reach(self, partition: Partition, scanned: int) -> None:
        self._lanes[partition].scanned = scanned
        if partition in self._ddl:
            self._ddl.reach(partition, scanned)

    def _await_delivery(self, outbox: Outbox, stop: threading.Event) -> bool:
        """False if told to stop first. Nothing is read meanwhile, which bounds what is queued."""
        while not outbox.delivered(COMMIT_EVERY):
            self._outage = "Kafka does not confirm the scanner's output"
            self._alive_at = time.monotonic()
            if stop.is_set():
                return False
            self._check_clients()
        return True

    def _commit(self, consumer: Consumer) -> None:
        if self._outage:
            return
        rescans, offsets = self._rescans, []
        if rescans.rewind(consumer, rescans.unchecked & self._lanes.keys()):
            raise Stranded  # This client has read on from the offsets that were void.
        for partition, lane in self._lanes.items():
            scanned = rescans.unstamped.get(partition) if lane.scanned is None else lane.scanned
            safe = self._ddl.committable(partition) if partition in self._ddl else scanned
            if safe is not None and safe != lane.committed and partition not in rescans.unchecked:
                offsets.append(rescans.stamped(partition, safe))
        if not offsets:
            return
        # One that fails, as in a rebalance, is made again. Until then it only risks a redelivery.
        with suppress(KafkaException):
            for done in consumer.commit(offsets=offsets, asynchronous=False):
                if not done.error:
                    self._lanes[Partition.of(done)].committed = done.offset

    def _take_stock(self, consumer: Consumer) -> None:
        lag = sum(map(len, self._waiting.values()))
        for read in consumer.position([partition.plain() for partition in self._lanes]):
            _, end = consumer.get_watermark_offsets(read, cached=True)
            lag += max(end - read.offset, 0) if read.offset >= 0 else 0
        metrics.LAG.set(lag)
        metrics.WAITING.set(len(self._waiting))
        if self._outage:
            try:
                consumer.list_topics(self._topics.ddl, timeout=5 * TICK)
            except KafkaException:
                return
            self._outage = None

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._rescans.assign(consumer, list(map(Partition.of, partitions)))
        self._lanes |= {
            Partition.of(partition): _Lane(self._new_filter()) for partition in partitions
        }
        for partition in partitions:
            self._ddl.assign(Partition.of(partition))
        self._joined = True

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in map(Partition.of, partitions):
            self._lanes.pop(partition, None)
            self._ddl.revoke(partition)
            self._rescans.revoke(partition)
            if self._waiting.pop(partition, None):
                # The client would keep it paused when it is assigned here again.
                consumer.resume([partition.plain()])

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            raise Unavailable(f"the scanner's Kafka client failed: {error.str()}")
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._outage = "Kafka does not answer"
        # A watched topic need not exist before its table's first row.
        elif error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            _log.warning("kafka error", cause=error.str())


def _scanned_by(rulebook: Rulebook) -> list[tuple[object, ...]]:
    """The terms that decide which rows are forwarded."""
    return [
        (each.pattern, each.partial_rows, each.inside, each.of_inside)
        for each in rulebook.overrides
        if each.partial_rows is not None or each.inside is not None or each.of_inside
    ]
