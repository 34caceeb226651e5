"""What guards leave undecided, and what no server at hand can check.

tests/stack/test_ddl_guards.py runs those that are decided on real servers. The expectations for
SQL Server are model-labelled.
"""

from contextlib import suppress
from importlib.resources import files
from random import Random

import pytest

from gatekeeper.cdc.statements import without_rows
from gatekeeper.ddl.dialects import statements
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect
from tests.ddl import guarded
from tests.ddl.folding import Folder, folded
from tests.ddl.guarded import KITES, asking, block, entity_framework
from tests.ddl.test_fuzz import ROUNDS, SEED, mangled, pieces

CONDITIONS = {"postgres": guarded.POSTGRES_CONDITIONS, "mysql": guarded.MYSQL_CONDITIONS}
SETUPS = {"postgres": guarded.POSTGRES_SETUP, "mysql": guarded.MYSQL_SETUP}


def unknown(tables):
    return {table.rpartition(".")[2] for table, shown in tables.items() if shown.startswith("?")}


@pytest.mark.parametrize(
    ("dialect", "condition"),
    [
        *(("postgres", condition) for condition in guarded.POSTGRES_UNDECIDED),
        *(("mysql", condition) for condition in guarded.MYSQL_UNDECIDED),
    ],
)
def test_a_guard_on_what_the_catalog_lacks_leaves_only_its_table_unknown(dialect, condition):
    assert unknown(folded(dialect, SETUPS[dialect], asking(dialect, [condition]))) == {"answers"}


@pytest.mark.parametrize(
    "body",
    [
        "ALTER TABLE t ALTER title TYPE varchar(5); EXCEPTION WHEN others THEN NULL;",
        "ALTER TABLE t ADD a int NOT NULL; EXCEPTION WHEN not_null_violation THEN NULL;",
        "ALTER TABLE t ADD a int; UPDATE t SET a = 1 / id; EXCEPTION WHEN others THEN NULL;",
        "ALTER TABLE t ADD a int; RAISE 'no'; EXCEPTION WHEN raise_exception THEN NULL;",
        """CREATE VIEW v AS SELECT t.* FROM t; BEGIN ALTER TABLE t ALTER title TYPE text;
        EXCEPTION WHEN feature_not_supported THEN NULL; END;""",
        """IF random() > 0.5 THEN CREATE TYPE mood AS ENUM (); END IF; ALTER TABLE t ADD a int;
        EXCEPTION WHEN duplicate_object THEN NULL;""",
        "ALTER TABLE t ADD a int; DROP INDEX i; EXCEPTION WHEN undefined_object THEN NULL;",
        """ALTER TABLE t ADD a int, ADD CONSTRAINT positive CHECK (a > 0);
        EXCEPTION WHEN duplicate_object THEN NULL;""",
        "WHILE random() > 0.5 LOOP n := n + 1; IF n = 9 THEN DROP TABLE t; END IF; END LOOP;",
        "IF random() > 0.5 THEN n := 1; END IF; IF n = 0 THEN ALTER TABLE t DROP m; END IF;",
        "GET DIAGNOSTICS n = ROW_COUNT; IF n = 0 THEN ALTER TABLE t DROP m; END IF;",
        "SELECT max(id) INTO n FROM t; IF n IS NULL THEN ALTER TABLE t DROP m; END IF;",
        "FOR n IN SELECT id FROM t LOOP ALTER TABLE t DROP IF EXISTS m; END LOOP;",
        "LOOP n := n + 1; EXIT WHEN n > 1000000; END LOOP; IF n > 9 THEN DROP TABLE t; END IF;",
    ],
)
def test_a_block_whose_end_depends_on_the_rows_leaves_its_table_unknown(body):
    script = block("postgres", body, "n int := 0;")
    assert unknown(folded("postgres", SETUPS["postgres"], script)) == {"t"}


