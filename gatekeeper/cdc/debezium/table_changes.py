"""Debezium's `tableChanges`: a whole table, with each column as a JDBC driver would describe it."""

import re
from typing import Literal

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.ddl.types.mysql import encoding
from gatekeeper.model.base import Value
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.tables import Dialect
from gatekeeper.model.type_text import parse_type
from gatekeeper.model.types import UNKNOWN, Choice, Decimal, Opaque, Sized, Temporal, Type

DIALECTS = {name: Dialect(name) for name in ("mysql", "mariadb", "sqlserver")}
"""By connector. Oracle's and Db2's DDL is not parsed, so they have none."""

_ID_PIECE = re.compile(r'"((?:[^"]|"")*+)"|([^.",]+)')
_SQLSERVER_FRACTIONS = ("time", "datetime2", "datetimeoffset")
_CURRENT_TIMESTAMP = re.compile(r"1970-01-01 00:00:00(\.0+)?")
"""What the MySQL connector reports for DEFAULT CURRENT_TIMESTAMP."""

_COMMON = {
    **dict.fromkeys(("char", "character", "varchar", "nchar", "nvarchar"), "string({length})"),
    **dict.fromkeys(("clob", "nclob"), "string"),
    "blob": "bytes",
    "boolean": "boolean",
    "timestamp": "timestamp({fraction})",
}
_OTHER_VENDORS = {
    "oracle": {
        **_COMMON,
        **dict.fromkeys(("varchar2", "nvarchar2"), "string({length})"),
        **dict.fromkeys(("long", "rowid", "urowid"), "string"),
        **dict.fromkeys(("interval day to second", "interval year to month"), "interval"),
        "number": "decimal({length},{scale})",
        "float": "decimal",
        "binary_float": "float32",
        "binary_double": "float64",
        "raw": "bytes({length})",
        "long raw": "bytes",
        "date": "timestamp(0)",
        "timestamp with time zone": "timestamptz({fraction})",
        "timestamp with local time zone": "timestamptz({fraction})",
        "xmltype": "xml",
        "json": "json",
    },
    "db2": {
        **_COMMON,
        **dict.fromkeys(("graphic", "vargraphic"), "string({length})"),
        **dict.fromkeys(("dbclob", "long varchar"), "string"),
        **dict.fromkeys(("binary", "varbinary"), "bytes({length})"),
        **dict.fromkeys(("char for bit data", "varchar for bit data"), "bytes({length})"),
        **dict.fromkeys(("decimal", "numeric"), "decimal({length},{scale})"),
        **dict.fromkeys(("int", "integer"), "int32"),
        "smallint": "int16",
        "bigint": "int64",
        "decfloat": "decimal",
        "real": "float32",
        "double": "float64",
        "date": "date",
        "time": "time(0)",
        "xml": "xml",
    },
}


class CamelCase(Value):
    model_config = ConfigDict(alias_generator=to_camel)


class JdbcColumn(CamelCase):
    name: str
    type_name: str
    position: int = 0
    charset_name: str | None = None
    length: int | None = None
    scale: int | None = None
    optional: bool | None = None
    default_value_expression: str | None = None
    enum_values: tuple[str, ...] | None = None


class JdbcTable(CamelCase):
    columns: tuple[JdbcColumn, ...] = ()
    primary_key_column_names: tuple[str, ...] | None = None
    default_charset_name: str | None = None

    def shape(self, connector: str) -> ColumnSet:
        ordered = sorted(self.columns, key=lambda column: column.position)
        columns = tuple(_column(c, connector, self.default_charset_name) for c in ordered)
        return ColumnSet(columns=columns, key=self.primary_key_column_names)

    def encodings(self, connector: str, shape: ColumnSet) -> dict[str, Type]:
        """The connector goes by a type's name as it was written, which no catalog keeps."""
        if DIALECTS.get(connector) not in (Dialect.MYSQL, Dialect.MARIADB):
            return {}
        spellings = {column.name: column.type_name.split()[0] for column in self.columns}
        return {
            column.name: sent
            for column in shape.columns
            if (sent := encoding(spellings.get(column.name, ""), column.type, column.native))
        }


