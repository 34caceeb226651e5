"""MySQL and MariaDB, through PyMySQL."""

import re
import socket
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from secrets import token_hex
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc
import pymysql
from pymysql.constants import COMMAND
from pymysql.converters import escape_string

from gatekeeper.databases.definitions import Description
from gatekeeper.databases.mysql import activity
from gatekeeper.databases.mysql.catalog import describe_fields, describe_table, without_snapshots
from gatekeeper.databases.mysql.definitions import MysqlDefinitions
from gatekeeper.databases.mysql.rows import ServerError, read_columns
from gatekeeper.databases.session import Crowded, NoSuchTable, Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.values import arrow_type, batch_of
from gatekeeper.databases.watchdog import Watchdog
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Decimal, Float, Int, Opaque, Plain, Sized, Temporal, Type

_PATIENT = "net_write_timeout = 3600, wait_timeout = DEFAULT"
_SETUP = (
    # NO_BACKSLASH_ESCAPES would change what our literals mean.
    f"SET time_zone = '+00:00', {_PATIENT},"
    " sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
)
_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "ssl_disabled")
_SYSTEM = "('mysql', 'information_schema', 'performance_schema', 'sys')"

# Too many connections: of the server, and twice of the user.
_CROWDED = {1040, 1203, 1226}
# Node not ready, shutdown, network, lock timeout, deadlock, interrupted, table rebuilt, killed,
# offline mode, idle for too long.
_PASSING = {1047, 1053, *range(1158, 1162), 1205, 1213, 1317, 1412, 1927, 3032, 3169, 4031}
# Access, syntax and unknown names. Any other message may quote a row's value.
_QUOTABLE = {1044, 1045, 1046, 1049, 1052, 1054, 1060, 1064, 1142, 1143, 1146, 1305, 1356, 1698}
_MISSING = {1049, 1146}


