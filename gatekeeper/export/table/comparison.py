"""Asks the source what a change did to the rows that were exported before it.

A catalog cannot say. `ADD COLUMN ... DEFAULT 0` and then `DROP DEFAULT` leave zeros and no default,
and `TYPE bigint USING price * 100` looks like any widening. The rows that have not been updated
since are still in the source, and show it. They are matched in a temporary file, in flat memory.

A recent row, which the run reads again anyway, is the weaker witness: it may have been updated with
no change of its cursor.
"""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import TypeVar

import pyarrow as pa

from gatekeeper.databases.conditions import Bound, Condition, Not, Ranked, any_of
from gatekeeper.export.digests import digests
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.evolution.joining import declared_default
from gatekeeper.export.growth import LengthTracker
from gatekeeper.export.manifest import Plan
from gatekeeper.export.objects import array_of, objects_of
from gatekeeper.export.planning.chunks import between
from gatekeeper.export.progress import OnProgress, Warned
from gatekeeper.export.sinks.sink import Sink
from gatekeeper.export.table.documents import DocumentGate
from gatekeeper.export.table.rows import AdmittedRows
from gatekeeper.model.errors import Held

_T = TypeVar("_T")
_Witnesses = Iterable[tuple[int, pa.RecordBatch]]
"""Each batch comes after a 1 if its rows are recent, and otherwise after a 0."""

_ALTERED = """
SELECT name FROM (
    SELECT name, recent, present, EXISTS (
        SELECT 1 FROM delivered WHERE name = s.name AND row = s.row AND value = s.value
    ) AS agrees
    FROM source s WHERE EXISTS (SELECT 1 FROM delivered WHERE name = s.name AND row = s.row)
)
GROUP BY name
HAVING max(NOT agrees AND NOT recent) OR (max(NOT agrees) AND NOT max(agrees AND present))
"""


