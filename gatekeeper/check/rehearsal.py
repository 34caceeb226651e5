"""Judges a change before it is made, by rehearsing it on a ledger of its own."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from glob import escape
from itertools import count
from typing import NamedTuple, Self, TypeAlias

from gatekeeper.check.approving import Drafter, Judged, concluded, is_lost
from gatekeeper.check.creations import Creations
from gatekeeper.check.live import (
    as_spoiled,
    in_service,
    stages,
    unspent,
    with_routed_relays,
    without_statements,
)
from gatekeeper.check.placing import infer_scopes
from gatekeeper.check.report import CheckReport, Place, PlacedFinding, TableReport
from gatekeeper.check.scope import Scope, SqlText, reachable
from gatekeeper.check.trail import Trail
from gatekeeper.ddl.catalog.change import ScriptError
from gatekeeper.ddl.fold import Step
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.ledger.tables import Outcome
from gatekeeper.model.approvals import Approval
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Command, Dropped, Observation, Script, Sighting, TableEvent
from gatekeeper.model.findings import Rule, Severity
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.policy.rulebook import Rulebook


class Recorded(NamedTuple):
    """What a file of Kafka records holds at one line."""

    name: str
    line: int | None
    observation: Observation


Input: TypeAlias = SqlText | Recorded

_Step: TypeAlias = tuple[Place, list[TableId], Outcome]
"""A statement or record, the tables that it touched, and what came of it."""
_Revision: TypeAlias = tuple[HistoryEntry, Place]

_NOWHERE: Place = None, None

_NO_DDL = (
    "No DDL is watched for this table, so the worker sees a rename as a drop and an add, "
    "and no default that is dropped again."
)


def check(
    rulebook: Rulebook,
    old: Sequence[Input],
    new: Sequence[Input],
    dialect: Dialect,
    *,
    live: Sequence[Verdict] = (),
    source: str | None = None,
    database: str | None = None,
    schema: str | None = None,
) -> CheckReport:
    """The verdicts that `new` would get after `old`, or on top of the `live` verdicts.

    What `old` broke is history, and is taken as accepted. Each shard of a family is judged by
    itself. Raises InputError for SQL that cannot be parsed, and where the source or database is
    needed to tell which table is meant.
    """
    scripts = [each for each in (*old, *new) if isinstance(each, SqlText)]
    recorded = any(isinstance(each, Recorded) for each in (*old, *new))
    sources = {v.table: v.source for v in in_service(live)} | recorded_tables([*old, *new])
    scopes = infer_scopes(scripts, dialect, rulebook, sources, Scope(source, database, schema))
    drafter = Drafter([each.name for each in new], rulebook.defaults.today)
    reached = [live] * len(scopes) if recorded else reachable(live, scripts, scopes)
    judged: dict[str, Judged] = {}
    for scope, live_here in zip(scopes, reached, strict=True):
        book = with_routed_relays(scope.narrowed(rulebook), live_here)
        rehearsal = Rehearsal(book, dialect, scope)
        rehearsal.adopt(live_here)
        for each in old:
            rehearsal.recall(each)
        for result in rehearsal.judge(new, drafter, every_table=not live):
            table = result.report.table
            whole = table in sources or table in rulebook.consumers or not scripts
            entry = _as_entry(table if whole else scope.widened(table, dialect))
            # Other shards' rehearsals see a recorded table too, and leave it alone.
            if table.startswith(f"{scope}.") or entry not in judged:
                judged[entry] = result
    return concluded(judged, drafter, sources, rulebook)


def recorded_tables(inputs: Sequence[Input]) -> dict[TableId, str]:
    """The tables of the records, each with its source, which the SQL beside them may be for.

    Records that carry only DDL, as Canal's do, name their tables once it is folded.
    """
    if not any(isinstance(each, SqlText) for each in inputs):
        return {}
    ledger, sources = Ledger(Rulebook()), {}
    for each in inputs:
        if isinstance(each, Recorded):
            # The rehearsal itself reports what cannot be read, with its place.
            with suppress(InputError):
                history = ledger.decide(each.observation).history
                sources.update({entry.table: entry.source for entry in history})
    return sources


class _WithDrafts(Rulebook):
    """Among `approvals`, each of 2,000 tables' drafts would be matched against every table."""

    drafts: dict[TableId, list[Approval]]

    def terms(self, table: TableId, topics: Iterable[str] = (), *, whole: bool = True) -> Terms:
        terms = super().terms(table, topics, whole=whole)
        return terms.but(approvals=(*terms.approvals, *self.drafts.get(table, ())))


