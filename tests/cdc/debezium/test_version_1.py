"""Debezium 1's records are made from real ones, without what its serializer did not write."""

import json
from pathlib import Path

import pytest

from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.policy.rulebook import Rulebook
from tests.cdc.records import change, jdbc, schema_change

CAPTURES = Path(__file__).parents[2] / "data" / "captures"
ORDERS = '"sales"."orders"'
ID, STATE = jdbc("id", "INT"), jdbc("state", "ENUM", length=1)


def as_version_1(node):
    if isinstance(node, list):
        return list(map(as_version_1, node))
    if not isinstance(node, dict):
        return node
    later = "enumValues", "defaultValueExpression"
    kept = {name: as_version_1(value) for name, value in node.items() if name not in later}
    return kept | {"version": "1.9.7.Final"} if "connector" in kept else kept


def history(records):
    reader, changes, ledger, entries = Reader({}), ChangeFilter(), Ledger(Rulebook()), []
    for offset, record in enumerate(records):
        if observation := changes.sift(reader.read_json(record, Origin(offset=offset))):
            entries += ledger.decide(observation).history
    return [*entries, *ledger.expire().history]


def rules(*statements):
    """Each is its text and the columns after it. Every record is sent twice."""
    records = [
        schema_change(ddl, change(ddl.split()[0], ORDERS, *columns), pos=at, version="1.9.7.Final")
        for at, (ddl, *columns) in enumerate(statements, 1)
    ]
    return [[finding.rule for finding in entry.findings] for entry in history(records * 2)]


@pytest.mark.parametrize(
    "name",
    ["mysql-ddl.jsonl", "mysql-ddl-snapshot-twice.jsonl", "mysql-pt-online-schema-change.jsonl"],
)
def test_it_gives_the_verdicts_that_a_later_version_does(name):
    def told(records):
        return [(e.table, e.paused, e.columns, e.findings) for e in history(records)]

    lines = (CAPTURES / name).read_text().splitlines()
    records = [json.loads(line) for line in lines if line.strip()]
    assert told(as_version_1(records)) == told(records)


@pytest.mark.parametrize(
    "first",
    [
        "CREATE TABLE orders (id INT, {})",
        "ALTER TABLE orders MODIFY {}",
        "ALTER TABLE orders ADD {}",
    ],
)
def test_members_outlast_a_statement_that_leaves_them_alone(first):
    required = jdbc("n", "INT", optional=False)
    assert rules(
        (first.format("state ENUM('a','b')"), ID, STATE),
        ("ALTER TABLE orders ADD n INT NOT NULL DEFAULT 0", ID, STATE, required),
        ("ALTER TABLE orders MODIFY state ENUM('a')", ID, STATE, required),
    ) == [[], ["column-added"], ["enum-member-removed"]]


def test_the_description_is_believed_where_the_server_spells_the_table_otherwise():
    created = "CREATE TABLE Orders (id INT, state ENUM('a','b'))", ID, STATE
    assert rules(created, ("ALTER TABLE ORDERS DROP state", ID)) == [[], ["column-dropped"]]


def test_a_table_that_only_a_new_index_has_shown_is_judged_at_its_next_change():
    indexed, dropped = "ALTER TABLE orders ADD INDEX (state)", "ALTER TABLE orders DROP state"
    assert rules((indexed, ID, STATE), (dropped, ID)) == [[], ["column-dropped"]]
