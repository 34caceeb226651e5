"""What the name of an opaque spatial type says of its values.

PostGIS has `geometry(point,4326)`, and MySQL `point srid 4326`. The names stay as they were
written, because stored fingerprints cover them, so it is comparison that knows their meaning.
"""

import re
from typing import NamedTuple

from gatekeeper.model.types import Opaque

_POSTGIS = re.compile(r'(?:(?:\w+|".+")\.)?(geometry|geography)(?:\(([a-z]+)(?:,(-?\d{1,9}))?\))?')
_SRID = " srid "
_WGS_84 = 4326
ANY_KIND = "geometry"


class Postgis(NamedTuple):
    family: str
    """`geometry` or `geography`."""
    kind: str
    """With its further dimensions, as in `pointzm`."""
    srid: int
    """0 lets each value have its own."""

    def __str__(self) -> str:
        """As `format_type()` has it, in lower case."""
        if self.srid:
            return f"{self.family}({self.kind},{self.srid})"
        return self.family if self.kind == ANY_KIND else f"{self.family}({self.kind})"


def postgis(type_: object) -> Postgis | None:
    if not isinstance(type_, Opaque) or not (found := _POSTGIS.fullmatch(type_.name)):
        return None
    family, kind, srid = found.groups()
    implied = _WGS_84 if family == "geography" and kind else 0
    return Postgis(family, kind or ANY_KIND, max(int(srid or 0), 0) or implied)


def with_srid(type_: Opaque, srid: int) -> Opaque:
    """A spatial type of MySQL whose column has an `SRID` clause."""
    return Opaque(f"{type_.name}{_SRID}{srid}")


def has_srid(type_: object, bare: Opaque) -> bool:
    """Whether it is the type `bare` of MySQL, with an SRID."""
    return isinstance(type_, Opaque) and type_.name.startswith(bare.name + _SRID)


def completed(one: Opaque, other: Opaque) -> Opaque:
    """`one`, in a form that it shares with `other` if nothing shows that they differ.

    Rows, Debezium and earlier releases leave MySQL's SRID out, so there it is unknown if absent.
    """
    if has_srid(other, one):
        return other
    if (meant := postgis(one)) and meant == postgis(other):
        return min(one, other, key=str)
    return one


def is_loosened(old: Opaque, new: Opaque) -> bool:
    """Whether a PostGIS column only stops asking for one kind of shape, or for one SRID."""
    before, after = postgis(old), postgis(new)
    if not before or not after or before.family != after.family:
        return False
    dimensions = before.kind[len(before.kind.rstrip("zm")) :]
    kinds = before.kind, ANY_KIND + dimensions
    return str(after) == after.family or (after.kind in kinds and after.srid in (before.srid, 0))
