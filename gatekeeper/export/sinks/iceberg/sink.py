"""Stages Parquet files in a table's location, and commits them with its schema and the manifest.

Each commit has a folder, in which its files are staged under their final names. A checkpoint is a
file beside them, as a commit to the catalog for each chunk would be slow, and fill its history.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pydantic import ValidationError
from pyiceberg.io import PY_IO_IMPL

from gatekeeper.config.exports import ChunkSettings, Write
from gatekeeper.databases.iceberg.catalog import CatalogAccess
from gatekeeper.databases.values import batch_of, parse_schema, schema_text
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches, Evolution
from gatekeeper.export.manifest import Manifest, PartFile
from gatekeeper.export.sinks.files.lease import exclusive
from gatekeeper.export.sinks.files.store import STAGING
from gatekeeper.export.sinks.iceberg import fitness
from gatekeeper.export.sinks.iceberg import record as properties
from gatekeeper.export.sinks.iceberg.datafiles import DataFiles, StoredFile, part_of
from gatekeeper.export.sinks.iceberg.layout import Layout, evolved, first_schema
from gatekeeper.export.sinks.iceberg.record import Record, columns_of, summary
from gatekeeper.export.sinks.iceberg.rewrite import Rewriter, stored_keys
from gatekeeper.export.sinks.iceberg.snapshots import Contents, NextSnapshot
from gatekeeper.export.sinks.iceberg.storage import DurableIO
from gatekeeper.export.sinks.iceberg.table import CatalogEntry, ExportTable, Overtaken
from gatekeeper.export.sinks.merging import having, may_hold
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.retries import retrying

_CHECKPOINT, _NOTE = "checkpoint", "note-"
_NO_COLUMNS = pa.schema([])
_FILE_ROWS = 100_000
"""A merge rewrites whole files, so even a table that is read as one chunk is cut so small."""
_UNMERGED_FILE_ROWS = 2_000_000


class _Unfinished(Value):
    version: Literal[1] = 1
    follows: str
    """The state of the table that the run began from. In any other, this is void."""
    manifest: Manifest


class IcebergSink(Sink):
    def __init__(self, export: Definition) -> None:
        if len(export.path) < 2 or not all(export.path):
            raise InputError(f"exports.{export.name}.to: give the table as `namespace.table`")
        durable = {PY_IO_IMPL: f"{DurableIO.__module__}.{DurableIO.__name__}"}
        settings = durable | (export.settings.catalog or {})
        self._export, self._access = (
            export,
            CatalogAccess(settings, f"exports.{export.name}.catalog"),
        )
        self._entry = CatalogEntry(export, self._access)
        self._creating, self._told = threading.Lock(), set[str]()
        self._shut_out_others: Callable[[ExportTable], None] = lambda _: None
        self._check_lease: Callable[[], None] = lambda: None
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def require_writable(self) -> None:
        """A REST catalog tells whether a table may be created, and where, only by creating it."""
        if self._found:
            self._found.aside.require_writable()
        elif warehouse := self._entry.warehouse():
            warehouse.require_writable()
        else:
            self._access.ping()
        if file := self._access.file:
            nearest = next(each for each in (file, *file.absolute().parents) if each.exists())
            if not os.access(nearest, os.W_OK):
                raise InputError(f"cannot write to {nearest}")

    def require_fit(self, load: Load) -> None:
        if found := self._found:
            fitness.require_fit(found, load, self._layout(found, load))
            for notice in fitness.notices(found, load):
                if notice not in self._told:
                    self._told.add(notice)
                    self.warn(notice)

    @contextmanager
    def writing(self, state_dir: Path) -> Iterator[None]:
        """The lease spares a second run its work. That it writes no row twice rests on `commit`."""
        with ExitStack() as leases:

            def shut_out_others(found: ExportTable) -> None:
                self._check_lease = leases.enter_context(exclusive(found.aside, state_dir))
                found.aside.make(STAGING)

            self._shut_out_others = shut_out_others
            if known := self._found:
                shut_out_others(known)
            self._load()
            if self._found and self._found.id != (known and known.id):
                shut_out_others(self._found)
            self._sweep_last_commit()
            yield

    def stage(self, load: Load, chunk: int, fingerprint: str, batches: Batches) -> PartFile:
        found = self._created(load.schema)
        least = _FILE_ROWS if self._export.write is Write.MERGE else _UNMERGED_FILE_ROWS
        layout, rows = self._layout(found, load), max(least, self._chunk_rows)
        return self._files(found).write(layout, batches, rows, chunk, fingerprint)

    def intact(self, part: PartFile) -> bool:
        return self._found is not None and self._files(self._found).intact(part)

    def save(self, manifest: Manifest) -> None:
        checkpoint, settled = manifest.checkpoint, manifest.but(checkpoint=None)
        found = self._created(parse_schema(checkpoint.arrow_schema) if checkpoint else _NO_COLUMNS)
        self._check_lease()
        stored = found.standing.manifest
        if settled != stored and (stored or not checkpoint):
            found = self._stepped(lambda base: self._recorded(base, settled))
        if checkpoint:
            unfinished = _Unfinished(follows=found.state, manifest=manifest)
            found.aside.put(_CHECKPOINT, unfinished.model_dump_json().encode())
        else:
            found.aside.remove(_CHECKPOINT)
        self.manifest = manifest

    def commit(
        self,
        load: Load,
        parts: Sequence[PartFile],
        manifest: Manifest,
        deletes: pa.Table | None = None,
    ) -> Manifest:
        self._created(load.schema)
        found = self._stepped(lambda base: self._committed(base, load, parts, manifest, deletes))
        assert found.record.manifest
        self.manifest = found.record.manifest
        with suppress(Unavailable):  # The rows are in, and the next run tidies up too.
            self._sweep_last_commit()
            found.aside.remove(_CHECKPOINT)
        return self.manifest

    def read(self, keys: pa.Table | None = None) -> Iterator[pa.RecordBatch]:
        found, manifest = self._found, self.manifest
        if not (found and found.record.commits and manifest and manifest.arrow_schema):
            return
        fitness.require_readable(found)
        schema, layout = parse_schema(manifest.arrow_schema), Layout(found.table.schema())
        wanted = None if keys is None else stored_keys(layout, keys).combine_chunks()
        for file in self._listed(found, layout, wanted.schema.names if wanted else ()):
            batches: Batches = self._files(found).read(file, layout.stored_as(schema.names))
            if wanted is not None:
                near = any(may_hold(file.ranges, some) for some in wanted.to_batches())
                batches = having(batches, wanted) if near else ()
            yield from (batch_of(batch.columns, schema) for batch in batches)

    def damage(self) -> list[str]:
        if (found := self._found) is None:
            return []
        files, lost = self._files(found), found.standing.lost
        damaged = map(files.damage, self._listed(found, Layout(found.table.schema())))
        return list(filter(None, [lost and f"{self._export.place} {lost}", *damaged]))

    def keep(self, name: str, note: bytes) -> None:
        self._created(_NO_COLUMNS).aside.put(f"{_NOTE}{name}", note)

    def kept(self, name: str) -> bytes | None:
        return self._found.aside.read(f"{_NOTE}{name}") if self._found else None

    def sweep(self) -> None:
        if (found := self._found) is None:
            return
        self._check_lease()
        checkpoint = self.manifest.checkpoint if self.manifest else None
        parts = {part.file for part in checkpoint.parts} if checkpoint else set()
        staging = found.staging(found.record.commits)
        if spare := [name for name in staging.names() if part_of(name) not in parts]:
            self._stepped(self._fenced)
            for name in spare:
                staging.remove(name)
        notes = {f"{_NOTE}{n}" for each in (self.manifest, checkpoint) if each for n in each.notes}
        for name in found.aside.names() - notes:
            if name.startswith(_NOTE):
                found.aside.remove(name)
        for draft in found.aside.names(STAGING):
            found.aside.remove(f"{STAGING}/{draft}")

    def close(self) -> None:
        self._access.close()

    @property
    def _chunk_rows(self) -> int:
        return (self._export.settings.chunk or ChunkSettings()).size

    def _load(self) -> None:
        found = self._found = self._entry.load()
        self.manifest = found.standing.manifest if found else None
        if found and (text := found.aside.read(_CHECKPOINT)):
            with suppress(ValidationError):
                unfinished = _Unfinished.model_validate_json(text)
                if unfinished.follows == found.state:
                    self.manifest = unfinished.manifest

    def _created(self, columns: pa.Schema) -> ExportTable:
        """Its files need its location, so the table is there, empty, while a first run reads."""
        with self._creating:
            if self._found is None:
                created = self._entry.create(first_schema(columns))
                self._shut_out_others(created)
                self._found = created
            return self._found

    def _files(self, found: ExportTable) -> DataFiles:
        return DataFiles(found.table.io, found.staging(found.record.commits), self._export.settings)

    def _listed(
        self, found: ExportTable, layout: Layout, key: Sequence[str] = ()
    ) -> list[StoredFile]:
        with self._access.errors():
            return found.contents.files([f for f in layout.schema.fields if f.name in key])

    def _layout(self, found: ExportTable, load: Load) -> Layout:
        return evolved(found.table.metadata, self._evolution(found, load))

    def _evolution(self, found: ExportTable, load: Load) -> Evolution:
        """Rows that stay were written in some schema, even where the run knew of none."""
        earlier = found.standing.manifest
        if load.write is Write.REPLACE or not (earlier and earlier.rows and earlier.arrow_schema):
            return Evolution.afresh(load.schema)
        return replace(load.evolution, before=parse_schema(earlier.arrow_schema))

    def _stepped(self, step: Callable[[ExportTable], ExportTable]) -> ExportTable:
        """It is worked out again if another engine, but no other run, commits meanwhile."""

        def attempt() -> ExportTable:
            assert self._found
            self._check_lease()
            return step(self._entry.renewed(self._found))

        again = retrying("commit", lambda error: isinstance(error, Overtaken), attempts=5)
        self._found = found = again(attempt)
        return found

    def _recorded(self, base: ExportTable, manifest: Manifest) -> ExportTable:
        if base.standing.lost and (recorded := base.record.manifest):
            # The count may be all that still shows that rows are missing.
            manifest = manifest.but(table_rows=recorded.table_rows)
        changed = {properties.RECORD: base.record.but(manifest=manifest).packed()}
        if snapshot_id := base.standing.snapshot_id:
            changed[properties.SNAPSHOT] = str(snapshot_id)
        return self._entry.commit(base, changed)

    def _committed(
        self,
        base: ExportTable,
        load: Load,
        parts: Sequence[PartFile],
        manifest: Manifest,
        deletes: pa.Table | None,
    ) -> ExportTable:
        layout, files, key = self._layout(base, load), self._files(base), load.shape.key or ()
        fitness.require_fit(base, load, layout)
        replaces = load.write is Write.REPLACE
        merges = load.write is Write.MERGE or (replaces and self._export.write is Write.MERGE)
        reads = not replaces and (merges or layout.rewrites)
        earlier = self._listed(base, layout, key) if reads else []
        staged = [file for part in parts for file in files.of_part(part, layout)]
        rewriter, after = Rewriter(files, layout), earlier
        if layout.rewrites:
            after = rewriter.evolved(
                after, Layout(base.table.schema()), self._evolution(base, load)
            )
        if merges:
            after = rewriter.merged(key, after, staged, deletes, self._chunk_rows)
        else:
            after = [*after, *staged]
        added, removed = [f for f in after if not f.manifest], list(set(earlier) - set(after))
        rows = sum(f.rows for f in added) - sum(f.rows for f in removed)
        snapshot = NextSnapshot(base.contents, layout.schema)
        record = Record(
            manifest=manifest.but(
                parts=(),
                checkpoint=None,
                arrow_schema=schema_text(load.schema),
                table_rows=rows if replaces else rows + base.contents.rows(),
            ),
            columns=columns_of(layout.schema),
            commits=base.record.commits + 1,
            sequence=snapshot.sequence,
        )
        marks = {
            properties.COMMIT: str(record.commits),
            properties.BOOKMARK: record.bookmark().packed(),
        }
        changed = {properties.RECORD: record.packed(), properties.SNAPSHOT: str(snapshot.id)}
        with self._tidily(snapshot):
            described = (files.described(file, layout, key) for file in added)
            written = snapshot.write(marks, described, removed, afresh=replaces)
            self._check_lease()
            return self._entry.commit(base, changed, written, layout.schema)

    def _fenced(self, base: ExportTable) -> ExportTable:
        """An empty snapshot, after which no run that began before it can commit.

        A run that seems dead may only be stalled. Were its files removed without this, it could
        wake, and commit their names with a watermark that lies past their rows.
        """
        snapshot = NextSnapshot(base.contents, base.table.schema())
        with self._tidily(snapshot):
            return self._entry.commit(base, {}, snapshot.write({properties.FENCE: "true"}))

    @contextmanager
    def _tidily(self, snapshot: NextSnapshot) -> Iterator[None]:
        with self._access.errors():
            try:
                yield
            except Overtaken:
                for location in snapshot.written:
                    snapshot.contents.table.io.delete(location)
                raise

    def _sweep_last_commit(self) -> None:
        """Its folder also has the parts that it merged away, and those of runs that lost to it."""
        if not (found := self._found) or not (commits := found.record.commits):
            return
        ours = (s for s in found.table.snapshots() if summary(s, properties.COMMIT) == str(commits))
        folder = found.staging(commits - 1)
        names = folder.names()
        if (last := next(ours, None)) and len(names) != int(summary(last, "added-data-files") or 0):
            with self._access.errors():
                files = Contents(found.table, last).files()
            for name in names - {file.location.rpartition("/")[2] for file in files}:
                folder.remove(name)
