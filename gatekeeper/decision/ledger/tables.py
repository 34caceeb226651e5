"""Takes each table through the step, and keeps its events in order while the registry answers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gatekeeper.decision.forgetting import is_finished
from gatekeeper.decision.ledger.finished import Finished
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.decision.publishing import Publication, shown
from gatekeeper.decision.registration import Registration, RegistryAnswer, next_registration
from gatekeeper.decision.state import TableState
from gatekeeper.decision.step import Happening, NewTerms, Rejection, apply, step
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.base import Value
from gatekeeper.model.events import Command, Reply
from gatekeeper.model.identity import TableIndex, TableName
from gatekeeper.model.tables import TableId, usual_topics
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import HistoryEntry, Verdict
from gatekeeper.policy.rulebook import Rulebook

REPLY_PAGE = 50
MAX_PARSED = 512
"""States kept parsed, for the tables that changed last."""

_PARTED = '"partitions":{"'


class Fault(NamedTuple):
    """An error of ours, which has cost this table alone."""

    table: TableId
    error: Exception

    @property
    def cause(self) -> str:
        """Safe to publish, which the error's own words are not."""
        return f"an internal error ({type(self.error).__name__}); see the decider's log"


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
    erased: list[TableId] = field(default_factory=list)
    """The tables whose verdicts are to be deleted."""
    faults: list[Fault] = field(default_factory=list)

    def extend(self, later: "Outcome") -> None:
        self.verdicts += later.verdicts
        self.history += later.history
        self.registrations += later.registrations
        self.replies += later.replies
        self.erased += later.erased
        self.faults += later.faults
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
    pages: Annotated[int, Field(exclude_if=lambda pages: not pages)] = 0
    """How many records hold its earlier tables, lest each of 10,000 write all the others again."""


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
        self._pages = records.section("reply-page")
        self._oversized = records.section("oversized")
        self._finished = Finished(records)
        self._room: int | None = None
        self._parsed: dict[TableId, tuple[str, TableState]] = {}
        self._index: TableIndex | None = None

    def names(self) -> list[TableId]:
        return list(map(TableId, self._states))

    def under(self, database: str) -> list[TableId]:
        """The index may also have tables whose making was rolled back."""
        return [table for table in self.index().under(database) if table in self._states]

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
            return self._finished.remains(table, source) or TableState(table=table, source=source)
        parsed = self._parsed.get(table)
        return parsed[1] if parsed and parsed[0] == text else TableState.model_validate_json(text)

    def put(self, state: TableState) -> None:
        """For a state that no step gave, as when it is rebuilt."""
        self._save(state, None)

    def foreseen(self, table: TableId) -> TableState:
        """The state once its queue is decided, if the registry agrees to everything."""
        text = self._foreseen.get(table)
        return TableState.model_validate_json(text) if text else self.get(table)

    def verdict(self, table: TableId) -> Verdict | None:
        terms = self.terms(state := self.get(table))
        return shown(verdict(state, terms), terms) if state.eras and not state.forgotten else None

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
            self._foreseen[table] = ahead.stored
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

    def reopen(self, out: Outcome) -> None:
        """Tries again what the last owner of these records could not publish."""
        for table in list(map(TableId, self._oversized)):
            self.submit(table, "", NewTerms(), None, out)

    def troubled(self) -> dict[TableId, str]:
        return dict.fromkeys(map(TableId, self._oversized), "its verdict is too large for Kafka")

    def retire(self, before: datetime, most: int, out: Outcome) -> None:
        """Of the tables that have been gone since then, forgets the dropped and erases the rest."""
        for table in self._finished.since(before)[:most]:
            state = self.foreseen(table)
            self._finished.note(table, None)
            if not state.eras or state.unpublished:
                continue
            if not state.forgotten:
                why = "its drop was accepted, and worker.forget_after has passed"
                forget = Command(kind="forget", table=table, actor="gatekeeper", reason=why)
                self.submit(table, "", forget, None, out)
                continue
            self._finished.erase(state)
            del self._states[table]
            self._index = None
            out.erased.append(table)

    def overdue(self, before: datetime | None) -> list[TableId]:
        """Those whose rows have waited for a statement since then; with no time, all that do."""
        waits = ((table, _Early.model_validate_json(t).since) for table, t in self._early.items())
        return [
            TableId(table) for table, since in waits if not (before and since and since > before)
        ]

    def unregistered(self) -> list[TableId]:
        return list(map(TableId, self._unregistered))

    def registration(self, table: TableId, out: Outcome) -> Registration | None:
        state = self.get(table)
        return next_registration(state, self.terms(state))

    def terms(self, state: TableState) -> Terms:
        of_partitions = (topic for name in state.partitions for topic in usual_topics(name))
        topics = *state.topics, *of_partitions
        terms = self.rulebook.terms(state.table, topics)
        name = TableName(state.source, state.table)
        if terms.inside and self.index().owners(name, None) != [state.table]:
            return self.rulebook.terms(state.table, topics, whole=False)
        return terms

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
        if not owed.open:
            out.replies.append(self._whole(owed))
            return
        if len(owed.tables) >= REPLY_PAGE:
            self._pages[f"{request}/{owed.pages}"] = Reply(**dict(owed)).model_dump_json()
            owed = owed.but(tables={}, causes={}, pages=owed.pages + 1)
        self._owed[request] = owed.model_dump_json()

    def _whole(self, owed: _Owed) -> Reply:
        texts = (self._pages.pop(f"{owed.request}/{page}") for page in range(owed.pages))
        pages = [*map(Reply.model_validate_json, texts), owed]
        return Reply(
            request=owed.request,
            tables={table: number for page in pages for table, number in page.tables.items()},
            causes={table: cause for page in pages for table, cause in page.causes.items()},
            refusal=owed.refusal,
        )

    def _abandon_waits(self, table: TableId, cause: str, out: Outcome) -> Iterator[Happening]:
        """Refuses the requests that wait for the table, and gives the events of its queue."""
        queue = self._records.section("turn", table)
        turns = [_Turn.model_validate_json(queue.pop(place)) for place in sorted(queue, key=int)]
        for wait in (_Wait.model_validate_json(self._waits.pop(table, MARK)), *turns):
            self.tally(wait.request, out, opened=-1, refusal=cause)
        for section in (self._unregistered, self._early, self._foreseen, self._oversized):
            section.pop(table, None)
        self._finished.note(table, None)
        return (turn.event for turn in turns)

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
        state, effects = step(state, event, terms, out.now, self._room)
        for effect in effects:
            match effect:
                case Registration() if not self._registry:
                    return self._step(state, RegistryAnswer(effect, None), request, out)
                case Registration():
                    out.registrations.append(effect)
                case Rejection(message):
                    self.tally(request, out, refusal=message)
                case Publication(record, revision):
                    out.verdicts.append(record)
                    # Only the hold that stands in for a verdict tells of no era.
                    if record.eras or record.forgotten:
                        self._oversized.pop(state.table, None)
                    else:
                        self._oversized[state.table] = MARK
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
        gone = state.eras and (state.forgotten or not state.present.shape)
        finished = gone and is_finished(state, self.terms(state))
        self._finished.note(state.table, now if finished else None)
        self._states[state.table] = text = state.stored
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
