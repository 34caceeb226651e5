"""What an online schema change did to stored values in its copy, kept until that is swapped in.

`ALTER TABLE _orders_gho DROP note, ADD note text` empties `note`, though the copy gets no verdict
and the swap then shows the shape that `orders` always had.
"""

from typing import Literal

from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.base import Value
from gatekeeper.model.events import Dropped, Rewritten, Sighting, TableEvent
from gatekeeper.model.tables import TableId


class _Copy(Value):
    version: Literal[1] = 1
    rewritten: Rewritten = {}


class Helpers:
    def __init__(self, records: StateRecords, source: str) -> None:
        self._records = records.section("helper", source)

    def note(self, event: TableEvent) -> None:
        """An event of a helper table."""
        if isinstance(event, Dropped) and not event.renamed_to:
            self._take(event.table)
        elif isinstance(event, Sighting) and event.route.knows.statements:
            earlier = {event.renames.get(n, n): how for n, how in self._take(event.table).items()}
            if rewritten := earlier | self.swapped_in(event).rewritten:
                self._records[event.table] = _Copy(rewritten=rewritten).model_dump_json()

    def swapped_in(self, sighting: Sighting) -> Sighting:
        """With the rewrites of the helper whose name it had, if it had one."""
        if not (sighting.renamed_from and (earlier := self._take(sighting.renamed_from))):
            return sighting
        lasting = {name: how for name, how in earlier.items() if name in sighting.shape.by_name}
        return sighting.but(rewritten=lasting | sighting.rewritten)

    def _take(self, table: TableId) -> Rewritten:
        return _Copy.model_validate_json(self._records.pop(table, "{}")).rewritten
