"""A topic's change events, and the order in which the source made them."""

from dataclasses import dataclass
from typing import Literal

from gatekeeper.cdc.record import Origin, Row
from gatekeeper.model.positions import Position

_HALVES: dict[str, Literal["old", "new"]] = {"__debezium.newkey": "old", "__debezium.oldkey": "new"}
_SNAPSHOT_ENDS = "last", "last_in_data_collection"


@dataclass(slots=True)
class Event:
    origin: Origin
    row: Row | None
    """None for a tombstone."""
    size: int = 0
    foreign: bool = False
    """It is another table's delete, and only explains the tombstone that follows it."""

    @property
    def half(self) -> Literal["old", "new"] | None:
        """A change of key is a delete of the old one and an insert of the new, at one position."""
        return next((_HALVES[name] for name in self.origin.headers if name in _HALVES), None)

    @property
    def place(self) -> str:
        return f"{self.origin.topic}[{self.origin.partition}] at offset {self.origin.offset}"

    @property
    def ends_snapshot(self) -> bool:
        return bool(self.row and self.row.metadata.get("snapshot") in _SNAPSHOT_ENDS)

    def is_with(self, other: "Event") -> bool:
        """Whether it is the other, or the other half of its change of key."""
        if self.half and self.row and other.row:
            return self.row.position.compare(other.row.position) == 0 or self.place == other.place
        return self.place == other.place

    def __lt__(self, other: "Event") -> bool:
        """Which of two partitions' next events to take first. Only a row tells of its time."""
        if self.row is None or other.row is None:
            return other.row is not None
        mine, theirs = self.row.position, other.row.position
        order = mine.compare(theirs)
        if order == 0:
            return self._rank < other._rank
        # A transaction that was open during a snapshot follows it, and may have a lower number.
        if order is None or "r" in (self.row.op, other.row.op):
            return (mine.record_ms or 0, self._rank) < (theirs.record_ms or 0, other._rank)
        return precedes(mine, theirs) if order < 0 else not precedes(theirs, mine)

    @property
    def _rank(self) -> tuple[bool, bool, bool]:
        op = self.row.op if self.row else ""
        return op != "r", self.ends_snapshot, op != "d"


def precedes(one: Position, other: Position) -> bool:
    """By its number, unless it is newer by every clock, as it is in a log that was made anew."""
    newer = (one.at_ms or 0) > (other.at_ms or 0) and (one.record_ms or 0) > (other.record_ms or 0)
    return one.precedes(other) and not newer


def repeats(position: Position, last: Position) -> bool:
    """Whether a partition that has come to `last` has surely had this change already.

    To take a change again is harmless, as all that followed it is then taken again too. So doubt
    says no. Rows may share their first two numbers in any order; and after a restart PostgreSQL's
    first number may be lower for the rest of the same transaction.
    """
    if not position.precedes(last) or position.order[:2] == last.order[:2]:
        return False
    return (position.at_ms or 0, position.order[1:2]) < (last.at_ms or 0, last.order[1:2])


def position_text(position: Position) -> str | None:
    """It sorts as the source's log does. None if the record gave no position."""
    match position.log, position.order:
        case "binlog", (_, offset, row):
            return f"{position.text.rpartition(':')[0]}:{offset:010}:{row:06}"
        case "lsn", numbers:
            return ":".join(f"{number >> 32:08X}/{number & 0xFFFFFFFF:08X}" for number in numbers)
        case _, numbers if position.in_source:
            return ":".join(f"{number:016X}" for number in numbers)
    return None


def committed_us(row: Row) -> int | None:
    """By the source's clock. A snapshot's rows have the time at which they were read."""
    told = row.metadata
    return int(told.get("ts_us") or 0) or 1000 * int(told.get("ts_ms") or 0) or None
