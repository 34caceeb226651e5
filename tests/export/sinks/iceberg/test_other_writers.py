"""A table that others roll back, compact, expire, alter and write to, and runs that race."""

from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.table import snapshots
from pyiceberg.table.snapshots import Operation
from pyiceberg.typedef import Record
from pyiceberg.types import StringType

from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.manifest import TopicState
from gatekeeper.export.sinks.iceberg import sink as iceberg
from gatekeeper.model.errors import Held, InputError, OutcomeUnknown, Refused
from tests.export.sinks.destination import load_of, stage

ORDERS = pa.schema([("id", pa.int64()), ("note", pa.string())])
APPEND, MERGE = (load_of(write, Evolution(ORDERS, ORDERS)) for write in ("append", "merge"))
THEIRS = pa.table({"id": [99], "note": ["theirs"]})


@pytest.fixture
def shop(shop, lake):
    """Its export is incremental, and has run twice: for the ids up to 10, and then up to 12."""
    shop.lake = shop.config(**lake.settings, cursor="seen")
    shop.export(shop.lake)
    shop.first = lake.snapshot_id()
    shop.add(11, 12)
    shop.export(shop.lake)
    return shop


@pytest.fixture
def no_lease(monkeypatch):
    """As when a lease has run out on a machine that is stalled, and not dead."""
    monkeypatch.setattr(iceberg, "exclusive", lambda *_: nullcontext(lambda: None))


def exported(shop, lake, **options):
    events = []
    shop.export(shop.lake, on_progress=events.append, **options)
    return sorted(lake.frame()["id"]), " ".join(map(str, events))


def compact(lake):
    """pyiceberg has no compaction, so this is its overwrite, under the operation's name."""
    totals = snapshots.update_snapshot_summaries

    def as_replace(summary, previous_summary):
        return snapshots.Summary(
            Operation.REPLACE, **totals(summary, previous_summary).additional_properties
        )

    with lake.table() as table, pytest.MonkeyPatch.context() as patch:
        patch.setattr("pyiceberg.table.update.snapshot.update_snapshot_summaries", as_replace)
        table.overwrite(table.scan().to_arrow())


def expire(lake):
    with lake.table() as table:
        old = {each.snapshot_id for each in table.snapshots()} - {lake.snapshot_id()}
        table.maintenance.expire_snapshots().by_ids(list(old)).commit()


def roll_back(lake, snapshot_id):
    with lake.table() as table:
        table.manage_snapshots().rollback_to_snapshot(snapshot_id).commit()


def test_after_a_rollback_the_export_goes_on_from_that_snapshot(shop, lake):
    roll_back(lake, shop.first)
    compact(lake)
    shop.add(13, 13)
    ids, told = exported(shop, lake)
    assert ids == list(range(1, 14)) and f"rolled back to snapshot {shop.first}" in told
    ids, told = exported(shop, lake)
    assert ids == list(range(1, 14)) and "rolled back" not in told


def test_a_rollback_takes_a_topics_offsets_back_too(place, lake):
    first = place.run(APPEND, [(1, "a")], offsets={0: 1}, topic=TopicState(began={0: 0}))
    snapshot_id = lake.snapshot_id()
    place.run(APPEND, [(2, "b")], offsets={0: 2, 1: 1}, topic=TopicState(began={0: 0, 1: 0}))
    roll_back(lake, snapshot_id)
    with place.reading() as sink:
        assert sink.manifest == first


def test_a_rollback_past_a_change_of_columns_holds_until_a_refresh(shop, lake):
    shop.sql("ALTER TABLE orders ADD COLUMN zone TEXT DEFAULT 'z'")
    shop.export(shop.lake)
    roll_back(lake, shop.first)
    with pytest.raises(Held, match=r"(?s)rolled back.*--full-refresh"):
        shop.export(shop.lake)
    assert exported(shop, lake, full_refresh=True)[0] == list(range(1, 13))
    assert set(lake.frame()["zone"]) == {"z"}


@pytest.mark.parametrize("steps", [[compact], [expire], [compact, expire]])
def test_compaction_and_expiry_neither_lose_nor_double_rows(shop, lake, steps):
    for step in steps:
        step(lake)
    shop.add(13, 13)
    assert exported(shop, lake)[0] == list(range(1, 14))


