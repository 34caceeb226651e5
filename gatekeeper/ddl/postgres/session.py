"""The statements and psql commands that change a PostgreSQL connection, and no table."""

import re

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.lexer import Unreadable

_RUNS_UNSEEN_SQL = ("\\i", "\\ir", "\\include", "\\include_relative", "\\gexec", "\\if")
_CONNECTION_STRING = re.compile(r"dbname='?((?<=')[^']*|[^\s\"]+)|://[^/]*/([^?\s\"']+)")
_FIRST_ARGUMENT = re.compile(r""""([^"]*)"|(?<!\S)([^\s;-][^\s;]*)""")


def follow(change: Change, cursor: Cursor) -> bool:
    """Says whether the statement was one of them."""
    scope = change.scope
    match (first := cursor.next()).key:
        case "SET" | "RESET":
            cursor.take_any(("SESSION", "LOCAL"))
            if cursor.take("SCHEMA") or cursor.take("SEARCH_PATH") or cursor.take("ALL"):
                cursor.take_any(("TO", "="))
                scope.session.search_path = _path(cursor)
        case "SELECT" if cursor.take("SET_CONFIG") or cursor.take("PG_CATALOG", ".", "SET_CONFIG"):
            setting, *rest = (item.peek() for item in cursor.group().split())
            if setting.value == "search_path" and rest and rest[0].kind == "string":
                scope.session.search_path = _path(Cursor.over(rest[0].value, cursor.dialect))
        case "BEGIN" | "START" if cursor.key not in (
            "",
            "TRANSACTION",
            "WORK",
            "ISOLATION",
            "READ",
        ):
            raise cursor.unexpected("a semicolon")
        case "BEGIN" | "START":
            scope.begin()
        case "SAVEPOINT":
            scope.begin(cursor.name())
        case "COMMIT" | "END":
            scope.commit()
        case "ROLLBACK" | "ABORT":
            cursor.take_any(("WORK", "TRANSACTION"))
            partly = cursor.take("TO", "SAVEPOINT") or cursor.take("TO")
            scope.roll_back(cursor.name() if partly else None)
        case "\\c" | "\\connect":
            found = _CONNECTION_STRING.search(first.value) or _FIRST_ARGUMENT.search(first.value)
            if found and not first.value.startswith("- "):
                scope.session.database = found[found.lastindex or 0]
            scope.session.search_path = []
        case command if command in _RUNS_UNSEEN_SQL:
            raise Unreadable(f"with {command}, the text does not show what psql runs")
        case command:
            return command.startswith("\\")
    return True


def _path(cursor: Cursor) -> list[str]:
    """An empty path, as pg_dump sets, is taken for the default: under it every name is whole."""
    if cursor.done or cursor.at("DEFAULT"):
        return []
    items = cursor.split()
    schemas = [item.string() if item.peek().kind == "string" else item.name() for item in items]
    return [schema for schema in schemas if schema not in ("", "$user", "pg_catalog", "pg_temp")]
