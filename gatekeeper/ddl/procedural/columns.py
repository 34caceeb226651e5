"""What each server's system views say of a column. A fact that is left out is not known."""

import re

from gatekeeper.ddl.catalog.change import RUN_TIME
from gatekeeper.ddl.catalog.records import UNKNOWN_DEFAULT, Attribute, Table
from gatekeeper.ddl.procedural.values import (
    DISPLAY_WIDTH,
    NOT_NULL,
    UNNAMED_DEFAULT,
    AtLeast,
    Cased,
    Caseless,
    Oid,
    Value,
    either,
)
from gatekeeper.ddl.syntax.cursor import keywords
from gatekeeper.ddl.types.postgres import Declared, resolve
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Choice, Decimal, Int, Opaque, Plain, Record, Sized, Temporal

_INTERNAL_NAMES = {
    "smallint": "int2",
    "integer": "int4",
    "bigint": "int8",
    "real": "float4",
    "double precision": "float8",
    "boolean": "bool",
    "character": "bpchar",
    "character varying": "varchar",
    "bit varying": "varbit",
    "time without time zone": "time",
    "time with time zone": "timetz",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}
_SQLSERVER_TYPES = keywords(
    """bit tinyint smallint int bigint real float decimal numeric money smallmoney char varchar
    nchar nvarchar text ntext binary varbinary image date time datetime datetime2 smalldatetime
    datetimeoffset uniqueidentifier xml"""
)
_SIZES = re.compile(r"\(.*\)")


def column_facts(table: Table, column: Attribute, position: int) -> dict[str, Value]:
    facts: dict[str, Value] = {"column": Caseless(column.name), "dropped": False}
    facts["column_oid"] = column_oid(table.id, column.name)
    # PostgreSQL and SQL Server go on counting the columns that were dropped.
    mysql = table.dialect in (Dialect.MYSQL, Dialect.MARIADB)
    facts["position"] = position if mysql else AtLeast(position, (table.id, column.name))
    if column.nullable is not None and column.default != UNKNOWN_DEFAULT:
        facts |= {
            "nullable": column.nullable,
            "required": not column.nullable,
            "is_nullable": Caseless("YES" if column.nullable else "NO"),
            "has_default": column.default is not None or bool(column.computed_from),
            "default": _default(table.dialect, column),
        }
    if column.native:
        describe = (
            _mysql if mysql else _postgres if table.dialect is Dialect.POSTGRES else _sqlserver
        )
        facts |= describe(table, column, column.native)
    return facts


def column_oid(table: str, column: str) -> Oid:
    """Stands for SQL Server's number of the column."""
    return Oid("column", f"{table}.{column}".lower(), column)


def default_name(column: Attribute) -> str:
    """By which a script can drop a default of SQL Server, once it has looked that up."""
    return column.constraint or UNNAMED_DEFAULT + column.name.lower().encode().hex()


def type_oid(native: str) -> Oid:
    """Of a PostgreSQL type, which is the same at any length."""
    base = re.sub(r"^interval [a-z ]+", "interval", _SIZES.sub("", native))
    return Oid("type", "character" if base == "bpchar" else base, base, native)


def internal_name(type_: Oid) -> str:
    """As `pg_type` has it."""
    element = type_.id.removesuffix("[]")
    name = _INTERNAL_NAMES.get(element) or element.rpartition(".")[2].strip('"')
    return name if element == type_.id else f"_{name}"


def _default(dialect: Dialect, column: Attribute) -> Value:
    """Our spelling of a default is the server's only for the plainest."""
    text = column.default
    if text is None:
        return either([None, "NULL"]) if dialect is Dialect.MARIADB else None
    if dialect is Dialect.POSTGRES:
        return _postgres_default(column, text)
    if dialect is not Dialect.SQLSERVER and isinstance(column.type, Int) and text.isdecimal():
        return text
    textual = isinstance(column.type, Choice) or (column.native or "").startswith("varchar")
    return text if dialect is Dialect.MYSQL and textual and "(" not in text else NOT_NULL


