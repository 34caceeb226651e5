"""The one engine: observations in, verdicts out.

The worker, `replay`, `check` and local state all decide through a `Ledger`, so they agree. It does
what spans a source's tables: folding scripts, netting transactions, and telling a swap from a drop.
What happens to one table is `decision.step`.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, TypeAlias

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import Step
from gatekeeper.decision.ledger import generated
from gatekeeper.decision.ledger.departures import Departure, Departures
from gatekeeper.decision.ledger.helpers import Helpers
from gatekeeper.decision.ledger.ownership import Ownership
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.decision.ledger.scripts import Scripts
from gatekeeper.decision.ledger.siblings import Siblings
from gatekeeper.decision.ledger.tables import Outcome, Tables
from gatekeeper.decision.ledger.transactions import Transactions
from gatekeeper.decision.publishing import shown
from gatekeeper.decision.registration import RegistryAnswer
from gatekeeper.decision.step import NewTerms, Overdue
from gatekeeper.decision.timeline.incidents import Incident
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.casing import in_lower_case
from gatekeeper.model.eras import order
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import (
    Command,
    DatabaseDropped,
    Dropped,
    Event,
    Gap,
    Observation,
    RowsRemoved,
    Script,
    Sighting,
    StreamEvent,
    TableEvent,
    Unfollowed,
)
from gatekeeper.model.findings import Rule
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.verdicts import Verdict
from gatekeeper.policy.rulebook import Rulebook

OnFault: TypeAlias = Callable[[str, Event, Exception], None]
"""Hears why an event could not be decided, in words that are safe to publish."""


class _Job(NamedTuple):
    source: str
    request: str | None
    out: Outcome
    end: Position | None = None
    """Of the transaction that the event is part of. A swap may take all of its statements."""


class Ledger:
    """Not thread-safe. It reads no clock: callers pass `now`, and a replay passes none."""

    def __init__(
        self, rulebook: Rulebook, records: StateRecords | None = None, *, registry: bool = False
    ) -> None:
        """With `registry`, the caller must have each outcome's registrations answered."""
        self._records = records or StateRecords()
        self._tables = Tables(rulebook, self._records, registry=registry)
        self._ownership = Ownership(self._tables)
        self._siblings = Siblings(self._records, self._tables)
        self._departures = Departures(self._records)
        self._transactions = Transactions(self._records)

    def amend(self, rulebook: Rulebook) -> None:
        """The terms from now on. Each table keeps its verdict until it is judged again."""
        self._tables.rulebook = rulebook

    def decide(
        self, observation: Observation, now: datetime | None = None, on_fault: OnFault | None = None
    ) -> Outcome:
        """DDL that cannot be read, and whose table cannot be told, raises `InputError`.

        Given `on_fault`, nothing is raised: a bad event costs only itself, and holds its table.
        """
        source, transaction = observation.source, observation.transaction
        if source in self._tables.rulebook.lower_case:
            observation = in_lower_case(observation)
        job = _Job(source, observation.request, Outcome(now))
        self._tables.tally(job.request, job.out, opened=1)
        if self._transactions.is_due(source, transaction):
            self._end_transaction(source, job.out, on_fault)
        for event in observation.events:
            if self._transactions.keep(source, transaction, event, job.request, now):
                self._tables.tally(job.request, job.out, opened=1)
            else:
                self._apply_safely(job, event, on_fault)
        if observation.commits:
            self._end_transaction(source, job.out, on_fault)
        self._tables.tally(job.request, job.out, opened=-1)
        return job.out

    def follow(
        self,
        source: str,
        script: Script,
        sift: Callable[[Step], Step] = lambda step: step,
        *,
        partitions_apart: bool = False,
    ) -> Iterator[tuple[Step, Outcome]]:
        """Decides a script as `decide` does, and tells which statement gave what.

        `sift` sees each statement's events, net of its transaction, and gives those to be judged.
        With `partitions_apart`, each partition is a table like any other.
        """
        judged_apart = None if partitions_apart else self._tables.rulebook.consumers.__contains__
        for position, folded in self._scripts(source).fold(script, judged_apart):
            job, step = _Job(source, None, Outcome()), sift(folded)
            for event in step.events:
                self._judge(job, event, position)
            yield step, job.out

    def hear(self, answer: RegistryAnswer, now: datetime | None = None) -> Outcome:
        """Publishes what waited for this answer, and decides the events that queued behind it."""
        self._tables.hear(answer, out := Outcome(now))
        return out

    def expire(
        self,
        before: datetime | None = None,
        now: datetime | None = None,
        on_fault: OnFault | None = None,
    ) -> Outcome:
        """Takes as ended the transactions silent since then, and as gone the tables renamed away.

        With no time, every wait ends.
        """
        out = Outcome(now)
        for source in self._transactions.silent(before):
            self._end_transaction(source, out, on_fault)
        if not before:
            out.extend(self.stop_awaiting_statements(None, now))
        self._depart(self._departures.expired(before), None, out)
        return out

    def stop_awaiting_statements(self, before: datetime | None, now: datetime | None) -> Outcome:
        """Judges the rows that have waited since then for the statement of an approved change."""
        out = Outcome(now)
        for table in self._tables.overdue(before):
            self._tables.submit(table, "", Overdue(), None, out)
        return out

    def rejudge(
        self,
        tables: Iterable[TableId],
        now: datetime | None = None,
        edits: Callable[[TableId], str | None] = lambda _: None,
    ) -> Outcome:
        """Judges the tables on the present terms. Those that nothing touched give no record."""
        out = Outcome(now)
        for table in tables:
            self._tables.submit(table, "", NewTerms(edits=edits(table)), None, out)
        return out

    def retry_registry(self, most: int, asked: Container[TableId] = ()) -> Outcome:
        """What an outage or a restart left unanswered, for the longest-waiting tables."""
        tables = [table for table in self._tables.unregistered() if table not in asked][:most]
        return Outcome(registrations=list(filter(None, map(self._tables.registration, tables))))

    def verdict(self, table: TableId) -> Verdict | None:
        terms = self._tables.terms(state := self._tables.get(table))
        return shown(verdict(state, terms), terms) if state.eras and not state.forgotten else None

    def tables(self) -> list[TableId]:
        return self._tables.names()

    def departing(self) -> list[TableId]:
        """The tables that were renamed away, and have no verdict on that yet."""
        return self._departures.tables()

    def _end_transaction(self, source: str, out: Outcome, on_fault: OnFault | None) -> None:
        end, events = self._transactions.end(source)
        for event, request in events:
            if event:
                self._apply_safely(_Job(source, request, out, end), event, on_fault)
            self._tables.tally(request, out, opened=-1)

    def _apply_safely(self, job: _Job, event: Event, on_fault: OnFault | None) -> None:
        if not on_fault:
            self._apply(job, event)
            return
        savepoint, alone = self._records.savepoint(), Outcome(job.out.now)
        try:
            self._apply(job._replace(out=alone), event)
        except InputError as error:  # The statements before it stand.
            self._tables.tally(job.request, alone, refusal=str(error))
            on_fault(str(error), event, error)
        except Exception as error:
            self._records.roll_back(savepoint)
            alone = Outcome()
            cause = f"an internal error ({type(error).__name__}); see the decider's log"
            self._tables.tally(job.request, job.out, refusal=cause)
            on_fault(cause, event, error)
            if isinstance(event, TableEvent) and not isinstance(event, Unfollowed):
                lost = Unfollowed(table=event.table, position=event.position, cause=cause)
                self._apply_safely(job, lost, on_fault)
        job.out.extend(alone)

    def _apply(self, job: _Job, event: Event) -> None:
        match event:
            case Command():
                self._tables.submit(event.table, job.source, event, job.request, job.out)
            case Script():
                self._apply_script(job, event)
            case Gap():
                self._apply_gap(job, event)
            case Sighting() | RowsRemoved():
                for owned in self._ownership.redirected(job.source, event):
                    self._judge(job, owned, job.end or event.position)
                    self._track(job.source, owned)
            case _:
                self._judge(job, event, job.end or event.position)
                self._track(job.source, event)

    def _apply_script(self, job: _Job, script: Script) -> None:
        scripts = self._scripts(job.source)
        if not scripts.is_applied(script):
            rulebook = self._tables.rulebook
            for position, step in scripts.fold(script, rulebook.consumers.__contains__):
                for event in step.events:
                    self._judge(job, event, position)
            return
        # Maxwell sends a statement once for each of its tables, each with that one's shape.
        for sighting in script.fallback:
            if (state := self._tables.foreseen(sighting.table)).eras and not state.present.shape:
                self._judge(job, sighting, script.position)

    def _apply_gap(self, job: _Job, gap: Gap) -> None:
        """Once, or a scanner's restart would hold again the tables that have been put right."""
        applied, at = self._records.section("gap", job.source), gap.position
        if at.text in applied:
            return
        applied[at.text] = MARK
        cause = f"offsets {gap.first} to {at.order[0]} of {at.log} were deleted unread"
        for table in self._tables.names():
            state = self._tables.foreseen(table)
            if state.source == job.source and not state.present.had(Rule.TABLE_DROPPED):
                self._apply(job, Unfollowed(table=table, position=at, cause=cause))

    def _track(self, source: str, event: Sighting | Incident | DatabaseDropped) -> None:
        """Keeps the catalog abreast of what other routes show, for DDL text to be folded on."""
        if isinstance(event, StreamEvent | DatabaseDropped) or self._is_stale(event):
            return
        if not isinstance(event, Sighting):
            self._catalog(source).forget(event.table)
        elif event.dialect:
            catalog = self._catalog(source)
            # A probe or a row may be ahead of the statements that are still to be folded.
            in_step = event.route.knows.statements and not event.adopt
            if in_step or catalog.shape(event.table) is None:
                catalog.define(event.table, event.shape, event.dialect, event.partitions)
                if event.expressions:
                    generated.remember(event, catalog)

    def _judge(
        self, job: _Job, event: Sighting | Incident | DatabaseDropped, record: Position
    ) -> None:
        if isinstance(event, DatabaseDropped):
            for table in self._tables.names():
                if table.startswith(f"{event.database}."):
                    self._apply(job, Dropped(table=table, position=event.position, ddl=event.ddl))
        elif self._tables.rulebook.is_helper(event.table):
            if isinstance(event, Sighting):
                event = generated.without_repeats(event, self._catalog(job.source))
            Helpers(self._records, job.source).note(event)
        elif isinstance(event, Dropped) and event.renamed_to:
            self._departures.add(
                Departure(source=job.source, event=event, record=record, since=job.out.now)
            )
        else:
            if isinstance(event, Sighting):
                event = self._siblings.introduced(job.source, event)
                if event.expressions:
                    event = generated.without_repeats(event, self._catalog(job.source))
                if event.renamed_from:
                    event = Helpers(self._records, job.source).swapped_in(event)
            swapped = isinstance(event, Sighting) and self._takes_a_twins_name(event)
            # Rows and probes travel apart from DDL, so they say nothing of a swap's other half.
            stated = isinstance(event, Sighting) and event.route.knows.statements
            if stated or isinstance(event, Dropped | Unfollowed):
                self._departures.came_back(event.table, record)
                self._depart(self._departures.overtaken(job.source, record), job.request, job.out)
            self._tables.submit(event.table, job.source, event, job.request, job.out)
            if swapped:
                gone = RowsRemoved(table=event.table, position=event.position, ddl=event.ddl)
                self._tables.submit(event.table, job.source, gone, job.request, job.out)
            if stated and isinstance(event, Sighting) and event.dialect is Dialect.POSTGRES:
                for accept in self._ownership.superseded_holds(job.source, event):
                    self._apply(job, accept)

    def _takes_a_twins_name(self, sighting: Sighting) -> bool:
        """Whether other rows now go by the table's id, with no change of shape to tell of it.

        A helper's copy has the same rows, and so has a table that returns from a spare name.
        """
        origin = sighting.renamed_from
        if not origin or self._tables.rulebook.is_helper(origin):
            return False
        eras = self._tables.foreseen(sighting.table).eras
        if not eras or origin == self._departures.destination(sighting.table):
            return False
        since = order(sighting.position, eras[-1])
        return sighting.shape.fingerprint in eras[-1].fingerprints and (since is None or since > 0)

    def _depart(self, departures: list[Departure], request: str | None, out: Outcome) -> None:
        for gone in departures:
            self._tables.submit(gone.event.table, gone.source, gone.event, request, out)

    def _is_stale(self, event: Sighting | Incident) -> bool:
        last = self._tables.foreseen(event.table).last_statement
        return last is not None and event.position.precedes(last)

    def _catalog(self, source: str) -> Catalog:
        lower_case = source in self._tables.rulebook.lower_case
        return Catalog(self._records.section("catalog", source), source, lower_case=lower_case)

    def _scripts(self, source: str) -> Scripts:
        return Scripts(self._records, source, self._catalog(source))