def test_a_table_that_may_have_been_dropped_decides_no_later_guard():
    body = """IF random() > 0.5 THEN DROP TABLE parted; END IF;
        IF to_regclass('parted') IS NULL THEN ALTER TABLE t DROP m; END IF;"""
    assert unknown(folded("postgres", SETUPS["postgres"], block("postgres", body))) == {
        "parted",
        "t",
    }


@pytest.mark.parametrize(
    ("call", "lost"),
    [
        ("SELECT shrink() FROM t", {"t"}),
        ("SELECT 1 UNION SELECT shrink()", {"t"}),
        ("SELECT shrink() WHERE false", set()),
        ("DROP FUNCTION shrink; SELECT shrink()", set()),
        ("SELECT rotate(id) FROM t", {"events_1"}),
    ],
)
def test_a_function_that_may_be_called_leaves_its_tables_unknown(call, lost):
    functions = """CREATE TABLE events_1 (id int);
        CREATE FUNCTION shrink() RETURNS int AS 'ALTER TABLE t DROP m; SELECT 1' LANGUAGE sql;
        CREATE FUNCTION rotate(n int) RETURNS void LANGUAGE plpgsql
        AS $$ BEGIN EXECUTE 'DROP TABLE events_' || n; END $$"""
    tables = folded("postgres", SETUPS["postgres"], functions, call)
    assert unknown(tables) == lost
    assert lost or "m mood" in tables["public.t"]


@pytest.mark.parametrize(
    "procedure",
    [
        "p(s text) BEGIN SET @s = s; PREPARE s FROM @s; EXECUTE s; END",
        "p(s text) BEGIN SET @s = CONCAT('DROP TABLE ', s); PREPARE s FROM @s; EXECUTE s; END",
    ],
)
def test_a_routine_that_is_given_its_ddl_at_run_time_is_an_error(procedure):
    with pytest.raises(InputError, match="at run time"):
        folded("mysql", f"CREATE PROCEDURE {procedure}; CALL p(@unseen)")


def test_a_routine_that_calls_itself_for_ever_is_an_error():
    script = "CREATE PROCEDURE p() BEGIN ALTER TABLE t MODIFY n bigint; CALL p(); END; CALL p()"
    with pytest.raises(InputError, match="nested too deep"):
        folded("mysql", SETUPS["mysql"], script)


def test_a_routine_with_no_ddl_is_quiet_however_hard_it_is_to_follow():
    script = """CREATE FUNCTION f(n int) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN IF tg_tag <> 'ALTER TABLE t' THEN PERFORM f(n + 1); END IF; END $$; SELECT f(1)"""
    trigger = files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text("utf-8")
    assert not unknown(folded("postgres", SETUPS["postgres"], script, trigger))


def test_a_routine_that_the_first_release_stored_still_leaves_its_tables_unknown():
    folder = Folder("mysql")
    folder.records["p#routine"] = '{"version":1,"id":"p","tables":[["t"]]}'
    folder.run(SETUPS["mysql"], "CALL p()")
    assert unknown(folder.shown()) == {"t"}


@pytest.mark.parametrize("script", guarded.MYSQL_SCRIPTS[2:4])
def test_guards_give_the_same_whole_or_statement_by_statement(script):
    each = [statement.text for statement in statements(script, Dialect.MYSQL)]
    assert folded("mysql", SETUPS["mysql"], *each) == folded("mysql", SETUPS["mysql"], script)


def test_a_variable_that_may_be_data_is_not_saved():
    folder = Folder("mysql")
    folder.run("SET @card = 4111111111111111, @mail = 'a@example.com'")
    assert "4111" not in str(folder.records)
    assert "example" not in str(folder.records)


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_an_idempotent_script_over_a_dump_runs_only_the_migrations_that_the_dump_lacks(dialect):
    folder = Folder(dialect)
    folder.run("CREATE TABLE kites (id int PRIMARY KEY, tails int)")
    _history, kites = folder.run(entity_framework(dialect, *KITES))
    assert list(kites.shape.by_name) == ["id", "tails", "span"]


