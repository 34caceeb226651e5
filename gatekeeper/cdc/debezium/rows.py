"""Debezium's row events: enveloped or flattened, with a schema or without."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from gatekeeper.cdc.connect import schema as connect
from gatekeeper.cdc.connect.avro import connect_schema
from gatekeeper.cdc.connect.schema import Schema
from gatekeeper.cdc.debezium import mongodb
from gatekeeper.cdc.debezium.encoding import spellings
from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin, Row
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.routes import Route
from gatekeeper.model.sources import SourceSettings
from gatekeeper.model.tables import table_id

ADDED = "__"
"""Starts the name of each field and header that flattening adds."""

OUTBOX_PAYLOAD = "payload"
"""Names an outbox event's field, and the schema that the router infers for it."""

_CONTEXT = {
    "__debezium.context.connectorLogicalName": "name",
    "__debezium.context.connectorName": "connector",
}
_NOT_ROWS = ({"source", "tableChanges"}, {"source", "message", "op"}, {"dialect", "ddl"})
_QUIET = (".Heartbeat", ".TransactionMetadataValue")


@dataclass(frozen=True)
class Layout:
    """What a schema says of every record that has it."""

    kind: Literal["envelope", "flattened", "outbox", "quiet", "other"]
    route: Route = Route.BARE_ROWS
    name: str = ""
    """The topic that the schema was named for, which is the table's unless it was rerouted."""
    shape: ColumnSet | None = None
    fields: Mapping[str, Schema] = field(default_factory=dict)
    schema_id: str | None = None

    def names(self, pieces: Iterable[str | None]) -> bool:
        """Whether it is named for this table, and so is not shared by tables routed together."""
        return _same_name(table_id(*pieces), self.name)


def layout_of(schema: Schema, route: Route, schema_id: str | None = None) -> Layout:
    name = schema.get("name") or ""
    if name in (OUTBOX_PAYLOAD, "io.debezium.data.Json"):
        return Layout("outbox", route, schema_id=schema_id)
    if schema["type"] == "string" and route is Route.AVRO_ROWS:
        return Layout("other", route, schema_id=schema_id)  # An outbox's text column, perhaps.
    if schema["type"] != "struct":
        raise InputError("the record's schema is not that of a row or an event")
    members = {member["field"]: member for member in schema["fields"]}
    if name.startswith("io.debezium.connector."):
        return Layout("quiet" if name.endswith(_QUIET) else "other", route)
    topic, _, suffix = name.rpartition(".")
    if suffix == "Envelope" and "specversion" in members:
        return Layout("other", route)  # A CloudEvent, whose data has a schema of its own.
    if suffix != "Value" and any(marks <= members.keys() for marks in _NOT_ROWS):
        return Layout("other", route)
    kind: Literal["envelope", "flattened"] = "flattened"
    if suffix != "Value" and {"after", "source", "op"} <= members.keys():
        if members["after"]["type"] != "struct":
            return Layout("envelope", route, topic, mongodb.SHAPE, mongodb.FIELDS, schema_id)
        kind, fields = "envelope", members["after"]["fields"]
    else:
        fields = [member for name, member in members.items() if not name.startswith(ADDED)]
    shape = ColumnSet(columns=tuple(map(_column, fields)))
    by_column = dict(zip(shape.by_name, fields, strict=True))
    named_for = topic if suffix in ("Envelope", "Value") else ""
    return Layout(kind, route, named_for, shape, by_column, schema_id)


def _column(member: Schema) -> Column:
    """An outbox event's payload has another type in every record."""
    inferred = member["field"] == member.get("name") == OUTBOX_PAYLOAD
    return Column(name=OUTBOX_PAYLOAD) if inferred else connect.column(member)


def avro_layout(avro: Any, schema_id: str | None = None) -> Layout:
    return layout_of(connect_schema(avro), Route.AVRO_ROWS, schema_id)


