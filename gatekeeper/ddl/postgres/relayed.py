"""DDL that is passed as text to an extension, which runs it here, on other nodes, or on both."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Session, Table
from gatekeeper.ddl.postgres.calls import Call, Expression
from gatekeeper.ddl.procedural import dynamic
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.grammar import named_tables
from gatekeeper.ddl.syntax.lexer import BLANK, Malformed, Unreadable
from gatekeeper.ddl.syntax.scripts import Splitter, Statement


class _Relay(NamedTuple):
    place: int = 0
    """Of the command among the arguments."""
    tables: tuple[str, ...] = ()
    """The parameters whose tables stand for each `%s` in it."""
    copies: bool = False
    """It runs on other nodes' copies of the tables, so the script may also run it here."""
    same_path: bool = False
    """It runs under the caller's search path."""


_RELAYS = {
    # Citus
    "run_command_on_workers": _Relay(copies=True),
    "run_command_on_all_nodes": _Relay(copies=True),
    "run_command_on_coordinator": _Relay(copies=True),
    "run_command_on_shards": _Relay(1, ("table_name",), copies=True),
    "run_command_on_placements": _Relay(1, ("table_name",), copies=True),
    "run_command_on_colocated_placements": _Relay(2, ("table_name1", "table_name2"), copies=True),
    # pglogical, BDR and their descendants
    "replicate_ddl_command": _Relay(),
    "bdr_replicate_ddl_command": _Relay(),
    "replicate_ddl": _Relay(same_path=True),
    "run_on_all_nodes": _Relay(copies=True),
}
DBLINK = "dblink", "dblink_exec", "dblink_send_query"
FUNCTIONS = frozenset([*_RELAYS, *DBLINK])

_ALREADY_DONE = frozenset(
    f"{fault}_{what}"
    for fault in ("duplicate", "undefined")
    for what in ("column", "table", "object")
) | {"invalid_table_definition"}
_MOST_ECHOES = 64
_SETTING = re.compile(r"\b(dbname|host|hostaddr|port|service)\s*=\s*('[^']*'|[^\s&]+)")
_OPEN_SETTING = re.compile(r"\b(?:host|hostaddr|port|service)\s*=\s*$")
_URI = re.compile(r"postgres(?:ql)?://(?:[^/]*@)?([^:/?]*)(?::(\d+))?(?:/([^?]*))?")
_THIS_SERVER = re.compile(r"(?:localhost|127\.0\.0\.1|/.*)?:(?:5432)?")


def follow(change: Change, call: Call) -> None:
    if call.name in DBLINK:
        _dblink(change, call)
        return
    relay = _RELAYS[call.name]
    if not (command := call.argument(relay.place, "command")):
        raise Malformed(f"{call.name} is given no command")
    tables = [call.argument(place, name) for place, name in enumerate(relay.tables)]
    for element in command.elements:
        texts = _texts(change, element)
        for table in tables:
            name = (table and table.constant) or RUN_TIME
            texts = [re.sub("%[sI]", name.replace("\\", r"\\"), text, count=1) for text in texts]
        session = change.scope.session
        path = session.search_path if relay.same_path else []
        done = once(change) if relay.copies else nullcontext()
        with _connection(change, session.database, path), done:
            dynamic.execute(change, texts)
        if relay.copies:
            echoes = (_digest(each) for text in texts for each in Splitter(text, change.dialect))
            session.echoes = [*session.echoes, *echoes][-_MOST_ECHOES:]


def is_echo(change: Change, statement: Statement) -> bool:
    """Whether the script has had other nodes run this statement, and now runs it here."""
    echoes = change.scope.session.echoes
    return bool(echoes) and _digest(statement) in echoes


@contextmanager
def once(change: Change) -> Iterator[None]:
    """The catalog stands for every node, so what does not fit it was done on another already."""
    outer, change.caught = change.caught, change.caught | _ALREADY_DONE
    try:
        with change.atomically():
            yield
    except Unreadable as error:
        if error.condition not in _ALREADY_DONE:
            raise
    finally:
        change.caught = outer


def _dblink(change: Change, call: Call) -> None:
    arguments = [each for each in call.positional if each.boolean is None]
    if not arguments:
        raise Malformed(f"{call.name} is given no command")
    here = change.scope.session.database
    database, certain = _destination(arguments[0], here) if len(arguments) > 1 else (here, False)
    texts = _texts(change, arguments[-1])
    cause = "dblink runs DDL on a table of its name, in a database that may be this one"
    with _connection(change, database, []), nullcontext() if certain else change.doubting(cause):
        if database != here or not certain:
            texts = [_of_known_tables(change, text) for text in texts]
        dynamic.execute(change, texts)


def whereabouts(connection: str) -> str:
    """A connection string, or a piece of one, with only what says where it leads."""
    kept = [found[0] for found in _SETTING.finditer(connection)]
    if uri := _URI.match(connection):
        host, port, database = uri.groups("")
        kept.insert(0, f"postgresql://{host}{port and ':'}{port}/{database}?")
    return " ".join([*kept, *_OPEN_SETTING.findall(connection), BLANK])


def _destination(connection: Expression, here: str | None) -> tuple[str | None, bool]:
    """The database of the catalog that it may lead to, and whether it surely does."""
    text = " ".join(token.value for token in connection.tokens if token.kind == "string")
    settings = {key: value.strip("'") for key, value in _SETTING.findall(text)}
    if uri := _URI.match(text):
        settings = dict(zip(("host", "port", "dbname"), uri.groups(""), strict=True)) | settings
    host = settings.get("host") or settings.get("hostaddr") or settings.get("service") or ""
    local = bool(_THIS_SERVER.fullmatch(f"{host}:{settings.get('port', '')}"))
    if connection.cursor.holds("CURRENT_DATABASE"):
        return here, local
    if here and connection.constant and settings.get("dbname"):
        return settings["dbname"], local
    return here, False


def _of_known_tables(change: Change, text: str) -> str:
    """Without the statements on tables that, being elsewhere, are none of the catalog's concern."""

    def concerns(statement: Statement) -> bool:
        names = named_tables(Cursor(statement.tokens, change.dialect))
        known = (change.catalog.has(Table, change.scope.id(name, Table)) for name in names)
        return not names or RUN_TIME in statement.text or any(known)

    statements = filter(concerns, Splitter(text, change.dialect))
    return ";\n".join(each.text + each.unread for each in statements)


@contextmanager
def _connection(change: Change, database: str | None, path: list[str]) -> Iterator[None]:
    """Another session: it has none of the caller's temporary tables, and leaves it no settings."""
    scope, own = change.scope, change.scope.session
    scope.session = Session(id=own.id, database=database, search_path=path)
    try:
        yield
    finally:
        scope.session = own


def _texts(change: Change, command: Expression) -> list[str]:
    constant = command.constant
    return dynamic.texts(change, command.cursor) if constant is None else [constant]


def _digest(statement: Statement) -> str:
    words = ascii([token.key or token.value for token in statement.tokens])
    return hashlib.sha256(words.encode()).hexdigest()[:16]
