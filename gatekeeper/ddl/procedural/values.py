"""What an expression comes to, as far as that can be told without the server.

Null is None. `RUN_TIME` is any value at all, and a text that holds it is known in part, as
`'DROP INDEX ' || name` is.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

from gatekeeper.ddl.catalog.change import RUN_TIME
from gatekeeper.ddl.catalog.scope import UNLISTED_PARTITION, UNNAMED_DATABASE
from gatekeeper.model.tables import Dialect

NOT_NULL = RUN_TIME * 2
OTHER_CONSTRAINT = "gatekeeper_other_constraint_key"
"""The name of one that is not the primary key, so that DDL which drops it changes no shape."""
UNNAMED_DEFAULT = "gatekeeper_default_of_"
"""Starts the name of a default for which SQL Server has made one up."""
DISPLAY_WIDTH = "0" * 16 + "11"
"""That of an integer, which is not kept. DDL that repeats it still reads as a number."""

_STAND_INS = (
    UNNAMED_DATABASE,
    UNLISTED_PARTITION,
    OTHER_CONSTRAINT,
    UNNAMED_DEFAULT,
    DISPLAY_WIDTH,
)
_GAPS = re.compile("|".join((RUN_TIME, *_STAND_INS)))
_MOST_OPTIONS = 16


@dataclass(frozen=True, slots=True)
class Either:
    options: tuple["Value", ...]


@dataclass(frozen=True, slots=True)
class AtLeast:
    """A number, such as the count of rows of which some are certain."""

    least: int
    column: tuple[str, str] | None = None
    """The table and the column whose number it is, which tell it from another's."""


@dataclass(frozen=True, slots=True)
class Oid:
    """A table, column, constraint, type or schema, as the system catalog refers to it."""

    kind: str
    id: str
    text: str = field(compare=False)
    """How the server prints it."""
    sized: str = field(default=RUN_TIME, compare=False)
    """Of a column's type: the same, with its length."""


class Caseless(str):
    """MySQL compares this text without regard to case, as it does a column's name."""

    __slots__ = ()


class Cased(str):
    """MySQL compares this text byte for byte, as it does a table's name."""

    __slots__ = ()


Value: TypeAlias = (
    str | int | Either | AtLeast | Oid | tuple["Value", ...] | Mapping[str, "Value"] | None
)


class Row(NamedTuple):
    values: Mapping[str, Value]
    sure: bool = True
    """If not, it stands for any number of rows like it, or for none."""


def options(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, Either) else (value,)


def either(values: Iterable[Value]) -> Value:
    found: list[Value] = []
    for option in (option for value in values for option in options(value)):
        if option == RUN_TIME or len(found) > _MOST_OPTIONS:
            return RUN_TIME
        if option not in found:
            found.append(option)
    return found[0] if len(found) == 1 else Either(tuple(found))


def lifted(function: Callable[..., Value], *arguments: Value) -> Value:
    """The function's result for each value that its arguments may have."""
    choices = [options(argument) for argument in arguments]
    if prod(map(len, choices)) > _MOST_OPTIONS**2:
        return RUN_TIME
    return either(function(*chosen) for chosen in product(*choices))


def is_known(value: Value) -> bool:
    return not (isinstance(value, Either | AtLeast) or (isinstance(value, str) and has_gaps(value)))


def has_gaps(text: str) -> bool:
    return bool(_GAPS.search(text))


def is_true(value: Value) -> bool | None:
    """Whether a condition of this value holds; None if that cannot be told."""
    answers = {False if option is None else truth(option) for option in options(value)}
    return bool(answers.pop()) if answers in ({True}, {False}) else None


def truth(value: Value) -> Value:
    """True, False, null or `RUN_TIME`."""
    if isinstance(value, AtLeast) and value.least > 0:
        return True
    number = as_number(value)
    return None if value is None else RUN_TIME if number is None else number != 0


def as_number(value: Value) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value):
        return int(value)
    return value if isinstance(value, int) else None


def as_text(value: Value) -> str:
    if isinstance(value, Oid):
        return value.text
    return str(value) if isinstance(value, str) or type(value) is int else RUN_TIME


def equal(dialect: Dialect, left: Value, right: Value) -> Value:
    match left, right:
        case (None, _) | (_, None):
            return None
        case str(one), str(other):
            return _same_text(dialect, one, other)
        case Oid(), Oid():
            return left == right
        case AtLeast(_, (table, column)), AtLeast(_, (other_table, other)) if table == other_table:
            return column == other
    order = compared(left, right)
    return RUN_TIME if order is None else order == 0


def compared(left: Value, right: Value) -> int | None:
    """The sign of the difference of two numbers."""
    one, other = as_number(left), as_number(right)
    if isinstance(left, AtLeast) and other is not None:
        return 1 if left.least > other else None
    if isinstance(right, AtLeast) and one is not None:
        return -1 if right.least > one else None
    return None if one is None or other is None else (one > other) - (one < other)


def like(dialect: Dialect, text: Value, pattern: Value, *, caseless: bool = False) -> Value:
    if text is None or pattern is None:
        return None
    if not isinstance(text, str) or not isinstance(pattern, str) or has_gaps(pattern):
        return RUN_TIME
    if pattern.count("%") > 3 or len(text) > 256 or "[" in pattern:  # the first two bound the time
        return RUN_TIME
    wild = {"%": ".*", "_": "[^\0]"}
    expression = "".join(wild.get(p) or re.escape(p[-1]) for p in re.findall(r"(?s)\\?.", pattern))
    subject = _GAPS.sub("\0", text)
    if re.fullmatch(expression, subject, re.DOTALL):
        return True
    if re.fullmatch(expression, subject, re.DOTALL | re.IGNORECASE):
        return caseless or _ignores_case(dialect, text, pattern)
    return RUN_TIME if has_gaps(text) else False


def _same_text(dialect: Dialect, one: str, other: str) -> Value:
    if one == other and not has_gaps(one.replace(UNNAMED_DATABASE, "")):
        return True
    if has_gaps(one) or has_gaps(other):
        # `int(...)` is not `text`, whatever stands in the gap.
        starts = sorted((_GAPS.split(text)[0].lower() for text in (one, other)), key=len)
        return RUN_TIME if starts[1].startswith(starts[0]) else False
    return one.lower() == other.lower() and _ignores_case(dialect, one, other)


def _ignores_case(dialect: Dialect, *texts: str) -> Value:
    kinds = set(map(type, texts))
    if dialect is Dialect.POSTGRES or Cased in kinds:
        return False
    return True if dialect is Dialect.SQLSERVER or Caseless in kinds else RUN_TIME
