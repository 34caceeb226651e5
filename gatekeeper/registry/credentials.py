"""What a request shows a registry: a password, or a bearer token that may need renewing.

No message here quotes a secret, nor a token server's own words, which may repeat one.
"""

import ssl
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import urlencode

import httpx
from pydantic import Field, SecretStr, ValidationError

from gatekeeper.config.registry import OAuthSettings, RegistrySettings
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.oauth.endpoint import request_token
from gatekeeper.oauth.tokens import Token, Tokens


def checked_url(secret: SecretStr, key: str, example: str) -> httpx.URL:
    problem = InputError(f"{key}: expected a URL such as {example}")
    try:
        url = httpx.URL(secret.get_secret_value().strip())
    except httpx.InvalidURL:
        raise problem from None  # Its own text may quote a part of the password.
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise problem
    if b"@" in url.raw_path or "@" in url.fragment:
        raise InputError(f"{key}: percent-encode the password, or give it in a key of its own")
    return url


def cloud_headers(settings: RegistrySettings) -> dict[str, str]:
    headers = {
        "target-sr-cluster": settings.logical_cluster,
        "Confluent-Identity-Pool-Id": settings.identity_pool_id,
    }
    return {name: value for name, value in headers.items() if value}


def authentication(settings: RegistrySettings, url: httpx.URL) -> httpx.Auth | None:
    username = settings.username or url.username
    password = settings.password.get_secret_value() if settings.password else url.password
    ways = (username or password, settings.token, settings.token_file, settings.oauth)
    if sum(map(bool, ways)) > 1:
        raise InputError(
            "registry: give only one of a username and password, token, token_file and oauth"
        )
    if settings.oauth:
        source = _ClientCredentials(settings.oauth, settings.timeout, settings.ca_file)
        tokens = Tokens(source, "the registry")
        return _Bearer(lambda refused=None: tokens.valid(refused).value)
    if settings.token_file:
        return _Bearer(_TokenFile(settings.token_file))
    if settings.token:
        if not _is_token(token := settings.token.get_secret_value().strip()):
            raise InputError("registry.token: expected one line of ASCII")
        return _Bearer(lambda refused=None: token)
    return httpx.BasicAuth(username, password) if username or password else None


def _is_token(text: str) -> bool:
    """httpx would refuse any other header later, with an error that quotes it."""
    return bool(text) and text.isascii() and text.isprintable()


class _TokenGetter(Protocol):
    def __call__(self, refused: str | None = None) -> str:
        """The present one: if it can be, another than `refused`. Raises `Unavailable`."""


class _Bearer(httpx.Auth):
    def __init__(self, tokens: _TokenGetter) -> None:
        self._tokens = tokens

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {(token := self._tokens())}"
        response = yield request
        if response.status_code == 401 and (renewed := self._tokens(refused=token)) != token:
            request.headers["Authorization"] = f"Bearer {renewed}"
            yield request


class _TokenFile:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._last: str | None = None

    def __call__(self, refused: str | None = None) -> str:
        """A file that is being replaced may be missing or empty. The last token serves then."""
        fault = "expected one line of ASCII"
        try:
            if _is_token(token := self._path.read_text("utf-8-sig", "replace").strip()):
                self._last = token
        except OSError as error:
            fault = str(error.strerror)
        if self._last is None:
            raise Unavailable(f"registry.token_file: {self._path}: {fault}")
        return self._last


class _Grant(Value):
    access_token: SecretStr
    expires_in: float = Field(default=300, gt=0)
    """Where the server does not say, a token that expires sooner is renewed once it is refused."""


class _ClientCredentials:
    """OAuth's grant for programs, as a source of tokens."""

    def __init__(self, settings: OAuthSettings, timeout: float, ca_file: Path | None) -> None:
        key, example = "registry.oauth.token_url", "https://login.example.com/oauth2/token"
        self._url = checked_url(settings.token_url, key, example).copy_with(userinfo=b"")
        self._login = settings.client_id, settings.client_secret.get_secret_value()
        scope = {"scope": settings.scope} if settings.scope else {}
        self._form = urlencode({"grant_type": "client_credentials", **scope})
        self._timeout, self._ca_file = timeout, ca_file

    def __call__(self) -> Token:
        try:
            return self._request()
        except (Unavailable, OSError) as error:
            server = self._url.copy_with(query=None, fragment=None)
            raise Unavailable(f"{server} gave none: {error}; check registry.oauth") from None

    def _request(self) -> Token:
        asked_at = time.time()
        body = request_token(str(self._url), self._form, self._login, self._trust(), self._timeout)
        with suppress(ValidationError):
            grant = _Grant.model_validate_json(body)
            if _is_token(value := grant.access_token.get_secret_value()):
                return Token(value, asked_at + grant.expires_in)
        raise Unavailable("its answer holds no token")

    def _trust(self) -> ssl.SSLContext:
        """A private registry often has a public token server, so both authorities count."""
        context = httpx.create_ssl_context()
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        return context
