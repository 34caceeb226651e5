"""What each value must be like, where a column's type allows more than the contract's does."""

import re
from dataclasses import dataclass
from typing import TypeAlias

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
from gatekeeper.policy.fit import fits
from gatekeeper.policy.harm import SIGNIFICAND_BITS


@dataclass(frozen=True)
class Matches:
    pattern: str
    """In the syntax that RE2 and Java share."""

    @property
    def anchored(self) -> str:
        return rf"\A(?:{self.pattern})\z"


@dataclass(frozen=True)
class Among:
    members: tuple[str, ...]


@dataclass(frozen=True)
class NoLonger:
    length: int
    """In characters for text, and otherwise in bytes."""


@dataclass(frozen=True)
class WholeBetween:
    least: int
    greatest: int


@dataclass(frozen=True)
class NoFiner:
    digits: int
    """Of a second's fraction."""


@dataclass(frozen=True)
class IsJson:
    pass


Condition: TypeAlias = Matches | Among | NoLonger | WholeBetween | NoFiner | IsJson

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_UNIT = "(year|mon|month|week|day|hour|min|minute|sec|second)s?"
_SPAN = rf"[+-]?({_NUMBER} {_UNIT}|\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?)"
_ISO_DATE, _ISO_TIME = (rf"(-?{_NUMBER}[{units}])" for units in ("YMWD", "HMS"))
_ZONE = r"(Z|[+-]\d\d(:?[0-5]\d){0,2})"
_TEXTS: dict[Type, Condition] = {
    Plain("json"): IsJson(),
    Plain("uuid"): Matches("(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"),
    # ISO 8601, or as PostgreSQL and Python print one.
    Plain("interval"): Matches(
        rf"-?P({_ISO_DATE}+|{_ISO_DATE}*T{_ISO_TIME}+)|{_SPAN}(,? {_SPAN})*"
    ),
}


def always_fits(given: Type, wanted: Type) -> bool:
    """`fits` does not count the digits of a decimal whose scale is left open."""
    match wanted:
        case Decimal(int(digits), scale) if scale is UNKNOWN:
            kept = given.scale if isinstance(given, Decimal) else 0
            wanted = Decimal(digits, min(max(kept, 0), digits) if isinstance(kept, int) else 0)
    return fits(given, wanted)


def condition(given: Type, wanted: Type) -> Condition | None:
    """For a `given` that stands in for `wanted`. None if any of its values will do."""
    match given, wanted:
        case _, (Int() | Plain("year")):
            least, greatest = wanted.bounds if isinstance(wanted, Int) else (0, 9999)
            if isinstance(given, Float):
                # 2**53 itself may be what is left of 2**53 + 1.
                exact = (1 << SIGNIFICAND_BITS[given.bits]) - 1
                least, greatest = max(least, -exact), min(greatest, exact)
            return WholeBetween(least, greatest)
        case _, Decimal():
            return Matches(_decimal(wanted))
        case _, Sized(kind, int(length)):
            return NoLonger(-(-length // 8) if kind == "bits" else length)
        case _, Choice("enum", tuple(members)):
            return Among(members)
        case _, Choice("set", tuple(members)):
            member = "|".join(map(re.escape, members))
            return Matches(f"(({member})(,({member}))*)?")
        case Temporal(), Temporal(precision=int(digits)):
            return NoFiner(digits)
        case Sized(), Temporal("time", digits, zoned):
            fraction = rf"(\.{_digits(digits)}0*)?"
            clock = rf"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d{fraction})?|24:00:00(\.0+)?"
            return Matches(f"({clock}){_ZONE * zoned}")
    return _TEXTS.get(wanted)


def _decimal(type_: Decimal) -> str:
    """Finite numbers. An exponent is allowed only where there are no digits to count."""
    match type_.precision, type_.scale:
        case int(precision), int(scale) if scale < 0:
            return rf"[+-]?(0+|0*\d{{1,{precision}}}0{{{-scale}}})(\.0*)?"
        case int(precision), int(scale) if scale > precision:
            return rf"[+-]?(0+(\.0*)?|0*\.0{{{scale - precision}}}{_digits(precision)}0*)"
        case int(precision), int(scale):
            forms = [_fixed(precision - scale, scale)]
        case int(precision), _:
            forms = [_fixed(precision - scale, scale) for scale in range(precision + 1)]
        case _, int(scale):
            forms = [_fixed(UNKNOWN, scale)]
        case _:
            forms = [rf"{_NUMBER}([eE][+-]?\d+)?"]
    return f"[+-]?({'|'.join(forms)})"


def _fixed(whole: Size, scale: int) -> str:
    fraction = f"{_digits(scale)}0*"
    return rf"0*({_digits(whole)}(\.({fraction})?)?|\.{fraction})"


def _digits(most: Size) -> str:
    """At least one digit, and only a zero where there is room for none."""
    return r"\d+" if not isinstance(most, int) else rf"\d{{1,{most}}}" if most else "0"
