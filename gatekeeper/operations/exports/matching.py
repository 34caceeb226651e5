"""Matches a destination's rows with the source's by digest, in a temporary file and flat memory."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.export.digests import digests
from gatekeeper.export.evolution.evolution import Batches

# `lack` is how many more times the source has a row than the destination does.
_MATCH = """
CREATE TABLE odd AS
SELECT row, max(key) AS key, sum(side) AS lack, max(chunk) AS chunk FROM seen
GROUP BY row, CASE WHEN :by_chunk THEN chunk END HAVING sum(side) <> 0
"""
# A delivered row whose chunk is not known belongs to that of the source's row with its key.
_PLACE = """
CREATE INDEX odd_keys ON odd (key);
CREATE TABLE rivals AS
SELECT key, row, chunk FROM seen WHERE side > 0 AND key IN (SELECT key FROM odd WHERE lack < 0);
CREATE INDEX rival_keys ON rivals (key);
UPDATE odd SET chunk = (SELECT chunk FROM rivals WHERE key = odd.key) WHERE chunk IS NULL;
CREATE TABLE wanted (row INTEGER PRIMARY KEY, copies);
INSERT INTO wanted SELECT row, sum(lack) FROM odd WHERE lack > 0 GROUP BY row;
CREATE INDEX odd_rows ON odd (row);
"""
_DAMAGE = {
    Write.REPLACE: "1",
    # It keeps the rows that the source has deleted, but only one for each key.
    Write.MERGE: "lack > 0 OR chunk IS NOT NULL",
    # It keeps every earlier version too.
    Write.APPEND: "lack > 0",
}


@dataclass(frozen=True)
class Mismatch:
    chunk: int | None
    """None for delivered rows that no chunk of the source accounts for."""
    rows: int
    """That the chunk has in the source."""
    missing: int
    """Of those, the ones that the destination lacks, or has with other values."""
    surplus: int
    """Delivered rows that should not be there."""


class Matching:
    """Give it both sides, then ask for `mismatches`, and then for the rows."""

    def __init__(self, columns: Sequence[str], key: Sequence[str]) -> None:
        self._columns, self._key = columns, key
        self._db = sqlite3.connect("")  # Deleted when it is closed, or when the process dies.
        self._db.execute("CREATE TABLE seen (side, chunk, key, row)")
        self.counts: dict[int, int] = {}
        """Of the source's rows, by chunk."""
        self.delivered_rows = 0

    def close(self) -> None:
        self._db.close()

    def in_source(self, chunk: int, batches: Batches) -> None:
        """If it fails it notes nothing, and may be called again."""
        self.counts[chunk] = self._note(1, chunk, batches)

    def delivered(self, chunk: int | None, batches: Batches) -> None:
        self.delivered_rows += self._note(-1, chunk, batches)

    def mismatches(self, write: Write, *, by_chunk: bool) -> list[Mismatch]:
        """`by_chunk` says that each delivered row was given with its chunk."""
        self._db.execute(_MATCH, {"by_chunk": by_chunk})
        self._db.executescript(_PLACE)
        if write is Write.MERGE:  # To merge a row again removes its rival.
            self._db.executescript("INSERT OR IGNORE INTO wanted SELECT row, 1 FROM rivals")
        found = self._db.execute(
            "SELECT chunk, sum(max(lack, 0)), sum(max(-lack, 0)) FROM odd"
            f" WHERE {_DAMAGE[write]} GROUP BY chunk ORDER BY chunk IS NULL, chunk"
        )
        return [Mismatch(chunk, self.counts.get(chunk, 0), *rest) for chunk, *rest in found]

    def absent(self) -> int:
        """How many of the source's rows the destination lacks, and has nothing in the place of."""
        ((rows,),) = self._db.execute(
            "SELECT total(lack) FROM odd WHERE lack > 0 AND row NOT IN (SELECT row FROM rivals)"
        )
        return int(rows)

    def wanted(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Of the source's rows, those to write again. If it fails, it may be called again."""
        take = "UPDATE wanted SET copies = copies - 1 WHERE row = ? AND copies > 0"
        with self._db:
            for batch in batches:
                found = digests(batch, self._columns)
                taken = [bool(self._db.execute(take, (row,)).rowcount) for row in found]
                yield batch.filter(pa.array(taken, pa.bool_()))

    def surplus(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Of the destination's rows, those that it has more often than the source does."""
        ask = "SELECT 1 FROM odd WHERE row = ? AND lack < 0"
        for batch in batches:
            found = digests(batch, self._columns)
            extra = [bool(self._db.execute(ask, (row,)).fetchone()) for row in found]
            yield batch.filter(pa.array(extra, pa.bool_()))

    def _note(self, side: int, chunk: int | None, batches: Batches) -> int:
        count = 0
        with self._db:
            for batch in batches:
                keys = digests(batch, self._key) if self._key else repeat(None)
                rows = zip(repeat(side), repeat(chunk), keys, digests(batch, self._columns))
                self._db.executemany("INSERT INTO seen VALUES (?, ?, ?, ?)", rows)
                count += len(batch)
        return count
