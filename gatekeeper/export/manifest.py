"""What an export stores: its plan, its checkpoint, and the manifest that lists its parts."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Final, Literal, Self, TypeAlias

from pydantic import Field, computed_field, model_validator

from gatekeeper.config.exports import ExportFormat, Write
from gatekeeper.databases.conditions import Bound, Key
from gatekeeper.databases.definitions import Storage
from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.outlines import Facts
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import Dialect, TableId

PART_NAME: Final = r"^part-[0-9]{6,}-[0-9a-f]{8}\.(parquet|avro|csv|sql)$"

Lengths: TypeAlias = dict[str, int]
"""The bytes of the longest value, by text or binary column."""


def _require_whole(columns: Sequence[Column], keys: Sequence[Key]) -> None:
    if any(not key or len(key) != len(columns) for key in keys):
        raise ValueError("a key must have one value for each column")


class Watermark(Value):
    """The last row in cursor order."""

    columns: tuple[Column, ...]
    """The cursor, then the primary key, which orders the rows that share a cursor value."""
    values: Key
    text_order: Annotated[str | None, ABSENT_IF_EMPTY] = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        _require_whole(self.columns, [self.values])
        return self


class Plan(Value):
    """Where an export's rows are cut into chunks.

    The first chunk is open below and takes the NULL keys, and the last is open above. So the
    chunks cover the table whatever is written to it after the plan was made.
    """

    version: Literal[1] = 1
    export: str
    definition: str
    """A hash of the export's settings. No other definition may run this plan."""
    columns: tuple[Column, ...] = ()
    cuts: tuple[Key, ...] = ()
    """Ascending. Each is the least key of the chunk that it starts."""
    text_order: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """The source's. In another the cuts may not ascend, and chunks would overlap."""
    empty: bool = False
    """There were no rows to read."""
    follows: Watermark | None = None
    """The manifest's watermark when the plan was made. If that has moved, the plan is stale."""
    after: Watermark | None = None
    upto: Watermark | None = None
    """An incremental run reads the rows past `after`, up to and including this."""
    since: Annotated[Key | None, ABSENT_IF_EMPTY] = None
    """It also looks again at the rows from this value of the cursor on, for what has changed."""
    recent: Annotated[Key | None, ABSENT_IF_EMPTY] = None
    """The value from which the next run will look again."""
    full_refresh: bool = False
    seal: str = ""
    """A hash of the rest. Cuts that were edited out of order would give rows twice."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        _require_whole(self.columns, self.cuts)
        return self

    def sealed(self) -> Self:
        text = self.model_dump_json(exclude={"seal"})
        return self.but(seal=hashlib.sha256(text.encode()).hexdigest()[:16])

    @property
    def start(self) -> Bound | None:
        if self.after and self.since:
            return Bound(self.after.columns[:1], ">=", self.since)
        return Bound(self.after.columns, ">", self.after.values) if self.after else None

    @property
    def chunks(self) -> int:
        return 0 if self.empty else len(self.cuts) + 1


class Spelling(StrEnum):
    """A way in which a part is written otherwise than the first release wrote it."""

    CLOCK = "clock"
    """A CSV's durations are times, and not microseconds."""
    SPREADSHEET = "spreadsheet"
    PANDAS = "pandas"
    """A Parquet file tells pandas that its integers are integers."""


Spellings: TypeAlias = tuple[Spelling, ...]


class PartFile(Value):
    file: Annotated[str, Field(pattern=PART_NAME)]
    rows: int
    size: int
    sha256: str
    fingerprint: str
    """Of the source's shape when these rows were read."""
    chunk: int
    spellings: Annotated[Spellings, ABSENT_IF_EMPTY] = ()


class Provenance(Value):
    """What the source was like when rows were read. The next run compares it with the present."""

    shape: ColumnSet
    dialect: Annotated[Dialect | None, ABSENT_IF_EMPTY] = None
    storage: Annotated[Storage | None, ABSENT_IF_EMPTY] = None
    row_security: Annotated[bool, ABSENT_IF_EMPTY] = False
    text_order: Annotated[str | None, ABSENT_IF_EMPTY] = None
    judged_at: Annotated[datetime | None, ABSENT_IF_EMPTY] = None
    """When the verdict that admitted them was decided."""
    rewrites: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The rewrites of stored values that it knew of."""


class Learnt(Value):
    """What the gate knew of one column's documents when rows were last written."""

    usual: Facts
    rows: int | None = None
    """How many have counted towards learning. Null once that is over."""


