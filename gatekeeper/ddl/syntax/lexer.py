"""Cuts SQL text into tokens, by each dialect's rules for quotes and comments."""

import re
from typing import Literal, NamedTuple, cast

from gatekeeper.model.tables import Dialect

Kind = Literal["word", "quoted", "string", "number", "binary", "symbol", "end"]

BLANK = "<blanked>"
"""Stands in a string for a value that was left out, as no shape seemed to need it."""


class Unreadable(Exception):
    """A statement cannot be followed. The message never quotes a literal, which may be data."""

    def __init__(self, cause: str, condition: str | None = None) -> None:
        super().__init__(cause)
        self.condition = condition
        """PostgreSQL's name for the error, where the server too would have refused it."""


class Malformed(Unreadable):
    """The text itself is at fault, whatever the catalog holds: bad syntax, or over a limit."""


class Token(NamedTuple):
    kind: Kind
    value: str
    """Without quotes and escapes."""
    key: str
    """What the grammar matches: a bare word in capitals, or a symbol. Empty for the rest."""
    start: int
    end: int

    def __str__(self) -> str:
        hidden = {"string": "a string", "number": "a number", "binary": "a number"}
        return "the end" if self.kind == "end" else hidden.get(self.kind, repr(self.value[:64]))


END = Token("end", "", "", 0, 0)

_LETTER = r"[^\x00-#%-/:-@\[-^`{-\x7f\ufeff]"
"""`\\w`, `$`, and all beyond ASCII but the BOM. Written that way round, it is slow to compile."""
_NUMBER = rf"(?:\d++\.\d*+|(?<![\w`\"\]])\.\d++|\d++)(?:[eE][-+]?\d++)?+(?!{_LETTER})"
_PLAIN = r"'(?:[^']++|'')*+'"
_ESCAPED = r"'(?:[^'\\]++|''|\\.)*+'"
_DOUBLE = r'"(?:[^"]++|"")*+"'


def _grammar(*, line_comment: str, string: str, quoted: str, word: str, opener: str) -> str:
    return (
        rf"(?:[\s\ufeff]++|(?:{line_comment})[^\n\r]*+)*+"
        rf"(?:(?P<comment>/\*)|(?P<binary>[xXbB]'[0-9a-fA-F]*+'|0[xb][0-9a-fA-F]++(?!\w))"
        rf"|(?P<string>{string})|(?P<quoted>{quoted})|(?P<unclosed>{opener})"
        rf"|(?P<number>{_NUMBER})|(?P<word>{word})|(?P<symbol>::|<>|!=|<=|>=|\|\||.)|(?P<end>\Z))"
    )


_MYSQL = _grammar(
    line_comment=r"#|--(?=\s|\Z)",
    string=rf'(?:[nN]|_[a-zA-Z][a-zA-Z0-9]++)?{_ESCAPED}|"(?:[^"\\]++|""|\\.)*+"',
    quoted=r"`(?:[^`]++|``)*+`",
    word=rf"@{{0,2}}{_LETTER}++",
    opener="['\"`]",
)
_GRAMMARS = {
    Dialect.MYSQL: _MYSQL,
    Dialect.MARIADB: _MYSQL,
    Dialect.POSTGRES: _grammar(
        line_comment="--",
        string=rf"[eE]{_ESCAPED}|[nN]?{_PLAIN}|(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?P=tag)",
        quoted=_DOUBLE,
        word=rf"{_LETTER}++",
        opener=r"['\"]|\$(?:[^\W\d]\w*+)?\$",
    ),
    Dialect.SQLSERVER: _grammar(
        line_comment="--",
        string=rf"[nN]?{_PLAIN}",
        quoted=rf"\[(?:[^\]]++|\]\])*+\]|{_DOUBLE}",
        word=r"[\w$@#]++",
        opener=r"['\"\[]",
    ),
}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_EXECUTABLE = re.compile(r"(M?)!(\d{5,6})?")
_FOR_TIDB = re.compile(
    r"T!(?:\[(?:(?:auto_rand|auto_rand_base|auto_id_cache|clustered_index|force_inc|global_index"
    r"|placement|ttl|affinity),?)++\]|(?!\[))"
)
"""TiDB runs these, and they may be all that an ALTER has. It skips a feature that it lacks."""
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_ESCAPES |= {"%": "\\%", "_": "\\_"}


class Lexer:
    """Reads tokens one at a time, so that a script's client commands can steer it."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text = text
        self.offset = 0
        self._dialect = dialect
        self._mysql = dialect in (Dialect.MYSQL, Dialect.MARIADB)
        self._match = re.compile(_GRAMMARS[dialect], re.DOTALL).match
        self._executing = False

    def next(self) -> Token:
        while found := self._match(self.text, self.offset):
            kind = found.lastgroup or "end"
            start, end = found.span(kind)
            text = found[kind]
            self.offset = start if kind == "unclosed" else end
            if kind == "word":
                return Token("word", text, text.upper(), start, end)
            if kind == "symbol":
                if not (self._executing and self.text.startswith("*/", start)):
                    return Token("symbol", text, text, start, end)
                self._executing, self.offset = False, start + 2
            elif kind == "comment":
                self._comment()
            elif kind == "unclosed":
                raise Malformed("a quote is never closed")
            elif kind in ("string", "quoted"):
                return Token(cast(Kind, kind), self._unquote(text, kind), "", start, end)
            elif kind == "end" and self._executing:
                raise Malformed("a comment is never closed")
            else:
                return Token(cast(Kind, kind), text, "", start, end)
        raise AssertionError("the grammar matches everywhere")

    def _comment(self) -> None:
        mark = _EXECUTABLE.match(self.text, self.offset) if self._mysql else None
        if mark and not self._executes(bool(mark[1]), int(mark[2] or 0)):
            mark = None
        elif not mark and self._dialect is Dialect.MYSQL:
            mark = _FOR_TIDB.match(self.text, self.offset)
        if mark:
            self._executing, self.offset = True, mark.end()
            return
        if self._mysql:
            if (end := self.text.find("*/", self.offset)) >= 0:
                self.offset = end + 2
                return
        else:
            depth = 1
            for mark in _COMMENT_MARK.finditer(self.text, self.offset):
                depth += 1 if mark[0] == "/*" else -1
                if not depth:
                    self.offset = mark.end()
                    return
        self.offset -= 2
        raise Malformed("a comment is never closed")

    def _executes(self, mariadb_only: bool, version: int) -> bool:
        """Whether a current server runs this comment. Versions of all nines mean never."""
        if self._dialect is Dialect.MYSQL:
            return not mariadb_only and version < 99999
        return version < 999999 and (mariadb_only or not 50700 <= version <= 99999)

    def _unquote(self, text: str, kind: str) -> str:
        quote = text[-1]
        if quote == "$":
            tag = text.index("$", 1) + 1
            return text[tag:-tag]
        body = text[1 if kind == "quoted" else text.index(quote) + 1 : -1]
        if "\\" in body and kind == "string" and (self._mysql or text[0] in "eE"):
            pattern = rf"(?s)\\(.)|{quote}({quote})"
            return re.sub(pattern, lambda m: m[2] or _ESCAPES.get(m[1], m[1]), body)
        return body.replace(quote * 2, quote)


def tokenize(text: str, dialect: Dialect) -> list[Token]:
    lexer = Lexer(text, dialect)
    tokens = []
    while (token := lexer.next()).kind != "end":
        tokens.append(token)
    return tokens
