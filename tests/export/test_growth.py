import json
import sqlite3
from contextlib import closing

import pytest

from gatekeeper.export.progress import Committed, Warned
from gatekeeper.model.errors import Held
from tests.export.topic.exports import iceberg

BREAKING = {"policy": {"rules": {"values-grew": "breaking"}}}


def write(shop, key, note):
    with closing(sqlite3.connect(shop.home / "shop.db")) as database, database:
        database.execute("REPLACE INTO orders VALUES (?, 1, ?, ?)", (key, note, key))


def grown(shop, config=None, **options):
    events = []
    shop.export(config, on_progress=events.append, **options)
    return [e.finding.message for e in events if isinstance(e, Warned) and e.finding]


def test_the_manifest_has_the_bytes_of_each_longest_value(shop):
    shop.sql("ALTER TABLE orders ADD scan BLOB; ALTER TABLE orders ADD unused TEXT")
    shop.sql(
        "UPDATE orders SET scan = zeroblob(id * 7); UPDATE orders SET note = 'żółć' WHERE id=5"
    )
    shop.export(shop.config(parallel=2))
    assert json.loads((shop.out / "_manifest.json").read_text())["longest"] == {
        "note": 8,
        "scan": 70,
    }


@pytest.mark.parametrize(
    ("was", "now", "settings", "grew"),
    [
        (50, 100, {}, False),
        (50, 101, {}, True),
        (4, 32, {}, False),
        (4, 33, {}, True),
        (50, 400, {"growth_factor": 8}, False),
        (50, 400, {"sections": {"tables": {"shop.*": {"rules": {"values-grew": "off"}}}}}, False),
        (50, 400, {"sections": BREAKING, "on_drift": "warn"}, True),
    ],
)
def test_growth_past_the_factor_is_told_once(shop, was, now, settings, grew):
    config = shop.config(chunk=None, **settings)
    write(shop, 1, "x" * was)
    assert grown(shop, config) == []
    write(shop, 9, "x" * now)
    assert (
        grown(shop, config) == [f"the longest value of note grew from {was} to {now} bytes"] * grew
    )
    assert grown(shop, config) == []


@pytest.mark.parametrize("lake", [False, True])
def test_small_and_idle_runs_do_not_make_the_next_look_large(shop, lake):
    config = shop.config(cursor="seen", chunk=None, **(iceberg(shop.home) if lake else {}))
    for key, length in [(11, 200), (12, 1), (12, 1), (13, 300)]:
        write(shop, key, "x" * length)
        assert grown(shop, config) == []
    write(shop, 14, "x" * 601)
    assert grown(shop, config) == ["the longest value of note grew from 300 to 601 bytes"]


def test_an_added_column_is_measured_in_the_earlier_rows_too(shop):
    shop.export(config := shop.config(BREAKING, cursor="seen", chunk=None))
    shop.sql(
        "ALTER TABLE orders ADD memo TEXT; UPDATE orders SET memo = hex(zeroblob(id % 2 * 99))"
    )
    assert shop.export(config).longest["memo"] == 198
    shop.sql("INSERT INTO orders (id, seen, memo) VALUES (11, 11, hex(zeroblob(50)))")
    assert grown(shop, config) == []


def test_a_run_with_no_values_keeps_the_length_and_one_with_shorter_ones_does_not(shop):
    write(shop, 1, "x" * 200)
    shop.export()
    shop.sql("DELETE FROM orders")
    assert shop.export().longest == {"note": 200}
    write(shop, 1, "x" * 40)
    assert shop.export().longest == {"note": 40}


def test_a_length_outlasts_a_crash(shop):
    def crash(event):
        if isinstance(event, Committed):
            raise KeyboardInterrupt

    shop.export()
    write(shop, 1, "x" * 90)
    with pytest.raises(KeyboardInterrupt):
        shop.export(on_progress=crash)
    write(shop, 1, "its chunk is not read again")
    assert grown(shop, resume=True) == ["the longest value of note grew from 3 to 90 bytes"]


@pytest.mark.parametrize("mended", [False, True])
def test_a_breaking_growth_is_not_committed_until_it_is_allowed_or_mended(shop, mended):
    config = shop.config(BREAKING)
    shop.export(config)
    write(shop, 8, "x" * 90)
    for _ in range(2):
        with pytest.raises(Held, match="gatekeeper export orders --resume --allow-growth"):
            shop.export(config, resume=True, wait=True)
        assert shop.column("note")[7] == "n8"
    if mended:
        write(shop, 8, "short")
    shop.export(config, resume=True, allow_growth=not mended)
    assert shop.column("note")[7] == ("short" if mended else "x" * 90)
    assert grown(shop, config) == []
