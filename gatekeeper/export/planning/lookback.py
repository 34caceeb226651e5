"""The value of a cursor that lies some way behind another."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation

from gatekeeper.databases.conditions import Key
from gatekeeper.databases.definitions import is_lifted
from gatekeeper.databases.mongodb import cursors
from gatekeeper.export.manifest import Watermark
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Int, Sized

_DATE_LENGTH = len("2000-01-01")
_DAY_SECONDS = 86_400


def behind(mark: Watermark, lookback: float) -> Key:
    """Spelled as the watermark is, since SQLite compares times as text."""
    cursor, value = mark.columns[0], mark.values[0]
    if not (lookback or is_lifted(cursor)):
        return (value,)
    text = str(value)
    try:
        if is_lifted(cursor):
            return (cursors.behind(text, lookback),)
        if text[4:5] == "-" and text[:4].isdigit():
            return (_earlier(text, lookback),)
        if isinstance(cursor.type, Sized):
            raise ValueError
        number = Decimal(text) - Decimal(str(lookback))
    except (ValueError, InvalidOperation):
        raise InputError(
            f"`lookback` needs a cursor of numbers, dates or times, and {cursor.name!r} has a "
            "value that is none"
        ) from None
    if isinstance(cursor.type, Int):
        return (max(math.floor(number), cursor.type.bounds[0]),)
    return (f"{number:f}" if isinstance(value, str) else float(number),)


def _earlier(text: str, seconds: float) -> str:
    try:
        if len(text) == _DATE_LENGTH:
            return str(date.fromisoformat(text) - timedelta(math.ceil(seconds / _DAY_SECONDS)))
        moment = datetime.fromisoformat(text) - timedelta(seconds=seconds)
    except OverflowError:
        return str(date.min)
    # Sessions run in UTC, and a text with no offset sorts before the same with one.
    return moment.replace(tzinfo=None).isoformat(text[_DATE_LENGTH])
