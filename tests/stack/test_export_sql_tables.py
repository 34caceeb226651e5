"""Exports into tables that are the user's, or no longer fit, and the statements that mend them."""

import re
from decimal import Decimal

import pyarrow as pa
import pytest

from gatekeeper.databases.target import check_target
from gatekeeper.export.progress import Warned
from gatekeeper.export.sinks.sql.fit import Unfit
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Held, InputError
from tests.export.sinks.sql import fixtures
from tests.stack.handle import unique
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack
databases, between, mart = fixtures.databases, fixtures.between, fixtures.mart

ORDERS = (
    "CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(12,4), note varchar(20), seen int)",
    "INSERT INTO orders VALUES (1, 56.7891, 'a', 1), (2, 0.5, NULL, 2)",
)
MERGE = {"cursor": "seen", "write": "merge"}


@fixtures.also_mariadb
def test_one_round_of_statements_mends_every_fault_of_a_users_table(mart):
    mart.source.execute(
        "CREATE TABLE orders (id bigint, code text, total numeric(12,4), note varchar(20),"
        " at timestamp(6), twice int, fresh int, flag varchar(3), PRIMARY KEY (id, code))",
        "INSERT INTO orders VALUES (5000000000, 'a', 56.7891, NULL, '2024-01-01 00:00:00.123456',"
        " 7, 1, 'x'), (5000000000, 'A', 1, '😀', NULL, NULL, 2, NULL)",
    )
    if mart.postgres:
        mart.target.execute(
            "CREATE COLLATION blind (provider=icu, locale='und-u-ks-level2', deterministic=0)",
            "CREATE TABLE orders (id int, code text COLLATE blind, total numeric(12,2),"
            " note varchar(5) NOT NULL, at timestamp(3), flag char(3), theirs text,"
            " due int NOT NULL, twice int GENERATED ALWAYS AS (due * 2) STORED)",
        )
    else:
        mart.target.execute(
            "CREATE TABLE orders (id int, code text, total numeric(12,2), note varchar(5)"
            " CHARACTER SET latin1 NOT NULL, at datetime(3), flag varchar(3), theirs text,"
            " due int NOT NULL, twice int AS (due * 2) VIRTUAL) ENGINE = MyISAM"
        )
    mart.target.execute(
        "INSERT INTO orders (id, code, total, note, theirs, due)"
        " VALUES (1, 'z', 9999999999.99, 'é', 'kept', 3)"
    )
    assert mart.mend("cannot take the rows", write="merge").rows == 3
    columns = "id, code, total, note, at, twice, fresh, flag"
    theirs, *ours = mart.rows(columns)
    assert set(ours) == set(mart.source.execute(f"SELECT {columns} FROM orders"))
    assert theirs == (1, "z", Decimal("9999999999.99"), "é", None, 6, None, None)
    assert mart.rows("id, theirs")[0] == (1, "kept")


def test_a_unique_key_holds_an_append_unless_no_row_can_come_twice(mart):
    mart.source.execute(*ORDERS)
    mart.target.execute(ORDERS[0])
    assert mart.export(cursor="id").rows == 2
    mart.mend("may repeat", cursor="seen", options={"full_refresh": True})
    mart.source.execute("UPDATE orders SET seen = 3 WHERE id = 1")
    mart.export(cursor="seen")
    assert mart.rows("id, seen") == [(1, 1), (1, 3), (2, 2)]


def test_its_own_table_gains_columns_with_their_values_and_holds_for_the_rest(mart):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    mart.export()
    mart.source.execute("ALTER TABLE orders ADD zone text DEFAULT 'eu', ADD n serial, ADD z int")
    mart.export()
    assert mart.is_equal()
    mart.source.execute(
        "ALTER TABLE orders RENAME note TO memo",
        "ALTER TABLE orders ALTER total TYPE numeric(16,6), DROP zone",
        "UPDATE orders SET total = 1.234567, seen = 3 WHERE id = 2",
    )
    mart.mend("(?s)total is .* note is now memo")
    assert mart.is_equal("id, total, memo, n") and mart.rows("zone, id") == [("eu", 1), ("eu", 2)]


