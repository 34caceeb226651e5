"""What became of a table's columns between the eras of two of its rows.

Rows lag the verdict, so its present columns say little of them. And there is no source to ask:
what the statements did not tell is not known.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from gatekeeper.cdc.debezium.encoding import spellings
from gatekeeper.cdc.record import Row
from gatekeeper.export.evolution.changes import REWRITTEN
from gatekeeper.export.manifest import Mark
from gatekeeper.model.admission import look_alikes
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.eras import possible
from gatekeeper.model.findings import Rule
from gatekeeper.model.positions import Position
from gatekeeper.model.types import Decimal, Float, List, Temporal, Type
from gatekeeper.model.verdicts import HistoryEntry, Stretch, Verdict
from gatekeeper.policy.fit import fits
from gatekeeper.verdicts.store import VerdictStore

_T = TypeVar("_T")

_ROUNDED = "was narrowed, which has rounded its values in the source"
_COMPUTES = re.compile(r"\b(DROP|SET)\s+DEFAULT\b|\bAS\s*\(", re.IGNORECASE)
"""A statement with this may give a new column other values than the default that it leaves."""


class Added(NamedTuple):
    column: Column
    """As it first was."""
    stated: bool = False
    computed: bool = False
    mysql: str | None = None
    """If the source is MySQL or MariaDB, the text of the statement, as far as that is known."""


@dataclass
class Crossing:
    """Columns go by the names that the later rows give them."""

    renames: dict[str, str] = field(default_factory=dict)
    rewritten: dict[str, str] = field(default_factory=dict)
    """Each with why."""
    rounded: dict[str, str] = field(default_factory=dict)
    added: dict[str, Added] = field(default_factory=dict)
    loses_rows: bool = False
    """A statement removed rows, of which no event tells."""
    stated: bool = False
    """Statements tell of all of it."""


class History:
    """As one verdict tells it. An era's index means nothing to another verdict."""

    def __init__(self, verdict: Verdict | None, store: VerdictStore) -> None:
        self.verdict, self._store = verdict, store
        self._eras = verdict.stretches if verdict else ()
        self._alike: dict[object, list[int]] = {}

    @property
    def present(self) -> int:
        return max(len(self._eras) - 1, 0)

    def era_of(self, row: Row) -> int:
        """The latest that a row may lie in, so that no change is passed unseen."""
        likeness = row.shape and row.shape.fingerprint, row.excerpt, row.record_key
        if (alike := self._alike.get(likeness)) is None:
            shown = look_alikes(row.claim(), self.verdict) if self.verdict else []
            alike = self._alike[likeness] = shown or [0]
        return self._places(row.position, alike)[-1]

    def completed(self, shape: ColumnSet, era: int, written: Mapping[str, Column]) -> ColumnSet:
        """A row's shape, with any columns that it leaves out. A merge must keep their values.

        A column that no row of this era has carried is taken as it was `written`, if it was.
        """
        if self.verdict is None or self._eras[era].may_show(shape.fingerprint):
            return shape
        whole = self.verdict.completed(shape, self._eras[era])
        if not any(column.type for column in shape.columns):
            return whole
        for stretch in self._eras[: era + 1]:
            written = {**written, **_renamed(written, stretch.renames)}
        columns = (
            written[c.name].but(name=c.name) if c.type is None and c.name in written else c
            for c in whole.columns
        )
        return whole.but(columns=[c for c in columns if c.type or c.name in shape.by_name])

    def defaulted(self, names: Collection[str]) -> list[str]:
        """Those of these columns that now have a default."""
        columns = (self.verdict and self.verdict.columns) or ()
        return [c.name for c in columns if c.name in names and c.default is not None]

    def mark(self, position: Position, fingerprint: str, era: int) -> Mark:
        starts = self._eras[era].starts if self._eras else ()
        return Mark(position=position, fingerprint=fingerprint, era=starts[0] if starts else None)

    def find(self, mark: Mark) -> int:
        known = (index for index, era in enumerate(self._eras) if mark.era in era.starts)
        if (index := next(known, None)) is not None:
            return index
        alike = [index for index, era in enumerate(self._eras) if era.may_show(mark.fingerprint)]
        return self._places(mark.position, alike or [0])[0]

    def types(self, era: int, names: Collection[str]) -> dict[str, Type]:
        """The declared types of those of these columns that have one."""
        return _respelled(self._types[era], names)

    def key(self, era: int, names: Collection[str]) -> tuple[str, ...]:
        """The declared one, if it is known and among these columns."""
        earlier = (later.outgoing_key for later in self._eras[era:] if later.outgoing_key)
        key = next(earlier, self.verdict and self.verdict.key) or ()
        found = tuple(_respelled(dict.fromkeys(key), names))
        return found if len(found) == len(key) else ()

    def crossing(self, then: ColumnSet, start: int, now: ColumnSet, end: int) -> Crossing:
        """It blocks to read the table's history, if the eras differ."""
        became = {name: name for name in then.by_name}
        found = Crossing()
        for index in range(start + 1, end + 1):
            renames = self._eras[index].renames
            spelled = _respelled(renames, became.values())
            taken = set(renames.values()) - renames.keys()
            became = {old: spelled.get(n, n) for old, n in became.items() if n not in taken}
            found = Crossing(
                rewritten=_renamed(found.rewritten, renames) | self._rewritten(index),
                rounded=_renamed(found.rounded, renames)
                | _rounded(_renamed(self._types[index - 1], renames), self._types[index]),
                added=_renamed(found.added, renames) | self._added(index),
            )
        names = {n: old for old, name in became.items() for n in _respelled({name: 0}, now.by_name)}
        was = {new: then.by_name[old].type for new, old in names.items()}
        unseen = {c.name: Added(c) for c in now.columns if c.name not in names}
        return Crossing(
            {old: new for new, old in names.items() if old != new},
            _respelled(found.rewritten, now.by_name),
            _rounded(was, {c.name: c.type for c in now.columns})
            | _respelled(found.rounded, now.by_name),
            unseen | _respelled(found.added, now.by_name),
            loses_rows=any(map(self._loses_rows, range(start + 1, end + 1))),
            stated=start < end and all(era.stated for era in self._eras[start + 1 : end + 1]),
        )

    def _places(self, position: Position | None, alike: list[int]) -> list[int]:
        if len(alike) == 1 or position is None or self.verdict is None:
            return alike
        at = position.in_its_life(self.verdict.restarts)
        return [index for index in possible(at, self._eras) if index in alike] or alike

    @cached_property
    def _types(self) -> list[dict[str, Type]]:
        columns = (self.verdict and self.verdict.columns) or ()
        types = [{column.name: column.type for column in columns if column.native and column.type}]
        for era, following in zip(self._eras[-2::-1], self._eras[::-1], strict=False):
            kept = {n: of for n, of in types[-1].items() if n not in following.renames.values()}
            # Two columns of one type that trade names are not among the outgoing.
            traded = {old: types[-1].get(new) for old, new in following.renames.items()}
            types.append({n: of for n, of in (kept | traded | era.outgoing).items() if of})
        return types[::-1]

    @cached_property
    def _entries(self) -> dict[int, list[HistoryEntry]]:
        """The revisions that were published in each era."""
        entries = defaultdict(list)
        for entry in self._store.history(self.verdict.table) if self.verdict else ():
            named = [n for n, era in enumerate(self._eras) if era.name == entry.fingerprint]
            begun = [n for n, era in enumerate(self._eras) if _begins(entry.position, era)]
            for index in ([n for n in begun if n in named] or begun or named)[:1]:
                entries[index].append(entry)
        return entries

    def _rewritten(self, era: int) -> dict[str, str]:
        """Only a finding tells of a statement that could not be read. It lasts until answered."""
        renames, earlier = self._eras[era].renames, range(era)
        known = {name for n in earlier for name in self._eras[n].rewritten}
        known |= {name for entry in self._entries[era - 1] for name in _rewrites(entry)}
        found = {name for entry in self._entries[era] for name in _rewrites(entry)}
        unread = found - {renames.get(name, name) for name in known}
        return dict.fromkeys((*self._eras[era].rewritten, *unread), REWRITTEN)

    def _loses_rows(self, era: int) -> bool:
        dropped = self._eras[era].fingerprints == ()
        stated = (entry for entry in self._entries[era] if entry.ddl)
        return dropped or any(f.rule is Rule.ROWS_REMOVED for e in stated for f in e.findings)

    def _added(self, era: int) -> dict[str, Added]:
        told = [*self._entries[era], *[self.verdict] * (era == self.present)]
        ddl = ";\n".join(dict.fromkeys(verdict.ddl for verdict in told if verdict and verdict.ddl))
        stretch, computed = self._eras[era], bool(_COMPUTES.search(ddl))
        mysql = ddl if any(start.log == "binlog" for start in stretch.starts) else None
        return {
            c.name: Added(c, stretch.stated and c.native is not None, computed, mysql)
            for c in stretch.added
        }


