"""The columns of a table that is made from a query, where the query only picks columns."""

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Attribute, Table
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Unreadable

_CLAUSES = keywords("WHERE GROUP HAVING ORDER LIMIT OFFSET FETCH FOR WITH OPTION")
_SET_OPERATIONS = keywords("UNION INTERSECT EXCEPT ROLLUP CUBE GROUPING")
_COMPUTED = "the columns come from a query that does more than pick them from one table"


def selected(change: Change, query: Cursor) -> list[Attribute]:
    """Copies of the source's columns. Each dialect decides which of their facets carry over."""
    while query.at("("):
        query, outer = query.group(), query
        _refuse_set_operations(outer)
    if query.take("TABLE"):
        items = None
    elif query.take("SELECT"):
        query.take_any(("DISTINCT", "ALL"))
        if query.take("TOP"):
            query.skip()
        items = query.until(("FROM", "INTO")).split()
        query.until(("FROM",))
    else:
        raise Unreadable(_COMPUTED)
    if (items and not query.take("FROM")) or query.at("("):
        raise Unreadable(_COMPUTED)
    source = change.known(query.dotted())
    query.take("AS")
    if len(query.until(_CLAUSES).tokens) > 1:  # more than an alias
        raise Unreadable(_COMPUTED)
    _refuse_set_operations(query)
    if items is None:
        return [_copy(column, column.name) for column in source.columns if not column.invisible]
    return [column for item in items for column in _picked(item, source)]


def _picked(item: Cursor, source: Table) -> list[Attribute]:
    if item.peek(1).key == ".":
        item.index += 2
    if item.take("*"):
        item.finish()
        return [_copy(column, column.name) for column in source.columns if not column.invisible]
    if item.peek().kind not in ("word", "quoted"):
        raise Unreadable(_COMPUTED)
    name = alias = item.name()
    if item.take("AS") or item.peek().kind in ("word", "quoted"):
        alias = item.name()
    column = source.find(name)
    if not column or not item.done:
        raise Unreadable(_COMPUTED)
    return [_copy(column, alias)]


def _copy(column: Attribute, name: str) -> Attribute:
    facets = column.model_dump(include={"type", "native", "nullable", "default", "charset"})
    if column.auto_increment:
        facets["default"] = "0"  # MySQL's copy does not count, and gets a default in its place
    return Attribute(name=name, **facets)


def _refuse_set_operations(rest: Cursor) -> None:
    rest.until(_SET_OPERATIONS)
    if not rest.done:
        raise Unreadable(_COMPUTED)
