"""Finds where to cut a relation into chunks, and says each chunk as a SQL condition."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice

from gatekeeper.config.exports import Chunking, ChunkSettings
from gatekeeper.databases.session import Relation, Session
from gatekeeper.export.manifest import Bound, Key, Plan, Watermark
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Int, Sized

MAX_CHUNKS = 20_000
"""Of one run. The manifest lists every part and is written again with each."""

_FEW_RANGES = 50
"""Reading this many ranges in vain is cheaper than counting the rows."""
_SPARSE = 4
"""Where ranges would be this many times emptier than asked for, a keyset is used."""


def chunk_condition(session: Session, plan: Plan, chunk: int) -> str:
    """Every row between the plan's watermarks meets the condition of exactly one chunk."""
    terms = [between(session, plan.start, plan.upto)]
    if plan.cuts:
        present = _all_present(session, plan.columns)
        if chunk < len(plan.cuts):
            below = _compare(session, plan.columns, "<", plan.cuts[chunk])
            nulls = " OR ".join(f"{session.quote(c.name)} IS NULL" for c in plan.columns)
            terms.append(below if chunk else f"({below} OR {nulls})")
        if chunk:
            terms += [_compare(session, plan.columns, ">=", plan.cuts[chunk - 1]), present]
    return " AND ".join(terms)


def between(session: Session, start: Bound | None, upto: Watermark | None) -> str:
    """Rows whose cursor is NULL belong to the first run, which has no `start`."""
    terms = []
    if start:
        terms.append(_compare(session, *start))
    if upto:
        within = _compare(session, upto.columns, "<=", upto.values)
        cursor = session.quote(upto.columns[0].name)
        terms.append(within if start else f"({within} OR {cursor} IS NULL)")
    return " AND ".join(terms) or "1 = 1"


def near_a_watermark(session: Session, plan: Plan) -> str | None:
    """Of the plan's rows, those that an earlier run may have read, or a later one will again."""
    if not (plan.upto and plan.recent):
        return None
    cursor = plan.upto.columns[:1]
    near = [_compare(session, cursor, ">=", plan.recent)]
    if plan.after:
        near.append(_compare(session, cursor, "<=", plan.after.values[:1]))
    return f"({_all_present(session, cursor)} AND ({' OR '.join(near)}))"


def _compare(session: Session, columns: Sequence[Column], operator: str, key: Key) -> str:
    """In dictionary order. Spelled out, as MySQL uses no index for a comparison of tuples."""
    name, value = session.sortable(columns[0]), session.literal(key[0], columns[0].type)
    if len(columns) == 1:
        return f"{name} {operator} {value}"
    rest = _compare(session, columns[1:], operator, key[1:])
    return f"({name} {operator[0]}= {value} AND ({name} {operator[0]} {value} OR {rest}))"


def _all_present(session: Session, columns: Sequence[Column]) -> str:
    return " AND ".join(f"{session.quote(column.name)} IS NOT NULL" for column in columns)


@dataclass(frozen=True)
class Survey:
    """Asks about the keys of the rows that meet `where`, inside `Session.holding`."""

    session: Session
    relation: Relation
    where: str

    def has_rows(self) -> bool:
        return bool(self.session.rows(f"SELECT 1 {self._from} LIMIT 1"))

    def last(self, columns: Sequence[Column]) -> Key | None:
        return self._key(columns, descending=True)

    def cuts(self, columns: Sequence[Column], settings: ChunkSettings) -> tuple[Key, ...]:
        by = settings.by or (Chunking.DATE if settings.days else None)
        integer = len(columns) == 1 and isinstance(columns[0].type, Int)
        if by is Chunking.RANGE and not integer:
            raise InputError("chunks by range need one integer column; use `by: keyset`")
        if by is Chunking.DATE:
            found = self._dates(columns[:1], settings.days or 1)
        elif integer and by is not Chunking.KEYSET:
            found = self._ranges(columns, settings.size)
        else:
            found = self._keyset(columns, settings.size)
        cuts = tuple(islice(found, MAX_CHUNKS))
        if len(cuts) == MAX_CHUNKS:
            raise InputError(f"that makes over {MAX_CHUNKS} chunks; raise `size` or `days`")
        return cuts

    def _ranges(self, columns: Sequence[Column], size: int) -> Iterator[Key]:
        first, last = self._key(columns), self.last(columns)
        if first is None or last is None:
            return iter(())
        try:
            least, greatest = int(first[0]), int(last[0])
        except ValueError:
            raise InputError(f"{columns[0].name!r} holds text; use `by: keyset`") from None
        if (ranges := (greatest - least) // size) > _FEW_RANGES:
            ((rows,),) = self.session.rows(f"SELECT count(*) {self._from}")
            if ranges * size > _SPARSE * int(rows):
                return self._keyset(columns, size)
        return ((cut,) for cut in range(least + size, greatest + 1, size))

    def _keyset(self, columns: Sequence[Column], size: int) -> Iterator[Key]:
        cut = self._key(columns, skip=size)
        while cut is not None:
            yield cut
            cut = self._key(columns, _compare(self.session, columns, ">", cut), skip=size - 1)

    def _dates(self, columns: Sequence[Column], days: int) -> Iterator[Key]:
        """Each cut is at midnight, and the days that have no rows are passed over."""
        # Zero dates, infinities and dates before our era go with the first and last chunks.
        earliest, latest = ("0001-01-01",), ("9800-01-01",)

        def first_from(start: Key) -> Key | None:
            bounds = ((">=", start), ("<", latest))
            terms = (_compare(self.session, columns, sign, key) for sign, key in bounds)
            return self._key(columns, " AND ".join(terms))

        found = first_from(earliest)
        while found is not None:
            try:
                day = date.fromisoformat(str(found[0])[:10])
            except ValueError:
                raise InputError(f"{columns[0].name!r} holds a value that is no date") from None
            cut = ((day + timedelta(days)).isoformat(),)
            if (found := first_from(cut)) is not None:
                yield cut

    def _key(
        self,
        columns: Sequence[Column],
        condition: str = "1 = 1",
        *,
        skip: int = 0,
        descending: bool = False,
    ) -> Key | None:
        session = self.session
        keys = ", ".join(f"{session.key(c)} AS gatekeeper_key_{n}" for n, c in enumerate(columns))
        order = ", ".join(session.sortable(c) + " DESC" * descending for c in columns)
        found = session.rows(
            f"SELECT {keys} {self._from} AND {_all_present(session, columns)} AND {condition}"
            f" ORDER BY {order} LIMIT 1 OFFSET {skip}"
        )
        return tuple(map(_storable, found[0], columns)) if found else None

    @property
    def _from(self) -> str:
        return f"FROM {self.session.source(self.relation)} WHERE {self.where}"


def _storable(value: int | float | str | bytes, column: Column) -> int | float | str:
    if isinstance(value, float) and math.isinf(value):
        raise InputError(f"rows cannot be ordered by {column.name!r}, which holds an infinity")
    if not isinstance(value, bytes):
        return value
    if isinstance(column.type, Sized) and column.type.kind == "bytes":
        return value.hex()
    raise InputError(f"rows cannot be ordered by {column.name!r}, which is {column.type}")
