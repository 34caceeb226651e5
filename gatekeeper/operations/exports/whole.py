"""Exports every table of a pattern. Those that the gate holds are waited for last."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from itertools import islice

from gatekeeper.databases.session import NoSuchTable
from gatekeeper.export.baseline import as_baseline, recorded_shape
from gatekeeper.export.clearance import Clearance
from gatekeeper.export.definition import Definition
from gatekeeper.export.family import manifest_of, relation_of
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.options import Options
from gatekeeper.export.progress import Committed, Planned, Progress, Resumed, Waiting, Warned
from gatekeeper.export.run import run
from gatekeeper.export.source import Connections, Source
from gatekeeper.export.table.documents import rest_after
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import GatekeeperError, Held
from gatekeeper.model.events import Observation, Sighting
from gatekeeper.model.findings import Finding
from gatekeeper.model.tables import TableId
from gatekeeper.operations.adoption import BATCH_TABLES, as_probed
from gatekeeper.operations.exports.tables import Database, Isolation, Member, gone

JUDGING_SECONDS = 10.0
"""For which the worker may stay silent about new tables and shapes, before they are passed over."""
PROBE_SECONDS = 1.0
_POLL_SECONDS = 0.05


class State(StrEnum):
    EXPORTED = "exported"
    GONE = "gone"
    HELD = "held"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    """How one table ended."""

    export: Definition
    state: State
    status: int = 0
    """The exit status that it alone would give."""
    note: str | None = None
    reason: str | None = None
    rows: int = 0
    manifest: Manifest | None = None
    findings: tuple[Finding, ...] = ()


@dataclass
class _Attempt:
    """What one table's runs have told so far."""

    rows: int = 0
    begun: bool = False
    waiting: Waiting | None = None
    stopped: bool = False
    """Whether the gate closed on its latest run."""
    rested_at: float = 0
    """When a table that is held at a document is to be read again, in case that was mended."""
    found: dict[str | None, Finding] = field(default_factory=dict)
    """The run's own findings, by column."""


