"""The events of Debezium's MongoDB connector, as rows of two columns: `_id` and `document`.

Written from the connector's source, and never run against it.

They are placed by their offsets, as their `source` block gives no order. Its `ord` counts within
a second of the cluster's time, but its `ts_ms` is one shard's wall clock, and a transaction's
events share both. A document's events have one key, so their partition does order them.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Final

from gatekeeper.cdc.connect import schema as connect
from gatekeeper.cdc.connect.schema import Schema
from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin, Row
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import table_id

CONNECTOR: Final = "mongodb"
ID: Final = "_id"
DOCUMENT: Final = "document"

FIELDS: Mapping[str, Schema] = {
    ID: {"field": ID, "type": "string"},
    DOCUMENT: {"field": DOCUMENT, "type": "string", "name": "io.debezium.data.Json"},
}
SHAPE = ColumnSet(columns=tuple(map(connect.column, FIELDS.values())), key=(ID,))

SEND_WHOLE: Final = "give the connector `capture.mode=change_streams_update_full`"
FLATTENED: Final = (
    "it is a MongoDB document that ExtractNewDocumentState has flattened, which cannot be judged; "
    "move that transform from the source connector to the sink's"
)
"""Its schema is inferred from one document, so each field that it lacks would read as a drop. Nor
is it a document any more: BSON's types are gone, and an update may hold only what changed."""

_LEADING_ID = re.compile(r'\{\s*"_id"\s*:\s*')
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR_10000_MS = 253_402_300_800_000


def row(envelope: Document, origin: Origin, schema_id: str | None) -> Row:
    """Its `_id` is null if it has no document; `identified` takes that from the key."""
    source, op = envelope["source"], envelope["op"]
    if envelope.get("patch"):
        raise InputError(f"it is an update from MongoDB's oplog, which is not read; {SEND_WHOLE}")
    # An update's `before` is never its document, though it may be all that the event has.
    document = envelope.get("before" if op == "d" else "after")
    if not source.get("collection") or (document is None and op not in ("u", "d")):
        raise InputError("the MongoDB event names no collection, or holds no document")
    description = envelope.get("updateDescription") if document is None else None
    return Row(
        source=source.get("name") or "",
        table=table_id(source.get("name"), source.get("db"), source["collection"]),
        op=op,
        position=source_position({"ts_ms": source.get("ts_ms")}, origin),
        # The format gives the columns' types, so JSON with no schema knows as much as with one.
        route=Route.AVRO_ROWS if schema_id else Route.JSON_ROWS,
        shape=SHAPE,
        image={ID: None if document is None else _id_of(document), DOCUMENT: document},
        fields=FIELDS,
        schema_id=schema_id,
        metadata=source,
        documents=(DOCUMENT,),
        updated_fields=_updated_fields(description) if description else None,
    )


def identified(row: Row, key: Callable[[], Document]) -> Row:
    if row.image[ID] is not None:
        return row
    return replace(row, image={**row.image, ID: id_in(key())})


def id_in(key: Document) -> str | None:
    """None if a transform has made something else of the record's key, or added to it."""
    match key:
        case {"id": str(text), **others} if not others:
            try:
                return id_text(json.loads(text))
            except ValueError:
                return None
    return None


def lacks_document(row: Row) -> bool:
    """Whether it is an update that tells only what it changed."""
    return row.shape is SHAPE and row.op == "u" and row.image[DOCUMENT] is None


def is_flattened(
    image: Document, added: Document, key: Callable[[], Document], *, has_schema: bool
) -> bool:
    """Whether `ExtractNewDocumentState` made it. `added` is what is left of its `source` block."""
    if "connector" in added:
        return bool(added["connector"] == CONNECTOR)
    if "collection" in added or _is_rewritten_delete(image):
        return True
    # A table's key is made of its own columns, and a document's has its `_id` as `id`.
    if ID not in image or image.get("id") == image[ID]:
        return False
    return found == {"id": image[ID]} if (found := key()) else has_schema


def _updated_fields(description: Document) -> str | None:
    if not isinstance(text := description.get("updatedFields"), str | None):
        raise InputError("the MongoDB event's `updatedFields` is not JSON text")
    return text


def _is_rewritten_delete(image: Document) -> bool:
    """A table's has the text "true", and its columns."""
    return image.get("__deleted") is True and all(n == ID or n.startswith("__") for n in image)


def _id_of(document: str) -> str | None:
    """The server puts it first, which spares parsing the rest. A field filter may take it out."""
    if start := _LEADING_ID.match(document):
        return id_text(json.JSONDecoder().raw_decode(document, start.end())[0])
    members = json.loads(document)
    return id_text(members[ID]) if ID in members else None


def id_text(value: object) -> str:
    """The `_id` column by every route, from extended JSON in any mode. It tells 1 from "1"."""
    return json.dumps(_relaxed(value), ensure_ascii=False, separators=(",", ":"))


def _relaxed(value: Any) -> Any:
    """A key is always in relaxed extended JSON, and a document as `json.serialization.mode` says.

    Unless both are spelled alike, a delete, which has only its key, would miss its row.
    """
    match value:
        case {"$numberInt": str(digits)} | {"$numberLong": str(digits)}:
            return int(digits)
        case {"$numberDouble": str(digits)} if digits[-1].isdigit():
            return float(digits)
        case {"$binary": str(data), "$type": str(subtype)} | {
            "$binary": {"base64": str(data), "subType": str(subtype)}
        }:
            return {"$binary": {"base64": data, "subType": subtype.lower()}}
        case {"$date": instant}:
            return {"$date": _date(_relaxed(instant))}
        case dict():
            return {name: _relaxed(member) for name, member in value.items()}
        case list():
            return list(map(_relaxed, value))
    return value


def _date(instant: int | str) -> object:
    if isinstance(instant, str):
        instant = (datetime.fromisoformat(instant) - _EPOCH) // timedelta(milliseconds=1)
    if not 0 <= instant < _YEAR_10000_MS:
        return {"$numberLong": str(instant)}
    text = (_EPOCH + timedelta(milliseconds=instant)).isoformat(timespec="milliseconds")
    return text.removesuffix("+00:00").removesuffix(".000") + "Z"
