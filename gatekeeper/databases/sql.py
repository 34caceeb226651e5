"""What the sessions of SQL databases share: transactions, and the text of their queries."""

import math
from abc import abstractmethod
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from gatekeeper.databases.conditions import (
    EVERY_ROW,
    AllOf,
    AnyOf,
    Bound,
    Condition,
    Key,
    Not,
    Ranked,
    all_of,
)
from gatekeeper.databases.definitions import Definitions, Description
from gatekeeper.databases.session import Query, Relation, Session, SnapshotLost
from gatekeeper.databases.values import arrow_type, respelled
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.model.types import Sized, Type


class SqlSession(Session):
    definitions: Definitions
    _snapshot: dict[Relation, InputError | None] | None = None
    """Inside `snapshot`: its relations, each with the reason why it cannot be read, if any."""
    _rejoin: Sequence[str] = ("ROLLBACK TO SAVEPOINT gatekeeper",)
    """Undoes a failure inside a snapshot, and fails itself if the transaction is gone."""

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

    def require_readable(self, relation: Relation, columns: Sequence[Column] | None) -> None:
        # MySQL's catalog leaves out the columns that there is no grant on, and `*` does not.
        selected = ", ".join(self.quote(column.name) for column in columns) if columns else "*"
        self.rows(f"SELECT {selected} FROM {self.source(relation)} LIMIT 0")

    def schema(self, columns: Sequence[Column], as_text: Collection[str] = ()) -> pa.Schema:
        printed = self._printed(columns, as_text)
        return pa.schema(
            (column.name, pa.string() if column.name in printed else self._arrow_type(column.type))
            for column in columns
        )

    def read(
        self,
        relation: Relation,
        columns: Sequence[Column],
        where: Condition,
        as_text: Collection[str] = (),
    ) -> Generator[pa.RecordBatch, None, None]:
        return self.batches(relation, columns, self.condition(where), as_text)

    def count(self, relation: Relation, where: Condition = EVERY_ROW) -> int:
        ((rows,),) = self.rows(f"SELECT count(*) {self._from(relation, where)}")
        return int(rows)

    def has_rows(self, relation: Relation, where: Condition = EVERY_ROW, *, skip: int = 0) -> bool:
        return bool(self.rows(f"SELECT 1 {self._from(relation, where)} LIMIT 1 OFFSET {skip}"))

    def first(
        self, relation: Relation, columns: Sequence[Column], where: Condition, *, skip: int = 0
    ) -> Key | None:
        return self._in_order(relation, columns, where, "ASC", skip)

    def last(self, relation: Relation, columns: Sequence[Column], where: Condition) -> Key | None:
        return self._in_order(relation, columns, where, "DESC", 0)

    def batches(
        self,
        relation: Relation,
        columns: Sequence[Column],
        where: str,
        as_text: Collection[str] = (),
    ) -> Generator[pa.RecordBatch, None, None]:
        """As `read`, with a condition in SQL."""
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

    def source(self, relation: Relation) -> str:
        """What follows FROM, inside `holding`."""
        if isinstance(relation, Query):
            return f"{relation.nested} AS gatekeeper_query"
        return ".".join(self.quote(piece) for piece in (relation.namespace, relation.name) if piece)

    def condition(self, where: Condition) -> str:
        """What follows WHERE."""
        match where:
            case Bound(columns, operator, values):
                return self._compared(columns, operator, values)
            case Ranked(column):
                return f"{self.quote(column.name)} IS NOT NULL"
            case Not(Ranked(column)):
                return f"{self.quote(column.name)} IS NULL"
            case Not(term):
                return f"NOT ({self.condition(term)})"
            case AllOf(terms):
                return " AND ".join(map(self.condition, terms)) or "1 = 1"
            case AnyOf(terms):
                return f"({' OR '.join(map(self.condition, terms))})"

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
    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        """This and `_stream` run on the watchdog's thread."""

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

    def _from(self, relation: Relation, where: Condition) -> str:
        return f"FROM {self.source(relation)} WHERE {self.condition(where)}"

    def _compared(self, columns: Sequence[Column], operator: str, key: Key) -> str:
        """Spelled out, as MySQL uses no index for a comparison of tuples."""
        name, value = self.sortable(columns[0]), self.literal(key[0], columns[0].type)
        if len(columns) == 1:
            return f"{name} {operator} {value}"
        rest = self._compared(columns[1:], operator, key[1:])
        return f"({name} {operator[0]}= {value} AND ({name} {operator[0]} {value} OR {rest}))"

    def _in_order(
        self, relation: Relation, columns: Sequence[Column], where: Condition, way: str, skip: int
    ) -> Key | None:
        keys = ", ".join(f"{self.key(c)} AS gatekeeper_key_{n}" for n, c in enumerate(columns))
        order = ", ".join(f"{self.sortable(column)} {way}" for column in columns)
        rows = self._from(relation, all_of(where, *map(Ranked, columns)))
        found = self.rows(f"SELECT {keys} {rows} ORDER BY {order} LIMIT 1 OFFSET {skip}")
        return tuple(map(_storable, found[0], columns)) if found else None


def _storable(value: int | float | str | bytes, column: Column) -> int | float | str:
    if isinstance(value, float) and math.isinf(value):
        raise InputError(f"rows cannot be ordered by {column.name!r}, which holds an infinity")
    if not isinstance(value, bytes):
        return value
    if isinstance(column.type, Sized) and column.type.kind == "bytes":
        return value.hex()
    raise InputError(f"rows cannot be ordered by {column.name!r}, which is {column.type}")
