"""The file formats of parts."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.config.exports import ExportFormat, ExportSettings
from gatekeeper.databases.texts import is_clock
from gatekeeper.databases.values import batch_of
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Spelling, Spellings
from gatekeeper.export.objects import array_of, objects_of
from gatekeeper.export.sinks.files.delimited import read_csv, write_csv
from gatekeeper.export.sinks.files.parquet import write_parquet
from gatekeeper.export.sinks.sink import Load
from gatekeeper.schemas.arrow import from_arrow
from gatekeeper.schemas.avro.columns import to_avro
from gatekeeper.schemas.avro.names import legal_name

_BATCH_ROWS = 5_000


@dataclass(frozen=True)
class Format(ABC):
    settings: ExportSettings

    def spellings(self, schema: pa.Schema) -> Spellings:
        """Those in which `write` puts these columns."""
        return ()

    @abstractmethod
    def write(self, file: Any, load: Load, batches: Batches) -> None: ...

    @abstractmethod
    def read(
        self, file: IO[bytes], schema: pa.Schema, spellings: Spellings, names: Sequence[str]
    ) -> Batches:
        """At least the named columns, in the types of the schema in which it was written."""


class Parquet(Format):
    def spellings(self, schema: pa.Schema) -> Spellings:
        return (Spelling.PANDAS,) if self.settings.portable else ()

    def write(self, file: Any, load: Load, batches: Batches) -> None:
        schema = _for_pandas(load.schema) if self.settings.portable else load.schema
        write_parquet(file, schema, batches, self.settings)

    def read(
        self, file: IO[bytes], schema: pa.Schema, spellings: Spellings, names: Sequence[str]
    ) -> Batches:
        wanted = pa.schema(map(schema.field, names))
        parquet = pq.ParquetFile(file, pre_buffer=False)
        for batch in parquet.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
            yield batch_of(batch.select(names).columns, wanted)


class Avro(Format):
    def write(self, file: Any, load: Load, batches: Batches) -> None:
        from fastavro.write import Writer

        stored = _avro_schema(load.schema)
        names = [legal_name(name) for name in stored.names]
        declared = to_avro(from_arrow(stored), self.settings.table or "query")
        writer = Writer(file, declared, codec="deflate")
        for batch in _slices(batches):
            columns = map(objects_of, batch_of(batch.columns, stored).columns, stored)
            for row in zip(*columns, strict=True):
                writer.write(dict(zip(names, row, strict=True)))
        writer.flush()

    def read(
        self, file: IO[bytes], schema: pa.Schema, spellings: Spellings, names: Sequence[str]
    ) -> Batches:
        import fastavro

        wanted = pa.schema(map(schema.field, names))
        stored = _avro_schema(wanted)
        for block in fastavro.block_reader(file):
            rows: list[Any] = list(block)
            columns = (array_of([row[legal_name(f.name)] for row in rows], f) for f in stored)
            yield batch_of(columns, wanted)


class Csv(Format):
    def spellings(self, schema: pa.Schema) -> Spellings:
        used = {
            Spelling.CLOCK: any(is_clock(element_type(of)) for of in schema.types),
            Spelling.SPREADSHEET: self.settings.spreadsheet,
        }
        return tuple(filter(used.get, used))

    def write(self, file: Any, load: Load, batches: Batches) -> None:
        write_csv(file, load, _slices(batches), self.spellings(load.schema))

    def read(
        self, file: IO[bytes], schema: pa.Schema, spellings: Spellings, names: Sequence[str]
    ) -> Batches:
        return read_csv(file, schema, spellings, names)


FORMATS: dict[str, type[Parquet | Avro | Csv]] = {
    ExportFormat.PARQUET: Parquet,
    ExportFormat.AVRO: Avro,
    ExportFormat.CSV: Csv,
}


def element_type(of: pa.DataType) -> pa.DataType:
    """Its own, if it is no list."""
    return element_type(of.value_type) if pa.types.is_list(of) else of


def _for_pandas(schema: pa.Schema) -> pa.Schema:
    """Unless it is told otherwise, pandas reads integers among nulls as floats, and rounds them."""
    columns = [
        {"name": f.name, "pandas_type": str(f.type), "numpy_type": str(f.type).title()}
        for f in schema
        if pa.types.is_signed_integer(f.type)
    ]
    hints = {"index_columns": [], "columns": [{**c, "metadata": None} for c in columns]}
    return schema.with_metadata({"pandas": json.dumps(hints)})


def _avro_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema((field.name, _in_avro(field.type)) for field in schema)


def _in_avro(of: pa.DataType) -> pa.DataType:
    if pa.types.is_list(of):
        return pa.list_(_in_avro(of.value_type))
    # Avro has no type for an unsigned long or for a span of time.
    stand_ins = {pa.uint64(): pa.decimal128(20, 0), pa.duration("us"): pa.int64()}
    return of if isinstance(of, pa.BaseExtensionType) else stand_ins.get(of, of)


def _slices(batches: Batches) -> Batches:
    """Small enough to be turned into Python objects."""
    for batch in batches:
        yield from (batch.slice(at, _BATCH_ROWS) for at in range(0, len(batch), _BATCH_ROWS))
