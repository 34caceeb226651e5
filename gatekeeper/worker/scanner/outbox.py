"""What the scanner has to send, and whether the broker has it yet."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, Message, Producer
from pydantic_core import PydanticSerializationError

from gatekeeper.cdc.record import Origin, Unreadable
from gatekeeper.cdc.statements import tables_changed
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.events import DeadLetter, Event, Observation
from gatekeeper.model.limits import MAX_RECORD_BYTES
from gatekeeper.worker import metrics

MAX_EVENTS = 200
MAX_BYTES = 500_000
"""Of one observation, which is one transaction of the decider. A larger event goes alone."""

MAX_EVENT_BYTES = MAX_RECORD_BYTES
"""Well inside what the observations topic is created to take."""

_log = get_logger(__name__)


@dataclass
class _Run:
    """A source's events in a row, which are all of one transaction or all of none."""

    transaction: str | None
    events: list[tuple[Event, int]] = field(default_factory=list)
    """Each with its size."""
    commits: bool = False

    def observations(self, source: str) -> Iterator[Observation]:
        *earlier, last = list(_packed(self.events)) or [()]
        for pack in earlier:
            yield Observation(source=source, events=pack, transaction=self.transaction)
        if last or self.commits:
            yield Observation(
                source=source, events=last, transaction=self.transaction, commits=self.commits
            )


class Outbox:
    def __init__(self, producer: Producer, topics: Topics) -> None:
        self._producer = producer
        self._topics = topics
        self._runs: defaultdict[str, list[_Run]] = defaultdict(list)
        self._failure: KafkaError | None = None

    def add(self, observation: Observation) -> None:
        """Raises `Unreadable`, and keeps nothing, if the broker would not take it."""
        sizes = [_size(event) for event in observation.events]
        if not all(sizes) or not _is_text(observation.source):
            cause = "a name or statement is not valid Unicode"
            raise Unreadable(cause, observation.source, tables_changed(observation))
        if max(sizes, default=0) > MAX_EVENT_BYTES:
            cause = f"{max(sizes)} bytes of DDL are over the limit of {MAX_EVENT_BYTES}"
            raise Unreadable(cause, observation.source, tables_changed(observation))
        self._queue(observation, zip(observation.events, sizes, strict=True))

    def reject(self, origin: Origin, error: Unreadable) -> str | None:
        """Returns the source whose tables it holds, if it holds any."""
        letter = DeadLetter(
            topic=origin.topic,
            partition=origin.partition,
            offset=origin.offset,
            cause=str(error)[:1000].encode(errors="replace").decode(),
            table=error.table if _is_text(error.table or "") else None,
        )
        _log.warning("dead letter", **letter.model_dump(exclude={"version"}))
        metrics.DEAD_LETTERS.inc()
        self._produce(self._topics.dead_letters, origin.topic, letter.model_dump_json())
        # A table whose own name cannot be written down can have no verdict to hold.
        if error.holds and _is_text(source := error.holds.source):
            sized = ((event, _size(event)) for event in error.holds.events)
            self._queue(error.holds, ((event, size) for event, size in sized if size))
            return source
        return None

    def send(
        self, asking: Container[str], expect: Callable[[Mapping[str, Sequence[str]]], None]
    ) -> None:
        """The sources in `asking` ask for replies. `expect` hears their requests beforehand."""
        observations: list[Observation] = []
        requests: defaultdict[str, list[str]] = defaultdict(list)
        for source, runs in self._runs.items():
            metrics.FORWARDED.inc(sum(len(run.events) for run in runs))
            for observation in (each for run in runs for each in run.observations(source)):
                if request := uuid.uuid4().hex if source in asking else None:
                    requests[source].append(request)
                observations.append(observation.but(request=request))
        self._runs.clear()
        expect(requests)
        for observation in observations:
            self._observe(observation)

    def ask_after(self, source: str, request: str) -> None:
        """Gets a lost reply again. This queues behind the request itself, and adds nothing to it,
        so the decider answers only if that one is done with."""
        self._observe(Observation(source=source, events=(), request=request))

    def delivered(self, timeout: float) -> bool:
        """Whether the broker has all that was sent. Raises if it refused any of it."""
        waiting = self._producer.flush(timeout)
        if self._failure:
            raise Unavailable(f"Kafka refused the scanner's output: {self._failure.str()}")
        return not waiting

    def _queue(self, observation: Observation, events: Iterable[tuple[Event, int]]) -> None:
        runs = self._runs[observation.source]
        if not runs or runs[-1].commits or runs[-1].transaction != observation.transaction:
            runs.append(_Run(observation.transaction))
        runs[-1].events += events
        runs[-1].commits = observation.commits

    def _observe(self, observation: Observation) -> None:
        self._produce(self._topics.observations, observation.source, observation.model_dump_json())

    def _produce(self, topic: str, key: str, value: str) -> None:
        self._producer.produce(topic, value.encode(), key.encode(), on_delivery=self._on_delivery)

    def _on_delivery(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error


def _size(event: Event) -> int:
    """In bytes, or 0 if it holds half of a surrogate pair, which JSON input can escape."""
    try:
        return len(event.model_dump_json().encode())
    except PydanticSerializationError:
        return 0


def _is_text(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _packed(events: list[tuple[Event, int]]) -> Iterator[tuple[Event, ...]]:
    pack: list[Event] = []
    total = 0
    for event, size in events:
        if pack and (len(pack) == MAX_EVENTS or total + size > MAX_BYTES):
            yield tuple(pack)
            pack, total = [], 0
        pack.append(event)
        total += size
    if pack:
        yield tuple(pack)
