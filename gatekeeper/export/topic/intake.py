"""Takes events one by one, and has them committed wherever a part must end."""

from collections.abc import Iterator

import pyarrow as pa

from gatekeeper.cdc.debezium import mongodb
from gatekeeper.cdc.record import Row
from gatekeeper.config.exports import Write
from gatekeeper.export.growth import greatest
from gatekeeper.export.manifest import Manifest, TopicState
from gatekeeper.export.topic.decoding import Kind
from gatekeeper.export.topic.events import Event
from gatekeeper.export.topic.mirror import Outdated, Redelivery, ended, is_late
from gatekeeper.export.topic.pairing import Pairing
from gatekeeper.export.topic.refresh import require_rows
from gatekeeper.export.topic.rows import OP, UNCHANGED, Change
from gatekeeper.export.topic.writer import Pending, Writer, spooled
from gatekeeper.model.errors import InputError

_PART_ROWS = {Write.APPEND: 100_000, Write.MERGE: 50_000}
_DELETES_AT_ONCE = 500_000


class Intake:
    """For an append: each event is a row."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._export, self._decoder = writer, writer.export, writer.decoder
        chunk = self._export.settings.chunk
        self._size = chunk.size if chunk else _PART_ROWS[self._export.write]
        self._offsets = dict(writer.manifest.offsets)
        self._pending: Pending | None = None
        if provenance := writer.manifest.provenance:
            self._decoder.recall(provenance.shape)

    @property
    def parted(self) -> bool:
        """Whether the rest of the topic must wait for the next run."""
        return False

    def ready(self, events: Iterator[Event]) -> Iterator[Event]:
        """Those that may be taken now. Others may come with a later call."""
        return events

    def take(self, event: Event) -> None:
        if event.row and not event.foreign:
            self._make_room(kind := self._decoder.kind(event, event.row))
            for row in event.row.each():
                self._add(kind, self._decoder.change(event, row, kind))
        self._passed(event)

    def finish(self, ends: dict[int, int]) -> None:
        self.commit(ends)

    def commit(self, offsets: dict[int, int] | None = None) -> None:
        """With `offsets`, the run has read all that it is going to."""
        self._offsets |= offsets or {}
        pending, self._pending, done = self._pending, None, offsets is not None

        def reached(manifest: Manifest) -> Manifest:
            manifest = self._reached(manifest.but(complete=done))
            longest = greatest(manifest.longest, manifest.longest_since)
            return manifest.but(longest=longest, longest_since={}) if done else manifest

        if pending:
            self._writer.commit(pending, reached)
        elif done:
            self._writer.save(reached(self._writer.manifest))

    def _make_room(self, kind: Kind) -> None:
        if (pending := self._pending) is None:
            return
        if pending.is_full(self._size) or (kind.whole and kind.group != pending.kind.group):
            self.commit()

    def _add(self, kind: Kind, change: Change) -> Pending:
        self._pending = self._pending or Pending(kind)
        self._pending.add(change)
        return self._pending

    def _passed(self, event: Event) -> None:
        self._offsets[event.origin.partition] = event.origin.offset + 1

    def _reached(self, manifest: Manifest) -> Manifest:
        return manifest.but(offsets=self._offsets)


class MergingIntake(Intake):
    """For a merge: the events are to leave the rows that the table has."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._redelivery = Redelivery(writer.manifest.topic or TopicState())
        self._pairing = Pairing(self._redelivery.was_taken)
        self._outdated = Outdated()

    @property
    def parted(self) -> bool:
        return self._pairing.parted

    def ready(self, events: Iterator[Event]) -> Iterator[Event]:
        return self._pairing.paired(events)

    def take(self, event: Event) -> None:
        row, new = event.row, self._redelivery.is_new(event)
        if new and row and row.op == "t":
            self._truncate(event, row)
        elif row and not event.foreign and mongodb.lacks_document(row):
            self._outdated.add(event, row)
        elif new and (record := row or self._tombstone(event)):
            kind = self._decoder.kind(event, record)
            if self._pending and self._pending.awaits(event):
                # No part may end between the halves. A delete may not have shown the columns.
                self._pending.kind = self._pending.kind if self._pending.kind.whole else kind
            else:
                self._make_room(kind)
            self._outdated.discard(record)
            for each in record.each():
                self._merge(event, each, kind)
            if row and event.ends_snapshot:
                self._end_snapshot(event, row)
        self._redelivery.note(event, taken=new)
        self._passed(event)

    def finish(self, ends: dict[int, int]) -> None:
        for event in self._pairing.rest():
            self.take(event)
        self.commit(ends if self._pairing.settled else {})
        self._outdated.refuse(self._export.place)

    def _merge(self, event: Event, row: Row, kind: Kind) -> None:
        change, key = self._decoder.change(event, row, kind), kind.form.shape.key or ()
        if not key or any(change.values.get(name) is None for name in key):
            self._refuse_keyless(event, row, key)
        elif row.earlier_images and (was := _former_key(row, kind)):
            self._add(kind, Change(event, {**change.values, **was, OP: "d", UNCHANGED: None}))
            pending = self._add(kind, change)
            pending.moves[pending.rows - 1] = pending.rows - 2
        else:
            self._add(kind, change)

    def _refuse_keyless(self, event: Event, row: Row, key: tuple[str, ...]) -> None:
        if row.op == "d":
            return self._writer.warn(
                f"a delete does not carry the key ({', '.join(key)}), so its row stays in "
                f"{self._export.place}. Give the table a replica identity that has the key"
            )
        self.commit()
        lacks = f"has a null in its key ({', '.join(key)})" if key else "has no key"
        raise InputError(
            f"{event.place}: the row {lacks}. For `write: merge`, name in `key` the columns that "
            "tell rows apart"
        )

    def _tombstone(self, event: Event) -> Row | None:
        provenance = self._writer.manifest.provenance
        shape = self._pending.kind.form.shape if self._pending else provenance and provenance.shape
        if not shape:
            return None
        row = self._decoder.tombstone(event, shape)
        # A router adds the table's name to the key, and then it may be another table's.
        if (
            row
            and len(row.image) == len(values := row.values())
            and {*values} == {*(shape.key or ())}
        ):
            return row
        self._writer.warn(
            f"{event.origin.topic} has a tombstone that follows no delete and whose key is not "
            f"that of the merge, so a deleted row may stay in {self._export.place}"
        )
        return None

    def _truncate(self, event: Event, row: Row) -> None:
        self.commit()
        writer = self._writer
        if self._is_of_a_partition(row):
            writer.warn(
                f"{event.place}: the partition {row.table} was truncated, and its rows stay in "
                f"{self._export.place}, which cannot tell them from the others"
            )
        elif writer.manifest.rows and self._is_late(row):
            self._remove(row, f"{event.place} is a truncate, which")
        elif writer.manifest.rows:
            cause = f"{event.place} is a truncate, which"
            require_rows(self._export, writer.options, cause, writer.manifest.rows, 0)
            self._redelivery.note(event, taken=True)
            self._passed(event)
            manifest = self._reached(writer.manifest).but(complete=False)
            writer.publish(writer.loader.standing(Write.REPLACE), [], manifest)

    def _end_snapshot(self, event: Event, row: Row) -> None:
        """Its last row is committed with an offset that is still before it.

        So a run that is held or killed here reads it again, and comes to the same work.
        """
        if not row.position.in_source or self._is_of_a_partition(row):
            return
        self.commit()
        if removed := self._remove(row, f"{event.place} ends a snapshot, which"):
            self._writer.warn(
                f"a new snapshot did not have {removed:,} of the rows in {self._export.place}, "
                "so they were removed"
            )

    def _remove(self, by: Row, cause: str) -> int:
        writer = self._writer
        load, rows, removed = writer.loader.standing(Write.MERGE), writer.manifest.rows, 0
        key = list(load.shape.key or ())

        def counted() -> Iterator[pa.RecordBatch]:
            nonlocal removed
            for batch in ended(writer.sink.read(), key, by, late=self._is_late(by)):
                removed += len(batch)
                yield batch

        with spooled(counted(), pa.schema(map(load.schema.field, key))) as batches:
            require_rows(self._export, writer.options, cause, rows, rows - removed)
            for deletes in _gathered(iter(batches), _DELETES_AT_ONCE):
                writer.publish(load, [], writer.manifest.but(complete=False), deletes)
        return removed

    def _is_late(self, row: Row) -> bool:
        mark = (self._writer.manifest.topic or TopicState()).latest
        return is_late(row, mark.position if mark else None)

    def _is_of_a_partition(self, row: Row) -> bool:
        verdict = self._decoder.history.verdict
        return bool(verdict and row.table in verdict.partitions)

    def _reached(self, manifest: Manifest) -> Manifest:
        state = self._redelivery.recorded(manifest.topic or TopicState())
        return self._outdated.rewound(super()._reached(manifest).but(topic=state))


def _former_key(update: Row, kind: Kind) -> dict[str, object] | None:
    """If the update has changed it. Debezium sends that as two events only for its own key."""
    (was,), fields, key = update.earlier_images, update.fields, kind.form.shape.key or ()
    names = (fields[name]["field"] if fields else name for name in key)
    if all(was.get(name) in (None, update.image.get(name)) for name in names):
        return None
    values = kind.stand_ins.before(update)
    return {name: values[name] for name in key}


def _gathered(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    gathered: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        gathered.append(batch)
        if sum(map(len, gathered)) >= rows:
            yield pa.Table.from_batches(gathered)
            gathered = []
    if gathered:
        yield pa.Table.from_batches(gathered)
