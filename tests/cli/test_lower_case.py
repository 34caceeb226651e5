"""A source that folds table names: its DDL, its rows, the config and `check` agree on each id."""

import json

import pytest

from gatekeeper import Gate
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Unreadable
from gatekeeper.config.sections import Config
from tests.cdc.records import ID, NOTE, envelope, read, source
from tests.cli.checking import answer, in_an_empty_directory, run, submit, written  # noqa: F401

SOURCES = {"Shop": {"lower_case_table_names": True}, "crm": {}}
TABLE = "Shop.sales.orders"
CREATE = "CREATE TABLE Orders (id BIGINT PRIMARY KEY, note TEXT);"
GUARDED = """SET @sql = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = 'SALES' AND table_name = 'ORDERS' AND column_name = 'note'),
    'ALTER TABLE Orders DROP note', 'DO 0');
PREPARE s FROM @sql; EXECUTE s"""


def configured(**sections):
    return written("gatekeeper.yaml", {"sources": SOURCES, **sections})


def replayed(*records):
    lines = "\n".join(map(json.dumps, records))
    result = run("replay", written("events.jsonl", lines), "--config", configured(), "--json")
    verdicts = map(json.loads, result.stdout.splitlines())
    return [(v["table"], [f["rule"] for f in v["findings"]]) for v in verdicts]


def ddl(text, name="Shop"):
    return {"source": name, "dialect": "mysql", "database": "Sales", "ddl": text}


def row(*fields):
    return envelope(fields) | {"source": source("ORDERS", name="Shop", db="SALES")}


@pytest.mark.parametrize(
    ("later", "rule"),
    [
        (ddl("ALTER TABLE SALES.orders DROP note"), "column-dropped"),
        (
            ddl("CREATE TEMPORARY TABLE T (a int); DROP TABLE t; DROP DATABASE SALES"),
            "table-dropped",
        ),
        (row(ID), "column-dropped"),
        (ddl(GUARDED), "column-dropped"),
    ],
)
def test_any_spelling_is_the_same_table(later, rule):
    assert replayed(ddl(CREATE), later) == [(TABLE, []), (TABLE, [rule])]


def test_another_source_keeps_its_capitals():
    created = ddl(CREATE + CREATE.replace("Orders", "orders"), "crm")
    assert replayed(created) == [("crm.Sales.Orders", []), ("crm.Sales.orders", [])]


def test_a_consumers_row_and_an_unreadable_statement_name_the_same_table():
    reader = Reader(Config(sources=SOURCES).sources)
    assert read(row(ID, NOTE), reader).claim().table.id == TABLE
    with pytest.raises(Unreadable) as raised:
        read(ddl("ALTER TABLE Orders DROP note") | {"dialect": "cobol"}, reader)
    assert raised.value.table == TABLE


@pytest.mark.parametrize("entry", ["Shop.Sales.Orders", "Shop.sales.ORD*"])
def test_check_finds_the_contract_however_either_is_spelled(entry):
    config = configured(consumers={"billing": {"table": entry, "columns": ["note"]}})
    files = written("a.sql", CREATE), written("b.sql", "ALTER TABLE ORDERS DROP note")
    (table,) = answer("check", *files, "--config", config)["tables"]
    assert table["table"] == TABLE
    assert "contract" in {finding["rule"] for finding in table["findings"]}


def test_check_folds_sql_of_no_known_source_if_every_source_does():
    config = written("gatekeeper.yaml", {"sources": {"Shop": SOURCES["Shop"]}})
    files = written("a.sql", CREATE), written("b.sql", "ALTER TABLE ORDERS ADD n INT")
    assert answer("check", *files, "--config", config)["ok"]


def test_a_gate_takes_any_spelling():
    config = configured()
    submit(CREATE, source="Shop")
    with Gate(config) as gate:
        assert gate.check("Shop.Sales.ORDERS").verdict.table == TABLE


def test_every_section_that_names_tables_is_folded_and_a_doubtful_pattern_is_refused():
    given = "Shop.Sales.Orders"
    approval = {"table": [given], "findings": [{"rule": "key-changed"}], "reason": "r"}
    config = Config(
        sources=SOURCES,
        tables={given: {}, "crm.Sales.*": {}},
        approvals=[approval],
        exports={"e": {"topic": given, "table": given, "to": "out"}},
        relays={"r": {"topics": [given], "translate": True, "fill": {given: {"note": None}}}},
    )
    assert list(config.tables) == [TABLE, "crm.Sales.*"]
    assert config.approvals[0].table == (config.exports["e"].table,) == (TABLE,)
    assert (list(config.relays["r"].fill), config.exports["e"].topic) == ([TABLE], given)
    with pytest.raises(ValueError, match="write it in lower case"):
        Config(sources=SOURCES, tables={"*.Orders": {}})