def _postgres_default(column: Attribute, text: str) -> Value:
    match column.type:
        case Plain("boolean") if text in ("true", "false"):
            return text
        case Int() if text.isdecimal():  # as it was written: 0, or '0'
            return either([text, f"'{text}'::{column.native}"])
    return NOT_NULL


def _measures(column: Attribute) -> dict[str, Value]:
    match column.type:
        case Decimal(int(precision), int(scale)) if "money" not in (column.native or ""):
            return {"precision": precision, "scale": scale, "length": None}
        case Temporal(_, int(digits)):
            return {"datetime_precision": digits, "length": None}
        case Int():
            return {"scale": 0, "length": None}
        case Sized("string" | "bytes", int(length)) if "(" in (column.native or ""):
            return {"length": length, "precision": None, "scale": None}
        case Plain("boolean" | "date" | "json"):
            return {"length": None}
    return {}


def _postgres(_: Table, column: Attribute, native: str) -> dict[str, Value]:
    oid = type_oid(native)
    facts: dict[str, Value] = {"type_oid": oid}
    internal = internal_name(oid)
    if native.endswith("[]"):
        return facts | {"data_type": "ARRAY", "udt_name": internal, "length": None}
    if isinstance(resolve(Declared((internal,)))[0], Opaque) or native == "citext":
        # The standard's views show a domain as its base, which may be of any type.
        own = isinstance(column.type, Choice | Record) or native == "citext"
        return facts | ({"data_type": "USER-DEFINED", "udt_name": internal} if own else {})
    facts |= {"data_type": oid.id, "udt_name": internal, "length": None} | _measures(column)
    if isinstance(column.type, Int) and column.type.signed:
        facts["precision"] = column.type.bits
    elif native == "numeric":
        facts |= {"precision": None, "scale": None}
    elif native.startswith("bit"):
        facts["length"] = RUN_TIME
    if native == oid.text:
        facts["modifier"] = -1
    elif isinstance(length := facts["length"], int):
        facts["modifier"] = length + 4
    return facts


def _mysql(table: Table, column: Attribute, native: str) -> dict[str, Value]:
    maria = table.dialect is Dialect.MARIADB
    text, name = Caseless if maria else Cased, re.split(r"[( ]", native)[0]
    if maria and isinstance(column.type, Int | Plain) and re.match(r"\w*(int|year)(?!\()", native):
        native = native.replace(name, f"{name}({DISPLAY_WIDTH})")
    facts = {"data_type": text(name), "column_type": text(native), **_measures(column)}
    wide = column.charset in ("ucs2", "utf16", "utf16le", "utf32")
    if name.endswith(("text", "blob")) and isinstance(column.type, Sized) and not wide:
        facts["length"] = column.type.length if isinstance(column.type.length, int) else 2**32 - 1
    if table.key:  # with none, the server shows a unique index as the key
        facts["column_key"] = "PRI" if column.name in table.key else either(["", "UNI", "MUL"])
    if column.auto_increment:
        facts["extra"] = Caseless("auto_increment")
    elif not table.seeded:
        others = ("DEFAULT_GENERATED", "on update", "VIRTUAL", "STORED", "INVISIBLE")
        facts["extra"] = either(["", *(other + RUN_TIME for other in others)])
    return facts


def _sqlserver(_: Table, column: Attribute, native: str) -> dict[str, Value]:
    name = _SIZES.sub("", native)
    if name not in _SQLSERVER_TYPES:
        return {}  # an alias, which the views show as its base
    facts = {"data_type": name, **_measures(column)}
    if native.endswith("(max)"):
        return facts | {"length": -1, "bytes": -1}
    if isinstance(length := facts.get("length"), int):
        facts["bytes"] = length * (2 if name.startswith("n") else 1)
    return facts
