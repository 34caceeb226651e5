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
from gatekeeper.worker.decider.authority import Authority, Denial
from gatekeeper.worker.decider.journal import Input, Journal
from gatekeeper.worker.decider.reconciling import Comparison, present_ids
from gatekeeper.worker.decider.resubmissions import Resubmissions
from gatekeeper.worker.decider.resuming import kept
from gatekeeper.worker.decider.room import Room
from gatekeeper.worker.decider.routing import foreign_tables, home


def recover(config: Config) -> Iterator[list[Rebuilt]]:
    """The tables of each partition that needed it, once its state is committed.

    It publishes no verdict, and leaves alone a partition whose state is sound. Safe to repeat.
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
            ):
                comparison = Comparison(journal, remains, ids)
                if comparison.flaw():
                    yield _Recovery(journal, remains, Authority(config)).run(rules, comparison)
        except KafkaException as error:
            raise Unavailable(
                f"cannot rebuild partition {number}: {error.args[0].str()}; stop the workers, and "
                "run this again"
            ) from error


class _Recovery:
    def __init__(self, journal: Journal, remains: Remains, authority: Authority) -> None:
        self._journal, self._authority = journal, authority
        topics, number = journal.topics, journal.partition
        last = {TableId(key_text(m)): m.value() for m in remains.read(topics.verdicts, number)}
        self._verdicts = {table: Verdict.read(table, text) for table, text in last.items() if text}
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

    def run(self, rules: Rulebook, comparison: Comparison) -> list[Rebuilt]:
        journal, start = self._journal, comparison.resume_at()
        progress = journal.progress.but(next_offset=start)
        if not self._told:
            self._require_whole_log()
        rebuilder = Rebuilder(rules, journal.records, self._verdicts, self._history, self._dialects)
        resubmissions = Resubmissions(journal.records)
        for record in kept(journal, start) if self._told else ():
            if observation := self._own(record):
                at, known = datetime.fromtimestamp(record.sent_at, UTC), self._was_decided
                sifted = resubmissions.sift(observation)
                if rebuilder.replay(sifted, at, decided=known(record, observation)):
                    progress = progress.but(next_offset=record.offset + 1, last=record.landmark)
        rebuilt = rebuilder.finish(trusted=journal.is_whole)
        resubmissions.close_past(self._told)
        # With no ids and no terms in its progress, a decider compares and judges every table.
        journal.commit([], progress.but(topics={}, rulebook=None))
        return rebuilt

    def _require_whole_log(self) -> None:
        """The worker can then decide it all again, and comes to the same holds."""
        journal, beat = self._journal, self._beat
        first = journal.inputs(journal.input_start(), 1)
        decided = first and beat and first[0].sent_at <= beat.at.timestamp()
        if journal.input_start() or not decided or not journal.is_whole:
            raise InputError(
                f"nothing is left that tells how the tables of partition {journal.partition} "
                "stood: the state, the verdicts, the history and the first observations are all "
                "lost. Restore a backup: see docs/recovery.md. To forget every hold and baseline "
                "instead, use a new namespace"
            )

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

    def _was_decided(self, record: Input, observation: Observation) -> bool:
        if observation.request in self._answered:
            return True
        if (beat := self._beat) and beat.next_offset is not None:
            return record.offset < beat.next_offset and record.sent_at <= beat.at.timestamp()
        return record.sent_at <= self._published_at
