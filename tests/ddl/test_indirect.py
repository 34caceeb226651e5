"""DDL that is run by a function, or stood in for by an edit of the system catalogs."""

import pytest

from gatekeeper.ddl.native import column_type
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect
from gatekeeper.policy.diff import diff
from tests.ddl.folding import Folder
from tests.ddl.indirect import ENUM_EDITS, ENUMS, MEMBERS, POSTGIS_CALLS, WELLS

TABLE = "CREATE TYPE e AS ENUM ('x'); CREATE TABLE t (a int, b int)"
DROP = "ALTER TABLE public.t DROP b"
ADD = "ALTER TABLE t ADD c int"
DROPPED, ADDED, UNKNOWN = {"t": "a integer"}, {"t": "a integer, b integer, c integer"}, {"t": "?"}


def changed(before, script, database=None):
    """The tables that are no longer as they were: `?` if unknown, None if gone."""
    folder = Folder("postgres", database)
    folder.run(before)
    was = folder.shown()
    folder.run(script)
    now = {table: "?" if text[:1] == "?" else text for table, text in folder.shown().items()}
    return {t.rpartition(".")[2]: now.get(t) for t in was | now if was.get(t) != now.get(t)}


@pytest.mark.parametrize("call", POSTGIS_CALLS, ids=lambda call: call[7:70])
def test_postgis_functions_alter_tables(call):
    assert changed(WELLS, call) == POSTGIS_CALLS[call]


@pytest.mark.parametrize("body", ["PERFORM {}", "r := {}", "SELECT {} INTO r"])
def test_a_block_may_call_one_with_its_variables(body):
    call = body.format("DropGeometryColumn('app', name, 'spot')")
    block = f"DO $$ DECLARE r text; name text := 'Wells'; BEGIN {call}; END $$"
    assert changed(WELLS, block) == {"Wells": "id integer"}


@pytest.mark.parametrize(
    ("call", "unknown"),
    [
        ("AddGeometryColumn('wells', 'g', Find_SRID('', 'wells', 'spot'), 'POINT', 2)", ["wells"]),
        ("DropGeometryColumn('wells', 'spot') WHERE random() > 0.5", ["wells"]),
        ("UpdateGeometrySRID(f_table_name, 'spot', 1) FROM geometry_columns", ["Wells", "wells"]),
        ("Populate_Geometry_Columns()", ["wells"]),
        ("Populate_Geometry_Columns('app.\"Wells\"'::regclass)", []),
        ("ST_AsText(spot) FROM wells", []),
    ],
)
def test_a_call_that_depends_on_rows_leaves_its_tables_unknown(call, unknown):
    assert changed(WELLS, f"SELECT {call}") == dict.fromkeys(unknown, "?")


@pytest.mark.parametrize(
    "call", ["DropGeometryColumn('wells')", "DropGeometryTable(f())", "run_command_on_workers(f())"]
)
def test_a_call_that_is_tied_to_no_table_is_an_error(call):
    with pytest.raises(InputError, match="line 1"):
        changed(WELLS, f"SELECT {call}")


