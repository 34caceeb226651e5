"""Finds the schema that a record's id names.

Each of Confluent's contexts counts its own ids, so 7 may be `decimal(10,2)` in one and
`decimal(12,4)` in another, and the data fits both. The record's topic tells which is meant.
"""

import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from gatekeeper.cdc.framing import SchemaRef
from gatekeeper.logs import get_logger
from gatekeeper.model.base import Value
from gatekeeper.model.errors import Unavailable
from gatekeeper.registry.contexts import (
    DEFAULT,
    Contexts,
    context_named,
    context_of,
    qualified,
    without_context,
)
from gatekeeper.registry.references import defined_name, resolve
from gatekeeper.registry.rest import Call, Reference, Rejected, Schema, unless

SEARCH_EVERY = 60.0
"""Seconds. A search asks every context. In between, only the one that had the schema is asked."""

_PLACES_KEPT = 10_000
_SAY_WHICH = "name its context in registry.contexts"

_Reply = TypeVar("_Reply")
_log = get_logger(__name__)


class Ambiguous(Unavailable):
    """The id may be of two schemas. Its records are sound, so they wait, and are not skipped."""


class _Ask(Protocol):
    def __call__(self, kind: type[_Reply], call: Call) -> _Reply: ...


class Found(NamedTuple):
    schema: Schema
    """As it was registered."""
    text: str
    """With its references in place, if it is Avro."""
    context: str
    asked_as: str
    """The subject by which the registry gave it."""


class _Place(NamedTuple):
    context: str
    asked_as: str
    text_hash: int
    good_until: float


class _Use(Value):
    subject: str


class _GuidUse(Value):
    context: str
    id: int


