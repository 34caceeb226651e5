"""The statements that bring staged rows into the target, all in the commit's transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.databases.writer import Duplicate, Target, Writer
from gatekeeper.export.sinks.sql.layout import Layout
from gatekeeper.export.sinks.sql.ledger import PREFIX
from gatekeeper.export.sinks.sql.staging import PART, ROW, Group
from gatekeeper.model.columns import Column

IDENTITY = f"{PREFIX}_identity"
_LAST = f"{PREFIX}_last"


@dataclass(frozen=True)
class Loading:
    """In each statement the table is `t`, and the staged rows are `s`."""

    writer: Writer
    target: Target
    layout: Layout
    own: Mapping[str, Column]
    """The table's columns, under the rows' names."""
    match: Sequence[str]
    """The columns by which a staged row finds its like."""

    def fill(self, values: Group, names: Sequence[str], identity: Sequence[str] | None) -> None:
        """Gives earlier rows their values of added columns: by identity, or all the same ones."""
        writer, on = self.writer, "TRUE"
        if identity is not None:
            on = f"s.{IDENTITY} = {writer.digest([self.own[name] for name in identity])}"
        # What the table's owner has put into a column of this name stays.
        sets = {
            own.name: f"COALESCE({self._stored(own)}, {self._staged(name)})"
            for name, own in self.own.items()
            if name in names
        }
        untouched = {name: f"t.{writer.quote(name)}" for name in self.target.stamped}
        writer.change(writer.updating(self.target.table, self._all(values), on, untouched | sets))

    def delete(self, keys: Group) -> int:
        self.writer.analyze(keys.table, self.match)
        return self.writer.change(
            self.writer.deleting(self.target.table, self._all(keys), self._matching)
        )

    def append(self, groups: Sequence[Group]) -> int:
        return sum(self._insert(self._all(group)) for group in groups)

    def merge(self, groups: Sequence[Group], cleared: Collection[str] = ()) -> int:
        """Counts the rows that were new. `cleared` are set to their defaults in the others.

        An upsert would not do: MySQL's takes a row that is alike in any unique key for the same.
        """
        writer, added = self.writer, 0
        # In a `numeric` with no scale, 1.0 and 1.00 are one key.
        fixed = [name for name in self.match if self.own[name].native != "numeric"]
        written = [name for name in self.layout.names if name not in fixed]
        sets = {self.own[name].name: self._staged(name) for name in written}
        sets |= dict.fromkeys(cleared, "DEFAULT")
        for group in groups:
            writer.analyze(group.table, [*self.match, PART, *[ROW] * self.layout.merges])
            rows = self._latest(group) if self.layout.merges else self._all(group)
            if sets:
                writer.change(writer.updating(self.target.table, rows, self._matching, sets))
            missing = f"{self._stored(self.own[self.match[0]])} IS NULL"
            added += self._insert(
                rows, f"LEFT JOIN {self._table} t ON {self._matching} WHERE {missing}"
            )
        return added

    def replace(self, groups: Sequence[Group]) -> int:
        """It deletes, as a reader that began earlier would find a truncated table empty."""
        self.writer.change(f"DELETE FROM {self._table}")
        return self.load_empty(groups)

    def replace_in_place(self, groups: Sequence[Group], former: Collection[str]) -> int:
        """A row that stays is updated. `former` are the columns that are no longer written."""
        writer = self.writer
        for group in groups:
            writer.analyze(group.table, [*self.match, PART])
        absent = " AND ".join(
            f"NOT EXISTS (SELECT 1 FROM {writer.source(group.table)} s"
            f" WHERE {group.condition} AND {self._matching})"
            for group in groups
        )
        writer.change(writer.deleting(self.target.table, "(SELECT 1)", absent))
        self.merge(groups, former)
        rows = writer.count(self.target.table)
        if not self.layout.merges and rows != sum(p.rows for g in groups for p in g.parts):
            raise Duplicate(self._table, f"({', '.join(self.match)})")
        return rows

    def load_empty(self, groups: Sequence[Group]) -> int:
        if not (self.layout.merges and groups):
            return self.append(groups)
        return self._insert(self._latest(groups[0])) + self.merge(groups[1:])

    def _insert(self, rows: str, rest: str = "") -> int:
        names = self.layout.names
        return self.writer.change(
            f"INSERT INTO {self._table} ({self.writer.names([self.own[n].name for n in names])})"
            f" SELECT {', '.join(map(self._staged, names))} FROM {rows} s {rest}"
        )

    def _all(self, group: Group) -> str:
        return f"(SELECT * FROM {self.writer.source(group.table)} WHERE {group.condition})"

    def _latest(self, group: Group) -> str:
        staging, key = self.writer.source(group.table), self.writer.names(self.layout.key)
        last = f"SELECT MAX({ROW}) AS {_LAST} FROM {staging} WHERE {group.condition} GROUP BY {key}"
        joined = f"({last}) latest JOIN {staging} ON {ROW} = {_LAST}"
        return f"(SELECT * FROM {joined} WHERE {group.condition})"

    @property
    def _table(self) -> str:
        return self.writer.source(self.target.table)

    @property
    def _matching(self) -> str:
        writer = self.writer
        return " AND ".join(
            writer.matching(f"s.{writer.quote(name)}", self.target, self.own[name])
            for name in self.match
        )

    def _stored(self, own: Column) -> str:
        return f"t.{self.writer.quote(own.name)}"

    def _staged(self, name: str) -> str:
        return self.writer.converted(f"s.{self.writer.quote(name)}", self.target, self.own[name])
