"""What the catalog stores. These are working copies: edit one, then put it back."""

from collections import Counter
from typing import ClassVar, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from gatekeeper.ddl.syntax.lexer import Malformed, Unreadable
from gatekeeper.model.columns import Column, ColumnSet, TypeText
from gatekeeper.model.events import Identity
from gatekeeper.model.limits import MAX_COLUMNS
from gatekeeper.model.tables import Dialect, TableId

IdentityKind: TypeAlias = Literal["default", "index", "full", "nothing"]

SYSTEM_TIME = "system_time"
"""The period by which MariaDB versions a table's rows."""
UNKNOWN_DEFAULT = "gatekeeper_unknown_default"
"""One that only the server knows. A shape then tells the column's name and type, and no more."""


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
    encoding: TypeText | None = Field(None, exclude_if=lambda sent: sent is None)
    """How rows carry it, if that depends on a spelling which a statement has shown."""
    auto_increment: bool = False
    sequence: tuple[str, ...] | None = None
    """The schema and name of the sequence that it owns."""
    computed_from: list[str] = Field(default_factory=list)
    """The names in a generated column's expression."""
    expression: str | None = None
    """In MySQL, a digest of that expression."""
    invisible: bool = False
    """`SELECT *` leaves it out."""
    period: tuple[str, int] | None = None
    """The period of MariaDB that it starts (0) or ends (1)."""
    constraint: str | None = None
    """The name of its NOT NULL in PostgreSQL, and of its default in SQL Server."""
    parents: int = 0
    """How many tables it is inherited from."""
    local: bool = True
    """Whether the table also declares it itself, and so keeps it when a parent drops it."""


class Listing(_Mutable):
    """A table's entry in a publication."""

    columns: list[str] = Field(default_factory=list)
    """Empty for all of them."""
    row_filter: str | None = None
    """A digest, as the filter may hold a literal."""
    filtered_by: list[str] = Field(default_factory=list)
    """The names in the filter."""


class Table(Record):
    dialect: Dialect
    unknown: str | None = None
    """Why the shape is not known. If set, the columns mean nothing."""
    perhaps: bool = False
    """Not even whether it exists is known."""
    columns: list[Attribute] = Field(default_factory=list)
    key: list[str] | None = Field(default_factory=list)
    key_name: str | None = None
    key_deferrable: bool = False
    """PostgreSQL takes such a key for no replica identity."""
    seeded: bool = False
    """Taken from a column set, so that the names of its constraints were never seen."""
    constraints: list[str] = Field(default_factory=list)
    """Named constraints that affect no column."""
    unique_indexes: dict[str, list[str]] = Field(default_factory=dict)
    """Their columns, as one may be promoted to the key or the replica identity."""
    included: dict[str, list[str]] = Field(default_factory=dict)
    """The columns that each of those, or the key's, only carries along."""
    charset: str | None = None
    versioned: bool | None = None
    """Whether MariaDB keeps the old versions of its rows, if a statement has told."""
    parents: list[str] = Field(default_factory=list)
    partition: bool = False
    partitioned: bool = False
    of_type: str | None = None
    """The composite type that gives it its columns."""
    has_children: bool = False
    partitions: list[str] = Field(default_factory=list)
    """At any depth, if it is no partition itself. They need not be in the catalog."""
    retired: bool = False
    """A detached partition whose columns are as they were. To drop or rename it is routine."""
    identity: IdentityKind | None = None
    """PostgreSQL's replica identity, if a statement has set it."""
    identity_index: str | None = None
    unlogged: bool = False
    listings: dict[str, Listing] = Field(default_factory=dict)
    """By the id of each publication that names the table."""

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
                nullable=None if c.default == UNKNOWN_DEFAULT else c.nullable,
                default=None if c.default == UNKNOWN_DEFAULT else c.default,
                logged=c.logged and not (c.computed_from and self.dialect is Dialect.POSTGRES),
            )
            for c in self.columns
        )
        return ColumnSet(columns=columns, key=None if self.key is None else tuple(self.key))

    @property
    def identifying(self) -> list[str] | None:
        """The columns of the replica identity's index, if it is one that was seen."""
        if self.identity_index and self.identity_index == self.key_name:
            return self.key
        return self.unique_indexes.get(self.identity_index or "")

    @property
    def replica_identity(self) -> Identity:
        match self.identity:
            case "full" | "nothing":
                return Identity(kind=self.identity)
            case "index" if columns := self.identifying:
                return Identity(kind="index", columns=tuple(columns))
            case "default" | None if self.key_deferrable:
                return Identity(kind="nothing")
            case "default" | None if self.identity or not self.seeded:
                return Identity(kind="default", columns=tuple(self.key or ()))
        return Identity(kind="unknown")

    @property
    def encodings(self) -> dict[str, TypeText]:
        return {column.name: column.encoding for column in self.columns if column.encoding}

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
        """Drops a column with those computed from it, and all else that any of them is part of."""
        column = self.column(name)
        gone = [c for c in self.columns if c is column or column.name in c.computed_from]
        names = {each.name for each in gone}
        self.columns = [each for each in self.columns if each.name not in names]
        if names.intersection([*(self.key or ()), *self.included.get(self.key_name or "", ())]):
            self.drop_key()
        for index, columns in list(self.unique_indexes.items()):
            if names.intersection([*columns, *self.included.get(index, ())]):
                self.drop_index(index)
        self.listings = {
            publication: listing
            for publication, listing in self.listings.items()
            if names.isdisjoint([*listing.columns, *listing.filtered_by])
        }
        return gone

    def drop_key(self) -> None:
        if self.key_name:
            self.drop_index(self.key_name)
        self.key, self.key_name, self.key_deferrable = [], None, False

    def drop_index(self, name: str) -> None:
        """With its constraint. An index that later takes the name is not the replica identity."""
        self.unique_indexes.pop(name, None)
        self.included.pop(name, None)
        self.constraints = [other for other in self.constraints if other != name]
        if name == self.identity_index:
            self.identity, self.identity_index = "nothing", None

    def has_constraint(self, name: str) -> bool:
        names = (self.key_name, *self.constraints, *(c.constraint for c in self.columns))
        return self.folded(name) in map(self.folded, filter(None, names))

    def rename_constraint(self, old: str, new: str) -> bool:
        """Renames a constraint or a unique index, and says whether the table had it."""

        def renamed(name: str) -> str:
            return new if self.folded(name) == self.folded(old) else name

        found = self.has_constraint(old) or old in (self.identity_index, *self.unique_indexes)
        self.identity_index = self.identity_index and renamed(self.identity_index)
        self.included = {renamed(name): pieces for name, pieces in self.included.items()}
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
        lists = [self.key or [], *self.unique_indexes.values(), *self.included.values()]
        for listing in self.listings.values():
            lists += [listing.columns, listing.filtered_by]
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
    reads: list[str] = Field(default_factory=list)
    """The tables that a PostgreSQL view names."""


