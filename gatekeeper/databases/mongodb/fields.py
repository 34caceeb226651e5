"""The fields that `types` lifts out of the documents, into columns of their own."""

from base64 import b64decode
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa

from gatekeeper.databases.values import arrow_type, batch_of
from gatekeeper.model import types
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError

_UUID = "04"


def lifted(texts: Sequence[bytes], fields: Sequence[Column]) -> dict[str, pa.Array]:
    """From canonical extended JSON. A field that is missing is null."""
    documents = list(map(msgspec.json.decode, texts))
    return {field.name: _column(documents, field) for field in fields}


def value_at(value: Any, path: str) -> Any:
    """Raises `TypeError` at an array, where the path would have many values."""
    for name in path.split("."):
        if isinstance(value, list):
            raise TypeError
        value = value.get(name) if isinstance(value, dict) else None
    return value


def value_reader(field: Column) -> tuple[Callable[[Any], object], pa.DataType]:
    """What reads one value, and raises at one of another kind; and the type that it gives."""
    match field.type:
        case types.Plain("boolean"):
            return _boolean, pa.bool_()
        case types.Int():
            return _whole, pa.int64()
        case types.Float() | types.Decimal():
            return _number, pa.string()
        case types.Sized("string"):
            return _string, pa.string()
        case types.Sized("bytes"):
            return _bytes, pa.binary()
        case types.Plain("uuid"):
            return _uuid, pa.binary(16)
        case types.Temporal("timestamp", zoned=True):
            return _date, pa.timestamp("ms", "UTC")
        case types.Plain("json"):
            return msgspec.json.encode, pa.string()
    raise InputError(
        f"`types` cannot lift the field {field.name!r} as {field.type}; give boolean, an integer, "
        "a float, a decimal, string, bytes, uuid, timestamptz or json"
    )


def _column(documents: Sequence[Any], field: Column) -> pa.Array:
    read, of = value_reader(field)
    try:
        found = (value_at(document, field.name) for document in documents)
        values = pa.array([None if value is None else read(value) for value in found], of)
        return batch_of([values], pa.schema([(field.name, arrow_type(field.type))])).column(0)
    except (TypeError, KeyError, ValueError, ArithmeticError, InputError):
        raise InputError(
            f"the field {field.name!r} holds a value that does not fit {field.type}; "
            "mend the document, or in `types` give the field another type, such as json"
        ) from None


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError
    return value


def _number(value: object) -> str:
    match value:
        case {"$numberDouble": str(digits)}:
            return repr(float(digits))  # libbson prints 0.1 to twenty digits.
        case {"$numberInt": str(digits)} | {"$numberLong": str(digits)}:
            return digits
        case {"$numberDecimal": str(digits)}:
            return digits
    raise TypeError


def _whole(value: object) -> int:
    number = Decimal(_number(value))
    if number != int(number):
        raise ValueError
    return int(number)


def _string(value: object) -> str:
    match value:
        case str(text) | {"$oid": str(text)}:
            return text
    raise TypeError


def _bytes(value: Any) -> bytes:
    return b64decode(value["$binary"]["base64"])


def _uuid(value: Any) -> bytes:
    """Each driver ordered the bytes of the older subtype in its own way."""
    if value["$binary"]["subType"] != _UUID:
        raise TypeError
    return _bytes(value)


def _date(value: Any) -> int:
    return int(value["$date"]["$numberLong"])
