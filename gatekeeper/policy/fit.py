"""Whether every value of one type is a value of another, for types that hold no others."""

import math

from gatekeeper.model.types import (
    UNKNOWN,
    Choice,
    Decimal,
    Float,
    Int,
    Plain,
    Size,
    Sized,
    Temporal,
    Type,
)
from gatekeeper.policy.harm import SIGNIFICAND_BITS

_TEXT_LENGTHS: dict[str, Size] = {"uuid": 36, "json": None, "xml": None}


def fits(source: Type, target: Type) -> bool:
    """Exactly, with nothing rounded or cut. What is not known is taken to fit."""
    match source, target:
        case Plain("null"), _:
            return True
        case Plain("year"), (Int() | Float() | Decimal()):
            return fits(Decimal(4, 0) if isinstance(target, Decimal) else Int(16), target)
        case Plain(kind), Sized("string", length) if kind in _TEXT_LENGTHS:
            return _at_most(_TEXT_LENGTHS[kind], length)
        case Int(), Int():
            return target.bounds[0] <= source.bounds[0] and source.bounds[1] <= target.bounds[1]
        case Int(), Float(bits):
            return source.bounds[1] <= 1 << SIGNIFICAND_BITS[bits]
        case Int(), Decimal():
            return fits(Decimal(len(str(source.bounds[1])), 0), target)
        case Decimal(int(precision), 0), Int(_, True):
            return precision < len(str(target.bounds[1]))
        case Float(), Float():
            return source.bits <= target.bits
        case Decimal(), Decimal():
            whole = _at_most(_whole_digits(source), _whole_digits(target))
            return whole and _at_most(source.scale, target.scale)
        case Sized(), Sized():
            return source.kind == target.kind and _at_most(source.length, target.length)
        case Temporal(), Temporal():
            alike = (source.kind, source.zoned) == (target.kind, target.zoned)
            return alike and _at_most(source.precision, target.precision)
        case Choice(kind, tuple(members)), Choice(_, tuple(allowed)):
            return kind == target.kind and set(members) <= set(allowed)
        case Choice(), Choice():
            return source.kind == target.kind
        case Choice(), Sized("string", length):
            return _at_most(_longest(source), length)
    return source == target


def _at_most(size: Size, limit: Size) -> bool:
    if size is UNKNOWN or limit is UNKNOWN:
        return True
    return (math.inf if size is None else size) <= (math.inf if limit is None else limit)


def _whole_digits(type_: Decimal) -> Size:
    if isinstance(type_.precision, int):
        return type_.precision - type_.scale if isinstance(type_.scale, int) else UNKNOWN
    return type_.precision


def _longest(choice: Choice) -> Size:
    if choice.members is UNKNOWN:
        return UNKNOWN
    if choice.kind == "set":
        return len(",".join(choice.members))
    return max(map(len, choice.members), default=0)
