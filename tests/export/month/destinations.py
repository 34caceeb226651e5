"""Each kind of destination, as an engine other than ours reads it."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars
import psycopg
import pymysql
from pyiceberg.catalog.sql import SqlCatalog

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


@dataclass
class Iceberg:
    home: Path

    @property
    def settings(self):
        catalog = {"type": "sql", "name": "lake"} | self._properties
        return {"format": "iceberg", "catalog": catalog, "to": "sales.orders"}

    def rows(self):
        with SqlCatalog("lake", **self._properties) as catalog:
            if not catalog.table_exists("sales.orders"):
                return []
            table = catalog.load_table("sales.orders")
            return polars.scan_iceberg(table).collect().to_dicts()

    @property
    def _properties(self):
        return {"uri": f"sqlite:///{self.home}/catalog.db", "warehouse": self.home.as_uri()}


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
