"""Gathers what one transaction publishes. No observation, however bad, escapes as an exception."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial

from pydantic import ValidationError

from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.tables import Outcome
from gatekeeper.kafka.clients import MAX_MESSAGE_BYTES
from gatekeeper.kafka.topics import Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Command, DeadLetter, Event, Observation, Reply, TableEvent
from gatekeeper.model.verdicts import Heartbeat, HistoryEntry
from gatekeeper.worker import metrics
from gatekeeper.worker.decider.journal import Forward, Input, Output
from gatekeeper.worker.decider.registrar import Registrar
from gatekeeper.worker.decider.routing import foreign_tables, home

_MAX_FORWARD_BYTES = MAX_MESSAGE_BYTES - 64 * 1024
"""Of key and value. One that the producer refused would stop its partition for good."""

Introduce = Callable[[Observation], Observation]
"""Adds what only other deciders know."""

log = get_logger(__name__)


def log_fault(cause: str, _: Event, error: Exception) -> None:
    """For an event that was kept back, and whose record is no longer at hand."""
    log.error("could not decide", cause=cause, exc_info=error)


class Batch:
    def __init__(
        self, ledger: Ledger, registrar: Registrar, topics: Topics, partition: int, partitions: int
    ) -> None:
        self._ledger, self._registrar = ledger, registrar
        self._topics, self._partition = topics, partition
        self._partitions = partitions
        self.forwards: list[Forward] = []
        """The observations of other partitions, which must have them before this commits."""
        self.outputs: list[Output] = []
        self._revisions: list[HistoryEntry] = []
        self._sent_at: list[float] = []

    def add(self, outcome: Outcome) -> None:
        topics = self._topics
        self._put(topics.verdicts, ((verdict.table, verdict) for verdict in outcome.verdicts))
        self._put(topics.history, ((entry.table, entry) for entry in outcome.history))
        self._put(topics.replies, ((reply.request, reply) for reply in outcome.replies))
        self._revisions += outcome.history
        self._registrar.ask(outcome.registrations)

    def decide(self, record: Input, now: datetime, introduce: Introduce) -> None:
        try:
            observation = Observation.model_validate_json(record.value or b"")
        except ValidationError as error:
            self._bury(record, f"not an observation: {error.errors()[0]['type']}")
            return
        if (partition := home(observation.source, self._partitions)) != self._partition:
            self._forward(record, observation, partition)
            return
        events = tuple(e for e in observation.events if self._is_ours(record, observation, e))
        if len(events) < len(observation.events):
            if not events or any(isinstance(event, Command) for event in observation.events):
                self._refuse(observation, "it names a table that is not of its source")
                return
            observation = observation.but(events=events)
        outcome = self._ledger.decide(introduce(observation), now, partial(self._on_fault, record))
        self.add(outcome)
        if outcome.history:
            self._sent_at.append(record.sent_at)

    def heartbeat(self, now: datetime, next_offset: int) -> None:
        beat = Heartbeat(partition=self._partition, at=now, next_offset=next_offset)
        self._put(self._topics.heartbeats, [(str(self._partition), beat)])

    def committed(self, now: datetime) -> None:
        """Logs and counts only what has really happened."""
        for sent_at in self._sent_at:
            metrics.VERDICT_LATENCY.observe(max(0, now.timestamp() - sent_at))
        for entry in self._revisions:
            metrics.VERDICTS.labels(entry.action).inc()
            log.info(
                "verdict",
                table=entry.table,
                revision=entry.revision,
                action=str(entry.action),
                cause=entry.cause,
                findings=[f"{f.rule} {f.column or ''}".strip() for f in entry.findings],
            )

    def _forward(self, record: Input, observation: Observation, partition: int) -> None:
        """Once at most, or deciders that count the partitions differently could pass it around."""
        value = record.value or b""
        too_large = len(value) + len(observation.source.encode()) > _MAX_FORWARD_BYTES
        if record.forwarded or too_large:
            why = "is too large to forward" if too_large else "was forwarded once already"
            self._bury(record, cause := f"it belongs on partition {partition}, and {why}")
            self._refuse(observation, cause)
            return
        log.warning(
            "forwarding an observation; key it by its source, with Java's partitioner",
            partition=self._partition,
            offset=record.offset,
            to=partition,
        )
        self.forwards.append(Forward(partition, observation.source, value))

    def _is_ours(self, record: Input, observation: Observation, event: Event) -> bool:
        source = observation.source
        for table in foreign_tables(event, source):
            # Its state is here, whatever its id: DDL with an empty source makes such tables.
            if not ((known := self._ledger.verdict(table)) and known.source == source):
                self._bury(record, f"{table[:200]} is not of the source {source[:200]!r}", event)
                return False
        return True

    def _refuse(self, observation: Observation, cause: str) -> None:
        if request := observation.request:
            reply = Reply(request=request, refusal=f"the request was not decided: {cause}")
            self._put(self._topics.replies, [(request, reply)])

    def _put(self, topic: str, records: Iterable[tuple[str, Value]]) -> None:
        self.outputs += [Output(topic, key, record.model_dump_json()) for key, record in records]

    def _on_fault(self, record: Input, cause: str, event: Event, error: Exception) -> None:
        if not isinstance(error, InputError):
            log.error("could not decide", offset=record.offset, exc_info=error)
        self._bury(record, cause, event)

    def _bury(self, record: Input, cause: str, event: Event | None = None) -> None:
        letter = DeadLetter(
            topic=self._topics.observations,
            partition=self._partition,
            offset=record.offset,
            cause=cause,
            table=event.table if isinstance(event, TableEvent) else None,
        )
        self._put(self._topics.dead_letters, [(letter.topic, letter)])
        metrics.DEAD_OBSERVATIONS.inc()
        log.warning("dead letter", **letter.model_dump(exclude={"version"}))
