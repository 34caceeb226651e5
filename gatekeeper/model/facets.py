"""Compares types of which a route knows only some facets. Unknown never counts as different."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Final, TypeVar, cast

from gatekeeper.model import spatial
from gatekeeper.model.types import UNKNOWN, Opaque, Sized, Type

TEXT: Final = Sized("string", UNKNOWN)
BYTES: Final = Sized("bytes", UNKNOWN)

_T = TypeVar("_T")


def agree(one: Type, other: Type) -> bool:
    """Whether they are equal in the facets that both know."""
    return one == other or filled(one, other) == filled(other, one)


def filled(one: _T, other: _T) -> _T:
    """`one`, with each unknown facet at any depth taken from the same place in `other`."""
    own: Any = one
    if own is UNKNOWN:
        return other
    if isinstance(one, Opaque) and isinstance(other, Opaque):
        own = spatial.completed(one, other)
    elif isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        own = tuple(map(filled, one, other))
    elif is_dataclass(one) and type(one) is type(other):
        names = (field.name for field in fields(one))
        own = replace(own, **{n: filled(getattr(one, n), getattr(other, n)) for n in names})
    return cast(_T, own)
