"""Which files a run reads, writes and leaves."""

import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gatekeeper.databases.iceberg import rest
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.sinks.iceberg import sink as iceberg
from gatekeeper.model.errors import InputError, Unavailable
from tests.export.sinks.destination import load_of, stage

ORDERS = pa.schema([("id", pa.int64()), ("note", pa.string())])
MERGE = load_of("merge", Evolution(ORDERS, ORDERS))


def on_disk(home):
    return {f"file://{path}" for path in home.rglob("*.parquet")}


def of_any_snapshot(lake):
    with lake.table() as table:
        scans = (table.scan(snapshot_id=each.snapshot_id) for each in table.snapshots())
        return {task.file.file_path for scan in scans for task in scan.plan_files()}


@pytest.mark.parametrize("spell", [int, "a-prefix-of-over-sixteen-characters-{:03}".format])
def test_a_merge_opens_only_the_files_that_may_hold_its_keys(place, lake, spell):
    schema = pa.schema([("id", pa.array([spell(0)]).type), ("note", pa.string())])
    chunks = [[(spell(n), "old") for n in range(at, at + 10)] for at in (0, 10, 20)]
    place.run(load_of("merge", schema), *chunks)
    between = Path(sorted(lake.files())[1].removeprefix("file://"))
    kept = between.read_bytes()
    between.write_bytes(b"not to be opened")
    place.run(load_of("merge", Evolution(schema, schema)), [(spell(3), "new"), (spell(25), "new")])
    between.write_bytes(kept)
    expected = [(spell(n), "new" if n in (3, 25) else "old") for n in range(30)]
    assert sorted(lake.frame().rows()) == expected
    with lake.table() as table:
        assert len(list(table.scan(row_filter=f"id = {spell(29)!r}").plan_files())) == 1


def test_uuids_have_only_bounds_that_hold_in_javas_order_too(place, lake):
    schema = pa.schema([("id", pa.uuid())])
    chunks = [[(bytes([n] * 16),) for n in pair] for pair in ((1, 5), (100, 200), (250, 254))]
    place.run(load_of("merge", schema), *chunks)
    with lake.table() as table:
        files = sorted((task.file for task in table.scan().plan_files()), key=lambda f: f.file_path)
    assert [1 in file.lower_bounds for file in files] == [True, False, True]
    for file, ((low,), (high,)) in zip(files[::2], chunks[::2], strict=True):
        for order in bytes, partial(struct.unpack, ">qq"):
            assert order(file.lower_bounds[1]) <= order(low) < order(high)
            assert order(high) <= order(file.upper_bounds[1])
    assert not pq.read_metadata(files[1].file_path).row_group(0).column(0).is_stats_set
    place.run(load_of("merge", Evolution(schema, schema)), [chunks[1][1], chunks[2][0]])
    assert len(lake.frame()) == 6 and files[0].file_path in lake.files()


def test_one_large_chunk_is_cut_into_files_that_a_merge_can_afford(place, lake, monkeypatch):
    monkeypatch.setattr(iceberg, "_FILE_ROWS", 4)
    batches = [pa.record_batch([[n, n + 1], ["a", "b"]], ORDERS) for n in range(0, 10, 2)]
    with place.writing(write="merge", chunk={"size": 1}) as sink:
        part = sink.stage(load_of("merge", ORDERS), 0, "", batches)
        assert part.rows == 10 and sink.intact(part)
        sink.commit(load_of("merge", ORDERS), [part], place.manifest())
    assert (len(lake.files()), sorted(lake.frame()["id"])) == (3, list(range(10)))


def test_many_small_merges_leave_few_files_and_no_orphans(place, lake, tmp_path):
    draw, expected = random.Random(1), {}
    for turn in range(24):
        rows = [(key, str(turn)) for key in draw.choices(range(100), k=4)]
        place.run(MERGE, rows)
        expected |= dict(rows)
    assert sorted(lake.frame().rows()) == sorted(expected.items())
    assert on_disk(tmp_path) == of_any_snapshot(lake)
    with lake.table() as table:
        snapshot = table.current_snapshot()
        assert len(lake.files()) <= 17 and len(snapshot.manifests(table.io)) <= 17
        assert snapshot.summary["total-records"] == str(len(expected))
    assert len(list(tmp_path.rglob("*.metadata.json"))) == 21


def test_a_run_of_many_chunks_is_one_snapshot_and_an_idle_one_writes_nothing(shop, lake):
    config = shop.config(**lake.settings, cursor="seen", write="merge")
    shop.export(config)
    with lake.table() as table:
        assert (len(table.snapshots()), len(table.metadata.metadata_log)) == (1, 1)
        shop.export(config)
        assert table.metadata_location == table.refresh().metadata_location


@pytest.mark.parametrize("resume", [True, False])
def test_the_run_after_an_unfinished_one_leaves_none_of_its_files_astray(shop, lake, resume):
    def stop(event):
        if getattr(event, "part", None) and event.part.chunk == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shop.export(shop.config(**lake.settings), on_progress=stop)
    staged = on_disk(shop.home)
    assert len(staged) == 2 and lake.frame().is_empty()
    shop.export(shop.config(**lake.settings), resume=resume)
    assert sorted(lake.frame()["id"]) == list(range(1, 11))
    assert on_disk(shop.home) == lake.files() and (staged < lake.files()) == resume


def test_a_changed_byte_is_damage(place, lake):
    place.run(load_of("append", ORDERS), [(n, f"note {n}") for n in range(1000)])
    file = Path(min(lake.files()).removeprefix("file://"))
    content = bytearray(file.read_bytes())
    content[200] ^= 1
    file.write_bytes(content)
    with place.reading() as sink:
        assert [file.name in line for line in sink.damage()] == [True]


def test_a_look_makes_neither_the_catalog_nor_the_warehouse(place, tmp_path):
    with place.reading() as sink:
        sink.require_writable()
        sink.require_fit(MERGE)
    assert list(tmp_path.iterdir()) == []


def test_exports_that_start_together_share_a_new_catalog_and_namespace(place, lake):
    def run(name):
        with place.writing(to=f"lake.sales.{name}") as sink:
            sink.commit(MERGE, [stage(sink, MERGE, [(1, name)])], place.manifest())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, "abcd"))
    for name in "abcd":
        lake.name = f"lake.sales.{name}"
        assert lake.frame().rows() == [(1, name)]


def test_a_table_needs_a_namespace(place):
    with pytest.raises(InputError, match=r"namespace\.table"), place.reading(to="orders"):
        pass


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_catalog_that_stalls_is_given_up(place, monkeypatch):
    monkeypatch.setattr(rest, "SILENT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        catalog = {"uri": f"http://127.0.0.1:{silent.getsockname()[1]}", "token": "hunter2"}
        with pytest.raises(Unavailable, match="did not answer") as raised:
            place.reading(catalog=catalog).__enter__()
    assert "hunter2" not in str(raised.value)
