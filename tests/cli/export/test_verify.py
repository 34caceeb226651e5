"""`verify`: what it finds in files, and what `--repair` does about it."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cli.export.commands import configure, files
from tests.export.shop import dataset
from tests.export.sinks.iceberg.destinations import Lake


def parts():
    return sorted(Path("out").glob("*.parquet"))


def exported():
    return sorted((row["id"], row["note"]) for row in dataset(Path("out")).to_pylist())


def in_source():
    with closing(sqlite3.connect("shop.db")) as database:
        return sorted(database.execute("SELECT id, note FROM orders"))


def test_an_export_that_never_ran_is_not_sound_and_nothing_is_made(shop, run):
    status, text = run("verify", "orders", "--source", "--repair")
    assert (status, "no finished export" in text, Path("out").exists()) == (1, True, False)


@pytest.mark.parametrize("format_", ["parquet", "avro", "csv"])
def test_missing_and_damaged_parts_are_found_and_only_they_are_read_again(shop, run, format_):
    configure(shop, format=format_)
    run("export", "orders")
    assert run("verify", "orders", "--source", "--json")[1]["compared_rows"] == 10
    first, second, *rest = sorted(Path("out").glob("part-*"))
    first.unlink()
    second.write_bytes(damaged := second.read_bytes()[::-1])
    before = files()
    status, report = run("verify", "orders", "--json")
    assert (status, len(report["differences"]), files()) == (1, 2, before)
    assert run("validate", "--connect")[0] == 1

    assert run("verify", "orders", "--repair")[0] == run("verify", "orders", "--source")[0] == 0
    assert all(part.read_bytes() == before[part] for part in rest)
    assert damaged in files().values()


def test_each_chunk_that_differs_from_the_source_is_named_and_read_again(shop, run):
    run("export", "orders")
    untouched = parts()[2]
    shop.sql("UPDATE orders SET note = 'x' WHERE id = 2; DELETE FROM orders WHERE id IN (5, 10)")
    assert run("verify", "orders")[0] == 0
    status, report = run("verify", "orders", "--source", "--json")
    found = [(c["chunk"], c["rows"], c["missing"], c["surplus"]) for c in report["chunks"]]
    assert (status, found) == (1, [(0, 3, 1, 1), (1, 2, 0, 1), (3, 0, 0, 1)])
    assert run("verify", "orders", "--source", "--repair")[0] == 0
    assert exported() == in_source() and untouched.exists()


def test_a_repair_goes_through_the_gate_and_heeds_max_shrink(shop, run):
    configure(shop, max_shrink=0.5)
    run("export", "orders")
    before = exported()
    shop.sql("DELETE FROM orders WHERE id > 1")
    assert "max_shrink" in run("verify", "orders", "--source", "--repair", "--json")[1]["reason"]
    shop.add(2, 10)
    shop.sql("ALTER TABLE orders DROP seen")
    status, report = run("verify", "orders", "--source", "--repair", "--json")
    assert (status, report["outcome"], exported()) == (1, "held", before)
    shop.accept()
    assert run("verify", "orders", "--source", "--repair")[0] == 0
    assert "seen" not in dataset(shop.out).column_names


@pytest.mark.parametrize("write", ["append", "merge"])
def test_what_the_source_has_changed_since_is_no_damage(shop, run, write):
    configure(shop, cursor="seen", write=write, lookback=2)
    run("export", "orders")
    shop.sql(
        "DELETE FROM orders WHERE id = 1; UPDATE orders SET seen = 20, note = 'x' WHERE id = 2;"
        "UPDATE orders SET note = 'tie' WHERE id = 10; INSERT INTO orders VALUES (11, 1, 'late', 9)"
    )
    before = files()
    assert (run("verify", "orders", "--source", "--repair")[0], files()) == (0, before)
    assert run("export", "orders", "--json")[1]["rows"] == 3

    shop.sql("UPDATE orders SET note = 'unseen' WHERE id = 4")
    assert run("verify", "orders", "--source")[0] == 1
    assert run("verify", "orders", "--source", "--repair")[0] == 0
    assert {*in_source(), (1, "n1")} <= set(exported())
    assert ((4, "n4") in exported()) == (write == "append")


@pytest.mark.parametrize("write", ["append", "merge"])
def test_a_repair_says_which_rows_are_lost_for_good(shop, run, write):
    configure(shop, cursor="seen", write=write)
    run("export", "orders")
    parts()[0].unlink()
    shop.sql("DELETE FROM orders WHERE id = 2; UPDATE orders SET note = 'unseen' WHERE id = 5")
    status, report = run("verify", "orders", "--repair", "--json")
    assert (status, report["reason"].startswith("1 row of part-000000")) == (1, True)
    assert set(in_source()) <= set(exported())
    assert run("verify", "orders", "--source")[0] == 0


def test_a_part_is_mended_in_its_own_columns_so_that_a_run_can_add_one(shop, run):
    configure(shop, cursor="seen")
    run("export", "orders")
    parts()[1].unlink()
    shop.sql("ALTER TABLE orders ADD vip INT DEFAULT 7")
    assert run("verify", "orders", "--repair")[0] == 0
    assert {len(pq.read_schema(part)) for part in parts()} == {4}
    assert (run("export", "orders")[0], shop.column("vip")) == (0, [7] * 10)


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("write", ["append", "merge"])
def test_a_repair_does_not_end_a_hold_for_rewritten_values(shop, run, write, lost):
    configure(shop, cursor="seen", write=write, on_drift="warn")
    run("export", "orders")
    for part in parts()[1 : 1 + lost]:
        part.unlink()
    shop.retype("DECIMAL(10,2)", "DECIMAL(12,2)")
    shop.sql("DELETE FROM orders WHERE id = 1; UPDATE orders SET total = total * 100")
    before = files()
    status, text = run("verify", "orders", "--source", "--repair")
    assert (status, "--set-aside total" in text, files()) == (1, True, before)
    assert run("export", "orders")[0] != 0


def test_a_part_is_mended_before_a_run_widens_its_column(shop, run):
    configure(shop, cursor="seen", on_drift="warn")
    run("export", "orders")
    parts()[1].unlink()
    shop.retype("DECIMAL(10,2)", "DECIMAL(12,2)")
    assert run("verify", "orders", "--repair")[0] == run("export", "orders")[0] == 0
    assert exported() == in_source()


def test_a_part_that_the_manifest_does_not_list_is_found_and_set_aside(shop, run):
    run("export", "orders")
    backup = parts()[0].read_bytes()
    Path("out/part-000009-0123abcd.parquet").write_bytes(backup)
    status, text = run("verify", "orders")
    assert status == 1 and "part-000009-0123abcd.parquet is not in the manifest" in text
    assert run("verify", "orders", "--repair")[0] == 0
    assert (exported(), list(files("out/_displaced").values())) == (in_source(), [backup])


@pytest.mark.parametrize("seed", range(4))
def test_a_repair_and_the_next_run_give_each_row_exactly_once(shop, run, seed):
    """The table has no key, rows that are alike, and many that tie with the watermark."""
    dice = random.Random(seed)
    shop.sql("DROP TABLE orders; CREATE TABLE orders (id INT, note TEXT, seen INT)")
    configure(shop, cursor="seen", chunk={"column": "id", "size": 2}, lookback=seed % 2)

    def write(day):
        rows = (f"({dice.randrange(5)}, 'n', {day + dice.randrange(2)})" for _ in range(8))
        shop.sql(f"INSERT INTO orders VALUES {', '.join(rows)}")

    write(0)
    for day in (1, 2):
        run("export", "orders")
        write(day)
        dice.choice(parts()).unlink()
        assert run("verify", "orders", "--source", "--repair")[0] == 0
    run("export", "orders")
    assert exported() == in_source()


@pytest.mark.parametrize("settings", [{}, {"cursor": "seen", "write": "merge"}, {"cursor": "seen"}])
def test_an_iceberg_table_is_compared_and_repaired(shop, run, settings):
    lake = Lake.local(shop.home)
    configure(shop, **lake.settings, **settings)
    assert "the table lake.orders holds 10" in run("export", "orders")[1]
    assert run("verify", "orders", "--source")[0] == run("validate", "--connect")[0] == 0
    shop.sql("UPDATE orders SET note = 'x' WHERE id = 2; DELETE FROM orders WHERE id = 5")
    assert run("verify", "orders", "--source")[0] == 1
    assert run("verify", "orders", "--source", "--repair")[0] == 0
    rows = lake.frame()
    kept = [(5, "n5"), *[(2, "n2")] * ("write" not in settings)] if settings else []
    assert sorted(rows.select("id", "note").rows()) == sorted(in_source() + kept)

    lake.lose()
    assert run("verify", "orders")[0] == 1
    assert run("verify", "orders", "--repair")[0] == (1 if settings else 0)
