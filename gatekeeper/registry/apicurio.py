"""Apicurio's own API, for the ids that its Confluent-compatible one would take for others.

That one reads every number as a content id or, in its legacy mode, as a global id.
"""

import json
import re
import time
from collections.abc import Iterable, Iterator
from itertools import count
from typing import TypeAlias, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from gatekeeper.cdc.framing import EITHER, UnknownSchema
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.ids import Ambiguous
from gatekeeper.registry.references import inline
from gatekeeper.registry.rest import Call, Endpoint, Reference, Rejected, unless

_Path: TypeAlias = tuple[str, ...]
_Reply = TypeVar("_Reply")

ENVELOPE_WITHIN = 10.0
"""Seconds. A converter registers a changed row first, and then the envelope that refers to it."""

_TELLS_REFERENCES_APART = 3, 0, 11
"""The first release to whose converter a schema with other references is another schema."""

_DEREFERENCE = "give the converter `apicurio.registry.dereference-schema=true`, or upgrade"


class _Denied(Rejected, UnknownSchema):
    pass


class _Reference(Value):
    name: str
    group: str | None = Field(default=None, alias="groupId")
    artifact: str = Field(alias="artifactId")
    version: str | None = None

    @property
    def path(self) -> _Path:
        return _version(self.group, self.artifact, self.version or "latest")


class _Ids(Value):
    global_id: int = Field(alias="globalId")
    content_id: int = Field(alias="contentId")


class _Artifact(Value):
    id: str


class _Page(Value):
    artifacts: tuple[_Artifact, ...]


class _System(Value):
    version: str


class Apicurio:
    """Version 2 of the API, which Apicurio 3 serves too. Threads may share it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._doubted_since: dict[_Path, float] = {}

    def schema(self, schema_id: str) -> str:
        """As `Registry.schema`. An id of either kind is only ever asked for if both are one."""
        kind, _, number = schema_id.partition(":")
        path = "ids", "contentIds" if kind == "content" else "globalIds", number
        text, imports = self._text(path), list(self._imports(path, set()))
        self._refuse_stale_rows(reference for reference, _ in imports)
        return inline(text, [(reference.name, imported) for reference, imported in imports])

    def refuse_stale_rows(self, references: Iterable[Reference]) -> None:
        """Of a schema that the compatible API gave."""
        self._refuse_stale_rows(
            _Reference(name=each.name, artifactId=each.subject, version=str(each.version))
            for each in references
        )

    def subjects(self, page_size: int) -> Iterator[str]:
        """All of them. The compatible API of Apicurio 2 stops at 1,000, and does not say so."""
        path = "groups", "default", "artifacts"
        for offset in count(0, page_size):
            query = {"orderby": "createdOn", "offset": str(offset), "limit": str(page_size)}
            if not (artifacts := self._ask(TypeAdapter(_Page), path, **query).artifacts):
                return
            yield from (artifact.id for artifact in artifacts)

    def id_of(self, subject: str, version: int, text: str, kind: str) -> str | None:
        """Of a schema that the compatible API registered. None if this version is another."""
        path = _version(None, subject, str(version))
        if json.loads(self._text(path)) != json.loads(text):
            return None
        ids = self._ask(TypeAdapter(_Ids), (*path, "meta"))
        if kind == EITHER and ids.global_id != ids.content_id:
            raise InputError(
                "its records do not show which of Apicurio's ids they have; "
                "set registry.apicurio_id to the converter's `use-id`"
            )
        return f"{kind}:{ids.content_id if kind == 'content' else ids.global_id}"

    def _refuse_stale_rows(self, references: Iterable[_Reference]) -> None:
        """An envelope that only refers to its row has the same text after an ALTER.

        An old converter then writes the old id, and 2.5000 is read as 250.00. Only the server's
        release can be asked for. On a newer server, an old converter shows by what it leaves there.
        """
        if not (row := next((each for each in references if each.name.endswith(".Value")), None)):
            return
        version = self._ask(TypeAdapter(_System), ("system", "info")).version
        if () < tuple(map(int, re.findall(r"\d+", version)[:3])) < _TELLS_REFERENCES_APART:
            raise InputError(
                f"its schema has its row by reference, and the converter of Apicurio {version} "
                f"keeps such a schema's id when the row changes; {_DEREFERENCE} both"
            )
        if not self._changed_without_envelope(row):
            self._doubted_since.pop(row.path, None)
            return
        now = time.monotonic()
        is_recent = now < self._doubted_since.setdefault(row.path, now) + ENVELOPE_WITHIN
        raise (Ambiguous if is_recent else InputError)(
            f"its schema has its row by reference, and kept its id when {row.name} changed; "
            f"{_DEREFERENCE} it"
        )

    def _changed_without_envelope(self, row: _Reference) -> bool:
        """Whether the row has a next version, and no schema refers to that."""
        if row.version and row.version.isdecimal():
            following = _version(row.group, row.artifact, str(int(row.version) + 1))
            with unless(404):
                number = self._ask(TypeAdapter(_Ids), (*following, "meta")).global_id
                path = "ids", "globalIds", str(number), "references"
                return not self._ask(_REFERENCES, path, refType="INBOUND")
        return False

    def _imports(self, path: _Path, met: set[_Path]) -> Iterator[tuple[_Reference, str]]:
        for reference in self._ask(_REFERENCES, (*path, "references")):
            if (target := reference.path) not in met:
                met.add(target)
                yield reference, self._text(target)
                yield from self._imports(target, met)

    def _ask(self, kind: TypeAdapter[_Reply], path: _Path, **query: str) -> _Reply:
        try:
            return kind.validate_json(self._text(path, **query))
        except ValidationError:
            raise Unavailable(f"the answer to GET /{path[0]} is not Apicurio's") from None

    def _text(self, path: _Path, **query: str) -> str:
        try:
            return self.endpoint.send(Call("GET", path, query=query)).decode(errors="replace")
        except Rejected as error:
            if error.status == 404:
                raise _Denied(error.status, error.code, error.reason) from error
            raise


_REFERENCES = TypeAdapter(list[_Reference])


def _version(group: str | None, artifact: str, version: str) -> _Path:
    return "groups", group or "default", "artifacts", artifact, "versions", version
