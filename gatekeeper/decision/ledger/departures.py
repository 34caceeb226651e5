"""Tables that were renamed away and may yet come back.

Debezium splits a swap into several records with one position, so the first of them must not
read as a drop.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from typing import Literal, TypeAlias

from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.base import Value
from gatekeeper.model.events import Dropped
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId

_Index: TypeAlias = dict[str, dict[Position, dict[TableId, None]]]
"""The tables by their source and record. One `RENAME TABLE` of 2,000 is then one comparison for
each table that arrives, and not 2,000."""


class Departure(Value):
    version: Literal[1] = 1
    source: str
    event: Dropped
    record: Position
    """Of the whole record, so that a swap may take several statements of one script."""
    since: datetime | None


class Departures:
    """Once the records have been rolled back, make a new one: it has indexed them."""

    def __init__(self, records: StateRecords) -> None:
        self._records = records.section("departure")

    def add(self, departure: Departure) -> None:
        if (table := departure.event.table) not in self._records:
            _file(self._by_record, departure)
            self._records[table] = departure.model_dump_json()

    def tables(self) -> Collection[str]:
        """A view, which follows later changes."""
        return self._records.keys()

    def destination(self, table: TableId) -> TableId | None:
        return self._get(table).event.renamed_to if table in self._records else None

    def came_back(self, table: TableId, position: Position) -> None:
        if table in self._records and not position.precedes(self._get(table).record):
            self._take([table])

    def overtaken(self, source: str, position: Position) -> list[Departure]:
        """Those that a later statement of their source shows to be really gone."""
        records = self._by_record.get(source, {}).items()
        return self._take(
            t for at, left in records if (position.compare(at) or 0) > 0 for t in left
        )

    def expired(self, before: datetime | None) -> list[Departure]:
        every = map(self._get, self._records)
        return self._take(
            d.event.table for d in every if not (before and d.since and d.since > before)
        )

    @cached_property
    def _by_record(self) -> _Index:
        index: _Index = {}
        for table in self._records:
            _file(index, self._get(table))
        return index

    def _get(self, table: str) -> Departure:
        return Departure.model_validate_json(self._records[table])

    def _take(self, tables: Iterable[TableId]) -> list[Departure]:
        taken = list(map(self._get, tables))
        for departure in taken:
            records, table = self._by_record[departure.source], departure.event.table
            del records[place := _place(departure.record)][table], self._records[table]
            if not records[place]:
                del records[place]
        return taken


def _file(index: _Index, departure: Departure) -> None:
    records = index.setdefault(departure.source, {})
    records.setdefault(_place(departure.record), {})[departure.event.table] = None


def _place(record: Position) -> Position:
    """The same for all of the Kafka records that one statement was split into."""
    return record.but(text="", at_ms=None, record=None, record_ms=None)
