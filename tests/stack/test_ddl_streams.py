"""What the fold tells of streams and of edited enums, against a real PostgreSQL's catalog."""

from collections import defaultdict

import pytest

from tests.ddl.folding import Folder
from tests.ddl.indirect import ENUM_EDITS, ENUMS, MEMBERS
from tests.ddl.streams import BY_INDEX, CASES, FOR, TABLES, P, identity, line, told
from tests.stack.test_ddl_fold import client

pytestmark = pytest.mark.stack

RESET = """RESET ALL; DROP PUBLICATION IF EXISTS p, q;
DROP SCHEMA IF EXISTS app, public CASCADE; CREATE SCHEMA public"""
IDENTITIES = """
SELECT relname, relreplident, relreplident = 'i' OR (relreplident = 'd' AND EXISTS (
    SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)), ARRAY(
    SELECT attname FROM pg_attribute WHERE attrelid = c.oid
    AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
FROM pg_class c LEFT JOIN pg_index ON indexrelid = pg_get_replica_identity_index(c.oid)
WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('public', 'app')"""
FEEDS = """
SELECT tablename, pubname, rowfilter, ARRAY[pubinsert, pubupdate, pubdelete, pubtruncate], ARRAY(
    SELECT attnum FROM pg_attribute WHERE attname = ANY (attnames)
    AND attrelid = format('%I.%I', schemaname, tablename)::regclass)
FROM pg_publication_tables JOIN pg_publication USING (pubname)"""
COLUMNS = """
SELECT relname, attnum, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped AND relname !~ '^pg_'"""
LABELS = """
SELECT relname, string_agg(enumlabel, ' ' ORDER BY enumsortorder)
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
JOIN pg_enum ON enumtypid IN (t.oid, typelem) GROUP BY relname"""
KINDS = {"d": "default", "i": "index", "f": "full", "n": "nothing"}


@pytest.fixture(scope="module")
def database(stack):
    with stack.database("postgres") as made:
        yield made


class Streams:
    """What the server's catalog says now. Columns are known by number, which a rename keeps."""

    def __init__(self, connection):
        self.identities = {
            table: ("nothing" if indexed and not columns else KINDS[kind], columns)
            for table, kind, indexed, columns in connection.execute(IDENTITIES)
        }
        self.feeds = {(table, name): rest for table, name, *rest in connection.execute(FEEDS)}
        self.columns = defaultdict(dict)
        for table, number, name in connection.execute(COLUMNS):
            self.columns[table][number] = name

    def since(self, earlier):
        lines = []
        for table, (kind, columns) in earlier.identities.items():
            numbers = {name: number for number, name in earlier.columns[table].items()}
            was = kind, [self.columns[table].get(numbers[name], name) for name in columns]
            now = self.identities[table]
            if was != now and not kind == now[0] == "default":
                lines.append(line(table, f"{identity(*was)} > {identity(*now)}"))
        for (table, name), (where, operations, columns) in earlier.feeds.items():
            now = self.feeds.get((table, name))
            if not now or now[0] not in (None, where) or any(map(bool.__gt__, operations, now[1])):
                lines.append(line(table, "leaves"))
            elif left := [c for n, c in self.columns[table].items() if n in {*columns} - {*now[2]}]:
                lines.append(line(table, "leaves", *left))
        return "; ".join(sorted(lines))


def test_each_case_does_to_a_real_stream_what_it_says(database):
    with database.connect() as connection:
        for case in CASES:
            connection.execute(f"{RESET}; {TABLES} {case.before}")
            before = Streams(connection)
            connection.execute(case.change)
            assert Streams(connection).since(before) == case.told, case


def test_one_dump_after_another_tells_only_what_differs(stack, database):
    with database.connect() as connection:
        connection.execute(f"""{RESET}; {TABLES} {BY_INDEX}; ALTER TABLE u REPLICA IDENTITY FULL;
            CREATE TABLE s (id int PRIMARY KEY) PARTITION BY RANGE (id);
            CREATE TABLE a PARTITION OF s DEFAULT; ALTER TABLE a REPLICA IDENTITY FULL;
            {FOR} TABLE t (id, code), u WHERE (id > 0), s;
            CREATE PUBLICATION q FOR TABLES IN SCHEMA app""")
        folder, first = Folder("postgres"), client(stack, database, "pg_dump")
        assert {event.kind for event in folder.run(first, first)} == {"sighting"}
        before = Streams(connection)
        connection.execute(f"""ALTER TABLE t REPLICA IDENTITY NOTHING; {P} DROP TABLE u;
            ALTER TABLE app.v SET UNLOGGED""")
        expected = "t: index(code) > nothing; u: leaves; v: leaves"
        assert Streams(connection).since(before) == expected
        assert told(folder.run(client(stack, database, "pg_dump"))) == expected


def test_each_edit_of_pg_enum_does_what_it_says(database):
    with database.connect() as connection:
        connection.execute(f"{RESET}; {ENUMS}")
        for edit, members in ENUM_EDITS.items():
            with connection.transaction(force_rollback=True):
                connection.execute(edit)
                assert dict(connection.execute(LABELS).fetchall()) == MEMBERS | members, edit
