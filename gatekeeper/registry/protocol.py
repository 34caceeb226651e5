"""The registry calls that we make, in the forms that Confluent, Karapace and Apicurio share."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from gatekeeper.cdc.framing import SchemaRef, numbering
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.terms import Level
from gatekeeper.registry.apicurio import Apicurio
from gatekeeper.registry.contexts import Contexts, context_of
from gatekeeper.registry.ids import Found, SchemaFinder
from gatekeeper.registry.rest import Call, Endpoint, Reference, Schema, Version, schema_body, unless

_Reply = TypeVar("_Reply")
_PAGE = 1000


class Registered(Value):
    id: int
    version: int | None = None
    """Only newer registries say."""


class Compatibility(Value):
    is_compatible: bool
    messages: tuple[str, ...] | None = None


class _Configured(Value):
    level: Level = Field(alias="compatibilityLevel")


class Registry:
    """Threads may share it. Any call may block for a few seconds and then raise `Unavailable`."""

    def __init__(
        self, endpoint: Endpoint, apicurio: Apicurio | None = None, contexts: Contexts | None = None
    ) -> None:
        """Without `contexts` it has none, and an id is of one schema wherever it is met."""
        self.endpoint, self._apicurio = endpoint, apicurio
        self._contexts = contexts or Contexts()
        self._finder = SchemaFinder(self.ask, contexts)
        self.has_contexts = contexts is not None

    @property
    def is_apicurio(self) -> bool:
        return self._apicurio is not None

    @property
    def apicurio(self) -> Apicurio:
        if self._apicurio is None:
            raise InputError(
                "its schema has one of Apicurio's ids, and registry.url is not Apicurio's, "
                "which ends in /apis/ccompat/v6, v7 or v8"
            )
        return self._apicurio

    def ping(self) -> None:
        """Returns if the registry answers and takes our credentials."""
        with unless(404):
            self.ask(list[str], Call("GET", ("schemas", "types")))
            return
        raise Unavailable("no schema registry answers there; check registry.url and its path")

    def schema(self, ref: SchemaRef | str) -> str:
        """Avro text that stands alone, by the id that a record carries.

        Raises `Rejected` with status 404 for an unknown id, and `InputError` if it is not Avro.
        """
        ref = SchemaRef(ref) if isinstance(ref, str) else ref
        if numbering(ref.id):
            return self.apicurio.schema(ref.id)
        found = self.find(ref)
        if not found.schema.is_avro:
            raise InputError(f"schema {ref} is {found.schema.kind}; only Avro can be read")
        if self._apicurio:
            self._apicurio.refuse_stale_rows(found.schema.references or ())
        return found.text

    def find(self, ref: SchemaRef) -> Found:
        """The schema of any type as it was registered, and its context."""
        return self._finder.find(ref)

    def resolve(self, schema: Schema, subject: str | None = None) -> str:
        """The text of an Avro schema, with its references fetched and put in place.

        One that is not registered yet needs the subject that it is meant for.
        """
        return self._finder.resolve(schema, context_of(subject or schema.subject or ""))

    def subjects(self, prefix: str = "") -> list[str]:
        """Sorted. Some registries ignore paging and the prefix, and others cut the list short."""
        found: set[str] = set()
        while True:
            query = {"offset": str(len(found)), "limit": str(_PAGE), "subjectPrefix": prefix}
            page = self.ask(list[str], Call("GET", ("subjects",), query=query))
            if found.issuperset(page):
                break
            found.update(page)
        # Over a page too: each registration between two calls moves another name into the first.
        if self._apicurio and len(found) >= _PAGE:
            found.update(self._apicurio.subjects(_PAGE))
        names = map(self._contexts.relative, found)
        return sorted(subject for subject in names if subject.startswith(prefix))

    def versions(self, subject: str) -> list[int]:
        with unless(404):
            return self.ask(list[int], Call("GET", ("subjects", subject, "versions")))
        return []

    def version(self, subject: str, version: int | str = "latest") -> Version | None:
        return self.version_by(Call("GET", ("subjects", subject, "versions", str(version))))

    def lookup(self, subject: str, text: str) -> Version | None:
        """The version of the subject that is this schema."""
        return self.version_by(Call("POST", ("subjects", subject), schema_body(text)))

    def version_by(self, call: Call) -> Version | None:
        """By any call under a subject. Never one of its namesake in another context."""
        with unless(404):
            found = self.ask(Version, call)
            return found if self._contexts.is_same(call.path[1], found.subject) else None
        return None

    def register(
        self, subject: str, text: str, references: Sequence[Reference] = ()
    ) -> Registered | None:
        """None if the subject's level refuses it. A schema that it has already is not checked."""
        referring = {"references": list(map(dict, references))} if references else {}
        call = Call("POST", ("subjects", subject, "versions"), {**schema_body(text), **referring})
        with unless(409):
            return self.ask(Registered, call)
        return None

    def check(self, subject: str, version: int, text: str) -> Compatibility | None:
        """At the subject's level, against that version. None if there is no such version."""
        path = ("compatibility", "subjects", subject, "versions", str(version))
        call = Call("POST", path, schema_body(text), {"verbose": "true"})
        with unless(404):
            return self.ask(Compatibility, call)
        return None

    def level(self, subject: str) -> Level:
        """The subject's own, or else the global one."""
        call = Call("GET", ("config", subject), query={"defaultToGlobal": "true"})
        with unless(404):
            return self.ask(_Configured, call).level
        return self.ask(_Configured, Call("GET", ("config",))).level

    def set_level(self, subject: str, level: Level) -> None:
        self.endpoint.send(Call("PUT", ("config", subject), {"compatibility": level.value}))

    def ask(self, kind: type[_Reply], call: Call) -> _Reply:
        """Any call, with its answer read as this type."""
        try:
            reply: _Reply = _adapter(kind).validate_json(self.endpoint.send(call))  # type: ignore[arg-type]
        except ValidationError:
            raise Unavailable(
                f"the answer to {call.method} /{call.path[0]} is not a schema registry's;"
                " check registry.url and its path"
            ) from None
        return reply

    def close(self) -> None:
        self.endpoint.close()
        if self._apicurio:
            self._apicurio.endpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
