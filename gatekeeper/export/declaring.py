"""Declares a run's rows to a sink: their columns as they are written, and their key."""

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.export.casts import require_casts, written_schema
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.sinks.sink import Load
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.schemas.arrow import canonical_type


def load_of(
    export: Definition, write: Write, shape: ColumnSet, read: pa.Schema, evolution: Evolution
) -> Load:
    """`read` is the rows' schema before any cast, and `shape` declares its columns."""
    require_casts(export, read, all_named=not export.settings.topic)
    columns = []
    for field, written in zip(read, written_schema(export.settings, read), strict=True):
        column = shape.by_name.get(field.name)
        if column is None or field != written or field.name in export.settings.types:
            cast = export.settings.types.get(field.name) or canonical_type(written.type)
            column = Column(
                name=field.name, type=cast, nullable=column.nullable if column else True
            )
        columns.append(column)
    key = export.key(shape)
    if not (key and set(key) <= set(read.names)):
        if export.write is Write.MERGE:
            lacks = f"does not read all of the key ({', '.join(key)})" if key else "has no key"
            raise InputError(f"{export.table}: `write: merge` {lacks}; name its columns in `key`")
        key = ()
    return Load(write, ColumnSet(columns=tuple(columns), key=key), evolution)
