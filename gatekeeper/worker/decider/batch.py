"""Gathers what one transaction publishes. No observation, however bad, escapes as an exception."""

import zlib
from collections.abc import Callable
from datetime import datetime
from functools import partial

from pydantic import ValidationError

from gatekeeper.cdc.statements import tables_changed
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.tables import Outcome
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Command, DeadLetter, Event, Observation, Reply, TableEvent
from gatekeeper.model.limits import clipped
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Heartbeat, HistoryEntry
from gatekeeper.worker import metrics
from gatekeeper.worker.decider.authority import Authority, Denial
from gatekeeper.worker.decider.journal import Forward, Input, Output
from gatekeeper.worker.decider.registrar import Registrar
from gatekeeper.worker.decider.room import Room
from gatekeeper.worker.decider.routing import foreign_tables, home

_MAX_CAUSE = 2000
"""Characters of a dead letter's cause or a refusal, which may quote a name of any length."""

Introduce = Callable[[Observation], Observation]
"""Adds what only other deciders know."""

log = get_logger(__name__)


def log_fault(cause: str, _: Event, error: Exception) -> None:
    """For an event that was kept back, and whose record is no longer at hand."""
    log.error("could not decide", cause=cause, exc_info=error)


def _table_of(event: Event) -> TableId | None:
    return event.table if isinstance(event, TableEvent) else None


class Batch:
    def __init__(
        self, ledger: Ledger, registrar: Registrar, room: Room, partition: int, partitions: int
    ) -> None:
        self._ledger, self._registrar = ledger, registrar
        self._room, self._topics, self._partition = room, room.topics, partition
        self._partitions = partitions
        self.forwards: list[Forward] = []
        """The observations of other partitions, which must have them before this commits."""
        self.outputs: list[Output] = []
        self._revisions: list[HistoryEntry] = []
        self._sent_at: list[float] = []

    def add(self, outcome: Outcome, record: Input | None = None) -> None:
        """`record` is the observation that it came of, if there is one."""
        topics = self._topics
        for topic, told in (topics.verdicts, outcome.verdicts), (topics.history, outcome.history):
            for verdict in told:
                if not self._put(topic, verdict.table, verdict.text) and record:
                    self._bury(record, f"a table's id is too long for {topic}")
        for table in outcome.erased:
            self._put(topics.verdicts, table, None)
        for reply in outcome.replies:
            self._reply(reply)
        for fault in outcome.faults:
            log.error("could not decide", table=clipped(fault.table), exc_info=fault.error)
            if record:
                self._bury(record, fault.cause, fault.table)
        self._revisions += outcome.history
        self._registrar.ask(outcome.registrations)

    def decide(
        self, record: Input, now: datetime, introduce: Introduce, authority: Authority | None = None
    ) -> None:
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
        allowed = authority.allowed(observation, record.value or b"") if authority else observation
        if isinstance(allowed, Denial):
            self._deny(record, observation, allowed.cause, now)
            return
        observation = allowed
        outcome = self._ledger.decide(introduce(observation), now, partial(self._on_fault, record))
        self.add(outcome, record)
        if outcome.history:
            self._sent_at.append(record.sent_at)

    def heartbeat(self, now: datetime, next_offset: int, tables: int | None) -> None:
        beat = Heartbeat(partition=self._partition, at=now, next_offset=next_offset, tables=tables)
        self._put(self._topics.heartbeats, str(self._partition), beat.model_dump_json())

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
        room = self._room.of(self._topics.observations) - len(observation.source.encode())
        too_large = len(value) > room and len(zlib.compress(value)) > room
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

    def _deny(self, record: Input, observation: Observation, cause: str, now: datetime) -> None:
        """It may be true DDL, from a scanner that lacks the key. So its tables must not go on."""
        self._bury(record, cause)
        self._refuse(observation, cause)
        reason = (
            f"DDL for it was not judged, as no known secret had signed offset {record.offset} of "
            f"{self._topics.observations}[{self._partition}]. Look at its source, and resume"
        )
        changes = [event for event in observation.events if not getattr(event, "adopt", False)]
        observation = observation.but(events=changes)
        source, verdicts = (
            observation.source,
            map(self._ledger.verdict, tables_changed(observation)),
        )
        pauses = tuple(
            Command(kind="pause", table=verdict.table, actor="gatekeeper", reason=reason)
            for verdict in verdicts
            if verdict and verdict.source == source and not verdict.paused
        )
        if pauses:
            self.add(self._ledger.decide(Observation(source=source, events=pauses), now), record)

    def _is_ours(self, record: Input, observation: Observation, event: Event) -> bool:
        source = observation.source
        for table in foreign_tables(event, source):
            # Its state is here, whatever its id: DDL with an empty source makes such tables.
            if not ((known := self._ledger.verdict(table)) and known.source == source):
                cause = f"{clipped(table, 200)} is not of the source {clipped(source, 200)!r}"
                self._bury(record, cause, _table_of(event))
                return False
        return True

    def _refuse(self, observation: Observation, cause: str) -> None:
        if request := observation.request:
            self._reply(Reply(request=request, refusal=f"the request was not decided: {cause}"))

    def _reply(self, reply: Reply) -> None:
        """Keeps the tables that came last: whoever has seen their verdicts has seen them all."""
        topic, tables = self._topics.replies, list(reply.tables.items())
        if reply.refusal:
            reply = reply.but(refusal=clipped(reply.refusal, _MAX_CAUSE))
        while not self._put(topic, reply.request, reply.model_dump_json()):
            if not reply.tables:
                excuse = Reply(request=reply.request, refusal=f"the reply is too large for {topic}")
                self._put(topic, reply.request, excuse.model_dump_json())
                return
            kept = dict(tables[len(tables) - len(reply.tables) // 2 :])
            causes = {table: cause for table, cause in reply.causes.items() if table in kept}
            reply = reply.but(tables=kept, causes=causes, omitted=len(tables) - len(kept))

    def _put(self, topic: str, key: str, text: str | None) -> bool:
        """False if it does not fit. The broker would refuse the whole transaction, for ever."""
        if fits := len(key.encode()) + len((text or "").encode()) <= self._room.of(topic):
            self.outputs.append(Output(topic, key, text))
        return fits

    def _on_fault(self, record: Input, cause: str, event: Event, error: Exception) -> None:
        if not isinstance(error, InputError):
            log.error("could not decide", offset=record.offset, exc_info=error)
        self._bury(record, cause, _table_of(event))

    def _bury(self, record: Input, cause: str, table: TableId | None = None) -> None:
        letter = DeadLetter(
            topic=self._topics.observations,
            partition=self._partition,
            offset=record.offset,
            cause=clipped(cause, _MAX_CAUSE),
            table=table and TableId(clipped(table, _MAX_CAUSE)),
        )
        self._put(self._topics.dead_letters, letter.topic, letter.model_dump_json())
        metrics.DEAD_OBSERVATIONS.inc()
        log.warning("dead letter", **letter.model_dump(exclude={"version"}))
