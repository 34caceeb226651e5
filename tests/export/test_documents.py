import json
import shutil
import sqlite3
from contextlib import closing, nullcontext

import pytest

from gatekeeper.export.progress import Committed, Planned, Resumed, Waiting, Warned
from gatekeeper.export.table import documents
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held
from tests.export.shop import TABLE
from tests.export.topic.exports import iceberg

AT_THE_ROW = r"paused at a row in which note\.size is string"


def inside(column="note", **more):
    return {"tables": {TABLE: {"inside": [column], "learning_rows": 5, "absent_rows": 3}}} | more


def reading(columns):
    return inside(consumers={"orders": {"table": TABLE, "columns": columns}})


def write(shop, *keys, seen=None, **document):
    with closing(sqlite3.connect(shop.home / "shop.db")) as database, database:
        rows = [(key, json.dumps(document), seen or key) for key in keys]
        database.executemany("REPLACE INTO orders (id, note, seen) VALUES (?, ?, ?)", rows)


def sizes(shop):
    return [json.loads(note).get("size") for note in shop.column("note")]


def findings(config):
    with Gate(config) as gate:
        return [(finding.rule, finding.column) for finding in gate.require(TABLE).findings]


def crash(event):
    if isinstance(event, Committed):
        raise KeyboardInterrupt


@pytest.fixture
def shop(shop, monkeypatch):
    monkeypatch.setattr(documents, "_LEAST_REST_SECONDS", 0)
    write(shop, *range(1, 11), size=1)
    return shop


@pytest.mark.parametrize("settings", [{"parallel": 3}, {"snapshot": True}, {"cursor": "seen"}])
def test_a_new_kind_is_not_committed_until_it_is_accepted(shop, settings):
    config = shop.config(inside(), **settings)
    shop.export(config)
    write(shop, 11, size=2.5, colour=None)
    write(shop, 12, size="XL")
    with pytest.raises(Held, match=AT_THE_ROW) as held:
        shop.export(config)
    assert sizes(shop) == [1] * 10 and "XL" not in str(held.value)
    assert findings(config) == [("type-changed", "note.size")]
    shop.accept(config)
    shop.export(config, resume=True)
    assert sizes(shop) == [1] * 10 + [2.5, "XL"]


@pytest.mark.parametrize("mended", [False, True])
def test_a_run_that_waits_goes_on_after_an_accept_or_a_mend(shop, mended):
    config, events = shop.config(inside(), cursor="seen"), []

    def answer(event):
        events.append(type(event))
        if isinstance(event, Waiting):
            write(shop, 8, seen=99, size=8) if mended else shop.accept(config)

    write(shop, 8, size="XL")
    shop.export(config, wait=True, timeout=30, on_progress=answer)
    assert sizes(shop) == [1] * 7 + [8 if mended else "XL", 1, 1]
    assert [event for event in events if event in (Waiting, Resumed)] == [Waiting, Resumed]


def test_a_wait_times_out_and_a_mended_row_needs_no_accept(shop):
    config = shop.config(inside(), chunk=None)
    write(shop, 6, size="XL")
    with pytest.raises(Held, match=AT_THE_ROW):
        shop.export(config, wait=True, timeout=0.05)
    assert not list(shop.out.glob("*.parquet"))
    write(shop, 6, size=6)
    assert shop.export(config).rows == 10


def test_learning_pauses_nobody_and_goes_on_from_run_to_run(shop):
    config = shop.config(inside(), cursor="seen")
    shop.sql("DELETE FROM orders WHERE id > 2")
    shop.export(config)
    shop.export(config)  # It reads the row at the watermark again, which must not count.
    write(shop, 3, 4, size=3)
    write(shop, 5, size=True)
    shop.export(config)
    write(shop, 6, size="XL")
    with pytest.raises(Held, match=AT_THE_ROW):
        shop.export(config)
    assert sizes(shop) == [1, 1, 3, 3, True]


@pytest.mark.parametrize("lake", [False, True])
def test_an_empty_state_is_given_back_what_was_learnt(shop, lake):
    config = shop.config(inside(), cursor="seen", **(iceberg(shop.home) if lake else {}))
    shop.sql("DELETE FROM orders WHERE id > 3")
    for key, size in [(4, True), (5, 5)]:  # The first is still learnt, and the next ends that.
        shop.export(config)
        shutil.rmtree(config.state_dir)
        write(shop, key, size=size)
    assert shop.export(config).rows == 5
    shutil.rmtree(config.state_dir)
    write(shop, 6, size=False, colour="red")
    write(shop, 7, size="XL")
    with pytest.raises(Held, match=AT_THE_ROW):
        shop.export(config)
    assert findings(config) == [("type-changed", "note.size")]


