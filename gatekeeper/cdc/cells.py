"""Takes a few columns' values from the records of one known schema, and reads nothing else."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from pydantic_core import CoreSchema, SchemaValidator
from pydantic_core import core_schema as schema

from gatekeeper.cdc.connect.avro import avro_decoder
from gatekeeper.cdc.debezium import mongodb, outbox
from gatekeeper.cdc.debezium.rows import ADDED, Layout
from gatekeeper.cdc.framing import Headers
from gatekeeper.cdc.registered import SCHEMAS_KEPT, RegisteredSchema
from gatekeeper.model.routes import Route

Cells: TypeAlias = Callable[[bytes, Headers], Sequence[object] | None]
"""From a `Frame.body`; a delete has none. It gives None for a record that must be read, such as a
truncate, and may raise anything for a malformed one."""

Decode: TypeAlias = Callable[[bytes], Any]

_OP, _DELETED = f"{ADDED}op", f"{ADDED}deleted"


def json_cells(layout: Layout, columns: Sequence[str]) -> Cells | None:
    """For a schema that is in each record. None if these columns have no short cut."""
    fields = _fields(layout, columns)
    if layout.kind == "flattened":
        return _of_flattened(_payload((_OP, _DELETED, *fields)), fields)
    of_documents = layout.shape is mongodb.SHAPE
    decode = _payload(("op", "after"), after=() if of_documents else fields)
    return _of_envelopes(layout, decode, decode, fields)


def registered_cells(registered: RegisteredSchema, columns: Sequence[str]) -> Cells | None:
    layout, decode = registered.layout, registered.decode
    fields = _fields(layout, columns)
    if layout.kind == "flattened":
        return _of_flattened(decode, fields)
    start = _avro_start(registered.text) if layout.route is Route.AVRO_ROWS else decode
    return _of_envelopes(layout, start, decode, fields)


def _fields(layout: Layout, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(layout.fields[column]["field"] for column in columns)


def _of_envelopes(
    layout: Layout, start: Decode, whole: Decode, fields: tuple[str, ...]
) -> Cells | None:
    """`start` need only decode as far as `after`, which for MongoDB is the document itself."""
    of_documents = layout.shape is mongodb.SHAPE

    def read(body: bytes, _: Headers) -> Sequence[object] | None:
        if after := start(body)["after"]:
            return (after,) if of_documents else [*map(after.__getitem__, fields)]
        return () if whole(body)["op"] == "d" else None

    return None if of_documents and fields != (mongodb.DOCUMENT,) else read


def _of_flattened(decode: Decode, fields: Sequence[str]) -> Cells:
    def read(body: bytes, headers: Headers) -> Sequence[object] | None:
        image = decode(body)
        deleted = image.get(_DELETED, headers.get(_DELETED)) in (True, "true", b"true")
        op = image.get(_OP) or (headers.get(_OP) or b"").decode() or ("d" if deleted else "c")
        if op == "t" or outbox.EVENT_ID in headers:
            return None
        return () if op == "d" else [*map(image.__getitem__, fields)]

    return read


@lru_cache(maxsize=SCHEMAS_KEPT)
def _payload(members: tuple[str, ...], after: tuple[str, ...] = ()) -> Decode:
    """Parses all of a JsonConverter record's payload, but makes objects of these members alone."""

    def only(names: Iterable[str], **nested: CoreSchema) -> CoreSchema:
        wanted = dict.fromkeys(names, schema.any_schema()) | nested
        fields = {name: schema.typed_dict_field(of, required=False) for name, of in wanted.items()}
        return schema.typed_dict_schema(fields)

    payload = only(members, after=schema.nullable_schema(only(after))) if after else only(members)
    parse = SchemaValidator(only((), payload=payload)).validate_json
    return lambda body: parse(body)["payload"]


@lru_cache(maxsize=SCHEMAS_KEPT)
def _avro_start(text: str) -> Decode:
    """The `source` block comes after the images, and is a third of the work."""
    return avro_decoder(json.loads(text), through="after")
