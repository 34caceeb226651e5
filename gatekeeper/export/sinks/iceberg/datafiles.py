"""A table's Parquet files: writing them, reading them by field id, and describing them."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import BinaryType, NestedField, StringType, UUIDType
from pyiceberg.utils import truncate

from gatekeeper.config.exports import ExportSettings
from gatekeeper.databases.values import batch_of
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import PartFile
from gatekeeper.export.sinks.files.meter import Meter
from gatekeeper.export.sinks.files.parquet import write_parquet
from gatekeeper.export.sinks.iceberg.layout import FIELD_ID, Layout
from gatekeeper.export.sinks.iceberg.storage import Folder
from gatekeeper.export.sinks.merging import Ranges, footer_ranges
from gatekeeper.model.errors import InputError, Refused, Unavailable

_BATCH_ROWS = 10_000
_BOUND, _KEY_BOUND = 16, 128
"""Characters of a text's bounds. Keys often share their start, and a merge finds files by them."""


@dataclass(frozen=True, eq=False)
class StoredFile:
    location: str
    rows: int
    size: int
    ranges: Ranges
    manifest: str | None = None
    """The location of the Iceberg manifest that lists it, once it is in the table."""


def listed(file: DataFile, manifest: str, key: Sequence[NestedField]) -> StoredFile:
    """With the ranges of these columns."""
    lower, upper, ranges = file.lower_bounds or {}, file.upper_bounds or {}, {}
    ours = file.file_path.rpartition("/")[2].startswith("part-")
    for field in key:
        of: Any = field.field_type
        known = field.field_id in lower and field.field_id in upper
        # Java's writers have ordered UUIDs as signed numbers, and float bounds leave out NaN.
        if known and (ours or not isinstance(of, UUIDType)) and str(of) not in ("float", "double"):
            low, high = lower[field.field_id], upper[field.field_id]
            is_text = isinstance(of, StringType)
            ranges[field.name] = (
                (low, high) if is_text else (from_bytes(of, low), from_bytes(of, high))
            )
    return StoredFile(file.file_path, file.record_count, file.file_size_in_bytes, ranges, manifest)


