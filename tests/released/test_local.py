"""Today's commands in a directory that the release left: local state, exports and plans."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import fastavro
import pyarrow.dataset
import pytest

from tests.released.opening import (
    PROSE,
    SAMPLES,
    assert_fits,
    assert_kept,
    by_table,
    copied,
    reported,
    run,
)

RELEASED = json.loads((SAMPLES / "local/reported.json").read_text())
VERDICTS = by_table(RELEASED["tables"])


@pytest.fixture(autouse=True)
def _in_the_released_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(copied("local", tmp_path))


def execute(script):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(script)


def parts(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("part-*")}


def ids(folder):
    """Of a finished export, read without the gatekeeper."""
    assert Path(folder, "_SUCCESS").exists()
    if folder == "as_avro":
        (part,) = Path(folder).glob("part-*")
        with part.open("rb") as file:
            return [row["id"] for row in fastavro.reader(file)]
    dataset = pyarrow.dataset.dataset(folder, format="csv" if folder == "as_csv" else "parquet")
    return sorted(dataset.to_table()["id"].to_pylist())


def orders():
    return reported("status", "shop.main.orders")["tables"][0]


@pytest.mark.parametrize("edit", ["", "tables: {elsewhere.*: {on_drift: warn}}\n"])
def test_an_upgrade_changes_no_verdict(edit):
    """An edit that fits no table has every verdict worked out again from its stored state."""
    config = Path("gatekeeper.yaml")
    config.write_text(config.read_text() + edit)
    assert_kept(reported("status", status=1)["tables"], RELEASED["tables"], PROSE)
    for table, history in RELEASED["history"].items():
        assert_kept(reported("history", table)["history"], history)


def test_a_hold_lasts_until_it_is_accepted():
    held = VERDICTS["shop.main.invoices"]
    run("export", "invoices", "--no-wait", status=1)
    verdict = reported("accept", held["table"], "--fingerprint", held["fingerprint"], "--reason=ok")
    assert (verdict["revision"], verdict["action"]) == (held["revision"] + 1, "resume")
    run("export", "invoices", "--no-wait")
    assert pyarrow.dataset.dataset("invoices").to_table().to_pylist() == [{"id": 1, "total": 0.5}]


def test_a_manual_pause_of_a_query_lasts_until_it_is_lifted():
    run("export", "notes", "--no-wait", status=1)
    run("resume", "notes")
    run("export", "notes", "--no-wait")
    assert reported("status", "notes")["tables"][0]["current"] == VERDICTS["notes"]["current"]


def test_the_published_schemas_take_the_released_files():
    for schema, pattern in (("manifest", "*/*/_manifest.json"), ("plan", "*/plan*.json")):
        assert_fits(schema, *(json.loads(file.read_text()) for file in SAMPLES.glob(pattern)))


@pytest.mark.parametrize("name", ["finished", "as_avro", "as_csv"])
def test_a_finished_export_is_replaced_by_the_next_run(name):
    execute("INSERT INTO orders VALUES (7, 'g', 3)")
    run("export", name, "--no-wait")
    assert ids(name) == [1, 2, 3, 4, 5, 6, 7]
    assert_kept(orders(), VERDICTS["shop.main.orders"], PROSE)


def test_an_unfinished_export_is_resumed_with_its_parts():
    committed = parts("unfinished")
    run("export", "unfinished", "--resume", "--no-wait")
    assert ids("unfinished") == [1, 2, 3, 4, 5, 6]
    assert len(committed) == 2
    assert committed.items() < parts("unfinished").items()


def test_an_incremental_export_goes_on_from_its_watermark():
    committed = parts("incremental")
    execute("INSERT INTO orders VALUES (7, 'g', 2), (0, 'a tie', 2), (-1, 'behind it', 1)")
    run("export", "incremental", "--no-wait")
    assert ids("incremental") == [0, 1, 2, 3, 4, 5, 6, 7]
    assert committed.items() < parts("incremental").items()


def test_an_incremental_exports_parts_take_an_added_column():
    execute("ALTER TABLE orders ADD n INTEGER; INSERT INTO orders VALUES (7, 'g', 3, 9)")
    run("export", "incremental", "--no-wait")
    table = pyarrow.dataset.dataset("incremental").to_table().sort_by("id")
    assert table["n"].to_pylist() == [None] * 6 + [9]
    assert orders()["revision"] == VERDICTS["shop.main.orders"]["revision"] + 1


@pytest.mark.parametrize(
    ("plan", "folder", "chunks"),
    [("plan.json", "planned", 3), ("plan-refresh.json", "incremental", 1)],
)
def test_a_plan_is_applied(plan, folder, chunks):
    run("apply", plan, "--no-wait")
    assert (ids(folder), len(parts(folder))) == ([1, 2, 3, 4, 5, 6], chunks)
