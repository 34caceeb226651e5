"""The columns of a Debezium record's key, and how to see from its bytes that they are the same."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from gatekeeper.cdc.debezium.rows import ADDED, Layout
from gatekeeper.cdc.framing import Headers, key_frame
from gatekeeper.cdc.record import Document, KeyForm, Origin, Row
from gatekeeper.model.record_keys import RecordKey

ReadKey: TypeAlias = Callable[[Origin], tuple[Layout, Document] | None]

NO_KEY = KeyForm(pattern=re.compile(rb"\Z"))

_TOPICS_KEPT = 10_000
_VALUE = rb'(?:[^,"{}\[\]]++|\s*+"(?:[^"\\]++|\\.)*+"\s*+)'
"""Any but a nested one. A key that has such a value matches nothing, and is read."""


class _Key(NamedTuple):
    columns: RecordKey = None
    form: KeyForm | None = None


_NONE = _Key((), NO_KEY)


class RecordKeys:
    def __init__(self, read: ReadKey) -> None:
        self._read = read
        self._latest: dict[str, _Key] = {}
        """By topic."""

    def of(self, row: Row, origin: Origin) -> Row:
        """The row with its key's columns, if the record shows them."""
        # A truncate has no key, and a record that is not from Kafka may have been parted from its.
        if row.op == "t" or (origin.key is None and origin.timestamp_ms is None):
            return row
        key = self._latest.get(origin.topic)
        if not (key and key.form and key.form.fits(origin.key or b"", origin.headers)):
            if len(self._latest) >= _TOPICS_KEPT:
                self._latest.clear()
            key = self._latest[origin.topic] = self._key(row, origin)
        return replace(row, record_key=key.columns, key_form=key.form) if key.form else row

    def _key(self, row: Row, origin: Origin) -> _Key:
        if not origin.key:
            return _NONE
        framed = key_frame(origin.key, origin.headers)
        # Beside a JSON value, a key that starts as Avro does is more likely a raw number.
        if (framed and framed.schema_id and not row.schema_id) or not (read := self._read(origin)):
            return _Key()
        layout, image = read
        names = [name for name in layout.fields or image if not name.startswith(ADDED)]
        # A transform may have made it of anything, such as the document in some column.
        if not any(name in (row.fields or row.image) for name in names):
            return _Key()
        return _Key(tuple(names), _form(origin.key, origin.headers, image))


def _form(key: bytes, headers: Headers, fields: Collection[str]) -> KeyForm:
    if (framed := key_frame(key, headers)) and framed.header:
        return KeyForm(headers[framed.header] or b"", header=framed.header)
    if framed:
        return KeyForm(framed.signature)
    names = (re.escape(json.dumps(name, ensure_ascii=False).encode()) for name in fields)
    members = rb",\s*+".join(name + b":" + _VALUE for name in names)
    return KeyForm(pattern=re.compile(rb"\{" + members + rb"\}\Z"))
