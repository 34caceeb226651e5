"""`worker.topic_settings`: what the gatekeeper's own topics are made with."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import AfterValidator, BeforeValidator

from gatekeeper.model.base import with_known_keys

_Topic = Literal[
    "*",
    "ddl",
    "observations",
    "state",
    "terms",
    "verdicts",
    "history",
    "replies",
    "heartbeats",
    "judged",
    "relays",
    "dead-letters",
]
_Settings: TypeAlias = dict[str, str | bool | int | float | None]


def _keeping_the_policy(settings: _Settings) -> _Settings:
    if settings.get("cleanup.policy") is not None:
        raise ValueError("cleanup.policy cannot be changed; null leaves it out of the request")
    return settings


TopicSettings: TypeAlias = Annotated[
    dict[_Topic, Annotated[_Settings, AfterValidator(_keeping_the_policy)] | None],
    BeforeValidator(lambda given: with_known_keys(given, get_args(_Topic))),
]
