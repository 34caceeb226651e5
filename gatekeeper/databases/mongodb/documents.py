"""BSON as rows: each document's `_id`, and the document as canonical extended JSON.

libbson writes the text. PyMongo's objects would be four times slower, and would turn a symbol into
a string, `undefined` into null, and a document with `$ref` into one with its fields reordered.
"""

import json
import re
from collections.abc import Iterator, Sequence
from struct import Struct

import bson
import bsonjs
import msgspec
import pyarrow as pa
from bson.raw_bson import RawBSONDocument

from gatekeeper.cdc.debezium.mongodb import DOCUMENT, ID, id_text
from gatekeeper.databases.definitions import is_lifted
from gatekeeper.databases.mongodb.fields import lifted
from gatekeeper.databases.values import batch_of
from gatekeeper.inside.documents import EXTENDED
from gatekeeper.model.columns import Column

_LENGTH = Struct("<i")
_COMMON_ID = re.compile(
    rb'\{"_id":(?:(\{"\$oid":"\w+"\}|"[^"\\]*")|\{"\$number(?:Int|Long)":"(-?\d+)"\})'
)
"""An ObjectId, a string with no escape or an integer, each of which has but one spelling."""
_WRAPPER_IN_BSON = re.compile(rf"\$({'|'.join(name[1:] for name in EXTENDED)})\0".encode())
_ANY_DATE: "bson.CodecOptions[RawBSONDocument]" = bson.CodecOptions(
    RawBSONDocument, datetime_conversion=bson.DatetimeConversion.DATETIME_MS
)


class _Identified(msgspec.Struct):
    id: msgspec.Raw = msgspec.field(name=ID)


_identified = msgspec.json.Decoder(_Identified).decode


def batch_from(data: bytes, columns: Sequence[Column], schema: pa.Schema) -> pa.RecordBatch:
    """`data` is documents, one after another. Raises `ValueError` if one is not valid BSON."""
    texts = list(map(text_of, _split(data)))
    fields = [column for column in columns if is_lifted(column)]
    values = lifted(texts, fields) if fields else {}
    if ID in schema.names:
        values[ID] = pa.array(map(_id_of, texts), pa.string(), size=len(texts))
    if DOCUMENT in schema.names:
        values[DOCUMENT] = pa.array(texts, pa.string())
    return batch_of((values[name] for name in schema.names), schema)


def text_of(document: bytes) -> bytes:
    spaced: str = bsonjs.dumps(document, bsonjs.CANONICAL)
    return msgspec.json.format(spaced.encode(), indent=-1)


def is_ambiguous(data: bytes) -> bool:
    """Whether a field has a name such as `$date`, so that its text would be read back as a type."""
    if not _WRAPPER_IN_BSON.search(data):
        return False
    suspects = filter(_WRAPPER_IN_BSON.search, _split(data))
    return any(_has_wrapper(RawBSONDocument(each, _ANY_DATE)) for each in suspects)


def _has_wrapper(value: object) -> bool:
    if isinstance(value, RawBSONDocument):
        return any(n in EXTENDED or _has_wrapper(v) for n, v in value.items())
    return isinstance(value, list) and any(map(_has_wrapper, value))


def _split(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = start + _LENGTH.unpack_from(data, start)[0]
        yield data[start:end]
        start = end


def _id_of(text: bytes) -> bytes | str:
    """As a topic's rows have it."""
    if common := _COMMON_ID.match(text):
        return common[1] or common[2]
    return id_text(json.loads(bytes(_identified(text).id)))