class Rehearsal:
    def __init__(
        self, rulebook: Rulebook, dialect: Dialect, scope: Scope, *, partitions_apart: bool = False
    ) -> None:
        self._records, self._partitions_apart = StateRecords(), partitions_apart
        # The past spends no approval: nothing here tells which of them it really used.
        self._in_force = _showing_the_level(rulebook).but(approvals=())
        self.ledger = Ledger(self._in_force, self._records)
        self.unreadable: list[str] = []
        """Each statement that could not be parsed, with its place. Its table is unknown."""
        self._rulebook, self._dialect, self._scope = rulebook, dialect, scope
        self._numbers = count()
        self._sift: Callable[[Step], Step] = lambda step: step
        self._live: dict[TableId, Verdict] = {}
        self._trails: defaultdict[TableId, Trail] = defaultdict(Trail)
        self._touched: dict[TableId, Place] = {}
        self._departed: dict[TableId, Place] = {}
        self._unwatched: defaultdict[TableId, list[tuple[str, int, TableEvent]]] = defaultdict(list)
        """What the SQL did to each live table whose statements the worker does not get."""

    def adopt(self, live: Iterable[Verdict]) -> None:
        """Brings each table to where it stands, with its hold, so that a revert shows as one."""
        for verdict in live:
            self._live[verdict.table] = verdict
            for age, stage in enumerate(stages(verdict, self._rulebook.terms(verdict.table))):
                sighting = Sighting(
                    table=verdict.table,
                    position=self._position("live", -2, age),
                    route=Route.SQL,
                    shape=stage.shape,
                    renames=stage.renames,
                    dialect=self._dialect,
                )
                events = sighting, *self._rows(verdict, sighting)
                outcome = self.ledger.decide(Observation(source=verdict.source, events=events))
                for entry in outcome.history if stage.accepted else ():
                    self._accept(entry)
            if verdict.columns is None and verdict.baseline is not None:
                gone = Dropped(table=verdict.table, position=self._position("live", -1))
                self.ledger.decide(Observation(source=verdict.source, events=(gone,)))
            if adopted := self.ledger.verdict(verdict.table):
                self._trails[verdict.table].recall(adopted, _NOWHERE)

    def recall(self, given: Input) -> None:
        """Takes the input as history."""
        self._recall(self._revisions(self._steps(given)))

    def judge(
        self, inputs: Sequence[Input], drafter: Drafter, *, every_table: bool
    ) -> list[Judged]:
        """With `every_table`, those that the inputs leave alone are held to their contracts too."""
        self._recall(self._last_revisions())
        approvals = list(unspent(self._rulebook.approvals, list(self._live.values())))
        trial, revisions, on_the_way = self._tried(inputs, approvals)
        changed, pauses = set(), False
        for entry, place in revisions:
            self._trails[entry.table].note(entry, place)
            changed.add(entry.table)
            pauses |= entry.paused
        drafts, best = self._drafted(inputs, approvals, drafter) if pauses else ({}, trial)

        results = []
        for table in dict.fromkeys([*trial._touched, *(trial.ledger.tables() * every_table)]):
            verdict = trial._verdict(table)
            # One that was dropped before is history. One that was lost hides what is done to it.
            concerned = table in changed or (
                verdict and is_lost(verdict) and table in trial._touched
            )
            if verdict and (concerned or verdict.columns is not None):
                trail, terms = self._trails[table], self._rulebook.terms(table)
                findings = trail.findings(verdict, trial._touched.get(table, _NOWHERE))
                report = TableReport.of(verdict, findings, terms, trail.approved)
                if not report.paused:
                    report = report.but(on_the_way=on_the_way.get(table, ()))
                at_best, spent = best._verdict(table) or verdict, self._spent(verdict)
                stated = Judged.of(report, drafts.get(table, ()), at_best, terms, spent)
                results.append(trial._as_the_worker_sees(stated, drafter))
        return results

    def _tried(
        self, inputs: Sequence[Input], approvals: Sequence[Approval]
    ) -> tuple[Self, list[_Revision], dict[TableId, list[PlacedFinding]]]:
        """The run that counts, and for what the worker would hold each table that is being made.

        Where a creation ends is known only afterwards, so a first run judges every statement.
        """
        deployed = {each.name for each in inputs if isinstance(each, SqlText) and each.unchanged}
        creations, trial = Creations(self.ledger.tables(), deployed), self._fork(approvals)
        trial._sift = creations.watch
        revisions = list(trial._perform(inputs))
        if self.unreadable:
            raise InputError("\n".join(self.unreadable))
        if not creations.take_several_steps:
            return trial, revisions, {}
        trails: defaultdict[TableId, Trail] = defaultdict(Trail)
        for entry, place in revisions:
            trails[entry.table].note(entry, place)
        held = {
            table: [each for each in trails[table].findings(last, _NOWHERE) if each.breaking]
            for table in creations.new
            if (last := trial.ledger.verdict(table)) and last.paused
        }
        self._sift = creations.sift
        trial = self._fork(approvals)
        return trial, list(trial._perform(inputs)), held

    def _as_the_worker_sees(self, stated: Judged, drafter: Drafter) -> Judged:
        """Judges a table whose DDL is not watched again, without what only statements show.

        The drafts keep the renames too. A check with no `--live` asks for those, and so does a
        worker that has had no statement for the table only because none was run yet.
        """
        done = self._unwatched.get(table := stated.report.table, [])
        events = [event for _, _, event in done]
        if not done or (unstated := without_statements(events, self._live[table])) == events:
            return stated
        live, seen = self._live[table], []
        for number, ((name, line, _), event) in enumerate(zip(done, unstated, strict=True)):
            shown = event.but(position=self._position(name, number))
            seen.append(Recorded(name, line, Observation(source=live.source, events=(shown,))))
        again = Rehearsal(self._rulebook, self._dialect, self._scope)
        again.adopt([live])
        judged = again.judge(seen, drafter, every_table=False)
        report, drafts = next((each for each in judged if each.report.table == table), stated)
        if report.paused:
            report = report.but(advice=(_NO_DDL, *report.advice))
        return Judged(report, tuple(dict.fromkeys((*drafts, *stated.drafts))) if drafts else ())

    def _drafted(
        self, inputs: Sequence[Input], approvals: Sequence[Approval], drafter: Drafter
    ) -> tuple[dict[TableId, list[Approval]], Self]:
        """Approves each step as it is held, until a whole run needs nothing more.

        One run is not enough, since an early step may spend what was drafted for a later one.
        """
        drafts: dict[TableId, list[Approval]] = {}
        while True:
            trial = self._fork(approvals)
            trial._in_force = book = _WithDrafts(**dict(trial._in_force), drafts=drafts)
            trial.ledger.amend(book)
            drafts = book.drafts
            complete = True
            for entry, _ in trial._perform(inputs):
                verdict = trial.ledger.verdict(table := entry.table) or entry
                terms = trial._in_force.terms(table)
                if more := drafter.drafts(verdict, terms, self._spent(verdict)):
                    drafts[table], complete = [*drafts.get(table, ()), *more], False
                    trial.ledger.rejudge([table])
            if complete:
                return drafts, trial

    def _fork(self, approvals: Sequence[Approval]) -> Self:
        """Goes on from here with these approvals, and leaves this one as it is."""
        fork = copy(self)
        fork._in_force = self._in_force.but(approvals=approvals)
        fork._records = deepcopy(self._records)
        fork.ledger = Ledger(fork._in_force, fork._records)
        fork._touched, fork._departed, fork._unwatched = {}, {}, defaultdict(list)
        return fork

    def _verdict(self, table: TableId) -> Verdict | None:
        verdict, live = self.ledger.verdict(table), self._live.get(table)
        return as_spoiled(verdict, live) if verdict and live else verdict

    def _spent(self, rehearsed: Verdict) -> tuple[str, ...]:
        return (*self._live.get(rehearsed.table, rehearsed).spent, *rehearsed.spent)

    def _recall(self, revisions: Iterable[_Revision]) -> None:
        for entry, place in revisions:
            for revision in (entry, *self._accept(entry)):
                self._trails[entry.table].recall(revision, place)

    def _perform(self, inputs: Sequence[Input]) -> Iterator[_Revision]:
        for given in inputs:
            yield from self._revisions(self._steps(given))
        yield from self._last_revisions()

    def _revisions(self, steps: Iterable[_Step]) -> Iterator[_Revision]:
        """A table that is renamed away is judged only at the next statement, which is no cause."""
        for place, touched, outcome in steps:
            revised = (entry.table for entry in outcome.history)
            self._touched |= dict.fromkeys([*touched, *revised], place)
            departed = self._note_departures(touched, outcome, place)
            for entry in outcome.history:
                gone = entry.columns is None
                yield entry, departed.get(entry.table, place) if gone else place

    def _note_departures(
        self, touched: list[TableId], outcome: Outcome, place: Place
    ) -> dict[TableId, Place]:
        """Gives where each table was renamed away whose wait this step has ended."""
        departing, ended = self.ledger.departing(), {}
        # A record does not tell which tables it touched.
        tables = touched or [*self._departed, *map(TableId, departing)]
        for table in (*tables, *(entry.table for entry in outcome.history)):
            if table in departing:
                self._touched[table] = self._departed.setdefault(table, place)
            elif table in self._departed:
                ended[table] = self._departed.pop(table)
        return ended

    def _last_revisions(self) -> Iterator[_Revision]:
        for entry in self.ledger.expire().history:
            yield entry, self._touched.setdefault(entry.table, _NOWHERE)

    def _rows(self, verdict: Verdict, stated: Sighting) -> Iterator[Sighting]:
        """Whether a relay can translate depends on how the table's rows are encoded."""
        if any(name in self._rulebook.relays for name in verdict.consumers):
            for route in verdict.routes:
                if isinstance(route, Route) and route.knows.rows:
                    yield stated.but(route=route, renames={}, dialect=None)

    def _steps(self, given: Input) -> Iterator[_Step]:
        if isinstance(given, Recorded):
            try:
                outcome = self.ledger.decide(given.observation)
            except InputError as error:
                raise InputError(f"{given.name}:{given.line}: {error}") from error
            yield (given.name, given.line), [], outcome
            return
        script = Script(
            id=f"check {next(self._numbers)}",
            dialect=self._dialect,
            database=self._scope.database,
            ddl=self._scope.entered(given.text),
            position=self._position(given.name, 0),
        )
        steps = self.ledger.follow(
            self._scope.source or "", script, self._sift, partitions_apart=self._partitions_apart
        )
        try:
            for step, outcome in steps:
                if step.unreadable:
                    self.unreadable.append(f"{given.name}:{step.line}: {step.unreadable}")
                events = [event for event in step.events if isinstance(event, TableEvent)]
                for event in events:
                    if (live := self._live.get(event.table)) and not live.has_statements:
                        self._unwatched[event.table].append((given.name, step.line, event))
                yield (given.name, step.line), [event.table for event in events], outcome
        except ScriptError as error:
            cause = str(error).removeprefix(f"line {error.line}: ")
            causes = [*self.unreadable, f"{given.name}:{error.line}: {cause}"]
            raise InputError("\n".join(causes)) from error

    def _accept(self, entry: HistoryEntry) -> list[HistoryEntry]:
        harms = (f for f in entry.findings if f.breaking and f.rule is not Rule.CONTRACT)
        # A table that is dropped or lost stays so, to be compared if it comes back.
        if entry.columns is None or not any(harms):
            return []
        command = Command(kind="accept", table=entry.table, actor="check")
        return self.ledger.decide(Observation(source=entry.source, events=(command,))).history

    @staticmethod
    def _position(text: str, *order: int) -> Position:
        return Position(text=text, log=SUBMITTED, order=order)


def _as_entry(table: str) -> str:
    """A `*` in its place is meant as a pattern, and one in its own name is not."""
    place, dot, name = table.rpartition(".")
    return place + dot + escape(name)


def _showing_the_level(rulebook: Rulebook) -> Rulebook:
    """`level_ok` is answered even where the rule is off. As a notice, it pauses nobody either."""

    def shown(rules: dict[Rule, Severity]) -> dict[Rule, Severity]:
        off = rules.get(Rule.LEVEL) is Severity.OFF
        return rules | {Rule.LEVEL: Severity.NOTICE} if off else rules

    return rulebook.but(
        defaults=rulebook.defaults.but(rules=shown(rulebook.defaults.rules)),
        overrides=[each.but(rules=shown(each.rules)) for each in rulebook.overrides],
    )
