import json
from pathlib import Path

import pytest

from gatekeeper.cdc.record import Unreadable
from gatekeeper.cli.records import located
from gatekeeper.config.sections import Config
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import fold
from gatekeeper.model.events import DatabaseDropped, Dropped, RowsRemoved, Script, Sighting
from tests.cdc.records import change, jdbc, read, schema_change, types

CAPTURES = Path(__file__).parents[2] / "data" / "captures"
ORDERS = '"sales"."orders"'
INT = jdbc("id", "INT")


def events(*arguments, **more):
    observation = read(schema_change(*arguments, **more))
    return list(observation.events) if observation else []


def sightings(name):
    found = located([CAPTURES / name], Config())
    return [e for _, o in found for e in o.events if isinstance(e, Sighting)]


def test_the_history_topic_gives_the_same_shapes_in_the_same_log():
    public, history = sightings("mysql-ddl.jsonl"), sightings("mysql-history.json")
    assert [(s.table, s.shape, s.renames) for s in history] == [
        (s.table, s.shape, s.renames) for s in public
    ]
    assert all(h.position.compare(p.position) >= 0 for h, p in zip(history, public, strict=True))


def test_described_columns_equal_those_folded_from_the_same_statement():
    created = [s for s in sightings("mysql-ddl.jsonl") if s.ddl.startswith("CREATE")]
    assert len(created) == 10
    for seen in created:
        (step,) = fold(seen.ddl, seen.dialect, Catalog({}, ""), seen.position)
        assert step.events[0].shape == seen.shape


@pytest.mark.parametrize("flag", ["true", "first", "last", True])
def test_a_snapshots_drops_say_nothing(flag):
    assert not events("DROP TABLE IF EXISTS orders", change("DROP", ORDERS), snapshot=flag)
    assert not events("DROP DATABASE IF EXISTS sales", snapshot=flag)


def test_real_drops_are_reported():
    (table,) = events("DROP TABLE orders", change("DROP", ORDERS, INT), snapshot="false")
    (database,) = events("drop database sales")
    assert (type(table), table.table) == (Dropped, "shop.sales.orders")
    assert (type(database), database.database) == (DatabaseDropped, "shop.sales")


def test_renames_come_from_the_statement():
    ddl = "ALTER TABLE sales_old RENAME TO orders, CHANGE ident id INT"
    dropped, seen = events(ddl, change("ALTER", ORDERS, INT))
    assert (dropped.table, dropped.renamed_to) == ("shop.sales.sales_old", "shop.sales.orders")
    assert seen.renames == {"ident": "id"}


def test_a_server_that_lowers_table_names_still_shows_the_rename():
    dropped, _ = events("RENAME TABLE Old TO Orders", change("ALTER", ORDERS, INT))
    assert dropped.table == "shop.sales.old"


def test_a_dropped_partition_removes_rows():
    *_, removed = events("ALTER TABLE orders DROP PARTITION p0", change("ALTER", ORDERS, INT))
    assert (type(removed), removed.table) == (RowsRemoved, "shop.sales.orders")


@pytest.mark.parametrize(
    "ddl",
    [
        "ALTER TABLE orders DROP id",
        "/* ticket 7 */ drop table orders",
        "RENAME TABLE _orders_new TO orders",
        "SET STATEMENT max_statement_time=60 FOR ALTER TABLE orders DROP id",
    ],
)
def test_table_ddl_with_no_description_is_folded_once(ddl):
    (script,) = events(ddl)
    (again,) = read(schema_change(ddl), offset=7).events
    (later,) = events(ddl, pos=200)
    assert (type(script), script.database) == (Script, "sales")
    assert script.id == again.id != later.id


@pytest.mark.parametrize(
    "ddl",
    [
        "CREATE USER app IDENTIFIED BY 'hunter2'",
        "GRANT CREATE TABLESPACE ON *.* TO app",
        "INSERT INTO notes VALUES ('ALTER TABLE orders DROP id')",
        "DROP TEMPORARY TABLE IF EXISTS scratch",
        "CREATE PROCEDURE p() BEGIN SELECT 1; ALTER TABLE orders DROP id; END",
        "USE sales",
    ],
)
def test_other_statements_are_not_forwarded(ddl):
    assert not events(ddl)


def test_a_malformed_description_holds_its_table():
    with pytest.raises(Unreadable, match=r"columns\.0\.typeName") as raised:
        events("ALTER TABLE orders ADD x INT", change("ALTER", ORDERS, {"name": "x"}))
    assert [event.table for event in raised.value.holds.events] == ["shop.sales.orders"]


def test_a_table_past_the_column_limit_is_held():
    columns = [jdbc(f"c{n}", "INT") for n in range(4097)]
    with pytest.raises(Unreadable, match="over the limit of 4096") as raised:
        events("ALTER TABLE orders ADD c4096 INT", change("ALTER", ORDERS, *columns))
    assert raised.value.table == "shop.sales.orders"


