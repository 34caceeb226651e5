"""Builds the events of Debezium's `EventRouter`, under each of its settings."""

import json
from itertools import product
from typing import NamedTuple

from tests.cdc.debezium.documents import CONVERTERS

_TEXT = {"type": "string", "optional": True}
_INFERRED = {bool: "boolean", int: "int32", float: "double", str: "string"}
_PAYLOADS = {
    "jsonb": lambda payload: (_TEXT | {"name": "io.debezium.data.Json"}, json.dumps(payload)),
    "text": lambda payload: (_TEXT, json.dumps(payload)),
    "expanded": lambda payload: (_inferred(payload), payload),
}


def _inferred(payload):
    fields = [_TEXT | {"field": name, "type": _INFERRED[type(v)]} for name, v in payload.items()]
    return {"type": "struct", "name": "payload", "optional": True, "fields": fields}


class Router(NamedTuple):
    payload: str
    placement: str
    convert: object

    def __str__(self):
        return f"{self.payload}-{self.placement}-{self.convert.__name__}"

    def event(self, event_type, payload):
        """As (key, value, headers). With no `event_type`, it is placed nowhere."""
        (schema, value), headers = _PAYLOADS[self.payload](payload), {"id": b"1"}
        if event_type and self.placement == "header":
            headers["eventType"] = event_type.encode()
        elif event_type:
            fields = [schema | {"field": "payload"}, _TEXT | {"field": "eventType"}]
            schema = {"type": "struct", "name": "shop.public.outbox.order.Value", "fields": fields}
            value = {"payload": value, "eventType": event_type}
        return self.convert(_TEXT, "7"), self.convert(schema, value), headers


ROUTERS = [Router(*each) for each in product(_PAYLOADS, ("header", "envelope"), CONVERTERS)]
