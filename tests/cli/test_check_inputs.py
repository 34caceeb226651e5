"""Which of the files given are new, and which tables their SQL is for."""

import json

import pytest

from tests.cli.checking import ORDERS, answer, in_an_empty_directory, run, written  # noqa: F401

SUBMITTED = {"source": "shop", "database": "sales", "ddl": ORDERS}
CANAL = {"database": "sales", "table": "orders", "isDdl": True, "type": "CREATE", "es": 1000}


def findings(report):
    return [(t["table"], f["rule"], f["file"]) for t in report["tables"] for f in t["findings"]]


def test_a_repeatable_script_does_not_hide_the_newest_migration():
    written("db/V1__orders.sql", ORDERS)
    written("db/V2__tidy.sql", "ALTER TABLE orders DROP note")
    written("db/R__views.sql", "CREATE OR REPLACE VIEW v AS SELECT id FROM orders")
    assert findings(answer("check", "db")) == [("orders", "column-dropped", "db/V2__tidy.sql")]


@pytest.mark.parametrize(
    ("event", "table"),
    [
        (SUBMITTED | {"dialect": "mysql"}, "shop.sales.orders"),
        (SUBMITTED | {"dialect": "postgres"}, "shop.sales.public.orders"),
        (SUBMITTED | {"dialect": "sqlserver"}, "shop.sales.dbo.orders"),
        (CANAL | {"sql": ORDERS}, "sales.orders"),
    ],
)
def test_sql_is_folded_onto_the_tables_of_records_that_carry_only_ddl(event, table):
    files = written("old.json", event), written("new.sql", "ALTER TABLE orders DROP COLUMN note")
    assert findings(answer("check", *files)) == [(table, "column-dropped", "new.sql")]
    shown = json.loads(run("columns", *files, "--json").stdout)["tables"]
    assert list(shown) == [table]
    assert [column["name"] for column in shown[table]["columns"]] == ["id", "total"]
