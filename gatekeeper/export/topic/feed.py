"""A topic's admitted events, taken from its partitions in the order of the source's log.

One partition alone orders the changes of a key. But a truncate, a change of key and DDL each
concern several. The order is exact for what Kafka has, and an event that was still on its way to
one partition when the run began comes late, in the next run.
"""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from confluent_kafka import KafkaException, Message, TopicPartition

from gatekeeper.cdc.framing import PAYLOAD
from gatekeeper.cdc.record import Row
from gatekeeper.export.topic.events import Event
from gatekeeper.gate.consumer.consumer import GatedConsumer
from gatekeeper.gate.consumer.retention import Hold
from gatekeeper.kafka.polling import offset, origin

_FETCH_RECORDS = 500
_BUFFER_BYTES = 12 * 1024 * 1024
_RECORD_OVERHEAD = 500
_HOLD_SECONDS = 0.15
"""A verdict frees the partitions one by one. A hold that outlasts this is not about to end."""


@dataclass
class _Lane:
    partition: TopicPartition
    stop: int
    fetched: int
    """The offset after those that the consumer has given."""
    messages: deque[Message] = field(default_factory=deque)
    size: int = 0
    fed_at: float = 0.0
    paused: bool = False
    has_head: bool = False

    @property
    def starved(self) -> bool:
        return not self.has_head and self.fetched < self.stop


class Feed:
    def __init__(
        self,
        consumer: GatedConsumer,
        topic: str,
        spans: dict[int, range],
        is_wanted: Callable[[Row], bool],
    ) -> None:
        self._consumer, self._is_wanted = consumer, is_wanted
        self._lanes = {
            number: _Lane(TopicPartition(topic, number, span.start), span.stop, span.start)
            for number, span in spans.items()
            if span
        }
        self._heads: list[Event] = []
        self._held: dict[int, Hold] = {}
        self._fetched_at = 0.0
        self._share = _BUFFER_BYTES // max(len(self._lanes), 1)
        consumer.assign([lane.partition for lane in self._lanes.values()])

    @property
    def done(self) -> bool:
        return not self._heads and not any(lane.starved for lane in self._lanes.values())

    @property
    def holds(self) -> list[Hold]:
        return list(self._held.values())

    @property
    def stuck(self) -> bool:
        """Whether all that is left is held."""
        waiting = {number for number, lane in self._lanes.items() if lane.starved}
        return bool(waiting) and not self._heads and waiting <= self._held.keys()

    def fetch(self) -> bool:
        """Blocks for a moment. Returns whether any partition has come further."""
        self._fetched_at = time.monotonic()
        for message in self._consumer.consume(_FETCH_RECORDS, 0.05):
            if error := message.error():
                raise KafkaException(error)
            lane = self._lanes[message.partition() or 0]
            if offset(message) < lane.stop:
                lane.messages.append(message)
                lane.size, lane.fed_at = lane.size + _size(message), time.monotonic()
        moved = False
        for at in self._consumer.position([lane.partition for lane in self._lanes.values()]):
            lane = self._lanes[at.partition]
            if (fetched := min(at.offset, lane.stop)) > lane.fetched:
                lane.fetched, moved = fetched, True
            self._advance(lane)
            if lane.paused != (full := lane.fetched >= lane.stop or self._is_full(lane)):
                (self._consumer.pause if full else self._consumer.resume)([lane.partition])
                lane.paused = full
        holds = self._consumer.holds()
        self._held = {h.partition: h for h in holds if h.offset < self._lanes[h.partition].stop}
        return moved

    def events(self) -> Iterator[Event]:
        """Those that no partition can still have an earlier one for."""
        starved = {number for number, lane in self._lanes.items() if lane.starved}
        while self._heads and starved <= self._held.keys():
            number = self._heads[0].origin.partition
            lane = self._lanes[number]
            if starved and self._fetched_at - lane.fed_at < _HOLD_SECONDS:
                return
            event, lane.has_head = heapq.heappop(self._heads), False
            self._advance(lane)
            if lane.starved:
                starved.add(number)
            yield event

    def _is_full(self, lane: _Lane) -> bool:
        """A pause drops what the client has fetched ahead, so they are kept few."""
        return lane.size > (self._share // 4 if lane.paused else self._share)

    def _advance(self, lane: _Lane) -> None:
        while lane.messages and not lane.has_head:
            message = lane.messages.popleft()
            lane.size -= _size(message)
            row = self._consumer.row(message)
            foreign = bool(row and not self._is_wanted(row))
            if _is_tombstone(message) or (row and (row.op == "d" or not foreign)):
                heapq.heappush(self._heads, Event(origin(message), row, len(message), foreign))
                lane.has_head = True


def _is_tombstone(message: Message) -> bool:
    """Flattening leaves a delete its schema, so JsonConverter writes a null, bare or wrapped."""
    value = message.value()
    return not value or value == b"null" or value.endswith(PAYLOAD + b"null}")


def _size(message: Message) -> int:
    return len(message) + _RECORD_OVERHEAD
