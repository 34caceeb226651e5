import json

import pytest

from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.events import Rewrite
from tests.cdc.records import read
from tests.export.topic.streams import KEPT, fields

FIRST = "id int32, n int32, body string"
MICROS = {"type": "int64", "name": "io.debezium.time.MicroTimestamp"}


@pytest.fixture
def stated(stream):
    stream.fields = fields(id="int32!", n="int32", body="string")
    stream.state(FIRST)
    stream.send(stream.event("c", 1, 1, "a"))
    return stream


@pytest.mark.parametrize("write", ["append", "merge"])
def test_rows_of_any_era_end_in_the_right_columns_however_late(stated, write):
    late = stated.event("c", 2, 2, "b")
    stated.state("id int32, n int32, text string", renames={"body": "text"})
    stated.state("id int32, n int32, text string, tier int32 3")
    stated.state("id int32, n int32, text string, tier int32 4")
    stated.state("id int32, n int64, text string, tier int32 4", rewritten={"n": Rewrite.COMPUTED})
    stated.fields = fields(
        id="int32!", n="int64", text="string", tier={"type": "int32", "default": 4}
    )
    stated.send(stated.event("c", 3, 300, "c", 5))
    export = stated.export(write=write)
    with pytest.raises(Held, match=r"(?s)n had its stored values rewritten.*--set-aside n"):
        export.run()
    assert export.rows("id, n") == [(1, 1)]
    export.run(set_aside={"n"})
    stated.send(late)
    rows = [(1, None, 1, "a", 3), (2, None, 2, "b", 3), (3, 300, None, "c", 5)]
    for options in ({}, {"full_refresh": True, "set_aside": {"n"}}):
        export.run(**options)
        assert export.rows("id, n, n__1, text, tier") == rows


def test_statements_that_are_judged_after_their_rows_still_count(stated):
    added, altered, rewritten = (stated.source() for _ in range(3))
    tier = {"type": "int32", "default": 4}
    stated.fields = fields(id="int32!", n="int64", body="string", tier=tier)
    stated.send(row := stated.event("c", 3, 300, "c", 5))
    stated.gate.store.request(read(row[2], topic=stated.topic).observation())
    stated.state(f"{FIRST}, tier int32 3", added)
    stated.state(f"{FIRST}, tier int32 4", altered)
    last = "id int32, n int64, body string, tier int32 4"
    stated.state(last, rewritten, rewritten={"n": Rewrite.COMPUTED})
    export = stated.export(write="merge")
    with pytest.raises(Held, match="n had its stored values rewritten"):
        export.run()
    export.run(set_aside={"n"})
    assert export.rows("id, n, tier") == [(1, None, 3), (3, 300, 5)]


def test_an_unchanged_value_is_found_under_its_old_name(stated):
    export = stated.export(write="merge")
    export.run()
    stated.state("id int32, body int32, n string", renames={"body": "n", "n": "body"})
    export.run()
    assert export.warned("DDL has changed body, n since the last row")
    stated.fields = fields(id="int32!", body="int32", n="string")
    stated.send(stated.event("u", 1, 2, KEPT))
    export.run()
    assert export.rows("id, body, n") == [(1, 2, "a")]


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ([f"{FIRST}, x string md5(random())"], "x was added with no constant default"),
        ([f"{FIRST}, x string", FIRST, f"{FIRST}, x string"], "x was dropped and added again"),
    ],
)
def test_a_merge_holds_where_it_cannot_know_a_columns_values(stated, statements, cause):
    for statement in statements:
        stated.state(statement)
        if statement != FIRST:
            stated.fields = fields(id="int32!", n="int32", body="string", x="string")
            stated.send(stated.event("u", 1 + (statement is statements[-1]), 1, "a", "x"))
    export = stated.export(write="merge")
    with pytest.raises(Held, match=f"(?s){cause}.*--set-aside x"):
        export.run()
    export.run(set_aside={"x"})
    assert export.rows("id, x") == [(1, None), (2, "x")]


def test_an_append_goes_on_when_a_dropped_column_comes_back(stated):
    stated.fields = fields(id="int32!", n="int32", body="string", x="string")
    stated.state(f"{FIRST}, x string")
    stated.send(stated.event("u", 1, 1, "a", "old"))
    stated.state(FIRST)
    stated.state(f"{FIRST}, x string")
    stated.send(stated.event("u", 2, 1, "a", "new"))
    log = stated.export("log")
    log.run()
    assert {(1, "old"), (2, "new")} <= set(log.rows("id, x"))
    assert log.warned("x was dropped and added again")


