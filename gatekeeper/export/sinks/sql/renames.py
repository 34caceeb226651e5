"""A table's columns are renamed by its owner, between two runs. This tells how far that has got.

PostgreSQL numbers its columns, which settles it. MySQL has only their names and their order.
"""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Self

from gatekeeper.databases.alterations import Alterations, spare_for
from gatekeeper.databases.definitions import Description
from gatekeeper.databases.writer import Obstacle
from gatekeeper.model.base import Value


class Columns(Value):
    """All of a table's, at one moment."""

    names: tuple[str, ...] = ()
    numbers: dict[str, int] = {}
    table: str = ""
    """Whose numbers they are. A table that is restored from a dump has others."""

    @classmethod
    def of(cls, described: Description) -> Self:
        names, storage = tuple(described.shape.by_name), described.storage
        if storage:
            return cls(names=names, numbers=storage.numbers, table=storage.table)
        return cls(names=names)


def free_name(name: str, taken: Collection[str]) -> str:
    return next(spare for n in count(1) if (spare := f"{name}__{n}") not in taken)


def renamed(then: Columns, now: Columns, wanted: Mapping[str, str]) -> dict[str, str]:
    """The present names of the columns that have been renamed.

    Without numbers, it takes a column for renamed if a name that was free stands in its place.
    Columns that trade names look as if they were moved, so that counts only if it is `wanted`.
    """
    if _numbered(then, now):
        names = {number: name for name, number in now.numbers.items()}
        return {old: new for old, n in then.numbers.items() if (new := names.get(n, old)) != old}
    found: dict[str, str] = {}
    moved = [(old, new) for old, new in zip(then.names, now.names, strict=False) if old != new]
    for _ in moved:  # One rename may free the name that another takes.
        for old, new in moved:
            vacated = old not in now.names or new.startswith(f"{old}__")
            if vacated and (new not in then.names or new in found):
                found[old] = new
    return found | {old: new for old, new in moved if wanted.get(old) == new and new in wanted}


def displaced(then: Columns, now: Columns) -> set[str]:
    """The names that have another number than they had; without numbers, another place."""
    if _numbered(then, now):
        return {name for name, n in now.numbers.items() if then.numbers.get(name, n) != n}
    return {name for at, name in enumerate(then.names) if name not in now.names[at : at + 1]}


def pending(
    wanted: Mapping[str, str], then: Columns, now: Columns, after: Collection[str]
) -> dict[str, str]:
    """The renames that are still to be made, from the present names."""
    # A column that no run writes any more, as after a full refresh, may have the name already.
    spent = [new for new in wanted.values() if new in then.names and new not in wanted]
    renames = {**wanted, **{name: free_name(name, {*then.names, *after}) for name in spent}}
    if _numbered(then, now):
        there = {old for old, number in then.numbers.items() if number in now.numbers.values()}
        names = renamed(then, now, renames)
        left = {names.get(old, old): new for old, new in renames.items() if old in there}
        return {old: new for old, new in left.items() if old != new}
    return {
        old: new
        for old, new in renames.items()
        if old in now.names and not _is_made(old, renames, then, now, after)
    }


def renaming(alter: Alterations, renames: Mapping[str, str], present: Collection[str]) -> Obstacle:
    """One at a time, each once its new name is free."""
    waiting, quote, statements = dict(renames), alter.session.quote, []
    while waiting:
        old = next((old for old, new in waiting.items() if new not in waiting), None)
        if old is None:
            old = next(iter(waiting))
            waiting[spare_for(old)] = waiting.pop(old)
            statements.append(alter.renaming(old, spare_for(old)))
        elif (new := waiting.pop(old)) in present and new not in renames:
            # Its owner has added a column of the new name, which lacks the earlier values.
            both = f"COALESCE({quote(new)}, {quote(old)})"
            statements += [f"UPDATE {alter.name} SET {quote(new)} = {both};", alter.dropping(old)]
        else:
            statements.append(alter.renaming(old, new))
    reasons = (f"its column {old} is now {new}" for old, new in renames.items())
    return Obstacle("; ".join(reasons), statements)


def _numbered(then: Columns, now: Columns) -> bool:
    return bool(then.table) and then.table == now.table


def _is_made(
    old: str, renames: Mapping[str, str], then: Columns, now: Columns, after: Collection[str]
) -> bool:
    """For a name that the table still has, or has again."""
    if now.names[: len(then.names)] == then.names or not (old in after or old in renames.values()):
        return False
    end = renames[old]
    while end in renames and end != old:
        end = renames[end]
    if end != old:
        return end in now.names and renames[old] in now.names
    # Columns trade names, and only their order shows whether they have.
    made = [renames[name] for name in then.names if name in renames]
    return [name for name in now.names if name in made] == made
