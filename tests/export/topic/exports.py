"""Runs exports of a topic, and reads what they wrote with other engines."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
from pyiceberg.catalog import load_catalog

from gatekeeper.config.sections import Config
from gatekeeper.export.definition import Definition
from gatekeeper.export.progress import Warned
from gatekeeper.export.run import run_export
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.topic import offsets
from gatekeeper.gate.gate import Gate


@dataclass
class Export:
    """`gate` is of a consumer with its name. Its settings may be edited between runs."""

    gate: Gate
    settings: dict
    warnings: list[str] = field(default_factory=list)

    @property
    def config(self) -> Config:
        return self.gate.config.but(exports={self.gate.consumer: self.settings})

    def run(self, on_progress=lambda _: None, **options):
        def tell(event):
            if isinstance(event, Warned):
                self.warnings.append(event.message)
            on_progress(event)

        name, options = self.gate.consumer, {"wait": False} | options
        return run_export(self.config, name, self.gate, on_progress=tell, **options)

    def move(self, value):
        export = Definition.of(self.config, self.gate.consumer)
        sink = open_sink(export)
        with sink.writing(self.config.state_dir):
            sink.save(offsets.moved(export, self.config, sink.manifest, value))
        sink.close()

    def warned(self, *words):
        return any(all(word in warning for word in words) for warning in self.warnings)

    def rows(self, columns, order="1"):
        """As tuples. `columns` and `order` are SQL."""
        to = self.settings["to"]
        if self.settings.get("format") == "iceberg":
            table = load_catalog(**self.settings["catalog"]).load_table(to)
            found = table.scan().to_arrow()
        else:
            found = duckdb.connect().read_parquet(f"{to}/*.parquet").to_arrow_table()
        with duckdb.connect() as engine:
            engine.register("found", found)
            return engine.execute(f"SELECT {columns} FROM found ORDER BY {order}").fetchall()

    @property
    def manifest(self):
        return json.loads(Path(self.settings["to"], "_manifest.json").read_text())


def iceberg(home):
    catalog = {"name": "lake", "type": "sql", "uri": f"sqlite:///{home}/catalog.db"}
    catalog["warehouse"] = f"file://{home}/lake"
    return {"format": "iceberg", "to": "lake.t", "catalog": catalog}
