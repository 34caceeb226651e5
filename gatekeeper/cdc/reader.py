"""Recognises a Kafka record's format, and reads it."""

import json
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from pydantic_core import from_json

from gatekeeper.cdc import canal, cloudevents, submitted
from gatekeeper.cdc.cells import Cells, json_cells, registered_cells
from gatekeeper.cdc.debezium import mongodb, outbox, schema_changes, trigger
from gatekeeper.cdc.debezium import rows as debezium_rows
from gatekeeper.cdc.debezium.rows import Layout, layout_of
from gatekeeper.cdc.framing import ApicurioId, SchemaRef, frame, is_reference, key_frame
from gatekeeper.cdc.keys import RecordKeys
from gatekeeper.cdc.maxwell import Maxwell
from gatekeeper.cdc.record import Document, Origin, Row, Unreadable, holding
from gatekeeper.cdc.registered import NEEDS_REGISTRY, SCHEMAS_KEPT, RegisteredSchemas
from gatekeeper.cdc.statements import tables_changed
from gatekeeper.model.casing import in_lower_case, lower_case_sources, lower_cased
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation
from gatekeeper.model.limits import MAX_RECORD_BYTES
from gatekeeper.model.routes import Route
from gatekeeper.model.sources import SourceSettings, is_among
from gatekeeper.model.translations import TRANSLATED_HEADER

_SALVAGED_BYTES = 100_000
_BARE = Layout("other")
_OWN_KEYS = "maxwell", "canal"
"""The tools whose records' keys are not made of the row's columns."""


class Reading(NamedTuple):
    content: Row | Observation | None = None
    """None for what says nothing of any table: tombstones, heartbeats, quiet statements."""
    signature: bytes | None = None
    """Set if every record of the topic with this `Frame.signature` has this table and shape."""


