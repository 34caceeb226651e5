"""What a session tells of a relation, and its snapshots, on the real databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gatekeeper.databases.connect import connect
from gatekeeper.databases.session import NoSuchTable, Query, SnapshotLost, Table
from gatekeeper.model.errors import InputError
from tests.stack.databases import DIALECTS
from tests.stack.handle import unique
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

A, B, GONE = (Table(None, name) for name in ("a", "b", "gone"))
OF_B = Query("SELECT id FROM b")


@pytest.fixture(params=DIALECTS)
def db(request, stack):
    with stack.database(request.param) as database:
        for name in "ab":
            database.execute(
                f"CREATE TABLE {name} (id int PRIMARY KEY, v int)",
                f"INSERT INTO {name} VALUES (1, 1)",
            )
        yield database


only_postgres = pytest.mark.parametrize("db", ["postgres"], indirect=True)
only_mysql = pytest.mark.parametrize("db", ["mysql", "mariadb"], indirect=True)


@pytest.fixture
def reader(db):
    """A PostgreSQL role without grants, and its URL."""
    role = unique("reader").replace("-", "_")
    db.execute(f"CREATE ROLE {role} LOGIN")
    yield role, db.url.replace("postgres@", f"{role}@")
    db.execute(f"DROP OWNED BY {role} CASCADE", f"DROP ROLE {role}")


def ids(session, relation):
    with session.holding(relation) as described:
        batches = session.batches(relation, described.shape.columns[:1], "1 = 1")
        return [value for batch in batches for value in batch["id"].to_pylist()]


def described(url, relation):
    with connect(url) as session, session.holding(relation) as description:
        return description


def test_a_snapshot_outlasts_writes_failures_and_an_abandoned_stream(db):
    digits = " UNION ALL ".join(f"SELECT {n} AS id" for n in range(9))
    long = Query(f"SELECT x.id, repeat('x', 99999) AS v FROM ({digits}) x, ({digits}) y")
    with connect(db.url) as session:
        with session.snapshot([GONE, long, A, B, OF_B]):
            db.execute("INSERT INTO a VALUES (2, 2)", "DELETE FROM b")
            with pytest.raises(NoSuchTable):
                ids(session, GONE)
            with pytest.raises(InputError, match="nope"), session.holding(A):
                session.rows("SELECT nope FROM a")
            with (
                session.holding(long) as description,
                closing(session.batches(long, description.shape.columns, "1 = 1")) as batches,
            ):
                assert len(next(batches)) < 81
            assert [ids(session, relation) for relation in (A, B, OF_B)] == [[1]] * 3
            with pytest.raises(InputError, match="not in the snapshot"):
                ids(session, Table(None, "c"))
        assert (ids(session, A), ids(session, B)) == ([1, 2], [])


@pytest.mark.parametrize("relation", [B, OF_B], ids=["table", "query"])
def test_a_snapshot_shuts_ddl_out_of_what_it_has_not_read_yet(db, relation):
    impatient = "lock_timeout = 50" if db.dialect == "postgres" else "lock_wait_timeout = 1"
    with connect(db.url) as session, session.snapshot([A, relation]):
        assert ids(session, A) == [1]
        with pytest.raises(Exception, match=r"(?i)lock.* timeout"):
            db.execute(f"SET {impatient}", "TRUNCATE b")
    db.execute(f"SET {impatient}", "TRUNCATE b")


@only_postgres
@pytest.mark.parametrize("relation", [B, OF_B], ids=["table", "query"])
def test_a_table_that_is_rewritten_as_the_snapshot_begins_does_not_look_empty(db, relation):
    def read():
        with connect(db.url) as session, session.snapshot([A, relation]):
            return ids(session, relation)

    blocked = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
    with ThreadPoolExecutor() as pool, db.connect() as migration:
        with migration.transaction():
            migration.execute("ALTER TABLE b ALTER v TYPE bigint")
            found = pool.submit(read)
            wait_until(lambda: db.execute(f"{blocked} AND wait_event_type = 'Lock'"), "a wait")
        assert found.result() == [1]


def test_a_snapshot_whose_transaction_ended_is_not_read_on(db):
    with connect(db.url) as session, session.snapshot([A, B]):
        session.rows("ROLLBACK")  # As the server does to the victim of a deadlock.
        with pytest.raises(SnapshotLost):
            ids(session, B)


@only_mysql
def test_an_engine_without_snapshots_is_refused(db):
    db.execute("ALTER TABLE b ENGINE = MyISAM", "CREATE VIEW over_it AS SELECT id FROM b")
    refused = [B, OF_B, Table(None, "over_it"), Query("SELECT id FROM over_it")]
    with connect(db.url) as session, session.snapshot([*refused, A]):
        db.execute("DELETE FROM a")
        for relation in refused:
            with pytest.raises(InputError, match="b is stored by MyISAM"):
                ids(session, relation)
        assert ids(session, A) == [1]


@only_postgres
def test_a_grant_by_column_is_enough_and_a_missing_one_fails_alone(db, reader):
    role, url = reader
    db.execute(f"GRANT SELECT (id) ON a TO {role}")
    with connect(url) as session, session.snapshot([B, A]):
        db.execute("DELETE FROM a")
        with pytest.raises(InputError, match="permission denied"):
            ids(session, B)
        assert ids(session, A) == [1]


@only_postgres
def test_storage_shows_the_ddl_that_a_shape_does_not(db):
    def after(*statements, table=A):
        db.execute(*statements)
        return described(db.url, table).storage

    first = described(db.url, A).storage
    assert after("UPDATE a SET v = 2", "VACUUM ANALYZE a") == first
    renamed = after("ALTER TABLE a RENAME v TO w", "ALTER TABLE a RENAME w TO x")
    assert (renamed.numbers, renamed.files) == ({"id": 1, "x": 2}, first.files)
    again = after("ALTER TABLE a DROP x, ADD x int")
    assert (again.numbers["x"], again.files) == (3, first.files)
    using = after("ALTER TABLE a ALTER x TYPE int USING id * 2")
    assert using.files != again.files and using.versions["x"] != again.versions["x"]
    assert (using.table, using.versions["id"]) == (first.table, first.versions["id"])
    parted = after(
        "DROP TABLE a",
        "CREATE TABLE a (id int) PARTITION BY LIST (id)",
        "CREATE TABLE a1 PARTITION OF a DEFAULT",
    )
    assert parted.table != first.table
    assert after("TRUNCATE a1").files != parted.files
    assert after("CREATE VIEW w AS TABLE b", table=Table(None, "w")) is None


@only_postgres
def test_partitions_are_listed_with_their_parents_and_heirs_are_not(db):
    db.execute(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id)",
        "CREATE TABLE p1 PARTITION OF p DEFAULT",
        "CREATE TABLE heir () INHERITS (a)",
    )
    with connect(db.url) as session:
        assert session.partitions() == {Table("public", "p1"): Table("public", "p")}


@only_postgres
def test_row_security_is_seen_beneath_views_and_queries(db, reader):
    role, url = reader
    db.execute(
        "CREATE VIEW invoked WITH (security_invoker) AS TABLE b",
        "CREATE VIEW owned AS TABLE b",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
        "ALTER TABLE b ENABLE ROW LEVEL SECURITY",
    )
    relations = [A, B, OF_B, Table(None, "invoked"), Table(None, "owned")]
    with connect(url) as session, session.snapshot(relations):
        hidden = [not ids(session, relation) for relation in relations]
    assert hidden == [False, True, True, True, False]
    assert [described(url, relation).row_security for relation in relations] == hidden
    assert not any(described(db.url, relation).row_security for relation in relations)
