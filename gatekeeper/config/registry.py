"""The `registry` section."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from gatekeeper.model.base import Section
from gatekeeper.model.sources import TopicPattern

_Identifier = Annotated[str, Field(pattern=r"^[!-~]+$")]


class OAuthSettings(Section):
    token_url: SecretStr
    """Where client credentials are exchanged for a token."""
    client_id: str
    client_secret: SecretStr
    scope: str | None = None


class RegistrySettings(Section):
    url: SecretStr | None = None
    """A Confluent-compatible registry; it may have a path. Without it the embedded one is used."""
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    """A bearer token, instead of a username and password."""
    token_file: Path | None = None
    """Holds a bearer token that something else renews. It is read for each request."""
    oauth: OAuthSettings | None = None
    """Gets bearer tokens, and renews each before it expires."""
    logical_cluster: _Identifier | None = None
    """Confluent Cloud's id of the registry, such as `lsrc-a1b2c3`, to go with a bearer token."""
    identity_pool_id: _Identifier | None = None
    """Confluent Cloud's identity pool, such as `pool-a1b2`, to go with a bearer token."""
    ca_file: Path | None = None
    cert_file: Path | None = None
    """A client certificate in PEM, with its chain."""
    key_file: Path | None = None
    """Its private key, unless that is in `cert_file` too."""
    key_password: SecretStr | None = None
    timeout: Annotated[float, Field(gt=0)] = 2.0
    """Seconds for one request."""
    contexts: dict[TopicPattern, Annotated[str, Field(pattern=r"^[\w.-]+$")]] = {}
    """Confluent's context by topic or `^` pattern, where the topic's subject does not tell it."""
    apicurio_id: Literal["global", "content"] | None = None
    """Which of Apicurio's ids stands in front of a record's data: its converter's `use-id`."""
