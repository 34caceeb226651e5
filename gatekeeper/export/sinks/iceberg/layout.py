"""An export's columns as an Iceberg table has them: their types there, and their field ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import pyarrow as pa
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import (
    DecimalType,
    DoubleType,
    FloatType,
    IcebergType,
    IntegerType,
    ListType,
    LongType,
    NestedField,
    StringType,
)

from gatekeeper.databases import values
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.schemas import arrow, iceberg

FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class Layout:
    schema: Schema
    rewrites: bool = False
    """Whether the earlier files must be written again, for their rows to read right in it."""

    @cached_property
    def stored(self) -> pa.Schema:
        """That of the Parquet files. Without ids there, a new column would show a dropped one's."""
        return pa.schema(_arrow_field(f.name, f.field_id, f.field_type) for f in self.schema.fields)

    def stored_as(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema(map(self.stored.field, names))


def first_schema(columns: pa.Schema) -> Schema:
    ids = count(1)
    return Schema(*(NestedField(next(ids), f.name, _iceberg_type(f.type, ids)) for f in columns))


def evolved(metadata: TableMetadata, evolution: Evolution) -> Layout:
    """A column keeps its field id for as long as its stored values keep their meaning.

    Otherwise it gets a new one. Under the old id, a decimal of another scale would read as 12.3400
    in pyiceberg and 0.1234 in Spark, from any file of an earlier snapshot.
    """
    held = {field.name: field for field in metadata.schema().fields}
    earlier = {evolution.renames.get(field.name, field.name): field for field in evolution.before}
    ids, fields = count(metadata.last_column_id + 1), []
    rewrites = bool(evolution.fills or evolution.lookup)
    for column in evolution.after:
        was = earlier.get(column.name) if earlier else column
        old = held.get(was.name) if was else None
        if was and old and (promoted := _promoted(old.field_type, was.type, column.type)):
            number, of = old.field_id, promoted
        else:
            number, of = next(ids), _iceberg_type(column.type, ids)
            rewrites |= column.name in earlier
        fields.append(NestedField(number, column.name, of, doc=old.doc if old else None))
    # A REST catalog gives a schema that the table has had before its old number.
    known = (each for each in (metadata.schema(), *metadata.schemas) if each == Schema(*fields))
    new = Schema(*fields, schema_id=max(each.schema_id for each in metadata.schemas) + 1)
    return Layout(next(known, new), rewrites)


def _promoted(held: IcebergType, was: pa.DataType, now: pa.DataType) -> IcebergType | None:
    """The type in which files of `held` read as `now`, if Iceberg allows one."""
    if pa.types.is_list(now):
        if not (isinstance(held, ListType) and pa.types.is_list(was)):
            return None
        element = _promoted(held.element_type, was.value_type, now.value_type)
        return element and ListType(held.element_id, element, element_required=False)
    match held, wanted := _iceberg_type(now, count()):
        case StringType(), StringType():
            return wanted if was == now else None  # A number's text follows its scale.
        case (IntegerType(), LongType()) | (FloatType(), DoubleType()):
            return wanted
        case DecimalType() as old, DecimalType() as new:
            return new if old.scale == new.scale and old.precision <= new.precision else None
    return wanted if held == wanted else None


def _iceberg_type(of: pa.DataType, ids: Iterator[int]) -> IcebergType:
    if pa.types.is_list(of):
        return ListType(next(ids), _iceberg_type(of.value_type, ids), element_required=False)
    if pa.types.is_time(of):
        return StringType()  # Iceberg's has no 24:00:00, and Spark opens no table that has one.
    return NestedField(0, "", iceberg.iceberg_type(arrow.canonical_type(of))).field_type


def _arrow_field(name: str, number: int, of: IcebergType) -> pa.Field:
    if isinstance(of, ListType):
        stored = pa.list_(_arrow_field("element", of.element_id, of.element_type))
    else:
        stored = values.arrow_type(iceberg.canonical_type(str(of)))
    return pa.field(name, stored, metadata={FIELD_ID: str(number)})
