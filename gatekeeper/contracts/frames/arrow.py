"""Tests claims on Arrow batches, one batch at a time."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.contracts.frames import conditions
from gatekeeper.contracts.frames.data import Claim, Data, Inside, Place
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Type
from gatekeeper.schemas.arrow import arrow_type, canonical_type

BATCH_ROWS = 65_536

_PLAIN_LAYOUTS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


@dataclass
class ArrowData(Data):
    shape: ColumnSet
    read: Callable[[list[str]], Iterable[pa.RecordBatch]]
    """Streams the named columns. It is called only if values must be seen."""
    file: str | None = None
    declares_elements: bool = True

    def stored_as(self, type_: Type) -> Type:
        return canonical_type(arrow_type(type_))

    def refuted(self, claims: Collection[Claim]) -> set[Claim]:
        standing = set(claims)
        columns = sorted({str(claim.place[0]) for claim in claims})
        for batch in self.read(columns) if claims else ():
            standing = {c for c in standing if holds(c, _values_at(c.place, batch))}
            if not standing:
                break
        return set(claims) - standing


def batches_of(table: pa.Table, columns: list[str]) -> list[pa.RecordBatch]:
    return list(table.select(columns).to_batches(BATCH_ROWS))


@contextlib.contextmanager
def reading(what: str, *errors: type[Exception]) -> Iterator[None]:
    """The libraries' own messages quote values, so only the kind of error is passed on."""
    try:
        yield
    except (OSError, pa.ArrowException, *errors) as error:
        cause = type(error).__name__
        raise InputError(f"{what} cannot be read ({cause}); read it yourself to see why") from None


def holds(claim: Claim, values: pa.Array) -> bool:
    if not claim.conditions:
        return not pc.any(pc.is_null(values)).as_py()
    values = values.drop_null()
    met = reduce(pc.or_, (_meets(condition, values) for condition in claim.conditions))
    return bool(pc.all(met, min_count=0).as_py())


def _values_at(place: Place, batch: pa.RecordBatch) -> pa.Array:
    values = _decoded(batch.column(place[0]))
    for step in place[1:]:
        match step:
            case Inside.ELEMENTS:
                values = values.flatten()
            case Inside.KEYS | Inside.VALUES:
                entries = pa.list_(pa.struct([values.type.key_field, values.type.item_field]))
                values = values.cast(entries).flatten().field(int(step is Inside.VALUES))
            case _:
                # A field of a null record is not a null of its own.
                values = _decoded(pc.struct_field(values, [step])).filter(values.is_valid())
        values = _decoded(values)
    return values


def _decoded(values: pa.Array) -> pa.Array:
    """In a layout that Arrow's functions take. A category that no row has is no value."""
    match values:
        case pa.DictionaryArray():
            return _decoded(values.dictionary).take(values.indices)
        case pa.RunEndEncodedArray():
            return _decoded(pc.run_end_decode(values))
        case pa.ExtensionArray():
            return _decoded(values.storage)
    return values.cast(_without_views(values.type))


def _without_views(type_: pa.DataType) -> pa.DataType:
    """Arrow cannot filter a view of text, or a record that holds one."""
    if isinstance(type_, pa.StructType):
        return pa.struct([field.with_type(_without_views(field.type)) for field in type_])
    return _PLAIN_LAYOUTS.get(type_, type_)


def _meets(condition: conditions.Condition, values: pa.Array) -> Any:
    match condition:
        case conditions.Matches() if pa.types.is_decimal(values.type):
            # Arrow's own cast writes a small number with an exponent.
            texts = pa.array((f"{value:f}" for value in values.to_pylist()), pa.string())
            return _meets(condition, texts)
        case conditions.Matches():
            return pc.match_substring_regex(values.cast(pa.large_string()), condition.anchored)
        case conditions.Among(members):
            return pc.is_in(values, pa.array(members, values.type))
        case conditions.NoLonger(length):
            binary = values.type in (pa.binary(), pa.large_binary())
            return pc.less_equal((pc.binary_length if binary else pc.utf8_length)(values), length)
        case conditions.WholeBetween(least, greatest):
            # Exact: the bounds are within a double's, or the values have 32 bits at most.
            values = values.cast(pa.float64())
            inside = pc.and_(pc.greater_equal(values, least), pc.less_equal(values, greatest))
            return pc.and_(inside, pc.equal(values, pc.floor(values)))
        case conditions.NoFiner(digits):
            ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
            step = 10 ** max(3 * ["s", "ms", "us", "ns"].index(values.type.unit) - digits, 0)
            return pc.equal(ticks, pc.multiply(pc.divide(ticks, step), step))
        case conditions.IsJson():
            return pa.array(map(_is_json, values.to_pylist()), pa.bool_())


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
