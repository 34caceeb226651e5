"""What an added column holds in the rows that were there before it. No event tells of those."""

from typing import NamedTuple

import pyarrow as pa

from gatekeeper.cdc.debezium.stand_ins import is_blank
from gatekeeper.databases.values import batch_of
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.joining import declared_default
from gatekeeper.export.topic.history import Crossing
from gatekeeper.export.topic.rows import Form
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Map, Opaque, Plain, Record, Sized, Temporal, Type


class Fill(NamedTuple):
    value: pa.Scalar | None
    """None if it is not known, which is not the same as null."""
    doubt: str = ""
    """In words that follow the column's name."""


def fill_of(export: Definition, name: str, crossing: Crossing, form: Form, field: pa.Field) -> Fill:
    if (added := crossing.added.get(name)) is None:
        return Fill(None, "was not exported before")
    if added.computed or name in (*crossing.rewritten, *crossing.rounded):
        return Fill(None, "was added, and a statement has computed its values")
    column = added.column
    if column.default is None and column.nullable is not False:
        unstated = "was added, and no DDL tells how. It is taken to be null in earlier rows"
        return Fill(pa.nulls(1, field.type)[0], "" if added.stated else unstated)
    if (value := _constant(column, form.read.field(name))) is None:
        return Fill(None, "was added with no constant default")
    written = batch_of([pa.repeat(value, 1)], pa.schema([field]))[0][0]
    if added.stated or export.settings.ambiguous.get(name) == "keep":
        return Fill(written)
    # To Debezium `random()` and `nextval(...)` are 0, and `now()` is 1970.
    if value.type != pa.bool_() and is_blank(_plain(value)):
        keep = f"`ambiguous: {{{name}: keep}}` says that it is a constant"
        return Fill(None, f"was added with a default that may stand in for an expression ({keep})")
    return Fill(written, "was added, and no DDL tells how. Earlier rows get the rows' default")


def _constant(column: Column, field: pa.Field) -> pa.Scalar | None:
    if field.type == pa.binary() and (column.default or "").startswith("0x"):
        return pa.scalar(bytes.fromhex((column.default or "")[2:]))
    return None if _is_respelled(column.type) else declared_default(column, field)


def _is_respelled(of: Type | None) -> bool:
    """Whether rows have its values in another text than a statement does."""
    match of:
        case Sized("bits" | "bytes") | Plain("interval") | Temporal("time", _, True):
            return True
    return isinstance(of, Map | Opaque | Record)


def _plain(value: pa.Scalar) -> object:
    return str(value.as_py()) if value.type == pa.uuid() else value.as_py()