@pytest.mark.parametrize(
    ("old", "new", "rules"),
    [
        ("geometry(Point,4326)", "geometry(Point,3857)", ["type-changed"]),
        ("geometry(Point,4326)", "geometry(PointZ,4326)", ["type-changed"]),
        ("geometry(Point,4326)", "geography(Point,4326)", ["type-changed"]),
        ("geometry", "geometry(Point,4326)", ["type-changed"]),
        ("geometry(Point,4326)", "geometry(Geometry,4326)", ["type-widened"]),
        ("geometry(Point,4326)", "geometry('POINT', 4326)", []),
        ("geography(Point)", "extensions.geography(Point,4326)", ["native-type-changed"]),
        ("geometry(Point,0)[]", "geometry(Point)[]", ["native-type-changed"]),
    ],
)
def test_spatial_types_are_compared_by_what_they_mean(old, new, rules):
    typed = (column_type(Dialect.POSTGRES, text) for text in (old, new))
    shapes = (ColumnSet(columns=(Column(name="g", type=t, native=n),)) for t, n in typed)
    assert [change.rule for change in diff(*shapes, {})] == rules


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"SELECT run_command_on_workers($cmd$ {DROP} $cmd$)", DROPPED),
        (f"SELECT * FROM run_command_on_all_nodes('{DROP}') WHERE NOT success", DROPPED),
        ("SELECT run_command_on_shards('t', command => 'ALTER TABLE %s DROP b')", DROPPED),
        (f"{ADD}; SELECT run_command_on_workers('{ADD}')", ADDED),
        (f"SELECT run_command_on_workers('{ADD}'); {ADD.lower()}", ADDED),
        ("SELECT run_command_on_workers('SHOW work_mem; CREATE ROLE r')", {}),
        (f"SELECT pglogical.replicate_ddl_command('-- why\n{DROP};', ARRAY['a', 'b'])", DROPPED),
        ("SELECT pglogical.replicate_ddl_command('ALTER TABLE public.t DROP z')", UNKNOWN),
        (f"SELECT bdr.replicate_ddl_command('SET search_path = app'); {ADD}", ADDED),
        (f"SELECT spock.replicate_ddl(ARRAY['{ADD}', 'ALTER TABLE t DROP b, DROP c'])", DROPPED),
        (f"SELECT dblink_exec('dbname=sales', '{DROP}', false)", DROPPED),
        (f"SELECT dblink_exec('dbname=' || current_database(), '{DROP}')", DROPPED),
        (f"SELECT dblink_exec('dbname=reports', '{DROP}')", {}),
        (f"SELECT dblink_exec('postgresql://u:p@db.example/reports', '{DROP}')", {}),
        (f"SELECT dblink_exec('host=db.example dbname=sales', '{DROP}')", UNKNOWN),
        (f"SELECT dblink_exec('named', '{DROP}; ALTER TABLE theirs DROP b')", UNKNOWN),
        ("SELECT * FROM dblink('named', 'SELECT a FROM t') AS r (a int)", {}),
    ],
)
def test_ddl_that_is_passed_as_text_is_followed_where_it_runs(script, expected):
    assert changed(TABLE, script, "sales") == expected


def test_a_connection_string_reaches_no_event():
    folder = Folder("postgres", "sales")
    _, event = folder.run(TABLE, f"SELECT dblink_exec('dbname=sales password=hunter2', '{DROP}')")
    assert "hunter2" not in event.model_dump_json() + str(folder.records)


def members(folder):
    types = {t.rpartition(".")[2]: shape.columns[0].type for t, shape in folder.tables.items()}
    return {t: " ".join(getattr(type_, "element", type_).members) for t, type_ in types.items()}


@pytest.mark.parametrize("edit", ENUM_EDITS, ids=lambda edit: edit[:80])
def test_an_edit_of_pg_enum_is_followed(edit):
    folder = Folder("postgres")
    events = folder.run(ENUMS, edit)
    assert members(folder) == MEMBERS | ENUM_EDITS[edit]
    assert any(event.rewritten for event in events) == edit.startswith("UPDATE")


def test_a_function_may_hold_the_edit():
    folder = Folder("postgres")
    folder.run(
        ENUMS,
        """CREATE FUNCTION retire() RETURNS void LANGUAGE plpgsql AS
        $$ BEGIN DELETE FROM pg_enum WHERE enumlabel = 'ok'; END $$; SELECT retire()""",
    )
    assert members(folder) == MEMBERS | {"t": "low high", "u": "low"}


@pytest.mark.parametrize(
    ("edit", "unknown"),
    [
        ("DELETE FROM pg_enum WHERE oid = 16400", "tuv"),
        ("DELETE FROM pg_enum WHERE enumtypid = 16400 AND enumlabel = 'ok'", "tu"),
        ("DELETE FROM pg_enum WHERE enumtypid = 'tide'::regtype AND enumlabel LIKE 'l%'", "v"),
        ("DELETE FROM pg_enum WHERE enumlabel = 'x' AND true OR enumlabel = 'ok'", "tuv"),
        ("UPDATE pg_enum SET enumsortorder = 9 WHERE enumtypid = 'mood'::regtype", "t"),
        ("INSERT INTO pg_enum VALUES (1, 2, 3, 'x')", "tuv"),
        ("UPDATE pg_type SET typname = 'ebb' WHERE typname = 'tide'", "v"),
        ("UPDATE pg_attribute SET atttypmod = 24 WHERE attrelid = 'v'::regclass", "v"),
        (
            """UPDATE pg_attribute SET attnotnull = false
            WHERE attrelid = (SELECT oid FROM pg_class WHERE relname = 'u')""",
            "u",
        ),
        ("UPDATE pg_class SET relreplident = 'n'", "tuv"),
        ("UPDATE pg_class SET reltriggers = 0 WHERE relname = 't'", ""),
        ("UPDATE pg_database SET datistemplate = true", ""),
        ("DELETE FROM pg_search_documents; SELECT * FROM pg_enum FOR UPDATE", ""),
    ],
)
def test_any_other_edit_leaves_unknown_what_it_may_reach(edit, unknown):
    assert changed(ENUMS, edit) == dict.fromkeys(unknown, "?")
