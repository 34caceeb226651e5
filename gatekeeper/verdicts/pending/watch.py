"""Follows the log from where the deciders have got to."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime

from confluent_kafka import Message, TopicPartition
from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.kafka.polling import sent_at
from gatekeeper.kafka.signatures import Signer, signer, signers
from gatekeeper.kafka.tail import Follower, Tail
from gatekeeper.kafka.topics import RECENT_BEATS, Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.events import Command, Observation, Reply
from gatekeeper.model.verdicts import Heartbeat
from gatekeeper.verdicts.pending.queue import RECENT_REPLIES, CommandQueue, Sent

_RETRY_AFTER = 5.0

_OF_A_COMMAND = b'"actor"'
"""Spares parsing the shapes, which are most of the topic."""

_log = get_logger(__name__)


class CommandWatch:
    """Safe to share between threads. It asks nothing of Kafka until it is first asked itself."""

    def __init__(self, config: Config, partitions: range) -> None:
        self._config, self._topics, self._partitions = config, Topics(config), partitions
        self._signers = signers(config)
        self._lock = threading.Lock()
        self._queue, self._caught_up = CommandQueue(), False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="commands", daemon=True)

    def news(self) -> list[Sent]:
        """Never blocks: empty until the log has been read, and as last heard during an outage."""
        with self._lock:
            if self._thread.ident is None:
                self._thread.start()
            return self._queue.news(datetime.now(UTC)) if self._caught_up else []

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _watch(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(Follower(self._config, list(self._starts()), self._take)):
                    self._caught_up = True
                    self._stop.wait()
            except Unavailable as error:
                _log.warning("pending commands cannot be read", cause=str(error))
                self._stop.wait(_RETRY_AFTER)

    def _starts(self) -> Iterator[TopicPartition]:
        with Tail(self._config) as tail:
            heartbeats = tail.recent(self._topics.heartbeats, self._partitions, RECENT_BEATS)
            beats = [Heartbeat.model_validate_json(m.value() or b"") for m in tail.read(heartbeats)]
            decided = {beat.partition: beat.next_offset for beat in beats}
            for number, heard_from in zip(self._partitions, heartbeats, strict=True):
                first, end = tail.bounds(self._topics.observations, number)
                if (start := decided.get(number)) is None:
                    # Heartbeats that have expired, or are of the first release, tell nothing.
                    start = end if number in decided or heard_from.offset else first
                yield TopicPartition(self._topics.observations, number, max(first, start))
            yield from heartbeats
            # Each reply has its transaction's marker.
            yield from tail.recent(self._topics.replies, self._partitions, 2 * RECENT_REPLIES)

    def _take(self, message: Message) -> None:
        topic, value = message.topic(), message.value() or b""
        partition, offset = message.partition() or 0, message.offset() or 0
        at = datetime.fromtimestamp(sent_at(message.timestamp()[1] / 1000), UTC)
        # What cannot be read is the decider's to report, and it obeys none of it.
        with self._lock, suppress(ValidationError):
            if topic == self._topics.heartbeats:
                beat = Heartbeat.model_validate_json(value)
                self._queue.hear_heartbeat(partition, beat.next_offset or 0, at)
            elif topic == self._topics.replies:
                self._queue.hear_reply(Reply.model_validate_json(value), partition, at)
            elif _OF_A_COMMAND in value:
                sent = Observation.model_validate_json(value)
                self._queue.hear_observation(self._as_signed(sent, value), partition, offset, at)

    def _as_signed(self, sent: Observation, record: bytes) -> Observation:
        """A command must not be shown under a name that the decider will not give it."""
        who = (
            signer(record, self._signers, self._topics.observations) if self._signers else Signer()
        )
        if who and not who.token:
            return sent
        commands = (event for event in sent.events if isinstance(event, Command))
        return sent.but(events=[each.but(actor=who.name) for each in commands] if who else ())
