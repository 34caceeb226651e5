"""What a change of columns does to a table's field ids, files and history."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Evolution
from tests.export.sinks.destination import load_of, tuples


def schema(**types):
    return pa.schema({"id": pa.int64(), **types}.items())


def ids(lake):
    with lake.table() as table:
        return {field.name: field.field_id for field in table.schema().fields}


# The type and the value before, the type after, and the value that another engine then reads.
IN_PLACE = {
    "small to int": (pa.int16(), -5, pa.int32(), -5),
    "int to long": (pa.int32(), -(2**31), pa.int64(), -(2**31)),
    "float to double": (pa.float32(), 0.5, pa.float64(), 0.5),
    "more digits": (pa.decimal128(6, 2), Decimal("-1.25"), pa.decimal128(30, 2), Decimal("-1.25")),
    "unsigned to decimal": (pa.uint64(), 2**64 - 1, pa.decimal128(25, 0), Decimal(2**64 - 1)),
    "list elements": (pa.list_(pa.int32()), [1, None], pa.list_(pa.int64()), [1, None]),
}
REWRITTEN = {
    "scale": (pa.decimal128(10, 2), Decimal("12.34"), pa.decimal128(12, 4), Decimal("12.34")),
    "int to decimal": (pa.int32(), 7, pa.decimal128(12, 2), Decimal(7)),
    "int to double": (pa.int32(), 7, pa.float64(), 7.0),
    "past 38 digits": (pa.decimal128(38, 1), Decimal("1.5"), pa.decimal256(50, 1), "1.5"),
    "scale of text": (pa.decimal256(50, 1), Decimal("1.5"), pa.decimal256(52, 3), "1.500"),
}


@pytest.mark.parametrize("change", IN_PLACE | REWRITTEN)
def test_only_a_change_that_iceberg_forbids_rewrites_files(place, lake, change):
    was, value, now, read = (IN_PLACE | REWRITTEN)[change]
    place.run(load_of("append", schema(v=was)), [(1, value)])
    files, numbers, first, old = lake.files(), ids(lake), lake.snapshot_id(), lake.frame()

    place.run(load_of("append", Evolution(schema(v=was), schema(v=now))), [(2, None)])

    assert lake.frame().sort("id").rows() == [(1, read), (2, None)]
    assert (files < lake.files()) == (ids(lake) == numbers) == (change in IN_PLACE)
    assert lake.frame(first).equals(old) and lake.frame(first).schema == old.schema
    with lake.table() as table:
        assert len(table.snapshots()) == 2
        assert table.scan(row_filter="id = 1").to_arrow()["v"].to_pylist() == [read]


def test_a_swap_of_names_and_an_added_column_touch_no_file(place, lake):
    before = schema(a=pa.string(), b=pa.int32())
    after = schema(b=pa.string(), a=pa.int32(), c=pa.bool_())
    place.run(load_of("merge", before), [(1, "x", 5)])
    files = lake.files()
    place.run(load_of("merge", Evolution(before, after, {"a": "b", "b": "a"})))
    assert lake.frame().to_dicts() == [{"id": 1, "b": "x", "a": 5, "c": None}]
    assert (lake.files(), ids(lake)) == (files, {"id": 1, "b": 2, "a": 3, "c": 4})


def test_a_column_that_takes_the_name_of_another_does_not_show_its_values(place, lake):
    before, after = schema(a=pa.string()), schema(a__1=pa.string(), a=pa.string())
    place.run(load_of("append", before), [(1, "old")])
    place.run(load_of("append", Evolution(before, after, {"a": "a__1"})), [(2, None, "new")])
    assert lake.frame().sort("id").rows() == [(1, "old", None), (2, None, "new")]
    for file in lake.files():
        assert all(b"PARQUET:field_id" in field.metadata for field in pq.read_schema(file))


def test_a_replace_in_another_scale_leaves_the_old_snapshot_readable(place, lake):
    place.run(load_of("replace", schema(v=pa.decimal128(10, 2))), [(1, Decimal("12.34"))])
    first = lake.snapshot_id()
    place.run(load_of("replace", schema(v=pa.decimal128(12, 4))), [(1, Decimal("56.7891"))])
    assert lake.frame().rows() == [(1, Decimal("56.7891"))]
    assert lake.frame(first).rows() == [(1, Decimal("12.34"))]
    assert ids(lake) == {"id": 1, "v": 3}


def test_a_key_that_widens_or_is_rescaled_still_finds_its_rows(place, lake):
    types = [
        pa.int32(),
        pa.int64(),
        pa.decimal128(22, 2),
        pa.decimal256(50, 2),
        pa.decimal256(60, 4),
    ]
    schemas = [pa.schema([("id", of), ("turn", pa.int32())]) for of in types]
    place.run(load_of("merge", schemas[0]), [(-1, 0), (2, 0)])
    for turn in range(1, len(types)):
        place.run(load_of("merge", Evolution(schemas[turn - 1], schemas[turn])), [(-1, turn)])
        assert sorted(lake.frame()["turn"]) == [0, turn]


def test_what_iceberg_lacks_is_stored_exactly(place, lake):
    day = 86_400_000_000
    columns = {
        "id": (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
        "midnight": (pa.array([day]).view(pa.time64("us")), "24:00:00"),
        "span": (pa.array([-35 * day + 500_000], pa.duration("us")), "-839:59:59.5"),
        "doc": (pa.array(['{"a": 1.10}']).cast(pa.json_()), '{"a": 1.10}'),
        "vast": (pa.array([Decimal("9" * 60 + ".5")], pa.decimal256(65, 1)), "9" * 60 + ".5"),
    }
    batch = pa.record_batch({name: values for name, (values, _) in columns.items()})
    place.run(load_of("merge", batch.schema), batch)
    assert lake.frame().to_dicts() == [{name: read for name, (_, read) in columns.items()}]
    with place.reading() as sink:
        assert list(sink.read()) == [batch]


def test_odd_names_stay_names(place, lake, tmp_path):
    lake.name = ("lake", "../a#b")
    names = ["id", "a.b", "a", "with space", "ü\"'"]
    rows = [(1, 2, 3, 4, 5)]
    odd = pa.schema([(name, pa.int64()) for name in names])
    settings = place.export(to="lake.{table}", relation=["../a#b"]).settings
    place.export = lambda **_: Definition("orders", settings, "shop.../a#b", None, member=True)
    place.run(load_of("merge", odd, ("a.b",)), rows)
    place.run(load_of("merge", Evolution(odd, odd), ("a.b",)), rows)
    assert (lake.frame().columns, lake.frame().rows()) == (names, rows)
    assert len(list((tmp_path / "warehouse").glob("*/*/metadata"))) == 1
    with place.reading() as sink:
        assert tuples(sink.read()) == rows