@pytest.mark.parametrize(
    ("statement", "kept"),
    [
        ("""INSERT INTO "__EFMigrationsHistory" ("MigrationId") VALUES ('word')""", True),
        ("DELETE FROM pg_enum WHERE enumlabel = 'word'", True),
        ("DELETE FROM birds WHERE migration_id = 'a' AND name = 'word'", False),
    ],
)
def test_a_submitted_script_keeps_the_values_that_the_fold_needs_and_no_others(statement, kept):
    assert ("word" in without_rows(f"{statement}; DROP TABLE t", Dialect.POSTGRES)) == kept


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_an_idempotent_script_runs_only_the_migrations_that_the_last_one_lacked(dialect):
    folder = Folder(dialect)
    folder.run(entity_framework(dialect, *KITES[:2]))
    (kites,) = folder.run(entity_framework(dialect, *KITES))
    assert list(kites.shape.by_name) == ["id", "tails", "span"]


def test_a_migration_that_was_undone_runs_again():
    undo = """ALTER TABLE kites DROP span;
        DELETE FROM __EFMigrationsHistory WHERE MigrationId = 'm2'"""
    script = entity_framework("mysql", *KITES)
    assert folded("mysql", script, undo, script)["kites"] == "id int key, tails int, span int"


def test_entity_frameworks_script_for_sql_server_is_followed_once():
    def migration(id_, *bodies):
        guard = (
            f"IF NOT EXISTS (SELECT * FROM [__EFMigrationsHistory] WHERE [MigrationId] = N'{id_}')"
        )
        logged = f"INSERT INTO [__EFMigrationsHistory] ([MigrationId]) VALUES (N'{id_}');"
        return "".join(f"{guard}\nBEGIN\n{body}\nEND;\nGO\n" for body in (*bodies, logged))

    script = """IF OBJECT_ID(N'[__EFMigrationsHistory]') IS NULL BEGIN
        CREATE TABLE [__EFMigrationsHistory] ([MigrationId] nvarchar(150) NOT NULL); END;\nGO\n"""
    script += migration("1", "CREATE TABLE [K] ([Id] int NOT NULL, [A] int NULL DEFAULT 1);")
    script += migration(
        "2",
        """DECLARE @var nvarchar(max);
        SELECT @var = QUOTENAME([d].[name]) FROM [sys].[default_constraints] [d]
        INNER JOIN [sys].[columns] [c] ON [d].[parent_column_id] = [c].[column_id]
            AND [d].[parent_object_id] = [c].[object_id]
        WHERE ([d].[parent_object_id] = OBJECT_ID(N'[K]') AND [c].[name] = N'A');
        IF @var IS NOT NULL EXEC(N'ALTER TABLE [K] DROP CONSTRAINT ' + @var + ';');
        ALTER TABLE [K] ALTER COLUMN [A] bigint NULL;""",
        "EXEC sp_rename N'[K].[A]', N'B', 'COLUMN';",
    )
    folder = Folder("sqlserver")
    folder.run(script)
    assert folder.shown()["dbo.K"] == "Id int not null, B bigint"
    assert folder.run(script) == []


@pytest.mark.parametrize(
    ("script", "columns"),
    [
        (
            """CREATE PROC widen @table sysname, @size int = 20 AS
            IF COL_LENGTH(@table, 'a') < @size
            EXEC ('ALTER TABLE ' + @table + ' ALTER COLUMN a varchar(20)')
            GO
            EXEC widen @table = N't' EXEC widen t, 5""",
            "a varchar(20) = x",
        ),
        (
            """declare @name varchar(256) select @name = QUOTENAME([name])
            from sys.default_constraints where parent_object_id = object_id('t')
            and col_name(parent_object_id, parent_column_id) = 'a'
            exec('alter table t drop constraint ' + @name)""",
            "a varchar(9)",
        ),
        (
            """IF EXISTS (SELECT * FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_NAME = 'T'
            AND DATA_TYPE = 'VARCHAR' AND IS_NULLABLE = 'YES') ALTER TABLE t ADD b int""",
            "a varchar(9) = x, b int",
        ),
        (
            """DECLARE @n int OPEN c FETCH NEXT FROM c INTO @n;
            IF @n IS NULL ALTER TABLE t ADD b int""",
            "? line 2: it has DDL under a condition that the catalog cannot decide",
        ),
    ],
)
def test_sql_servers_guards(script, columns):
    assert folded("sqlserver", "CREATE TABLE t (a varchar(9) DEFAULT 'x')", script) == {
        "dbo.t": columns
    }


