"""The rows near the watermark, which each run reads again and must not write again.

A run ends at 12:00:05. In that same second another row is updated, and a transaction that began at
12:00:03 commits. No watermark can tell either from the rows that were written. So a run leaves a
digest of each row that the next one will look at, and that one writes only those that have none.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from gatekeeper.config.exports import Write
from gatekeeper.databases.conditions import Key
from gatekeeper.export.digests import digests
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Manifest, Plan
from gatekeeper.export.planning.chunks import between, to_read
from gatekeeper.export.progress import OnProgress, Warned
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.export.table.rows import AdmittedRows

_NOTE_VERSION = b"\x01"
_NOTE_ROWS = 100_000


@dataclass(frozen=True)
class Overlap:
    load: Load
    plan: Plan
    written: "array[int]" = field(default_factory=partial(array, "q"))
    """Sorted. Of the rows that the destination has, from `plan.since` on."""

    def times_written(self, digest: int) -> int:
        return bisect_right(self.written, digest) - bisect_left(self.written, digest)


class RepeatFilter:
    """For one reading of one chunk."""

    def __init__(self, overlap: Overlap) -> None:
        self._overlap = overlap
        self._met = array("q")
        self._copies: Counter[int] = Counter()

    def without_repeats(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        found = _digests(self._overlap.load, batch)
        self._met += found
        if not self._overlap.written:
            return batch
        return batch.filter(pa.array(map(self._is_new, found), pa.bool_()))

    def notes(self) -> dict[str, bytes]:
        """What the next run needs to know of these rows, by name."""
        heading, met = _heading(self._overlap.load, self._overlap.plan.recent), self._met
        slices = (met[at : at + _NOTE_ROWS] for at in range(0, len(met), _NOTE_ROWS))
        notes = (heading + each.tobytes() for each in slices)
        return {sha256(note).hexdigest()[:32]: note for note in notes}

    def _is_new(self, digest: int) -> bool:
        written = self._overlap.times_written(digest)
        if not written or self._overlap.load.shape.key:
            return not written
        # With no key, a row may be the very image of another.
        self._copies[digest] += 1
        return self._copies[digest] > written


def recall(
    rows: AdmittedRows, sink: Sink, earlier: Manifest, load: Load, plan: Plan, tell: OnProgress
) -> Overlap:
    """From the last run's notes. Where those do not apply, from the destination's own rows."""
    if not plan.since or load.write is Write.REPLACE:
        return Overlap(load, plan)
    heading, notes = _heading(load, plan.since), [sink.kept(name) or b"" for name in earlier.notes]
    if notes and not load.evolution.changes_rows and all(n.startswith(heading) for n in notes):
        written = array("q", b"".join(note.removeprefix(heading) for note in notes))
        return Overlap(load, plan, _sorted(written))

    moved = bool(earlier.moves) and earlier.plan is None
    damaged = not moved and bool(sink.damage())
    if damaged:
        tell(Warned("earlier parts are missing, so this run cannot look behind the watermark"))
    if moved or damaged:
        taken = partial(rows.where, load.schema, between(plan.start, plan.after))
        written = rows.source.reconnecting(lambda: _all_digests(load, taken()))
    else:
        cursor = rows.export.settings.cursor or ""
        wanted = partial(rows.where, load.schema, to_read(plan.start, plan.after))
        written = rows.source.reconnecting(lambda: _delivered(sink, load, cursor, wanted()))
    return Overlap(load, plan, _sorted(written))


def _delivered(sink: Sink, load: Load, cursor: str, wanted: Batches) -> "array[int]":
    """The digests of the destination's rows whose cursor has a value that is among the wanted."""
    delivered = load.evolution.applied(sink.read())
    if cursor not in load.schema.names:
        return _all_digests(load, delivered)
    values = {digest for batch in wanted for digest in digests(batch, [cursor])}
    if not values:
        return array("q")
    among = partial(pc.is_in, value_set=pa.array(values, pa.int64()))
    near = (b.filter(among(pa.array(digests(b, [cursor]), pa.int64()))) for b in delivered)
    return _all_digests(load, near)


def _all_digests(load: Load, batches: Iterable[pa.RecordBatch]) -> "array[int]":
    found = array("q")
    for batch in batches:
        found += _digests(load, batch)
    return found


def _digests(load: Load, batch: pa.RecordBatch) -> "array[int]":
    return digests(batch, sorted(load.shape.by_name))


def _heading(load: Load, start: Key | None) -> bytes:
    """A note is of use only for the same columns, in the same types, from the same value on."""
    columns = [(name, str(load.schema.field(name).type)) for name in sorted(load.shape.by_name)]
    return _NOTE_VERSION + sha256(to_json((columns, start))).digest()[:15]


def _sorted(found: "array[int]") -> "array[int]":
    """By Arrow, as a list would take five times the memory."""
    if not found:
        return found
    values = pa.Array.from_buffers(pa.int64(), len(found), [None, pa.py_buffer(found)]).sort()
    return array("q", values.buffers()[1].to_pybytes()[: len(found) * found.itemsize])
