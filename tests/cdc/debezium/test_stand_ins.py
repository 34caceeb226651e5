"""The raw values are those that Debezium 3.7 sent for such columns."""

from datetime import date, datetime

import pytest

from gatekeeper.cdc.debezium.stand_ins import UNSIGNED, Doubt, Placeholder, StandIns
from tests.cdc.records import envelope_schema, read, source

DATE = {"type": "int32", "name": "io.debezium.time.Date"}
MILLIS = {"type": "int64", "name": "io.debezium.time.Timestamp"}
ZONED = {"type": "string", "name": "io.debezium.time.ZonedTimestamp"}
UUID = {"type": "string", "name": "io.debezium.data.Uuid"}
KEPT = "__debezium_unavailable_value"


def array(items):
    return {"type": "array", "items": items}


def cleared(connector, op, columns, *, declared=None, placeholder=KEPT):
    """`columns` has each one's schema and raw value."""
    fields = [{"field": name, **schema} for name, (schema, _) in columns.items()]
    image = {name: raw for name, (_, raw) in columns.items()}
    told = source(connector=connector, version="3.7")
    payload = {"before" if op == "d" else "after": image, "source": told, "op": op}
    row = read({"schema": envelope_schema(fields, "shop.sales.orders"), "payload": payload})
    stand_ins = StandIns(row, row.shape.columns, declared or {}, Placeholder(placeholder))
    return stand_ins.cleared(row, ["id"])


@pytest.mark.parametrize(
    ("schema", "raw"),
    [
        ({"type": "string"}, KEPT),
        ({"type": "bytes"}, "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        ({"type": "string"}, KEPT.encode().hex()),
        ({"type": "string", "name": "io.debezium.data.Json"}, f'{{"{KEPT}":"{KEPT}"}}'),
        (array({"type": "string"}), [KEPT]),
        (array(DATE), list(KEPT.encode())),
        (array(UUID), ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
    ],
)
def test_the_placeholder_is_no_value_in_an_update_and_is_one_in_an_insert(schema, raw):
    column = {"c": (schema, raw)}
    for spelled in (KEPT, f"hex:{KEPT.encode().hex()}"):
        assert cleared("postgresql", "u", column, placeholder=spelled) == ({"c": None}, ["c"], [])
    assert cleared("postgresql", "c", column).values["c"]
    assert cleared("postgresql", "u", column, placeholder="other").values["c"]


@pytest.mark.parametrize(
    ("key", "code", "note", "unlogged"),
    [
        (4, "", None, ["code", "due", "level", "note"]),
        (0, "", None, ["code", "due", "level", "note"]),
        (4, "", "full", []),
        (0, "by index", None, ["id", "due", "level", "note"]),
    ],
)
def test_a_delete_has_only_what_the_replica_identity_logs(key, code, note, unlogged):
    columns = {
        "id": ({"type": "int32"}, key),
        "code": ({"type": "string"}, code),
        "due": (DATE, 0),
        "level": ({"type": "int32", "optional": True, "default": 7}, 7),
        "note": ({"type": "string", "optional": True}, note),
    }
    values, unchanged, _ = cleared("postgresql", "d", columns)
    assert unchanged == unlogged == [name for name, value in values.items() if value is None]
    assert cleared("mysql", "d", columns).unchanged == []


@pytest.mark.parametrize(
    ("connector", "schema", "raw", "value", "doubt"),
    [
        ("mysql", ZONED, "1970-01-01T00:00:00Z", None, None),
        ("mysql", DATE | {"optional": True}, 0, date(1970, 1, 1), None),
        ("mysql", DATE, 0, date(1970, 1, 1), Doubt.ZERO_DATE),
        ("mysql", MILLIS | {"default": 1000}, 1000, datetime(1970, 1, 1, 0, 0, 1), Doubt.ZERO_DATE),
        ("mysql", {"type": "int64"}, -1, -1, Doubt.SIGN),
        ("postgresql", DATE, 0, date(1970, 1, 1), None),
        ("postgresql", DATE, 2146033979, "infinity", None),
        ("postgresql", DATE, -735160, "-0043-03-15", None),
        ("postgresql", MILLIS, -9223372036832400000, "-infinity", None),
        ("postgresql", array({"type": "double"}) | {"optional": True}, None, None, Doubt.TOAST),
    ],
)
def test_a_value_is_mended_or_doubted(connector, schema, raw, value, doubt):
    found = cleared(connector, "u", {"c": (schema, raw)})
    assert found == ({"c": value}, [], [("c", doubt)] if doubt else [])


def test_the_upper_half_of_a_bigint_unsigned_is_restored():
    told = {"type": "int64", "parameters": {"__debezium.source.column.type": "BIGINT UNSIGNED"}}
    columns = {"a": ({"type": "int64"}, -(2**63)), "b": (told, -1)}
    values = cleared("mysql", "c", columns, declared={"a": UNSIGNED}).values
    assert values == {"a": 2**63, "b": 2**64 - 1}
