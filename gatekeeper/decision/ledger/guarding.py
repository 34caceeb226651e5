"""The worker's tables: an error of ours, or a record that does not fit, costs one table alone.

An event that cannot be decided holds its table as DDL that was not followed. If even that fails,
as it does when the state cannot be read, the table is suspended: everyone is paused, and its events
are kept in order until a decider starts that can decide them.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from gatekeeper.decision.fitting import budget, fits, held, oversized
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.ledger.tables import Fault, Outcome, Tables
from gatekeeper.decision.publishing import as_published, entry_of, numbered
from gatekeeper.decision.registration import Registration, RegistryAnswer
from gatekeeper.decision.state import Era, Occasion, Published, TableState
from gatekeeper.decision.step import Happening, NewTerms, Overdue
from gatekeeper.model.base import Value
from gatekeeper.model.events import Command, TableEvent, Unfollowed
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.positions import CLOCK, Position
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import ANYONE, Action, Verdict
from gatekeeper.policy.rulebook import Rulebook, digest

_WAY_OUT = (
    "Its events are kept, and each decider that starts tries them again: mend the cause, or "
    "upgrade. To give up all that is known of it, stop its readers and run gatekeeper forget."
)
_CATCHING_UP = Finding(
    rule=Rule.MANUAL_PAUSE,
    severity=Severity.BREAKING,
    message="paused by gatekeeper: the events that were kept for it are being decided",
)


class _Legible(Value):
    """What may still be read of a state that cannot be."""

    source: str = ""
    published: Published | None = None


class _Suspension(Value):
    version: Literal[1] = 1
    verdict: Verdict


class _Kept(Value):
    version: Literal[1] = 1
    number: int
    event: Annotated[Happening, Field(discriminator="kind")]


class GuardedTables(Tables):
    """Nothing that one table does escapes as an exception. It is in the outcome's `faults`."""

    def __init__(
        self, rulebook: Rulebook, records: StateRecords, *, registry: bool, room: int
    ) -> None:
        super().__init__(rulebook, records, registry=registry)
        self._room: int = room
        self._suspended = records.section("suspended")

    def submit(
        self, table: TableId, source: str, event: Happening, request: str | None, out: Outcome
    ) -> None:
        if table in self._suspended:
            self._put_off(table, event, request, out)
            return
        submit = partial(super().submit, table, source)
        if not (cause := self._attempt(table, partial(submit, event, request), out)):
            return
        self.tally(request, out, refusal=cause)
        if isinstance(event, Command):
            return
        if isinstance(event, TableEvent) and not isinstance(event, Unfollowed):
            lost = Unfollowed(table=table, position=event.position, cause=cause)
            if not self._attempt(table, partial(submit, lost, request), out):
                return
        self._suspend(table, source, cause, request, out)
        self._put_off(table, event, request, out)

    def hear(self, answer: RegistryAnswer, out: Outcome) -> None:
        if (table := answer.asked.table) in self._suspended:
            return
        if cause := self._attempt(table, partial(super().hear, answer), out):
            self._suspend(table, "", cause, None, out)

    def reopen(self, out: Outcome) -> None:
        for table in list(map(TableId, self._suspended)):
            self._attempt(table, partial(self._resume, table), out)
        super().reopen(out)

    def troubled(self) -> dict[TableId, str]:
        suspended = map(TableId, self._suspended)
        return super().troubled() | dict.fromkeys(suspended, "it cannot be decided")

    def foreseen(self, table: TableId) -> TableState:
        """As a new table's if it cannot be read, since other tables' events ask for it too."""
        try:
            return super().foreseen(table)
        except ValidationError:
            return TableState(table=table, source="")

    def registration(self, table: TableId, out: Outcome) -> Registration | None:
        try:
            return super().registration(table, out)
        except Exception as error:
            out.faults.append(fault := Fault(table, error))
            self._suspend(table, "", fault.cause, None, out)
            return None

    def verdict(self, table: TableId) -> Verdict | None:
        """None too if it cannot be worked out. A table with no verdict admits no row."""
        if text := self._suspended.get(table):
            return _Suspension.model_validate_json(text).verdict
        with suppress(Exception):
            if (full := super().verdict(table)) and not fits(full, budget(self._room)):
                return oversized(full, self._room)
            return full
        return None

    def _attempt(self, table: TableId, work: Callable[[Outcome], None], out: Outcome) -> str | None:
        """Does all of it, or none and says why."""
        savepoint, alone = self._records.savepoint(), Outcome(out.now)
        try:
            work(alone)
        except Exception as error:
            self._records.roll_back(savepoint)
            out.faults.append(fault := Fault(table, error))
            return fault.cause
        out.extend(alone)
        return None

    def _suspend(
        self, table: TableId, source: str, cause: str, request: str | None, out: Outcome
    ) -> None:
        known = _Legible()
        with suppress(ValidationError):
            known = _Legible.model_validate_json(self._states.get(table, "{}"))
        last, occasion = known.published or Published(), Occasion(cause="change", news=True)
        paused = Verdict(
            table=table,
            source=known.source or source or table.partition(".")[0],
            revision=last.revision,
            action=Action.PAUSE,
            fingerprint="",
            consumers={name: Action.PAUSE for name in last.actions if name != ANYONE},
        )
        hold = held(paused, f"it cannot be decided: {cause}", _WAY_OUT, budget(self._room))
        hold = numbered(hold, last, occasion.but(news=False), out.now)
        if as_published(hold) != last:  # Else a new decider has met the same error.
            hold = numbered(hold, last, occasion, out.now)
            out.verdicts.append(hold)
            out.history.append(entry := entry_of(hold, last, occasion, self._room))
            self.tally(request, out, revision=entry)
        self._suspended[table] = _Suspension(verdict=hold).model_dump_json()
        # The hold is their answer. A scanner that waited on would keep back its mark.
        for event in self._abandon_waits(table, cause, out):
            self._put_off(table, event, None, out)

    def _put_off(self, table: TableId, event: Happening, request: str | None, out: Outcome) -> None:
        kept = self._records.section("put-off", table)
        match event:
            case Command(kind="forget") if event.revision in (None, self._hold(table).revision):
                self._give_up(table)
                self.submit(table, "", event, request, out)
            case Command():
                self.tally(request, out, refusal=f"{table} cannot be decided. {_WAY_OUT}")
            case NewTerms() | Overdue():
                pass  # `_resume` judges it on the terms of that time, and starts its waits again.
            case _:  # By its digest, as a waiting consumer reports the same row over and over.
                turn = _Kept(number=len(kept), event=event)
                kept.setdefault(digest(event), turn.model_dump_json())

    def _resume(self, table: TableId, out: Outcome) -> None:
        hold, kept = self._hold(table), self._records.section("put-off", table)
        turns = sorted(map(_Kept.model_validate_json, kept.values()), key=lambda turn: turn.number)
        kept.clear()
        del self._suspended[table]
        state = self.get(table, hold.source).but(published=as_published(hold))
        events: list[Happening] = [*(turn.event for turn in turns), NewTerms()]
        # The scanner counts these events as judged. If the first let the table run while the second
        # awaited the registry, rows from after the third could pass.
        if state.manual_pause in (None, _CATCHING_UP) and not state.forgotten:
            state = state.but(manual_pause=_CATCHING_UP)
            why = "the events that were kept for it are decided"
            events.append(Command(kind="resume", table=table, actor="gatekeeper", reason=why))
        self._save(state, out.now)
        for event in events:
            super().submit(table, hold.source, event, None, out)

    def _give_up(self, table: TableId) -> None:
        hold = self._hold(table)
        self._records.section("put-off", table).clear()
        del self._suspended[table]
        nowhere = Era(starts=(Position(text="given up", log=CLOCK, order=()),))
        state = TableState(table=table, source=hold.source, eras=(nowhere,))
        self._save(state.but(published=as_published(hold)), None)

    def _hold(self, table: TableId) -> Verdict:
        return _Suspension.model_validate_json(self._suspended[table]).verdict
