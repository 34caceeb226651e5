"""Which rows of a system catalog a WHERE picks, as far as it names them by constants."""

from dataclasses import dataclass, field

from gatekeeper.ddl.postgres.calls import Expression, listed
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Unreadable

_LOOKUPS = keywords("REGTYPE REGCLASS")
_CONDITION_ENDS = keywords("RETURNING LIMIT ORDER")


@dataclass(slots=True)
class Selection:
    """`enumlabel IN ('a') AND enumtypid = 'mood'::regtype` pins `enumlabel` and `enumtypid`.

    A subquery for an oid adds its own, such as `typname`.
    """

    pins: dict[str, list[str]] = field(default_factory=dict)
    exact: bool = True
    """False if some condition was not understood, which can only pick fewer rows."""

    def read(self, rest: Cursor) -> None:
        """From the tables that are joined, through the WHERE."""
        joined = rest.until(("WHERE",))
        self.exact &= all(token.kind != "string" for token in joined.tokens)
        if rest.take("WHERE"):
            self._conjunction(rest.until(_CONDITION_ENDS))

    def pin(self, column: str, value: Cursor) -> None:
        tokens = value.tokens[value.index :]
        if value.at("(") and (inner := value.group()) and value.done:
            tokens = inner.tokens
        value = Cursor(tokens, value.dialect)
        if value.take("SELECT"):
            picked = value.until(("FROM",)).tokens
            if not picked or picked[-1].key != "OID":
                raise Unreadable("a subquery is not for an oid")
            self.read(value)
            return
        values = [
            _named(each) if column.endswith("id") else each.constant for each in listed(value)
        ]
        if not values or None in values or column in self.pins:
            raise Unreadable("a value is no constant")
        self.pins[column] = [each for each in values if each is not None]

    def _conjunction(self, condition: Cursor) -> None:
        if len(Cursor(condition.tokens, condition.dialect).split("OR")) > 1:
            self.exact = False
            return
        for term in condition.split("AND"):
            try:
                self._term(term)
            except Unreadable:
                self.exact = False

    def _term(self, term: Cursor) -> None:
        if term.at("("):
            inner = term.group()
            term.finish()
            self._conjunction(inner)
            return
        column = term.dotted()[-1]
        term.take("::", "TEXT")
        if not term.take("IN"):
            term.expect("=")
        other = term.tokens[term.index :]
        is_column = other and all(t.kind in ("word", "quoted") or t.key == "." for t in other)
        if not (is_column and len(other) > 1 and "oid" in (column, other[-1].value.lower())):
            self.pin(column, term)


def _named(oid: Expression) -> str | None:
    """The name in `'mood'::regtype` or `to_regclass('t')`. A bare number tells nothing."""
    cursor = oid.cursor
    cursor.take("PG_CATALOG", ".")
    if cursor.key.removeprefix("TO_") in _LOOKUPS and cursor.next():
        return Expression(cursor.group().tokens).constant
    looked_up = any(token.key in _LOOKUPS for token in oid.tokens)
    return oid.constant if looked_up and not (oid.constant or "").isdecimal() else None
