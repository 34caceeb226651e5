"""Cuts a block or a routine into its conditions and simple statements, without parsing it.

The fold's own readers refuse a text at its first fault, and PL/pgSQL's tells no offsets. A text
that cannot be read must be blanked all the same.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from gatekeeper.ddl.procedural.nodes import Branch, Loop, Node
from gatekeeper.ddl.sqlserver.batches import read_nodes
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Lexer, Token, Unreadable
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.tables import Dialect

Tokens: TypeAlias = Sequence[Token]

CONDITIONS = keywords("IF ELSIF ELSEIF WHEN WHILE CASE UNTIL EXIT CONTINUE")
LOOPS = keywords("FOR FOREACH")

_OPENERS = keywords("BEGIN NOT ATOMIC ELSE LOOP REPEAT EXCEPTION THEN ;")
_NESTING = {"(": 1, "[": 1, "CASE": 1, ")": -1, "]": -1, "END": -1}
_IF, _END, _RETURN = (Token("word", word, word, -1, -1) for word in ("IF", "END", "RETURN"))


def lexed(text: str, dialect: Dialect) -> list[Token]:
    """Up to the first fault."""
    lexer, tokens = Lexer(text, dialect), []
    with suppress(Unreadable):
        while (token := lexer.next()).kind != "end":
            tokens.append(token)
    return tokens


def key_at(tokens: Tokens, index: int) -> str:
    return tokens[index].key if 0 <= index < len(tokens) else ""


def reach(tokens: Tokens, start: int, stops: frozenset[str] = frozenset()) -> int:
    """The index of the first of these keys outside brackets and CASE, or else of their end."""
    depth = 0
    for index in range(start, len(tokens)):
        key = tokens[index].key
        if not depth and key in stops:
            return index
        depth += _NESTING.get(key, 0) if key_at(tokens, index - 1) != "." else 0
        if depth < 0:
            return index
    return len(tokens)


def closing(tokens: Tokens, opening: int) -> int:
    """The index of the parenthesis that closes this one, or else of the end."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].key == "(") - (tokens[index].key == ")")
        if not depth:
            return index
    return len(tokens)


def items(tokens: Tokens, separators: frozenset[str] = frozenset(",")) -> Iterator[Tokens]:
    start = 0
    while start < len(tokens):
        end = reach(tokens, start, separators)
        yield tokens[start:end]
        start = end + 1


def clauses(tokens: Tokens, dialect: Dialect) -> Iterator[Tokens]:
    """A condition starts with its keyword, such as IF."""
    if dialect is Dialect.SQLSERVER:
        with suppress(Unreadable):
            yield from _of_a_batch(read_nodes(Cursor(tokens, dialect)))
            return
    start, postgres = 0, dialect is Dialect.POSTGRES
    while start < len(tokens):
        keys = [key_at(tokens, start + ahead) for ahead in range(4)]
        if skipped := _opening(keys, postgres=postgres):
            start += skipped
            continue
        end = next((n for n in range(start, len(tokens)) if tokens[n].key == ";"), len(tokens))
        own = tokens[start:end]
        if keys[0] in CONDITIONS | LOOPS:
            own = own[: reach(own, 1, keywords("THEN LOOP DO"))]
            start += 1
        elif keys[2:] == ["HANDLER", "FOR"]:
            own = own[: _past_errors(own)]
        elif keys[:2] == ["SET", "STATEMENT"]:
            own = own[: reach(own, 1, keywords("FOR")) + 1]
        yield own
        start += len(own)


def guarded(block: Sequence[Tokens], index: int) -> range | None:
    """The clauses that depend on the IF or ELSIF at this index; None if that cannot be told."""
    if key_at(block[index], 0) not in ("IF", "ELSIF", "ELSEIF"):
        return None
    depth = 1
    for end in range(index + 1, len(block)):
        keys = key_at(block[end], 0), key_at(block[end], 1)
        depth += (keys[0] == "IF") - (keys == ("END", "IF"))
        if not depth:
            return range(index + 1, end)
    return None


def _of_a_batch(nodes: Sequence[Node]) -> Iterator[Tokens]:
    """As the other dialects would write them, with an END IF. Any jump reads as a RETURN."""
    for node in nodes:
        match node:
            case Statement():
                yield node.tokens
            case Branch():
                yield [_IF, *(node.condition.tokens if node.condition else ())]
                yield from _of_a_batch([*node.then, *node.otherwise])
                yield [_END, _IF]
            case Loop():
                yield from _of_a_batch(node.body)
            case _:
                yield [_RETURN]


def _opening(keys: list[str], *, postgres: bool) -> int:
    """How many tokens only lead up to a clause: a keyword of structure, or a label."""
    if keys[0] in _OPENERS or (postgres and keys[0] == "DECLARE"):
        return 1
    if postgres:
        return 5 * (keys[:2] == ["<", "<"])
    return 2 * (keys[1] == ":" and keys[2] != "=")


def _past_errors(handler: Tokens) -> int:
    """Where the statement starts in `DECLARE EXIT HANDLER FOR SQLSTATE '42S21', 1050 ...`."""
    index = 4
    while True:
        while key_at(handler, index) in ("SQLSTATE", "VALUE", "NOT"):
            index += 1
        if key_at(handler, index + 1) != ",":
            return index + 1
        index += 2
