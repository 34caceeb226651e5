"""Tells which library a frame belongs to, and opens it without reading its rows."""

import itertools
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gatekeeper.contracts.frames.arrow import BATCH_ROWS, ArrowData, batches_of, reading
from gatekeeper.contracts.frames.data import Data
from gatekeeper.contracts.frames.objects import ObjectData
from gatekeeper.model.columns import ColumnSet, shape_of
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Field, Int, Plain, Temporal, Type
from gatekeeper.schemas.arrow import canonical_type, from_arrow

_KINDS = (
    "an Arrow table, batch or dataset, a pandas, Polars or Spark frame, a DuckDB relation, "
    "or a path to Parquet files"
)
_LOST_IN_ARROW: dict[str, Type] = {
    "UUID": Plain("uuid"),
    "JSON": Plain("json"),
    "TIME WITH TIME ZONE": Temporal("time", 6, zoned=True),
    "HUGEINT": Int(128),
    "UHUGEINT": Int(128, signed=False),
}
"""DuckDB's types that reach Arrow as others."""


def pieces_of(frame: Any, contract: ColumnSet) -> Iterable[Data]:
    # By name, so that checking one library's frame never imports another.
    classes = {
        (c.__module__.partition(".")[0].lstrip("_"), c.__name__) for c in type(frame).__mro__
    }
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return [ArrowData(from_arrow(frame.schema), partial(batches_of, pa.table(frame)))]
    if isinstance(frame, str | os.PathLike) or ("pyarrow", "Dataset") in classes:
        from gatekeeper.contracts.frames.files import files_at, files_of

        is_path = isinstance(frame, str | os.PathLike)
        return files_at(Path(frame), contract) if is_path else files_of(frame)
    if ("pandas", "DataFrame") in classes:
        from gatekeeper.contracts.frames.pandas import slices_of

        return slices_of(frame)
    if ("pyspark", "DataFrame") in classes:
        from gatekeeper.contracts.frames.spark import SparkData

        return [SparkData(frame)]
    if classes & {("polars", "DataFrame"), ("polars", "LazyFrame")}:
        return _polars(frame)
    if ("duckdb", "DuckDBPyRelation") in classes:
        return [_duckdb(frame)]
    raise InputError(f"a {type(frame).__name__} is not {_KINDS}")


def _polars(frame: Any) -> Iterator[Data]:
    import polars as pl

    guarded = partial(reading, "the Polars frame", pl.exceptions.PolarsError)
    with guarded():
        schema = frame.collect_schema()
    # Arrow has no such integers, so they are read as text, and only for their nulls.
    wide: dict[Any, Type] = {pl.Int128: Int(128), pl.UInt128: Int(128, signed=False)}
    declared = {name: wide[type(dtype)] for name, dtype in schema.items() if type(dtype) in wide}

    def slices(columns: list[str]) -> Iterator[pl.DataFrame]:
        with guarded():
            # By position: Polars takes the name `*` or `^a$` for a pattern.
            chosen = frame.select(pl.nth([schema.names().index(name) for name in columns]))
            if isinstance(chosen, pl.DataFrame):
                yield from chosen.iter_slices(BATCH_ROWS)
            else:
                yield from chosen.collect_batches(chunk_size=BATCH_ROWS, maintain_order=False)

    def values(column: pl.Series) -> Any:
        if column.dtype == pl.Object:
            return column.to_list()
        with guarded():
            return (column.cast(pl.String) if column.name in declared else column).to_arrow()

    def read(columns: list[str]) -> Iterator[pa.RecordBatch]:
        for rows in slices(columns):
            yield pa.record_batch({column.name: values(column) for column in rows})

    empty = pl.DataFrame(schema=schema)
    if pl.Object not in schema.dtypes():
        arrow = pa.schema({column.name: values(column).type for column in empty})
        yield ArrowData(_shape(arrow, declared), read, declares_elements=False)
        return
    for rows in itertools.chain([empty], slices(schema.names())):
        data = ObjectData((column.name, values(column)) for column in rows)
        columns = (c.but(type=declared.get(c.name, c.type)) for c in data.shape.columns)
        data.shape = data.shape.but(columns=tuple(columns))
        yield data


def _duckdb(relation: Any) -> Data:
    import duckdb

    guarded = partial(reading, "the DuckDB relation", duckdb.Error)

    def read(columns: list[str]) -> Iterator[pa.RecordBatch]:
        # Those that Arrow may not take are read as text, and only for their nulls.
        positions = ", ".join(
            f"#{schema.names.index(name) + 1}{'::VARCHAR' * (name in declared)}" for name in columns
        )
        with guarded(), relation.project(positions).to_arrow_reader(BATCH_ROWS) as reader:
            yield from (batch.rename_columns(columns) for batch in reader)

    with guarded():
        schema = relation.limit(0).to_arrow_table().rename_columns(relation.columns).schema
    types = zip(schema.names, map(str, relation.types), strict=True)
    declared = {name: _LOST_IN_ARROW[text] for name, text in types if text in _LOST_IN_ARROW}
    return ArrowData(_shape(schema, declared), read, declares_elements=False)


def _shape(schema: pa.Schema, declared: dict[str, Type]) -> ColumnSet:
    types = ((f.name, declared.get(f.name) or canonical_type(f.type)) for f in schema)
    return shape_of(Field(name, type_, nullable=True) for name, type_ in types)
