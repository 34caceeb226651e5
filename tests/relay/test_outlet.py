"""What goes out of a translating relay, step by step."""

import json
import sqlite3
from contextlib import closing
from fractions import Fraction

import pytest

from gatekeeper import Gate
from tests.cdc.records import read
from tests.relay.pipeline import TABLE, Form, pipeline
from tests.stack.servers import wait_until

ID, NOTE, TOTAL = "id int PRIMARY KEY", "note varchar(20)", "total decimal(10,2)"
FINER = "total decimal(12,4)"
PRICE, ODD = Fraction("12.34"), Fraction("56.7891")
either = pytest.mark.parametrize("form", [Form("json"), Form("avro")], ids=["json", "avro"])


def begun(relay, *columns):
    """Creates the table, and gives the first row as readers got it."""
    relay.create(*(columns or (ID, NOTE, TOTAL)))
    relay.write(1, "a", PRICE)
    (first,) = relay.seen()
    assert not first.translated
    return first


@either
def test_it_holds_at_the_first_inexact_value_and_an_accept_is_the_cut_over(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        first = begun(relay)
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        for total in (PRICE, PRICE, ODD, PRICE):
            relay.write(1, "a", total)
        assert relay.seen() == [first._replace(translated=True)] * 2
        reason = f"{TABLE} cannot be translated at offset 3: total has a value that decimal(10,2)"
        assert (relay.hold.offset, relay.hold.reason) == (3, f"{reason} cannot express")

        relay.command("accept")
        sources = relay.waiting.copy()
        assert relay.relayed() == sources


@either
def test_rows_alone_are_enough_for_a_rescale(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        relay.sql("", ID, NOTE, TOTAL)
        relay.write(1, "a", PRICE)
        relay.sql("", ID, NOTE, FINER)
        relay.write(1, "a", PRICE)
        first, second = relay.seen()
        assert second == first._replace(translated=True)


@either
def test_a_changed_column_of_the_records_key_is_never_translated(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        relay.key = "total"
        begun(relay)
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(1, "a", PRICE)
        assert relay.seen() == []
        assert "total is in the record's key" in relay.hold.reason


@either
def test_a_reverted_change_is_still_translated_for_a_relay_that_lags(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        first = begun(relay)
        relay.alter("RENAME COLUMN note TO remark", ID, "remark varchar(20)", TOTAL)
        for _ in range(3):
            relay.write(1, "a", PRICE)
        relay.alter("RENAME COLUMN remark TO note", ID, NOTE, TOTAL)
        relay.write(1, "a", PRICE)
        assert relay.seen() == [first._replace(translated=True)] * 3 + [first]


@either
def test_columns_that_trade_names_keep_their_values(tmp_path, form):
    columns = ID, "a varchar(9)", "b varchar(9)"
    with pipeline(tmp_path, form) as relay:
        relay.create(*columns)
        relay.write(1, "first", "second")
        relay.alter("RENAME COLUMN a TO b, RENAME COLUMN b TO a", ID, *columns[:0:-1])
        relay.write(1, "first", "second")
        assert [seen.after for seen in relay.seen()] == [{"id": 1, "a": "first", "b": "second"}] * 2


@either
def test_an_addition_is_optional_while_other_columns_are_translated(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        first = begun(relay)
        added = "code int NOT NULL"
        relay.alter(f"MODIFY {FINER}, ADD {added} AFTER id", ID, added, NOTE, FINER)
        relay.write(1, 7, "a", PRICE)
        (seen,) = relay.seen()
        assert seen.after == first.after | {"code": 7}
        if form.encoding == "json":
            assert seen.schema["fields"][1]["fields"][-1]["optional"]
        else:
            registered = relay.registry.version(f"gated.{TABLE}-value")
            field = json.loads(registered.text)["fields"][0]["type"][1]["fields"][-1]
            assert (registered.id, field["type"][0], field["default"]) == (
                seen.schema,
                "null",
                None,
            )


@either
def test_the_baseline_is_written_even_if_no_row_ever_had_it(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        begun(relay)
        relay.alter("RENAME COLUMN note TO remark", ID, "remark varchar(20)", TOTAL)
        relay.command("accept")
        relay.alter(f"MODIFY {FINER}", ID, "remark varchar(20)", FINER)
        relay.write(2, "b", PRICE)
        (seen,) = relay.seen()
        assert (seen.after, seen.translated) == ({"id": 2, "remark": "b", "total": PRICE}, True)


@either
def test_a_rename_needs_no_earlier_row(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        relay.create(ID, NOTE, TOTAL)
        relay.alter("RENAME COLUMN note TO remark", ID, "remark varchar(20)", TOTAL)
        relay.write(1, "a", PRICE)
        assert [seen.after for seen in relay.seen()] == [{"id": 1, "note": "a", "total": PRICE}]


@either
@pytest.mark.parametrize(("fill", "total"), [(None, None), ("0.50", Fraction(1, 2))])
def test_a_dropped_column_is_filled(tmp_path, form, fill, total):
    with pipeline(tmp_path, form, {"fill": {TABLE: {"total": fill}}}) as relay:
        first = begun(relay)
        relay.alter("DROP total", ID, NOTE)
        relay.write(1, "a", before=(1, "b"), op="u")
        before, after = (first.after | {"note": note, "total": total} for note in "ba")
        assert relay.seen() == [(first.schema, before, after, True)]


def test_a_fill_that_the_column_would_round_is_refused(tmp_path):
    with pipeline(tmp_path, relay={"fill": {TABLE: {"total": "0.505"}}}) as relay:
        begun(relay)
        relay.alter("DROP total", ID, NOTE)
        relay.write(1, "a")
        assert relay.seen() == []
        assert "its `fill` is no decimal(10,2)" in relay.hold.reason


@pytest.mark.parametrize(
    ("was", "cause"),
    [("NOT NULL", "does not allow"), ("DEFAULT 'none'", "earlier shape's default")],
)
def test_a_null_that_readers_could_not_read_as_one_is_held(tmp_path, was, cause):
    with pipeline(tmp_path) as relay:
        begun(relay, ID, f"{NOTE} {was}", TOTAL)
        relay.alter(f"MODIFY {NOTE}, MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(1, "a", PRICE)
        relay.write(1, None, PRICE)
        assert len(relay.seen()) == 1
        assert "note is null" in relay.hold.reason and cause in relay.hold.reason


@either
@pytest.mark.parametrize(("was", "blank"), [("NOT NULL", ""), ("DEFAULT 'none'", None)])
def test_a_delete_that_logs_only_its_key_is_not_held_for_its_nulls(tmp_path, form, was, blank):
    with pipeline(tmp_path, form) as relay:
        begun(relay, ID, f"{NOTE} {was}", TOTAL)
        relay.alter(f"MODIFY {NOTE}, MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(before=(1, None, None), op="d")
        assert [seen.before for seen in relay.seen()] == [{"id": 1, "note": blank, "total": None}]


@pytest.mark.parametrize(("before", "after"), [((1, None, PRICE), ()), (None, (1, None, None))])
def test_a_null_that_a_row_really_had_gets_no_blank(tmp_path, before, after):
    with pipeline(tmp_path) as relay:
        begun(relay, ID, f"{NOTE} NOT NULL", TOTAL)
        relay.alter(f"MODIFY {NOTE}, MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(*after, before=before, op="c" if after else "d")
        assert relay.seen() == []
        assert "note is null" in relay.hold.reason


def test_a_hold_says_why_it_cannot_be_translated(tmp_path):
    with pipeline(tmp_path) as relay:
        begun(relay)
        relay.alter("DROP total", ID, NOTE)
        relay.write(1, "a")
        assert relay.seen() == []
        assert "`fill` gives no value" in relay.hold.reason


def test_a_decimal_that_is_sent_as_text_is_filled_at_its_scale(tmp_path):
    with pipeline(tmp_path, Form(decimals="string"), {"fill": {TABLE: {"total": 1.1}}}) as relay:
        begun(relay)
        relay.alter("DROP total", ID, NOTE)
        relay.write(1, "a")
        assert [seen.after["total"] for seen in relay.seen()] == ["1.10"]


@either
def test_a_truncate_has_the_old_schema_and_a_tombstone_stays_one(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        first = begun(relay)
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(op="t")
        assert relay.seen() == [(first.schema, None, None, True)]
        relay.write(1, "a", PRICE)
        relay.send(None)
        row, tombstone = relay.relayed()
        assert (tombstone.value(), tombstone.headers()) == (None, None)
        assert (row.key(), row.timestamp(), row.headers()[0]) == (
            b'{"id":1}',
            (1, 5),
            ("trace", b"1"),
        )


def test_an_untouched_json_value_keeps_its_text(tmp_path):
    with pipeline(tmp_path, Form("json", decimals="numeric")) as relay:
        relay.create(ID, "exact decimal(40,30)", TOTAL)
        relay.write(1, Fraction(1, 10**30), PRICE)
        (first,) = relay.relayed()
        relay.alter(f"MODIFY {FINER}", ID, "exact decimal(40,30)", FINER)
        relay.write(1, Fraction(1, 10**30), PRICE)
        (second,) = relay.relayed()
        assert second.value() == first.value().replace(b'"pos":200', b'"pos":400')


def test_a_json_number_goes_back_to_a_whole_one(tmp_path):
    with pipeline(tmp_path, Form("json", decimals="numeric")) as relay:
        relay.create(ID, "total decimal(10,0)")
        relay.write(1, 5)
        (first,) = relay.seen()
        relay.alter("MODIFY total decimal(12,2)", ID, "total decimal(12,2)")
        relay.write(1, -127)
        relay.write(1, Fraction(1, 2))
        assert relay.seen() == [(first.schema, None, {"id": 1, "total": -127}, True)]
        assert "cannot express" in relay.hold.reason


def test_damaged_data_holds_without_being_quoted(tmp_path):
    with pipeline(tmp_path) as relay:
        begun(relay)
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(1, "a", PRICE)
        relay.write(1, "secret", PRICE)
        relay.send(relay.waiting.pop().value()[:-20])
        assert len(relay.seen()) == 1
        assert "does not fit its schema" in relay.hold.reason
        assert "secret" not in relay.hold.reason


def test_a_translated_record_is_never_taken_for_a_revert(tmp_path):
    with pipeline(tmp_path) as relay:
        begun(relay)
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(1, "a", PRICE)
        (copy,) = relay.relayed()
        with pytest.raises(Exception, match="a relay translated it"):
            read(copy.value(), headers=dict(copy.headers()))


def test_a_plain_gate_under_the_relays_name_gets_no_row_of_the_new_shape(tmp_path):
    with pipeline(tmp_path) as relay, Gate(relay.gate.config, "lake") as gate:
        begun(relay)
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        assert "only as its relay translates it" in gate.check(TABLE).reason


def test_each_schema_is_entered_under_the_outputs_subject(tmp_path):
    with pipeline(tmp_path, Form("avro")) as relay:
        first = begun(relay)
        assert relay.registry.version(f"gated.{TABLE}-value").id == first.schema


def test_a_new_shape_waits_for_the_target_and_the_old_one_does_not(tmp_path):
    file = tmp_path / "target.db"
    with closing(sqlite3.connect(file)) as target:
        target.execute("CREATE TABLE orders (id INTEGER, note TEXT, total DECIMAL(10,2))")
        settings = {"target": {"url": f"sqlite:///{file}"}}
        with pipeline(tmp_path, relay=settings) as relay:
            first = begun(relay)
            relay.alter("RENAME COLUMN note TO remark", ID, "remark varchar(20)", TOTAL)
            relay.write(1, "a", PRICE)
            assert relay.seen() == [first._replace(translated=True)]
            (unready,) = wait_until(relay.outlet.readiness.unready, "the statements")
            assert "Accept the change before you mend it" in unready.reason

            relay.command("accept")
            relay.write(2, "b", PRICE)
            assert relay.seen() == []
            assert f"in the rows. Run: {unready.statements[0]}" in relay.hold.reason
            target.executescript("\n".join(unready.statements))
            (seen,) = wait_until(relay.seen, "the row")
            assert seen.after["remark"] == "b"


@pytest.mark.parametrize(("stored", "passes"), [("10,2", False), ("12,4", True)])
def test_a_later_change_does_not_hide_what_waiting_rows_need(tmp_path, stored, passes):
    file = tmp_path / "target.db"
    with closing(sqlite3.connect(file)) as target:
        target.execute(f"CREATE TABLE orders (id INTEGER, total DECIMAL({stored}))")
    settings = {"target": {"url": f"sqlite:///{file}"}}
    with pipeline(tmp_path, Form(decimals="string"), settings) as relay:
        relay.create(ID, FINER)
        relay.write(1, ODD)
        relay.alter("CHANGE total amount decimal(14,6), ADD more int")
        relay.command("accept")
        assert [seen.after["total"] for seen in relay.seen()] == ["56.7891"] * passes
        assert passes or "later change" not in relay.hold.reason


def test_a_target_with_the_key_that_the_source_gave_up_is_not_ready(tmp_path):
    file = tmp_path / "target.db"
    with closing(sqlite3.connect(file)) as target:
        target.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT, total NUMERIC)")
    with pipeline(tmp_path, relay={"target": {"url": f"sqlite:///{file}"}}) as relay:
        begun(relay)
        change = "DROP PRIMARY KEY, ADD PRIMARY KEY (id, note)"
        relay.alter(change, ID, f"{NOTE} NOT NULL", TOTAL)
        relay.command("accept")
        relay.write(1, "b", PRICE)
        assert relay.seen() == []
        assert "its key is (id), and the rows' has become (id, note)" in relay.hold.reason


def test_a_target_that_is_ahead_of_the_topics_history_is_not_just_told_to_go_back(tmp_path):
    file = tmp_path / "target.db"
    with closing(sqlite3.connect(file)) as target:
        target.execute("CREATE TABLE orders (id INTEGER, remark TEXT, total DECIMAL(10,2))")
    with pipeline(tmp_path, relay={"target": {"url": f"sqlite:///{file}"}}) as relay:
        relay.create(ID, NOTE, TOTAL)
        relay.write(1, "a", PRICE)
        relay.alter("RENAME COLUMN note TO remark", ID, "remark varchar(20)", TOTAL)
        relay.command("accept")
        assert relay.seen() == []
        assert "a later change, which the target has had" in relay.hold.reason


@either
def test_a_harmless_step_that_no_row_had_does_not_hide_the_old_encoding(tmp_path, form):
    with pipeline(tmp_path, form) as relay:
        first = begun(relay)
        relay.alter("MODIFY total decimal(11,2)")
        relay.alter(f"MODIFY {FINER}", ID, NOTE, FINER)
        relay.write(1, "a", PRICE)
        assert relay.seen() == [first._replace(translated=True)]


def test_an_accepted_type_that_no_row_had_is_not_guessed(tmp_path):
    with pipeline(tmp_path) as relay:
        begun(relay)
        relay.alter(f"MODIFY {FINER}")
        relay.command("accept")
        relay.alter("MODIFY total decimal(14,6)", ID, NOTE, "total decimal(14,6)")
        relay.write(1, "a", PRICE)
        assert relay.seen() == []
        assert "no row had total in its earlier type" in relay.hold.reason


@either
def test_a_target_may_require_what_an_update_or_a_delete_leaves_out(tmp_path, form):
    file = tmp_path / "target.db"
    with closing(sqlite3.connect(file)) as target:
        target.execute("CREATE TABLE orders (id INTEGER, note TEXT, size INTEGER NOT NULL)")
    settings, tables = {"target": {"url": f"sqlite:///{file}"}}, {"*": {"partial_rows": True}}
    with pipeline(tmp_path, form, settings, tables=tables) as relay:
        relay.create(ID, NOTE, "size int NOT NULL")
        relay.write(1, "a", 2)
        relay.sql("", ID, NOTE)
        relay.write(1, "b", op="u")
        relay.sql("", ID)
        relay.write(before=(1,), op="d")
        sources = relay.waiting.copy()
        assert relay.relayed() == sources
