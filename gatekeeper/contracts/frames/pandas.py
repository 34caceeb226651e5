"""Reads a pandas DataFrame, whose types are often guesses from the values."""

import contextlib
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gatekeeper.contracts.frames.arrow import BATCH_ROWS
from gatekeeper.contracts.frames.objects import ObjectData

_CONVERTED = {np.datetime64: pd.Timestamp, np.timedelta64: pd.Timedelta}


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
    # Arrow would keep a period as an integer, and has no type for some others.
    if kind not in ("O", "S") and not isinstance(column.dtype, pd.PeriodDtype):
        with contextlib.suppress(pa.ArrowException, TypeError):
            return pa.array(column, from_pandas=True)
    return list(column.tolist())


def _plain(value: Any) -> Any:
    if type(value) in (str, int, dict, list):
        return value
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else _plain(value[()])
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if convert := _CONVERTED.get(type(value)):
        return convert(value)
    return value.item() if isinstance(value, np.generic) else value
