"""Whose row is it? A row may name a partition of its table, or only a part of its table's id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, islice
from typing import NamedTuple

from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId, table_id


class TableName(NamedTuple):
    """A table as a record names it."""

    source: str
    id: TableId
    partial: bool = False
    """Parts after the source may be missing: flattened PostgreSQL rows name no database."""

    def fits(self, table: TableId) -> bool:
        if table == self.id or not self.partial:
            return table == self.id
        rest = self.id.removeprefix(self.source)
        return table.startswith(f"{self.source}.") and table[len(self.source) :].endswith(rest)


class TableIndex:
    """The known tables and their partitions, by the ends of their ids."""

    def __init__(self) -> None:
        self._tables: dict[TableId, None] = {}
        self._by_ending: defaultdict[str, set[TableId]] = defaultdict(set)
        self._parents: defaultdict[TableId, dict[TableId, Position | None]] = defaultdict(dict)
        self._by_start: defaultdict[str, list[TableId]] = defaultdict(list)
        self._filed = 0
        """How many tables are in `_by_start`, which few ever need."""

    def add(self, table: TableId, partitions: Mapping[TableId, Position | None]) -> None:
        """`partitions` has where each one left the table, if it has."""
        self._tables[table] = None
        for known in (table, *partitions):
            for parts in (1, 2):
                self._by_ending[_ending(known, known, parts)].add(known)
        for partition, left in partitions.items():
            self._parents[partition][table] = left

    def owners(self, name: TableName, at: Position | None) -> list[TableId]:
        """The tables whose row it may be. More than one means that it cannot be told."""
        named = self._named(name) if name.partial else ()
        # The short id is a table of its own only until one that it fits is known.
        fitting = [table for table in named if table != name.id and name.fits(table)]
        return sorted({self._root(table, at) for table in fitting or [name.id]})

    def absorbed(self, source: str, table: TableId, partitions: Iterable[TableId]) -> set[TableId]:
        """The known tables that may be no more than this one's partitions, or its shorter ids."""
        ids = {short for member in (table, *partitions) for short in _short_ids(source, member)}
        return (self._tables.keys() & ids) - {table}

    def under(self, start: str) -> list[TableId]:
        """The tables of a database or a schema, oldest first."""
        newest = islice(reversed(self._tables), len(self._tables) - self._filed)
        for table in reversed(list(newest)):
            for place in accumulate(table.split(".")[:-1], "{}.{}".format):
                self._by_start[place].append(table)
        self._filed = len(self._tables)
        return list(self._by_start.get(start, ()))

    def _named(self, name: TableName) -> Iterable[TableId]:
        """Without the namesakes of other sources, or of other schemas if the name has its own."""
        rest = name.id.removeprefix(name.source)
        parts = 2 if rest.count(".") > 1 else 1
        return self._by_ending.get(_ending(name.source, rest, parts), ())

    def _root(self, table: TableId, at: Position | None) -> TableId:
        parents = self._parents.get(table, {})
        former = [parent for parent, left in parents.items() if left and at and at.precedes(left)]
        present = [parent for parent, left in parents.items() if left is None]
        # One that was dropped with its rows still in Kafka never became a table of its own.
        last = [] if table in self._tables else list(parents)
        return min(former or present or last, default=table)


def _ending(start: str, end: str, parts: int) -> str:
    """Such as `shop.public.orders`, for two parts of `shop.sales.public.orders`."""
    return ".".join((start.partition(".")[0], *end.split(".")[-parts:]))


def _short_ids(source: str, table: TableId) -> Iterator[TableId]:
    """Its id, and those that a row may give which leaves out parts after the source."""
    yield table
    if table.startswith(f"{source}."):
        parts = table[len(source) + 1 :].split(".")
        yield from (table_id(source, *parts[skipped:]) for skipped in range(1, len(parts)))
