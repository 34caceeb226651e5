"""Reads expressions and queries into a tree. A part that cannot be read stays as its tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.ddl.syntax.lexer import Token, Unreadable
from gatekeeper.model.tables import Dialect


@dataclass(frozen=True, slots=True)
class Constant:
    value: str | int | bool | None


@dataclass(frozen=True, slots=True)
class Reference:
    """To a column or a variable. The last part of the name may be `*`."""

    name: Name


@dataclass(frozen=True, slots=True)
class Apply:
    """An operator, or a function."""

    operator: str
    """In capitals, and without its schema."""
    operands: Sequence["Expression"]
    function: Name = ()
    """The name as it was written, where it is a function."""
    window: bool = False
    order: Sequence["Key"] = ()
    """In which an aggregate takes its rows."""


@dataclass(frozen=True, slots=True)
class Cast:
    operand: "Expression"
    type: Sequence[Token]


@dataclass(frozen=True, slots=True)
class Unread:
    tokens: Sequence[Token]


@dataclass(frozen=True, slots=True)
class Item:
    expression: "Expression"
    alias: str | None
    tokens: Sequence[Token]


@dataclass(slots=True)
class Source:
    relation: "Expression"
    """A reference to a table, a query, or a function that gives rows."""
    alias: str
    columns: Sequence[str] = ()
    join: str = "INNER"
    on: "Expression | None" = None
    merged: bool = False
    """It is joined with USING or NATURAL."""


@dataclass(slots=True)
class Select:
    tokens: Sequence[Token]
    items: list[Item] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    where: "Expression | None" = None
    order: list["Key"] = field(default_factory=list)
    limit: "Expression | None" = None
    distinct: bool = False
    further: set[str] = field(default_factory=set)
    """The first words of its other clauses, such as GROUP and UNION."""
    common: dict[str, Source] = field(default_factory=dict)
    """The queries that WITH names."""


Expression: TypeAlias = Constant | Reference | Apply | Cast | Unread | Select
Key: TypeAlias = tuple[Expression, bool]
"""What rows are sorted by, and whether it descends."""

_NOT, _COMPARISON, _SIGN = 3, 5, 9
_PRECEDENCE = {
    "OR": 1,
    "AND": 2,
    "IS": 4,
    **dict.fromkeys(keywords("= <> != < <= > >= IN LIKE ILIKE BETWEEN NOT"), _COMPARISON),
    "||": 6,
    **dict.fromkeys("+-", 7),
    **dict.fromkeys("*/%", 8),
}
_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
_QUERIES = keywords("SELECT WITH VALUES TABLE")
_CLAUSES = keywords(
    """FROM INTO WHERE GROUP HAVING WINDOW ORDER LIMIT OFFSET FETCH FOR WITH OPTION UNION INTERSECT
    EXCEPT ;"""
)
_SET_OPERATIONS = keywords("UNION INTERSECT EXCEPT")
_JOINS = keywords(", JOIN INNER CROSS LEFT RIGHT FULL NATURAL STRAIGHT_JOIN")
_TYPE_WORDS = keywords("VARYING PRECISION WITH WITHOUT TIME ZONE")
_NEVER_ALIASES = keywords(
    """END NULL TRUE FALSE ISNULL NOTNULL PRECISION VARYING ZONE YEAR MONTH DAY HOUR MINUTE
    SECOND"""
)


def read_expression(cursor: Cursor) -> Expression:
    """All that lies ahead of the cursor, which stays where it is."""
    own = Cursor(cursor.tokens[cursor.index :], cursor.dialect)
    try:
        expression = _query(own) if own.key in _QUERIES else _operation(own, 0)
        own.take(";")
        own.finish()
    except (Unreadable, RecursionError):
        return Unread(own.tokens)
    return expression


def listed(cursor: Cursor) -> list[Cursor]:
    """Uses up the rest as a list, in which `ARRAY[1, 2]` is one item."""
    items: list[Cursor] = []
    while not cursor.done:
        items.append(_until(cursor, lambda at: at.key == ","))
        cursor.take(",")
    return items


def spell(tokens: Sequence[Token], dialect: Dialect) -> str:
    """Text that gives these tokens again. It has no comments."""
    mysql = dialect in (Dialect.MYSQL, Dialect.MARIADB)
    quotes = {"string": "'", "quoted": "`" if mysql else '"'}
    pieces = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        text = (
            token.value.replace("\\", "\\\\") if mysql and token.kind == "string" else token.value
        )
        if quote := quotes.get(token.kind):
            text = quote + text.replace(quote, quote * 2) + quote
        pieces.append(" " + text if before and before.end != token.start else text)
    return "".join(pieces)


def _operation(cursor: Cursor, floor: int) -> Expression:
    left = _operand(cursor)
    while (precedence := _PRECEDENCE.get(cursor.key, 0)) > floor:
        negated = cursor.take("NOT")
        operator = cursor.next().key
        if operator == "IS":
            negated, operator = cursor.take("NOT"), "IS NOT DISTINCT FROM"
            negated ^= cursor.take("DISTINCT", "FROM")
        if operator == "BETWEEN":
            low = _operation(cursor, precedence)
            cursor.expect("AND")
            high = _operation(cursor, precedence)
            left = Apply("AND", [Apply(">=", [left, low]), Apply("<=", [left, high])])
        elif operator == "IN":
            group = cursor.group()
            query = group.key in _QUERIES
            members = read_expression(group) if query else Apply("ARRAY", _arguments(group))
            left = Apply("IN", [left, members])
        elif operator == "=" and cursor.take_any(("ANY", "SOME")):
            left = Apply("IN", [left, read_expression(cursor.group())])
        else:
            left = Apply(operator, [left, _operation(cursor, precedence)])
        left = Apply("NOT", [left]) if negated else left
    return left


def _operand(cursor: Cursor) -> Expression:
    if cursor.take("NOT"):
        return Apply("NOT", [_operation(cursor, _NOT)])
    if sign := cursor.take_any(("-", "!")):
        operand = _operation(cursor, _SIGN)
        return Apply("NOT", [operand]) if sign == "!" else Apply("-", [Constant(0), operand])
    operand = _primary(cursor)
    while cursor.take("::"):
        start = cursor.index
        cursor.dotted()
        while cursor.key in _TYPE_WORDS or cursor.key in ("(", "[", "]"):
            cursor.skip()
        operand = Cast(operand, cursor.since(start).tokens)
    return operand


def _primary(cursor: Cursor) -> Expression:
    token = cursor.peek()
    if token.kind == "string":
        text = cursor.string()
        while cursor.peek().kind == "string":
            text += cursor.string()
        return Constant(text)
    if token.kind == "number" and token.value.isdecimal():
        return Constant(cursor.integer())
    if token.kind in ("number", "binary"):
        return Unread([cursor.next()])
    if word := cursor.take_any(_CONSTANTS):
        return Constant(_CONSTANTS[word])
    if cursor.at("("):
        return read_expression(cursor.group())
    if cursor.take("CASE"):
        return _case(cursor)
    if cursor.take("ARRAY", "["):
        members = _arguments(_until(cursor, lambda at: at.key == "]"))
        cursor.expect("]")
        return Apply("ARRAY", members, ("array",))
    name: Name = ()
    while not name or cursor.take("."):
        name += ("*",) if cursor.take("*") else (cursor.name(),)
    return _call(cursor, name) if cursor.at("(") else Reference(name)


def _call(cursor: Cursor, name: Name) -> Expression:
    start, group, operator = cursor.index, cursor.group(), name[-1].upper()
    if operator == "CAST":
        operand = read_expression(group.until(("AS",)))
        group.expect("AS")
        return Cast(operand, group.tokens[group.index :])
    order: list[Key] = []
    if group.key in _QUERIES:
        operands = [read_expression(group)]
    else:
        operands = _arguments(group.until(("ORDER", "SEPARATOR")))
        order = _keys(group.until(("SEPARATOR",))) if group.take("ORDER", "BY") else []
        operands += [_primary(group)] if group.take("SEPARATOR") else []
        group.finish()
    if cursor.take("FILTER") or cursor.take("WITHIN", "GROUP"):
        cursor.group()
        operands = [Unread(cursor.since(start).tokens)]
    if window := cursor.take("OVER"):
        cursor.skip()
    return Apply(operator, operands, name, window, order)


def _arguments(cursor: Cursor) -> list[Expression]:
    return [_argument(item) for item in listed(cursor)]


def _argument(item: Cursor) -> Expression:
    if (item.peek(1).key, item.peek(2).key) not in (("=", ">"), (":", "=")):
        return read_expression(item)
    name = item.name()
    item.index += 2
    return Apply("=>", [Constant(name), read_expression(item)])


def _case(cursor: Cursor) -> Expression:
    """Its operands are each condition and its result, and then the result for the rest."""
    subject = None if cursor.at("WHEN") else _operation(cursor, 0)
    operands: list[Expression] = []
    while cursor.take("WHEN"):
        test = _operation(cursor, 0)
        cursor.expect("THEN")
        operands += [Apply("=", [subject, test]) if subject else test, _operation(cursor, 0)]
    operands.append(_operation(cursor, 0) if cursor.take("ELSE") else Constant(None))
    cursor.expect("END")
    return Apply("CASE", operands)


def _query(cursor: Cursor) -> Expression:
    if cursor.take("VALUES"):
        rows = [Apply("ARRAY", _arguments(row.group())) for row in cursor.split()]
        return Apply("VALUES", rows)
    select = Select(cursor.tokens)
    if cursor.take("WITH"):
        _read_common(cursor, select)
    if cursor.take("TABLE"):
        select.items = [Item(Reference(("*",)), None, [])]
        select.sources = [_source(_until(cursor, _at_clause))]
    else:
        cursor.expect("SELECT")
        _read_items(cursor, select)
    while word := cursor.take_any(_CLAUSES):
        if word in _SET_OPERATIONS:
            cursor.index = len(cursor.tokens)
        _read_clause(word, _until(cursor, _at_clause), select)
    return select


def _read_common(cursor: Cursor, select: Select) -> None:
    recursive = cursor.take("RECURSIVE")
    while not select.common or cursor.take(","):
        name, columns = cursor.name(), _names(cursor)
        cursor.expect("AS")
        cursor.until(("(",))
        query = cursor.group()
        relation = Unread(query.tokens) if recursive else read_expression(query)
        select.common[name.lower()] = Source(relation, name, columns)


def _read_items(cursor: Cursor, select: Select) -> None:
    select.distinct = cursor.take_any(("DISTINCT", "ALL")) == "DISTINCT"
    if cursor.take("ON"):
        cursor.group()
        select.further.add("ON")
    if cursor.dialect is Dialect.SQLSERVER and cursor.take("TOP"):
        select.limit = read_expression(cursor.group()) if cursor.at("(") else _primary(cursor)
        select.further.update(filter(None, [cursor.take_any(("PERCENT",))]))
    select.items = [_item(item) for item in listed(_until(cursor, _at_clause))]


def _read_clause(word: str, clause: Cursor, select: Select) -> None:
    if word == "FROM":
        while not clause.done:
            select.sources.append(_source(clause))
    elif word == "WHERE":
        select.where = read_expression(clause)
    elif word == "LIMIT":
        select.limit = read_expression(clause)
    elif word == "ORDER" and clause.take("BY"):
        select.order = _keys(clause)
    elif word not in ("INTO", ";"):
        select.further |= {word, *(t.key for t in clause.tokens if t.key in ("ROLLUP", "CUBE"))}


def _keys(cursor: Cursor) -> list[Key]:
    return [(read_expression(key.until(("ASC", "DESC"))), key.at("DESC")) for key in listed(cursor)]


def _item(item: Cursor) -> Item:
    tokens, dialect = item.tokens, item.dialect
    if dialect is Dialect.SQLSERVER and item.peek(1).key == "=":
        alias = item.next().value
        item.next()
        return Item(read_expression(item), alias, tokens[2:])
    whole, last = read_expression(item), Cursor(tokens[-1:], dialect)
    if len(tokens) > 2 and tokens[-2].key == "AS":
        rest = tokens[:-2]
    elif isinstance(whole, Unread) and _ends_in_alias(tokens):
        rest = tokens[:-1]
    else:
        return Item(whole, None, tokens)
    return Item(read_expression(Cursor(rest, dialect)), last.name(), rest)


def _ends_in_alias(tokens: Sequence[Token]) -> bool:
    """As `max(a) best` does, and `a COLLATE c` does not."""
    if len(tokens) > 1 and tokens[-1].kind == "string":
        return tokens[-2].key == ")"  # as MySQL allows
    if len(tokens) < 2 or tokens[-1].kind not in ("word", "quoted"):
        return False
    before = tokens[-2]
    closed = before.key in (")", "]", "END") or before.kind in ("quoted", "string", "number")
    named = before.kind == "word" and (len(tokens) == 2 or tokens[-3].kind == "symbol")
    operator = before.key in ("COLLATE", "BINARY", "DIV", "MOD", "XOR", "REGEXP", "OVER")
    return (closed or (named and not operator)) and tokens[-1].key not in _NEVER_ALIASES


def _source(cursor: Cursor) -> Source:
    words = set()
    while word := cursor.take_any(_JOINS | {"OUTER", "LATERAL", "ONLY"}):
        words.add(word)
    own = _until(cursor, lambda at: _at_join(at) or at.key in ("ON", "USING"))
    relation = _primary(own) if not own.at("(") else _derived(own.group())
    own.take("AS")
    named = relation.name if isinstance(relation, Reference) else getattr(relation, "function", ())
    source = Source(relation, "".join(named[-1:]) if own.done else own.name(), _names(own))
    own.finish()
    source.join = next(iter(words & {"LEFT", "RIGHT", "FULL"}), "INNER")
    source.merged = "NATURAL" in words or cursor.at("USING")
    if cursor.take_any(("ON", "USING")):
        source.on = read_expression(_until(cursor, _at_join))
    return source


def _derived(group: Cursor) -> Expression:
    if group.key not in _QUERIES and not group.at("("):
        raise group.unexpected("a query")  # joins in parentheses
    return read_expression(group)


def _names(cursor: Cursor) -> list[str]:
    return [item.name() for item in cursor.group().split()] if cursor.at("(") else []


def _at_clause(cursor: Cursor) -> bool:
    if cursor.at("WITH", "TIME") or cursor.peek(-1).key in (".", "AS", "DISTINCT", "WITHIN"):
        return False
    return cursor.key in _CLAUSES


def _at_join(cursor: Cursor) -> bool:
    return cursor.key in _JOINS and not (cursor.at("LEFT", "(") or cursor.at("RIGHT", "("))


def _until(cursor: Cursor, stops: Callable[[Cursor], bool]) -> Cursor:
    start, brackets = cursor.index, 0
    while not cursor.done and (brackets or not stops(cursor)):
        brackets += (cursor.key == "[") - (cursor.key == "]")
        cursor.skip()
    return cursor.since(start)
