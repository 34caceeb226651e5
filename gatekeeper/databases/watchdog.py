"""Runs a driver's blocking calls on a thread of their own, so that a caller can give one up.

A timeout would not do: a query may rightly be silent for hours, and a frozen proxy keeps TCP alive
for ever. So when a call falls silent, the server is asked whether it is still working on it.
"""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from gatekeeper.logs import get_logger
from gatekeeper.model.errors import GatekeeperError, Unavailable

PATIENCE = 20.0
"""Seconds without a sign of life, from the connection or of it, after which it has stalled."""
TICK = 0.1
"""Seconds within which a waiting thread notices an abort."""
_QUESTIONS = 4
"""To the server, within `PATIENCE`."""
_BUSIER_THAN_POLLING = 3
"""Ticks in a row in which a driver has worked. One poll can straddle two."""
_GRACE = 1.0
"""Seconds for which closing waits for the driver and for the server."""

_T = TypeVar("_T")
_log = get_logger(__name__)


class Stalled(Unavailable):
    """The connection was silent for `PATIENCE`, and the server was not working for it."""


class Aborted(GatekeeperError):
    """Another thread gave the work up. It is not to be tried again."""


def in_background(work: Callable[[], _T], name: str = "database") -> Future[_T]:
    """Unlike an executor's thread, this one cannot keep the process from exiting."""
    future: Future[_T] = Future()
    threading.Thread(target=_settle, args=(future, work), name=name, daemon=True).start()
    return future


class Watchdog:
    """Of one connection.

    `served` says whether the server is working for it, or None if the server will not tell.
    `release` ends its work and its locks there. Either may block or fail.

    A driver that `polls` wakes now and then though nothing has come, which is no sign of life.
    """

    def __init__(
        self,
        server: str,
        served: Callable[[], bool | None],
        release: Callable[[], None],
        *,
        polls: bool = False,
    ) -> None:
        self._server, self._served, self._release = server, served, release
        self._busy_ticks = _BUSIER_THAN_POLLING if polls else 1
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._latest: Future[Any] | None = None
        self.ended: GatekeeperError | None = None
        """What every call raises from now on."""
        self._releasing: Future[None] | None = None
        self._deadline: float | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="database", daemon=True)
        self._thread.start()

    def call(self, work: Callable[[], _T]) -> _T:
        if threading.current_thread() is self._thread:
            return work()
        if self.ended:
            raise self.ended
        future = self._submit(work)
        try:
            self._await(future)
        except BaseException:
            self.abort()  # The driver is still in that call, so it can take no other.
            raise
        if self.ended:
            raise self.ended
        return future.result()

    def each(self, items: Generator[_T, None, None]) -> Generator[_T, None, None]:
        """Left early, it does not wait for `items` to close. The next call does."""
        try:
            while (item := self.call(lambda: next(items, None))) is not None:
                yield item
        except GeneratorExit:
            self._submit(items.close)
            raise
        except BaseException:
            if self.ended:
                self._submit(items.close)
            raise

    def abort(self, reason: GatekeeperError | None = None) -> None:
        """From any thread, without blocking. The call in hand and all later ones fail."""
        if self.ended is None:
            self.ended = reason or Aborted(f"{self._server}: the read was stopped")
            self._deadline = time.monotonic() + _GRACE
            self._releasing = in_background(self._release)

    def close(self, disconnect: Callable[[], None]) -> None:
        """A driver that is stuck disconnects if ever it returns."""
        if self._closed:
            return
        self._closed = True
        if self._latest and wait([self._latest], TICK).not_done:
            self.abort()
        self.ended = self.ended or Unavailable(f"{self._server}: the connection is closed")
        endings = [self._submit(disconnect), *filter(None, [self._releasing])]
        self._calls.put(None)
        wait(endings, self._deadline - time.monotonic() if self._deadline else _GRACE)

    def _submit(self, work: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        self._calls.put((future, work))
        self._latest = future
        return future

    def _serve(self) -> None:
        while call := self._calls.get():
            _settle(*call)

    def _await(self, future: Future[Any]) -> None:
        alive = asked = time.monotonic()
        spent, busy, warned = self._spent(), 0, False
        answer: Future[bool | None] | None = None
        while wait([future], TICK).not_done and not self.ended:
            now = time.monotonic()
            busy = busy + 1 if spent != (spent := self._spent()) else 0
            if busy >= self._busy_ticks:
                alive = now
            if answer and answer.done():
                with suppress(Unavailable):
                    if (served := answer.result()) is not False:
                        alive = now
                    if served is None and not warned:
                        warned = True
                        _log.warning("cannot tell a slow query from a stall", server=self._server)
                answer = None
            if now - alive > PATIENCE:
                silence = f"the connection stalled: nothing came for {PATIENCE:g} s"
                self.abort(Stalled(f"{self._server}: {silence}, and no work is done for it"))
            elif not answer and now - max(alive, asked) > PATIENCE / _QUESTIONS:
                asked, answer = now, in_background(self._served)

    def _spent(self) -> int:
        """The driver's processor time, which grows while a batch trickles in over a slow link."""
        if not hasattr(time, "pthread_getcpuclockid") or not self._thread.is_alive():
            return 0
        return time.clock_gettime_ns(time.pthread_getcpuclockid(self._thread.ident or 0))


def _settle(future: Future[_T], work: Callable[[], _T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
