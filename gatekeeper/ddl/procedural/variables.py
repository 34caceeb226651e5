"""The variables of a connection and of the running block, and how doubt spreads to them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.scope import Scope
from gatekeeper.ddl.procedural.values import Value, either, options
from gatekeeper.ddl.syntax.lexer import Token
from gatekeeper.model.limits import MAX_COLUMNS
from gatekeeper.model.tables import Dialect

T = TypeVar("T")

DDL = re.compile(r"(?i)\s*+(?:alter|create|drop|rename|truncate|exec|execute|call|if|use)\s")
OTHER_SQL = re.compile(
    r"(?i)\s*+(?:select|insert|update|delete|merge|with|set|do|grant|revoke|comment|analyze"
    r"|refresh|reindex|lock|print|dbcc)\b"
)
_PREPARED = "PREPARED "


def prepared(name: str) -> str:
    """The variable that holds a prepared statement's text."""
    return _PREPARED + name.upper()


def held(scope: Scope) -> dict[str, Value]:
    """By name, in capitals."""
    if scope.values is None:
        scope.values = {name: _restored(texts) for name, texts in scope.session.variables.items()}
    return scope.values


def assign(change: Change, name: str, value: Value) -> None:
    name = name.upper()
    held(change.scope)[name] = value
    local = change.dialect is Dialect.SQLSERVER and change.calls
    if _outlives_block(name) and not local:
        change.scope.session.variables[name] = _stored(value)


def forget_assigned(change: Change, tokens: Sequence[Token]) -> None:
    """For a statement that sets variables in a way that is not followed, as FETCH may."""
    keys = [token.key for token in tokens]
    into = False
    for before, key, after in zip(["", *keys], keys, [*keys[1:], ""], strict=False):
        into = key == "INTO" or (into and (key == "," or key.startswith("@")))
        direct = after == "=" and (before in ("EXEC", "EXECUTE") or keys[0] == "UPDATE")
        set_here = into or direct or after in (":", "OUT", "OUTPUT")
        if key.startswith("@") and set_here:
            assign(change, key, RUN_TIME)


@contextmanager
def frame(change: Change, own: Mapping[str, Value]) -> Iterator[dict[str, Value]]:
    """For a routine or a DO block, which sees its own variables and the connection's."""
    scope, outer = change.scope, held(change.scope)
    scope.values = inner = _shared(change, outer) | {n.upper(): v for n, v in own.items()}
    try:
        yield inner
    finally:
        outer.update(_shared(change, inner))
        scope.values = outer


def one_of(change: Change, cause: str, branches: Sequence[Callable[[], T]]) -> list[T]:
    """As `Change.either`. A variable may then hold what any of the branches left in it."""
    values = held(change.scope)
    start, ends = dict(values), []

    def from_the_start(branch: Callable[[], T]) -> T:
        values.clear()
        values.update(start)
        result = branch()
        ends.append(dict(values))
        return result

    results = change.either(cause, [partial(from_the_start, branch) for branch in branches])
    for name in {name for end in ends for name in end}:
        left = [end.get(name, RUN_TIME) for end in ends]
        if name not in start or any(value is not start[name] for value in left):
            assign(change, name, either(left))
    return results


def is_sql(value: Value) -> bool:
    return isinstance(value, str) and bool(DDL.match(value) or OTHER_SQL.match(value))


def _shared(change: Change, values: Mapping[str, Value]) -> dict[str, Value]:
    if change.dialect is Dialect.SQLSERVER:
        return {}
    return {name: value for name, value in values.items() if _outlives_block(name)}


def _outlives_block(name: str) -> bool:
    return name.startswith(("@", _PREPARED))


def _stored(value: Value) -> list[str]:
    """Only DDL, bare names and counts are saved, as any other value may be data."""

    def text(option: Value) -> str:
        if isinstance(option, int) and 0 <= option <= MAX_COLUMNS:
            return str(int(option))
        if isinstance(option, str) and (DDL.match(option) or option.isidentifier()):
            return option
        return "" if option in (None, "") or is_sql(option) else RUN_TIME

    return [] if value is None else list(dict.fromkeys(map(text, options(value))))


def _restored(texts: list[str]) -> Value:
    """An empty text stands for SQL that changes no table, or for none."""
    quiet = either([f"SELECT {RUN_TIME}", None])
    values = (int(text) if text.isdecimal() else text or quiet for text in texts)
    return either(values) if texts else None
