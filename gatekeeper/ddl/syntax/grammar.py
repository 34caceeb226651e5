"""What can be told of a statement in any dialect without parsing it: its kind and its tables."""

from collections.abc import Iterator
from contextlib import suppress

from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.ddl.syntax.lexer import Malformed, Unreadable
from gatekeeper.model.tables import Dialect

RUN_ON = "one statement runs on into another; is a semicolon missing?"

ROUTINES = keywords("PROCEDURE PROC FUNCTION TRIGGER EVENT PACKAGE")
OBJECTS = ROUTINES | keywords(
    """TABLE TABLES VIEW INDEX SEQUENCE DATABASE SCHEMA TYPE DOMAIN USER ROLE GROUP LOGIN SERVER
    TABLESPACE LOGFILE INSTANCE RESOURCE REFERENCE PREPARE EXTENSION AGGREGATE CAST COLLATION
    CONVERSION LANGUAGE OPERATOR POLICY PUBLICATION SUBSCRIPTION RULE STATISTICS TRANSFORM ROUTINE
    ACCESS DATA TEXT LARGE SYSTEM PRIVILEGES OWNED SYNONYM ASSEMBLY AUTHORIZATION CERTIFICATE
    CREDENTIAL PARTITION FULLTEXT MASTER SYMMETRIC ASYMMETRIC QUEUE SERVICE CONTRACT MESSAGE ROUTE
    APPLICATION SECURITY XML DEFAULT PLACEMENT RANGE BINDING STATS"""
)
_MODIFIERS = keywords(
    """OR REPLACE ALTER TEMPORARY TEMP GLOBAL LOCAL UNLOGGED FOREIGN MATERIALIZED RECURSIVE ONLINE
    OFFLINE IGNORE UNIQUE SPATIAL VECTOR CLUSTERED NONCLUSTERED COLUMNSTORE PRIMARY CONSTRAINT
    TRUSTED PROCEDURAL UNDO EXTERNAL COLUMN SESSION"""
)
_QUIET_VERBS = keywords(
    """SELECT INSERT UPDATE DELETE REPLACE MERGE WITH VALUES TABLE COPY LOAD IMPORT BULK HANDLER (
    SET RESET USE BEGIN START COMMIT ROLLBACK ABORT END SAVE SAVEPOINT RELEASE XA LOCK UNLOCK GRANT
    REVOKE DENY REASSIGN COMMENT SECURITY ANALYZE ANALYSE VACUUM OPTIMIZE REPAIR CHECK CHECKSUM
    CHECKPOINT CLUSTER REINDEX REFRESH FLUSH PURGE CACHE SHOW EXPLAIN DESCRIBE DESC DO CALL PREPARE
    DEALLOCATE DISCARD DECLARE OPEN FETCH MOVE CLOSE LISTEN UNLISTEN NOTIFY INSTALL UNINSTALL KILL
    CHANGE STOP BINLOG PRINT RAISERROR THROW DBCC WAITFOR BACKUP RECONFIGURE ENABLE DISABLE REVERT
    BREAK CONTINUE EXECUTE EXEC ADD SETUSER ELSE ELSEIF SIGNAL SPLIT ADMIN BATCH"""
)
_SELECT_INTO_CREATES = (Dialect.POSTGRES, Dialect.SQLSERVER)
_DDL_VERBS = keywords("CREATE ALTER DROP RENAME")
_NAMING_TABLE_DDL = keywords("GRANT REVOKE DENY SHOW EXPLAIN PUBLICATION EXTENSION") | ROUTINES


def read_head(cursor: Cursor) -> tuple[str, frozenset[str], str]:
    """Moves past `CREATE OR REPLACE TEMPORARY TABLE`: the verb, the modifiers and the object.

    The object is empty, and the cursor stays, if this is no CREATE, ALTER or DROP that we know.
    """
    start, verb = cursor.index, cursor.key
    modifiers: set[str] = set()
    if cursor.take_any(_DDL_VERBS):
        while cursor.index - start < 32:
            if word := cursor.take_any(_MODIFIERS):
                modifiers.add(word)
            elif cursor.at("ALGORITHM") or cursor.at("DEFINER") or cursor.at("SQL"):
                while cursor.key not in ROUTINES | {"VIEW"} and cursor.index - start < 32:
                    cursor.index += 1
            elif kind := cursor.take_any(OBJECTS):
                return verb, frozenset(modifiers), "TABLE" if kind == "TABLES" else kind
            else:
                break
    cursor.index = start
    return verb, frozenset(), ""


def pass_quietly(cursor: Cursor) -> None:
    """Lets through a statement that affects no column. Anything unheard of might, so it raises."""
    cursor.index = 0
    verb, _, kind = read_head(cursor)
    if not kind and verb not in _QUIET_VERBS:
        raise Malformed("the text is not a statement that is known in this dialect")


def refuse_run_on(cursor: Cursor) -> None:
    """With a semicolon missing, DDL would hide in the tail of a statement that is not parsed."""
    verb, _, kind = read_head(Cursor(cursor.tokens, cursor.dialect))
    if _NAMING_TABLE_DDL.isdisjoint((verb, kind)) and any(
        at for at, *_ in _table_statements(cursor)
    ):
        raise Malformed(RUN_ON)


def may_hold_ddl(text: str) -> bool:
    """For text that cannot even be cut into statements."""
    capitals = text.upper()
    return any(word in capitals for word in (*_DDL_VERBS, "TRUNCATE", "EXEC"))


def named_tables(cursor: Cursor) -> list[Name]:
    """The tables that any DDL among these tokens names, as far as that can be made out."""
    names: list[Name] = []
    temporary: list[Name] = []
    query = Cursor(cursor.tokens, cursor.dialect)
    with suppress(Unreadable):
        if query.take("SELECT") and query.until(("INTO",)) and query.take("INTO"):
            query.take("TABLE")
            names += [query.dotted()] if query.dialect in _SELECT_INTO_CREATES else []
    for _, verb, modifiers, reader in _table_statements(cursor):
        found = temporary if modifiers & {"TEMPORARY", "TEMP"} else names
        with suppress(Unreadable):
            _ = reader.take("IF", "EXISTS") or reader.take("IF", "NOT", "EXISTS")
            reader.take("ONLY")
            found.append(reader.dotted())
            while verb in ("DROP", "RENAME") and reader.take_any((",", "TO")):
                found.append(reader.dotted())
            if verb == "ALTER" and reader.take("RENAME", "TO"):
                found.append(reader.dotted())
    return [name for name in dict.fromkeys(names) if name not in temporary]


def _table_statements(cursor: Cursor) -> Iterator[tuple[int, str, frozenset[str], Cursor]]:
    for index, token in enumerate(cursor.tokens):
        if token.key in _DDL_VERBS:
            reader = Cursor(cursor.tokens, cursor.dialect)
            reader.index = index
            verb, modifiers, kind = read_head(reader)
            # TABLE is a reserved word, so this is no column. TABLES could be one.
            if kind == "TABLE" and (index == 0 or reader.peek(-1).key == "TABLE"):
                yield index, verb, modifiers, reader
