"""An export's table or query, and the connections on which it is read."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar

from pydantic import SecretStr

from gatekeeper.databases import watchdog
from gatekeeper.databases.connect import connect
from gatekeeper.databases.definitions import Description
from gatekeeper.databases.session import Query, Relation, Session, SnapshotLost, Table
from gatekeeper.databases.watchdog import TICK, Aborted, Stalled, in_background
from gatekeeper.export.definition import Definition
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.retries import retrying

_T = TypeVar("_T")


class Locked(NamedTuple):
    session: Session
    relation: Relation
    described: Description


class Connections:
    """To one database. Threads may share them. One that is not in use is in no transaction."""

    def __init__(self, url: SecretStr | None, retry_for: float = 0) -> None:
        self._url, self._retry_for = url, retry_for
        self._idle: SimpleQueue[Session] = SimpleQueue()
        self._snapshot: Session | None = None
        self._lock = threading.Lock()
        self._busy: set[Session] = set()
        self._retrying = 0
        self._aborted = threading.Event()
        """Set from `abort` until all the `reconnecting` that was in hand has ended."""

    @property
    def in_snapshot(self) -> bool:
        return self._snapshot is not None

    @contextmanager
    def session(self) -> Iterator[Session]:
        if self._snapshot:
            try:
                yield self._snapshot
            except (InputError, Unavailable) as error:
                if not isinstance(error, SnapshotLost):
                    self._snapshot.rejoin()
                raise
            return
        session = self._take()
        try:
            with self._abortable(session):
                yield session
        except BaseException as error:
            session.close()
            if isinstance(error, Unavailable):
                self.close()  # Whatever ended this connection has likely ended the others.
            raise
        if session.open:
            self._idle.put(session)
        else:
            session.close()

    @contextmanager
    def snapshot(self, relations: Sequence[Relation]) -> Iterator[None]:
        """Inside it there is one session, for one thread at a time, and it sees one state."""

        def begin() -> tuple[Session, ExitStack]:
            with ExitStack() as opened:
                session = opened.enter_context(self.session())
                opened.enter_context(session.snapshot(relations))
                return session, opened.pop_all()

        self._snapshot, opened = self.reconnecting(begin)
        with opened:
            try:
                yield
            finally:
                self._snapshot = None

    def reconnecting(self, work: Callable[[], _T]) -> _T:
        """For work that is done inside one `session`, and so can be done again."""
        if self.in_snapshot:
            return work()  # No other connection would see the same state.
        with self._lock:
            self._retrying += 1
        try:
            return work()
        except Unavailable as error:
            return self._ride_out(error, work)
        finally:
            with self._lock:
                self._retrying -= 1
                if not self._retrying:
                    self._aborted.clear()

    def abort(self) -> None:
        """Ends other threads' statements, their connecting and their pauses with `Aborted`."""
        with self._lock:
            if self._retrying:
                self._aborted.set()
            for session in self._busy:
                session.abort()

    def close(self) -> None:
        """Closes the connections that are not in use. More are opened when they are needed."""
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def _ride_out(self, first: Unavailable, work: Callable[[], _T]) -> _T:
        """The outage is timed from its first sign, however long the work had run."""
        failures = [first]

        def attempt() -> _T:
            if failures:
                raise failures.pop()  # So that it is logged, and paused after, like the others.
            self._require_wanted()
            return work()

        # A stall has used up some of the time, but a new connection may well be sound.
        silence = watchdog.PATIENCE if isinstance(first, Stalled) else 0
        seconds = max(self._retry_for - silence, min(self._retry_for, 1))
        again = retrying("database", _is_passing, timeout=seconds, pause=0.2, jitter=0.2)
        return again.copy(sleep=self._pause)(attempt)

    def _pause(self, seconds: float) -> None:
        self._aborted.wait(seconds)

    def _take(self) -> Session:
        with suppress(Empty):
            return self._idle.get_nowait()
        if self._url is None:
            raise InputError("an export of a topic has no database, and no plan")
        connecting = in_background(partial(connect, self._url))
        try:
            while wait([connecting], TICK).not_done:
                self._require_wanted()
        except BaseException:
            connecting.add_done_callback(_discard)
            raise
        return connecting.result()

    @contextmanager
    def _abortable(self, session: Session) -> Iterator[None]:
        with self._lock:
            self._require_wanted()
            self._busy.add(session)
        try:
            yield
        finally:
            with self._lock:
                self._busy.remove(session)

    def _require_wanted(self) -> None:
        if self._aborted.is_set():
            raise Aborted("the read was stopped")


class Source:
    def __init__(self, export: Definition, connections: Connections | None = None) -> None:
        self._export = export
        self.connections = connections or Connections(
            export.settings.url, export.settings.retry_for
        )

    @contextmanager
    def locked(self) -> Iterator[Locked]:
        """A transaction in which no DDL can change the relation."""
        with self.connections.session() as session:
            relation = self._relation(session)
            with session.holding(relation) as described:
                yield Locked(session, relation, described)

    @contextmanager
    def consistent(self) -> Iterator[None]:
        """One state of the relation, if the export asks for that and is not in one already."""
        if not self._export.settings.snapshot or self.connections.in_snapshot:
            yield
            return

        def located() -> Relation:
            with self.connections.session() as session:
                return self._relation(session)

        with self.connections.snapshot([self.reconnecting(located)]):
            yield

    def reconnecting(self, work: Callable[[], _T]) -> _T:
        """For work that is done inside one `locked`, and so can be done again."""
        return self.connections.reconnecting(work)

    def abort(self) -> None:
        self.connections.abort()

    def close(self) -> None:
        self.connections.close()

    def _relation(self, session: Session) -> Relation:
        settings = self._export.settings
        if settings.query:
            return Query(settings.query)
        if settings.relation:
            *namespace, name = settings.relation
            return Table(namespace[-1] if namespace else None, name)
        return session.locate(self._export.table.split("."))


def _discard(connected: Future[Session]) -> None:
    if not connected.exception():
        connected.result().close()


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, Unavailable)
