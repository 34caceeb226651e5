"""Takes each table through the step, and keeps its events in order while the registry answers."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import Annotated, Literal

from pydantic import Field

from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.decision.publishing import Publication
from gatekeeper.decision.registration import Registration, RegistryAnswer, next_registration
from gatekeeper.decision.state import TableState
from gatekeeper.decision.step import Happening, NewTerms, Rejection, apply, step
from gatekeeper.model.base import Value
from gatekeeper.model.events import Command, Reply
from gatekeeper.model.identity import TableIndex
from gatekeeper.model.tables import TableId, usual_topics
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.policy.rulebook import Rulebook

MAX_PARSED = 512
"""States kept parsed, for the tables that changed last."""

_PARTED = '"partitions":{"'


@dataclass
class Outcome:
    """What the caller must do, in the transaction that makes the records durable."""

    now: datetime | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    """The records for the verdicts topic, in order. Some only repeat a revision."""
    history: list[HistoryEntry] = field(default_factory=list)
    """One for each new revision."""
    registrations: list[Registration] = field(default_factory=list)
    """To be sent to the registry, whose answers go to `Ledger.hear`."""
    replies: list[Reply] = field(default_factory=list)
    refusal: str | None = None

    def extend(self, later: "Outcome") -> None:
        self.verdicts += later.verdicts
        self.history += later.history
        self.registrations += later.registrations
        self.replies += later.replies
        self.refusal = later.refusal or self.refusal


class _Wait(Value):
    """The request, if any, that is kept open meanwhile."""

    version: Literal[1] = 1
    request: str | None = None


class _Turn(_Wait):
    """An event that waits for its table."""

    event: Annotated[Happening, Field(discriminator="kind")]


class _Early(Value):
    """Since when a table has had rows that wait for their statement."""

    version: Literal[1] = 1
    since: datetime | None = None


class _Owed(Reply):
    """A reply so far."""

    open: int = 0
    """How many of the request's events are still to be published."""