def test_with_no_ddl_a_zero_default_is_not_taken_for_a_constant(stream):
    stream.send(stream.event("c", 1, 1, "a"))
    stream.fields += fields(rank={"type": "int32", "optional": False, "default": 0})
    stream.send(stream.event("c", 2, 1, "b", 2))
    log, merge = stream.export("log"), stream.export(write="merge")
    log.run()
    assert log.rows("id, rank") == [(1, None), (2, 2)] and log.warned(
        "rank", "null in earlier rows"
    )
    with pytest.raises(Held, match="may stand in for an expression"):
        merge.run()
    merge.settings["ambiguous"] = {"rank": "keep"}
    merge.run()
    assert merge.rows("id, rank") == [(1, 0), (2, 2)]


def test_a_merge_holds_when_the_key_changes(stream):
    stream.send(stream.event("c", 1, 1, "a"))
    stream.key = "n"
    stream.send(stream.event("u", 1, 2, "b"))
    export = stream.export(write="merge")
    with pytest.raises(Held, match=r"merged by \(id\), and the key has changed"):
        export.run()
    export.settings["key"] = "id"
    export.run(full_refresh=True)
    assert export.rows("id, body") == [(1, "b")]


def test_a_value_with_no_place_in_its_type_is_named_and_can_be_kept_as_text(stream):
    stream.fields = fields(id="int32!", seen=MICROS)
    values = 1_500_000, 2**63 - 1, 316516204800000000
    stream.send(*(stream.event("c", 4 * at + 1, value) for at, value in enumerate(values)))
    export = stream.export()
    with pytest.raises(InputError, match=rf"{stream.topic}\[1\] at offset 1: the column 'seen'"):
        export.run()
    assert export.rows("id") == [(1,)]
    export.settings["types"] = {"seen": "string"}
    export.run()
    texts = ["1970-01-01 00:00:01.5", "infinity", "+12000-01-01 00:00:00"]
    assert [text for (text,) in export.rows("seen", "id")] == texts


def test_a_manifest_with_no_topic_id_is_recognised_by_its_rows(stream):
    stream.send(stream.event("c", 1, 1, "a"))
    export = stream.export()
    export.run()
    released = {k: v for k, v in export.manifest.items() if k not in ("topic", "provenance")}
    (stream.home / "out/_manifest.json").write_text(json.dumps(released))

    stream.topic += "_again"
    stream.send(stream.event("c", 1, 1, "other"), stream.event("c", 5, 1, "b"))
    again = stream.export()
    lineage = stream.export("elsewhere").run().lineage
    (stream.home / "out/_manifest.json").write_text(json.dumps(released | {"lineage": lineage}))
    with pytest.raises(InputError, match=r"was made again.*--set earliest"):
        again.run()
    again.move("earliest")
    again.run()
    assert again.rows("body") == [("a",), ("b",), ("other",)]
    with pytest.raises(Held, match="only copy"):
        again.run(full_refresh=True)
    for value, mistake in {
        "9:0": "no partition 9",
        "1:7": "cannot be at 7",
        "x": "such as",
    }.items():
        with pytest.raises(InputError, match=mistake):
            again.move(value)


def test_a_column_that_was_written_as_signed_widens_only_when_it_must(stream):
    stream.connector, stream.fields = "mysql", fields(id="int32!", n="int64")
    stream.send(stream.event("c", 1, 5))
    export = stream.export()
    export.run()
    stream.state("id int32, n uint64")
    for sent, greatest in ((6, (6, "BIGINT")), (-1, (2**64 - 1, "DECIMAL(20,0)"))):
        stream.send(stream.event("u", 1, sent))
        export.run()
        assert export.rows("max(n), typeof(max(n))") == [greatest]


def test_a_hold_names_every_column_to_set_aside_and_warns_of_nothing_that_it_did_not_do(stated):
    stated.state(f"{FIRST}, x string md5(random()), y string md5(random())")
    stated.fields += fields(x="string", y="string")
    stated.send(stated.event("c", 2, 1, "a", "x", "y"))
    export = stated.export(write="merge")
    for given in (set(), {"x"}):
        with pytest.raises(Held, match="--set-aside x --set-aside y"):
            export.run(set_aside=given)
    assert not export.warnings
    export.run(set_aside={"x", "y"})
    assert export.rows("id, x, y") == [(1, None, None), (2, "x", "y")]


def test_a_merge_warns_of_a_partition_that_has_left_until_a_row_follows(stated):
    old, new = f"{stated.table}_old", f"{stated.table}_new"
    stated.state(FIRST, partitions=(old, new))
    export = stated.export(write="merge")
    export.run()
    assert not export.warnings
    stated.state(FIRST, partitions=(new,))
    stated.send(stated.event("c", 2, 1, "b"))
    export.run()
    export.run()
    assert len(export.warnings) == 1 and export.warned(f"{old} is no longer its partition")


def test_with_no_ddl_a_merge_warns_that_a_lost_column_may_have_replaced_another(stream):
    stream.send(stream.event("c", 1, 1, "a"))
    stream.fields = stream.fields[:2]
    stream.send(stream.event("c", 2, 1))
    export = stream.export(write="merge")
    export.run()
    assert export.warned("body is gone", "another column's name")
