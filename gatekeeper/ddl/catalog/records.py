"""What the catalog stores. These are working copies: edit one, then put it back."""

from collections import Counter
from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from gatekeeper.ddl.syntax.lexer import Malformed, Unreadable
from gatekeeper.model.columns import Column, ColumnSet, TypeText
from gatekeeper.model.events import Identity
from gatekeeper.model.limits import MAX_COLUMNS
from gatekeeper.model.tables import Dialect, TableId


class _Mutable(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Record(_Mutable):
    suffix: ClassVar[str] = ""
    """Ends the key, as each kind of object has its own names."""
    version: Literal[1] = 1
    id: str


class Attribute(_Mutable):
    """A column, with what later statements need to know of it beyond its shape."""

    name: str
    type: TypeText | None = None
    native: str | None = None
    nullable: bool | None = True
    default: str | None = None
    logged: bool = True
    charset: str | None = None
    auto_increment: bool = False
    sequence: tuple[str, ...] | None = None
    """The schema and name of the sequence that it owns."""
    computed_from: list[str] = Field(default_factory=list)
    """The names in a generated column's expression."""
    constraint: str | None = None
    """The name of its NOT NULL in PostgreSQL, and of its default in SQL Server."""
    parents: int = 0
    """How many tables it is inherited from."""
    local: bool = True
    """Whether the table also declares it itself, and so keeps it when a parent drops it."""


class Table(Record):
    dialect: Dialect
    unknown: str | None = None
    """Why the shape is not known. If set, the columns mean nothing."""
    columns: list[Attribute] = Field(default_factory=list)
    key: list[str] | None = Field(default_factory=list)
    key_name: str | None = None
    seeded: bool = False
    """Taken from a column set, so that the names of its constraints were never seen."""
    constraints: list[str] = Field(default_factory=list)
    """Named constraints that affect no column."""
    unique_indexes: dict[str, list[str]] = Field(default_factory=dict)
    """Their columns, as one may be promoted to the key."""
    charset: str | None = None
    parents: list[str] = Field(default_factory=list)
    partition: bool = False
    of_type: str | None = None
    """The composite type that gives it its columns."""
    has_children: bool = False
    partitions: list[str] = Field(default_factory=list)
    """At any depth, if it is no partition itself. They need not be in the catalog."""
    retired: bool = False
    """A detached partition whose columns are as they were. To drop or rename it is routine."""
    identity: Literal["default", "index", "full", "nothing"] = "default"

    @property
    def table_id(self) -> TableId:
        return TableId(self.id)

    @property
    def shape(self) -> ColumnSet | None:
        if self.unknown:
            return None
        columns = tuple(
            Column(
                name=c.name,
                type=c.type,
                native=c.native,
                nullable=c.nullable,
                default=c.default,
                logged=c.logged and not (c.computed_from and self.dialect is Dialect.POSTGRES),
            )
            for c in self.columns
        )
        return ColumnSet(columns=columns, key=None if self.key is None else tuple(self.key))

    def identity_as(self, renames: Mapping[str, str]) -> Identity:
        columns = self.key or () if self.identity == "default" else ()
        return Identity(kind=self.identity, columns=tuple(renames.get(c, c) for c in columns))

    def folded(self, name: str) -> str:
        """The form in which two column names are compared."""
        return name if self.dialect is Dialect.POSTGRES else name.lower()

    def find(self, name: str) -> Attribute | None:
        if self.dialect is Dialect.POSTGRES:
            return next((column for column in self.columns if column.name == name), None)
        wanted = name.lower()
        return next((column for column in self.columns if column.name.lower() == wanted), None)

    def column(self, name: str) -> Attribute:
        if found := self.find(name):
            return found
        raise Unreadable(f"there is no column {name!r}", "undefined_column")

    def add(self, column: Attribute) -> None:
        if self.find(column.name):
            raise Unreadable(f"there is a column {column.name!r} already", "duplicate_column")
        self.columns.append(column)
        check_width(len(self.columns))

    def drop(self, name: str) -> list[Attribute]:
        """Drops a column with those computed from it, and the whole key if it is a part of that."""
        column = self.column(name)
        gone = [c for c in self.columns if c is column or column.name in c.computed_from]
        names = {each.name for each in gone}
        self.columns = [each for each in self.columns if each.name not in names]
        if names.intersection(self.key or ()):
            self.key, self.key_name = [], None
        return gone

    def has_constraint(self, name: str) -> bool:
        names = (self.key_name, *self.constraints, *(c.constraint for c in self.columns))
        return self.folded(name) in map(self.folded, filter(None, names))

    def rename_constraint(self, old: str, new: str) -> bool:
        """Renames a constraint or a unique index, and says whether the table had it."""

        def renamed(name: str) -> str:
            return new if self.folded(name) == self.folded(old) else name

        found = self.has_constraint(old) or old in self.unique_indexes
        self.key_name = self.key_name and renamed(self.key_name)
        self.constraints = [renamed(name) for name in self.constraints]
        self.unique_indexes = {
            renamed(name): pieces for name, pieces in self.unique_indexes.items()
        }
        for column in self.columns:
            column.constraint = column.constraint and renamed(column.constraint)
        return found

    def rename(self, old: str, new: str) -> None:
        column = self.column(old)
        if self.find(new) not in (None, column):
            raise Unreadable(f"there is a column {new!r} already", "duplicate_column")
        lists = (self.key or [], *self.unique_indexes.values())
        for names in (*lists, *(other.computed_from for other in self.columns)):
            names[:] = [new if name == column.name else name for name in names]
        column.name = new

    def settle(self) -> None:
        """Checks the table as a server would, and makes the key's columns NOT NULL."""
        check_width(len(self.columns))
        by_name = {self.folded(column.name): column for column in self.columns}
        if len(by_name) < len(self.columns):
            ((name, _),) = Counter(self.folded(c.name) for c in self.columns).most_common(1)
            raise Unreadable(f"the column {name!r} appears twice", "duplicate_column")
        if self.key:
            members = [by_name.get(self.folded(name)) or self.column(name) for name in self.key]
            self.key = list(dict.fromkeys(column.name for column in members))
            for column in members:
                column.nullable = False


class UserType(Record):
    """An enum, a domain or alias of another type, or a composite."""

    suffix = "#type"
    members: list[str] | None = None
    base: Attribute | None = None
    attributes: list[Attribute] | None = None


class Other(Record):
    """A view, sequence or foreign table: statements may call it a table, and it has no events."""

    suffix = "#other"


class Database(Record):
    suffix = "#database"
    charset: str


class Routine(Record):
    """A procedure or function whose body has DDL for these tables."""

    suffix = "#routine"
    tables: list[tuple[str, ...]]


class Savepoint(_Mutable):
    name: str | None = None
    before: dict[str, str | None] = Field(default_factory=dict)
    """The records that have changed since, as they were."""


class Session(Record):
    """What one statement leaves for the next on the same connection."""

    suffix = "#session"
    given: str | None = None
    """The database that came with the script."""
    database: str | None = None
    search_path: list[str] = Field(default_factory=list)
    temporary: list[str] = Field(default_factory=list)
    variables: dict[str, list[str]] = Field(default_factory=dict)
    """The texts that each variable or prepared statement may hold; none if it is null."""
    savepoints: list[Savepoint] = Field(default_factory=list)
    """Of the open transaction, whose start is the first."""


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Malformed(f"the table is over the limit of {MAX_COLUMNS} columns")