@pytest.mark.parametrize("write", ["replace", "merge"])
def test_a_column_of_another_kind_is_set_aside_and_never_cast(mart, write):
    mart.settings = {"write": write}
    mart.source.execute(*ORDERS)
    mart.export()
    mart.source.execute(
        "ALTER TABLE orders ALTER id TYPE text, ALTER seen TYPE boolean USING seen = 1,"
        " ALTER total TYPE bigint"
    )
    mart.mend("kind of type", options={"full_refresh": True})
    if write == "merge":
        mart.mend("no unique key")
    assert mart.is_equal("id, total, note, seen")


def test_columns_that_have_traded_names_are_read_under_their_old_ones(mart):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    mart.export()
    trade = [("note", "spare"), ("total", "note"), ("spare", "total")]
    mart.source.execute(*(f"ALTER TABLE orders RENAME {old} TO {new}" for old, new in trade))
    mart.source.execute("UPDATE orders SET seen = 3 WHERE id = 2")
    with mart.sink() as sink:
        before = pa.Table.from_batches(sink.read())
    with pytest.raises(Unfit) as held:
        mart.export()
    mart.target.execute(*held.value.statements)
    with mart.sink() as sink:
        sink.expect({"note": "total", "total": "note"})
        assert pa.Table.from_batches(sink.read()) == before
    mart.export()
    assert mart.is_equal()


def test_a_replace_follows_a_rename_unless_the_kind_of_type_changes_too(mart):
    mart.source.execute(*ORDERS)
    mart.export()
    mart.source.execute("ALTER TABLE orders RENAME id TO ref")
    mart.mend("id is now ref")
    assert mart.is_equal()
    mart.source.execute(
        "ALTER TABLE orders RENAME seen TO known",
        "ALTER TABLE orders ALTER known TYPE text",
    )
    mart.export()
    assert mart.is_equal("ref, known")


def test_a_set_aside_is_not_taken_for_made_because_of_an_earlier_one(mart):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    mart.export()
    mart.target.execute("ALTER TABLE orders ADD note__1 int")
    mart.source.execute("UPDATE orders SET seen = 3 WHERE id = 2")
    mart.export()
    mart.source.execute("ALTER TABLE orders ALTER note TYPE int USING 7")
    mart.mend("note is now note__1", options={"set_aside": frozenset({"note"})})
    assert mart.rows("id, note__1, note") == [(1, "a", 7), (2, None, 7)]


def test_a_column_that_the_user_adds_is_filled_too(mart):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    stamp = "" if mart.postgres else "ON UPDATE CURRENT_TIMESTAMP"
    mart.target.execute(ORDERS[0], f"ALTER TABLE orders ADD touched timestamp NULL {stamp}")
    mart.export()
    mart.source.execute("ALTER TABLE orders ADD zone text DEFAULT 'eu'")
    mart.mend("lacks zone")
    assert mart.rows("zone, touched") == [("eu", None)] * 2


def test_a_column_that_was_dropped_and_added_again_is_not_null_in_silence(mart):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    mart.export()
    mart.target.execute("ALTER TABLE orders DROP total")
    mart.source.execute("UPDATE orders SET seen = 3 WHERE id = 2")
    events = []
    mart.mend("lost total.*--source --repair", options={"on_progress": events.append})
    (warning,) = [event for event in events if isinstance(event, Warned)]
    assert re.search("total .* null in all earlier rows.*--source --repair", str(warning))


