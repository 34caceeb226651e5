"""Stores a state record of any size in messages that the state topic takes.

One that fits is stored as it is. A larger one is compressed and cut into parts, which are written
in the same transaction. The topic is compacted, so each part has a key of its own:

    table/shop.sales.orders     {"version": 2, "parts": 2}
    part/5b72e0f41ff9.../0      {"version": 2, "data": "/Td6WFoAAATm1rRGAgAhARAAAACocI6G..."}
    part/5b72e0f41ff9.../1      {"version": 2, "data": "..."}

The first line replaces the record's last plain text, and stops an earlier release, which would
otherwise take the table for a new one.
"""

import hashlib
import json
import lzma
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import clipped

Record: TypeAlias = tuple[str, str | None]
"""A key and its text, or None for its removal."""

_PART = "part/"
_HEAD = '{"version":2,"parts":'
_OVERHEAD = 128
"""A part's key, and the JSON around its data."""


class _Part(Value):
    version: Literal[2] = 2
    data: str


class Packing:
    """It knows how each record lies in the topic, so all of them must pass through it."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._parts: dict[str, int] = {}
        """How many each packed record has."""

    def pack(self, key: str, text: str | None) -> Iterator[Record]:
        whole = text is None or len(key.encode()) + len(text.encode()) <= self._room
        parts = [] if whole else self._cut(key, text)
        had = self._parts.pop(key, 0)
        if parts:
            self._parts[key], text = len(parts), f"{_HEAD}{len(parts)}}}"
        # A key that is itself too long for the topic is only inside the parts.
        if len(key.encode()) + len(text or "") <= self._room:
            yield key, text
        for number in range(max(had, len(parts))):
            name = f"{_PART}{hashlib.sha256(key.encode()).hexdigest()[:32]}/{number}"
            yield name, parts[number] if number < len(parts) else None

    def unpack(self, stored: Iterable[Record]) -> Iterator[Record]:
        """From the topic's start to its end. The packed records come last."""
        packs: defaultdict[str, dict[int, str | None]] = defaultdict(dict)
        heads: set[str] = set()
        for key, text in stored:
            if key.startswith(_PART):
                name, _, number = key.rpartition("/")
                packs[name][int(number)] = text
            elif text and text.startswith(_HEAD):
                heads.add(key)
            else:
                heads.discard(key)
                yield key, text
        for name, pack in packs.items():
            if parts := [text for _, text in sorted(pack.items()) if text]:
                key, text = _joined(name, parts)
                self._parts[key] = len(parts)
                yield key, text
        if lost := heads - self._parts.keys():
            raise _damaged(min(lost))

    def _cut(self, key: str, text: str | None) -> list[str]:
        # Not zlib: a state repeats its shapes, and one of those can be longer than zlib's window.
        packed = lzma.compress(json.dumps([key, text]).encode(), preset=1)
        data, size = b64encode(packed).decode(), self._room - _OVERHEAD
        return [_Part(data=data[n : n + size]).model_dump_json() for n in range(0, len(data), size)]


def _joined(name: str, parts: list[str]) -> Record:
    try:
        data = "".join(_Part.model_validate_json(part).data for part in parts)
        key, text = json.loads(lzma.decompress(b64decode(data)))
    except (ValueError, lzma.LZMAError) as error:
        raise _damaged(name) from error
    return key, text


def _damaged(key: str) -> InputError:
    return InputError(
        f"the state topic lacks a part of {clipped(key, 200)}; restore it from a backup"
    )
