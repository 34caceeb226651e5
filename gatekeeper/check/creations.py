"""Tells which states of a table are only steps in its creation, and so are not judged.

    CREATE TABLE orders (id bigint NOT NULL);
    ALTER TABLE orders ALTER id SET DEFAULT nextval('orders_id_seq');
    ALTER TABLE orders ADD PRIMARY KEY (id);

That is one table as pg_dump writes it. Judged one by one, the statements would change its key.
"""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from gatekeeper.ddl.catalog.effects import DdlEvent
from gatekeeper.ddl.fold import Step
from gatekeeper.model.events import (
    DatabaseDropped,
    Dropped,
    Sighting,
    TableEvent,
    Unfollowed,
)
from gatekeeper.model.tables import TableId

_CREATE_TABLE = re.compile(r"(?i)CREATE\s+(?:\w+\s+){0,2}TABLE\b")

_Key: TypeAlias = tuple[TableId, type[TableEvent], tuple[int, ...], str | None]


@dataclass(frozen=True)
class _Creation:
    last: Sighting
    first_of_its_name: bool
    """Otherwise it replaces a table, as a second dump does, and its end is compared with that."""

    def goes_on_with(self, sighting: Sighting) -> bool:
        """A table that replaces another has readers, so only what a dump defers is part of it."""
        same = sighting.shape.by_name.keys() == self.last.shape.by_name.keys()
        return self.first_of_its_name or (same and not (sighting.renames or sighting.rewritten))


class Creations:
    """`watch` is shown one run of the files. `sift` then serves any later run of the same."""

    def __init__(self, known: Iterable[TableId], deployed: Container[str]) -> None:
        """What the files in `deployed` create may have readers by now."""
        self.new: set[TableId] = set()
        """The tables that nobody had known."""
        self._known, self._deployed = set(known), deployed
        self._open: dict[TableId, _Creation] = {}
        self._instead: dict[_Key, DdlEvent | None] = {}

    @property
    def take_several_steps(self) -> bool:
        return bool(self._instead)

    def watch(self, step: Step) -> Step:
        for event in step.events:
            match event:
                case Sighting():
                    self._see(event)
                case Dropped() | Unfollowed():
                    self._open.pop(event.table, None)
                    if isinstance(event, Dropped) and event.renamed_to:
                        self._known.add(event.renamed_to)
                case DatabaseDropped():
                    self._open.clear()
                case _ if (made := self._open.get(event.table)) and made.first_of_its_name:
                    self._instead[_key(event)] = None  # Its stream has told nobody anything yet.
        return step

    def sift(self, step: Step) -> Step:
        return replace(step, events=tuple(self._judged(step.events)))

    def _judged(self, events: Iterable[DdlEvent]) -> Iterator[DdlEvent]:
        for event in events:
            if isinstance(event, DatabaseDropped):
                yield event
            elif kept := self._instead.get(_key(event), event):
                yield kept

    def _see(self, sighting: Sighting) -> None:
        table = sighting.table
        creation = self._open.pop(table, None)
        if creation and creation.goes_on_with(sighting):
            self._instead[_key(creation.last)] = None
            self._instead[_key(sighting)] = sighting.but(renames={}, rewritten={})
            self._open[table] = replace(creation, last=sighting)
        elif table not in self._known and sighting.position.text not in self._deployed:
            self.new.add(table)
            self._open[table] = _Creation(sighting, first_of_its_name=True)
        elif _CREATE_TABLE.match(sighting.ddl or ""):
            self._open[table] = _Creation(sighting, first_of_its_name=False)
        self._known.add(table)


def _key(event: TableEvent) -> _Key:
    shape = event.shape.fingerprint if isinstance(event, Sighting) else None
    return event.table, type(event), event.position.order, shape
