from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gatekeeper.export.progress import Committed, Discarded, Resumed, Waiting
from gatekeeper.export.run import apply_plan, plan_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held, InputError
from tests.export.shop import TABLE, accept, dataset

ALL = list(range(1, 11))
DROP = "ALTER TABLE orders DROP COLUMN note"


class Crash(Exception):
    pass


def after(chunks, action):
    """A progress callback that acts once, when that many chunks are committed."""
    pending = [action]

    def on_progress(event):
        if isinstance(event, Committed) and event.done == chunks and pending:
            pending.pop()()

    return on_progress


def crash(shop, config=None):
    def fail():
        raise Crash

    with pytest.raises(Crash):
        shop.export(config, on_progress=after(2, fail))


def apply(shop, plan, config=None):
    config = config or shop.config()
    with Gate(config, "orders") as gate:
        return apply_plan(config, plan, gate, wait=False)


def test_each_part_is_listed_with_its_rows_and_the_admitted_fingerprint(shop):
    manifest = shop.export()
    assert shop.column() == ALL
    assert [part.rows for part in manifest.parts] == [3, 3, 3, 1]
    with Gate(shop.config()) as gate:
        assert {part.fingerprint for part in manifest.parts} == set(gate.verdict(TABLE).admitted)


@pytest.mark.parametrize("parallel", [1, 3])
def test_a_breaking_change_between_chunks_commits_nothing_in_the_new_shape(shop, parallel):
    shop.sql("PRAGMA journal_mode = WAL")
    shop.add(11, 40)
    config = shop.config(parallel=parallel)
    with pytest.raises(Held, match="note"):
        shop.export(config, on_progress=after(2, lambda: shop.sql(DROP)))
    assert all("note" in pq.read_schema(file).names for file in shop.out.rglob("*.parquet*"))
    assert not (shop.out / "_SUCCESS").exists()

    shop.accept(config)
    shop.export(config, resume=True)
    assert shop.column() == list(range(1, 41))
    assert "note" not in dataset(shop.out).column_names


def test_a_waiting_export_holds_no_lock_and_goes_on_when_the_change_is_reverted(shop):
    events = []
    change = after(2, lambda: shop.sql("ALTER TABLE orders RENAME note TO remark"))

    def on_progress(event):
        events.append(event)
        change(event)
        if isinstance(event, Waiting):
            shop.sql("ALTER TABLE orders RENAME remark TO note")  # It fails at once if locked.

    shop.export(wait=True, on_progress=on_progress)
    kinds = [type(event) for event in events]
    assert kinds[3:5] == [Waiting, Resumed]
    assert kinds.count(Committed) == 4 and Discarded not in kinds
    assert shop.column() == ALL


def test_an_accepted_change_of_type_redoes_the_earlier_parts(shop):
    change = after(2, lambda: shop.retype("DECIMAL(10,2)", "DECIMAL(12,4)"))
    with Gate(shop.config()) as operator:

        def on_progress(event):
            change(event)
            if isinstance(event, Waiting):
                accept(operator, TABLE)

        shop.export(wait=True, on_progress=on_progress)
    assert dataset(shop.out).schema.field("total").type == pa.decimal128(12, 4)
    assert shop.column("total") == [Decimal(f"{n}.25") for n in ALL]


def test_a_column_added_midway_has_its_default_in_every_row(shop):
    add = "ALTER TABLE orders ADD COLUMN zone TEXT DEFAULT 'eu'"
    shop.export(on_progress=after(2, lambda: shop.sql(add)))
    assert shop.column("zone") == ["eu"] * 10


def test_a_contract_prunes_the_read_so_that_other_columns_change_nothing(shop):
    contract = {"table": TABLE, "columns": {"id": "int64", "total": "decimal(10,2)"}}
    events, change = [], after(2, lambda: shop.sql(f"{DROP}; ALTER TABLE orders ADD zone TEXT"))
    shop.export(
        shop.config({"consumers": {"orders": contract}}),
        on_progress=lambda event: (events.append(type(event)), change(event)),
    )
    assert dataset(shop.out).column_names == ["id", "total"]
    assert events.count(Committed) == 4


def test_chunks_are_cut_again_when_their_column_is_retyped(shop):
    config = shop.config(chunk={"column": "seen", "size": 3}, on_drift="continue")
    shop.export(config, on_progress=after(1, lambda: shop.retype("seen INT", "seen TEXT")))
    assert shop.column() == ALL


@pytest.mark.parametrize("on_drift", ["warn", "continue"])
def test_drift_holds_nothing_where_the_export_says_so(shop, on_drift):
    shop.export(shop.config(on_drift=on_drift))
    shop.sql(DROP)
    shop.export(shop.config(on_drift=on_drift))
    assert dataset(shop.out).column_names == ["id", "total", "seen"]


