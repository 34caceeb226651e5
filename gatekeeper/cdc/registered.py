"""Decodes the data whose schema is in a registry."""

import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from gatekeeper.cdc.cloudevents import as_envelope
from gatekeeper.cdc.connect.avro import avro_decoder, connect_schema
from gatekeeper.cdc.connect.schema import Schema
from gatekeeper.cdc.debezium.encoding import spellings
from gatekeeper.cdc.debezium.rows import Layout, layout_of
from gatekeeper.cdc.framing import (
    EITHER,
    ApicurioId,
    Frame,
    SchemaRef,
    Side,
    UnknownSchema,
    key_frame,
    meanings,
)
from gatekeeper.cdc.record import Origin
from gatekeeper.model.errors import InputError
from gatekeeper.model.routes import Route

SCHEMAS_KEPT = 10_000
NEEDS_REGISTRY = "records that name their schema by an id need a schema registry"

_SAY_WHICH = "set registry.apicurio_id to the converter's `use-id`"


class RegisteredSchema(NamedTuple):
    text: str
    name: str
    layout: Layout
    decode: Callable[[bytes], Any]

    def is_named_for(self, topic: str) -> bool:
        own, named = topic.split("."), self.name.split(".")[:-1]
        return len(own) == len(named) and all(
            seen in spellings(piece) for piece, seen in zip(own, named, strict=True)
        )


class RegisteredSchemas:
    """Not thread-safe. It raises `InputError`, or whatever `texts` raises."""

    def __init__(
        self, texts: Callable[[SchemaRef], str] | None, apicurio_id: ApicurioId | None
    ) -> None:
        self._texts, self._apicurio_id = texts, apicurio_id
        # Kept by its text too, since another context or a rebuilt registry gives an id out again.
        self._parsed = lru_cache(SCHEMAS_KEPT)(_parse)
        self._settled: dict[tuple[str, bytes], str] = {}
        """By topic and reference, where a record has shown which of two ids that is."""

    def decode(self, framed: Frame, origin: Origin, side: Side = "value") -> tuple[Layout, Any]:
        schema = self.of(framed, origin, side)
        return schema.layout, schema.decode(framed.body)

    def of(self, framed: Frame, origin: Origin, side: Side = "value") -> RegisteredSchema:
        schema_id, *others = meanings(framed, self._apicurio_id)
        if others:
            schema_id = self._settled.get((origin.topic, framed.signature)) or self._settle(
                framed, origin
            )
        return self._schema(SchemaRef(schema_id, origin.topic, side))

    def _schema(self, ref: SchemaRef) -> RegisteredSchema:
        if self._texts is None:
            raise InputError(NEEDS_REGISTRY)
        return self._parsed(ref.id, self._texts(ref))

    def _settle(self, framed: Frame, origin: Origin) -> str:
        """Which of Apicurio's ids it is, by what the record itself shows.

        Global id 7 may be a table with `decimal(10,2)`, and content id 7 the same table with
        `decimal(12,4)`. The data fits both, but under only one numbering does its key fit too.
        """
        fitting = self._fitting(framed, origin.topic)
        if len(fitting) > 1 and len({schema.text for schema in fitting.values()}) == 1:
            return str(framed.schema_id)
        key = key_frame(origin.key, origin.headers)
        if len(fitting) > 1 and key and str(key.schema_id).startswith(EITHER):
            with suppress(InputError, UnknownSchema):
                kinds = tuple(each.partition(":")[0] for each in self._fitting(key, origin.topic))
                fitting = {each: of for each, of in fitting.items() if each.startswith(kinds)}
        if len(fitting) > 1:
            raise InputError(f"its data fits the schemas {' and '.join(fitting)}; {_SAY_WHICH}")
        if len(self._settled) >= SCHEMAS_KEPT:
            self._settled.clear()
        (self._settled[origin.topic, framed.signature],) = fitting
        return next(iter(fitting))

    def _fitting(self, framed: Frame, topic: str) -> dict[str, RegisteredSchema]:
        """At least one of the schemas that the reference may stand for."""
        fitting: dict[str, RegisteredSchema] = {}
        failures: list[Exception] = []
        for schema_id in meanings(framed, None):
            try:
                (schema := self._schema(SchemaRef(schema_id))).decode(framed.body)
                fitting[schema_id] = schema
            except (InputError, UnknownSchema) as error:
                failures.append(error)
        if not fitting:
            raise next((f for f in failures if isinstance(f, UnknownSchema)), failures[0])
        return {each: of for each, of in fitting.items() if of.is_named_for(topic)} or fitting


def _parse(schema_id: str, text: str) -> RegisteredSchema:
    try:
        parsed = json.loads(text)
    except ValueError:
        raise InputError(f"schema {schema_id} is not Avro; only Avro can be read") from None
    if isinstance(parsed, dict) and parsed.get("type") == "struct":
        layout = layout_of(parsed, Route.JSON_ROWS)
        return RegisteredSchema(
            text, parsed.get("name") or "", layout, partial(_json_payload, parsed)
        )
    decode, schema = avro_decoder(parsed), as_envelope(connect_schema(parsed))
    layout = layout_of(schema, Route.AVRO_ROWS, schema_id)
    return RegisteredSchema(text, schema.get("name") or "", layout, decode)


def _json_payload(schema: Schema, body: bytes) -> Any:
    with suppress(ValueError, LookupError, TypeError):
        if _has_members(payload := json.loads(body, parse_float=Decimal)["payload"], schema):
            return payload
    raise InputError("the data is not JSON that fits its schema")


def _has_members(value: object, schema: Schema) -> bool:
    """The converter writes every member of a struct, nulls too."""
    if value is None or schema["type"] != "struct":
        return True
    fields = {field["field"]: field for field in schema["fields"]}
    return (
        isinstance(value, dict)
        and value.keys() == fields.keys()
        and all(_has_members(value[name], field) for name, field in fields.items())
    )
