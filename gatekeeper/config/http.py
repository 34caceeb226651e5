"""The `http`, `front` and `webhook` sections."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from gatekeeper.config.consumers import Owner
from gatekeeper.model.base import Section
from gatekeeper.model.tables import Spelled, TableId

MIN_TOKEN_CHARS = 16

_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_HTTP_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)


class Role(Spelled):
    """Each role may also do all that the ones above it may."""

    READER = "reader"
    """Reads verdicts and schemas, and runs checks."""
    PRODUCER = "producer"
    """Registers schemas and submits DDL."""
    OPERATOR = "operator"
    """Accepts, pauses and resumes, and changes the registry's settings."""

    def covers(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)


def _as_token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_CHARS},}}", token):
        raise ValueError(
            f"a token needs {MIN_TOKEN_CHARS} or more ASCII characters and no spaces;"
            " make one with: openssl rand -hex 24"
        )
    return SecretStr(token)


def _as_url(secret: SecretStr) -> SecretStr:
    url = secret.get_secret_value().strip()
    if not _HTTP_URL.fullmatch(url):
        raise ValueError("expected a URL that starts with https:// or http://")
    return SecretStr(url)


def _as_address(listen: str) -> str:
    split_address(listen)
    return listen


Secret = Annotated[SecretStr, AfterValidator(_as_token)]
Address = Annotated[str, AfterValidator(_as_address)]


class TokenSettings(Section):
    token: Secret
    role: Role = Role.READER
    sources: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """Whose DDL a producer may submit, which as a revert can end a hold. By default all."""

    @model_validator(mode="after")
    def _only_producers_have_sources(self) -> Self:
        if self.sources and self.role is not Role.PRODUCER:
            raise ValueError("only a token with the role producer can be limited to sources")
        return self

    def covers(self, source: str) -> bool:
        return self.sources is None or source in self.sources


class FrontSettings(Section):
    enforce: tuple[str, ...] = ()
    """Patterns for the subjects whose registration the rules and contracts may refuse.

    Empty by default, because one refusal stops a whole connector with all its tables.
    """
    subjects: dict[str, TableId] = {}
    """The table of each subject whose name does not tell it."""


class HttpSettings(Section):
    listen: Address = "127.0.0.1:8080"
    """`host:port` or `[v6]:port`. Port 0 takes a free one. Beyond loopback it needs `tokens`."""
    tokens: dict[str, TokenSettings] = {}
    """By the name that the history shows. With none, every caller is an operator."""
    max_body_bytes: Annotated[int, Field(ge=1)] = 4 * 1024 * 1024
    """Of one request."""
    max_held_series: Annotated[int, Field(ge=0)] = 500
    """Of the metric that names each held table and consumer."""

    @model_validator(mode="after")
    def _tokens_tell_callers_apart(self) -> Self:
        owners: dict[SecretStr, str] = {}
        for name, settings in self.tokens.items():
            if (owner := owners.setdefault(settings.token, name)) != name:
                raise ValueError(f"{owner} and {name} have the same token; give each its own")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return split_address(self.listen)


def split_address(listen: str) -> tuple[str, int]:
    pieces = _ADDRESS.fullmatch(listen)
    if not pieces or int(pieces["port"]) > 65535:
        raise ValueError("expected host:port, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:8080")
    return pieces["v6"] or pieces["host"], int(pieces["port"])


class WebhookFormat(Spelled):
    SLACK = "slack"
    """`{"text": ...}`, as a Slack incoming webhook takes."""
    JSON = "json"
    """`{"events": [...]}`, for a program."""


class HookSettings(Section):
    url: Annotated[SecretStr, AfterValidator(_as_url)]
    """Takes a POST."""
    format: WebhookFormat = WebhookFormat.SLACK


def _as_hook(given: object) -> object:
    return {"url": given} if isinstance(given, str) else given


_Hook = Annotated[
    HookSettings, BeforeValidator(_as_hook, json_schema_input_type=HookSettings | str)
]


class WebhookSettings(HookSettings):
    owners: dict[Owner, _Hook] = {}
    """The webhooks that get an owner's news instead: each a URL, or a `url` and a `format`."""
    group_wait: Annotated[float, Field(ge=0)] = 5.0
    """Seconds without further news, after which what has gathered is sent as one."""
    max_wait: Annotated[float, Field(ge=0)] = 60.0
    """Seconds after which it is sent although more keeps coming."""
    page_url: Annotated[str, Field(pattern=r"^https?://[^\s<>|]+$")] | None = None
    """Where people reach the status page. With it, messages link to each table."""