def test_a_first_run_that_is_resumed_in_an_empty_state_learns_no_more(shop):
    config = shop.config(inside(), chunk={"size": 6})
    write(shop, 7, size="XL")
    with pytest.raises(KeyboardInterrupt):
        shop.export(config, on_progress=crash)
    shutil.rmtree(config.state_dir)
    with pytest.raises(Held, match=AT_THE_ROW):
        shop.export(config, resume=True)


@pytest.mark.parametrize("warned", [False, True])
def test_an_empty_state_takes_a_kind_for_usual_after_warn_and_not_after_a_contract(shop, warned):
    shop.export(strict := shop.config(inside()))
    write(shop, 9, size="XL")
    lenient = inside() if warned else reading(["id", "note.colour"])
    shop.export(shop.config(lenient, on_drift="warn" if warned else "fail"))
    shutil.rmtree(strict.state_dir)
    with nullcontext() if warned else pytest.raises(Held, match=AT_THE_ROW):
        shop.export(strict)


def test_a_contract_decides_what_is_read_and_what_holds(shop):
    write(shop, 9, size="XL")
    shop.export(config := shop.config(reading(["id", "total"])))
    assert findings(config) == []
    shop.export(config := shop.config(reading(["id", "note.colour"])), full_refresh=True)
    assert sizes(shop)[8] == "XL" and ("type-changed", "note.size") in findings(config)
    with pytest.raises(Held, match=AT_THE_ROW):
        shop.export(shop.config(reading(["id", "note.size"])))


def test_a_resumed_run_keeps_the_chunks_that_passed(shop):
    with pytest.raises(KeyboardInterrupt):
        shop.export(config := shop.config(inside()), on_progress=crash)
    shop.export(config, resume=True, on_progress=(events := []).append)
    assert events[0] == Planned(chunks=4, done=1, rows=3)


def test_chunks_are_judged_again_if_the_contract_was_edited_before_the_resume(shop):
    shop.export(shop.config(lenient := reading(["id", "note"])).but(tables={}))
    write(shop, 1, size="XL")
    with pytest.raises(KeyboardInterrupt):
        shop.export(shop.config(lenient), on_progress=crash)
    with pytest.raises(Held, match=AT_THE_ROW):
        shop.export(shop.config(reading({"id": "int64", "note.size": "int64"})), resume=True)
    assert sizes(shop) == [1] * 10


def test_under_warn_the_row_is_written_and_told_of(shop):
    write(shop, 9, size="XL")
    shop.export(shop.config(inside(), on_drift="warn"), on_progress=(events := []).append)
    (warning,) = (event.message for event in events if isinstance(event, Warned))
    assert sizes(shop)[8] == "XL" and "note.size: was number and is now string" in warning


def test_a_named_column_that_cannot_hold_documents_is_told_of_once(shop):
    config = shop.config(inside("seen"), cursor="seen")
    with pytest.raises(KeyboardInterrupt):
        shop.export(config, on_progress=crash)
    shop.export(config, resume=True, on_progress=(events := []).append)
    (warning,) = (event.message for event in events if isinstance(event, Warned))
    assert "names seen" in warning and "not judged" in warning


def test_a_field_is_gone_only_if_no_row_of_a_run_has_it(shop):
    shop.export(config := shop.config(inside(), chunk=None))
    write(shop, *range(2, 11))
    shop.export(config)
    assert findings(config) == []
    write(shop, 1)
    shop.export(config)
    assert findings(config) == [("column-dropped", "note.size")]
    write(shop, 10, size=1)
    shop.export(config)
    assert findings(config) == []


def test_earlier_rows_are_not_filled_with_a_refused_kind(shop):
    shop.export(config := shop.config(inside("attrs"), cursor="seen", chunk=None))
    shop.sql(
        "ALTER TABLE orders ADD attrs JSON;"
        "UPDATE orders SET attrs = json_object('size', iif(id = 8, 'XL', id))"
    )
    with pytest.raises(Held, match=r"attrs\.size is string"):
        shop.export(config)
    shop.sql("UPDATE orders SET attrs = json_object('size', id)")
    shop.export(config)
    assert [json.loads(text)["size"] for text in shop.column("attrs")] == list(range(1, 11))


def test_an_empty_state_is_given_back_a_field_whose_name_looks_like_data(shop):
    write(shop, *range(1, 11), price_2024=1)
    shop.export(config := shop.config(reading(["id", "seen", "note.price_2024"]), cursor="seen"))
    shutil.rmtree(config.state_dir)
    write(shop, 10, seen=11, price_2024="free")
    with pytest.raises(Held, match=r"note\.price_2024 is string"):
        shop.export(config)
