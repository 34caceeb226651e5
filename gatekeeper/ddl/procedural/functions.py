"""The operators and built-in functions that guards are written with. None reads the catalog."""

import operator
import re
from collections.abc import Callable
from functools import partial

from gatekeeper.ddl.catalog.change import RUN_TIME
from gatekeeper.ddl.procedural.values import (
    NOT_NULL,
    AtLeast,
    Oid,
    Value,
    as_number,
    as_text,
    compared,
    equal,
    has_gaps,
    is_known,
    lifted,
    like,
    truth,
)
from gatekeeper.model.limits import MAX_STATEMENT_CHARS
from gatekeeper.model.tables import Dialect

_FORMAT_FIELD = re.compile(r"%(?:(\d{1,3})\$)?(.)")
_LARGEST = 10**18


def apply(dialect: Dialect, name: str, arguments: list[Value]) -> Value:
    function, counts = _FUNCTIONS.get(name, (None, ()))
    if not function or len(arguments) not in counts:
        return RUN_TIME
    if sum(len(text) for text in arguments if isinstance(text, str)) > MAX_STATEMENT_CHARS:
        return RUN_TIME
    return lifted(partial(function, dialect), *arguments)


def is_function(name: str) -> bool:
    return name in _FUNCTIONS


def _strict(function: Callable[..., Value]) -> Callable[..., Value]:
    """Null if any argument is."""
    return lambda dialect, *values: None if None in values else function(dialect, *values)


def _on_text(function: Callable[..., Value]) -> Callable[..., Value]:
    def on_known(_: Dialect, *values: Value) -> Value:
        texts = list(map(as_text, values))
        return RUN_TIME if any(map(has_gaps, texts)) else function(*texts)

    return _strict(on_known)


def _ordered(holds: Callable[[int, int], bool]) -> Callable[..., Value]:
    def compare(_: Dialect, left: Value, right: Value) -> Value:
        if isinstance(left, AtLeast) and left.least == right and holds(0, 0) == holds(1, 0):
            return holds(0, 0)
        order = compared(left, right)
        return RUN_TIME if order is None else holds(order, 0)

    return _strict(compare)


def _arithmetic(function: Callable[[int, int], int]) -> Callable[..., Value]:
    def calculate(dialect: Dialect, left: Value, right: Value) -> Value:
        joins = function is operator.add and dialect is Dialect.SQLSERVER
        if joins and not isinstance(left, int) and not isinstance(right, int):
            return _joined(dialect, left, right)
        one, other = as_number(left), as_number(right)
        if one is None or other is None or abs(result := function(one, other)) > _LARGEST:
            return RUN_TIME
        return result

    return _strict(calculate)


def _connective(decisive: bool) -> Callable[..., Value]:
    def connect(_: Dialect, *values: Value) -> Value:
        truths = list(map(truth, values))
        return next((each for each in (decisive, RUN_TIME, None) if each in truths), not decisive)

    return connect


def _not(_: Dialect, value: Value) -> Value:
    held = truth(value)
    return not held if isinstance(held, bool) else held


def _is_null(value: Value) -> Value:
    # Any text that was joined to an unknown value may be null for it.
    unsure = isinstance(value, str) and RUN_TIME in value and value != NOT_NULL
    return RUN_TIME if unsure else value is None


def _same(dialect: Dialect, left: Value, right: Value) -> Value:
    if left is None or right is None:
        return _is_null(right if left is None else left)
    return equal(dialect, left, right)


def _coalesce(_: Dialect, *values: Value) -> Value:
    first = next((value for value in values if value is not None), None)
    return first if _is_null(first) != RUN_TIME else RUN_TIME


def _isnull(dialect: Dialect, *values: Value) -> Value:
    """MySQL's tests a value, and SQL Server's replaces it."""
    return _is_null(*values) if len(values) == 1 else _coalesce(dialect, *values)


def _nullif(dialect: Dialect, left: Value, right: Value) -> Value:
    same = equal(dialect, left, right)
    return RUN_TIME if same == RUN_TIME else None if same else left


def _joined(_: Dialect, *values: Value) -> Value:
    texts = list(map(as_text, values))
    return RUN_TIME if set(texts) == {RUN_TIME} else "".join(texts).replace(NOT_NULL, RUN_TIME)


def _pipes(dialect: Dialect, left: Value, right: Value) -> Value:
    if isinstance(left, tuple) or isinstance(right, tuple):
        return RUN_TIME
    if dialect in (Dialect.MYSQL, Dialect.MARIADB) and int in {type(left), type(right)}:
        return RUN_TIME  # OR, unless the server's mode says otherwise
    return _joined(dialect, left, right)


def _concat(dialect: Dialect, *values: Value) -> Value:
    if None in values and dialect in (Dialect.MYSQL, Dialect.MARIADB):
        return None
    return _joined(dialect, *(value for value in values if value is not None))


def _concat_ws(_: Dialect, separator: Value, *values: Value) -> Value:
    texts = (as_text(value) for value in values if value is not None)
    return None if separator is None else as_text(separator).join(texts)


def _quoted(opening: str, closing: str) -> Callable[..., Value]:
    return _strict(lambda _, value: _enclosed(as_text(value), opening, closing))


