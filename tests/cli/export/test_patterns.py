"""An export of every table that a pattern matches."""

import json
import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from gatekeeper.export.progress import Committed, Waiting
from gatekeeper.operations.exports import whole
from tests.cli.export.commands import by_table, configure, files
from tests.export.shop import dataset

PATTERN = {"table": "shop.*", "to": "out/{table}"}


@pytest.fixture
def shop(shop, monkeypatch):
    monkeypatch.setattr(whole, "PROBE_SECONDS", 0.01)
    shop.sql(
        "CREATE TABLE tags (name TEXT); INSERT INTO tags VALUES ('a'), ('a');"
        "CREATE TABLE users (id INTEGER PRIMARY KEY, seen INT); INSERT INTO users VALUES (1, 1);"
        "CREATE TABLE _orders_gho (id INT); CREATE TABLE _gatekeeper_exports (id INT)"
    )
    configure(shop, **PATTERN)
    return shop


def rows(table):
    return dataset(Path("out", table)).to_pylist()


def test_every_table_is_exported_under_the_id_that_adopt_gives(shop, run):
    adopted = run("adopt", "--source", "shop", "--url", shop.url, "--dry-run", "--json")[1]
    status, report = run("export", "orders", "--json")
    assert (status, by_table(report, "rows")) == (0, {"orders": 10, "tags": 2, "users": 1})
    assert {entry["table"] for entry in report["tables"]} < set(adopted["adopted"])
    assert "one chunk" in by_table(report, "note")["tags"]
    shop.sql('CREATE TABLE "../a b.c" (n INT); INSERT INTO "../a b.c" VALUES (7)')
    assert "of 4 tables, 4 exported; 14 rows" in run("export", "orders")[1]
    assert rows("%2E.%2Fa b.c") == [{"n": 7}]


@pytest.mark.parametrize(
    ("settings", "command", "message"),
    [
        ({"table": "shop.x*"}, (), "no table of the database matches shop.x*"),
        ({"table": "*.orders"}, (), "must start with the source"),
        ({"to": "out"}, (), "put {table} in `to`"),
        ({}, ("--table", "shop.user"), "the nearest is shop.users"),
        ({"table": "shop.orders"}, ("--table", "shop.users"), "one table of a pattern"),
    ],
)
def test_a_pattern_that_cannot_work_writes_nothing(shop, run, settings, command, message):
    configure(shop, **PATTERN | settings)
    status, text = run("export", "orders", *command)
    assert (status, message in text, Path("out").exists()) == (2, True, False)


def test_one_held_or_failed_table_stops_no_other(shop, run):
    run("export", "orders")
    before = files("out/orders")
    shop.sql("ALTER TABLE orders DROP note; INSERT INTO users VALUES (2, 2)")
    status, report = run("export", "orders", "--timeout", "0.05", "--json")
    assert (status, by_table(report)["orders"], len(rows("users"))) == (1, "held", 2)
    assert by_table(report, "findings")["orders"][0]["rule"] == "column-dropped"
    assert run("status", "--consumer", "orders")[0] == 1
    assert run("wait", "shop.users", "--consumer", "orders", "--timeout", "0")[0] == 0

    Path("out/tags/_manifest.json").write_text("{")
    status, report = run("export", "orders", "--no-wait", "--json")
    assert (status, list(by_table(report).values())) == (2, ["held", "failed", "exported"])
    assert files("out/orders") == before
    assert run("export", "orders", "--table", "shop.users")[0] == 0


def test_small_tables_go_side_by_side(shop, run, when):
    configure(shop, **PATTERN, parallel=2)
    both = threading.Barrier(2, timeout=60)
    when("tags", Committed, both.wait)
    when("users", Committed, both.wait)
    status, report = run("export", "orders", "--json")
    assert (status, by_table(report, "rows")) == (0, {"orders": 10, "tags": 2, "users": 1})


@pytest.mark.parametrize("parallel", [1, 2])
def test_a_run_that_is_stopped_tells_of_the_tables_that_had_ended(shop, run, when, parallel):
    configure(shop, **PATTERN, parallel=parallel, chunk=None)
    when("users", Committed, lambda: os.kill(os.getpid(), signal.SIGTERM))
    status, report = run("export", "orders", "--json")
    assert (status, report["reason"]) == (143, "stopped by SIGTERM")
    assert "exported" in by_table(report).values()
    assert run("export", "orders", "--resume")[0] == run("verify", "orders", "--source")[0] == 0


