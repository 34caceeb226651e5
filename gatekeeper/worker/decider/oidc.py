"""Asks an OIDC endpoint for tokens as librdkafka does, since Faust's client cannot."""

import base64
import json
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.kafka.oauth import CALLBACK
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.oauth.endpoint import request_token
from gatekeeper.oauth.tokens import Token

_PREFIX = "sasl.oauthbearer."
_JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_NEEDS = {
    "client_credentials": ("token.endpoint.url", "client.id", "client.secret"),
    _JWT_BEARER: ("token.endpoint.url", "assertion.file"),
}
"""By grant."""

_UNSUPPORTED = (
    "assertion.private.key.file",
    "assertion.private.key.pem",
    "metadata.authentication.type",
)


@dataclass(frozen=True, eq=False, repr=False)
class TokenEndpoint:
    """A source of tokens."""

    settings: dict[str, str]
    """Those of `sasl.oauthbearer`, without that prefix."""
    trust: ssl.SSLContext

    @classmethod
    def of(cls, kafka: dict[str, str], trust: ssl.SSLContext) -> "TokenEndpoint":
        own = {n.removeprefix(_PREFIX): v for n, v in kafka.items() if n.startswith(_PREFIX)}
        for name in _UNSUPPORTED:
            if own.get(name, "none") != "none":
                raise InputError(
                    f"kafka.{_PREFIX}{name}: the decider's client cannot get its tokens this way; "
                    f"get them in a function, and name that in {CALLBACK}"
                )
        grant = own["grant.type"] = own.get("grant.type", "client_credentials").lower()
        if grant not in _NEEDS:
            raise InputError(f"kafka.{_PREFIX}grant.type: expected {' or '.join(_NEEDS)}")
        for name in _NEEDS[grant]:
            if name not in own:
                raise InputError(f"kafka.{_PREFIX}{name}: the grant {grant} needs it")
        return cls(own, trust)

    def __call__(self) -> Token:
        try:
            body = self._ask()
        except Unavailable as error:
            raise _no_token(str(error)) from None
        except OSError as error:
            raise _no_token(f"assertion.file: {error.strerror}") from None
        try:
            answer = json.loads(body)
            value = answer.get("access_token") or answer["id_token"]
            claims = json.loads(base64.urlsafe_b64decode(value.split(".")[1] + "=="))
            return Token(value, float(claims["exp"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _no_token("its answer has no JWT with an expiry") from None

    def _ask(self) -> bytes:
        own, login = self.settings, None
        form, scope = f"grant_type={own['grant.type']}", own.get("scope")
        if own["grant.type"] == _JWT_BEARER:
            # Read each time, since Kubernetes rotates it.
            form += f"&assertion={Path(own['assertion.file']).read_text('utf-8-sig').strip()}"
            scope = scope and quote(scope, safe="")
        else:
            # librdkafka does not escape this grant's scope, so the config may have done so.
            login = own["client.id"], own["client.secret"]
        form += f"&scope={scope}" if scope else ""
        return request_token(own["token.endpoint.url"], form, login, self.trust, TIMEOUT)


def _no_token(cause: str) -> Unavailable:
    return Unavailable(f"{_PREFIX}token.endpoint.url gave no token: {cause}")
