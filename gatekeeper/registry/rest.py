"""The requests and replies of Confluent's registry API, apart from how they travel."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from pydantic import Field, ValidationError

from gatekeeper.model.base import Value
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.limits import clipped

ROOTS = ("subjects", "schemas", "compatibility", "config", "mode")
MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"

_OF_THE_CONTENT = frozenset({400, 413, 414, 422})
_READ_ONLY = 42205
_EMPTY_BRACES = re.compile(r'(:\s*)"\{\}"')
_QUOTATION = re.compile(r"""(?s)(?:[{\["]|(?<!\w)'|(?<=: )[-\d]).*?(?=\b[Dd]etails:|\Z)""")
"""From where a message starts to quote, up to the cause that Confluent puts after the schema."""


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: tuple[str, ...]
    """Unescaped segments, so that a subject is one segment whatever is in it."""
    body: Mapping[str, Any] | None = None
    query: Mapping[str, str] = field(default_factory=dict)

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    @property
    def writes(self) -> bool:
        """A lookup and a check are posted, but change nothing."""
        registers = self.method == "POST" and self.path[::2] == ("subjects", "versions")
        return registers or self.method in ("PUT", "DELETE")

    def schema(self) -> "Schema":
        """The one that the body brings."""
        try:
            return Schema.model_validate(self.body)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "the body"
            raise Rejected(422, 42201, f"{where}: {fault['msg']}") from None


class Rejected(Unavailable):
    """The registry answered with an error. To a caller that expects none, that is no answer."""

    def __init__(self, status: int, code: int, reason: str) -> None:
        super().__init__(f"the registry answered {status}: {clipped(reason)}")
        self.status = status
        """Branch on this first: registries agree on the HTTP status more than on `code`."""
        self.code = code
        self.reason = reason

    @property
    def of_the_content(self) -> bool:
        """Whether what was sent is at fault, and not the caller's grants or the registry's mode."""
        return self.status in _OF_THE_CONTENT and self.code != _READ_ONLY

    @property
    def unquoted(self) -> str:
        """The message for a verdict. A registry may quote a default, or the whole schema."""
        reason = _QUOTATION.sub("... ", self.reason).strip()
        return f"the registry answered {self.status}: {clipped(reason, 300)}"


def schema_body(text: str) -> dict[str, str]:
    """Apicurio 2 takes the quotes off a member that is `"{}"`, and then refuses what it has made.

    So the default of `jsonb DEFAULT '{}'` is sent with an escape. As JSON it is the same schema.
    """
    return {"schema": _EMPTY_BRACES.sub(r'\1"\\u007b}"', text)}


@contextmanager
def unless(status: int) -> Iterator[None]:
    """Leaves the block quietly when the registry answers with this status."""
    try:
        yield
    except Rejected as rejection:
        if rejection.status != status:
            raise


class Endpoint(Protocol):
    """Something that answers the API: a server, or the embedded store. Threads may share it."""

    def send(self, call: Call) -> bytes:
        """The body of a success. Raises `Rejected`, or `Unavailable` within a few seconds."""

    def close(self) -> None: ...


class Reference(Value):
    name: str
    subject: str
    version: int


class Schema(Value):
    text: str = Field(alias="schema")
    kind: str | None = Field(default=None, alias="schemaType")
    references: tuple[Reference, ...] | None = None
    subject: str | None = None
    """Where it was found, if the registry says. Its references are in that subject's context."""

    def but_in(self, context: str) -> Self:
        return self.model_copy(update={"subject": context})

    @property
    def is_avro(self) -> bool:
        return (self.kind or "AVRO").upper() == "AVRO"


class Version(Schema):
    subject: str
    version: int
    id: int


def parse_version(segment: str) -> int | None:
    """The number that a path names, or None for the latest."""
    if segment.lower() in ("latest", "-1"):
        return None
    if re.fullmatch("[0-9]{1,10}", segment) and 0 < int(segment) < 2**31:
        return int(segment)
    raise Rejected(422, 42202, "a version is a number from 1, or `latest`")
