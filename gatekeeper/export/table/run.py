"""One run of an export from a database: admit the shape, read chunks in it, commit them."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema, schema_text
from gatekeeper.export.clearance import Clearance, Probe
from gatekeeper.export.definition import Definition
from gatekeeper.export.growth import Growth, greatest, renamed
from gatekeeper.export.manifest import Checkpoint, Learnt, Lengths, Manifest, Plan
from gatekeeper.export.options import Options
from gatekeeper.export.planning.plan import MissingColumn, fits, make_plan
from gatekeeper.export.progress import Committed, Discarded, OnProgress, Planned, Progress
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.export.source import Source
from gatekeeper.export.table.comparison import Comparison
from gatekeeper.export.table.documents import DocumentGate, warn_of_unjudged
from gatekeeper.export.table.overlap import recall
from gatekeeper.export.table.preparation import prepare
from gatekeeper.export.table.reader import ChunkReader, Staged
from gatekeeper.export.table.rows import AdmittedRows, Moved
from gatekeeper.export.table.shrinkage import (
    require_rows,
    require_visible,
    warn_if_ahead,
    warn_of_strays,
)
from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.outlines import Outline


@dataclass
class TableRun:
    export: Definition
    source: Source
    sink: Sink
    clearance: Clearance
    options: Options
    on_progress: OnProgress
    _checkpoint: Checkpoint | None = None
    """The work that need not be done again, if the next attempt is in the same shape."""
    _interrupted: bool = False
    _rows_delivered: int = 0
    _told: set[Progress] = field(default_factory=set)

    @cached_property
    def growth(self) -> Growth:
        return Growth(self.clearance)

    def plan(self, *, full_refresh: bool) -> Plan:
        make = partial(make_plan, self.export, self.source, self.sink.manifest)
        try:
            return make(full_refresh=full_refresh)
        except (InputError, Held) as error:
            if not (isinstance(error, MissingColumn | Held) or self.clearance.paused):
                raise
            # It may be drift, which the gate must hear of, and which may yet be reverted.
            self.clearance.admitted()
            return make(full_refresh=full_refresh)

    def run(self, plan: Plan, resumed: Checkpoint | None) -> Manifest:
        manifest = self._run(plan, resumed)
        if plan.recent and (resumed or self._interrupted or self.clearance.waited):
            # The plan is old. A row that was updated meanwhile has moved past its last value,
            # out of the chunks that were still to be read, and may be in the destination nowhere.
            manifest = self._run(self.plan(full_refresh=False), None)
        return manifest

    def _run(self, plan: Plan, resumed: Checkpoint | None) -> Manifest:
        if plan.empty and not self._earlier.rows:
            return self._finish_empty(plan)
        self._checkpoint = self._verified(resumed) if resumed else None
        while True:
            probe = self.clearance.admitted()
            documents = DocumentGate(self.clearance, probe, self._earlier)
            with suppress(Moved), documents.waiting(), self.source.consistent():
                if self.export.settings.snapshot:
                    self._checkpoint = None  # Its chunks are of another state.
                # An empty table may have been filled during a wait.
                if self.export.settings.snapshot or plan.empty or not fits(plan, probe.provenance):
                    plan = self.plan(full_refresh=plan.full_refresh)
                return self._attempt(plan, probe, documents)
            self._interrupted = True

    @property
    def _earlier(self) -> Manifest:
        return self.sink.manifest or self.export.blank_manifest()

    @property
    def _standing(self) -> Manifest:
        """Without what an unfinished first run left. A watermark may have been set before that."""
        if (earlier := self._earlier).delivered:
            return earlier
        kept = {name: getattr(earlier, name) for name in ("watermark", "moves", "outlines")}
        return self.export.blank_manifest().but(**kept)

    def _attempt(self, plan: Plan, probe: Probe, documents: DocumentGate) -> Manifest:
        """Raises `Moved` if the source changes or the gate closes."""
        rows, earlier = AdmittedRows(self.export, self.source, probe.provenance), self._earlier
        require_visible(self.export, self.options, earlier, probe.provenance)
        with ExitStack() as cleanup:
            comparison = Comparison(rows, self.sink, plan, self.on_progress, cleanup, documents)
            load = prepare(self.clearance, probe, earlier, comparison)
            self.sink.require_fit(load)
            warn_if_ahead(self.export, self.source, plan, self._tell_once)
            warn_of_strays(self.export, self.source, plan, self._tell_once)
            warn_of_unjudged(self.clearance, probe, self._tell_once)
            overlap = recall(rows, self.sink, earlier, load, plan, self.on_progress)
            checkpoint = self._begin(plan, load, probe, documents)
            checkpoint = checkpoint.but(
                longest=greatest(checkpoint.longest, comparison.lengths.longest)
            )
            todo = sorted(set(range(plan.chunks)) - set(checkpoint.done))
            reader = ChunkReader(rows, self.sink, load, plan, overlap, documents)
            with closing(reader.staged(todo)) as chunks:
                for staged in chunks:
                    checkpoint = self._still_open(checkpoint, probe, documents)
                    # Before the chunk is kept, so that a resumed run sees a value that was mended.
                    self.growth.require_room(self._longest_before(load), staged.longest)
                    checkpoint = self._record(checkpoint, staged, documents)
                    documents.report()
            if not todo:
                rows.confirm()
            self._still_open(checkpoint, probe, documents)
            documents.report(whole=len(todo) == plan.chunks)
            self.clearance.warn_of_drift()
            return self._finish(checkpoint, load, documents.learnt)

    def _tell_once(self, event: Progress) -> None:
        """A run that waited or was resumed makes more than one attempt."""
        if event not in self._told:
            self._told.add(event)
            self.on_progress(event)

    def _still_open(self, done: Checkpoint, probe: Probe, documents: DocumentGate) -> Checkpoint:
        """With what its documents may have in them by now."""
        usual = {c: Outline(of.union(done.usual.get(c, ()))) for c, of in documents.usual.items()}
        if not (self.clearance.allows(probe) and documents.still_allows(usual)):
            raise Moved
        return done.but(usual=usual) if usual or done.usual else done

    def _verified(self, checkpoint: Checkpoint) -> Checkpoint:
        damaged = {part.chunk for part in checkpoint.parts if not self.sink.intact(part)}
        if damaged:
            self.on_progress(Discarded(len(damaged), "they are gone, or fail their checksums"))
        return checkpoint.but(
            done=tuple(chunk for chunk in checkpoint.done if chunk not in damaged),
            parts=tuple(part for part in checkpoint.parts if part.chunk not in damaged),
        )

    def _begin(self, plan: Plan, load: Load, probe: Probe, documents: DocumentGate) -> Checkpoint:
        """Keeps the work that still fits, and gives up the rest."""
        kept = self._checkpoint
        reshaped = kept is None or kept.plan != plan or not self._still_holds(kept, load, probe)
        if kept is None or reshaped or not documents.still_allows(kept.usual):
            if (stale := self._earlier.checkpoint) and stale.parts:
                change = "the shape changed" if reshaped else "their documents must be judged again"
                reason = change if kept else "an unfinished run was not resumed"
                self.on_progress(Discarded(len(stale.parts), reason))
            kept = Checkpoint(plan=plan, arrow_schema=schema_text(load.schema))
        self._save(kept := kept.but(provenance=probe.provenance), documents)
        self.sink.sweep()
        self.on_progress(Planned(plan.chunks, len(kept.done), self._rows_delivered + _rows(kept)))
        return kept

    def _still_holds(self, kept: Checkpoint, load: Load, probe: Probe) -> bool:
        if parse_schema(kept.arrow_schema) != load.schema:
            return False
        if kept.provenance is None:
            return True
        changes = self.clearance.changes_since(kept.provenance, probe)
        touched = {*changes.renames.values(), *changes.stale, *changes.doubtful}
        hidden = kept.provenance.row_security != probe.provenance.row_security
        return not hidden and touched.isdisjoint(load.shape.by_name)

    def _record(
        self, checkpoint: Checkpoint, staged: Staged, documents: DocumentGate
    ) -> Checkpoint:
        part = staged.part if staged.part.rows else None
        checkpoint = checkpoint.but(
            done=(*checkpoint.done, staged.part.chunk),
            parts=(*checkpoint.parts, part) if part else checkpoint.parts,
            notes=tuple(dict.fromkeys((*checkpoint.notes, *staged.notes))),
            longest=greatest(checkpoint.longest, staged.longest),
        )
        self._save(checkpoint, documents)
        chunks, done = checkpoint.plan.chunks, len(checkpoint.done)
        self.on_progress(Committed(part, chunks, done, self._rows_delivered + _rows(checkpoint)))
        return checkpoint

    def _save(self, checkpoint: Checkpoint, documents: DocumentGate) -> None:
        """A run of one chunk has nothing to resume, and writes to the destination just once."""
        self._checkpoint = checkpoint
        if checkpoint.plan.chunks > 1 or self._earlier.checkpoint:
            self.sink.save(self._standing.but(checkpoint=checkpoint, outlines=documents.learnt))

    def _finish(self, checkpoint: Checkpoint, load: Load, outlines: dict[str, Learnt]) -> Manifest:
        earlier, parts = self._earlier, sorted(checkpoint.parts, key=lambda part: part.chunk)
        manifest = self.export.blank_manifest().but(
            complete=True,
            watermark=checkpoint.plan.upto,
            provenance=checkpoint.provenance,
            plan=checkpoint.plan,
            notes=sorted(checkpoint.notes),
            moves=earlier.moves,
            longest=self._longest_after(load, checkpoint.longest),
            outlines=outlines,
        )
        self.growth.require_room(before := self._longest_before(load), checkpoint.longest)
        if load.write is Write.REPLACE and earlier.delivered and earlier.rows:
            require_rows(
                self.export, self.options, earlier, _rows(checkpoint), checkpoint.provenance
            )
            self.on_progress(Discarded(len(earlier.parts), "this run replaces the one before"))
        self.growth.warn(before, checkpoint.longest)
        if parts or load.evolution.changes_rows or not load.evolution.before:
            manifest = self.sink.commit(load, parts, manifest)
        else:
            manifest = _without_new_rows(earlier, manifest)
            if manifest != earlier:
                self.sink.save(manifest)
        self._rows_delivered += _rows(checkpoint)
        self.sink.sweep()
        return manifest

    def _longest_before(self, load: Load) -> Lengths:
        lengths = renamed(self._earlier.longest, load.evolution.renames)
        return {name: lengths[name] for name in load.schema.names if name in lengths}

    def _longest_after(self, load: Load, found: Lengths) -> Lengths:
        """A run with few rows, or with no value in a column, must not make the next look large."""
        before = self._longest_before(load)
        return before | found if load.write is Write.REPLACE else greatest(before, found)

    def _finish_empty(self, plan: Plan) -> Manifest:
        """With no row to write and none to lose, there is no drift check."""
        self.on_progress(Planned(0, 0, 0))
        probe, earlier = self.clearance.probe(), self._earlier
        if self.clearance.verdict and not self.clearance.allows(probe):
            # Not even the columns of a shape that is not admitted are written.
            self.sink.save(manifest := self._standing.but(complete=True, checkpoint=None))
            return manifest
        with ExitStack() as cleanup:
            rows = AdmittedRows(self.export, self.source, probe.provenance)
            comparison = Comparison(rows, self.sink, plan, self.on_progress, cleanup)
            load = prepare(self.clearance, probe, earlier, comparison)
        self.sink.require_fit(load)
        schema = schema_text(load.schema)
        checkpoint = Checkpoint(plan=plan, arrow_schema=schema, provenance=probe.provenance)
        return self._finish(checkpoint, load, earlier.outlines)


def _without_new_rows(earlier: Manifest, now: Manifest) -> Manifest:
    """The plan stays that of the last run that had any, so that an idle run writes nothing."""
    kept = {name: getattr(earlier, name) for name in ("parts", "table_rows", "arrow_schema")}
    return now.but(**kept, plan=earlier.plan or now.plan)


def _rows(checkpoint: Checkpoint) -> int:
    return sum(part.rows for part in checkpoint.parts)
