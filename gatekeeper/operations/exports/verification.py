"""Proves an export: its destination against its manifest, and against its source."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from gatekeeper.config.sections import Config
from gatekeeper.export.clearance import Clearance
from gatekeeper.export.definition import Definition
from gatekeeper.export.family import manifest_of
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.options import Options
from gatekeeper.export.progress import OnProgress, Progress
from gatekeeper.export.run import opened
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.sinks.files.directory import Directory
from gatekeeper.export.sinks.sink import Sink
from gatekeeper.export.source import Connections, Source
from gatekeeper.export.table.rows import Moved
from gatekeeper.export.table.run import TableRun
from gatekeeper.export.table.shrinkage import require_visible
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import GatekeeperError, Held, InputError, Refused, Unavailable
from gatekeeper.operations.exports.audit import Audit
from gatekeeper.operations.exports.matching import Mismatch
from gatekeeper.operations.exports.repair import Repair
from gatekeeper.operations.exports.tables import database_of, gone
from gatekeeper.operations.remedies import counted

_AT_ONCE = Options(wait=False)


@dataclass
class Proof:
    """What was found of one table."""

    export: Definition
    rows: int = 0
    """That the destination holds by its manifest, after any repair."""
    damage: list[str] = field(default_factory=list)
    """How it differs from its manifest."""
    compared: int | None = None
    """The source's rows that it should have. None if the source was not asked."""
    mismatches: list[Mismatch] = field(default_factory=list)
    stale: str | None = None
    """Why its rows could not even be compared with the source's."""
    repaired: bool = False
    lost: str | None = None
    """What a repair could not bring back."""
    note: str | None = None
    error: GatekeeperError | None = None

    @property
    def differences(self) -> list[str]:
        return [*self.damage, *map(_worded, self.mismatches), *filter(None, [self.stale])]

    @property
    def status(self) -> int:
        differs = self.lost or (self.differences and not self.repaired)
        return max(self.error.exit_status if self.error else 0, Held.exit_status if differs else 0)


def proved(
    config: Config,
    export: Definition,
    only: str | None,
    on_progress: Callable[[Definition, Progress], object],
    *,
    source: bool,
    repair: bool,
) -> Iterator[Proof]:
    """One for each of the export's tables, as it is ready."""
    if not (source or repair or export.settings.by_pattern):
        yield _of_destination(export)
        return
    with Gate(config, export.name) as gate:

        def prove(table: Definition, shared: Connections | None) -> Proof:
            if not (source or repair):
                return _of_destination(table)
            tell = partial(on_progress, table)
            return _of_both(table, gate, tell, shared, source=source, repair=repair)

        if not export.settings.by_pattern:
            yield prove(export, None)
            return
        with database_of(config, export, only) as database:
            shared = database.source.connections
            for table, found in database.each(lambda member: prove(member.export, shared)):
                yield Proof(table, error=found) if isinstance(found, GatekeeperError) else found
            for table, _ in () if only else gone(database.family, gate):
                yield replace(_of_destination(table), note="the database no longer has it")


def _of_destination(export: Definition) -> Proof:
    """It needs no database, gate or lock, and writes nothing."""
    with _proving(export) as proof, _unlocked(export, proof) as sink:
        _look_at(sink, proof)
    return proof


def _of_both(
    export: Definition,
    gate: Gate,
    on_progress: OnProgress,
    connections: Connections | None,
    *,
    source: bool,
    repair: bool,
) -> Proof:
    """Reads the source only in an admitted shape, and does not wait for one."""
    with _proving(export) as proof, ExitStack() as cleanup:
        if source and export.settings.topic:
            raise InputError(f"{export.name} reads a topic, so there is no database to compare")
        if repair and manifest_of(export):
            table = cleanup.enter_context(opened(export, gate, _AT_ONCE, on_progress, connections))
        else:
            sink, reader = (
                cleanup.enter_context(_unlocked(export, proof)),
                Source(export, connections),
            )
            if connections is None:
                cleanup.callback(reader.close)
            if gate.config.kafka and export.settings.table:
                gate.require(export.table)
            clearance = Clearance(export, reader, gate, sink.manifest, _AT_ONCE, on_progress)
            table = TableRun(export, reader, sink, clearance, _AT_ONCE, on_progress)
        manifest = _look_at(table.sink, proof)
        if manifest and (source or (repair and proof.damage)):
            _require_comparable(export, manifest)
            while True:
                with suppress(Moved):
                    _against_source(table, manifest, proof, source=source, repair=repair)
                    break
    return proof