class MysqlSession(SqlSession):
    dialect: Dialect
    _connection: Any  # The stubs leave out its socket and its field packets.
    # A failed statement undoes itself, and a rollback could take InnoDB's snapshot with it.
    _rejoin = ("RELEASE SAVEPOINT gatekeeper", "SAVEPOINT gatekeeper")

    def __init__(self, url: str, *, watched: bool = True) -> None:
        """One that is not `watched` asks about another, and nobody asks about it in turn."""
        try:
            pieces = urlsplit(url)
            host, port = pieces.hostname or "localhost", pieces.port or 3306
        except ValueError:
            raise InputError("the MySQL URL is malformed; percent-encode its password") from None
        options: dict[str, Any] = dict(parse_qsl(pieces.query))
        if not set(options) <= set(_OPTIONS):
            raise InputError(f"a MySQL URL takes only the options {', '.join(_OPTIONS)}")
        options["ssl_disabled"] = options.get("ssl_disabled", "").lower() in ("true", "1")
        if "ssl_ca" in options:
            options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
        self._server = f"MySQL at {host}:{port}"
        self.database = unquote(pieces.path.removeprefix("/")) or None
        self._connection = pymysql.connect(
            host=host,
            port=port,
            user=unquote(pieces.username or "") or None,
            password=unquote(pieces.password or "").encode(),
            database=self.database,
            charset="utf8mb4",
            autocommit=True,
            conv={},
            read_timeout=10,
            defer_connect=True,
            **options,
        )
        self._url, self._tag, self._watched = url, f"/* gatekeeper {token_hex(8)} */", False
        self._watchdog = Watchdog(self._server, self._served, self._release)
        try:
            self._watchdog.call(self._connect)
            self._process = self.rows(activity.OWN_PROCESS)
        except BaseException:
            self.close()
            raise
        self._watched = watched
        maria = "mariadb" in self._connection.get_server_info().lower()
        self.dialect = Dialect.MARIADB if maria else Dialect.MYSQL
        self.definitions = MysqlDefinitions(self.dialect, self.literal)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def key(self, column: Column) -> str:
        match column.type:
            case Float() | Sized("bits") | Plain("boolean"):
                return f"{self.quote(column.name)} + 0"
        return self.quote(column.name)

    def literal(self, value: int | float | str, of: Type | None = None) -> str:
        quoted = f"'{escape_string(str(value))}'"
        match of:
            case Sized("bytes"):
                return f"X{quoted}"
            # Compared with a string, a number would be rounded to a double.
            case Int() | Decimal() | Sized("bits") if re.fullmatch(r"-?\d+(\.\d+)?", str(value)):
                return str(value)
        return quoted

    def locate(self, pieces: Sequence[str]) -> Table:
        named = len(pieces) > 2 or (len(pieces) == 2 and not self.database)
        return Table(pieces[-2] if named else None, pieces[-1])

    def tables(self) -> list[Table]:
        scope = "= DATABASE()" if self.database else f"NOT IN {_SYSTEM}"
        found = self.rows(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type IN"
            f" ('BASE TABLE', 'SYSTEM VERSIONED') AND table_schema {scope} ORDER BY 1, 2"
        )
        return [Table(*row) for row in found]

    def describe(self, relation: Relation) -> Description:
        if isinstance(relation, Table):
            return describe_table(self, self.dialect, relation)
        self.rows(f"SELECT * FROM {self.source(relation)} LIMIT 0")
        return describe_fields(self.dialect, self._connection._result.fields)

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors(), self._connection.cursor() as cursor:
            cursor.execute(f"{self._tag} {sql}")
            return list(cursor.fetchall())

    def _connect(self) -> None:
        with self._errors():
            self._connection.connect()
        # The limit was for a port that accepts and never greets. A query may take any time.
        vars(self._connection)["_read_timeout"] = None
        for statement in _SETUP:
            self._rows(statement)

    def _disconnect(self) -> None:
        if self._connection.open:
            self._connection.close()

    def _served(self) -> bool | None:
        if not self._watched:
            return False
        try:
            with MysqlSession(self._url, watched=False) as other:
                return activity.served(other, self._tag)
        except (InputError, Crowded):
            return None

    def _release(self) -> None:
        if open_socket := self._connection._sock:
            with suppress(OSError):
                # It wakes the driver. A TLS socket's own method would drop its state under it.
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)
        if self._watched:
            with MysqlSession(self._url, watched=False) as other:
                activity.release(other, self._tag, self._process)

    def _begin(self) -> None:
        self.rows(activity.UNTIL_DESERTED)
        self.rows("START TRANSACTION READ ONLY")

    def _end(self) -> None:
        super()._end()
        self.rows(f"SET {_PATIENT}")

    def _begin_snapshot(self, relations: Sequence[Relation]) -> dict[Relation, InputError | None]:
        # WITH CONSISTENT SNAPSHOT would fix the state before any lock. Without it, the first row
        # that is read does.
        self.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.rows("START TRANSACTION READ ONLY")
        refusals = {relation: self._try_lock(relation) for relation in relations}
        locked = [relation for relation in relations if not refusals[relation]]
        for relation, (table, engine) in without_snapshots(self, locked).items():
            refusals[relation] = InputError(
                f"{self._server}: {table} is stored by {engine}, which has no snapshots; "
                "convert it to InnoDB, or export it without `snapshot`"
            )
        for relation in sorted(locked, key=lambda one: not isinstance(one, Table)):
            if not refusals[relation]:
                with suppress(InputError):  # It fails again when it is read.
                    self.rows(f"SELECT 1 FROM {self.source(relation)} LIMIT 1")
                    break
        return refusals

    def _arrow_type(self, of: Type | None) -> pa.DataType:
        match of:
            case Temporal("time"):
                return pa.duration("us")  # It runs from -838 to 838 hours.
            case Opaque(name) if not name.startswith("inet"):
                return pa.binary()
        return arrow_type(of)

    def _selected(self, column: Column) -> str:
        name = self.quote(column.name)
        match column.type:
            case Float(32):
                return f"{name} + 0e0"  # Printed as it is, a FLOAT keeps six digits.
            case Plain("boolean"):
                return f"{name} + 0"
            case Sized("bits", length):
                return f"LPAD(BIN({name}), {length}, '0')"
            case Plain("uuid"):
                return f"UNHEX(REPLACE({name}, '-', ''))"
        return name

    def _stream(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch, None, None]:
        # PyMySQL sends the query and reads the header; its rows, ten times slower, are bypassed.
        connection = self._connection
        with self._errors():
            connection._execute_command(COMMAND.COM_QUERY, f"{self._tag} {sql}")
            for _ in range(len(schema) + 2):  # A count, the columns, and an end mark.
                connection._read_packet()
            blocks = read_columns(connection._rfile.read1, len(schema))
            try:
                for columns in blocks:
                    yield batch_of(map(_parsable, columns, schema.types), schema)
            except (GeneratorExit, InputError):
                if self._snapshot is None:
                    self._disconnect()
                else:
                    deque(blocks, maxlen=0)  # The next table needs this connection.
                raise
            except ServerError:
                raise  # It ended the result.
            except BaseException:
                self._disconnect()
                raise

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            try:
                yield
            except ServerError as error:
                pymysql.err.raise_mysql_exception(error.args[0])
        except OSError as error:
            raise Unavailable(f"{self._server}: {error}") from None
        except pymysql.MySQLError as error:
            code, message = error.args if len(error.args) == 2 else (0, "")
            if code in _CROWDED:
                raise Crowded(f"{self._server}: {message}") from None
            if code in _PASSING or code == 0 or 2000 <= code < 3000:
                raise Unavailable(f"{self._server}: {message or 'connection lost'}") from None
            cause = message if code in _QUOTABLE else "the statement failed"
            failure = NoSuchTable if code in _MISSING else InputError
            raise failure(f"{self._server}: {cause} (error {code})") from None


def _parsable(values: pa.Array, target: pa.DataType) -> pa.Array:
    if target in (pa.binary(), pa.uuid()):
        return values
    text = values.view(pa.string())
    if pa.types.is_floating(target):
        return text.cast(target)  # It was printed from one, so nothing is rounded.
    if pa.types.is_date(target) or pa.types.is_timestamp(target):
        # No calendar has the zero date. It becomes null, as it does in Debezium's rows.
        zero = pc.starts_with(text, "0000-00-00")
        if zero.true_count:
            return pc.if_else(zero, None, text)
    return text
