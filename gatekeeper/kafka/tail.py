"""Reads partitions by position, outside any consumer group."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.renewal import Renewable
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable

PATIENCE = 30.0
"""Seconds without progress before a read gives up. It outlasts a dead decider's transaction."""

QUIET_FOR = 2.5
"""Seconds without a record until a follower asks whether its client still has a broker."""

_DENIED = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED}
_log = get_logger(__name__)


class Forbidden(Unavailable):
    """This client lacks a grant."""


class Tail:
    """For one thread at a time."""

    def __init__(self, config: Config) -> None:
        self._connect = partial(
            Renewable,
            config,
            enable_partition_eof=True,
            # The end of a partition is reported only when a fetch comes back empty.
            fetch_wait_max_ms=min(100, int(config.kafka.get("fetch.wait.max.ms", 100))),
            queued_max_messages_kbytes=8192,
        )
        self._consumer = self._connect()
        self.reached: dict[Partition, int] = {}
        """How far each has been read. That counts transaction markers too."""
        self.ended: dict[Partition, int] = {}
        """Where each ended when it was last read to its end."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read(self, starts: Sequence[TopicPartition]) -> Iterator[Message]:
        """Every committed record from the starts to the present ends."""
        self._consumer.client.assign(list(starts))
        unread = set(map(Partition.of, starts))
        deadline, cause = time.monotonic() + PATIENCE, "no answer"
        while unread:
            message = self._consumer.client.poll(0.1)
            error = message.error() if message is not None else None
            if message is not None and error is None:
                deadline = time.monotonic() + PATIENCE
                yield message
                self.passed(message)
            elif message is not None and error and error.code() == KafkaError._PARTITION_EOF:
                self._note_end(message)
                unread.discard(Partition.of_message(message))
            else:
                cause = error.str() if error else cause
                if error and error.code() in _DENIED:
                    raise Forbidden(f"cannot read {starts[0].topic}: {cause}")
                if time.monotonic() > deadline:
                    raise Unavailable(f"cannot read {starts[0].topic}: {cause}")

    def poll(self, timeout: float) -> Message | None:
        """The next record past those that `read` gave. Outages are ridden out in silence."""
        message = self._consumer.client.poll(timeout)
        if message is None or not (error := message.error()):
            return message
        if error.code() == KafkaError._PARTITION_EOF:
            self._note_end(message)
        return None

    def passed(self, message: Message) -> None:
        self.reached[Partition.of_message(message)] = (message.offset() or 0) + 1

    def keep_connected(self, topic: str) -> None:
        """Asks about the topic. A client that has to be replaced goes on from `reached`."""
        try:
            self._consumer.client.list_topics(topic, timeout=1)
        except KafkaException:
            if self._consumer.failed():
                self._consumer.client.assign([p.at(at) for p, at in self.reached.items()])
        else:
            self._consumer.answered()

    def bounds(self, topic: str, partition: int) -> tuple[int, int]:
        """The first offset that is still kept, and the next to be written."""
        place = TopicPartition(topic, partition)
        try:
            return self._consumer.client.get_watermark_offsets(place, timeout=clients.TIMEOUT)
        except KafkaException as error:
            raise Unavailable(f"cannot read {topic}: {error.args[0].str()}") from error

    def offset_at(self, partition: Partition, at: datetime) -> int | None:
        """Of the first record that is stamped with this time or a later one, if there is any."""
        asked = partition.at(int(at.timestamp() * 1000))
        try:
            (found,) = self._consumer.client.offsets_for_times([asked], clients.TIMEOUT)
        except KafkaException as error:
            raise Unavailable(f"cannot read {partition.topic}: {error.args[0].str()}") from error
        return None if found.error or found.offset < 0 else found.offset

    def recent(self, topic: str, partitions: Iterable[int], count: int) -> list[TopicPartition]:
        """Starts that lie this many offsets before each end, or as far back as is kept."""
        bounds = {number: self.bounds(topic, number) for number in partitions}
        return [
            TopicPartition(topic, n, max(first, end - count)) for n, (first, end) in bounds.items()
        ]

    def rewind(self, topic: str) -> None:
        """Goes back to the start of a topic that was made anew."""
        places = {p: OFFSET_BEGINNING if p.topic == topic else at for p, at in self.reached.items()}
        self.reached = {p: max(at, 0) for p, at in places.items()}
        self.ended = {}
        self._consumer.close()  # It has fetched records of the old topic, and knows its leaders.
        self._consumer = self._connect()
        self._consumer.client.assign([p.at(at) for p, at in places.items()])

    def rest(self) -> None:
        """Stops fetching until the next `read`."""
        self._consumer.client.unassign()

    def close(self) -> None:
        self._consumer.close()

    def _note_end(self, event: Message) -> None:
        partition = Partition.of_message(event)
        self.reached[partition] = self.ended[partition] = event.offset() or 0


class Follower:
    """Hands every record to `take`: up to the end before it returns, then on its own thread."""

    def __init__(
        self,
        config: Config,
        starts: Sequence[TopicPartition],
        take: Callable[[Message], None],
        moved: Callable[[], None] = lambda: None,
    ) -> None:
        """`moved` is called on its thread whenever the answer of `has_reached` may have changed."""
        self._tail, self._take, self._moved = Tail(config), take, moved
        self._topic, self._stop = starts[0].topic, threading.Event()
        self._rewinding = False
        self._emptied: set[Partition] = set()
        """Those that had records before the topic was made anew, and are not yet filled again."""
        try:
            for message in self._tail.read(starts):
                take(message)
        except BaseException:
            self._tail.close()
            raise
        self._thread = threading.Thread(target=self._follow, name=self._topic, daemon=True)
        self._thread.start()

    def has_reached(self, offsets: Mapping[int, int]) -> bool:
        """For a follower of one topic: whether all below these offsets, by partition, is taken."""
        if self._rewinding:
            return False
        emptied, reached = self._emptied, self._tail.reached
        wanted = ((Partition(self._topic, number), at) for number, at in offsets.items())
        return all(p not in emptied and reached.get(p, 0) >= at for p, at in wanted)

    def rewind(self) -> None:
        """For a follower of one topic, once that was made anew: takes all of the new one."""
        self._rewinding = True

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _follow(self) -> None:
        heard_at = time.monotonic()
        with self._tail:
            while not self._stop.is_set():
                if self._rewinding:
                    self._emptied = self._emptied | {p for p, n in self._tail.reached.items() if n}
                    self._tail.rewind(self._topic)
                    self._rewinding = False
                if (message := self._tail.poll(0.1)) is not None:
                    try:
                        self._take(message)
                    except Exception:
                        # A reader that stopped here would go on answering from old verdicts.
                        _log.exception("listener failed", topic=message.topic())
                    self._tail.passed(message)
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > QUIET_FOR:
                    self._tail.keep_connected(self._topic)
                    heard_at = time.monotonic()
                if self._emptied and message is None:
                    self._emptied = {p for p in self._emptied if not self._tail.ended.get(p)}
                self._moved()
