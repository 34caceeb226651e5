"""Whether the USING of a change of type leaves each value as the change alone would."""

from collections.abc import Sequence

from gatekeeper.model.events import Rewrite
from gatekeeper.model.types import Choice, Decimal, Int, List, Plain, Sized, Type

_TEXT = Sized("string")
_WIDTHS: dict[Type | None, int] = {Plain("uuid"): 36, Plain("boolean"): 5, Plain("date"): 13}
"""The most characters in a value's text."""


def conversion(old: Type | None, casts: Sequence[Type], new: Type | None) -> Rewrite | None:
    """`casts` are those that USING puts the column through, when it does nothing else.

    A change of type refuses a string that is too long, where an explicit cast cuts it short. And
    a cast on the way may round: `total::int::numeric(12,4)` has lost its cents.
    """
    was = _element(old)
    for cast in map(_element, casts):
        if isinstance(cast, Sized) and isinstance(cast.length, int):
            width = _width(was)
            if width is None or width > cast.length:
                return Rewrite.TRUNCATED
        elif cast not in (was, _element(new), _TEXT) and not _is_exact(was, cast):
            return Rewrite.COMPUTED
    return None


def _is_exact(old: Type | None, cast: Type | None) -> bool:
    """A number with too many whole digits is an error, so only its fraction can be lost."""
    match old, cast:
        case (Int(), Int()) | (Int() | Decimal(), Decimal(scale=None)):
            return True
        case Int(), Decimal(scale=int(kept)):
            return kept >= 0
        case Decimal(scale=int(had)), Decimal(scale=int(kept)):
            return kept >= had
    return False


def _width(type_: Type | None) -> int | None:
    match type_:
        case Sized(length=int(length)):
            return length
        case Choice(members=tuple(members)):
            return max(map(len, members), default=0)
        case Int(bits):
            return len(str(-(1 << bits - 1)))
    return _WIDTHS.get(type_)


def _element(type_: Type | None) -> Type | None:
    return type_.element if isinstance(type_, List) else type_
