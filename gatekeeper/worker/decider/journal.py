"""One partition's durable record: read back after fencing, and written in transactions."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import Annotated, Literal, NamedTuple, Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.kafka import clients
from gatekeeper.kafka.capacity import is_too_large
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition, headers, offset, sent_at
from gatekeeper.kafka.tail import Tail
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.limits import MAX_MESSAGE_BYTES
from gatekeeper.worker.decider.packing import Packing
from gatekeeper.worker.decider.room import Room, TooLarge

_PROGRESS = "progress"
_ORIGIN = "origin"
"""Written once, so a topic that was made anew under a running decider lacks it."""
_FORWARDED = "gatekeeper.forwarded"


class Landmark(Value):
    """Tells an observation from another at its offset, and finds it in a copy of its topic."""

    digest: str
    sent_at: float


class Progress(Value):
    """Committed with every verdict, so that it alone says which observations are decided."""

    version: Literal[1] = 1
    next_offset: int = 0
    partitions: int
    rulebook: str | None = None
    """The digest of the config by which every table here has been judged."""
    amendment: int = 0
    """The number of the last terms by which they all were."""
    topics: Annotated[dict[str, str], ABSENT_IF_EMPTY] = {}
    """Kafka's id of each of our topics, by the last part of its name."""
    tables: int | None = None
    """How many have a state. Null from an earlier release."""
    last: Annotated[Landmark | None, ABSENT_IF_EMPTY] = None
    """The observation that was decided last."""


class Input(NamedTuple):
    """An observation as it is stored."""

    offset: int
    value: bytes | None
    sent_at: float
    forwarded: bool = False
    """A decider put it here, having found it on another partition."""

    @property
    def landmark(self) -> Landmark:
        digest = hashlib.sha256(self.value or b"").hexdigest()[:16]
        return Landmark(digest=digest, sent_at=round(self.sent_at, 3))


class Forward(NamedTuple):
    partition: int
    source: str
    value: bytes


def is_forwarded(headers: Iterable[tuple[str, object]] | Mapping[str, object] | None) -> bool:
    return _FORWARDED in dict(headers or ())


class Output(NamedTuple):
    topic: str
    key: str
    value: str | None


def _note_refusal(refusals: list[TooLarge], error: KafkaError | None, message: Message) -> None:
    if is_too_large(error):
        refusals.append(TooLarge(message.topic() or ""))


def _as_text(message: Message) -> tuple[str, str | None]:
    value = message.value()
    return (message.key() or b"").decode(), None if value is None else value.decode()


