"""What must become of a destination's earlier rows, for new ones to join them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from gatekeeper.databases.values import batch_of

Batches = Iterable[pa.RecordBatch]


@dataclass(frozen=True)
class Evolution:
    """It alters no value: each type in `after` holds all that the one in `before` did."""

    before: pa.Schema
    """Of the earlier rows. Empty if there are none, or if they are to be replaced."""
    after: pa.Schema
    renames: Mapping[str, str] = field(default_factory=dict)
    """They happen at once, so two columns may swap their names."""
    fills: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """For added columns, the value of every earlier row. Without one, that is null."""
    lookup: Callable[[pa.RecordBatch], pa.RecordBatch] | None = None
    """Gives the added columns whose values differ by row, for rows that are in `after`."""
    identity: tuple[str, ...] = ()
    """The columns by which `lookup` knows a row."""
    retired: frozenset[str] = frozenset()
    """The columns of `after` that the source no longer has. They stay, to keep their values."""

    @classmethod
    def afresh(cls, schema: pa.Schema) -> Self:
        return cls(pa.schema([]), schema)

    @property
    def changes_rows(self) -> bool:
        return bool(self.before) and (self.before != self.after or bool(self.renames))

    @property
    def added(self) -> list[str]:
        had = {self.renames.get(name, name) for name in self.before.names}
        return [name for name in self.after.names if name not in had]

    def applied(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Earlier rows, given in `before`, as they are to be in `after`."""
        for batch in batches:
            names = [self.renames.get(name, name) for name in batch.schema.names]
            filled = {name: pa.repeat(value, len(batch)) for name, value in self.fills.items()}
            batch = _in(self.after, len(batch), filled | _columns(batch.rename_columns(names)))
            if self.lookup:
                batch = _in(self.after, len(batch), _columns(batch) | _columns(self.lookup(batch)))
            yield batch


def aligned(batches: Batches, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Columns are matched by name, and those that a batch lacks are null."""
    for batch in batches:
        yield batch if batch.schema == schema else _in(schema, len(batch), _columns(batch))


def _columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _in(schema: pa.Schema, rows: int, columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    return batch_of((columns.get(name, pa.nulls(rows)) for name in schema.names), schema)
