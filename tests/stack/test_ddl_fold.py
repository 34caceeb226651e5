"""The fold against the catalogs of real servers."""

import os
import re
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import psycopg
import pymysql
import pytest

from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.model.types import Opaque
from tests.ddl import server_cases
from tests.ddl.folding import Folder, described
from tests.ddl.generated import Generator
from tests.stack.repetitions import repetitions

pytestmark = pytest.mark.stack

ALTERS = int(os.environ.get("DDL_ALTERS", repetitions(short=300, long=1000)))
SEED = int(os.environ.get("DDL_SEED", "1"))
SCRIPTS = Path(__file__).parents[1] / "ddl/scripts"
DIALECTS = ["mysql", "mariadb", "postgres"]

MYSQL_COLUMNS = """
    SELECT table_name, column_name, column_type, is_nullable = 'YES', column_default, extra
    FROM information_schema.columns WHERE table_schema = database() {} ORDER BY ordinal_position"""
MYSQL_KEYS = """
    SELECT table_name, column_name FROM information_schema.statistics
    WHERE table_schema = database() AND index_name = 'PRIMARY' {} ORDER BY seq_in_index"""
POSTGRES_TABLES = """pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    AND relkind IN ('r', 'p') AND nspname !~ '^(pg_|information_schema)' {}"""
POSTGRES_COLUMNS = f"""
    SELECT nspname || '.' || relname, attname, format_type(atttypid, atttypmod), NOT attnotnull,
        CASE attgenerated WHEN '' THEN pg_get_expr(adbin, adrelid) END, ''
    FROM {POSTGRES_TABLES} JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_attrdef ON adrelid = c.oid AND adnum = attnum ORDER BY attnum"""
POSTGRES_KEYS = f"""
    SELECT nspname || '.' || relname, attname
    FROM {POSTGRES_TABLES} JOIN pg_constraint ON conrelid = c.oid AND contype = 'p'
    JOIN pg_attribute ON attrelid = c.oid AND attnum = ANY (conkey)
    ORDER BY array_position(conkey, attnum)"""


def assert_same(folder, cursor, context, only=""):
    dialect = folder.dialect
    postgres = dialect == "postgres"
    cursor.execute((POSTGRES_COLUMNS if postgres else MYSQL_COLUMNS).format(only))
    rows = defaultdict(list)
    for table, *row in cursor.fetchall():
        rows[table].append(row)
    cursor.execute((POSTGRES_KEYS if postgres else MYSQL_KEYS).format(only))
    keys = cursor.fetchall()
    ours = {t: s for t, s in folder.tables.items() if isinstance(s, str) or s.columns}
    assert ours.keys() == rows.keys(), context
    for table, shape in ours.items():
        assert not isinstance(shape, str), f"{context}: {shape}"
        theirs = []
        for name, type_text, nullable, default, extra in rows[table]:
            literal = dialect == "mysql" and "DEFAULT_GENERATED" not in extra
            type_, native = column_type(dialect, type_text)
            if isinstance(type_, Opaque) and name in shape.by_name:
                type_ = shape.by_name[name].type  # a domain's default is spelled for its base
            default = column_default(dialect, default, type_, literal=literal)
            # Our normaliser may take away a display width, and nothing else.
            assert native in (type_text, re.sub(r"(int|year)\(\d+\)", r"\1", type_text)), context
            theirs.append((name, native, bool(nullable), default))
        assert described(shape) == theirs, context
        assert shape.key == tuple(name for owner, name in keys if owner == table), context


@pytest.mark.repeated
@pytest.mark.parametrize("dialect", DIALECTS)
def test_generated_alters_leave_the_fold_and_the_server_alike(stack, dialect):
    # Most of the time goes in waiting for the server's disk, which several connections share.
    with ThreadPoolExecutor(4) as pool:
        shares = [pool.submit(alter, stack, dialect, f"{SEED}/{n}", ALTERS / 4) for n in range(4)]
    assert sum(share.result() for share in shares) >= ALTERS


