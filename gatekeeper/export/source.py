"""An export's table or query, and the connections on which it is read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar

from pydantic import SecretStr

from gatekeeper.databases.connect import connect
from gatekeeper.databases.definitions import Description
from gatekeeper.databases.session import Query, Relation, Session, Table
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

    def __init__(self, url: SecretStr | None) -> None:
        self._url = url
        self._idle: SimpleQueue[Session] = SimpleQueue()
        self._snapshot: Session | None = None

    @property
    def in_snapshot(self) -> bool:
        return self._snapshot is not None

    @contextmanager
    def session(self) -> Iterator[Session]:
        if self._snapshot:
            yield self._snapshot
            return
        try:
            session = self._idle.get_nowait()
        except Empty:
            if self._url is None:
                raise InputError("an export of a topic has no database, and no plan") from None
            session = connect(self._url)
        try:
            yield session
        except BaseException as error:
            session.close()
            if isinstance(error, Unavailable):
                self.close()  # Whatever ended this connection has likely ended the others.
            raise
        self._idle.put(session)

    @contextmanager
    def snapshot(self, relations: Sequence[Relation]) -> Iterator[None]:
        """Inside it there is one session, for one thread at a time, and it sees one state."""
        with self.session() as session, session.snapshot(relations):
            self._snapshot = session
            try:
                yield
            finally:
                self._snapshot = None

    def abort(self) -> None:
        """Ends the statements that other threads are waiting for."""

    def close(self) -> None:
        """Closes the connections that are not in use. More are opened when they are needed."""
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()


class Source:
    def __init__(self, export: Definition, connections: Connections | None = None) -> None:
        self._export = export
        self.connections = connections or Connections(export.settings.url)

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
        with self.connections.session() as session:
            relation = self._relation(session)
        with self.connections.snapshot([relation]):
            yield

    def reconnecting(self, work: Callable[[], _T]) -> _T:
        """For work that is done inside one `locked`, and so can be done again."""
        try:
            return work()
        except Unavailable:
            if self.connections.in_snapshot:
                raise  # No other connection would see the same state.
        # The outage is timed from here, however long the work had run.
        seconds = self._export.settings.retry_for
        return retrying("database", _is_passing, timeout=seconds, pause=0.2, jitter=0.2)(work)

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


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, Unavailable)
