"""Reads again the chunks in which a destination differs from its source.

Where each run replaces the rows, a repair does to those chunks what a run would. Where runs gather
rows, it only writes those that are lacking. No file is deleted: one that gives way is set aside.
"""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.export.evolution.evolution import Batches, aligned
from gatekeeper.export.growth import LengthTracker
from gatekeeper.export.manifest import Manifest, PartFile
from gatekeeper.export.sinks.files.directory import Directory
from gatekeeper.export.sinks.sink import Load
from gatekeeper.export.table.documents import DocumentGate
from gatekeeper.export.table.rows import Moved
from gatekeeper.export.table.shrinkage import require_rows
from gatekeeper.model.errors import Held
from gatekeeper.operations.exports.audit import Audit
from gatekeeper.operations.exports.matching import Matching, Mismatch
from gatekeeper.operations.remedies import counted

MOST_DELETES = 100_000
"""Keys that a repair holds in memory. With more, a table is written anew."""


@dataclass
class Repair:
    """Inside `Sink.writing`. Each method raises `Held` if it can do nothing, and says why."""

    audit: Audit

    def whole(self) -> None:
        """A run, for a destination whose chunks cannot be told apart or must be of one state."""
        table = self.audit.table
        if table.export.member and table.export.settings.snapshot:
            raise Held(
                f"{table.export.table} must stay of one state with the other tables. "
                f"Run: gatekeeper export {table.export.name}"
            )
        table.run(table.plan(full_refresh=False), None)

    def parts(self, chunks: Collection[int]) -> None:
        """Of files that each run replaces."""
        audit = self.audit
        old = [part for part in audit.manifest.parts if part.chunk in chunks]
        new = self._staged(audit.load, chunks)
        self._require_rows(audit.manifest.rows - _rows(old) + _rows(new))
        self._swap(old, new)

    def rows(self, matching: Matching, mismatches: Sequence[Mismatch]) -> None:
        """Of a table that each run replaces: its chunks are merged in by the primary key."""
        audit, key = self.audit, self.audit.load.shape.key
        surplus = sum(mismatch.surplus for mismatch in mismatches)
        if not key or key != audit.probe.shape.key or surplus > MOST_DELETES:
            self.whole()
            return
        load, sink = audit.as_delivered(Write.MERGE), audit.table.sink
        sink.require_fit(load)
        keys = [batch.select(key) for batch in matching.surplus(sink.read())] if surplus else []
        staged = self._staged(load, _chunks(mismatches))
        if staged or keys:
            self._require_rows(sum(matching.counts.values()))
            sink.commit(load, staged, self._manifest, pa.Table.from_batches(keys) if keys else None)

    def lacking(self, matching: Matching, mismatches: Sequence[Mismatch]) -> str | None:
        """Of rows that were gathered over many runs. It tells of those that are lost for good."""
        audit, sink, export = self.audit, self.audit.table.sink, self.audit.table.export
        # Files can be mended in their earlier columns, and must be before a run can rewrite them.
        if audit.is_reshaped and (audit.load.evolution.renames or not isinstance(sink, Directory)):
            raise Held(
                f"the columns of {export.table} have changed since the last run. "
                f"Before a repair, run: {export.command('export')}"
            )
        load = audit.as_delivered(export.write)
        sink.require_fit(load)
        staged = self._staged(load, _chunks(mismatches), matching.wanted)
        if audit.damaged and not any(mismatch.surplus for mismatch in mismatches):
            self._swap(audit.damaged, staged)
        else:
            if audit.damaged:  # A merge could not look in them for the rows that it supersedes.
                self._swap(audit.damaged, ())
            if staged:
                sink.commit(load, staged, self._manifest)
        if (lost := audit.manifest.rows - matching.delivered_rows - matching.absent()) <= 0:
            return None
        places = ", ".join(part.file for part in audit.damaged) or export.place
        return (
            f"{counted(lost, 'row')} of {places} cannot be read again, "
            "as the source has since changed or deleted them"
        )

    @property
    def _manifest(self) -> Manifest:
        return self.audit.table.sink.manifest or self.audit.manifest

    def _staged(
        self, load: Load, chunks: Collection[int], chosen: Callable[[Batches], Batches] = iter
    ) -> list[PartFile]:
        table, shape = self.audit.table, self.audit.probe.shape
        if self._manifest.checkpoint:  # An unfinished run would join rows that are no longer so.
            table.sink.save(self._manifest.but(checkpoint=None))
            table.sink.sweep()

        lengths = LengthTracker()
        documents = DocumentGate(table.clearance, self.audit.probe, self._manifest)

        def read(chunk: int) -> Generator[pa.RecordBatch, None, None]:
            with closing(self.audit.expected(chunk)) as batches:
                for batch in aligned(chosen(batches), load.schema):
                    documents.require(batch, partial(read, chunk))
                    yield batch

        def stage(chunk: int) -> PartFile:
            with closing(read(chunk)) as rows:
                return table.sink.stage(load, chunk, shape.fingerprint, lengths.measured(rows))

        with documents.waiting():
            parts = [table.source.reconnecting(partial(stage, chunk)) for chunk in sorted(chunks)]
        if not (
            table.clearance.allows(self.audit.probe) and documents.still_allows(documents.usual)
        ):
            raise Moved
        table.growth.require_room(self._manifest.longest, lengths.longest)
        table.growth.warn(self._manifest.longest, lengths.longest)
        if (outlines := documents.learnt) != self._manifest.outlines:
            table.sink.save(self._manifest.but(outlines=outlines))
        return [part for part in parts if part.rows]

    def _swap(self, old: Sequence[PartFile], new: Sequence[PartFile]) -> None:
        sink = self.audit.table.sink
        assert isinstance(sink, Directory)
        if not new and len(old) == len(self._manifest.parts):
            # Readers fail on a directory with no file.
            load = self.audit.as_delivered(self.audit.load.write)
            new = [sink.stage(load, 0, self.audit.probe.shape.fingerprint, ())]
        sink.swap(old, new)

    def _require_rows(self, rows: int) -> None:
        table, earlier = self.audit.table, self.audit.manifest
        if earlier.rows:
            require_rows(table.export, table.options, earlier, rows, self.audit.probe.provenance)


def _rows(parts: Sequence[PartFile]) -> int:
    return sum(part.rows for part in parts)


def _chunks(mismatches: Sequence[Mismatch]) -> set[int]:
    return {mismatch.chunk for mismatch in mismatches if mismatch.chunk is not None}
