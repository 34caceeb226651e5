"""`types` and `portable`, and the one conversion behind them."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.databases.texts import as_printed
from gatekeeper.databases.values import batch_of
from gatekeeper.export.progress import Warned
from gatekeeper.model.errors import InputError
from tests.export.shop import dataset
from tests.export.sinks.samples import SAMPLES, sample

NUMBERS = [
    *(pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.bool_()),
    *(pa.decimal128(4, 2), pa.decimal128(20, 0), pa.decimal128(38, 18), pa.decimal256(76, 40)),
]


def cast(values, to):
    return batch_of([values], pa.schema([("value", to)]))[0]


def told(shop, **export):
    events = []
    shop.export(shop.config(**export), on_progress=events.append)
    return [event.message for event in events if isinstance(event, Warned)]


_SOURCES = st.one_of(
    st.integers(-(2**63), 2**63 - 1).map(lambda n: pa.array([n])),
    st.floats(allow_nan=False, allow_infinity=False).map(lambda x: pa.array([x])),
    st.decimals(-(10**19), 10**19, places=18).map(lambda d: pa.array([d], pa.decimal128(38, 18))),
    st.decimals(-(10**4), 10**4, places=3).map(lambda d: pa.array([d], pa.decimal128(10, 3))),
    st.decimals(allow_nan=False, allow_infinity=False).map(lambda d: pa.array([f"{d:f}"])),
)


@given(_SOURCES)
def test_a_number_is_cast_to_an_equal_one_or_not_at_all(values):
    def meanings(array):
        """A float is also the number that it prints as."""
        printed = array.cast(pa.string()) if pa.types.is_floating(array.type) else array
        return {Fraction(each[0].as_py()) for each in (array, printed)}

    for target in NUMBERS:
        try:
            converted = cast(values, target)
        except InputError:
            continue
        converted.validate(full=True)
        assert meanings(converted) & meanings(values), target


@pytest.mark.parametrize(
    ("value", "target", "expected"),
    [
        (7, pa.decimal128(10, 2), Decimal("7.00")),
        (1, pa.bool_(), True),
        (Decimal("12.34"), pa.float64(), 12.34),
        (12.34, pa.decimal128(10, 2), Decimal("12.34")),
        (Decimal("5.00"), pa.int16(), 5),
        (float("inf"), pa.float32(), float("inf")),
        (datetime(2024, 2, 29), pa.date32(), date(2024, 2, 29)),
        ("-1:02:03.5", pa.duration("us"), -timedelta(hours=1, minutes=2, seconds=3.5)),
        (2, pa.bool_(), None),
        (0.1, pa.float32(), None),
        (12.345, pa.decimal128(10, 2), None),
        (Decimal("1.005"), pa.decimal128(10, 2), None),
        (2**53 + 1, pa.float64(), None),
        (str(2**53 + 1), pa.float64(), None),
        ("4e50", pa.decimal128(38, 18), None),
        (str(2**128 + 1), pa.decimal128(38, 0), None),
        (10**8, pa.decimal128(10, 2), None),
        (datetime(2024, 2, 29, 0, 0, 1), pa.date32(), None),
        (timedelta(hours=25), pa.time64("us"), None),
        ("00:00:00.0000001", pa.time64("us"), None),
        ("sixteen letters!", pa.uuid(), None),
    ],
)
def test_what_is_exact_is_cast_and_the_rest_is_refused(value, target, expected):
    if expected is not None:
        assert cast(pa.array([value, None]), target).to_pylist() == [expected, None]
        return
    with pytest.raises(InputError, match="'value' holds a value that does not fit"):
        cast(pa.array([value, None]), target)


@pytest.mark.parametrize("name", ["uid", "clock", "moment", "instant", "day", "fine", "u64", "doc"])
def test_a_values_text_is_what_duckdb_prints_and_converts_back(name):
    values = pa.table(sample([name]))
    with duckdb.connect() as database:
        printed = database.from_arrow(values).select(f"{name}::text").fetchall()
    (column,) = values[name].chunks
    assert [(text,) for text in cast(column, pa.string()).to_pylist()] == printed
    assert cast(cast(column, pa.string()), SAMPLES[name][0]) == column


def test_mysqls_own_text_for_times_is_spelled_as_ours_and_odd_values_stay():
    spelled = {
        "2024-02-29 10:00:00.000000": "2024-02-29 10:00:00+00",
        "2024-02-29 10:00:20.050": "2024-02-29 10:00:20.05+00",
        **{same: same for same in ("2024-02-29 10:00:00+00", "0000-00-00 00:00:00", "infinity")},
    }
    found = as_printed(pa.array(list(spelled)), pa.timestamp("us", "UTC"))
    assert found.to_pylist() == list(spelled.values())


def test_a_slice_of_lists_is_converted_without_the_rows_around_it():
    lists = pa.array([[1000], [1, None], None, [1000]]).slice(1, 2)
    assert cast(lists, pa.list_(pa.int8())).to_pylist() == [[1, None], None]


def test_types_casts_the_earlier_parts_too_when_it_is_switched_on(shop):
    shop.export(shop.config(cursor="id"))
    shop.add(11, 11)
    shop.export(shop.config(cursor="id", types={"total": "string", "seen": "decimal(6,2)"}))
    assert shop.column("total") == [f"{n}.25" for n in range(1, 12)]
    assert dataset(shop.out).schema.field("seen").type == pa.decimal128(6, 2)
    assert shop.column("seen") == list(range(1, 12))


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"seen": "timestamp(6)"}, "seen is int64 in shop.orders, and as timestamp"),
        ({"note": "bytes"}, "would mean something else"),
        ({"seen": "boolean"}, "'seen' holds a value that does not fit"),
        ({"total": "decimal(10,1)"}, "'total' holds a value that does not fit"),
        ({"totl": "string"}, "no column 'totl'.*the nearest is 'total'"),
    ],
)
def test_a_cast_that_would_alter_a_value_leaves_the_export_as_it_was(shop, types, message):
    before = shop.export()
    with pytest.raises(InputError, match=message):
        shop.export(shop.config(types=types))
    assert [file.name for file in sorted(shop.out.glob("part-*"))] == [p.file for p in before.parts]


def test_a_type_that_spark_cannot_open_is_warned_of_until_portable_is_on(shop):
    assert told(shop, cursor="id") == []
    shop.sql("ALTER TABLE orders ADD opens TIME DEFAULT '09:30:00'")
    shop.add(11, 20)
    (warning,) = told(shop, cursor="id", parallel=2)
    assert "Spark cannot open files with opens (time" in warning and "portable: true" in warning
    shop.add(21, 21)
    assert told(shop, cursor="id", portable=True) == []
    assert shop.column("opens") == ["09:30:00"] * 21
