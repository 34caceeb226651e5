"""The registry calls that we make, in the forms that Confluent, Karapace and Apicurio share."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from gatekeeper.cdc.framing import numbering
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.terms import Level
from gatekeeper.registry.apicurio import Apicurio
from gatekeeper.registry.references import resolve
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

    def __init__(self, endpoint: Endpoint, apicurio: Apicurio | None = None) -> None:
        self.endpoint, self._apicurio = endpoint, apicurio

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

    def schema(self, schema_id: str) -> str:
        """Avro text that stands alone, by the id that a record carries.

        Raises `Rejected` with status 404 for an unknown id, and `InputError` if it is not Avro.
        """
        if numbering(schema_id):
            return self.apicurio.schema(schema_id)
        schema = self.stored(schema_id)
        if not schema.is_avro:
            raise InputError(f"schema {schema_id} is {schema.kind}; only Avro can be read")
        if self._apicurio:
            self._apicurio.refuse_stale_rows(each.name for each in schema.references or ())
        return self.resolve(schema)

    def stored(self, schema_id: str) -> Schema:
        """As it was registered, with its references."""
        kind = "ids" if schema_id.lstrip("-").isdecimal() else "guids"
        return self.ask(Schema, Call("GET", ("schemas", kind, schema_id)))

    def resolve(self, schema: Schema) -> str:
        """The text of an Avro schema, with its references fetched and put in place."""
        return resolve(schema, self._referred)

    def subjects(self, prefix: str = "") -> list[str]:
        """Sorted. Some registries ignore paging and the prefix, and others cut the list short."""
        found: set[str] = set()
        while True:
            query = {"offset": str(len(found)), "limit": str(_PAGE), "subjectPrefix": prefix}
            page = self.ask(list[str], Call("GET", ("subjects",), query=query))
            if found.issuperset(page):
                return sorted(subject for subject in found if subject.startswith(prefix))
            found.update(page)

    def versions(self, subject: str) -> list[int]:
        with unless(404):
            return self.ask(list[int], Call("GET", ("subjects", subject, "versions")))
        return []

    def version(self, subject: str, version: int | str = "latest") -> Version | None:
        with unless(404):
            return self.ask(Version, Call("GET", ("subjects", subject, "versions", str(version))))
        return None

    def lookup(self, subject: str, text: str) -> Version | None:
        """The version of the subject that is this schema."""
        with unless(404):
            return self.ask(Version, Call("POST", ("subjects", subject), schema_body(text)))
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

    def _referred(self, reference: Reference) -> Schema:
        path = ("subjects", reference.subject, "versions", str(reference.version))
        return self.ask(Schema, Call("GET", path, query={"deleted": "true"}))


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
