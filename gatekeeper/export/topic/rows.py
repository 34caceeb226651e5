"""Change events of one shape, as Arrow batches."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.cdc.debezium.stand_ins import UNSIGNED
from gatekeeper.databases.values import arrow_type, batch_of
from gatekeeper.export.casts import written_schema
from gatekeeper.export.definition import Definition
from gatekeeper.export.objects import array_of
from gatekeeper.export.topic.events import Event
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.types import Int, List, Sized, Temporal, Type
from gatekeeper.schemas.arrow import canonical_type

OP: Final = "__op"
PARTITION: Final = "__partition"
OFFSET: Final = "__offset"
COMMITTED_AT: Final = "__committed_at"
POSITION: Final = "__position"
UNCHANGED: Final = "__unchanged"

# The first release wrote these and then the table's columns, which keep their places.
_LEADING = (OP, pa.string()), (PARTITION, pa.int32()), (OFFSET, pa.int64())
_TRAILING = (
    (COMMITTED_AT, pa.timestamp("us", "UTC")),
    (POSITION, pa.string()),
    (UNCHANGED, pa.string()),
)
EVENT_COLUMNS: Final = frozenset(name for name, _ in (*_LEADING, *_TRAILING))


class Change(NamedTuple):
    event: Event
    values: Mapping[str, object]
    """Of the table's columns and of the event's."""


class Unfit(InputError):
    def __init__(self, event: Event, field: pa.Field) -> None:
        text = '"list<string>"' if pa.types.is_list(field.type) else "string"
        super().__init__(
            f"{event.place}: the column {field.name!r} holds a value that does not fit "
            f"{field.type}, such as infinity. To keep every "
            f"value of the column as text, give the export `types: {{{field.name}: {text}}}`"
        )
        self.event = event


@dataclass(frozen=True)
class Form:
    """The columns that some events have."""

    export: Definition
    shape: ColumnSet
    """As the rows show it, with the key."""
    declared: Mapping[str, Type]
    unsigned: frozenset[str] = frozenset()

    @cached_property
    def read(self) -> pa.Schema:
        """Before any cast."""
        columns = self.export.columns(self.shape)
        if clash := EVENT_COLUMNS.intersection(column.name for column in columns):
            raise InputError(
                f"{self.export.table} has a column {min(clash)}, which an export of a topic adds "
                "itself. Leave it out, with a contract for this export"
            )
        own = ((column.name, _arrow_type(self._type(column))) for column in columns)
        return pa.schema([*_LEADING, *own, *_TRAILING])

    @cached_property
    def written(self) -> pa.Schema:
        return written_schema(self.export.settings, self.read)

    def declaring(self, schema: pa.Schema) -> ColumnSet:
        """For a sink. Any column but the key's may be null, as it is in a delete."""
        key = self.shape.key or ()
        columns = []
        for column in self.shape.columns:
            of, declared = self._type(column), self.declared.get(column.name)
            if column.name in key and isinstance(of, Sized) and isinstance(declared, Sized):
                of = declared if declared.kind == of.kind else of  # MySQL needs a key's length.
            if of and pa.field(column.name, arrow_type(of)) in schema:
                columns.append(Column(name=column.name, type=of, nullable=column.name not in key))
        named = {column.name for column in columns}
        cast = (
            Column(name=field.name, type=canonical_type(field.type), nullable=False)
            for field in schema
            if field.name in key and field.name not in named
        )
        return ColumnSet(columns=(*columns, *cast), key=key)

    def batch(self, changes: Sequence[Change]) -> pa.RecordBatch:
        """In the written schema. Raises `Unfit` for the first event that has no place in it."""
        try:
            return pa.RecordBatch.from_arrays(
                [_array(changes, *fields) for fields in self._fields], schema=self.written
            )
        except InputError:
            for change in changes:
                for read, written in self._fields:
                    try:
                        _array([change], read, written)
                    except InputError:
                        raise Unfit(change.event, written) from None
            raise

    @property
    def _fields(self) -> list[tuple[pa.Field, pa.Field]]:
        return list(zip(self.read, self.written, strict=True))

    def _type(self, column: Column) -> Type | None:
        return UNSIGNED if column.name in self.unsigned and column.type == Int(64) else column.type


def names_text(names: Sequence[str]) -> str | None:
    """For `__unchanged`. Not every destination has lists."""
    return json.dumps(list(names), ensure_ascii=False) if names else None


def names_in(text: str | None) -> list[str]:
    return list(json.loads(text)) if text else []


def _array(changes: Sequence[Change], read: pa.Field, written: pa.Field) -> pa.Array:
    values = [change.values.get(read.name) for change in changes]
    if written.type == pa.list_(pa.string()):
        read = written
    if written.type != pa.string() or not pa.types.is_temporal(read.type):
        return _cast(_cast(array_of(values, read), read), written)
    # What has no place in the type is text already. The rest is printed as earlier rows will be.
    texts = pa.array([value if isinstance(value, str) else None for value in values], pa.string())
    others = array_of([None if isinstance(value, str) else value for value in values], read)
    return pc.coalesce(texts, _cast(_cast(others, read), written))


def _cast(values: pa.Array, field: pa.Field) -> pa.Array:
    return batch_of([values], pa.schema([field]))[0]


def _arrow_type(of: Type | None) -> pa.DataType:
    match of:
        case Temporal("time", _, False):
            return pa.duration("us")  # A row does not say whether it is MySQL's, which is a span.
        case List(element):
            return pa.list_(_arrow_type(element))
    return arrow_type(of)
