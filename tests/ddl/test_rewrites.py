"""Statements that change stored values, whatever they do to the shape."""

import pytest

from gatekeeper.ddl.hints import hints
from gatekeeper.ddl.mysql.expressions import digest
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.model.tables import Dialect
from tests.ddl.conversions import CASES, COLUMNS, TYPES
from tests.ddl.folding import Folder
from tests.ddl.server_cases import EXPRESSIONS

TABLE = "CREATE TABLE t (id int PRIMARY KEY, a int, B int)"


def rewritten(dialect, before, script):
    folder = Folder(dialect)
    folder.run(before)
    events = [event for event in folder.run(script) if event.kind == "sighting"]
    return {e.table.rpartition(".")[2]: list(e.rewritten) for e in events if e.rewritten}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.actions)
def test_only_an_alter_that_changes_values_says_so(case):
    before = f"{TYPES}; CREATE TABLE t ({COLUMNS})"
    found = rewritten("postgres", before, f"ALTER TABLE t {case.actions}")
    assert found == ({"t": [case.rewritten]} if case.rewritten else {})


@pytest.mark.parametrize("actions", ["ALTER a TYPE int USING a + 1", "DROP a, ADD a int"])
def test_it_reaches_the_children(actions):
    before = f"{TABLE}; CREATE TABLE child () INHERITS (t)"
    assert rewritten("postgres", before, f"ALTER TABLE t {actions}") == {"t": ["a"], "child": ["a"]}


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("IF random() > 0.5 THEN {} END IF;", {"t": ["a"]}),
        ("{} ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME TO u;", {"u": ["c"]}),
        ("{} ALTER TABLE t DROP a;", {}),
        ("ALTER TABLE t ADD c int, DROP a; ALTER TABLE t RENAME c TO a;", {"t": ["a"]}),
        ("ALTER TABLE t RENAME a TO c; ALTER TABLE t ADD a int, DROP c;", {"t": ["a"]}),
    ],
)
def test_it_is_followed_through_a_block(body, found):
    block = f"DO $$ BEGIN {body.format('ALTER TABLE t ALTER a TYPE int USING a + 1;')} END $$"
    assert rewritten("postgres", TABLE, block) == found


@pytest.mark.parametrize(
    ("actions", "columns"),
    [
        ("DROP b, ADD B int", ["B"]),
        ("ADD a bigint FIRST, DROP COLUMN a", ["a"]),
        ("DROP a, CHANGE b a int", ["a"]),
        ("DROP a, ADD c int", []),
        ("MODIFY a bigint", []),
        ("DROP IF EXISTS c, ADD c int", []),
    ],
)
def test_a_column_of_mysql_that_is_made_again_has_lost_its_values(actions, columns):
    assert rewritten("mariadb", TABLE, f"ALTER TABLE t {actions}").get("t", []) == columns


def test_a_composite_whose_attribute_is_made_again_has_lost_its_values():
    before = "CREATE TYPE pair AS (x int, y int); CREATE TABLE t (p pair)"
    change = "ALTER TYPE pair DROP ATTRIBUTE y, ADD ATTRIBUTE y int"
    assert rewritten("postgres", before, change) == {"t": ["p"]}


def test_a_table_that_a_block_makes_again_has_lost_its_rows():
    events = Folder("postgres").run(TABLE, f"DO $$ BEGIN DROP TABLE t; {TABLE}; END $$")
    assert events[-1].kind == "rows-removed"


def test_that_needs_no_catalog():
    told = hints("ALTER TABLE t DROP a, ADD a int, RENAME TO u", Dialect.MYSQL, database="d")
    assert told.rewritten == {"d.u": {"a": "replaced"}}


@pytest.mark.parametrize(
    ("actions", "columns"),
    [
        ("MODIFY g int AS (a + 2) STORED", ["g"]),
        ("CHANGE g H int GENERATED ALWAYS AS (a + 2) VIRTUAL", ["H"]),
        ("MODIFY b int AS (a + 1) PERSISTENT", ["b"]),
        ("MODIFY g bigint AS ((`A`+1)) STORED COMMENT 'as before'", []),
        ("MODIFY g int", []),
        ("ADD h int AS (a + 2) STORED", []),
    ],
)
def test_a_new_expression_of_mysql_gives_every_row_a_new_value(actions, columns):
    before = "CREATE TABLE t (a int, b int, g int AS (a + 1) STORED)"
    assert rewritten("mariadb", before, f"ALTER TABLE t {actions}").get("t", []) == columns


def test_expressions_that_differ_only_in_brackets_or_a_literal_are_told_apart():
    assert len({digest(Cursor.over(e, Dialect.MYSQL)) for e in EXPRESSIONS}) == len(EXPRESSIONS)
