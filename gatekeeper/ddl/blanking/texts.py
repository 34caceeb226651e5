"""SQL that a script puts together from strings, so that it is blanked as the one text that it is.

    'ALTER TABLE ' || name || ' ADD a int COMMENT ''' || note || ''''

reads `ALTER TABLE <hole> ADD a int COMMENT '<hole>'`, in which `name` matters and `note` does not.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from gatekeeper.ddl.blanking.clauses import Tokens, items, key_at, reach
from gatekeeper.ddl.blanking.edits import Edit, edited
from gatekeeper.ddl.syntax.cursor import keywords
from gatekeeper.ddl.syntax.grammar import OBJECTS
from gatekeeper.ddl.syntax.lexer import Token

HOLE = "gatekeeper_hole"

_JOINS = keywords("|| +")
_ENDS = keywords(", ; FROM WHERE INTO USING THEN ELSE WHEN AS UNION LOOP ORDER SEPARATOR = <> IS")
_QUOTES = keywords("QUOTE QUOTE_LITERAL QUOTE_NULLABLE")
_FIELD = re.compile(r"%(?:(\d{1,3})\$)?(.)")
_STATEMENT = re.compile(
    rf"""(?isx) (?: \s | --[^\n]*+ | /\*.*?\*/ )*+ (?:
    (?: create | alter | drop | rename ) \s+ (?: (?!column\b) \w+ \s+ ){{0,3}}?
        (?: {"|".join(sorted(OBJECTS - {"DEFAULT", "PARTITION", "RANGE"}))} ) \b
        (?! \s+ (?: set \s+ default | default | enum ) \b )
    | set \s+ (?: password \b
        | (?! (?: default | not | data ) \b ) [@\w.]+ (?: \s+ [@\w.]+ )? \s* (?: :?= | to \b ) )
    | (?: select | insert | replace | update | delete | merge | with | copy | load | grant | revoke
        | comment | truncate | call | do | exec | execute | use | if | begin | declare | print
        | backup | restore | start ) \s
    | change \s+ (?: master | replication ) \b )"""
)
_FOR_A_TABLE = re.compile(r"(?i)\s*+(?:alter|create|drop|rename|truncate)\s++table\s")


def is_for_a_table(token: Token) -> bool:
    return token.kind == "string" and bool(_FOR_A_TABLE.match(token.value))


def is_statement(text: str) -> bool:
    """Whether it starts as one does. `SET DEFAULT 'x'` and `ADD a int` are only parts of one."""
    return bool(_STATEMENT.match(text))


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    string: Token | None = None
    """That has the text, from `offset` on."""
    offset: int = 0
    hole: Tokens = ()
    """The expression that the text stands for."""


class Text:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._pieces = list(pieces)
        self._starts = list(accumulate((len(piece.text) for piece in self._pieces), initial=0))
        self.text = "".join(piece.text for piece in self._pieces)

    def holes(self) -> Iterator[tuple[Tokens, range]]:
        """Each expression, and where it stands."""
        for piece, start in zip(self._pieces, self._starts, strict=False):
            if piece.hole:
                yield piece.hole, range(start, start + len(piece.text))

    def strings(self, edits: Sequence[Edit]) -> dict[Token, str]:
        """What each string holds after these edits of the whole. They leave the holes alone."""
        own: dict[Token, list[Edit]] = {p.string: [] for p in self._pieces if p.string}
        for start, end, new in edits:
            for piece, at in zip(self._pieces, self._starts, strict=False):
                first, last = max(start - at, 0), min(end - at, len(piece.text))
                if piece.string and first < last:
                    own[piece.string].append(Edit(piece.offset + first, piece.offset + last, new))
                    new = ""
        return {string: edited(string.value, each) for string, each in own.items()}


def operand_end(tokens: Tokens, start: int) -> int:
    """The end of the run of operands that `||` or `+` joins."""
    return reach(tokens, start, _ENDS)


def joined(tokens: Tokens) -> list[Piece]:
    return [piece for operand in items(tokens, _JOINS) for piece in _operand(operand)]


def of_call(function: str, arguments: Sequence[Tokens]) -> list[Piece]:
    """Empty unless it is a function that joins texts."""
    if not arguments:
        return []
    first, *rest = arguments
    if function == "CONCAT":
        return [piece for argument in arguments for piece in joined(argument)]
    if function == "CONCAT_WS" and len(first) == 1 and rest:
        parts = ([Piece(first[0].value), *joined(argument)] for argument in rest)
        return [*[piece for part in parts for piece in part][1:], Piece("", first[0])]
    if function == "FORMAT":
        return list(_formatted(joined(first), rest))
    return []


def _operand(tokens: Tokens) -> list[Piece]:
    if tokens and all(token.kind == "string" for token in tokens):
        return [Piece(token.value, token) for token in tokens]
    if tokens and tokens[0].kind == "string" and key_at(tokens, 1) == "::":
        return [Piece(tokens[0].value, tokens[0])]
    return [Piece(f"'{HOLE}'" if _quotes(tokens) else HOLE, hole=tokens)]


def _quotes(tokens: Tokens) -> bool:
    """Whether it gives a literal. SQL Server's way is `QUOTENAME(@password, '''')`."""
    by_name = key_at(tokens, 0) == "QUOTENAME" and [t.value for t in tokens[-2:]] == ["'", ")"]
    return by_name or key_at(tokens, 0) in _QUOTES


def _formatted(template: list[Piece], arguments: list[Tokens]) -> Iterator[Piece]:
    place = 0
    for piece in template:
        copied = 0
        for field in _FIELD.finditer(piece.text) if piece.string else ():
            yield Piece(piece.text[copied : field.start()], piece.string, copied)
            copied = field.end()
            if field[2] == "%":
                yield Piece("%")
                continue
            place = int(field[1] or place + 1)
            argument = arguments[place - 1] if 0 < place <= len(arguments) else ()
            yield Piece(
                f"'{HOLE}'" if field[2] == "L" or _quotes(argument) else HOLE, hole=argument
            )
        yield Piece(piece.text[copied:], piece.string, copied, piece.hole)
