"""Variations on an event of the real converter. Binary mode follows CloudEvents' Kafka binding."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from gatekeeper.cdc.record import Unreadable
from tests.cdc.records import encoded, read, types

REAL = Path(__file__).parents[1] / "data" / "cases" / "reports" / "envelope-1.jsonl"
EVENT = json.loads(REAL.read_text().splitlines()[1])
TABLE, VALUES = "rep_ce.rep_ev.public.vats", {"id": 2, "litres": Decimal("2.5"), "note": "y"}


def test_structured_and_binary_mode_give_one_row():
    attributes = {n: v for n, v in EVENT.items() if n != "data" and v is not None}
    headers = {f"ce_{name}": value.encode() for name, value in attributes.items()}
    for row in read(EVENT), read(EVENT["data"], headers=headers):
        assert (row.table, row.op, row.values()) == (TABLE, "c", VALUES)
        assert types(row.shape)["litres"] == "decimal(10,4)"
        assert (row.position.order, row.position.at_ms) == ((96139304, 96167208), 1798209382080)


def test_data_with_no_schema_gives_names():
    row = read(EVENT | {"data": EVENT["data"]["payload"]})
    assert (row.table, row.route, list(row.shape.by_name)) == (TABLE, "bare-rows", list(VALUES))


def test_with_no_extension_attributes_the_id_and_the_schema_place_the_row():
    row = read({name: v for name, v in EVENT.items() if not name.startswith("iodebezium")})
    assert row.claim().table.fits(TABLE)
    assert (row.position, row.values()) == (read(EVENT).position, VALUES)


def test_a_numeric_decimal_keeps_its_digits():
    value = encoded(EVENT).replace(b'"Yag="', b"12345678901234567.8901")
    assert read(value).values()["litres"] == Decimal("12345678901234567.8901")


def test_an_outbox_event_is_passed_over_and_a_change_with_no_images_is_refused():
    assert read(EVENT | {"type": "OrderPlaced", "data": {"total": 1}}) is None
    with pytest.raises(Unreadable, match="no `before` and `after`"):
        read(EVENT | {"data": {"total": 1}})


def test_a_table_that_stores_events_is_not_taken_for_one():
    stored = {"id": 1, "source": "/shop", "specversion": "1.0", "data": "", "__op": "c"}
    assert len(read(stored, topic="shop.sales.events").shape.columns) == 4
