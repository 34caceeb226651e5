"""A 64-bit digest of each row, by which rows are compared without being kept."""

from array import array
from collections.abc import Sequence
from hashlib import blake2b

import pyarrow as pa
import pyarrow.compute as pc


def digests(batch: pa.RecordBatch, columns: Sequence[str]) -> "array[int]":
    """Equal for rows whose columns have equal types and values. NaN equals itself here."""
    pieces = [pa.repeat(b"", len(batch))]
    for name in columns:
        values = _spelled(batch[name])
        # With its length before it, no value can pass for two, or for a null.
        pieces += pc.binary_length(values).cast(pa.string()).cast(pa.binary()), values
    rows = pc.binary_join_element_wise(*pieces, b":", null_handling="replace")
    return array("q", b"".join(blake2b(row, digest_size=8).digest() for row in rows.to_pylist()))


def _spelled(values: pa.Array) -> pa.Array:
    of = values.type
    if isinstance(values, pa.ExtensionArray):
        return _spelled(values.storage)
    if pa.types.is_list(of):
        items = pa.RecordBatch.from_arrays([values.values], ["item"])
        each = pa.array(digests(items, ["item"]), pa.int64()).cast(pa.string())
        values = pc.binary_join(pa.ListArray.from_arrays(values.offsets, each), ",").take(
            pc.if_else(values.is_valid(), pa.arange(0, len(values)), None)
        )
    elif pa.types.is_temporal(of):
        values = values.view(pa.int32() if of.bit_width == 32 else pa.int64()).cast(pa.string())
    elif pa.types.is_floating(of):
        values = pc.add(values, pa.scalar(0.0, of)).cast(pa.string())  # MariaDB stores -0 as 0.
    elif not (pa.types.is_binary(of) or pa.types.is_fixed_size_binary(of)):
        values = values.cast(pa.string())
    return values.cast(pa.binary())
