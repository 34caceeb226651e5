"""Reads chunks into staged parts, several at a time."""

import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from gatekeeper.export.growth import LengthTracker
from gatekeeper.export.manifest import Lengths, PartFile, Plan
from gatekeeper.export.planning.chunks import far_and_near
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.export.table.documents import DocumentGate
from gatekeeper.export.table.overlap import Overlap, RepeatFilter
from gatekeeper.export.table.rows import AdmittedRows


class _Cancelled(Exception):
    """Nobody waits for this chunk any more."""


class Staged(NamedTuple):
    part: PartFile
    notes: tuple[str, ...]
    longest: Lengths


@dataclass
class ChunkReader:
    """Chunks in one admitted shape. A row in any other shape is never even staged."""

    rows: AdmittedRows
    sink: Sink
    load: Load
    plan: Plan
    overlap: Overlap
    documents: DocumentGate
    _stop: threading.Event = field(default_factory=threading.Event)

    def staged(self, chunks: Iterable[int]) -> Generator[Staged, None, None]:
        """In the order that they finish. Raises `Moved`.

        A chunk starts only when an earlier one has been taken. Once the iterator is closed,
        no transaction is left.
        """
        source, waiting = self.rows.source, iter(chunks)
        width = 1 if source.connections.in_snapshot else self.rows.export.settings.parallel
        running: set[Future[Staged]] = set()
        pool = ThreadPoolExecutor(width, thread_name_prefix="chunk")
        try:
            while True:
                running |= {
                    pool.submit(source.reconnecting, partial(self._stage, chunk))
                    for chunk in islice(waiting, width - len(running))
                }
                if not running:
                    return
                finished = wait(running, return_when=FIRST_COMPLETED).done.pop()
                running.remove(finished)
                yield finished.result()
        finally:
            self._stop.set()
            if running:
                source.abort()
            pool.shutdown()

    def _stage(self, chunk: int) -> Staged:
        if self._stop.is_set():
            raise _Cancelled
        repeats, fingerprint = RepeatFilter(self.overlap), self.rows.provenance.shape.fingerprint
        lengths = LengthTracker()
        with closing(self._news(chunk, repeats)) as news:
            batches = lengths.measured(self._while_wanted(news))
            part = self.sink.stage(self.load, chunk, fingerprint, batches)
        notes = repeats.notes()
        for name, note in notes.items():
            self.sink.keep(name, note)
        return Staged(part, tuple(notes), lengths.longest)

    def _news(self, chunk: int, repeats: RepeatFilter) -> Generator[pa.RecordBatch, None, None]:
        with closing(self.rows.read(self.load.schema, far_and_near(self.plan, chunk))) as read:
            for near, batch in read:
                news = repeats.without_repeats(batch) if near else batch
                self.documents.require(news, lambda: self._news(chunk, RepeatFilter(self.overlap)))
                yield news

    def _while_wanted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self._stop.is_set():
                raise _Cancelled
            yield batch
