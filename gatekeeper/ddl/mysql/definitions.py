"""Reads the parts that MySQL's CREATE TABLE and ALTER TABLE share: columns and keys."""

from dataclasses import dataclass

from gatekeeper.ddl.catalog.records import Attribute
from gatekeeper.ddl.defaults import default_text
from gatekeeper.ddl.mysql.expressions import digest
from gatekeeper.ddl.mysql.keys import Periods
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Malformed
from gatekeeper.ddl.types.mysql import (
    DEFAULT_CHARSET,
    Declared,
    encoding,
    read_modifier,
    read_type,
    resolve,
)
from gatekeeper.model.spatial import with_srid
from gatekeeper.model.types import Opaque

ACTION_WORDS = keywords("ADD DROP MODIFY CHANGE ALTER RENAME CONVERT")
_CONSTRAINTS = keywords("CONSTRAINT PRIMARY UNIQUE FOREIGN CHECK KEY INDEX FULLTEXT SPATIAL")
_FLAGS = keywords("VIRTUAL STORED PERSISTENT VISIBLE ENFORCED CLUSTERED NONCLUSTERED GLOBAL LOCAL")
_PHRASES = (
    ("NOT", "ENFORCED"),
    ("NOT", "SECONDARY"),
    ("GENERATED", "ALWAYS"),
    ("WITHOUT", "SYSTEM", "VERSIONING"),
)
_SETTINGS = keywords("COMMENT COLUMN_FORMAT STORAGE ENGINE_ATTRIBUTE SECONDARY_ENGINE_ATTRIBUTE")


@dataclass(slots=True)
class Definition:
    """A column as it was written."""

    name: str
    declared: Declared
    nullable: bool = True
    default: Cursor | None = None
    key: bool = False
    auto_increment: bool = False
    invisible: bool = False
    srid: int | None = None
    expression: str | None = None
    """A digest, if it is generated."""
    versioned: bool = False
    """One such column makes its new table system-versioned."""

    @property
    def escapes_tools(self) -> bool:
        """Whether it says something that Debezium's description of the column leaves out."""
        return self.srid is not None or self.expression is not None

    def column(self, table_charset: str | None) -> Attribute:
        declared = self.declared
        type_, native = resolve(declared, table_charset)
        if self.srid is not None and isinstance(type_, Opaque):
            type_ = with_srid(type_, self.srid)
        column = Attribute(name=self.name, type=type_, native=native, nullable=self.nullable)
        column.auto_increment, column.invisible = self.auto_increment, self.invisible
        column.expression = self.expression
        column.encoding = encoding(declared.spelling, type_, native)
        charset = declared.charset or table_charset
        if declared.textual and charset not in (DEFAULT_CHARSET, "binary"):
            column.charset = charset
        set_default(column, self.default)
        return column


def set_default(column: Attribute, expression: Cursor | None) -> None:
    column.default = default_text(expression, column.type) if expression else None
    if column.default and (column.native or "").startswith("char("):
        column.default = column.default.rstrip(" ")


def at_constraint(cursor: Cursor) -> bool:
    return (
        cursor.key in _CONSTRAINTS
        or cursor.at("PERIOD", "FOR")
        or cursor.at("PERIOD", "IF")
        or (cursor.key in ("VECTOR", "COLUMNAR") and cursor.peek(1).key in ("KEY", "INDEX", "("))
    )


def read_constraint(cursor: Cursor, periods: Periods) -> list[str] | None:
    """The columns of a primary key; None for any other index or constraint, and for a period."""
    if cursor.take("PERIOD"):
        cursor.take("IF", "NOT", "EXISTS")
        cursor.expect("FOR")
        name = cursor.name().lower()
        periods[name] = [piece.name() for piece in cursor.group().split()]
        if len(periods[name]) != 2:
            raise Malformed("a period has two columns")
        return None
    if cursor.take("CONSTRAINT") and cursor.key not in _CONSTRAINTS:
        cursor.take("IF", "NOT", "EXISTS")
        cursor.name()
    primary = cursor.take("PRIMARY", "KEY")
    cursor.until(("(", *ACTION_WORDS))
    pieces = cursor.group().split()
    cursor.until(ACTION_WORDS)
    return [piece.name() for piece in pieces] if primary else None


def read_column(cursor: Cursor) -> Definition:
    """Stops at the first token that is no part of a column."""
    name = cursor.dotted()[-1]
    serial = cursor.at("SERIAL")
    column = Definition(name, read_type(cursor), nullable=not serial, auto_increment=serial)
    while not cursor.done and _read_attribute(cursor, column):
        pass
    if column.declared.name in ("varchar", "varbinary") and not column.declared.sizes:
        raise Malformed(f"the column {name!r} has no length")
    return column


def read_default(cursor: Cursor) -> Cursor:
    """A literal, a call, or an expression in parentheses."""
    start = cursor.index
    if cursor.take("NEXT", "VALUE", "FOR"):
        cursor.dotted()
    elif cursor.at("("):
        cursor.group()
    else:
        cursor.take_any(("-", "+"))
        if cursor.peek().kind == "symbol" or cursor.key in ("NOT", "COMMENT"):
            raise cursor.unexpected("a default")
        token = cursor.next()
        if token.kind == "word" and cursor.at("("):
            cursor.group()
        while cursor.peek().kind in ("string", "binary"):
            cursor.next()
    return cursor.since(start)


def _read_attribute(cursor: Cursor, column: Definition) -> bool:
    if cursor.take("NOT", "NULL"):
        column.nullable = False
    elif cursor.take("AUTO_INCREMENT") or cursor.take("SERIAL", "DEFAULT", "VALUE"):
        column.nullable, column.auto_increment = False, True
    elif cursor.take("NULL"):
        column.nullable = True
    elif cursor.take("DEFAULT"):
        column.default = read_default(cursor)
    elif cursor.take("PRIMARY", "KEY") or cursor.take("KEY"):
        column.key, column.nullable = True, False
    elif cursor.take("UNIQUE"):
        cursor.take("KEY")
    elif cursor.take("AS", "ROW"):
        cursor.next()
        column.nullable = False
    elif cursor.take("AS"):
        column.expression = digest(cursor.group())
    elif cursor.take("CHECK"):
        cursor.group()
    elif cursor.take("INVISIBLE"):
        column.invisible = True
    elif cursor.take("WITH", "SYSTEM", "VERSIONING"):
        column.versioned = True
    elif cursor.take_any(("SRID", "REF_SYSTEM_ID")):
        cursor.take("=")
        column.srid = cursor.integer()
    elif cursor.take("AUTO_RANDOM"):
        cursor.sizes()
    elif cursor.take("CONSTRAINT"):
        if not cursor.at("CHECK"):
            cursor.name()
    elif cursor.take("REFERENCES"):
        cursor.dotted()
        if cursor.at("("):
            cursor.group()
    elif cursor.take("ON", "UPDATE") or cursor.take("ON", "DELETE") or cursor.take("MATCH"):
        cursor.take_any(("SET", "NO"))
        read_default(cursor)
    elif cursor.take_any(_SETTINGS):
        cursor.take("=")
        cursor.next()
    else:
        return bool(
            cursor.take_any(_FLAGS)
            or read_modifier(cursor, column.declared)
            or any(cursor.take(*phrase) for phrase in _PHRASES)
        )
    return True