@fixtures.also_mariadb
def test_a_merge_moves_rows_between_the_partitions_of_a_table_that_cannot_have_its_key(mart):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    table = (
        "CREATE TABLE orders (id bigint, total numeric(12,4), note varchar(20), seen int,"
        " UNIQUE (id, seen)) PARTITION BY RANGE (seen)"
    )
    if mart.postgres:
        part = "CREATE TABLE p{0} PARTITION OF orders FOR VALUES FROM ({0}) TO ({0} + 5)"
        mart.target.execute(table, part.format(0), part.format(5))
    else:
        parts = "PARTITION p0 VALUES LESS THAN (5), PARTITION p5 VALUES LESS THAN (10)"
        mart.target.execute(f"{table} ({parts})")
    mart.export()
    mart.source.execute("UPDATE orders SET seen = 7 WHERE id = 1")
    mart.export()
    assert mart.is_equal()
    mart.source.execute("UPDATE orders SET seen = 4711 WHERE id = 1")
    with pytest.raises(InputError, match=r"violates the partitioning of the target$"):
        mart.export()


def test_mysqls_timestamp_is_widened_and_keeps_its_zone(between):
    mart = between("postgres", "mysql")
    table = "CREATE TABLE orders (id int, at {})"
    mart.source.execute(
        table.format("timestamptz"), "INSERT INTO orders VALUES (1, '2026-01-01 00:00:00.5+00')"
    )
    mart.target.execute(table.format("timestamp NULL"))
    mart.mend(r"MODIFY COLUMN `at` timestamp\(6\)")
    assert mart.rows("id, UNIX_TIMESTAMP(at)") == [(1, Decimal("1767225600.5"))]


@fixtures.also_mariadb
def test_a_replace_keeps_views_grants_indexes_and_the_rows_that_refer_to_its_own(mart):
    mart.source.execute(*ORDERS)
    mart.export()
    reader = unique("reader")
    mart.target.execute(
        f"CREATE USER {reader}",
        f"GRANT SELECT ON orders TO {reader}",
        "CREATE VIEW report AS SELECT id, note FROM orders",
        "CREATE INDEX by_note ON orders (note)",
        "CREATE TABLE items (o bigint, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE)",
        "INSERT INTO items VALUES (1)",
    )
    try:
        mart.source.execute("UPDATE orders SET note = 'b'", "UPDATE orders SET id = 3 WHERE id = 2")
        assert mart.export().rows == 2
        assert mart.target.execute("SELECT * FROM report ORDER BY 1") == [(1, "b"), (3, "b")]
        assert mart.target.execute("SELECT * FROM items") == [(1,)]
    finally:
        mart.target.execute(f"REVOKE SELECT ON orders FROM {reader}", f"DROP USER {reader}")
    mart.target.execute("DROP INDEX by_note" + " ON orders" * (not mart.postgres))
    assert mart.tables() == ["_gatekeeper_exports", "items", "orders", "report"]


def test_postgres_swaps_in_a_table_only_where_nobody_could_tell(between):
    mart = between("postgres", "postgres", chunk={"size": 1})
    mart.source.execute(*ORDERS)

    def exported():
        mart.source.execute("UPDATE orders SET seen = seen + 10")
        mart.export()
        assert mart.is_equal()
        return mart.target.execute("SELECT 'orders'::regclass::oid")

    first = exported()
    with mart.target.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        before = mart.rows()
        assert exported() == first
        assert reader.execute("SELECT * FROM orders ORDER BY 1").fetchall() == before
    # Any reader in the database puts it off, and so does the server's own upkeep.
    wait_until(lambda: exported() != first, "a swap")
    mart.target.execute("COMMENT ON COLUMN orders.note IS 'mine'")
    exported()
    assert mart.target.execute("SELECT col_description('orders'::regclass, 3)") == [("mine",)]


