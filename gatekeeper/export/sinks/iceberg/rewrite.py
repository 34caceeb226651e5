"""The files that a commit adds and removes. Iceberg's delete files are never written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from sys import maxsize

import pyarrow as pa

from gatekeeper.databases.values import batch_of
from gatekeeper.export.evolution.evolution import Batches, Evolution
from gatekeeper.export.sinks.iceberg.datafiles import DataFiles, StoredFile
from gatekeeper.export.sinks.iceberg.layout import Layout
from gatekeeper.export.sinks.merging import KeyedFile, superseded, without

_MANY_FILES = 16


@dataclass(frozen=True)
class Rewriter:
    files: DataFiles
    layout: Layout
    """That of the files it writes."""

    def evolved(
        self, earlier: Sequence[StoredFile], before: Layout, evolution: Evolution
    ) -> list[StoredFile]:
        def rows(file: StoredFile) -> Batches:
            stored = self.files.read(file, before.stored_as(evolution.before.names))
            return evolution.applied(batch_of(b.columns, evolution.before) for b in stored)

        return [new for file in earlier for new in self._written(rows(file))]

    def merged(
        self,
        key: Sequence[str],
        earlier: Sequence[StoredFile],
        staged: Sequence[StoredFile],
        deletes: pa.Table | None,
        file_rows: int,
    ) -> list[StoredFile]:
        """Every file of the table after the merge. Those that lose no row stay as they are."""
        old, new = ([self._keyed(file) for file in files] for files in (earlier, staged))
        given = dict(zip([*old, *new], [*earlier, *staged], strict=True))
        found = superseded(key, old, new, deletes and stored_keys(self.layout, deletes.select(key)))
        lost = {given[keyed]: rows for keyed, rows in found.items()}

        def left(file: StoredFile) -> Batches:
            if file in lost and lost[file].true_count == file.rows:
                return ()
            batches = self.files.read(file, self.layout.stored)
            return without(batches, lost[file]) if file in lost else batches

        folded = _to_fold(earlier, file_rows)
        after = list(self._written(chain.from_iterable(map(left, folded))))
        for file in given.values():
            if file not in folded:
                after += self._written(left(file)) if file in lost else [file]
        return after

    def _keyed(self, file: StoredFile) -> KeyedFile:
        def read(names: Sequence[str]) -> Batches:
            return self.files.read(file, self.layout.stored_as(names))

        return KeyedFile(file.rows, read, file.ranges)

    def _written(self, batches: Batches) -> Iterator[StoredFile]:
        return self.files.of_part(self.files.write(self.layout, batches, maxsize), self.layout)


def stored_keys(layout: Layout, keys: pa.Table) -> pa.Table:
    schema = layout.stored_as(keys.schema.names)
    return pa.Table.from_batches([batch_of(b.columns, schema) for b in keys.to_batches()], schema)


def _to_fold(earlier: Sequence[StoredFile], file_rows: int) -> list[StoredFile]:
    """Each small run leaves a file with keys from all over, which every later merge must open."""
    small = [file for file in earlier if file.rows * _MANY_FILES <= file_rows]
    totals = accumulate(file.rows for file in small)
    few = [file for file, total in zip(small, totals, strict=True) if total <= file_rows]
    return few if len(few) >= _MANY_FILES else []
