"""The embedded registry's SQLite file."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from gatekeeper.model.errors import InputError, Unavailable

_VERSION = 1
_TABLES = (
    # Rows of `schemas` are never deleted: an id that a record carries must not come to mean
    # another schema.
    """CREATE TABLE schemas (
        id INTEGER PRIMARY KEY, guid TEXT NOT NULL UNIQUE, text TEXT NOT NULL, refs TEXT NOT NULL
    )""",
    """CREATE TABLE versions (
        subject TEXT, version INTEGER, id INTEGER NOT NULL REFERENCES schemas,
        deleted INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (subject, version)
    ) WITHOUT ROWID""",
    "CREATE INDEX versions_by_id ON versions (id)",
    """CREATE TABLE settings (
        subject TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (subject, name)
    ) WITHOUT ROWID""",
    f"PRAGMA user_version = {_VERSION}",
)


class Database:
    """Threads take turns on one connection, and processes on SQLite's own lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """The first one creates the file."""
        try:
            with self._lock:
                self._connection = self._connection or self._open()
                with self._connection as connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"the embedded registry at {self._path}: {error}") from error

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        try:
            connection.row_factory = sqlite3.Row
            # The switch to WAL fails, without waiting, if another process is also opening the file.
            with FileLock(f"{self._path}.lock"), connection:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("BEGIN IMMEDIATE")
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if version > _VERSION:
                    raise InputError(f"{self._path}: written by a newer gatekeeper; upgrade")
                for statement in () if version else _TABLES:
                    connection.execute(statement)
        except BaseException:
            connection.close()
            raise
        return connection
