"""A place in a run of tokens, with the moves that the parsers are written in."""

from collections.abc import Container, Sequence

from gatekeeper.ddl.syntax.lexer import END, Malformed, Token, tokenize
from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.tables import Dialect

Name = tuple[str, ...]
"""The parts of a dotted name, as far as they were written."""

POSTGRES_NAME_BYTES = 63
_LONGEST_NAME = 1024
_FOLD_ASCII = {capital: capital + 32 for capital in range(ord("A"), ord("Z") + 1)}


def keywords(text: str) -> frozenset[str]:
    return frozenset(text.split())


def clip(name: str, size: int = POSTGRES_NAME_BYTES) -> str:
    """The name cut to so many bytes of UTF-8, at a character's edge."""
    return name.encode(errors="replace")[:size].decode(errors="ignore")


class Cursor:
    def __init__(self, tokens: Sequence[Token], dialect: Dialect) -> None:
        self.tokens = tokens
        self.dialect = dialect
        self.index = 0

    @classmethod
    def over(cls, text: str, dialect: Dialect) -> "Cursor":
        return cls(tokenize(text, dialect), dialect)

    @property
    def done(self) -> bool:
        return self.index >= len(self.tokens)

    @property
    def key(self) -> str:
        return self.tokens[self.index].key if self.index < len(self.tokens) else ""

    def peek(self, ahead: int = 0) -> Token:
        index = self.index + ahead
        return self.tokens[index] if 0 <= index < len(self.tokens) else END

    def next(self) -> Token:
        if self.done:
            raise self.unexpected("more")
        self.index += 1
        return self.tokens[self.index - 1]

    def at(self, *keys: str) -> bool:
        """Whether these words or symbols come next, in this order."""
        tokens, index = self.tokens, self.index
        if index >= len(tokens) or tokens[index].key != keys[0]:
            return False  # nearly every call ends here
        return keys == tuple([token.key for token in tokens[index : index + len(keys)]])

    def take(self, *keys: str) -> bool:
        if found := self.at(*keys):
            self.index += len(keys)
        return found

    def take_any(self, keys: Container[str]) -> str | None:
        return self.next().key if self.key in keys else None

    def expect(self, *keys: str) -> None:
        if not self.take(*keys):
            raise self.unexpected(" ".join(keys))

    def finish(self) -> None:
        """A token left over means that something was not understood."""
        if not self.done:
            raise self.unexpected("the end of the clause")

    def unexpected(self, wanted: str) -> Malformed:
        return Malformed(f"expected {wanted} and found {self.peek()}")

    def name(self) -> str:
        """An identifier, as the server stores it."""
        token = self.peek()
        # Under ANSI_QUOTES, MySQL's double quotes hold names. The lexer took them for a string.
        ansi = token.kind == "string" and self.dialect in (Dialect.MYSQL, Dialect.MARIADB)
        if not token.value or not (ansi or token.kind in ("word", "quoted")):
            raise self.unexpected("a name")
        if len(token.value) > _LONGEST_NAME:
            raise Malformed(f"a name is over the limit of {_LONGEST_NAME} characters")
        self.index += 1
        if self.dialect is not Dialect.POSTGRES:
            return token.value
        return clip(token.value.translate(_FOLD_ASCII) if token.key else token.value)

    def dotted(self) -> Name:
        """A qualified name. A part that is left out, as in `db..t`, is empty."""
        if self.dialect in (Dialect.MYSQL, Dialect.MARIADB):
            self.take(".")  # ODBC's way to say that it is in the current database
        pieces = [self.name()]
        while self.take("."):
            pieces.append("" if self.at(".") else self.name())
        return tuple(pieces)

    def string(self) -> str:
        if self.peek().kind != "string":
            raise self.unexpected("a string")
        return self.next().value

    def integer(self) -> int:
        sign = -1 if self.take("-") else 1
        token = self.peek()
        if token.kind != "number" or not token.value.isdecimal() or len(token.value) > 18:
            raise self.unexpected("a whole number")
        return sign * int(self.next().value)

    def sizes(self) -> list[int]:
        """The numbers in a type's parentheses, if it has any."""
        sizes = []
        for item in self.group().split() if self.at("(") else ():
            sizes.append(item.integer())
            item.finish()
        return sizes

    def group(self) -> "Cursor":
        """Moves past a pair of parentheses, and gives what is inside them."""
        self.expect("(")
        start, depth = self.index, 1
        for index in range(start, len(self.tokens)):
            key = self.tokens[index].key
            if key == "(":
                depth += 1
                if depth > MAX_DEPTH:
                    raise Malformed(f"parentheses are nested over the limit of {MAX_DEPTH} deep")
            elif key == ")":
                depth -= 1
                if not depth:
                    self.index = index + 1
                    return Cursor(self.tokens[start:index], self.dialect)
        raise Malformed("a parenthesis is never closed")

    def skip(self) -> None:
        """Moves past one token, or one pair of parentheses."""
        if self.at("("):
            self.group()
        else:
            self.next()

    def until(self, keys: Container[str]) -> "Cursor":
        """Moves to the first of these keys outside parentheses, and gives what was passed."""
        start = self.index
        while not self.done and (key := self.tokens[self.index].key) not in keys:
            if key == "(":
                self.group()
            else:
                self.index += 1
        return self.since(start)

    def since(self, start: int) -> "Cursor":
        return Cursor(self.tokens[start : self.index], self.dialect)

    def split(self, separator: str = ",") -> list["Cursor"]:
        """Uses up the rest, as a list."""
        items = [self.until((separator,))]
        while self.take(separator):
            items.append(self.until((separator,)))
        return items

    def holds(self, *keys: str) -> bool:
        """Whether this run of keys is anywhere ahead, at any depth."""
        return any(
            all(self.peek(ahead + n).key == key for n, key in enumerate(keys))
            for ahead, token in enumerate(self.tokens[self.index :])
            if token.key == keys[0]
        )
