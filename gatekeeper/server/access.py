"""Who is calling, what they may do, and what a browser may be made to do in their name."""

import base64
import hashlib
import ipaddress
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatekeeper.config.http import HttpSettings, Role
from gatekeeper.server.problems import problem

_OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/static/page.css", "/static/icon.svg"})
"""The probes, and the looks of the page that asks for a token."""

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    sources: tuple[str, ...] | None = None

    def require_source(self, source: str) -> None:
        if self.sources is not None and source not in self.sources:
            raise HTTPException(
                403, f"{self.name} may submit DDL of {', '.join(self.sources)} only"
            )

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise HTTPException(403, f"{self.name} has the role {self.role}; this needs {role}")


LOCAL = Caller("local", Role.OPERATOR)
"""Whoever reaches a server that has no tokens, and so listens on loopback."""


def needs(role: Role) -> Callable[[Request], Awaitable[Caller]]:
    """A dependency that gives the caller, or refuses one with a lesser role."""

    async def caller(request: Request) -> Caller:
        found: Caller = request.user
        found.require(role)
        return found

    return caller


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Stands before every route, so that a new one is closed unless it is listed as open."""

    def __init__(self, app: ASGIApp, settings: HttpSettings) -> None:
        self._app = app
        self._max_body_bytes = settings.max_body_bytes
        # Looking up a digest takes no longer for a nearly right token than for a wrong one.
        self._callers = {
            _digest(entry.token.get_secret_value().encode()): Caller(
                name, entry.role, entry.sources
            )
            for name, entry in settings.tokens.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        app = self._app
        try:
            scope["user"] = self._admit(scope["method"], scope["path"], Headers(scope=scope))
        except HTTPException as refusal:
            app = problem(Request(scope), refusal.status_code, refusal.detail, refusal.headers)
        await app(scope, receive, send_with_headers)

    def _admit(self, method: str, path: str, headers: Headers) -> Caller | None:
        # A site can point its own name at 127.0.0.1, but its requests then carry that name.
        if not self._callers and not is_loopback(re.sub(r":\d+$", "", headers.get("host", ""))):
            raise HTTPException(421, "without http.tokens, only localhost is served")
        if method not in _SAFE_METHODS and _is_cross_site(headers):
            raise HTTPException(403, "a page from another site may not send this request")
        caller = self._callers.get(_digest(_token(headers))) if self._callers else LOCAL
        if path in _OPEN_PATHS:
            return caller
        if caller is None:
            message = "send a token, as a bearer or as the password"
            raise HTTPException(401, message, _challenge(headers))
        # The app counts the bytes as they come. This says the limit, where the size is announced.
        if int(headers.get("content-length", 0)) > self._max_body_bytes:
            raise HTTPException(
                413, f"the body is over {self._max_body_bytes} bytes (http.max_body_bytes)"
            )
        return caller


def _is_cross_site(headers: Headers) -> bool:
    """Browsers say where a request comes from, and pages cannot alter it. Other clients do not."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers leave that header out on plain HTTP beyond loopback.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _challenge(headers: Headers) -> dict[str, str]:
    """A browser answers Basic with a prompt, and keeps the refusal from the script that asked.

    The page would wait, and take that for a lost server. A request with no token does get Basic,
    since a browser may not send the one that it has until it is asked.
    """
    scheme = "Bearer" if "authorization" in headers and "x-status-page" in headers else "Basic"
    return {"WWW-Authenticate": f'{scheme} realm="gatekeeper"'}


def _token(headers: Headers) -> bytes:
    """Browsers and registry serializers speak Basic; there the user name is not looked at."""
    match headers.get("authorization", "").split():
        case [scheme, token] if scheme.lower() == "bearer":
            return token.encode()
        case [scheme, pair] if scheme.lower() == "basic":
            try:
                return base64.b64decode(pair).partition(b":")[2]
            except ValueError:
                return b""
    return b""


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()
