"""Follows each column of a table through statements that rename, retype, drop and add them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gatekeeper.ddl.postgres.conversions import conversion
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Rewrite, Sighting
from gatekeeper.model.types import Sized, Type
from gatekeeper.policy.fit import fits


@dataclass(slots=True)
class _Trail:
    first: Column
    last: Column
    added: bool
    told: Rewrite | None = None
    """The first rewrite that a statement told of, unless a later one replaced the column."""
    ways: dict[Type, None] = field(default_factory=dict)
    """The types that it has had which hold less than its first."""

    def extend(self, column: Column, told: Rewrite | None) -> None:
        self.told = told if told is Rewrite.REPLACED else self.told or told
        was, way = self.first.type, column.type
        # A change of type refuses a string that is too long. Only a cast cuts it, and that is told.
        if was and way and not isinstance(way, Sized) and not fits(was, way):
            self.ways[way] = None
        self.last = column

    @property
    def rewrite(self) -> Rewrite | None:
        if self.told or self.added:
            return self.told
        lossy = [way for way in self.ways if way != self.last.type]
        return Rewrite.ROUNDED if conversion(self.first.type, lossy, self.last.type) else None

    @property
    def as_filled(self) -> Column:
        """The rows that were there got a new column's first default, whatever became of that."""
        if not self.added or self.first.default == self.last.default:
            return self.last
        return self.last.but(default=self.first.default, nullable=self.first.nullable)


class Lineage:
    def __init__(self, found: ColumnSet) -> None:
        self._found = found
        self._trails = {column.name: _Trail(column, column, False) for column in found.columns}
        """Those of the columns that are left, in their order and by their last names."""

    def follow(self, statements: Iterable[Sighting]) -> None:
        for statement in statements:
            trails, renames = self._trails, statement.renames
            staying = {name: trail for name, trail in trails.items() if name not in renames}
            moved = staying | {new: trails[old] for old, new in renames.items() if old in trails}
            self._trails = {}
            for column in statement.shape.columns:
                trail = moved.get(column.name) or _Trail(column, column, True)
                trail.extend(column, statement.rewritten.get(column.name))
                self._trails[column.name] = trail

    def renames(self) -> dict[str, str]:
        return {old: new for old, new in self._survivors().items() if old != new}

    def rewritten(self) -> dict[str, Rewrite]:
        """A column is replaced if the one that had its name at the start is gone."""
        if not self._found.columns:
            return {}
        vacated = self._found.by_name.keys() - self._survivors()
        return {
            name: how
            for name, trail in self._trails.items()
            if (how := Rewrite.REPLACED if name in vacated else trail.rewrite)
        }

    def as_filled(self) -> list[Column]:
        return [trail.as_filled for trail in self._trails.values()]

    def _survivors(self) -> dict[str, str]:
        """The last name of each column that was found and is left, by its first."""
        return {trail.first.name: name for name, trail in self._trails.items() if not trail.added}
