"""Finds, in a run of one partition's records, the first that may not be delivered."""

import sys
from bisect import bisect_left
from functools import partial
from typing import Literal, NamedTuple, Protocol

from confluent_kafka import Message

from gatekeeper.cdc.prefilter import KnownSchemas, Precheck
from gatekeeper.cdc.reader import Reader, Reading
from gatekeeper.cdc.record import KeyForm, Row, Unreadable
from gatekeeper.gate.consumer.looks import DdlLooks
from gatekeeper.gate.consumer.passes import Passes
from gatekeeper.gate.consumer.retention import Hold, hold_at
from gatekeeper.gate.consumer.strays import StrayWatch
from gatekeeper.gate.gate import Gate
from gatekeeper.inside.columns import judged_columns
from gatekeeper.inside.rows import RowInspector
from gatekeeper.kafka.polling import Partition, offset, origin, unknown_schemas
from gatekeeper.model.admission import Admission, admit
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Verdict
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.registry.cache import SchemaCache
from gatekeeper.registry.connect import open_registry

OnUnreadable = Literal["hold", "skip", "deliver"]


class Screened(NamedTuple):
    admitted: list[Message]
    done: int
    """How many of the run are dealt with: the admitted ones, and any that were skipped."""
    hold: Hold | None = None


class Outlet(Protocol):
    """Where admitted rows go, if that has conditions of its own and can translate them."""

    def obstacle(
        self, partition: Partition, message: Message, reading: Reading, admission: Admission
    ) -> str:
        """Why an admitted row must wait all the same. Rows that pass unread follow its answer."""

    def written(
        self, partition: Partition, admitted: list[Message]
    ) -> tuple[list[Message], Hold | None]:
        """The records as they go out, up to the first that cannot."""


class _Stop(NamedTuple):
    table: TableId | None
    reason: str
    judging: bool = False


class _Pass(NamedTuple):
    closed: bytes | None = None
    """Its signature, if it lies in an era that is over."""
    key: KeyForm | None = None


_PASS = _Pass()


