"""Every difference between two shapes of a table, at any depth, each under its rule."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Rule
from gatekeeper.model.helpers import successor_of
from gatekeeper.model.limits import clipped
from gatekeeper.model.types import Field, List, Map, Record, Type, Union
from gatekeeper.policy import harm
from gatekeeper.policy.facets import comparable_types, differ_in_encoding
from gatekeeper.policy.type_rules import effects

Member = Column | Field
_NOT_IN_AVRO_NAMES = re.compile(r"\W", re.ASCII)


class Change(NamedTuple):
    rule: Rule
    path: str | None
    message: str
    hint: str | None = None
    """Where the rule's usual advice does not suit."""
    to: str | None = None


def diff(old: ColumnSet, new: ColumnSet, renames: Mapping[str, str]) -> Iterator[Change]:
    """`renames` maps a column's old name, or a nested field's old path, to its new name."""
    yield from _Diff(renames).members(old.columns, new.columns, "")
    if old.key is not None and new.key is not None and old.key != new.key:
        renamed = tuple(renames.get(name, name) for name in old.key)
        if renamed != new.key:
            message = f"the key {_key(old.key)} became {_key(new.key)}; upserts match other rows"
            yield Change(Rule.KEY_CHANGED, None, message, to=_key(new.key))


class _Diff:
    def __init__(self, renames: Mapping[str, str]) -> None:
        self._renames = renames

    def members(self, old: Sequence[Member], new: Sequence[Member], under: str) -> Iterator[Change]:
        places = self._pair(old, new, under)
        for member in old:
            path = under + member.name
            if (place := places.get(member.name)) is None:
                yield Change(Rule.COLUMN_DROPPED, path, "dropped; its readers fail or get nulls")
            elif (successor := new[place]) is not member and not _same(member, successor):
                yield from self._member(member, successor, path)
        kept = set(places.values())
        if len(kept) < len(new):
            yield from _additions(new, kept, under)
        for name in _moved(places):
            message = f"moved to position {places[name] + 1}; readers by position get other values"
            yield Change(Rule.COLUMN_MOVED, under + name, message)

    def _pair(self, old: Sequence[Member], new: Sequence[Member], under: str) -> dict[str, int]:
        """Where each surviving member now is, in the old order. A rename claims its name first."""
        free = {member.name: place for place, member in enumerate(new)}
        renamed = {
            member.name: free.pop(target)
            for member in (old if self._renames else ())
            if (target := self._renames.get(under + member.name)) is not None and target in free
        }
        places = ((each.name, renamed.get(each.name, free.get(each.name))) for each in old)
        return {name: place for name, place in places if place is not None}

    def _member(self, old: Member, new: Member, path: str) -> Iterator[Change]:
        if old.name != new.name:
            message = f"renamed to {new.name}; readers of the old name fail or get nulls"
            yield Change(Rule.COLUMN_RENAMED, path, message, to=new.name)
        if types := comparable_types(old, new):
            yield from self._type(*types, path)
        elif isinstance(old, Column) and isinstance(new, Column) and _respelled(old, new):
            yield Change(Rule.NATIVE_TYPE_CHANGED, path, f"{old.native} became {new.native}")
        if old.nullable is None or new.nullable is None:
            return
        yield from _nullability(old.nullable, new.nullable, path)
        # Rows carry a default in their own encoding, such as a date as a count of days.
        mixed = isinstance(old, Column) and isinstance(new, Column) and differ_in_encoding(old, new)
        if old.default != new.default and not mixed:
            message = f"the default was {_default(old)} and is now {_default(new)}"
            yield Change(Rule.DEFAULT_CHANGED, path, message)

    def _type(self, old: Type, new: Type, path: str) -> Iterator[Change]:
        match old, new:
            case _ if old == new:
                return
            case Record(), Record():
                yield from self.members(old.fields, new.fields, f"{path}.")
            case List(), List():
                yield from self._type(old.element, new.element, f"{path}[]")
                yield from _nullability(old.optional, new.optional, f"{path}[]")
            case Map(), Map():
                yield from self._type(old.key, new.key, f"{path}[key]")
                yield from self._type(old.value, new.value, f"{path}[]")
                yield from _nullability(old.optional, new.optional, f"{path}[]")
            case (Union(), _) | (_, Union()) if pairs := pair_branches(old, new):
                yield from self._union(old, new, pairs, path)
            case _:
                for rule, example in effects(old, new):
                    yield Change(rule, path, _became(old, new, example), to=str(new))

    def _union(self, old: Type, new: Type, pairs: dict[Type, Type], path: str) -> Iterator[Change]:
        for branch in branches(old):
            if branch in pairs:
                yield from self._type(branch, pairs[branch], path)
            else:
                example = f"{harm.sample(branch)} no longer fits"
                yield Change(Rule.TYPE_NARROWED, path, _became(old, new, example), to=str(new))
        if any(branch not in pairs.values() for branch in branches(new)):
            yield Change(Rule.TYPE_WIDENED, path, _became(old, new, None), to=str(new))


