"""Which rules a change of type falls under, for types that hold no others."""

from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.model.findings import Rule
from gatekeeper.model.spatial import is_loosened
from gatekeeper.model.types import Choice, Decimal, Float, Int, Opaque, Plain, Sized, Temporal, Type
from gatekeeper.policy import harm
from gatekeeper.policy.fit import fits
from gatekeeper.schemas.avro.columns import time_unit


class Effect(NamedTuple):
    rule: Rule
    example: str | None = None
    """The harm, shown on a made-up value."""


def effects(old: Type, new: Type) -> Iterator[Effect]:
    """For two different types, each completed from the other."""
    match old, new:
        case Decimal(), Decimal() if old.scale != new.scale:
            yield Effect(Rule.DECIMAL_RESCALED, harm.rescaled(old, new))
            if _loses_digits(old, new):
                yield _resized(old, new)
        case Temporal(), Temporal() if old.kind == new.kind:
            yield from _temporal(old, new)
        case Choice(kind, tuple(before)), Choice(_, tuple(after)) if kind == new.kind:
            yield from _members(before, after)
        case Sized(), Sized() if old.kind == new.kind:
            yield _resized(old, new)
        case (
            (Int(), Int())
            | (Float(), Float())
            | (Decimal(), Decimal())
            | (Choice(), Sized("string"))
            | (Sized("string"), Choice())
            | (Plain("null"), _)
        ):
            yield _resized(old, new)
        case Int(), Float() if fits(old, new):
            yield Effect(Rule.TYPE_WIDENED)
        case Opaque(), Opaque() if is_loosened(old, new):
            yield Effect(Rule.TYPE_WIDENED)
        case _:
            yield Effect(Rule.TYPE_CHANGED, harm.retyped(old, new))


def _resized(old: Type, new: Type) -> Effect:
    if fits(old, new):
        return Effect(Rule.TYPE_WIDENED)
    return Effect(Rule.TYPE_NARROWED, f"{harm.misfit(old, new)} no longer fits")


def _loses_digits(old: Decimal, new: Decimal) -> bool:
    before, after = old.precision, new.precision
    return isinstance(before, int) and isinstance(after, int) and after < before


def _temporal(old: Temporal, new: Temporal) -> Iterator[Effect]:
    if old.zoned != new.zoned:
        yield Effect(Rule.TIME_ZONE_CHANGED, harm.time_zone_changed(new))
    if time_unit(old.precision) != time_unit(new.precision):
        yield Effect(Rule.TIME_UNIT_CHANGED, harm.time_unit_changed(old, new))
    elif old.precision != new.precision:
        yield _resized(old, Temporal(new.kind, new.precision, old.zoned))


def _members(old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[Effect]:
    before, after = set(old), set(new)
    if removed := [member for member in old if member not in after]:
        yield Effect(Rule.ENUM_MEMBER_REMOVED, f"{_listed(removed)} no longer fits")
    if [each for each in old if each in after] != [each for each in new if each in before]:
        yield Effect(Rule.ENUM_REORDERED, harm.reordered(old, new))
    if added := [member for member in new if member not in before]:
        yield Effect(Rule.ENUM_MEMBER_ADDED, f"readers may now get {_listed(added)}")


def _listed(members: list[str]) -> str:
    return " or ".join(f'"{member}"' for member in members)