def test_a_rollback_whose_history_is_gone_holds_until_someone_vouches(shop, place, lake):
    roll_back(lake, shop.first)
    compact(lake)
    expire(lake)
    now = lake.snapshot_id()
    with place.writing() as sink:
        sink.save(sink.manifest.but(plan=None))
    with pytest.raises(Held, match=f"gatekeeper.snapshot-id to {now}"):
        shop.export(shop.lake)
    with lake.table() as table, table.transaction() as change:
        change.set_properties({"gatekeeper.snapshot-id": str(now)})
    shop.add(13, 13)
    assert exported(shop, lake)[0] == [*range(1, 11), 13]


def test_rows_that_others_erased_stay_erased_and_the_operator_is_told(shop, lake):
    with lake.table() as table:
        table.delete("id = 2")
    shop.add(13, 13)
    ids, told = exported(shop, lake)
    assert ids == [1, *range(3, 14)] and "others have changed the rows" in told


def test_a_replace_never_overwrites_rows_that_others_added(place, lake):
    place.run(load_of("replace", ORDERS), [(1, "a")])
    with lake.table() as table:
        table.append(THEIRS)
    with pytest.raises(Held, match="rows that others have written"):
        place.run(load_of("replace", ORDERS), [(2, "b")])
    assert sorted(lake.frame()["id"]) == [1, 99]


def test_a_table_that_exists_is_taken_only_while_it_is_empty(place, lake):
    with lake.opened() as catalog:
        catalog.create_namespace("lake")
        catalog.create_table("lake.full", ORDERS).append(THEIRS)
        catalog.create_table("lake.wider", ORDERS.append(pa.field("extra", pa.bool_())))
        catalog.create_table("lake.orders", ORDERS, properties={"owner": "ana"})
    with (
        pytest.raises(InputError, match="rows that no export wrote"),
        place.writing(to="lake.full"),
    ):
        pass
    with pytest.raises(Held, match="extra"), place.writing(to="lake.wider") as sink:
        sink.require_fit(load_of("replace", ORDERS))
    place.run(load_of("replace", ORDERS), [(1, "a")])
    with lake.table() as table:
        assert (table.properties["owner"], lake.frame().rows()) == ("ana", [(1, "a")])


ALTERATIONS = {
    "nothing became zone string": lambda t: t.update_schema().add_column("zone", StringType()),
    "note string became remark string": lambda t: t.update_schema().rename_column("note", "remark"),
    "note string became nothing": lambda t: t.update_schema().delete_column("note"),
    "is partitioned": lambda t: t.update_spec().add_identity("note"),
}


@pytest.mark.parametrize("told", ALTERATIONS)
@pytest.mark.parametrize("during", [False, True], ids=["before", "during"])
def test_a_table_that_someone_altered_is_held(place, lake, told, during):
    place.run(load_of("merge", ORDERS), [(1, "a")])
    files = lake.files()
    with place.writing(write="merge") as sink:
        part = stage(sink, MERGE, [(1, "b")])
        with lake.table() as table:
            ALTERATIONS[told](table).commit()
        if during:
            with pytest.raises(Held, match=told):
                sink.commit(MERGE, [part], place.manifest())
    if not during:
        with pytest.raises(Held, match=told):
            place.run(MERGE, [(1, "b")])
    assert lake.files() == files


def test_files_from_when_it_was_partitioned_are_merged_like_any_other(place, lake):
    place.run(load_of("merge", ORDERS), [(1, "a"), (2, "a"), (3, "b")])
    with lake.table() as table:
        table.update_spec().add_identity("note").commit()
        compact(lake)
        table.refresh().update_spec().remove_field("note").commit()
    place.run(MERGE, [(1, "x")])
    assert sorted(lake.frame().rows()) == [(1, "x"), (2, "a"), (3, "b")]


def delete_by_position(lake, position):
    """pyiceberg writes no delete files, so this has it list one as it would a data file."""
    with lake.table() as table, pytest.MonkeyPatch.context() as patch:
        deleted = pa.table({"file_path": [min(lake.files())], "pos": [position]})
        pq.write_table(deleted, path := f"{table.location().removeprefix('file://')}/gone.parquet")
        file = DataFile.from_args(
            content=DataFileContent.POSITION_DELETES,
            file_path=f"file://{path}",
            file_format=FileFormat.PARQUET,
            partition=Record(),
            record_count=1,
            file_size_in_bytes=Path(path).stat().st_size,
        )
        file.spec_id = 0
        patch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
        with table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
            snapshot.append_data_file(file)


