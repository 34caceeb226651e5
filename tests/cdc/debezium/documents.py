"""Builds the events of Debezium's MongoDB connector, as its source code says that it would."""

import json

from tests.cdc.records import avro_datum, encoded

TOPIC = "shop.sales.t"
_JSON = {"type": "string", "optional": True, "name": "io.debezium.data.Json"}
_SOURCE = {
    **dict.fromkeys(("version", "connector", "name", "snapshot", "db", "collection"), "string"),
    "ts_ms": "int64",
    "ord": "int32",
}
_DESCRIPTION = "io.debezium.connector.mongodb.changestream.updatedescription"

SCHEMA = {
    "type": "struct",
    "name": f"{TOPIC}.Envelope",
    "fields": [
        _JSON | {"field": "before"},
        _JSON | {"field": "after"},
        {
            "field": "updateDescription",
            "type": "struct",
            "optional": True,
            "name": _DESCRIPTION,
            "fields": [_JSON | {"field": "updatedFields"}],
        },
        {
            "field": "source",
            "type": "struct",
            "name": "io.debezium.connector.mongo.Source",
            "fields": [{"field": name, "type": of} for name, of in _SOURCE.items()],
        },
        {"field": "op", "type": "string", "optional": True},
    ],
}
KEY_SCHEMA = {
    "type": "struct",
    "name": f"{TOPIC}.Key",
    "fields": [{"field": "id", "type": "string"}],
}


def avro(schema):
    """As Confluent's converter makes it of a Connect schema."""
    of = {"type": {"int32": "int", "int64": "long"}.get(schema["type"], schema["type"])}
    if schema["type"] == "struct":
        fields = [{"name": f["field"], "type": avro(f)} for f in schema["fields"]]
        of = {"type": "record", "name": schema.get("name", "ConnectDefault"), "fields": fields}
    of |= {"connect.name": schema["name"]} if "name" in schema else {}
    return ["null", of] if schema.get("optional") else of


REGISTRY = {}


def as_avro(schema, payload):
    written = avro(schema | {"optional": False})
    number = REGISTRY.setdefault(json.dumps(written), len(REGISTRY) + 1)
    return b"\0" + number.to_bytes(4) + avro_datum(written, payload)


def registered(ref):
    return list(REGISTRY)[int(ref.id) - 1]


def as_json(schema, payload):
    return encoded({"schema": schema, "payload": payload})


def as_bare_json(_, payload):
    return encoded(payload)


CONVERTERS = as_json, as_bare_json, as_avro


def event(op, id_, after=None, *, before=None, updated=None, convert=as_json, **source):
    """As (key, value). `id_` is as the key has it."""

    def text(document):
        return None if document is None else json.dumps(document, separators=(",", ": "))

    names = {"version": "3.7", "connector": "mongodb", "name": "shop", "db": "sales"}
    place = {"collection": "t", "snapshot": "false", "ts_ms": 1_700_000_000_000, "ord": 1}
    payload = {
        "before": text(before),
        "after": text(after),
        "updateDescription": updated and {"updatedFields": text(updated)},
        "source": names | place | source,
        "op": op,
    }
    return convert(KEY_SCHEMA, {"id": text(id_)}), convert(SCHEMA, payload)
