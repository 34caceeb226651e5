"""Keeps the events of a source's open transaction back, to be judged together at its end."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from gatekeeper.decision.ledger.netting import netted
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.model.base import Value
from gatekeeper.model.events import Event, TableEvent
from gatekeeper.model.positions import Position

MAX_KEPT = 1000
"""A longer transaction is judged in parts, so that one commit of the decider can hold each."""


class _Open(Value):
    version: Literal[1] = 1
    id: str
    last: Position | None = None
    """Of its latest statement."""
    heard: datetime | None = None


class _Kept(Value):
    version: Literal[1] = 1
    event: Event
    request: str | None = None
    """It stays open meanwhile, so that readers know the statement to be unjudged."""


class Ended(NamedTuple):
    last: Position | None
    events: Iterator[tuple[Event | None, str | None]]
    """Each with its request. None stands in the place of one that is not judged by itself."""


class Transactions:
    """A source's log has one transaction after another, so at most one of them is open."""

    def __init__(self, records: StateRecords) -> None:
        self._records, self._open = records, records.section("transaction")

    def is_due(self, source: str, transaction: str | None) -> bool:
        """Whether what is kept must be judged before an observation of this transaction."""
        if transaction is None or (open_ := self._get(source)) is None:
            return False
        return open_.id != transaction or len(self._records.section("kept", source)) >= MAX_KEPT

    def keep(
        self,
        source: str,
        transaction: str | None,
        event: Event,
        request: str | None,
        now: datetime | None,
    ) -> bool:
        """Takes a transaction's statement, or a row that would else overtake one. Says if it did.

        A statement that is sent again meanwhile is kept in its turn, and never judged.
        """
        if not isinstance(event, TableEvent):
            return False
        tables = self._records.section("kept-for", source)
        if transaction is None and event.table not in tables:
            return False
        tables[event.table] = MARK
        kept = self._records.section("kept", source)
        kept[str(len(kept))] = _Kept(event=event, request=request).model_dump_json()
        if transaction is not None:
            last = (self._get(source) or _Open(id=transaction)).last
            last = last if last and event.position.precedes(last) else event.position
            self._open[source] = _Open(id=transaction, last=last, heard=now).model_dump_json()
        return True

    def end(self, source: str) -> Ended:
        open_, section = self._get(source), self._records.section("kept", source)
        kept = [_Kept.model_validate_json(section[place]) for place in sorted(section, key=int)]
        self._open.pop(source, None)
        section.clear()
        self._records.section("kept-for", source).clear()
        events = netted(list(_once(each.event for each in kept)))
        requests = (each.request for each in kept)
        return Ended(open_.last if open_ else None, zip(events, requests, strict=True))

    def silent(self, before: datetime | None) -> list[str]:
        """The sources whose transaction has not gone on since then; with no time, all."""
        heard = {source: _Open.model_validate_json(t).heard for source, t in self._open.items()}
        return [source for source, at in heard.items() if not (before and at and at > before)]

    def _get(self, source: str) -> _Open | None:
        text = self._open.get(source)
        return _Open.model_validate_json(text) if text else None


def _once(events: Iterator[Event]) -> Iterator[Event | None]:
    """Netted twice over, the statement that added a column would read as its drop and return.

    A restart of the connector changes PostgreSQL's `order`, and leaves the position's text.
    """
    seen = set()
    for event in events:
        assert isinstance(event, TableEvent)
        said = event.position.text, event.model_dump_json(exclude={"position", "beside"})
        yield None if said in seen else event
        seen.add(said)
