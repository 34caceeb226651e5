"""Reads Kafka in batches, and passes over familiar records without decoding them.

This is the only code that the scanner and a gated consumer run for every row.
"""

from collections.abc import Iterator, Set
from itertools import groupby
from typing import NamedTuple

from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Consumer, Message, TopicPartition

from gatekeeper.formats.framing import ID_BYTES, PAYLOAD, SCHEMA_HEADER
from gatekeeper.formats.record import Origin

_ID_LENGTH = ID_BYTES[0]
_JSON_TRUNCATE = b'"op":"t"'
_AVRO_TRUNCATE = b"\0\0"
"""An envelope with neither `before` nor `after`. A truncate has the schema of its table's rows."""


class Partition(NamedTuple):
    topic: str
    number: int

    @classmethod
    def of(cls, partition: TopicPartition) -> "Partition":
        return cls(partition.topic, partition.partition)

    def at(self, offset: int) -> TopicPartition:
        return TopicPartition(self.topic, self.number, offset)

    def plain(self) -> TopicPartition:
        return TopicPartition(self.topic, self.number)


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


def unfamiliar(run: list[Message], familiar: Set[bytes]) -> Iterator[int]:
    """The indexes of the records that must be read. It sees changes to `familiar` as it goes.

    It finds a signature as `framing.frame` does, inline because a call would cost as much again.
    """
    for index, value in enumerate(map(Message.value, run)):
        if not value:
            continue
        if not value[0]:
            if value[:_ID_LENGTH] in familiar and value[5:7] != _AVRO_TRUNCATE:
                continue
        elif (
            (cut := value.find(PAYLOAD)) > 0
            and value[:cut] in familiar
            and value.find(_JSON_TRUNCATE, cut) < 0
        ):
            continue
        # Headers come last because parsing them costs more than all the rest.
        if not (familiar and _has_familiar_id(run[index], value, familiar)):
            yield index


def origin(message: Message) -> Origin:
    kind, timestamp = message.timestamp()
    return Origin(
        topic=message.topic() or "",
        partition=message.partition() or 0,
        offset=offset(message),
        timestamp_ms=None if kind == TIMESTAMP_NOT_AVAILABLE else timestamp,
        key=message.key(),
        headers=_headers(message),
    )


def offset(message: Message) -> int:
    return message.offset() or 0


def _has_familiar_id(message: Message, value: bytes, familiar: Set[bytes]) -> bool:
    """For the rarer places of a schema id: a header, or a GUID in front of the data."""
    if reference := _headers(message).get(SCHEMA_HEADER):
        return reference in familiar and not value.startswith(_AVRO_TRUNCATE)
    length = ID_BYTES.get(value[0], 0)
    return value[:length] in familiar and not value.startswith(_AVRO_TRUNCATE, length)


def _headers(message: Message) -> dict[str, bytes | None]:
    try:
        return dict(message.headers() or ())  # type: ignore[arg-type]
    except (SystemError, UnicodeDecodeError):
        # The client raises on a header whose name is not UTF-8. None of ours is such a one.
        return {}
