import datetime as dt
import io
from decimal import Decimal
from typing import Annotated, Any, Literal

import duckdb
import fastavro
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from gatekeeper.contracts.contract import Contract, ContractBroken, assert_conforms, conform
from gatekeeper.model.errors import InputError
from tests.policy.shapes import shape


class Line(TypedDict):
    sku: str
    sizes: list[int]


class Order(BaseModel):
    id: int
    total: Annotated[Decimal, Field(max_digits=10, decimal_places=2)]
    stage: Literal["new", "sent"]
    at: dt.datetime
    lines: list[Line]
    note: Annotated[str, Field(max_length=40)] | None = None


class Summary(TypedDict):
    id: int
    stage: str


ROW = {
    "id": 1,
    "total": Decimal("12345678.90"),
    "stage": "new",
    "at": dt.datetime(2024, 5, 1, tzinfo=dt.UTC),
    "lines": [{"sku": "a", "sizes": [1]}],
    "note": None,
}
FRAMES = {
    "arrow": pa.Table.from_pylist,
    "batch": pa.RecordBatch.from_pylist,
    "pandas": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "polars": lambda rows: pl.DataFrame(rows, schema_overrides={"total": pl.Decimal(10, 2)}),
    "lazy": lambda rows: FRAMES["polars"](rows).lazy(),
    "dataset": lambda rows: ds.dataset(pa.Table.from_pylist(rows)),
    "duckdb": lambda rows: duckdb.from_arrow(pa.Table.from_pylist(rows)),
}
each_library = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def paths(result):
    return [finding.column for finding in result.findings]


def test_types_are_proved_with_no_data():
    assert conform(Order, Summary)
    assert not conform(Order, Summary, "exact")
    assert paths(conform(Summary, Order)) == ["total", "stage", "at", "lines"]
    with pytest.raises(ContractBroken, match="total: the contract reads it"):
        assert_conforms(Summary, Order)
    with pytest.raises(InputError, match="use one of readable"):
        conform(Order, Order, "strict")


@pytest.mark.parametrize("match", ["readable", "exact"])
@pytest.mark.parametrize("source", ["timestamp(6)", "timestamptz(6)"])
def test_a_bare_datetime_takes_either_kind_of_timestamp(source, match):
    assert conform(shape(at=source), TypedDict("At", {"at": dt.datetime}), match)


@pytest.mark.parametrize("source", ["int8?", "list<record<a:date>>", "union<int8,string>"])
def test_any_takes_every_type(source):
    assert conform(shape(c=source), TypedDict("Loose", {"c": Any}))


def test_no_schema_is_derived_from_a_record_that_holds_itself():
    class Node(BaseModel):
        parent: "Node | None"

    assert conform(Node, Node, "exact")
    with pytest.raises(InputError, match="parent holds its own record"):
        Contract(Node).arrow()


def test_the_derived_avro_schema_carries_a_row():
    file = io.BytesIO()
    fastavro.writer(file, Contract(Order).avro(), [ROW])
    assert list(fastavro.reader(io.BytesIO(file.getvalue()))) == [ROW]


@pytest.mark.parametrize("match", ["readable", "exact", "ordered", "by-position"])
def test_the_derived_arrow_schema_carries_a_row_and_passes(match):
    contract = Contract(Order, match)
    table = pa.Table.from_pylist([ROW], contract.arrow())
    assert contract.require(table).to_pylist() == [ROW]


@each_library
def test_a_good_frame_passes_although_its_schema_allows_nulls(frame):
    assert paths(Contract(Order).check(frame([ROW]))) == []


@each_library
def test_nulls_are_looked_for_in_the_data(frame):
    bad = ROW | {"id": None, "lines": [{"sku": None, "sizes": [1, None]}]}
    found = paths(Contract(Order).check(frame([ROW, bad])))
    assert found == ["id", "lines[].sku", "lines[].sizes[]"]


@each_library
def test_a_frame_that_drifted_is_stopped_before_the_write(frame):
    drifted = {name: value for name, value in ROW.items() if name != "stage"} | {"id": "1"}
    with pytest.raises(ContractBroken) as raised:
        Contract(Order).require(frame([drifted]))
    assert paths(raised.value) == ["id", "stage"]


@pytest.mark.parametrize(
    ("library", "declares"), [("arrow", True), ("polars", False), ("duckdb", False)]
)
def test_a_strict_match_holds_a_frame_to_what_its_library_can_declare(library, declares):
    found = paths(Contract(Order, "exact").check(FRAMES[library]([ROW])))
    assert found == ["lines[].sizes[]", "lines[]"] * declares


def test_null_map_values_are_found_and_a_null_record_hides_its_fields():
    contract = Contract(shape(m="map<string,int64>", r="record<a:int64>?"))
    schema = pa.schema({"m": pa.map_(pa.string(), pa.int64()), "r": pa.struct({"a": pa.int64()})})
    for value, found in ((1, []), (None, ["m[]"])):
        table = pa.Table.from_pylist([{"m": {"k": value}, "r": None}], schema)
        assert paths(contract.check(table)) == found


@pytest.mark.parametrize("other", [[ROW], pl.Series([1]), pa.table({"id": [1]}).to_reader()])
def test_what_is_not_a_frame_or_can_be_read_only_once_is_refused(other):
    with pytest.raises(InputError, match=f"a {type(other).__name__} is not an Arrow table"):
        Contract(Order).check(other)
