"""Rebuilds a state topic that is lost, or is older than the verdicts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime

from confluent_kafka import KafkaException
from pydantic import ValidationError

from gatekeeper.cdc.submitted import SubmittedDdl
from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.rebuilding import Rebuilder, Rebuilt
from gatekeeper.kafka.identity import TopicIds
from gatekeeper.kafka.losses import Remains
from gatekeeper.kafka.polling import key_text
from gatekeeper.kafka.terms import TermsLog
from gatekeeper.kafka.topics import ensure_topics
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.events import Observation
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.registry.connect import open_registry
from gatekeeper.registry.subjects import Subjects
from gatekeeper.worker.decider.authority import Authority, Denial
from gatekeeper.worker.decider.journal import Input, Journal
from gatekeeper.worker.decider.reconciling import Comparison, present_ids
from gatekeeper.worker.decider.registrar import Register
from gatekeeper.worker.decider.resubmissions import Resubmissions
from gatekeeper.worker.decider.resuming import kept
from gatekeeper.worker.decider.room import Room
from gatekeeper.worker.decider.routing import foreign_tables, home

CLOCK_SKEW = 1.0
"""Seconds by which an observation may be stamped later than its verdict."""


def recover(config: Config, *, partial: bool = False) -> Iterator[list[Rebuilt]]:
    """The tables of each partition that needed it, once its state is committed.

    It publishes no verdict, and leaves alone a partition whose state is sound. Safe to repeat.
    Unless `partial`, it raises `InputError` where some tables may have left no trace.
    """
    partitions = ensure_topics(config)
    with closing(TermsLog(config)) as terms:
        rules = terms.current.rulebook if terms.current else rulebook(config)
    room = Room.asked(config)
    ids = present_ids(TopicIds(config), room.topics)
    for number in range(partitions):
        try:
            with (
                Journal(config, number, partitions, room) as journal,
                closing(Remains(config)) as remains,
                open_registry(config) as registry,
            ):
                comparison = Comparison(journal, remains, ids)
                if comparison.flaw():
                    recovery = _Recovery(journal, remains, Authority(config))
                    register = Subjects(registry, config.namespace).register
                    yield recovery.run(rules, comparison.resume_at(), register, partial=partial)
        except KafkaException as error:
            raise Unavailable(
                f"cannot rebuild partition {number}: {error.args[0].str()}; stop the workers, and "
                "run this again"
            ) from error


class _Recovery:
    def __init__(self, journal: Journal, remains: Remains, authority: Authority) -> None:
        self._journal, self._remains, self._authority = journal, remains, authority
        topics, number = journal.topics, journal.partition
        last = {TableId(key_text(m)): m for m in remains.read(topics.verdicts, number)}
        self._verdicts = {t: Verdict.read(t, text) for t, m in last.items() if (text := m.value())}
        self._history: defaultdict[TableId, list[HistoryEntry]] = defaultdict(list)
        for message in remains.read(topics.history, number):
            table = TableId(key_text(message))
            if (entry := HistoryEntry.read(table, message.value() or b"")).readable:
                self._history[table].append(entry)
        self._answered = {key_text(message) for message in remains.read(topics.replies, number)}
        self._dialects: dict[str, Dialect] = {}
        for message in remains.read(topics.ddl, 0):
            with suppress(ValidationError):
                sent = SubmittedDdl.model_validate_json(message.value() or b"")
                self._dialects[sent.source] = sent.dialect
        self._beat = next(reversed(remains.heartbeats(number)), None)
        self._told = [*self._verdicts.values(), *(each[-1] for each in self._history.values())]
        self._published_at = max((each.at.timestamp() for each in self._told if each.at), default=0)
        # A verdict that only adds knowledge has the time of its revision.
        written = (message.timestamp()[1] / 1000 for message in last.values())
        self._written_at = max([self._published_at, *written])

    def run(
        self, rules: Rulebook, start: int, register: Register, *, partial: bool
    ) -> list[Rebuilt]:
        journal = self._journal
        if self._beat:  # What expired after it was decided is not to be reported as lost.
            start = max(start, min(self._beat.next_offset or 0, journal.input_start()))
        progress = journal.progress.but(next_offset=start)
        rebuilder = Rebuilder(
            rules, journal.records, self._verdicts, self._history, self._dialects, register
        )
        resubmissions = Resubmissions(journal.records)
        for record in kept(journal, start):
            if observation := self._own(record):
                at, known = datetime.fromtimestamp(record.sent_at, UTC), self._was_decided
                sifted = resubmissions.sift(observation)
                if rebuilder.replay(sifted, at, decided=known(record, observation)):
                    progress = progress.but(next_offset=record.offset + 1, last=record.landmark)
        rebuilt = rebuilder.finish(trusted=journal.is_whole)
        if not partial:
            self._require_every_table(len(rebuilt))
        resubmissions.close_past(self._told)
        # With no ids and no terms in its progress, a decider compares and judges every table.
        journal.commit([], progress.but(topics={}, rulebook=None))
        return rebuilt

    def _require_every_table(self, live: int) -> None:
        """One that is left out would have its next shape for its baseline, even a held one.

        The history brings back erased tables too, so forgotten ones count only if nothing was cut.
        """
        had = self._beat.tables if self._beat else None
        if self._verdicts or (had is not None and live >= had):
            return
        found = len(self._journal.records.section("table"))
        if found >= (had or 0) and (self._has_whole_history() or self._has_whole_log()):
            return
        raise InputError(
            f"some tables of partition {self._journal.partition} may have left no trace: the state "
            "and the verdicts are lost, and neither the history nor the observations go back to "
            "the start. Restore a backup: see docs/recovery.md. To forget those tables' holds and "
            "baselines instead, run gatekeeper recover --partial"
        )

    def _has_whole_history(self) -> bool:
        cut = self._remains.start(self._journal.topics.history, self._journal.partition)
        return not cut and {entries[0].revision for entries in self._history.values()} == {1}

    def _has_whole_log(self) -> bool:
        journal, beat = self._journal, self._beat
        first = journal.inputs(journal.input_start(), 1)
        decided = first and beat and first[0].sent_at <= beat.at.timestamp()
        return bool(decided) and journal.is_whole and not journal.input_start()

    def _own(self, record: Input) -> Observation | None:
        """None of what a decider would have buried, or passed on."""
        try:
            observation = Observation.model_validate_json(record.value or b"")
        except ValidationError:
            return None
        source, journal = observation.source, self._journal
        if home(source, journal.progress.partitions) != journal.partition:
            return None
        events = [event for event in observation.events if not foreign_tables(event, source)]
        allowed = self._authority.allowed(observation.but(events=events), record.value or b"")
        return None if isinstance(allowed, Denial) else allowed

    def _was_decided(self, record: Input, observation: Observation) -> bool | None:
        """None if only a verdict can tell.

        With no verdict left, all count as decided: a worker that decided them again would publish
        each table's first `resume` long before its hold, and readers would go by it.
        """
        if not self._told or observation.request in self._answered:
            return True
        if (beat := self._beat) and beat.next_offset is not None:
            known = record.offset < beat.next_offset and record.sent_at <= beat.at.timestamp()
        else:
            known = record.sent_at <= self._published_at
        # What was scanned again since the loss agrees with the verdicts too, and has news among it.
        return known or (None if record.sent_at <= self._written_at + CLOCK_SKEW else False)
