"""What the surviving topics tell of one that was lost."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition
from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.identity import TopicIds, differ, role
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.tail import Forbidden, Tail
from gatekeeper.kafka.topics import RECENT_BEATS, Topics
from gatekeeper.model.base import Value
from gatekeeper.model.marks import Mark
from gatekeeper.model.verdicts import Heartbeat

HOW_TO_RECOVER = (
    "Stop the workers, and run gatekeeper recover or restore a backup: see docs/recovery.md"
)

_RECENT_MARKS = 1000
_RECENT_STATE = 32
_PUBLISHED = b'"published":{'

_Record = TypeVar("_Record", bound=Value)


class _Progress(Value):
    """What a reader needs of the record that ends each of a decider's commits."""

    topics: dict[str, str] = {}


class Remains:
    """The gatekeeper's topics, as far as they exist and may be read. For one thread at a time.

    To its reader, a topic that was made anew looks like one to which nothing has happened yet.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._topics = config, Topics(config)
        self._offsets, self._tail = Offsets(config), Tail(config)

    def close(self) -> None:
        self._tail.close()
        self._offsets.close()

    def read(self, topic: str, number: int, last: int | None = None) -> Iterator[Message]:
        """The committed records of a partition, or those within so many offsets of its end."""
        if end := self._end(topic, number):
            start = end - last if last and end > last else OFFSET_BEGINNING
            with suppress(Forbidden):
                yield from self._tail.read([TopicPartition(topic, number, start)])

    def start(self, topic: str, number: int) -> int:
        """Above 0 once records have expired."""
        return sum(self._offsets.starts([Partition(topic, number)], TIMEOUT).values())

    def heartbeats(self, number: int) -> list[Heartbeat]:
        """The latest few."""
        messages = self.read(self._topics.heartbeats, number, RECENT_BEATS)
        return list(_all_that_are(Heartbeat, messages))

    def trace_of_state(self, number: int) -> str | None:
        """What shows that this partition once had state, if anything does."""
        topics = self._topics
        for topic in (topics.verdicts, topics.history):
            if next(self.read(topic, number), None) is not None:
                return f"{topic} has records"
        if self.start(topics.observations, number):
            return f"{topics.observations} no longer has its first records"
        if any(beat.next_offset for beat in self.heartbeats(number)):
            return f"{topics.heartbeats} tells of decided observations"
        marks = _all_that_are(Mark, self.read(topics.judged, 0, _RECENT_MARKS))
        told = max((mark.verdicts.get(number, 0) for mark in marks), default=0)
        if told and told > self._end(topics.verdicts, number):
            return f"{topics.judged} tells of verdicts"
        return None

    def loss_of_state(self) -> str | None:
        """Says so, with the way to recover, if some partition has lost its state."""
        state = self._topics.state
        refusal = self._offsets.refusal(state, TIMEOUT)
        if refusal and refusal.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return None
        for number in self._blank(state):
            # Asked again, since the partition's first commit may have come in between.
            if (trace := self.trace_of_state(number)) and not self._end(state, number):
                return f"{state} is lost, though {trace}. {HOW_TO_RECOVER}"
        return None

    def loss_of_verdicts(self) -> str | None:
        """Says so if they were lost, until a decider has published them all again."""
        topics = self._topics
        blank, recent = self._blank(topics.verdicts), self._recent_state()
        # A table may have a state long before its first verdict, which waits for the registry.
        told = {m.partition() for m in recent if _PUBLISHED in (m.value() or b"")}
        had = (number for number in blank if number in told or self._has_history(number))
        lost = any(not self._end(topics.verdicts, number) for number in had)
        last = {m.partition(): m for m in recent if m.key() == b"progress"}
        ids = {p.topics.get(role(topics.verdicts)) for p in _all_that_are(_Progress, last.values())}
        if any(ids) and not lost:
            present = TopicIds(self._config).of([topics.verdicts]).get(topics.verdicts)
            lost = any(differ(id_, present) for id_ in ids)
        cause = self.loss_of_state() if lost or blank else None
        if cause and (lost or len(blank) == len(self._numbers)):
            return f"{topics.verdicts} does not show which tables are paused, and {cause}"
        if lost:
            return (
                f"{topics.verdicts} was lost, and does not show which tables are paused until "
                "gatekeeper serve has rebuilt it"
            )
        return None

    @cached_property
    def _numbers(self) -> range:
        return range(self._offsets.partitions(self._topics.verdicts, TIMEOUT))

    def _has_history(self, number: int) -> bool:
        return next(self.read(self._topics.history, number), None) is not None

    def _recent_state(self) -> list[Message]:
        ends = self._ends(self._topics.state)
        starts = [p.at(max(0, end - _RECENT_STATE)) for p, end in ends.items() if end]
        with suppress(Forbidden):
            return list(self._tail.read(starts))
        return []

    def _blank(self, topic: str) -> list[int]:
        ends = self._ends(topic)
        return [number for number in self._numbers if not ends.get(Partition(topic, number))]

    def _ends(self, topic: str) -> dict[Partition, int]:
        return self._offsets.ends([Partition(topic, n) for n in self._numbers], TIMEOUT)

    def _end(self, topic: str, number: int) -> int:
        return sum(self._offsets.ends([Partition(topic, number)], TIMEOUT).values())


def _all_that_are(kind: type[_Record], messages: Iterable[Message]) -> Iterator[_Record]:
    for message in messages:
        with suppress(ValidationError):
            yield kind.model_validate_json(message.value() or b"")
