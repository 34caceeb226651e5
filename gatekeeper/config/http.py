"""The `http` and `webhook` sections."""

from pydantic import SecretStr

from gatekeeper.model.base import Section


class HttpSettings(Section):
    listen: str = "127.0.0.1:8080"


class WebhookSettings(Section):
    url: SecretStr
