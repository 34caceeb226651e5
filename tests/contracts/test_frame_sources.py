"""Lazy frames and files: what is read of them, and how files that disagree are told apart."""

import datetime as dt

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from gatekeeper import Contract, InputError
from tests.policy.shapes import shape

ORDERS = Contract(shape(id="int64", total="decimal?"))
SOURCES = {
    "directory": lambda folder: folder,
    "glob": lambda folder: f"{folder}/**/*.parquet",
    "dataset": ds.dataset,
    "filtered": lambda folder: ds.dataset(folder).filter(ds.scalar(True)),
}
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def paths(contract, frame):
    return [finding.column for finding in contract.check(frame).findings]


@each_source
@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ({"id": pa.array([2], pa.int32()), "total": [None]}, []),
        ({"id": [2, None], "total": ["1", "2"]}, ["id"]),
        ({"id": ["2"], "total": ["1"]}, ["id"]),
        ({"total": ["1"]}, ["id"]),
        ({"id": [2, 3], "total": ["1", "banana"]}, ["total"]),
    ],
)
def test_a_later_file_is_checked_as_the_first_is(tmp_path, source, statistics, columns, found):
    write(tmp_path / "a.parquet", {"id": [1], "total": ["1.5"]})
    write(tmp_path / "z/b.parquet", columns, write_statistics=statistics, row_group_size=1)
    (tmp_path / "_manifest.json").write_text("{}")
    assert paths(ORDERS, source(tmp_path)) == found


def test_a_finding_names_the_first_file_that_has_it(tmp_path):
    for name, id_ in {"a": 1, "b[1]": "x", "c": "y"}.items():
        write(tmp_path / f"{name}.parquet", {"id": [id_], "total": ["1"]})
    (finding,) = ORDERS.check(tmp_path).findings
    assert finding.message.endswith(f"(in {tmp_path}/b[1].parquet and 1 more)")
    assert paths(ORDERS, tmp_path / "b[1].parquet") == ["id"]
    assert ORDERS.require(tmp_path / "a.parquet") == tmp_path / "a.parquet"


@pytest.mark.parametrize("source", [str, ds.dataset])
def test_the_footer_answers_for_types_and_nulls(tmp_path, source):
    file = write(tmp_path / "a.parquet", {"id": [1, 2], "total": ["1", None]})
    content = file.read_bytes()
    pages = len(content) - pq.read_metadata(file).serialized_size - 8
    file.write_bytes(b"PAR1".ljust(pages, b"\xff") + content[pages:])
    assert paths(Contract(shape(id="int64", total="string")), source(file)) == ["total"]
    with pytest.raises(InputError, match=r"a\.parquet cannot be read"):
        ORDERS.check(source(file))


def test_an_empty_list_or_null_record_is_not_taken_for_a_null_inside(tmp_path):
    file = write(tmp_path / "a.parquet", {"l": [[], [1]], "r": [None, {"a": 1}], "r.a": [1, None]})
    contract = Contract(shape(l="list<int64>", r="record<a:int64>?", **{"r.a": "int64"}))
    assert paths(contract, file) == ["r.a"]


@pytest.mark.parametrize("writer", ["duckdb", "polars"])
def test_partition_folders_are_columns(tmp_path, writer):
    def written(name, day):
        frame = pl.DataFrame({"id": [1, 2], "day": [dt.date(2024, 5, 1), day]})
        if writer == "polars":
            frame.write_parquet(tmp_path / name, partition_by="day")
        else:
            duckdb.from_arrow(frame.to_arrow()).to_parquet(
                str(tmp_path / name), partition_by=["day"]
            )
        return tmp_path / name

    contract = Contract(shape(id="int64", day="date"))
    keys = ds.partitioning(pa.schema({"day": pa.date32()}), flavor="hive")
    for folder, found in (written("a", dt.date.max), []), (written("b", None), ["day"]):
        assert paths(contract, folder) == found
        assert paths(contract, folder / "*/*.parquet") == found
        assert paths(contract, ds.dataset(folder, partitioning=keys)) == found
    assert paths(Contract(shape(day="int64")), tmp_path / "a") == ["day"]


def test_a_dataset_of_csv_has_the_types_that_it_was_given(tmp_path):
    (tmp_path / "a.csv").write_text("id,total\n1,1.5\n,2\n")
    schema = pa.schema({"id": pa.int64(), "total": pa.string()})
    assert paths(ORDERS, ds.dataset(tmp_path, schema, "csv")) == ["id"]


def test_nothing_to_check_is_an_error_and_not_a_pass(tmp_path):
    for path in (tmp_path, tmp_path / "*.parquet", tmp_path / "no/such.parquet"):
        with pytest.raises(InputError, match="no file is there"):
            ORDERS.check(path)
    (tmp_path / "notes.txt").write_text("not Parquet")
    with pytest.raises(InputError, match=r"notes\.txt, as Parquet, cannot be read"):
        ORDERS.check(tmp_path)


@pytest.mark.parametrize("library", ["polars", "duckdb"])
def test_a_query_is_run_only_for_the_columns_that_its_schema_leaves_open(library):
    rows = pa.table({"id": [1], "n": ["secret"]})
    query = {
        "polars": pl.LazyFrame(rows).with_columns(pl.col("n").cast(pl.Int64)),
        "duckdb": duckdb.from_arrow(rows).project("id, n::BIGINT AS n"),
    }[library]
    assert Contract(shape(id="int64", n="int64"), "exact").require(query) is query
    assert paths(Contract(shape(id="int64", n="string?")), query) == ["n"]
    with pytest.raises(InputError, match="cannot be read") as raised:
        Contract(shape(n="int64")).check(query)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("frame", [pl.LazyFrame, duckdb.from_arrow])
@pytest.mark.parametrize("name", ["^a.*$", 'a", b', "a.b"])
def test_a_columns_name_is_never_read_as_an_expression(frame, name):
    rows = frame(pa.table({"a": [1, 2], name: [1, None]}))
    assert paths(Contract(shape(a="int64", **{name: "int64"})), rows) == [name]
