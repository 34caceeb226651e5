"""Where a clause takes its values from, and which variables it puts them in."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from gatekeeper.ddl.blanking.clauses import CONDITIONS, LOOPS, Tokens, items, key_at, reach
from gatekeeper.ddl.procedural.routines import RESULT
from gatekeeper.ddl.procedural.views import view_named
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.syntax.scripts import DATA
from gatekeeper.model.tables import Dialect

_QUERIES = keywords("SELECT PERFORM WITH VALUES FETCH")
_STARTS_THE_TABLES = keywords("FROM INSERT UPDATE DELETE MERGE")
_BEFORE_A_TABLE = keywords("FROM JOIN INTO UPDATE ,")
_AFTER_THE_TABLES = keywords("WHERE SET VALUES GROUP ORDER SELECT RETURNING")
_JUMPS = keywords("RETURN EXIT CONTINUE LEAVE ITERATE")
_RAISES = keywords("RAISE SIGNAL RESIGNAL")
_LEVELS = keywords("DEBUG LOG INFO NOTICE WARNING")
_RUNS_A_VARIABLE = re.compile(
    r"(?:PREPARE \S+ FROM|EXEC(?:UTE)?(?: IMMEDIATE| \(|(?: SYS \.)? SP_EXECUTESQL)?) (\S+)(?: \))?"
)
_ASSIGNS = keywords("= : DEFAULT FOR")


class Flow(NamedTuple):
    targets: frozenset[str]
    """In capitals."""
    source: Tokens


def of(clause: Tokens, dialect: Dialect) -> Iterator[Flow]:
    verb = clause[0].key
    if verb in LOOPS:
        split = reach(clause, 1, keywords("IN"))
        yield Flow(_names(clause[1:split]), clause[split + 1 :])
    elif verb == "RETURN":
        yield Flow(frozenset([RESULT]), clause[1:])
    elif verb in _QUERIES:
        into = clause[reach(clause, 0, keywords("INTO")) :]
        named = _names(into[: reach(into, 0, keywords("FROM WHERE"))])
        own = (t for n, t in enumerate(clause) if t.key[:1] == "@" and _is_set(clause, n, dialect))
        # The last query of a function in SQL is its result.
        result = dialect is Dialect.POSTGRES and verb != "PERFORM" and not named
        yield Flow(named | _names(list(own)) | {"FOUND", *[RESULT] * result}, clause)
    elif verb in ("SET", "DECLARE") and dialect is not Dialect.POSTGRES:
        together = verb == "DECLARE" and dialect is not Dialect.SQLSERVER
        for item in [clause[1:]] if together else items(clause[1:]):
            split = reach(item, 0, _ASSIGNS)
            yield Flow(_names(item[: split if together else 1]), item[split + 1 :])
    elif verb not in CONDITIONS and dialect is Dialect.POSTGRES:
        yield Flow(_names(clause[:1]), clause[reach(clause, 0, _ASSIGNS) + 1 :])


def assigned(clause: Tokens, dialect: Dialect) -> frozenset[str]:
    own = of(clause, dialect) if clause and clause[0].key not in _RAISES else ()
    return frozenset(target for flow in own if flow.source for target in flow.targets)


def jumps(clause: Tokens, *, handled: bool) -> bool:
    """Whether it decides what runs next. With no handler, a script is taken never to raise."""
    raises = key_at(clause, 0) in _RAISES and key_at(clause, 1) not in _LEVELS
    return key_at(clause, 0) in _JUMPS or (raises and handled)


def has_a_handler(tokens: Tokens) -> bool:
    keys = [token.key for token in tokens]
    return not {("EXCEPTION", "WHEN"), ("HANDLER", "FOR")}.isdisjoint(pairwise(keys))


def run_at_once(pair: Sequence[Tokens], dialect: Dialect) -> Flow | None:
    """Of `SET @s = ...` and `PREPARE p FROM @s`, the assignment."""
    words = " ".join(token.value.upper() for token in pair[-1][:8])
    if len(pair) < 2 or not pair[0] or not (runs := _RUNS_A_VARIABLE.fullmatch(words)):
        return None
    own = list(of(pair[0], dialect))
    return own[0] if [flow.targets for flow in own] == [{runs[1]}] else None


def sources(query: Tokens, dialect: Dialect) -> tuple[bool, int]:
    """Whether it reads the catalog; and if it reads only rows, the index from which it does.

    No condition on rows can be decided, so the literals from there on make no difference.
    """
    start = reach(query, 0, _STARTS_THE_TABLES)
    if start >= len(query) or key_at(query, start - 1) == "DISTINCT":
        return False, len(query)
    tables, others = [], False
    index, end = start, reach(query, start + 1, _AFTER_THE_TABLES)
    while (index := reach(query, index, _BEFORE_A_TABLE) + 1) < end:
        cursor = Cursor(query, dialect)
        cursor.index = index
        with suppress(Unreadable):
            name = cursor.dotted()
            if not cursor.at("(") or query[start].key in DATA:
                tables.append(name)
                continue
        others = True
    if any(view_named(name) or name[-1] == "geometry_columns" for name in tables):
        return True, len(query)
    rows = tables and not others and tables[0][-1].lower() != "dual"
    return False, start if rows else len(query)


def executed(statement: Tokens) -> tuple[str, Tokens]:
    """The procedure's last name and its arguments, of SQL Server's `EXEC @code = dbo.p 1, 2`."""
    index = int(statement[0].key in ("EXEC", "EXECUTE"))
    index += 2 * (key_at(statement, index + 1) == "=")
    while key_at(statement, index + 1) == "." or key_at(statement, index) == ".":
        index += 1
    return "".join(t.value.upper() for t in statement[index : index + 1]), statement[index + 1 :]


def makes_a_table(clause: Tokens, dialect: Dialect, *, in_a_block: bool) -> bool:
    """As SELECT ... INTO does, where it does not set variables."""
    creates = dialect is Dialect.SQLSERVER or (dialect is Dialect.POSTGRES and not in_a_block)
    return creates and clause[0].key == "SELECT" and any(t.key == "INTO" for t in clause)


def _is_set(clause: Tokens, index: int, dialect: Dialect) -> bool:
    return (
        key_at(clause, index + 1) in ("=", "+")
        if dialect is Dialect.SQLSERVER
        else (key_at(clause, index + 1) == ":")
    )


def _names(tokens: Tokens) -> frozenset[str]:
    named = (token for token in tokens if token.kind in ("word", "quoted"))
    return frozenset(token.value.upper() for token in named if token.key != "INTO")
