"""The values that Debezium sends in place of one that it lacks, or that it has no form for."""

import json
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from functools import partial
from hashlib import md5
from typing import Any, NamedTuple
from uuid import UUID

from gatekeeper.cdc.connect.schema import Schema, python_value
from gatekeeper.cdc.connect.times import beyond_range
from gatekeeper.cdc.record import Row
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Int, List, Opaque, Plain, Sized, Temporal, Type

UNSIGNED = Int(64, signed=False)

_MYSQL = "mysql", "mariadb"
_EPOCHS = date(1970, 1, 1), datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_BLANKS: tuple[object, ...] = (
    *(None, 0, "", b"", [], "{}", str(UUID(int=0))),
    *(*_EPOCHS, time(), time(tzinfo=UTC), timedelta()),
)
_MARKED_ELEMENTS = "string", "bytes", "int32", "int64"
"""PostgreSQL's arrays of these get a placeholder, and others get null."""


class Doubt(Enum):
    """Why a value may not be the table's, where nothing in its record can tell."""

    DEFAULT = (
        "holds its default, which the converter may have put in for a null. Give the converter "
        "`replace.null.with.default=false`, or for Avro `ignore.default.for.nullables=true`"
    )
    ZERO_DATE = "holds 1970-01-01 or its default, which Debezium also sends for a zero date"
    SIGN = (
        "is negative, as the upper half of a BIGINT UNSIGNED is, and no DDL has told its type. "
        "Watch the connector's schema topic, or give it `bigint.unsigned.handling.mode=precise`"
    )
    MONTHS = (
        "holds an interval in which Debezium has made any months into days. "
        "Give the connector `interval.handling.mode=string`"
    )
    NANOSECONDS = "holds nanoseconds, which are cut to microseconds"
    TOAST = (
        "is null or empty in an update, which for this type is also sent for a large value that "
        "did not change. Give the table REPLICA IDENTITY FULL"
    )


class Cleared(NamedTuple):
    values: dict[str, object]
    unchanged: list[str]
    """The columns whose values the event does not carry. They are null in `values`."""
    doubts: list[tuple[str, Doubt]]


class Placeholder:
    """`unavailable.value.placeholder`, in each form that a type or a handling mode gives it."""

    def __init__(self, setting: str) -> None:
        hexadecimal = setting.startswith("hex:")
        data = bytes.fromhex(setting.removeprefix("hex:")) if hexadecimal else setting.encode()
        text = data.decode(errors="replace")
        hstore = json.dumps({text: text}, separators=(",", ":"), ensure_ascii=False)
        encoded = b64encode(data).decode(), urlsafe_b64encode(data).decode(), data.hex()
        uuid = UUID(bytes=md5(data, usedforsecurity=False).digest(), version=3)
        self.texts = (text, data, hstore, *encoded)
        self._collections = (
            *([element] for element in (*self.texts, str(uuid))),
            memoryview(data).cast("b").tolist(),
            {text: text},
        )

    def __contains__(self, raw: object) -> bool:
        if isinstance(raw, str | bytes):
            return raw in self.texts
        return isinstance(raw, list | dict) and raw in self._collections


