"""Reads a DDL partition beyond its mark, as the scanner will."""

import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import KafkaError, Message

from gatekeeper.cdc.framing import SchemaRef, UnknownSchema
from gatekeeper.cdc.reach import reach_of_event
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Unreadable
from gatekeeper.config.sections import Config
from gatekeeper.kafka.polling import Partition, next_batch, offset, origin
from gatekeeper.kafka.renewal import Renewable
from gatekeeper.kafka.tail import Forbidden
from gatekeeper.model.admission import Unjudged
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.events import Command, Observation
from gatekeeper.registry.connect import open_registry
from gatekeeper.registry.fetcher import SchemaFetcher


class Statement(NamedTuple):
    offset: int
    source: str | None
    """None if it may be of any source that has DDL in the partition."""
    unjudged: Unjudged


class Read(NamedTuple):
    statements: list[Statement]
    reached: int
    """The offset of the first record that was not read."""
    obstacle: str = ""
    """Why it stopped short, if it did."""


def anything(partition: Partition, at: int, why: str) -> Statement:
    place = f"{partition.topic}/{partition.number}@{at} ({why})"
    return Statement(at, None, Unjudged(place, None, lambda _: True))


class StatementReader:
    """For one thread at a time. It connects to nothing until there is something to read."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._reader = Reader(config.sources, self._schema, config.registry.apicurio_id)
        self._resources = ExitStack()
        self._stuck: dict[Partition, Message] = {}
        """A record whose schema could not be had, kept so that trying again costs no fetch."""

    def read(self, partition: Partition, start: int, end: int, deadline: float) -> Read:
        """`deadline` is by `time.monotonic`. Raises `Forbidden`."""
        found: list[Statement] = []
        reached = start
        try:
            stuck = self._stuck.pop(partition, None)
            if stuck is not None and offset(stuck) == start:
                found += self._statements(partition, stuck)
                reached += 1
            with closing(self._fetch(partition, reached, end, deadline)) as messages:
                for message in messages:
                    if offset(message) > reached and self._log_start(partition) > reached:
                        found.append(anything(partition, reached, "deleted unread"))
                    reached = offset(message)
                    if not message.error():
                        found += self._statements(partition, message)
                        reached += 1
        except Forbidden:
            raise
        except Unavailable as error:
            return Read(found, reached, str(error))
        if reached > start:
            self._consumer.answered()
        elif reached < end:
            self._consumer.failed()
        return Read(found, reached, "not read yet" if reached < end else "")

    def close(self) -> None:
        self._resources.close()

    def _fetch(
        self, partition: Partition, start: int, end: int, deadline: float
    ) -> Generator[Message, None, None]:
        """Records, and last the partition's end if no record stands just before `end`."""
        if start >= end:
            return
        client = self._consumer.client
        client.assign([partition.at(start)])
        try:
            while (patience := deadline - time.monotonic()) > 0:
                records, events = next_batch(client, 500, min(patience, 0.1))
                for record in records:
                    yield record
                    if offset(record) + 1 >= end:
                        return
                for event in events:
                    code = error.code() if (error := event.error()) else None
                    if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                        raise Forbidden(f"cannot read {partition.topic}")
                    if code == KafkaError._PARTITION_EOF and offset(event) >= end:
                        yield event
                        return
        finally:
            client.unassign()

    def _statements(self, partition: Partition, message: Message) -> list[Statement]:
        at = origin(message)
        try:
            content = self._reader.read(message.value(), at).content
        except Unreadable as error:
            content = error.holds
        except Unavailable:
            self._stuck[partition] = message
            raise
        if not isinstance(content, Observation):
            return []
        place, source = at.position().text, content.source
        return [
            Statement(at.offset, source, Unjudged(place, e.position, reach_of_event(source, e)))
            for e in content.events
            if not isinstance(e, Command)
        ]

    def _log_start(self, partition: Partition) -> int:
        return self._consumer.client.get_watermark_offsets(partition.plain(), cached=True)[0]

    def _schema(self, ref: SchemaRef) -> str:
        try:
            return self._schemas(ref)
        except InputError as error:
            # The worker's registry may have what ours lacks, so this is no dead letter.
            raise UnknownSchema(str(error)) from error

    @cached_property
    def _schemas(self) -> SchemaFetcher:
        registry = self._resources.enter_context(open_registry(self._config))
        return self._resources.enter_context(closing(SchemaFetcher(registry)))

    @cached_property
    def _consumer(self) -> Renewable:
        consumer = Renewable(
            self._config,
            enable_partition_eof=True,
            # A connector's transaction may show its row a moment before its statement.
            isolation_level="read_uncommitted",
            fetch_wait_max_ms=10,
            fetch_error_backoff_ms=50,
            queued_max_messages_kbytes=8192,
        )
        return self._resources.enter_context(closing(consumer))
