"""SQLite, through the standard library."""

import re
import sqlite3
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.databases.definitions import Description
from gatekeeper.databases.session import NoSuchTable, Query, Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.sqlite.definitions import SqliteDefinitions, declared_type
from gatekeeper.databases.values import batch_of, unfit
from gatekeeper.databases.watchdog import Watchdog
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.types import Sized, Temporal, Type

_BATCH_ROWS = 10_000
_BUSY_SECONDS = 30
# A value that is not UTF-8, a key that is no blob, and a row's text taken for a JSON path.
_QUOTED_VALUE = re.compile(r"(?s)( with text |(?<=unrecognized token):|(?<=JSON path)).*")


def _default(raw: str | None) -> str | None:
    if raw is None or raw.upper() == "NULL":
        return None
    return raw[1:-1].replace("''", "'") if re.fullmatch(r"'(?:[^']|'')*'", raw) else raw


def _as_time(text: str, of: Type | None) -> str:
    """A time is text, in which `T09:00` sorts after ` 11:00`, and `00Z` after `00.5`."""
    return f"rtrim(replace({text}, 'T', ' '), 'Z')" if isinstance(of, Temporal) else text


class SqliteSession(SqlSession):
    dialect = None
    definitions = SqliteDefinitions()
    database = None

    def __init__(self, url: str) -> None:
        self._path = Path(url.removeprefix("sqlite://").removeprefix("/"))
        if not self._path.is_file():
            raise InputError(f"there is no SQLite file {self._path}")
        with self._errors():
            self._connection = sqlite3.connect(
                f"{self._path.resolve().as_uri()}?mode=ro",
                uri=True,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        # There is no server to lose, so a slow statement is a working one.
        self._watchdog = Watchdog(str(self._path), lambda: True, self._connection.interrupt)

    def quote(self, name: str) -> str:
        # In double quotes, the name of a column that is gone would be read as a string.
        return "`" + name.replace("`", "``") + "`"

    def source(self, relation: Relation) -> str:
        return "gatekeeper_query" if isinstance(relation, Query) else super().source(relation)

    def sortable(self, column: Column) -> str:
        return _as_time(self.quote(column.name), column.type)

    def literal(self, value: int | float | str, of: Type | None = None) -> str:
        if not isinstance(value, str):
            return repr(value)
        quoted = "'" + value.replace("'", "''") + "'"
        return f"X{quoted}" if of == Sized("bytes") else _as_time(quoted, of)

    def locate(self, pieces: Sequence[str]) -> Table:
        return Table(None, pieces[-1])

    def tables(self) -> list[Table]:
        names = self.rows(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        )
        return [Table(None, name) for (name,) in sorted(names)]

    def describe(self, relation: Relation) -> Description:
        name = relation.name if isinstance(relation, Table) else self.source(relation)
        found = self.rows(
            'SELECT name, lower(type), "notnull", dflt_value, pk, hidden '
            f"FROM pragma_table_xinfo({self.literal(name)}) WHERE hidden <> 1"
        )
        if not found:
            raise NoSuchTable(f"{self._path} has no table {name!r}")
        key = tuple(row[0] for row in sorted(found, key=lambda row: row[4]) if row[4])
        columns = tuple(
            Column(
                name=name,
                type=declared_type(native),
                native=native or "any",
                nullable=not (required or in_key),
                default=_default(default),
            )
            for name, native, required, default, in_key, _ in found
        )
        row_id = [c.name for c in columns if key == (c.name,) and c.native == "integer"]
        generated = [row[0] for row in found if row[5]]
        return Description(ColumnSet(columns=columns, key=key), frozenset(row_id + generated))

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql).fetchall()

    def _disconnect(self) -> None:
        self._connection.close()

    def _begin(self) -> None:
        self.rows("BEGIN")
        # The first read fixes the snapshot, and with it the schema.
        self.rows("SELECT count(*) FROM sqlite_master")

    def _begin_snapshot(self, relations: Sequence[Relation]) -> dict[Relation, InputError | None]:
        self._begin()
        return dict.fromkeys(relations)

    def _lock(self, relation: Relation) -> None:
        if isinstance(relation, Query):
            # Only a view keeps a result's declared types. It goes with the rollback.
            self.rows(
                f"CREATE TEMP VIEW {self.source(relation)} AS SELECT * FROM {relation.nested}"
            )

    def _stream(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch, None, None]:
        with self._errors():
            cursor = self._connection.execute(sql)
            while rows := cursor.fetchmany(_BATCH_ROWS):
                yield batch_of(map(_array, zip(*rows, strict=True), schema), schema)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise Unavailable(f"{self._path} stayed locked for {_BUSY_SECONDS} s") from None
            raise InputError(f"{self._path}: {_QUOTED_VALUE.sub('', str(error))}") from None


def _array(values: Sequence[Any], field: pa.Field) -> pa.Array:
    """A column may hold values of any kind, whatever it declares."""
    target = field.type
    try:
        if pa.types.is_decimal(target):
            # A decimal is stored as a double, of which 15 digits are the user's.
            texts = (f"{v:.15g}" if isinstance(v, float) else _text(v) for v in values)
            return pa.array(texts, pa.string())
        if pa.types.is_timestamp(target):
            return pc.utf8_rtrim(pa.array(values, pa.string()), "Z")
        if pa.types.is_temporal(target):
            return pa.array(values, pa.string())
        if target in (pa.string(), pa.json_()):
            return pa.array(map(_text, values), pa.string())
        return pa.array(values, target if pa.types.is_binary(target) else None)
    except pa.ArrowException:
        raise unfit(field) from None


def _text(value: object) -> object:
    return repr(value) if isinstance(value, int | float) else value
