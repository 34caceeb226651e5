"""Folds a script onto a catalog, statement by statement, and says what each did to the tables."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gatekeeper.ddl.blanking.script import for_display
from gatekeeper.ddl.catalog.catalog import Catalog, Journal
from gatekeeper.ddl.catalog.change import RUN_TIME, Change, ScriptError
from gatekeeper.ddl.catalog.effects import DdlEvent
from gatekeeper.ddl.catalog.partitions import Partitions
from gatekeeper.ddl.catalog.records import Savepoint
from gatekeeper.ddl.catalog.scope import Scope
from gatekeeper.ddl.catalog.streams import Streams
from gatekeeper.ddl.dialects import follow, statements
from gatekeeper.ddl.procedural.routines import called_in, meaning
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.expressions import spell
from gatekeeper.ddl.syntax.grammar import may_hold_ddl, read_head
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.ddl.transactions import Transactions, Within, may_write, rolls_back
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import Dialect, TableId

DDL_CHARS = 2000
_PROGRAMS = keywords("DO CALL EXECUTE BEGIN IF CASE LOOP WHILE REPEAT")
_OF_TABLES = keywords("TABLE TYPE DOMAIN INDEX SCHEMA DATABASE PUBLICATION")


@dataclass(frozen=True, slots=True)
class Step:
    """One statement that affected a table."""

    line: int
    events: tuple[DdlEvent, ...]
    unreadable: str | None = None
    """Set where it is unfollowed for bad syntax or a limit, and not for what the catalog lacks."""
    within: Within | None = None


class Ran(NamedTuple):
    """One statement, whatever it did."""

    number: int
    line: int
    identity: str
    """The same for the same words in the same database, however they are laid out."""
    before: Journal
    events: tuple[DdlEvent, ...]
    within: Savepoint | None
    undone: list[Savepoint]
    """Those that it rolled back."""


class StatementLog(Protocol):
    def was_applied(self, identity: str) -> bool:
        """Asked once for each statement. If so, it is passed over."""

    def note(self, ran: Ran) -> None: ...


def fold(
    text: str,
    dialect: Dialect,
    catalog: Catalog,
    position: Position,
    *,
    database: str | None = None,
    log: StatementLog | None = None,
    judged_apart: Callable[[TableId], bool] | None = None,
    on_skip: Callable[[int, TableId], None] = lambda _line, _table: None,
) -> Iterator[Step]:
    """Applies each statement as the iterator reaches it, so read it to its end.

    A statement that cannot be followed gives `Unfollowed` for its table. Raises InputError for
    text that is tied to no table and may have changed one; the steps before it stand.

    Given `judged_apart`, a PostgreSQL table's sightings list its partitions, and only those for
    which it is true have events of their own. Without it, each is a table like any other.

    `on_skip` gets the line and table of an `IF EXISTS` that alters a table which the catalog lacks.
    """
    scope = Scope(catalog, dialect, database)
    postgres = dialect is Dialect.POSTGRES
    partitions = Partitions(catalog, judged_apart) if postgres and judged_apart else None
    transactions, count = Transactions(text, scope), 0
    streams, error = Streams(catalog, partitions), None
    try:
        for count, statement in enumerate(statements(text, dialect), start=1):
            identity = _identity(statement, scope) if log else ""
            if log and not statement.fault and log.was_applied(identity):
                continue
            opened = scope.session.savepoints.copy()
            change = Change(scope, statement.line, statements, follow)
            with catalog.journal() as journal:
                change.attempt(statement)
                if partitions:
                    partitions.relist(change.effects, list(catalog.tables_in(journal)))
            scope.note(journal)
            for table in change.effects.skipped:
                on_skip(statement.line, table)
            place = position.model_copy(update={"order": (*position.order, count - 1)})
            written = list(catalog.tables_in(journal))
            ddl = _shown(statement, change)
            effects = filter(streams.is_news, change.effects.events(written, place, ddl))
            events = tuple(partitions.told(effects, written) if partitions else effects)
            if transaction := transactions.follow(count, statement):
                events = tuple(transactions.marked(statement, events, written))
            if log:
                undone = _rolled_back(statement, opened, scope)
                within = opened[-1] if opened else None
                log.note(Ran(count - 1, statement.line, identity, journal, events, within, undone))
            if events or (transaction and transaction.undoes is not None):
                yield Step(statement.line, events, change.malformed, transaction)
            wrote = postgres and may_write(statement)
            if postgres and not rolls_back(statement):
                streams.note(change.effects, written, statement.line, ddl, wrote=wrote)
            if wrote or not scope.session.savepoints:
                for line, events in streams.compared(place):
                    yield Step(line, events, within=transaction)
            if may_hold_ddl(statement.unread):
                raise ScriptError(statement.line, f"{statement.fault}; the rest was not read")
    except ScriptError as raised:
        error = raised
    for line, events in streams.compared(position.but(order=(*position.order, count)), last=True):
        yield Step(line, events)
    if error:
        raise error
    scope.close(count)


def _shown(statement: Statement, change: Change) -> str | None:
    """For verdicts. Of a block or a call, only the DDL that it ran."""
    dialect, (_, *ran) = change.dialect, change.followed or [statement]
    verb, _, kind = read_head(Cursor(statement.tokens, dialect))
    calls = verb in ("SELECT", "WITH", "EXEC") and any(called_in(change.scope, statement.tokens))
    if kind or not (ran or calls or verb in _PROGRAMS):
        return for_display(statement.text, dialect)[:DDL_CHARS]
    heads = ((each, read_head(Cursor(each.tokens, dialect))) for each in ran)
    ddl = (spell(s.tokens, dialect) for s, (v, _, k) in heads if k in _OF_TABLES or v == "TRUNCATE")
    text = for_display(";\n".join(dict.fromkeys(ddl)), dialect)
    return text.replace(RUN_TIME, "...")[:DDL_CHARS] or None


def _identity(statement: Statement, scope: Scope) -> str:
    # Keywords and bare names cannot be told apart here, and some servers mind a name's case.
    words = [(token.kind, token.value) for token in statement.tokens]
    runs = [ascii(each) for each in meaning(scope, statement)]
    said = ascii((scope.session.database, scope.session.search_path, [*words, *runs]))
    return hashlib.sha256(said.encode()).hexdigest()[:16]


def _rolled_back(statement: Statement, opened: list[Savepoint], scope: Scope) -> list[Savepoint]:
    if not rolls_back(statement):
        return []
    left = set(map(id, scope.session.savepoints))
    return [point for point in opened if id(point) not in left]
