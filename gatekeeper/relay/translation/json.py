"""Translates JSON records that carry their schema. An untouched value keeps its very text."""

import decimal
from typing import Any

import msgspec

from gatekeeper.cdc.connect.schema import Schema, column
from gatekeeper.cdc.debezium.rows import ADDED, layout_of
from gatekeeper.model.routes import Route
from gatekeeper.model.translations import Translation, WireSchema
from gatekeeper.relay.translation.rows import IMAGES, RowMap, Slot


class _Record(msgspec.Struct):
    schema: msgspec.Raw
    payload: dict[str, msgspec.Raw] | None


_record = msgspec.json.Decoder(_Record).decode
_image = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode
_value = msgspec.json.Decoder(float_hook=decimal.Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


def schema_text(record: bytes) -> bytes | None:
    """None unless the record is JsonConverter's."""
    try:
        return bytes(_record(record).schema)
    except msgspec.DecodeError:
        return None


class JsonTranslator:
    """For the records that have this schema. Building one raises `Untranslatable`."""

    def __init__(self, plan: Translation, old: WireSchema, schema: bytes) -> None:
        own = msgspec.json.decode(schema)
        by_column = {column(field).name: field for field in old}
        self.rows = RowMap(plan, by_column, layout_of(own, Route.JSON_ROWS), json=True)
        if self.rows.enveloped:
            members = [self._row(f, old) if f["field"] in IMAGES else f for f in own["fields"]]
            written = own | {"fields": members}
        else:
            written = self._row(own, old)
        self.shape = layout_of(written, Route.JSON_ROWS).shape
        self._schema = msgspec.Raw(_encode(written))

    def __call__(self, record: bytes) -> bytes:
        """Raises `Inexact`."""
        payload: dict[str, Any] | None = _record(record).payload
        if payload is None:  # Flattening leaves this of a delete.
            return _encode(_Record(self._schema, None))
        if not self.rows.enveloped:
            return _encode(_Record(self._schema, self.rows.write(payload, load=_load)))
        images = {name: _image(payload[name]) for name in IMAGES if name in payload}
        for name, image in images.items():
            if image is not None:
                payload[name] = self.rows.write(image, images.get("after") is None, _load)
        return _encode(_Record(self._schema, payload))

    def _row(self, struct: dict[str, Any], old: WireSchema) -> dict[str, Any]:
        known, own = ({field["field"]: field for field in of} for of in (old, struct["fields"]))

        def definition(slot: Slot) -> Schema:
            if slot.known:
                return known[slot.name]
            field: dict[str, Any] = own[slot.source] | {"field": slot.name}
            return field | {"optional": True} if slot.added else field

        extra = [] if self.rows.enveloped else [f for n, f in own.items() if n.startswith(ADDED)]
        return struct | {"fields": [*map(definition, self.rows.slots), *extra]}


def _load(raw: msgspec.Raw | None) -> Any:
    return None if raw is None else _value(raw)
