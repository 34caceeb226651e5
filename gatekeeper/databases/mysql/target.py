"""What MySQL's or MariaDB's catalog says of a table that is to be written."""

from itertools import groupby

from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.session import NoSuchTable, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.writer import NotATable, Obstacle, Target, Unique

_UNICODE = ("utf8mb4", "utf16", "utf16le", "utf32", "gb18030")
_EXACT = ("_0900_bin", "_nopad_bin")
"""Under a plain `_bin` collation, a trailing space makes no difference."""

_TABLE = """
SELECT t.table_type, t.table_comment, t.engine, e.transactions, t.create_options
FROM information_schema.tables t
LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {where}
"""
_COLUMNS = """
SELECT column_name, CAST(column_type AS CHAR), character_set_name, collation_name, UPPER(extra)
FROM information_schema.columns WHERE {where}
"""
_UNIQUES = """
SELECT index_name, IF(sub_part IS NULL, column_name, NULL) FROM information_schema.statistics
WHERE {where} AND non_unique = 0 ORDER BY index_name, seq_in_index
"""
_REFERRERS = """
SELECT 1 FROM information_schema.referential_constraints
WHERE constraint_schema NOT IN ('mysql', 'sys') AND unique_constraint_schema = {namespace}
  AND referenced_table_name = {name} LIMIT 1
"""


def look(session: SqlSession, table: Table) -> Target | None:
    try:
        described = session.describe(table)
    except NoSuchTable:
        return None
    alter = Alterations(session, table)
    namespace = session.literal(table.namespace) if table.namespace else "DATABASE()"
    name = session.literal(table.name)
    where = f"table_schema = {namespace} AND table_name = {name}"
    ((kind, comment, engine, transactions, options),) = session.rows(_TABLE.format(where=where))
    if "VIEW" in kind:
        raise NotATable(alter.name)
    columns = session.rows(_COLUMNS.format(where=where))
    uniques = []
    for index, found in groupby(session.rows(_UNIQUES.format(where=where)), lambda row: row[0]):
        names, primary = tuple(column for _, column in found), index == "PRIMARY"
        changes = [f"DROP INDEX {session.quote(index)}"]
        # An AUTO_INCREMENT column, or a foreign key's, must stay at the head of some index.
        changes += [f"ADD INDEX ({', '.join(map(session.quote, names))})"] if all(names) else []
        dropping = f"ALTER TABLE {alter.name} {', '.join(changes)};"
        uniques.append(Unique(index, names if all(names) else (), primary, dropping))
    unsafe = Obstacle(
        f"it is stored by {engine}, which has no transactions",
        [f"ALTER TABLE {alter.name} ENGINE = InnoDB;"],
    )
    return Target(
        table,
        described,
        comment,
        uniques,
        referenced=bool(session.rows(_REFERRERS.format(namespace=namespace, name=name))),
        partitioned="partitioned" in options,
        obstacles=[unsafe] * (transactions != "YES"),
        generated={
            column: alter.replacing(column, declared)
            for column, declared, *_, extra in columns
            if " GENERATED" in extra
        },
        charsets={row[0]: row[2] for row in columns if row[2] and row[2] not in _UNICODE},
        folding={row[0]: row[3] for row in columns if row[3] and not row[3].endswith(_EXACT)},
        stamped=frozenset(row[0] for row in columns if "ON UPDATE" in row[4]),
    )
