"""What an added column holds in the rows that were there before it. No event tells of those."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from gatekeeper.cdc.debezium.stand_ins import is_blank
from gatekeeper.databases.values import batch_of
from gatekeeper.ddl.fold import DDL_CHARS
from gatekeeper.ddl.syntax.lexer import Lexer, Token, Unreadable
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.joining import declared_default
from gatekeeper.export.topic.history import Crossing
from gatekeeper.export.topic.rows import Form
from gatekeeper.model.columns import Column
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import (
    Decimal,
    Float,
    Int,
    Map,
    Opaque,
    Plain,
    Record,
    Sized,
    Temporal,
    Type,
)

_COUNTS = {"AUTO_INCREMENT", "SERIAL"}
_BITS = {"b'0'": False, "b'1'": True}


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
    column, stated = added.column, added.stated
    if added.mysql is not None and column.default is None:
        # Debezium describes a column whose default is an expression as one that has none.
        words = _definition(added.mysql, column.name)
        if words is None:
            stated = False
        elif _COUNTS & {*words} or any(a == "DEFAULT" and b != "NULL" for a, b in pairwise(words)):
            return Fill(None, "was added with no constant default")
        elif column.nullable is False:
            column = column.but(default=_implicit_default(column.type))
    if column.default is None and column.nullable is not False:
        unstated = "was added, and no DDL tells how. It is taken to be null in earlier rows"
        return Fill(pa.nulls(1, field.type)[0], "" if stated else unstated)
    if (value := _constant(column, form.read.field(name))) is None:
        return Fill(None, "was added with no constant default")
    written = batch_of([pa.repeat(value, 1)], pa.schema([field]))[0][0]
    if stated or export.settings.ambiguous.get(name) == "keep":
        return Fill(written)
    # To Debezium `random()` and `nextval(...)` are 0, and `now()` is 1970.
    if value.type != pa.bool_() and is_blank(_plain(value)):
        keep = f"`ambiguous: {{{name}: keep}}` says that it is a constant"
        return Fill(None, f"was added with a default that may stand in for an expression ({keep})")
    return Fill(written, "was added, and no DDL tells how. Earlier rows get the rows' default")


def _definition(ddl: str, name: str) -> list[str] | None:
    """The keywords that follow the column's name where MySQL's statement adds it, if it does."""
    for item in _items(ddl):
        if all(token.key != "ADD" for token in item):
            continue
        for at, (word, following) in enumerate(pairwise(item)):
            if word.key in ("ADD", "COLUMN", "EXISTS") and following.value.lower() == name.lower():
                return [token.key for token in item[at + 2 :]]
    return None


def _items(ddl: str) -> Iterator[list[Token]]:
    """Its parts between commas, without what is in brackets. A part that is cut off is left out."""
    lexer, depth = Lexer(f"{ddl}\n;" if len(ddl) < DDL_CHARS else ddl, Dialect.MYSQL), 0
    item: list[Token] = []
    with suppress(Unreadable):
        while (token := lexer.next()).kind != "end":
            if depth == 0 and token.key in (",", ";"):
                yield item
                item = []
            elif depth == 0:
                item.append(token)
            depth += (token.key == "(") - (token.key == ")")


def _implicit_default(of: Type | None) -> str | None:
    """What MySQL gives the earlier rows in a NOT NULL column that has no default."""
    match of:
        case Int() | Decimal() | Float():
            return "0"
        case Sized("string"):
            return ""
    return None


def _constant(column: Column, field: pa.Field) -> pa.Scalar | None:
    if field.type == pa.bool_() and column.default in _BITS:
        return pa.scalar(_BITS[column.default])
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
