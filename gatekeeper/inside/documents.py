"""Reads the facts of one document. This is the definition, and `matcher.py` the short cut."""

import json
from collections.abc import Iterator
from typing import Final

from gatekeeper.model.outlines import ELEMENT, ENTRY, MAX_STEPS, Fact, Kind, Outline, Path

EXTENDED: Final = {
    "$oid": Kind.OBJECT_ID,
    "$date": Kind.DATE,
    "$numberInt": Kind.INTEGER,
    "$numberLong": Kind.INTEGER,
    "$numberDouble": Kind.FRACTION,
    "$numberDecimal": Kind.DECIMAL,
    "$binary": Kind.BINARY,
    "$uuid": Kind.BINARY,
    "$timestamp": Kind.TIMESTAMP,
    "$regularExpression": Kind.REGEX,
    "$regex": Kind.REGEX,
    "$symbol": Kind.STRING,
    "$undefined": Kind.NULL,
    **dict.fromkeys(("$code", "$dbPointer", "$minKey", "$maxKey"), Kind.OTHER_BSON),
}
"""MongoDB's extended JSON writes each BSON value as an object that starts with one of these."""

_PAIRS: Final = {("$binary", "$type"), ("$regex", "$options"), ("$code", "$scope")}
"""Any other key beside one of those makes a plain object, as in `{"$timestamp": 1, "$os": "a"}`."""

_UNREADABLE = object()
_PLAIN: dict[type, Kind] = {
    dict: Kind.OBJECT,
    list: Kind.LIST,
    str: Kind.STRING,
    int: Kind.INTEGER,
    bool: Kind.BOOLEAN,
    type(None): Kind.NULL,
}


def parsed(text: str | bytes) -> object:
    """By Python's parser, which takes the half of an emoji that JavaScript leaves in a cut text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _UNREADABLE


def kind_of(value: object) -> Kind:
    if isinstance(value, float):
        return Kind.INTEGER if value.is_integer() else Kind.FRACTION
    if isinstance(value, dict) and (len(value) == 1 or (len(value) == 2 and (*value,) in _PAIRS)):
        return EXTENDED.get(next(iter(value)), Kind.OBJECT)
    return _PLAIN.get(type(value), Kind.UNREADABLE)


def facts_of(document: object, known: Outline, at: Path = ()) -> set[Fact]:
    """`known` says which objects are maps, and which fields an object could lack."""
    facts: set[Fact] = set()

    def walk(value: object, path: Path) -> None:
        facts.add((path, kind := kind_of(value)))
        if len(path) == MAX_STEPS:
            return
        if isinstance(value, list):
            for element in value:
                walk(element, (*path, ELEMENT))
        elif isinstance(value, dict) and kind is Kind.OBJECT:
            for key, member in value.items():
                walk(member, (*path, known.step(path, key)))
            for name in known.fields.get(path, set()).difference(value):
                facts.add(((*path, name), Kind.ABSENT))

    walk(document, at)
    return facts


def facts_of_update(fields: object, known: Outline) -> set[Fact]:
    """Of what a MongoDB update set, such as `{"lines.2.sku": "a"}`. Each value is whole.

    That `2` is a list's index or a map's key, which only `known` can tell. A value under one that
    it cannot tell is left out, where a guess would pause readers for nothing.
    """
    if not isinstance(fields, dict):
        return facts_of(fields, known)
    facts: set[Fact] = set()
    for dotted, value in fields.items():
        path: Path = ()
        for key in dotted.split("."):
            holders = known.kinds.get(path, set()) & {Kind.LIST, Kind.OBJECT}
            numbered = bool(path) and key.isdecimal()
            if len(path) == MAX_STEPS or (numbered and len(holders) != 1):
                break
            in_list = numbered and Kind.LIST in holders
            facts.add((path, Kind.LIST if in_list else Kind.OBJECT))
            path += (ELEMENT if in_list else known.step(path, key),)
        else:
            facts |= facts_of(value, known, path)
    return facts


def has_field(document: object, path: Path, known: Outline, depth: int = 0) -> bool | None:
    """None if there is no object in which the field could be. `document` is `depth` steps in."""
    value, last = document, len(path) - 1
    while depth < last:
        step, depth = path[depth], depth + 1
        if step in (ELEMENT, ENTRY):
            members = _members(value, path[: depth - 1], step, known)
            answers = {has_field(member, path, known, depth) for member in members} - {None}
            return any(answers) if answers else None
        value = value.get(step) if isinstance(value, dict) else None
    if isinstance(value, dict) and (len(value) > 2 or kind_of(value) is Kind.OBJECT):
        return path[last] in value
    return None


def _members(value: object, path: Path, step: str, known: Outline) -> Iterator[object]:
    match value:
        case list() if step == ELEMENT:
            yield from value
        case dict() if step == ENTRY:
            yield from (each for key, each in value.items() if known.step(path, key) == ENTRY)
