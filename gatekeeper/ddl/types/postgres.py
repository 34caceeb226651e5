"""PostgreSQL's column types, under the names that `format_type()` gives them."""

import re
from dataclasses import dataclass

from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.model.types import Decimal, Float, Int, List, Opaque, Plain, Sized, Temporal, Type

SERIALS = {
    **dict.fromkeys(("smallserial", "serial2"), "smallint"),
    **dict.fromkeys(("serial", "serial4"), "integer"),
    **dict.fromkeys(("bigserial", "serial8"), "bigint"),
}
_SYNONYMS = {
    **SERIALS,
    "int2": "smallint",
    "int": "integer",
    "int4": "integer",
    "int8": "bigint",
    "float4": "real",
    "float8": "double precision",
    "bool": "boolean",
    "decimal": "numeric",
    "dec": "numeric",
    "varchar": "character varying",
    "varbit": "bit varying",
}
_UNSIZED: dict[str, Type] = {
    "smallint": Int(16),
    "integer": Int(32),
    "bigint": Int(64),
    "oid": Int(32, signed=False),
    "real": Float(32),
    "double precision": Float(64),
    "numeric": Decimal(),
    "money": Decimal(19, 2),
    "boolean": Plain("boolean"),
    "text": Sized("string"),
    "citext": Sized("string"),
    "bpchar": Sized("string"),
    "character varying": Sized("string"),
    "name": Sized("string", 63),
    "bytea": Sized("bytes"),
    "bit varying": Sized("bits"),
    "date": Plain("date"),
    "uuid": Plain("uuid"),
    "json": Plain("json"),
    "jsonb": Plain("json"),
    "xml": Plain("xml"),
}
_INTERVAL_WORDS = keywords("YEAR MONTH DAY HOUR MINUTE SECOND TO")


@dataclass(frozen=True, slots=True)
class Declared:
    """A type as the grammar leaves it: `character(3)` is `bpchar` with the modifier 3."""

    name: Name
    modifiers: tuple[str, ...] = ()
    array: bool = False
    fields: str = ""
    """Of an interval, such as `day to second`."""


def read_type(cursor: Cursor) -> Declared:
    bare = cursor.peek().kind == "word"
    cursor.take("NATIONAL")
    name = cursor.dotted()
    if bare and name in (("character",), ("char",), ("nchar",)):
        name = ("varchar",) if cursor.take("VARYING") else ("character",)
    elif name == ("bit",) and cursor.take("VARYING"):
        name = ("varbit",)
    elif name == ("double",) and cursor.take("PRECISION"):
        name = ("float8",)
    fields = []
    while name == ("interval",) and (word := cursor.take_any(_INTERVAL_WORDS)):
        fields.append(word.lower())
    items = cursor.group().split() if cursor.at("(") else []
    modifiers = tuple("".join(token.value for token in item.tokens).lower() for item in items)
    if name in (("time",), ("timestamp",)):
        cursor.take("WITHOUT", "TIME", "ZONE")
        name = (name[0] + "tz" * cursor.take("WITH", "TIME", "ZONE"),)
    array = cursor.take("ARRAY")
    while cursor.take("["):
        array = True
        cursor.until(("]",))
        cursor.expect("]")
    return Declared(name, modifiers, array, " ".join(fields))


def resolve(declared: Declared) -> tuple[Type, str]:
    """The canonical type and the native text. A type that users defined is opaque here."""
    name = declared.name
    element = _built_in(name[-1], declared) if name[:-1] in ((), ("pg_catalog",)) else None
    if name[-1] == "citext":
        element = _UNSIZED["citext"], "citext"
    if element is None and name[-1].startswith("_") and not declared.array:
        # The catalog's own name for an array, which Debezium passes on.
        inner = _built_in(name[-1][1:], declared)
        if inner:
            return List(inner[0], optional=True), inner[1] + "[]"
    if element is None:
        native = spelled(name) + _parenthesised(declared.modifiers)
        element = Opaque(native), native
    return (List(element[0], optional=True), element[1] + "[]") if declared.array else element


def printed(name: Name) -> Name:
    """The pieces of a qualified name that the server prints under the default search path."""
    return name[-1:] if name[-2:-1] in (("public",), ("pg_catalog",)) else name[-2:]


def spelled(name: Name) -> str:
    """A qualified name as the server prints it under the default search path."""
    return ".".join(
        piece
        if re.fullmatch(r"[a-z_][a-z0-9_]*", piece) and piece != "char"
        else '"' + piece.replace('"', '""') + '"'
        for piece in printed(name)
    )


def _built_in(name: str, declared: Declared) -> tuple[Type, str] | None:
    if not all(re.fullmatch(r"-?\d{1,9}", modifier) for modifier in declared.modifiers):
        return None
    sizes = [int(modifier) for modifier in declared.modifiers]
    written = _parenthesised(declared.modifiers)
    match name := _SYNONYMS.get(name, name), sizes:
        case "float", [] | [_]:
            name = "real" if sizes and sizes[0] <= 24 else "double precision"
            return _UNSIZED[name], name
        case "numeric", [_] | [_, _]:
            precision, scale = [*sizes, 0][:2]
            return Decimal(precision, scale), f"numeric({precision},{scale})"
        case ("character", [] | [_]) | ("bpchar", [_]):
            (length,) = sizes or [1]
            return Sized("string", length), f"character({length})"
        case "character varying", [length]:
            return Sized("string", length), name + written
        case ("bit", [] | [_]) | ("bit varying", [_]):
            (length,) = sizes or [1]
            return Sized("bits", length), f"{name}({length})"
        case "time" | "timetz" | "timestamp" | "timestamptz", [] | [_]:
            digits, zoned = min([*sizes, 6]), name.endswith("tz")
            moment = Temporal("timestamp" if "stamp" in name else "time", digits, zoned)
            size = f"({digits})" if sizes else ""
            return moment, f"{moment.kind}{size} {'with' if zoned else 'without'} time zone"
        case "interval", _:
            return Plain("interval"), f"interval {declared.fields}".rstrip() + written
    return (_UNSIZED[name], name) if name in _UNSIZED else None


def _parenthesised(modifiers: tuple[str, ...]) -> str:
    return f"({','.join(modifiers)})" if modifiers else ""