def test_a_held_table_is_waited_for_last(shop, run, when):
    run("export", "orders")
    shop.sql("ALTER TABLE orders DROP note")
    when("users", Committed, shop.accept)
    status, report = run("export", "orders", "--json")
    assert (status, set(by_table(report).values())) == (0, {"exported"})
    assert "note" not in rows("orders")[0]


def test_with_empty_state_each_destination_is_its_tables_baseline(shop, run):
    run("export", "orders")
    shutil.rmtree("state")
    shop.sql("ALTER TABLE orders DROP note")
    status, report = run("export", "orders", "--no-wait", "--json")
    assert (status, by_table(report)["orders"], rows("orders")[0]["note"]) == (1, "held", "n1")


def test_a_table_that_has_gone_is_reported_and_its_export_kept(shop, run):
    run("export", "orders")
    shop.sql("DROP TABLE tags")
    status, report = run("export", "orders", "--json")
    assert (status, by_table(report)["tags"], len(rows("tags"))) == (0, "gone", 2)
    next(Path("out/tags").glob("*.parquet")).unlink()
    status, report = run("verify", "orders", "--source", "--repair", "--json")
    assert (status, by_table(report)) == (1, {"orders": "ok", "users": "ok", "tags": "differs"})


def test_a_table_with_no_cursor_is_replaced_but_one_that_loses_it_is_held(shop, run):
    configure(shop, **PATTERN, cursor="seen", on_drift="warn")
    run("export", "orders")
    shop.sql("DELETE FROM orders WHERE id = 1; INSERT INTO tags VALUES ('b')")
    report = run("export", "orders", "--json")[1]
    assert by_table(report, "total_rows") == {"orders": 10, "tags": 3, "users": 1}
    assert by_table(report, "note")["tags"] == "replaced whole, as it has no seen"
    assert by_table(run("watermark", "orders", "--json")[1], "watermark")["orders"] == "10"

    shop.sql("ALTER TABLE orders DROP seen")
    status, report = run("export", "orders", "--json")
    assert (status, by_table(report)["orders"], len(rows("orders"))) == (1, "held", 10)
    assert run("export", "orders", "--table", "shop.orders", "--full-refresh")[0] == 0
    assert (run("export", "orders")[0], len(rows("orders"))) == (0, 9)


def test_a_merged_table_that_loses_its_key_is_held(shop, run):
    configure(shop, **PATTERN, cursor="seen", write="merge", on_drift="warn")
    run("export", "orders")
    shop.retype("INTEGER PRIMARY KEY", "INTEGER")
    shop.sql("DELETE FROM orders WHERE id = 1")
    status, report = run("export", "orders", "--json")
    assert (status, by_table(report)["orders"], len(rows("orders"))) == (1, "held", 10)


def test_a_snapshot_is_one_state_also_after_a_hold(shop, run, when):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    configure(shop, **PATTERN, snapshot=True)

    def sell(n):
        shop.sql(f"INSERT INTO users VALUES ({n}, 0); INSERT INTO orders (id) VALUES ({n})")

    when("orders", Committed, lambda: sell(11))
    assert by_table(run("export", "orders", "--json")[1], "rows")["users"] == 1
    shop.sql("ALTER TABLE orders DROP note")
    when("orders", Waiting, lambda: sell(12))
    when("users", Committed, shop.accept)
    status, report = run("export", "orders", "--timeout", "60", "--json")
    assert (status, len(rows("orders")), len(rows("users"))) == (0, 12, 3)
    assert "new snapshot" in report["warnings"][0]


def test_check_and_validate_know_the_tables_of_a_pattern(shop, run):
    assert run("validate", "--connect")[0] == 0 and not Path("out").exists()
    run("export", "orders")
    Path("drop.sql").write_text("ALTER TABLE users DROP seen")
    status, report = run("check", "--live", "drop.sql", "--source", "shop", "--json")
    assert status == 1 and '"orders"' in json.dumps(report)
    shop.sql("ALTER TABLE users DROP seen")
    next(Path("out/tags").glob("*.parquet")).unlink()
    status, report = run("validate", "--connect", "--json")
    checks = {check["subject"]: check for check in report["checks"]}
    assert (status, checks["source of orders"]["note"]) == (1, "3 tables")
    assert "is missing" in checks["directory of orders"]["note"]
    assert checks["shape for orders"]["findings"][0]["message"].startswith("shop.users: ")
    assert "a plan is of one table" in run("plan", "orders", "-o", "plan.json")[1]
