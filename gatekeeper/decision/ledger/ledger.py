"""The one engine: observations in, verdicts out.

The worker, `replay`, `check` and local state all decide through a `Ledger`, so they agree. It does
what spans a source's tables: folding scripts, netting transactions, and telling a swap from a drop.
What happens to one table is `decision.step`.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeAlias

from gatekeeper.cdc.statements import tables_changed
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import Step
from gatekeeper.decision.ledger import generated
from gatekeeper.decision.ledger.departures import Departure, Departures
from gatekeeper.decision.ledger.guarding import GuardedTables
from gatekeeper.decision.ledger.helpers import Helpers
from gatekeeper.decision.ledger.ownership import Ownership
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.decision.ledger.scripts import Scripts
from gatekeeper.decision.ledger.siblings import Siblings
from gatekeeper.decision.ledger.tables import Outcome, Tables
from gatekeeper.decision.ledger.transactions import Transactions
from gatekeeper.decision.registration import RegistryAnswer
from gatekeeper.decision.step import NewTerms, Overdue
from gatekeeper.decision.timeline.incidents import Incident
from gatekeeper.model.casing import in_lower_case
from gatekeeper.model.eras import order
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import (
    Command,
    ContentsSighting,
    DatabaseDropped,
    Dropped,
    Event,
    Gap,
    Observation,
    Reply,
    RowsRemoved,
    Script,
    Sighting,
    StreamEvent,
    Unfollowed,
)
from gatekeeper.model.findings import Rule
from gatekeeper.model.positions import SUBMITTED, Position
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
        self,
        rulebook: Rulebook,
        records: StateRecords | None = None,
        *,
        registry: bool = False,
        room: int | None = None,
    ) -> None:
        """With `registry`, the caller must have each outcome's registrations answered.

        `room` is for the worker: the bytes that its topics take in one record. A table whose
        verdict needs more is then held, and so is one that meets an error of ours.
        """
        self._records = records or StateRecords()
        self._tables = (
            GuardedTables(rulebook, self._records, registry=registry, room=room)
            if room
            else Tables(rulebook, self._records, registry=registry)
        )
        self._ownership = Ownership(self._tables)
        self._siblings = Siblings(self._records, self._tables)
        self._departures = Departures(self._records)
        self._transactions = Transactions(self._records)
        self._catalogs: dict[str, Catalog] = {}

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
        if observation.inquiry and not observation.events:
            routines = self._scripts(source).inputs(observation.inquiry)
            job.out.replies.append(Reply(request=job.request or "").but(routines=routines))
            return job.out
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

    def reopen(self, now: datetime) -> Outcome:
        """Tries again the tables that are held for their size, or for an error of ours."""
        self._tables.reopen(out := Outcome(now))
        return out

    def troubled(self) -> dict[TableId, str]:
        """Those tables, each with its trouble."""
        return self._tables.troubled()

    def retire(self, before: datetime, now: datetime, most: int) -> Outcome:
        """Of the tables that have been gone since then, forgets the dropped and erases the rest."""
        self._tables.retire(before, most, out := Outcome(now))
        return out

    def retry_registry(
        self, most: int, asked: Container[TableId] = (), now: datetime | None = None
    ) -> Outcome:
        """What an outage or a restart left unanswered, for the longest-waiting tables."""
        tables = [table for table in self._tables.unregistered() if table not in asked][:most]
        out = Outcome(now)
        out.registrations += filter(None, (self._tables.registration(t, out) for t in tables))
        return out

    def verdict(self, table: TableId) -> Verdict | None:
        return self._tables.verdict(table)

    def tables(self) -> list[TableId]:
        return self._tables.names()

    def departing(self) -> Collection[str]:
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
            self._roll_back(savepoint)
            alone = Outcome()
            cause = f"an internal error ({type(error).__name__}); see the decider's log"
            self._tables.tally(job.request, job.out, refusal=cause)
            on_fault(cause, event, error)
            for table, position in _left_unjudged(job.source, event).items():
                lost = Unfollowed(table=table, position=position, cause=cause)
                self._apply_safely(job, lost, on_fault)
        job.out.extend(alone)

    def _roll_back(self, savepoint: int) -> None:
        self._records.roll_back(savepoint)
        # These have indexed what was undone.
        self._departures, self._catalogs = Departures(self._records), {}

    def _apply(self, job: _Job, event: Event) -> None:
        match event:
            case Command():
                self._submit(job, event)
            case Script():
                self._apply_script(job, event)
            case Gap():
                self._apply_gap(job, event)
            case Unfollowed() if event.position.log == SUBMITTED:
                if lost := self._scripts(job.source).numbered(event):
                    self._judge(job, lost, lost.position)
                    self._track(job.source, lost)
            case ContentsSighting():
                for contents in self._ownership.redirected(job.source, event):
                    self._submit(job, contents)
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
        elif event.dialect and not self._is_disbelieved(event):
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
        """`record` is the position of the whole record or transaction that the event is from."""
        match event:
            case DatabaseDropped():
                self._drop_database(job, event)
            case _ if self._tables.rulebook.is_helper(event.table):
                self._note_helper(job.source, event)
            case Dropped() if event.renamed_to:
                gone = Departure(source=job.source, event=event, record=record, since=job.out.now)
                self._departures.add(gone)
            case Sighting():
                self._judge_sighting(job, self._completed(job.source, event), record)
            case Dropped() | Unfollowed():
                self._settle_departures(job, event.table, record)
                self._submit(job, event)
            case _:
                self._submit(job, event)

    def _drop_database(self, job: _Job, event: DatabaseDropped) -> None:
        for table in self._tables.under(event.database):
            self._apply(job, Dropped(table=table, position=event.position, ddl=event.ddl))

    def _note_helper(self, source: str, event: Sighting | Incident) -> None:
        if isinstance(event, Sighting):
            event = generated.without_repeats(event, self._catalog(source))
        Helpers(self._records, source).note(event)

    def _completed(self, source: str, seen: Sighting) -> Sighting:
        """With what its shards, the catalog and a helper whose name it takes have to add."""
        seen = self._siblings.introduced(source, seen)
        seen = generated.without_repeats(seen, self._catalog(source))
        return Helpers(self._records, source).swapped_in(seen)

    def _judge_sighting(self, job: _Job, seen: Sighting, record: Position) -> None:
        swapped = self._takes_a_twins_name(seen)
        # Rows and probes travel apart from DDL, so they say nothing of a swap's other half.
        if stated := seen.route.knows.statements:
            self._settle_departures(job, seen.table, record)
        self._submit(job, seen)
        if swapped:
            self._submit(job, RowsRemoved(table=seen.table, position=seen.position, ddl=seen.ddl))
        if stated and seen.dialect is Dialect.POSTGRES:
            for accept in self._ownership.superseded_holds(job.source, seen):
                self._submit(job, accept)

    def _settle_departures(self, job: _Job, table: TableId, record: Position) -> None:
        """A statement about a table ends its own wait, and that of all which left before it."""
        self._departures.came_back(table, record)
        self._depart(self._departures.overtaken(job.source, record), job.request, job.out)

    def _submit(self, job: _Job, event: Sighting | ContentsSighting | Incident | Command) -> None:
        self._tables.submit(event.table, job.source, event, job.request, job.out)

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

    def _is_disbelieved(self, sighting: Sighting) -> bool:
        """The next ALTER would be folded on a made-up shape, and so end the hold on its word."""
        eras = self._tables.foreseen(sighting.table).eras if sighting.reported else ()
        return bool(eras) and (
            eras[-1].lost or sighting.shape.fingerprint not in eras[-1].fingerprints
        )

    def _is_stale(self, event: Sighting | Incident) -> bool:
        last = self._tables.foreseen(event.table).last_statement
        return last is not None and event.position.precedes(last)

    def _catalog(self, source: str) -> Catalog:
        lower_case = source in self._tables.rulebook.lower_case
        catalog = self._catalogs.get(source)
        if catalog is None or catalog.lower_case != lower_case:
            records = self._records.section("catalog", source)
            catalog = self._catalogs[source] = Catalog(records, source, lower_case=lower_case)
        return catalog

    def _scripts(self, source: str) -> Scripts:
        return Scripts(self._records, source, self._catalog(source))


def _left_unjudged(source: str, failed: Event) -> dict[TableId, Position]:
    """The tables to hold. What could not fold a script may not be able to name them either."""
    if not isinstance(failed, Unfollowed):
        with suppress(Exception):
            return tables_changed(Observation(source=source, events=(failed,)))
    return {}
