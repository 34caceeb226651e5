"""Refuses the values that a server would alter without a word.

A column's type was compared with the source's before. But a topic may not tell a length or a scale,
SQLite enforces none, and whether padding alters a value depends on the value.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal as Exact
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.databases.printing import unstorable
from gatekeeper.databases.writer import Incoming
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Choice, Decimal, List, Plain, Sized, Temporal, Type

PADDED = re.compile(r"(character|binary|bit)\(")
_DAY_MICROSECONDS = 86_400_000_000


def require_storable(values: pa.Array, column: Incoming, own: Column, *, mysql: bool) -> None:
    if values.null_count and own.nullable is False:
        raise unstorable(column.name, "it is null")
    of, native = own.type, own.native or ""
    if isinstance(of, List) and pa.types.is_list(values.type):
        values, of = values.flatten(), of.element
    if values.null_count == len(values):
        return
    if of == Plain("json") and values.type == pa.json_() and native != column.native:
        if mysql or native.startswith("jsonb"):
            _require_same_json(values.storage, column.name, in_doubles=mysql)
        return
    for why in _alterations(values, of, native, mysql):
        raise unstorable(column.name, f"{why} in {native}")


def _alterations(values: pa.Array, of: Type | None, native: str, mysql: bool) -> Iterator[str]:
    text, spans = values.type == pa.string(), pa.types.is_duration(values.type)
    match of:
        case Sized(_, int(length)) if text or values.type == pa.binary():
            least, most = _extremes(pc.binary_length(values))
            # MySQL's TEXT types count bytes, and MariaDB cuts a longer one with no warning.
            if text and (most > length or PADDED.match(native)) and not native.endswith("text"):
                least, most = _extremes(pc.utf8_length(values))
            if most > length:
                yield "it is too long"
            if least < length and PADDED.match(native):
                yield "it would be padded"
            if mysql and native.startswith("char") and pc.ends_with(values, " ").true_count:
                yield "it would lose its trailing spaces"
        case Temporal(kind, int(digits)) if pa.types.is_temporal(values.type):
            counts = values.view(pa.int64())
            if digits < 6 and pc.round(counts, ndigits=digits - 6) != counts:
                yield "it would be rounded"
            if kind == "time" and spans and not mysql:
                least, most = _extremes(counts)
                if least < 0 or most > _DAY_MICROSECONDS:
                    yield "it is no time of day"
        case Decimal(int(precision), int(scale)) if text:
            try:
                values.cast(pa.decimal256(min(precision, 76), scale))
            except pa.ArrowInvalid:
                yield "it would be rounded, or is out of range"
        case Choice("enum", tuple(members)) if text:
            if not set(values.drop_null().unique().to_pylist()) <= set(members):
                yield "it is no member"


def _extremes(numbers: pa.Array) -> tuple[int, int]:
    least, most = pc.min_max(numbers).as_py().values()
    return least, most


def _require_same_json(texts: pa.Array, name: str, *, in_doubles: bool) -> None:
    """A binary JSON type may respell a document, and may not change what it says."""

    def members(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise unstorable(name, "its JSON has a key twice")

    def number(text: str) -> None:
        whole = text.lstrip("-").isdigit() and len(text) <= 20 and -(2**63) <= int(text) < 2**64
        if in_doubles and not whole and Exact(repr(float(text))) != Exact(text):
            raise unstorable(name, "its JSON has a number that would be rounded")

    parser = json.JSONDecoder(object_pairs_hook=members, parse_float=number, parse_int=number)
    for text in texts.drop_null().to_pylist():
        try:
            parser.decode(text)
        except (ValueError, RecursionError):
            raise unstorable(name, "it is not JSON") from None