def test_delete_files_hold_a_merge_and_are_kept_by_an_append(place, lake):
    place.run(load_of("merge", ORDERS), [(1, "a"), (2, "erased")])
    delete_by_position(lake, 1)
    with pytest.raises(Held, match="delete files"):
        place.run(MERGE, [(1, "x")])
    place.run(APPEND, [(3, "c")])
    with lake.table() as table:
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 3]


def test_a_columns_comment_is_no_alteration_and_is_kept(place, lake):
    place.run(load_of("merge", ORDERS), [(1, "a")])
    with lake.table() as table:
        table.update_schema().update_column("note", doc="free text").commit()
    place.run(MERGE, [(1, "b")])
    with lake.table() as table:
        assert (table.schema().find_field("note").doc, lake.frame().rows()) == (
            "free text",
            [(1, "b")],
        )


@pytest.mark.usefixtures("no_lease")
@pytest.mark.parametrize("first_run", [True, False])
def test_of_two_runs_that_race_one_commits(place, lake, first_run):
    earlier = [] if first_run else [(1, "a")]
    if earlier:
        place.run(load_of("append", ORDERS), earlier)
    with place.writing(write="append") as stale:
        part = stage(stale, APPEND, [(2, "b")])
        place.run(APPEND, [(2, "b")])
        for step in lambda: stale.commit(APPEND, [part], place.manifest()), stale.sweep:
            with pytest.raises(Refused, match="another run"):
                step()
    assert sorted(lake.frame().rows()) == [*earlier, (2, "b")]


@pytest.mark.usefixtures("no_lease")
def test_a_run_whose_files_were_swept_cannot_commit_their_names(place, lake, monkeypatch):
    place.run(load_of("append", ORDERS), [(1, "a")])

    def sweep():
        with place.writing(write="append") as other:
            other.sweep()

    with place.writing(write="append") as stale:
        part = stage(stale, APPEND, [(2, "b")])
        just_before_the_commit(monkeypatch, sweep)
        with pytest.raises(Refused, match="another run"):
            stale.commit(APPEND, [part], place.manifest())
    assert lake.frame().rows() == [(1, "a")]


def just_before_the_commit(monkeypatch, action):
    commit = SqlCatalog.commit_table

    def once(*arguments):
        monkeypatch.setattr(SqlCatalog, "commit_table", commit)
        action()
        return commit(*arguments)

    monkeypatch.setattr(SqlCatalog, "commit_table", once)


def test_a_merge_that_a_compaction_overtakes_is_worked_out_again(place, lake, monkeypatch):
    place.run(load_of("merge", ORDERS), [(1, "a")], [(2, "b")])
    just_before_the_commit(monkeypatch, lambda: compact(lake))
    place.run(MERGE, [(1, "x")])
    assert sorted(lake.frame().rows()) == [(1, "x"), (2, "b")]


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_whose_answer_is_lost_is_looked_for(place, lake, monkeypatch, lands):
    place.run(load_of("append", ORDERS), [(1, "a")])
    commit = SqlCatalog.commit_table

    def unanswered(*arguments):
        if lands:
            commit(*arguments)
        raise ConnectionError

    monkeypatch.setattr(SqlCatalog, "commit_table", unanswered)
    with nullcontext() if lands else pytest.raises(OutcomeUnknown):
        place.run(APPEND, [(2, "b")], offsets={0: 5})
    with place.reading() as sink:
        assert (len(lake.frame()), sink.manifest.offsets) == ((2, {0: 5}) if lands else (1, {}))


def test_a_new_table_leaves_alone_the_files_of_one_that_was_renamed_away(place, lake):
    place.run(load_of("append", ORDERS), [(1, "a")])
    with lake.opened() as catalog:
        catalog.rename_table("lake.orders", "lake.kept")
    place.run(load_of("append", ORDERS), [(2, "b")])
    lake.name = "lake.kept"
    assert lake.frame().rows() == [(1, "a")]
