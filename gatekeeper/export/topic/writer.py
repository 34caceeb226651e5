"""Gathers events, and commits them together with the offsets that they bring the export to."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.evolution import Batches, Evolution, aligned
from gatekeeper.export.growth import Growth, LengthTracker, greatest, renamed
from gatekeeper.export.manifest import Lengths, Manifest, PartFile, Provenance, TopicState
from gatekeeper.export.options import Options
from gatekeeper.export.progress import Committed, OnProgress
from gatekeeper.export.sinks.sink import Load, Sink
from gatekeeper.export.topic.decoding import Decoder, Kind
from gatekeeper.export.topic.doubles import void_events, whole_deletes
from gatekeeper.export.topic.events import Event, precedes
from gatekeeper.export.topic.loading import Joining, Loader
from gatekeeper.export.topic.merging import Collapse
from gatekeeper.export.topic.rows import EVENT_COLUMNS, UNCHANGED, Change, names_in, names_text
from gatekeeper.model.positions import Position

_PART_BYTES = 24 * 1024 * 1024
_BATCH_ROWS = 1_000
_BATCH_BYTES = 4 * 1024 * 1024


@dataclass
class Pending:
    """Events of one group of kinds, which are not committed yet."""

    kind: Kind
    rows: int = 0
    latest: Position | None = None
    moves: dict[int, int] = field(default_factory=dict)
    """From the insert of each change of key to its delete, by their indexes."""
    _departure: tuple[Event, int] | None = None
    """The delete of a change of key whose insert has not come, with its index."""
    _changes: list[Change] = field(default_factory=list)
    _batches: list[pa.RecordBatch] = field(default_factory=list)
    _loose_bytes: int = 0
    _bytes: int = 0

    def awaits(self, event: Event) -> bool:
        """Whether it is of a change of key that has begun here."""
        return bool(self._departure and event.is_with(self._departure[0]))

    def add(self, change: Change) -> None:
        half, awaited = change.event.half, self.awaits(change.event)
        if half == "old" and not awaited:
            self._departure = change.event, self.rows
        elif half == "new" and awaited and self._departure:
            self.moves[self.rows], self._departure = self._departure[1], None
        self._changes.append(change)
        self.rows += 1
        self._loose_bytes += change.event.size
        if (row := change.event.row) and not (self.latest and precedes(row.position, self.latest)):
            self.latest = row.position
        if len(self._changes) >= _BATCH_ROWS or self._loose_bytes >= _BATCH_BYTES:
            self._convert()

    def is_full(self, size: int) -> bool:
        return self.rows >= size or self._bytes >= _PART_BYTES

    def batches(self) -> list[pa.RecordBatch]:
        self._convert()
        return list(aligned(self._batches, self.kind.form.written))

    def _convert(self) -> None:
        if self._changes:
            self._batches.append(batch := self.kind.form.batch(self._changes))
            self._changes, self._loose_bytes = [], 0
            self._bytes += batch.get_total_buffer_size()


@dataclass
class Writer:
    export: Definition
    sink: Sink
    decoder: Decoder
    options: Options
    growth: Growth
    on_progress: OnProgress
    warn: Callable[[str], None]
    check_topic: Callable[[], None]
    """Raises if the topic is no longer the one that was read."""
    manifest: Manifest
    """As committed, or as the run starts."""
    _parts: int = 0
    _rows: int = 0

    @property
    def loader(self) -> Loader:
        history, set_aside = self.decoder.history, self.options.set_aside
        return Loader(self.export, self.manifest, history, set_aside, self.warn)

    def commit(self, pending: Pending, reached: Callable[[Manifest], Manifest]) -> None:
        """`reached` puts the offsets into the manifest. `Held` leaves everything as it was."""
        batches, kind = self._signed_as_before(pending), pending.kind
        consequences: list[str] = []
        joining = replace(self.loader, warn=consequences.append).joining(kind, batches[0].schema)
        self.sink.require_fit(load := joining.load)
        lengths = LengthTracker()
        events = list(lengths.measured(_evolved(batches, joining.events)))
        manifest = self._with_lengths(self._joined(joining, pending), load, lengths.longest)
        for consequence in consequences:  # Only now, as a run that is held has none.
            self.warn(consequence)
        self.decoder.tell_doubts(self.warn)
        if load.write is not Write.MERGE:
            part = self.sink.stage(load, 0, kind.mark.fingerprint, events)
            return self.publish(load, [part], reached(manifest))
        if not self.manifest.rows:
            self.decoder.tell_blind_spots(self.warn)
        tightened = self._tightened(joining, kind)
        merged = pa.concat_batches(events)
        fetches = merged[UNCHANGED].null_count < len(merged) or whole_deletes(merged).true_count
        if load.evolution.changes_rows and fetches:
            # Then the values that are fetched are in the columns that the events have.
            self.publish(load, [], manifest.but(topic=joining.state))
            load = self.loader.standing(Write.MERGE)
        collapse = self._collapse(merged, load, pending)
        with spooled(collapse.rows(), load.schema) as rows:
            part = self.sink.stage(load, 0, kind.mark.fingerprint, rows)
        for name in sorted(collapse.lacking):
            self.warn(
                f"{name} did not change in an update of a row that {self.export.place} did not "
                f"have, so it is null there, and named in {UNCHANGED}. A new snapshot by the "
                "connector mends that"
            )
        deletes = collapse.deletes if self.manifest.rows else None
        self.publish(load, [part] * bool(part.rows), reached(manifest), deletes or None)
        return self._warn_of_nulls(tightened)

    def publish(
        self,
        load: Load,
        parts: Sequence[PartFile],
        manifest: Manifest,
        deletes: pa.Table | None = None,
    ) -> None:
        self.check_topic()
        self.manifest = self.sink.commit(load, parts, manifest, deletes)
        for part in parts:
            self._parts, self._rows = self._parts + 1, self._rows + part.rows
            self.on_progress(Committed(part, None, self._parts, self._rows))

    def save(self, manifest: Manifest) -> None:
        """With no rows. An idle run writes nothing."""
        if manifest != self.sink.manifest:
            self.check_topic()
            self.sink.save(manifest)
        self.manifest = manifest

    def _collapse(self, events: pa.RecordBatch, load: Load, pending: Pending) -> Collapse:
        key = load.shape.key or ()
        columns = [
            n for n in events.schema.names if n not in (*EVENT_COLUMNS, *load.evolution.retired)
        ]
        if void := void_events(events, key, columns, self._stored):
            self.warn(
                f"two rows had the same ({', '.join(key)}) for part of a transaction, as a "
                "DEFERRABLE key allows. They are told apart by their values, which can fail if one "
                "was updated meanwhile, or a commit fell between them. A new snapshot by the "
                "connector ends the doubt"
            )
        return Collapse(events, key, pending.moves, self._stored, void)

    def _tightened(self, joining: Joining, kind: Kind) -> set[str]:
        """The columns that MySQL has made NOT NULL. Unless it is strict, that replaces nulls."""
        earlier, at = self.manifest.provenance, kind.mark.position
        if not (earlier and at and at.log == "binlog"):
            return set()
        renames = joining.load.evolution.renames
        were = {renames.get(c.name, c.name) for c in earlier.shape.columns if c.nullable}
        return were & {c.name for c in self.export.columns(joining.shape) if c.nullable is False}

    def _warn_of_nulls(self, names: set[str]) -> None:
        batches = self.sink.read() if names else ()
        for name in sorted({n for batch in batches for n in names if batch[n].null_count}):
            self.warn(
                f"{name} became NOT NULL, and no event tells what its nulls became, so they stay "
                f"in {self.export.place}. A new snapshot by the connector mends that"
            )

    def _joined(self, joining: Joining, pending: Pending) -> Manifest:
        state: TopicState = joining.state
        if (mark := state.latest) and (at := pending.latest):
            onward = not (mark.position and precedes(at, mark.position))
            state = state.but(latest=mark.but(position=at)) if onward else state
        verdict = self.decoder.history.verdict
        provenance = Provenance(shape=joining.shape, judged_at=verdict and verdict.at)
        known = pending.kind.whole or self.manifest.provenance
        return self.manifest.but(
            topic=state, provenance=provenance if known else None, complete=False
        )

    def _with_lengths(self, manifest: Manifest, load: Load, found: Lengths) -> Manifest:
        """They are judged by those of earlier runs, and not by this run's earlier parts."""
        renames = load.evolution.renames
        found = {name: length for name, length in found.items() if name not in EVENT_COLUMNS}
        self.growth.require_room(before := renamed(manifest.longest, renames), found)
        self.growth.warn(before, since := greatest(renamed(manifest.longest_since, renames), found))
        return manifest.but(longest=before, longest_since=since)

    def _stored(self, keys: pa.Table) -> Batches:
        return self.sink.read(keys) if self.manifest.rows else ()

    def _signed_as_before(self, pending: Pending) -> list[pa.RecordBatch]:
        """The first release wrote a BIGINT UNSIGNED as signed, which stays while its values fit."""
        batches, text = pending.batches(), self.manifest.rows and self.manifest.arrow_schema
        schema = batches[0].schema
        for name in pending.kind.form.unsigned if text else ():
            signed = pa.field(name, pa.int64())
            differs = pa.field(name, pa.uint64()) in schema and signed in parse_schema(text or "")
            if differs and all((pc.max(batch[name]).as_py() or 0) < 2**63 for batch in batches):
                schema = schema.set(schema.get_field_index(name), signed)
        return list(aligned(batches, schema))


@contextmanager
def spooled(batches: Batches, schema: pa.Schema) -> Iterator[Batches]:
    """Through a temporary file, for a sink that cannot be read and written at once."""
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as stream:
            for batch in batches:
                stream.write_batch(batch)
        file.seek(0)
        yield pa.ipc.open_stream(file)


def _evolved(batches: Batches, evolution: Evolution) -> Iterator[pa.RecordBatch]:
    renames = {old: new for old, new in evolution.renames.items() if old != new}
    for batch in replace(evolution, renames=renames).applied(batches):
        if renames:
            named = map(names_in, batch[UNCHANGED].to_pylist())
            texts = [names_text([renames.get(name, name) for name in names]) for names in named]
            at = batch.schema.get_field_index(UNCHANGED)
            batch = batch.set_column(at, UNCHANGED, pa.array(texts, pa.string()))
        yield batch
