"""What exports and probes need of a database."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self, TypeAlias

import pyarrow as pa

from gatekeeper.databases.conditions import EVERY_ROW, Condition, Key
from gatekeeper.databases.definitions import Description
from gatekeeper.databases.watchdog import Watchdog
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.tables import Dialect


@dataclass(frozen=True)
class Table:
    namespace: str | None
    """PostgreSQL's schema or MySQL's database. With none, the connection's own."""
    name: str


@dataclass(frozen=True)
class Query:
    sql: str

    @property
    def nested(self) -> str:
        """In parentheses. The line break keeps a closing comment from swallowing one."""
        return f"({self.sql.strip().removesuffix(';')}\n)"


Relation: TypeAlias = Table | Query

DESERTED_SECONDS = 300
"""After this long without a word from us, the server itself ends a `holding` and its lock."""


class NoSuchTable(InputError):
    """The database says that it has none, which is more than that this user cannot see it."""


class Crowded(Unavailable):
    """The server is up, and takes no more connections."""


class SnapshotLost(Unavailable):
    """Its state cannot be read again, so trying again means a new snapshot of every table."""


class Session(ABC):
    """One connection, used by one thread at a time. Driver errors come out as ours.

    The driver runs under a `Watchdog`, so any call can be interrupted, and none hangs for ever.
    """

    dialect: Dialect | None
    database: str | None
    documents: tuple[str, ...] = ()
    """The columns that hold documents in every table, and are judged with no `inside`."""
    _watchdog: Watchdog

    @property
    def open(self) -> bool:
        """False once it is closed, aborted or stalled."""
        return not self._watchdog.ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def abort(self) -> None:
        """From any thread, at once. The call in hand and later ones raise `Aborted`."""
        self._watchdog.abort()

    def close(self) -> None:
        self._watchdog.close(self._disconnect)

    @abstractmethod
    def holding(self, relation: Relation) -> AbstractContextManager[Description]:
        """Inside it no DDL can change the relation. It gives what the relation is like."""

    @abstractmethod
    def snapshot(self, relations: Sequence[Relation]) -> AbstractContextManager[None]:
        """One state of them all, which each `holding` inside it reads."""

    @abstractmethod
    def rejoin(self) -> None:
        """Inside `snapshot`, gets over a statement that failed, or raises `SnapshotLost`."""

    @abstractmethod
    def locate(self, pieces: Sequence[str]) -> Table:
        """The table that an id with these pieces ends in."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """The user's tables, without views."""

    def partitions(self) -> dict[Table, Table]:
        """Those of `tables` that are partitions, each with its direct parent."""
        return {}

    @abstractmethod
    def describe(self, relation: Relation) -> Description:
        """From metadata alone. A query can be described only inside `holding`."""

    @abstractmethod
    def require_readable(self, relation: Relation, columns: Sequence[Column] | None) -> None:
        """Raises `InputError` unless this user may read those columns, or with None all of them."""

    @abstractmethod
    def schema(self, columns: Sequence[Column], as_text: Collection[str] = ()) -> pa.Schema:
        """What `read` gives. Every field is nullable, so that nullability redoes no part."""

    @abstractmethod
    def read(
        self,
        relation: Relation,
        columns: Sequence[Column],
        where: Condition,
        as_text: Collection[str] = (),
    ) -> Generator[pa.RecordBatch, None, None]:
        """Streams the rows. Outside a snapshot, leaving them unread may end the session.

        The times and decimals among `as_text` come as the database prints them, and so with the
        values that Arrow has no room for, such as `infinity`.
        """

    @abstractmethod
    def count(self, relation: Relation, where: Condition = EVERY_ROW) -> int: ...

    @abstractmethod
    def has_rows(self, relation: Relation, where: Condition = EVERY_ROW, *, skip: int = 0) -> bool:
        """Whether more than `skip` rows meet the condition."""

    @abstractmethod
    def first(
        self, relation: Relation, columns: Sequence[Column], where: Condition, *, skip: int = 0
    ) -> Key | None:
        """The least values that those columns have among the `Ranked` rows, after `skip` rows."""

    @abstractmethod
    def last(self, relation: Relation, columns: Sequence[Column], where: Condition) -> Key | None:
        """Likewise, the greatest."""

    @abstractmethod
    def _disconnect(self) -> None:
        """Runs on the watchdog's thread."""
