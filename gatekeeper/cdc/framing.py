"""Where a record's schema is, found without decoding the record.

Apicurio numbers each schema twice, and global id 7 is seldom content id 7. So an id says which
numbering it is in: `7` or a GUID for Confluent's API, `global:7`, `content:7`, or `apicurio:7`
where the record does not tell.
"""

import re
from collections.abc import Mapping
from typing import Final, Literal, NamedTuple, TypeAlias
from uuid import UUID

from gatekeeper.model.errors import InputError, Unavailable

Headers: TypeAlias = Mapping[str, bytes | None]
ApicurioId: TypeAlias = Literal["global", "content"]
Side: TypeAlias = Literal["key", "value"]

EITHER: Final = "apicurio"
PAYLOAD = b'"payload":'
"""Ends the schema of a JsonConverter record. Inside the schema the word is never a key."""

ID_BYTES = {0: 5, 1: 17}
"""The length of a schema reference by its first byte, which no JSON text starts with."""

WIDE_START, WIDE_BYTES = bytes(5), 9
"""An id of 8 bytes starts as id 0 of 4 bytes would, which no registry gives out."""

_JSON_WITH_ID = re.compile(rb'\{"schemaId":(\d{1,19}),(?="payload":)')
"""Apicurio's ExtJsonConverter keeps Connect's own schema in the registry."""

_GLUE_STARTS = b"\3\0", b"\3\5"
_MARKS = {"global": b"\2", "content": b"\4"}
"""Each starts the signature of an id in one of Apicurio's headers."""


class UnknownSchema(Unavailable):
    """The registry has no schema of this id. A replica that lags may yet get it."""


class SchemaRef(NamedTuple):
    """An id, and where it was met. In each of Confluent's contexts it names another schema."""

    id: str
    topic: str = ""
    side: Side = "value"
    context: str = ""
    """Counts only for an id that has no topic to tell it."""

    def __str__(self) -> str:
        return self.id

    @property
    def subject(self) -> str:
        """Under the usual naming strategy."""
        return f"{self.topic}-{self.side}"

    @property
    def is_number(self) -> bool:
        return self.id.lstrip("-").isdecimal()


class Frame(NamedTuple):
    signature: bytes
    """The bytes that give the schema: a registry reference, or the start of the JSON text."""
    schema_id: str | None
    """Null where the schema is in the record."""
    body: bytes
    header: str | None = None
    """The one that has the id, unless that stands in front of the data."""

    def reference(self, schema_id: str) -> bytes:
        """As this record's header or start would name that schema, which is numbered alike."""
        number = schema_id.rpartition(":")[2]
        if len(self.signature) != WIDE_BYTES:
            return schema_reference(number)
        return b"\0" * (self.header is None) + int(number).to_bytes(8)


class _Side:
    """The names of a key's headers, or of a value's."""

    def __init__(self, side: str) -> None:
        self.marks = {
            f"__{side}_schema_id": b"",
            **{f"apicurio.{side}.{kind}Id": mark for kind, mark in _MARKS.items()},
        }
        self.artifact, self.encoding = f"apicurio.{side}.artifactId", f"apicurio.{side}.encoding"


_VALUE, _KEY = _Side("value"), _Side("key")


def frame(value: bytes, headers: Headers, side: _Side = _VALUE) -> Frame | None:
    """None if no schema comes with the data. A header wins, as in the registries' own clients."""
    if headers and (framed := _by_header(value, headers, side)):
        return framed
    if length := ID_BYTES.get(value[0]):
        length = WIDE_BYTES if value.startswith(WIDE_START) else length
        return Frame(value[:length], _schema_id(value[:length]), value[length:])
    if value.startswith(_GLUE_STARTS):
        raise InputError("it is framed for AWS Glue's schema registry, which is not supported")
    if value.find(b'"schema"', 0, 32) > 0 and (cut := value.find(PAYLOAD)) > 0:
        return Frame(value[:cut], None, b"{" + value[cut:])
    if start := _JSON_WITH_ID.match(value):
        return Frame(start[0], f"{EITHER}:{int(start[1])}", b"{" + value[start.end() :])
    return None


def key_frame(key: bytes | None, headers: Headers) -> Frame | None:
    """Never raises, as a raw number may start as a reference does."""
    try:
        framed = frame(key, headers, _KEY) if key else None
    except InputError:
        return None
    return framed if framed and framed.body else None


def header_signature(headers: Headers) -> bytes | None:
    """The signature of a value whose schema a header names."""
    for name, mark in _VALUE.marks.items():
        if reference := headers.get(name):
            return mark + reference
    return None


def is_reference(signature: bytes) -> bool:
    """Whether it is the id of an Avro schema, and not the start of a JSON text."""
    return signature[0] in ID_BYTES or signature[:1] in _MARKS.values()


def numbering(schema_id: str) -> str:
    """Empty for Confluent's."""
    return schema_id.rpartition(":")[0]


def meanings(framed: Frame, stated: ApicurioId | None) -> tuple[str, ...]:
    """The ids that a reference may stand for. Only a header says which of Apicurio's it has."""
    schema_id = framed.schema_id or ""
    kind, _, number = schema_id.rpartition(":")
    if kind == EITHER:
        return tuple(f"{each}:{number}" for each in ([stated] if stated else _MARKS))
    if stated == "global" and not framed.header and schema_id.isdecimal():
        return (f"{stated}:{number}",)
    return (schema_id,)


def schema_reference(schema_id: str) -> bytes:
    """As Confluent's wire format names this id or GUID."""
    return (
        b"\0" + int(schema_id).to_bytes(4)
        if schema_id.isdecimal()
        else b"\1" + UUID(schema_id).bytes
    )


def _by_header(data: bytes, headers: Headers, side: _Side) -> Frame | None:
    for name, mark in side.marks.items():
        if not (reference := headers.get(name)):
            continue
        if headers.get(side.encoding) == b"JSON":
            raise InputError("it is in Avro's JSON encoding; only the binary one can be read")
        if not mark:
            return Frame(reference, _schema_id(reference), data, name)
        if len(reference) != 8:
            raise InputError(f"the header {name} does not hold an id of 8 bytes")
        kind = name.rpartition(".")[2].removesuffix("Id")
        return Frame(mark + reference, f"{kind}:{int.from_bytes(reference)}", data, name)
    if side.artifact in headers:
        raise InputError("its headers name an Apicurio artifact, and no global or content id")
    return None


def _schema_id(reference: bytes) -> str:
    if len(reference) == WIDE_BYTES and reference.startswith(WIDE_START):
        return f"{EITHER}:{int.from_bytes(reference)}"
    if len(reference) != ID_BYTES.get(reference[0]):
        raise InputError("the schema id is cut short, or is not in Confluent's wire format")
    if reference[0] == 0:
        return str(int.from_bytes(reference[1:]))
    return str(UUID(bytes=reference[1:]))
