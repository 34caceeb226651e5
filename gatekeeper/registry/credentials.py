"""What a request shows a registry: a password, or a bearer token that may need renewing.

No message here quotes a secret, nor a token server's own words, which may repeat one.
"""

import math
import ssl
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import httpx
from pydantic import Field, SecretStr, ValidationError

from gatekeeper.config.registry import OAuthSettings, RegistrySettings
from gatekeeper.logs import get_logger
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable

RENEW_AFTER = 0.8
"""Of a token's lifetime. The rest is for trying again while the token server is down."""

ASK_EVERY = 1.0
"""Seconds, at least, between a failure or a refused token's renewal and the next request."""

_ERROR_CODES = frozenset(
    {
        *("invalid_request", "invalid_client", "invalid_grant", "invalid_scope"),
        *("unauthorized_client", "unsupported_grant_type"),
    }
)

_log = get_logger(__name__)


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
        return _Bearer(ClientCredentials(settings.oauth, settings.timeout, settings.ca_file))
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


class _Tokens(Protocol):
    def __call__(self, refused: str | None = None) -> str:
        """The present one: if it can be, another than `refused`. Raises `Unavailable`."""


class _Bearer(httpx.Auth):
    def __init__(self, tokens: _Tokens) -> None:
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


class ClientCredentials:
    """OAuth's grant for programs. Threads may share it, and then share one request."""

    def __init__(
        self,
        settings: OAuthSettings,
        timeout: float,
        ca_file: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        key, example = "registry.oauth.token_url", "https://login.example.com/oauth2/token"
        self._url = checked_url(settings.token_url, key, example).copy_with(userinfo=b"")
        self._settings, self._timeout, self._ca_file = settings, timeout, ca_file
        self._clock = clock
        self._lock = threading.Lock()
        self._token = self._failure = ""
        self._renew_at = self._expires_at = self._quiet_until = -math.inf

    def __call__(self, refused: str | None = None) -> str:
        # While one thread renews a token that is still good, the others go on with it.
        must_wait = refused == self._token or self._clock() >= self._expires_at
        if not self._lock.acquire(blocking=must_wait):
            return self._token
        try:
            now, was_refused = self._clock(), refused == self._token
            if (was_refused or now >= self._renew_at) and now >= self._quiet_until:
                self._renew(now, was_refused)
            if self._failure and (refused == self._token or self._clock() >= self._expires_at):
                raise Unavailable(self._failure)
            return self._token
        finally:
            self._lock.release()

    def _renew(self, now: float, was_refused: bool) -> None:
        try:
            grant = self._request()
        except Unavailable as error:
            server = self._url.copy_with(query=None, fragment=None)
            failure = f"cannot get a token for the registry from {server}: {error}"
            if failure != self._failure:
                _log.warning("the registry's token was not renewed", cause=failure)
            self._failure = failure
        else:
            self._token, self._failure = grant.access_token.get_secret_value(), ""
            self._renew_at = now + RENEW_AFTER * grant.expires_in
            self._expires_at = now + grant.expires_in
        if self._failure or was_refused:
            self._quiet_until = self._clock() + ASK_EVERY

    def _request(self) -> _Grant:
        scope = {"scope": self._settings.scope} if self._settings.scope else {}
        try:
            response = httpx.post(
                self._url,
                data={"grant_type": "client_credentials", **scope},
                auth=(self._settings.client_id, self._settings.client_secret.get_secret_value()),
                headers={"Accept": "application/json"},
                verify=self._trust() if self._url.scheme == "https" else False,
                timeout=self._timeout,
            )
        except (httpx.HTTPError, OSError) as error:
            # A protocol error quotes the line that it could not read, which may hold the token.
            said = "" if isinstance(error, httpx.ProtocolError) else str(error)
            raise Unavailable(said or type(error).__name__) from None
        if not response.is_success:
            raise Unavailable(f"it answered {response.status_code}{_error_code(response)}")
        with suppress(ValidationError):
            grant = _Grant.model_validate_json(response.content)
            if _is_token(grant.access_token.get_secret_value()):
                return grant
        raise Unavailable("its answer holds no token; check registry.oauth.token_url")

    def _trust(self) -> ssl.SSLContext:
        """A private registry often has a public token server, so both authorities count."""
        context = httpx.create_ssl_context()
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        return context


def _error_code(response: httpx.Response) -> str:
    with suppress(ValueError, LookupError, TypeError):
        if (code := response.json()["error"]) in _ERROR_CODES:
            return f" ({code}); check registry.oauth"
    return ""
