"""How MySQL and MariaDB declare and alter a column."""

from collections.abc import Callable
from dataclasses import dataclass

from gatekeeper.databases.definitions import (
    LONGEST_VARCHAR,
    Definitions,
    Redefinition,
    fraction_digits,
    is_text,
)
from gatekeeper.ddl.native import column_type
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import (
    Decimal,
    Float,
    Int,
    List,
    Map,
    Plain,
    Record,
    Sized,
    Temporal,
    Type,
    Union,
)

_PLAIN = {
    "boolean": "tinyint(1)",
    "date": "date",
    "year": "year",
    "interval": "varchar(80)",
    "uuid": "char(36)",
    "json": "json",
}
_INTEGERS = {8: "tinyint", 16: "smallint", 24: "mediumint", 32: "int", 64: "bigint"}
_IN_KEYS = {"longtext": "varchar(255)", "longblob": "varbinary(255)"}


@dataclass(frozen=True)
class MysqlDefinitions(Definitions):
    dialect: Dialect
    literal: Callable[[str], str]

    def sql_type(self, of: Type | None) -> str:
        match of:
            case Plain(kind) if kind in _PLAIN:
                return _PLAIN[kind]
            case Int(bits, signed):
                return _INTEGERS[bits] + " unsigned" * (not signed)
            case Float(bits):
                return "double" if bits == 64 else "float"
            case Decimal(int(precision), int(scale)):
                return f"decimal({precision},{scale})"
            case Decimal():
                return "decimal(65,30)"
            case Sized("string", int(length)) if length <= LONGEST_VARCHAR:
                return f"varchar({length})"
            case Sized("bytes"):
                return "longblob"
            case Sized("bits", int(length)) if length <= 64:
                return f"bit({length})"
            case Temporal(kind, precision, zoned):
                name = "datetime" if (kind, zoned) == ("timestamp", False) else kind
                return f"{name}({fraction_digits(precision)})"
            case List() | Record() | Map() | Union():
                return "json"
        return "longtext"

    def key_type(self, of: Type | None) -> str:
        name = self.sql_type(of)
        return _IN_KEYS.get(name, name)

    def canonical(self, sql_type: str) -> Type:
        return column_type(self.dialect, sql_type)[0]

    def commenting(self, column: Redefinition, literal: str) -> str:
        return self._modifying(column, literal)

    def rekeying(self, table: str, key: str, constraint: str) -> str:
        return f"ALTER TABLE {table} DROP PRIMARY KEY{key and f', ADD {key}'};"

    def retyping(self, column: Redefinition) -> str:
        comment = column.within.comments.get(column.was.name)
        return self._modifying(column, comment and self.literal(comment))

    def _modifying(self, column: Redefinition, comment: str | None) -> str:
        """MODIFY forgets whatever it does not repeat."""
        definition, was = column.definition, column.was
        collation = column.within.collations.get(was.name)
        if collation and is_text(self.canonical(column.type)):
            definition += f" COLLATE {collation}"
        if was.name in column.within.filled:
            definition += " AUTO_INCREMENT"
        elif was.default is not None:
            computed = was.default.endswith(")") or was.default == "CURRENT_TIMESTAMP"
            definition += (
                f" DEFAULT {f'({was.default})' if computed else self.literal(was.default)}"
            )
        if comment:
            definition += f" COMMENT {comment}"
        return f"ALTER TABLE {column.table} MODIFY COLUMN {definition};"
