"""The type in which a column's earlier values and its new ones can stand together, unaltered."""

import pyarrow as pa

from gatekeeper.model.types import Decimal, Float, Int, Type
from gatekeeper.policy.fit import fits
from gatekeeper.schemas.arrow import arrow_type, canonical_type

_MOST_DIGITS = 76
_INTEGERS = [Int(bits) for bits in (16, 32, 64)]


def wider(old: pa.DataType, new: pa.DataType, declared: Type | None = None) -> pa.DataType | None:
    """None if there is none. `declared` is the source's type, where `new` may be only its text.

    That Arrow can cast one type to another does not count. It would make a bigint of seconds into
    a timestamp of microseconds, and 2 into true.
    """
    if old == new:
        return old
    if pa.types.is_list(old) and pa.types.is_list(new):
        element = wider(old.value_type, new.value_type)
        return element and pa.list_(element)
    was, now = canonical_type(old), canonical_type(new)
    if fits(was, now) or (declared == Decimal() and new == pa.string() and fits(was, declared)):
        return new
    if fits(now, was):
        return old
    candidates = [*_INTEGERS, *_decimal_for(was, now), Float(64)]
    if isinstance(was, Decimal) or isinstance(now, Decimal):
        candidates = _decimal_for(was, now)
    return next((arrow_type(of) for of in candidates if fits(was, of) and fits(now, of)), None)


def _decimal_for(*types: Type) -> list[Type]:
    """The least one that holds them all, if they are exact numbers and there is one."""
    whole, scale = 0, 0
    for of in types:
        match of:
            case Int():
                whole = max(whole, len(str(of.bounds[1])))
            case Decimal(int(precision), int(fraction)):
                whole, scale = max(whole, precision - fraction), max(scale, fraction)
            case _:
                return []
    return [Decimal(whole + scale, scale)] if whole + scale <= _MOST_DIGITS else []
