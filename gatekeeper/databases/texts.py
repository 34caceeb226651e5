"""Columns of values as text, and back, where Arrow's own casts lack a type or would alter it.

Whatever cannot be converted raises `ValueError`, as Arrow does.
"""

from collections.abc import Callable
from decimal import Context, Decimal, Inexact, InvalidOperation
from itertools import pairwise
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

_CLOCK = r"^(?P<sign>-?)(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d{1,6}0*)?)$"
_OFFSET = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_SAFE_DIGITS = 38
_HOUR = 3_600_000_000


def is_clock(of: pa.DataType) -> bool:
    """A time of day, or a span of time."""
    return bool(pa.types.is_time(of) or pa.types.is_duration(of))


def microseconds(clocks: pa.Array) -> pa.Array:
    in_microseconds = pa.time64("us") if pa.types.is_time(clocks.type) else pa.duration("us")
    return clocks.cast(in_microseconds).view(pa.int64())


def printed(values: pa.Array) -> pa.Array:
    """Times and numbers as PostgreSQL prints them, bytes in hexadecimal, and lists as JSON."""
    of = values.type
    if of == pa.uuid():
        digits = printed(values.storage)
        groups = (pc.utf8_slice_codeunits(digits, *at) for at in pairwise((0, 8, 12, 16, 20, 32)))
        return pc.binary_join_element_wise(*groups, "-")
    if isinstance(values, pa.ExtensionArray):
        return printed(values.storage)
    if pa.types.is_binary(of) or pa.types.is_fixed_size_binary(of):
        return each(values, bytes.hex, pa.string())
    if pa.types.is_list(of):
        if is_clock(of.value_type):
            values = with_elements(values, _without_empty_fraction)
        return each(values, lambda items: to_json(items, bytes_mode="hex"), pa.string())
    if is_clock(of):
        return _trimmed(clock_text(values))
    if pa.types.is_timestamp(of):
        text = _trimmed(arrow_text(values.cast(pa.timestamp("us"))))
        return pc.binary_join_element_wise(text, "+00", "") if of.tz else text
    text = arrow_text(values)
    if pa.types.is_decimal(of) and pc.match_substring(text, "E").true_count:
        return each(values, "{:f}".format, pa.string())
    return text


def as_printed(text: pa.Array, of: pa.DataType) -> pa.Array:
    """A database's own text for times of this type, spelled as `printed` spells them.

    MySQL pads a fraction with zeros, and shows no offset. `infinity` and the like stay as they are.
    """
    text = pc.replace_substring_regex(text, r"(:\d\d)(?:(\.\d*[1-9])0*|\.0+)$", r"\1\2")
    if pa.types.is_timestamp(of) and of.tz:
        return pc.replace_substring_regex(text, r"^([1-9][\d-]+ [\d:.]+)$", r"\1+00")
    return text


def arrow_text(values: pa.Array) -> pa.Array:
    """For a date that it has no year for, Arrow prints an error in place of the value."""
    text = values.cast(pa.string())
    if pa.types.is_temporal(values.type) and pc.starts_with(text, "<").true_count:
        raise ValueError("out of range")
    return text


def clock_text(clocks: pa.Array) -> pa.Array:
    """Such as `-838:59:58.500000` and `24:00:00.000000`."""
    counts = microseconds(clocks)
    hours = pc.divide(length := pc.abs_checked(counts), _HOUR)
    rest = pc.subtract(length, pc.multiply(hours, _HOUR)).view(pa.time64("us")).cast(pa.string())
    return pc.binary_join_element_wise(
        pc.if_else(pc.less(counts, 0), "-", ""),
        pc.utf8_lpad(hours.cast(pa.string()), 2, "0"),
        pc.utf8_slice_codeunits(rest, 2),
        "",
    )


def parsed(text: pa.Array, target: pa.DataType) -> pa.Array:
    """Any time comes as a duration."""
    if target == pa.uuid():
        return each(text, lambda uuid: UUID(uuid).bytes, target.storage_type).cast(target)
    if is_clock(target):
        return _clocks(text)
    if pa.types.is_timestamp(target):
        first = text.drop_null()[:1] if target.tz else text[:0]
        if pc.match_substring_regex(first, _OFFSET).true_count:
            return text.cast(target)
        # Sessions run in UTC, and print no offset.
        return text.cast(pa.timestamp(target.unit)).cast(target)
    if pa.types.is_decimal(target):
        return _decimals(text, target)
    return _floats(text, target) if pa.types.is_floating(target) else text.cast(target)


def each(values: pa.Array, convert: Callable[[Any], object], to: pa.DataType) -> pa.Array:
    return pa.array([v if v is None else convert(v) for v in values.to_pylist()], to)


def with_elements(lists: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0))
    offsets = pa.concat_arrays([pa.array([0], ends.type), ends])
    return pa.ListArray.from_arrays(offsets, convert(lists.flatten()), mask=lists.is_null())


def _trimmed(times: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(times, "0"), ".")


def _without_empty_fraction(clocks: pa.Array) -> pa.Array:
    return pc.replace_substring(clock_text(clocks), ".000000", "")


def _clocks(text: pa.Array) -> pa.Array:
    pieces = pc.extract_regex(text, _CLOCK)
    if pieces.null_count > text.null_count:
        raise ValueError("not a time")
    sign, *amounts = pieces.flatten()
    total = pa.scalar(0.0)
    for amount, unit in zip(amounts, (3600e6, 60e6, 1e6), strict=True):
        total = pc.add(total, pc.round(pc.multiply(amount.cast(pa.float64()), unit)))
    if pc.greater_equal(total, 2.0**53).true_count:
        raise ValueError("too long to count exactly")
    counts = pc.if_else(pc.equal(sign, "-"), pc.negate(total), total).cast(pa.int64())
    return counts.view(pa.duration("us"))


def _decimals(text: pa.Array, target: pa.DataType) -> pa.Array:
    """Arrow lets a number of too many digits wrap around: 4e50 would come out as some 9e19."""
    precision, scale, letters = target.precision, target.scale, text.buffers()[2].to_pybytes()
    is_short = (pc.max(pc.binary_length(text)).as_py() or 0) + scale <= _SAFE_DIGITS
    if is_short and b"e" not in letters and b"E" not in letters:
        return text.cast(target)
    plain = rf"^-?0*\d{{0,{precision - scale}}}(\.\d{{0,{scale}}})?$"
    if not pc.match_substring_regex(text, plain).false_count:
        return text.cast(target)
    exactly, unit = Context(precision, traps=[Inexact, InvalidOperation]), Decimal(f"1e{-scale}")
    return each(text, lambda number: exactly.quantize(Decimal(number), unit), target)


def _floats(text: pa.Array, target: pa.DataType) -> pa.Array:
    """A float stands for the number that it is printed as: 12.34 has one, and 2**53 + 1 none."""
    floats = text.cast(target)
    shown = floats.cast(pa.string())
    odd = pc.and_not(pc.not_equal(shown, text), pc.is_nan(floats))
    for given, short, value in zip(
        *(column.filter(odd).to_pylist() for column in (text, shown, floats)), strict=True
    ):
        if Decimal(given) not in (Decimal(short), Decimal(repr(value)), Decimal(value)):
            raise ValueError("rounded")
    return floats
