"""MySQL's and MariaDB's column types, under the names that their catalogs give them."""

from dataclasses import dataclass

from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Malformed
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import (
    UNKNOWN,
    Choice,
    Decimal,
    Float,
    Int,
    Opaque,
    Plain,
    Sized,
    Temporal,
    Type,
)

DEFAULT_CHARSET = "utf8mb4"

_SYNONYMS = {
    "tinyint": ["int1"],
    "smallint": ["int2"],
    "mediumint": ["int3", "middleint"],
    "int": ["integer", "int4"],
    "bigint": ["int8"],
    "decimal": ["dec", "numeric", "fixed"],
    "float": ["float4"],
    "double": ["double precision", "real", "float8"],
    "char": ["character"],
    "varchar": ["character varying", "char varying", "varcharacter"],
    "nchar": ["national char", "national character"],
    "nvarchar": [
        *("national varchar", "national char varying", "national character varying"),
        *("nchar varchar", "nchar varying"),
    ],
    "mediumtext": ["long", "long varchar", "long char varying", "long character varying"],
    "mediumblob": ["long varbinary"],
    "geometrycollection": ["geomcollection"],
}
_NAMES = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}

# Bits, and the display width that ZEROFILL takes by default.
_INTEGERS = {
    "tinyint": (8, 3),
    "smallint": (16, 5),
    "mediumint": (24, 8),
    "int": (32, 10),
    "bigint": (64, 20),
}
_CAPACITIES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1, "long": 2**32 - 1}
_TEXTS = {f"{size}text": capacity for size, capacity in _CAPACITIES.items()}
_BLOBS = {f"{size}blob": capacity for size, capacity in _CAPACITIES.items()}
_AS_BINARY = {"char": "binary", "varchar": "varbinary", **dict(zip(_TEXTS, _BLOBS, strict=True))}
_BYTES_A_CHARACTER = {
    **dict.fromkeys(("utf8mb4", "utf16", "utf16le", "utf32", "gb18030"), 4),
    **dict.fromkeys(("utf8", "utf8mb3", "ujis", "eucjpms"), 3),
    **dict.fromkeys(("ucs2", "big5", "gbk", "gb2312", "sjis", "cp932", "euckr"), 2),
}
_NEVER_TYPES = keywords(
    "NOT NULL DEFAULT PRIMARY KEY UNIQUE FIRST AFTER AUTO_INCREMENT UNSIGNED TO"
)
_SENT_BY_SPELLING: dict[Type, dict[str, Type]] = {
    Int(8): dict.fromkeys(("bool", "boolean"), Plain("boolean")),
    Float(32): {"float4": Float(64)},
    Float(64): {"real": Float(32)},
    Sized("string"): {"json": Plain("json")},  # MariaDB's is a LONGTEXT.
    Sized("bits", 1): {"bit": Plain("boolean")},
}
_CHARSET_WORDS = {"ASCII": "latin1", "UNICODE": "ucs2", "BYTE": "binary"}


@dataclass(slots=True)
class Declared:
    """A type as it was written. What it comes to may depend on the table's character set."""

    name: str
    sizes: list[int]
    members: tuple[str, ...] | None = None
    unsigned: bool = False
    zerofill: bool = False
    charset: str | None = None
    spelling: str = ""
    """Its first word, as it was written."""

    @property
    def textual(self) -> bool:
        return self.name in _AS_BINARY


def read_type(cursor: Cursor) -> Declared:
    if cursor.peek().kind != "word" or cursor.key in _NEVER_TYPES:
        raise cursor.unexpected("a type")
    name = spelling = cursor.next().value.lower()
    for length in (2, 1) if cursor.peek().kind == "word" else ():
        phrase = " ".join([name, *(cursor.peek(n).key.lower() for n in range(length))])
        if phrase in _NAMES:
            name, cursor.index = phrase, cursor.index + length
            break
    match name := _NAMES.get(name, name):
        case "enum" | "set" if cursor.at("(") and cursor.peek(1).kind == "string":
            members = cursor.group().split()
            declared = Declared(name, [], tuple(item.string().rstrip(" ") for item in members))
            for item in members:
                item.finish()
        case "bool" | "boolean":
            declared = Declared("tinyint", [1])
            cursor.sizes()
        case "serial":
            declared = Declared("bigint", [], unsigned=True)
        case "nchar" | "nvarchar":
            declared = Declared(name[1:], cursor.sizes(), charset="utf8mb3")
        case "json" if cursor.dialect is Dialect.MARIADB:
            declared = Declared("longtext", [], charset="utf8mb4")
        case _:
            declared = Declared(name, cursor.sizes())
    declared.spelling = spelling
    while read_modifier(cursor, declared):
        pass
    return declared


def read_modifier(cursor: Cursor, declared: Declared) -> bool:
    if word := cursor.take_any(("UNSIGNED", "ZEROFILL")):
        declared.unsigned = True
        declared.zerofill |= word == "ZEROFILL"
    elif word := cursor.take_any(_CHARSET_WORDS):
        declared.charset = _CHARSET_WORDS[word]
    elif charset := read_charset(cursor):
        declared.charset = charset
    elif cursor.take("COMPRESSED"):
        if cursor.take("="):
            cursor.name()
    else:
        return bool(cursor.take_any(("SIGNED", "BINARY")))
    return True


