"""Finds all in a text that may be a value: literals, comments, rows and a client's arguments.

Each is blanked unless the caller says what stands in its place. Lines keep their numbers, so that
a fault is still reported where its author can find it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gatekeeper.ddl.syntax.grammar import may_hold_ddl
from gatekeeper.ddl.syntax.lexer import BLANK, Lexer, Token, Unreadable
from gatekeeper.model.tables import Dialect

LITERALS = ("string", "number", "binary")
MYSQL = (Dialect.MYSQL, Dialect.MARIADB)

_LINE = re.compile(r"[^\n]*")
_LINE_COMMENT = re.compile(r"(?:--|#)[^\n]*")
_COPIED_ROWS = re.compile(r"(?sm).*?(?=^\\\.[ \t]*$|\Z)")
_SQLCMD = re.compile(r"(?i)(?:setvar|on|connect|out|error|r)\b")
_DATABASE = re.compile(r"dbname=(?:'[^']*'|[^\s\"']+)|(?<=://)[^/]*/([^?\s\"']+)")
_FROM_STDIN = re.compile(r"(?i)\bfrom\s+stdin\b")
_DEFINED = frozenset(("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "EXECUTE", "EXEC", "IF"))
"""In what starts so, a word may be a name or a keyword that the fold needs."""
_ACCOUNTS = frozenset(("USER", "ROLE", "LOGIN"))
_AFTER_A_STRING = re.compile(
    r"(?i)(?:as|and|or|not|null|then|else|end|when|from|where|collate|comment|after|before|to|is"
    r"|in|like|default|using|into|language|with|union|order|group|limit|on|for|first|primary"
    r"|unique|check|references|constraint|engine|go|n|e|x|b|_\w+|\$\w*\$?)\b|\$"
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    pieces, copied = [], 0
    for start, end, new in edits:
        lost = text.count("\n", start, end) - new.count("\n")
        pieces += [text[copied:start], new, "\n" * lost]
        copied = end
    return "".join([*pieces, text[copied:]])


def requoted(written: str, value: str, dialect: Dialect) -> str:
    """A string in the quotes of the one that was written so."""
    quote = written[-1]
    if quote == "$":
        tag = written[: written.index("$", 1) + 1]
        return tag + value + tag
    if dialect in MYSQL or written[0] in "eE":
        value = value.replace("\\", "\\\\")
        if value.count("\n") > written.count("\n"):
            value = value.replace("\n", "\\n")
    return written[: written.index(quote) + 1] + value.replace(quote, quote * 2) + quote


def blanks(text: str, dialect: Dialect, instead: Mapping[int, str | None]) -> Iterator[Edit]:
    """In order. `instead` has, by a literal's offset, what to write for it, or None to keep it."""
    lexer, before, verb, stdin = _Comments(text, dialect), ";", "", False
    misquoted = defines = False
    sqlserver = dialect is Dialect.SQLSERVER
    while True:
        passed = lexer.offset
        try:
            token = lexer.next()
        except Unreadable:
            yield from lexer.comments(passed, lexer.offset)
            yield from _unclosed(text, lexer.offset, instead)
            return
        if token.start > passed + 1:
            yield from lexer.comments(passed, token.start)
        if token.kind == "end":
            return
        first = before == ";" or "\n" in text[passed : token.start]
        verb = token.key if before == ";" else verb
        # In `'O'Brien', 'secret'` the quotes are out of step, and the values read as words.
        account = token.key in _ACCOUNTS and before in _DEFINED
        defines = token.key in _DEFINED or (defines and token.key != ";" and not account)
        misquoted |= before == "string" and token.start == passed and _runs_on(text, token)
        misquoted &= not (defines or token.kind == "string" or token.key == ";")
        literal = token.kind in LITERALS and not (sqlserver and before == "GO")
        if literal or instead.get(token.start):
            yield from _literal(text, token, instead)
        elif misquoted and token.kind == "word":
            yield Edit(token.start, token.end, "_")
        elif token.key == (":" if sqlserver else "\\") and (first if sqlserver else before == ";"):
            yield from _client_command(lexer, token)
            token = token._replace(key=";")
        elif token.key == "DELIMITER" and first and dialect in MYSQL:
            _rest_of_line(lexer)
        elif token.key == ";" and stdin:
            yield _copied_rows(lexer)
        stdin = token.key != ";" and (stdin or (token.key == "STDIN" and verb == "COPY"))
        before = token.key or token.kind


def _runs_on(text: str, word: Token) -> bool:
    glued = word.kind == "word" and text[word.start - 1] != "$"
    return glued and not _AFTER_A_STRING.match(text, word.start)


def _literal(text: str, token: Token, instead: Mapping[int, str | None]) -> Iterator[Edit]:
    written = text[token.start : token.end]
    if (new := instead.get(token.start, "''")) is None or new == written:
        return
    if token.kind == "string" and new == f"'{BLANK}'" and written[-1] == "'":
        # Within its quotes, which may be in other pieces of a text that is put together.
        yield Edit(token.start + written.index("'") + 1, token.end - 1, BLANK)
    else:
        yield Edit(token.start, token.end, new)


def _unclosed(text: str, start: int, instead: Mapping[int, str | None]) -> Iterator[Edit]:
    """What is left after a quote that is never closed. The fold asks if that may hold DDL."""
    opener = re.compile(r"\$\w*\$|/\*|.?", re.DOTALL).match(text, start)
    if opener and start not in instead and opener.end() < len(text):
        yield Edit(opener.end(), len(text), BLANK + " ALTER" * may_hold_ddl(text[start:]))


def _client_command(lexer: Lexer, sign: Token) -> Iterator[Edit]:
    """Such as `\\set password ...` of psql, and `:setvar password ...` of sqlcmd."""
    text = lexer.text
    if sign.key == ":" and not _SQLCMD.match(text, sign.end):
        return
    command, _, arguments = _rest_of_line(lexer).partition(" ")
    rows = command == "copy" and _FROM_STDIN.search(arguments)
    kept = "from stdin" if rows else ""
    if command == "u" or (command in ("c", "connect") and sign.key == "\\"):
        kept = arguments
        if "=" in arguments or "://" in arguments:
            found = _DATABASE.search(arguments)
            kept = "" if not found else found[1] or found[0]
    if kept != arguments:
        yield Edit(lexer.offset - len(arguments), lexer.offset, kept)
    if rows:
        yield _copied_rows(lexer)


def _rest_of_line(lexer: Lexer) -> str:
    line = _LINE.match(lexer.text, lexer.offset)
    assert line
    lexer.offset = line.end()
    return line[0]


def _copied_rows(lexer: Lexer) -> Edit:
    rows = _COPIED_ROWS.match(lexer.text, lexer.offset)
    assert rows
    lexer.offset = rows.end()
    return Edit(*rows.span(), "")


class _Comments(Lexer):
    """Tells the comments that it passed over. Those that MySQL runs are none."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        super().__init__(text, dialect)
        self._blocks: list[tuple[int, int]] = []

    def comments(self, start: int, end: int) -> Iterator[Edit]:
        blocks, self._blocks = self._blocks, []
        for opening, closing in (*blocks, (end, end)):
            for line in _LINE_COMMENT.finditer(self.text, start, opening):
                yield Edit(*line.span(), "")
            if closing > opening:
                yield Edit(opening, closing, " ")
            start = closing

    def _comment(self) -> None:
        start, executing = self.offset - 2, self._executing
        self._executing = False
        try:
            super()._comment()
            if not self._executing:
                self._blocks.append((start, self.offset))
        finally:
            self._executing |= executing
