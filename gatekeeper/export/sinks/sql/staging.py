"""Tables beside the target, in which rows wait for the commit.

Each batch is committed there by itself, so staging holds no transaction open. Each row bears its
part's number, and those of a part that was never finished or listed are passed over.
"""

import threading
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from secrets import token_hex
from typing import NamedTuple

import pyarrow as pa

from gatekeeper.databases.session import Table
from gatekeeper.databases.watchdog import in_background
from gatekeeper.databases.writer import Writer
from gatekeeper.export.manifest import PartFile
from gatekeeper.export.sinks.sql.ledger import PREFIX
from gatekeeper.export.sinks.sql.server import Server, ensure_table

PART, ROW = f"{PREFIX}_part", f"{PREFIX}_row"
"""Both begin with the chunk's number, so that they rise in the order of the rows."""


class Group(NamedTuple):
    """Parts of one staging table, in rising order."""

    table: Table
    parts: list[PartFile]

    @property
    def condition(self) -> str:
        return f"{PART} IN ({', '.join(str(_number(part)) for part in self.parts)})"


class Form(NamedTuple):
    """What a staging table is like. Its name follows from that."""

    types: dict[str, str]
    lasting: bool = False
    """It may become the target."""
    indexed: tuple[str, ...] = ()
    purpose: str = "rows"
    numbers: tuple[str, ...] = (ROW, PART)
    """The columns that it has beyond `types`."""

    @property
    def all_types(self) -> dict[str, str]:
        return self.types | dict.fromkeys(self.numbers, "bigint")


@dataclass
class Staging:
    """Of one target. Threads may share it."""

    target: Table
    at_once: int = 1
    """Batches of one part in flight. With two, one is encoded while the server stores the other."""
    _creating: threading.Lock = field(default_factory=threading.Lock)

    def table(self, form: Form) -> Table:
        return self._table(_hashed(form))

    def write(
        self,
        server: Server,
        form: Form,
        batches: Iterable[pa.RecordBatch],
        chunk: int = 0,
        fingerprint: str = "",
    ) -> PartFile:
        """Batches are written while the next is read. After an outage, it must be called anew."""
        name = f"part-{chunk:06}-{token_hex(4)}.sql"
        part = PartFile(
            file=name, rows=0, size=0, sha256=_hashed(form), fingerprint=fingerprint, chunk=chunk
        )

        def insert(batch: pa.RecordBatch) -> None:
            with server.writer() as writer:
                writer.insert(self.table(form), batch.select(list(form.all_types)), form.all_types)

        rows = size = 0
        writing: deque[Future[None]] = deque()
        try:
            for batch in filter(len, batches):
                if not rows:
                    server.run(partial(self._create, form))
                if len(writing) == self.at_once:
                    writing.popleft().result()
                numbered = _numbered(batch, _number(part), (chunk << 32) + rows)
                writing.append(in_background(partial(insert, numbered)))
                rows, size = rows + len(batch), size + batch.nbytes
            while writing:
                writing.popleft().result()
        except Exception:
            wait(writing)
            raise
        return part.but(rows=rows, size=size)

    def groups(self, parts: Sequence[PartFile]) -> Iterator[Group]:
        """As few as keep the parts' order."""
        group: list[PartFile] = []
        for part in (part for part in parts if part.rows):
            if group and (part.sha256 != group[-1].sha256 or part.chunk <= group[-1].chunk):
                yield Group(self._table(group[0].sha256), group)
                group = []
            group.append(part)
        if group:
            yield Group(self._table(group[0].sha256), group)

    def counts(self, writer: Writer, parts: Collection[PartFile]) -> "Counts":
        """Of the tables that these parts are in."""
        found: Counter[int] = Counter()
        for table in {self._table(part.sha256) for part in parts} & self._tables(writer):
            counting = f"SELECT {PART}, COUNT(*) FROM {writer.source(table)} GROUP BY {PART}"
            found.update({int(number): int(rows) for number, rows in writer.rows(counting)})
        return Counts(found)

    def sweep(self, writer: Writer, needed: Sequence[PartFile]) -> None:
        for table in self._tables(writer):
            parts = [part for part in needed if self._table(part.sha256) == table]
            if parts:
                kept = Group(table, parts).condition
                writer.change(f"DELETE FROM {writer.source(table)} WHERE NOT {kept}")
            else:
                writer.rows(f"DROP TABLE IF EXISTS {writer.source(table)}")

    def _create(self, form: Form, writer: Writer) -> None:
        table, keys = self.table(form), [form.numbers, form.indexed]
        creating = writer.creating_staging(table, form.all_types, keys, lasting=form.lasting)
        with self._creating:
            ensure_table(writer, table, creating)

    def _tables(self, writer: Writer) -> set[Table]:
        names = writer.tables_like(self.target.namespace, self._table("").name)
        return {Table(self.target.namespace, name) for name in names}

    def _table(self, suffix: str) -> Table:
        return Table(self.target.namespace, f"{PREFIX}_{_hashed(self.target.name)}_{suffix}")


class Counts(NamedTuple):
    by_part: Counter[int]

    def has(self, part: PartFile) -> bool:
        return self.by_part[_number(part)] == part.rows

    @property
    def rows(self) -> int:
        return self.by_part.total()


def _number(part: PartFile) -> int:
    return part.chunk << 32 | int(part.file.rpartition("-")[2].partition(".")[0], 16)


def _numbered(batch: pa.RecordBatch, part: int, first_row: int) -> pa.RecordBatch:
    parts = pa.repeat(pa.arange(part, part + 1)[0], len(batch))
    rows = pa.arange(first_row, first_row + len(batch))
    return batch.append_column(PART, parts).append_column(ROW, rows)


def _hashed(facts: object) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:12]
