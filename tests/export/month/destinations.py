"""Each kind of destination, as an engine other than ours reads it."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import psycopg
import pymysql

from tests.export.sinks.iceberg.destinations import Lake
from tests.stack.databases import Database


@dataclass
class Files:
    home: Path

    @property
    def settings(self):
        return {"to": str(self.home / "out")}

    def rows(self):
        if not list(self.home.glob("out/*.parquet")):
            return []
        with duckdb.connect() as engine:
            found = engine.read_parquet(f"{self.home}/out/*.parquet")
            return found.to_arrow_table().to_pylist()


class Iceberg:
    def __init__(self, home):
        self._lake = Lake.local(home)
        self.settings = self._lake.settings

    def rows(self):
        columns = self._lake.columns()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass
class Table:
    database: Database

    @property
    def settings(self):
        return {"format": "sql", "to": self.database.url, "into": "copied"}

    def rows(self):
        with self.database.connect() as connection, connection.cursor() as cursor:
            try:
                cursor.execute("SELECT * FROM copied")
            except (psycopg.errors.UndefinedTable, pymysql.ProgrammingError):
                return []
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
