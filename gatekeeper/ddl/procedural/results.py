"""What a query's rows come to, where some of them may or may not be there."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

from gatekeeper.ddl.catalog.change import RUN_TIME
from gatekeeper.ddl.procedural.values import (
    AtLeast,
    Row,
    Value,
    as_text,
    either,
    is_known,
    is_true,
    options,
)
from gatekeeper.ddl.procedural.variables import DDL, OTHER_SQL
from gatekeeper.ddl.syntax.expressions import Constant, Key, Select
from gatekeeper.ddl.syntax.lexer import Token

AGGREGATE = re.compile(r"COUNT(_BIG)?|SUM|AVG|MIN|MAX|EVERY|BOOL_(AND|OR)|GROUP_CONCAT|\w+AGG")
_CLAUSE = re.compile(r"(?i)\s*+(?:add|modify|change)\s")


def exists(rows: Sequence[Row]) -> Value:
    return any(row.sure for row in rows) or (RUN_TIME if rows else False)


def as_scalar(rows: Sequence[Row]) -> Value:
    """The first column of the one row; null if there is none."""
    values = list(map(_first, rows))
    return either(values if any(row.sure for row in rows) else [*values, None])


def merged(rows: Sequence[Row]) -> Row:
    """Whichever of them comes first."""
    names = rows[0].values
    values = {name: either(row.values.get(name, RUN_TIME) for row in rows) for name in names}
    return Row(values, any(row.sure for row in rows))


def arranged(
    results: Sequence[tuple[list[Value], Row]], query: Select, limit: Value
) -> Sequence[Row]:
    """Under DISTINCT, ORDER BY and LIMIT. Each row comes with the values that it is sorted by."""
    ordered = in_order(results, query.order)
    rows = ordered or [row for _, row in results]
    if query.distinct:
        rows = [row for n, row in enumerate(rows) if row not in rows[:n]]
        if len(rows) > 1 and not all(is_known(v) for row in rows for v in row.values.values()):
            rows = [row._replace(sure=False) for row in rows]
    if limit is None or not rows:
        return rows
    if isinstance(limit, int) and all(row.sure for row in rows) and (ordered or len(rows) <= limit):
        return rows[:limit]
    return [merged(rows)] if limit == 1 else [row._replace(sure=False) for row in rows]


def aggregated(name: str, rows: Sequence[Row], separator: Value, *, ordered: bool) -> Value:
    rows = [row for row in rows if _first(row) is not None]
    values = list(map(_first, rows))
    sure = all(row.sure for row in rows)
    if name.startswith("COUNT"):
        certain = sum(row.sure and _is_value(_first(row)) for row in rows)
        return certain if certain == len(rows) else AtLeast(certain)
    if not rows:
        return None
    if name in ("STRING_AGG", "GROUP_CONCAT"):
        return _joined(values, as_text(separator), sure=sure, ordered=ordered)
    if not sure:
        return RUN_TIME
    if name == "ARRAY_AGG":
        return tuple(values)
    if name in ("BOOL_OR", "BOOL_AND", "EVERY") and None not in map(is_true, values):
        return (any if name == "BOOL_OR" else all)(map(is_true, values))
    numbers = [value for value in values if isinstance(value, int)]
    if name in ("SUM", "MIN", "MAX") and len(numbers) == len(values):
        return sum(numbers) if name == "SUM" else sorted(numbers)[0 if name == "MIN" else -1]
    return either(values) if name in ("MIN", "MAX") else RUN_TIME


def gleaned(tokens: Sequence[Token]) -> Value:
    """For what cannot be worked out. If it puts SQL together, its strings show how that starts."""
    texts = [token.value for token in tokens if token.kind == "string"]
    found = [re.sub(r"%(\d+\$)?[sIL]", RUN_TIME, text) for text in texts if DDL.match(text)]
    if not found and not any(OTHER_SQL.match(text) and " " in text for text in texts):
        return RUN_TIME
    return either([*(text + RUN_TIME for text in found), f"SELECT {RUN_TIME}", None])


def _joined(values: list[Value], separator: str, *, sure: bool, ordered: bool) -> Value:
    texts = [as_text(each) for value in values for each in options(value)]
    text, sure = separator.join(texts), sure and len(texts) == len(values)
    if DDL.match(text) or _CLAUSE.match(text):
        return text if sure else either([text, None])  # to doubt them all is to doubt any few
    if sure and (ordered or len(texts) <= 3):
        return text if ordered else either(map(separator.join, permutations(texts)))
    return RUN_TIME


def _first(row: Row) -> Value:
    return next(iter(row.values.values()), RUN_TIME)


def _is_value(value: Value) -> bool:
    return not any(option is None or option == RUN_TIME for option in options(value))


def in_order(results: Sequence[tuple[list[Value], Row]], order: Sequence[Key]) -> list[Row] | None:
    """None if the order cannot be told. That of texts is taken to be by their characters."""
    if not order or any(isinstance(key, Constant) for key, _ in order):
        return None
    with suppress(ValueError):
        for n, (_, descends) in reversed(list(enumerate(order))):
            results = sorted(results, key=lambda each: _rank(each[0][n]), reverse=descends)
        return [row for _, row in results]
    return None


def _rank(value: Value) -> tuple[int, str]:
    if isinstance(value, int):
        return value, ""
    if isinstance(value, AtLeast) and value.column:
        return value.least, ""
    if isinstance(value, str) and is_known(value):
        return 0, value
    raise ValueError
