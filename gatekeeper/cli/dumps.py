"""Reads a topic that was dumped to a file: its values alone, or with their keys."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gatekeeper.cdc.reader import Reader, Reading
from gatekeeper.cdc.record import Origin, Unreadable, holding
from gatekeeper.contracts.sources import blaming, read_text
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_RECORD_BYTES

# kcat prints a tombstone as nothing, or with -Z as NULL. Files joined by `cat` keep their BOMs.
_BETWEEN_VALUES = re.compile(r"(?:[\s\ufeff]|NULL\b)*+")
_BESIDE_A_VALUE = {"topic", "partition", "offset", "headers", "ts", "tstype", "broker"}
"""What `kcat -J` prints beside `key` and `payload`."""


class Dumped(NamedTuple):
    place: str
    value: object
    """Parsed, or as it was in Kafka."""
    origin: Origin

    def read(self, reader: Reader) -> Reading:
        if isinstance(self.value, bytes):
            return reader.read(self.value, self.origin)
        return reader.read_json(self.value, self.origin)


def dumped(path: Path, offsets: Iterator[int]) -> Iterator[Dumped]:
    """`offsets` numbers the records. A tombstone says nothing, and takes no place."""
    key, key_place = None, ""
    for place, document, before_tab in _documents(path):
        if before_tab and not _is_value(document):
            key, key_place = document, place
            continue
        for value in document if isinstance(document, list) else [document]:
            match value:
                case {"key": own_key, "payload": payload, **rest} if rest.keys() <= _BESIDE_A_VALUE:
                    with blaming(place), holding():
                        record = Dumped(
                            place, _bytes(payload), _origin(own_key, rest, next(offsets))
                        )
                    yield record
                case _ if value is not None:
                    own = _bytes(key) if key_place == place else None
                    yield Dumped(place, value, Origin(offset=next(offsets), key=own))


def _documents(path: Path) -> Iterator[tuple[str, object, bool]]:
    """Each with its line, and whether a tab follows it."""
    text, decode = read_text(path), json.JSONDecoder().raw_decode
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        place = f"{path}:{line}"
        with blaming(place), holding():
            try:
                document, end = decode(text, start)
            except json.JSONDecodeError as error:
                where = f"line {error.lineno}, column {error.colno}"
                raise InputError(f"not JSON: {error.msg.removesuffix(' at')} at {where}") from None
            if end - start > MAX_RECORD_BYTES:
                raise InputError(f"the record is over the limit of {MAX_RECORD_BYTES} bytes")
            # JSON can escape half of a surrogate pair, which no output could then encode.
            if re.search(r"(?i)\\ud[89a-f]", text[start:end]):
                document = json.loads(
                    json.dumps(document, ensure_ascii=False).encode(errors="replace")
                )
        yield place, document, text.startswith("\t", end)


def _is_value(document: object) -> bool:
    """A tab follows a key, but may also stand between two values."""
    try:
        return Reader({}).read_json(document, Origin()).content is not None
    except Unreadable:
        return False


def _origin(key: object, record: dict[Any, Any], offset: int) -> Origin:
    headers = record.get("headers") or ()
    pairs = headers.items() if isinstance(headers, dict) else _pairs(headers)
    return Origin(
        topic=str(record.get("topic") or ""),
        partition=int(record.get("partition") or 0),
        offset=int(record.get("offset", offset)),
        timestamp_ms=int(record.get("ts") or 0) or None,
        key=_bytes(key),
        headers={name: _bytes(value) for name, value in pairs},
    )


def _pairs(items: Any) -> Iterator[tuple[str, object]]:
    return zip(items[::2], items[1::2], strict=True)


def _bytes(member: object) -> bytes:
    if member is None or isinstance(member, str):
        return (member or "").encode()
    return json.dumps(member, separators=(",", ":"), ensure_ascii=False).encode()