class SchemaFinder:
    """Threads may share it. `contexts` is None for a registry that is known to have none."""

    def __init__(self, ask: _Ask, contexts: Contexts | None) -> None:
        self._ask, self._contexts = ask, contexts
        self._places: dict[SchemaRef, _Place] = {}

    def find(self, ref: SchemaRef) -> Found:
        """Raises `Rejected` with status 404, or `Ambiguous`."""
        if self._contexts is None or not ref.topic:
            return self._fetch(ref.id, ref.context, ref.context)
        place, now = self._places.get(ref), time.monotonic()
        if place and now < place.good_until:
            with unless(404):
                found = self._fetch(ref.id, place.asked_as, place.context)
                if hash(found.text) == place.text_hash:
                    return found
        self._places.pop(ref, None)
        found = self._search(ref, self._contexts.stated(ref.topic))
        if len(self._places) >= _PLACES_KEPT:
            self._places.clear()
        place = _Place(found.context, found.asked_as, hash(found.text), now + SEARCH_EVERY)
        self._places[ref] = place
        return found

    def resolve(self, schema: Schema, context: str) -> str:
        """The text of an Avro schema of that context, with its references put in place."""
        return resolve(schema.but_in(context), self._referred)

    def _search(self, ref: SchemaRef, stated: str | None) -> Found:
        if not ref.is_number:
            return self._by_guid(ref, stated)
        if stated is not None:
            return self._found(*self._offered(ref, stated), stated)
        named = self._named_contexts()
        owners = self._holders(ref.id, [context + ref.subject for context in named])
        try:
            schema, asked_as = self._offered(ref, "")
        except Rejected as denial:
            if denial.status == 404 and (found := self._by_name(ref, self._holders(ref.id, named))):
                return found
            raise
        subjects = self._subjects(ref, schema, asked_as) if named or schema.references else []
        subjects = subjects or [o.asked_as for o in owners if o.schema.text == schema.text]
        offered = self._found(schema, asked_as, context_of(subjects[0]) if subjects else "")
        if owners or ref.subject in map(without_context, subjects):
            return _agreed(ref, [offered, *owners])
        return self._unlisted(ref, offered, self._holders(ref.id, named))

    def _offered(self, ref: SchemaRef, context: str) -> tuple[Schema, str]:
        """As Confluent's own readers ask. Under another naming strategy that subject is unknown."""
        with unless(403), unless(404):
            return self._get(ref.id, context + ref.subject), context + ref.subject
        return self._get(ref.id, context), context

    def _unlisted(self, ref: SchemaRef, default: Found, others: Sequence[Found]) -> Found:
        """No context has the id under the topic's subject, so Confluent gives the default one's."""
        rivals = [other for other in others if other.text != default.text]
        if not rivals:
            return default
        if found := self._by_name(ref, [default, *rivals]):
            return found
        _log.warning(
            "several contexts have this schema id, and none under the topic's subject; "
            f"the default context's is used. To be sure, {_SAY_WHICH}",
            topic=ref.topic,
            schema_id=ref.id,
        )
        return default

    def _by_name(self, ref: SchemaRef, holders: Sequence[Found]) -> Found | None:
        """Debezium names a schema after its topic, whatever the subject is."""
        named = [found for found in holders if _is_named_for(ref.topic, found.text)]
        return _agreed(ref, named) if named else None

    def _by_guid(self, ref: SchemaRef, stated: str | None) -> Found:
        """A GUID is of one text in every context, but its references are each context's own."""
        schema, contexts = self._get(ref.id, ""), [stated or ""]
        if schema.references and stated is None:
            uses = self._listed(list[_GuidUse], Call("GET", ("schemas", "guids", ref.id, "ids")))
            ids = {context_named(use.context).removeprefix(DEFAULT): use.id for use in uses}
            owning = [c for c, number in ids.items() if self._lists(c, number, ref.subject)]
            contexts = owning or list(ids) or contexts
        return _agreed(ref, [self._found(schema, "", context) for context in contexts])

    def _lists(self, context: str, number: int, subject: str) -> bool:
        return context + subject in self._uses(str(number), context)

    def _subjects(self, ref: SchemaRef, schema: Schema, asked_as: str) -> list[str]:
        """Before version 8 the answer does not say where it was found."""
        return [schema.subject] if schema.subject else self._uses(ref.id, asked_as)

    def _uses(self, number: str, asked_as: str) -> list[str]:
        query = {"deleted": "true", **_under(asked_as)}
        call = Call("GET", ("schemas", "ids", number, "versions"), query=query)
        return [use.subject for use in self._listed(list[_Use], call)]

    def _named_contexts(self) -> list[str]:
        names = self._listed(list[str], Call("GET", ("contexts",)))
        return [context for context in map(context_named, names) if context != DEFAULT]

    def _holders(self, number: str, subjects: Sequence[str]) -> list[Found]:
        """The answers for those of these qualified subjects, or contexts, that have the id."""
        holders = []
        for subject in subjects:
            with unless(403), unless(404):
                holders.append((self._get(number, subject), subject))
        return [self._found(schema, subject, context_of(subject)) for schema, subject in holders]

    def _listed(self, kind: type[list[_Reply]], call: Call) -> list[_Reply]:
        """Empty where the registry lacks the route, or does not grant it to us."""
        with suppress(Rejected):
            return self._ask(kind, call)
        return []

    def _fetch(self, schema_id: str, asked_as: str, context: str) -> Found:
        return self._found(self._get(schema_id, asked_as), asked_as, context)

    def _found(self, schema: Schema, asked_as: str, context: str) -> Found:
        text = self.resolve(schema, context) if schema.is_avro else schema.text
        return Found(schema, text, context, asked_as)

    def _get(self, schema_id: str, subject: str) -> Schema:
        if not SchemaRef(schema_id).is_number:
            return self._ask(Schema, Call("GET", ("schemas", "guids", schema_id)))
        return self._ask(Schema, Call("GET", ("schemas", "ids", schema_id), query=_under(subject)))

    def _referred(self, reference: Reference, parent: Schema) -> Schema:
        """In its parent's context. Before 7.6 Confluent took it as written, so that comes next."""
        subject = qualified(reference.subject, context_of(parent.subject or ""))
        if self._contexts and subject != reference.subject:
            with unless(404):
                return self._version(subject, reference.version)
        return self._version(reference.subject, reference.version)

    def _version(self, subject: str, version: int) -> Schema:
        path = ("subjects", subject, "versions", str(version))
        found = self._ask(Schema, Call("GET", path, query={"deleted": "true"}))
        return found if found.subject else found.but_in(context_of(subject))


def _under(subject: str) -> dict[str, str]:
    return {"subject": subject} if subject else {}


def _agreed(ref: SchemaRef, candidates: Sequence[Found]) -> Found:
    if len({found.text for found in candidates}) == 1:
        return candidates[0]
    names = sorted({(found.context or DEFAULT).strip(":") for found in candidates})
    raise Ambiguous(
        f"schema {ref.id} of the topic {ref.topic} differs between the contexts "
        f"{' and '.join(map(repr, names))}; {_SAY_WHICH}"
    )


def _is_named_for(topic: str, text: str) -> bool:
    with suppress(ValueError):
        namespace = (defined_name(json.loads(text)) or "").rpartition(".")[0]
        return re.sub(r"\W", "_", namespace) == re.sub(r"\W", "_", topic)
    return False
