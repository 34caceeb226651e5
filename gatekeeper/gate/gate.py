"""`Gate`: may this consumer write this table, in this shape, now?"""

import asyncio
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from gatekeeper.config.loading import checked_config, load_config
from gatekeeper.config.sections import Config
from gatekeeper.gate.misspelling import SpellingCheck
from gatekeeper.model.admission import Claim, admit
from gatekeeper.model.backfills import vouched_for
from gatekeeper.model.casing import as_known
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.events import ContentsSighting, Observation, Sighting
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import CLOCK, Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.verdicts import Verdict
from gatekeeper.verdicts.connect import open_for_gate
from gatekeeper.verdicts.forking import ProcessStore
from gatekeeper.verdicts.store import VerdictStore, known

GRACE = 3.0
"""Seconds that a table's DDL gets to arrive before a consumer reports the shape itself.

The DDL says more: where in the log the change is, and which columns were only renamed.
"""

REPORT_AGAIN = 10.0
MAX_REPORTS = 10_000
POLL = 0.1

LOOK_EVERY = 0.1
"""Seconds for which a look at a source's DDL serves the answers that follow."""


@dataclass(frozen=True)
class Answer:
    open: bool
    reason: str
    """Why not, for a person. Empty when open."""
    verdict: Verdict | None
    judging: bool = False
    """It is closed only until the worker has caught up, and needs no operator."""

    def __bool__(self) -> bool:
        return self.open


@dataclass
class _Report:
    revision: int
    first_seen: float
    sent: float | None = None


