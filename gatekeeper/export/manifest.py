"""What an export stores: its plan, its checkpoint, and the manifest that lists its parts."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Final, Literal, Self, TypeAlias

from pydantic import Field, FiniteFloat, computed_field, model_validator

from gatekeeper.config.exports import FileFormat
from gatekeeper.model.base import Value
from gatekeeper.model.columns import Column
from gatekeeper.model.tables import TableId

PART_NAME: Final = r"^part-[0-9]{6,}-[0-9a-f]{8}\.(parquet|avro|csv)$"

Key: TypeAlias = tuple[int | FiniteFloat | str, ...]
"""Values of some columns, as the database prints them. Bytes are in hexadecimal."""


def _require_whole(columns: Sequence[Column], keys: Sequence[Key]) -> None:
    if any(not key or len(key) != len(columns) for key in keys):
        raise ValueError("a key must have one value for each column")


class Watermark(Value):
    """The last row in cursor order."""

    columns: tuple[Column, ...]
    """The cursor, then the primary key, which orders the rows that share a cursor value."""
    values: Key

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
    empty: bool = False
    """There were no rows to read."""
    follows: Watermark | None = None
    """The manifest's watermark when the plan was made. If that has moved, the plan is stale."""
    after: Watermark | None = None
    upto: Watermark | None = None
    """An incremental run reads the rows past `after`, up to and including this."""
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
    def chunks(self) -> int:
        return 0 if self.empty else len(self.cuts) + 1


class PartFile(Value):
    file: Annotated[str, Field(pattern=PART_NAME)]
    rows: int
    size: int
    sha256: str
    fingerprint: str
    """Of the source's shape when these rows were read."""
    chunk: int


class Checkpoint(Value):
    """A run that has not finished."""

    version: Literal[1] = 1
    plan: Plan
    arrow_schema: str
    """That of every part in `parts`, as base64 of an Arrow IPC message."""
    done: tuple[int, ...] = ()
    """The chunks that are committed. Those without rows have no part."""
    parts: tuple[PartFile, ...] = ()


class Manifest(Value):
    """`_manifest.json`. Writing it is the commit; the directory is then made to match it."""

    version: Literal[1] = 1
    export: str
    table: TableId
    format: FileFormat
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
    checkpoint: Checkpoint | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)
