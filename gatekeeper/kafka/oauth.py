"""SASL OAUTHBEARER for librdkafka's clients: tokens from a callback, or from an OIDC endpoint.

Either way they are renewed on a thread of the client's, so one that is idle needs no polling.
"""

import logging
import os
import pkgutil
import re
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError

from gatekeeper.kafka.settings import Settings
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.oauth.endpoint import known_cause
from gatekeeper.oauth.tokens import RETRY_AFTER, Token, Tokens

CALLBACK = "oauth_cb"

_MILLISECONDS_FROM = 10**11
"""As seconds this is the year 5138, and as milliseconds 1973. AWS's signer gives milliseconds."""

_QUOTES_ENDPOINT = re.compile(r"Failed to (retrieve \w+|acquire SASL OAUTHBEARER) token")


def _discreet(text: str) -> str:
    if _QUOTES_ENDPOINT.search(text):
        return f"sasl.oauthbearer.token.endpoint.url gave no token{known_cause(text)}"
    return text


def _log_discreetly(record: logging.LogRecord) -> bool:
    record.msg, record.args = _discreet(record.getMessage()), None
    return True


LOG = logging.getLogger("librdkafka")
"""For clients, whose own lines would go to standard error and quote the token endpoint."""
LOG.addHandler(logging.NullHandler())
LOG.addFilter(_log_discreetly)


@dataclass(frozen=True, repr=False)
class Callback:
    """A function as confluent-kafka's `oauth_cb` takes it, as a source of tokens."""

    function: Callable[[str | None], Any] = field(hash=False)
    argument: str | None

    @classmethod
    def of(cls, settings: Settings) -> "Callback":
        given, argument = settings[CALLBACK], settings.get("sasl.oauthbearer.config")
        function = _imported(given) if isinstance(given, str) else given
        if not callable(function):
            raise InputError(f"kafka.{CALLBACK}: expected a function, or its module:function")
        return cls(function, None if argument is None else str(argument))

    def __call__(self) -> Token:
        try:
            answer = self.function(self.argument)
        except Exception as error:
            # Its text may quote a credential.
            raise Unavailable(f"{CALLBACK} raised {type(error).__name__}") from None
        match answer:
            case (str(value), int() | float() as expiry, *more) if value and _is_rest(more):
                return Token(value, expiry / 1000 if expiry > _MILLISECONDS_FROM else expiry, *more)
        raise Unavailable(
            f"{CALLBACK} must return (token, time of expiry[, principal, extensions])"
        )


@lru_cache(maxsize=64)
def tokens_of(callback: Callback) -> Tokens:
    """The clients of a process share those of one callback."""
    return Tokens(callback, "Kafka")


if hasattr(os, "register_at_fork"):
    # A fetch that was under way has no thread in the child, and would never end.
    os.register_at_fork(after_in_child=tokens_of.cache_clear)


def with_tokens(given: Settings) -> Settings:
    """Blocks for a callback's first token, and raises `Unavailable` if there is none."""
    settings = {name: value for name, value in given.items() if name != CALLBACK}
    if not uses_tokens(given):
        return settings
    if CALLBACK in given:
        tokens = tokens_of(Callback.of(given))
        tokens.latest()  # The client would wait 10 s, and then not say what went wrong.
        return settings | {CALLBACK: partial(_hand_over, tokens, extensions(given))}
    if is_oidc(given):
        if listener := given.get("error_cb"):
            settings["error_cb"] = partial(_tell_discreetly, listener)
        return {"logger": LOG} | settings
    if str(given.get("enable.sasl.oauthbearer.unsecure.jwt")).lower() in ("true", "t", "1"):
        return settings
    raise no_source()


def no_source() -> InputError:
    return InputError(
        f"kafka.sasl.mechanism: OAUTHBEARER needs sasl.oauthbearer.method: oidc, or {CALLBACK}"
    )


def is_oidc(settings: Settings) -> bool:
    return str(settings.get("sasl.oauthbearer.method")).lower() == "oidc"


def extensions(settings: Settings) -> dict[str, str]:
    listed = filter(None, str(settings.get("sasl.oauthbearer.extensions", "")).split(","))
    pairs = [pair.strip().partition("=") for pair in listed]
    if not all(name and equals for name, equals, _ in pairs):
        raise InputError("kafka.sasl.oauthbearer.extensions: expected name=value,name=value")
    return {name: value for name, _, value in pairs}


def uses_tokens(settings: Settings) -> bool:
    is_sasl = str(settings.get("security.protocol")).upper().startswith("SASL")
    return is_sasl and settings.get("sasl.mechanism") == "OAUTHBEARER"


def _imported(name: str) -> object:
    """The working directory is searched too, as for a consumer's model."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", name):
        return None
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        cause = error if isinstance(error, ImportError | AttributeError) else type(error).__name__
        raise InputError(f"kafka.{CALLBACK}: cannot be imported: {cause}") from None


def _is_rest(more: list[Any]) -> bool:
    """On anything else the client gives up asking for tokens, without a word."""
    match more:
        case [] | [str()]:
            return True
        case [str(), dict(pairs)]:
            return all(isinstance(part, str) for pair in pairs.items() for part in pair)
    return False


def _hand_over(
    tokens: Tokens, configured: Mapping[str, str], _: str | None
) -> tuple[str, float, str, dict[str, str]]:
    """Through an outage the client gets the last token, which it would keep using anyway.

    A failure would make it wait 10 s to ask again, and would keep a new client from being made.
    """
    token = tokens.latest()
    ask_again_by = max(token.expires_at, time.time() + RETRY_AFTER)
    return token.value, ask_again_by, token.principal, {**configured, **token.extensions}


def _tell_discreetly(listener: Callable[[KafkaError], object], error: KafkaError) -> None:
    text = _discreet(error.str())
    listener(error if text == error.str() else KafkaError(error.code(), text))
