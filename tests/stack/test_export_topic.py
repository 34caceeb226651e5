"""Exports from real Debezium topics, and adoption from the subjects that Debezium registers."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held
from gatekeeper.operations import adoption
from gatekeeper.registry.connect import open_registry
from tests.export.shop import accept, dataset
from tests.harness import running_worker
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

CREATE = "CREATE TABLE t (id int PRIMARY KEY, total decimal(10,2), due date, opens time, doc json)"
INSERT = "INSERT INTO t VALUES (1, 1.25, '2024-02-29', '09:30', '[1]'), (2, NULL, NULL, NULL, NULL)"


@pytest.mark.parametrize(("dialect", "encoding"), [("mysql", "avro"), ("postgres", "json")])
def test_a_topic_is_exported_up_to_a_hold_and_on_from_there(stack, tmp_path, dialect, encoding):
    with stack.database(dialect) as db:
        db.execute(CREATE, INSERT)
        with stack.connector(db, encoding) as connector:
            table, out = connector.table_id("t"), tmp_path / "out"
            export = {"topic": connector.topic("t"), "table": table, "to": str(out)}
            settings = stack.settings(topics=connector.topics, exports={"t": export})
            config = Config.model_validate(settings | {"state_dir": tmp_path})
            with running_worker(config), Gate(config, "t") as gate:

                def exported():
                    return run_export(config, "t", gate, wait=False).rows

                def held():
                    try:
                        exported()
                    except Held as error:
                        return "is held at offset" in str(error)

                wait_until(lambda: gate.verdict(table), "the baseline")
                wait_until(lambda: exported() == 2, "the snapshot's rows")
                retype = "ALTER total TYPE" if dialect == "postgres" else "MODIFY total"
                db.execute(
                    "DELETE FROM t WHERE id = 2",
                    f"ALTER TABLE t {retype} decimal(12,4)",
                    "INSERT INTO t (id, total) VALUES (3, 0.1234)",
                )
                wait_until(held, "the export to reach the change")
                assert '"rows": 3\n' in (out / "_manifest.json").read_text()
                accept(gate, table)
                assert run_export(config, "t", gate).rows == exported() == 4

    rows = dataset(out).sort_by("__offset").drop_columns(["__partition", "__offset"]).to_pylist()
    first = ("r", 1, Decimal("1.25"), date(2024, 2, 29), timedelta(hours=9.5), "[1]")
    assert tuple(rows[0].values())[: len(first)] == first
    assert [(row["__op"], row["id"], row["total"]) for row in rows[1:]] == [
        ("r", 2, None),
        ("d", 2, None),
        ("c", 3, Decimal("0.1234")),
    ]


def test_tables_adopted_from_a_connectors_subjects_are_known_and_not_paused(stack, tmp_path):
    with stack.database("postgres") as db:
        db.execute(CREATE, INSERT)
        with stack.connector(db, "avro") as connector:
            table, out = connector.table_id("t"), tmp_path / "out"
            export = {"url": db.url, "table": table, "to": str(out)}
            config = Config.model_validate(stack.settings(exports={"t": export}))
            with (
                running_worker(config),
                open_registry(config) as registry,
                Gate(config, "t") as gate,
            ):
                topics = [connector.topic("t")]
                subject = f"{topics[0]}-value"
                wait_until(lambda: registry.version(subject), "the connector to register")
                found = adoption.from_subjects(registry, connector.prefix, db.name, topics)
                assert list(adoption.adopt(gate.store, found.source, found.sightings.values())) == [
                    table
                ]
                assert run_export(config, "t", gate).rows == 2
                assert not gate.verdict(table).paused
