import pytest

from gatekeeper.model.errors import InputError
from tests.ddl.folding import Folder, folded
from tests.ddl.server_cases import ADD_PERIOD

TABLE = "CREATE TABLE t (id int PRIMARY KEY, b int)"
BOTH = "id int key, b int"


@pytest.mark.parametrize(
    "script",
    [
        "CREATE DEFINER=`a`@`%` PROCEDURE p() BEGIN IF 1 THEN DROP TABLE t; END IF; "
        "CASE 1 WHEN 1 THEN SELECT CASE WHEN 1 THEN 2 END; END CASE; DROP TABLE t; END",
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW IF 1 THEN SET NEW.b = 1; END IF",
        "DELIMITER //\nCREATE EVENT e ON SCHEDULE EVERY 1 DAY DO BEGIN TRUNCATE"
        " t; END//\nDELIMITER ;",
        "/*!50001 CREATE TABLE `v` (`id` tinyint NOT NULL) ENGINE=MyISAM */;"
        " /*!50001 DROP TABLE v */",
        "/*M!999999\\- enable the sandbox mode */",
        "GRANT CREATE, DROP, ALTER ON db.* TO a; SHOW CREATE TABLE t; LOCK TABLES t WRITE",
        "ALTER TABLE t ORDER BY b, id; ALTER TABLE t ENGINE=InnoDB PARTITION BY"
        " KEY (id) PARTITIONS 2",
        "CREATE TEMPORARY TABLE t (z int); ALTER TABLE t DROP z; DROP TEMPORARY TABLE t",
        "SET @s = IF(@found, 'SELECT 1', 'ALTER TABLE t ADD INDEX (b)');"
        " PREPARE s FROM @s; EXECUTE s",
    ],
)
def test_what_changes_no_column_passes_and_the_script_goes_on(script):
    folder = Folder("mariadb")
    events = folder.run(TABLE, f"{script}\n;\nALTER TABLE t ADD n int")
    assert folder.shown() == {"t": f"{BOTH}, n int"}
    assert len(events) == 2


@pytest.mark.parametrize(
    "script",
    [
        "CREATE PROCEDURE p() BEGIN IF @a THEN ALTER TABLE t DROP b; END IF; END; CALL p()",
        "SET @t = 't'; SET @s = (SELECT IF(@found, 'SELECT 1', CONCAT('ALTER"
        " TABLE ', @t, ' DROP b')));"
        "PREPARE s FROM @s; EXECUTE s",
        "BEGIN NOT ATOMIC IF @a THEN ALTER TABLE t DROP b; END IF; END",
        "ALTER TABLE t ADD INDEX (b) DROP b",
        "ALTER TABLE t ADD n varchar",
        "ALTER TABLE t ADD n NOT NULL",
        "ALTER TABLE t ADD n int,",
        "CREATE TABLE t SELECT b + 1 FROM t",
        "CREATE TABLE t SELECT * FROM t JOIN u USING (id)",
    ],
)
def test_what_is_not_certain_leaves_the_table_unknown(script):
    assert folded("mariadb", TABLE, script)["t"].startswith("? line 1: ")


def test_a_swap_of_columns_is_reported_even_where_the_shape_is_as_before():
    *_, event = Folder("mysql").run(
        "CREATE TABLE t (a int, b int)", "ALTER TABLE t CHANGE A b int, CHANGE b a int FIRST"
    )
    assert list(event.shape.by_name) == ["a", "b"]
    assert event.renames == {"a": "b", "b": "a"}


def test_a_column_may_be_named_as_a_keyword_is():
    change = (
        "ALTER TABLE t ADD partitioning int, ADD remove int, ADD period int REMOVE PARTITIONING"
    )
    assert folded("mysql", TABLE, change) == {
        "t": f"{BOTH}, partitioning int, remove int, period int"
    }


def test_a_new_spelling_is_a_rename():
    *_, event = Folder("mysql").run(TABLE, "ALTER TABLE t MODIFY B int")
    assert event.renames == {"b": "B"}


def test_a_table_takes_its_databases_character_set():
    script = "CREATE DATABASE d CHARSET latin1; USE d; CREATE TABLE t (x text(200))"
    assert folded("mysql", script) == {"d.t": "x tinytext"}


def test_the_database_of_a_dump_serves_the_next_file_unless_one_is_given():
    assert folded("mysql", f"USE d; {TABLE}", "ALTER TABLE t DROP b") == {"d.t": "id int key"}
    folder = Folder("mysql", "given")
    folder.run(f"USE d; {TABLE}", TABLE)
    assert list(folder.tables) == ["d.t", "given.t"]


def test_partition_changes_remove_rows_and_may_make_tables():
    folder = Folder("mariadb")
    folder.run(TABLE)
    events = folder.run(
        "ALTER TABLE t TRUNCATE PARTITION a, b; ALTER TABLE t CONVERT PARTITION c TO TABLE u"
    )
    assert [(event.kind, event.table) for event in events] == [
        ("rows-removed", "t"),
        ("sighting", "u"),
        ("rows-removed", "t"),
    ]
    folder.run("ALTER TABLE t CONVERT TABLE u TO PARTITION c VALUES LESS THAN (9)")
    assert folder.shown() == {"t": BOTH}


def test_reading_another_file_is_refused():
    with pytest.raises(InputError, match="line 2: it reads another file"):
        folded("mysql", "\nsource more.sql")


def test_a_global_setting_generates_keys_only_for_later_connections():
    setting = "SET GLOBAL wait_timeout = 9, sql_generate_invisible_primary_key = 1"
    first = f"{setting}; CREATE TABLE t (a int)"
    assert folded("mysql", first, "CREATE TABLE u (a int)") == {
        "t": "a int",
        "u": "my_row_id bigint unsigned key, a int",
    }


@pytest.mark.parametrize(
    ("before", "change", "versioned"),
    [
        (TABLE, "ALTER TABLE t ADD SYSTEM VERSIONING", [True]),
        ("SELECT 1", "ALTER TABLE t ENGINE = InnoDB WITH SYSTEM VERSIONING", [True]),
        (f"{TABLE} WITH SYSTEM VERSIONING", "ALTER TABLE t DROP SYSTEM VERSIONING", [False]),
        (TABLE, "CREATE OR REPLACE TABLE t (id int KEY, b int WITH SYSTEM VERSIONING)", [True]),
        ("CREATE TABLE t (a int)", f"ALTER TABLE t {ADD_PERIOD}, ADD SYSTEM VERSIONING", [True]),
        (TABLE, f"ALTER TABLE t {ADD_PERIOD}, ADD SYSTEM VERSIONING", []),
        (f"{TABLE} WITH SYSTEM VERSIONING", "ALTER TABLE t ADD n int WITH SYSTEM VERSIONING", []),
    ],
)
def test_a_change_of_versioning_is_told_unless_the_key_shows_it(before, change, versioned):
    events = Folder("mariadb").run(before, change)
    assert [e.versioned for e in events if e.kind == "versioning-changed"] == versioned
