"""Families of tables: the shards and tenants that one migration runs on."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from gatekeeper.model.tables import TableId, is_named, is_pattern
from gatekeeper.policy.rulebook import Rulebook


def families(rulebook: Rulebook) -> list[tuple[str, ...]]:
    """The ids and patterns that one entry of the config names together.

    `shop.*` is left out, as it is about a whole source and does not call its tables alike.
    """
    read = defaultdict(list)
    for entry, consumers in (*rulebook.consumers.items(), *rulebook.families.items()):
        for name in consumers:
            read[name].append(entry)
    named = [
        *read.values(),
        *(approval.tables for approval in rulebook.approvals),
        *([override.pattern] for override in rulebook.overrides),
    ]
    return list(dict.fromkeys(tuple(filter(_is_specific, entries)) for entries in named))


def members(family: Sequence[str], tables: Collection[str]) -> set[str]:
    return {table for table in tables if is_named(table, family)}


def are_numbered(names: Collection[str]) -> bool:
    """Whether there are several, and they differ in their digits alone."""
    return len(names) > 1 and len({re.sub(r"\d+", "0", name) for name in names}) == 1


def briefly(
    tables: Sequence[str], known: Collection[TableId], rulebook: Rulebook
) -> tuple[str, ...]:
    """A pattern for just these among the `known` tables, or else the tables themselves."""
    tables = list(_uncovered(tables)) or tables
    sources = {table.partition(".")[0] for table in tables}
    declared = (entry for family in families(rulebook) for entry in family if is_pattern(entry))
    for pattern in (*declared, *_shared(tables)) if len(tables) > 1 else ():
        # `known` may be one source's alone, so a pattern must not reach into others unseen.
        stays = len(sources) > 1 or pattern.partition(".")[0] in sources
        if stays and not pattern.endswith(".*") and members([pattern], known) == {*tables}:
            return (pattern,)
    return tuple(tables)


def _uncovered(entries: Sequence[str]) -> Iterator[str]:
    """Those that no other names. `*.orders` is tried only on what ends in `orders`."""
    by_name: defaultdict[str | None, list[str]] = defaultdict(list)
    for pattern in filter(is_pattern, entries):
        name = pattern.rpartition(".")[2]
        by_name[None if is_pattern(name) or "]" in name else name].append(pattern)
    for entry in entries:
        patterns = (*by_name[entry.rpartition(".")[2]], *by_name[None])
        if not is_named(entry, (pattern for pattern in patterns if pattern != entry)):
            yield entry


def _is_specific(entry: str) -> bool:
    place, _, name = entry.rpartition(".")
    return name != "*" or is_pattern(place)


def _shared(tables: Sequence[str]) -> Iterator[str]:
    """`shop.shard_*.orders`, if each part in which they differ starts alike."""
    ids = [table.split(".") for table in tables]
    if len({(len(parts), parts[-1]) for parts in ids}) == 1:
        stems = list(map(_stem, zip(*ids, strict=True)))
        yield from [] if "*" in stems else [".".join(stems)]


def _stem(names: Sequence[str]) -> str:
    if len(set(names)) == 1:
        return names[0]
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in alike).rstrip("0123456789") + "*"
