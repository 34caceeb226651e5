"""The literals of a CREATE or an ALTER that are part of a shape."""

import hashlib
from collections.abc import Iterator

from gatekeeper.ddl.blanking.clauses import Tokens, closing, key_at, reach
from gatekeeper.ddl.blanking.edits import LITERALS, MYSQL
from gatekeeper.ddl.blanking.texts import HOLE
from gatekeeper.ddl.syntax.cursor import keywords
from gatekeeper.ddl.syntax.lexer import BLANK, Token
from gatekeeper.model.tables import Dialect

SMALL = 4
"""A number of so many characters is kept outside rows: a count, a code, a bound of a loop."""

_SIZED = keywords(
    """CHAR CHARACTER VARCHAR NCHAR NVARCHAR VARYING BIT BINARY VARBINARY FLOAT TIME TIMESTAMP
    INTERVAL SECOND"""
)
_TYPES_WITH_STRINGS = keywords("ENUM GEOMETRY GEOGRAPHY")
_NAMED_BY_A_STRING = keywords("COLLATE CHARSET ENGINE")
_AFTER_A_DEFAULT = keywords(", CHECK CONSTRAINT REFERENCES OPTIONS SERVER PARTITION USING")
_ACCOUNTS = keywords("USER ROLE SERVER")
_QUERIES = keywords("SELECT WITH VALUES TABLE")
_BEFORE_VALUES = keywords("CHECK IN THAN FROM TO WHERE")
"""And a parenthesis: what is in it is compared with rows."""
_BEFORE_A_NAME = keywords(
    """TABLE TABLES EXISTS DATABASE SCHEMA VIEW SEQUENCE INDEX KEY CONSTRAINT COLUMN ADD DROP CHANGE
    MODIFY ALTER RENAME TO AS AFTER LIKE REFERENCES ON FOR USE TRUNCATE FROM JOIN UNIQUE . ( ,"""
)


def needed(
    tokens: Tokens, kind: str, dialect: Dialect, text: str
) -> Iterator[tuple[Token, str | None]]:
    """Each with what to write for it, or None to keep it. `kind` is empty where it is not told."""
    mysql, of_columns = dialect in MYSQL, kind in ("TABLE", "TYPE", "DOMAIN", "")
    generates = of_columns and dialect is not Dialect.SQLSERVER
    index = values_until = 0
    query = next((n for n, token in enumerate(tokens) if token.key == "SELECT"), len(tokens))
    naming = range(query, reach(tokens, query, keywords("FROM WHERE")) if mysql else query)
    while index < len(tokens):
        token, before = tokens[index], key_at(tokens, index - 1)
        if (end := _past_needed(tokens, index, mysql=mysql, generated=generates)) > index:
            yield from ((each, None) for each in tokens[index:end])
            index = end
            continue
        values_until = max(values_until, _past_values(tokens, index, mysql=mysql))
        valued = index < values_until
        if token.kind in LITERALS and kind == "PUBLICATION" and valued:
            yield token, _digest(token)  # Only whether a row filter has changed is asked.
        elif token.kind == "number" and of_columns:
            yield token, _of_its_type(tokens, index, named=index in naming) if valued else None
        elif token.kind == "string" and (
            kind in ("TYPE", "PUBLICATION")
            or _is_a_setting(tokens, index, mysql=mysql)
            or (
                mysql
                and kind not in _ACCOUNTS
                and text[token.start] == '"'
                and _is_a_name(tokens, index, valued=valued)
            )
            or (mysql and of_columns and before == "AS")
            or before == HOLE.upper()
        ):
            yield token, None
        index += 1


def _past_needed(tokens: Tokens, index: int, *, mysql: bool, generated: bool) -> int:
    """The end of the default, the labels or the generating expression that starts here."""
    key, opens = tokens[index].key, key_at(tokens, index + 1) == "("
    if key == "DEFAULT" and not mysql:
        return reach(tokens, index + 1, _AFTER_A_DEFAULT)
    if key == "DEFAULT":  # One term, as the next may be `CONNECTION '...'`.
        end = index + 1 + (key_at(tokens, index + 1) in ("-", "+"))
        if "(" in (key_at(tokens, end), key_at(tokens, end + 1)) and not _is_literal(tokens, end):
            return closing(tokens, end + (key_at(tokens, end) != "("))
        end += key_at(tokens, end).startswith(("_", "DATE", "TIME"))
        while _is_literal(tokens, end):
            end += 1
        return end
    labels = key in _TYPES_WITH_STRINGS or key == HOLE.upper() or (mysql and key == "SET")
    computed = key == "AS" and generated and opens and not _holds_a_query(tokens, index + 1)
    return closing(tokens, index + 1) if opens and (labels or computed) else index


def _holds_a_query(tokens: Tokens, opening: int) -> bool:
    return any(token.key in _QUERIES for token in tokens[opening : closing(tokens, opening)])


def _past_values(tokens: Tokens, index: int, *, mysql: bool) -> int:
    """The end of the condition, bounds, conversion or query that starts here."""
    key, opens = tokens[index].key, key_at(tokens, index + 1) == "("
    if key in _BEFORE_VALUES and opens:
        return closing(tokens, index + 1)
    if key == "USING" and not mysql:
        return reach(tokens, index + 1, frozenset(","))
    query = key == "SELECT" or (key == "VALUES" and key_at(tokens, index - 1) in ("AS", "("))
    return len(tokens) if query else index


def _is_literal(tokens: Tokens, index: int) -> bool:
    return index < len(tokens) and tokens[index].kind in LITERALS


def _is_a_setting(tokens: Tokens, index: int, *, mysql: bool) -> bool:
    """Such as `CHARACTER SET = 'latin1'`."""
    setting = key_at(tokens, index - 1 - (key_at(tokens, index - 1) == "="))
    return setting in _NAMED_BY_A_STRING or (mysql and setting == "SET")


def _is_a_name(tokens: Tokens, index: int, *, valued: bool) -> bool:
    """Under ANSI_QUOTES, double quotes hold names. The lexer takes them for strings."""
    before, earlier = key_at(tokens, index - 1), key_at(tokens, index - 2)
    if valued:
        return before in ("AS", "FROM", "JOIN", ".") or key_at(tokens, index + 1) == "."
    renamed = not before and earlier in ("CHANGE", "COLUMN")
    return before in _BEFORE_A_NAME or renamed


def _of_its_type(tokens: Tokens, index: int, *, named: bool) -> str | None:
    """A column that is made from a query takes its type, or on MySQL its name, from a number."""
    number = tokens[index]
    in_a_call = key_at(tokens, index - 1) in ("(", ",") and tokens[index - 1].end == number.start
    if len(number.value) <= SMALL or (named and in_a_call) or is_a_size(tokens, index):
        return None
    if not number.value.isdecimal():
        return "0.0"
    return "1" if int(number.value[:19]) < 2**31 else "9" * min(len(number.value), 19)


def _digest(literal: Token) -> str:
    return f"'{BLANK} {hashlib.sha256(literal.value.encode()).hexdigest()[:8]}'"


def is_a_size(tokens: Tokens, index: int) -> bool:
    sized = key_at(tokens, index - 1) == "(" and key_at(tokens, index - 2) in _SIZED
    return sized and tokens[index].kind == "number"
