"""An application that writes to every table with a column `hits`, whatever else it has."""

import threading
from contextlib import contextmanager, suppress

import psycopg
import pymysql

from tests.stack.databases import Database

_REQUIRED = """
SELECT table_name, column_name, is_nullable = 'NO' AND column_default IS NULL
FROM information_schema.columns WHERE table_schema = '{}' ORDER BY table_name
"""


class Traffic:
    def __init__(self, db: Database):
        self._db, self._tables = db, []

    def write(self):
        """Gives a new table its row, and updates every table's."""
        schema = "public" if self._db.dialect == "postgres" else self._db.name
        columns = self._db.execute(_REQUIRED.format(schema))
        before, self._tables = self._tables, [t for t, name, _ in columns if name == "hits"]
        for table in self._tables:
            if table not in before and not self._db.execute(f"SELECT 1 FROM {table}"):
                names = {"id", "hits"} | {
                    n for t, n, required in columns if t == table and required
                }
                ones = ", ".join(["'1'"] * len(names))
                self._db.execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({ones})")
        self._db.execute(*self._updates() or ["SELECT 1"])

    @contextmanager
    def flowing(self):
        stop = threading.Event()

        def flow():
            with self._db.connect() as connection, connection.cursor() as cursor:
                while not stop.wait(0.02):
                    for update in self._updates():
                        # The migration may have dropped the table, or won a deadlock.
                        with suppress(psycopg.Error, pymysql.Error):
                            cursor.execute(update)

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _updates(self):
        return [f"UPDATE {table} SET hits = hits + 1" for table in self._tables]
