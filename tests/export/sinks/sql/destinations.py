"""Tables on the stack's servers, for the contract suite."""

from functools import partial

import psycopg
import pymysql

from tests.export.sinks.destination import Destination


def columns_of(database, table="orders"):
    with database.connect() as connection, connection.cursor() as cursor:
        try:
            cursor.execute(f"SELECT * FROM {table}")
        except (psycopg.errors.UndefinedTable, pymysql.ProgrammingError):
            return {}
        rows = cursor.fetchall()
        return {c[0]: [row[at] for row in rows] for at, c in enumerate(cursor.description)}


def destination(database, home):
    return Destination(
        home,
        {"to": database.url, "format": "sql"},
        columns=partial(columns_of, database),
        lose=lambda: database.execute("DROP TABLE orders"),
        mend=lambda held: database.execute(*held.statements),
        lacks={"nul"} if database.dialect == "postgres" else {"unreal"},
    )


def _on(dialect, request, home):
    with request.getfixturevalue("stack").database(dialect) as database:
        yield destination(database, home)


postgres, mysql, mariadb = (partial(_on, name) for name in ("postgres", "mysql", "mariadb"))
