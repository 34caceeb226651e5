"""Keeps each partitioned table's list of partitions as a script is folded, and tells of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.effects import DdlEvent, Effects
from gatekeeper.ddl.catalog.records import Table
from gatekeeper.model.events import DatabaseDropped, Dropped, Sighting, StreamEvent, Unfollowed
from gatekeeper.model.tables import TableId

Written: TypeAlias = Sequence[tuple[Table | None, Table | None]]
"""Each table that a statement wrote, before and after."""


class Partitions:
    """For one script. Only the table at the top has a list, and that one covers every depth."""

    def __init__(self, catalog: Catalog, judged_apart: Callable[[TableId], bool]) -> None:
        """A partition has events of its own only if it is `judged_apart`."""
        self._catalog, self._judged_apart = catalog, judged_apart
        self._roots: dict[str, str] = {}
        self._index((None, table) for table in catalog.mentioning(Table, "partitions"))

    def relist(self, effects: Effects, written: Written) -> None:
        """Writes what the statement did into the lists."""
        moved: dict[str, str] = {old: new for new, old in effects.origins.items()}
        removed = (old.id for old, new in written if old and not new)
        gone = {*effects.dropped, *removed}
        for root in {self._roots[name] for name in gone if name in self._roots}:
            self._edit(moved.get(root, root), leaving=gone - moved.keys(), moved=moved)
        for id_ in self._roots.keys() & effects.rewritten.keys():
            # A partition's generated column may have an expression of its own.
            top = TableId(self._roots[id_])
            effects.rewrite(top, effects.rewritten[TableId(id_)])
            self._edit(top)
        for old, new in written:
            if old and new and new.retired and old.shape != new.shape:
                self._catalog.put(new.model_copy(update={"retired": False}))
        for name in effects.detached:
            table = self._catalog.get(Table, name)
            below = list(self._below(table)) if table else []
            self._edit(self._roots.get(name, name), leaving={name, *below})
            if table:
                self._catalog.put(table.model_copy(update={"partitions": below, "retired": True}))
                effects.stated.add(name)
        joined: dict[str, str] = {}
        for parent, name in effects.attached:
            table = self._catalog.get(Table, name)
            below = table.partitions if table else []
            joined[name] = joined.get(parent) or self._roots.get(parent, parent)
            self._edit(joined[name], joining=[name, *below])
            self._edit(name, leaving=below)

    def told(self, events: Iterable[DdlEvent], written: Written) -> Iterator[DdlEvent]:
        """The statement's events as the worker needs them, in which a parent stands for its own."""
        earlier = self._roots.copy()
        self._index(written)
        before = {old.id: old for old, _ in written if old}
        after = {new.id: new for _, new in written if new}
        for event in events:
            if isinstance(event, DatabaseDropped):
                yield event
                continue
            old, new = before.get(event.table), after.get(event.table)
            root = (earlier if isinstance(event, Dropped) else self._roots).get(event.table)
            routine = root or (isinstance(event, Dropped) and old and old.retired)
            had_partitions = bool(old and old.partitions)
            if isinstance(event, Sighting) and new:
                # Nothing is known of the partitions of a table that was seeded without them.
                if new.partitions or had_partitions or not new.seeded:
                    event = event.but(partitions=new.partitions)
                routine = routine and not had_partitions
            elif isinstance(event, Unfollowed):
                # The doubt must hold someone: the partition, unless its parent is held for it.
                routine = root in after and after[root].unknown
            if not routine or self._judged_apart(event.table):
                yield event
            elif root and isinstance(event, StreamEvent):
                yield event.but(table=root)

    def _index(self, written: Iterable[tuple[Table | None, Table | None]]) -> None:
        pairs = list(written)
        for name in (name for old, _ in pairs if old for name in old.partitions):
            self._roots.pop(name, None)
        self._roots |= {name: new.id for _, new in pairs if new for name in new.partitions}

    def _edit(
        self,
        root: str,
        *,
        leaving: Iterable[str] = (),
        joining: Iterable[str] = (),
        moved: dict[str, str] | None = None,
    ) -> None:
        if table := self._catalog.get(Table, root):
            # The first release linked partitions to their parents, and kept no list.
            known, left = table.partitions or self._below(table), set(leaving)
            kept = ((moved or {}).get(name, name) for name in known if name not in left)
            table.partitions = list(dict.fromkeys([*kept, *joining]))
            self._catalog.put(table)

    def _below(self, table: Table) -> Iterator[str]:
        for child in self._catalog.mentioning(Table, table.id) if table.has_children else ():
            if child.partition and table.id in child.parents:
                yield child.id
                yield from self._below(child)
