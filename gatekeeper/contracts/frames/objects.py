"""Frames in memory whose columns may hold Python objects: pandas', and Polars' `Object`."""

import datetime as dt
import decimal
import enum
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, partial
from typing import Any

import pyarrow as pa

from gatekeeper.contracts.frames.arrow import ArrowData, batches_of, holds
from gatekeeper.contracts.frames.conditions import always_fits
from gatekeeper.contracts.frames.data import OBJECTS, Claim, Inside, Misfit, Place
from gatekeeper.model.columns import shape_of
from gatekeeper.model.types import (
    Decimal,
    Field,
    Float,
    Int,
    List,
    Map,
    Opaque,
    Plain,
    Record,
    Sized,
    Temporal,
    Type,
    Union,
)
from gatekeeper.policy.diff import branches
from gatekeeper.schemas.arrow import canonical_type
from gatekeeper.schemas.python.types import JSON

_LIST, _MAP = List(OBJECTS, optional=True), Map(OBJECTS, OBJECTS, optional=True)
_KINDS: dict[Any, Type] = {
    bool: Plain("boolean"),
    int: Int(64),
    float: Float(64),
    str: Sized("string"),
    bytes | bytearray | memoryview: Sized("bytes"),
    decimal.Decimal: Decimal(),
    uuid.UUID: Plain("uuid"),
    dt.datetime: Temporal("timestamp", 6),
    dt.date: Plain("date"),
    dt.time: Temporal("time", 6),
    dt.timedelta: Plain("interval"),
    Mapping: _MAP,
    list | tuple | set | frozenset: _LIST,
}
"""The first that applies: a bool is an int too, and a datetime a date."""
_JSON_KINDS = (Plain("boolean"), Int(64), Float(64), _MAP, _LIST)


class ObjectData(ArrowData):
    """Arrow is not asked for the objects' type: among dates, it cuts a datetime to its day."""

    def __init__(
        self,
        columns: Iterable[tuple[str, pa.Array | list[Any]]],
        inferred: Collection[str] = (),
        plain: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        """`plain` gives Python's own value for one of the library's, and None for a missing one."""
        self._plain, self._inferred = plain, inferred
        self._objects: dict[Place, list[Any]] = {}
        fields, arrays = [], {}
        for name, values in columns:
            if isinstance(values, list):
                self._objects[name,] = values
                fields.append(Field(name, OBJECTS, nullable=True))
            else:
                arrays[name] = values
                fields.append(Field(name, canonical_type(values.type), nullable=True))
        read = partial(batches_of, pa.table(arrays))
        super().__init__(shape_of(fields), read, declares_elements=False)

    def inferred(self, place: Place) -> bool:
        return place in self._objects or place[0] in self._inferred

    def refuted(self, claims: Collection[Claim]) -> set[Claim]:
        typed = {claim for claim in claims if claim.place not in self._objects}
        broken = {claim for claim in set(claims) - typed if not self._holds(claim)}
        return broken | super().refuted(typed)

    def _holds(self, claim: Claim) -> bool:
        values = self._values(claim.place)
        if not claim.conditions:
            return all(value is not None for value in values)
        try:
            return holds(claim, pa.array(values))
        except UnicodeError:
            return False

    def _values(self, place: Place) -> list[Any]:
        values = map(self._plain, self._objects[place])
        return [value.value if isinstance(value, enum.Enum) else value for value in values]

    def type_of_objects(self, place: Place, wanted: Type) -> Type:
        kinds = defaultdict(list)
        for value in self._values(place):
            if value is not None:
                kinds[_kind(value, wanted)].append(value)
        found = []
        for branch, (kind, values) in enumerate(kinds.items()):
            at = (*place, branch) if len(kinds) > 1 else place
            self._objects.setdefault(at, values)
            found.append(self._type(kind, values, at, branches(wanted)))
        return Union(tuple(found)) if found[1:] else found[0] if found else Plain("null")

    def _type(self, kind: Type, values: list[Any], at: Place, wanted: tuple[Type, ...]) -> Type:
        if JSON in wanted and kind in _JSON_KINDS:
            return JSON
        if kind == _LIST:
            self._objects[*at, Inside.ELEMENTS] = [item for each in values for item in each]
            return kind
        if kind != _MAP:
            return _leaf(kind, values, wanted)
        rows = [dict(each) for each in values]
        if not any(isinstance(each, Record) for each in wanted):
            self._objects[*at, Inside.KEYS] = [key for row in rows for key in row]
            self._objects[*at, Inside.VALUES] = [item for row in rows for item in row.values()]
            return kind
        keys = {str(key): key for row in rows for key in row}
        for name, key in keys.items():
            self._objects[*at, name] = [row.get(key) for row in rows]
        return Record(tuple(Field(name, OBJECTS, nullable=True) for name in keys))


def _kind(value: Any, wanted: Type) -> Type:
    kind = _kind_of_class(type(value))  # type: ignore[arg-type]
    if isinstance(kind, Temporal) and value.utcoffset() is not None:
        return Temporal(kind.kind, kind.precision, zoned=True)
    # Arrow hands pandas a map as a list of pairs.
    if kind is _LIST and isinstance(wanted, Map) and all(map(_is_entry, value)):
        return _MAP
    return kind


@cache
def _kind_of_class(cls: type) -> Type:
    kinds = (kind for base, kind in _KINDS.items() if issubclass(cls, base))
    return next(kinds, Opaque(cls.__name__))


def _is_entry(item: object) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and item[0].__hash__ is not None


def _leaf(kind: Type, values: list[Any], wanted: tuple[Type, ...]) -> Type:
    """The contract's type if it holds them all. An object has no width or scale but its value's."""
    if not isinstance(kind, Int | Decimal | Temporal):
        return kind
    misfits = values
    for option in wanted:
        misfits = [v for v in misfits if not always_fits(_narrowest(kind, v, option), option)]
        if not misfits:
            return option
    return Misfit(type(misfits[0]).__name__)


def _narrowest(kind: Type, value: Any, beside: Type) -> Type:
    match kind, beside:
        case (Decimal(), _) | (Int(), Decimal()):
            return _decimal(decimal.Decimal(value))
        case Int(), Plain("year") if 0 <= value <= 9999:
            return beside
        case Int(), _:
            return Int((~value).bit_length() + 1) if value < 0 else Int(value.bit_length(), False)
        case Temporal(name, _, zoned), _:
            nanoseconds = value.microsecond * 1000 + getattr(value, "nanosecond", 0)
            return Temporal(name, len(f"{nanoseconds:09}".rstrip("0")), zoned)
    return kind


def _decimal(value: decimal.Decimal) -> Type:
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        return Opaque("infinity or NaN")
    kept = len(bytes(digits).rstrip(b"\0"))
    scale = kept - len(digits) - exponent
    return Decimal(kept, scale) if kept else Decimal(0, 0)
