"""An export's directory: its parts, its manifest and its success marker.

A part is written under `_staging`, then listed in the manifest, then moved into view. The manifest
is replaced in one step, so after a crash at any point it says what remains to be moved or removed.

A part that is rewritten keeps its name. After a crash there may then be two files of that name,
one in view and one staged, and the manifest's checksum tells which it means.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Self

import pyarrow as pa
from pydantic import ValidationError

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema, schema_text
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import PART_NAME, Manifest, PartFile
from gatekeeper.export.sinks.files.cautions import Cautions
from gatekeeper.export.sinks.files.lease import exclusive
from gatekeeper.export.sinks.files.parts import Parts, number_of, staged
from gatekeeper.export.sinks.files.rewriting import Rewriting
from gatekeeper.export.sinks.files.store import STAGING, Store
from gatekeeper.export.sinks.merging import having, may_hold
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.model.errors import InputError

_MANIFEST, _SUCCESS, _NOTES, _DISPLACED = "_manifest.json", "_SUCCESS", "_notes", "_displaced"


class Directory(Sink):
    def __init__(self, export: Definition) -> None:
        self._export, self._store, self._cautions = export, Store.of(export), Cautions(export)
        self._parts = Parts(export, self._store, self._cautions)
        self._check_lease: Callable[[], None] = lambda: None
        self._load()

    def require_writable(self) -> None:
        self._store.require_writable()

    def require_fit(self, load: Load) -> None:
        """Files take any columns."""

    @contextmanager
    def writing(self, state_dir: Path) -> Iterator[None]:
        self._store.prepare()
        with exclusive(self._store, state_dir) as self._check_lease:
            self._load()
            self._store.make(STAGING)
            # With the marker there, no commit was cut short: someone else put these here.
            if self._strays and self._store.read(_SUCCESS) is not None:
                self._displace(self._strays)
            self._settle(self._arrivals())
            self.sweep()
            yield

    def stage(self, load: Load, chunk: int, fingerprint: str, batches: Batches) -> PartFile:
        # So that the names sort in the order of writing.
        first = max((number_of(part) + 1 for part in self._joined_by(load)), default=0)
        return self._parts.stage(first + chunk, load, chunk, fingerprint, batches)

    def intact(self, part: PartFile) -> bool:
        return self._parts.intact(part)

    def save(self, manifest: Manifest) -> None:
        # With no finished dataset to keep whole, parts come into view as they are checkpointed.
        if (checkpoint := manifest.checkpoint) and not manifest.delivered:
            manifest = manifest.but(parts=checkpoint.parts, arrow_schema=checkpoint.arrow_schema)
        self._publish(manifest)

    def commit(
        self,
        load: Load,
        parts: Sequence[PartFile],
        manifest: Manifest,
        deletes: pa.Table | None = None,
    ) -> Manifest:
        earlier, new = ([p for p in some if p.rows] for some in (self._joined_by(load), parts))
        listed = Rewriting(self._parts, load, earlier, new).parts(deletes)
        if earlier:
            spellings = self._parts.format.spellings(load.schema)
            self._cautions.respelled(load, earlier[-1].spellings, spellings)
        manifest = manifest.but(arrow_schema=schema_text(load.schema))
        self._publish(manifest := manifest.but(parts=listed or self._no_rows(load, manifest)))
        return manifest

    def swap(self, old: Sequence[PartFile], new: Sequence[PartFile]) -> Manifest:
        """Puts staged parts in the place of these, which are set aside: each may be a last copy."""
        manifest = self.manifest or self._export.blank_manifest()
        self._displace([part.file for part in old if part.file in self._shown])
        parts = [*(part for part in manifest.parts if part not in old), *new]
        self._publish(manifest := manifest.but(parts=[p for p in parts if p.rows] or parts[-1:]))
        return manifest

    def read(self, keys: pa.Table | None = None) -> Iterator[pa.RecordBatch]:
        wanted = keys.to_batches() if keys else []
        for part in self._delivered:
            if keys is None:
                yield from self.read_part(part)
            elif wanted:
                ranges = self._parts.ranges(part)
                if any(may_hold(ranges, batch) for batch in wanted):
                    yield from having(self.read_part(part), keys)

    def read_part(self, part: PartFile) -> Iterator[pa.RecordBatch]:
        """One of the manifest's, in its schema."""
        if self.manifest and self.manifest.arrow_schema:
            yield from self._parts.read(part, parse_schema(self.manifest.arrow_schema))

    def without(self, parts: Collection[PartFile]) -> Self:
        """To read the other parts through, as when these are damaged."""
        view = copy(self)
        if self.manifest:
            view.manifest = self.manifest.but(parts=[p for p in self._delivered if p not in parts])
        return view

    def damage(self) -> list[str]:
        faults = list(filter(None, map(self._parts.fault, self._delivered)))
        return faults + [f"{name} is not in the manifest" for name in self._strays]

    def keep(self, name: str, note: bytes) -> None:
        self._store.make(_NOTES)
        self._store.put(f"{_NOTES}/{name}", note)

    def kept(self, name: str) -> bytes | None:
        return self._store.read(f"{_NOTES}/{name}")

    def sweep(self) -> None:
        self._check_lease()
        needed: set[str] = set()
        for record in (self.manifest, self.manifest.checkpoint) if self.manifest else ():
            if record:
                needed.update(map(self._parts.place, record.parts))
                needed.update(f"{_NOTES}/{name}" for name in record.notes)
        for folder in (STAGING, _NOTES):
            for name in {f"{folder}/{name}" for name in self._store.names(folder)} - needed:
                self._store.remove(name)

    @property
    def _delivered(self) -> Sequence[PartFile]:
        return self.manifest.parts if self.manifest and self.manifest.delivered else ()

    @property
    def _strays(self) -> list[str]:
        """Named like parts, so that readers take their rows too."""
        return sorted(self._shown - self._parts.listed.keys()) if self._delivered else []

    def _displace(self, names: Sequence[str]) -> None:
        """Keeps a copy of each, for when it is taken out of view."""
        self._check_lease()
        self._store.make(_DISPLACED)
        for name in names:
            if found := self._store.checksum(name):
                self._store.copy(name, f"{_DISPLACED}/{name}.kept", size=found[0])

    def _joined_by(self, load: Load) -> Sequence[PartFile]:
        return () if load.write is Write.REPLACE else self._delivered

    def _no_rows(self, load: Load, manifest: Manifest) -> Sequence[PartFile]:
        """Readers fail on a directory with no file, and learn the columns from this one."""
        earlier = self._joined_by(load)
        alike = self.manifest and self.manifest.arrow_schema == manifest.arrow_schema
        if alike and earlier and not any(part.rows for part in earlier):
            return earlier
        shape = manifest.provenance.shape if manifest.provenance else load.shape
        return [self.stage(load, 0, shape.fingerprint, ())]

    def _load(self) -> None:
        root, names = self._store.root, self._store.names()
        manifest = None
        if _MANIFEST in names:
            text = self._store.read(_MANIFEST) or b""
            try:
                manifest = Manifest.model_validate_json(text.decode("utf-8-sig"))
            except (ValidationError, UnicodeError):
                raise InputError(
                    f"{root}/{_MANIFEST} is not a manifest of version 1. If it is damaged, "
                    "restore it; or move the directory aside, and export the source's rows anew"
                ) from None
            if manifest.export != self._export.name:
                raise InputError(f"{root} belongs to the export {manifest.export!r}")
        elif strangers := sorted(name for name in names if not name.startswith(("_", "."))):
            raise InputError(
                f"{root} holds {strangers[0]!r} and no manifest; "
                "an export needs a directory of its own"
            )
        self._shown = {name for name in names if re.match(PART_NAME, name)}
        self._adopt(manifest)

    def _adopt(self, manifest: Manifest | None) -> None:
        self.manifest = manifest
        self._parts.listed = {part.file: part for part in manifest.parts} if manifest else {}

    def _publish(self, manifest: Manifest) -> None:
        arrivals = {part.file for part in manifest.parts if self._parts.place(part) != part.file}
        self._check_lease()
        if arrivals or len(manifest.parts) != len(self._parts.listed) or not manifest.complete:
            self._store.remove(_SUCCESS)
        self._store.put(_MANIFEST, manifest.model_dump_json(indent=1).encode())
        self._adopt(manifest)
        self._settle(arrivals)
        self._cautions.tell(self.warn)

    def _arrivals(self) -> set[str]:
        """The parts that a killed run had committed, and not yet moved into view."""
        waiting = {f"{STAGING}/{name}" for name in self._store.names(STAGING)}
        return {
            name
            for name, part in self._parts.listed.items()
            if staged(name) in waiting
            and self._store.checksum(staged(name)) == (part.size, part.sha256)
        }

    def _settle(self, arrivals: Collection[str]) -> None:
        """A listed part that is neither in view nor arriving was taken by whoever loads them."""
        listed = self._parts.listed
        # Old parts go first, so that a reader never finds a row twice or two shapes at once.
        for name in [name for name in self._shown if name in arrivals or name not in listed]:
            self._store.remove(name)
            self._shown.remove(name)
        for name in sorted(arrivals):
            self._store.move(staged(name), name, listed[name].size)
            self._shown.add(name)
        if self.manifest and self.manifest.complete and self._store.read(_SUCCESS) is None:
            self._store.put(_SUCCESS, b"")
