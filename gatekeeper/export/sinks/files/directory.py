"""An export's directory: its parts, its manifest and its success marker.

A part is written under `_staging`, then listed in the manifest, then moved into view. The manifest
is replaced in one step, so after a crash at any point it says what remains to be moved or removed.

A part that is rewritten keeps its name, or a loader would take its rows for new ones. After a crash
there may then be two files of that name, and the manifest's checksum tells which one it means.
"""

import hashlib
import io
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pydantic import ValidationError

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema, schema_text
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import PART_NAME, Manifest, PartFile
from gatekeeper.export.sinks.files.formats import FORMATS
from gatekeeper.export.sinks.files.lease import exclusive
from gatekeeper.export.sinks.files.store import Store
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.model.errors import InputError

_MANIFEST, _SUCCESS, _STAGING, _NOTES = "_manifest.json", "_SUCCESS", "_staging", "_notes"


class Directory(Sink):
    def __init__(self, export: Definition) -> None:
        self._export, self._store = export, Store(export)
        self._check_lease: Callable[[], None] = lambda: None
        self._load()

    def require_writable(self) -> None:
        self._store.require_writable()

    def require_fit(self, load: Load) -> None:
        """Files take any columns."""

    @contextmanager
    def writing(self, state_dir: Path) -> Iterator[None]:
        store = self._store
        store.prepare()
        with exclusive(store, state_dir) as self._check_lease:
            self._load()
            store.make(_STAGING)
            self._settle(self._arrivals())
            self.sweep()
            yield

    def stage(self, load: Load, chunk: int, fingerprint: str, batches: Batches) -> PartFile:
        number = chunk + max((_number(part) + 1 for part in self._earlier(load)), default=0)
        name = f"part-{number:06}-{uuid.uuid4().hex[:8]}.{self._export.settings.format}"
        return self._write(name, chunk, fingerprint, load.schema, batches)

    def intact(self, part: PartFile) -> bool:
        return self._store.checksum(self._place(part)) == (part.size, part.sha256)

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
        earlier = [self._evolved(part, load) for part in self._earlier(load) if part.rows]
        listed = [part for part in (*earlier, *parts) if part.rows]
        if not listed:
            # Readers fail on a directory with no file, and learn the columns from this one.
            shape = manifest.provenance.shape if manifest.provenance else load.shape
            listed = [self.stage(load, 0, shape.fingerprint, ())]
        self._publish(manifest := manifest.but(parts=listed, arrow_schema=schema_text(load.schema)))
        return manifest

    def read(self, keys: pa.Table | None = None) -> Iterator[pa.RecordBatch]:
        if self.manifest and self.manifest.delivered and self.manifest.arrow_schema:
            schema = parse_schema(self.manifest.arrow_schema)
            for part in self.manifest.parts:
                yield from self._rows(part, schema)

    def damage(self) -> list[str]:
        lines = []
        for part in self.manifest.parts if self.manifest else ():
            if (found := self._store.checksum(part.file)) is None:
                lines.append(f"{part.file} is missing")
            elif found[0] != part.size:
                lines.append(f"{part.file} has {found[0]} bytes, and was written with {part.size}")
            elif found[1] != part.sha256:
                lines.append(f"{part.file} fails its checksum")
        return lines

    def keep(self, name: str, note: bytes) -> None:
        self._store.make(_NOTES)
        self._store.put(f"{_NOTES}/{name}", note)

    def kept(self, name: str) -> bytes | None:
        return self._store.read(f"{_NOTES}/{name}")

    def sweep(self) -> None:
        self._check_lease()
        needed = set()
        for record in filter(None, (self.manifest, self.manifest and self.manifest.checkpoint)):
            needed |= {*map(self._place, record.parts), *(f"{_NOTES}/{n}" for n in record.notes)}
        for folder in (_STAGING, _NOTES):
            for name in {f"{folder}/{name}" for name in self._store.names(folder)} - needed:
                self._store.remove(name)

    def _load(self) -> None:
        root, names = self._store.root, self._store.names()
        self.manifest = None
        if _MANIFEST in names:
            text = self._store.read(_MANIFEST) or b""
            try:
                self.manifest = Manifest.model_validate_json(text.decode("utf-8-sig"))
            except (ValidationError, UnicodeError):
                raise InputError(f"{root}/{_MANIFEST} is not a manifest of version 1") from None
            if self.manifest.export != self._export.name:
                raise InputError(f"{root} belongs to the export {self.manifest.export!r}")
        elif strangers := sorted(name for name in names if not name.startswith(("_", "."))):
            raise InputError(
                f"{root} holds {strangers[0]!r} and no manifest; "
                "an export needs a directory of its own"
            )
        self._shown = {name for name in names if re.match(PART_NAME, name)}
        self._listed = {p.file: p for p in self.manifest.parts} if self.manifest else {}

    def _earlier(self, load: Load) -> Sequence[PartFile]:
        """The parts that the load's rows will join."""
        joins = self.manifest and self.manifest.delivered and load.write is not Write.REPLACE
        return list(self._listed.values()) if joins else ()

    def _evolved(self, part: PartFile, load: Load) -> PartFile:
        evolution = load.evolution
        if not evolution.changes_rows:
            return part
        if not self.intact(part):
            refresh = self._export.command("export", "--full-refresh")
            raise InputError(
                f"{part.file} must be rewritten, and is gone or damaged. "
                f"Run: {refresh}, with `refresh: replace`"
            )
        rows = evolution.applied(self._rows(part, evolution.before))
        return self._write(part.file, part.chunk, part.fingerprint, load.schema, rows)

    def _rows(self, part: PartFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self._store.open(self._place(part)) as file:
            yield from FORMATS[self._export.settings.format].read(file, schema)

    def _write(
        self, name: str, chunk: int, fingerprint: str, schema: pa.Schema, batches: Batches
    ) -> PartFile:
        settings = self._export.settings
        with self._store.create(_staged(name)) as file:
            digested = _Digested(file)
            rows = FORMATS[settings.format].write(digested, schema, batches, settings)
        return PartFile(
            file=name,
            rows=rows,
            size=digested.tell(),
            sha256=digested.sha256.hexdigest(),
            fingerprint=fingerprint,
            chunk=chunk,
        )

    def _place(self, part: PartFile) -> str:
        listed = self._listed.get(part.file)
        return part.file if listed and listed.sha256 == part.sha256 else _staged(part.file)

    def _publish(self, manifest: Manifest) -> None:
        arrivals = {part.file for part in manifest.parts if self._place(part) != part.file}
        listed = {part.file: part for part in manifest.parts}
        self._check_lease()
        if arrivals or not manifest.complete or listed.keys() != self._listed.keys():
            self._store.remove(_SUCCESS)
        self._store.put(_MANIFEST, manifest.model_dump_json(indent=1).encode())
        self.manifest, self._listed = manifest, listed
        self._settle(arrivals)

    def _arrivals(self) -> set[str]:
        """The parts that a killed run had committed, and not yet moved into view."""
        staged = {f"{_STAGING}/{name}" for name in self._store.names(_STAGING)}
        return {
            name
            for name, part in self._listed.items()
            if _staged(name) in staged
            and self._store.checksum(_staged(name)) == (part.size, part.sha256)
        }

    def _settle(self, arrivals: Collection[str]) -> None:
        """A listed part that is neither in view nor arriving was taken by whoever loads them."""
        # Old parts go first, so that a reader never finds a row twice or two shapes at once.
        for name in [n for n in self._shown if n in arrivals or n not in self._listed]:
            self._store.remove(name)
            self._shown.remove(name)
        for name in sorted(arrivals):
            self._store.move(_staged(name), name)
            self._shown.add(name)
        if self.manifest and self.manifest.complete and self._store.read(_SUCCESS) is None:
            self._store.put(_SUCCESS, b"")


def _staged(name: str) -> str:
    return f"{_STAGING}/{name}.staged"


def _number(part: PartFile) -> int:
    return int(part.file.split("-")[1])


class _Digested(io.RawIOBase):
    """Takes a file's checksum as it is written."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, 0
        self.sha256 = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.sha256.update(data)
        self._file.write(data)
        self._size += len(data)
        return len(data)

    def tell(self) -> int:
        return self._size