@dataclass(frozen=True)
class DataFiles:
    """It writes into one folder, and reads from anywhere. Several threads may use it."""

    io: FileIO
    folder: Folder
    settings: ExportSettings

    def write(
        self,
        layout: Layout,
        batches: Batches,
        file_rows: int,
        chunk: int = 0,
        fingerprint: str = "",
    ) -> PartFile:
        """A part has a file for about every `file_rows` rows, and none if it is empty."""
        name, digest = f"part-{chunk:06}-{uuid.uuid4().hex[:8]}.parquet", sha256()
        stored = (batch_of(batch.columns, layout.stored) for batch in batches if len(batch))
        # Iceberg's Java library orders UUIDs as signed numbers, and Parquet as bytes. Given their
        # statistics, Spark passes over the file, and `WHERE id = '...'` finds no row.
        counted = [field.name for field in layout.stored if field.type != pa.uuid()]
        options = {"write_page_checksum": True, "write_statistics": counted}
        rows = size = 0
        for piece, first in zip(_pieces(name), stored, strict=False):
            self.folder.make("")
            with self.folder.create(piece) as file:
                written = Meter(file)
                some = written.counted(_about(file_rows, chain([first], stored)))
                write_parquet(written, layout.stored, some, self.settings, **options)
            rows, size = rows + written.rows, size + written.size
            digest.update(written.sha256.encode())
        return PartFile(
            file=name,
            rows=rows,
            size=size,
            sha256=digest.hexdigest(),
            fingerprint=fingerprint,
            chunk=chunk,
        )

    def intact(self, part: PartFile) -> bool:
        size, digest, pieces = 0, sha256(), _pieces(part.file)
        while size < part.size and (found := self.folder.checksum(next(pieces))):
            size += found[0]
            digest.update(found[1].encode())
        return digest.hexdigest() == part.sha256

    def of_part(self, part: PartFile, layout: Layout) -> Iterator[StoredFile]:
        rows, pieces = 0, _pieces(part.file)
        while rows < part.rows:
            location = f"{self.folder.location}/{next(pieces)}"
            with self._opened(location) as file:
                if _ids(file.schema_arrow) != _ids(layout.stored):
                    raise Refused(
                        f"{location} was staged for other columns than the table has now; "
                        "run the export again, without --resume"
                    )
                footer, size = file.metadata, len(self.io.new_input(location))
            rows += footer.num_rows
            yield StoredFile(location, footer.num_rows, size, footer_ranges(footer))

    def read(self, stored: StoredFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Columns are found by the ids in `schema`, and those that the file lacks are null."""
        with self._opened(stored.location) as file:
            had = _ids(file.schema_arrow)
            if None in had:
                raise InputError(
                    f"{stored.location} has no field ids; have the table's files compacted first"
                )
            names = [had.get(number) for number in _ids(schema)]
            wanted = [name for name in names if name is not None] or file.schema_arrow.names[:1]
            # A row group at a time, as Arrow keeps what it has read until its iterator ends.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_BATCH_ROWS, [group], wanted):
                    columns = (pa.nulls(len(batch)) if n is None else batch[n] for n in names)
                    yield batch_of(columns, schema)

    def damage(self, stored: StoredFile) -> str | None:
        """Iceberg keeps no checksum of a file, but each of Parquet's pages has one."""
        try:
            with self._opened(stored.location) as file:
                groups = (file.iter_batches(_BATCH_ROWS, [n]) for n in range(file.num_row_groups))
                found = sum(map(len, chain(*groups))), len(self.io.new_input(stored.location))
        except InputError as error:
            return str(error)
        return None if found == (stored.rows, stored.size) else f"{stored.location} was changed"

    def described(self, stored: StoredFile, layout: Layout, key: Sequence[str]) -> DataFile:
        """With the statistics by which readers, and merges, pass over a file."""
        with self._opened(stored.location) as file:
            footer = file.metadata
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        sizes, nulls, lower, upper = {}, {}, {}, {}
        for at, field in enumerate(layout.schema.fields):  # Each has one leaf, even a list.
            if not field.field_type.is_primitive:
                continue
            chunks = [group.column(at) for group in groups]
            sizes[field.field_id] = sum(chunk.total_compressed_size for chunk in chunks)
            if all(chunk.is_stats_set and chunk.statistics.has_null_count for chunk in chunks):
                nulls[field.field_id] = sum(chunk.statistics.null_count for chunk in chunks)
            length = _KEY_BOUND if field.name in key else _BOUND
            ends = stored.ranges.get(field.name)
            if field.name in key and isinstance(field.field_type, UUIDType):
                ends = _in_either_order(self.read(stored, layout.stored_as([field.name])))
            if bounds := _bounds(field, ends, length):
                lower[field.field_id], upper[field.field_id] = bounds
        return DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=stored.location,
            file_format=FileFormat.PARQUET,
            partition=Record(),
            record_count=stored.rows,
            file_size_in_bytes=stored.size,
            column_sizes=sizes,
            value_counts=dict.fromkeys(sizes, stored.rows),
            null_value_counts=nulls,
            lower_bounds=lower,
            upper_bounds=upper,
        )

    @contextmanager
    def _opened(self, location: str) -> Iterator[pq.ParquetFile]:
        try:
            with self.io.new_input(location).open() as stream:
                yield pq.ParquetFile(stream, page_checksum_verification=True)
        except FileNotFoundError:
            raise InputError(f"{location} is missing") from None
        except PermissionError:
            raise InputError(f"{location} may not be read with these credentials") from None
        except (OSError, pa.ArrowException) as error:
            # Arrow raises OSError for a bad page too. Its message for that may quote a value.
            if getattr(error, "errno", None) or "AWS Error" in str(error):
                raise Unavailable(f"cannot read {location}: {error}") from None
            raise InputError(f"{location} is damaged, or is not Parquet") from None


def part_of(file: str) -> str:
    """The name of the part that a file belongs to."""
    return f"{file.partition('.')[0]}.parquet"


def _pieces(part: str) -> Iterator[str]:
    return chain([part], (part.replace(".", f".{number:05}.") for number in count(1)))


def _about(rows: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        if (rows := rows - len(batch)) <= 0:
            return


def _ids(schema: pa.Schema) -> dict[bytes | None, str]:
    return {(field.metadata or {}).get(FIELD_ID): field.name for field in schema}


def _in_either_order(uuids: Batches) -> tuple[bytes, bytes] | None:
    """Bounds that hold whether each half of a UUID is taken as signed or not, if there are any."""
    extremes = (pc.min_max(batch[0].storage).as_py().values() for batch in uuids)
    halves = [int.from_bytes(end[:8]) for ends in extremes for end in ends if end]
    if not halves or (low := min(halves) - 1) >> 63 != (high := max(halves) + 1) >> 63:
        return None
    return (low << 64).to_bytes(16), (high << 64).to_bytes(16)


def _bounds(
    field: NestedField, ends: tuple[Any, Any] | None, length: int
) -> tuple[bytes, bytes] | None:
    if ends is None:
        return None
    of: Any = field.field_type
    low, high = ends
    if isinstance(of, StringType):
        low = low.decode()[:length]
        high = truncate.truncate_upper_bound_text_string(high.decode(), length)
        if high and "\ud800" in high:  # What follows U+D7FF is no character.
            return None
    elif isinstance(of, BinaryType):
        low, high = low[:length], truncate.truncate_upper_bound_binary_string(high, length)
    return None if high is None else (to_bytes(of, low), to_bytes(of, high))
