"""Whole databases, `verify`, `watermark` and `validate --connect` on the real databases."""

from pathlib import Path

import duckdb
import pytest
import yaml

from gatekeeper.export.progress import Committed
from tests.cli.export import conftest
from tests.cli.export.commands import by_table
from tests.stack.databases import DIALECTS
from tests.stack.handle import unique

pytestmark = pytest.mark.stack
run, when = conftest.run, conftest.when

ORDERS = (
    "CREATE TABLE orders (id int PRIMARY KEY, note varchar(9), seen timestamp(6) NULL)",
    "INSERT INTO orders VALUES "
    + ", ".join(f"({n}, 'n{n}', '2027-01-0{n} 00:00:00')" for n in range(1, 10)),
)


@pytest.fixture(params=DIALECTS)
def db(request, stack):
    with stack.database(request.param) as database:
        database.execute(*ORDERS)
        yield database


def on(*dialects):
    return pytest.mark.parametrize("db", dialects, indirect=True)


def configure(db, **export):
    schema = ".public" * (db.dialect == "postgres")
    given = {"url": db.url, "table": f"src.{db.name}{schema}.orders", "to": "out"} | export
    Path("gatekeeper.yaml").write_text(yaml.safe_dump({"exports": {"e": given}}))


def ids(directory):
    return [
        n for (n,) in duckdb.sql(f"SELECT id FROM '{directory}/*.parquet' ORDER BY 1").fetchall()
    ]


def test_a_snapshot_reads_every_table_in_one_state(db, run, when):
    db.execute("CREATE TABLE parcels (id int)", "CREATE VIEW v AS SELECT 1 AS id")
    configure(db, table="src.*", to="out/{table}", snapshot=True, chunk={"size": 4})
    sale = "INSERT INTO orders (id) VALUES (10)", "INSERT INTO parcels VALUES (10)"
    when("orders", Committed, lambda: db.execute(*sale))
    status, report = run("export", "e", "--json")
    assert (status, by_table(report, "rows")) == (0, {"orders": 9, "parcels": 0})
    adopted = run("adopt", "--source", "src", "--url", db.url, "--json")[1]
    assert adopted["kept"] == [entry["table"] for entry in report["tables"]]
    status, report = run("verify", "e", "--source", "--repair", "--json")
    assert (status, ids("out/parcels")) == (1, [])


@on("postgres")
def test_a_lost_snapshot_is_not_read_on_in_another_state(db, run, when):
    db.execute("CREATE TABLE parcels AS SELECT 1 AS id")
    configure(db, table="src.*", to="out/{table}", snapshot=True)
    others = f"pg_stat_activity WHERE datname = '{db.name}' AND pid <> pg_backend_pid()"
    kill = f"SELECT pg_terminate_backend(pid, 60000) FROM {others}"
    when("orders", Committed, lambda: db.execute(kill))
    status, report = run("export", "e", "--json")
    assert (status, by_table(report)) == (3, {"orders": "exported", "parcels": "failed"})


@on("postgres")
def test_partitions_go_with_their_parent_and_namesakes_are_refused(db, run):
    db.execute(
        "CREATE TABLE logs (id int) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF logs FOR VALUES FROM (0) TO (9) PARTITION BY HASH (id)",
        "CREATE TABLE low_0 PARTITION OF low FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "INSERT INTO logs VALUES (1)",
        "CREATE SCHEMA old; CREATE TABLE old.orders AS SELECT 77 AS id",
    )
    configure(db, table="src.*", to="out/{table}")
    status, report = run("export", "e", "--json")
    assert (status, by_table(report)) == (2, {"orders": "failed", "logs": "exported"})
    assert not Path("out/orders").exists()
    configure(db, table="src.*[0s]", to="by/{schema}/{table}")
    assert set(by_table(run("export", "e", "--json")[1])) == {"orders", "logs"}
    assert (ids("by/old/orders"), ids("by/public/logs")) == ([77], [1])


@on("postgres")
def test_tables_that_it_writes_to_its_own_source_are_not_exported_again(db, run):
    configure(db, table="src.*", format="sql", to=db.url, into="public.{table}_copy")
    for _ in range(2):
        assert by_table(run("export", "e", "--json")[1]) == {"orders": "exported"}
    configure(db, table="src.*.orders*", format="sql", to=db.url)
    assert "written to itself" in run("export", "e")[1]