def _enclosed(text: str, opening: str, closing: str) -> str:
    if opening == "'" and "\\" in text:
        return RUN_TIME  # each server escapes it in a way of its own
    return opening + text.replace(closing, closing * 2) + closing


def _identifier(value: Value) -> str:
    """As `quote_ident`, but for reserved words, which are a syntax error and so never misread."""
    text = as_text(value)
    plain = re.fullmatch(r"[a-z_][a-z0-9_]*", text) and text not in ("user", "order", "group")
    return text if plain else _enclosed(text, '"', '"')


def _format(dialect: Dialect, template: Value, *values: Value) -> Value:
    position = 0

    def filled(found: re.Match[str]) -> str:
        nonlocal position
        if found[2] == "%":
            return "%"
        position = int(found[1] or position + 1)
        value = values[position - 1] if 0 < position <= len(values) else RUN_TIME
        if value is None:
            return "NULL" if found[2] == "L" else ""
        text = as_text(value)
        forms = {"s": text, "I": _identifier(value), "L": _enclosed(text, "'", "'")}
        return forms.get(found[2], RUN_TIME)

    if dialect is not Dialect.POSTGRES or template is None:
        return RUN_TIME
    if None in values and "%I" in as_text(template) and "%s" not in as_text(template):
        return RUN_TIME if "%L" in as_text(template) else None  # the server raises an error
    return _FORMAT_FIELD.sub(filled, as_text(template))


def _replace(_: Dialect, value: Value, old: Value, new: Value) -> Value:
    text, sought, put = map(as_text, (value, old, new))
    large = text.count(sought) * len(put) > MAX_STATEMENT_CHARS
    if large or not sought or has_gaps(text) or has_gaps(sought):
        return RUN_TIME
    return text.replace(sought, put)


def _format_type(_: Dialect, type_: Value, modifier: Value) -> Value:
    if not isinstance(type_, Oid):
        return RUN_TIME
    return type_.text if modifier is None else type_.sized


def _name_of(_: Dialect, value: Value) -> Value:
    return value.text.rpartition(".")[2] if isinstance(value, Oid) else RUN_TIME


def _series(_: Dialect, first: Value, last: Value) -> Value:
    if isinstance(first, int) and isinstance(last, int) and last - first < 1000:
        return tuple(range(first, last + 1))
    return RUN_TIME


def _unnest(_: Dialect, array: Value) -> Value:
    flat = isinstance(array, tuple) and not any(isinstance(each, tuple) for each in array)
    return array if flat else RUN_TIME


def _unequal(dialect: Dialect, left: Value, right: Value) -> Value:
    return _not(dialect, equal(dialect, left, right))


def _length(_: Dialect, value: Value) -> Value:
    plain = isinstance(value, str) and is_known(value) and value.isascii()
    return len(as_text(value)) if plain else RUN_TIME


_ONE, _TWO, _MANY = (1,), (2,), range(1, 1000)
_FUNCTIONS: dict[str, tuple[Callable[..., Value], range | tuple[int, ...]]] = {
    "AND": (_connective(False), _MANY),
    "OR": (_connective(True), _MANY),
    "NOT": (_not, _ONE),
    "=": (equal, _TWO),
    "<>": (_unequal, _TWO),
    "!=": (_unequal, _TWO),
    "<": (_ordered(operator.lt), _TWO),
    "<=": (_ordered(operator.le), _TWO),
    ">": (_ordered(operator.gt), _TWO),
    ">=": (_ordered(operator.ge), _TWO),
    "IS NOT DISTINCT FROM": (_same, _TWO),
    "LIKE": (like, _TWO),
    "ILIKE": (partial(like, caseless=True), _TWO),
    "+": (_arithmetic(operator.add), _TWO),
    "-": (_arithmetic(operator.sub), _TWO),
    "*": (_arithmetic(operator.mul), _TWO),
    "COALESCE": (_coalesce, _MANY),
    "IFNULL": (_coalesce, _TWO),
    "ISNULL": (_isnull, (1, 2)),
    "NULLIF": (_nullif, _TWO),
    "||": (_strict(_pipes), _TWO),
    "CONCAT": (_concat, _MANY),
    "CONCAT_WS": (_concat_ws, _MANY),
    "FORMAT": (_format, _MANY),
    "REPLACE": (_strict(_replace), (3,)),
    "TEXT": (_on_text(str), _ONE),
    "LOWER": (_on_text(str.lower), _ONE),
    "UPPER": (_on_text(str.upper), _ONE),
    "TRIM": (_on_text(lambda text: text.strip(" ")), _ONE),
    "LENGTH": (_strict(_length), _ONE),
    "QUOTE_IDENT": (_strict(lambda _, value: _identifier(value)), _ONE),
    "QUOTE_LITERAL": (_quoted("'", "'"), _ONE),
    "QUOTE": (_quoted("'", "'"), _ONE),
    "QUOTENAME": (_quoted("[", "]"), _ONE),
    "FORMAT_TYPE": (_format_type, _TWO),
    "OBJECT_NAME": (_strict(_name_of), _ONE),
    "TYPE_NAME": (_strict(_name_of), _ONE),
    "GENERATE_SERIES": (_series, _TWO),
    "UNNEST": (_unnest, _ONE),
}
