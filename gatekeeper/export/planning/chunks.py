"""Finds where to cut a relation into chunks, and says each chunk as a condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice

from gatekeeper.config.exports import Chunking, ChunkSettings
from gatekeeper.databases.conditions import (
    EVERY_ROW,
    Bound,
    Condition,
    Key,
    Not,
    Ranked,
    all_of,
    any_of,
)
from gatekeeper.databases.definitions import is_lifted
from gatekeeper.databases.session import Relation, Session
from gatekeeper.export.manifest import Plan, Watermark
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Int

MAX_CHUNKS = 20_000
"""Of one run. The manifest lists every part and is written again with each."""

_FEW_RANGES = 50
"""Reading this many ranges in vain is cheaper than counting the rows."""
_SPARSE = 4
"""Where ranges would be this many times emptier than asked for, a keyset is used."""


def chunk_condition(plan: Plan, chunk: int) -> Condition:
    """Every row that the plan reads meets the condition of exactly one chunk."""
    terms, ranked = [to_read(plan.start, plan.upto)], list(map(Ranked, plan.columns))
    if chunk < len(plan.cuts):
        below = Bound(plan.columns, "<", plan.cuts[chunk])
        terms.append(below if chunk else any_of(below, *map(Not, ranked)))
    if chunk:
        terms += [Bound(plan.columns, ">=", plan.cuts[chunk - 1]), *ranked]
    return all_of(*terms)


def far_and_near(plan: Plan, chunk: int) -> list[Condition]:
    """The chunk's rows. Apart, and last, come those that another run has read or will read."""
    where = chunk_condition(plan, chunk)
    if not (plan.upto and plan.recent):
        return [where]
    cursor = plan.upto.columns[:1]
    behind = Bound(cursor, "<=", plan.after.values[:1]) if plan.after else None
    close = all_of(_ranked(plan.upto), any_of(Bound(cursor, ">=", plan.recent), behind))
    near = any_of(close, strays(plan.upto))
    return [all_of(where, Not(near)), all_of(where, near)]


def between(start: Bound | None, upto: Watermark | None) -> Condition:
    """Rows whose cursor is NULL belong to the first run, which has no `start`."""
    within = Bound(upto.columns, "<=", upto.values) if upto else None
    if start:
        cursor = start.columns[0]
        return all_of(start, within, Ranked(cursor, start.values) if is_lifted(cursor) else None)
    return any_of(within, Not(_ranked(upto))) if within and upto else EVERY_ROW


def to_read(start: Bound | None, upto: Watermark | None) -> Condition:
    return any_of(between(start, upto), strays(upto) if start and upto else None)


def strays(mark: Watermark) -> Condition | None:
    """The documents whose cursor is missing, or of another type than the watermark.

    Nothing makes a writer set a field, and no watermark says which of these are new. So every run
    reads them all, and knows those that it has written as it does the rows near the watermark.
    """
    return Not(_ranked(mark)) if is_lifted(mark.columns[0]) else None


def _ranked(mark: Watermark) -> Ranked:
    return Ranked(mark.columns[0], mark.values)


@dataclass(frozen=True)
class Survey:
    """Asks about the keys of the rows that meet `where`, inside `Session.holding`."""

    session: Session
    relation: Relation
    where: Condition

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
        first, last = self._first(columns), self.session.last(self.relation, columns, self.where)
        if first is None or last is None:
            return iter(())
        try:
            least, greatest = int(first[0]), int(last[0])
        except ValueError:
            raise InputError(f"{columns[0].name!r} holds text; use `by: keyset`") from None
        if (ranges := (greatest - least) // size) > _FEW_RANGES:
            rows = self.session.count(self.relation, self.where)
            if ranges * size > _SPARSE * rows:
                return self._keyset(columns, size)
        return ((cut,) for cut in range(least + size, greatest + 1, size))

    def _keyset(self, columns: Sequence[Column], size: int) -> Iterator[Key]:
        cut = self._first(columns, skip=size)
        while cut is not None:
            yield cut
            cut = self._first(columns, Bound(columns, ">", cut), skip=size - 1)

    def _dates(self, columns: Sequence[Column], days: int) -> Iterator[Key]:
        """Each cut is at midnight, and the days that have no rows are passed over."""
        # Zero dates, infinities and dates before our era go with the first and last chunks.
        earliest, latest = ("0001-01-01",), ("9800-01-01",)

        def first_from(start: Key) -> Key | None:
            return self._first(columns, Bound(columns, ">=", start), Bound(columns, "<", latest))

        found = first_from(earliest)
        while found is not None:
            try:
                day = date.fromisoformat(str(found[0])[:10])
            except ValueError:
                raise InputError(f"{columns[0].name!r} holds a value that is no date") from None
            cut = ((day + timedelta(days)).isoformat(),)
            if (found := first_from(cut)) is not None:
                yield cut

    def _first(self, columns: Sequence[Column], *terms: Condition, skip: int = 0) -> Key | None:
        return self.session.first(self.relation, columns, all_of(self.where, *terms), skip=skip)
