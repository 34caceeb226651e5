"""Reads Parquet files and Arrow datasets. Each file has its own schema, so each is checked."""

import glob
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from gatekeeper.contracts.frames.arrow import BATCH_ROWS, ArrowData, reading
from gatekeeper.contracts.frames.data import Claim
from gatekeeper.contracts.sources import blaming
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.schemas.arrow import arrow_type, from_arrow

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_READ_BUFFER = 1 << 20
"""Without one, a row group's whole column is read at once."""
_UNTYPED_FORMATS = (ds.CsvFileFormat, ds.JsonFileFormat)


class ParquetData(ArrowData):
    def __init__(
        self,
        name: str,
        open_: Callable[[], Any],
        footer: pq.FileMetaData,
        schema: pa.Schema,
        constants: Mapping[str, pa.Scalar],
        row_groups: list[int],
    ) -> None:
        """`constants` are the schema's columns that the file lacks, such as partition keys."""
        with blaming(name):
            super().__init__(from_arrow(schema), self._batches, name)
        self._open, self._footer = open_, footer
        self._constants, self._row_groups = constants, row_groups
        leaves = enumerate(footer.schema)
        self._flat = {
            c.name: i for i, c in leaves if c.path == c.name and not c.max_repetition_level
        }

    def refuted(self, claims: Collection[Claim]) -> set[Claim]:
        counts = {claim: self._null_count(claim) for claim in claims}
        unanswered = [claim for claim, nulls in counts.items() if nulls is None]
        return {claim for claim, nulls in counts.items() if nulls} | super().refuted(unanswered)

    def _null_count(self, claim: Claim) -> int | None:
        """From the footer. A nested column's count includes its empty lists and null parents."""
        if claim.conditions or (leaf := self._flat.get(claim.place[0])) is None:
            return None
        chunks = [self._footer.row_group(i).column(leaf).statistics for i in self._row_groups]
        known = all(each is not None and each.has_null_count for each in chunks)
        return sum(each.null_count for each in chunks) if known else None

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        stored = [name for name in columns if name not in self._constants]
        with reading(str(self.file)), self._open() as source:
            file = pq.ParquetFile(
                source, metadata=self._footer, buffer_size=_READ_BUFFER, pre_buffer=False
            )
            for batch in file.iter_batches(BATCH_ROWS, self._row_groups, stored):
                for name in self._constants.keys() & columns:
                    batch = batch.append_column(name, pa.repeat(self._constants[name], len(batch)))
                yield batch


def files_at(path: Path, contract: ColumnSet) -> Iterator[ArrowData]:
    for file, folders in _listing(path):
        with reading(f"{file}, as Parquet,"), pq.ParquetFile(file) as parquet:
            footer, schema = parquet.metadata, parquet.schema_arrow
        keys = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        constants = {k: _partition(k, text, contract) for k, text in keys if k not in schema.names}
        schema = pa.schema([*schema, *(pa.field(k, value.type) for k, value in constants.items())])
        groups = list(range(footer.num_row_groups))
        yield ParquetData(
            str(file), partial(pa.OSFile, str(file)), footer, schema, constants, groups
        )


def _listing(path: Path) -> list[tuple[Path, tuple[str, ...]]]:
    """Each file, with the folders between it and the part of the path that is spelled out."""
    if path.is_file():
        return [(path, ())]
    root, matches = path, [path]
    if not path.is_dir():
        root = next(each for each in path.parents if each.is_dir())
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    found = {file for each in matches for file in (each, *_under(each)) if not file.is_dir()}
    below = ((file, file.relative_to(root).parts) for file in sorted(found))
    files = [(file, parts[:-1]) for file, parts in below if not any(map(_is_hidden, parts))]
    if not files:
        raise InputError(f"{path}: no file is there; give a local Parquet file, directory or glob")
    return files


def _under(path: Path) -> list[Path]:
    """An unreadable folder is an error, and a linked one is followed."""
    if not path.is_dir():
        return []
    with reading(str(path)):
        children = [child for child in path.iterdir() if not _is_hidden(child.name)]
    return [each for child in children for each in (child, *_under(child))]


def _is_hidden(name: str) -> bool:
    """As Spark has it, which leaves out `_SUCCESS`, `_manifest.json` and checksum files."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _partition(name: str, text: str, contract: ColumnSet) -> pa.Scalar:
    """A folder's name has no type, so it is taken to have the contract's if it parses as one."""
    if text == _NULL_PARTITION:
        return pa.scalar(None)
    column = contract.by_name.get(name)
    try:
        return pa.scalar(text).cast(arrow_type(column.type if column else None))
    except pa.ArrowException:
        return pa.scalar(text)


def files_of(dataset: ds.Dataset) -> Iterator[ArrowData]:
    """A dataset's schema is its first file's unless one was given, and a scan casts the others."""
    shape = from_arrow(dataset.schema)
    with reading("the dataset"):
        try:
            fragments = dataset.get_fragments()
        except ValueError:
            # A filtered dataset shows its rows only as a whole.
            yield ArrowData(shape, partial(_scan, dataset, "the dataset"))
            for name in getattr(dataset, "files", ()):
                fragment = dataset.format.make_fragment(name, dataset.filesystem)
                yield ArrowData(from_arrow(_as_stored(fragment, dataset)), lambda _: (), name)
            return
        yield ArrowData(shape, lambda _: ())
        for fragment in fragments:
            yield _fragment(fragment, dataset)


def _fragment(fragment: ds.Fragment, dataset: ds.Dataset) -> ArrowData:
    name = getattr(fragment, "path", None)
    schema = _as_stored(fragment, dataset)
    if not isinstance(fragment, ds.ParquetFileFragment):
        scan = partial(_scan, fragment, name or "the dataset", schema=schema)
        return ArrowData(from_arrow(schema), scan, name)
    keys = ds.get_partition_keys(fragment.partition_expression)
    absent = (field for field in schema if field.name not in fragment.physical_schema.names)
    constants = {field.name: pa.scalar(keys.get(field.name), field.type) for field in absent}
    groups = [group.id for group in fragment.row_groups]
    return ParquetData(fragment.path, fragment.open, fragment.metadata, schema, constants, groups)


def _as_stored(fragment: ds.Fragment, dataset: ds.Dataset) -> pa.Schema:
    """The dataset's columns in the file's own types. One that it lacks is read as null."""
    untyped = isinstance(getattr(fragment, "format", None), _UNTYPED_FORMATS)
    with reading(getattr(fragment, "path", "the dataset")):
        stored = {} if untyped else {field.name: field for field in fragment.physical_schema}
    return pa.schema([stored.get(f.name, f.with_nullable(True)) for f in dataset.schema])


def _scan(source: Any, name: str, columns: list[str], **options: Any) -> Iterator[pa.RecordBatch]:
    if isinstance(getattr(source, "format", None), ds.ParquetFileFormat):
        # Otherwise the scanner runs ahead, and keeps all that it has read of the file.
        unbuffered = ds.ParquetFragmentScanOptions(pre_buffer=False)
        options |= {"use_threads": False, "fragment_scan_options": unbuffered}
    with reading(name):
        yield from source.to_batches(
            columns=columns, batch_readahead=1, fragment_readahead=1, **options
        )
