"""What a contract says of the inside of a column: `attrs.size: int64`, or a nested model."""

from collections.abc import Iterator
from functools import reduce
from typing import Final

from gatekeeper.inside.columns import is_same_column
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.contents import Inside
from gatekeeper.model.outlines import ELEMENT, ENTRY, MAX_STEPS, Kind, Outline, Path, parse_steps
from gatekeeper.model.terms import Consumer, Match
from gatekeeper.model.types import (
    Choice,
    Decimal,
    Field,
    Float,
    Int,
    List,
    Map,
    Plain,
    Record,
    Sized,
    Temporal,
    Type,
    Union,
)

ANYTHING: Final = Plain("json")

_NUMBERS = Kind.INTEGER, Kind.FRACTION, Kind.DECIMAL
_TIMES = Kind.STRING, Kind.INTEGER, Kind.FRACTION, Kind.DATE, Kind.TIMESTAMP


def with_paths_apart(consumer: Consumer, inside: Inside) -> Consumer:
    """Its contract keeps the bare name of each such column, which is all that a table can meet."""
    if consumer.contract is None or not inside.columns:
        return consumer
    columns: dict[str, Column] = {}
    read: dict[str, Type] = {}
    for column in consumer.contract.columns:
        root, path = _split(column.name, inside.columns)
        if path or (inside.among([root]) and _is_nested(column.type)):
            read[root] = _merged(read.get(root), _nested(path, column))
            column = Column(name=root, default=column.default) if path else column.but(type=None)
        elif inside.among([root]):
            read[root] = _merged(read.get(root), ANYTHING)
        columns[root] = columns.get(root, column) if path else column
    return consumer.but(contract=consumer.contract.but(columns=[*columns.values()]), inside=read)


def is_path_in(name: str, column: str) -> bool:
    """Whether a contract's entry begins as a path in the column does."""
    return name.casefold().startswith((f"{column.casefold()}.", f"{column.casefold()}["))


def malformed(contract: ColumnSet, inside: Inside) -> Iterator[str]:
    """What is wrong with each entry that would otherwise read as a missing column."""
    roots = inside.columns or ()
    for name in contract.by_name:
        if any(is_path_in(name, root) for root in roots) and not inside.among(
            _split(name, roots)[:1]
        ):
            yield (
                f"{name!r} is not a path: after the column come up to {MAX_STEPS} steps, "
                "each `.name`, `.*` or `[]`"
            )


def read_inside(consumer: Consumer, column: str) -> Type | None:
    """None if its contract does not read the column."""
    if consumer.contract is None or consumer.match is Match.ANY:
        return None
    for each in sorted(consumer.contract.columns, key=lambda each: each.name != column):
        if is_same_column(each.name, column):
            nested = each.type if each.type and _is_nested(each.type) else ANYTHING
            return consumer.inside.get(each.name, nested)
    return None


def declared_at(whole: Type, path: Path, outline: Outline) -> Type | None:
    """The type in which the path is read. None if it is not read."""
    declared: Type | None = whole
    for depth, step in enumerate(path):
        if isinstance(declared, Union):
            holder = Kind.LIST if step == ELEMENT else Kind.OBJECT
            fitting = [branch for branch in declared.branches if takes(branch, holder)]
            declared = ANYTHING if fitting[1:] else next(iter(fitting), None)
        match declared:
            case Record(fields) if step != ELEMENT:
                rest = next((f.type for f in fields if f.name == ENTRY), None)
                named = (f for f in fields if f.name != ENTRY)
                there = [f.type for f in named if outline.step(path[:depth], f.name) == step]
                if step == ENTRY:  # A field that no path can spell lies among these.
                    declared = ANYTHING if there else rest
                else:
                    declared = _among(there[0], rest) if there else rest
            case Record():
                return None
            case List(element):
                declared = element if step == ELEMENT else None
            case Map(_, value):
                declared = None if step == ELEMENT else value
            case _:
                return ANYTHING if declared and takes(declared, Kind.OBJECT, Kind.LIST) else None
    return declared


def declared_fields(declared: Type, path: Path = ()) -> Iterator[tuple[Path, Field]]:
    match declared:
        case Record(fields):
            for field in fields:
                yield (*path, field.name), field
                yield from declared_fields(field.type, (*path, field.name))
        case List(element):
            yield from declared_fields(element, (*path, ELEMENT))
        case Map(_, value):
            yield from declared_fields(value, (*path, ENTRY))
        case Union(branches):
            holders = [branch for branch in branches if takes(branch, Kind.OBJECT)]
            for branch in branches:
                if len(holders) == 1 or branch not in holders:
                    yield from declared_fields(branch, path)


