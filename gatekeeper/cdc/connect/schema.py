"""Kafka Connect schemas, as JsonConverter writes them: their canonical types and their values."""

import decimal
import json
import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any, TypeAlias

from gatekeeper.cdc.connect.times import TEMPORALS, Semantic
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError
from gatekeeper.model.facets import BYTES, TEXT
from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.type_text import parse_type
from gatekeeper.model.types import (
    UNKNOWN,
    Choice,
    Decimal,
    Field,
    List,
    Map,
    Record,
    Sized,
    Type,
)

Schema: TypeAlias = Mapping[str, Any]

DECIMAL = "org.apache.kafka.connect.data.Decimal"
PROPAGATED = "__debezium.source.column."
_MAX_SCALE = 16383
"""PostgreSQL's, which is the largest."""

_UNBOUNDED = 2**31 - 1
"""The length that JDBC drivers report where there is none."""

_PHYSICAL: dict[str, Type] = {
    **{word: parse_type(word) for word in ("boolean", "int8", "int16", "int32", "int64")},
    "float": parse_type("float32"),
    "double": parse_type("float64"),
    "string": TEXT,
    "bytes": BYTES,
}


def _bytes(raw: bytes | str) -> bytes:
    return raw if isinstance(raw, bytes) else b64decode(raw)


def _decimal(raw: bytes | str | float | decimal.Decimal, scale: int) -> decimal.Decimal:
    if abs(scale) > _MAX_SCALE:
        raise InputError(f"a decimal's scale is over the limit of {_MAX_SCALE}")
    if not isinstance(raw, bytes | str):
        # `decimal.format=NUMERIC`
        return decimal.Decimal(str(raw))
    return decimal.Decimal(f"{int.from_bytes(_bytes(raw), signed=True)}e{-scale}")


_SEMANTICS: dict[str, Semantic] = {
    **TEMPORALS,
    "io.debezium.data.Json": Semantic("json"),
    "io.debezium.data.Uuid": Semantic("uuid"),
    "io.debezium.data.Xml": Semantic("xml"),
    "io.debezium.data.VariableScaleDecimal": Semantic(
        "decimal", lambda pieces: _decimal(pieces["value"], pieces["scale"])
    ),
    "io.debezium.data.geometry.Point": Semantic("opaque('point')"),
    "io.debezium.data.geometry.Geometry": Semantic("opaque('geometry')"),
    "io.debezium.data.geometry.Geography": Semantic("opaque('geography')"),
}


def column(field: Schema) -> Column:
    """A struct's member, as the nearest canonical type of its encoding."""
    return Column(
        name=_parameter(field, PROPAGATED + "name") or field["field"],
        type=_type(field, 0),
        nullable=bool(field.get("optional")),
        default=_default(field),
    )


def python_value(schema: Schema, raw: Any) -> object:
    """Takes the value as JSON or as Avro gives it. One beyond Python's range stays as it is."""
    if raw is None:
        return None
    if semantic := _SEMANTICS.get(schema.get("name", "")):
        try:
            return semantic.decode(raw)
        except (OverflowError, ValueError):
            # PostgreSQL's `infinity`, and years before 1 or after 9999.
            return raw
    if schema.get("name") == DECIMAL:
        return _decimal(raw, int(_parameter(schema, "scale") or 0))
    match schema["type"]:
        case "bytes":
            return _bytes(raw)
        case "float" | "double":
            return float(raw)
        case "array":
            return [python_value(schema["items"], item) for item in raw]
        case "struct":
            return {f["field"]: python_value(f, raw.get(f["field"])) for f in schema["fields"]}
    return raw


def _type(schema: Schema, depth: int) -> Type:
    if depth > MAX_DEPTH:
        raise InputError(f"the schema is nested more than {MAX_DEPTH} deep")
    match name := schema.get("name"), schema["type"]:
        case _ if name in _SEMANTICS:
            return parse_type(_SEMANTICS[name].type)
        case _ if name == DECIMAL:
            precision = _parameter(schema, "connect.decimal.precision")
            scale = int(_parameter(schema, "scale") or 0)
            return Decimal(int(precision) if precision else UNKNOWN, scale)
        case "io.debezium.data.Bits", _:
            return Sized("bits", _length(_parameter(schema, "length")) or UNKNOWN)
        case "io.debezium.data.Enum", _:
            return Choice("enum", _members(schema) or UNKNOWN)
        case "io.debezium.data.EnumSet", _:
            return Choice("set", _members(schema) or UNKNOWN)
        case _, "array":
            return List(_type(schema["items"], depth + 1), bool(schema["items"].get("optional")))
        case _, "map":
            key, value = (_type(schema[piece], depth + 1) for piece in ("keys", "values"))
            return Map(key, value, bool(schema["values"].get("optional")))
        case _, "struct":
            return Record(
                tuple(
                    Field(f["field"], _type(f, depth + 1), bool(f.get("optional")), _default(f))
                    for f in schema["fields"]
                )
            )
        case _, "string" | "bytes" as kind if length := _declared_length(schema):
            return Sized(kind, length)
        case _, physical if physical in _PHYSICAL:
            return _PHYSICAL[physical]
    raise InputError(f"the field {schema.get('field')!r} has a type that Kafka Connect lacks")


def _declared_length(schema: Schema) -> int | None:
    """From `column.propagate.source.type`, unless a handling mode made the column a string."""
    family = "CHAR" if schema["type"] == "string" else "BINARY"
    if family not in (_parameter(schema, PROPAGATED + "type") or ""):
        return None
    return _length(_parameter(schema, PROPAGATED + "length"))


def _default(schema: Schema) -> str | None:
    match python_value(schema, schema.get("default")):
        case None:
            return None
        case bytes(data):
            return f"0x{data.hex()}"
        case decimal.Decimal() as number:
            return f"{number:f}"
        case bool() | list() | dict() as value:
            return json.dumps(value, default=str)
        case value:
            return str(value)


def _members(schema: Schema) -> tuple[str, ...]:
    allowed = _parameter(schema, "allowed")
    members = re.split(r"(?<!\\),", allowed) if allowed else []
    return tuple(member.replace("\\,", ",") for member in members)


def _length(text: str | None) -> int | None:
    return int(text) if text and 0 < int(text) < _UNBOUNDED else None


def _parameter(schema: Schema, name: str) -> str | None:
    value = (schema.get("parameters") or {}).get(name)
    return None if value is None else str(value)
