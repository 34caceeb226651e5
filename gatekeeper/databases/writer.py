"""What an export needs of a database that it writes to."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from gatekeeper.databases.definitions import Description
from gatekeeper.databases.session import Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Type

LOCK_SECONDS = 10
"""For which a statement waits for a table's lock, since others queue behind it meanwhile."""


class Duplicate(InputError):
    """A unique index refused a row."""

    def __init__(self, server: str, index: str) -> None:
        super().__init__(f"{server}: two rows have the same values in the unique key {index}")
        self.index = index


class NotATable(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not a table; name another with `into`")


class Incoming(NamedTuple):
    """A column of the rows that are to be written."""

    name: str
    type: Type
    arrow: pa.DataType
    nullable: bool | None = True
    native: str = ""
    """The source's own type, if the source is the same kind of database."""


class Unique(NamedTuple):
    name: str
    columns: tuple[str, ...]
    """Empty if it is partial, or on an expression or a prefix."""
    primary: bool
    dropping: str


class Obstacle(NamedTuple):
    reason: str
    statements: list[str]


class Adoption(NamedTuple):
    """A staging table that is to become the table."""

    staging: Table
    extra: Sequence[str]
    """The columns that it is to lose."""
    key: Sequence[str]
    table: Table
    comment: str
    stamp: str
    """That which the table must still have. Empty if there is no table yet."""


@dataclass(frozen=True)
class Target:
    """A table, with what decides whether it stores a row as it was given."""

    table: Table
    described: Description
    comment: str
    uniques: Sequence[Unique]
    referenced: bool
    """By a foreign key."""
    partitioned: bool
    """Each of its unique keys must then have the columns that it is partitioned by."""
    obstacles: Sequence[Obstacle] = ()
    """To any write."""
    generated: Mapping[str, list[str]] = field(default_factory=dict)
    """The columns that take no value, each with the statements after which it would."""
    charsets: Mapping[str, str] = field(default_factory=dict)
    """Of the columns that lack some characters."""
    folding: Mapping[str, str] = field(default_factory=dict)
    """The collations under which two different strings may be equal, by column."""
    stamped: frozenset[str] = frozenset()
    """The columns that any UPDATE changes, unless it sets them."""
    casts: Mapping[str, str] = field(default_factory=dict)
    """By column, where a value must be cast: its type, with no length that would cut one."""


class Writer(SqlSession):
    """A session in which nothing is cut or rounded without an error. No error quotes a value."""

    alters_in_transaction: bool
    sees_references: bool
    """Whether `Target.referenced` counts the tables on which this user has no grant."""
    encoding = ""
    """The whole database's, if it lacks some characters."""
    collation: str
    """One under which only equal strings are equal, where a column has to name it."""
    longest_name: int
    most_digits: int
    long_text: str
    options: str
    """Of a new table."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """`Unavailable` at its end leaves open whether it was committed."""
        with self._transaction():
            self.begin()
            yield
            self.rows("COMMIT")

    @contextmanager
    def trial(self) -> Iterator[None]:
        """A transaction that is rolled back."""
        with self._transaction():
            self.begin()
            yield

    def names(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def has(self, table: Table) -> bool:
        return table.name in self.tables_like(table.namespace, table.name)

    def require_name(self, name: str) -> None:
        if not name or "\0" in name or self._name_length(name) > self.longest_name:
            raise InputError(
                f"the target cannot have the name {name!r}: its limit is {self.longest_name}. "
                "Shorten it with `into`, or export a query that renames the column"
            )

    def is_indexable(self, own: Column) -> bool:
        return True

    def stamp(self, table: Table) -> str:
        """Changes when anybody alters the table or makes anything of it. Empty if none would."""
        return ""

    def may_adopt(self, table: Table) -> bool:
        """Whether a staging table could take this one's name, and spare the rows a second copy."""
        return False

    def adopt(self, adoption: Adoption) -> bool:
        """If it cannot, it changes nothing."""
        return False

    def analyze(self, table: Table, columns: Sequence[str]) -> None:
        """Lets the planner know how small a new table is."""

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def change(self, sql: str) -> int:
        """Runs an INSERT, UPDATE or DELETE, and counts the rows that it added or removed."""

    @abstractmethod
    def insert(self, table: Table, batch: pa.RecordBatch, types: Mapping[str, str]) -> None:
        """Into a table whose columns have these types, which `staged` gave."""

    @abstractmethod
    def acquire(self, name: str, seconds: int) -> bool:
        """Takes or keeps a lock that lasts as long as the connection. The name is hexadecimal."""

    @abstractmethod
    def is_read_by(self, source: SqlSession, relation: Relation, table: Table, lock: str) -> bool:
        """Whether the relation, which `source` holds, reads the table. We have acquired `lock`."""

    @abstractmethod
    def resolved(self, table: Table) -> Table:
        """With its namespace, and spelled as the catalog would."""

    @abstractmethod
    def tables_like(self, namespace: str | None, prefix: str) -> list[str]: ...

    @abstractmethod
    def look(self, table: Table, *, lock: bool = False) -> Target | None:
        """None if there is no such table. With `lock`, no DDL follows in this transaction."""

    @abstractmethod
    def declared(self, columns: Sequence[Incoming], key: Sequence[str]) -> dict[str, str]:
        """The types in which a new table holds every value of theirs."""

    @abstractmethod
    def staged(self, columns: Sequence[Incoming], key: Sequence[str]) -> dict[str, str]:
        """The same, among those that `insert` writes."""

    @abstractmethod
    def forms(self, column: Incoming) -> list[Type]:
        """A column that holds one of these can take it, if each value is checked."""

    @abstractmethod
    def collating(self, target: Target, own: Column, to: str | None) -> list[str]:
        """Lets the column hold any character, and compare exactly; in a new type, if given."""

    @abstractmethod
    def creating_staging(
        self, table: Table, types: dict[str, str], keys: Sequence[Sequence[str]], *, lasting: bool
    ) -> str:
        """A server's crash may empty one that is not `lasting`.

        It is joined by the `keys`, of which the first is unique. A server without hash joins
        needs an index for each.
        """

    @abstractmethod
    def create(self, table: Table, types: dict[str, str], key: Sequence[str], comment: str) -> None:
        """The table never exists without its comment."""

    @abstractmethod
    def converted(self, value: str, target: Target, own: Column) -> str:
        """SQL for a staged value, as it is assigned to the column."""

    @abstractmethod
    def matching(self, value: str, target: Target, own: Column) -> str:
        """A condition that an index serves: the column of `t` is exactly that staged value."""

    @abstractmethod
    def updating(self, table: Table, rows: str, on: str, values: Mapping[str, str]) -> str:
        """An UPDATE of the table as `t`, from the rows as `s`."""

    @abstractmethod
    def deleting(self, table: Table, rows: str, on: str) -> str: ...

    @abstractmethod
    def unless_there(self, column: str) -> str:
        """Ends an INSERT that is to do nothing if the key, which has this column, is taken."""

    @abstractmethod
    def digest(self, columns: Sequence[Column]) -> str:
        """SQL for text that differs with these columns of `t`, whatever their types."""

    @abstractmethod
    def literals(self, values: pa.Array, name: str) -> pa.Array: ...

    def _name_length(self, name: str) -> int:
        return len(name)
