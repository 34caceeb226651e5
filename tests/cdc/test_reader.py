import json
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin, Row, Unreadable
from gatekeeper.model.limits import MAX_RECORD_BYTES
from tests.cdc.records import (
    ID,
    NOTE,
    avro_row,
    avro_schema,
    change,
    encoded,
    envelope,
    jdbc,
    json_row,
    read,
    schema_change,
)

SECRET = "hunter2"
DDL = {"source": "shop", "dialect": "mysql", "database": "sales"}
SAMPLES = [
    json.loads(json_row([ID, NOTE])),
    envelope([ID]),
    schema_change("ALTER TABLE t ADD c INT", change("ALTER", '"s"."t"', jdbc("c", "INT"))),
    DDL | {"ddl": "DROP TABLE t"},
    {"type": "insert", "database": "s", "table": "t", "ts": 1, "data": {"id": 1}},
    {"isDdl": False, "type": "INSERT", "database": "s", "table": "t", "data": [{"id": "1"}]},
    {"id": 1, "__op": "c", "__table": "t", "__db": "s"},
]


def avro_reader():
    return Reader({}, lambda _: json.dumps(avro_schema([ID, NOTE])))


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"null",
        b'{"schema":null,"payload":null}',
        b'{"ts_ms":1}',
        b'{"status":"END","id":"7","event_count":1,"data_collections":[]}',
        b'{"op":"m","source":{},"message":{"prefix":"outbox","content":""}}',
    ],
)
def test_tombstones_heartbeats_and_markers_are_quiet(value):
    assert read(value) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (f'{{"id": {SECRET}'.encode(), "not JSON"),
        (f'"{SECRET}"'.encode(), "not a JSON object"),
        (f'{{"{SECRET}": 1}}'.encode(), "not a record of"),
        (b"\x89" + SECRET.encode(), "neither JSON text nor Avro"),
        (b"\0\0", "cut short"),
        (avro_row(1, [ID, NOTE], values={"note": SECRET})[:-9], "does not fit its schema"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (MAX_RECORD_BYTES + 1), "over the limit"),
        (encoded(envelope([ID], pos=SECRET)), "position in the source's log is malformed"),
        (encoded({"isDdl": False, "database": "d", "data": [{}], "type": SECRET}), "KeyError"),
        (encoded(envelope([ID]) | {"after": SECRET}), "holds no row"),
        (encoded(DDL | {"ddl": [SECRET]}), "ddl: Input should be a valid string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_record_gives_its_cause_and_none_of_its_values(value, cause):
    with pytest.raises(Unreadable, match=cause) as raised:
        read(value, avro_reader())
    assert SECRET not in str(raised.value)


@settings(max_examples=200)
@given(st.sampled_from(SAMPLES), st.data())
def test_any_member_may_be_wrong_without_a_crash(sample, data):
    def damaged(node):
        keys = list(node) if isinstance(node, dict) else range(len(node) * isinstance(node, list))
        key = data.draw(st.sampled_from(keys))
        deeper = node[key] and isinstance(node[key], dict | list) and data.draw(st.booleans())
        wrong = st.sampled_from([None, -1, 1e999, "", "x", True, [], [1], {}, {"a": []}])
        copy = node.copy()
        copy[key] = damaged(node[key]) if deeper else data.draw(wrong)
        return copy

    with suppress(Unreadable):
        reading = Reader({}).read(encoded(damaged(sample)), Origin("a.b.c"))
        observation = ChangeFilter().sift(reading)
        assert observation is None or observation.model_dump_json()


def test_the_wrapper_may_be_spaced_or_ordered_in_any_way():
    wrapped = json.loads(json_row([ID, {"field": "payload", "type": "string"}]))
    forms = (
        json.dumps(wrapped, indent=1),
        json.dumps(wrapped, sort_keys=True),
        f"\ufeff{json.dumps(wrapped)}",
    )
    assert {read(form.encode()).shape.fingerprint for form in forms} == {
        read(wrapped).shape.fingerprint
    }


def test_submitted_ddl_is_named_by_its_id_or_else_by_its_place():
    def script_id(offset, **more):
        return read(DDL | {"ddl": "DROP TABLE t", **more}, topic="t", offset=offset).events[0].id

    assert script_id(1) == script_id(1) != script_id(2)
    assert script_id(1, id="V7") == script_id(2, id="V7") == "V7"


@pytest.mark.parametrize(
    ("dialect", "private"),
    [
        ("mysql", f"INSERT INTO t VALUES (1,\n'{SECRET}');"),
        ("mysql", f"CREATE USER app\nIDENTIFIED BY '{SECRET}';"),
        ("postgres", f"COPY t FROM stdin;\n1\t{SECRET}\n\\."),
        ("postgres", f"ALTER ROLE app PASSWORD '{SECRET}';"),
        ("sqlserver", f"CREATE LOGIN app WITH PASSWORD = '{SECRET}'\nGO"),
        ("sqlserver", f"INSERT t VALUES (N'{SECRET}')"),
    ],
)
def test_submitted_scripts_lose_their_passwords_and_rows_and_keep_their_lines(dialect, private):
    alter = "ALTER TABLE t ADD c CHAR(4) DEFAULT 'kept';"
    sent = DDL | {"dialect": dialect}
    (script,) = read(sent | {"ddl": f"{private}\n{alter}"}).events
    assert SECRET not in script.ddl
    assert script.ddl.split("\n").index(alter) == private.count("\n") + 1
    assert read(sent | {"ddl": private}) is None


def test_submitted_ddl_in_an_unknown_dialect_holds_its_table():
    with pytest.raises(Unreadable, match="dialect") as raised:
        read(DDL | {"dialect": "cobol", "ddl": "ALTER TABLE orders DROP id"})
    assert raised.value.table == "shop.sales.orders"


def test_the_sieve_lets_through_each_change_of_a_tables_shape():
    reader, changes = Reader({}), ChangeFilter()
    rows = [([ID], "a"), ([ID], "b"), ([ID], "a"), ([ID, NOTE], "a"), ([ID], "b"), ([ID], "a")]
    readings = [reader.read(json_row(*row), Origin()) for row in rows]
    assert all(isinstance(reading.content, Row) for reading in readings)
    assert [bool(changes.sift(r)) for r in readings] == [True, True, False, True, False, True]


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from("ab"), st.sampled_from("cct"), st.booleans()))
)
def test_passing_over_familiar_records_forwards_what_reading_them_all_would(stream):
    payload = {"field": "payload", "type": "string", "optional": True}
    schemas, values = {}, []
    for pos, (wide, table, op, avro) in enumerate(stream, 1):
        fields, schema_id = [ID, payload][: 1 + wide], 2 * ord(table) + wide
        schemas[str(schema_id)] = json.dumps(avro_schema(fields, f"shop.sales.{table}"))
        row = partial(avro_row, schema_id) if avro else json_row
        values.append(row(fields, table, pos, op=op))

    def forwarded(choose):
        reader, changes = Reader({}, lambda ref: schemas[ref.id]), ChangeFilter()
        sifted = (changes.sift(reader.read(values[i], Origin())) for i in choose(changes))
        return list(filter(None, sifted))

    quickly = forwarded(lambda changes: changes.known.strangers(values, lambda _: None))
    assert quickly == forwarded(lambda _: range(len(values)))


@pytest.mark.parametrize(
    ("value", "table"),
    [
        (encoded(DDL | {"ddl": "ALTER TABLE t DROP c" + " " * MAX_RECORD_BYTES}), "shop.sales.t"),
        (encoded(DDL | {"ddl": "ALTER TABLE t DROP c"})[:-5], "shop.sales.t"),
        (encoded(DDL | {"ddl": "ALTER TABLE orders"})[:-5], None),
        (encoded(SAMPLES[2])[:-30], "shop.s.t"),
        (json_row([ID])[:-9], None),
    ],
    ids=["oversized", "cut", "cut in the name", "cut in the columns", "a row"],
)
def test_ddl_that_is_cut_short_or_oversized_holds_its_table(value, table):
    with pytest.raises(Unreadable, match=r"not JSON|over the limit") as raised:
        read(value)
    assert raised.value.table == table
