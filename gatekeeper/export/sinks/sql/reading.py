"""Reads delivered rows back, in the types in which they were given."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from gatekeeper.databases.printing import restored
from gatekeeper.databases.session import Query, Relation
from gatekeeper.databases.values import batch_of
from gatekeeper.databases.writer import Target, Writer
from gatekeeper.export.sinks.sql.loading import IDENTITY
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Sized

_KEYS_AT_ONCE = 1000


@dataclass(frozen=True)
class Reading:
    writer: Writer
    target: Target
    schema: pa.Schema
    own: Mapping[str, Column]
    """The table's column for each field. One that it has lost reads as null."""

    def rows(self, keys: pa.Table | None) -> Iterator[pa.RecordBatch]:
        for where in ["TRUE"] if keys is None else self._conditions(keys):
            yield from self._read(self.target.table, self.own, self.schema, where)

    def identified(self, identity: list[Column]) -> Iterator[pa.RecordBatch]:
        """Every row, with the server's digest of those columns as one more."""
        writer, digest = self.writer, Column(name=IDENTITY, type=Sized("string"))
        table = writer.source(self.target.table)
        query = Query(f"SELECT t.*, {writer.digest(identity)} AS {IDENTITY} FROM {table} t")
        schema = self.schema.append(pa.field(IDENTITY, pa.string()))
        return self._read(query, {**self.own, IDENTITY: digest}, schema, "TRUE")

    def _read(
        self, relation: Relation, own: Mapping[str, Column], schema: pa.Schema, where: str
    ) -> Iterator[pa.RecordBatch]:
        with closing(self.writer.batches(relation, list(own.values()), where)) as batches:
            for batch in batches:
                found = dict(zip(own, batch.columns, strict=True))
                columns = (
                    restored(found.get(f.name, pa.nulls(len(batch))), f.type) for f in schema
                )
                yield batch_of(columns, schema)

    def _conditions(self, keys: pa.Table) -> Iterator[str]:
        """Each row meets at most one."""
        writer, names = self.writer, keys.column_names
        fields = pa.schema(map(self.schema.field, names))
        given = batch_of((column.combine_chunks() for column in keys.columns), fields)
        literals = (writer.literals(given[name], name).to_pylist() for name in names)
        by_nulls: dict[tuple[str, ...], list[str]] = {}
        for row in dict.fromkeys(zip(*literals, strict=True)):
            values = {name: value for name, value in zip(names, row, strict=True) if value}
            cast = (writer.converted(v, self.target, self.own[n]) for n, v in values.items())
            by_nulls.setdefault(tuple(values), []).append(f"({', '.join(cast)})")
        for present, rows in by_nulls.items():
            nulls = [f"{writer.quote(self.own[n].name)} IS NULL" for n in names if n not in present]
            columns = writer.names([self.own[name].name for name in present])
            for at in range(0, len(rows), _KEYS_AT_ONCE):
                among = f"({columns}) IN ({', '.join(rows[at : at + _KEYS_AT_ONCE])})"
                yield " AND ".join([among] * bool(present) + nulls)
