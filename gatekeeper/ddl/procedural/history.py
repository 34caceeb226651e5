"""Entity Framework's history table, by which an idempotent script guards every statement.

    IF NOT EXISTS (SELECT 1 FROM "__EFMigrationsHistory" WHERE "MigrationId" = '0002_Span') ...

Such a script holds all migrations from the first, so we keep the ids that scripts have inserted.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from gatekeeper.ddl.catalog.change import Change, MayFail
from gatekeeper.ddl.catalog.records import Migrations
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.expressions import (
    Apply,
    Constant,
    Expression,
    Reference,
    Select,
    Source,
    read_expression,
)
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.syntax.scripts import MIGRATION_HISTORY, Statement
from gatekeeper.model.tables import Dialect

T = TypeVar("T")

ID_COLUMNS = ("migrationid", "migration_id")
_DONE_ALREADY = frozenset(
    ("duplicate_table", "duplicate_column", "undefined_column", "invalid_table_definition")
)


@dataclass(frozen=True, slots=True)
class Guard:
    change: Change
    history: Migrations
    migration: str
    negated: bool

    @property
    def is_recorded(self) -> bool:
        return self.migration in self.history.applied

    def apply(self, statements: Callable[[], T]) -> T | None:
        """Runs what a migration guards, unless the catalog shows that it has run before.

        A dump of the schema has no rows of the history. If the first migration creates a table
        that is there, it was applied, or the script could not succeed. So it goes on, until a
        migration changes a table. That one is new, and so are all that follow it.
        """
        change = self.change
        if self.history.caught_up:
            return statements()
        # A table that is missing may have been dropped since, but only if there is a past.
        done = _DONE_ALREADY | ({"undefined_table"} if self.history.applied else set())
        try:
            with change.catching(done), change.atomically(), change.catalog.journal() as journal:
                result = statements()
        except MayFail:
            return statements()
        except Unreadable as error:
            if error.condition not in done:
                raise
            _record(change, self.history.id, [self.migration])
            return None
        tables = change.catalog.tables_in(journal)
        if any((old and old.shape) != (new and new.shape) for old, new in tables):
            history = _history(change, self.history.id)
            change.catalog.put(history.model_copy(update={"caught_up": True}))
        return result


def read_guard(change: Change, condition: Cursor) -> Guard | None:
    expression, negated = read_expression(condition), False
    if isinstance(expression, Apply) and expression.operator == "NOT":
        expression, negated = expression.operands[0], True
    match expression:
        case Apply("EXISTS", [Select(sources=[Source(Reference(table))], where=where)]):
            if migration := _migration_in(where):
                return Guard(change, _history(change, _id(change, table)), migration, negated)
    return None


def note_rows(change: Change, statement: Statement) -> None:
    """Keeps up with an INSERT into a history table, or a DELETE from one."""
    match read_rows(statement, change.dialect):
        case "INSERT", table, migrations:
            _record(change, _id(change, table), migrations)
        case "DELETE", table, [undone]:
            history = _history(change, _id(change, table))
            if undone in history.applied:
                history.applied.remove(undone)
                change.catalog.put(history)


def read_rows(statement: Statement, dialect: Dialect) -> tuple[str, Name, list[str]] | None:
    """The verb, the table and the migrations, if the statement is on a history table."""
    cursor = Cursor(statement.tokens, dialect)
    if not (verb := cursor.take_any(("INSERT", "DELETE"))) or not cursor.take_any(("INTO", "FROM")):
        return None
    if not MIGRATION_HISTORY.match(" ".join(token.value for token in statement.tokens[1:16])):
        return None
    with suppress(Unreadable):
        table = cursor.dotted()
        columns = [each.name().lower() for each in cursor.group().split()] if cursor.at("(") else []
        place = next((n for n, column in enumerate(columns) if column in ID_COLUMNS), 0)
        cursor.until(("VALUES", "SELECT", "WHERE"))
        if source := cursor.take_any(("VALUES", "SELECT")):
            rows = [row.group() for row in cursor.split()] if source == "VALUES" else [cursor]
            ids = (value.peek() for row in rows for value in list(row.split())[place:][:1])
            return verb, table, [token.value for token in ids if token.kind == "string"]
        if cursor.take("WHERE") and (migration := _migration_in(read_expression(cursor))):
            return verb, table, [migration]
    return None


def _migration_in(condition: Expression | None) -> str | None:
    match condition:
        case Apply("=", [Reference((*_, column)), Constant(str(migration))]):
            return migration if column.lower() in ID_COLUMNS else None
    return None


def _id(change: Change, table: Name) -> str:
    return change.scope.id(table).lower()


def _history(change: Change, id_: str) -> Migrations:
    return change.catalog.get(Migrations, id_) or Migrations(id=id_)


def _record(change: Change, id_: str, migrations: list[str]) -> None:
    history = _history(change, id_)
    history.applied = list(dict.fromkeys([*history.applied, *migrations]))
    change.catalog.put(history)
