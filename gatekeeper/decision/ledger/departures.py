"""Tables that were renamed away and may yet come back.

Debezium splits a swap into several records with one position, so the first of them must not
read as a drop.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.base import Value
from gatekeeper.model.events import Dropped
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId


class Departure(Value):
    version: Literal[1] = 1
    source: str
    event: Dropped
    record: Position
    """Of the whole record, so that a swap may take several statements of one script."""
    since: datetime | None


class Departures:
    def __init__(self, records: StateRecords) -> None:
        self._records = records.section("departure")

    def add(self, departure: Departure) -> None:
        self._records.setdefault(departure.event.table, departure.model_dump_json())

    def tables(self) -> list[TableId]:
        return list(map(TableId, self._records))

    def destination(self, table: TableId) -> TableId | None:
        text = self._records.get(table)
        return Departure.model_validate_json(text).event.renamed_to if text else None

    def came_back(self, table: TableId, position: Position) -> None:
        if table in self._records:
            self._take(lambda d: d.event.table == table and (position.compare(d.record) or 0) >= 0)

    def overtaken(self, source: str, position: Position) -> list[Departure]:
        """Those that a later statement of their source shows to be really gone."""
        return self._take(lambda d: d.source == source and (position.compare(d.record) or 0) > 0)

    def expired(self, before: datetime | None) -> list[Departure]:
        return self._take(lambda d: before is None or d.since is None or d.since <= before)

    def _take(self, wanted: Callable[[Departure], bool]) -> list[Departure]:
        taken = list(filter(wanted, map(Departure.model_validate_json, self._records.values())))
        for departure in taken:
            del self._records[departure.event.table]
        return taken