class Tables:
    """A table that awaits the registry has a queue of the events that came meanwhile.

    The queue is among the durable records, so the input moves on and no other table is delayed.
    """

    def __init__(self, rulebook: Rulebook, records: StateRecords, *, registry: bool) -> None:
        self.rulebook, self._records, self._registry = rulebook, records, registry
        self._states = records.section("table")
        self._unregistered = records.section("unregistered")
        self._waits = records.section("wait")
        self._foreseen = records.section("foreseen")
        self._early = records.section("early")
        self._owed = records.section("reply")
        self._parsed: dict[TableId, tuple[str, TableState]] = {}
        self._index: TableIndex | None = None

    def names(self) -> list[TableId]:
        return list(map(TableId, self._states))

    def index(self) -> TableIndex:
        if self._index is None:
            self._index = TableIndex()
            for table in self.names():
                # Few tables have partitions, and to parse the rest would slow a restart.
                text = self._foreseen.get(table) or self._states[table]
                self._index.add(table, self.foreseen(table).partitions if _PARTED in text else {})
        return self._index

    def get(self, table: TableId, source: str = "") -> TableState:
        """With no eras, if the table is new."""
        if (text := self._states.get(table)) is None:
            return TableState(table=table, source=source)
        parsed = self._parsed.get(table)
        return parsed[1] if parsed and parsed[0] == text else TableState.model_validate_json(text)

    def foreseen(self, table: TableId) -> TableState:
        """The state once its queue is decided, if the registry agrees to everything."""
        text = self._foreseen.get(table)
        return TableState.model_validate_json(text) if text else self.get(table)

    def submit(
        self, table: TableId, source: str, event: Happening, request: str | None, out: Outcome
    ) -> None:
        state = self.get(table, source)
        if not state.unpublished:
            self._take(state, event, request, out)
            return
        if not isinstance(event, Command):
            ahead, _ = apply(self.foreseen(table), event, self.terms(state))
            self.index().add(table, ahead.partitions)
            self._foreseen[table] = ahead.model_dump_json(exclude_none=True)
        queue = self._records.section("turn", table)
        place = str(max(map(int, queue), default=0) + 1)
        queue[place] = _Turn(event=event, request=request).model_dump_json()
        self.tally(request, out, opened=1)

    def hear(self, answer: RegistryAnswer, out: Outcome) -> None:
        table = answer.asked.table
        request = _Wait.model_validate_json(self._waits.pop(table, MARK)).request
        state = self._take(self.get(table), answer, request, out)
        self.tally(request, out, opened=-1)
        queue = self._records.section("turn", table)
        for place in sorted(queue, key=int):
            if state.unpublished:
                return
            turn = _Turn.model_validate_json(queue.pop(place))
            state = self._take(state, turn.event, turn.request, out)
            self.tally(turn.request, out, opened=-1)
        self._foreseen.pop(table, None)

    def overdue(self, before: datetime | None) -> list[TableId]:
        """Those whose rows have waited for a statement since then; with no time, all that do."""
        waits = ((table, _Early.model_validate_json(t).since) for table, t in self._early.items())
        return [
            TableId(table) for table, since in waits if not (before and since and since > before)
        ]

    def unregistered(self) -> list[TableId]:
        return list(map(TableId, self._unregistered))

    def registration(self, table: TableId) -> Registration | None:
        state = self.get(table)
        return next_registration(state, self.terms(state))

    def terms(self, state: TableState) -> Terms:
        of_partitions = (topic for name in state.partitions for topic in usual_topics(name))
        return self.rulebook.terms(state.table, chain(state.topics, of_partitions))

    def tally(
        self,
        request: str | None,
        out: Outcome,
        *,
        opened: int = 0,
        revision: HistoryEntry | None = None,
        refusal: str | None = None,
    ) -> None:
        """Adds to a request's reply, and gives the reply out once nothing of it is open."""
        out.refusal = refusal or out.refusal
        if request is None:
            return
        text = self._owed.pop(request, None)
        owed = _Owed.model_validate_json(text) if text else _Owed(request=request)
        tables = owed.tables | ({revision.table: revision.revision} if revision else {})
        if revision and revision.actor is not None:
            owed = owed.but(causes=owed.causes | {revision.table: revision.cause})
        owed = owed.but(tables=tables, refusal=refusal or owed.refusal, open=owed.open + opened)
        if owed.open:
            self._owed[request] = owed.model_dump_json()
        else:
            out.replies.append(Reply(**dict(owed)))

    def _take(
        self,
        state: TableState,
        event: Happening | RegistryAnswer,
        request: str | None,
        out: Outcome,
    ) -> TableState:
        """If the verdict must wait for the registry, so must the request's reply."""
        state = self._step(state, event, request, out)
        if state.unpublished and request is not None:
            self._waits[state.table] = _Wait(request=request).model_dump_json()
            self.tally(request, out, opened=1)
        return state

    def _step(
        self,
        state: TableState,
        event: Happening | RegistryAnswer,
        request: str | None,
        out: Outcome,
    ) -> TableState:
        terms = self.terms(state)
        state, effects = step(state, event, terms, out.now)
        for effect in effects:
            match effect:
                case Registration() if not self._registry:
                    return self._step(state, RegistryAnswer(effect, None), request, out)
                case Registration():
                    out.registrations.append(effect)
                case Rejection(message):
                    self.tally(request, out, refusal=message)
                case Publication(verdict, revision):
                    out.verdicts.append(verdict)
                    out.history += [revision] if revision else []
                    self.tally(request, out, revision=revision)
        if self.rulebook.relays and not state.unpublished and self.terms(state) != terms:
            # The event showed that a relay copies this table.
            return self._step(state, NewTerms(), request, out)
        if state.eras:
            self._save(state, out.now)
        return state

    def _save(self, state: TableState, now: datetime | None) -> None:
        if state.early or state.midway:
            self._early.setdefault(state.table, _Early(since=now).model_dump_json())
        else:
            self._early.pop(state.table, None)
        self._states[state.table] = text = state.model_dump_json(exclude_none=True)
        if self._index and state.table not in self._foreseen:
            self._index.add(state.table, state.partitions)
        # It goes to the back, so that one subject that always fails keeps no other waiting.
        self._unregistered.pop(state.table, None)
        if state.unregistered:
            self._unregistered[state.table] = MARK
        self._parsed.pop(state.table, None)
        self._parsed[state.table] = text, state
        if len(self._parsed) > MAX_PARSED:
            del self._parsed[next(iter(self._parsed))]
