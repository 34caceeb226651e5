"""Works out, and publishes, how far each partition that carries DDL is judged.

Statements at offsets 4 and 9 go to the decider as two requests. It answers each in the transaction
that holds the last of its verdicts, perhaps 9 before 4. The mark stays at 4 until that one is
answered, and then moves to wherever the scan has got, over all that needed no verdict.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, Message
from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.tail import Follower
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.marks import Mark
from gatekeeper.worker.scanner.conventions import is_watched

PUBLISH_EVERY = 0.5
"""Seconds between marks that pass no statement. No row waits for those."""

ASK_AGAIN = 30.0
PATIENCE = 2.0

_log = get_logger(__name__)


@dataclass(slots=True)
class _Request:
    id: str
    source: str
    offset: int
    asked_at: float
    answered_in: int | None = None
    """The partition of the reply, which is that of its verdicts too."""


@dataclass(slots=True)
class _Progress:
    scanned: int
    sources: set[str]
    unfenced: set[int]
    """The verdict partitions that have got something since the last mark."""
    requests: deque[_Request] = field(default_factory=deque)
    published: Mark | None = None

    @property
    def judged(self) -> int:
        return min(self.requests[0].offset, self.scanned) if self.requests else self.scanned


class Marks:
    """For the scanner's thread, which it never keeps waiting on the broker once it is entered."""

    def __init__(self, config: Config, partitions: int, offsets: Offsets) -> None:
        self._config, self._topics, self._offsets = config, Topics(config), offsets
        self._numbers = range(partitions)
        self._lock = threading.Lock()
        self._own: dict[Partition, _Progress] = {}
        self._open: dict[str, list[_Request]] = {}
        self._stored: dict[Partition, Mark] = {}
        self._due, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="marks", daemon=True)

    def __enter__(self) -> Self:
        replies = [Partition(self._topics.replies, number) for number in self._numbers]
        ends = self._offsets.of_new(replies, OFFSET_END)
        starts = [partition.at(ends.get(partition, OFFSET_BEGINNING)) for partition in replies]
        starts.append(Partition(self._topics.judged, 0).at(OFFSET_BEGINNING))
        with ExitStack() as resources:
            resources.enter_context(closing(Follower(self._config, starts, self._take)))
            self.producer = clients.producer(self._config, message_timeout_ms=0)
            self.producer.list_topics(self._topics.judged, clients.TIMEOUT)
            # Nobody would move these again, and rows would wait for them for ever.
            for partition, mark in self._stored.copy().items():
                if partition.topic != self._topics.ddl and not is_watched(self._config, mark.topic):
                    self.producer.produce(self._topics.judged, None, mark.key, 0)
            self._resources = resources.pop_all()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.finish()
        self.producer.purge()
        self._resources.close()

    def finish(self) -> None:
        """Publishes what is left, and no more after that."""
        self._stop.set()
        self._due.set()
        self._thread.join()

    def stored(self, partition: Partition) -> Mark | None:
        """The latest in the topic, whoever wrote it."""
        return self._stored.get(partition)

    def own(self, partition: Partition, offset: int, sources: Iterable[str]) -> None:
        """All below `offset` is judged, by verdicts that are committed."""
        with self._lock:
            before = self._stored.get(partition)
            known = {*sources, *(before.sources if before else ())}
            self._own[partition] = _Progress(offset, known, set(self._numbers))
        self._due.set()

    def disown(self, partition: Partition) -> None:
        with self._lock:
            progress = self._own.pop(partition, None)
            for request in progress.requests if progress else ():
                others = [r for r in self._open.pop(request.id, ()) if r is not request]
                self._open |= {request.id: others} if others else {}

    def sources(self, partition: Partition) -> list[str]:
        with self._lock:
            return sorted(self._own[partition].sources)

    def advance(
        self,
        partition: Partition,
        scanned: int,
        statements: Mapping[str, int],
        requests: Mapping[str, Sequence[str]],
    ) -> None:
        """`statements` has where each source's first new one is. Call it before the `requests`
        that carry them are sent, or a reply could come first."""
        now = time.monotonic()
        with self._lock:
            progress = self._own[partition]
            progress.scanned = scanned
            if not progress.sources.issuperset(statements):
                progress.sources.update(statements)
                self._due.set()
            for source, offset in sorted(statements.items(), key=lambda item: item[1]):
                for id_ in requests.get(source, ()):
                    progress.requests.append(request := _Request(id_, source, offset, now))
                    self._open.setdefault(id_, []).append(request)

    def published(self, partition: Partition) -> int | None:
        """The offset of our last mark that the broker has."""
        mark = self._own[partition].published
        return mark.offset if mark else None

    def overdue(self) -> list[tuple[str, str]]:
        """The source and id of each request that keeps a mark back, and should be asked after."""
        now = time.monotonic()
        with self._lock:
            first = (progress.requests[0] for progress in self._own.values() if progress.requests)
            late = [request for request in first if now - request.asked_at > ASK_AGAIN]
            for request in late:
                request.asked_at = now
        return [(request.source, request.id) for request in late]

    def _take(self, message: Message) -> None:
        key = (message.key() or b"").decode(errors="replace")
        with self._lock:
            if message.topic() == self._topics.judged:
                self._take_mark(key, message.value())
            elif requests := self._open.pop(key, None):
                for request in requests:
                    request.answered_in = message.partition() or 0
                for progress in self._own.values():
                    while progress.requests and progress.requests[0].answered_in is not None:
                        progress.unfenced.add(progress.requests.popleft().answered_in or 0)
                        self._due.set()

    def _take_mark(self, key: str, value: bytes | None) -> None:
        if not (partition := Partition.named(key)):
            return
        try:
            self._stored[partition] = Mark.model_validate_json(value or b"")
        except ValidationError:
            self._stored.pop(partition, None)

    def _keep(self) -> None:
        last = False
        while not last:
            self._due.wait(PUBLISH_EVERY)
            self._due.clear()
            last = self._stop.is_set()
            try:
                self._publish()
            except (Unavailable, KafkaException, BufferError) as error:
                _log.warning("marks not published", cause=str(error))

    def _publish(self) -> None:
        if self.producer.flush(PATIENCE):
            raise Unavailable(f"Kafka does not confirm the writes to {self._topics.judged}")
        with self._lock:
            drafts = [
                (progress, mark, progress.unfenced.copy())
                for partition, progress in self._own.items()
                if (mark := _draft(partition, progress, self._stored.get(partition)))
            ]
            for progress, _, _ in drafts:
                progress.unfenced = set()
        sent: list[Mark] = []
        try:
            ends = self._verdict_ends({number for _, _, numbers in drafts for number in numbers})
            for progress, mark, numbers in drafts:
                mark = mark.but(verdicts=mark.verdicts | {n: ends[n] for n in numbers})
                self._send(progress, mark)
                sent.append(mark)
        finally:
            with self._lock:
                for progress, _, numbers in drafts[len(sent) :]:
                    progress.unfenced |= numbers
        self.producer.flush(PATIENCE)

    def _verdict_ends(self, numbers: set[int]) -> dict[int, int]:
        """High watermarks. A reply can show before its transaction's marker is among the verdicts,
        so the last stable offset might still be short of them."""
        wanted = [Partition(self._topics.verdicts, number) for number in numbers]
        ends = self._offsets.ends(wanted, PATIENCE)
        if len(ends) < len(wanted):
            raise Unavailable(f"the ends of {self._topics.verdicts} are not known")
        return {partition.number: end for partition, end in ends.items()}

    def _send(self, progress: _Progress, mark: Mark) -> None:
        def report(error: KafkaError | None, _: Message) -> None:
            with self._lock:
                if error:
                    progress.unfenced.update(self._numbers)
                else:
                    progress.published = mark
            if error:
                _log.warning("marks not published", cause=error.str())

        value = mark.model_dump_json()
        self.producer.produce(self._topics.judged, value, mark.key, 0, on_delivery=report)


def _draft(partition: Partition, progress: _Progress, stored: Mark | None) -> Mark | None:
    """The next mark, if there is anything new to say.

    A scanner that has lost the partition, and does not know yet, may write an older mark. That one
    is true, but compaction would keep it. So the scanner that is ahead writes its own again.
    """
    progress.sources.update(stored.sources if stored else ())
    last, sources = progress.published, tuple(sorted(progress.sources))
    same = last and (last.offset, last.sources) == (progress.judged, sources)
    stands = stored and stored.offset >= progress.judged and stored.sources == sources
    if same and stands and not progress.unfenced:
        return None
    return Mark(
        topic=partition.topic,
        partition=partition.number,
        offset=progress.judged,
        sources=sources,
        verdicts=last.verdicts if last else {},
    )
