"""Whether two routes show the same columns, when each has its own encoding and blind spots."""

from collections.abc import Collection
from dataclasses import dataclass

from gatekeeper.cdc.debezium.encoding import (
    carries,
    may_be_converted,
    may_be_left_out,
    respells_members,
    spellings,
)
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.facets import agree
from gatekeeper.model.types import Choice, List, Sized


@dataclass(frozen=True)
class Comparison:
    """What one route shows now, beside what is known through another."""

    known: ColumnSet
    seen: ColumnSet
    anchor: tuple[ColumnSet, ColumnSet] | None = None
    """The same two when they last described one era. What neither has changed since still agrees,
    whatever its encoding, and so does a column that the route has always left out."""
    lesser: bool = True
    """Whether `seen` is from the route that knows less, so that any change in it must be real."""
    filtered: Collection[str] = ()
    """Columns that the lesser route may leave out."""
    of_rows: bool = False
    """Whether the lesser route is rows, which lack the types that their connector does not know."""
    recoded: Collection[str] = ()
    """Columns that a statement has spelled anew since the anchor, so that rows may differ."""

    def agrees(self) -> bool:
        return all(self.agrees_on(name) for name in self.known.by_name | self.seen.by_name)

    def agrees_on(self, name: str) -> bool:
        known, seen = self.known.by_name.get(name), self.seen.by_name.get(name)
        if name in self.filtered and (seen if self.lesser else known) is None:
            return True
        if self.anchor and self.lesser and known and seen and are_named_enums(known, seen):
            # Debezium goes on listing the members that it first saw, until a row has a new one.
            before = self.anchor[1].by_name.get(name)
            stale = before is not None and before.type == seen.type
            return alike(known, seen.but(type=known.type) if stale else seen)
        if self.anchor and self._is_tried(name):
            lesser, then = (seen, self.anchor[1]) if self.lesser else (known, self.anchor[0])
            before = then.by_name.get(name)
            return _form(lesser) == _form(before) or (
                self.of_rows and respells_members(before, lesser)
            )
        declared, sent = (known, seen) if self.lesser else (seen, known)
        if sent is None and self.of_rows and may_be_left_out(declared):
            return True
        return alike(known, seen) or (self.lesser and _differ_by_charset(known, seen))

    def unexpected(self) -> set[str] | None:
        """The columns that a converter would have to explain. None if it could not explain all.

        Only a column's first row can show one. After that, another encoding is a change.
        """
        declared, rows = (self.known, self.seen) if self.lesser else (self.seen, self.known)
        names = {name for name in declared.by_name | rows.by_name if not self.agrees_on(name)}
        # Rows that came first have been judged, so it is too late for a column that they had had.
        had = self.anchor[0].by_name if self.anchor and not self.lesser else {}
        explained = (
            not (self._is_tried(name) or name in had)
            and may_be_converted(declared.by_name.get(name), rows.by_name.get(name))
            for name in names
        )
        return names if all(explained) else None

    def _is_tried(self, name: str) -> bool:
        """Whether the route that knows more has the column as it had it at the anchor."""
        if not self.anchor or name in self.recoded:
            return False
        now, then = (self.known, self.anchor[0]) if self.lesser else (self.seen, self.anchor[1])
        one, other = now.by_name.get(name), then.by_name.get(name)
        return _form(one) == _form(other) and (one and one.native) == (other and other.native)

    def merged(self) -> ColumnSet:
        """`known`, changed only where the lesser `seen` shows a change or fills a gap."""
        columns = [self._merge(column) for column in self.seen.columns]
        for index, column in enumerate(self.known.columns):
            if column.name not in self.seen.by_name and self.agrees_on(column.name):
                columns.insert(index, column)
        key = self.known.key if self.seen.key is None else self.seen.key
        return ColumnSet(columns=tuple(columns), key=key)

    def _merge(self, seen: Column) -> Column:
        known = self.known.by_name.get(seen.name)
        if known is None or known.type is None:
            return seen
        before = self.anchor[1].by_name.get(seen.name) if self.anchor else None
        if not self.agrees_on(seen.name):
            same_type = before.type == seen.type if before else _same_type(known, seen)
            known = known if same_type else known.but(type=seen.type, native=seen.native)
            known = known if seen.nullable is None else known.but(nullable=seen.nullable)
        # Routes spell defaults differently, so only a route's own change of mind counts.
        if known.nullable is None or (before and before.default != seen.default):
            known = known.but(nullable=seen.nullable, default=seen.default)
        return known


def alike(one: Column | None, other: Column | None) -> bool:
    """Whether these could be one column, on the facets that both know."""
    if one is None or other is None:
        return one is other
    return {one.nullable, other.nullable} != {True, False} and _same_type(one, other)


def could_pass_for(
    shape: ColumnSet, other: ColumnSet, rows: ColumnSet, unsent: Collection[str]
) -> bool:
    """Whether rows of `shape` could look like `rows`, as those of `other` did. In doubt, yes."""
    seen = respelled(rows, other).by_name

    def hidden(name: str) -> bool:
        now, then = shape.by_name.get(name), other.by_name.get(name)
        if now == then:
            return True
        if name not in seen:
            left_out = now is None or not now.logged or may_be_left_out(now)
            return left_out or then is not None or name in unsent
        # An encoding that we do not know may hide any change of type.
        return now is not None and (
            _same_type(now, seen[name]) or (then is not None and not _same_type(then, seen[name]))
        )

    return all(map(hidden, shape.by_name | other.by_name))


def respelled(shape: ColumnSet, like: ColumnSet) -> ColumnSet:
    """The shape, with the names that a converter adjusted spelled as `like` spells them."""
    missing = [name for name in like.by_name if name not in shape.by_name]
    names = {s: name for name in missing for s in spellings(name) if s not in like.by_name}
    found = {names[name]: name for name in shape.by_name if name in names}
    if not found:
        return shape
    names = {spelling: name for name, spelling in found.items()}
    return shape.but(columns=[c.but(name=names.get(c.name, c.name)) for c in shape.columns])


def are_named_enums(declared: Column, encoded: Column) -> bool:
    """PostgreSQL's, or arrays of them. MySQL's declarations spell out the members."""
    types = (c.type.element if isinstance(c.type, List) else c.type for c in (declared, encoded))
    named = declared.native is not None and "(" not in declared.native and encoded.native is None
    return named and all(isinstance(of, Choice) for of in types)


def _differ_by_charset(declared: Column | None, copied: Column | None) -> bool:
    """Canal and Maxwell copy a type's words, and leave out its character set and nullability.

    In `binary`, a `varchar(10)` is a `varbinary(10)`. `CONVERT TO` makes a `text` a `mediumtext`.
    """
    if not (declared and copied and copied.native and copied.nullable is None):
        return False
    match declared.type, copied.type:
        case Sized("string" | "bytes", room), Sized("string", int(length)):
            grown = room is None or (isinstance(room, int) and room > length)
            return room == length or (grown and copied.native.endswith("text"))
    return declared.native == "longblob" and copied.native == "longtext"


def _form(column: Column | None) -> object:
    return column and (column.type, column.nullable)


def _same_type(one: Column, other: Column) -> bool:
    if one.type is None or other.type is None or agree(one.type, other.type):
        return True
    declared, encoded = (one, other) if other.native is None else (other, one)
    return declared.native is not None and encoded.native is None and carries(declared, encoded)