def test_changing_the_mode_never_shows_drift(shop):
    for chunk in (None, {"size": 4}, {"column": "note", "size": 2}, {"by": "keyset", "size": 5}):
        shop.export(shop.config(chunk=chunk))
        assert shop.column() == ALL
    with Gate(shop.config()) as gate:
        assert gate.verdict(TABLE).revision == 1


def test_drift_between_a_crash_and_its_resume_holds_before_any_chunk(shop):
    crash(shop)
    before = set(shop.out.glob("*.parquet"))
    shop.sql(DROP)
    with pytest.raises(Held):
        shop.export(resume=True)
    assert set(shop.out.glob("*.parquet")) == before


def test_a_dropped_chunk_column_is_drift_and_an_unknown_one_is_a_mistake(shop):
    with pytest.raises(InputError, match="no column 'nope'"):
        shop.export(shop.config(chunk={"column": "nope"}))
    shop.sql(DROP)
    with pytest.raises(Held, match="note"):
        shop.export(shop.config(chunk={"column": "note"}))


def test_a_failed_probe_is_an_error(shop):
    with pytest.raises(InputError, match="no table 'orders'"):
        shop.export(on_progress=after(1, lambda: shop.sql("DROP TABLE orders")))
    assert not (shop.out / "_SUCCESS").exists()


def test_resume_keeps_intact_parts_and_reads_damaged_ones_again(shop):
    crash(shop)
    kept, damaged = sorted(shop.out.glob("*.parquet"))
    damaged.write_bytes(b"cut short")
    shop.export(resume=True)
    assert shop.column() == ALL
    assert kept.exists() and not damaged.exists()


def test_an_edited_export_does_not_resume_and_a_plain_run_says_what_it_drops(shop):
    crash(shop)
    edited, events = shop.config(chunk={"size": 5}), []
    with pytest.raises(InputError, match="was edited"):
        shop.export(edited, resume=True)
    shop.export(edited, on_progress=events.append)
    assert Discarded(2, "an unfinished run was not resumed") in events
    assert shop.column() == ALL


def test_a_finished_export_stays_whole_until_the_next_one_replaces_it(shop):
    shop.export()
    shop.add(11, 12)
    crash(shop)
    assert shop.column() == ALL
    shop.export(resume=True)
    assert shop.column() == [*ALL, 11, 12]


def test_an_empty_table_gives_a_dataset_and_skips_the_drift_check(shop):
    shop.sql("DELETE FROM orders")
    shop.export()
    assert (dataset(shop.out).column_names, shop.column()) == (["id", "total", "note", "seen"], [])
    with Gate(shop.config()) as gate:
        assert gate.verdict(TABLE) is None


def test_a_held_table_that_is_empty_does_not_replace_good_rows(shop):
    shop.export()
    shop.sql(DROP)
    for _ in range(2):
        with pytest.raises(Held):
            shop.export()
        shop.sql("DELETE FROM orders")
    assert shop.column() == ALL


def test_a_query_is_judged_under_the_exports_name(shop):
    query = "SELECT id, total FROM orders WHERE id > 4 -- the recent ones"
    config = shop.config(table=None, query=query, chunk={"column": "id", "size": 4})
    shop.export(config)
    assert shop.column() == ALL[4:]
    shop.retype("DECIMAL(10,2)", "TEXT")
    with pytest.raises(Held, match=r"^orders is paused: total"):
        shop.export(config)


def test_a_plan_covers_rows_that_were_written_after_it(shop):
    plan = plan_export(shop.config(), "orders")
    assert plan.chunks == 4 and not shop.out.exists()
    shop.add(-1, 0)
    shop.add(11, 20)
    apply(shop, plan)
    assert shop.column() == list(range(-1, 21))


def test_a_plan_is_checked_for_drift_and_for_edits_when_it_is_applied(shop):
    shop.export()
    plan = plan_export(shop.config(), "orders")
    with pytest.raises(InputError, match="edited after this plan"):
        apply(shop, plan, shop.config(format="csv"))
    shop.sql(DROP)
    with pytest.raises(Held, match="note"):
        apply(shop, plan)


def test_an_incremental_plan_cannot_be_applied_twice(shop):
    config = shop.config(cursor="seen")
    shop.export(config)
    shop.add(11, 12)
    plan = plan_export(config, "orders")
    apply(shop, plan, config)
    with pytest.raises(InputError, match="has run since"):
        apply(shop, plan, config)
    assert shop.column() == [*ALL, 11, 12]


def test_a_value_that_does_not_fit_its_column_is_refused_without_being_shown(shop):
    shop.sql("UPDATE orders SET total = 'hunter2' WHERE id = 5")
    with pytest.raises(InputError, match=r"'total' holds a value that does not fit") as raised:
        shop.export()
    assert "hunter2" not in str(raised.value)
