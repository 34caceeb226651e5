"""A SQLite source on local state, and ways to read what was exported from it."""

import hashlib
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.dataset

from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.events import Command, Observation

TABLE = "shop.orders"


@dataclass
class Shop:
    home: Path

    @property
    def out(self):
        return self.home / "out"

    @property
    def url(self):
        return f"sqlite:///{self.home / 'shop.db'}"

    def sql(self, script):
        with closing(sqlite3.connect(self.home / "shop.db", timeout=0)) as database:
            database.executescript(script)

    def fill(self, rows=10):
        self.sql(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, total DECIMAL(10,2), note TEXT, seen INT)"
        )
        self.add(1, rows)
        return self

    def add(self, first, last):
        values = ", ".join(f"({n}, {n}.25, 'n{n}', {n})" for n in range(first, last + 1))
        self.sql(f"INSERT INTO orders (id, total, note, seen) VALUES {values}")

    def retype(self, old, new):
        """SQLite has no ALTER COLUMN, and rebuilds the table instead."""
        with closing(sqlite3.connect(self.home / "shop.db")) as database:
            ((create,),) = database.execute("SELECT sql FROM sqlite_master WHERE name = 'orders'")
        assert old in create
        self.sql(
            f"BEGIN; ALTER TABLE orders RENAME TO old; {create.replace(old, new)};"
            "INSERT INTO orders SELECT * FROM old; DROP TABLE old; COMMIT"
        )

    def settings(self, sections=None, **export):
        orders = {"url": self.url, "table": TABLE, "to": str(self.out), "chunk": {"size": 3}}
        given = {key: value for key, value in (orders | export).items() if value is not None}
        return {"state_dir": str(self.home / "state"), "exports": {"orders": given}} | (
            sections or {}
        )

    def config(self, sections=None, **export):
        return Config.model_validate(self.settings(sections, **export))

    def export(self, config=None, **options):
        config = config or self.config()
        with Gate(config, "orders") as gate:
            return run_export(config, "orders", gate, **{"wait": False} | options)

    def accept(self, config=None):
        with Gate(config or self.config()) as gate:
            accept(gate, TABLE)

    def column(self, name="id"):
        return [row[name] for row in dataset(self.out).sort_by("id").to_pylist()]


def accept(gate, table):
    verdict = gate.require(table)
    command = Command(
        kind="accept", table=table, actor="test", reason="planned", fingerprint=verdict.fingerprint
    )
    if verdict.contents:  # A new kind of value leaves the fingerprint as it was.
        command = command.but(revision=verdict.revision)
    gate.store.request(Observation(source=verdict.source, events=(command,)))


def dataset(directory):
    """The rows of a finished export, once its manifest and both readers agree on them."""
    manifest = json.loads((directory / "_manifest.json").read_text())
    assert manifest["complete"] and (directory / "_SUCCESS").exists()
    files = sorted(directory.rglob("*.parquet"))
    assert {part["file"]: part["sha256"] for part in manifest["parts"]} == {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files
    }
    found = pyarrow.dataset.dataset(directory)
    assert all(part.physical_schema == found.schema for part in found.get_fragments())
    table = found.to_table()
    counted = duckdb.execute("SELECT count(*) FROM read_parquet(?)", [f"{directory}/*.parquet"])
    assert counted.fetchall() == [(len(table),)] == [(manifest["rows"],)]
    return table
