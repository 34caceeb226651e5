"""A full refresh: the topic is read into a scratch directory, which then replaces the rows.

So the earlier rows stay in view, and whole, until the new ones are all there. And a merge can
fetch unchanged values from its own new rows.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from gatekeeper.config.exports import ExportSettings, Write
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.options import Options
from gatekeeper.export.sinks.files.directory import Directory
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.export.topic.offsets import Extent, still_has
from gatekeeper.model.errors import Held


def require_source(export: Definition, options: Options, earlier: Manifest, extent: Extent) -> None:
    if earlier.rows and earlier.offsets and not still_has(earlier, extent):
        _hold(
            export,
            options,
            f"{export.settings.topic} no longer has all the records from which {export.place} was "
            "written, so a refresh may delete their only copy",
        )


def require_rows(export: Definition, options: Options, cause: str, had: int, rows: int) -> None:
    most = export.settings.max_shrink
    if most is not None and had and (had - rows) / had > most:
        leaves = f"would leave {rows:,} of the {had:,} rows in {export.place}"
        _hold(export, options, f"{cause} {leaves}, and `max_shrink` is {most:g}")


def require_events(export: Definition, options: Options, earlier: Manifest, new: Manifest) -> None:
    """Compaction removes records from the middle, which no offset shows."""
    require_rows(export, options, "this refresh", earlier.rows, new.rows)
    alike = earlier.lineage == new.lineage and earlier.written_by is export.write is Write.APPEND
    if alike and new.rows < earlier.rows:
        fewer = f"has {new.rows:,} events, to replace the {earlier.rows:,} in {export.place}"
        _hold(export, options, f"{export.settings.topic} {fewer}")


@contextmanager
def scratch(export: Definition, state_dir: Path) -> Iterator[Sink]:
    with tempfile.TemporaryDirectory(prefix="gatekeeper-refresh-") as folder:
        settings = ExportSettings(topic=export.settings.topic, table=export.table, to=folder)
        with (
            closing(Directory(replace(export, settings=settings))) as sink,
            sink.writing(state_dir),
        ):
            yield sink


def deliver(rows: Sink, new: Manifest, load: Load, sink: Sink) -> Manifest:
    """Part for part, as no batch spans two."""
    sink.require_fit(load)
    batches = rows.read()
    parts = [
        sink.stage(load, number, part.fingerprint, _next_rows(batches, part.rows))
        for number, part in enumerate(part for part in new.parts if part.rows)
    ]
    return sink.commit(load, parts, new.but(parts=()))


def _next_rows(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    while rows > 0:
        yield (batch := next(batches))
        rows -= len(batch)


def _hold(export: Definition, options: Options, cause: str) -> None:
    if not options.allow_shrink:
        again = export.command(
            "export", *["--full-refresh"] * options.full_refresh, "--allow-shrink"
        )
        raise Held(f"{export.table}: {cause}. If that is intended, run: {again}")
