"""Change events of one shape, as Arrow batches."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from gatekeeper.export.values import arrow_type, batch_of, unfit
from gatekeeper.formats.record import Row
from gatekeeper.model.columns import Column
from gatekeeper.model.types import List, Temporal, Type

_EVENT_FIELDS = (("__op", pa.string()), ("__partition", pa.int32()), ("__offset", pa.int64()))


class Change(NamedTuple):
    row: Row
    partition: int
    offset: int


def change_schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([*_EVENT_FIELDS, *((c.name, _arrow_type(c.type)) for c in columns)])


def change_batch(changes: Sequence[Change], schema: pa.Schema) -> pa.RecordBatch:
    records = [
        row.values() | {"__op": row.op, "__partition": partition, "__offset": offset}
        for row, partition, offset in changes
    ]
    return batch_of(
        (_array([r.get(field.name) for r in records], field) for field in schema), schema
    )


def _arrow_type(of: Type | None) -> pa.DataType:
    match of:
        case Temporal("time", _, False):
            return pa.duration("us")  # A row does not say whether it is MySQL's, which is a span.
        case List(element):
            return pa.list_(_arrow_type(element))
    return arrow_type(of)


def _array(values: list[object], field: pa.Field) -> pa.Array:
    stored = _decoded_type(field.type)
    # Canal sends every value as text.
    if all(isinstance(value, str | None) for value in values) and field.type != pa.uuid():
        stored = pa.string()
    try:
        return pa.array([_plain(value, field.type) for value in values], stored)
    except (pa.ArrowException, OverflowError, ValueError):
        raise unfit(field) from None


def _decoded_type(of: pa.DataType) -> pa.DataType:
    if pa.types.is_list(of):
        return pa.list_(_decoded_type(of.value_type))
    return of.storage_type if isinstance(of, pa.BaseExtensionType) else of


def _plain(value: object, of: pa.DataType) -> object:
    """The Python value from which Arrow builds this type."""
    match value:
        case str() if of == pa.uuid():
            return bytes.fromhex(value.replace("-", ""))
        case None | str():
            return value
        case list() if pa.types.is_list(of):
            return [_plain(item, of.value_type) for item in value]
        case time() if pa.types.is_duration(of):
            return datetime.combine(datetime.min, value) - datetime.min
        case dict() | list() | bool() | bytes() | timedelta() if of in (pa.string(), pa.json_()):
            return to_json(value, bytes_mode="hex").decode().strip('"')
    return str(value) if of in (pa.string(), pa.json_()) else value
