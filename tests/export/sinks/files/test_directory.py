import json
import subprocess
import sys
import time
import uuid

import fsspec
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import yaml

from gatekeeper.export.definition import Definition
from gatekeeper.export.progress import Committed
from gatekeeper.export.sinks.files.directory import Directory
from gatekeeper.model.errors import InputError, Refused
from tests.export.shop import Shop, dataset
from tests.export.sinks.destination import load_of, stage


@pytest.fixture
def bucket():
    name = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").mkdir(name)
    yield name
    fsspec.filesystem("memory").rm(name, recursive=True)


def files(directory, pattern="part-*"):
    """A file that is written again has another inode."""
    return {file.name: file.stat().st_ino for file in sorted(directory.glob(pattern))}


EARLIER = {
    "none": {},
    "replaced": {},
    "evolved": {"cursor": "seen"},
    "merged": {"cursor": "seen", "write": "merge"},
}


@pytest.mark.parametrize("earlier", EARLIER)
def test_kill_9_at_any_file_operation_and_resume_give_every_row_once(tmp_path, earlier):
    (tmp_path / "start").mkdir()
    shop = Shop(tmp_path / "start").fill(4)
    export = {"url": "sqlite:///shop.db", "to": "out", "chunk": {"size": 3}, **EARLIER[earlier]}
    settings = shop.settings({"state_dir": "state"}, **export)
    (shop.home / "gatekeeper.yaml").write_text(yaml.safe_dump(settings))
    if earlier != "none":
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(shop.home)
            shop.export(shop.config(**export))
    shop.add(5, 6)
    if earlier == "merged":
        shop.sql("UPDATE orders SET seen = 7 WHERE id = 2")
    else:
        shop.sql("ALTER TABLE orders ADD zone TEXT DEFAULT 'eu'")

    subprocess.run([sys.executable, "-m", "tests.export.kill_points", tmp_path], check=True)
    rounds = list(tmp_path.glob("*/killed"))
    assert len(rounds) > 10
    for killed in rounds:
        resumed = Shop(killed.parent)
        assert resumed.column() == [1, 2, 3, 4, 5, 6]
        if earlier == "merged":
            assert resumed.column("seen") == [1, 7, 3, 4, 5, 6]
        else:
            assert resumed.column("zone") == ["eu"] * 6
        if "cursor" in export:
            assert files(shop.out).keys() < files(resumed.out).keys()
        assert not list((resumed.out / "_staging").iterdir())
        seen = pyarrow.dataset.dataset(killed).to_table().to_pydict().get("id", [])
        assert len(seen) == len(set(seen))
        assert len({pq.read_schema(part) for part in killed.glob("part-*")}) <= 1
        if (killed / "_SUCCESS").exists():
            assert len(dataset(killed)) in (4, 6)


def test_an_added_column_renames_no_part_and_names_sort_in_the_order_of_writing(shop):
    config = shop.config(cursor="seen")
    shop.export(config)
    before = list(files(shop.out))
    shop.add(11, 14)
    shop.sql("ALTER TABLE orders ADD zone TEXT")
    shop.export(config)
    shop.add(15, 15)
    shop.export(config)
    assert list(files(shop.out))[:4] == before and "zone" in dataset(shop.out).column_names
    ids = [n for name in files(shop.out) for n in pq.read_table(shop.out / name)["id"].to_pylist()]
    assert ids == list(range(1, 16))


@pytest.mark.parametrize("format_", ["parquet", "csv", "avro"])
def test_a_merge_rewrites_only_the_parts_that_it_touches(shop, format_):
    config = shop.config(cursor="seen", write="merge", format=format_)
    shop.export(config)
    before = files(shop.out)
    shop.sql("UPDATE orders SET seen = 20 WHERE id IN (5, 10)")
    assert shop.export(config).rows == 10
    after, (first, touched, third, emptied) = files(shop.out), before
    assert (after[first], after[third]) == (before[first], before[third])
    assert after[touched] != before[touched] and emptied not in after


def test_a_merge_reads_no_row_of_a_parquet_part_that_its_keys_lie_outside(shop):
    config = shop.config(cursor="seen", write="merge")
    first = shop.out / shop.export(config).parts[0].file
    with first.open("r+b") as file:
        file.write(bytes(100))  # Its footer is whole, and its keys cannot be read.
    shop.sql("UPDATE orders SET seen = 20 WHERE id = 5")
    assert shop.export(config).rows == 10
    shop.sql("UPDATE orders SET seen = 21 WHERE id = 1")
    with pytest.raises(
        InputError, match=f"{first.name} fails its checksum.*verify orders --repair"
    ):
        shop.export(config)