def other(connector, position, ddl, *changes):
    source = {"connector": connector, "name": "erp", "db": "DB", **position}
    return read({"source": source, "databaseName": "DB", "ddl": ddl, "tableChanges": changes})


def test_sql_server_tables_need_no_statement():
    columns = (
        jdbc("id", "int identity", length=10, scale=0),
        jdbc("name", "nvarchar", length=2147483647),
        jdbc("at", "datetime2", length=23, scale=3),
        jdbc("sum", "decimal", length=9, scale=2, defaultValueExpression="((0))"),
    )
    lsn = {"commit_lsn": "00000027:00000758:0005", "change_lsn": None}
    (seen,) = other("sqlserver", lsn, "N/A", change("ALTER", '"DB"."dbo"."a.b"', *columns)).events
    assert (seen.table, seen.ddl, seen.dialect) == ("erp.DB.dbo.a.b", None, "sqlserver")
    assert list(types(seen.shape).values()) == ["int32", "string", "timestamp(3)", "decimal(9,2)"]
    assert float(seen.shape.columns[3].default) == 0


@pytest.mark.parametrize(
    ("connector", "column", "type_", "native"),
    [
        ("oracle", jdbc("c", "NUMBER", length=9, scale=0), "decimal(9,0)", "number(9,0)"),
        ("oracle", jdbc("c", "NUMBER", length=0, scale=-127), "decimal", "number"),
        ("oracle", jdbc("c", "NUMBER", length=38), "decimal", "number"),
        ("oracle", jdbc("c", "VARCHAR2", length=20), "string(20)", "varchar2(20)"),
        ("oracle", jdbc("c", "DATE", length=7), "timestamp(0)", "date"),
        ("oracle", jdbc("c", "TIMESTAMP(3)", length=11), "timestamp(3)", "timestamp(3)"),
        ("oracle", jdbc("c", "TIMESTAMP", length=3), "timestamp(3)", "timestamp(3)"),
        ("oracle", jdbc("c", "SDO_GEOMETRY"), "opaque('sdo_geometry')", "sdo_geometry"),
        ("db2", jdbc("c", "INTEGER", length=10, scale=0), "int32", "integer"),
        ("db2", jdbc("c", "TIMESTAMP", length=26, scale=6), "timestamp(6)", "timestamp(6)"),
        (
            "db2",
            jdbc("c", "VARCHAR () FOR BIT DATA", length=8),
            "bytes(8)",
            "varchar for bit data(8)",
        ),
    ],
)
def test_oracle_and_db2_types(connector, column, type_, native):
    (seen,) = other(connector, {}, None, change("CREATE", '"APP"."T"', column)).events
    assert (seen.table, seen.dialect) == ("erp.DB.APP.T", None)
    assert (types(seen.shape)["c"], seen.shape.columns[0].native) == (type_, native)


def test_oracle_renames_are_read_in_its_letter_case():
    described = change("ALTER", '"DB"."APP"."T"', jdbc("b", "DATE"))
    (seen,) = other("oracle", {}, 'alter table app.t rename column a to "b"', described).events
    dropped, _ = other("oracle", {}, "alter table old rename to t;", described).events
    assert seen.renames == {"A": "b"}
    assert (dropped.table, dropped.renamed_to) == ("erp.DB.APP.OLD", "erp.DB.APP.T")


@pytest.mark.parametrize(
    ("position", "type_"),
    [
        ({"scn": "7", "commit_scn": "9:1:0a001b00"}, "timestamp(0)"),
        ({"commit_lsn": "00000027:00000758:0005", "change_lsn": "NULL"}, "date"),
    ],
)
def test_history_records_of_other_connectors_are_recognised(position, type_):
    described = change("ALTER", '"DB"."APP"."T"', jdbc("c", "DATE")) | {
        "previousId": '"DB"."APP"."S"'
    }
    record = {"source": {"server": "erp"}, "position": position, "databaseName": "DB"}
    dropped, seen = read(
        json.dumps(record | {"tableChanges": [described]}, indent=2).encode()
    ).events
    assert (dropped.table, types(seen.shape)["c"]) == ("erp.DB.APP.S", type_)


@pytest.mark.parametrize("quoted_id", ['"APP"."ORDERS"', '"TESTDB"."APP"."ORDERS"'])
@pytest.mark.parametrize("database", ["TESTDB", "", None])
def test_db2s_database_is_spelled_as_its_rows_spell_it(quoted_id, database):
    record = schema_change(None, change("CREATE", quoted_id, INT), connector="db2", db="testdb")
    (seen,) = read(record | {"databaseName": database}).events
    assert seen.table == "shop.testdb.APP.ORDERS"
