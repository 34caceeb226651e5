"""Undoes Connect's Avro converter, so that JSON and Avro rows are read by one set of rules."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

from gatekeeper.cdc.connect.schema import DECIMAL, PROPAGATED, Schema
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_COLUMNS, MAX_DEPTH

_MAX_TYPES = 16 * MAX_COLUMNS
"""Named types can refer to each other so that a short schema expands without practical end."""

_MISFIT = "the Avro data does not fit its schema"

_PRIMITIVES = {
    "int": "int32",
    "long": "int64",
    "fixed": "bytes",
    "enum": "string",
    **{word: word for word in ("boolean", "float", "double", "string", "bytes")},
}
_LOGICAL = {
    "decimal": DECIMAL,
    "uuid": "io.debezium.data.Uuid",
    "date": "io.debezium.time.Date",
    "time-millis": "io.debezium.time.Time",
    "time-micros": "io.debezium.time.MicroTime",
    "timestamp-millis": "io.debezium.time.Timestamp",
    "timestamp-micros": "io.debezium.time.MicroTimestamp",
    "timestamp-nanos": "io.debezium.time.NanoTimestamp",
    "local-timestamp-millis": "io.debezium.time.Timestamp",
    "local-timestamp-micros": "io.debezium.time.MicroTimestamp",
    "local-timestamp-nanos": "io.debezium.time.NanoTimestamp",
}


def connect_schema(avro: Any) -> Schema:
    """The Connect schema that this Avro schema was made from, or the nearest one."""
    return _Conversion().convert(avro, "", 0)


def avro_decoder(avro: Any, through: str | None = None) -> Callable[[bytes], Any]:
    """Reads a bare datum. Logical types stay numbers and bytes, as they are in JSON rows.

    With `through`, it reads a record's fields as far as that one, and ignores the rest.
    """
    import fastavro

    if through and isinstance(avro, dict):
        names = [field["name"] for field in avro["fields"]]
        avro = avro | {"fields": avro["fields"][: names.index(through) + 1]}
    physical = physical_schema(avro)

    def decode(datum: bytes) -> Any:
        stream = BytesIO(datum)
        try:
            decoded = fastavro.schemaless_reader(stream, physical, None)
        except Exception:
            # fastavro has no one exception for bad data, and its messages can quote the data.
            raise InputError(_MISFIT) from None
        # The start of a row often decodes under a schema that is not its own.
        if not through and stream.tell() < len(datum):
            raise InputError(_MISFIT)
        return decoded

    return decode


def physical_schema(avro: Any) -> Any:
    """Parsed for fastavro, without the logical types that it would convert, and round."""
    from fastavro.schema import parse_schema, to_parsing_canonical_form

    try:
        return parse_schema(json.loads(to_parsing_canonical_form(avro)))
    except Exception as error:
        raise InputError(f"the record's schema is not valid Avro: {error}") from error


class _Conversion:
    def __init__(self) -> None:
        self._named: dict[str, tuple[Any, str]] = {}
        self._types = 0

    def convert(self, avro: Any, namespace: str, depth: int) -> dict[str, Any]:
        self._types += 1
        if depth > MAX_DEPTH or self._types > _MAX_TYPES:
            raise InputError(
                f"the schema is recursive, nested more than {MAX_DEPTH} deep, "
                f"or holds more than {_MAX_TYPES} types"
            )
        match avro:
            case list():
                return self._union(avro, namespace, depth)
            case str() if named := self._named.get(f"{namespace}.{avro}") or self._named.get(avro):
                return _used_again(self.convert(*named, depth))
            case str():
                avro = {"type": avro}
        if "name" in avro:
            qualifier, _, name = avro["name"].rpartition(".")
            namespace = qualifier or avro.get("namespace", namespace) or ""
            full_name = f"{namespace}.{name}".lstrip(".")
            self._named[full_name] = avro, namespace
        else:
            full_name = ""
        return self._physical(avro, namespace, depth + 1) | _semantic(avro, full_name)

    def _physical(self, avro: Any, namespace: str, depth: int) -> dict[str, Any]:
        match kind := avro["type"]:
            case "record":
                fields = [self._field(field, namespace, depth) for field in avro["fields"]]
                return {"type": "struct", "fields": fields}
            case "array":
                return {"type": "array", "items": self.convert(avro["items"], namespace, depth)}
            case "map":
                values = self.convert(avro["values"], namespace, depth)
                return {"type": "map", "keys": {"type": "string"}, "values": values}
            case _ if kind in _PRIMITIVES:
                return {"type": avro.get("connect.type", _PRIMITIVES[kind])}
        raise InputError(f"the Avro type {kind!r} is not defined, or cannot be a column's")

    def _field(self, field: Any, namespace: str, depth: int) -> dict[str, Any]:
        schema = self.convert(field["type"], namespace, depth) | {"field": field["name"]}
        default = field.get("default")
        if schema["type"] == "bytes" and isinstance(default, str):
            default = default.encode("latin-1")
        return schema if default is None else schema | {"default": default}

    def _union(self, branches: list[Any], namespace: str, depth: int) -> dict[str, Any]:
        types = [self.convert(b, namespace, depth + 1) for b in branches if b != "null"]
        if len(types) != 1:
            # Connect has no unions. Its converters use a struct with one member a branch.
            fields = [t | {"field": t.get("name", t["type"]), "optional": True} for t in types]
            types = [{"type": "struct", "fields": fields}]
        return types[0] | {"optional": "null" in branches}


def _used_again(schema: dict[str, Any]) -> dict[str, Any]:
    """Avro defines a name once, so what it says of a source column is true of its first use alone.

    Of two bare `numeric` columns, `price` defines `VariableScaleDecimal` and `tax` only names it.
    With the definition's parameters, both would be called `price`.
    """
    parameters = schema["parameters"].items()
    return schema | {"parameters": {n: v for n, v in parameters if not n.startswith(PROPAGATED)}}


def _semantic(avro: Any, full_name: str) -> dict[str, Any]:
    """The schema's name and parameters: the converter's own, else what Avro itself says."""
    if "connect.parameters" in avro:
        parameters = avro["connect.parameters"]
    elif avro["type"] == "enum":
        parameters = {"allowed": ",".join(avro["symbols"])}
        full_name = "io.debezium.data.Enum"
    else:
        parameters = {
            "scale": avro.get("scale"),
            "connect.decimal.precision": avro.get("precision"),
        }
    name = avro.get("connect.name") or _LOGICAL.get(avro.get("logicalType")) or full_name
    return {"name": name, "parameters": parameters} if name else {"parameters": parameters}
