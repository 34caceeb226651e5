"""Whether a table can take a load's rows unaltered, and the statements after which it could."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.databases.alterations import Alterations, converts, roomier
from gatekeeper.databases.definitions import is_text
from gatekeeper.databases.target import holds, is_free_text
from gatekeeper.databases.writer import Incoming, Obstacle, Target, Unique, Writer
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.sink import Load
from gatekeeper.export.sinks.sql.checks import PADDED
from gatekeeper.export.sinks.sql.layout import Layout
from gatekeeper.export.sinks.sql.renames import Columns, displaced, free_name, pending, renaming
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import Held
from gatekeeper.model.types import UNKNOWN, Choice, Decimal, Int, Plain, Sized, Temporal

OURS = "Written by gatekeeper export, which adds columns to it."
"""The comment of a table that an export made. Any other table's columns are its owner's affair."""

_ROUNDING = re.compile(r"(float|double)\(.*|interval[ (].*")
_OFFSET = {"__partition", "__offset"}


class Unfit(Held):
    def __init__(self, export: Definition, obstacles: Sequence[Obstacle]) -> None:
        self.statements = [line for obstacle in obstacles for line in obstacle.statements]
        reasons = "; ".join(obstacle.reason for obstacle in obstacles if obstacle.reason)
        lines = [f"{export.place} cannot take the rows of {export.table}: {reasons}"]
        if self.statements:
            lines += ["To mend it, run there:", *self.statements]
        super().__init__("\n".join(lines))


@dataclass(frozen=True)
class Fit:
    export: Definition
    writer: Writer
    target: Target
    load: Load
    layout: Layout
    recorded: Columns
    """At the last commit."""

    def obstacles(self) -> Iterator[Obstacle]:
        """In the order in which they must be mended. Until the renames, names are the old ones."""
        yield from self.target.obstacles
        if self.layout.appends:
            yield from self._keys_in_the_way()
        for column in self.layout.columns:
            if own := self.own.get(column.name):
                yield from self._column(column, own)
        yield from self._unwritten()
        columns = self.target.described.shape.by_name
        for old, new in self._asides.items():
            reason = f"{old} is {columns[old].native}, which is not the rows' kind of type"
            yield Obstacle(reason, [self._alter.renaming(old, new)])
        if self._renames:
            yield renaming(self._alter, self._renames, columns)
        for name in self.layout.names:
            if name not in self.own and name not in self.gained:
                yield Obstacle(self._lack(name), [self.adding(name)])
        yield from self._missing_key()

    def notices(self) -> Iterator[str]:
        """Of the columns that were dropped and added again, and so have lost their values."""
        writer, moved = self.writer, displaced(self.recorded, Columns.of(self.target.described))
        for name, own in self.own.items():
            if own.name in moved and name not in self._added:
                valued = f"{self._alter.name} WHERE {writer.quote(own.name)} IS NOT NULL"
                if not writer.rows(f"SELECT 1 FROM {valued} LIMIT 1"):
                    what = f"{own.name} was altered in {self.export.place}"
                    yield f"{what}, and is null in all earlier rows; {self._refilling}"

    @cached_property
    def own(self) -> dict[str, Column]:
        """The table's columns, under the names that they have in the rows."""
        return {name: own for name, own in self._named.items() if own.name not in self._asides}

    @cached_property
    def gained(self) -> list[str]:
        """The columns that the commit adds by itself. A merge's key must be there before it."""
        key = self.layout.key if self.load.write is Write.MERGE else ()
        lacking = (name for name in self.layout.names if name not in (*self.own, *key))
        ours = self.target.comment == OURS
        return [name for name in lacking if ours and name in self._added]

    @cached_property
    def match(self) -> tuple[str, ...]:
        """The columns by which a row takes the place of the one that is there, if it does."""
        uniques = [names for unique in self.target.uniques if (names := self._written(unique))]
        # A merge does not lean on a unique key, and a partitioned table may be unable to have one.
        excused = self.target.partitioned and self.load.write is Write.MERGE
        if excused or set(self.layout.key) in map(set, uniques):
            return self.layout.key
        return uniques[0] if uniques and self.target.referenced and not self.layout.merges else ()

    @property
    def replaces_in_place(self) -> bool:
        """To delete a row and insert it again would fail for, or delete, those that refer to it."""
        referred = self.target.referenced or not self.writer.sees_references
        return self.load.write is Write.REPLACE and referred and bool(self.match)

    def adding(self, name: str) -> str:
        of = self._made[name]
        named = self.writer.collation and is_text(self.writer.definitions.canonical(of))
        return self._alter.adding(name, f"{of} COLLATE {self.writer.collation}" if named else of)

    def refusal(self, index: str) -> Obstacle | None:
        """For a unique key that has refused a row. None if the rows themselves are at fault."""
        for unique in (unique for unique in self.target.uniques if unique.name == index):
            columns = self.target.described.shape.by_name
            folding = [columns[name] for name in unique.columns if name in self.target.folding]
            keyed = self.layout.key and set(self._written(unique)) >= set(self.layout.key)
            if folding and keyed and not self.layout.appends:
                mends = (self.writer.collating(self.target, own, None) for own in folding)
                reason = f"its key {index} takes two different strings for one"
                return Obstacle(reason, [line for lines in mends for line in lines])
            if self.layout.appends or not keyed:
                return Obstacle(f"two rows are alike in its unique key {index}", [unique.dropping])
        return None

    @cached_property
    def _renames(self) -> Mapping[str, str]:
        """A replace follows none if a column also changed its kind: no value is at stake."""
        described, load = self.target.described, self.load
        renames = pending(
            load.evolution.renames, self.recorded, Columns.of(described), load.schema.names
        )
        made, sql = self.writer.declared(self.layout.only(self._added), ()), self.writer.definitions
        alike = all(
            converts(described.shape.by_name[old].type, sql.canonical(made[new]))
            for old, new in renames.items()
            if new in made
        )
        return renames if alike else {}

    @cached_property
    def _named(self) -> dict[str, Column]:
        fold = self.writer.definitions.folded
        columns = {
            fold(self._renames.get(column.name, column.name)): column
            for column in self.target.described.shape.columns
        }
        return {n: columns[fold(n)] for n in self.load.schema.names if fold(n) in columns}

    @cached_property
    def _asides(self) -> dict[str, str]:
        """New names for the columns that have none of our rows, and whose type is of another kind.

        To cast such a one would fail, or make its 1767225600 into some date.
        """
        sql, taken = self.writer.definitions, self.target.described.shape.by_name
        return {
            own.name: free_name(own.name, taken)
            for column in self.layout.only(self._added)
            if (own := self._named.get(column.name))
            and not self._takes(own, column)
            and not converts(own.type, sql.canonical(self._advised(own, column)))
        }

    @cached_property
    def _added(self) -> Collection[str]:
        return self.load.evolution.added

    @cached_property
    def _made(self) -> dict[str, str]:
        """As a new table would have them, with the keys that this one has or needs."""
        indexed = {name for unique in self.target.uniques for name in unique.columns}
        keyed = {name for name, own in self._named.items() if own.name in indexed}
        keyed.update(self.layout.key if self.layout.merges else ())
        return self.writer.declared(self.layout.columns, sorted(keyed))

    @property
    def _alter(self) -> Alterations:
        return Alterations(self.writer, self.target.table)

    @property
    def _refilling(self) -> str:
        repairs = self.layout.merges and not self.export.settings.topic
        way = ("verify", "--source", "--repair") if repairs else ("export", "--full-refresh")
        return f"`{self.export.command(*way)}` fills it"

    def _lack(self, name: str) -> str:
        if name in self._named:  # It is being set aside, for a reason that is given there.
            return ""
        if name in self._added:
            return f"it lacks {name}"
        return f"it has lost {name}, with its values (once it is back, {self._refilling})"

    def _written(self, unique: Unique) -> tuple[str, ...]:
        """Its columns under the rows' names. Empty unless all of them are written."""
        names = {own.name: name for name, own in self.own.items() if name in self.layout.names}
        whole = set(unique.columns) <= names.keys()
        return tuple(names[column] for column in unique.columns) if whole else ()

    def _column(self, column: Incoming, own: Column) -> Iterator[Obstacle]:
        target, reasons, to = self.target, [], None
        if own.name in target.generated:
            yield Obstacle(f"{own.name} is generated", target.generated[own.name])
        merged = self.load.write is Write.MERGE
        needs_index = merged and column.name in self.layout.key and not self.match
        if not self._takes(own, column):
            reasons.append(f"{own.name} is {own.native}, which cannot hold every {column.type}")
            to = self._advised(own, column)
        elif needs_index and not self.writer.is_indexable(own):
            reasons.append(f"{own.name} is {own.native}, which no key may be")
            to = self._advised(own, column)
        in_key = column.name in self.layout.key
        if relax := bool(column.nullable and not own.nullable and not in_key):
            reasons.append(f"{own.name} is NOT NULL, and may be null in the rows")
        if reasons:
            mends = self._alter.altering(target.described, own, to, relax=relax)
            yield Obstacle("; ".join(reasons), mends)
        if reason := self._text_fault(column, own):
            relaxed = own.but(nullable=own.nullable or relax)
            if is_text(self.writer.definitions.canonical(to) if to else own.type):
                yield Obstacle(reason, self.writer.collating(target, relaxed, to))

    def _takes(self, own: Column, column: Incoming) -> bool:
        sql, native = self.writer.definitions, own.native or ""
        if native == column.native and own.type == column.type:
            return True
        if _ROUNDING.fullmatch(native) or (PADDED.match(native) and not _fills(own, column)):
            return False
        forms = [*self.writer.forms(column), sql.canonical(self._made[column.name])]
        if column.arrow == pa.string():
            forms.append(Sized("string"))
        if column.name in self.layout.key and column.type in (Sized("string"), Sized("bytes")):
            forms.append(sql.canonical(sql.key_type(column.type)))
        return any(holds(own.type, form, lambda of: of) for form in forms)

    def _advised(self, own: Column, column: Incoming) -> str:
        """With room for what it has stored, too."""
        sql, made = self.writer.definitions, self._made[column.name]
        has, wanted = own.type, sql.canonical(made)
        match has, wanted:
            case Sized("string", int(length)), Sized("string", int(needed)) if length > needed:
                return sql.sql_type(has) if self.writer.is_indexable(own) else made
            case Temporal("timestamp", _, True), _ if converts(has, column.type):
                return sql.sql_type(column.type)  # A new table in MySQL would have no zone.
            case Int(), Decimal():
                has = Decimal(len(str(has.bounds[1])), 0)
            case Decimal(), Int():
                wanted = Decimal(len(str(wanted.bounds[1])), 0)
        roomy = roomier(has, wanted, self.writer.most_digits)
        return made if roomy == sql.canonical(made) else sql.sql_type(roomy)

    def _text_fault(self, column: Incoming, own: Column) -> str | None:
        """Where the source may fold keys likewise, only a key that is refused holds the export."""
        if not is_free_text(column.type) or isinstance(own.type, Choice):
            return None
        if charset := self.target.charsets.get(own.name):
            return f"{own.name} is in {charset}, which lacks most characters"
        collation = self.target.folding.get(own.name, "")
        by_name = bool(self.writer.collation)
        folds = collation.endswith("_ci") and not self.layout.alike if by_name else bool(collation)
        unique = self.layout.merges or any(own.name in u.columns for u in self.target.uniques)
        if folds and unique and column.name in self.layout.key and not self.layout.appends:
            return f"{own.name} is compared by {collation}, which would take two keys for one"
        return None

    def _unwritten(self) -> Iterator[Obstacle]:
        described = self.target.described
        for own in self._wanting:
            mends = self._alter.altering(described, own, None, relax=True)
            if self._loses_key and own == self._loses_key[0]:
                mends.insert(0, self._alter.rekeying(described, ()))
            yield Obstacle(f"it requires {own.name}, which the rows lack", mends)

    @cached_property
    def _wanting(self) -> list[Column]:
        """The columns that are not written, and need a value."""
        described = self.target.described
        written = {self.own[name].name for name in self.layout.names if name in self.own}
        return [
            own
            for own in described.shape.columns
            if not (own.nullable or own.default is not None)
            and own.name not in (*written, *described.filled)
        ]

    @property
    def _loses_key(self) -> list[Column]:
        return [own for own in self._wanting if own.name in (self.target.described.shape.key or ())]

    def _keys_in_the_way(self) -> Iterator[Obstacle]:
        """A key may stay if it tells the versions of a row apart, or if there is only ever one."""
        settings, key = self.export.settings, set(self.layout.key)
        again = settings.lookback or settings.refresh == "append"
        if key == {settings.cursor} and not again:
            return
        versions = [_OFFSET] if settings.topic else [key | {settings.cursor}] * bool(key)
        for unique in self.target.uniques:
            names = set(self._written(unique))
            if names and not any(names >= version for version in versions):
                reason = f"an append may repeat the values of its unique key {unique.name}"
                yield Obstacle(f"{reason} (`write: merge` would not)", [unique.dropping])

    def _missing_key(self) -> Iterator[Obstacle]:
        """A replace needs one only for rows that others refer to, which it may not delete."""
        key, write = self.layout.key, self.load.write
        needed = write is Write.MERGE or (write is Write.REPLACE and self.target.referenced)
        if self.match or not needed:
            return
        if key:
            mend = f"ALTER TABLE {self._alter.name} ADD UNIQUE ({self.writer.names(key)});"
            yield Obstacle(f"it has no unique key on ({', '.join(key)})", [mend])
        else:
            yield Obstacle("other tables refer to its rows, and the source has no key", [])


def _fills(own: Column, column: Incoming) -> bool:
    """Whether its values may all have the fixed length of the column, and so need no padding."""
    length = own.type.length if isinstance(own.type, Sized) else None
    given = column.type.length if isinstance(column.type, Sized) else None
    exact = given in (length, UNKNOWN) and not column.native
    return exact or (column.type, length) == (Plain("uuid"), 36)
