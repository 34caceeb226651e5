from decimal import Decimal

import pytest

from gatekeeper.model.errors import Held, InputError
from tests.export.shop import dataset

ALL = list(range(1, 11))


def test_each_run_adds_only_the_rows_past_the_watermark(shop):
    config = shop.config(cursor="seen")
    shop.sql("UPDATE orders SET seen = NULL WHERE id = 4")
    first = shop.export(config)
    assert shop.export(config) == first
    shop.add(11, 14)
    second = shop.export(config)
    assert shop.column() == list(range(1, 15))
    assert second.parts[:4] == first.parts and second.watermark.values == (14, 14)


def test_a_later_row_that_ties_with_the_watermark_is_not_lost(shop):
    shop.export(shop.config(cursor="seen"))
    shop.sql("INSERT INTO orders (id, seen) VALUES (11, 10)")
    shop.export(shop.config(cursor="seen"))
    assert shop.column() == [*ALL, 11]


def test_the_watermark_stays_when_a_run_fails(shop):
    config = shop.config(cursor="seen")
    shop.export(config)
    shop.add(11, 20)
    shop.sql("UPDATE orders SET total = 'x' WHERE id = 20")
    with pytest.raises(InputError):
        shop.export(config)
    assert shop.column() == ALL
    shop.sql("UPDATE orders SET total = 1 WHERE id = 20")
    shop.export(config)
    assert shop.column() == list(range(1, 21))


def test_earlier_runs_are_rewritten_to_fit_and_keep_a_dropped_columns_values(shop):
    config = shop.config(cursor="seen", on_drift="continue")
    shop.export(config)
    shop.retype("DECIMAL(10,2)", "DECIMAL(12,4)")
    shop.sql(
        "DELETE FROM orders; ALTER TABLE orders DROP note; ALTER TABLE orders ADD zone TEXT;"
        "INSERT INTO orders VALUES (11, 0.1234, 11, 'eu')"
    )
    shop.export(config)
    assert dataset(shop.out).sort_by("id").to_pylist()[-2:] == [
        {"id": 10, "total": Decimal("10.25"), "note": "n10", "seen": 10, "zone": None},
        {"id": 11, "total": Decimal("0.1234"), "note": None, "seen": 11, "zone": "eu"},
    ]


def test_earlier_rows_that_cannot_take_the_new_type_hold_the_export_and_stay(shop):
    config = shop.config(cursor="seen", on_drift="continue")
    shop.export(config)
    shop.retype("DECIMAL(10,2)", "DATE")
    shop.sql("INSERT INTO orders (id, total, seen) VALUES (11, '2024-01-01', 11)")
    with pytest.raises(Held, match=r"(?s)total was decimal.*--full-refresh"):
        shop.export(config)
    assert shop.column() == ALL


@pytest.mark.parametrize("cursor", ["seen", "seen_at"])
def test_a_renamed_or_retyped_cursor_holds_until_a_full_refresh(shop, cursor):
    shop.export(shop.config(cursor="seen", on_drift="continue"))
    shop.retype("seen INT", "seen TEXT" if cursor == "seen" else "seen_at INT")
    config = shop.config(cursor=cursor, on_drift="continue")
    with pytest.raises(Held, match=r"the cursor 'seen'.*--full-refresh"):
        shop.export(config)
    shop.export(config, full_refresh=True)
    shop.export(config)
    assert shop.column() == ALL


def test_a_refresh_that_appends_needs_duplicates_to_be_accepted(shop):
    shop.export(shop.config(cursor="seen", refresh="append"))
    with pytest.raises(InputError, match="duplicates: accept"):
        shop.export(shop.config(cursor="seen", refresh="append"), full_refresh=True)
    shop.export(
        shop.config(cursor="seen", refresh="append", duplicates="accept"), full_refresh=True
    )
    assert shop.column() == sorted(ALL * 2)


def test_another_source_does_not_add_to_the_parts_but_another_chunk_size_does(shop):
    shop.export(shop.config(cursor="seen"))
    shop.add(11, 11)
    with pytest.raises(InputError, match="was edited"):
        shop.export(shop.config(cursor="seen", table=None, query="SELECT * FROM orders"))
    shop.export(shop.config(cursor="seen", chunk={"size": 50}))
    assert shop.column() == [*ALL, 11]
