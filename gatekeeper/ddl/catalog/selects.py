"""The columns of a table that is made from a query.

Their names must all be known. A column whose type only the server can work out has none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import UNKNOWN_DEFAULT, Attribute
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.expressions import (
    Apply,
    Cast,
    Constant,
    Expression,
    Item,
    Reference,
    Select,
    Source,
    read_expression,
    spell,
)
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.types import postgres
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Opaque

_UNNAMED = "the columns come from a query whose column names cannot be told"
_SET_OPERATIONS = keywords("UNION INTERSECT EXCEPT")
_RETYPING = _SET_OPERATIONS | {"ROLLUP", "CUBE"}
_MYSQL_NAME_CHARS = 64
_UNLIKE_THEIR_CALLS = keywords("TRIM ROW EXISTS")

# PostgreSQL's functions whose result has one type, or one for each type of their argument.
_RESULTS = {
    **dict.fromkeys(keywords("COUNT ROW_NUMBER RANK DENSE_RANK"), "bigint"),
    **dict.fromkeys(keywords("BOOL_AND BOOL_OR EVERY EXISTS"), "boolean"),
    "NOW": "timestamptz",
}
_UNCHANGED = (
    "smallint",
    "integer",
    "bigint",
    "real",
    "double precision",
    "numeric",
    "text",
    "date",
)
_EXTREMES = {name: name for name in _UNCHANGED} | {
    "character varying": "text",
    **{
        f"timestamp {zone} time zone": f"timestamp {zone} time zone" for zone in ("with", "without")
    },
}
_EXACT = dict.fromkeys(("smallint", "integer", "bigint", "numeric"), "numeric")
_BY_ARGUMENT = {
    "MIN": _EXTREMES,
    "MAX": _EXTREMES,
    "SUM": _EXACT | {"smallint": "bigint", "integer": "bigint", "double precision": "float8"},
    "AVG": _EXACT | {"real": "float8", "double precision": "float8"},
}

_Relations = list[tuple[Source, list[Attribute] | None]]
"""A query's sources, each with its columns if they are known."""


def selected(change: Change, query: Cursor, names: Sequence[str] = ()) -> list[Attribute]:
    """Each dialect decides which facets carry over. `names` replace those of the first columns."""
    combined = False
    while query.at("("):
        query, outer = query.group(), query
        outer.until(_SET_OPERATIONS)
        combined |= not outer.done
    columns = _Projection(change, {}).columns(read_expression(query), names)
    if not all(column.name for column in columns):
        raise Unreadable(_UNNAMED)
    return [_untyped(column.name) for column in columns] if combined else columns


