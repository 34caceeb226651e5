"""Makes two views of a type comparable, so that an unknown facet never counts as changed."""

from dataclasses import replace

from gatekeeper.model.columns import Column
from gatekeeper.model.facets import filled
from gatekeeper.model.types import (
    Choice,
    Decimal,
    Field,
    List,
    Map,
    Opaque,
    Record,
    Sized,
    Temporal,
    Type,
)
from gatekeeper.schemas.python.types import ANY, DATETIME


def comparable_types(old: Column | Field, new: Column | Field) -> tuple[Type, Type] | None:
    """Each type completed from the other, or None if nothing shows that they differ."""
    if old.type is None or new.type is None or old.type == new.type:
        return None
    before, after = completed(old.type, new.type), completed(new.type, old.type)
    return None if before == after else (before, after)


def differ_in_encoding(old: Column, new: Column) -> bool:
    """Whether one is known by its SQL type, and the other only as rows encode it."""
    return (old.native is None) != (new.native is None)


def completed(type_: Type, other: Type) -> Type:
    """As `filled`, but it pairs fields by name, and settles what Python's types leave open."""
    match type_, other:
        case _ if type_ == ANY:
            return other
        case Sized(), Sized() if type_.kind == other.kind:
            return filled(type_, other)
        case (Decimal(), Decimal()) | (Temporal(), Temporal()) | (Choice(), Choice()):
            return filled(type_, other)
        case Opaque(), Opaque():
            return filled(type_, other)
        case _, Temporal("timestamp") if type_ == DATETIME:
            return Temporal("timestamp", 6, other.zoned)
        case Temporal("timestamp", precision, zoned), _ if other == DATETIME:
            return Temporal("timestamp", filled(precision, 6), zoned)
        case List(element, optional), List():
            return List(completed(element, other.element), optional)
        case Map(key, value, optional), Map():
            return Map(completed(key, other.key), completed(value, other.value), optional)
        case Record(fields), Record():
            others = {field.name: field.type for field in other.fields}
            return Record(
                tuple(
                    replace(f, type=completed(f.type, others.get(f.name, f.type))) for f in fields
                )
            )
    return type_