class Gate:
    """Reads every verdict before it is built, and follows them until it is closed.

    It is safe to share between threads, and to use after `fork()`. With the worker or the broker
    down, admitted shapes keep flowing and new ones wait.
    """

    def __init__(
        self,
        config: Config | str | os.PathLike[str] | None = None,
        consumer: str | None = None,
        *,
        max_staleness: float | None = None,
    ) -> None:
        """A consumer that the config does not list follows each table's own `action`.

        Everything waits while `staleness` is over `max_staleness` seconds.
        """
        if max_staleness is not None and not max_staleness > 0:
            raise InputError(f"max_staleness is {max_staleness}; give seconds above 0, or None")
        self.max_staleness = max_staleness
        self.config = config if isinstance(config, Config) else load_config(config)
        self.consumer = consumer
        self._lower_case = self.config.lower_case
        self.spelling = SpellingCheck(consumer, self.config)
        self._store = ProcessStore(partial(open_for_gate, self.config))
        self._reports: dict[tuple[object, ...], _Report] = {}

    @classmethod
    def connect(
        cls,
        *,
        kafka: Mapping[str, Any],
        consumer: str | None = None,
        registry: Mapping[str, Any] | str | None = None,
        namespace: str = "gatekeeper",
        sources: Mapping[str, Any] | None = None,
        helper_tables: Sequence[str] | None = None,
        max_staleness: float | None = None,
        signing: Mapping[str, Any] | None = None,
    ) -> Self:
        """A gate that needs no config file, and so none of the server's secrets.

        Each argument is the config's section of that name, and `registry` may be just its URL.
        Contracts and rules are not among them, since the worker applies those.
        """
        if not kafka:
            raise InputError("Gate.connect: kafka needs at least bootstrap.servers")
        given = {
            "kafka": kafka,
            "registry": {"url": registry} if isinstance(registry, str) else registry,
            "namespace": namespace,
            "sources": sources,
            "signing": signing,
            "policy": None if helper_tables is None else {"helper_tables": helper_tables},
        }
        sections = {name: section for name, section in given.items() if section is not None}
        return cls(checked_config(sections, "Gate.connect"), consumer, max_staleness=max_staleness)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @property
    def store(self) -> VerdictStore:
        return self._store.get()

    @property
    def staleness(self) -> float:
        """Seconds since it last knew that it had read every verdict. 0 on local state."""
        return self.store.staleness()

    def too_stale(self) -> str:
        """Why everything must wait, if `max_staleness` is passed."""
        if self.max_staleness is None or self.staleness <= self.max_staleness:
            return ""
        return f"the verdicts are stale: not read from Kafka for over {self.max_staleness:g} s"

    def verdict(self, table: str) -> Verdict | None:
        return self.store.verdict(self._id(table))

    def require(self, table: str) -> Verdict:
        """The verdict, or an `InputError` that names the nearest known table."""
        return known(self.store, self._id(table))

    def check(
        self,
        table: str,
        shape: ColumnSet | None = None,
        *,
        dialect: Dialect | None = None,
        read_at: int | None = None,
    ) -> Answer:
        """Whether the table is open now, and the shape admitted. It never waits for the worker.

        A shape that nobody has judged is reported. `read_at` is `time.time_ns()` when the shape
        was read from the database. With it, a return to an earlier shape is reported too.
        """
        if shape and self._is_news(table, self.verdict(table), shape, dated=read_at is not None):
            position = _probed_at(read_at or time.time_ns())
            sighting = Sighting(
                table=self._id(table),
                position=position,
                route=Route.PROBE,
                shape=shape,
                backfilled=vouched_for(shape, dialect),
                dialect=dialect,
            )
            logged = (verdict := self.verdict(table)) and verdict.has_statements
            self._report(self._name(table).source, sighting, GRACE if logged else 0)
        return self.answer(table, shape, read_at)

    def answer(
        self,
        table: str,
        shape: ColumnSet | None,
        read_at: int | None = None,
        *,
        inspected: bool = False,
    ) -> Answer:
        """As `check`, but it reports nothing. `inspected` is as a `Claim`'s."""
        position = _probed_at(read_at) if read_at else None
        fingerprint = shape.fingerprint if shape else None
        claim = Claim(self._name(table), fingerprint, position, inspected=inspected)
        self.spelling.look_at(self.verdict(table))
        if stale := self.too_stale():
            return Answer(False, f"{table} waits, as {stale}", self.verdict(table), judging=True)
        # If Kafka does not answer, what is known stands: a probe shows a change by itself.
        self.store.look(claim.table.source, time.monotonic() - LOOK_EVERY)
        found = admit(claim, self.consumer, self.store)
        reason = found.obstacle and f"{table} {found.obstacle}"
        return Answer(not reason, reason, self.verdict(table), found.judging)

    def wait(self, table: str, timeout: float | None = None) -> Verdict:
        """Blocks until the table is known and not paused for us. Raises `Held` on timeout."""
        return self.admit(table, None, timeout)

    def admit(
        self,
        table: str,
        shape: ColumnSet | None,
        timeout: float | None = None,
        on_wait: Callable[[Answer], None] | None = None,
        *,
        dialect: Dialect | None = None,
        read_at: int | None = None,
    ) -> Verdict:
        """Blocks until `check` says open. `on_wait` hears each new reason for waiting."""
        started, told = time.monotonic(), None
        while True:
            now = self.check(table, shape, dialect=dialect, read_at=read_at)
            if verdict := _settled(now, started, timeout):
                return verdict
            if on_wait and now.reason != told:
                on_wait(now)
            told = now.reason
            time.sleep(POLL)

    async def wait_async(self, table: str, timeout: float | None = None) -> Verdict:
        return await self.admit_async(table, None, timeout)

    async def admit_async(
        self,
        table: str,
        shape: ColumnSet | None,
        timeout: float | None = None,
        *,
        read_at: int | None = None,
    ) -> Verdict:
        """As `admit`. It never blocks the event loop, and may be cancelled."""
        started = time.monotonic()
        while True:
            now = await asyncio.to_thread(self.check, table, shape, read_at=read_at)
            if verdict := _settled(now, started, timeout):
                return verdict
            await asyncio.sleep(POLL)

    def report(self, source: str, sighting: Sighting | ContentsSighting) -> None:
        """Tells the worker of a shape. Call it as often as you like: few calls send anything."""
        self._report(source, sighting, 0)

    def _id(self, table: str) -> TableId:
        return as_known(table, self._lower_case)

    def _name(self, table: str) -> TableName:
        verdict = self.verdict(table)
        return TableName(verdict.source if verdict else table.partition(".")[0], self._id(table))

    def _is_news(
        self, table: str, verdict: Verdict | None, shape: ColumnSet, *, dated: bool
    ) -> bool:
        if verdict is None:
            # A mistyped id must not become a table of its own, which no DDL would ever pause.
            return not self.config.kafka or table == self.consumer
        if shape.fingerprint not in verdict.admitted:
            return True
        return dated and shape.fingerprint not in verdict.current

    def _report(self, source: str, sighting: Sighting | ContentsSighting, grace: float) -> None:
        verdict, now = self.verdict(sighting.table), time.monotonic()
        revision = verdict.revision if verdict else 0
        with self._store.lock:
            # A partition is held at one row, and that row must be placed whatever was before.
            key = sighting.table, _shown(sighting), sighting.position.record
            if key not in self._reports and len(self._reports) >= MAX_REPORTS:
                del self._reports[next(iter(self._reports))]
            report = self._reports.setdefault(key, _Report(revision, now))
            # Once the DDL has been judged, there is nothing left to wait for.
            early = report.revision == revision and now < report.first_seen + grace
            recent = report.sent is not None and now < report.sent + REPORT_AGAIN
            if early or (recent and report.revision == revision):
                return
            report.revision, report.sent, report.first_seen = revision, now, now - grace
        self.store.send(Observation(source=source, events=(sighting,)))


def _shown(sighting: Sighting | ContentsSighting) -> object:
    if isinstance(sighting, Sighting):
        return sighting.shape.fingerprint
    return sighting.model_dump_json(exclude={"position"})


def _probed_at(nanoseconds: int) -> Position:
    at_ms = nanoseconds // 10**6
    return Position(text="a consumer's probe", log=CLOCK, order=(nanoseconds,), at_ms=at_ms)


def _settled(now: Answer, started: float, timeout: float | None) -> Verdict | None:
    if not now.open and timeout is not None and time.monotonic() - started >= timeout:
        raise Held(now.reason)
    return now.verdict if now.open else None
