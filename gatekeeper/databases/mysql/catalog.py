"""A shape from MySQL's or MariaDB's own description of a table or of a query's result."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from gatekeeper.databases.definitions import Description
from gatekeeper.databases.session import NoSuchTable, Relation, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.tables import Dialect

_BINARY = 63
_BYTES_A_CHARACTER = 4
_INTEGERS = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
}
_MOMENTS = {
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
}
_UNSIZED = {
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.NEWDATE: "date",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
}
_UNVERSIONED = """
SELECT t.table_schema, t.table_name, t.engine, v.view_definition FROM information_schema.tables t
LEFT JOIN information_schema.views v
  ON v.table_schema = t.table_schema AND v.table_name = t.table_name
WHERE t.table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')
  AND (t.table_type = 'VIEW'
       OR t.engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO'))
"""


def describe_table(session: SqlSession, dialect: Dialect, table: Table) -> Description:
    database = session.literal(table.namespace) if table.namespace else "DATABASE()"
    where = f"table_schema = {database} AND table_name = {session.literal(table.name)}"
    found = session.rows(
        "SELECT column_name, column_type, character_set_name, is_nullable, column_default, extra,"
        " column_comment, collation_name FROM information_schema.columns"
        f" WHERE {where} ORDER BY ordinal_position"
    )
    if not found:
        # The catalog also hides a table for want of a grant, and only a read says so.
        with suppress(NoSuchTable):
            session.rows(f"SELECT 1 FROM {session.source(table)} LIMIT 0")
        raise NoSuchTable(f"there is no table {session.source(table)} that this user can read")
    key = session.rows(
        "SELECT column_name FROM information_schema.statistics"
        f" WHERE {where} AND index_name = 'PRIMARY' ORDER BY seq_in_index"
    )
    columns, filled, comments, collations = [], set(), {}, {}
    for row in found:
        name, declared, charset, nullable, default, extra, comment, collation = map(_text, row)
        comments[name], collations[name] = comment, collation or ""
        type_, native = column_type(dialect, declared, charset)
        # MariaDB prints a default as SQL. MySQL prints a literal bare, and marks the others.
        literal = dialect is Dialect.MYSQL and "DEFAULT_GENERATED" not in extra
        default = column_default(dialect, default, type_, literal=literal and native[:3] != "bit")
        columns.append(
            Column(
                name=name, type=type_, native=native, nullable=nullable == "YES", default=default
            )
        )
        if "auto_increment" in extra or " GENERATED" in extra:
            filled.add(name)
    names = {column.name for column in columns}
    # MariaDB adds a hidden column to the key of a system-versioned table.
    shape = ColumnSet(columns=tuple(columns), key=tuple(name for (name,) in key if name in names))
    return Description(shape, frozenset(filled), comments, collations=collations)


def describe_fields(dialect: Dialect, fields: Sequence[Any]) -> Description:
    """Like a view's, a result's columns have no key or default, and may all be null."""
    columns = []
    for field in fields:
        type_, native = column_type(dialect, _declaration(field))
        columns.append(Column(name=field.name, type=type_, native=native, nullable=True))
    return Description(ColumnSet(columns=tuple(columns), key=()))


def without_snapshots(
    session: SqlSession, relations: Sequence[Relation]
) -> dict[Relation, tuple[str, str]]:
    """Those that read a table whose engine keeps no old rows, with that table and its engine.

    A query or a view is taken to read every table that its text names.
    """
    found = [tuple(map(_text, row)) for row in session.rows(_UNVERSIONED)]

    def named(sql: str) -> list[tuple[str, ...]]:
        def names(word: str) -> bool:
            return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", sql, re.IGNORECASE))

        return [r for r in found if names(r[1]) and (r[0] == session.database or names(r[0]))]

    refused = {}
    for relation in relations:
        if isinstance(relation, Table):
            name = (relation.namespace or session.database, relation.name)
            beneath = [row for row in found if row[:2] == name]
        else:
            beneath = named(relation.sql)
        for _, table, engine, definition in beneath:  # It grows, by what each view reads.
            if engine:
                refused[relation] = (table, engine)
                break
            beneath += [row for row in named(definition or "") if row not in beneath]
    return refused


def _declaration(field: Any) -> str:
    code, unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        return _INTEGERS[code] + " unsigned" * unsigned
    if code in _MOMENTS:
        return f"{_MOMENTS[code]}({min(field.scale, 6)})"
    if code in _UNSIZED:
        return _UNSIZED[code]
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        # The length counts the sign and the point.
        return f"decimal({field.length - (not unsigned) - bool(field.scale)},{field.scale})"
    if code == FIELD_TYPE.BIT:
        return f"bit({field.length})"
    if field.flags & (FLAG.ENUM | FLAG.SET):
        return "enum" if field.flags & FLAG.ENUM else "set"
    large = FIELD_TYPE.TINY_BLOB <= code <= FIELD_TYPE.BLOB
    if field.charsetnr == _BINARY:
        return f"{'blob' if large else 'varbinary'}({field.length})"
    length = field.length // _BYTES_A_CHARACTER
    # A text type's length is its bytes times four, which `text(n)` would multiply once more.
    return f"text({length // _BYTES_A_CHARACTER})" if large else f"varchar({length})"


def _text(value: Any) -> Any:
    """Some of the catalog's columns are declared binary."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
