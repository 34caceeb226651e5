"""PostgreSQL, through ADBC, which turns the server's binary rows straight into Arrow."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from secrets import token_hex
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.databases.definitions import Description
from gatekeeper.databases.postgres import activity, catalog, errors
from gatekeeper.databases.postgres.definitions import PostgresDefinitions
from gatekeeper.databases.session import Crowded, Query, Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.values import arrow_type, batch_of, unfit
from gatekeeper.databases.watchdog import Watchdog
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Decimal, Int, List, Map, Record, Sized, Type

_BATCH_BYTES = 4 * 1024 * 1024
# Keepalives find a dead peer even while the server will not tell what our query is doing.
_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "fallback_application_name": "gatekeeper",
}
_SMALL = {"adbc.postgresql.use_copy": "false"}
_SNAPSHOT_ATTEMPTS = 5
_SETUP = """
SELECT current_database()::text, set_config('TimeZone', 'UTC', false),
       set_config('DateStyle', 'ISO', false), set_config('client_encoding', 'UTF8', false),
       set_config('extra_float_digits', '3', false), set_config('tcp_keepalives_idle', '10', false),
       set_config('tcp_keepalives_interval', '5', false),
       set_config('tcp_keepalives_count', '3', false)
"""
_TABLES = """
SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
  AND NOT (n.nspname = 'gatekeeper' AND c.relpersistence = 'u')  -- Our trigger's memory.
