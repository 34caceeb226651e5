"""BSON as rows, with no server. PyMongo's own codec is the oracle."""

import json
import math
import struct
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import bson
import pyarrow as pa
import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId, json_util
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.cdc.debezium.mongodb import SHAPE
from gatekeeper.databases.definitions import field_of_documents
from gatekeeper.databases.mongodb.documents import batch_from, is_ambiguous
from gatekeeper.databases.values import arrow_type
from gatekeeper.model.errors import InputError
from gatekeeper.model.type_text import parse_type

HEX = "65f0000000000000000000aa"
LONGS = st.integers(-(2**63), 2**63 - 1)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    LONGS,
    LONGS.map(Int64),
    LONGS.map(DatetimeMS),
)
NAMES = st.text('ab."é')
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(NAMES, v), max_leaves=8)
CANONICAL = json_util.CANONICAL_JSON_OPTIONS.with_options(
    datetime_conversion=bson.DatetimeConversion.DATETIME_MS
)


def rows(data, **types):
    columns = [*SHAPE.columns, *(field_of_documents(n, parse_type(t)) for n, t in types.items())]
    schema = pa.schema((column.name, arrow_type(column.type)) for column in columns)
    return batch_from(data, columns, schema).to_pydict()


def encoded(*documents):
    return b"".join(map(bson.encode, documents))


def by_hand(element):
    """A document with `_id: null` and an element that PyMongo cannot write."""
    body = b"\x0a_id\0" + element + b"\0"
    return struct.pack("<i", len(body) + 4) + body


@settings(max_examples=60)
@given(st.lists(VALUES, min_size=1, max_size=3))
def test_the_text_is_read_back_as_the_same_bson(values):
    data = encoded(*({"_id": n, "value": value} for n, value in enumerate(values)))
    back = (json_util.loads(text, json_options=CANONICAL) for text in rows(data)["document"])
    assert encoded(*back) == data


@pytest.mark.parametrize(
    ("element", "text"),
    [
        (b"\x06v\0", '"v":{"$undefined":true}'),
        (b"\x0ev\0\2\0\0\0s\0", '"v":{"$symbol":"s"}'),
        (b"\x08v\0\1\x08v\0\0", '"v":true,"v":false'),
    ],
)
def test_what_pymongo_would_alter_is_kept(element, text):
    assert rows(by_hand(element))["document"] == [f'{{"_id":null,{text}}}']


def test_text_that_is_not_utf8_is_refused():
    with pytest.raises(ValueError):
        rows(by_hand(b"\x02v\0\2\0\0\0\xff\0"))


def test_the_deepest_document_that_a_server_stores_is_whole():
    value = "leaf"
    for _ in range(179):
        value = {"a": value}
    (text,) = rows(encoded({"_id": 1, "value": value}))["document"]
    assert json.loads(text)["value"] == value


@settings(max_examples=60)
@given(st.text() | LONGS | LONGS.map(Int64))
def test_a_string_or_integer_id_is_plain_json(key):
    assert rows(encoded({"_id": key, "a": "b"}))["_id"] == [json.dumps(key, ensure_ascii=False)]


def test_ids_of_different_types_are_different_text():
    ids = {1: "1", "1": '"1"', 1.5: "1.5", HEX: f'"{HEX}"', ObjectId(HEX): f'{{"$oid":"{HEX}"}}'}
    assert rows(encoded(*({"_id": each} for each in ids)))["_id"] == list(ids.values())


@pytest.mark.parametrize(
    ("value", "ambiguous"),
    [([{"$date": 5}], True), ({"$oid": HEX}, True), ("$date", False), ({"x$oid": 1}, False)],
)
def test_a_field_that_is_named_like_a_type_is_noticed(value, ambiguous):
    assert is_ambiguous(encoded({"_id": 1}, {"_id": 2, "value": value})) is ambiguous


@pytest.mark.parametrize(
    ("of", "value", "expected"),
    [
        ("boolean", False, False),
        ("int64", Int64(2**63 - 1), 2**63 - 1),
        ("int16", 3.0, 3),
        ("float64", 0.1, 0.1),
        ("float64", -math.inf, -math.inf),
        ("decimal(6,2)", 0.1, Decimal("0.10")),
        ("decimal(6,2)", Decimal128("1E+3"), Decimal(1000)),
        ("string", ObjectId(HEX), HEX),
        ("bytes", b"\xff", b"\xff"),
        ("uuid", Binary.from_uuid(UUID(int=7)), UUID(int=7)),
        ("timestamptz", DatetimeMS(-1), datetime(1969, 12, 31, 23, 59, 59, 999000, UTC)),
        ("json", [1], '[{"$numberInt":"1"}]'),
    ],
)
def test_a_field_is_lifted(of, value, expected):
    data = encoded({"_id": 1, "a": {"b": value}}, {"_id": 2, "a": {"b": None}}, {"_id": 3})
    assert rows(data, **{"a.b": of})["a.b"] == [expected, None, None]


@pytest.mark.parametrize(
    ("of", "value"),
    [
        ("boolean", 1),
        ("int64", "1"),
        ("int64", 1.5),
        ("int64", math.nan),
        ("int64", 1e30),
        ("int8", 128),
        ("float64", Int64(2**53 + 1)),
        ("decimal(6,2)", Decimal128("0.125")),
        ("decimal(6,2)", Decimal128("NaN")),
        ("string", 1),
        ("uuid", Binary(bytes(16), 3)),
        ("timestamptz", "2024-01-01"),
        ("timestamptz", DatetimeMS(2**62)),
    ],
)
def test_a_value_that_would_be_altered_is_refused(of, value):
    with pytest.raises(InputError, match="'a' holds a value that does not fit"):
        rows(encoded({"_id": 1, "a": value}), a=of)


def test_a_path_through_an_array_is_refused():
    with pytest.raises(InputError, match="does not fit"):
        rows(encoded({"_id": 1, "a": [{"b": 1}]}), **{"a.b": "int64"})
