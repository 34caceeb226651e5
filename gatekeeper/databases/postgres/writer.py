"""Writes to PostgreSQL. Rows go in as binary COPY, which ADBC encodes straight from Arrow."""

import re
from collections.abc import Callable, Mapping, Sequence

import adbc_driver_manager as adbc
import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.postgres import activity
from gatekeeper.databases.postgres.adoption import adopt, publishes_new_tables, stamp
from gatekeeper.databases.postgres.session import PostgresSession
from gatekeeper.databases.postgres.target import look
from gatekeeper.databases.printing import printed, unstorable
from gatekeeper.databases.session import Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.values import arrow_type
from gatekeeper.databases.writer import LOCK_SECONDS, Adoption, Duplicate, Incoming, Target, Writer
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.model.types import Decimal, List, Plain, Sized, Temporal, Type

# Staged rows are counted before they are used, so only `begin` needs a commit to be durable.
_SETUP = f"""
SELECT current_setting('server_encoding'), set_config('client_min_messages', 'error', false),
       set_config('IntervalStyle', 'postgres', false),
       set_config('lock_timeout', '{LOCK_SECONDS}s', false),
       set_config('synchronous_commit', 'off', false), set_config('jit', 'off', false)
"""
# Every server has these, and the canonical type does not say all of them.
_KEPT = re.compile(
    r"(jsonb|xml|interval.*|bit.*|time(\(\d\))? with time zone|character\(\d+\)|inet|cidr|macaddr8?"
    r"|(int[48]|num|tstz|ts|date)range|tsvector|point)(\[\])?"
)
_ACQUIRE = """
SELECT 1 FROM generate_series(0, 20 * {seconds})
WHERE CASE WHEN pg_try_advisory_lock({number}) THEN true ELSE pg_sleep(0.05) IS NULL END LIMIT 1
"""
_LOCK_HELD = """
SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted
  AND (classid::int8 << 32) + objid::int8 = {number} AND pid <> pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_NAMESPACE = """
SELECT COALESCE((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE c.oid = to_regclass({name})), current_schema(), 'public')::text
"""
_END_LOCKING = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE starts_with(query, {tag}) AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')
"""
_READING = "SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND relation = to_regclass({name})"
_REFUSALS = {
    "22001": "it is too long",
    "22003": "it is out of range",
    "22008": "it is out of range",
    "22021": "it has a NUL character",
    "22P05": "it has a character that the type or the encoding lacks",
    "22P02": "it is not of the type",
}
# It comes after any line that quotes a value.
_COPYING = re.compile(r"COPY \w+, line \d+, column (.*)$", re.MULTILINE)
_VIOLATION = re.compile(r'violates ((?:foreign key|check|exclusion) constraint "[^"]+")')


