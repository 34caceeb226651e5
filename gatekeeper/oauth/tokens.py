"""Keeps the token of a source that may be slow or down, for all the threads of a process."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable

RETRY_AFTER = 2.0
"""Seconds between calls to a source that fails, or whose tokens are refused."""

PATIENCE = 30.0
"""Seconds that a caller waits when there is no token that it could use."""

RENEWAL_PATIENCE = 1.0
"""Seconds that `latest` waits for a new token before it makes do with the last."""

_log = get_logger(__name__)


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires_at: float
    """In seconds since the epoch."""
    principal: str = ""
    extensions: Mapping[str, str] = field(default_factory=dict, repr=False)


Source = Callable[[], Token]
"""Raises `Unavailable`, with a cause that is fit for a log."""


class Tokens:
    """Asks for the next once half of a token's life has gone. Safe to share between threads.

    The source is called on a thread of its own. librdkafka asks on a thread that closing the client
    waits for, so a source that hung there would keep the process from stopping.
    """

    def __init__(self, source: Source, server: str, clock: Callable[[], float] = time.time) -> None:
        """`server` is what the tokens are shown to, as messages name it."""
        self._source, self._server, self._clock = source, server, clock
        self._changed = threading.Condition()
        self._token: Token | None = None
        self._failure: str | None = None
        self._due_at = self._refused_at = -math.inf
        self._fetching = False

    def latest(self) -> Token:
        """While the source fails this may have expired. `Unavailable` if there never was one."""
        with self._changed:
            self._fetch_if_due()
            patience = RENEWAL_PATIENCE if self._token else PATIENCE
            self._changed.wait_for(lambda: not self._fetching, patience)
            if self._token is None:
                raise self._no_token()
            return self._token

    def valid(self, refused: str | None = None) -> Token:
        """One that has not expired, or else `Unavailable`. It waits only if it has no such one.

        A token that the server has `refused` is renewed early. It is given again if that was done
        just now, or a server that refuses every token would have us flood their source.
        """

        def usable() -> Token | None:
            token = self._unexpired()
            return token if token and token.value != refused else None

        with self._changed:
            is_refused, now = self._token and self._token.value == refused, self._clock()
            if is_refused and not self._failure and now >= self._refused_at + RETRY_AFTER:
                self._due_at = self._refused_at = now
            self._fetch_if_due()
            self._changed.wait_for(lambda: usable() or not self._fetching, PATIENCE)
            if token := (usable() if self._failure else self._unexpired()):
                return token
            raise self._no_token()

    def _unexpired(self) -> Token | None:
        return self._token if self._token and self._token.expires_at > self._clock() else None

    def _no_token(self) -> Unavailable:
        cause = self._failure or f"none came within {PATIENCE:g} s"
        return Unavailable(f"no token for {self._server}: {cause}")

    def _fetch_if_due(self) -> None:
        if not self._fetching and self._clock() >= self._due_at:
            self._fetching = True
            threading.Thread(target=self._fetch, name="token", daemon=True).start()

    def _fetch(self) -> None:
        token, failure = None, "its source failed"
        try:
            token = self._source()
            if token.expires_at <= self._clock():
                token, failure = None, "the new one's time of expiry has passed"
        except Unavailable as error:
            failure = str(error)
        finally:
            self._note(token, None if token else failure)

    def _note(self, token: Token | None, failure: str | None) -> None:
        with self._changed:
            if self._token and failure and failure != self._failure:
                _log.warning(f"the token for {self._server} is not renewed", cause=failure)
            elif self._failure and not failure:
                _log.info(f"the token for {self._server} is renewed")
            now = self._clock()
            # librdkafka asks again at 80% of the life that is left, and must then get a new one.
            self._due_at = (now + token.expires_at) / 2 if token else now + RETRY_AFTER
            self._token, self._failure, self._fetching = token or self._token, failure, False
            self._changed.notify_all()
