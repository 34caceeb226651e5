"""The connections to a target, and the lock that shuts out a second run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.session import Table
from gatekeeper.databases.writer import Duplicate, Writer
from gatekeeper.databases.writers import connect_writer
from gatekeeper.model.errors import InputError, Refused, Unavailable
from gatekeeper.retries import retrying

_T = TypeVar("_T")
_LOCK_SECONDS = 1
"""The server needs a moment to notice that a run was killed."""


class Server:
    """Threads may share it. A connection that is not in use is in no transaction."""

    def __init__(self, url: str, retry_for: float) -> None:
        self._url, self._retry_for = url, retry_for
        self._idle: SimpleQueue[Writer] = SimpleQueue()
        self._lock = ""
        self._keeper: Writer | None = None

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        try:
            writer = self._idle.get_nowait()
        except Empty:
            writer = connect_writer(self._url)
        try:
            yield writer
        except BaseException as error:
            writer.close()
            if isinstance(error, Unavailable):
                self.close()  # Whatever ended this connection has likely ended the others.
            raise
        self._idle.put(writer)

    def run(self, work: Callable[[Writer], _T], *, locked: bool = False) -> _T:
        """The work is repeated after an outage. Only the run's own thread may say `locked`."""

        def attempt() -> _T:
            if locked:
                self._keep_lock()
            with self.writer() as writer:
                return work(writer)

        with suppress(Unavailable):
            return attempt()
        # The outage is timed from here, however long the work had run.
        again = retrying("target", _is_passing, timeout=self._retry_for, pause=0.2, jitter=0.2)
        return again(attempt)

    @contextmanager
    def exclusive(self, lock: str, place: str) -> Iterator[None]:
        """On a connection that does nothing else, so that it ends the moment that we are killed."""
        self._lock = lock
        try:
            if not self.run(lambda _: self._take_lock()):
                raise Refused(f"another run is writing to {place}")
            yield
        finally:
            self._lock = ""
            if keeper := self._keeper:
                self._keeper = None
                keeper.close()

    def close(self) -> None:
        """Closes the connections that are not in use. More are opened when they are needed."""
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def _take_lock(self) -> bool:
        self._keeper = self._keeper or connect_writer(self._url)
        try:
            return self._keeper.acquire(self._lock, _LOCK_SECONDS)
        except Unavailable:
            self._keeper.close()
            self._keeper = None
            raise

    def _keep_lock(self) -> None:
        """An outage ends it. If another run has written meanwhile, the ledger refuses this one."""
        if self._lock and not self._take_lock():
            raise Unavailable("the target's lock was lost in an outage, and is taken")


def ensure_table(writer: Writer, table: Table, creating: str) -> None:
    """Another export may be making the same table or schema at this moment."""
    if writer.has(table):
        return
    for statement in Alterations(writer, table).creating_namespace():
        with suppress(Duplicate):
            writer.rows(statement)
    try:
        writer.rows(creating)
    except InputError:
        if not writer.has(table):
            raise


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, Unavailable)
