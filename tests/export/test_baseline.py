"""Good rows are not replaced when the state is new, or when the source has emptied."""

import json
from shutil import rmtree

import pytest

from gatekeeper.export.progress import Warned
from gatekeeper.model.errors import Held

ALL = list(range(1, 11))


def as_first_released(shop):
    path = shop.out / "_manifest.json"
    later = ("provenance", "plan", "notes", "write")
    manifest = {k: v for k, v in json.loads(path.read_text()).items() if k not in later}
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(("change", "held"), [("DROP note", True), ("ADD zone TEXT", False)])
def test_with_new_state_the_destination_is_the_baseline(shop, released, change, held):
    shop.export()
    if released:
        as_first_released(shop)
    rmtree(shop.home / "state")
    shop.sql(f"ALTER TABLE orders {change}")
    if held:
        with pytest.raises(Held, match="note"):
            shop.export()
        assert shop.column("note")[0] == "n1"
        shop.accept()
    shop.export()
    assert shop.column() == ALL


def test_a_baseline_that_another_export_gave_the_state_does_not_hide_a_change(shop):
    shop.export()
    rmtree(shop.home / "state")
    shop.sql("ALTER TABLE orders DROP note")
    shop.export(shop.config(to=str(shop.home / "other")))
    with pytest.raises(Held, match=r"no record of that: note"):
        shop.export()
    assert shop.column("note")[0] == "n1"
    assert shop.export(shop.config(on_drift="warn")) and shop.export()


@pytest.mark.parametrize("cursor", [None, "seen"])
def test_a_table_that_is_made_again_empty_in_another_shape_is_held(shop, cursor):
    shop.export(config := shop.config(cursor=cursor))
    shop.sql("DROP TABLE orders; CREATE TABLE orders (id INTEGER PRIMARY KEY, seen INT)")
    with pytest.raises(Held, match="total"):
        shop.export(config)
    assert shop.column() == ALL


@pytest.mark.parametrize("left", [0, 7])
def test_max_shrink_holds_a_run_that_loses_more(shop, left):
    shop.export(config := shop.config(max_shrink=0.2))
    shop.sql(f"DELETE FROM orders WHERE id > {left}")
    with pytest.raises(Held, match=rf"has {left} rows, to replace the 10 .*--allow-shrink"):
        shop.export(config)
    assert shop.column() == ALL
    assert shop.export(config, allow_shrink=True).rows == left


def test_max_shrink_lets_a_run_lose_just_that_much(shop):
    shop.export(config := shop.config(max_shrink=0.2))
    shop.sql("DELETE FROM orders WHERE id > 8")
    assert shop.export(config).rows == 8


@pytest.mark.parametrize("where", ["export", "policy"])
@pytest.mark.parametrize(("mode", "count"), [("warn", 1), ("continue", 0)])
def test_on_drift_warn_names_the_finding(shop, where, mode, count):
    given = {"on_drift": mode}
    config = shop.config(**given) if where == "export" else shop.config({"policy": given})
    shop.export(config)
    shop.sql("ALTER TABLE orders DROP note")
    shop.export(config, on_progress=(events := []).append)
    assert len([e for e in events if isinstance(e, Warned) and "note" in e.message]) == count


def test_a_wait_ends_at_its_timeout(shop):
    shop.export()
    shop.sql("ALTER TABLE orders DROP note")
    with pytest.raises(Held, match="--resume"):
        shop.export(wait=True, timeout=0.1)
