"""What the scanner has to send, and whether the broker has it yet."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import SecretStr
from pydantic_core import PydanticSerializationError

from gatekeeper.cdc.record import Origin, Unreadable
from gatekeeper.cdc.statements import tables_changed
from gatekeeper.kafka.signatures import SIGNATURE_BYTES, signed
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.events import DeadLetter, Event, Inquiry, Observation
from gatekeeper.model.limits import MAX_RECORD_BYTES, clipped
from gatekeeper.worker import metrics
from gatekeeper.worker.scanner.sender import Sender

MAX_EVENTS = 200
MAX_BYTES = 500_000
"""Of one observation, which is one transaction of the decider. A larger event goes alone."""

MAX_NAME_CHARS = 1000
"""Of a source, a transaction's id, or the table in a dead letter."""

_MEMBERS = 256 + SIGNATURE_BYTES + MAX_EVENTS
"""The bytes of an observation that are neither an event's nor a name's."""

_log = get_logger(__name__)


@dataclass
class _Run:
    """A source's events in a row, which are all of one transaction or all of none."""

    transaction: str | None
    room: int
    """For the events of one observation."""
    events: list[tuple[Event, int]] = field(default_factory=list)
    """Each with its size."""
    commits: bool = False

    def observations(self, source: str) -> Iterator[Observation]:
        *earlier, last = list(_packed(self.events, min(MAX_BYTES, self.room))) or [()]
        for pack in earlier:
            yield Observation(source=source, events=pack, transaction=self.transaction)
        if last or self.commits:
            yield Observation(
                source=source, events=last, transaction=self.transaction, commits=self.commits
            )


class Outbox:
    def __init__(self, sender: Sender, topics: Topics, key: SecretStr | None = None) -> None:
        self._sender, self._key = sender, key
        self._topics = topics
        self._runs: defaultdict[str, list[_Run]] = defaultdict(list)

    def add(self, observation: Observation) -> None:
        """Raises `Unreadable`, and keeps nothing, if the broker would not take it."""
        sizes = [_size(event) for event in observation.events]
        if not all(sizes) or not all(map(_is_name, (observation.source, observation.transaction))):
            cause = "a name or statement is not valid Unicode, or a name is too long"
            raise Unreadable(cause, observation.source, tables_changed(observation))
        room = self._room(observation)
        for event, size in zip(observation.events, sizes, strict=True):
            if size > room and (excess := self._too_large(event, size, room)):
                raise Unreadable(excess, observation.source, tables_changed(observation))
        self._queue(observation, zip(observation.events, sizes, strict=True))

    def reject(self, origin: Origin, error: Unreadable) -> str | None:
        """Returns the source whose tables it holds, if it holds any."""
        letter = DeadLetter(
            topic=origin.topic,
            partition=origin.partition,
            offset=origin.offset,
            cause=clipped(str(error), 1000).encode(errors="replace").decode(),
            table=error.table if _is_name(error.table) else None,
        )
        _log.warning("dead letter", **letter.model_dump(exclude={"version"}))
        metrics.DEAD_LETTERS.inc()
        self._produce(self._topics.dead_letters, origin.topic, letter.model_dump_json())
        # A table whose own name cannot be written down can have no verdict to hold.
        if error.holds and _is_name(source := error.holds.source):
            sized = ((event, _size(event)) for event in error.holds.events)
            room = self._room(error.holds)
            self._queue(error.holds, ((event, size) for event, size in sized if 0 < size <= room))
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

    def inquire(self, source: str, request: str, inquiry: Inquiry) -> bool:
        """At once, and so ahead of whatever is unsent. False if the broker would not take it."""
        observation = Observation(source=source, events=(), request=request, inquiry=inquiry)
        if fits := _is_name(source) and 0 < _size(inquiry) <= self._room(observation):
            self._observe(observation)
        return fits

    def has_unsent(self, source: str) -> bool:
        return source in self._runs

    def delivered(self, timeout: float) -> bool:
        """Whether the broker has all that was sent. Raises if it refused any of it."""
        return self._sender.delivered(timeout)

    def _room(self, observation: Observation) -> int:
        """For its events. The source is the key too, and JSON may spend 6 bytes on a character."""
        names = 10 * len(observation.source) + 6 * len(observation.transaction or "")
        return self._sender.room - names - _MEMBERS

    def _too_large(self, event: Event, size: int, room: int) -> str | None:
        if size > MAX_RECORD_BYTES:
            return f"{size} bytes of DDL are over the limit of {MAX_RECORD_BYTES}"
        if self._sender.fits_compressed(event.model_dump_json().encode(), self._sender.room - room):
            return None
        return (
            f"{size} bytes of DDL are over the limit of {room}; "
            f"raise max.message.bytes of {self._topics.observations}"
        )

    def _queue(self, observation: Observation, events: Iterable[tuple[Event, int]]) -> None:
        runs = self._runs[observation.source]
        if not runs or runs[-1].commits or runs[-1].transaction != observation.transaction:
            runs.append(_Run(observation.transaction, self._room(observation)))
        runs[-1].events += events
        runs[-1].commits = observation.commits

    def _observe(self, observation: Observation) -> None:
        topic = self._topics.observations
        record = signed(observation.model_dump_json(), self._key, topic)
        self._produce(topic, observation.source, record)

    def _produce(self, topic: str, key: str, value: str) -> None:
        self._sender.send(topic, key.encode(), value.encode())


def _size(event: Event | Inquiry) -> int:
    """In bytes, or 0 if it holds half of a surrogate pair, which JSON input can escape."""
    try:
        return len(event.model_dump_json().encode())
    except PydanticSerializationError:
        return 0


def _is_name(name: str | None) -> bool:
    return not name or (
        len(name) <= MAX_NAME_CHARS and name.encode(errors="replace").decode() == name
    )


def _packed(events: list[tuple[Event, int]], room: int) -> Iterator[tuple[Event, ...]]:
    pack: list[Event] = []
    total = 0
    for event, size in events:
        if pack and (len(pack) == MAX_EVENTS or total + size > room):
            yield tuple(pack)
            pack, total = [], 0
        pack.append(event)
        total += size
    if pack:
        yield tuple(pack)