ORDER BY 1, 2
"""
_PARTITIONS = """
SELECT n.nspname::text, c.relname::text, pn.nspname::text, p.relname::text FROM pg_inherits
JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
WHERE c.relispartition AND c.relkind IN ('r', 'p')
"""
_DAY_MICROSECONDS = 86_400_000_000
_FIRST_DAY = -2_440_588  # 4714 BC. An infinite value comes out of the driver beyond these.
_LAST_DAY = 100_000_000


class PostgresSession(SqlSession):
    dialect = Dialect.POSTGRES
    definitions = PostgresDefinitions()
    _held = False

    def __init__(self, url: str, *, watched: bool = True) -> None:
        """One that is not `watched` asks about another, and nobody asks about it in turn."""
        try:
            pieces = urlsplit(url)
            self._server = f"PostgreSQL at {pieces.hostname or 'localhost'}:{pieces.port or 5432}"
        except ValueError:
            raise InputError(
                "the PostgreSQL URL is malformed; percent-encode its password"
            ) from None
        given = dict(parse_qsl(pieces.query))
        for option, value in _OPTIONS.items():
            if option not in given:
                url += f"{'&' if '?' in url else '?'}{option}={value}"
        self._url, self._tag, self._watched = url, f"/* gatekeeper {token_hex(8)} */", False
        self._opened = ExitStack()
        self._watchdog = Watchdog(self._server, self._served, self._release)
        try:
            self._watchdog.call(lambda: self._connect(pieces.password))
            self.database = self.rows(_SETUP)[0][0]
        except BaseException:
            self.close()
            raise
        self._watched = watched

    @contextmanager
    def holding(self, relation: Relation) -> Iterator[Description]:
        self._held = True
        try:
            with super().holding(relation) as described:
                yield described
        finally:
            self._held = False

    def key(self, column: Column) -> str:
        exact = "::numeric" if isinstance(column.type, Decimal) else ""  # Money prints a currency.
        return f"{self.quote(column.name)}{exact}::text"

    def literal(self, value: int | float | str, of: Type | None = None) -> str:
        # It has no type, so the server reads it as the column's.
        return "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"

    def locate(self, pieces: Sequence[str]) -> Table:
        # In a short id, the part before the name may be the database or the source.
        named = len(pieces) > 3 or (
            len(pieces) > 1
            and self.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {self.literal(pieces[-2])}")
        )
        return Table(pieces[-2] if named else None, pieces[-1])

    def tables(self) -> list[Table]:
        return [Table(*row) for row in self.rows(_TABLES)]

    def partitions(self) -> dict[Table, Table]:
        return {Table(*row[:2]): Table(*row[2:]) for row in self.rows(_PARTITIONS)}

    def describe(self, relation: Relation) -> Description:
        source = self.source(relation)
        if isinstance(relation, Query):
            with self._execute(f"SELECT * FROM {source} LIMIT 0", _SMALL) as reader:
                names = reader.schema.names
            described = catalog.describe_query(self, source, names)
        else:
            described = catalog.describe_table(self, source)
        if described.storage or not self._held:
            return described
        return replace(described, row_security=self._filtered(source))

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._execute(sql, _SMALL) as reader:
            return list(zip(*(column.to_pylist() for column in reader.read_all()), strict=True))

    def _connect(self, password: str | None) -> None:
        try:
            database = self._opened.enter_context(adbc_driver_postgresql.connect(self._url))
            self._connection = self._opened.enter_context(adbc.AdbcConnection(database))
        except adbc.Error as error:
            raise errors.of_connecting(self._server, str(error), password) from None

    def _disconnect(self) -> None:
        self._opened.close()

    def _served(self) -> bool | None:
        if not self._watched:
            return False
        try:
            with PostgresSession(self._url, watched=False) as other:
                return activity.served(other, self._tag)
        except (InputError, Crowded):
            return None

    def _release(self) -> None:
        if self._watched:
            with PostgresSession(self._url, watched=False) as other:
                activity.release(other, self._tag)

    def _begin(self) -> None:
        # At this level each statement sees the catalog as it is once the lock is granted.
        self.rows("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY")
        self.rows(activity.UNTIL_DESERTED)
        self.rows(activity.WHILE_CONNECTED)

    def _begin_snapshot(self, relations: Sequence[Relation]) -> dict[Relation, InputError | None]:
        """A table that is rewritten after the state is fixed looks empty, so locks come first.

        LOCK is the one way to take them that does not fix the state. It takes no query, no
        materialized view and no table with grants by column. Those are locked by reading them,
        and then a second connection tells whether any DDL got in between.
        """
        for _ in range(_SNAPSHOT_ATTEMPTS):
            self.rows("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            late = [
                relation
                for relation in relations
                if isinstance(relation, Query)
                or self._attempt(f"LOCK {self.source(relation)} IN ACCESS SHARE MODE")
            ]
            self.rows(activity.WHILE_CONNECTED)  # As the first query, it fixes the state.
            refusals: dict[Relation, InputError | None] = dict.fromkeys(relations)
            for relation in late:
                refusals[relation] = self._attempt(f"SELECT 1 FROM {self.source(relation)} LIMIT 0")
            if all(refusals[relation] for relation in late) or self._sees_present_catalog():
                return refusals
            self.rows("ROLLBACK")
        raise Unavailable(f"{self._server}: DDL ran each time that the snapshot was being taken")

    def _sees_present_catalog(self) -> bool:
        versions = catalog.versions_of_locked(self)
        with PostgresSession(self._url) as other:
            return other.rows(versions) == self.rows(versions)

    def _filtered(self, source: str) -> bool:
        """With `row_security` off, the server refuses a read that a policy would apply to."""
        self.rows("SET LOCAL row_security = off")
        refusal = self._attempt(f"SELECT 1 FROM {source} LIMIT 0")
        self.rows("SET LOCAL row_security TO DEFAULT")
        return refusal is not None

    def _attempt(self, sql: str) -> InputError | None:
        """Runs a statement whose refusal must not end the transaction."""
        refusal = None
        self.rows("SAVEPOINT gatekeeper_attempt")
        try:
            self.rows(sql)
        except InputError as error:
            refusal = error
            self.rows("ROLLBACK TO SAVEPOINT gatekeeper_attempt")
        self.rows("RELEASE SAVEPOINT gatekeeper_attempt")
        return refusal

    def _selected(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.native in ("json", "jsonb"):
            return name  # It comes as text, and a cast would copy it once more.
        if not isinstance(column.type, List):
            return _exact(name, column.type, "")
        # The driver would flatten more dimensions without a word. This call refuses them.
        flat = f"CASE WHEN array_ndims({name}) > 1 THEN array_append({name}, NULL) ELSE {name} END"
        if isinstance(column.type.element, Record | Map):
            each = (
                f"SELECT to_jsonb({name}) -> (n - 1) FROM generate_series(1, cardinality({name}))"
            )
            return f"CASE WHEN ({flat}) IS NOT NULL THEN ARRAY({each} n)::text[] END"
        return _exact(f"({flat})", column.type.element, "[]")

    def _stream(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch, None, None]:
        options = {"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)}
        with self._execute(sql, options) as reader:
            for batch in reader:
                yield batch_of(map(_finite, batch.columns, schema), schema)

    @contextmanager
    def _execute(self, sql: str, options: dict[str, str]) -> Iterator[pa.RecordBatchReader]:
        try:
            with adbc.AdbcStatement(self._connection) as statement:
                statement.set_options(**options)
                statement.set_sql_query(f"{self._tag} {sql}")
                stream, _ = statement.execute_query()
                with pa.RecordBatchReader.from_stream(stream) as reader:
                    yield reader
        except (adbc.Error, pa.ArrowException, OSError) as error:
            raise self._failed(str(error), getattr(error, "sqlstate", None) or "") from None

    def _failed(self, message: str, state: str) -> GatekeeperError:
        lost = self._connection.get_option("adbc.postgresql.transaction_status") == "unknown"
        return errors.of_statement(self._server, message, state, lost=lost)


def _exact(value: str, of: Type | None, array: str) -> str:
    """Casts what the driver has no Arrow type for, or none that is exact."""
    match of:
        case Record() | Map():
            return f"to_jsonb({value})::text"
        case Decimal():
            return f"{value}::numeric{array}::text{array}"  # The server prints it faster.
        case Int(signed=False):
            return f"{value}::int8{array}"
        case Sized("string"):
            return value  # A cast to text would cut the padding of a character(n).
    return f"{value}::text{array}" if arrow_type(of) == pa.string() else value


def _finite(values: pa.Array, field: pa.Field) -> pa.Array:
    """The driver turns `infinity` into some far date."""
    moments = values.flatten() if pa.types.is_list(values.type) else values
    dated = pa.types.is_date(moments.type)
    if (dated or pa.types.is_timestamp(moments.type)) and moments.null_count < len(moments):
        counts = moments.view(pa.int32() if dated else pa.int64())
        least, greatest = pc.min_max(counts).as_py().values()
        day = 1 if dated else _DAY_MICROSECONDS
        if least < _FIRST_DAY * day or greatest > _LAST_DAY * day:
            raise unfit(field)
    return values