class Move(Value):
    """An operator's change of the watermark, or of a topic's offsets."""

    at: datetime
    actor: str
    reason: str
    was: str | None
    to: str


class Mark(Value):
    """Where a topic's row lies in its table's history."""

    position: Position | None
    fingerprint: str
    era: Position | None = None
    """The start of the era that it was taken to be in."""


class Aside(Value):
    """Rows up to `until` have their values of `column` in `spare`, even if they arrive late."""

    column: str
    spare: str
    until: Mark


class TopicState(Value):
    """What the offsets alone do not tell of a topic, and of the rows that were read from it."""

    id: str | None = None
    """Kafka's, which a topic that is made again does not keep."""
    began: dict[int, int] = {}
    """The offset from which each partition was first read."""
    outlived: Annotated[bool, ABSENT_IF_EMPTY] = False
    """Some rows may be from an earlier topic of this name."""
    latest: Mark | None = None
    asides: Annotated[tuple[Aside, ...], ABSENT_IF_EMPTY] = ()
    merged: Annotated[dict[int, Position], ABSENT_IF_EMPTY] = {}
    """The last change that was merged from each partition."""
    deleting: Annotated[tuple[int, ...], ABSENT_IF_EMPTY] = ()
    """The partitions whose last record was a delete, so that the next may be its tombstone."""
    truncated: Annotated[Position | None, ABSENT_IF_EMPTY] = None


class Checkpoint(Value):
    """A run that has not finished."""

    version: Literal[1] = 1
    plan: Plan
    arrow_schema: str
    """That of every part in `parts`, as base64 of an Arrow IPC message."""
    done: tuple[int, ...] = ()
    """The chunks that are committed. Those without rows have no part."""
    parts: tuple[PartFile, ...] = ()
    provenance: Annotated[Provenance | None, ABSENT_IF_EMPTY] = None
    notes: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    longest: Annotated[Lengths, ABSENT_IF_EMPTY] = {}
    usual: Annotated[dict[str, Facts], ABSENT_IF_EMPTY] = {}
    """By column whose contents were judged, the kinds that its documents may have."""


class Manifest(Value):
    """A destination's record of what it holds. It changes in the same commit as the rows."""

    version: Literal[1] = 1
    export: str
    table: TableId
    format: ExportFormat
    complete: bool = False
    """Whether `parts` is a finished dataset. It stays so while a later run is under way."""
    parts: tuple[PartFile, ...] = ()
    arrow_schema: str | None = None
    """That of every part in `parts`."""
    lineage: str
    """A hash of the settings that say which rows these are. Only the same lineage appends."""
    watermark: Watermark | None = None
    offsets: dict[int, int] = {}
    """For a topic, the next offset of each partition."""
    topic: Annotated[TopicState | None, ABSENT_IF_EMPTY] = None
    checkpoint: Checkpoint | None = None
    write: Annotated[Write | None, ABSENT_IF_EMPTY] = None
    provenance: Annotated[Provenance | None, ABSENT_IF_EMPTY] = None
    """Of the latest rows. The first release kept none."""
    plan: Annotated[Plan | None, ABSENT_IF_EMPTY] = None
    """Of the latest run that read a table."""
    notes: Annotated[tuple[str, ...], ABSENT_IF_EMPTY] = ()
    """The names under which the sink keeps digests of the rows near the watermark."""
    moves: Annotated[tuple[Move, ...], ABSENT_IF_EMPTY] = ()
    table_rows: Annotated[int | None, ABSENT_IF_EMPTY] = None
    """How many rows the destination holds, where it is a table and so lists no parts."""
    longest: Annotated[Lengths, ABSENT_IF_EMPTY] = {}
    """Of the runs that have finished. One that replaces the rows starts again from its own."""
    longest_since: Annotated[Lengths, ABSENT_IF_EMPTY] = {}
    """Of what a topic's run has committed, until that run finishes."""
    outlines: Annotated[dict[str, Learnt], ABSENT_IF_EMPTY] = {}
    """By column. A state that is empty, as in a new pod, is given these back."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rows(self) -> int:
        return self.table_rows or sum(part.rows for part in self.parts)

    @property
    def written_by(self) -> Write:
        return self.write or (Write.APPEND if self.watermark or self.offsets else Write.REPLACE)

    @property
    def delivered(self) -> bool:
        """Whether its rows are the destination's to keep, and not those of an unfinished run."""
        return self.complete or bool(self.offsets)
