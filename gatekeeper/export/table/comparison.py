"""Asks the source what a change did to the rows that were exported before it.

A catalog cannot say. `ADD COLUMN ... DEFAULT 0` and then `DROP DEFAULT` leave zeros and no default,
and `TYPE bigint USING price * 100` looks like any widening. The rows that have not been updated
since are still in the source, and show it. They are matched in a temporary file, in flat memory.
"""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TypeVar

import pyarrow as pa

from gatekeeper.databases.session import Session
from gatekeeper.export.digests import digests
from gatekeeper.export.evolution.evolution import Batches, Evolution
from gatekeeper.export.evolution.joining import declared_default
from gatekeeper.export.manifest import Bound, Plan
from gatekeeper.export.objects import array_of, objects_of
from gatekeeper.export.planning.chunks import between
from gatekeeper.export.progress import OnProgress, Warned
from gatekeeper.export.sinks.sink import Sink
from gatekeeper.export.table.rows import AdmittedRows, Condition
from gatekeeper.model.errors import Held

_T = TypeVar("_T")

_DIFFERS = """
SELECT 1 FROM source s
WHERE name = :name AND EXISTS (SELECT 1 FROM delivered WHERE name = :name AND row = s.row)
  AND NOT EXISTS (SELECT 1 FROM delivered WHERE name = :name AND row = s.row AND value = s.value)
LIMIT 1
"""