class Publication(Record):
    """What it says of single tables is in their `listings`, and so follows them."""

    suffix = "#publication"
    SCHEMA: ClassVar[str] = "pg_catalog"
    """It is in none, and is filed under one that nobody can drop."""
    all_tables: bool = False
    schemas: list[str] = Field(default_factory=list)
    """How the ids in each of them start."""
    operations: list[str] = ["insert", "update", "delete", "truncate"]
    generated: bool = False
    """Whether it sends generated columns unasked."""
    presumed: bool = False
    """It was made elsewhere, so any table may be in it."""
    left: list[str] = Field(default_factory=list)
    """But for these."""

    @classmethod
    def name_in(cls, id_: str) -> str:
        return id_.rpartition(f"{cls.SCHEMA}.")[2]


class Database(Record):
    suffix = "#database"
    charset: str


class Server(Record):
    """The settings with which a new connection starts."""

    suffix = "#server"
    invisible_keys: bool = False


class Parameter(_Mutable):
    name: str
    mode: str = "IN"
    type: str = ""
    optional: bool = False
    default: str | int | None = None


class Definition(_Mutable):
    """A routine's own. PostgreSQL may have several under one name."""

    parameters: list[Parameter] = Field(default_factory=list)
    returns: str = ""
    """The kind of result, such as `value` or `void`. A procedure has none."""
    language: str = ""
    body: str = ""
    acts: bool = False
    """Whether it may itself run DDL."""
    calls: list[tuple[str, ...]] = Field(default_factory=list)

    @property
    def types(self) -> list[str]:
        return [parameter.type for parameter in self.parameters if parameter.mode != "OUT"]


class Routine(Record):
    """A procedure or function that may run DDL, or be asked by a guard."""

    suffix = "#routine"
    tables: list[tuple[str, ...]] = Field(default_factory=list)
    """Those that it has DDL for, which a call makes unknown if the body cannot be followed."""
    definitions: list[Definition] = Field(default_factory=list)


class Migrations(Record):
    """The rows that scripts have put in an Entity Framework history table, whose id this has."""

    suffix = "#migrations"
    applied: list[str] = Field(default_factory=list)
    caught_up: bool = False
    """Whether they are all that the server has. Until then, it may have earlier ones."""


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
    invisible_keys: bool | None = None
    """Whether MySQL makes a key for a new table that has none. Null is as the server says."""
    variables: dict[str, list[str]] = Field(default_factory=dict)
    """The texts that each variable or prepared statement may hold; none if it is null."""
    echoes: list[str] = Field(default_factory=list)
    """Digests of the statements that it has had other nodes run, and may yet run itself."""
    savepoints: list[Savepoint] = Field(default_factory=list)
    """Of the open transaction, whose start is the first."""


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Malformed(f"the table is over the limit of {MAX_COLUMNS} columns")
