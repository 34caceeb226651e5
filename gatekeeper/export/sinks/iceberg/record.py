"""What an export keeps in its table's metadata, and whether the table's rows still match it.

The manifest is a table property. So it changes in the commit that adds the rows, there is one copy
of it, and no compaction, expiry or removal of orphans loses it. But a rollback leaves properties as
they are, so each snapshot also says, briefly, how far the source had been read.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal, Self

from pydantic_core import to_json
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from gatekeeper.export.manifest import Manifest
from gatekeeper.model.base import Value

EXPORT = "gatekeeper.export"
RECORD = "gatekeeper.record"
SNAPSHOT = "gatekeeper.snapshot-id"
"""The one that the manifest describes. An operator may set it, to vouch for another."""
TURN = "gatekeeper.turn"
"""Random, and new with each change by a run. It tells another run's from another engine's."""
COMMIT, BOOKMARK, FENCE = "gatekeeper.commit", "gatekeeper.bookmark", "gatekeeper.fence"

_POSITION = {"watermark", "offsets", "topic", "complete"}
_LENGTHS = {"longest", "longest_since"}
_INCIDENTAL = {"plan", "notes", "moves", "checkpoint", "table_rows", "rows", *_LENGTHS}


class _Packed(Value):
    version: Literal[1] = 1

    def packed(self) -> str:
        return b64encode(zlib.compress(self.model_dump_json().encode())).decode()

    @classmethod
    def unpacked(cls, text: str) -> Self:
        """Raises `ValueError` or `zlib.error`."""
        return cls.model_validate_json(zlib.decompress(b64decode(text)))


class Bookmark(_Packed):
    terms: str
    """A hash of the rest of the record, which must be the same for this position to apply."""
    position: dict[str, Any]


class Record(_Packed):
    manifest: Manifest | None = None
    columns: dict[int, str] = {}
    """By field id, as the last commit left them."""
    commits: int = 0
    sequence: int = 0
    """The sequence number of the last commit's snapshot."""

    def bookmark(self) -> Bookmark:
        members = self.manifest.model_dump(mode="json") if self.manifest else {}
        terms = {k: v for k, v in members.items() if k not in _POSITION | _INCIDENTAL}
        return Bookmark(
            terms=sha256(to_json((terms, self.columns))).hexdigest()[:16],
            position={name: members.get(name) for name in sorted(_POSITION)},
        )


def columns_of(schema: Schema) -> dict[int, str]:
    return {
        field.field_id: f"{field.name} {field.field_type}{' not null' * field.required}"
        for field in schema.fields
    }


@dataclass(frozen=True)
class Standing:
    """How the table's present rows relate to the record."""

    manifest: Manifest | None
    snapshot_id: int | None
    """The one that this manifest describes."""
    strangers: tuple[Snapshot, ...] = ()
    """Those since then in which others changed rows."""
    notice: str = ""
    lost: str = ""
    """Why no manifest describes the rows, if none does."""
    foreign: bool = False
    """Some rows may not be the export's."""


def standing(metadata: TableMetadata, record: Record, rows: Callable[[], int]) -> Standing:
    """Follows the snapshots back to the export's last. `rows` counts the table's."""
    named = metadata.properties.get(SNAPSHOT, "").strip()
    claimed = int(named) if named.removeprefix("-").isdecimal() else None
    found, strangers, oldest = Standing(record.manifest, claimed), [], None
    for oldest in ancestors_of(metadata.current_snapshot(), metadata):
        if oldest.snapshot_id == claimed:
            break
        if bookmark := summary(oldest, BOOKMARK):
            found = _rolled_back(found, record, oldest, Bookmark.unpacked(bookmark))
            break
        if _changes_rows(oldest):
            strangers.append(oldest)
    else:
        if claimed != (oldest.parent_snapshot_id if oldest else None):
            found = _untraced(found, record, oldest, bool(strangers), rows())
    adds = any(summary(each, "added-records") for each in strangers)
    manifest = found.manifest
    if manifest and record.commits:
        manifest = manifest.but(table_rows=rows())
    return replace(
        found, manifest=manifest, strangers=tuple(strangers), foreign=found.foreign or adds
    )


def summary(snapshot: Snapshot, name: str) -> str | None:
    return snapshot.summary.additional_properties.get(name) if snapshot.summary else None


def _operation(snapshot: Snapshot) -> Operation | None:
    return snapshot.summary.operation if snapshot.summary else None


def _changes_rows(snapshot: Snapshot) -> bool:
    """A compaction is a `replace`."""
    return _operation(snapshot) is not Operation.REPLACE and not summary(snapshot, FENCE)


def _rolled_back(found: Standing, record: Record, to: Snapshot, then: Bookmark) -> Standing:
    moved = f"was rolled back to snapshot {to.snapshot_id}"
    # Iceberg rolls back the rows, and not the schema.
    if not record.manifest or then.terms != record.bookmark().terms:
        return replace(found, lost=f"{moved}, from before a change of the source or the export")
    manifest = record.manifest.but(**{"notes": (), **then.position})
    return Standing(manifest, to.snapshot_id, notice=f"{moved}; the export goes on from there")


def _untraced(
    found: Standing, record: Record, oldest: Snapshot | None, written: bool, rows: int
) -> Standing:
    """The history does not reach back to any snapshot of the export's."""
    later = oldest and (oldest.sequence_number or 0) > record.sequence
    if later and not written and rows == (record.manifest.rows if record.manifest else 0):
        expired = "has had the export's last snapshot expired"
        return replace(
            found, notice=f"{expired}; it has as many rows as then, so the export goes on"
        )
    lost = "has rows that cannot be traced to the export's last commit"
    return replace(found, lost=lost, foreign=rows > 0)
