from uuid import UUID

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.export.digests import digests

TEXT = st.none() | st.text("1:,", max_size=2)
ROW = st.tuples(
    TEXT,
    TEXT,
    st.none() | st.lists(TEXT, max_size=2).map(tuple),
    st.sampled_from([None, UUID(int=0).bytes, UUID(int=1).bytes]),
)
TYPES = pa.string(), pa.string(), pa.list_(pa.string()), pa.uuid()


@settings(derandomize=True, deadline=None)
@given(st.lists(ROW, min_size=2, max_size=40))
def test_rows_have_one_digest_if_and_only_if_they_are_equal(rows):
    columns = [pa.array(c, of) for c, of in zip(zip(*rows, strict=True), TYPES, strict=True)]
    batch = pa.RecordBatch.from_arrays(columns, list("abcd"))
    found = digests(batch, "abcd")
    assert len(set(found)) == len(set(rows)) == len(set(zip(found, rows, strict=True)))
    assert digests(batch.slice(1), "abcd") == found[1:]


def test_the_two_zeros_are_one_value_and_so_is_nan():
    values = pa.record_batch({"v": [0.0, -0.0, float("nan"), -float("nan"), None]})
    zero, negative, nan, other, null = digests(values, "v")
    assert zero == negative and nan == other and len({zero, nan, null}) == 3
