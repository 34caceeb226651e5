"""The tables that an export's name stands for, each ready to be worked on by itself."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import time_ns
from typing import TypeVar

from gatekeeper.config.sections import Config
from gatekeeper.databases.definitions import field_of_documents
from gatekeeper.databases.watchdog import TICK
from gatekeeper.export.definition import Definition
from gatekeeper.export.family import Family, fitted, manifest_of, relation_of
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.planning.plan import lacks
from gatekeeper.export.source import Connections, Source
from gatekeeper.gate.gate import Gate
from gatekeeper.logs import get_logger
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import GatekeeperError, InputError, Unavailable
from gatekeeper.model.tables import Dialect, TableId

_MOST_OUTAGES = 3
"""In a row. Each has been waited for, and a thousand tables must not each wait in turn."""

_T = TypeVar("_T")
_log = get_logger(__name__)


@dataclass(frozen=True)
class Member:
    export: Definition
    note: str | None
    """Which of the settings its columns do not allow."""
    shape: ColumnSet
    dialect: Dialect | None
    read_at: int


@dataclass
class Isolation:
    """Keeps one table's failure from the others."""

    _outages: list[Unavailable] = field(default_factory=list)

    def attempt(self, work: Callable[[], _T]) -> _T | GatekeeperError:
        if len(self._outages) >= _MOST_OUTAGES:
            return Unavailable(f"not tried, as the tables before it met this: {self._outages[-1]}")
        try:
            result: _T | GatekeeperError = work()
        except GatekeeperError as error:
            result = error
        except Exception as error:
            _log.exception("a table's work failed unexpectedly")
            result = GatekeeperError(f"an unexpected {type(error).__name__}; the log has its trace")
        self._outages = [*self._outages, result] if isinstance(result, Unavailable) else []
        return result


@dataclass(frozen=True)
class Database:
    """A pattern's tables, and the connections that they share."""

    family: Family
    source: Source

    def member(self, table: TableId, *, full_refresh: bool = False) -> Member:
        """Reads the catalog, and locks nothing."""
        if refusal := self.family.refused.get(table):
            raise refusal
        export = self.family.members[table]

        def described() -> tuple[ColumnSet, list[str], Dialect | None]:
            with self.source.connections.session() as session:
                found = session.describe(relation := relation_of(export))
                asked = filter(None, [export.settings.cursor] * found.has_fields)
                fields = [n for n in asked if not lacks(session, relation, field_of_documents(n))]
                return found.shape, fields, session.dialect

        shape, fields, dialect = self.source.reconnecting(described)
        read_at = time_ns()
        export, note = fitted(export, shape, fields, full_refresh=full_refresh)
        return Member(export, note, shape, dialect, read_at)

    def is_small(self, member: Member) -> bool:
        """Whether it has no more rows than one chunk takes."""
        if (chunk := member.export.settings.chunk) is None:
            return True
        with self.source.connections.session() as session:
            return not session.has_rows(relation_of(member.export), skip=chunk.size)

    def side_by_side(
        self, members: Sequence[Member], work: Callable[[Member, Connections], object]
    ) -> None:
        """On `parallel` threads, each with one connection. After a signal, none goes on."""
        pattern, waiting = self.family.pattern, deque(members)
        lanes = [Source(pattern).connections for _ in members[: pattern.settings.parallel]]

        def drain(lane: Connections) -> None:
            with closing(lane), suppress(IndexError):
                while member := waiting.popleft():
                    alone = replace(member.export, settings=member.export.settings.but(parallel=1))
                    work(replace(member, export=alone), lane)

        with ThreadPoolExecutor(pattern.settings.parallel, thread_name_prefix="table") as pool:
            running: list[Future[None]] = []
            try:
                running += (pool.submit(drain, lane) for lane in lanes)
                for each in running:
                    each.result()
            finally:
                waiting.clear()
                while wait(running, TICK).not_done:  # A table may begin a statement after an abort.
                    for lane in lanes:
                        lane.abort()

    def each(
        self, work: Callable[[Member], _T]
    ) -> Iterator[tuple[Definition, _T | GatekeeperError]]:
        isolation = Isolation()
        for table, export in self.family.members.items():
            yield export, isolation.attempt(partial(lambda t: work(self.member(t)), table))


@contextmanager
def database_of(config: Config, pattern: Definition, only: str | None = None) -> Iterator[Database]:
    with closing(Source(pattern)) as source:
        family = Family.of(config, pattern, source)
        yield Database(family.only(only) if only else family, source)


def gone(family: Family, gate: Gate) -> Iterator[tuple[Definition, Manifest]]:
    """The tables that were exported, and that the database no longer has."""
    for export in family.gone(gate.config, gate.store.tables()):
        with suppress(InputError):  # Its place may be another export's by now.
            if (manifest := manifest_of(export)) and manifest.table == export.table:
                yield export, manifest


def named(config: Config, name: str, only: str | None) -> Definition:
    """The export, which may be of a pattern. `only` is what `--table` was given."""
    export = Definition.of(config, name)
    if only and not export.settings.by_pattern and only != export.table:
        raise InputError(f"--table picks one table of a pattern, and {name} reads {export.table}")
    return export
