"""Decides one partition's observations, a transaction at a time."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple, Protocol

from gatekeeper.config.sections import WorkerSettings
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.model.tables import TableId
from gatekeeper.policy.amendments import Amendment, Edit, told
from gatekeeper.policy.rulebook import Rulebook, digest
from gatekeeper.worker import metrics
from gatekeeper.worker.decider.authority import Authority
from gatekeeper.worker.decider.batch import Batch, Introduce, log_fault
from gatekeeper.worker.decider.inbox import Inbox
from gatekeeper.worker.decider.journal import Journal
from gatekeeper.worker.decider.registrar import Registrar

HEARTBEAT_INTERVAL = 5.0
CHORE_INTERVAL = 1.0
"""Seconds between looks at the timeouts, and at what a registry outage left over."""

BATCH_SECONDS = 0.1
"""A backlog is committed this often: seldom enough to be cheap, often enough to be prompt."""

SWEEP_INTERVAL = 60.0
"""Seconds between looks for the tables that have long been gone."""

MAX_TABLES_A_CHORE = 100


class Clock(NamedTuple):
    now: Callable[[], datetime]
    monotonic: Callable[[], float]


SYSTEM_CLOCK = Clock(lambda: datetime.now(UTC), time.monotonic)


class TermsInForce(Protocol):
    current: Amendment | None

    def edits(self, since: int) -> list[Edit]:
        """Those of the amendments after this number."""


class PartitionDecider:
    """Lives as long as its journal: after any exception, both are spent."""

    def __init__(
        self,
        journal: Journal,
        inbox: Inbox,
        registrar: Registrar,
        terms: TermsInForce,
        settings: WorkerSettings,
        clock: Clock = SYSTEM_CLOCK,
        introduce: Introduce = lambda observation: observation,
        authority: Authority | None = None,
    ) -> None:
        self._journal, self._inbox, self._registrar, self._clock = journal, inbox, registrar, clock
        self._terms, self._settings, self._introduce = terms, settings, introduce
        self._authority = authority
        room = journal.room.for_verdicts
        self._ledger = Ledger(Rulebook(), journal.records, registry=True, room=room)
        self._reopened = False
        self._amendment, self._rules = 0, journal.progress.rulebook
        self._stale: list[TableId] = []
        """The tables that were last judged by other terms."""
        self._edits: list[Edit] = []
        self._last = journal.progress.last
        self._take_up_terms()
        self._next_chores = self._next_heartbeat = self._next_sweep = clock.monotonic()
        self._stagger = CHORE_INTERVAL * journal.partition / journal.progress.partitions
        """Partitions start together. A pause would wait behind all their heartbeats at once."""

    def turn(self) -> None:
        """Waits for work, for a second at most, then does it and commits what came of it."""
        journal, clock = self._journal, self._clock
        batch = Batch(
            self._ledger,
            self._registrar,
            journal.room,
            journal.partition,
            journal.progress.partitions,
        )
        if not self._reopened:
            batch.add(self._ledger.reopen(clock.now()))
            self._reopened = True
        offset = self._decide(batch, 0 if self._stale else self._next_chores - clock.monotonic())
        now = clock.now()
        for answer in self._registrar.answers():
            batch.add(self._ledger.hear(answer, now))
        if self._stale:
            edits = partial(told, self._edits)
            batch.add(self._ledger.rejudge(self._stale[-MAX_TABLES_A_CHORE:], now, edits))
            del self._stale[-MAX_TABLES_A_CHORE:]
        # Chores wait for a lull, but no longer than a heartbeat does.
        beat = clock.monotonic() >= self._next_heartbeat
        lull = offset == journal.progress.next_offset and clock.monotonic() >= self._next_chores
        if beat or lull:
            self._do_chores(batch, offset, now)
        if beat:
            batch.heartbeat(now, offset, journal.progress.tables)
            self._next_heartbeat = clock.monotonic() + HEARTBEAT_INTERVAL
        judged_by = {"rulebook": self._rules, "amendment": self._amendment}
        progress = journal.progress.but(**{"rulebook": None} if self._stale else judged_by)
        if batch.forwards:
            journal.forward(batch.forwards)
        journal.commit(batch.outputs, progress.but(next_offset=offset, last=self._last))
        batch.committed(clock.now())

    def troubled(self) -> dict[TableId, str]:
        return self._ledger.troubled()

    def _take_up_terms(self) -> None:
        current = self._terms.current
        if current is None or current.number == self._amendment:
            return
        self._ledger.amend(current.rulebook)
        self._edits = self._terms.edits(since=self._journal.progress.amendment)
        if (rules := digest(current.rulebook)) != self._rules:
            self._stale = self._ledger.tables()
        self._amendment, self._rules = current.number, rules

    def _decide(self, batch: Batch, patience: float) -> int:
        """Decides what has arrived, and returns the offset that is next."""
        offset, records = self._inbox.take(self._journal, patience)
        self._take_up_terms()
        deadline = self._clock.monotonic() + BATCH_SECONDS
        for record in records:
            batch.decide(record, self._clock.now(), self._introduce, self._authority)
            offset, self._last = record.offset + 1, record.landmark
            if self._clock.monotonic() >= deadline:
                break
        return offset

    def _do_chores(self, batch: Batch, offset: int, now: datetime) -> None:
        lag = self._inbox.lag(self._journal, offset)
        metrics.DECIDER_LAG.labels(self._journal.partition).set(lag)
        if not lag:  # In a backlog, what they wait for may be waiting too.
            renamed = now - timedelta(seconds=self._settings.rename_timeout)
            batch.add(self._ledger.expire(renamed, now, log_fault))
            shown = now - timedelta(seconds=self._settings.statement_timeout)
            batch.add(self._ledger.stop_awaiting_statements(shown, now))
            self._sweep(batch, now)
        batch.add(self._ledger.retry_registry(MAX_TABLES_A_CHORE, self._registrar.asked, now))
        self._next_chores = self._clock.monotonic() + CHORE_INTERVAL - self._stagger
        self._stagger = 0

    def _sweep(self, batch: Batch, now: datetime) -> None:
        if self._clock.monotonic() < self._next_sweep:
            return
        period = self._settings.forget_after
        swept = self._ledger.retire(now - timedelta(seconds=period), now, MAX_TABLES_A_CHORE)
        batch.add(swept)
        if not (swept.verdicts or swept.erased):
            self._next_sweep = self._clock.monotonic() + min(period, SWEEP_INTERVAL)