def test_the_database_checks_a_watermark(db, run):
    configure(db, cursor="seen", lookback=60)
    for value in ("banana", "2027-02-30", "2027-01-01' OR '1'='1"):
        assert run("watermark", "e", "--set", value, "--reason", "r")[0] == 2
    report = run("watermark", "e", "--set", "2027-01-07T00:00:00", "--reason", "r", "--json")[1]
    assert report["warnings"] == ["7 rows will be skipped"]
    assert (run("export", "e")[0], ids("out")) == (0, [8, 9])
    shown = run("watermark", "e", "--json")[1]["watermark"]
    assert run("watermark", "e", "--set", shown, "--reason", "r", "--json")[1]["warnings"] == []


def test_the_offset_of_a_watermark_counts_or_is_refused(db, run):
    configure(db, cursor="seen")
    move = "watermark", "e", "--set", "2027-01-07 01:00:00+02:00", "--reason", "r"
    if db.dialect == "postgres":
        assert run(*move)[0] == 2
        db.execute("ALTER TABLE orders ALTER seen TYPE timestamptz USING seen AT TIME ZONE 'UTC'")
    assert (run(*move)[0], run("export", "e")[0], ids("out")) == (0, 0, [7, 8, 9])


@pytest.mark.parametrize("write", ["replace", "append", "merge"])
@pytest.mark.parametrize(("db", "target"), [DIALECTS[::2], DIALECTS[:0:-1]], indirect=["db"])
def test_a_table_that_others_have_edited_is_repaired(db, run, stack, target, write):
    with stack.database(target) as mart:
        cursor = {} if write == "replace" else {"cursor": "seen"}
        configure(db, format="sql", to=mart.url, write=write, chunk={"size": 4}, **cursor)
        assert "the table" in run("export", "e")[1]
        assert run("verify", "e", "--source")[0] == 0
        mart.execute("DELETE FROM orders WHERE id IN (1, 9)")
        assert run("verify", "e")[0] == 1
        mart.execute("UPDATE orders SET note = 'x' WHERE id = 2")
        db.execute("DELETE FROM orders WHERE id = 3")
        report = run("verify", "e", "--source", "--json")[1]
        assert [(c["chunk"], c["missing"]) for c in report["chunks"]][:2] == [(0, 2), (2, 1)]
        assert run("verify", "e", "--source", "--repair")[0] == 0
        assert run("verify", "e", "--source")[0] == run("export", "e")[0] == 0
        kept = {"replace": [], "merge": [(3, "n3")], "append": [(3, "n3"), (2, "x")]}[write]
        rows = "SELECT id, note FROM orders"
        assert sorted(mart.execute(rows)) == sorted(db.execute(rows) + kept)


@pytest.fixture
def stranger(db, stack):
    """A user with no grant yet, and the database's URL for it."""
    name = unique("u")
    db.execute(f"CREATE USER {name}")
    yield name, db.url.replace(f"//{db.user}@", f"//{name}@")
    db.execute(*[f"DROP OWNED BY {name}"] * (db.dialect == "postgres"), f"DROP USER {name}")


def failures(run):
    checks = run("validate", "--connect", "--json")[1]["checks"]
    return {check["subject"]: check["note"] for check in checks if check["status"]}


def test_validate_finds_a_missing_grant_on_either_side(db, run, stranger):
    user, url = stranger
    db.execute(f"GRANT SELECT (id, seen) ON orders TO {user}")
    configure(db, url=url)
    assert "denied" in failures(run)["source of e"]
    db.execute(f"GRANT SELECT ON orders TO {user}")
    assert failures(run) == {}
    configure(db, format="sql", to=url, into="copy")
    assert set(failures(run)) == {"table of e"}


@on("postgres")
def test_validate_finds_that_row_security_would_hold_the_export(db, run, stranger):
    user, url = stranger
    db.execute(f"GRANT SELECT ON orders TO {user}")
    configure(db, url=url)
    run("export", "e")
    db.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    assert "BYPASSRLS" in failures(run)["directory of e"]


@on("mysql")
@pytest.mark.parametrize(
    ("note", "word"),
    [("varchar(9) CHARACTER SET latin1", "utf8mb4"), ("varchar(9) AS ('x')", "generated")],
)
def test_validate_finds_a_target_that_would_alter_values(db, run, note, word):
    configure(db, format="sql", to=db.url, into="copy")
    assert (failures(run), db.execute("SHOW TABLES")) == ({}, [("orders",)])
    db.execute(f"CREATE TABLE copy (id int PRIMARY KEY, note {note}, seen timestamp(6) NULL)")
    assert word in failures(run)["table of e"]