def alter(stack, dialect, seed, wanted):
    """Compares after every statement, and says how many ALTERs the server accepted."""
    generator, folder = Generator(Random(seed), dialect), Folder(dialect)
    history, accepted = [], 0
    with stack.database(dialect) as database, database.connect() as connection:
        cursor = connection.cursor()

        def apply(statement):
            try:
                cursor.execute(statement)
            except (psycopg.DatabaseError, pymysql.DatabaseError):
                return False
            history.append(statement)
            folder.run(statement)
            only = "" if dialect == "postgres" else "AND table_name = 't'"
            assert_same(folder, cursor, ";\n".join(history[-6:]), only)
            return True

        if dialect == "postgres":
            assert apply("SET synchronous_commit = off")
            assert apply("CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN amount AS numeric")
        else:
            assert apply("SET sql_log_bin = 0, character_set_server = utf8mb4")
        while accepted < wanted:
            if all(map(apply, generator.tables())):
                for _ in range(40):
                    shape = folder.tables.get("t") or folder.tables["public.t"]
                    accepted += apply(generator.alter(list(shape.by_name)))
    return accepted


def client(stack, database, program, *arguments, script=None):
    port, user = ("-p", "-U") if database.dialect == "postgres" else ("-P", "-u")
    options = ["-h", database.host, port, str(database.port), user, database.user]
    if database.dialect != "postgres":
        options = ["--no-defaults", "--default-character-set=utf8mb4", *options]
    command = [stack.program(program), *options, *arguments, database.name]
    return subprocess.run(
        command, input=script, stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout


@pytest.mark.parametrize("dialect", DIALECTS)
def test_migrations_and_the_dump_of_their_result_give_the_same_tables(stack, dialect):
    postgres = dialect == "postgres"
    script = (SCRIPTS / f"{'postgres' if postgres else 'mysql'}.sql").read_text(encoding="utf-8")
    with stack.database(dialect) as database, database.connect() as connection:
        if postgres:
            client(stack, database, "psql", "-Xq", "-vON_ERROR_STOP=1", script=script)
            styles = [["pg_dump"], ["pg_dump", "--clean", "--if-exists", "--inserts"]]
            styles += [["pg_dump", "--create", "--quote-all-identifiers"]]
            only = ""
        else:
            client(stack, database, dialect, script=script)
            common = ["mysqldump", "--routines", "--column-statistics=0", "--set-gtid-purged=OFF"]
            styles = [common, [*common, "--skip-quote-names", "--add-drop-database", "--databases"]]
            only = "AND table_name NOT LIKE 'v\\_%'"
        migrated = Folder(dialect)
        migrated.run(script)
        assert_same(migrated, connection.cursor(), "the migrations", only)
        for style in styles:
            restored = Folder(dialect)
            dump = client(stack, database, *style)
            for _ in range(2):
                restored.run(dump)
                tables = {
                    t.removeprefix(f"{database.name}."): s for t, s in restored.tables.items()
                }
                assert tables == migrated.tables, style


@pytest.mark.parametrize("dialect", server_cases.SCRIPTS)
def test_keys_and_columns_that_the_server_adds_by_itself(stack, dialect):
    keep = ", system_versioning_alter_history = KEEP" * (dialect == "mariadb")
    with stack.database(dialect) as database, database.connect() as connection:
        for script in server_cases.SCRIPTS[dialect]:
            database.execute(f"SET sql_log_bin = 0{keep}", "DROP TABLE IF EXISTS t, u", script)
            (folder := Folder(dialect)).run(script)
            assert_same(folder, connection.cursor(), script)


@pytest.mark.parametrize("dialect", server_cases.SCRIPTS)
def test_an_expression_is_known_again_as_the_server_prints_it(stack, dialect):
    expressions = [e for e in server_cases.EXPRESSIONS if dialect == "mysql" or "->" not in e]
    columns = [f"g{n} varchar(99) AS ({each}) STORED" for n, each in enumerate(expressions)]
    create = f"CREATE TABLE t (a int, b int, s varchar(9), j json, {', '.join(columns)})"
    with stack.database(dialect) as database:
        ((_, printed),) = database.execute("SET sql_log_bin = 0", create, "SHOW CREATE TABLE t")
    (folder := Folder(dialect)).run(printed)
    again = "ALTER TABLE t " + ", ".join(f"MODIFY {column}" for column in columns)
    assert [event.rewritten for event in folder.run(again)] == []
