import json

import pytest

from gatekeeper.cdc.reader import Reader
from gatekeeper.inside.rows import RowInspector
from tests.cdc.debezium.documents import as_json, registered
from tests.cdc.debezium.outboxes import ROUTERS
from tests.cdc.records import read

PAYLOAD = {"total": 1.5, "type": "book"}


def row_of(key, value, headers):
    return read(value, Reader({}, registered), topic="shop.events.order", key=key, headers=headers)


@pytest.mark.parametrize("router", ROUTERS, ids=str)
def test_a_payload_is_a_document_only_where_its_events_type_is_told(router):
    typed, untyped = (row_of(*router.event(name, PAYLOAD)) for name in ("Placed", None))
    assert (typed.event_type, typed.documents) == ("Placed", ("payload",))
    assert (untyped.event_type, untyped.documents) == ("", ())
    assert json.loads(untyped.values()["payload"]) == PAYLOAD


@pytest.mark.parametrize(
    ("headers", "event_type"),
    [
        ({"EVENT_TYPE": b"Placed"}, "Placed"),
        ({"type": b"order", "event-type": b"Placed"}, "Placed"),
        ({"Type": b'"Placed"'}, "Placed"),
        ({"type": as_json({"type": "string"}, "Placed")}, "Placed"),
        ({"type": b"3"}, "3"),
        ({"type": as_json({"type": "int32"}, 3)}, "3"),
        ({"type": as_json({"type": "string"}, None)}, ""),
        ({"type": b"null"}, ""),
        ({"type": None}, ""),
        ({"aggregatetype": b"order", "content-type": b"application/json"}, ""),
    ],
)
def test_a_header_tells_it_in_any_spelling_and_by_any_converter(headers, event_type):
    assert row_of(b'"7"', b'{"n":1}', {"id": b"1"} | headers).event_type == event_type


@pytest.mark.parametrize(
    ("event_type", "outline"),
    [("1", "1"), ("Placed.v1.0.0", "Placed.v1.0.0"), ("order-48213", "*"), ("a@example.com", "*")],
)
def test_each_type_has_its_own_outline_unless_it_is_a_rows_value(event_type, outline):
    row = row_of(b'"7"', b'{"n":1}', {"id": b"1", "type": event_type.encode()})
    (told,) = RowInspector(gates=False).news(row, None, None)
    assert [seen.event_type for seen in told.events] == [outline]


_BYTES = {"type": "bytes", "field": "payload"}


@pytest.mark.parametrize(
    "value",
    [
        b"\x08\x96\x01\xff",
        as_json(_BYTES, "CJYB"),
        as_json({"type": "struct", "name": "a.b.Value", "fields": [_BYTES]}, {"payload": "CJYB"}),
    ],
)
def test_a_binary_payload_is_no_document(value):
    row = row_of(b'"7"', value, {"id": b"1", "type": b"Placed"})
    assert (row.event_type, row.documents) == ("Placed", ())


@pytest.mark.parametrize("headers", [{}, {"id": b"1", "__op": b"c"}])
def test_a_tables_row_with_such_columns_is_no_event(headers):
    fields = [{"field": name, "type": "string"} for name in ("payload", "type")]
    schema = {"type": "struct", "name": "shop.public.jobs.Value", "fields": fields}
    row = row_of(b'{"id":1}', as_json(schema, {"payload": "{}", "type": "mail"}), headers)
    assert (row.event_type, row.documents) == ("", ())