@dataclass(frozen=True)
class Comparison:
    rows: AdmittedRows
    sink: Sink
    plan: Plan
    tell: OnProgress
    cleanup: ExitStack
    """Open for as long as the evolution is used."""
    documents: DocumentGate | None = None
    """For the values of added columns, if the evolution is to be committed."""
    lengths: LengthTracker = field(default_factory=LengthTracker)
    """Of the values that the added columns have in the earlier rows."""

    def altered(self, evolution: Evolution, doubtful: Collection[str]) -> list[str]:
        """The columns in which a value of the source is in no delivered version of its row."""
        names = [name for name in _lasting(evolution) if name in doubtful]
        identities = [self._identity(evolution, name, names) for name in names]

        def compared(source: _Witnesses) -> list[str]:
            delivered = zip(repeat(0), evolution.applied(self.sink.read()))
            with closing(_scratch()) as db:
                for side, batches in {"source": source, "delivered": delivered}.items():
                    db.execute(f"CREATE TABLE {side} (name, recent, row, value, present)")
                    for recent, batch in batches:
                        rows = {by: digests(batch, by) for by in set(identities)}
                        for at, (name, by) in enumerate(zip(names, identities, strict=True)):
                            values = digests(batch, [name]), batch[name].is_valid().to_pylist()
                            found = zip(repeat(at), repeat(recent), rows[by], *values)
                            db.executemany(f"INSERT INTO {side} VALUES (?, ?, ?, ?, ?)", found)
                db.execute("CREATE INDEX by_row ON delivered (name, row, value)")
                return [names[at] for (at,) in db.execute(_ALTERED)]

        return self._ask(evolution, chain(names, *identities), compared) if names else []

    def filled(self, evolution: Evolution) -> Evolution:
        """With the values that the added columns have in the earlier rows."""
        if not (evolution.before and evolution.added):
            return evolution
        samples = self._ask(evolution, evolution.added, _sampled)
        fills, varied = {}, []
        for name in evolution.added:
            settled, recent = samples[name, 0], samples[name, 1]
            fill = self._fill(evolution, name, settled or recent)
            if fill.is_valid:
                fills[name] = fill
            if any(value != fill for value in settled + recent):
                varied.append(name)
        evolution = replace(evolution, fills=fills)
        return self._with_lookup(evolution, varied) if varied else evolution

    def _fill(self, evolution: Evolution, name: str, sample: Sequence[pa.Scalar]) -> pa.Scalar:
        """For the rows that the source has since changed or deleted, and so cannot show."""
        if len(sample) > 1 and sample[0] == sample[1]:  # One row's may be random, and its own.
            return sample[0]
        read = self.rows.export.columns(self.rows.provenance.shape)
        column, field = next(c for c in read if c.name == name), evolution.after.field(name)
        if (default := declared_default(column, field)) is not None:
            return default
        if column.default is not None:
            rows = "earlier rows that the source has since changed or deleted"
            self.tell(Warned(f"{name} was added with no constant default, and is null in {rows}"))
        return pa.nulls(1, field.type)[0]

    def _with_lookup(self, evolution: Evolution, names: Sequence[str]) -> Evolution:
        identity, fields = self._identity(evolution), [evolution.after.field(n) for n in names]
        db = self.cleanup.enter_context(closing(_scratch()))

        def keyed(batch: pa.RecordBatch) -> Iterable[tuple[int, tuple[object, ...]]]:
            values = zip(*(objects_of(batch[f.name], f) for f in fields), strict=True)
            return zip(digests(batch, identity), values, strict=True)

        def store(source: _Witnesses) -> None:
            db.executescript("DROP TABLE IF EXISTS source; CREATE TABLE source (row, fields)")
            found = ((row, pickle.dumps(of)) for _, batch in source for row, of in keyed(batch))
            db.executemany("INSERT INTO source VALUES (?, ?)", found)
            db.execute("CREATE INDEX by_row ON source (row)")

        def lookup(batch: pa.RecordBatch) -> pa.RecordBatch:
            rows = []
            for row, own in keyed(batch):
                found = db.execute("SELECT fields FROM source WHERE row = ?", (row,)).fetchone()
                rows.append(pickle.loads(found[0]) if found else own)
            columns = [array_of([row[at] for row in rows], f) for at, f in enumerate(fields)]
            return pa.RecordBatch.from_arrays(columns, names)

        self._ask(evolution, [*identity, *names], store)
        alike = "SELECT 1 FROM source GROUP BY row HAVING min(fields) <> max(fields) LIMIT 1"
        if db.execute(alike).fetchall():
            export = self.rows.export
            raise Held(
                f"{export.table}: {', '.join(names)} was added with values that differ by row, "
                f"and the rows in {export.place} have no key to tell them apart by. "
                f"Run: {export.command('export', '--full-refresh')}"
            )
        return replace(evolution, lookup=lookup, identity=identity)

    def _ask(
        self, evolution: Evolution, names: Iterable[str], question: Callable[[_Witnesses], _T]
    ) -> _T:
        """Of these columns, in the source's rows up to the watermark."""
        schema = pa.schema(map(evolution.after.field, dict.fromkeys(names)))
        added = [name for name in evolution.added if name in schema.names]

        def read() -> Generator[tuple[int, pa.RecordBatch], None, None]:
            with closing(self.rows.read(schema, self._settled_and_recent())) as witnesses:
                for recent, batch in witnesses:
                    if self.documents:
                        self.documents.require(batch.select(added), read)
                    self.lengths.measure(batch.select(added))
                    yield recent, batch

        def ask() -> _T:
            with closing(read()) as witnesses:
                return question(witnesses)

        return self.rows.source.reconnecting(ask)

    def _settled_and_recent(self) -> list[Condition]:
        after, since = self.plan.after, self.plan.since
        if not (after and since):
            return [between(None, after)]
        settled = Bound(after.columns[:1], "<", since)
        unstamped = Not(Ranked(after.columns[0], since))
        return [any_of(settled, unstamped), between(self.plan.start, after)]

    def _identity(
        self, evolution: Evolution, judged: str = "", unsure: Collection[str] = ()
    ) -> tuple[str, ...]:
        """What tells one version of a row: its key and cursor.

        If it has no key, or one of those is the column being judged, the other columns must do.
        """
        export, others = self.rows.export, [n for n in _lasting(evolution) if n != judged]
        key = export.key(self.rows.provenance.shape)
        wanted = dict.fromkeys([*key, *filter(None, [export.settings.cursor])])
        if key and wanted.keys() <= set(others):
            return tuple(wanted)
        return tuple([name for name in others if name not in unsure] or others)


def _lasting(evolution: Evolution) -> list[str]:
    return [n for n in evolution.after.names if n not in (*evolution.added, *evolution.retired)]


def _sampled(witnesses: _Witnesses) -> defaultdict[tuple[str, int], list[pa.Scalar]]:
    """Two values of each column: different ones if it has any. Fewer if there are fewer rows."""
    samples: defaultdict[tuple[str, int], list[pa.Scalar]] = defaultdict(list)
    for recent, batch in witnesses:
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            sample = samples[name, recent]
            sample += list(values[: 2 - len(sample)])
            alike = sample and sample[0] == sample[-1]
            if alike and not values.equals(pa.repeat(sample[0], len(values))):
                sample[-1] = next((value for value in values if value != sample[0]), sample[0])
    return samples


def _scratch() -> sqlite3.Connection:
    """A file that is deleted when it is closed, or when the process dies."""
    return sqlite3.connect("", check_same_thread=False)
