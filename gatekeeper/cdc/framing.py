"""Where a record's schema is, found without decoding the record."""

from collections.abc import Mapping
from typing import NamedTuple
from uuid import UUID

from gatekeeper.model.errors import InputError

SCHEMA_HEADER = "__value_schema_id"
KEY_SCHEMA_HEADER = "__key_schema_id"
PAYLOAD = b'"payload":'
"""Ends the schema of a JsonConverter record. Inside the schema the word is never a key."""

ID_BYTES = {0: 5, 1: 17}
"""The length of a schema reference by its first byte, which no JSON text starts with."""


class Frame(NamedTuple):
    signature: bytes
    """The bytes that give the schema: a registry reference, or the start of the JSON text."""
    schema_id: str | None
    """The registry's id or GUID. Null where the schema is in the record."""
    body: bytes


def frame(value: bytes, headers: Mapping[str, bytes | None]) -> Frame | None:
    """None if no schema stands in front of the data. The header wins, as in Confluent's clients."""
    if reference := headers.get(SCHEMA_HEADER):
        return Frame(reference, _schema_id(reference), value)
    if length := ID_BYTES.get(value[0]):
        return Frame(value[:length], _schema_id(value[:length]), value[length:])
    cut = value.find(PAYLOAD)
    return Frame(value[:cut], None, b"{" + value[cut:]) if cut > 0 else None


def key_schema_id(key: bytes | None, headers: Mapping[str, bytes | None]) -> str | None:
    """None unless the key is in Confluent's wire format. A raw number may start as that does."""
    if reference := headers.get(KEY_SCHEMA_HEADER):
        return _schema_id(reference) if len(reference) == ID_BYTES.get(reference[0]) else None
    length = ID_BYTES.get(key[0]) if key else None
    return _schema_id(key[:length]) if key and length and len(key) > length else None


def schema_reference(schema_id: str) -> bytes:
    """As a record names this id or GUID."""
    return (
        b"\0" + int(schema_id).to_bytes(4)
        if schema_id.isdecimal()
        else b"\1" + UUID(schema_id).bytes
    )


def _schema_id(reference: bytes) -> str:
    if len(reference) != ID_BYTES.get(reference[0]):
        raise InputError("the schema id is cut short, or is not in Confluent's wire format")
    if reference[0] == 0:
        return str(int.from_bytes(reference[1:]))
    return str(UUID(bytes=reference[1:]))
