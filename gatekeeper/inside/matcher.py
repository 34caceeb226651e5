"""Compiles an outline into a validator that parses and checks a document in one pass of Rust.

A document that it passes has no refused fact, and none beyond the outline's, except for a whole
number where there were fractions, which every reader takes. One that it fails need not have any.
"""

from collections.abc import Container
from typing import Final

from pydantic_core import CoreSchema, SchemaValidator
from pydantic_core import core_schema as schema

from gatekeeper.inside.documents import EXTENDED
from gatekeeper.model.outlines import (
    DATA,
    ELEMENT,
    ENTRY,
    MAX_STEPS,
    NO_LETTER,
    Kind,
    Outline,
    Path,
)

_SCALARS: Final[dict[str, CoreSchema]] = {
    Kind.STRING: schema.str_schema(strict=True),
    Kind.INTEGER: schema.int_schema(strict=True),
    Kind.FRACTION: schema.float_schema(strict=True),
    Kind.BOOLEAN: schema.bool_schema(strict=True),
}
_NOTHING: Final = schema.is_instance_schema(type)
_DATA_KEY: Final = schema.union_schema(
    [schema.str_schema(pattern=NO_LETTER), schema.str_schema(pattern=DATA)], mode="left_to_right"
)
"""The second says it all, but only Python's slower engine can run it."""
_PLAIN_KEY: Final = schema.str_schema(pattern=r"^[^$]")
"""Or an object of any keys would pass for a BSON value."""


def matcher(outline: Outline, refused: Outline, required: Container[Path]) -> SchemaValidator:
    """A document must also have each `required` field, wherever it has the object for it."""

    def value(path: Path) -> CoreSchema:
        kinds = outline.kinds.get(path, set()) - refused.kinds.get(path, set())
        choices = [of for kind, of in _SCALARS.items() if kind in kinds]
        if Kind.LIST in kinds:
            deepest = len(path) == MAX_STEPS
            choices.append(schema.list_schema(None if deepest else value((*path, ELEMENT))))
        if Kind.OBJECT in kinds:
            choices.append(
                record(path) if len(path) < MAX_STEPS else schema.dict_schema(_PLAIN_KEY)
            )
        if marks := [mark for mark, kind in EXTENDED.items() if kind in kinds]:
            choices.append(
                schema.dict_schema(schema.literal_schema(marks), min_length=1, max_length=1)
            )
        either = schema.union_schema([*choices] or [_NOTHING], mode="left_to_right")
        return schema.nullable_schema(either) if Kind.NULL in kinds else either

    def record(path: Path) -> CoreSchema:
        fields = {
            name: schema.typed_dict_field(value((*path, name)), required=(*path, name) in required)
            for name in outline.fields.get(path, ())
        }
        if (*path, ENTRY) not in outline.kinds:
            return schema.typed_dict_schema(fields, extra_behavior="forbid")
        keys = _PLAIN_KEY if (path, Kind.MAP) in outline else _DATA_KEY
        entries = value((*path, ENTRY))
        if not fields:
            return schema.dict_schema(keys, entries)
        mixed = schema.typed_dict_schema(fields, extra_behavior="allow", extras_schema=entries)
        names = schema.union_schema([schema.literal_schema([*fields]), keys], mode="left_to_right")
        return schema.chain_schema([mixed, schema.dict_schema(names)])

    return SchemaValidator(value(()))
