"""Rows that tie with the watermark, or commit behind it, are written once."""

from random import Random

import pytest

from gatekeeper.export.progress import Committed, Warned
from gatekeeper.model.errors import InputError
from tests.export.shop import dataset


def versions(shop):
    return sorted((row["id"], row["note"]) for row in dataset(shop.out).to_pylist())


def test_an_update_in_the_watermarks_own_tick_is_written_once(shop):
    shop.sql("UPDATE orders SET seen = 1")
    config = shop.config(cursor="seen")
    shop.export(config)
    shop.sql("UPDATE orders SET note = 'changed' WHERE id = 2")
    assert shop.export(config).rows == shop.export(config).rows == 11
    assert (2, "changed") in versions(shop)


@pytest.mark.parametrize(
    ("declared", "last", "late", "too_late", "lookback"),
    [
        ("INT", 100, 90, 89, 10),
        ("DECIMAL(10,2)", 100.5, 100.25, 100.2, 0.25),
        (
            "TIMESTAMP",
            "'2026-01-01 00:00:05'",
            "'2025-12-31 23:59:05'",
            "'2025-12-31 23:59:04'",
            60,
        ),
        ("TEXT", "'2026-01-01T00:00:05Z'", "'2025-12-31T23:59:05Z'", "'2025-12-31T23:59:04Z'", 60),
        ("DATE", "'2026-01-03'", "'2026-01-02'", "'2026-01-01'", 300),
    ],
)
def test_lookback_is_in_the_cursors_unit(shop, declared, last, late, too_late, lookback):
    shop.sql(f"ALTER TABLE orders ADD at {declared}; UPDATE orders SET at = {last}")
    config = shop.config(cursor="at", lookback=lookback)
    shop.export(config)
    shop.sql(f"INSERT INTO orders (id, at) VALUES (11, {late}), (12, {too_late})")
    shop.export(config)
    assert shop.column() == list(range(1, 12))


def test_sqlites_two_spellings_of_a_time_are_in_one_order(shop):
    shop.sql("ALTER TABLE orders ADD at DATETIME; UPDATE orders SET at = '2026-01-01T09:00:00Z'")
    shop.export(config := shop.config(cursor="at"))
    shop.sql("INSERT INTO orders (id, at) VALUES (11, '2026-01-01 11:00:00')")
    assert shop.export(config).rows == shop.export(config).rows == 11


@pytest.mark.parametrize(("year", "warnings"), [(2020, 0), (9999, 1)])
def test_a_watermark_in_the_future_is_warned_of(shop, year, warnings):
    shop.sql(f"ALTER TABLE orders ADD at DATE; UPDATE orders SET at = '{year}-01-01' WHERE id = 3")
    shop.export(shop.config(cursor="at"), on_progress=(events := []).append)
    assert sum(isinstance(e, Warned) and "future" in e.message for e in events) == warnings


def test_a_resumed_run_catches_up_with_a_row_that_has_left_its_plan(shop):
    def crash(event):
        if isinstance(event, Committed):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shop.export(config := shop.config(cursor="seen"), on_progress=crash)
    shop.sql("UPDATE orders SET seen = 50 WHERE id = 8")
    shop.export(config, resume=True, on_progress=(events := []).append)
    assert shop.column() == list(range(1, 11)) and events[-1].rows == 10


def test_lookback_is_refused_for_a_cursor_of_words(shop):
    with pytest.raises(InputError, match="`lookback` needs a cursor of numbers, dates or times"):
        shop.export(shop.config(cursor="note", lookback=5))


def test_a_lookback_that_is_added_later_finds_what_was_missed(shop):
    shop.export(shop.config(cursor="seen"))
    shop.sql("INSERT INTO orders (id, seen) VALUES (11, 5)")
    assert shop.export(shop.config(cursor="seen")).rows == 10
    shop.export(shop.config(cursor="seen", lookback=100))
    assert shop.column() == list(range(1, 12))


def test_equal_rows_of_a_table_with_no_key_are_counted(shop):
    shop.sql("DROP TABLE orders; CREATE TABLE orders (id INT, seen INT)")
    config = shop.config(cursor="seen", chunk=None)
    for count in (1, 2, 3):
        shop.sql("INSERT INTO orders VALUES (7, 1)")
        assert shop.export(config).rows == shop.export(config).rows == count


def test_parts_that_a_loader_took_away_are_not_written_again(shop):
    config = shop.config(cursor="seen", lookback=5)
    shop.export(config)
    for part in shop.out.glob("*.parquet"):
        part.unlink()
    shop.add(11, 11)
    assert shop.export(config).rows == 11


@pytest.mark.parametrize("seed", range(4))
def test_each_version_that_a_run_could_see_is_written_exactly_once(shop, seed):
    random, clock, expected = Random(seed), 10, set()
    config = shop.config(cursor="seen", lookback=3, on_drift="continue", chunk={"size": 8})
    notes = {n: f"n{n}" for n in range(1, 11)}
    for step in range(12):
        clock += random.choice([0, 0, 1, 5])
        for row in random.sample(range(1, 20), random.randrange(4)):
            notes[row], seen = f"s{step}", clock - random.randrange(4)
            shop.sql(f"REPLACE INTO orders (id, note, seen) VALUES ({row}, 's{step}', {seen})")
        if random.random() < 0.2:
            del notes[gone := random.choice(list(notes))]
            shop.sql(f"DELETE FROM orders WHERE id = {gone}")
        if random.random() < 0.3:
            shop.sql(f"ALTER TABLE orders ADD c{step} INT DEFAULT {step}")
        shop.export(config)
        expected |= notes.items()
        assert versions(shop) == sorted(expected)
