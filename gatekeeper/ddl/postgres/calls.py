"""Finds the calls of given functions in a query, and reads their arguments."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.lexer import Token
from gatekeeper.model.tables import Dialect

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "on"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "off"), False)
_NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}


@dataclass(frozen=True, slots=True)
class Expression:
    tokens: Sequence[Token]

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.tokens, Dialect.POSTGRES)

    @property
    def constant(self) -> str | None:
        """The text of a literal, whatever it is cast to. None for anything else."""
        cursor = self.cursor
        value = [token for token in cursor.until(("::",)).tokens if token.key != "||"]
        if cursor.holds("||") or not value:
            return None
        kinds = [token.key if token.key == "-" else token.kind for token in value]
        word = [token.key for token in value] in (["TRUE"], ["FALSE"])
        if word or set(kinds) == {"string"} or kinds in (["number"], ["-", "number"]):
            return "".join(token.value for token in value)
        return None

    @property
    def boolean(self) -> bool | None:
        return _BOOLEANS.get((self.constant or "").lower())

    @property
    def elements(self) -> list["Expression"]:
        """Of `ARRAY[...]`, or else the expression itself."""
        cursor = self.cursor
        if not cursor.take("ARRAY", "["):
            return [self]
        return listed(cursor.until(("]",)))


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    positional: list[Expression]
    named: dict[str, Expression]
    certain: bool
    """Whether the query makes it whatever the rows are."""

    def argument(self, place: int, name: str) -> Expression | None:
        given = self.positional[place:][:1]
        return self.named.get(name) or (given[0] if given else None)


def calls(query: Cursor, functions: Container[str]) -> Iterator[Call]:
    """A function's schema is not looked at, since an extension may be installed in any."""
    tokens, index = query.tokens, 0
    while (index := index + 1) < len(tokens):
        name = tokens[index - 1]
        called = name.value.lower() if name.key else name.value
        if tokens[index].key == "(" and name.kind != "string" and called in functions:
            rest = Cursor(tokens[index:], query.dialect)
            arguments = listed(rest.group())
            before = {token.key for token in tokens[:index]}
            filtered = "FROM" not in before and (rest.holds("FROM") or rest.holds("WHERE"))
            certain = not filtered and before.isdisjoint(("CASE", "WHERE", "COALESCE"))
            named = {a.cursor.name(): Expression(a.tokens[3:]) for a in arguments if _is_named(a)}
            yield Call(called, [a for a in arguments if not _is_named(a)], named, certain)
            index += rest.index


def listed(cursor: Cursor) -> list[Expression]:
    """As `Cursor.split`, which would also cut an array at its commas."""
    items: list[list[Token]] = [[]]
    depth = 0
    for token in cursor.tokens[cursor.index :]:
        depth += _NESTING.get(token.key, 0)
        if token.key == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    return [Expression(item) for item in items if item]


def _is_named(argument: Expression) -> bool:
    return [token.key for token in argument.tokens[1:3]] in ([":", "="], ["=", ">"])
