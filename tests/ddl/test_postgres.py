import subprocess
import sys

import pytest

from gatekeeper.model.errors import InputError
from gatekeeper.model.events import DatabaseDropped, RowsRemoved
from tests.ddl.folding import Folder, folded

TABLE = "CREATE TABLE t (id int PRIMARY KEY, b int)"
BOTH, WITH_N = "id integer key, b integer", "id integer key, b integer, n text"
HAS = "EXISTS (SELECT 1 FROM information_schema.columns WHERE table_name = 't'"
HAS += " AND column_name = '{}')"
PARTITIONS = """CREATE TABLE m (d int) PARTITION BY LIST (d);
    CREATE TABLE m1 PARTITION OF m FOR VALUES IN (1); CREATE TABLE m2 PARTITION OF m DEFAULT"""


def do(body):
    return f"DO $$ DECLARE r record; s text; BEGIN {body} END $$"


@pytest.mark.parametrize(
    ("body", "columns"),
    [
        ("ALTER TABLE t ADD n text;", WITH_N),
        (f"IF NOT {HAS.format('n')} THEN ALTER TABLE t ADD n text; END IF;", WITH_N),
        (f"IF NOT {HAS.format('b')} THEN ALTER TABLE t ADD b text; END IF;", BOTH),
        (f"IF {HAS.format('z')} AND random() > 0.5 THEN DROP TABLE t; END IF;", BOTH),
        (f"IF {HAS.format('b')} THEN RETURN; END IF; DROP TABLE t;", BOTH),
        (
            f"IF {HAS.format('z')} THEN NULL; ELSIF {HAS.format('b')} THEN"
            " ALTER TABLE t ADD n text; END IF;",
            WITH_N,
        ),
        ("IF to_regclass('public.t') IS NULL THEN CREATE TABLE t (z int); END IF;", BOTH),
        (
            "IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = 't'::regclass"
            " AND attname = 'n' AND NOT attisdropped) THEN ALTER TABLE t ADD n text; END IF;",
            WITH_N,
        ),
        (
            "IF NOT EXISTS (SELECT FROM pg_constraint WHERE conname = 't_pkey')"
            " THEN ALTER TABLE t ADD PRIMARY KEY (b); END IF;",
            BOTH,
        ),
        (
            "ALTER TABLE t ADD n text; ALTER TABLE t ADD b text; EXCEPTION WHEN"
            " duplicate_column THEN NULL;",
            BOTH,
        ),
        (
            "ALTER TABLE t DROP z; EXCEPTION WHEN undefined_column THEN ALTER TABLE t ADD n text;",
            WITH_N,
        ),
        ("ALTER TABLE t ADD n text; EXCEPTION WHEN others THEN RAISE;", WITH_N),
        ("s := 'ALTER TABLE t ' || 'ADD n text'; EXECUTE s;", WITH_N),
        ("IF random() > 0.5 THEN ALTER TABLE t ADD CHECK (b > 0); END IF;", BOTH),
        (
            "FOR r IN SELECT 1 LOOP EXECUTE format('ALTER TABLE %I OWNER TO app', r.n); END LOOP;",
            BOTH,
        ),
        ("CREATE TABLE u (n int); DROP TABLE u;", BOTH),
    ],
)
def test_a_do_block_is_followed_where_its_outcome_is_certain(body, columns):
    folder = Folder("postgres")
    events = folder.run(TABLE, do(body))
    assert folder.shown() == {"public.t": columns}
    assert len(events) == 1 + (columns != BOTH)


@pytest.mark.parametrize(
    "body",
    [
        "IF random() > 0.5 THEN ALTER TABLE t DROP b; END IF;",
        "IF EXISTS (SELECT FROM t) THEN RETURN; END IF; DROP TABLE t;",
        f"IF {HAS.format('b')[:-1]} AND is_identity = 'NO') THEN ALTER TABLE t DROP b; END IF;",
        "FOR r IN SELECT 1 LOOP EXECUTE format('ALTER TABLE t DROP %I', r.n); END LOOP;",
        "EXECUTE 'ALTER TABLE t ADD ' || s || ' int';",
        "DECLARE m app.mood; BEGIN ALTER TABLE t DROP b; END;",
        "ALTER TABLE t ALTER b SET NOT NULL; EXCEPTION WHEN others THEN NULL;",
    ],
)
def test_a_do_block_that_may_go_either_way_marks_only_its_table(body):
    tables = folded("postgres", TABLE, "CREATE TABLE u (n int)", do(body))
    assert tables["public.t"].startswith("? line 1: ")
    assert tables["public.u"] == "n integer"


