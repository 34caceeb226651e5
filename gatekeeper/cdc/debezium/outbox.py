"""The events that Debezium's `EventRouter` makes of an outbox table's rows.

Their fields are an application's, and differ from one kind of event to the next. With
`table.expand.json.payload` the router even infers a schema for each record. So an outbox topic is
a table whose `payload` is one column, of a type that is not judged.
"""

import json
from collections.abc import Callable
from contextlib import suppress

from gatekeeper.cdc.debezium.rows import OUTBOX_PAYLOAD, Layout, names_only
from gatekeeper.cdc.record import Origin, Row
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import table_id

_EVENT_ID = "id"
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
    if _EVENT_ID not in origin.headers or layout.name:
        return False
    members = {*origin.headers, *(payload if isinstance(payload, dict) else ())}
    if any(marks <= members for marks in _NOT_EVENTS):
        return False
    return origin.topic.startswith(_USUAL_TOPICS) or bool(origin.key and not read_key(origin))


def event(payload: object, origin: Origin, schema_id: str | None = None) -> Row:
    """The payload is kept as text, unless it is binary."""
    if isinstance(payload, bytes):
        with suppress(ValueError, LookupError, TypeError):  # JsonConverter's, of a text column.
            payload = (wrapper := json.loads(payload))["schema"] and wrapper["payload"]
    if isinstance(payload, bytes):
        text = payload.decode(errors="replace")
        payload = text if text.encode() == payload else payload
    elif not isinstance(payload, str):
        payload = json.dumps(payload, default=str, ensure_ascii=False)
    topic = origin.topic or "outbox"
    return Row(
        source=topic.partition(".")[0],
        table=table_id(topic),
        op="c",
        position=origin.position(),
        route=Route.BARE_ROWS,
        shape=names_only((OUTBOX_PAYLOAD,)),
        image={OUTBOX_PAYLOAD: payload},
        schema_id=schema_id,
        metadata={"connector": "outbox", "op": "c"},
    )
