"""Tells whether two spellings of a generated column's expression are one expression.

A migration has `price * qty + 1`, and the server prints that back as ``((`price` * `qty`) + 1)``.
Spellings that differ in more than is undone here count as different, which is the safe error.
"""

import hashlib

from gatekeeper.ddl.syntax.cursor import Cursor

_BINDING = {
    **dict.fromkeys(("*", "/", "%", "DIV", "MOD"), 6),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("=", "<", ">", "<=", ">=", "<>", "!="), 4),
    "AND": 3,
    "OR": 2,
    **dict.fromkeys(("", ",", "CASE", "WHEN", "THEN", "ELSE", "END", "AS"), 0),
}
"""How tightly each operator holds its operands. What merely parts two expressions has 0."""
_TERM = 9
_ARROWS = {1: "JSON_EXTRACT({} , {})", 2: "JSON_UNQUOTE(JSON_EXTRACT({} , {}))"}

_Piece = str | list["_Piece"]


def digest(expression: Cursor) -> str:
    """The same for one expression. It keeps the expression's literals out of what is stored."""
    text = _joined(_bare([_pieces(expression)]))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _pieces(cursor: Cursor) -> list[_Piece]:
    """A call is one piece, and so is a group that needs its parentheses."""
    pieces: list[_Piece] = []
    while not cursor.done:
        if cursor.at("("):
            pieces.append(_pieces(cursor.group()))
        elif pieces and cursor.take("-", ">"):
            call = _ARROWS[1 + cursor.take(">")]
            pieces[-1] = call.format(pieces[-1], repr(cursor.next().value))
        elif (token := cursor.next()).kind == "string":
            pieces.append(repr(token.value))
        elif token.kind == "word" and token.key not in _BINDING and cursor.at("("):
            pieces.append(f"{token.key}({_joined(_pieces(cursor.group()))})")
        else:
            pieces.append(token.value.upper())
    return _bare(pieces)


def _bare(pieces: list[_Piece]) -> list[_Piece]:
    """Without the parentheses that the order of operators makes needless."""
    bare: list[_Piece] = []
    for left, piece, right in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        own, before, after = _loosest(piece), _holds(left), _holds(right)
        needless = before == after == 0 or before < own >= after
        bare += piece if isinstance(piece, list) and needless else [piece]
    return bare


def _loosest(piece: _Piece) -> int:
    """Of a group's operators. With any that is not in the table, the group keeps its brackets."""
    if isinstance(piece, str) or not len(piece) % 2:
        return 0
    return min((_BINDING.get(str(operator), 0) for operator in piece[1::2]), default=_TERM)


def _holds(neighbour: _Piece) -> int:
    return _BINDING.get(str(neighbour), _TERM)


def _joined(pieces: list[_Piece]) -> str:
    return " ".join(each if isinstance(each, str) else f"({_joined(each)})" for each in pieces)
