"""Splits a script into statements, as the `mysql` and `psql` clients do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import ROUTINES, RUN_ON, read_head
from gatekeeper.ddl.syntax.lexer import Lexer, Malformed, Token, Unreadable
from gatekeeper.model.limits import MAX_STATEMENT_CHARS
from gatekeeper.model.tables import Dialect

OVERSIZE = f"the statement is over the limit of {MAX_STATEMENT_CHARS:,} characters"

MIGRATION_HISTORY = re.compile(
    r"""(?isx) \s*+ (?:into|from) \s [^;(]{0,200}? (?: migrations_?history \b
    | \( \s*+ \W? migration_?id \W? \s*+ , \s*+ \W? product | where \s++ \W? migration_?id \b )"""
)
"""What follows the verb of a statement on Entity Framework's history, whose rows guards ask."""

DATA = keywords("INSERT REPLACE UPDATE DELETE MERGE COPY")
_BEFORE_ROWS = keywords("VALUES VALUE IN")
_NEVER_IN_DATA = keywords("CREATE ALTER DROP RENAME")
_FLAT_ROWS = {
    escapes: re.compile(rf"(?s)(?:\s*+,?\s*+\((?:[\w\s,.+]++|-(?!-)|{string})*+\))*+")
    for escapes, string in ((True, r"'(?:[^'\\]++|\\.)*+'"), (False, r"'[^'\\]*+'"))
}
_CATALOG = re.compile(
    r"""(?isx) (?: \s | --[^\n]* | /\*.*?\*/ | (?:from|into|only)\b | "?pg_catalog"?\s*\. )*+
    "?pg_(?:enum|type|attribute|attrdef|class|constraint|index|inherits|namespace|publication\w*)\b"""
)
_LINE = re.compile(r"[^\n]*")
_END_OF_COPY = re.compile(r"^\\\.[ \t]*$", re.MULTILINE)
_PAST_THE_HEAD = keywords("; delimiter BEGIN CASE END DO")
_UNCOUNTED_ENDS = keywords("IF LOOP WHILE REPEAT FOR")


@dataclass(frozen=True, slots=True)
class Statement:
    line: int
    text: str
    tokens: list[Token]
    """Only the first, for a statement that holds data."""
    fault: str | None = None
    """Why it could not be read to its end. The script stops there."""
    unread: str = ""
    """After a fault, the rest of the script."""
    for_views: bool = False
    """It is in the comment with which mysqldump marks what it writes for a view."""
    among_data: Sequence[Token] = ()
    """What is no value in a statement that holds data: each `f(` and `@n :`, once."""


def edits_a_catalog(statement: Statement, dialect: Dialect) -> bool:
    if dialect is not Dialect.POSTGRES or not statement.tokens:
        return False
    verb = statement.tokens[0]
    return verb.key in DATA and bool(_CATALOG.match(statement.text, len(verb.value)))


class Splitter:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self._text = text
        self._dialect = dialect
        self._postgres = dialect is Dialect.POSTGRES
        self._lexer = Lexer(text, dialect)
        self._delimiter = ";"
        self._among_data: dict[tuple[str, ...], list[Token]] = {}

    def __iter__(self) -> Iterator[Statement]:
        text, line, counted = self._text, 1, 0
        while True:
            tokens: list[Token] = []
            fault = None
            try:
                more = self._read(tokens)
            except Unreadable as error:
                fault, more = str(error), False
            if tokens or fault:
                offset = self._lexer.offset
                start, end = (tokens[0].start, tokens[-1].end) if tokens else (offset, offset)
                line, counted = line + text.count("\n", counted, start), start
                unread, for_views = (
                    text[end:] if fault else "",
                    text.endswith("/*!50001 ", 0, start),
                )
                among = [token for each in self._among_data.values() for token in each]
                self._among_data.clear()
                yield Statement(line, text[start:end], tokens, fault, unread, for_views, among)
            if not more:
                return

    def _read(self, tokens: list[Token]) -> bool:
        """Fills in the next statement's tokens, and says whether the script goes on."""
        first = self._next()
        if first.key == "DELIMITER" and not self._postgres:
            words = self._rest_of_line().split()
            if not words:
                raise Malformed("DELIMITER names no delimiter")
            self._delimiter = words[0]
        elif first.key == "\\":
            self._client_command(first, tokens)
        elif first.key in DATA and not (self._edits_a_catalog(first) or self._logs(first)):
            tokens.append(first)
            return self._skip_data(tokens)
        else:
            return self._read_statement(first, tokens)
        return True

    def _read_statement(self, token: Token, tokens: list[Token]) -> bool:
        depth = 0
        compound: bool | None = None
        while token.kind != "end":
            if compound is None and token.key in _PAST_THE_HEAD:
                compound = self._is_compound([*tokens, token])
            if token.key == "delimiter":
                return True
            if token.key == ";" and not (compound and (depth > 0 or self._delimiter != ";")):
                return True
            if token.key == "\\" and self._lexer.text.startswith(("g", "G"), token.end):
                self._client_command(token, tokens)
                return True
            if compound:
                depth += self._nesting(tokens[-1].key if tokens else "", token.key)
            tokens.append(token)
            if token.end - tokens[0].start > MAX_STATEMENT_CHARS:
                del tokens[64:]
                raise Malformed(OVERSIZE)
            token = self._next()
        if depth > 0:
            raise Malformed("a BEGIN or a parenthesis is never closed")
        return False

    def _is_compound(self, tokens: list[Token]) -> bool:
        """Whether semicolons may be inside it. The binlog has routines with no DELIMITER."""
        verb, _, kind = read_head(Cursor(tokens, self._dialect))
        if verb == "BEGIN" and not self._postgres:
            return self._lexer.text[tokens[0].end :][:40].upper().split()[:1] == ["NOT"]
        if verb in _UNCOUNTED_ENDS or verb == "CASE":  # which MariaDB runs outside a routine too
            return self._delimiter != ";"
        return verb in ("CREATE", "ALTER") and (kind in ROUTINES or kind == "RULE")

    def _nesting(self, before: str, key: str) -> int:
        if before == "END" and key in _UNCOUNTED_ENDS:
            return 1  # takes back the END, whose opening word was not counted
        if key in ("(", ")"):  # a rule lists its statements in parentheses
            return 1 if key == "(" else -1
        if before in (".", "END") and key != "END":
            return 0
        opens = ("ATOMIC", "CASE") if self._postgres else ("BEGIN", "CASE")
        return (key in opens) - (key == "END" and before != ".")

    def _edits_a_catalog(self, verb: Token) -> bool:
        """Rows of PostgreSQL's own catalogs are no data, so such a statement is read whole."""
        return self._postgres and verb.key != "COPY" and bool(_CATALOG.match(self._text, verb.end))

    def _logs(self, verb: Token) -> bool:
        return verb.key != "COPY" and bool(MIGRATION_HISTORY.match(self._text, verb.end))

    def _skip_data(self, tokens: list[Token]) -> bool:
        lexer, rows, stdin = self._lexer, _FLAT_ROWS[not self._postgres].match, False
        token, before = tokens[0], ""
        name: list[Token] = []
        while True:
            if not name and (skipped := rows(lexer.text, lexer.offset)):
                lexer.offset = skipped.end()
            last, token = token, self._next()
            if name and token.key in ("(", ":") and before not in ("INTO", "COPY"):
                self._among_data[tuple(each.value for each in name)] = [*name, token]
            if name and "." in (last.key, token.key):
                name.append(token)
            else:
                named = token.kind in ("word", "quoted") and token.key not in _BEFORE_ROWS
                name, before = [token] * named, last.key
            if token.kind == "end" or token.key in (";", "delimiter"):
                break
            if token.key in _NEVER_IN_DATA and self._table_follows():
                tokens.clear()
                self._read_statement(token, tokens)
                raise Malformed(RUN_ON)
            stdin |= token.key == "STDIN"
        if stdin and tokens[0].key == "COPY":
            self._skip_copy()
        return token.kind != "end"

    def _table_follows(self) -> bool:
        offset = self._lexer.offset
        key = self._lexer.next().key
        self._lexer.offset = offset
        return key == "TABLE"

    def _skip_copy(self) -> None:
        end = _END_OF_COPY.search(self._text, self._lexer.offset)
        if not end:
            raise Malformed("the rows of a COPY never end")
        self._lexer.offset = end.end()

    def _client_command(self, backslash: Token, tokens: list[Token]) -> None:
        """Becomes one token: the key is `\\connect`, and the value is its arguments."""
        command, _, arguments = self._rest_of_line().strip().partition(" ")
        if command == "copy" and re.search(r"(?i)\bfrom\s+stdin\b", arguments):
            self._skip_copy()
        elif command not in ("g", "G", "gset", "gx"):
            key, end = "\\" + command, self._lexer.offset
            tokens.insert(0, Token("symbol", arguments.strip(), key, backslash.start, end))

    def _rest_of_line(self) -> str:
        line = _LINE.match(self._text, self._lexer.offset)
        assert line
        self._lexer.offset = line.end()
        return line[0]

    def _next(self) -> Token:
        token = self._lexer.next()
        if self._delimiter == ";" or token.kind in ("string", "quoted", "end"):
            return token
        # A delimiter such as $$ can be glued to a word, as in END$$.
        size = len(self._delimiter)
        at = self._text.find(self._delimiter, token.start, token.end + size - 1)
        if at < 0:
            return token
        if at == token.start:
            self._lexer.offset = at + size
            return Token("symbol", self._delimiter, "delimiter", at, at + size)
        self._lexer.offset = at
        value = self._text[token.start : at]
        return token._replace(value=value, key=token.key and value.upper(), end=at)
