"""What exports and probes need of a database."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import pyarrow as pa

from gatekeeper.databases.definitions import Definitions, Description
from gatekeeper.databases.values import arrow_type, respelled
from gatekeeper.databases.watchdog import Watchdog
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Type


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
    definitions: Definitions
    database: str | None
    _watchdog: Watchdog
    _snapshot: dict[Relation, InputError | None] | None = None
    """Inside `snapshot`: its relations, each with the reason why it cannot be read, if any."""
    _rejoin: Sequence[str] = ("ROLLBACK TO SAVEPOINT gatekeeper",)
    """Undoes a failure inside a snapshot, and fails itself if the transaction is gone."""

    @property
    def open(self) -> bool:
        """False once it is closed, aborted or stalled."""
        return not self._watchdog.ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def holding(self, relation: Relation) -> Iterator[Description]:
        """A transaction in which no DDL can change the relation, and what the relation is like."""
        with self._transaction() if self._snapshot is None else self._joined(relation):
            if self._snapshot is None:
                self._begin()
            self._lock(relation)
            yield self.describe(relation)

    @contextmanager
    def snapshot(self, relations: Sequence[Relation]) -> Iterator[None]:
        """One state of them all, which each `holding` inside it reads. DDL waits for its end.

        A relation that cannot be locked fails alone, when it is held. Once the transaction is
        gone, `holding` raises `SnapshotLost`.
        """
        try:
            with self._transaction():
                self._snapshot = self._begin_snapshot(relations)
                self.rows("SAVEPOINT gatekeeper")
                yield
        finally:
            self._snapshot = None

    def rejoin(self) -> None:
        """Inside `snapshot`, gets over a statement that failed, or raises `SnapshotLost`.

        A deadlock or a full disk ends the transaction, and later reads would go on without one.
        """
        try:
            for statement in self._rejoin:
                self.rows(statement)
        except (InputError, Unavailable) as error:
            raise SnapshotLost(f"the snapshot was lost ({error}); run the export again") from None

    def schema(self, columns: Sequence[Column], as_text: Collection[str] = ()) -> pa.Schema:
        """What `batches` gives. Every field is nullable, so that nullability redoes no part."""
        printed = self._printed(columns, as_text)
        return pa.schema(
            (column.name, pa.string() if column.name in printed else self._arrow_type(column.type))
            for column in columns
        )

    def batches(
        self,
        relation: Relation,
        columns: Sequence[Column],
        where: str,
        as_text: Collection[str] = (),
    ) -> Generator[pa.RecordBatch, None, None]:
        """Streams the rows. Outside a snapshot, leaving them unread ends the session.

        The times and decimals among `as_text` come as the database prints them, and so with the
        values that Arrow has no room for, such as `infinity`.
        """
        printed = self._printed(columns, as_text)
        selected = (self.key(c) if c.name in printed else self._selected(c) for c in columns)
        sql = f"SELECT {', '.join(selected)} FROM {self.source(relation)} WHERE {where}"
        try:
            stream = self._stream(sql, self.schema(columns, as_text))
            with closing(self._watchdog.each(stream)) as batches:
                yield from (respelled(batch, printed) for batch in batches)
        except (GeneratorExit, InputError):
            if self._snapshot is None:
                self.close()  # Any other statement would wait for the rest of the rows.
            raise

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs a statement with a small result."""
        return self._watchdog.call(partial(self._rows, sql))

    def abort(self) -> None:
        """From any thread, at once. The call in hand and later ones raise `Aborted`."""
        self._watchdog.abort()

    def close(self) -> None:
        self._watchdog.close(self._disconnect)

    def source(self, relation: Relation) -> str:
        """What follows FROM, inside `holding`."""
        if isinstance(relation, Query):
            return f"{relation.nested} AS gatekeeper_query"
        return ".".join(self.quote(piece) for piece in (relation.namespace, relation.name) if piece)

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def sortable(self, column: Column) -> str:
        """An expression by which the column's values are ordered, and compared with a `literal`."""
        return self.quote(column.name)

    def key(self, column: Column) -> str:
        """An expression for the column's value that `literal` can turn back into SQL."""
        return self.quote(column.name)

    @abstractmethod
    def literal(self, value: int | float | str, of: Type | None = None) -> str:
        """SQL for a value that is compared with a column of this type."""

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
    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        """This, `_stream` and `_disconnect` run on the watchdog's thread."""

    @abstractmethod
    def _disconnect(self) -> None: ...

    @abstractmethod
    def _begin(self) -> None:
        """Starts a transaction that cannot write."""

    @abstractmethod
    def _begin_snapshot(self, relations: Sequence[Relation]) -> dict[Relation, InputError | None]:
        """Starts one whose state is fixed after the locks were taken. Returns `_snapshot`."""

    @abstractmethod
    def _stream(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch, None, None]: ...

    def _lock(self, relation: Relation) -> None:
        """Takes the relation's metadata lock."""
        self.rows(f"SELECT 1 FROM {self.source(relation)} LIMIT 0")

    def _try_lock(self, relation: Relation) -> InputError | None:
        try:
            self._lock(relation)
        except InputError as error:
            return error
        return None

    def _end(self) -> None:
        self.rows("ROLLBACK")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._interruptible():
                yield
        finally:
            # A connection that cannot roll back is lost, and its locks went with it.
            with suppress(GatekeeperError):
                self._end()

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """After a signal, nothing waits for the server any more."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            self.abort()
            raise

    @contextmanager
    def _joined(self, relation: Relation) -> Iterator[None]:
        """A part of the snapshot's transaction, whose failure spares the rest."""
        assert self._snapshot is not None
        unknown = InputError(f"{self.source(relation)} is not in the snapshot")
        if refusal := self._snapshot.get(relation, unknown):
            raise refusal
        self.rejoin()
        try:
            with self._interruptible():
                yield
        except Exception:
            self.rejoin()
            raise
        self.rejoin()

    def _printed(
        self, columns: Sequence[Column], as_text: Collection[str]
    ) -> dict[str, pa.DataType]:
        types = {c.name: self._arrow_type(c.type) for c in columns if c.name in as_text}
        return {
            n: of for n, of in types.items() if pa.types.is_temporal(of) or pa.types.is_decimal(of)
        }

    def _arrow_type(self, of: Type | None) -> pa.DataType:
        return arrow_type(of)

    def _selected(self, column: Column) -> str:
        """An expression that brings the column's values over unaltered."""
        return self.quote(column.name)
