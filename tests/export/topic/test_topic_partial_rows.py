import pytest

from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from tests.cdc.records import encoded, read
from tests.export.topic.streams import Stream, fields


@pytest.fixture
def stream(embedded_kafka, tmp_path):
    config = Config(state_dir=tmp_path / "state", tables={"*": {"partial_rows": True}})
    with Gate(config, "t") as gate:
        gate.config = config.but(kafka=embedded_kafka)
        yield Stream(gate, "t", tmp_path, connector="mysql")


def only(stream, op, **values):
    whole = stream.fields
    stream.fields = [field for field in whole if field["field"] in values]
    event, stream.fields = stream.event(op, *values.values()), whole
    return event


def test_a_merge_keeps_what_an_update_leaves_out(stream):
    stream.send(*(stream.event("c", id_, 1, "a") for id_ in (1, 2, 3)))
    stream.send(only(stream, "u", id=1, n=2), only(stream, "u", id=2, body=None))
    export = stream.export(write="merge")
    export.run()
    assert export.rows("id, n, body") == [(1, 2, "a"), (2, 1, None), (3, 1, "a")]

    stream.send(only(stream, "u", id=1, body="b"), only(stream, "d", id=2))
    stream.send(only(stream, "u", id=3, n=7))
    export.run()
    assert export.rows("id, n, body, __unchanged") == [(1, 2, "b", None), (3, 7, "a", None)]


def test_a_merge_keeps_a_column_that_no_row_has_had_since_a_statement_changed_it(stream):
    stream.state("id int32, n int32, body string")
    stream.fields = fields(id="int32!", n="int32", body="string")
    stream.send(stream.event("c", 1, 1, "a"))
    export = stream.export(write="merge")
    export.run()
    stream.state("id int32, n int64, body string")
    stream.send(only(stream, "u", id=1, body="b"))
    export.run()
    assert export.rows("id, n, body") == [(1, 1, "b")]


def test_an_append_names_what_was_left_out(stream):
    stream.send(stream.event("c", 1, 1, "a"), only(stream, "u", id=1, n=2))
    export = stream.export()
    export.run()
    assert export.rows("n, body, __unchanged") == [(1, "a", None), (2, None, '["body"]')]


def test_a_merge_tells_maxwells_omitted_null_from_an_omitted_value(stream):
    def change(kind, data, **more):
        names = {"database": "db", "table": "t", "type": kind, "ts": 1}
        return 0, None, encoded(names | {"data": data} | more), {}

    stream.table = f"{stream.topic}.db.t"
    stream.send(
        change("insert", {"id": "1", "a": "a", "b": "b", "c": "c"}),
        change("update", {"id": "1", "a": "x"}, old={"a": "a", "b": "b"}),
    )
    export = stream.export(write="merge", key=["id"])
    export.run()
    assert export.rows("a, b, c") == [("x", None, "c")]


def test_an_outbox_is_exported_as_its_payloads(stream):
    stream.table = stream.topic
    first, second, headers = encoded({"total": 1}), encoded({"reason": "late"}), {"id": b"1"}
    seen = read(first, topic=stream.topic, key=b'"7"', headers=headers)
    stream.gate.store.request(seen.observation())
    stream.send((0, b'"7"', first, headers), (0, b'"7"', second, headers))
    export = stream.export()
    export.run()
    assert export.rows("payload", "__offset") == [('{"total": 1}',), ('{"reason": "late"}',)]


def test_a_default_that_a_minimal_insert_does_not_carry_is_warned_of(stream):
    def sent(kind, at, **members):
        names = {"database": "db", "table": "t", "type": kind, "ts": 1, "position": f"b.1:{at}"}
        return 0, None, encoded(names | members), {}

    stream.table = f"{stream.topic}.db.t"
    created = sent("table-create", 1, sql="CREATE TABLE t (id int, n int DEFAULT 5, note text)")
    stream.gate.store.request(read(created[2], topic=stream.topic))
    stream.send(sent("insert", 2, data={"id": "1", "n": None, "note": None}))
    stream.send(sent("insert", 3, data={"id": "2"}))
    export = stream.export()
    export.run()
    assert export.rows("id, __unchanged") == [("1", None), ("2", None)]
    assert export.warned("an insert lacks n,") and not export.warned("lacks note")
