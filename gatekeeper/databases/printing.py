"""Values as text that a database reads, and back from the types in which it stored them."""

import json
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.databases.texts import each
from gatekeeper.model.errors import InputError


def unstorable(name: str, why: str) -> InputError:
    return InputError(
        f"the column {name!r} holds a value that the target would alter or refuse: {why}. "
        "Mend the row, or give the column another type, in the target or with `types`"
    )


def printed(values: pa.Array, name: str) -> pa.Array:
    """Times are in UTC, bytes in hexadecimal, and lists in JSON."""
    of = values.type
    if of == pa.uuid():
        return each(values.storage, lambda value: str(UUID(bytes=value)), pa.string())
    if isinstance(values, pa.ExtensionArray):
        return printed(values.storage, name)
    if pa.types.is_list(of):
        try:
            lists = _plain(values, name)
            texts = [None if v is None else json.dumps(v, allow_nan=False) for v in lists]
        except ValueError:
            raise unstorable(name, "JSON has no NaN or infinity") from None
        return pa.array(texts, pa.string())
    if pa.types.is_binary(of):
        return each(values, bytes.hex, pa.string())
    if pa.types.is_time(of) or pa.types.is_duration(of):
        return each(values.view(pa.int64()), _clock, pa.string())
    if pa.types.is_timestamp(of):
        values = values.view(pa.timestamp(of.unit))
    elif pa.types.is_boolean(of):
        values = values.cast(pa.int8())
    elif pa.types.is_floating(of):
        values = values.cast(pa.float64())
    text = values.cast(pa.string())
    if pa.types.is_decimal(of) and pc.match_substring(text, "E").true_count:
        return each(text, lambda value: f"{Decimal(value):f}", pa.string())
    return text


def restored(values: pa.Array, to: pa.DataType) -> pa.Array:
    """Undoes what `batch_of` would not: the work of `printed`, and a change of kind of time."""
    if values.type == pa.json_():
        values = values.storage
    if values.type == pa.string() and pa.types.is_list(to):
        return _listed([v and json.loads(v) for v in values.to_pylist()], to)
    if values.type == pa.string() and to == pa.uuid():
        return pa.array([v and UUID(v).bytes for v in values.to_pylist()], pa.binary(16))
    if {values.type, to} == {pa.time64("us"), pa.duration("us")}:
        return values.view(to)
    return values


def _clock(microseconds: int) -> str:
    seconds, fraction = divmod(abs(microseconds), 1_000_000)
    sign = "-" * (microseconds < 0)
    return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"


def _is_native_to_json(of: pa.DataType) -> bool:
    return bool(pa.types.is_integer(of) or pa.types.is_floating(of) or pa.types.is_boolean(of))


def _plain(values: pa.Array, name: str) -> list[Any]:
    if not pa.types.is_list(values.type):
        plain = values if _is_native_to_json(values.type) else printed(values, name)
        return list(plain.to_pylist())
    items = iter(_plain(values.flatten(), name))
    lengths = values.value_lengths().to_pylist()
    return [None if length is None else [next(items) for _ in range(length)] for length in lengths]


def _listed(values: list[Any], to: pa.DataType) -> pa.Array:
    if _is_native_to_json(to):
        return pa.array(values, to)
    if pa.types.is_binary(to):
        return pa.array([None if v is None else bytes.fromhex(v) for v in values], to)
    if not pa.types.is_list(to):
        return restored(pa.array(values, pa.string()), to)
    items = _listed([item for value in values for item in value or ()], to.value_type)
    offsets = pc.cumulative_sum(pa.array([0, *(len(value or ()) for value in values)], pa.int32()))
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([v is None for v in values]))