@pytest.mark.parametrize(
    "script",
    [
        do("EXECUTE s;"),
        do("EXECUTE format('DROP TABLE %I', s);"),
        "\\i more.sql",
        "DROP OWNED BY a",
        "DO LANGUAGE plpgsql",
    ],
)
def test_sql_that_cannot_be_seen_is_an_error(script):
    with pytest.raises(InputError, match="line 1: "):
        folded("postgres", script)


def test_a_type_change_reaches_every_table_that_holds_it_however_deep():
    folder = Folder("postgres", "db")
    folder.run("""CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN moods AS mood[];
        CREATE TYPE diary AS (days moods); CREATE TABLE t (d diary); CREATE TABLE u (m mood);
        CREATE TABLE moody (n int)""")
    events = folder.run("ALTER TYPE mood ADD VALUE 'ok'")
    assert {event.table: str(event.shape.columns[0].type) for event in events} == {
        "db.public.t": "record<days:list<enum('sad','ok')?>?>",
        "db.public.u": "enum('sad','ok')",
    }
    folder.run("DROP TYPE mood CASCADE")
    assert str(folder.tables["db.public.t"].columns[0].type) == "record<>"


def test_an_unseen_type_is_opaque_until_it_changes_in_a_way_that_matters():
    scripts = ["CREATE TABLE t (m mood)", "ALTER TYPE mood ADD VALUE 'x'"]
    assert folded("postgres", *scripts) == {"public.t": "m mood"}
    tables = folded("postgres", *scripts, "ALTER TYPE mood RENAME VALUE 'x' TO 'y'")
    assert "the type mood is altered" in tables["public.t"]


def test_partitions_share_their_parents_fate():
    folder = Folder("postgres")
    events = folder.run(PARTITIONS, "DROP TABLE m1")
    assert isinstance(events[-1], RowsRemoved) and events[-1].table == "public.m"
    renamed = folder.run("ALTER TABLE m RENAME TO p; ALTER TABLE p RENAME d TO e")[-2:]
    assert {e.table: e.renames for e in renamed} == {
        "public.p": {"d": "e"},
        "public.m2": {"d": "e"},
    }
    assert {event.kind for event in folder.run("ALTER TABLE p DROP z")} == {"unfollowed"}
    assert folder.tables["public.m2"] == "line 1: there is no column 'z'"
    folder.run("DROP TABLE p")
    assert folder.tables == {}


def test_the_search_path_picks_the_first_schema_that_has_the_table():
    tables = folded(
        "postgres",
        f"{TABLE}; SET search_path = app, public; ALTER TABLE t ADD n text; CREATE TABLE u ()",
        "CREATE TABLE v ()",
    )
    assert tables == {"public.t": WITH_N, "app.u": "", "public.v": ""}


def test_dropping_a_schema_drops_what_is_in_it():
    folder = Folder("postgres", "db")
    *_, event = folder.run(f"{TABLE}; CREATE TABLE app.u (n serial); DROP SCHEMA app CASCADE")
    assert isinstance(event, DatabaseDropped) and event.database == "db.app"
    assert list(folder.records) == ["db.public.t"]


def test_made_up_constraint_names_outlive_a_rename():
    drops = "ALTER TABLE u DROP CONSTRAINT t_pkey; ALTER TABLE u DROP CONSTRAINT t_id_not_null"
    tables = folded("postgres", TABLE, "ALTER TABLE t RENAME TO u", drops)
    assert tables == {"public.u": "id integer, b integer"}


@pytest.mark.parametrize(
    ("arguments", "database"),
    [("db", "db"), ('"My db" app', "My db"), ("-reuse-previous=on \"dbname='My db'\"", "My db")],
)
def test_connect_names_the_database(arguments, database):
    assert list(folded("postgres", f"\\connect {arguments}\n{TABLE}")) == [f"{database}.public.t"]


def test_a_rollback_gives_the_earlier_shape_again():
    tables = folded("postgres", TABLE, "BEGIN; ALTER TABLE t DROP b; CREATE TABLE u (); ROLLBACK")
    assert tables == {"public.t": BOTH}


def test_other_dialects_do_not_load_the_postgresql_parser():
    program = (
        "import sys; from tests.ddl.folding import folded\n"
        "for d in ('mysql', 'sqlserver'): assert folded(d, 'CREATE TABLE t (a int DEFAULT 1)')\n"
        "assert 'postgast' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
