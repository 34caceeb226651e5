"""A shape from PostgreSQL's catalog, with the types that users defined resolved."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from gatekeeper.databases.definitions import Description, Storage
from gatekeeper.databases.sql import SqlSession
from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Choice, Field, List, Opaque, Record, Type

_COLUMNS = """
SELECT a.attname::text, a.atttypid::int8, format_type(a.atttypid, a.atttypmod), a.attnotnull,
       CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, d.adrelid) END,
       a.attidentity <> '' OR a.attgenerated <> '',
       array_position(k.conkey, a.attnum), a.attgenerated = '',
       col_description(a.attrelid, a.attnum), k.conname::text, a.attnum, a.xmin::text
FROM pg_attribute a
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
LEFT JOIN pg_constraint k ON k.conrelid = a.attrelid AND k.contype = 'p'
WHERE a.attrelid = {relation} AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum
"""
_TYPE = """
SELECT typtype::text, typbasetype::int8, format_type(typbasetype, typtypmod), typrelid::int8,
       typelem::int8,
       ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
FROM pg_type t WHERE t.oid = {oid}
"""
_STORAGE = """
WITH RECURSIVE family(id) AS (
  SELECT {relation}::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id
)
SELECT concat_ws('/', {cluster},
                 (SELECT oid FROM pg_database WHERE datname = current_database()), oid),
       (SELECT string_agg(relfilenode::text, ',' ORDER BY id)
        FROM family JOIN pg_class ON oid = id),
       row_security_active(oid)
FROM pg_class WHERE oid = {relation} AND relkind IN ('r', 'p')
"""
_CLUSTER = "(SELECT system_identifier FROM pg_control_system())"
_VERSIONS = """
SELECT oid::int8, xmin::text,
       ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum),
       ARRAY(SELECT inhrelid::int8 FROM pg_inherits WHERE inhparent = c.oid ORDER BY 1)
FROM pg_class c WHERE oid = ANY ({oids}::oid[]) ORDER BY 1
"""
_LOCKED = """
SELECT array_agg(relation)::text FROM pg_locks WHERE pid = pg_backend_pid() AND relation > 0
"""
# Its columns in one row of nulls, without running it, and even if the planner knows it to be empty.
_ONE_ROW = "(SELECT) one LEFT JOIN (SELECT * FROM {source} LIMIT 0) q ON true"
# The planner puts a null of the same type, with its length or scale, in place of each column
# that nothing reads. OFFSET keeps it from merging the levels.
_UNREAD = """
EXPLAIN (VERBOSE, FORMAT JSON)
SELECT 1 FROM (SELECT * FROM (SELECT q.* FROM {one_row} OFFSET 0) columns OFFSET 0) unread
"""
_TYPED_NULL = re.compile(r'NULL::((?:"[^"]*"|[^"])+?)(?: COLLATE .*)?', re.DOTALL)


def describe_table(session: SqlSession, source: str) -> Description:
    """`source` is a quoted name, as it would follow FROM. It may be a view's."""
    relation = f"{session.literal(source)}::regclass"
    found = session.rows(_COLUMNS.format(relation=relation))
    columns = []
    for name, oid, declared, required, default, _, _, logged, *_ in found:
        type_, native = column_type(Dialect.POSTGRES, declared)
        type_ = _resolved(session, type_, oid)
        default = column_default(Dialect.POSTGRES, default, type_)
        columns.append(
            Column(
                name=name,
                type=type_,
                native=native,
                nullable=not required,
                default=default,
                logged=logged,
            )
        )
    key = tuple(name for _, name in sorted((row[6], row[0]) for row in found if row[6]))
    filled = frozenset(row[0] for row in found if row[5])
    comments = {row[0]: row[8] for row in found if row[8]}
    key_name = next((row[9] for row in found if row[9]), "")
    described = Description(ColumnSet(columns=tuple(columns), key=key), filled, comments, key_name)
    ((identified,),) = session.rows(
        "SELECT has_function_privilege('pg_control_system()', 'EXECUTE')"
    )
    cluster = _CLUSTER if identified else "NULL"
    for table, files, secured in session.rows(_STORAGE.format(relation=relation, cluster=cluster)):
        storage = Storage(
            table=table,
            files=sha256(files.encode()).hexdigest()[:16],
            numbers={row[0]: row[10] for row in found},
            versions={row[0]: row[11] for row in found},
        )
        return replace(described, storage=storage, row_security=secured)
    return described


def describe_query(session: SqlSession, source: str, names: Sequence[str]) -> Description:
    """The shape that a view of it would have. No view is made, as a standby could not."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the query has the column {repeated[0]!r} more than once; rename one")
    one_row = _ONE_ROW.format(source=source)
    ((plan,),) = session.rows(_UNREAD.format(one_row=one_row))
    nulls = json.loads(plan)[0]["Plan"]["Plans"][0].get("Output", ())
    types = ", ".join(f"pg_typeof(q.{session.quote(name)})::oid::int8" for name in names)
    ((oids,),) = session.rows(f"SELECT ARRAY[{types}]::int8[] FROM {one_row}")
    columns = []
    for name, null, oid in zip(names, nulls, oids, strict=True):
        declared = _TYPED_NULL.fullmatch(null)
        if not declared:
            raise InputError(f"the server does not tell the type of {name!r}; export a view")
        type_, native = column_type(Dialect.POSTGRES, declared[1])
        type_ = _resolved(session, type_, oid)
        columns.append(Column(name=name, type=type_, native=native, nullable=True))
    return Description(ColumnSet(columns=tuple(columns), key=()))


def versions_of_locked(session: SqlSession) -> str:
    """A query whose answer changes with DDL on any relation that this session has locked."""
    ((oids,),) = session.rows(_LOCKED)
    return _VERSIONS.format(oids=session.literal(oids))


def _resolved(session: SqlSession, of: Type, oid: int) -> Type:
    """An enum as its members, a domain as its base, and a composite as its fields."""
    if not isinstance(of.element if isinstance(of, List) else of, Opaque):
        return of
    ((kind, base, base_text, fields, element, members),) = session.rows(_TYPE.format(oid=oid))
    if isinstance(of, List):
        return List(_resolved(session, of.element, element), of.optional)
    match kind:
        case "e":
            return Choice("enum", tuple(members))
        case "d":
            return _declared(session, base_text, base)
        case "c":
            found = session.rows(_COLUMNS.format(relation=fields))
            return Record(
                tuple(Field(row[0], _declared(session, row[2], row[1]), True) for row in found)
            )
    return of


def _declared(session: SqlSession, text: str, oid: int) -> Type:
    return _resolved(session, column_type(Dialect.POSTGRES, text)[0], oid)
