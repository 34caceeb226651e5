"""Keeps the token of a source that may be slow or down, for all the clients of a process."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from gatekeeper.logs import get_logger
from gatekeeper.model.errors import Unavailable

RETRY_AFTER = 2.0
"""Seconds between calls to a source that fails."""

FIRST_WAIT = 30.0
"""Seconds that a client waits when there has been no token yet."""

LATER_WAIT = 1.0
"""Seconds that it waits for a new token before it makes do with the last."""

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
    """Safe to share between threads.

    The source is called on a thread of its own. librdkafka asks on a thread that closing the client
    waits for, so a source that hung there would keep the process from stopping.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._changed = threading.Condition()
        self._token: Token | None = None
        self._failure: str | None = None
        self._due_at = 0.0
        self._fetching = False

    def latest(self) -> Token:
        """While the source fails this may have expired. `Unavailable` if there never was one."""
        with self._changed:
            if not self._fetching and time.time() >= self._due_at:
                self._fetching = True
                threading.Thread(target=self._fetch, name="kafka token", daemon=True).start()
            patience = LATER_WAIT if self._token else FIRST_WAIT
            self._changed.wait_for(lambda: not self._fetching, patience)
            if self._token is None:
                cause = self._failure or f"none came within {patience:g} s"
                raise Unavailable(f"no token for Kafka: {cause}")
            return self._token

    def _fetch(self) -> None:
        token, failure = None, "its source failed"
        try:
            token = self._source()
            if token.expires_at <= time.time():
                token, failure = None, "the new one's time of expiry has passed"
        except Unavailable as error:
            failure = str(error)
        finally:
            self._note(token, None if token else failure)

    def _note(self, token: Token | None, failure: str | None) -> None:
        with self._changed:
            if self._token and failure and failure != self._failure:
                _log.warning("the token for Kafka is not renewed", cause=failure)
            elif self._failure and not failure:
                _log.info("the token for Kafka is renewed")
            now = time.time()
            # librdkafka asks again at 80% of the life that is left, and must then get a new one.
            self._due_at = (now + token.expires_at) / 2 if token else now + RETRY_AFTER
            self._token, self._failure, self._fetching = token or self._token, failure, False
            self._changed.notify_all()


@lru_cache(maxsize=64)
def tokens_of(source: Source) -> Tokens:
    """Equal sources share their tokens."""
    return Tokens(source)


if hasattr(os, "register_at_fork"):
    # A fetch that was under way has no thread in the child, and would never end.
    os.register_at_fork(after_in_child=tokens_of.cache_clear)
