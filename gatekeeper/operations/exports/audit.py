"""Which of the source's rows a destination should have by now, and how it differs from them."""

from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema
from gatekeeper.export.casts import written_schema
from gatekeeper.export.clearance import Probe
from gatekeeper.export.declaring import load_of
from gatekeeper.export.digests import digests
from gatekeeper.export.evolution.changes import Changes
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.evolution.joining import join
from gatekeeper.export.manifest import Manifest, PartFile, Plan
from gatekeeper.export.planning.chunks import Survey, between, far_and_near
from gatekeeper.export.planning.plan import fits, key_columns
from gatekeeper.export.sinks.files.directory import Directory
from gatekeeper.export.sinks.sink import Load
from gatekeeper.export.table.comparison import Comparison
from gatekeeper.export.table.overlap import Overlap, recall
from gatekeeper.export.table.preparation import prepare
from gatekeeper.export.table.rows import AdmittedRows
from gatekeeper.export.table.run import TableRun
from gatekeeper.operations.exports.matching import Matching, Mismatch


@dataclass
class Audit:
    """Of one table in one admitted shape. Whatever reads the source may raise `Moved`."""

    table: TableRun
    manifest: Manifest
    probe: Probe
    damaged: list[PartFile]
    """The files that cannot be read."""

    @property
    def replaces(self) -> bool:
        return self.table.export.write is Write.REPLACE

    @property
    def is_reshaped(self) -> bool:
        """Whether the next run will give the destination other columns."""
        return self.load.schema != self.delivered_schema or bool(self.load.evolution.renames)

    @property
    def by_chunk(self) -> bool:
        """Whether each delivered file is one chunk of `plan`."""
        return isinstance(self.table.sink, Directory) and self._last_plan is not None

    @cached_property
    def delivered_schema(self) -> pa.Schema:
        text = self.manifest.arrow_schema
        return parse_schema(text) if text else self.load.schema

    @cached_property
    def load(self) -> Load:
        export, shape, then = self.table.export, self.probe.shape, self.manifest.provenance
        schema = written_schema(export.settings, self.probe.schema)
        evolution = Evolution.afresh(schema)
        if not self.replaces:
            changes = self.table.clearance.changes_since(then, self.probe) if then else Changes()
            evolution = join(export, self.manifest, shape, schema, changes)
        return load_of(export, export.write, shape, self.probe.schema, evolution)

    @cached_property
    def plan(self) -> Plan:
        """Its chunks cover every row up to the watermark."""
        if self._last_plan:
            return self._last_plan.but(empty=False)
        export, upcoming = self.table.export, self._next_plan
        plan = Plan(export=export.name, definition=export.digest)
        if upcoming:
            # With no watermark yet, the next run reads every row.
            plan = plan.but(upto=upcoming.after, recent=upcoming.since, empty=not upcoming.after)
        return self.table.source.reconnecting(partial(self._cut, plan))

    def require_joinable(self) -> None:
        """Raises `Held` if the next run would, for what a change did to the earlier values.

        After `USING price * 100` every row differs. A repair would add those that the source
        still has, and so remove the only sign that the others are in another unit.
        """
        if self.replaces:
            return
        sink, plan = self.table.sink, self._next_plan or self.plan
        readable = sink.without(self.damaged) if isinstance(sink, Directory) else sink
        with ExitStack() as cleanup:
            comparison = Comparison(self._rows, readable, plan, lambda _: None, cleanup)
            prepare(self.table.clearance, self.probe, self.manifest, comparison)

    def matching(self) -> Matching:
        """The caller closes it."""
        evolution = self.load.evolution
        apart = {*evolution.retired, *(evolution.added if evolution.before else ())}
        columns = [name for name in self.load.schema.names if name not in apart]
        key = () if self.by_chunk else self.load.shape.key or ()
        if key and self.load.write is Write.APPEND:  # It has a row for each version of a key.
            key = (*key, *(name for name in columns if name == self.table.export.settings.cursor))
        return Matching(columns, key)

    def compare(self, matching: Matching) -> list[Mismatch]:
        def note(chunk: int) -> None:
            with closing(self.expected(chunk)) as batches:
                matching.in_source(chunk, batches)

        for chunk in range(self.plan.chunks):
            self.table.source.reconnecting(partial(note, chunk))
        sink, evolved = self.table.sink, self.load.evolution.applied
        if isinstance(sink, Directory):
            for part in self.manifest.parts:
                if part not in self.damaged:
                    chunk_of_part = part.chunk if self.by_chunk else None
                    matching.delivered(chunk_of_part, evolved(sink.read_part(part)))
        else:
            matching.delivered(None, evolved(sink.read()))
        return matching.mismatches(self.load.write, by_chunk=self.by_chunk)

    def expected(self, chunk: int) -> Generator[pa.RecordBatch, None, None]:
        """The chunk's rows, without those near the watermark that the next run will write.

        A row that was updated in the watermark's own second is not lost, and if a repair wrote it,
        it would be there twice.
        """
        overlap, copies = self._overlap, Counter[int]()

        def was_written(digest: int) -> bool:
            written = overlap.times_written(digest)
            if written and not self.load.shape.key:
                copies[digest] += 1
                return copies[digest] <= written
            return bool(written)

        with closing(self._rows.read(self.load.schema, far_and_near(self.plan, chunk))) as read:
            for near, batch in read:
                if near:
                    found = digests(batch, sorted(self.load.shape.by_name))
                    batch = batch.filter(pa.array(map(was_written, found), pa.bool_()))
                yield batch

    def as_delivered(self, write: Write) -> Load:
        """For rows that join the earlier ones, and leave their columns as they are."""
        schema, retired = self.delivered_schema, self.load.evolution.retired
        return replace(self.load, write=write, evolution=Evolution(schema, schema, retired=retired))

    @cached_property
    def _rows(self) -> AdmittedRows:
        return AdmittedRows(self.table.export, self.table.source, self.probe.provenance)

    @cached_property
    def _last_plan(self) -> Plan | None:
        plan = self.manifest.plan if self.replaces else None
        current = plan and plan.definition == self.table.export.digest
        return plan if plan and current and fits(plan, self.probe.provenance) else None

    @cached_property
    def _next_plan(self) -> Plan | None:
        return self.table.plan(full_refresh=False) if self.table.export.settings.cursor else None

    @cached_property
    def _overlap(self) -> Overlap:
        plan = self._next_plan or self.plan
        return recall(self._rows, self.table.sink, self.manifest, self.load, plan, lambda _: None)

    def _cut(self, plan: Plan) -> Plan:
        if plan.empty or not (chunk := self.table.export.settings.chunk):
            return plan
        with self.table.source.locked() as (session, relation, described):
            columns, _ = key_columns(self.table.export, described)
            cuts = Survey(session, relation, between(None, plan.upto)).cuts(columns, chunk)
        return plan.but(columns=columns[: len(cuts[0])] if cuts else (), cuts=cuts)
