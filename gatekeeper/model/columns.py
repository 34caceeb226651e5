"""The canonical column set: what every route's view of a table is turned into."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import core_schema

from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_COLUMNS
from gatekeeper.model.type_text import parse_type
from gatekeeper.model.types import Field as RecordField
from gatekeeper.model.types import Later, Type


def _as_type(value: object) -> Type:
    return value if isinstance(value, Type) else parse_type(str(value))


TypeText = Annotated[
    Type,
    # `PlainValidator` would first build a schema of the whole union, which slows every start.
    GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(
            _as_type, serialization=core_schema.to_string_ser_schema(when_used="always")
        )
    ),
    WithJsonSchema({"type": "string", "examples": ["int32", "decimal(10,2)", "timestamptz(6)"]}),
]


def any_type(text: object) -> object:
    """A mistyped type is an error in a contract. In a verdict it is a later release's."""
    try:
        return parse_type(text) if isinstance(text, str) else text
    except ValueError:
        return Later(str(text))


AnyType = Annotated[TypeText, BeforeValidator(any_type)]


class Column(Value):
    name: str
    """As the source spells it."""
    type: TypeText | None = None
    """Null where the route carries names only."""
    native: str | None = None
    """The source's own type text. Null where the type is known only as it is encoded in rows."""
    nullable: bool | None = None
    """Null where the route does not say, and then the default is unknown too."""
    default: str | None = None
    """A literal without its quotes, or an expression. SQL's DEFAULT NULL is no default."""
    logged: Annotated[bool, Field(exclude_if=bool)] = True
    """False, and otherwise absent, if rows may lack it, as PostgreSQL's lack generated columns."""
    backfilled: Annotated[bool, Field(exclude_if=lambda marked: not marked)] = False
    """It was added with a value for the rows before it, by a default that its route cannot see."""


class ColumnSet(Value):
    """A table's shape. Change one with `but`: `model_copy` would keep the cached fingerprint."""

    columns: tuple[Column, ...]
    key: tuple[str, ...] | None = None
    """The primary key in its own order: empty if there is none, null if the route does not say."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if len(self.columns) > MAX_COLUMNS:
            raise ValueError(f"{len(self.columns)} columns are over the limit of {MAX_COLUMNS}")
        if len({column.name for column in self.columns}) < len(self.columns):
            ((name, _),) = Counter(column.name for column in self.columns).most_common(1)
            raise ValueError(f"the column {name!r} appears twice")
        return self

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def stored(self) -> str:
        """As a table's state has it, which is written far more often than a shape is made."""
        return self.model_dump_json(exclude_none=True)

    @cached_property
    def fingerprint(self) -> str:
        """Names this exact shape. Verdicts and manifests store it, so the recipe never changes."""
        rows = [
            [c.name, c.type and str(c.type), c.native, c.nullable, c.default] for c in self.columns
        ]
        text = json.dumps([rows, self.key], separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def shape_of(fields: Iterable[RecordField]) -> ColumnSet:
    """A record's fields as columns. Raises InputError for too many, or for a repeated name."""
    try:
        return ColumnSet(
            columns=tuple(
                Column(name=f.name, type=f.type, nullable=f.nullable, default=f.default)
                for f in fields
            )
        )
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
