"""Takes batches from a Kafka consumer, at little more than the cost of fetching them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, count, groupby, repeat
from operator import not_
from typing import Any, NamedTuple

from confluent_kafka import (
    TIMESTAMP_NOT_AVAILABLE,
    Consumer,
    KafkaException,
    Message,
    TopicPartition,
)

from gatekeeper.cdc.framing import frame, header_signature
from gatekeeper.cdc.keys import NO_KEY
from gatekeeper.cdc.prefilter import KnownSchemas
from gatekeeper.cdc.record import KeyForm, Origin
from gatekeeper.model.errors import InputError

Rebalance = Callable[[Consumer, list[TopicPartition]], None]


class Partition(NamedTuple):
    topic: str
    number: int

    @classmethod
    def of(cls, partition: TopicPartition) -> "Partition":
        return cls(partition.topic, partition.partition)

    @classmethod
    def of_message(cls, message: Message) -> "Partition":
        return cls(message.topic() or "", message.partition() or 0)

    @classmethod
    def named(cls, name: str) -> "Partition | None":
        """From `topic/partition`."""
        topic, _, number = name.rpartition("/")
        return cls(topic, int(number)) if number.isdecimal() else None

    def at(self, offset: int) -> TopicPartition:
        return TopicPartition(self.topic, self.number, offset)

    def plain(self) -> TopicPartition:
        return TopicPartition(self.topic, self.number)


def subscribe(consumer: Consumer, topics: Sequence[str], **callbacks: Rebalance) -> None:
    """As the client's own. There, if one of its calls fails in a callback, `consume` raises a bare
    `KafkaError`, which no `except Exception` catches. Catching it once makes it an exception."""

    def catching(callback: Rebalance) -> Rebalance:
        def call(client: Consumer, partitions: list[TopicPartition]) -> None:
            try:
                callback(client, partitions)
            except KafkaException as error:
                raise KafkaException(*error.args) from error

        return call

    consumer.subscribe(list(topics), **{on: catching(each) for on, each in callbacks.items()})


def next_batch(
    consumer: Consumer, size: int, timeout: float
) -> tuple[list[Message], list[Message]]:
    """The records that have arrived, and the client's error events."""
    # `consume(size, timeout)` alone would wait out the timeout whenever fewer records come.
    batch = consumer.consume(size, 0) or consumer.consume(1, timeout)
    if not any(map(Message.error, batch)):
        return batch, []
    return [m for m in batch if not m.error()], [m for m in batch if m.error()]


def runs(batch: list[Message]) -> Iterator[tuple[Partition, list[Message]]]:
    """The batch's stretches of one partition, in order."""
    for topic, of_topic in groupby(batch, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            yield Partition(topic or "", number or 0), list(run)


def unknown_schemas(run: list[Message], known: KnownSchemas) -> Iterator[int]:
    """The indexes of the records that must be read."""
    values = list(map(Message.value, run))
    start = 0

    def header_id(index: int) -> bytes | None:
        return header_signature(headers(run[start + index]))

    while start < len(run):
        edits, end = known.key_edits, _first_new_key(run, start, known)
        fitting = values if end - start == len(run) else values[start:end]
        for index in known.strangers(fitting, header_id):
            if known.checks and known.passes(fitting[index] or b"", headers(run[start + index])):
                continue
            yield start + index
            if known.key_edits != edits:
                end = start + index  # The keys after it were checked against other forms.
                break
        else:
            yield from [end] if end < len(run) else ()
        start = end + 1


def _first_new_key(run: list[Message], start: int, known: KnownSchemas) -> int:
    """The index of the first record whose key may have other columns; with none, the length."""
    if not known.key_forms:
        return len(run)
    rest, forms = run[start:] if start else run, known.keys
    if forms.distinct == {NO_KEY} and not any(map(Message.key, rest)):
        return len(run)
    fitting: Iterator[object]
    if forms.by_table:
        fitting = map(partial(_key_fits, known.key_forms), rest)
    else:
        keys: list[Any] = list(map(Message.key, rest))
        keys = keys if all(keys) else [key or b"" for key in keys]
        if pattern := next(iter(forms.distinct)).pattern:
            fitting = map(pattern.match, keys)
        elif forms.prefixes.cover(keys):
            return len(run)
        else:
            fitting = map(bytes.startswith, keys, repeat(forms.starts))
    return next(compress(count(start), map(not_, fitting)), len(run))


def _key_fits(forms: Mapping[bytes, KeyForm], message: Message) -> bool:
    found, form = headers(message), None
    with suppress(InputError):
        framed = frame(value, found) if (value := message.value()) else None
        form = forms.get(framed.signature) if framed else None
    return form is None or form.fits(message.key() or b"", found)


def origin(message: Message) -> Origin:
    kind, timestamp = message.timestamp()
    return Origin(
        topic=message.topic() or "",
        partition=message.partition() or 0,
        offset=offset(message),
        timestamp_ms=None if kind == TIMESTAMP_NOT_AVAILABLE else timestamp,
        key=message.key(),
        headers=headers(message),
    )


def sent_at(timestamp: float | None) -> float:
    """A record's time in seconds, or the present if its producer gave none or an impossible one."""
    now = time.time()
    return timestamp if timestamp and 0 < timestamp < now else now


def key_text(message: Message) -> str:
    return (message.key() or b"").decode(errors="replace")


def offset(message: Message) -> int:
    return message.offset() or 0


def header_list(message: Message) -> list[tuple[str, bytes | None]]:
    """In order, with any name that is repeated."""
    return message.headers() or []  # type: ignore[return-value]


def headers(message: Message) -> dict[str, bytes | None]:
    try:
        return dict(header_list(message))
    except (SystemError, UnicodeDecodeError):
        # The client raises on a header whose name is not UTF-8. None of ours is such a one.
        return {}
