"""The CloudEvents of Debezium's converter, turned back into the envelopes that they came from.

An event's data has only `before` and `after`. Its attributes have the `source` block and `op`.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from gatekeeper.cdc.connect.schema import Schema
from gatekeeper.cdc.debezium.rows import ADDED, Layout, enveloped_row, flattened_row
from gatekeeper.cdc.record import Document, Origin, Row
from gatekeeper.model.errors import InputError
from gatekeeper.model.sources import SourceSettings

MARK = "specversion"
"""Every event has this attribute, and so has the `metadata` of each row that came in one."""

_HEADER, _EXTENSION, _SOURCE = "ce_", "iodebezium", "/debezium/"
_MARK_HEADER = _HEADER + MARK
_IMAGES = {"before", "after"}
_MEMBERS = {
    name.replace("_", ""): name
    for name in (
        *("ts_ms", "ts_us", "ts_ns", "server_id"),
        *("commit_lsn", "change_lsn", "event_serial_no", "commit_scn"),
    )
}
"""An attribute's name can have no underscore."""


def is_structured(value: Document) -> bool:
    """A flattened row of a table that stores events has these names too, but another source."""
    return MARK in value and str(value.get("source")).startswith(_SOURCE)


def binary_attributes(origin: Origin) -> Document | None:
    """In binary mode they are headers, and the record's value is the data."""
    if _MARK_HEADER not in origin.headers:
        return None
    attributes = {
        name.removeprefix(_HEADER): value.decode(errors="replace")
        for name, value in origin.headers.items()
        if value is not None and name.startswith(_HEADER)
    }
    return attributes if is_structured(attributes) else None


def as_envelope(schema: Schema) -> Schema:
    """If it is the schema of an event's data, that of its envelope. Any other stays as it is."""
    images = {field.get("field"): field for field in schema.get("fields") or ()}
    if images.keys() != _IMAGES or images["after"]["type"] != "struct":
        return schema
    topic = (images["after"].get("name") or "").removesuffix(".Value")
    rest = ({"field": name, "type": "string"} for name in ("source", "op"))
    return {"type": "struct", "name": f"{topic}.Envelope", "fields": [*images.values(), *rest]}


def row(
    event: Document,
    data: object,
    layout: Layout,
    origin: Origin,
    sources: Mapping[str, SourceSettings],
) -> Row | None:
    """None for an outbox's event, whose type and data are the application's own."""
    if not (isinstance(data, dict) and data.keys() >= _IMAGES):
        if not str(event.get("type")).startswith("io.debezium."):
            return None
        raise InputError("the CloudEvent's data has no `before` and `after`")
    source = {MARK: event[MARK]} | {
        _MEMBERS.get(member := name.removeprefix(_EXTENSION), member): value
        for name, value in event.items()
        if name.startswith(_EXTENSION)
    }
    if op := source.pop("op", None):
        return enveloped_row(data | {"source": source, "op": op}, layout, origin)[0]
    # With `extension.attributes.enable=false`, as little is left as of a flattened row.
    before, after = data["before"], data["after"]
    op = ("u" if before else "c") if after else "d" if before else "t"
    added = {ADDED + name: value for name, value in (_by_id(event) | source | {"op": op}).items()}
    flattened = flattened_row((after or before or {}) | added, layout, origin, sources)[0]
    return replace(flattened, shape=None) if op == "t" else flattened


def _by_id(event: Document) -> dict[str, Any]:
    """An id is such as `name:shop;file:binlog.000003;pos:154`, unless a header set another."""
    connector, _, name = event["source"].removeprefix(_SOURCE).partition("/")
    members = (member.partition(":") for member in str(event.get("id")).split(";"))
    at = datetime.fromisoformat(event["time"]).timestamp() if event.get("time") else 0
    place = {member: value for member, _, value in members if value not in ("", "null")}
    return place | {"connector": connector, "name": name, "source_ts_ms": round(1000 * at)}
