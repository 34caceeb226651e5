"""The files of a directory's rows: where each one is, and how it is written and read."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.config.exports import ExportFormat
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import PartFile
from gatekeeper.export.sinks.files.cautions import Cautions
from gatekeeper.export.sinks.files.formats import FORMATS
from gatekeeper.export.sinks.files.meter import Meter
from gatekeeper.export.sinks.files.store import STAGING, Store
from gatekeeper.export.sinks.merging import Ranges, footer_ranges
from gatekeeper.export.sinks.sink import Load
from gatekeeper.model.errors import GatekeeperError, InputError


class Parts:
    def __init__(self, export: Definition, store: Store, cautions: Cautions) -> None:
        self._export, self._store, self._cautions = export, store, cautions
        self.format = FORMATS[export.settings.format](export.settings)
        self.listed: dict[str, PartFile] = {}
        """By the manifest. These are in view, and any other is staged."""

    def place(self, part: PartFile) -> str:
        listed = self.listed.get(part.file)
        return part.file if listed and listed.sha256 == part.sha256 else staged(part.file)

    def intact(self, part: PartFile) -> bool:
        return self._store.checksum(self.place(part)) == (part.size, part.sha256)

    def fault(self, part: PartFile) -> str | None:
        if (found := self._store.checksum(self.place(part))) is None:
            return f"{part.file} is missing"
        if found[0] != part.size:
            return f"{part.file} has {found[0]} bytes, and was written with {part.size}"
        return None if found[1] == part.sha256 else f"{part.file} fails its checksum"

    def stage(
        self, number: int, load: Load, chunk: int, fingerprint: str, batches: Batches
    ) -> PartFile:
        name = f"part-{number:06}-{uuid.uuid4().hex[:8]}.{self._export.settings.format}"
        return self._write(name, load, chunk, fingerprint, batches)

    def rewrite(self, part: PartFile, load: Load, batches: Batches) -> PartFile:
        """One that has been in view keeps its name, or a loader would take it for a new one."""
        if fault := self.fault(part):  # The new checksum would vouch for the damage.
            raise self._damaged(f"{fault}, and must be rewritten")
        if part.file in self.listed:
            return self._write(part.file, load, part.chunk, part.fingerprint, batches)
        return self.stage(number_of(part), load, part.chunk, part.fingerprint, batches)

    def read(
        self, part: PartFile, schema: pa.Schema, names: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        format_, rows = FORMATS[_extension(part)](self._export.settings), 0
        with self._reading(part) as file:
            for batch in format_.read(file, schema, part.spellings, names or schema.names):
                rows += len(batch)
                yield batch
        if rows != part.rows:
            raise self._damaged(f"{part.file} has {rows} rows, and was written with {part.rows}")

    def ranges(self, part: PartFile) -> Ranges:
        if _extension(part) != ExportFormat.PARQUET:
            return {}
        with self._reading(part) as file:
            return footer_ranges(pq.read_metadata(file))

    def _write(
        self, name: str, load: Load, chunk: int, fingerprint: str, batches: Batches
    ) -> PartFile:
        with self._store.create(staged(name)) as file:
            meter = Meter(file)
            self.format.write(meter, load, meter.counted(self._cautions.watched(load, batches)))
        return PartFile(
            file=name,
            rows=meter.rows,
            size=meter.size,
            sha256=meter.sha256,
            fingerprint=fingerprint,
            chunk=chunk,
            spellings=self.format.spellings(load.schema),
        )

    @contextmanager
    def _reading(self, part: PartFile) -> Iterator[IO[bytes]]:
        """A parser may raise anything for a damaged file, and may quote it."""
        try:
            with self._store.open(self.place(part)) as file:
                yield file
        except Exception as error:
            if fault := self.fault(part):
                raise self._damaged(fault) from None
            if isinstance(error, GatekeeperError):
                raise
            raise InputError(f"cannot read {part.file}: {type(error).__name__}") from None

    def _damaged(self, fault: str) -> InputError:
        repair = self._export.command("verify", "--repair")
        refresh = self._export.command("export", "--full-refresh")
        return InputError(
            f"{self._store.root}: {fault}. Put it back, or run: {repair}\n"
            f"To replace every row with those that the source has now: {refresh}"
        )


def staged(name: str) -> str:
    return f"{STAGING}/{name}.staged"


def number_of(part: PartFile) -> int:
    return int(part.file.split("-")[1])


def _extension(part: PartFile) -> str:
    return part.file.rpartition(".")[2]
