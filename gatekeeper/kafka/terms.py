"""The terms topic, by which every decider and server knows the same rulebook."""

import threading
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, Message
from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.capacity import is_too_large
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.kafka.tail import Follower
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.policy.amendments import Amendment, Edit

_log = get_logger(__name__)


class Enacted(NamedTuple):
    """What is kept of an amendment once a later one is in force."""

    number: int
    digest: str
    edits: tuple[Edit, ...]


class TermsLog:
    """Safe to share between threads. It has read to the end by the time that it is open."""

    def __init__(self, config: Config, amended: Callable[[], None] = lambda: None) -> None:
        """`amended` is called after each amendment, and must not block."""
        self._config, self._amended = config, amended
        self._partition = Partition(Topics(config).terms, 0)
        self.current: Amendment | None = None
        self.enacted: list[Enacted] = []
        """Oldest first, up to `current`."""
        self._moved = threading.Condition()
        start = self._partition.at(OFFSET_BEGINNING)
        self._follower = Follower(config, [start], self._take, self._notify)

    def edits(self, since: int) -> list[Edit]:
        return [edit for each in self.enacted if each.number > since for edit in each.edits]

    def catch_up(self) -> None:
        """Blocks until it shows all that the topic has now. Raises `Unavailable`."""
        with closing(Offsets(self._config)) as offsets:
            end = offsets.of_new([self._partition], OFFSET_END).get(self._partition, 0)
        self._reach(end)

    def append(self, amendment: Amendment) -> None:
        """Blocks until it is read back. Another with its number may have come first."""
        reports: list[tuple[KafkaError | None, Message]] = []
        producer = clients.producer(
            self._config, compression_type="lz4", message_timeout_ms=int(clients.TIMEOUT * 1000)
        )
        # Each release has its own edition of the verdicts, whichever wrote the terms.
        record = amendment.model_dump_json(exclude={"rulebook": {"edition"}})
        topic, number = self._partition
        try:
            producer.produce(topic, record, None, number, on_delivery=lambda *r: reports.append(r))
        except KafkaException as error:
            raise InputError(f"cannot write the terms to {topic}: {error.args[0].str()}") from error
        producer.flush()
        failure, message = reports[0]
        if is_too_large(failure):
            raise InputError(
                f"the config's terms are {len(record)} bytes, too many for {topic}; raise its "
                "max.message.bytes, or name tables by patterns"
            )
        if failure:
            raise Unavailable(f"cannot write the terms to {topic}: {failure.str()}")
        self._reach((message.offset() or 0) + 1)

    def close(self) -> None:
        self._follower.close()

    def _reach(self, end: int) -> None:
        with self._moved:
            if not self._moved.wait_for(
                lambda: self._follower.has_reached({0: end}), clients.TIMEOUT
            ):
                raise Unavailable(f"cannot read {self._partition.topic} to its end")

    def _notify(self) -> None:
        with self._moved:
            self._moved.notify_all()

    def _take(self, message: Message) -> None:
        try:
            amendment = Amendment.model_validate_json(message.value() or b"")
        except ValidationError as error:
            cause = error.errors()[0]["type"]
            _log.error(
                "terms that cannot be read are skipped", offset=message.offset(), cause=cause
            )
            return
        if self.current is None or amendment.number > self.current.number:
            self.enacted.append(Enacted(amendment.number, amendment.digest, amendment.edits))
            self.current = amendment
            self._amended()