def test_parts_that_a_loader_has_taken_stop_no_append_but_cannot_evolve(shop):
    config = shop.config(cursor="seen")
    for part in shop.export(config).parts:
        (shop.out / part.file).unlink()
    shop.add(11, 11)
    manifest = shop.export(config)
    assert (manifest.rows, list(files(shop.out))) == (11, [manifest.parts[-1].file])
    shop.add(12, 12)
    shop.sql("ALTER TABLE orders ADD zone TEXT")
    with pytest.raises(InputError, match="is missing, and must be rewritten"):
        shop.export(config)


def test_idle_runs_of_an_empty_table_keep_its_one_part(shop):
    shop.sql("DELETE FROM orders")
    first = shop.export(shop.config(cursor="seen"))
    assert shop.export(shop.config(cursor="seen")).parts == first.parts and len(first.parts) == 1


def test_damage_is_told_by_size_and_checksum_and_a_swap_keeps_what_it_displaces(shop):
    gone, cut, flipped, whole = parts = shop.export().parts
    (shop.out / gone.file).unlink()
    (shop.out / cut.file).write_bytes(b"cut")
    (shop.out / flipped.file).write_bytes(bytes(flipped.size))
    directory = Directory(Definition.of(shop.config(), "orders"))
    assert directory.damage() == [
        f"{gone.file} is missing",
        f"{cut.file} has 3 bytes, and was written with {cut.size}",
        f"{flipped.file} fails its checksum",
    ]
    with directory.writing(shop.home / "state"):
        (batch,) = directory.read_part(whole)
        new = stage(directory, load_of("append", batch.schema), [(1, None, "again", 1)])
        assert directory.swap(parts[:3], [new]).parts == (whole, new)
    assert directory.damage() == [] and shop.column() == [1, 10]
    assert (shop.out / "_displaced" / f"{cut.file}.kept").read_bytes() == b"cut"


@pytest.mark.parametrize("remote", [False, True])
def test_a_second_run_is_refused_while_the_first_is_writing(shop, bucket, remote):
    to = bucket if remote else str(shop.out)
    elsewhere = shop.config({"state_dir": str(shop.home / "elsewhere")}, to=to)
    refused = []

    def on_progress(event):
        for config in (shop.config(to=to), elsewhere):
            with pytest.raises(Refused, match="another run is writing") as raised:
                shop.export(config)
            refused.append(raised)

    assert shop.export(shop.config(to=to, chunk=None), on_progress=on_progress).rows == 10
    assert refused and shop.export(elsewhere).rows == 10


def test_a_store_that_is_not_local_gets_the_same_dataset(shop, bucket):
    config = shop.config(to=bucket, cursor="seen")
    shop.export(config)
    shop.add(11, 12)
    shop.sql("ALTER TABLE orders ADD zone TEXT")
    shop.export(config)
    store, root = fsspec.url_to_fs(bucket)
    table = pyarrow.dataset.dataset(root, filesystem=store).to_table()
    assert sorted(table["id"].to_pylist()) == list(range(1, 13)) and "zone" in table.column_names
    assert store.exists(f"{root}/_SUCCESS") and not store.exists(f"{root}/_lease")


def test_an_expired_lease_is_taken_and_a_run_that_lost_its_own_stops(shop, bucket):
    store = fsspec.filesystem("memory")

    def lease(until):
        record = {"version": 1, "holder": "elsewhere", "token": "theirs", "until": until}
        store.pipe_file(f"{bucket}/_lease", json.dumps(record).encode())

    def take_over(event):
        if isinstance(event, Committed):
            lease(time.time() + 60)

    lease(time.time() - 1)
    with pytest.raises(Refused, match="taken over"):
        shop.export(shop.config(to=bucket), on_progress=take_over)
    assert len(store.glob(f"{bucket}/*.parquet")) == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("theirs.parquet", "", "a directory of its own"),
        ("_manifest.json", "{", "is not a manifest"),
        (
            "_manifest.json",
            '{"export": "users", "table": "users", "format": "csv", "lineage": ""}',
            "belongs to the export 'users'",
        ),
    ],
)
def test_a_directory_that_is_not_ours_is_left_alone(shop, name, text, message):
    shop.out.mkdir()
    (shop.out / name).write_text(text)
    with pytest.raises(InputError, match=message):
        shop.export()
    assert [file.name for file in shop.out.iterdir()] == [name]


def test_an_unknown_kind_of_store_and_a_file_in_the_way_are_named(shop):
    with pytest.raises(InputError, match="Protocol not known: nosuch"):
        shop.export(shop.config(to="nosuch://bucket/orders"))
    with pytest.raises(InputError, match="cannot write to"):
        shop.export(shop.config(to=str(shop.home / "shop.db" / "out")))