def enveloped_row(envelope: Document, layout: Layout, origin: Origin) -> tuple[Row, bool]:
    """The row, and whether every record with this layout is of the same table."""
    source, op = envelope["source"], envelope["op"]
    if source.get("connector") == mongodb.CONNECTOR:
        own_name = map(source.get, ("name", "db", "collection"))
        row = mongodb.row(envelope, origin, layout.schema_id)
        return row, bool(layout.name) and layout.names(own_name)
    name, schema, table = map(source.get, ("name", "schema", "table"))
    database = _database(source)
    image = envelope.get("after") or envelope.get("before") or {}
    if not table or not isinstance(image, Mapping):
        raise InputError("the row event names no table, or holds no row")
    # PostgreSQL logs only the key of a deleted row.
    partial = op == "d" and source.get("connector") == "postgresql"
    shape = layout.shape or (names_only(tuple(image)) if image and not partial else None)
    row = Row(
        source=name or "",
        table=table_id(name, database, schema, table),
        op=op,
        position=source_position(source, origin),
        route=layout.route,
        shape=None if op == "t" else shape,
        image=image,
        fields=layout.fields,
        schema_id=layout.schema_id,
        earlier_images=(before,) if op == "u" and (before := envelope.get("before")) else (),
        metadata=source,
    )
    own_names = (name, schema or database, table), (name, database, schema, table)
    return row, bool(layout.name) and any(map(layout.names, own_names))


def flattened_row(
    image: Document, layout: Layout, origin: Origin, sources: Mapping[str, SourceSettings]
) -> tuple[Row, bool]:
    """The row, and whether every record of this topic with this layout is of the same table."""
    added = added_fields(image, origin)
    named = origin.topic if _same_name(origin.topic, layout.name) else layout.name or origin.topic
    configured = [name for name in sources if named.startswith(f"{name}.")]
    source = added.get("name") or max(configured, key=len, default=named.partition(".")[0])
    prefix = next((p for p in (source, *spellings(source)) if named.startswith(f"{p}.")), "")
    path = named.removeprefix(f"{prefix}.").split(".") if prefix else []

    table = added.get("table") or (path[-1] if path else None)
    if not table and not named:
        raise InputError("nothing names the row's table: it has no topic and no `__table` field")
    database = _database(added) or sources.get(source, SourceSettings()).database
    between = path[:-1] if path and _same_name(table or "", path[-1]) else []
    if "schema" in added or (database and added.get("connector") in ("mysql", "mariadb")):
        between = [added["schema"]] if "schema" in added else []
    if database and not (between and _same_name(database, between[0])):
        between = [database, *between]
    elif database:
        between[0] = database

    values = {name: value for name, value in image.items() if not name.startswith(ADDED)}
    row = Row(
        source=source,
        table=table_id(source, *between, table) if table else table_id(named),
        op=added.get("op") or ("d" if added.get("deleted") in ("true", True) else "c"),
        position=source_position(added, origin),
        route=layout.route,
        shape=layout.shape or names_only(tuple(values)),
        image=values,
        partial=not database,
        fields=layout.fields,
        schema_id=layout.schema_id,
        metadata=added,
        tells_op="op" in added,
    )
    own_names = (source, *between[-1:], table), (source, *between, table)
    return row, not added.keys() & {"db", "keyspace", "schema", "table"} or any(
        map(layout.names, own_names)
    )


def looks_flattened(document: Document, origin: Origin) -> bool:
    """Whether an object with no schema is a row, since any stray JSON would read as drift."""
    if added_fields(document, origin).keys() & {"op", "table", "deleted", "connector", "ts_ms"}:
        return True
    try:
        key = json.loads(origin.key or b"")
    except ValueError:
        return False
    # Debezium's key is the row's own key columns.
    key = key.get("payload", key) if isinstance(key, dict) else None
    return isinstance(key, dict) and bool(key) and key.items() <= document.items()


def _database(source: Document) -> str | None:
    """Vitess leaves `db` empty, and each of its keyspaces has tables of its own."""
    return source.get("db") or source.get("keyspace")


def added_fields(image: Document, origin: Origin) -> dict[str, Any]:
    """What is left of the envelope in a flattened record, under the `source` block's names."""
    headers = {
        name: value.decode(errors="replace") for name, value in origin.headers.items() if value
    }
    added = {_CONTEXT[name]: headers[name] for name in headers.keys() & _CONTEXT}
    for name, value in (headers | dict(image)).items():
        # A plain `__ts_ms` is the connector's clock, not the source's.
        if name.startswith(ADDED) and name != "__ts_ms" and value is not None:
            added[name.removeprefix(ADDED).removeprefix("source_")] = value
    return added


@lru_cache(maxsize=4096)
def names_only(names: tuple[str, ...]) -> ColumnSet:
    return ColumnSet(columns=tuple(Column(name=name) for name in names))


@lru_cache(maxsize=4096)
def _same_name(own: str, seen: str) -> bool:
    """Whether `seen` is the dotted name `own`, as Avro or Kafka may have had it adjusted."""
    own_pieces, seen_pieces = own.split("."), seen.split(".")
    return len(own_pieces) == len(seen_pieces) and all(
        piece in spellings(original)
        for original, piece in zip(own_pieces, seen_pieces, strict=True)
    )