@dataclass(frozen=True, slots=True)
class _Projection:
    change: Change
    common: Mapping[str, list[Attribute] | None]
    """The columns of the queries that WITH names."""

    def columns(self, query: Expression, names: Sequence[str]) -> list[Attribute]:
        match query:
            case Select():
                columns = self._select(query)
            case Apply("VALUES", [Apply(_, row), *_]) if self.change.dialect is Dialect.POSTGRES:
                columns = [_untyped(f"column{n}") for n in range(1, len(row) + 1)]
            case _:
                raise Unreadable(_UNNAMED)
        for column, name in zip(columns, names, strict=False):
            column.name = name
        return columns

    def _select(self, query: Select) -> list[Attribute]:
        inner = self
        for name, source in query.common.items():
            inner = replace(inner, common={**inner.common, name: inner._relation(source)})
        relations = [(source, inner._relation(source)) for source in query.sources]
        columns = [column for item in query.items for column in self._item(item, relations)]
        if query.further & _RETYPING:
            return [_untyped(column.name) for column in columns]
        if any(source.join != "INNER" for source in query.sources):
            vague = {"nullable": None, "default": UNKNOWN_DEFAULT}
            return [column.model_copy(update=vague) for column in columns]
        return columns

    def _relation(self, source: Source) -> list[Attribute] | None:
        try:
            if not isinstance(source.relation, Reference):
                return self.columns(source.relation, source.columns)
            name = source.relation.name
            named = len(name) == 1 and name[0].lower() in self.common
            columns = self.common[name[0].lower()] if named else self.change.known(name).columns
        except Unreadable:
            return None
        return None if source.columns else columns

    def _item(self, item: Item, relations: _Relations) -> list[Attribute]:
        match item.expression:
            case Reference((*owner, "*")):
                return self._all(owner, relations)
            case expression:
                column = self._typed(expression, relations)
                return [column.model_copy(update={"name": item.alias or self._name(item)})]

    def _all(self, owner: list[str], relations: _Relations) -> list[Attribute]:
        chosen = _owned(owner, relations)
        for source, columns in chosen:
            if columns is None and isinstance(source.relation, Reference):
                self.change.known(source.relation.name)  # which says what is missing
            if columns is None or (source.merged and not owner):
                raise Unreadable(_UNNAMED)
        if not chosen:
            raise Unreadable(_UNNAMED)
        return [_copy(c) for _, columns in chosen for c in columns or () if not c.invisible]

    def _typed(self, expression: Expression, relations: _Relations) -> Attribute:
        if isinstance(expression, Reference):
            *owner, name = expression.name
            fold = str if self.change.dialect is Dialect.POSTGRES else str.lower
            known = (column for _, columns in _owned(owner, relations) for column in columns or ())
            found = [column for column in known if fold(column.name) == fold(name)]
            return _copy(found[0]) if len(found) == 1 else _untyped("")
        text = (
            self._result(expression, relations) if self.change.dialect is Dialect.POSTGRES else None
        )
        if text:
            type_, native = postgres.resolve(
                postgres.read_type(Cursor.over(text, Dialect.POSTGRES))
            )
            if not isinstance(getattr(type_, "element", type_), Opaque):
                return Attribute(name="", type=type_, native=native)
        return _untyped("")

    def _result(self, expression: Expression, relations: _Relations) -> str | None:
        match expression:
            case Cast(_, tokens):
                return spell(tokens, Dialect.POSTGRES)
            case Constant(bool()):
                return "boolean"
            case Constant(int(number)):
                return "integer" if number < 2**31 else "bigint"
            case Constant(str()):
                return "text"
            case Apply(name, [argument]) if name in _BY_ARGUMENT:
                native = self._typed(argument, relations).native or ""
                return _BY_ARGUMENT[name].get(native.partition("(")[0] if "[" not in native else "")
            case Apply(name, function=[_] | ["pg_catalog", _]):
                return _RESULTS.get(name)
        return None

    def _name(self, item: Item) -> str:
        """The name that the server gives an item with no alias; empty if it cannot be told."""
        expression, dialect = item.expression, self.change.dialect
        while isinstance(expression, Cast) and dialect is Dialect.POSTGRES:
            expression = expression.operand
        if isinstance(expression, Reference):
            return expression.name[-1]
        if dialect is Dialect.POSTGRES:
            plain = isinstance(expression, Apply) and expression.operator not in _UNLIKE_THEIR_CALLS
            return (
                "".join(expression.function[-1:]) if isinstance(expression, Apply) and plain else ""
            )
        # MySQL names it by its text, of which we have only what was written with no spaces.
        pairs = pairwise(item.tokens)
        exact = all(a.end == b.start for a, b in pairs) and dialect is not Dialect.SQLSERVER
        bare = all(token.kind in ("word", "symbol", "number") for token in item.tokens)
        text = (
            spell(item.tokens, dialect) if exact and bare and isinstance(expression, Apply) else ""
        )
        return text if len(text) <= _MYSQL_NAME_CHARS else ""


def _owned(owner: list[str], relations: _Relations) -> _Relations:
    return [each for each in relations if not owner or each[0].alias.lower() == owner[-1].lower()]


def _copy(column: Attribute) -> Attribute:
    facets = column.model_dump(include={"name", "type", "native", "nullable", "default", "charset"})
    if column.auto_increment:
        facets["default"] = "0"  # MySQL's copy does not count, and gets a default in its place
    return Attribute(**facets)


def _untyped(name: str) -> Attribute:
    return Attribute(name=name, nullable=None, default=UNKNOWN_DEFAULT)
