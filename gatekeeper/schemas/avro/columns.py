"""Column sets to Avro schemas and back."""

import json
from typing import Any, Final

from gatekeeper.model.columns import Column, ColumnSet, shape_of
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_COLUMNS, MAX_DEPTH
from gatekeeper.model.type_text import parse_type
from gatekeeper.model.types import (
    UNKNOWN,
    Choice,
    Decimal,
    Field,
    Float,
    Int,
    List,
    Map,
    Opaque,
    Plain,
    Record,
    Sized,
    Temporal,
    Type,
    Union,
    Unknown,
)
from gatekeeper.schemas.avro import graph as avro
from gatekeeper.schemas.avro.defaults import avro_default
from gatekeeper.schemas.avro.names import SOURCE_NAME, legal_full_name, legal_name

NULL_DEFAULT: Final = "NULL"
"""A contract's explicit null default, which lets the producer lack the field."""
VALUE: Final = "value"
"""The one column of a schema that is not a record."""
RECURSIVE: Final = Opaque("enclosing record")

_MAX_TYPES = 16 * MAX_COLUMNS
"""Names let a short schema describe a huge tree, so its size is counted with them written out."""
_TYPES: dict[tuple[str, str | None], str] = {
    ("null", None): "null",
    ("boolean", None): "boolean",
    ("int", None): "int32",
    ("long", None): "int64",
    ("float", None): "float32",
    ("double", None): "float64",
    ("string", None): "string",
    ("bytes", None): "bytes",
    ("string", "uuid"): "uuid",
    ("fixed", "uuid"): "uuid",
    ("fixed", "duration"): "interval",
    ("bytes", "big-decimal"): "decimal",
    ("int", "date"): "date",
    ("int", "time-millis"): "time(3)",
    ("long", "time-micros"): "time(6)",
    ("long", "time-nanos"): "time(9)",
    ("long", "timestamp-millis"): "timestamptz(3)",
    ("long", "timestamp-micros"): "timestamptz(6)",
    ("long", "timestamp-nanos"): "timestamptz(9)",
    ("long", "local-timestamp-millis"): "timestamp(3)",
    ("long", "local-timestamp-micros"): "timestamp(6)",
    ("long", "local-timestamp-nanos"): "timestamp(9)",
}


def time_unit(precision: int | Unknown) -> int:
    """The digits of the unit in which such times are counted: 3, 6 or 9."""
    return 6 if precision is UNKNOWN else 3 if precision <= 3 else 6 if precision <= 6 else 9


def to_avro(shape: ColumnSet, name: str) -> dict[str, Any]:
    """A record schema, as JSON. A column whose nullability is unknown is taken to be nullable."""
    full_name = legal_full_name(name)
    return _record(full_name, [_field(column, full_name) for column in shape.columns])


def _record(full_name: str, fields: list[dict[str, Any]]) -> dict[str, Any]:
    namespace, _, name = full_name.rpartition(".")
    place = {"namespace": namespace} if namespace else {}
    return {"type": "record", "name": name, **place, "fields": fields}


def _field(column: Column | Field, namespace: str) -> dict[str, Any]:
    name, optional = legal_name(column.name), column.nullable is not False
    field = {"name": name, "type": _holder(column.type, optional, f"{namespace}.{name}")}
    if optional:
        field["default"] = None
    elif column.default is not None:
        field["default"] = avro_default(field["type"], column.default)
    elif isinstance(column, Column) and column.backfilled:
        field["default"] = avro_default(field["type"], "")
    if name != column.name:
        field[SOURCE_NAME] = column.name
    return field


def _holder(type_: Type | None, optional: bool, path: str) -> Any:
    """The type with its nullability. Avro allows a union one branch of each unnamed kind."""
    branches: dict[str, Any] = {"null": "null"} if optional else {}
    if isinstance(type_, Union):
        types = [_type(branch, f"{path}.branch{i}") for i, branch in enumerate(type_.branches)]
    else:
        types = [_type(type_, path)]
    for each in types:
        kind = each if isinstance(each, str) else each.get("namespace", each["type"])
        branches.setdefault(kind, each)
    return [*branches.values()] if len(branches) > 1 else branches.popitem()[1]


