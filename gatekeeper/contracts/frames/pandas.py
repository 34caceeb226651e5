"""Reads a pandas DataFrame, whose types are often guesses from the values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gatekeeper.contracts.frames.arrow import BATCH_ROWS
from gatekeeper.contracts.frames.objects import ObjectData

_CONVERTED = {np.datetime64: pd.Timestamp, np.timedelta64: pd.Timedelta, np.ndarray: list}


def slices_of(frame: Any) -> Iterator[ObjectData]:
    inferred = {str(name) for name, dtype in frame.dtypes.items() if _numpy_kind(dtype) == "f"}
    for start in range(0, max(len(frame), 1), BATCH_ROWS):
        rows = frame.iloc[start : start + BATCH_ROWS]
        yield ObjectData(
            ((str(n), _values(column)) for n, column in rows.items()), inferred, _plain
        )


def _numpy_kind(dtype: Any) -> str | None:
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    return dtype.kind if isinstance(dtype, np.dtype) else None


def _values(column: Any) -> pa.Array | list[Any]:
    kind = _numpy_kind(column.dtype)
    # A column of nothing but NaN is called float, and one of NaT a timestamp with no zone.
    if kind in ("f", "M") and column.isna().all():
        return pa.nulls(len(column))
    if kind in ("O", "c", "S") or isinstance(column.dtype, pd.SparseDtype):
        return list(column.tolist())
    return pa.array(column, from_pandas=True)


def _plain(value: Any) -> Any:
    if type(value) in (str, int, dict, list):
        return value
    if pd.isna(value) is True or (isinstance(value, np.generic) and pd.isna(value)):
        return None
    if convert := _CONVERTED.get(type(value)):
        return convert(value)
    return value.item() if isinstance(value, np.generic) else value