@dataclass
class WholeRun:
    database: Database
    gate: Gate
    options: Options
    on_progress: Callable[[Definition, Progress], object]
    outcomes: dict[TableId, Outcome] = field(default_factory=dict)
    """Of the tables that have ended so far, so that an interrupted run can tell of them too."""
    _attempts: dict[TableId, _Attempt] = field(default_factory=dict)

    def run(self) -> None:
        self._export(list(self.database.family.members))
        deadline = None if self.options.timeout is None else time.monotonic() + self.options.timeout
        while self.options.wait and (held := self._held()):
            left = PROBE_SECONDS if deadline is None else deadline - time.monotonic()
            if left <= 0:
                return
            time.sleep(min(left, PROBE_SECONDS))
            if cleared := [table for table in held if self._is_clear(table)]:
                self._go_on_with(cleared)

    def report_gone(self) -> None:
        """It only reads: what was exported of them stays."""
        for export, manifest in gone(self.database.family, self.gate):
            self.outcomes[export.table] = _gone(export, manifest)

    @property
    def _in_one_state(self) -> bool:
        return self.database.family.pattern.settings.snapshot

    def _go_on_with(self, cleared: Sequence[TableId]) -> None:
        family = self.database.family
        if self._in_one_state and len(family.members) > 1:
            news = "a held table may go on, so every table is read again, in a new snapshot"
            self.on_progress(family.pattern, Warned(news))
            cleared = list(family.members)
        self._export(cleared)

    def _export(self, tables: Sequence[TableId]) -> None:
        members = self._judged(self._described(tables))
        isolation = Isolation()

        def export(member: Member, connections: Connections) -> None:
            result = isolation.attempt(partial(self._run, member, connections))
            self._ended(member.export, member.note, result)

        small = {m.export.table: m for m in members if self._goes_beside_others(m)}
        self.database.side_by_side(list(small.values()), export)
        with self._state_of(members):
            for member in members:
                if member.export.table not in small:
                    export(member, self.database.source.connections)

    def _goes_beside_others(self, member: Member) -> bool:
        """Tables of one warehouse or catalog do not: they would race to make what they share."""
        settings = member.export.settings
        if settings.parallel > 1 and not settings.snapshot and not settings.format.is_table:
            with suppress(GatekeeperError):  # Its run will tell of that.
                return self.database.is_small(member)
        return False

    def _described(self, tables: Sequence[TableId]) -> list[Member]:
        """The gate gets the baselines of new tables together, as one by one would take long."""
        members: list[Member] = []
        baselines: list[Sighting] = []
        isolation = Isolation()

        def describe(table: TableId) -> None:
            member = self.database.member(table, full_refresh=self.options.full_refresh)
            if adopts and not self.gate.verdict(table):
                baselines.append(self._baseline(member))
            members.append(member)

        source = self.database.family.pattern.table.partition(".")[0]
        # A mistyped source must not become one of its own, which no DDL would ever pause.
        known = (table.startswith(f"{source}.") for table in self.gate.store.tables())
        adopts = not self.gate.config.kafka or any(known)
        for table in tables:
            if error := isolation.attempt(partial(describe, table)):
                self._ended(self.database.family.members[table], None, error)
        waiting = iter(baselines)
        while batch := tuple(islice(waiting, BATCH_TABLES)):
            self.gate.store.send(Observation(source=source, events=batch))
        _until_none(lambda table: not self.gate.verdict(table), [b.table for b in baselines])
        return members

    def _baseline(self, member: Member) -> Sighting:
        """What the destination has recorded, as in a new pod; otherwise the present shape."""
        export, shape = member.export, member.shape
        if (manifest := manifest_of(export)) and manifest.table == export.table:
            with self.database.source.connections.session() as session:
                schema = session.schema(export.columns(shape))
            if recorded := recorded_shape(manifest, shape, schema):
                (sighting,) = as_baseline(export, recorded, member.dialect).events
                assert isinstance(sighting, Sighting)
                return sighting
        return as_probed(export.table, shape, member.dialect, member.read_at)

    def _judged(self, members: Sequence[Member]) -> list[Member]:
        """A worker is given its time for all new shapes at once, and before any lock is taken."""
        by_table = {member.export.table: member for member in members}

        def is_unjudged(table: TableId) -> bool:
            member = by_table[table]
            answer = self.gate.check(
                table, member.shape, dialect=member.dialect, read_at=member.read_at
            )
            waits[table] = Waiting(answer.reason, answer.verdict)
            return bool(answer.verdict) and answer.judging

        waits: dict[TableId, Waiting] = {}
        for table in _until_none(is_unjudged, by_table if self.gate.config.kafka else ()):
            member = by_table.pop(table)
            self._hear(member.export, waits[table])
            self._ended(member.export, member.note, Held(waits[table].reason))
        return list(by_table.values())

    def _state_of(self, members: Sequence[Member]) -> AbstractContextManager[None]:
        if not (self._in_one_state and members):
            return nullcontext()
        return self.database.source.connections.snapshot([relation_of(m.export) for m in members])

    def _run(self, member: Member, connections: Connections) -> Manifest:
        attempt = self._attempts.setdefault(member.export.table, _Attempt())
        if attempt.waiting and not attempt.waiting.at_document:
            self._hear(member.export, Resumed())
        # DDL queues behind a snapshot. `wait=False` would give a worker ten seconds, and this one.
        resume = self.options.resume or attempt.begun
        options = replace(self.options, resume=resume, wait=self._in_one_state, timeout=0)
        tell = partial(self._hear, member.export)
        began, attempt.stopped = time.monotonic(), False
        try:
            return run(member.export, self.gate, options, tell, connections)
        finally:
            attempt.rested_at = time.monotonic() + rest_after(time.monotonic() - began)
            if attempt.waiting and not attempt.stopped:  # Only now is the document known to pass.
                self._hear(member.export, Resumed())

    def _hear(self, export: Definition, event: Progress) -> None:
        attempt = self._attempts.setdefault(export.table, _Attempt())
        attempt.stopped |= isinstance(event, Waiting)
        match event:
            case Planned(rows=rows) | Committed(rows=rows):
                attempt.rows, attempt.begun = rows, True
            case Warned(finding=Finding() as finding):
                attempt.found[finding.column] = finding
            case Waiting() if event == attempt.waiting:
                return
            case Waiting() | Resumed():
                attempt.waiting = event if isinstance(event, Waiting) else None
        self.on_progress(export, event)

    def _ended(
        self, export: Definition, note: str | None, result: Manifest | GatekeeperError
    ) -> None:
        attempt = self._attempts.setdefault(export.table, _Attempt())
        if isinstance(result, Manifest):
            outcome = Outcome(export, State.EXPORTED, note=note, rows=attempt.rows, manifest=result)
        elif isinstance(result, NoSuchTable) and self._has_left(export):
            outcome = _gone(export, None)
        else:
            state = State.HELD if isinstance(result, Held) else State.FAILED
            verdict = attempt.waiting.verdict if attempt.waiting else None
            outcome = Outcome(export, state, result.exit_status, note, str(result))
            outcome = replace(outcome, findings=verdict.findings if verdict else ())
        findings = (*outcome.findings, *attempt.found.values())
        self.outcomes[export.table] = replace(outcome, findings=findings)

    def _has_left(self, export: Definition) -> bool:
        """The table that is missing may also be a destination's."""
        with suppress(GatekeeperError), self.database.source.connections.session() as session:
            return relation_of(export) not in session.tables()
        return False

    def _held(self) -> list[TableId]:
        """By the gate. Any other hold ends only with another command line."""
        held = (table for table, outcome in self.outcomes.items() if outcome.state is State.HELD)
        return [table for table in held if self._attempts[table].waiting]

    def _is_clear(self, table: TableId) -> bool:
        """It probes, because with local state nothing else would show a revert."""
        export, attempt = self.outcomes[table].export, self._attempts[table]
        if (waiting := attempt.waiting) and waiting.at_document:
            answered = waiting.verdict != self.gate.verdict(table)
            return answered or time.monotonic() >= attempt.rested_at
        source = Source(export, self.database.source.connections)
        tell = partial(self._hear, export)
        try:
            Clearance(export, source, self.gate, None, Options(timeout=0), tell).admitted()
        except GatekeeperError as error:
            self._ended(export, self.outcomes[table].note, error)
            return False
        return True


def _gone(export: Definition, manifest: Manifest | None) -> Outcome:
    note = "the database no longer has it; what was exported is kept"
    return Outcome(export, State.GONE, note=note, manifest=manifest)


def _until_none(is_pending: Callable[[TableId], bool], tables: Iterable[TableId]) -> list[TableId]:
    """Waits for as long as their number keeps falling, and returns those that are left."""
    left, deadline = list(tables), 0.0
    count = len(left) + 1
    while left := list(filter(is_pending, left)):
        if len(left) < count:
            count, deadline = len(left), time.monotonic() + JUDGING_SECONDS
        if time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)
    return left
