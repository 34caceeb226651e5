import itertools
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from gatekeeper.databases.values import batch_of
from gatekeeper.export.evolution.widening import wider

EXTREMES = {
    pa.bool_(): [True, False],
    pa.int8(): [-128, 127],
    pa.int32(): [-(2**31), 2**31 - 1],
    pa.uint32(): [0, 2**32 - 1],
    pa.int64(): [-(2**63), 2**63 - 1],
    pa.uint64(): [0, 2**64 - 1],
    pa.float32(): [0.5, 2.0**100],
    pa.float64(): [0.1, 1e300],
    pa.decimal128(10, 2): [Decimal("-99999999.99"), Decimal("0.01")],
    pa.decimal128(38, 30): [Decimal("99999999." + "9" * 30), Decimal("1e-30")],
    pa.date32(): [date.min, date.max],
    pa.timestamp("us"): [datetime.min, datetime.max],
    pa.timestamp("us", "UTC"): [datetime(2026, 1, 1, tzinfo=UTC)],
    pa.string(): ["", "1"],
    pa.binary(): [b"", b"1"],
    pa.list_(pa.int32()): [[2**31 - 1, None]],
    pa.list_(pa.decimal128(10, 2)): [[Decimal("0.01")]],
}


@pytest.mark.parametrize("old", EXTREMES, ids=str)
def test_a_wider_type_gives_back_every_value_of_both(old):
    for new in EXTREMES:
        joined = wider(old, new)
        assert joined == wider(new, old)
        for of in (old, new) if joined else ():
            converted = batch_of([pa.array(EXTREMES[of], of)], pa.schema([("v", joined)]))
            assert converted["v"].to_pylist() == EXTREMES[of]


def test_exact_numbers_always_have_one_and_other_kinds_never():
    exact = [of for of in EXTREMES if pa.types.is_integer(of) or pa.types.is_decimal(of)]
    assert all(wider(*pair) for pair in itertools.combinations(exact, 2))
    apart = [pa.bool_(), pa.int64(), pa.float64(), pa.string(), pa.binary(), pa.date32()]
    apart += [pa.timestamp("us"), pa.timestamp("us", "UTC")]
    assert not any(wider(*pair) for pair in itertools.combinations(apart, 2))
