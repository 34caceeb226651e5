"""The events that Debezium's `EventRouter` makes of an outbox table's rows.

Their fields are an application's, and differ from one kind of event to the next. With
`table.expand.json.payload` the router even infers a schema for each record. So an outbox topic is
a table whose `payload` is one column, of a type that is not judged. What is inside it is judged
for each type of event apart, where `table.fields.additional.placement` has the record tell that.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from gatekeeper.cdc.debezium.rows import OUTBOX_PAYLOAD, Layout, names_only
from gatekeeper.cdc.record import Document, Origin, Row
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import table_id

EVENT_ID = "id"
_TYPE_NAMES = "eventtype", "type"
_USUAL_TOPICS = "outbox.event."
_NOT_EVENTS = {"source", "op"}, {"source", "ddl"}, {"__op"}, {"__table"}, {"__deleted"}


def is_event(
    payload: object, layout: Layout, origin: Origin, read_key: Callable[[Origin], object]
) -> bool:
    """The router gives each its id as a header, and one column's bare value as its key.

    Other transforms can give a table's rows both, so whatever else marks a row wins.
    """
    if layout.kind == "outbox":
        return True
    if EVENT_ID not in origin.headers or layout.name:
        return False
    members = {*origin.headers, *(payload if isinstance(payload, dict) else ())}
    if any(marks <= members for marks in _NOT_EVENTS):
        return False
    return origin.topic.startswith(_USUAL_TOPICS) or bool(origin.key and not read_key(origin))


def event(payload: object, origin: Origin, schema_id: str | None = None) -> Row:
    """The payload is kept as text, unless it is binary."""
    binary = False
    if isinstance(payload, bytes):
        with suppress(ValueError, LookupError, TypeError):  # JsonConverter's, of a plain column.
            payload = (wrapper := json.loads(payload))["schema"] and wrapper["payload"]
            binary = wrapper["schema"]["type"] == "bytes"
    topic, text = origin.topic or "outbox", _text(payload)
    row = Row(
        source=topic.partition(".")[0],
        table=table_id(topic),
        op="c",
        position=origin.position(),
        route=Route.BARE_ROWS,
        shape=names_only((OUTBOX_PAYLOAD,)),
        image={OUTBOX_PAYLOAD: text},
        schema_id=schema_id,
        metadata={"connector": "outbox", "op": "c"},
    )
    event_type = _type_in_headers(origin)
    if not event_type and isinstance(payload, dict) and OUTBOX_PAYLOAD in payload:
        # With no schema, nothing but this tells an envelope from a payload.
        event_type = _type_among(payload)
    if isinstance(payload, dict) and isinstance(inner := payload.get(OUTBOX_PAYLOAD), str):
        with suppress(ValueError):
            if isinstance(document := json.loads(inner), dict | list):
                row = replace(row, unfolded=as_json(payload | {OUTBOX_PAYLOAD: document}))
    return _typed(row, event_type, binary=binary or isinstance(text, bytes))


def in_envelope(row: Row, origin: Origin) -> Row | None:
    """Fields that are placed in the envelope make an event look like a table's flattened row.

    None unless it is such an event. Its schema does not show whether the next one tells its type.
    """
    schema = row.fields.get(OUTBOX_PAYLOAD)
    if not schema or row.metadata.keys() & {"op", "table", "deleted"}:
        return None
    if EVENT_ID not in origin.headers and schema.get("name") != OUTBOX_PAYLOAD:
        return None
    event_type = _type_in_headers(origin) or _type_among(row.image)
    return _typed(row, event_type, binary=schema["type"] == "bytes")


def _typed(row: Row, event_type: str, *, binary: bool) -> Row:
    """One outline for events of all types would pause for a field that two of them share."""
    if not event_type:
        return row
    return replace(row, event_type=event_type, documents=() if binary else (OUTBOX_PAYLOAD,))


def _text(payload: object) -> str | bytes:
    if isinstance(payload, bytes):
        text = payload.decode(errors="replace")
        return text if text.encode() == payload else payload
    return payload if isinstance(payload, str) else as_json(payload)


def as_json(payload: object) -> str:
    return json.dumps(payload, default=_plain, ensure_ascii=False)


def _plain(value: object) -> object:
    """A fraction must not come back as text. Bytes, which Avro may have, do."""
    return float(value) if isinstance(value, Decimal) else str(value)


def _type_in_headers(origin: Origin) -> str:
    headers = origin.headers.items()
    return _type_among({n: _header(v) for n, v in headers if v and _spelled(n) in _TYPE_NAMES})


def _type_among(members: Document) -> str:
    values = {_spelled(name): value for name, value in members.items()}
    found = (values.get(name) for name in _TYPE_NAMES)
    return next((str(value) for value in found if isinstance(value, str | int) and value != ""), "")


def _spelled(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _header(value: bytes) -> object:
    """The default header converter writes text as it is. JsonConverter quotes or wraps it."""
    text = value.decode(errors="backslashreplace")
    with suppress(ValueError):
        match json.loads(text):
            case {"schema": _, "payload": inner} | (str() | None as inner):
                return inner
    return text
