"""Where a column's type says too little, its values decide."""

import datetime as dt
import enum
import random
import uuid
from decimal import Decimal
from typing import Annotated

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import Field, ValidationError, create_model

from gatekeeper import Contract
from gatekeeper.contracts.frames.arrow import BATCH_ROWS
from tests.contracts.values import TEXTS
from tests.policy.shapes import TYPES, shape

NOON = dt.datetime(2024, 5, 1, 12)
Stage = enum.Enum("Stage", {"A": "a"})
TEXT_COLUMNS = {
    "arrow": lambda values: pa.table({"c": values}),
    "view": lambda values: pa.table({"c": pa.array(values, pa.string_view())}),
    "runs": lambda values: pa.table({"c": pa.compute.run_end_encode(pa.array(values))}),
    "pandas": lambda values: pd.DataFrame({"c": values}),
    "objects": lambda values: objects(values),
    "categories": lambda values: pd.DataFrame({"c": pd.Categorical(values)}),
    "polars": lambda values: pl.DataFrame({"c": values}, {"c": pl.Categorical}),
    "lazy": lambda values: pl.LazyFrame({"c": values}),
    "duckdb": lambda values: duckdb.from_arrow(pa.table({"c": values})),
}


def objects(values):
    return pd.DataFrame({"c": pd.Series(values, dtype=object)})


def broken(type_, frame, match="readable"):
    return [finding.column for finding in Contract(shape(c=type_), match).check(frame).findings]


@pytest.mark.parametrize("frame", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_text_passes_only_if_it_spells_the_type(frame):
    for type_, (good, bad) in TEXTS.items():
        assert broken(f"{type_}?", frame([*good, None])) == [], type_
        for text in bad:
            assert broken(type_, frame([*good, text])) == ["c"], (type_, text)


@pytest.mark.parametrize("match", ["readable", "exact", "by-position"])
@pytest.mark.parametrize("frame", [TEXT_COLUMNS["arrow"], objects])
def test_a_banana_is_only_text_and_is_never_quoted(frame, match):
    results = {t: Contract(shape(c=t), match).check(frame(["banana"])) for t in TYPES}
    passed = {type_ for type_, result in results.items() if result}
    passed -= {"union<int32,string>"}
    assert passed == {"string", "string(40)", "string(80)", "xml", "opaque('point')"}
    assert "banana" not in str(results)


@pytest.mark.parametrize("match", ["readable", "exact"])
@pytest.mark.parametrize(
    ("values", "type_", "ok"),
    [
        ([1, None], "int64?", True),
        ([1.5, None], "int64?", False),
        ([2**53 - 1, 1 - 2**53, None], "int64?", True),
        ([2**53 + 1, None], "int64?", False),
        ([float("inf"), None], "int64?", False),
        ([255, None], "uint8?", True),
        ([-1, None], "uint64?", False),
        (np.array([2**24, None], "float32"), "int64?", False),
        (pd.Series([1, None]).astype("category"), "int64?", True),
        (pd.array([1, None], "Int64"), "int64?", True),
        (pd.array([1, None], "Float64"), "int64?", False),
        (pd.arrays.SparseArray([1, None]), "int64?", True),
        ([True, None], "boolean?", True),
        (pd.period_range("2024", periods=1), "int64", False),
        (np.array([1], ">i8"), "int64", True),
        ([Decimal("sNaN"), Decimal(1)], "decimal?", True),
        ([1j], "float64", False),
        ([0.1, None], "decimal?", False),
    ],
)
def test_pandas_integers_pass_as_floats_while_they_are_exact(values, type_, ok, match):
    assert broken(type_, pd.DataFrame({"c": values}), match) == ([] if ok else ["c"])


@pytest.mark.parametrize("frame", [pa.table, pl.DataFrame])
def test_a_library_with_nullable_integers_means_its_floats(frame):
    assert broken("int64?", frame({"c": [1.0, None]})) == ["c"]
    assert broken("float64", frame({"c": [float("nan")]})) == []


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("int64", [1, np.int8(2), 2**63 - 1, -(2**63), 3.0], [2**63, True, "1", 1.5, object()]),
        ("uint64", [0, 2**64 - 1], [-1, 2**64]),
        ("float64", [1.5, 2, np.float32(1)], [2**53 + 1, Decimal("0.1")]),
        ("boolean", [True, np.False_], [1, "true"]),
        ("decimal", [Decimal("1E+90"), 1, "1.5"], ["banana", Decimal("Infinity"), 0.1]),
        ("decimal(4,2)", [Decimal("99.9900"), Decimal("0E+9"), 99], [Decimal("0.001"), 100]),
        ("string(1)", ["é", np.str_("a")], [b"a", 1, "ab", "\ud800"]),
        ("bytes(2)", [b"ab", bytearray(b"a")], ["a", b"abc"]),
        ("uuid", [uuid.UUID(int=1), str(uuid.UUID(int=1))], [1]),
        ("enum('a','b')", [Stage.A, "b"], ["c"]),
        ("date", [NOON.date()], [NOON, "2024-05-01"]),
        ("timestamp(0)", [NOON, np.datetime64(NOON, "ns")], [NOON.replace(microsecond=1)]),
        ("timestamp(6)", [NOON], [NOON.replace(tzinfo=dt.UTC), NOON.date(), pd.Timestamp(1)]),
        ("timetz(6)", [dt.time(1, tzinfo=dt.UTC)], [dt.time(1)]),
        ("interval", [dt.timedelta(1), np.timedelta64(1, "ns")], [1]),
        ("json", [{"a": 1}, {"a": "b"}, [1], "{}"], ["{", b"{}"]),
        ("union<int64,uuid>", [1, str(uuid.UUID(int=1))], ["banana", 1.5]),
        ("list<int8>", [[1], (), np.array([1.0])], [[None], [300], "ab", ["a"]]),
        ("map<uuid,int8>", [{uuid.UUID(int=1): 1}, [(uuid.UUID(int=1), 1)], {}], [{"a": 1}]),
        ("record<a:decimal>", [{"a": "1", "b": object()}], [{"a": "banana"}, {"b": 1}, 1]),
    ],
)
def test_each_object_is_judged_by_its_own_type_and_value(type_, good, bad):
    assert broken(type_, objects(good)) == []
    for value in bad:
        assert broken(type_, objects([*good, value])), value


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s")])
def test_a_column_of_missing_values_has_every_type_and_needs_a_nullable_one(missing):
    for frame in (pd.DataFrame({"c": [missing]}), objects([missing])):
        for type_ in TYPES:
            assert (broken(f"{type_}?", frame), broken(type_, frame)) == ([], ["c"]), type_
            assert broken(type_, frame[:0]) == []
    assert broken("int64", pd.DataFrame({"c": [1, missing]})) == ["c"]


