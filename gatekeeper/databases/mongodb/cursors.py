"""The values that a watermark can have in a document's field, as relaxed extended JSON text.

It needs no driver, so that planning can import it.
"""

import json
import math
from datetime import UTC, datetime, timedelta
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple

from gatekeeper.cdc.debezium.mongodb import id_text
from gatekeeper.model.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LEAST_MILLISECONDS = -(2**63)
_DECIMAL128 = Context(34, ROUND_FLOOR)


class Bracket(NamedTuple):
    """A stretch of BSON's order, in which a value that is written later can be the greater."""

    types: tuple[str, ...]
    """As `$type` names them."""
    lower: tuple[str, str]
    upper: tuple[str, str]
    """Each is a comparison, and a value as text."""


# Nothing would ever be past an infinity, so it is left out, as is NaN, which sorts first.
NUMBERS = Bracket(
    ("int", "long", "double", "decimal"),
    (">", '{"$numberDouble":"-Infinity"}'),
    ("<", '{"$numberDouble":"Infinity"}'),
)
STRINGS = Bracket(("string",), (">=", '""'), ("<", "{}"))
OBJECT_IDS = Bracket(("objectId",), (">=", '{"$oid":"000000000000000000000000"}'), ("<", "false"))
DATES = Bracket(("date",), (">", "true"), ("<", '{"$timestamp":{"t":0,"i":0}}'))
TIMESTAMPS = Bracket(
    ("timestamp",),
    (">=", '{"$timestamp":{"t":0,"i":0}}'),
    ("<=", '{"$timestamp":{"t":4294967295,"i":4294967295}}'),
)
BRACKETS = (DATES, TIMESTAMPS, OBJECT_IDS, NUMBERS, STRINGS)

_WRAPPERS = {
    **dict.fromkeys(("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"), NUMBERS),
    "$oid": OBJECT_IDS,
    "$date": DATES,
    "$timestamp": TIMESTAMPS,
}


def bracket_of(text: str) -> Bracket:
    match json.loads(text):
        case bool():
            pass
        case int() | float():
            return NUMBERS
        case str():
            return STRINGS
        case dict(value) if len(value) == 1 and value.keys() <= _WRAPPERS.keys():
            return _WRAPPERS[next(iter(value))]
    raise InputError("a cursor is a date, a timestamp, an ObjectId, a number or a string")


def respelled(text: str) -> str:
    """A value in any mode of extended JSON, as the functions here take it. Raises `ValueError`."""
    match value := json.loads(text):
        case {"$date": str(moment)} if not (time := datetime.fromisoformat(moment)).tzinfo:
            value = {"$date": time.replace(tzinfo=UTC).isoformat()}
    try:
        return id_text(value)
    except (TypeError, IndexError):
        raise ValueError("that is not extended JSON") from None


def milliseconds(text: str) -> int | None:
    """Since 1970, if the value tells a time."""
    match json.loads(text):
        case {"$date": {"$numberLong": str(digits)}}:
            return int(digits)
        case {"$date": str(moment)}:
            return (datetime.fromisoformat(moment) - _EPOCH) // _MILLISECOND
        case {"$oid": str(digits)}:
            return int(digits[:8], 16) * 1000
        case {"$timestamp": {"t": int(seconds)}}:
            return seconds * 1000
    return None


def behind(text: str, lookback: float) -> str:
    """Raises `ValueError` for a value that nothing can be taken from.

    Two clients' ObjectIds of one second are in no order, so those go back to its start.
    """
    bracket, value = bracket_of(text), json.loads(text)
    if (now := milliseconds(text)) is None:
        return id_text(_less(value, lookback)) if lookback else text
    then = max(now - math.ceil(lookback * 1000), _LEAST_MILLISECONDS)
    if bracket is DATES:
        return id_text({"$date": {"$numberLong": str(then)}})
    seconds = max(then // 1000, 0)
    if bracket is OBJECT_IDS:
        return id_text({"$oid": f"{seconds:08x}".ljust(24, "0")})
    return id_text({"$timestamp": {"t": seconds, "i": 0}})


def _less(value: Any, lookback: float) -> dict[str, str]:
    if isinstance(value, str):
        raise ValueError("text has no unit")
    (number,) = value.values() if isinstance(value, dict) else (value,)
    return {
        "$numberDecimal": str(_DECIMAL128.subtract(Decimal(str(number)), Decimal(str(lookback))))
    }
