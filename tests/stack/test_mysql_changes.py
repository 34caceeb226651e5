"""What MySQL and MariaDB do beyond a statement's words, as real Debezium and an export see it."""

from collections import defaultdict
from contextlib import ExitStack

import pytest

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.databases.connect import connect
from gatekeeper.kafka.topics import Topics
from tests.ddl.server_cases import ADD_PERIOD, PERIOD
from tests.harness import records, running_worker
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

PLAIN = "CREATE TABLE @ (id int PRIMARY KEY, a int); INSERT INTO @ (id) VALUES (1)"
VERSIONED = PLAIN.replace("a int)", f"a int, {PERIOD}) WITH SYSTEM VERSIONING")
GENERATED = PLAIN.replace("a int", "a int, g int GENERATED ALWAYS AS (a * 2 + 1) STORED")
SPATIAL = "CREATE TABLE @ (id int PRIMARY KEY, p point NOT NULL SRID 4326); ALTER TABLE @ ADD a int"
KEYLESS = (
    "SET sql_generate_invisible_primary_key = ON; CREATE TABLE @ (id int);"
    " INSERT INTO @ VALUES (1); SET sql_generate_invisible_primary_key = OFF"
)
ROW = "INSERT INTO @ (id) VALUES (2)"

CASES = {
    "mysql": {
        "invisible_key": (KEYLESS, f"ALTER TABLE @ ADD a int; {ROW}", None),
        "wider_key": (PLAIN, f"ALTER TABLE @ MODIFY id bigint; {ROW}", None),
        "renamed_key": (PLAIN, "ALTER TABLE @ CHANGE id id bigint COMMENT 'x'", None),
        "same_srid": (SPATIAL, "ALTER TABLE @ MODIFY p point NOT NULL SRID 4326", None),
        "other_srid": (SPATIAL, "ALTER TABLE @ MODIFY p point NOT NULL SRID 3857", "type-changed"),
        "same_sum": (GENERATED, f"ALTER TABLE @ MODIFY g bigint AS (a*2+1) STORED; {ROW}", None),
        "other_sum": (GENERATED, "ALTER TABLE @ MODIFY g int AS (a) STORED", "values-rewritten"),
        "made_again": (PLAIN, "ALTER TABLE @ DROP a, ADD a int", "column-dropped"),
    },
    "mariadb": {
        "period": (VERSIONED, f"ALTER TABLE @ ADD b int; {ROW}", None),
        "versioned": (PLAIN, "ALTER TABLE @ ADD SYSTEM VERSIONING", "key-changed"),
        "declared": (PLAIN, f"ALTER TABLE @ {ADD_PERIOD}, ADD SYSTEM VERSIONING", "key-changed"),
    },
}
"""How a table is made, its change, and the rule that holds it. Rows of a table whose versioning
changed would stop the connector."""


@pytest.mark.parametrize("dialect", CASES)
def test_only_the_harmful_changes_ever_pause(stack, dialect):
    """Each table is there twice: from the snapshot, and from the log, which Debezium reads anew."""
    keep = "SET system_versioning_alter_history = KEEP" if dialect == "mariadb" else "DO 1"
    tables = {f"{n}_{age}": case for n, case in CASES[dialect].items() for age in ("old", "new")}
    harmless = [name for name, (_, _, rule) in tables.items() if not rule]
    with ExitStack() as resources:
        db = resources.enter_context(stack.database(dialect))

        def run(scripts):
            db.execute(keep, *(script.replace("@", name) for name, script in scripts.items()))

        def judged(column):
            run(dict.fromkeys(harmless, f"ALTER TABLE @ ADD {column} int"))
            for table in map(connector.table_id, harmless):
                wait_until(lambda t=table: column in gate_columns(t), f"{column} in {table}")

        def gate_columns(table):
            verdict = gate.verdict(table)
            return [column.name for column in verdict.columns or ()] if verdict else []

        run({name: made for name, (made, _, _) in tables.items() if name.endswith("old")})
        connector = resources.enter_context(stack.connector(db))
        run({name: made for name, (made, _, _) in tables.items() if name.endswith("new")})
        run({name: change for name, (_, change, _) in tables.items()})
        config = Config.model_validate(stack.settings(topics=connector.topics))
        resources.enter_context(running_worker(config))
        gate = resources.enter_context(Gate(config))
        judged("first_mark")

        session = resources.enter_context(connect(db.url))
        read = {connector.table_id(n): session.describe(session.locate([n])) for n in harmless}
        wait_until(
            lambda: {gate.check(t, d.shape).open for t, d in read.items()} == {True}, "exports"
        )
        judged("second_mark")

        harms = defaultdict(set)
        for table, entry in records(config, Topics(config).history):
            found = (f["rule"] for f in entry["findings"] if f["severity"] == "breaking")
            harms[table.rpartition(".")[2]].update(found)
    assert {name for name, rules in harms.items() if rules} == tables.keys() - harmless
    assert [name for name, (_, _, rule) in tables.items() if rule and rule not in harms[name]] == []
