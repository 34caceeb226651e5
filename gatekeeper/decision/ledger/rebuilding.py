"""Rebuilds lost records from the observations that are kept, and from what was published.

Deciding the observations again gives a table's state whole, if they reach back far enough. The
verdict is the judge of that. A table that comes out otherwise is worked back from its verdict.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.decision.contents.restoring import contests_as, has_outlines, with_outlines
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.ledger.tables import Outcome, Tables
from gatekeeper.decision.publishing import as_published
from gatekeeper.decision.registration import Registration, RegistryAnswer, Result
from gatekeeper.decision.restoring import accounts_for, restored
from gatekeeper.decision.state import TableState, Unregistered
from gatekeeper.model.events import Observation, Script, Sighting
from gatekeeper.model.findings import Rule
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.policy.rulebook import Rulebook


class RebuiltFrom(StrEnum):
    OBSERVATIONS = "observations"
    """Or from a backup, and the observations since."""
    VERDICT = "verdict"


class Rebuilt(NamedTuple):
    table: TableId
    origin: RebuiltFrom
    paused: bool


class Rebuilder:
    """Call `replay` with each observation in order, and then `finish`."""

    def __init__(
        self,
        rulebook: Rulebook,
        records: StateRecords,
        verdicts: Mapping[TableId, Verdict],
        history: Mapping[TableId, Sequence[HistoryEntry]],
        dialects: Mapping[str, Dialect],
        register: Callable[[Sequence[Registration]], list[Result]] | None = None,
    ) -> None:
        """`records` has whatever is left of the state, and becomes the new one. `dialects` are by
        source, as far as they are known: no verdict names one. The registry is asked only if no
        verdict is left to say what it answered."""
        self._rulebook, self._records, self._history = rulebook, records, history
        self._ledger = Ledger(rulebook, records, registry=True)
        self._latest: dict[TableId, Verdict] = {t: entries[-1] for t, entries in history.items()}
        for table, told in verdicts.items():
            if told.revision >= self._latest.get(table, told).revision:
                self._latest[table] = told
        self._dialects, self._register = dict(dialects), None if self._latest else register
        self._settled(self._ledger.retry_registry(len(self._ledger.tables())))
        self._agreeing = set(filter(self._agrees, self._ledger.tables()))
        self._kept = records.savepoint()

    def replay(self, observation: Observation, at: datetime, *, decided: bool | None) -> bool:
        """Whether it was decided before the loss: as is known, or given None, as a verdict shows.

        Those after the last such one are undone, for the worker to decide and publish.
        """
        for event in observation.events:
            if isinstance(event, Script | Sighting) and event.dialect:
                self._dialects[observation.source] = event.dialect
        outcome = self._settled(self._ledger.decide(observation, at, lambda *_: None))
        for table in {verdict.table for verdict in outcome.verdicts}:
            agrees = self._agrees(table)
            if decided is None and agrees and table not in self._agreeing:
                decided = True
            (self._agreeing.add if agrees else self._agreeing.discard)(table)
        if decided:
            self._kept = self._records.savepoint()
        return bool(decided)

    def finish(self, *, trusted: bool = True) -> list[Rebuilt]:
        """If the records that it began with were not `trusted`, every table is worked back."""
        self._records.roll_back(self._kept)
        self._ledger = Ledger(self._rulebook, self._records, registry=True)
        self._settled(self._ledger.expire())
        tables, rebuilt = Tables(self._rulebook, self._records, registry=True), []
        for table, latest in sorted(self._latest.items()):
            exact = trusted and self._agrees(table)
            state = self._replayed(tables, latest) if exact else self._worked_back(tables, latest)
            if state is None:
                continue
            tables.put(self._as_published(tables, state, latest))
            if told := tables.verdict(table):
                origin = RebuiltFrom.OBSERVATIONS if exact else RebuiltFrom.VERDICT
                rebuilt.append(Rebuilt(table, origin, told.paused))
        for table in sorted(set(tables.names()) - self._latest.keys()):
            if told := tables.verdict(table):
                rebuilt.append(Rebuilt(table, RebuiltFrom.OBSERVATIONS, told.paused))
            if self._latest:  # Nobody has heard of it yet.
                tables.put(tables.get(table).but(published=None))
        return rebuilt

    def _settled(self, outcome: Outcome) -> Outcome:
        while asked := outcome.registrations:
            outcome.registrations = []
            results = self._register(asked) if self._register else [None] * len(asked)
            for answer in map(RegistryAnswer, asked, results):
                outcome.extend(self._ledger.hear(answer))
        return outcome

    def _agrees(self, table: TableId) -> bool:
        found, published = self._ledger.verdict(table), self._latest.get(table)
        return bool(found and published and accounts_for(found, published))

    def _replayed(self, tables: Tables, latest: Verdict) -> TableState:
        """Its eras agree, but the observations that made its outlines may have expired."""
        state, found = tables.get(latest.table), tables.verdict(latest.table)
        if not has_outlines(latest) and found and contests_as(found, latest):
            return state
        return with_outlines(state, latest, self._history.get(latest.table, ()))

    def _worked_back(self, tables: Tables, latest: Verdict) -> TableState | None:
        """A forgotten table is as it last stood, since its refused rows may still be in Kafka."""
        history = self._history.get(latest.table, ())
        shown = next((each for each in (latest, *history[::-1]) if not each.forgotten), None)
        if shown is None:
            known = tables.get(latest.table)
            return known.but(forgotten=True) if known.eras else None
        topics = {"topics": shown.topics, "partitions": shown.partitions}
        terms = tables.terms(TableState(table=shown.table, source=shown.source, **topics))
        state = restored(shown, history, terms)
        self._define(state)
        return state.but(forgotten=latest.forgotten)

    def _define(self, state: TableState) -> None:
        """For later DDL text to be folded on. Without that, it holds the table as unknown."""
        source = state.source
        lower_case = source in self._rulebook.lower_case
        catalog = Catalog(self._records.section("catalog", source), source, lower_case=lower_case)
        catalog.forget(state.table)
        # Rows may be ahead of the statements that are still to be folded.
        era = next((era for era in reversed(state.eras) if era.stated), state.present)
        shape = state.shapes.get(era.shape or "")
        dialect = self._dialects.get(source)
        if shape and dialect and all(column.native for column in shape.columns):
            catalog.define(state.table, shape, dialect)

    def _as_published(self, tables: Tables, state: TableState, latest: Verdict) -> TableState:
        """Its revisions go on, and so does its subject."""
        outage = any(finding.rule == Rule.REGISTRY_UNAVAILABLE for finding in latest.findings)
        stored = latest.subject is not None and not outage
        due = [Unregistered(shape=state.baseline, forced=True)] if state.baseline else []
        return state.but(
            published=as_published(latest).but(digest=""),
            subject=latest.subject,
            subject_level=tables.terms(state).level if latest.subject else None,
            registered=state.baseline if stored else None,
            unregistered=() if stored or state.forgotten else due,
        )
