"""Apicurio's own API, for the ids that its Confluent-compatible one would take for others.

That one reads every number as a content id or, in its legacy mode, as a global id.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from gatekeeper.cdc.framing import EITHER, UnknownSchema
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.references import inline
from gatekeeper.registry.rest import Call, Endpoint, Rejected

_Path: TypeAlias = tuple[str, ...]
_Reply = TypeVar("_Reply")

_HASHES_REFERENCES = 2, 4, 2
"""The first version to which a schema with other references is another schema."""


class _Denied(Rejected, UnknownSchema):
    pass


class _Reference(Value):
    name: str
    group: str | None = Field(default=None, alias="groupId")
    artifact: str = Field(alias="artifactId")
    version: str | None = None


class _Ids(Value):
    global_id: int = Field(alias="globalId")
    content_id: int = Field(alias="contentId")


class _System(Value):
    version: str


class Apicurio:
    """Version 2 of the API, which Apicurio 3 serves too. Threads may share it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    def schema(self, schema_id: str) -> str:
        """As `Registry.schema`. An id of either kind is only ever asked for if both are one."""
        kind, _, number = schema_id.partition(":")
        path = "ids", "contentIds" if kind == "content" else "globalIds", number
        text, imports = self._text(path), list(self._imports(path, set()))
        self.refuse_stale_rows(name for name, _ in imports)
        return inline(text, imports)

    def refuse_stale_rows(self, references: Iterable[str]) -> None:
        """An envelope that only refers to its row has the same text after an ALTER.

        An old server then gives it the old id, and 2.5000 is read as 250.00.
        """
        if not any(name.endswith(".Value") for name in references):
            return
        version = self._ask(TypeAdapter(_System), ("system", "info")).version
        if () < tuple(map(int, re.findall(r"\d+", version)[:3])) < _HASHES_REFERENCES:
            raise InputError(
                f"its schema has its row by reference, and Apicurio {version} keeps such a "
                "schema's id when the row changes; give the converter "
                "`apicurio.registry.dereference-schema=true`, or upgrade the registry"
            )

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

    def _imports(self, path: _Path, met: set[_Path]) -> Iterator[tuple[str, str]]:
        for reference in self._ask(_REFERENCES, (*path, "references")):
            target = _version(reference.group, reference.artifact, reference.version or "latest")
            if target not in met:
                met.add(target)
                yield reference.name, self._text(target)
                yield from self._imports(target, met)

    def _ask(self, kind: TypeAdapter[_Reply], path: _Path) -> _Reply:
        try:
            return kind.validate_json(self._text(path))
        except ValidationError:
            raise Unavailable(f"the answer to GET /{path[0]} is not Apicurio's") from None

    def _text(self, path: _Path) -> str:
        try:
            return self.endpoint.send(Call("GET", path)).decode(errors="replace")
        except Rejected as error:
            if error.status == 404:
                raise _Denied(error.status, error.code, error.reason) from error
            raise


_REFERENCES = TypeAdapter(list[_Reference])


def _version(group: str | None, artifact: str, version: str) -> _Path:
    return "groups", group or "default", "artifacts", artifact, "versions", version