class PostgresWriter(PostgresSession, Writer):
    alters_in_transaction = True
    sees_references = True
    collation = ""
    longest_name = 63
    most_digits = 1000
    long_text = "text"
    options = ""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        encoding = self.rows(_SETUP)[0][0]
        self.encoding = "" if encoding in ("UTF8", "SQL_ASCII") else encoding

    def begin(self) -> None:
        self.rows("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.rows("SET LOCAL synchronous_commit TO DEFAULT")
        self.rows(activity.UNTIL_DESERTED)

    def change(self, sql: str) -> int:
        return self._update(lambda statement: statement.set_sql_query(f"{self._tag} {sql}"))

    def insert(self, table: Table, batch: pa.RecordBatch, types: Mapping[str, str]) -> None:
        names = batch.schema.names
        columns = [self._binary(batch[name], name, types[name]) for name in names]

        def bind(statement: adbc.AdbcStatement) -> None:
            statement.set_options(
                **{
                    "adbc.ingest.target_db_schema": table.namespace,
                    "adbc.ingest.target_table": table.name,
                    "adbc.ingest.mode": "adbc.ingest.mode.append",
                }
            )
            statement.bind_stream(pa.table(columns, names))

        self._update(bind)

    def acquire(self, name: str, seconds: int) -> bool:
        return bool(self.rows(_ACQUIRE.format(number=_number(name), seconds=seconds)))

    def is_read_by(self, source: SqlSession, relation: Relation, table: Table, lock: str) -> bool:
        """Its lock on the table shows that, also through a view. Ours shows the same database."""
        if source.dialect is not self.dialect:
            return False
        if not source.rows(_READING.format(name=self.literal(self.source(table)))):
            return False
        if source.rows("SELECT pg_is_in_recovery()")[0][0]:
            theirs, ours = (session.describe(table).storage for session in (source, self))
            return bool(theirs and ours and theirs.table == ours.table)
        return bool(source.rows(_LOCK_HELD.format(number=_number(lock))))

    def resolved(self, table: Table) -> Table:
        if table.namespace:
            return table
        ((namespace,),) = self.rows(_NAMESPACE.format(name=self.literal(self.source(table))))
        return Table(namespace, table.name)

    def tables_like(self, namespace: str | None, prefix: str) -> list[str]:
        found = self.rows(
            "SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            f" WHERE nspname = {self.literal(namespace or '')} AND relkind IN ('r', 'p')"
            f" AND starts_with(relname, {self.literal(prefix)})"
        )
        return [name for (name,) in found]

    def look(self, table: Table, *, lock: bool = False) -> Target | None:
        return look(self, table, lock=lock)

    def declared(self, columns: Sequence[Incoming], key: Sequence[str]) -> dict[str, str]:
        return {
            c.name: c.native if _KEPT.fullmatch(c.native) else self._declared(c.type, c.arrow)
            for c in columns
        }

    def staged(self, columns: Sequence[Incoming], key: Sequence[str]) -> dict[str, str]:
        """What Arrow has as text stays text, as binary COPY parses none."""
        types = self.declared(columns, key)
        for column in columns:
            of, arrow = self.definitions.canonical(types[column.name]), column.arrow
            listed = isinstance(of, List)
            of, arrow = (of.element, arrow.value_type) if isinstance(of, List) else (of, arrow)
            if arrow == pa.string() and not (isinstance(of, Sized) and of.kind == "string"):
                types[column.name] = "text" + "[]" * listed
        return types

    def forms(self, column: Incoming) -> list[Type]:
        return [column.type]

    def collating(self, target: Target, own: Column, to: str | None) -> list[str]:
        of = to or ("text" if own.native == "citext" else own.native)
        change = f'{self.quote(own.name)} TYPE {of} COLLATE "default"'
        return [f"ALTER TABLE {self.source(target.table)} ALTER COLUMN {change};"]

    def creating_staging(
        self, table: Table, types: dict[str, str], keys: Sequence[Sequence[str]], *, lasting: bool
    ) -> str:
        create = Alterations(self, table).creating(types, (), "WITH (autovacuum_enabled = off)")
        return create if lasting else create.replace("TABLE", "UNLOGGED TABLE", 1)

    def create(self, table: Table, types: dict[str, str], key: Sequence[str], comment: str) -> None:
        self.rows(Alterations(self, table).creating(types, key))
        self._comment(table, comment)

    def stamp(self, table: Table) -> str:
        return stamp(self, table)

    def may_adopt(self, table: Table) -> bool:
        return not publishes_new_tables(self)

    def adopt(self, adoption: Adoption) -> bool:
        if adopted := adopt(self, adoption):
            self._comment(adoption.table, adoption.comment)
        return adopted

    def analyze(self, table: Table, columns: Sequence[str]) -> None:
        self.rows(f"ANALYZE {self.source(table)} ({self.names(columns)})")

    def converted(self, value: str, target: Target, own: Column) -> str:
        return f"{value}::{target.casts[own.name]}"

    def matching(self, value: str, target: Target, own: Column) -> str:
        return f"t.{self.quote(own.name)} = {self.converted(value, target, own)}"

    def updating(self, table: Table, rows: str, on: str, values: Mapping[str, str]) -> str:
        sets = ", ".join(f"{self.quote(name)} = {value}" for name, value in values.items())
        return f"UPDATE {self.source(table)} t SET {sets} FROM {rows} s WHERE {on}"

    def deleting(self, table: Table, rows: str, on: str) -> str:
        return f"DELETE FROM {self.source(table)} t USING {rows} s WHERE {on}"

    def unless_there(self, column: str) -> str:
        return "ON CONFLICT DO NOTHING"

    def digest(self, columns: Sequence[Column]) -> str:
        row = ", ".join(f"t.{self.quote(column.name)}" for column in columns)
        return f"encode(sha256(convert_to(ROW({row})::text, 'UTF8')), 'hex')"

    def literals(self, values: pa.Array, name: str) -> pa.Array:
        mark = "\\x" * pa.types.is_binary(values.type)
        texts = printed(values, name).to_pylist()
        if any("\0" in text for text in texts if text):
            raise unstorable(name, _REFUSALS["22021"])
        return pa.array([None if t is None else self.literal(mark + t) for t in texts], pa.string())

    def _release(self) -> None:
        """Also between transactions, where a silent connection would keep an advisory lock."""
        super()._release()
        if self._watched:
            with PostgresSession(self._url, watched=False) as other:
                other.rows(_END_LOCKING.format(tag=self.literal(self._tag)))

    def _comment(self, table: Table, comment: str) -> None:
        self.rows(f"COMMENT ON TABLE {self.source(table)} IS {self.literal(comment)}")

    def _name_length(self, name: str) -> int:
        return len(name.encode())

    def _declared(self, of: Type, arrow: pa.DataType) -> str:
        match of:
            case List(List()):
                return "json"  # An array's rows must be of one length.
            case List(element):
                return f"{self._declared(element, arrow.value_type)}[]"
            case _ if pa.types.is_duration(arrow):
                return "interval"
            case _ if pa.types.is_binary(arrow):  # Such as MySQL's spatial types.
                return "bytea"
            case Plain("json"):
                return "json"  # jsonb would reorder it, and drop a key that is there twice.
            case Plain("interval") | Sized("bits") | Sized("string", 0) | Temporal("time", _, True):
                return "text"
            case Decimal() if arrow == pa.string():
                return "numeric"
        return self.definitions.sql_type(of)

    def _binary(self, values: pa.Array, name: str, of: str) -> pa.Array:
        """In the Arrow type whose binary form is that of the column. The driver checks none."""
        if pa.types.is_list(values.type):
            if not of.endswith("[]"):
                return printed(values, name)
            items = self._binary(values.values, name, of.removesuffix("[]"))
            return pa.ListArray.from_arrays(values.offsets, items, mask=values.is_null())
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if of == "jsonb":  # Its version comes first.
            return pc.binary_join_element_wise(_JSONB_VERSION, values, _NOTHING)
        if pa.types.is_time(values.type):
            return values.view(pa.int64())
        if pa.types.is_integer(values.type):
            return values.cast(arrow_type(self.definitions.canonical(of)))
        return values

    def _update(self, prepare: Callable[[adbc.AdbcStatement], object]) -> int:
        def run() -> int:
            try:
                with adbc.AdbcStatement(self._connection) as statement:
                    prepare(statement)
                    return int(statement.execute_update())
            except adbc.Error as error:
                raise self._failed(str(error), error.sqlstate or "") from None

        return self._watchdog.call(run)

    def _failed(self, message: str, state: str) -> GatekeeperError:
        failure = super()._failed(message, state)
        first = message.partition("ERROR:")[2].partition("\n")[0]
        if isinstance(failure, Unavailable):
            return failure
        if state == "23505":
            return Duplicate(self._server, first.partition('"')[2].rpartition('"')[0])
        if state.startswith("23") and (violated := _VIOLATION.search(first)):
            return InputError(f"{self._server}: a row violates the target's {violated[1]}")
        if state == "23514" and "partition" in first:
            return InputError(f"{self._server}: a row violates the partitioning of the target")
        if state.startswith("22"):
            why = _REFUSALS.get(state, f"error {state}")
            if columns := _COPYING.findall(message):
                return unstorable(columns[-1], why)
            return InputError(f"{self._server}: the target's column cannot take a value: {why}")
        return failure


def _text(value: bytes) -> pa.Scalar:
    # `pa.scalar` imports pandas where it is installed.
    offsets = pa.py_buffer(bytes(4) + len(value).to_bytes(4, "little"))
    return pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(value)])[0]


_JSONB_VERSION, _NOTHING = _text(b"\x01"), _text(b"")


def _number(name: str) -> int:
    return int(name[:15], 16)
