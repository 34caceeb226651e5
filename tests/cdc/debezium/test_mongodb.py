import json

import pytest

from gatekeeper.cdc.debezium.mongodb import SHAPE
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Unreadable
from tests.cdc.debezium.documents import CONVERTERS, TOPIC, as_json, event, registered
from tests.cdc.records import encoded, read
from tests.decision.scanning import Scanned
from tests.decision.story import probe

converters = pytest.mark.parametrize("convert", CONVERTERS)


def row_of(record, **origin):
    key, value = record
    return read(value, Reader({}, registered), topic=TOPIC, key=key, **origin)


@converters
def test_each_operation_is_a_row_of_the_same_two_columns(convert):
    old, new = {"_id": 7, "size": 1}, {"_id": 7, "size": 2}
    events = [
        (event("r", 7, old, convert=convert), old),
        (event("c", 7, old, convert=convert), old),
        (event("u", 7, new, before=old, updated={"size": 2}, convert=convert), new),
        (event("u", 7, before=old, updated={"size": 2}, convert=convert), None),
        (event("d", 7, before=new, convert=convert), new),
        (event("d", 7, convert=convert), None),
    ]
    story = Scanned()
    for record, document in events:
        row = row_of(record)
        assert (row.table, row.documents, row.values()["_id"]) == (TOPIC, ("document",), "7")
        assert json.loads(row.values()["document"] or "null") == document
        assert story.obstacle(row) == ""
    assert (story.actions, story.rules) == (["resume"], [])


def test_another_converter_is_no_change():
    story = Scanned()
    rows = [
        row_of(event("c", 1, {"_id": 1}, convert=c), offset=n) for n, c in enumerate(CONVERTERS)
    ]
    assert [story.obstacle(row) for row in rows] == [""] * 3
    assert story.rules == []


@pytest.mark.parametrize("probed_first", [True, False])
def test_a_collection_that_an_export_has_probed_is_the_same_table(probed_first):
    story, probed = Scanned(), probe(1, "n int").but(shape=SHAPE, dialect=None)
    row = row_of(event("c", 1, {"_id": 1}))
    story.tell(*(probed, row.sighting())[:: 1 if probed_first else -1])
    assert (story.obstacle(row), story.actions, story.rules) == ("", ["resume"], [])


_BINARY = {"$binary": {"base64": "aGk=", "subType": "8a"}}
IDS = {
    "long": (2**40, {"$numberLong": "1099511627776"}),
    "int": (5, {"$numberInt": "5"}),
    "double": (1.5, {"$numberDouble": "1.5"}),
    "text": ("é5", "é5"),
    "object id": ({"$oid": "ab" * 12}, {"$oid": "ab" * 12}),
    "strict date": ({"$date": "1970-01-02T00:00:00.12Z"}, {"$date": 86_400_120}),
    "canonical date": ({"$date": "1970-01-02T00:00:00Z"}, {"$date": {"$numberLong": "86400000"}}),
    "early date": ({"$date": {"$numberLong": "-1"}}, {"$date": -1}),
    "strict binary": (_BINARY, {"$binary": "aGk=", "$type": "8A"}),
    "document": ({"b": [1], "a": 2}, {"b": [{"$numberLong": "1"}], "a": {"$numberInt": "2"}}),
}


@pytest.mark.parametrize(("in_key", "in_document"), IDS.values(), ids=IDS)
def test_an_id_is_spelled_alike_in_a_key_and_in_any_serialization_mode(in_key, in_document):
    deleted = row_of(event("d", in_key)).values()["_id"]
    for document in {"_id": in_document, "n": 1}, {"n": {"_id": 0}, "_id": in_document}:
        _, value = event("c", in_key, document)
        assert read(value).values()["_id"] == deleted is not None


def test_the_order_of_events_is_that_of_their_offsets():
    """The second's shard has a slow clock, and `ord` has begun a new second."""
    first = row_of(event("c", 1, {"_id": 1}, ts_ms=5_900, ord=9), offset=1).position
    second = row_of(event("c", 2, {"_id": 2}, ts_ms=5_100, ord=1), offset=2).position
    elsewhere = row_of(event("c", 3, {"_id": 3}, ts_ms=9_000, ord=1), partition=1).position
    assert first.precedes(second) and first.at_ms == 5_900
    assert first.compare(elsewhere) is None


def test_a_cloudevent_is_read_as_its_envelope():
    payload = json.loads(event("c", 1, {"_id": 1})[1])["payload"]
    told = payload.pop("source") | {"op": payload.pop("op")}
    attributes = {f"iodebezium{name.replace('_', '')}": value for name, value in told.items()}
    row = read(
        {"specversion": "1.0", "source": "/debezium/mongodb/shop", "data": payload} | attributes
    )
    assert (row.table, row.values()) == (TOPIC, {"_id": "1", "document": '{"_id": 1}'})


_CONNECTOR = {"__debezium.context.connectorName": b"mongodb"}


def flattened(name, document):
    fields = [{"field": field, "type": "string", "optional": True} for field in document]
    return as_json({"type": "struct", "name": name, "fields": fields}, document)


@pytest.mark.parametrize(
    ("value", "origin"),
    [
        (flattened(TOPIC, {"_id": "a", "note": "x"}), {}),
        (flattened(TOPIC, {"_id": "a", "id": "b"}), {"key": b'{"id":"a"}'}),
        (encoded({"_id": "a", "note": "x"}), {"key": b'{"id":"a"}'}),
        (encoded({"note": "x"}), {"headers": _CONNECTOR}),
        (encoded({"_id": "a", "__op": "c", "__collection": "orders"}), {}),
        (encoded({"__deleted": True}), {"key": b'{"id":"a"}'}),
    ],
)
def test_a_flattened_document_is_refused_with_the_way_out(value, origin):
    with pytest.raises(Unreadable, match=r"ExtractNewDocumentState.*move that transform"):
        read(value, topic=TOPIC, **origin)


@pytest.mark.parametrize(
    ("value", "key"),
    [
        (flattened(f"{TOPIC}.Value", {"_id": "a"}), None),
        (flattened("renamed", {"_id": "a"}), b'{"_id":"a"}'),
        (encoded({"_id": "a", "id": "a"}), b'{"id":"a"}'),
        (encoded({"_id": "a", "__deleted": "true"}), b'{"_id":"a"}'),
    ],
)
def test_a_table_with_a_column_of_that_name_is_not_taken_for_one(value, key):
    assert "_id" in read(value, topic=TOPIC, key=key).shape.by_name


def test_nor_are_the_connectors_other_records():
    assert read({"ts_ms": 1}, headers=_CONNECTOR) is None
    assert row_of(event("d", 1, convert=CONVERTERS[1]), headers=_CONNECTOR).op == "d"


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"op": "u", "after": None, "patch": '{"$set": "SECRET"}'}, "capture.mode"),
        ({"after": None}, "holds no document"),
        ({"after": '{"_id": SECRET}'}, "not JSON"),
        ({"after": '{"_id": {"$date": "SECRET"}}'}, "malformed"),
    ],
)
def test_an_event_that_cannot_be_read_says_why_and_quotes_nothing(members, cause):
    with pytest.raises(Unreadable, match=cause) as raised:
        read(json.loads(event("c", 1, {"_id": 1})[1])["payload"] | members)
    assert "SECRET" not in str(raised.value)