def test_an_empty_column_is_held_to_a_type_that_was_chosen():
    assert broken("string", pd.DataFrame({"c": [1]})[:0]) == ["c"]
    assert broken("string", pl.LazyFrame(schema={"c": pl.Int8})) == ["c"]


def test_a_category_that_no_row_has_is_no_value():
    for frame in (
        pd.DataFrame({"c": pd.Categorical(["a"], ["a", "z", 1])}),
        pl.DataFrame({"c": ["a"]}, {"c": pl.Enum(["a", "z"])}),
        duckdb.sql("SELECT 'a'::ENUM('a', 'z') AS c"),
    ):
        assert (broken("enum('a')", frame), broken("enum('z')", frame)) == ([], ["c"])


def test_a_column_that_the_contract_does_not_read_may_hold_anything():
    assert broken("int64", pd.DataFrame({"c": [1, 2], "d": [object(), "a"]})) == []


def test_types_that_arrow_lacks_keep_their_meaning():
    assert broken("uuid", pl.DataFrame({"c": pl.Series([uuid.uuid4()], dtype=pl.Object)})) == []
    assert broken("bytes", pl.LazyFrame({"c": pl.Series([object()], dtype=pl.Object)})) == ["c"]
    wide = pl.LazyFrame({"c": [1]}, {"c": pl.Int128})
    assert (broken("decimal", wide), broken("string", wide)) == ([], ["c"])
    zoned = duckdb.sql("SELECT '12:00:00+02'::TIMETZ AS c")
    assert (broken("timetz(6)", zoned), broken("time(6)", zoned)) == ([], ["c"])
    assert broken("decimal", duckdb.sql("SELECT 1::HUGEINT AS c")) == []


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("int24", 2**23 - 1, 2**23),
        ("year", 2024, -1),
        ("bits(9)", b"ab", b"abc"),
        ("timestamp(0)", NOON, NOON.replace(microsecond=1000)),
        ("time(4)", dt.time(microsecond=100), dt.time(microsecond=10)),
        ("decimal(2,-2)", Decimal(1200), Decimal(1230)),
        ("list<record<a:decimal>?>", [None, {"a": "1"}], [{"a": "banana"}]),
        ("map<enum('a'),uuid?>", {"a": None}, {"b": None}),
        ("map<string,decimal>", {"a": "1"}, {"a": "banana"}),
    ],
)
def test_the_derived_schema_does_not_vouch_for_what_it_cannot_say(type_, good, bad):
    table = pa.table({"c": [bad, good]}, Contract(shape(c=type_)).arrow())
    assert broken(type_, table.slice(1)) == []
    assert len(broken(type_, table)) == 1


def test_each_branch_of_an_arrow_union_is_read():
    def table(text):
        codes, offsets = pa.array([0, 1], pa.int8()), pa.array([0, 0], pa.int32())
        union = pa.UnionArray.from_dense(codes, offsets, [pa.array([1]), pa.array([text])])
        return pa.table({"c": union})

    assert broken("union<int64,decimal>", table("1.5"), "exact") == []
    assert broken("union<int64,decimal>", table("banana")) == ["c"]


@pytest.mark.parametrize("frame", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_a_bad_value_beyond_the_first_batch_is_found(frame):
    assert broken("decimal", frame(["1"] * BATCH_ROWS + ["banana"])) == ["c"]


@pytest.mark.parametrize("digits", [{"max_digits": 4}, {"decimal_places": 2}, {}])
def test_decimals_pass_when_pydantic_takes_them(digits):
    model = create_model("Row", c=(Annotated[Decimal, Field(**digits)], ...))
    rng = random.Random(1)
    for _ in range(200):
        text = "".join(rng.choices("00129.-", k=rng.randint(0, 7)))
        try:
            value = model(c=text).c
        except ValidationError:
            value = None
        assert Contract(model).check(pa.table({"c": [text]})).ok == (value is not None), text
        if text.isdigit():
            assert Contract(model).check(objects([Decimal(text)])).ok == (value is not None), text
