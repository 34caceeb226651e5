"""Brings the parts of one commit into one schema and spelling, and a merge's to one row a key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import PartFile
from gatekeeper.export.sinks.files.parts import Parts
from gatekeeper.export.sinks.merging import KeyedFile, superseded, without
from gatekeeper.export.sinks.sink import Load


@dataclass(frozen=True)
class Rewriting:
    files: Parts
    load: Load
    earlier: Sequence[PartFile]
    staged: Sequence[PartFile]

    def parts(self, deletes: pa.Table | None) -> list[PartFile]:
        """Each as it is, or else written once more and staged. None is left without rows."""
        lost = self._superseded(deletes) if self.load.write is Write.MERGE else {}
        kept = []
        for part in (*self.earlier, *self.staged):
            if part in lost:
                if lost[part].false_count:
                    rows = without(self._rows(part), lost[part])
                    kept.append(self.files.rewrite(part, self.load, rows))
            elif self._evolves(part) or self._needs_respelling(part):
                kept.append(self.files.rewrite(part, self.load, self._rows(part)))
            else:
                kept.append(part)
        return kept

    @cached_property
    def _earlier_names(self) -> set[str]:
        return {part.file for part in self.earlier}

    def _superseded(self, deletes: pa.Table | None) -> dict[PartFile, pa.BooleanArray]:
        if not (self.staged or deletes):
            return {}
        # Of a part that evolves, the ranges are those of other columns.
        earlier = {
            KeyedFile(
                part.rows,
                partial(self._rows, part),
                {} if self._evolves(part) else self.files.ranges(part),
            ): part
            for part in self.earlier
        }
        staged = {KeyedFile(part.rows, partial(self._rows, part)): part for part in self.staged}
        lost = superseded(self.load.shape.key or (), list(earlier), list(staged), deletes)
        return {part: lost[file] for file, part in (earlier | staged).items() if file in lost}

    def _rows(self, part: PartFile, names: Sequence[str] | None = None) -> Batches:
        if self._evolves(part):
            return self.load.evolution.applied(self.files.read(part, self.load.evolution.before))
        return self.files.read(part, self.load.schema, names)

    def _evolves(self, part: PartFile) -> bool:
        return self.load.evolution.changes_rows and part.file in self._earlier_names

    def _needs_respelling(self, part: PartFile) -> bool:
        """One that a loader has taken away is past mending, and stops nothing."""
        spellings = self.files.format.spellings(self.load.schema)
        return part.spellings != spellings and self.files.intact(part)
