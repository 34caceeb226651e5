"""The file formats of parts."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pydantic_core import to_json

from gatekeeper.config.exports import ExportFormat, ExportSettings
from gatekeeper.databases.values import batch_of
from gatekeeper.export.objects import array_of, objects_of
from gatekeeper.schemas.arrow import from_arrow
from gatekeeper.schemas.avro.columns import to_avro
from gatekeeper.schemas.avro.names import legal_name

_ROW_GROUP_BYTES = 8 * 1024 * 1024
_DICTIONARY_BYTES = 32 * 1024
"""Giving up early on a column of distinct values halves the time, and the file is smaller too."""
_BATCH_ROWS = 5_000

Batches = Iterable[pa.RecordBatch]


class Format(NamedTuple):
    stored: Callable[[pa.DataType], pa.DataType]
    """The type that a column is read back in. A column may be written in either."""
    write: Callable[[io.RawIOBase, pa.Schema, Batches, ExportSettings], int]
    """Returns the number of rows."""
    read: Callable[[IO[bytes], pa.Schema], Batches]

    def stored_schema(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema([(field.name, self.stored(field.type)) for field in schema])


def _write_parquet(
    file: io.RawIOBase, schema: pa.Schema, batches: Batches, settings: ExportSettings
) -> int:
    rows = 0
    writer = pq.ParquetWriter(
        file,
        schema,
        compression=settings.compression.value,
        store_decimal_as_integer=True,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
    )
    # One group is encoded while the next is read, so that the source is not kept waiting.
    with writer, ThreadPoolExecutor(1, thread_name_prefix="parquet") as behind:
        written = behind.submit(lambda: None)
        for group in _row_groups(batches):
            written.result()
            written = behind.submit(writer.write_table, group)
            rows += len(group)
        written.result()
    return rows


def _row_groups(batches: Batches) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _read_parquet(file: IO[bytes], _: pa.Schema) -> Batches:
    yield from pq.ParquetFile(file).iter_batches(_BATCH_ROWS)


def _in_avro(of: pa.DataType) -> pa.DataType:
    if pa.types.is_list(of):
        return pa.list_(_in_avro(of.value_type))
    # Avro has no type for an unsigned long or for a span of time.
    stand_ins = {pa.uint64(): pa.decimal128(20, 0), pa.duration("us"): pa.int64()}
    return of if isinstance(of, pa.BaseExtensionType) else stand_ins.get(of, of)


def _write_avro(file: Any, schema: pa.Schema, batches: Batches, settings: ExportSettings) -> int:
    from fastavro.write import Writer

    stored = FORMATS[ExportFormat.AVRO].stored_schema(schema)
    names = [legal_name(name) for name in schema.names]
    writer = Writer(file, to_avro(from_arrow(stored), settings.table or "query"), codec="deflate")
    rows = 0
    for batch in _slices(batches):
        columns = map(objects_of, batch_of(batch.columns, stored).columns, stored)
        for row in zip(*columns, strict=True):
            writer.write(dict(zip(names, row, strict=True)))
        rows += len(batch)
    writer.flush()
    return rows


def _read_avro(file: IO[bytes], schema: pa.Schema) -> Batches:
    import fastavro

    stored = FORMATS[ExportFormat.AVRO].stored_schema(schema)
    for block in fastavro.block_reader(file):
        rows: list[Any] = list(block)
        columns = (array_of([row[legal_name(f.name)] for row in rows], f) for f in stored)
        yield batch_of(columns, stored)


def _write_csv(file: io.RawIOBase, schema: pa.Schema, batches: Batches, _: ExportSettings) -> int:
    stored = FORMATS[ExportFormat.CSV].stored_schema(schema)
    rows = 0
    with pyarrow.csv.CSVWriter(file, stored) as writer:
        for batch in _slices(batches):
            writer.write_batch(batch_of(map(_as_text, batch.columns, schema), stored))
            rows += len(batch)
    return rows


def _as_text(values: pa.Array, field: pa.Field) -> pa.Array:
    """Leaves alone what Arrow itself can print."""
    of = values.type
    if not (of in (pa.binary(), pa.uuid()) or pa.types.is_list(of)):
        return values
    return pa.array([_printed(value) for value in objects_of(values, field)], pa.string())


def _printed(value: object) -> str | None:
    if value is None:
        return None
    text = to_json(value, bytes_mode="hex").decode()
    return text if isinstance(value, list) else str(json.loads(text))


def _read_csv(file: IO[bytes], schema: pa.Schema) -> Batches:
    yield from pyarrow.csv.open_csv(
        file,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(schema.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _slices(batches: Batches) -> Batches:
    """Small enough to be turned into Python objects."""
    for batch in batches:
        yield from (batch.slice(at, _BATCH_ROWS) for at in range(0, len(batch), _BATCH_ROWS))


FORMATS = {
    ExportFormat.PARQUET: Format(lambda of: of, _write_parquet, _read_parquet),
    ExportFormat.AVRO: Format(_in_avro, _write_avro, _read_avro),
    ExportFormat.CSV: Format(lambda _: pa.string(), _write_csv, _read_csv),
}
