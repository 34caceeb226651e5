"""Writes a stream of batches as one Parquet file."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.config.exports import ExportSettings
from gatekeeper.export.evolution.evolution import Batches

_ROW_GROUP_BYTES = 8 * 1024 * 1024
_DICTIONARY_BYTES = 32 * 1024
"""Giving up early on a column of distinct values halves the time, and the file is smaller too."""


def write_parquet(
    file: Any, schema: pa.Schema, batches: Batches, settings: ExportSettings, **options: object
) -> None:
    """`options` are further ones of Arrow's writer."""
    writer = pq.ParquetWriter(
        file,
        schema,
        compression=settings.compression.value,
        store_decimal_as_integer=True,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        **options,
    )
    # One group is encoded while the next is read, so that the source is not kept waiting.
    with writer, ThreadPoolExecutor(1, thread_name_prefix="parquet") as behind:
        written = behind.submit(lambda: None)
        for group in _row_groups(batches):
            written.result()
            written = behind.submit(writer.write_table, group)
        written.result()


def _row_groups(batches: Batches) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)
