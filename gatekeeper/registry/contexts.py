"""Confluent's contexts: registries within a registry, each with its own subjects and ids.

A context is written here as it stands before a subject, `:.name:`. Empty means that of the URL.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Final

from gatekeeper.model.sources import is_among
from gatekeeper.registry.rest import Call

DEFAULT: Final = ":.:"

_BEFORE_A_SUBJECT = re.compile(r":(?:\.[^:]*|\*):")


def context_named(name: str) -> str:
    """Of `sales`, `.sales` or `:.sales:`, which Confluent takes for one."""
    return f":.{name.strip(':').removeprefix('.')}:"


def context_of(subject: str) -> str:
    return found[0] if (found := _BEFORE_A_SUBJECT.match(subject)) else ""


def without_context(subject: str) -> str:
    return subject.removeprefix(context_of(subject))


def qualified(subject: str, context: str) -> str:
    """A subject that names its context keeps it."""
    return subject if context_of(subject) else context + subject


def within(context: str, call: Call) -> Call:
    """What a call means under `/contexts/<name>`."""

    def with_query(name: str) -> Call:
        value = qualified(call.query.get(name, ""), context)
        return replace(call, query={**call.query, name: value})

    match call.path:
        case _ if context == DEFAULT:
            return call
        case ("subjects" | "config" | "mode") as root, subject, *rest:
            return replace(call, path=(root, qualified(subject, context), *rest))
        case "compatibility", "subjects", subject, *rest:
            return replace(call, path=(*call.path[:2], qualified(subject, context), *rest))
        case ("config" | "mode",):
            return replace(call, path=(*call.path, context))
        case ("subjects" | "schemas",):
            return with_query("subjectPrefix")
        case "schemas", "ids", *_:
            return with_query("subject")
    return call


@dataclass(frozen=True)
class Contexts:
    """What the config says of them."""

    of_url: str = DEFAULT
    by_topic: Mapping[str, str] = field(default_factory=dict)
    """The name of a context, by a topic's name or pattern. The first that fits counts."""

    def stated(self, topic: str) -> str | None:
        """The context of a topic's schemas. None leaves it to the registry."""
        for pattern, name in self.by_topic.items():
            if is_among(topic, [pattern]):
                return self.relative(context_named(name))
        return None if self.of_url == DEFAULT else ""

    def relative(self, subject: str) -> str:
        """As a caller of the URL would write a subject that the registry has named in full."""
        return subject.removeprefix(self.of_url)

    def is_same(self, asked: str, answered: str) -> bool:
        """Asked for a subject that its default context lacks, Confluent answers from another."""
        return context_of(self.relative(answered)) in ("", context_of(self.relative(asked)))
