"""Writes to MySQL and MariaDB. Rows go in as long INSERTs, which Arrow spells a column at a time.

LOAD DATA LOCAL is off by default, and turns errors into warnings where it is on.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pymysql

from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.mysql import activity
from gatekeeper.databases.mysql.session import MysqlSession
from gatekeeper.databases.mysql.target import look
from gatekeeper.databases.printing import printed, unstorable
from gatekeeper.databases.session import NoSuchTable, Query, Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.writer import LOCK_SECONDS, Duplicate, Incoming, Target, Writer
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Decimal, List, Plain, Sized, Temporal, Type

# The whole mode is set: the server's may turn an empty string into a null.
_SETUP = (
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',"
    f" sql_notes = 1, sql_safe_updates = 0, lock_wait_timeout = {LOCK_SECONDS},"
    " explicit_defaults_for_timestamp = 1"
)
_COLLATIONS = {Dialect.MYSQL: "utf8mb4_0900_bin", Dialect.MARIADB: "utf8mb4_nopad_bin"}
_KEPT = re.compile(r"json|timestamp(\(\d\))?|bit\(\d+\)")
_STATEMENT_BYTES = 1024 * 1024
_KEY_CHARACTERS, _ROW_CHARACTERS = 750, 12_000
"""Of four bytes each, under the limits of 3,072 bytes for an index and 65,535 for a row."""
_MOST_SCALE = 30

_DUPLICATE, _READ_ONLY = 1062, (1290, 1792, 1836)
# Not safe for a statement log, and deprecated syntax.
_HARMLESS = {1592, 1287, 1681}
_REFUSALS = {
    1264: "it is out of range",
    1265: "it would be cut or rounded",
    1292: "it is out of range",
    1366: "it has a character that the column lacks",
    1406: "it is too long",
    3140: "it is not JSON",
}
_VIOLATIONS = {
    **dict.fromkeys((1451, 1452), "a foreign key"),
    **dict.fromkeys((3819, 4025), "a check"),
    1048: "a NOT NULL",
    1526: "the partitioning",
}
# Of a table's definition, and so with no value in them.
_DEFINITION = {1050, 1059, 1071, 1103, 1117, 1118, 1166, 1170, 3152}


class MysqlWriter(MysqlSession, Writer):
    alters_in_transaction = False
    sees_references = False
    longest_name = 64
    most_digits = 65
    long_text = "longtext"

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.collation = _COLLATIONS[self.dialect]
        self.options = f"ENGINE = InnoDB DEFAULT COLLATE = {self.collation}"
        self.rows(_SETUP)
        settings = self.rows("SELECT @@max_allowed_packet, @@lower_case_table_names")[0]
        self._longest_statement, self._folds_names = map(int, settings)

    def begin(self) -> None:
        self.rows(activity.UNTIL_DESERTED)
        self.rows("START TRANSACTION")

    def change(self, sql: str) -> int:
        """Even a strict mode rounds a decimal, or cuts trailing spaces, with only a note."""
        if len(sql) * 4 > self._longest_statement < len(sql.encode()) + len(self._tag) + 8:
            raise InputError(
                f"{self._server}: a row is over the server's max_allowed_packet; raise that"
            )

        def run() -> tuple[int, int]:
            with self._errors(), self._connection.cursor() as cursor:
                return cursor.execute(f"{self._tag} {sql}"), cursor.warning_count

        count, warnings = self._watchdog.call(run)
        for _, code, message in self.rows("SHOW WARNINGS") if warnings else ():
            if int(code) not in _HARMLESS:
                warned = InputError(f"{self._server}: a value would be altered (warning {code})")
                raise self._refusal(int(code), message) or warned
        return count

    def insert(self, table: Table, batch: pa.RecordBatch, types: Mapping[str, str]) -> None:
        names = batch.schema.names
        columns = (self.literals(batch[name], name).fill_null("NULL") for name in names)
        start = f"INSERT INTO {self.source(table)} ({self.names(names)}) VALUES ("
        for rows in _packets(pc.binary_join_element_wise(*columns, ",").to_pylist()):
            self.change(f"{start}{'),('.join(rows)})")

    def is_indexable(self, own: Column) -> bool:
        return not (own.native or "").endswith(("text", "blob"))

    def acquire(self, name: str, seconds: int) -> bool:
        return self.rows(f"SELECT GET_LOCK('gatekeeper {name}', {seconds})") == [("1",)]

    def is_read_by(self, source: SqlSession, relation: Relation, table: Table, lock: str) -> bool:
        """Our lock shows the same server. A query or a view reads the tables that it names."""
        if source.dialect is not self.dialect:
            return False
        if source.rows(f"SELECT IS_USED_LOCK('gatekeeper {lock}')") == [(None,)]:
            return False
        if isinstance(relation, Query):
            elsewhere = source.database != table.namespace
            name = rf"`?{re.escape(table.name)}`?(?!\w)"
            within = rf"(`?{re.escape(table.namespace or '')}`?\s*\.\s*){'' if elsewhere else '?'}"
            return bool(re.search(rf"(?i:from|join)\s+{within}{name}", relation.sql))
        read = self.resolved(Table(relation.namespace or source.database, relation.name))
        views = source.rows(
            "SELECT 1 FROM information_schema.views"
            f" WHERE table_schema = {self.literal(read.namespace or '')}"
            f" AND table_name = {self.literal(read.name)}"
            f" AND LOCATE({self.literal(self.source(table))}, view_definition)"
        )
        return read == table or bool(views)

    def resolved(self, table: Table) -> Table:
        if not (namespace := table.namespace or self.database):
            raise InputError(f"{self._server}: name a database, in the URL or in `into`")
        fold = str.lower if self._folds_names else str
        return Table(fold(namespace), fold(table.name))

    def tables_like(self, namespace: str | None, prefix: str) -> list[str]:
        found = self.rows(
            "SELECT table_name FROM information_schema.tables"
            f" WHERE table_schema = {self.literal(namespace or '')}"
            f" AND LOCATE({self.literal(prefix)}, table_name) = 1"
        )
        return [name for (name,) in found]

    def look(self, table: Table, *, lock: bool = False) -> Target | None:
        if lock:
            with suppress(NoSuchTable):
                self._lock(table)
        return look(self, table)

    def declared(self, columns: Sequence[Incoming], key: Sequence[str]) -> dict[str, str]:
        kept = {c.name: c.native for c in columns if _KEPT.fullmatch(c.native)}
        return self.staged(columns, key) | kept

    def staged(self, columns: Sequence[Incoming], key: Sequence[str]) -> dict[str, str]:
        types = {column.name: self._declared(column) for column in columns}
        lengths = {
            name: of
            for name in types
            if isinstance(of := self.definitions.canonical(types[name]), Sized)
        }
        in_key = {name: _length(lengths[name]) for name in key if name in lengths}
        crowded = sum(in_key.values()) > _KEY_CHARACTERS
        room = _ROW_CHARACTERS
        for name, of in lengths.items():
            if name in in_key:
                length = min(in_key[name], _KEY_CHARACTERS // len(in_key) if crowded else room)
                types[name] = f"{'varchar' if of.kind == 'string' else 'varbinary'}({length})"
            elif types[name].startswith("varchar"):
                if _length(of) > room - _KEY_CHARACTERS:
                    types[name] = "longtext"
                else:
                    room -= _length(of)
        return types

    def forms(self, column: Incoming) -> list[Type]:
        """Text of no known length is in keys only up to one. A DATETIME holds a moment in UTC."""
        match column.type:
            case Temporal("time", _, True):
                return []
            case Temporal(kind, precision, True):
                return [column.type, Temporal(kind, precision)]
            case Decimal(None):
                return [self.definitions.nearest(column.type)]
        return [column.type]

    def collating(self, target: Target, own: Column, to: str | None) -> list[str]:
        described = replace(target.described, collations={own.name: self.collation})
        return Alterations(self, target.table).altering(described, own, to or own.native)

    def creating_staging(
        self, table: Table, types: dict[str, str], keys: Sequence[Sequence[str]], *, lasting: bool
    ) -> str:
        indexes = [f"INDEX ({self.names(key)})" for key in keys[1:] if key]
        return Alterations(self, table).creating(types, keys[0], self.options, indexes)

    def create(self, table: Table, types: dict[str, str], key: Sequence[str], comment: str) -> None:
        options = f"{self.options} COMMENT = {self.literal(comment)}"
        self.rows(Alterations(self, table).creating(types, key, options))

    def converted(self, value: str, target: Target, own: Column) -> str:
        match own.type:
            case Sized("bits"):
                return f"CAST(CONV({value}, 2, 10) AS UNSIGNED)"
            case Decimal(int(precision), int(scale)):  # Compared with text, it would be a double.
                return f"CAST({value} AS DECIMAL({precision}, {scale}))"
        return value

    def matching(self, value: str, target: Target, own: Column) -> str:
        column = f"t.{self.quote(own.name)}"
        if not (collation := target.described.collations.get(own.name)):
            # Either side may be the one that is looked up, and no index serves a cast.
            uncast = f" AND {value} = {column}" * isinstance(own.type, Decimal)
            return f"{column} = {self.converted(value, target, own)}{uncast}"
        indexed = f"{column} = CONVERT({value} USING {collation.partition('_')[0]})"
        exact = f"CONVERT({column} USING utf8mb4) COLLATE {self.collation} = {value}"
        return f"{indexed} COLLATE {collation} AND {exact}"

    def updating(self, table: Table, rows: str, on: str, values: Mapping[str, str]) -> str:
        sets = ", ".join(f"t.{self.quote(name)} = {value}" for name, value in values.items())
        return f"UPDATE {rows} s JOIN {self.source(table)} t ON {on} SET {sets}"

    def deleting(self, table: Table, rows: str, on: str) -> str:
        self.rows(f"USE {self.quote(table.namespace or '')}")  # Or it finds no alias to delete.
        return f"DELETE t FROM {rows} s JOIN {self.source(table)} t ON {on}"

    def unless_there(self, column: str) -> str:
        return f"ON DUPLICATE KEY UPDATE {column} = {column}"

    def digest(self, columns: Sequence[Column]) -> str:
        each = (f"COALESCE(SHA2(CAST({self._selected(c)} AS BINARY), 256), '')" for c in columns)
        return f"SHA2(CONCAT_WS(',', {', '.join(each)}), 256)"

    def literals(self, values: pa.Array, name: str) -> pa.Array:
        of = values.type
        _require_in_range(values, name)
        text = printed(values, name)
        if pa.types.is_floating(of):
            # With no exponent it would be a decimal, which has no minus zero.
            exponents = pc.if_else(pc.match_substring(text, "e"), "", "e0")
            return pc.binary_join_element_wise(text, exponents, "")
        if pa.types.is_integer(of) or pa.types.is_decimal(of) or pa.types.is_boolean(of):
            return text
        text = pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), "'", "''")
        return pc.binary_join_element_wise("X'" if pa.types.is_binary(of) else "'", text, "'", "")

    def _declared(self, column: Incoming) -> str:
        match column.type:
            # MySQL's JSON would reorder it, and round a number of over 17 digits.
            case Plain("json" | "interval") | Temporal("time", _, True) | Sized("bits"):
                return "longtext"
            case Decimal(int(digits), int(scale)) if (
                digits <= self.most_digits and scale <= _MOST_SCALE
            ):
                pass
            case Decimal():
                return "longtext"
            case Temporal("timestamp", precision, True):  # A TIMESTAMP ends in 2038.
                return self.definitions.sql_type(Temporal("timestamp", precision))
            case Sized("bytes", int(length)) if length <= _KEY_CHARACTERS:
                return f"varbinary({length})"
            case _ if pa.types.is_binary(column.arrow):  # Such as the spatial types.
                return "longblob"
            case List():
                return "json"
        return self.definitions.sql_type(column.type)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with super()._errors():
            try:
                yield
            except pymysql.MySQLError as error:
                if len(error.args) == 2 and (refusal := self._refusal(*error.args)):
                    raise refusal from None
                raise

    def _refusal(self, code: int, message: str) -> InputError | Unavailable | None:
        """A value comes before the name in these messages, so the last name is the server's."""
        if code == _DUPLICATE:
            index = message.rpartition(" for key '")[2].removesuffix("'")
            return Duplicate(self._server, index.rpartition(".")[2])
        if code in _REFUSALS:
            if column := re.fullmatch(r"(?s).* column .*?['`]([^'`]+)['`] at row \d+", message):
                return unstorable(column[1], _REFUSALS[code])
            why = _REFUSALS[code]
            return InputError(f"{self._server}: the target's column cannot take a value: {why}")
        if code in _VIOLATIONS:
            return InputError(f"{self._server}: a row violates {_VIOLATIONS[code]} of the target")
        if code in (*_DEFINITION, *_READ_ONLY):
            return InputError(f"{self._server}: {message} (error {code})")
        return None


def _length(of: Sized) -> int:
    return of.length if isinstance(of.length, int) else _KEY_CHARACTERS


def _packets(rows: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for at, row in enumerate(rows):
        if size and size + len(row) > _STATEMENT_BYTES:
            yield rows[start:at]
            start, size = at, 0
        size += len(row)
    if size:
        yield rows[start:]


def _require_in_range(values: pa.Array, name: str) -> None:
    of = values.type
    if pa.types.is_floating(of) and pc.is_finite(values).false_count:
        raise unstorable(name, "MySQL has no NaN or infinity")
    if pa.types.is_date(of) or pa.types.is_timestamp(of):
        ends = (date.min, date.max) if pa.types.is_date(of) else (datetime.min, datetime.max)
        first, last = pa.array(ends).cast(of)
        if pc.or_(pc.less(values, first), pc.greater(values, last)).true_count:
            raise unstorable(name, "MySQL's years run from 1 to 9999")
