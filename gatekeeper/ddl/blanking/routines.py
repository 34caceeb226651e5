"""Where the parts of a routine's definition, or of a DO block, are in its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gatekeeper.ddl.blanking.clauses import Tokens, closing, items, key_at, reach
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import may_hold_ddl, read_head
from gatekeeper.ddl.syntax.lexer import BLANK, Token
from gatekeeper.model.tables import Dialect

_MODES = keywords("IN OUT INOUT VARIADIC")
_TRAITS = keywords(
    """COMMENT LANGUAGE SQL NOT DETERMINISTIC CONTAINS NO READS MODIFIES DATA SECURITY DEFINER
    INVOKER"""
)
_TABLE_DDL = re.compile(
    r"(?i)(['\"]?)\s*+\b((?:alter|create|drop|rename)\s+table\s+"
    r"(?:if\s+(?:not\s+)?exists\s+)?(?:only\s+)?"
    r"(?:\w+|\"\w+\")(?:\.(?:\w+|\"\w+\"))*)"
)


@dataclass(frozen=True, slots=True)
class RoutineText:
    name: str = ""
    """The last part, in capitals."""
    names: Tokens = ()
    """As it was written, which under ANSI_QUOTES is in strings."""
    parameters: Sequence[tuple[str, Tokens]] = ()
    """Each name, with its default."""
    outputs: Sequence[str] = ()
    body: Tokens = ()
    quoted: Token | None = None
    """The body, if it is a string."""
    language: str = "plpgsql"


def read_routine(tokens: Tokens, kind: str, dialect: Dialect) -> RoutineText | None:
    """None for one whose body is never followed, such as a trigger. Raises `Unreadable`."""
    if kind == "DO":
        return RoutineText(quoted=_quoted(tokens, "DO"), language=_language(tokens, "plpgsql"))
    if kind not in ("PROCEDURE", "PROC", "FUNCTION"):
        return None
    cursor = Cursor(tokens, dialect)
    read_head(cursor)
    cursor.take("IF", "NOT", "EXISTS")
    start, name = cursor.index, cursor.dotted()
    opening = cursor.index
    if dialect is Dialect.SQLSERVER:
        end = _as_of_the_body(tokens, opening)
        head = tokens[opening + cursor.at("(") : end]
    else:
        end = closing(tokens, opening)
        head = tokens[opening + 1 : end]
    declared = [item for item in items(head) if item]
    parameters = [(_name(each), each[reach(each, 0, keywords("= DEFAULT")) :]) for each in declared]
    rest, postgres = tokens[end + 1 :], dialect is Dialect.POSTGRES
    return RoutineText(
        name[-1].upper(),
        tokens[start:opening],
        parameters,
        [_name(each) for each in declared if {t.key for t in each} & {"OUT", "INOUT", "OUTPUT"}],
        rest[_start_of_the_body(rest, dialect) :],
        _quoted(rest, "AS") if postgres else None,
        _language(rest, "sql"),
    )


def in_outline(body: str) -> str:
    """Of a body in another language, the fold only asks which tables it may have DDL for."""
    heads = [f"EXECUTE {quote}{head}{quote};" for quote, head in _TABLE_DDL.findall(body)]
    return " ".join(heads) or ("EXECUTE" if may_hold_ddl(body) else BLANK)


def _name(parameter: Tokens) -> str:
    return parameter[len(parameter) > 1 and parameter[0].key in _MODES].value.upper()


def _as_of_the_body(tokens: Tokens, start: int) -> int:
    """Not that of `@name AS sysname`, nor of `WITH EXECUTE AS OWNER`."""
    index = reach(tokens, start, keywords("AS"))
    while index < len(tokens) and key_at(tokens, index - 1).startswith(("@", "EXECUTE")):
        index = reach(tokens, index + 1, keywords("AS"))
    return index


def _start_of_the_body(rest: Tokens, dialect: Dialect) -> int:
    if dialect is Dialect.SQLSERVER:
        return 0
    if dialect is Dialect.POSTGRES or key_at(rest, 0) == "RETURNS":
        return reach(rest, 0, keywords("BEGIN RETURN"))
    others = (n for n, t in enumerate(rest) if t.key not in _TRAITS and t.kind != "string")
    return next(others, len(rest))


def _quoted(tokens: Tokens, after: str) -> Token | None:
    for index, token in enumerate(tokens):
        before = key_at(tokens, index - 1)
        if token.kind == "string" and (before == after or (after == "DO" and before != "LANGUAGE")):
            return token
    return None


def _language(tokens: Tokens, default: str) -> str:
    named = (token for n, token in enumerate(tokens) if key_at(tokens, n - 1) == "LANGUAGE")
    return next((token.value.lower() for token in named), default)
