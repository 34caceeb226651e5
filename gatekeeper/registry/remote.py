"""A registry server, reached over HTTP. Every httpx error is translated here."""

import threading
from urllib.parse import quote

import httpx

from gatekeeper.config.registry import RegistrySettings
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.credentials import authentication, checked_url, cloud_headers
from gatekeeper.registry.rest import MEDIA_TYPE, Call, Rejected
from gatekeeper.registry.tls import tls_context, tls_versions
from gatekeeper.retries import retrying

_TRANSIENT = frozenset({408, 429, 500, 502, 503, 504})
_LONGEST_PAUSE = 1.0

_log = get_logger(__name__)


class Remote:
    def __init__(
        self, settings: RegistrySettings, transport: httpx.BaseTransport | None = None
    ) -> None:
        assert settings.url is not None
        url = checked_url(settings.url, "registry.url", "https://registry.example.com:8081")
        # From here on the URL holds no secret, so messages and httpx's own log may show it.
        self._url = str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        self._settings, self._transport = settings, transport
        self._auth = authentication(settings, url)
        self._renewing = threading.Lock()
        self._tls_versions = list(tls_versions(settings))
        self._clients = [self._new_client()]
        """The last is in use. The one before may still have a request under way."""

    def send(self, call: Call) -> bytes:
        url = "/".join((self._url, *map(_escape, call.path)))
        try:
            # Brief, because the decider calls this between two polls of its consumer group.
            for attempt in retrying(
                "registry",
                _pause_before_retry,
                attempts=3,
                timeout=1.5 * self._settings.timeout,
                pause=0.05,
                jitter=0.05,
            ):
                with attempt:
                    response = (
                        self._client()
                        .request(call.method, url, params=call.query or None, json=call.body)
                        .raise_for_status()
                    )
        except httpx.HTTPStatusError as error:
            raise self._failure(error.response) from error
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"cannot reach the registry at {self._url}: {cause}") from error
        return response.content

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _client(self) -> httpx.Client:
        """Certificates are renewed on disk, long before a process that uses them ends."""
        if (versions := list(tls_versions(self._settings))) != self._tls_versions:
            with self._renewing:
                if versions != self._tls_versions:
                    self._renew()
                    self._tls_versions = versions
        return self._clients[-1]

    def _renew(self) -> None:
        try:
            self._clients.append(self._new_client())
        except InputError as error:  # Such as a new certificate whose key is not written yet.
            _log.warning("the registry's earlier certificates stay in use", cause=str(error))
        if len(self._clients) > 2:
            self._clients.pop(0).close()

    def _new_client(self) -> httpx.Client:
        return httpx.Client(
            auth=self._auth,
            headers={"Accept": f"{MEDIA_TYPE}, application/json", "Content-Type": MEDIA_TYPE}
            | cloud_headers(self._settings),
            verify=tls_context(self._settings, httpx.URL(self._url)) or False,
            timeout=self._settings.timeout,
            transport=self._transport,
        )

    def _failure(self, response: httpx.Response) -> Unavailable:
        status = response.status_code
        answered = f"the registry at {self._url} answered {status} {response.reason_phrase}"
        if status == 401:
            return Unavailable(f"{answered}: check {_credentials(self._settings)}")
        if status in _TRANSIENT or not response.is_client_error:
            return Unavailable(answered)
        try:
            body = response.json()
            return Rejected(status, int(body["error_code"]), str(body["message"]))
        except (ValueError, LookupError, TypeError):  # A proxy's page, or another kind of server.
            return Rejected(status, status, response.reason_phrase)


def _pause_before_retry(error: BaseException) -> bool | float:
    if not isinstance(error, httpx.HTTPStatusError):
        return isinstance(error, httpx.TransportError)
    if error.response.status_code not in _TRANSIENT:
        return False
    asked = error.response.headers.get("Retry-After", "")
    if not asked.isdecimal():
        return True
    return float(asked) if float(asked) <= _LONGEST_PAUSE else False


def _escape(segment: str) -> str:
    # httpx would resolve a bare `..`, and so leave the API's path.
    return quote(segment, safe="") if segment.strip(".") else segment.replace(".", "%2E")


def _credentials(settings: RegistrySettings) -> str:
    if settings.oauth or settings.token_file:
        key = "oauth" if settings.oauth else "token_file"
        return f"registry.{key}, and for Confluent Cloud logical_cluster and identity_pool_id"
    return "registry.username and password, or token"
