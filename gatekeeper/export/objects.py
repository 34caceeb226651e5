"""Columns of Python objects, as decoded records give them, to Arrow and back."""

from datetime import datetime, time, timedelta
from typing import Any
from uuid import UUID

import pyarrow as pa
from pydantic_core import to_json

from gatekeeper.databases.values import has_end_of_day, unfit


def objects_of(values: pa.Array, field: pa.Field) -> list[Any]:
    if has_end_of_day(values):
        raise unfit(field)  # It would come out as midnight.
    try:
        return list(values.to_pylist())
    except (OverflowError, ValueError):
        raise unfit(field) from None  # A year before 1 or after 9999.


def array_of(values: list[object], field: pa.Field) -> pa.Array:
    """An array that `batch_of` can convert to the field's type."""
    stored = _decoded_type(field.type)
    # Canal sends every value as text.
    if all(isinstance(value, str | None) for value in values) and field.type != pa.uuid():
        stored = pa.string()
    try:
        array = pa.array([_plain(value, field.type) for value in values], stored)
        # Text for a float is that float, with however many digits it was printed.
        return array.cast(field.type) if pa.types.is_floating(field.type) else array
    except (pa.ArrowException, OverflowError, ValueError):
        raise unfit(field) from None


def _decoded_type(of: pa.DataType) -> pa.DataType:
    if pa.types.is_list(of):
        return pa.list_(_decoded_type(of.value_type))
    return of.storage_type if isinstance(of, pa.BaseExtensionType) else of


def _plain(value: object, of: pa.DataType) -> object:
    """The Python value from which Arrow builds this type."""
    match value:
        case str() | UUID() if of == pa.uuid():
            return UUID(str(value)).bytes
        case None | str():
            return value
        case list() if pa.types.is_list(of):
            return [_plain(item, of.value_type) for item in value]
        case time() if pa.types.is_duration(of):
            return datetime.combine(datetime.min, value) - datetime.min
        case dict() | list() | bool() | bytes() | timedelta() if of in (pa.string(), pa.json_()):
            return to_json(value, bytes_mode="hex").decode().strip('"')
    return str(value) if of in (pa.string(), pa.json_()) else value
