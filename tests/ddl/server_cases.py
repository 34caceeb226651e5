"""Scripts whose result a server decides by itself. The stack's servers say what that is."""

PERIOD = (
    "s timestamp(6) GENERATED ALWAYS AS ROW START, e timestamp(6) GENERATED ALWAYS AS ROW END,"
    " PERIOD FOR SYSTEM_TIME (s, e)"
)
ADD_PERIOD = "ADD " + PERIOD.replace(", e t", ", ADD e t").replace(", PERIOD", ", ADD PERIOD")
_KEYED = f"CREATE TABLE t (id int PRIMARY KEY, a int, {PERIOD}) WITH SYSTEM VERSIONING"
_KEYLESS = _KEYED.replace(" PRIMARY KEY", "")
_SWITCH = "sql_generate_invisible_primary_key"
_ON, _OFF, _PLAIN = f"SET {_SWITCH} = ON", f"SET {_SWITCH} = 0", "CREATE TABLE t (a int)"

SCRIPTS = {
    "mariadb": [
        "CREATE TABLE t (id int PRIMARY KEY, a int WITH SYSTEM VERSIONING)",
        "CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t WITH SYSTEM VERSIONING",
        f"CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t {ADD_PERIOD}, ADD SYSTEM VERSIONING",
        f"{_KEYED}; ALTER TABLE t DROP SYSTEM VERSIONING, DROP s, DROP e",
        f"{_KEYED}; ALTER TABLE t DROP PERIOD FOR SYSTEM_TIME, DROP s, DROP e",
        f"{_KEYED}; ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a)",
        f"{_KEYLESS}; ALTER TABLE t RENAME COLUMN e TO f; ALTER TABLE t ADD PRIMARY KEY (a)",
        f"{_KEYLESS}; CREATE TABLE u LIKE t; ALTER TABLE u MODIFY id bigint PRIMARY KEY",
        f"CREATE TABLE t (id int, {PERIOD}, PRIMARY KEY (E, id)) WITH SYSTEM VERSIONING",
        f"CREATE TABLE t (id int, {PERIOD}, PRIMARY KEY (id, s)) WITH SYSTEM VERSIONING",
        "CREATE TABLE t (id int, a date, b date, PERIOD FOR p (a, b),"
        " PRIMARY KEY (id, p WITHOUT OVERLAPS))",
        "CREATE TABLE t (a date, b date); ALTER TABLE t ADD PERIOD IF NOT EXISTS FOR p (a, b);"
        " ALTER TABLE t MODIFY a date COMMENT 'still required'",
        "CREATE TABLE t (a date, b date, PERIOD FOR p (a, b)); ALTER TABLE t DROP PERIOD FOR p;"
        " ALTER TABLE t MODIFY a date",
        "CREATE TABLE .t (p point REF_SYSTEM_ID=4326); ALTER TABLE .`t` ADD a int, RENAME TO .u",
    ],
    "mysql": [
        f"{_ON}; {_PLAIN}; ALTER TABLE t ADD b int FIRST",
        f"{_ON}; {_PLAIN}; {_OFF}; ALTER TABLE t ADD b int FIRST",
        f"{_ON}; {_PLAIN}; ALTER TABLE t ALTER my_row_id SET VISIBLE;"
        " ALTER TABLE t ADD b int FIRST",
        f"{_ON}; CREATE TABLE t (a int NOT NULL UNIQUE); CREATE TABLE u (a int PRIMARY KEY)",
        f"{_ON}; {_PLAIN} ENGINE = MyISAM",
        f"{_ON}; {_PLAIN}; ALTER TABLE t DROP my_row_id, ADD PRIMARY KEY (a)",
        f"{_ON}; {_PLAIN}; {_OFF}; CREATE TABLE u LIKE t",
        f"{_ON}; {_PLAIN}; CREATE TABLE u SELECT * FROM t",
        f"{_ON}; {_PLAIN}; {_OFF}; CREATE TABLE u AS TABLE t",
        f"{_ON}; {_PLAIN}; {_OFF}; ALTER TABLE t ALTER my_row_id SET VISIBLE;"
        " CREATE TABLE u SELECT * FROM t",
        f"{_PLAIN}; {_ON}; CREATE TABLE u LIKE t; ALTER TABLE t ADD b int",
        f"SET @a = 1, @@SESSION.{_SWITCH} := 'on'; {_PLAIN}",
        f"/*!80030 SET @@{_SWITCH} = TRUE */; {_PLAIN}",
        f"SET @was = @@{_SWITCH}; {_PLAIN}; {_ON}; SET {_SWITCH} = @was; CREATE TABLE u (a int)",
        "CREATE TABLE t (`my_row_id` bigint unsigned NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */,"
        " p point NOT NULL /*!80003 SRID 4326 */, PRIMARY KEY (`my_row_id`))",
        "CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t MODIFY id bigint",
    ],
}

EXPRESSIONS = [
    "a + 1",
    "a * b + 1",
    "a * (b + 1)",
    "a - b - 1",
    "a - (b - 1)",
    "a > 1 AND b < 2 OR a = b",
    "a > 1 AND (b < 2 OR a = b)",
    "IF(a > 0, a * b, 0)",
    "CASE WHEN a > b THEN a ELSE b + 1 END",
    "concat(s, ' ', 'x')",
    "concat(s, ' ', 'X')",
    "coalesce(a, 0) / 100",
    "a IS NULL",
    "j->'$.a'",
    "j->>'$.a'",
]
"""Each is another, and is the same as what a server prints for it."""
