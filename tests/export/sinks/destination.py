"""A place that a sink writes to, and the steps of a run with no source and no gate."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.config.sections import Config
from gatekeeper.databases.values import batch_of
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Held
from gatekeeper.schemas.arrow import canonical_type


@dataclass
class Destination:
    home: Path
    settings: dict
    """Of the export: `to`, `format` and the like."""
    columns: Callable[[], dict[str, list]]
    """The values by column, as another engine reads them. Empty if there is nothing to read."""
    lose: Callable[[], object]
    """Deletes a file of delivered rows, or drops the table."""
    mend: Callable[[Held], object] | None = None
    """For a sink that leaves some changes to the operator: does what its message says."""
    lacks: set[str] = field(default_factory=set)
    """The columns of `samples.SAMPLES` that it must refuse, since it would alter a value."""

    def export(self, name="orders", **settings) -> Definition:
        source = {"url": "sqlite:///unread.db", "table": "shop.orders"}
        config = Config.model_validate({"exports": {name: source | self.settings | settings}})
        return Definition.of(config, name)

    @contextmanager
    def reading(self, **settings) -> Iterator[Sink]:
        with closing(open_sink(self.export(**settings))) as sink:
            yield sink

    @contextmanager
    def writing(self, state="state", **settings) -> Iterator[Sink]:
        with self.reading(**settings) as sink, sink.writing(self.home / state):
            yield sink

    def manifest(self, **members):
        return self.export().blank_manifest().but(complete=True, **members)

    def run(self, load: Load, *chunks, deletes=None, **members):
        """Stages each chunk of tuples as a part, and commits them."""
        with self.writing(write=load.write) as sink:
            try:
                sink.require_fit(load)
            except Held as held:
                if not self.mend:
                    raise
                self.mend(held)
                sink.require_fit(load)
            parts = [stage(sink, load, rows, number) for number, rows in enumerate(chunks)]
            manifest = sink.commit(load, parts, self.manifest(write=load.write, **members), deletes)
            sink.sweep()
            return manifest

    def rows(self, schema: pa.Schema) -> list[tuple]:
        """What the other engine finds, in order of value. It must find just these columns."""
        if not (columns := self.columns()):
            return []
        assert sorted(columns) == sorted(schema.names)
        return tuples([batch_of((pa.array(columns[name]) for name in schema.names), schema)])


def load_of(write: str, evolution: Evolution | pa.Schema, key=("id",)) -> Load:
    if isinstance(evolution, pa.Schema):
        evolution = Evolution.afresh(evolution)
    columns = [
        Column(name=f.name, type=canonical_type(f.type), nullable=f.name not in key)
        for f in evolution.after
        if f.name not in evolution.retired
    ]
    return Load(Write(write), ColumnSet(columns=tuple(columns), key=key), evolution)


def stage(sink: Sink, load: Load, rows, chunk=0):
    """The rows are tuples, or a batch."""
    if not isinstance(rows, pa.RecordBatch):
        records = [dict(zip(load.schema.names, row, strict=True)) for row in rows]
        rows = pa.RecordBatch.from_pylist(records, load.schema)
    return sink.stage(load, chunk, load.shape.fingerprint, iter([rows]))


def tuples(batches) -> list[tuple]:
    rows = (tuple(row.values()) for batch in batches for row in batch.to_pylist())
    return sorted(rows, key=lambda row: [(value is not None, value) for value in row])
