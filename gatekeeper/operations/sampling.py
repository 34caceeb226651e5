"""Reads the last few rows of the topics in which some tables' rows may be, and only that."""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

from confluent_kafka import TopicPartition

from gatekeeper.cdc.debezium.encoding import spellings
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Row, Unreadable
from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import require_broker
from gatekeeper.kafka.polling import origin
from gatekeeper.kafka.tail import Tail
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.tables import TableId
from gatekeeper.registry.connect import open_registry

MAX_PARTITIONS = 500
MAX_SECONDS = 20.0
RECORDS = 10
"""From the end of each partition. Some are tombstones or transaction markers."""


@dataclass
class Sample:
    rows: dict[tuple[str, TableId], Row] = field(default_factory=dict)
    """By topic and the id that it gives. The latest, as it shows the connector's settings now."""
    gaps: list[str] = field(default_factory=list)
    """Why some topics were not read."""


def watches(watched: str, topic: str) -> bool:
    """`watched` is an entry of the config's `topics`."""
    return bool(re.match(watched, topic)) if watched.startswith("^") else watched == topic


def named_for(topic: str, table: TableId) -> bool:
    """Whether Debezium would name the table's topic so. PostgreSQL's leave out the database."""
    pieces, own = topic.split("."), table.split(".")
    return any(
        len(name) == len(pieces)
        and all(seen in spellings(piece) for piece, seen in zip(name, pieces, strict=True))
        for name in (own, [*own[:-3], *own[-2:]])
    )


def sample(config: Config, tables: Collection[TableId]) -> Sample:
    """Never raises for a topic that cannot be read: a consumer may have grants that we lack."""
    found, deadline = Sample(), time.monotonic() + MAX_SECONDS
    try:
        topics = {name: list(t.partitions) for name, t in require_broker(config).topics.items()}
    except Unavailable as error:
        return Sample(gaps=[str(error)])
    ranked = sorted(_candidates(config, tables, topics))
    if left_out := len(ranked[MAX_PARTITIONS:]):
        found.gaps.append(f"{left_out} less likely partitions were not read")
    with Tail(config) as tail, open_registry(config) as registry:
        reader = Reader(config.sources, registry.schema, config.registry.apicurio_id)
        # A rank at a time, so that a topic which may not be read hides no likelier one.
        for _, places in groupby(ranked[:MAX_PARTITIONS], lambda place: place[0]):
            starts = [TopicPartition(topic, n, _from_end(RECORDS)) for _, topic, n in places]
            try:
                _read(tail, reader, starts, deadline, found)
            except Unavailable as error:
                found.gaps.append(str(error))
    return found


def _candidates(
    config: Config, tables: Collection[TableId], topics: Mapping[str, Sequence[int]]
) -> Iterator[tuple[int, str, int]]:
    """Each partition, with a rank that is lower the likelier it is to hold the tables' rows."""
    exported = {export.topic for export in config.exports.values()}
    names = {spelling for table in tables for spelling in spellings(table.rpartition(".")[2])}
    stems = tuple(f"{name}_" for name in names)
    for topic, partitions in topics.items():
        watched = any(watches(each, topic) for each in config.topics)
        if topic in exported or (watched and not topic.startswith(f"{config.namespace}.")):
            last = topic.rpartition(".")[2]
            rank = 0 if topic in exported or last in names else 1 if last.startswith(stems) else 2
            yield from ((rank, topic, partition) for partition in partitions)


def _read(
    tail: Tail, reader: Reader, starts: Sequence[TopicPartition], deadline: float, found: Sample
) -> None:
    without_schema: set[str] = set()
    # A busy topic may never be read to its end.
    for message in islice(tail.read(starts), 10 * RECORDS * len(starts)):
        if time.monotonic() > deadline:
            raise Unavailable(f"not every topic was read in {MAX_SECONDS:g} s")
        if (at := origin(message)).topic in without_schema:
            continue
        try:
            row = reader.read(message.value(), at).content
        except Unreadable:
            continue
        except Unavailable as error:
            without_schema.add(at.topic)
            found.gaps.append(f"{at.topic} was not read: {error}")
            continue
        if isinstance(row, Row):
            last = found.rows.get((at.topic, row.table))
            if not (last and last.position.arrived_after(row.position)):
                found.rows[at.topic, row.table] = row


def _from_end(records: int) -> int:
    """librdkafka's `RD_KAFKA_OFFSET_TAIL`, which saves asking for each partition's bounds."""
    return -2000 - records
