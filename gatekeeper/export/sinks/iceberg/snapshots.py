"""Lists a snapshot's files, and writes the next snapshot's lists.

pyiceberg's transactions are not used for this. They repeat a commit that lost a race, which doubles
its rows; and their overwrite reads and writes every manifest of the table.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

from pyiceberg.io import OutputFile
from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    read_manifest_list,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    SnapshotSummaryCollector,
    Summary,
    update_snapshot_summaries,
)
from pyiceberg.types import NestedField

from gatekeeper.export.sinks.iceberg.datafiles import StoredFile, listed

_MANIFEST_FILES = 256
"""A manifest is written again whenever one of its files is, so it must not list the whole table."""
_FEW_FILES, _MANY_MANIFESTS = 64, 16


@dataclass(frozen=True)
class Contents:
    table: Table
    snapshot: Snapshot | None

    @cached_property
    def manifests(self) -> list[ManifestFile]:
        """Those that list any file of the snapshot."""
        if self.snapshot is None:
            return []
        found = read_manifest_list(self.table.io.new_input(self.snapshot.manifest_list))
        return [each for each in found if each.has_added_files() or each.has_existing_files()]

    @property
    def data(self) -> list[ManifestFile]:
        return [each for each in self.manifests if each.content == ManifestContent.DATA]

    @property
    def has_deletes(self) -> bool:
        return len(self.data) < len(self.manifests)

    def rows(self) -> int:
        return sum((m.added_rows_count or 0) + (m.existing_rows_count or 0) for m in self.data)

    def files(self, key: Sequence[NestedField] = ()) -> list[StoredFile]:
        """Oldest first, with the ranges of these columns."""
        found = [
            (entry.sequence_number or 0, listed(entry.data_file, manifest.manifest_path, key))
            for manifest in self.data
            for entry in manifest.fetch_manifest_entry(self.table.io)
        ]
        return [file for _, file in sorted(found, key=lambda pair: pair[0])]


@dataclass
class NextSnapshot:
    contents: Contents
    schema: Schema
    written: list[str] = field(default_factory=list)
    """The locations of its lists, which are of no use if it is not committed."""

    def __post_init__(self) -> None:
        self._table, self._changes = self.contents.table, SnapshotSummaryCollector()
        self.id = self._table.metadata.new_snapshot_id()
        self.sequence = self._table.metadata.next_sequence_number()

    def write(
        self,
        properties: Mapping[str, str],
        added: Iterable[DataFile] = (),
        removed: Sequence[StoredFile] = (),
        *,
        afresh: bool = False,
    ) -> Snapshot:
        """`afresh` removes every file, other engines' delete files too."""
        parent, new = self.contents.snapshot, self._manifests(added, removed, afresh)
        output = self._output(f"snap-{self.id}-0-{uuid.uuid4()}.avro")
        parent_id = parent.snapshot_id if parent else None
        with write_manifest_list(2, output, self.id, parent_id, self.sequence, "deflate") as writer:
            writer.add_manifests(new)
        changes = self._changes.build()
        operation = Operation.OVERWRITE if "deleted-data-files" in changes else Operation.APPEND
        summary = update_snapshot_summaries(
            Summary(operation, **changes, **properties), parent.summary if parent else None
        )
        for total in ("delete-files", "position-deletes", "equality-deletes") if afresh else ():
            summary[f"total-{total}"] = "0"
        return Snapshot(
            snapshot_id=self.id,
            parent_snapshot_id=parent_id,
            sequence_number=self.sequence,
            manifest_list=output.location,
            summary=summary,
            schema_id=self.schema.schema_id,
        )

    def _manifests(
        self, added: Iterable[DataFile], removed: Sequence[StoredFile], afresh: bool
    ) -> list[ManifestFile]:
        data, gone = self.contents.data, {file.location for file in removed}
        touched = {file.manifest for file in removed}
        short = [m for m in data if _count(m) < _FEW_FILES]
        if len(short) >= _MANY_MANIFESTS:
            touched |= {manifest.manifest_path for manifest in short}
        by_spec: defaultdict[int, list[Iterable[ManifestEntry]]] = defaultdict(list)
        for manifest in reversed(data):
            if afresh or manifest.manifest_path in touched:
                carried = self._carried(manifest, None if afresh else gone)
                by_spec[manifest.partition_spec_id].append(carried)
        by_spec[self._table.metadata.default_spec_id].append(map(self._added, added))
        new = [m for spec, entries in by_spec.items() for m in self._listed(spec, chain(*entries))]
        kept = [m for m in self.contents.manifests if not (afresh or m.manifest_path in touched)]
        return [*new, *kept]

    def _added(self, file: DataFile) -> ManifestEntry:
        self._changes.add_file(file, self.schema)
        status = ManifestEntryStatus.ADDED
        return ManifestEntry.from_args(status=status, snapshot_id=self.id, data_file=file)

    def _carried(self, manifest: ManifestFile, gone: set[str] | None) -> Iterator[ManifestEntry]:
        for entry in manifest.fetch_manifest_entry(self._table.io):
            if gone is None or entry.data_file.file_path in gone:
                spec = self._table.specs()[manifest.partition_spec_id]
                self._changes.remove_file(entry.data_file, self._table.schema(), spec)
                entry.status, entry.snapshot_id = ManifestEntryStatus.DELETED, self.id
            else:
                entry.status = ManifestEntryStatus.EXISTING
            yield entry

    def _listed(self, spec_id: int, entries: Iterator[ManifestEntry]) -> Iterator[ManifestFile]:
        spec = self._table.specs()[spec_id]
        while some := list(islice(entries, _MANIFEST_FILES)):
            output = self._output(f"{uuid.uuid4()}-m0.avro")
            with write_manifest(2, spec, self.schema, output, self.id, "deflate") as writer:
                for entry in some:
                    writer.add_entry(entry)
            yield writer.to_manifest_file()

    def _output(self, name: str) -> OutputFile:
        self.written.append(self._table.location_provider().new_metadata_location(name))
        return self._table.io.new_output(self.written[-1])


def _count(manifest: ManifestFile) -> int:
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)
