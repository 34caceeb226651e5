"""The Arrow type in which each canonical type is exported, and the conversion of values to it."""

import base64
import json
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.databases.texts import (
    as_printed,
    is_clock,
    microseconds,
    parsed,
    printed,
    with_elements,
)
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import List, Map, Plain, Record, Sized, Temporal, Type, Union
from gatekeeper.schemas import arrow

DAY_MICROSECONDS = 86_400_000_000
"""PostgreSQL's `24:00:00` is a time, which Arrow can hold, and Python cannot."""


def arrow_type(of: Type | None) -> pa.DataType:
    """A type that holds every value exactly. Where Parquet has none, that is the value's text.

    Lengths and time precisions are left out, so that changing one redoes no part.
    """
    match of:
        case Plain("uuid"):
            return pa.uuid()
        case Plain("json") | Record() | Map() | Union():
            return pa.json_()
        case Sized("bits") | Plain("null"):
            return pa.string()
        case Temporal(kind, _, zoned):
            return arrow.arrow_type(Temporal(kind, 6, zoned))
        case List(element):
            return pa.list_(arrow_type(element))
    return arrow.arrow_type(of)


def batch_of(columns: Iterable[pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    """Converts each column to its field's type, and refuses a value that would be altered."""
    converted = []
    for values, field in zip(columns, schema, strict=True):
        try:
            converted.append(_convert(values, field.type))
        except (pa.ArrowException, ValueError, ArithmeticError):
            raise unfit(field) from None  # Arrow's message quotes the value.
    return pa.RecordBatch.from_arrays(converted, schema=schema)


def respelled(batch: pa.RecordBatch, types: Mapping[str, pa.DataType]) -> pa.RecordBatch:
    """These columns hold a database's text for these types, and must match rows that were cast."""
    for name, of in types.items():
        if pa.types.is_temporal(of):
            batch = batch.set_column(
                batch.schema.names.index(name), name, as_printed(batch[name], of)
            )
    return batch


def unfit(field: pa.Field) -> InputError:
    name = field.name if field.name.isidentifier() else json.dumps(field.name)
    return InputError(
        f"the column {field.name!r} holds a value that does not fit {field.type}; mend the row, "
        f"or export the column as text: with `types: {{{name}: string}}`, or a query that casts it"
    )


def has_end_of_day(values: pa.Array) -> bool:
    """Whether a time among these, or among their elements, is `24:00:00`."""
    if pa.types.is_list(values.type):
        return has_end_of_day(values.flatten())
    is_time = pa.types.is_time(values.type)
    return bool(is_time and pc.equal(microseconds(values), DAY_MICROSECONDS).true_count)


def _convert(values: pa.Array, target: pa.DataType) -> pa.Array:
    of = values.type
    if of == target:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    if target == pa.string():
        return printed(values)
    if isinstance(values, pa.ExtensionArray):
        return _convert(values.storage, target)
    if of in (pa.string(), pa.large_string()) and target != pa.json_():
        return _convert(parsed(values, target), target)
    if isinstance(target, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(target, _convert(values, target.storage_type))
    if pa.types.is_list(target) and pa.types.is_list(of):
        return with_elements(values, lambda items: _convert(items, target.value_type)).cast(target)
    if is_clock(of) and is_clock(target):
        return _as_clock(microseconds(values), target)
    return _cast(values, target)


def _as_clock(counts: pa.Array, target: pa.DataType) -> pa.Array:
    if pa.types.is_duration(target):
        return counts.view(pa.duration("us")).cast(target)
    least, greatest = pc.min_max(counts).as_py().values()
    if least < 0 or greatest > DAY_MICROSECONDS:
        raise ValueError("not a time of day")
    return counts.view(pa.time64("us")).cast(target)


def _cast(values: pa.Array, target: pa.DataType) -> pa.Array:
    """Arrow's safe casts still round floats, cut timestamps to dates, and take 2 for true."""
    of, is_decimal, is_float = values.type, pa.types.is_decimal, pa.types.is_floating
    if (is_decimal(of) and is_float(target)) or (is_float(of) and is_decimal(target)):
        return parsed(values.cast(pa.string()), target)
    if pa.types.is_integer(of) and is_decimal(target):
        # Or it would ask for the digits of the type, and not of the values.
        return values.cast(pa.decimal128(20, 0)).cast(target)
    converted = values.cast(target)
    may_lose = target in (pa.bool_(), pa.date32()) or (is_float(of) and is_float(target))
    if may_lose:
        altered = pc.not_equal(converted.cast(of), values)
        if (pc.and_not(altered, pc.is_nan(values)) if is_float(of) else altered).true_count:
            raise ValueError("altered")
    return converted


def schema_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def parse_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