def _type(type_: Type | None, path: str) -> Any:
    match type_:
        case Plain("boolean" | "null" as name):
            return name
        case Plain("year"):
            return "int"
        case Plain("date"):
            return {"type": "int", "logicalType": "date"}
        case Plain("uuid"):
            return {"type": "string", "logicalType": "uuid"}
        case Int():
            # A uint64 is a long too, as Debezium sends it.
            return "int" if type_.bounds[1] < 1 << 31 else "long"
        case Float(bits):
            return "double" if bits > 32 else "float"
        case Decimal(_, None):
            return "string"
        case Decimal(precision, int(scale)) if 0 <= scale <= (digits := _digits(precision)):
            return {"type": "bytes", "logicalType": "decimal", "precision": digits, "scale": scale}
        case Decimal() | Sized("bytes" | "bits"):
            return "bytes"
        case Temporal("time", _, True):
            return "string"
        case Temporal(kind, precision, zoned):
            unit = {3: "millis", 6: "micros", 9: "nanos"}[time_unit(precision)]
            logical = f"{'local-' * (kind == 'timestamp' and not zoned)}{kind}-{unit}"
            return {"type": "int" if logical == "time-millis" else "long", "logicalType": logical}
        case List(element, optional):
            return {"type": "array", "items": _holder(element, optional, path)}
        case Map(Sized("string"), value, optional):
            return {"type": "map", "values": _holder(value, optional, path)}
        case Map(key, value, optional):
            return _type(List(Record((Field("key", key), Field("value", value, optional)))), path)
        case Record(fields):
            return _record(f"{path}.Record", [_field(field, path) for field in fields])
    return "string"


def _digits(precision: object) -> int:
    """Kafka Connect writes 64 for a precision that it does not know."""
    return precision if isinstance(precision, int) else 64


def from_avro(schema: object, *, contract: bool = False) -> ColumnSet:
    """From a parsed schema or its decoded JSON. Raises InputError.

    In a table a null default is no default; in a `contract` it is kept, as NULL_DEFAULT.
    """
    root = schema if isinstance(schema, avro.Schema) else avro.build_schema(schema)
    type_, nullable = _Reader(contract).holder(root, 0)
    return shape_of(type_.fields if isinstance(type_, Record) else (Field(VALUE, type_, nullable),))


class _Reader:
    def __init__(self, contract: bool) -> None:
        self._null_default = NULL_DEFAULT if contract else None
        self._open: set[avro.Named] = set()
        self._types = 0

    def holder(self, schema: avro.Schema, depth: int) -> tuple[Type, bool]:
        """The type, and whether it may be null."""
        branches = schema.branches if isinstance(schema, avro.Union) else (schema,)
        types = tuple(self._type(branch, depth) for branch in branches if branch.kind != "null")
        type_ = Union(types) if len(types) > 1 else types[0] if types else Plain("null")
        return type_, len(types) < len(branches)

    def _type(self, schema: avro.Schema, depth: int) -> Type:
        self._types += 1
        if depth > MAX_DEPTH or self._types > _MAX_TYPES:
            limit = f"{MAX_DEPTH} deep" if depth > MAX_DEPTH else f"{_MAX_TYPES} types"
            raise InputError(f"with its names written out, the schema is over the limit of {limit}")
        match schema:
            case avro.Container("array", item):
                return List(*self.holder(item, depth + 1))
            case avro.Container(_, item):
                return Map(Sized("string"), *self.holder(item, depth + 1))
            case avro.Named(kind="record"):
                return RECURSIVE if schema in self._open else self._record(schema, depth + 1)
            case avro.Named(kind="enum"):
                return Choice("enum", tuple(schema.json["symbols"]))
        assert not isinstance(schema, avro.Union), "the parser refuses a union in a union"
        return _leaf(schema.kind, schema.json)

    def _record(self, record: avro.Named, depth: int) -> Record:
        self._open.add(record)
        fields: dict[str, Field] = {}
        for name, field in record.fields.items():
            source = field.json.get(SOURCE_NAME)
            own = source if isinstance(source, str) and legal_name(source) == name else name
            if own in fields:
                raise InputError(f"the field {own!r} appears twice")
            fields[own] = Field(own, *self.holder(field.type, depth), self._default(field))
        self._open.remove(record)
        return Record(tuple(fields.values()))

    def _default(self, field: avro.Field) -> str | None:
        if "default" not in field.json:
            return None
        if (value := field.json["default"]) is None:
            return self._null_default
        return value if isinstance(value, str) else json.dumps(value)


def _leaf(kind: str, node: avro.Json) -> Type:
    """A logical type that is unknown or malformed is ignored, as the specification asks."""
    logical = str(node.get("logicalType"))
    precision, scale = node.get("precision"), node.get("scale", 0)
    sized = type(precision) is int and type(scale) is int and 0 <= scale <= precision
    if logical == "decimal" and kind in ("bytes", "fixed") and sized:
        return Decimal(precision, scale)
    if text := _TYPES.get((kind, logical)) or _TYPES.get((kind, None)):
        return parse_type(text)
    return Sized("bytes", node["size"])