def _begins(position: Position | None, era: Stretch) -> bool:
    return bool(position) and any(position and position.compare(s) == 0 for s in era.starts)


def _rewrites(entry: HistoryEntry) -> set[str]:
    findings = *entry.findings, *entry.approved
    return {f.column for f in findings if f.rule is Rule.VALUES_REWRITTEN and f.column}


def _rounded(was: Mapping[str, Type | None], now: Mapping[str, Type | None]) -> dict[str, str]:
    return {name: _ROUNDED for name, of in was.items() if _rounds(of, now.get(name))}


def _rounds(was: Type | None, now: Type | None) -> bool:
    """Other narrowings fail, if a value does not fit."""
    match was, now:
        case List(element), List(other):
            return _rounds(element, other)
        case Decimal(_, scale), Decimal(_, int(fewer)):
            return scale is None or (isinstance(scale, int) and fewer < scale)
        case (Float() as one, Float() as another) | (Temporal() as one, Temporal() as another):
            return not fits(one, another)
        case (Decimal() | Float()) as one, another if another and another != one:
            return not isinstance(another, Decimal) and not fits(one, another)
    return False


def _renamed(facts: Mapping[str, _T], renames: Mapping[str, str]) -> dict[str, _T]:
    kept = {n: fact for n, fact in facts.items() if n not in (*renames, *renames.values())}
    return kept | {new: facts[old] for old, new in renames.items() if old in facts}


def _respelled(facts: Mapping[str, _T], names: Collection[str]) -> dict[str, _T]:
    """By declared name, to the names of rows, which a converter may have adjusted."""
    found = {
        name if name in names else next((s for s in spellings(name) if s in names), None): fact
        for name, fact in facts.items()
    }
    return {name: fact for name, fact in found.items() if name is not None}