@contextmanager
def _proving(export: Definition) -> Iterator[Proof]:
    """What was found before a failure is still told."""
    proof = Proof(export)
    try:
        yield proof
    except GatekeeperError as error:
        if isinstance(error, Unavailable) and not proof.differences:
            raise  # So that the tables of a pattern do not each wait for it.
        proof.error = error


@contextmanager
def _unlocked(export: Definition, proof: Proof) -> Iterator[Sink]:
    """To lock it would fail a scheduled run, and need a writer's grants."""
    with closing(open_sink(export)) as sink:
        try:
            yield sink
        finally:
            if proof.differences and _rows_of(manifest_of(export)) != _rows_of(sink.manifest):
                proof.damage, proof.mismatches = [], []
                raise Refused(f"a run changed {export.place} meanwhile; verify it again")


def _rows_of(manifest: Manifest | None) -> Manifest | None:
    return manifest and manifest.but(checkpoint=None)


def _look_at(sink: Sink, proof: Proof) -> Manifest | None:
    """The manifest, if there are delivered rows to go on with."""
    manifest, export = sink.manifest, proof.export
    if manifest is None or not manifest.delivered:
        run = export.command("export", *["--resume"] * bool(manifest and manifest.checkpoint))
        proof.damage = [f"{export.place} holds no finished export. Run: {run}"]
        return None
    if export.member and manifest.table != export.table:
        raise InputError(f"{export.place} holds the rows of {manifest.table}")
    proof.rows, proof.damage = manifest.rows, sink.damage()
    return manifest


def _count(sink: Sink) -> int:
    return sum(map(len, sink.read()))


def _has_rows(sink: Sink) -> bool:
    """Whether a damaged table can still be read, and is more than a place to start again."""
    try:
        return _count(sink) > 0
    except (InputError, Held):
        return False


def _require_comparable(export: Definition, manifest: Manifest) -> None:
    if export.settings.topic:
        raise Held("a topic's rows cannot be read again by part. Restore them from a backup")
    if (manifest.written_by, manifest.format) != (export.write, export.settings.format):
        raise InputError(f"{export.name} was edited since its last run. Run it before comparing")


def _against_source(
    table: TableRun, manifest: Manifest, proof: Proof, *, source: bool, repair: bool
) -> None:
    export, sink, probe = table.export, table.sink, table.clearance.admitted()
    require_visible(export, table.options, manifest, probe.provenance)
    files = isinstance(sink, Directory)
    damaged = [part for part in manifest.parts if not sink.intact(part)] if proof.damage else []
    audit = Audit(table, manifest, probe, damaged)
    if manifest.moves:
        proof.note = "its watermark was moved by hand, and rows that were skipped count as missing"
    mending, unreadable = Repair(audit), bool(proof.damage) and not (files or _has_rows(sink))
    if not unreadable:
        audit.require_joinable()
    if audit.replaces and audit.is_reshaped:
        proof.stale = "the source's columns have changed since the last run"
    with closing(audit.matching()) as matching:
        if not (proof.stale or unreadable) and (source or not audit.by_chunk):
            proof.mismatches = audit.compare(matching)
            proof.compared = sum(matching.counts.values())
        if not (repair and proof.differences):
            return
        if not audit.replaces:
            if unreadable:
                raise _beyond_repair(export)
            proof.lost = mending.lacking(matching, proof.mismatches)
        elif proof.stale or unreadable or export.settings.snapshot or files != audit.by_chunk:
            mending.whole()
        elif files:
            differing = (each.chunk or 0 for each in proof.mismatches)
            mending.parts({*differing, *(part.chunk for part in damaged)})
        else:
            mending.rows(matching, proof.mismatches)
    proof.rows = _recounted(sink).rows
    sink.sweep()
    if not files and sink.damage():
        raise _beyond_repair(export)
    proof.repaired = True


def _beyond_repair(export: Definition) -> Held:
    refresh = export.command("export", "--full-refresh")
    return Held(f"Restore it, or replace it with the source's present rows: {refresh}")


def _recounted(sink: Sink) -> Manifest:
    """Others have added rows to a table or deleted some, so its count cannot be carried on."""
    assert sink.manifest is not None
    if not isinstance(sink, Directory) and sink.manifest.rows != (rows := _count(sink)):
        sink.save(sink.manifest.but(table_rows=rows))
    return sink.manifest


def _worded(mismatch: Mismatch) -> str:
    facts = []
    if mismatch.missing:
        facts.append(
            f"{mismatch.missing:,} of the source's {mismatch.rows:,} rows missing or changed"
        )
    if mismatch.surplus:
        facts.append(f"{counted(mismatch.surplus, 'row')} that the source does not have")
    where = "in no chunk" if mismatch.chunk is None else f"chunk {mismatch.chunk}"
    return f"{where}: {'; '.join(facts)}"
