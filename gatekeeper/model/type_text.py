"""Reads a canonical type from its text, as contracts and stored records spell it."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, get_args

from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.types import (
    UNKNOWN,
    Choice,
    Decimal,
    Field,
    Float,
    Int,
    List,
    Map,
    Opaque,
    Plain,
    PlainKind,
    Record,
    Sized,
    Temporal,
    Type,
    Union,
    Unknown,
)

_T = TypeVar("_T")
_TOKEN = re.compile(r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+"|-?\w+|\S""")
_BARE: dict[str, Type] = {
    **{kind: Plain(kind) for kind in get_args(PlainKind)},
    **{str(t): t for bits in (8, 16, 24, 32, 64) for t in (Int(bits), Int(bits, signed=False))},
    **{str(t): t for t in (Float(16), Float(32), Float(64))},
}


@lru_cache(maxsize=8192)
def parse_type(text: str) -> Type:
    """The inverse of `str(type)`, in any letter case and spacing. Raises ValueError."""
    reader = _Reader(text)
    parsed = reader.type(0)
    reader.expect("")
    return parsed


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _TOKEN.findall(text)[::-1]

    def type(self, depth: int) -> Type:
        if depth > MAX_DEPTH:
            raise ValueError(f"a type is nested more than {MAX_DEPTH} deep")
        match word := self._next().lower():
            case _ if word in _BARE:
                return _BARE[word]
            case "decimal":
                sizes = self._sizes(2)
                return Decimal(*[*sizes, 0][:2]) if sizes else Decimal()
            case "string" | "bytes" | "bits":
                return Sized(word, *self._sizes(1))
            case "time" | "timetz" | "timestamp" | "timestamptz":
                (precision,) = self._sizes(1) or [UNKNOWN]
                if word.startswith("timestamp"):
                    return Temporal("timestamp", precision, word.endswith("tz"))
                return Temporal("time", precision, word.endswith("tz"))
            case "enum" | "set":
                self.expect("(")
                if self._take("?"):
                    self.expect(")")
                    return Choice(word, UNKNOWN)
                return Choice(word, self._until(")", self._string))
            case "opaque":
                self.expect("(")
                name = self._string()
                self.expect(")")
                return Opaque(name)
            case "list" | "map" | "record" | "union":
                self.expect("<")
                return self._container(word, depth + 1)
        raise self._unexpected(word, "a type such as int64, string(40) or decimal(10,2)")

    def expect(self, token: str) -> None:
        if (found := self._next()) != token:
            raise self._unexpected(found, repr(token) if token else "the end")

    def _container(self, word: str, depth: int) -> Type:
        if word == "record":
            return Record(self._until(">", lambda: self._field(depth)))
        if word == "union":
            return Union(self._until(">", lambda: self.type(depth)))
        first = self.type(depth)
        container: Type
        if word == "map":
            self.expect(",")
            container = Map(first, self.type(depth), self._take("?"))
        else:
            container = List(first, self._take("?"))
        self.expect(">")
        return container

    def _field(self, depth: int) -> Field:
        name = self._next()
        self.expect(":")
        return Field(
            json.loads(name) if name.startswith('"') else name,
            self.type(depth),
            self._take("?"),
            self._string() if self._take("=") else None,
        )

    def _sizes(self, most: int) -> list[int | Unknown]:
        sizes = list(self._until(")", self._size)) if self._take("(") else []
        if len(sizes) > most:
            raise self._unexpected(str(sizes[most]), "')'")
        return sizes

    def _size(self) -> int | Unknown:
        token = self._next()
        if token == "?":
            return UNKNOWN
        if not token.removeprefix("-").isdecimal():
            raise self._unexpected(token, "a number")
        return int(token)

    def _string(self) -> str:
        token = self._next()
        if len(token) < 2 or not token.startswith("'"):
            raise self._unexpected(token, "a 'quoted' string")
        return token[1:-1].replace("''", "'")

    def _until(self, closer: str, item: Callable[[], _T]) -> tuple[_T, ...]:
        items: list[_T] = []
        while not self._take(closer):
            if items:
                self.expect(",")
            items.append(item())
        return tuple(items)

    def _take(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _next(self) -> str:
        return str(self._tokens.pop()) if self._tokens else ""

    def _unexpected(self, found: str, wanted: str) -> ValueError:
        seen = repr(found[:40]) if found else "the end"
        return ValueError(f"in the type {self._text[:80]!r}, expected {wanted} and found {seen}")