def required_paths(declared: Type) -> list[Path]:
    """The fields that the contract cannot do without."""
    fields = declared_fields(declared)
    return [path for path, field in fields if not field.nullable and field.default is None]


def takes(declared: Type, *kinds: str) -> bool:
    """Whether a reader of this type can be given any of these kinds of value."""
    return not {*kinds}.isdisjoint(_kinds(declared))


def _is_nested(declared: Type | None) -> bool:
    branches = declared.branches if isinstance(declared, Union) else (declared,)
    return any(isinstance(branch, Record | List | Map) for branch in branches)


def _kinds(declared: Type) -> tuple[Kind, ...]:
    match declared:
        case Union(branches):
            return tuple(kind for branch in branches for kind in _kinds(branch))
        case Record() | Map():
            return (Kind.OBJECT,)
        case List():
            return (Kind.LIST,)
        case Int() | Plain("year"):
            return (Kind.INTEGER,)
        case Float():
            return _NUMBERS
        case Decimal():
            return *_NUMBERS, Kind.STRING
        case Plain("boolean"):
            return (Kind.BOOLEAN,)
        case Temporal() | Plain("date" | "interval"):
            return _TIMES
        case Sized("bytes" | "bits") | Plain("uuid"):
            return Kind.STRING, Kind.BINARY
        case Sized() | Choice() | Plain("xml"):
            return Kind.STRING, Kind.OBJECT_ID
    return tuple(Kind)


def _split(name: str, roots: tuple[str, ...]) -> tuple[str, Path]:
    for root in roots:
        start, rest = name[: len(root)], name[len(root) :]
        if start.casefold() == root.casefold():
            try:
                return start, parse_steps(rest)
            except ValueError:
                continue  # Another column, whose name only starts alike.
    return name, ()


def _nested(path: Path, leaf: Column) -> Type:
    def around(inner: Type, step: str) -> Type:
        if step in (ELEMENT, ENTRY):
            return List(inner) if step == ELEMENT else Map(Sized("string"), inner)
        return Record((Field(step, inner, bool(leaf.nullable), leaf.default),))

    return reduce(around, reversed(path), leaf.type or ANYTHING)


def _merged(one: Type | None, other: Type) -> Type:
    """Of two entries that share the start of their paths. Neither takes from what the other says.

    With `attrs` and `attrs.size: int64`, all of it is read, and the size as a whole number. That is
    a record with the field `size`, and with the field `*` for each other key.
    """
    if one is None or one == other:
        return other
    if ANYTHING in (one, other):
        return _read_whole(other if one == ANYTHING else one)
    match one, other:
        case List(ours), List(theirs):
            return List(_merged(ours, theirs))
        case Map(key, ours), Map(_, theirs):
            return Map(key, _merged(ours, theirs))
        case (Record() | Map()) as first, (Record() | Map()) as second:
            fields = {field.name: field for field in _fields(first)}
            for field in _fields(second):
                if twin := fields.get(field.name):
                    optional = all(f.nullable or f.default is not None for f in (twin, field))
                    field = Field(field.name, _merged(twin.type, field.type), optional)
                fields[field.name] = field
            return Record(tuple(fields.values()))
    return _either(one, other)


def _either(one: Type, other: Type) -> Union:
    """`attrs.to[]` and `attrs.to.name` are of a reader that takes a list or an object."""
    branches: dict[bool | Type, Type] = {}
    for each in (one, other):
        for branch in each.branches if isinstance(each, Union) else (each,):
            like = isinstance(branch, List) if isinstance(branch, Record | Map | List) else branch
            branches[like] = _merged(branches.get(like), branch)
    return Union(tuple(branches.values()))


def _read_whole(declared: Type) -> Type:
    match declared:
        case List(element):
            return List(_read_whole(element))
        case Record() | Map():
            return _merged(declared, Map(Sized("string"), ANYTHING))
        case Union(branches):
            return Union(tuple(map(_read_whole, branches)))
    return declared


def _fields(declared: Record | Map) -> tuple[Field, ...]:
    return (
        declared.fields if isinstance(declared, Record) else (Field(ENTRY, declared.value, True),)
    )


def _among(named: Type, rest: Type | None) -> Type:
    """A field is read as the other keys are, too, unless its own entry says otherwise."""
    both = named if rest is None or named == ANYTHING else _merged(named, rest)
    return named if isinstance(both, Union) and rest != ANYTHING else both