@pytest.mark.parametrize("loss", ["DROP TABLE orders", "TRUNCATE orders"])
def test_a_table_that_lost_its_rows_does_not_go_on_from_the_watermark(mart, loss):
    mart.settings = MERGE
    mart.source.execute(*ORDERS)
    mart.export()
    mart.target.execute(loss)
    if mart.postgres and "TRUNCATE" in loss:
        mart.target.execute("INSERT INTO orders (id) VALUES (9)")
    with pytest.raises(Held, match=r"(dropped|emptied).*--full-refresh"):
        mart.export()
    mart.export({"full_refresh": True})
    assert mart.is_equal()


def test_an_append_whose_record_was_lost_does_not_start_again(mart):
    mart.source.execute(*ORDERS)
    mart.export(cursor="seen")
    mart.target.execute("DROP TABLE _gatekeeper_exports")
    with pytest.raises(Held, match="no record"):
        mart.export(cursor="seen")
    assert mart.is_equal()


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
def test_a_key_that_the_source_may_fold_alike_holds_only_once_two_collide(between, dialect):
    mart = between(dialect, dialect, **MERGE)
    table = "CREATE TABLE orders (id varchar(9) {} PRIMARY KEY, seen int)"
    mart.source.execute(table.format("COLLATE utf8mb4_bin"), "INSERT INTO orders VALUES ('a', 1)")
    mart.target.execute(table.format(""))
    mart.export()
    mart.source.execute("INSERT INTO orders VALUES ('A', 2)")
    mart.mend("two different strings")
    assert mart.is_equal()


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
@pytest.mark.parametrize("read", [{}, {"table": None, "query": "SELECT * FROM orders"}])
def test_the_source_itself_is_refused_under_any_address(between, dialect, read):
    mart = between(dialect, dialect)
    mart.source.execute(*ORDERS)
    mart.target = mart.source
    to = mart.source.url.replace("127.0.0.1", "localhost")
    with pytest.raises(InputError, match="itself"):
        mart.export(to=to, **read)
    assert mart.tables() == ["orders"]
    assert [mart.export(to=to, into="copy", **read).rows for _ in range(2)] == [2, 2]


@fixtures.also_mariadb
def test_a_missing_grant_is_found_before_a_run(mart):
    user, target = unique("loader"), mart.target
    settings = {"to": target.url.replace(f"{target.user}@", f"{user}@"), "write": "merge"}
    everything = "SCHEMA public" if mart.postgres else f"{target.name}.*"
    target.execute(ORDERS[0], f"CREATE USER {user}", f"GRANT SELECT, INSERT ON orders TO {user}")
    target.execute(*[f"GRANT USAGE ON {everything} TO {user}"] * mart.postgres or ["SELECT 1"])
    try:
        for lacking, grant in [
            ("UPDATE", "UPDATE, DELETE ON orders"),
            ("denied", f"ALL ON {everything}"),
        ]:
            with mart.sink(**settings) as sink, pytest.raises(InputError, match=lacking):
                sink.require_writable()
            target.execute(f"GRANT {grant} TO {user}")
        with mart.sink(**settings) as sink:
            sink.require_writable()
        assert mart.tables() == ["orders"]
        mart.source.execute(*ORDERS)
        assert mart.export(**settings).rows == 2
    finally:
        target.execute(*[f"DROP OWNED BY {user}"] * mart.postgres, f"DROP USER {user}")


def test_a_consumers_target_is_checked_for_latin1_and_generated_columns(between):
    target = between("mysql", "mysql").target
    target.execute("CREATE TABLE t (a varchar(5) CHARACTER SET latin1, b int AS (1) STORED)")
    shape = ColumnSet(columns=(Column(name="a", type="string(5)"), Column(name="b", type="int32")))
    findings = check_target(target.url, "t", shape)
    assert [finding.column for finding in findings] == ["a", "b"]
    target.execute(*(finding.hint for finding in findings))
    assert check_target(target.url, "t", shape) == ()
    target.execute("INSERT INTO t VALUES ('ő', 2)")
    assert target.execute("SELECT a, b FROM t") == [("ő", 2)]