def branches(type_: Type) -> tuple[Type, ...]:
    return type_.branches if isinstance(type_, Union) else (type_,)


def pair_branches(old: Type, new: Type) -> dict[Type, Type]:
    """Each old branch that lives on, with the new branch of its kind that is most like it."""
    pairs: dict[Type, Type] = {}
    after = set(branches(new))
    for branch in branches(old):
        if branch in after:
            pairs[branch] = branch
        elif kin := [each for each in branches(new) if _likeness(branch, each)]:
            pairs[branch] = max(kin, key=lambda each: _likeness(branch, each))
    return pairs


def _likeness(old: Type, new: Type) -> int:
    if isinstance(old, Record) and isinstance(new, Record):
        return 1 + len({field.name for field in old.fields} & {field.name for field in new.fields})
    return type(old) is type(new) and getattr(old, "kind", None) == getattr(new, "kind", None)


def _same(old: Member, new: Member) -> bool:
    # Pydantic's own equality is several times slower, and nearly every column takes this path.
    return vars(old) == vars(new) if isinstance(old, Column) else old == new


def _respelled(old: Column, new: Column) -> bool:
    return old.native is not None and new.native is not None and old.native != new.native


def _additions(members: Sequence[Member], kept: set[int], under: str) -> Iterator[Change]:
    adjusted: dict[str, list[str]] = {}
    for member in members:
        plain = member.name.isascii() and member.name.isidentifier()
        name = member.name if plain else _NOT_IN_AVRO_NAMES.sub("_", member.name)
        adjusted.setdefault(name, []).append(member.name)
    twins = {name: names for names in adjusted.values() if len(names) > 1 for name in names}
    successors = {successor_of(member.name): member.name for member in members}
    for place, member in enumerate(members):
        if place in kept:
            continue
        message, hints = f"added as {brief(member.type)}" if member.type else "added", []
        if member.default is not None:
            message += f" with the default {_default(member)}"
            hints.append("Backfill: existing rows got the default with no change event.")
        if replaced := successors.get(member.name):
            message += f"; pgroll will put it in the place of {replaced}"
            hints.append(f"If the migration's `up` changes values, refresh copies of {replaced}.")
        if member.name in twins:
            twin = next(name for name in twins[member.name] if name != member.name)
            message += f"; it collides with {twin} where illegal characters become underscores"
            hints.append("Set the connector's field.name.adjustment.mode to avro_unicode.")
        yield Change(Rule.COLUMN_ADDED, under + member.name, message, " ".join(hints) or None)


def _moved(places: dict[str, int]) -> list[str]:
    """The fewest members whose moving explains the new order: those off a longest rising run."""
    order = list(places.values())
    if order == sorted(order):
        return []
    tails: list[int] = []
    previous: dict[int, int | None] = {}
    for place in order:
        length = bisect_left(tails, place)
        previous[place] = tails[length - 1] if length else None
        tails[length : length + 1] = [place]
    stayed = set()
    last: int | None = tails[-1]
    while last is not None:
        stayed.add(last)
        last = previous[last]
    return [name for name, place in places.items() if place not in stayed]


def _nullability(old: bool, new: bool, path: str) -> Iterator[Change]:
    if old != new:
        message = "may now be null" if new else "may no longer be null"
        yield Change(Rule.NULLABILITY_CHANGED, path, message)


def brief(type_: Type) -> str:
    """The type's text, cut where a long enum or record would bury the message."""
    return clipped(str(type_), 80)


def _became(old: Type, new: Type, example: str | None) -> str:
    return f"{brief(old)} became {brief(new)}" + (f"; {example}" if example else "")


def _default(member: Member) -> str:
    return "none" if member.default is None else repr(member.default)


def _key(columns: tuple[str, ...]) -> str:
    return f"({', '.join(columns) or 'none'})"