def read_charset(cursor: Cursor) -> str | None:
    """The character set that a CHARACTER SET or COLLATE clause names, if one comes next."""
    collation = cursor.take("COLLATE")
    if not (
        collation
        or cursor.take("CHARSET")
        or cursor.take("CHARACTER", "SET")
        or cursor.take("CHAR", "SET")
    ):
        return None
    cursor.take("=")
    charset = cursor.name().lower().partition("_")[0]
    # MariaDB's newer collations are named without their character set.
    return DEFAULT_CHARSET if charset in ("uca1400", "default") else charset


def resolve(declared: Declared, charset: str | None) -> tuple[Type, str]:
    """The canonical type and the native text. `charset` is the table's."""
    charset = declared.charset or charset or DEFAULT_CHARSET
    name, sizes = declared.name, declared.sizes
    if name in ("text", "blob") and sizes and sizes[0]:
        name = _fitting(name, sizes[0] * (_width(charset) if name == "text" else 1))
    if charset == "binary":
        name = _AS_BINARY.get(name, name)
    sign = " unsigned" * declared.unsigned + " zerofill" * declared.zerofill
    match name, sizes:
        case _, [] | [_] if name in _INTEGERS:
            bits, width = _INTEGERS[name]
            # A display width means nothing, but for ZEROFILL and as the mark of a boolean.
            if declared.zerofill or (name, sizes, sign) == ("tinyint", [1], ""):
                name += f"({sizes[0] if sizes else width})"
            return Int(bits, not declared.unsigned), name + sign
        case "decimal", [] | [_] | [_, _]:
            precision, scale = [*(sizes or [10]), 0][:2]
            return Decimal(precision or 10, scale), f"decimal({precision or 10},{scale}){sign}"
        case "float" | "double", [precision, scale]:
            return Float(32 if name == "float" else 64), f"{name}({precision},{scale}){sign}"
        case "float" | "double", [] | [_]:
            single = name == "float" and sizes <= [24]
            return (Float(32), "float" + sign) if single else (Float(64), "double" + sign)
        case "varchar" | "varbinary", []:
            return Sized("string" if name == "varchar" else "bytes", UNKNOWN), name
        case "char" | "varchar" | "binary" | "varbinary" | "bit", [] | [_]:
            (length,) = sizes or [1]
            if name == "bit":
                return Sized("bits", length), f"bit({length})"
            return Sized("string" if "char" in name else "bytes", length), f"{name}({length})"
        case _ if name in _TEXTS or name in _BLOBS:
            capacity = None if name.startswith("long") else (_TEXTS | _BLOBS)[name]
            return Sized("string" if name in _TEXTS else "bytes", capacity), name
        case "time" | "datetime" | "timestamp", [] | [_]:
            (digits,) = sizes or [0]
            moment = Temporal(
                "time" if name == "time" else "timestamp", digits, name == "timestamp"
            )
            return moment, f"{name}({digits})" if digits else name
        case "date" | "year" | "json" | "uuid", _:
            return Plain(name), name
        case "enum" | "set", _:
            members = UNKNOWN if declared.members is None else declared.members
            choice = Choice("enum" if name == "enum" else "set", members)
            return choice, name if members is UNKNOWN else str(choice).replace("\\", "\\\\")
        case _, [_, _, *_] if name in _INTEGERS or name in _AS_BINARY or name == "decimal":
            raise Malformed(f"the type {name} has too many sizes")
    native = f"{name}({','.join(map(str, sizes))})" if sizes else name
    return Opaque(native), native


def encoding(spelling: str, type_: Type | None, native: str | None) -> Type | None:
    """How Debezium sends a column so declared, where its type alone does not tell that."""
    if type_ == Float(32) and "," in (native or ""):
        return Float(64)
    if type_ not in _SENT_BY_SPELLING:
        return None
    return _SENT_BY_SPELLING[type_].get(spelling.lower(), type_)


def refit(declared: Declared, old: Declared, old_charset: str) -> None:
    """Under CONVERT TO, a text or blob gets the size that holds the characters of the old type."""
    family = declared.name[-4:]
    if declared.name not in _TEXTS | _BLOBS or declared.sizes or declared.name.startswith("long"):
        return
    match resolve(old, old_charset)[0]:
        case Sized(_, int(length)):
            characters = length // _width(old_charset) if old.name in _TEXTS else length
        case Sized() | Opaque() | Plain("json"):
            characters = _CAPACITIES["long"]
        case _:
            characters = 1
    width = _width(declared.charset or DEFAULT_CHARSET) if family == "text" else 1
    declared.name = _fitting(family, characters * width)


def _width(charset: str) -> int:
    return _BYTES_A_CHARACTER.get(charset, 1)


def _fitting(family: str, size: int) -> str:
    return next((name for name, most in _CAPACITIES.items() if size <= most), "long") + family
