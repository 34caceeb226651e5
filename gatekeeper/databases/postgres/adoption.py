"""Gives a staging table the target's name, where nobody could tell that from copying its rows."""

from collections.abc import Sequence
from hashlib import sha256

from gatekeeper.databases.session import Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.writer import Adoption, Duplicate
from gatekeeper.model.errors import Unavailable

# Any ALTER, GRANT or COMMENT writes a new version of one of these rows, and whatever is made of the
# table, be it a view, an index, a trigger, a policy or a foreign key, adds one.
_VERSIONS = """
WITH own AS (SELECT oid, reltype FROM pg_class WHERE oid = {relation}),
     ids AS (SELECT oid FROM own UNION SELECT reltype FROM own
             UNION SELECT typarray FROM pg_type JOIN own ON pg_type.oid = reltype
             UNION SELECT indexrelid FROM pg_index JOIN own ON indrelid = own.oid
             UNION SELECT k.oid FROM pg_constraint k JOIN own ON conrelid = own.oid)
SELECT string_agg(version, ',' ORDER BY version) FROM (
            SELECT concat(oid, ':', xmin) FROM pg_class WHERE oid IN (TABLE ids)
  UNION ALL SELECT concat(attnum, ':', xmin) FROM pg_attribute WHERE attrelid IN (TABLE ids)
  UNION ALL SELECT concat(indexrelid, ':', xmin) FROM pg_index WHERE indexrelid IN (TABLE ids)
  UNION ALL SELECT concat(objid, ':', xmin) FROM pg_depend WHERE refobjid IN (TABLE ids)
  UNION ALL SELECT concat(refobjid, ':', xmin) FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid IN (TABLE ids)
  UNION ALL SELECT concat(objsubid, ':', xmin) FROM pg_description WHERE objoid IN (TABLE ids)
  UNION ALL SELECT concat(objsubid, ':', xmin) FROM pg_seclabel WHERE objoid IN (TABLE ids)
) versions (version)
"""
_ALIKE = """
SELECT count(DISTINCT (relowner, relacl::text, reltablespace)) = 1 FROM pg_class WHERE oid IN ({})
"""
# A transaction that began while the rows were being staged would find only some of them. A standby
# does not show its readers.
_OLDER_READERS = """
SELECT 1 FROM pg_stat_activity
WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
  AND age(backend_xmin) > 0
UNION ALL SELECT 1 FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datid IS NULL
"""
_PUBLISHED = """
SELECT 1 FROM pg_publication p WHERE puballtables OR EXISTS (
  SELECT FROM pg_depend WHERE refobjid = p.oid AND classid = to_regclass('pg_publication_namespace')
)
"""


def publishes_new_tables(session: SqlSession) -> bool:
    """Then subscribers would be sent a lasting staging table's rows, under its passing name."""
    return bool(session.rows(_PUBLISHED))


def stamp(session: SqlSession, table: Table) -> str:
    ((versions,),) = session.rows(_VERSIONS.format(relation=_oid(session, table)))
    return sha256(versions.encode()).hexdigest()[:16]


def adopt(session: SqlSession, adoption: Adoption) -> bool:
    """Inside a transaction that has written already, and so has an id to tell readers' ages by."""
    staging, extra, key, table, _, replaced = adoption
    both = f"{_oid(session, staging)}, {_oid(session, table)}"
    if replaced and (
        stamp(session, table) != replaced
        or session.rows(_OLDER_READERS)
        or not session.rows(_ALIKE.format(both))[0][0]
    ):
        return False
    session.rows("SAVEPOINT gatekeeper_adoption")
    try:
        _prepare(session, staging, extra, key)
        if not replaced or _drop(session, table, replaced):
            _rename(session, staging, table, keyed=bool(key))
            return True
    except Duplicate:
        pass  # A merge keeps the later row, and any other write will be refused again.
    session.rows("ROLLBACK TO SAVEPOINT gatekeeper_adoption")
    return False


def _prepare(session: SqlSession, staging: Table, extra: Sequence[str], key: Sequence[str]) -> None:
    changes = ["RESET (autovacuum_enabled)", *(f"DROP {session.quote(name)}" for name in extra)]
    if key:
        constraint, columns = session.quote(_key_name(staging)), map(session.quote, key)
        changes.append(f"ADD CONSTRAINT {constraint} PRIMARY KEY ({', '.join(columns)})")
    session.rows(f"ALTER TABLE {session.source(staging)} {', '.join(changes)}")


def _drop(session: SqlSession, table: Table, expected: str) -> bool:
    """It waits for no reader, as new ones would have to wait behind it."""
    try:
        # Autovacuum gives way only to a lock that waits. No reader or writer waits behind this one.
        session.rows(f"LOCK {session.source(table)} IN SHARE UPDATE EXCLUSIVE MODE")
        session.rows(f"LOCK {session.source(table)} IN ACCESS EXCLUSIVE MODE NOWAIT")
    except Unavailable:
        return False  # If it is the connection that failed, so does the next statement.
    if stamp(session, table) != expected:
        return False
    session.rows(f"DROP TABLE {session.source(table)}")
    return True


def _rename(session: SqlSession, staging: Table, table: Table, *, keyed: bool) -> None:
    session.rows(f"ALTER TABLE {session.source(staging)} RENAME TO {session.quote(table.name)}")
    old, new = (Table(table.namespace, _key_name(each)) for each in (staging, table))
    if keyed and session.rows(f"SELECT {_oid(session, new)} IS NULL")[0][0]:
        session.rows(f"ALTER INDEX {session.source(old)} RENAME TO {session.quote(new.name)}")


def _key_name(table: Table) -> str:
    return f"{table.name}_pkey"


def _oid(session: SqlSession, table: Table) -> str:
    return f"to_regclass({session.literal(session.source(table))})"
