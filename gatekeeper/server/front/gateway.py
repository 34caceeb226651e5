"""Passes calls on to the registry, and adds our review to the two kinds that ask a question."""

import json
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError
from gatekeeper.registry.contexts import without_context
from gatekeeper.registry.protocol import Compatibility, Registry
from gatekeeper.registry.rest import Call, Rejected, Schema, parse_version, unless
from gatekeeper.schemas.avro.graph import parse_schema
from gatekeeper.server.front.review import Opinion, Review

log = get_logger(__name__)


class Answer(NamedTuple):
    body: bytes
    warnings: Sequence[str] = ()
    """The findings that `on_drift: warn` let through."""


class Gateway:
    def __init__(self, registry: Registry, review: Review, enforced: Sequence[str]) -> None:
        self._registry = registry
        self._review = review
        self._enforced = enforced

    def send(self, call: Call) -> Answer:
        match call.method, *call.path:
            case "POST", "compatibility", "subjects", subject, "versions", *version if (
                len(version) <= 1 and call.schema().is_avro
            ):
                return self._check(call, subject, *version)
            case "POST", "subjects", subject, "versions" if self._enforces(subject):
                warnings = self._vet(call, subject)
                return Answer(self._registry.endpoint.send(call), warnings)
        return Answer(self._registry.endpoint.send(call))

    def _check(self, call: Call, subject: str, version: str | None = None) -> Answer:
        number = parse_version(version or "latest")
        old = self._registry.version(subject, number or "latest")
        if old is None and number:
            raise Rejected(404, 40402, f"the subject {subject!r} has no version {number}")
        levels = self._ask_level(call, subject, version)
        passes = all(answer.is_compatible for answer in levels)
        messages = [message for answer in levels for message in answer.messages or ()]
        if not passes and not messages:
            messages.append("the subject's compatibility level refuses it")
        try:
            opinion = self._opinion(subject, old, call.schema())
        except Rejected as invalid:
            if not call.flag("verbose"):
                raise
            opinion = Opinion([] if invalid.reason in messages else [invalid.reason], [])
            passes = False
        passes = passes and not opinion.refusals
        if passes and opinion.warnings:
            log.warning("check let through", subject=subject, findings=opinion.warnings)
        # Confluent's Java client before 7.6 ignores `is_compatible`, and fails on any message.
        # No other member can hold the warnings either: those before 6.2 refuse an unknown one.
        messages = [] if passes else [*opinion.refusals, *messages, *opinion.warnings]
        shown = {"messages": messages} if messages or call.flag("verbose") else {}
        return Answer(json.dumps({"is_compatible": passes, **shown}).encode(), opinion.warnings)

    def _ask_level(self, call: Call, subject: str, version: str | None) -> list[Compatibility]:
        """The registry's answers, as Confluent's would be, also where it lacks the route."""
        with unless(404):
            return [self._registry.ask(Compatibility, call)]
        versions = [] if version else self._registry.versions(subject)
        if versions and not self._registry.level(subject).transitive:
            versions = versions[-1:]
        calls = (replace(call, path=(*call.path, str(number))) for number in reversed(versions))
        return [self._registry.ask(Compatibility, each) for each in calls]

    def _enforces(self, subject: str) -> bool:
        names = {subject, without_context(subject)}
        return any(fnmatchcase(name, pattern) for name in names for pattern in self._enforced)

    def _vet(self, call: Call, subject: str) -> list[str]:
        """The warnings. Raises `Rejected` if the registration must not go on."""
        schema = call.schema()
        old = self._registry.version(subject) if schema.is_avro else None
        if not schema.is_avro or (old and self._is_registered(call)):
            return []
        opinion = self._opinion(subject, old, schema)
        if opinion.refusals:
            log.warning("registration refused", subject=subject, findings=opinion.refusals)
            raise Rejected(409, 409, f"refused for {subject!r}: {'; '.join(opinion.refusals)}")
        if opinion.warnings:
            log.warning("registration let through", subject=subject, findings=opinion.warnings)
        return opinion.warnings

    def _opinion(self, subject: str, old: Schema | None, new: Schema) -> Opinion:
        before = self._registry.resolve(old) if old and old.is_avro else None
        try:
            after = self._registry.resolve(new, subject)
            parse_schema(after)
        except (InputError, Rejected) as error:
            raise Rejected(422, 42201, str(error)) from error
        return self._review.opinion(subject, before, after)

    def _is_registered(self, call: Call) -> bool:
        """A serializer registers its schema at each start, and must get its id back."""
        if (call.body or {}).get("version") not in (None, 0):
            return False  # This asks for a new version, even of a schema that the subject has.
        return self._registry.version_by(replace(call, path=call.path[:2])) is not None
