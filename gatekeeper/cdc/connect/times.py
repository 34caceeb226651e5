"""Dates, times and durations in each of Debezium's `time.precision.mode`s."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, NamedTuple

_EPOCH = datetime(1970, 1, 1)
_MILLIS, _MICROS, _NANOS = 10**3, 10**6, 10**9
_CYCLE_DAYS = 146_097
"""The calendar repeats itself after these, which are 400 years."""

_INFINITIES = {
    **dict.fromkeys((2**63 - 1, 9223372036825200000, 2146033979), "infinity"),
    **dict.fromkeys((-(2**63), -9223372036832400000, -2147472691), "-infinity"),
}


class Semantic(NamedTuple):
    """What a Connect schema's name means."""

    type: str
    decode: Callable[[Any], object] = lambda raw: raw
    """Raises ValueError or OverflowError for a value that Python has no form for."""


def beyond_range(name: str, count: int) -> str:
    """The text of a date or timestamp that did not decode. ISO 8601's year 0 is 1 BC."""
    if count in _INFINITIES:
        return _INFINITIES[count]
    meaning = TEMPORALS[name]
    per_day = {"date": 1, "timestamp(3)": 86_400 * _MILLIS}.get(meaning.type, 86_400 * _MICROS)
    cycles, rest = divmod(count, _CYCLE_DAYS * per_day)
    year, _, after = str(meaning.decode(rest)).partition("-")
    return f"{int(year) + 400 * cycles:+05}-{after}"


def _day(days: int) -> date:
    return _EPOCH.date() + timedelta(days)


def _duration(per_second: int) -> Callable[[int], timedelta]:
    return lambda ticks: timedelta(microseconds=ticks * _MICROS // per_second)


def _instant(per_second: int) -> Callable[[int], datetime]:
    return lambda ticks: _EPOCH + _duration(per_second)(ticks)


def _clock(per_second: int) -> Callable[[int], time | timedelta]:
    def decode(ticks: int) -> time | timedelta:
        # MySQL's TIME is a duration, and need not be a time of day.
        span = _duration(per_second)(ticks)
        return span if span.days else (_EPOCH + span).time()

    return decode


def _local(parse: Callable[[str], object]) -> Callable[[str], object]:
    """The `isostring` mode writes a Z after values that have no zone."""
    return lambda text: parse(text.removesuffix("Z"))


def _structured_date(pieces: Mapping[str, Any]) -> date:
    return date(*(pieces.get(unit) or 0 for unit in ("year", "month", "day")))


def _structured_time(pieces: Mapping[str, Any]) -> time:
    hour, minute, second, nanos = (
        pieces.get(u) or 0 for u in ("hour", "minute", "second", "nanos")
    )
    offset = pieces.get("offsetSeconds")
    zone = None if offset is None else timezone(timedelta(seconds=offset))
    return time(hour, minute, second, nanos // 1000, zone)


def _structured_instant(pieces: Mapping[str, Any]) -> datetime:
    return datetime.combine(_structured_date(pieces), _structured_time(pieces))


def _structured_duration(pieces: Mapping[str, Any]) -> timedelta:
    if pieces.get("years") or pieces.get("months"):
        raise ValueError("months have no fixed length")
    units = {unit: pieces.get(unit) or 0 for unit in ("days", "hours", "minutes", "seconds")}
    return timedelta(**units) + _duration(_NANOS)(pieces.get("nanos") or 0)


_CONNECT = {
    "Date": Semantic("date", _day),
    "Time": Semantic("time(3)", _clock(_MILLIS)),
    "Timestamp": Semantic("timestamp(3)", _instant(_MILLIS)),
}
_DEBEZIUM = {
    **_CONNECT,
    "Year": Semantic("year"),
    "MicroTime": Semantic("time(6)", _clock(_MICROS)),
    "NanoTime": Semantic("time(9)", _clock(_NANOS)),
    "MicroTimestamp": Semantic("timestamp(6)", _instant(_MICROS)),
    "NanoTimestamp": Semantic("timestamp(9)", _instant(_NANOS)),
    "ZonedTime": Semantic("timetz(?)", time.fromisoformat),
    "ZonedTimestamp": Semantic("timestamptz(?)", datetime.fromisoformat),
    "IsoDate": Semantic("date", _local(date.fromisoformat)),
    "IsoTime": Semantic("time(?)", _local(time.fromisoformat)),
    "IsoTimestamp": Semantic("timestamp(?)", _local(datetime.fromisoformat)),
    "StructuredDate": Semantic("date", _structured_date),
    "StructuredTime": Semantic("time(?)", _structured_time),
    "StructuredZonedTime": Semantic("timetz(?)", _structured_time),
    "StructuredTimestamp": Semantic("timestamp(?)", _structured_instant),
    "StructuredZonedTimestamp": Semantic("timestamptz(?)", _structured_instant),
    "StructuredDuration": Semantic("interval", _structured_duration),
    "MicroDuration": Semantic("interval", _duration(_MICROS)),
    "NanoDuration": Semantic("interval", _duration(_NANOS)),
    "Interval": Semantic("interval"),
}
TEMPORALS = {
    **{f"org.apache.kafka.connect.data.{name}": meaning for name, meaning in _CONNECT.items()},
    **{f"io.debezium.time.{name}": meaning for name, meaning in _DEBEZIUM.items()},
}
