"""Before a partition is decided: are its topics the ones that its state was committed with?

The ids in its progress say so at no cost. Where they differ, or there are none, the records are
compared. What the state can give is rebuilt, and a state that lacks something is refused.
"""

import time
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cached_property

from confluent_kafka import Message
from pydantic import ValidationError

from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.revisions import Revision, mark_unpublished, revisions
from gatekeeper.kafka.identity import TopicIds, differ, role
from gatekeeper.kafka.losses import HOW_TO_RECOVER, Remains
from gatekeeper.kafka.polling import key_text
from gatekeeper.kafka.topics import RECENT_BEATS, Topics
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.tables import TableId
from gatekeeper.policy.amendments import Amendment
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.worker.decider.batch import Batch
from gatekeeper.worker.decider.journal import Journal, Output
from gatekeeper.worker.decider.registrar import Registrar
from gatekeeper.worker.decider.resubmissions import Resubmissions
from gatekeeper.worker.decider.resuming import resume_at

_CONSEQUENCES = {
    "state": "it is a copy, and agrees with the verdicts",
    "verdicts": "they are published again from the state",
    "observations": "the watched topics are scanned again; send unanswered commands again",
    "history": "the revisions that it lacks cannot be rebuilt",
    "terms": "the first decider to start has put its own file in force, unless it is a copy",
    "ddl": "publish again any DDL that had no verdict yet",
    "judged": "the scanner publishes its marks again",
    "dead-letters": "the earlier letters that it lacks cannot be rebuilt",
}

log = get_logger(__name__)


class Comparison:
    """A partition's state beside the topics as they are now. It blocks, and changes nothing."""

    def __init__(self, journal: Journal, remains: Remains, ids: dict[str, str]) -> None:
        self._journal, self._remains, self._topics = journal, remains, journal.topics
        known = journal.progress.topics
        self.replaced = {name: differ(known[name], ids[name]) for name in ids if name in known}
        """By role, whether each topic is another one. Left out if the ids do not tell."""

    def flaw(self) -> str | None:
        """Why the state cannot be gone on from, in words that follow its name."""
        journal, topics = self._journal, self._topics
        if not journal.has_progress:
            trace = self._remains.trace_of_state(journal.partition)
            return trace and f"is lost, though {trace}"
        if not journal.is_whole:
            return "lacks its earlier records"
        witnesses = {topics.verdicts: self._shown}
        if self.replaced.get(role(topics.state), not self._shown):
            history = self._remains.read(topics.history, journal.partition)
            witnesses[topics.history] = _last_revisions(history)
        for topic, latest in witnesses.items():
            for table, last in latest.items():
                erased = last.forgotten and table not in self._stored
                if last.revision > self._stored.get(table, 0) and not erased:
                    return f"is older than {topic}, which has revision {last.revision} of {table}"
        return None

    def unpublished(self) -> list[TableId]:
        """The tables whose last verdict may not be in the topic."""
        if self.replaced.get(role(self._topics.verdicts)) or not self._stored:
            return list(self._stored)
        shown = {table: last.revision for table, last in self._shown.items()}
        return [table for table, last in self._stored.items() if last > shown.get(table, 0)]

    def resume_at(self) -> int:
        """The offset of the first observation that the state has not decided."""
        journal, topics = self._journal, self._topics
        commits = self._remains.read(topics.state, journal.partition, RECENT_BEATS)
        committed_at = max((m.timestamp()[1] / 1000 for m in commits), default=float("inf"))
        replaced = self.replaced.get(role(topics.observations))
        return resume_at(journal, replaced=replaced, committed_at=committed_at)

    @cached_property
    def _stored(self) -> dict[TableId, int]:
        return revisions(self._journal.records)

    @cached_property
    def _shown(self) -> dict[TableId, Revision]:
        return _last_revisions(self._remains.read(self._topics.verdicts, self._journal.partition))


class Reconciler:
    """Safe to share between threads."""

    def __init__(self, config: Config) -> None:
        self._config, self._topics, self._ids = config, Topics(config), TopicIds(config)

    def reconcile(self, journal: Journal, registrar: Registrar, terms: Amendment | None) -> None:
        """Commits what it mends. Raises `InputError` if the state is lost, or behind."""
        topics, progress, number = self._topics, journal.progress, journal.partition
        ids = present_ids(self._ids, topics)
        if ids and ids == progress.topics and progress.next_offset <= journal.input_end():
            return
        with closing(Remains(self._config)) as remains:
            comparison = Comparison(journal, remains, ids)
            if flaw := comparison.flaw():
                raise InputError(
                    f"{topics.state} {flaw} (partition {number}). To go on would make held shapes "
                    f"the baselines. {HOW_TO_RECOVER}"
                )
            tables, offset = comparison.unpublished(), comparison.resume_at()
        replaced = [name for name, is_new in comparison.replaced.items() if is_new]
        outputs = _republished(journal, registrar, terms.rulebook if terms else Rulebook(), tables)
        if role(topics.verdicts) in replaced and offset and not outputs:
            # A gate that read the old topic waits until it finds something in the new one.
            outputs = [Output(topics.verdicts, "", None)]
        resubmissions = Resubmissions(journal.records)
        if progress.tables is None and progress.next_offset:  # An earlier release noted no time.
            resubmissions.note(time.time_ns() // 10**6)
        if role(topics.ddl) in replaced:
            resubmissions.close_past()
        journal.commit(outputs, progress.but(topics=ids, next_offset=offset))
        for name in replaced if number == 0 else ():
            outcome = _CONSEQUENCES.get(name, "it fills again by itself")
            topic = f"{self._config.namespace}.{name}"
            log.warning("a topic was lost or made anew", topic=topic, consequence=outcome)
        if tables:
            fields = {"topic": topics.verdicts, "partition": number, "tables": len(tables)}
            log.warning("lost verdicts are published again", **fields)
        if offset != progress.next_offset:
            fields = {"topic": topics.observations, "partition": number, "offset": offset}
            log.warning(
                "the observations were replaced, and are read from another offset", **fields
            )


def present_ids(ids: TopicIds, topics: Topics) -> dict[str, str]:
    """By role, of the topics that have one. Raises `Unavailable` if any does not exist."""
    names = {*topics.internal, topics.ddl}
    found = ids.of(names)
    if gone := names - found.keys():
        raise Unavailable(f"there is no topic {', '.join(sorted(gone))}")
    return {role(topic): id_ for topic, id_ in sorted(found.items()) if id_}


def _last_revisions(messages: Iterable[Message]) -> dict[TableId, Revision]:
    latest = {}
    for message in messages:
        with suppress(ValidationError):
            latest[TableId(key_text(message))] = Revision.model_validate_json(
                message.value() or b"{}"
            )
    return latest


def _republished(
    journal: Journal, registrar: Registrar, rulebook: Rulebook, tables: list[TableId]
) -> list[Output]:
    """For one transaction, so that no reader finds only some of a partition's tables."""
    records, room = journal.records, journal.room
    for table in tables:
        mark_unpublished(records, table)
    ledger = Ledger(rulebook, records, registry=True, room=room.for_verdicts)
    suspended = [table for table in tables if table in records.section("suspended")]
    outcome = ledger.rejudge(tables, datetime.now(UTC))
    outcome.verdicts += filter(None, map(ledger.verdict, suspended))
    batch = Batch(ledger, registrar, room, journal.partition, journal.progress.partitions)
    batch.add(outcome)
    return batch.outputs