@dataclass(frozen=True)
class Comparison:
    rows: AdmittedRows
    sink: Sink
    plan: Plan
    tell: OnProgress
    cleanup: ExitStack
    """Open for as long as the evolution is used."""

    def altered(self, evolution: Evolution, doubtful: Collection[str]) -> list[str]:
        """The columns in which a value of the source is in no delivered version of its row."""
        names = [n for n in self._lasting(evolution) if n in doubtful]
        if not names:
            return []
        identity = self._identity(evolution, names)

        def compared(source: Batches) -> list[str]:
            with closing(_scratch()) as db:
                sides = {"source": source, "delivered": evolution.applied(self.sink.read())}
                for side, batches in sides.items():
                    db.execute(f"CREATE TABLE {side} (name, row, value)")
                    for batch in batches:
                        rows = digests(batch, identity)
                        for number, name in enumerate(names):
                            found = zip(repeat(number), rows, digests(batch, [name]))
                            db.executemany(f"INSERT INTO {side} VALUES (?, ?, ?)", found)
                db.execute("CREATE INDEX by_row ON delivered (name, row, value)")
                return [
                    n for at, n in enumerate(names) if db.execute(_DIFFERS, {"name": at}).fetchall()
                ]

        return self._ask(evolution, [*identity, *names], compared)

    def filled(self, evolution: Evolution) -> Evolution:
        """With the values that the added columns have in the earlier rows."""
        if not (evolution.before and evolution.added):
            return evolution
        samples = self._ask(evolution, evolution.added, _sampled)
        fills = {name: self._fill(evolution, name, samples[name]) for name in evolution.added}
        varied = [name for name, fill in fills.items() if any(v != fill for v in samples[name])]
        evolution = replace(evolution, fills={n: v for n, v in fills.items() if v.is_valid})
        return self._with_lookup(evolution, varied) if varied else evolution

    def _fill(self, evolution: Evolution, name: str, sample: Sequence[pa.Scalar]) -> pa.Scalar:
        """For the rows that the source has since changed or deleted, and so cannot show."""
        if len(sample) > 1 and sample[0] == sample[1]:  # One row's may be random, and its own.
            return sample[0]
        column, field = self.rows.provenance.shape.by_name[name], evolution.after.field(name)
        if (default := declared_default(column, field)) is not None:
            return default
        if column.default is not None:
            rows = "earlier rows that the source has since changed or deleted"
            self.tell(Warned(f"{name} was added with no constant default, and is null in {rows}"))
        return pa.nulls(1, field.type)[0]

    def _with_lookup(self, evolution: Evolution, names: Sequence[str]) -> Evolution:
        identity, fields = self._identity(evolution), [evolution.after.field(n) for n in names]
        db = self.cleanup.enter_context(closing(_scratch()))

        def store(source: Batches) -> None:
            db.executescript("DROP TABLE IF EXISTS source; CREATE TABLE source (row, fields)")
            for batch in source:
                values = zip(*(objects_of(batch[f.name], f) for f in fields), strict=True)
                found = zip(digests(batch, identity), map(pickle.dumps, values), strict=True)
                db.executemany("INSERT INTO source VALUES (?, ?)", found)
            db.execute("CREATE INDEX by_row ON source (row)")

        def lookup(batch: pa.RecordBatch) -> pa.RecordBatch:
            own = zip(*(objects_of(batch[f.name], f) for f in fields), strict=True)
            rows = []
            for row, values in zip(digests(batch, identity), own, strict=True):
                found = db.execute("SELECT fields FROM source WHERE row = ?", (row,)).fetchone()
                rows.append(pickle.loads(found[0]) if found else values)
            columns = [array_of([row[at] for row in rows], f) for at, f in enumerate(fields)]
            return pa.RecordBatch.from_arrays(columns, names)

        self._ask(evolution, [*identity, *names], store, self._exported)
        alike = "SELECT 1 FROM source GROUP BY row HAVING min(fields) <> max(fields) LIMIT 1"
        if db.execute(alike).fetchall():
            export = self.rows.export
            raise Held(
                f"{export.table}: {', '.join(names)} was added with values that differ by row, "
                f"and the rows in {export.place} have no key to tell them apart by. "
                f"Run: {export.command('export', '--full-refresh')}"
            )
        return replace(evolution, lookup=lookup, identity=tuple(identity))

    def _ask(
        self,
        evolution: Evolution,
        names: Sequence[str],
        question: Callable[[Batches], _T],
        *conditions: Condition,
    ) -> _T:
        """Of the rows that no run looks at again; if there are none, of all that were exported."""
        schema = pa.schema(map(evolution.after.field, names))

        def batches() -> Iterator[pa.RecordBatch]:
            for condition in conditions or (self._settled, self._exported):
                found = False
                for batch in self.rows.where(schema, condition):
                    found = found or len(batch) > 0
                    yield batch
                if found:
                    return

        return self.rows.source.reconnecting(lambda: question(batches()))

    def _exported(self, session: Session) -> str:
        return between(session, None, self.plan.after)

    def _settled(self, session: Session) -> str:
        """One that the next run reads again may have been updated with no change of its cursor."""
        if not (self.plan.after and self.plan.since):
            return self._exported(session)
        return between(session, Bound(self.plan.after.columns[:1], "<", self.plan.since), None)

    def _identity(self, evolution: Evolution, unsure: Collection[str] = ()) -> list[str]:
        """What tells one version of a row: its key and cursor, or else all that can be trusted."""
        export, trusted = self.rows.export, [n for n in self._lasting(evolution) if n not in unsure]
        key = export.key(self.rows.provenance.shape)
        wanted = dict.fromkeys([*key, *filter(None, [export.settings.cursor])])
        return list(wanted) if key and wanted.keys() <= set(trusted) else trusted

    @staticmethod
    def _lasting(evolution: Evolution) -> list[str]:
        return [n for n in evolution.after.names if n not in (*evolution.added, *evolution.retired)]


def _sampled(batches: Batches) -> dict[str, list[pa.Scalar]]:
    """Two values of each column: different ones if it has any. Fewer if there are fewer rows."""
    samples: defaultdict[str, list[pa.Scalar]] = defaultdict(list)
    for batch in filter(len, batches):
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            sample = samples[name]
            sample += list(values[: 2 - len(sample)])
            if sample[0] == sample[-1] and not values.equals(pa.repeat(sample[0], len(values))):
                sample[-1] = next(value for value in values if value != sample[0])
    return samples


def _scratch() -> sqlite3.Connection:
    """A file that is deleted when it is closed, or when the process dies."""
    return sqlite3.connect("", check_same_thread=False)