class Reader:
    """Not thread-safe. Each read raises `Unreadable`, or whatever `schemas` raises."""

    def __init__(
        self,
        sources: Mapping[str, SourceSettings],
        schemas: Callable[[SchemaRef], str] | None = None,
        apicurio_id: ApicurioId | None = None,
    ) -> None:
        """`schemas` gives a registry's schema by its id, and is asked for each record."""
        self._sources, self._lower_case = sources, lower_case_sources(sources)
        self._schemas = RegisteredSchemas(schemas, apicurio_id)
        self._maxwell = Maxwell()
        self._keys = RecordKeys(self.read_key)
        self._json = lru_cache(SCHEMAS_KEPT)(_json_layout)
        self._wrapper = lru_cache(SCHEMAS_KEPT)(_wrapper_layout)

    def read(self, value: bytes | None, origin: Origin) -> Reading:
        """A record's value, as it is in Kafka."""
        if not value:
            return Reading()
        try:
            with holding():
                reading = self._read(value, origin)
                return self._in_its_case(reading) if self._lower_case else reading
        except Unreadable as error:
            # An outbox's payload may be any text or bytes.
            if not error.holds and outbox.is_event(value, _BARE, origin, self.read_key):
                return Reading(outbox.event(value, origin))
            if not (lost := error.holds or Reader(self._sources)._salvage(value, origin)):
                raise
            tables = tables_changed(lost)
            if lost.source in self._lower_case:
                tables = {lower_cased(table, lost.source): at for table, at in tables.items()}
            raise Unreadable(str(error), lost.source, tables) from None

    def read_json(self, document: object, origin: Origin) -> Reading:
        """A value that is already parsed."""
        with holding():
            return self._in_its_case(Reading(self._unwrap(document, origin)))

    def cells(self, value: bytes, origin: Origin, row: Row, columns: Sequence[str]) -> Cells | None:
        """For later records with the signature of this one, which `read` has just made `row`."""
        if (framed := frame(value, origin.headers)) and framed.schema_id:
            schema = self._schemas.of(framed, origin)
            # The registry may just now have given the id to another schema.
            return registered_cells(schema, columns) if schema.layout.shape is row.shape else None
        wrapped = self._wrapper(framed.signature) if framed else None
        return json_cells(wrapped, columns) if wrapped else None

    def read_key(self, origin: Origin) -> tuple[Layout, Document] | None:
        """A record's key, if that is a JSON object or an Avro record."""
        if not (key := origin.key):
            return None
        with suppress(Unreadable), holding():
            framed = key_frame(key, origin.headers)
            if framed and framed.schema_id:
                layout, image = self._schemas.decode(framed, origin, "key")
                return (layout, image) if isinstance(image, dict) else None
            if framed and (wrapped := self._wrapper(framed.signature)):
                return wrapped, dict(json.loads(framed.body, parse_float=Decimal)["payload"])
            return _BARE, {**json.loads(key)}
        return None

    def _read(self, value: bytes, origin: Origin) -> Reading:
        if len(value) > MAX_RECORD_BYTES:
            raise InputError(f"{len(value)} bytes are over the limit of {MAX_RECORD_BYTES}")
        if TRANSLATED_HEADER in origin.headers:
            # An old shape at a new position would read as a revert, and lift the hold.
            raise InputError("a relay translated it; read a gated topic with a plain consumer")
        framed = frame(value, origin.headers)
        if framed and framed.schema_id:
            layout, payload = self._schemas.decode(framed, origin)
            if not is_reference(framed.signature):  # The prefilter knows Avro's ids alone.
                return Reading(self._content(payload, layout, origin)[0])
        elif framed and (wrapped := self._wrapper(framed.signature)):
            # With `decimal.format=NUMERIC` a float would lose digits.
            layout, payload = wrapped, json.loads(framed.body, parse_float=Decimal)["payload"]
        else:
            return Reading(self._unwrap(_parsed(value), origin))
        content, uniform = self._content(payload, layout, origin)
        return Reading(content, framed.signature if uniform else None)

    def _in_its_case(self, reading: Reading) -> Reading:
        if (content := reading.content) is None or content.source not in self._lower_case:
            return reading
        if isinstance(content, Observation):
            return reading._replace(content=in_lower_case(content))
        table = lower_cased(content.table, content.source)
        return reading._replace(content=replace(content, table=table))

    def _salvage(self, value: bytes, origin: Origin) -> Observation | None:
        """What the start of a cut or oversized record says, if it is DDL."""
        start = value[:_SALVAGED_BYTES]
        # Half of a table's name would be another table's.
        whole_words = start[: max(start.rfind(b" "), start.rfind(b","))]
        try:
            with holding():
                document = from_json(whole_words, allow_partial="trailing-strings")
                content = self._unwrap(document, origin)
        except Unreadable as error:
            return error.holds
        return content if isinstance(content, Observation) else None

    def _unwrap(self, document: object, origin: Origin) -> Row | Observation | None:
        layout, payload = self._unwrapped(document)
        return self._content(payload, layout, origin)[0]

    def _unwrapped(self, document: object) -> tuple[Layout, Any]:
        match document:
            case {"schema": None | {"type": _} as schema, "payload": payload, **others} if (
                not others
            ):
                return self._json(json.dumps(schema, default=float)) if schema else _BARE, payload
            case {"schemaId": int(), "payload": _, **others} if not others:
                raise InputError(NEEDS_REGISTRY)
        return _BARE, document

    def _content(
        self, payload: object, layout: Layout, origin: Origin
    ) -> tuple[Row | Observation | None, bool]:
        """What the record says, and whether its layout alone tells the table and the shape."""
        if payload is not None and outbox.is_event(payload, layout, origin, self.read_key):
            return outbox.event(payload, origin, layout.schema_id), False
        content, uniform = self._by_format(payload, layout, origin)
        if not isinstance(content, Row) or content.metadata.get("connector") in _OWN_KEYS:
            return content, uniform
        if content.shape is mongodb.SHAPE:
            return mongodb.identified(content, partial(self._key_image, origin)), uniform
        if layout.kind == "flattened" and (event := outbox.in_envelope(content, origin)):
            content, uniform = event, False
        return self._keys.of(content, origin), uniform

    def _key_image(self, origin: Origin) -> Document:
        return found[1] if (found := self.read_key(origin)) else {}

    def _by_format(
        self, payload: object, layout: Layout, origin: Origin
    ) -> tuple[Row | Observation | None, bool]:
        if payload is None or layout.kind == "quiet":
            return None, layout.kind == "quiet"
        if event := cloudevents.binary_attributes(origin):
            return cloudevents.row(event, payload, layout, origin, self._sources), False
        if not isinstance(payload, dict):
            raise InputError("the value is not a JSON object")
        if cloudevents.is_structured(payload):
            layout, data = self._event_data(payload, origin)
            return cloudevents.row(payload, data, layout, origin, self._sources), False
        match layout.kind:
            case "envelope":
                return debezium_rows.enveloped_row(payload, layout, origin)
            case "flattened":
                self._refuse_documents(payload, layout, origin)
                return debezium_rows.flattened_row(payload, layout, origin, self._sources)
        return self._recognise(payload, origin), False

    def _event_data(self, event: Document, origin: Origin) -> tuple[Layout, Any]:
        """Avro has its id in front. The converter's `dataschema` is wrong for one of 8 bytes."""
        data = event.get("data_base64") or event.get("data")
        if not (data and "avro" in str(event.get("datacontenttype"))):
            return self._unwrapped(data)
        framed = frame(data if isinstance(data, bytes) else b64decode(data), {})
        if not (framed and framed.schema_id):
            raise InputError("the CloudEvent's Avro data does not start with a schema id")
        return self._schemas.decode(framed, origin)

    def _recognise(self, document: Document, origin: Origin) -> Row | Observation | None:
        match document:
            case {"source": dict(), "op": "m", "message": dict()}:
                return trigger.logical_message(document, origin)
            case {"source": dict(), "op": str()}:
                return debezium_rows.enveloped_row(document, _BARE, origin)[0]
            case {"source": dict()} if document.keys() & {"ddl", "tableChanges"}:
                return schema_changes.schema_change(document, origin, self._sources)
            case {"isDdl": bool(), "database": _}:
                return canal.message(document, self._source(origin), origin)
            case {"type": str(), "database": str(), "ts": _} if document.keys() & {"sql", "data"}:
                return self._maxwell.message(document, self._source(origin), origin)
            case {"ddl": _} if document.keys() & {"dialect", "source"}:
                return submitted.script(document, origin)
            case {"status": "BEGIN" | "END", "id": str(), "event_count": _}:
                return None
            case {"ts_ms": int(), **others} if not others:
                return None
        self._refuse_documents(document, _BARE, origin)
        if debezium_rows.looks_flattened(document, origin):
            return debezium_rows.flattened_row(document, _BARE, origin, self._sources)[0]
        raise InputError("it is not a record of Debezium, Maxwell, Canal or the DDL topic")

    def _refuse_documents(self, image: Document, layout: Layout, origin: Origin) -> None:
        if layout.name:  # A table's schema is named `<topic>.Value`, and a document's is not.
            return
        added, key = debezium_rows.added_fields(image, origin), partial(self._key_image, origin)
        if mongodb.is_flattened(image, added, key, has_schema=bool(layout.shape)):
            raise InputError(mongodb.FLATTENED)

    def _source(self, origin: Origin) -> str:
        """For the tools whose records do not name the server that they come from."""
        named = (name for name, s in self._sources.items() if is_among(origin.topic, s.topics))
        return next(named, origin.topic)


def _parsed(text: bytes) -> Any:
    """Where a schema says what a number is, `decimal.format=NUMERIC` must lose no digits."""
    return json.loads(text, parse_float=Decimal if b'"data":{"schema":' in text else None)


def _json_layout(schema: str) -> Layout:
    return layout_of(cloudevents.as_envelope(json.loads(schema)), Route.JSON_ROWS)


def _wrapper_layout(start: bytes) -> Layout | None:
    """From `{"schema": {...},` alone, so that the rows that share it need not parse it again."""
    try:
        wrapper = json.loads(start + b'"payload":null}')
    except ValueError:
        return None
    match wrapper:
        case {"schema": {"type": _} as schema} if len(wrapper) == 2:
            return layout_of(cloudevents.as_envelope(schema), Route.JSON_ROWS)
    return None