def test_postgres_gives_an_aggregate_its_type_and_another_expression_only_its_name():
    query = (
        "CREATE TABLE u AS SELECT count(*), max(title) AS last, id + 1 AS next FROM t GROUP BY id"
    )
    tables = folded("postgres", SETUPS["postgres"], query)
    assert tables["public.u"] == "count bigint, last text, next None"


@pytest.mark.parametrize("query", ["SELECT id + 1 FROM t", "SELECT * FROM t, unseen"])
def test_a_table_made_from_a_query_whose_names_cannot_be_told_is_unknown(query):
    assert unknown(folded("postgres", SETUPS["postgres"], f"CREATE TABLE u AS {query}")) == {"u"}


@pytest.mark.parametrize(
    ("dialect", "scripts"),
    [("postgres", guarded.POSTGRES_SCRIPTS), ("mysql", guarded.MYSQL_SCRIPTS)],
)
def test_mangled_guards_never_crash_the_fold(dialect, scripts):
    random, start = Random(SEED), Folder(dialect)
    start.run(SETUPS[dialect])
    scripts = [*scripts, *(asking(dialect, [each]) for each in CONDITIONS[dialect])]
    vocabulary = sorted({f" {piece} " for script in scripts for piece in pieces(script)})
    kinds = set()
    for _ in range(ROUNDS // 4):
        folder = Folder(dialect)
        folder.records = dict(start.records)
        with suppress(InputError):
            events = folder.run(mangled(random, random.choice(scripts), vocabulary))
            kinds.update(event.kind for event in events)
    assert kinds >= {"sighting", "unfollowed"}


@pytest.mark.parametrize(
    ("dialect", "script"),
    [
        (
            "postgres",
            "DO $$ BEGIN ALTER ROLE u PASSWORD 'hunter2'; ALTER TABLE t ADD a int; END $$",
        ),
        (
            "postgres",
            """CREATE FUNCTION f(word text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            UPDATE t SET body = 'hunter2'; ALTER TABLE t ADD a int; END $$; SELECT f('hunter2')""",
        ),
        ("mysql", "CREATE PROCEDURE p(word text) ALTER TABLE t ADD a int; CALL p('hunter2')"),
    ],
)
def test_an_event_shows_only_the_ddl_of_a_block_or_a_call(dialect, script):
    *_, event = Folder(dialect).run(SETUPS[dialect], script)
    assert event.ddl == "ALTER TABLE t ADD a int"
    assert "hunter2" not in event.model_dump_json()


def test_a_loop_that_never_ends_is_refused():
    with pytest.raises(InputError, match="a loop never ends"):
        folded("postgres", "DO $$ BEGIN LOOP ALTER TABLE t ADD a int; END LOOP; END $$")


def test_a_routine_that_only_calls_itself_leaves_steps_for_its_caller():
    script = f"""CREATE PROCEDURE p() BEGIN {"CALL p();" * 6} END;
    CREATE PROCEDURE q() BEGIN CALL p(); ALTER TABLE t ADD a int; END; CALL q()"""
    assert folded("mysql", "CREATE TABLE t (id int)", script) == {"t": "id int, a int"}


def test_a_submitted_insert_keeps_its_calls_and_loses_its_values():
    sent = without_rows("INSERT INTO log VALUES (f('hunter2'))", Dialect.POSTGRES)
    assert sent == "INSERT INTO log VALUES (f(''))"
