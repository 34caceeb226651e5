"""What a statement did that the catalog does not show, and the events that it all comes to."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple, TypeAlias

from gatekeeper.ddl.catalog.feeds import Feed
from gatekeeper.ddl.catalog.records import Attribute, Table
from gatekeeper.model.events import (
    DatabaseDropped,
    Dropped,
    Identity,
    IdentityChanged,
    Rewrite,
    RowsAdded,
    RowsRemoved,
    Sighting,
    StreamEvent,
    Unfollowed,
    Unpublished,
    VersioningChanged,
)
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import TableId

DdlEvent: TypeAlias = Sighting | Dropped | Unfollowed | StreamEvent | DatabaseDropped


class Silenced(NamedTuple):
    """The members of an `Unpublished` that the statement does not give."""

    table: TableId
    cause: str
    columns: tuple[str, ...] = ()


@dataclass(slots=True)
class Effects:
    stated: set[str] = field(default_factory=set)
    """Tables to report even if their shape is as before: created, renamed into, or lost."""
    dropped: list[TableId] = field(default_factory=list)
    """Including those that the catalog never had, which another route may know."""
    origins: dict[TableId, TableId] = field(default_factory=dict)
    """For each renamed table, the id that it had before the statement."""
    renames: dict[TableId, dict[str, str]] = field(default_factory=dict)
    rewritten: dict[TableId, dict[str, Rewrite]] = field(default_factory=dict)
    vacated: set[tuple[TableId, str]] = field(default_factory=set)
    """The names of dropped columns, each with its table."""
    defaulted: set[tuple[TableId, str]] = field(default_factory=set)
    """The lower-case names of the columns that MySQL added with a default, each with its table."""
    defined: dict[str, Attribute] = field(default_factory=dict)
    """By lower-case name: MySQL's columns that it redefines, or adds as generated or spatial."""
    versioned: dict[TableId, bool] = field(default_factory=dict)
    """The tables whose system versioning it adds or drops."""
    emptied: list[TableId] = field(default_factory=list)
    loaded: list[TableId] = field(default_factory=list)
    """Tables that got rows with no insert events."""
    unpublished: list[Silenced] = field(default_factory=list)
    identities: dict[str, Identity | None] = field(default_factory=dict)
    """The tables whose replica identity it sets, with that if the catalog has no record of one."""
    feeds: dict[tuple[str, str], Feed] = field(default_factory=dict)
    """By table and publication, what was being sent where it may now be less."""
    lapsed: set[str] = field(default_factory=set)
    """The tables that it takes out of the stream, if only for a while."""
    databases: list[str] = field(default_factory=list)
    attached: list[tuple[str, str]] = field(default_factory=list)
    """Each parent, with its new partition."""
    detached: list[str] = field(default_factory=list)
    skipped: list[TableId] = field(default_factory=list)
    """Those that it would alter or rename `IF EXISTS`, and that the catalog lacks."""

    def copy(self) -> "Effects":
        return Effects(*(getattr(self, each.name).copy() for each in fields(self)))

    def suspect(self, doubtful: "Effects") -> None:
        """Takes over the harm of a block that may not have run, since it may have."""
        self.emptied += doubtful.emptied
        self.loaded += doubtful.loaded
        self.versioned |= doubtful.versioned
        self.unpublished += doubtful.unpublished
        self.identities |= doubtful.identities
        self.feeds = doubtful.feeds | self.feeds
        self.lapsed |= doubtful.lapsed
        self.attached += doubtful.attached
        for id_, columns in doubtful.rewritten.items():
            self.rewrite(id_, columns)

    def unpublish(self, table: TableId, cause: str, columns: Iterable[str] = ()) -> None:
        self.unpublished.append(Silenced(table, cause, tuple(columns)))

    def rename_table(self, old: TableId, new: TableId) -> None:
        if old not in self.origins:
            self.dropped.append(old)
        self.origins[new] = self.origins.pop(old, old)
        self.renames[new] = self.renames.pop(old, {})
        self.rewritten[new] = self.rewritten.pop(old, {})
        self.stated.add(new)

    def rename_columns(self, table: TableId, renames: Mapping[str, str]) -> None:
        """The renames take effect at once, so two of them may be a swap."""
        earlier = self.renames.get(table, {})
        first_names = {new: old for old, new in earlier.items()}
        self.renames[table] = earlier | {first_names.get(a, a): b for a, b in renames.items()}
        rewritten = self.rewritten.get(table, {})
        self.rewritten[table] = {renames.get(name, name): how for name, how in rewritten.items()}

    def rewrite(self, table: TableId, columns: Mapping[str, Rewrite]) -> None:
        self.rewritten[table] = {**self.rewritten.get(table, {}), **columns}

    def vacate(self, table: TableId, column: str) -> None:
        """A column is dropped. If it was renamed first, another may have its old name by now."""
        self.vacated.add((table, column))
        renames = self.renames.get(table, {})
        if first := next((old for old, new in renames.items() if new == column), None):
            self.renames[table] = {old: new for old, new in renames.items() if old != first}
            self.rewrite(table, {first: Rewrite.REPLACED})

    def fill(self, table: TableId, column: str) -> None:
        """A column takes this name, which may be that of one that the statement has dropped."""
        if (table, column) in self.vacated:
            self.rewrite(table, {column: Rewrite.REPLACED})

    def _versioning(
        self, before: Mapping[TableId, Table], after: Mapping[TableId, Table]
    ) -> Iterator[tuple[TableId, bool]]:
        """Where the period's end is a declared column, the shape shows the new key already."""
        for id_ in dict.fromkeys([*self.versioned, *after]):
            old, new = before.get(id_), after.get(id_)
            if not (old and new):
                versioned = self.versioned.get(id_)
            elif old.key == new.key:
                differs = {old.versioned, new.versioned} == {True, False}
                versioned = new.versioned if differs else self.versioned.get(id_)
            else:
                continue
            if versioned is not None:
                yield id_, versioned

    def events(
        self,
        written: Iterable[tuple[Table | None, Table | None]],
        position: Position,
        ddl: str | None,
    ) -> Iterator[DdlEvent]:
        """The net of the statement: a table that came and went within it has no event."""
        pairs = list(written)
        before = {TableId(old.id): old for old, _ in pairs if old}
        after = {TableId(new.id): new for _, new in pairs if new}
        moved = {old: new for new, old in self.origins.items() if new in after}
        within = tuple(f"{database}." for database in self.databases)
        for database in self.databases:
            yield DatabaseDropped(database=database, position=position, ddl=ddl)
        for id_ in dict.fromkeys([*self.dropped, *before]):
            if id_ not in after and not id_.startswith(within):
                yield Dropped(table=id_, renamed_to=moved.get(id_), position=position, ddl=ddl)
        for id_, table in after.items():
            old, shape = before.get(self.origins.get(id_, id_)), table.shape
            renames = _as_stored(self.renames.get(id_, {}), old, table)
            same = old and old.shape == shape and (not shape or old.partitions == table.partitions)
            rewritten = _of_lasting_columns(self.rewritten.get(id_, {}), old, table)
            same = same and old and old.encodings == table.encodings
            if same and not renames and not rewritten and id_ not in self.stated:
                continue
            if shape is None:
                yield Unfollowed(
                    table=id_,
                    cause=table.unknown or "",
                    rewritten=rewritten,
                    position=position,
                    ddl=ddl,
                )
            else:
                yield Sighting(
                    table=id_,
                    route=Route.SQL,
                    shape=shape,
                    encodings=table.encodings,
                    renames=renames,
                    rewritten=rewritten,
                    renamed_from=None if self.origins.get(id_) == id_ else self.origins.get(id_),
                    dialect=table.dialect,
                    position=position,
                    ddl=ddl,
                )
        # A block that drops a table and makes it again leaves its shape, and none of its rows.
        remade = (t for t in self.dropped if t in before and t in after and t not in self.origins)
        for id_ in dict.fromkeys([*self.emptied, *(t for t in remade if t not in moved)]):
            yield RowsRemoved(table=id_, position=position, ddl=ddl)
        for id_ in dict.fromkeys(self.loaded):
            yield RowsAdded(table=id_, position=position, ddl=ddl)
        for id_, versioned in self._versioning(before, after):
            yield VersioningChanged(table=id_, versioned=versioned, position=position, ddl=ddl)
        for name, now in self.identities.items():
            if now:
                was = Identity(kind="unknown")
                yield IdentityChanged(
                    table=TableId(name), before=was, after=now, position=position, ddl=ddl
                )
        for id_, cause, columns in dict.fromkeys(self.unpublished):
            yield Unpublished(table=id_, cause=cause, columns=columns, position=position, ddl=ddl)


def _of_lasting_columns(
    rewritten: Mapping[str, Rewrite], before: Table | None, after: Table
) -> dict[str, Rewrite]:
    """Spelled as the table has them. One that the statement made has no values to lose."""
    if after.unknown:
        return dict(rewritten)
    found = ((after.find(name), how) for name, how in rewritten.items() if before)
    return {
        column.name: how
        for column, how in found
        if column and before and (how is not Rewrite.REPLACED or before.find(column.name))
    }


def _as_stored(renames: Mapping[str, str], before: Table | None, after: Table) -> dict[str, str]:
    """The renames that took place, spelled as the tables have them and not as the DDL does."""
    if not before or not renames:
        return {}
    olds, news = ({t.folded(c.name): c.name for c in t.columns} for t in (before, after))
    pairs = ((olds.get(after.folded(a)), news.get(after.folded(b))) for a, b in renames.items())
    return {old: new for old, new in pairs if old and new and old != new}
