"""What can be told of DDL text before it is folded: if it matters, and what must not travel."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from gatekeeper.ddl.blanking.needs import Inputs
from gatekeeper.ddl.blanking.script import blank
from gatekeeper.ddl.dialects import statements
from gatekeeper.ddl.procedural.history import read_rows
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import named_tables, read_head
from gatekeeper.ddl.syntax.lexer import Lexer
from gatekeeper.ddl.syntax.lexer import Unreadable as UnreadableSql
from gatekeeper.ddl.syntax.scripts import Statement, edits_a_catalog
from gatekeeper.model.events import Inquiry, Observation, Script, TableEvent
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.tables import Dialect, TableId, table_id

_PRIVATE_VERBS = keywords("INSERT REPLACE UPDATE DELETE MERGE COPY LOAD BULK GRANT REVOKE CHANGE")
_PRIVATE_OBJECTS = keywords(
    "USER ROLE LOGIN SERVER SUBSCRIPTION CREDENTIAL CERTIFICATE MASTER SYMMETRIC ASYMMETRIC"
)
_DEFAULT_SCHEMAS = {Dialect.POSTGRES: ("public",), Dialect.SQLSERVER: ("dbo",)}
_HALF_A_PAIR = re.compile(r"[\ud800-\udfff]")
_COPIED_ROWS = re.compile(r"(?sm).*?(?=^\\\.$)")


def script_id(*identity: object) -> str:
    """Give it whatever of a record is the same on every delivery, and its text."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


def changes_tables(
    logged: str, dialect: Dialect = Dialect.MYSQL, *, charsets: bool = False
) -> bool:
    """For a statement from a server's log. Any other may hold a password or rows, and stays out.

    With `charsets`, so does one that can set the character set of a database's later tables.
    """
    for statement in statements(logged, dialect):
        cursor = Cursor(statement.tokens, dialect)
        verb, modifiers, kind = read_head(cursor)
        match verb, kind:
            case _, "TABLE" if not modifiers & {"TEMPORARY", "TEMP"}:
                return True
            case _, "DATABASE" | "SCHEMA" if charsets or verb == "DROP" or modifiers:
                return True
            case "DROP", "INDEX" if any(t.value.upper() == "PRIMARY" for t in statement.tokens):
                return True
            # MariaDB's SET STATEMENT ... FOR ALTER TABLE
            case "SET", _ if named_tables(cursor):
                return True
            case "TRUNCATE", _:
                return True
    return False


def blanked(script: Script, ask: Callable[[Inquiry], Inputs]) -> Script:
    """The script as it may be stored: with the literals that a shape needs, and no others.

    `ask` is called only if it passes values to a routine that it does not itself define.
    """
    if _HALF_A_PAIR.search(script.ddl):
        return script  # No record can hold it, and to mend it would be to guess at a name.
    text, strangers = blank(script.ddl, script.dialect)
    inquiry = Inquiry(dialect=script.dialect, routines=tuple(sorted(strangers)))
    if strangers and (routines := ask(inquiry)):
        text, _ = blank(script.ddl, script.dialect, routines)
    if text == script.ddl:
        return script
    submitted = script.position.log == SUBMITTED
    return script.but(ddl=text, digest=digest_of(script) if submitted else None)


def digest_of(script: Script) -> str:
    """The same for one text under one id, whatever was known of its routines as it was blanked."""
    identity = script.id, script.dialect.value, script.database, script.ddl.strip()
    return script.digest or script_id(*identity)


def without_rows(script: str, dialect: Dialect) -> str | None:
    """The script, with no value left in its data and account statements. None if that is all.

    It is not yet fit to be stored: see `blanked`. A script's id is made from this text, so were it
    to change, what an earlier release has applied would be applied again on a redelivery.
    """
    text = script.replace("\r\n", "\n").replace("\r", "\n")
    found = list(statements(text, dialect))
    private = [statement for statement in found if _is_private(statement, dialect)]
    # On PostgreSQL, a function that an INSERT calls may run DDL.
    calls = dialect is Dialect.POSTGRES and any(statement.among_data for statement in private)
    if len(private) == len(found) and not calls:
        return None
    pieces, copied = [], 0
    for statement in private:
        for start, end, new in _values(text, statement, dialect):
            pieces += [text[copied:start], new, "\n" * text.count("\n", start, end)]
            copied = end
    return "".join([*pieces, text[copied:]])


def tables_named(ddl: str, dialect: Dialect, source: str, database: str | None) -> list[TableId]:
    """The tables that the text has DDL for, as far as that can be made out."""
    scope = (database, *_DEFAULT_SCHEMAS.get(dialect, ()))
    return [
        table_id(source, *scope[: max(len(scope) + 1 - len(name), 0)], *name)
        for statement in statements(ddl, dialect)
        for name in named_tables(Cursor(statement.tokens, dialect))
    ]


def tables_changed(observation: Observation) -> dict[TableId, Position]:
    """The tables that would go unjudged if the observation were lost."""
    tables = {}
    for event in observation.events:
        if isinstance(event, TableEvent):
            tables[event.table] = event.position
        elif isinstance(event, Script):
            named = tables_named(event.ddl, event.dialect, observation.source, event.database)
            tables |= dict.fromkeys(named, event.position)
    return tables


def _is_private(statement: Statement, dialect: Dialect) -> bool:
    cursor = Cursor(statement.tokens, dialect)
    verb, _, kind = read_head(cursor)
    private = verb in _PRIVATE_VERBS or kind in _PRIVATE_OBJECTS or cursor.at("SET", "PASSWORD")
    # These rows are no data, and the fold needs them: an enum's label, or a migration's id.
    followed = edits_a_catalog(statement, dialect) or read_rows(statement, dialect)
    return private and not (statement.fault or followed)


def _values(text: str, statement: Statement, dialect: Dialect) -> Iterator[tuple[int, int, str]]:
    """Where each of the statement's values is, and what may stand in for it."""
    lexer, stdin = Lexer(text, dialect), False
    lexer.offset = statement.tokens[0].start
    # The splitter keeps only the first token of a statement that holds rows.
    end = statement.tokens[-1].end if len(statement.tokens) > 1 else len(text)
    with suppress(UnreadableSql):
        while (token := lexer.next()).kind != "end" and token.key != ";" and token.start < end:
            stdin |= token.key == "STDIN"
            if token.kind in ("string", "number", "binary"):
                yield token.start, token.end, "''"
    if stdin and (rows := _COPIED_ROWS.match(text, lexer.offset)):
        yield *rows.span(), ""