class TableChange(CamelCase):
    type: Literal["CREATE", "ALTER", "DROP"]
    id: str
    previous_id: str | None = None
    table: JdbcTable | None = None


def id_pieces(quoted_id: str) -> tuple[str, ...]:
    """`"sales"."orders"` gives its one to three names. Of an `old,new` pair, the new ones."""
    pieces: list[str] = []
    for found in _ID_PIECE.finditer(quoted_id):
        if quoted_id[: found.start()].endswith(","):
            pieces.clear()
        pieces.append(found[2] or found[1].replace('""', '"'))
    return tuple(pieces)


def _column(column: JdbcColumn, connector: str, charset: str | None) -> Column:
    raw = column.default_value_expression
    match dialect := DIALECTS.get(connector):
        case Dialect.MYSQL | Dialect.MARIADB:
            type_, native = column_type(
                dialect, _mysql_text(column), column.charset_name or charset
            )
            default = raw and _mysql_default(raw, type_)
        case Dialect.SQLSERVER:
            type_, native = column_type(dialect, _sqlserver_text(column))
            default = column_default(dialect, raw, type_)
        case _:
            type_, native = _other_vendors_type(column, connector)
            # Oracle's and Db2's defaults are standard SQL, which PostgreSQL's rules read.
            default = column_default(Dialect.POSTGRES, raw, type_)
    return Column(
        name=column.name, type=type_, native=native, nullable=column.optional, default=default
    )


def _mysql_default(raw: str, type_: Type) -> str | None:
    """The connector strips a literal of its quotes, and of the `b` in front of a bit string."""
    match type_:
        case Temporal() if _CURRENT_TIMESTAMP.fullmatch(raw):
            raw = "CURRENT_TIMESTAMP"
        case Sized("bits"):
            raw = raw if raw.strip("01") else f"b'{raw}'"
        case Sized() | Choice():
            return column_default(Dialect.MYSQL, raw.replace("''", "'"), type_, literal=True)
    return column_default(Dialect.MYSQL, raw, type_)


def _mysql_text(column: JdbcColumn) -> str:
    name = column.type_name.split()[0].lower()
    if name in ("enum", "set"):
        return name + _sizes(*(column.enum_values or ()))
    # The connector gives a scale of 0 to types that take none.
    fractional = name in ("decimal", "dec", "numeric", "fixed", "float", "double", "real")
    scale = column.scale if fractional and column.length else None
    return column.type_name + _sizes(column.length, scale)


def _sqlserver_text(column: JdbcColumn) -> str:
    name = re.sub(r"(\(\))? identity$", "", column.type_name.lower())
    if name in _SQLSERVER_FRACTIONS:
        return name + _sizes(column.scale)
    if name in ("decimal", "numeric"):
        return name + _sizes(column.length, column.scale)
    if name.endswith(("char", "binary")):
        return name + _sizes("max" if column.length == -1 else column.length)
    return name


def _other_vendors_type(column: JdbcColumn, connector: str) -> tuple[Type, str]:
    """Each type's native text holds the sizes that its canonical type does, and no others."""
    spelled = column.type_name.lower()
    name = " ".join(re.sub(r"\([\d, ]*\)", " ", spelled).split())
    template = _OTHER_VENDORS.get(connector, {}).get(name)
    if template is None:
        return Opaque(name), name
    if name == "number" and (not column.length or column.scale in (None, -127)):
        bounded = column.length and column.scale is None and column.length < 38
        if not bounded:
            return Decimal(), name
    in_name = re.search(r"\((\d+)\)", spelled)
    fractions = (in_name and in_name[1], column.scale, column.length, 6)
    sizes = {
        "length": column.length or UNKNOWN,
        "scale": column.scale or 0,
        "fraction": next(digits for digits in fractions if digits is not None),
    }
    used = [size for facet, size in sizes.items() if facet in template]
    return parse_type(template.format_map(sizes)), name + _sizes(*used)


def _sizes(*sizes: object) -> str:
    known = [str(size) for size in sizes if size is not None and size not in (-1, UNKNOWN)]
    return f"({','.join(known)})" if known else ""