class StandIns:
    """Clears them from the rows that are encoded as this one is."""

    def __init__(
        self,
        like: Row,
        columns: Collection[Column],
        declared: Mapping[str, Type],
        absent: Placeholder,
    ) -> None:
        """`declared` has the types that DDL has told, by the names that the rows use."""
        self._connector, self._placeholder = like.metadata.get("connector"), absent
        self._columns, self._declared = columns, declared
        self._defaults = {n: python_value(f, f.get("default")) for n, f in like.fields.items()}
        self._defaulted = [
            c.name for c in columns if c.nullable and self._defaults.get(c.name) is not None
        ]
        schemas = [(column, like.fields.get(column.name, {})) for column in columns]
        self._mends = [(c.name, mend) for c, of in schemas for mend in self._mends_of(c, of)]
        self._tests = [(c.name, *test) for c, of in schemas for test in self._tests_of(c, of)]
        self.blind = not like.fields and "version" in like.metadata
        """They are Debezium's, and have no schema by which to know most stand-ins."""
        self.keeps_nulls = False
        """A null was seen where there is a default, so the converter does not replace them."""

    def cleared(self, row: Row, key: Collection[str], *, moved: bool = False) -> Cleared:
        """`moved` says that an insert is the second half of a change of key."""
        values, unchanged = row.values(), []
        # A flattened row that does not say what it is reads as an insert.
        updates = row.op == "u" or moved or not row.metadata.keys() & {"op", "version"}
        if row.op == "d" and self._connector == "postgresql":
            unchanged = self._unlogged(row, values, key)
        if (updates or row.op == "d") and self._connector not in _MYSQL:
            fields = row.fields
            raws = ((n, row.image.get(fields[n]["field"] if fields else n)) for n in values)
            unchanged += [n for n, raw in raws if raw in self._placeholder and n not in unchanged]
        self.keeps_nulls = self.keeps_nulls or any(
            values.get(n, 0) is None for n in self._defaulted
        )
        values |= dict.fromkeys(unchanged)
        for name, mend in self._mends:
            if (value := values.get(name)) is not None:
                values[name] = mend(value)
        doubts = [
            (name, doubt)
            for name, doubt, test in self._tests
            if name in values and name not in unchanged and test(values[name], row)
        ]
        return Cleared(values, unchanged, doubts)

    def before(self, row: Row) -> dict[str, object]:
        """The values that an update found, as far as they are logged."""
        was = replace(row, image={**row.image, **row.earlier_images[0]}, op="r")
        return self.cleared(was, ()).values

    def _unlogged(self, row: Row, values: Mapping[str, object], key: Collection[str]) -> list[str]:
        """PostgreSQL logs a deleted row's replica identity, and Debezium makes up the rest.

        It gives each other column its default, or else null, or else a zero. Only FULL logs a
        nullable column. An index's columns are NOT NULL, and may leave out the key.
        """
        if not row.fields:  # With no schema, a default cannot be told from a value.
            return [name for name in values if key and name not in key]
        blank = [n for n, v in values.items() if is_blank(v) or v == self._defaults.get(n)]
        logged = [name for name in values if name not in blank and name not in key]
        if not logged:
            return [name for name in blank if key and name not in key]
        full = any(row.fields[name].get("optional") for name in logged)
        return blank if key and not full and set(key) <= set(blank) else []

    def _mends_of(self, column: Column, schema: Schema) -> Iterator[Callable[[Any], object]]:
        of = column.type.element if isinstance(column.type, List) else column.type
        dated = of == Plain("date") or (isinstance(of, Temporal) and of.kind == "timestamp")
        if is_unsigned(column, schema, self._declared):
            yield lambda number: number % 2**64 if isinstance(number, int) else number
        if dated and schema:
            yield partial(_within_range, schema)
        if self._connector in _MYSQL and isinstance(of, Temporal) and of.zoned:
            # A TIMESTAMP begins a second after the epoch, which therefore is its zero.
            yield lambda instant: None if instant in _EPOCHS else instant
        if self._connector in _MYSQL and of == Plain("year"):
            yield lambda year: 0 if year == 1900 else year  # A YEAR begins at 1901.
        if self._connector == "canal" and dated:
            yield lambda text: None if "-00" in text else text
        if self._connector == "canal" and isinstance(of, Sized) and of.kind == "bytes":
            yield lambda text: text.encode("latin-1")

    def _tests_of(
        self, column: Column, schema: Schema
    ) -> Iterator[tuple[Doubt, Callable[[Any, Row], object]]]:
        name, of, default = column.name, column.type, self._defaults.get(column.name)
        dated = of == Plain("date") or (isinstance(of, Temporal) and of.kind == "timestamp")
        if name in self._defaulted:
            yield Doubt.DEFAULT, lambda value, _: value == default
        if self._connector in _MYSQL and dated and not column.nullable:
            zeros = _EPOCHS if default is None else (default,)
            yield Doubt.ZERO_DATE, lambda value, _: value in zeros
        if self._connector in _MYSQL and of == Int(64) and name not in self._declared:
            yield Doubt.SIGN, lambda value, _: value is not None and value < 0
        if self._connector == "postgresql" and of == Plain("interval"):
            yield (
                Doubt.MONTHS,
                lambda value, _: isinstance(value, timedelta) and abs(value.days) > 29,
            )
        if ".Nano" in (schema.get("name") or ""):
            yield Doubt.NANOSECONDS, lambda _, row: (row.image.get(schema["field"]) or 0) % 1000
        if self._connector == "postgresql" and _has_no_placeholder(of, schema):
            yield (
                Doubt.TOAST,
                lambda value, row: row.op == "u" and not row.earlier_images and is_blank(value),
            )


def is_unsigned(column: Column, schema: Schema, declared: Mapping[str, Type]) -> bool:
    """Whether it is a BIGINT UNSIGNED whose upper half is sent as negative numbers."""
    native = (schema.get("parameters") or {}).get("__debezium.source.column.type") or ""
    told = declared.get(column.name) == UNSIGNED or native.startswith(("BIGINT UNSIGNED", "SERIAL"))
    return told and column.type in (Int(64), None)


def is_blank(value: object) -> bool:
    """Whether it is what Debezium makes up for a column that must have a value."""
    if isinstance(value, dict):
        # A geometry's first five bytes give its kind, and the rest its coordinates.
        return all(not any(v[5:]) if isinstance(v, bytes) else is_blank(v) for v in value.values())
    return value in _BLANKS


def _has_no_placeholder(of: Type | None, schema: Schema) -> bool:
    match of:
        case List():
            items = schema["items"]
            return items["type"] not in _MARKED_ELEMENTS or "Decimal" in (items.get("name") or "")
        case Sized("bits", length):
            return not isinstance(length, int)
    return of in (Opaque("geometry"), Opaque("geography"))


def _within_range(schema: Schema, value: object) -> object:
    """A date or a timestamp that Python has no form for becomes its text, such as `infinity`."""
    if isinstance(value, list):
        return [_within_range(schema["items"], item) for item in value]
    return beyond_range(schema["name"], value) if isinstance(value, int) else value