class Journal:
    """Entering fences the partition's last owner and then loads `records` and `progress`.

    After any exception it is spent: the outcome of a failed commit is known only by entering anew.
    """

    def __init__(
        self, config: Config, partition: int, partitions: int, room: Room | None = None
    ) -> None:
        self._config, self.topics, self.partition = config, Topics(config), partition
        self.records, self.room = StateRecords(), room or Room(self.topics)
        self._packing = Packing(self.room.of(self.topics.state))
        self._refusals: list[TooLarge] = []
        self._forwarder: Producer | None = None
        self.progress = Progress(partitions=partitions)
        self.has_progress = False
        """Whether the topic had any when it was read."""

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self._producer = self._fence()
            self._tail = resources.enter_context(closing(Tail(self._config)))
            self._load()
            self._require_settled()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._producer.purge()
        if self._forwarder is not None:
            self._forwarder.purge()
        self._resources.close()

    @property
    def is_whole(self) -> bool:
        """Whether the records are all that `progress` was committed with, as far as it tells."""
        tables, section = self.progress.tables, self.records.section
        return tables is None or (bool(section(_ORIGIN)) and len(section("table")) >= tables)

    def inputs(self, start: int, most: int) -> list[Input]:
        """Observations from this offset on, as far as they are kept."""
        messages = self._tail.read(
            [TopicPartition(self.topics.observations, self.partition, start)]
        )
        found = [
            Input(offset(m), m.value(), sent_at(m.timestamp()[1] / 1000), is_forwarded(headers(m)))
            for m in islice(messages, most)
        ]
        self._tail.rest()
        return found

    def input_start(self) -> int:
        return self._tail.bounds(self.topics.observations, self.partition)[0]

    def input_end(self) -> int:
        return self._tail.bounds(self.topics.observations, self.partition)[1]

    def forward(self, forwards: Sequence[Forward]) -> None:
        """Returns once the broker has them all. A crash before the commit sends them again.

        They are outside the transaction: a marker in the observations would be a gap in the
        offsets, and the inbox is slow to pass one.
        """
        if self._forwarder is None:
            # Compressed, since the original may have fitted the topic only so.
            self._forwarder = clients.producer(
                self._config,
                compression_type="gzip",
                queue_buffering_max_messages=0,
                batch_size=min(MAX_MESSAGE_BYTES, self.room.of(self.topics.observations)),
            )
        results: list[KafkaError | None] = []
        for partition, source, value in forwards:
            self._forwarder.produce(
                self.topics.observations,
                value,
                source.encode(),
                partition,
                headers={_FORWARDED: b""},
                on_delivery=lambda error, _: results.append(error),
            )
        self._forwarder.flush(clients.TIMEOUT)
        if any(map(is_too_large, results)):
            raise TooLarge(self.topics.observations)
        if failures := [error.str() for error in results if error is not None]:
            raise Unavailable(f"cannot forward an observation to its partition: {failures[0]}")
        if len(results) < len(forwards):
            raise Unavailable("Kafka did not confirm an observation that was forwarded")

    def commit(self, outputs: Sequence[Output], progress: Progress) -> None:
        """The outputs, the records' changes and the progress: all of them or none."""
        self.records.section(_ORIGIN)[_ORIGIN] = MARK
        if progress.tables != (tables := len(self.records.section("table"))):
            progress = progress.but(tables=tables)
        changes = self.records.drain()
        if changes or progress != self.progress:
            changes[_PROGRESS] = progress.model_dump_json()
        if not (outputs or changes):
            return
        packed = (each for change in changes.items() for each in self._packing.pack(*change))
        state = [Output(self.topics.state, key, text) for key, text in packed]
        try:
            self._producer.begin_transaction()
            self._produce((*outputs, *state))
            self._producer.commit_transaction(clients.TIMEOUT)
        except KafkaException as error:
            self._producer.poll(0)  # Only a delivery report says which topic refused.
            if self._refusals:
                raise self._refusals.pop() from error
            raise
        self.progress = progress

    def _produce(self, outputs: Iterable[Output]) -> None:
        for topic, key, value in outputs:
            partition = 0 if topic == self.topics.dead_letters else self.partition
            self._producer.produce(topic, value, key, partition)

    def _fence(self) -> Producer:
        producer = clients.producer(
            self._config,
            transactional_id=self._transactional_id(),
            # Readers of the verdicts wait this long for a dead owner that nobody replaces.
            transaction_timeout_ms=20_000,
            compression_type="lz4",
            retry_backoff_ms=10,
            # The commit flushes, so this costs nothing and lets the topics share requests.
            linger_ms=5,
            # A broker's limit is on the batch. A larger record goes in one of its own.
            batch_size=min(MAX_MESSAGE_BYTES, self.room.of(*self.topics.decided)),
            # No method of ours: the cycle would keep a spent producer's threads until a full GC.
            on_delivery=partial(_note_refusal, self._refusals),
            delivery_report_only_error=True,
            queue_buffering_max_messages=0,
        )
        producer.init_transactions(clients.TIMEOUT)
        # Otherwise the first write to each topic waits up to a second for its metadata.
        for topic in self.topics.decided:
            producer.list_topics(topic, timeout=clients.TIMEOUT)
        return producer

    def _transactional_id(self) -> str:
        return f"{self._config.namespace}.decider.{self.partition}"

    def _load(self) -> None:
        partitions = self.progress.partitions
        start = TopicPartition(self.topics.state, self.partition, OFFSET_BEGINNING)
        for key, text in self._packing.unpack(map(_as_text, self._tail.read([start]))):
            if key == _PROGRESS and text:
                self.progress, self.has_progress = Progress.model_validate_json(text), True
            else:
                self.records.load(key, text)
        self._tail.rest()
        if self.progress.partitions != partitions:
            raise InputError(
                f"{self.topics.state} was written with {self.progress.partitions} partitions and "
                f"now has {partitions}, so sources would lose their state; use a new namespace"
            )

    def _require_settled(self) -> None:
        """A broker that is shutting down can confirm a transaction's end and skip its markers.

        Fencing then leaves the transaction open. The state was read without it, so its events will
        be decided again, and our first commit would publish both results. An abort ends it unseen.
        """
        state = Partition(self.topics.state, self.partition)
        # A client of its own: to the tail, a partition ends where an open transaction starts.
        with closing(Offsets(self._config)) as offsets:
            end = offsets.ends([state], clients.TIMEOUT).get(state)
        if end is None:
            raise Unavailable(f"Kafka does not say where {state.topic} ends")
        if end <= self._tail.reached[state]:
            return
        self._producer.begin_transaction()
        # Markers go only to the partitions that a transaction wrote to.
        self._produce(Output(topic, "", None) for topic in self.topics.decided)
        self._producer.flush(clients.TIMEOUT)
        self._producer.abort_transaction(clients.TIMEOUT)
        raise Unavailable(f"{state.topic} ended in a transaction that Kafka had left open")