class Screen:
    def __init__(self, gate: Gate, unreadable: OnUnreadable, outlet: Outlet | None = None) -> None:
        self._gate, self._outlet = gate, outlet
        self._unreadable = unreadable
        self._strays = StrayWatch(gate)
        self._rulebook = Rulebook(helper_tables=gate.config.policy.helper_tables)
        self._registry = open_registry(gate.config)
        self._schemas = SchemaCache(self._registry)
        self._reader = Reader(gate.config.sources, self._schemas, gate.config.registry.apicurio_id)
        self._passes = Passes(gate)
        self._contents = RowInspector(gates=True, consumer=gate.consumer)
        self._met: set[TableId] = set()
        """The tables whose consumers were compared with our name."""
        self._ddl = DdlLooks(gate)
        self._generation = -1
        """Of the verdicts by which the passes were last reviewed."""

    def screen(
        self, partition: Partition, run: list[Message], arrived_at: float, most: int = sys.maxsize
    ) -> Screened:
        """It admits `most` at most. All were in Kafka by `arrived_at`, on the monotonic clock."""
        admitted: list[Message] = []
        done = 0
        while done < len(run) and (room := most - len(admitted)):
            turn = run[done : done + room] if done or room < len(run) else run
            passed, count, hold = self._screen(partition, turn, arrived_at)
            if self._outlet:
                passed, late = self._outlet.written(partition, passed)
                if late:
                    count, hold = bisect_left(turn, late.offset, key=offset), late
            admitted, done = admitted + passed if admitted else passed, done + count
            if hold:
                return Screened(admitted, done, hold)
        return Screened(admitted, done)

    def read(self, message: Message) -> Reading:
        """For a record that was delivered."""
        self._schemas.begin()
        return self._reader.read(message.value(), origin(message))

    def close(self) -> None:
        self._schemas.close()
        self._registry.close()

    def _screen(self, partition: Partition, run: list[Message], arrived_at: float) -> Screened:
        """As far as one generation of verdicts lasts.

        Rows in shapes A, B and A again: if B is judged midway, the second A is a change of its own,
        and must not pass unread because the first one did.
        """
        if self._gate.max_staleness and (stale := self._gate.too_stale()):
            return Screened([], 0, hold_at(run[0], None, stale))
        if not self._ddl.begin(partition, arrived_at):
            self._passes.revoke(partition)
        if (generation := self._gate.store.generation()) != self._generation:
            self._passes.review()
            self._met.clear()
            self._generation = generation
        free = self._passes.unread[partition]
        self._schemas.begin(free, arrived_at)
        admitted: list[Message] = []
        start, looked_ahead = 0, False
        for index in unknown_schemas(run, free):
            match self._judge(partition, run[index]):
                case _Stop(table, reason, judging):
                    hold = hold_at(run[index], table, reason, judging)
                    return Screened(admitted + run[start:index], index, hold)
                case None:
                    admitted += run[start:index]
                    start = index + 1
                case _Pass(closed, key) if closed:
                    alike = KnownSchemas()
                    alike.add(closed, key)
                    if not looked_ahead and self._ends_in_time(partition, run[index:], alike):
                        break
                    looked_ahead = True
            if self._gate.store.generation() != generation:
                return Screened(admitted + run[start : index + 1], index + 1)
        return Screened(admitted + run[start:] if start else run, len(run))

    def _ends_in_time(self, partition: Partition, run: list[Message], alike: KnownSchemas) -> bool:
        """For a backlog in an earlier shape: if all rows have it, the last one speaks for them."""
        if next(unknown_schemas(run, alike), None) is not None:
            return False
        last = next(message for message in reversed(run) if message.value())
        found = self._judge(partition, last, grants=False)
        return isinstance(found, _Pass) and found.closed is not None

    def _judge(
        self, partition: Partition, message: Message, *, grants: bool = True
    ) -> _Pass | _Stop | None:
        """None for a record to skip. One that is judged out of its turn grants no pass."""
        try:
            row, signature = reading = self._reader.read(message.value(), origin(message))
        except Unreadable as error:
            if self._unreadable == "hold":
                return _Stop(None, str(error))
            return _PASS if self._unreadable == "deliver" else None
        except Unavailable as error:
            return _Stop(None, str(error))
        if not isinstance(row, Row):
            if signature:
                self._passes.unread[partition].add(signature)
            return _PASS
        claim = row.claim()._replace(inspected=True)
        covered, verdict = self._passes.cover(partition, claim), self._passes.verdict(claim)
        if covered and _has_documents(row, verdict):
            return self._look_inside(row, verdict) or _PASS
        if covered and (claim.excerpt or not signature):
            return _PASS
        # An online schema change's copy gets no verdict, and repeats its table's rows.
        if self._rulebook.is_helper(row.table):
            return None
        if failure := self._ddl.look(row.source):
            return _Stop(row.table, f"{row.table} may have DDL that is not judged yet: {failure}")
        admission = admit(
            claim, self._gate.consumer, self._gate.store, translates=bool(self._outlet)
        )
        if admission.table not in self._met:
            self._met.add(admission.table)
            self._gate.spelling.look_at(self._gate.verdict(admission.table))
        if admission.news and (sighting := row.sighting()):
            # By its whole id, which the first release's worker would not work out for itself.
            whole = admission.table if row.claim().table.fits(admission.table) else row.table
            self._gate.report(row.source, sighting.but(table=whole))
        obstacle = admission.obstacle or (
            self._outlet and self._outlet.obstacle(partition, message, reading, admission)
        )
        if obstacle:
            return _Stop(admission.table, f"{admission.table} {obstacle}", admission.judging)
        verdict = self._gate.store.verdict(admission.table)
        has_documents = _has_documents(row, verdict)
        if has_documents and (stop := self._look_inside(row, verdict)):
            return stop
        self._strays.note(row, admission.table)
        # After a drop an insert may have the schema that an update has now, and must be read.
        signature = None if admission.by_columns else signature
        check = None
        if has_documents:
            check = self._check(message, row, verdict) if signature and admission.wherever else None
            signature = signature if check else None
        # The outlet knows an unread row by its signature alone.
        if grants and admission.wherever and (signature or not admission.translation):
            self._passes.grant(partition, claim, admission.table, signature, row.key_form, check)
        # The last row of a backlog does not speak for the documents of those before it.
        return _Pass(signature, row.key_form) if admission.closed and not check else _PASS

    def _check(self, message: Message, row: Row, verdict: Verdict | None) -> Precheck | None:
        cells = partial(self._reader.cells, message.value() or b"", origin(message), row)
        try:
            return self._contents.check(row, verdict, verdict.inside, cells) if verdict else None
        except (InputError, Unavailable):  # Of the registry. The next row is read, and meets it.
            return None

    def _look_inside(self, row: Row, verdict: Verdict | None) -> _Stop | None:
        for found in self._contents.inspect(row, verdict, verdict.inside) if verdict else ():
            if found.sighting:
                self._gate.report(row.source, found.sighting)
            if found.obstacle and verdict:
                return _Stop(verdict.table, f"{verdict.table} {found.obstacle}", found.judging)
        return None


def _has_documents(row: Row, verdict: Verdict | None) -> bool:
    return bool(judged_columns(row, verdict.inside if verdict else None))
