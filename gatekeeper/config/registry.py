"""The `registry` section."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from gatekeeper.model.base import Section


class RegistrySettings(Section):
    url: SecretStr | None = None
    """A Confluent-compatible registry; it may have a path. Without it the embedded one is used."""
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    """A bearer token, instead of a username and password."""
    ca_file: Path | None = None
    timeout: Annotated[float, Field(gt=0)] = 2.0
    """Seconds for one request."""
    apicurio_id: Literal["global", "content"] | None = None
    """Which of Apicurio's ids stands in front of a record's data: its converter's `use-id`."""
