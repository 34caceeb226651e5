"""Which events a merge takes, and which rows a truncate or a snapshot has ended."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.cdc.debezium import mongodb
from gatekeeper.cdc.record import Row
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Manifest, TopicState
from gatekeeper.export.topic.events import Event, committed_us, position_text, precedes, repeats
from gatekeeper.export.topic.rows import COMMITTED_AT, POSITION
from gatekeeper.model.errors import InputError
from gatekeeper.model.positions import Position


class Redelivery:
    """After a restart a connector sends its last changes again, which would turn rows back."""

    def __init__(self, state: TopicState) -> None:
        self._merged, self._deleting = dict(state.merged), set(state.deleting)
        self._truncated = state.truncated

    def is_new(self, event: Event) -> bool:
        row, partition = event.row, event.origin.partition
        if row is None:
            # Alone, it is all that compaction or flattening has left of a delete.
            return partition not in self._deleting
        last = self._merged.get(partition)
        if event.foreign or (last and row.op != "r" and repeats(row.position, last)):
            return False
        if self._truncated is None:
            return True
        # A truncate has no key, so the second time it may come in another partition.
        again = row.op == "t" and row.position.compare(self._truncated) == 0
        return not (again or precedes(row.position, self._truncated))

    def was_taken(self, event: Event) -> bool:
        """Whether its partition has come as far before."""
        last, row = self._merged.get(event.origin.partition), event.row
        return not self.is_new(event) or bool(last and row and row.position.compare(last) == 0)

    def note(self, event: Event, *, taken: bool) -> None:
        row, partition = event.row, event.origin.partition
        (self._deleting.add if row and row.op == "d" else self._deleting.discard)(partition)
        if row and taken and row.op != "r":
            self._merged[partition] = row.position
            self._truncated = row.position if row.op == "t" else self._truncated

    def recorded(self, state: TopicState) -> TopicState:
        deleting = sorted(self._deleting)
        return state.but(merged=self._merged, deleting=deleting, truncated=self._truncated)


class Outdated:
    """The MongoDB documents whose last event is an update that did not carry them.

    Under `capture.mode=change_streams` no update does. Under the default mode, neither does one
    whose document was deleted before the connector looked it up, and then its delete follows. The
    two look alike, so a merge reads on, and commits no offset past one that nothing has followed.
    """

    def __init__(self) -> None:
        self._places: dict[object, tuple[int, int]] = {}
        """The partition and offset of each one's first such update, by `_id`."""
        self._topic = ""

    def add(self, event: Event, update: Row) -> None:
        self._topic, place = event.origin.topic, (event.origin.partition, event.origin.offset)
        self._places.setdefault(update.image[mongodb.ID], place)

    def discard(self, row: Row) -> None:
        """A delete or a whole document has followed."""
        if self._places and (id_ := row.image.get(mongodb.ID)) is not None:
            self._places.pop(id_, None)

    def rewound(self, manifest: Manifest) -> Manifest:
        """So that the next run takes them again, and all that came after them."""
        if not (self._places and (state := manifest.topic)):
            return manifest
        firsts = dict(reversed(self._places.values()))
        merged = {number: at for number, at in state.merged.items() if number not in firsts}
        return manifest.but(
            offsets=manifest.offsets | firsts, topic=state.but(merged=merged), complete=False
        )

    def refuse(self, destination: str) -> None:
        if self._places:
            partition, offset = next(iter(self._places.values()))
            raise InputError(
                f"{self._topic}[{partition}] at offset {offset}: an update does not carry its "
                f"document, so {len(self._places):,} of the documents in {destination} are out of "
                "date. If they were deleted at once, the next run finds that. Otherwise "
                f"{mongodb.SEND_WHOLE}, and have it take a new snapshot"
            )


def is_late(row: Row, latest: Position | None) -> bool:
    """Whether changes that followed this truncate or snapshot are merged already."""
    return latest is not None and precedes(row.position, latest)


def ended(rows: Batches, key: Sequence[str], by: Row, *, late: bool) -> Iterator[pa.RecordBatch]:
    """The keys of the rows that a truncate has removed, or that a snapshot did not find.

    All of a snapshot's rows have its position. A transaction that was open meanwhile may have a
    lower one, and is known by its time.
    """
    position, at = (
        position_text(by.position),
        pa.scalar(committed_us(by), pa.timestamp("us", "UTC")),
    )
    for batch in rows:
        stays = (pc.greater_equal if late else pc.equal)(batch[POSITION], position)
        if late and by.op == "r":
            stays = pc.or_kleene(stays, pc.greater(batch[COMMITTED_AT], at))
        yield batch.select(key).filter(pc.invert(stays.fill_null(False)))
