"""What `validate --connect` says of Debezium's own rows, and that its advice mends them."""

import re

import pytest

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.operations.sampling import sample
from gatekeeper.operations.validation import check_connections
from tests.harness import running_worker
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

FLATTEN = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
}


def rows_check(stack, connector, home, table="orders", latest=1):
    """Once the row with the id `latest` is the last in some topic."""
    name = connector.table_id(table)
    consumers = {"billing": {"table": name, "columns": ["id"]}}
    sources = {connector.prefix: {"database": connector.database.name}}
    settings = stack.settings(topics=connector.topics, consumers=consumers, sources=sources)
    config = Config.model_validate(settings | {"state_dir": home})

    def arrived():
        return any(row.image["id"] == latest for row in sample(config, [name]).rows.values())

    wait_until(arrived, "the row")
    with running_worker(config), Gate(config) as gate:
        wait_until(gate.store.tables, "a verdict")
        return next(c for c in check_connections(config) if c.subject == "rows for billing")


@pytest.mark.parametrize(
    ("dialect", "encoding", "database"),
    [("mysql", "json", "MySQL"), ("postgres", "avro", "PostgreSQL")],
)
def test_the_fields_that_it_names_give_rows_a_position(
    stack, tmp_path, dialect, encoding, database
):
    with stack.database(dialect) as db:
        db.execute("CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
        with stack.connector(db, encoding, properties=FLATTEN) as connector:
            check = rows_check(stack, connector, tmp_path)
        assert (check.status, [f.rule for f in check.findings]) == (0, ["rows-unplaced"])

        fields = re.search(rf"add\.fields=(\S+) for {database}", check.findings[0].hint)[1]
        mended = FLATTEN | {"transforms.flat.add.fields": fields}
        with stack.connector(db, encoding, properties=mended) as connector:
            db.execute("INSERT INTO orders VALUES (2)")
            check = rows_check(stack, connector, tmp_path, latest=2)
        assert (check.findings, check.note) == ((), f"read from {connector.topic('orders')}")


def test_a_partition_fails_until_it_is_published_as_its_table(stack, tmp_path):
    with stack.database("postgres") as db:
        db.execute(
            "CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY RANGE (id)",
            "CREATE TABLE orders_1 PARTITION OF orders FOR VALUES FROM (0) TO (9)",
        )
        with stack.connector(db, properties={"snapshot.mode": "no_data"}) as connector:
            db.execute("INSERT INTO orders VALUES (1)")
            check = rows_check(stack, connector, tmp_path)
        assert (check.status, "publish.via.partition.root" in check.findings[0].hint) == (1, True)

        db.execute("ALTER PUBLICATION dbz_publication SET (publish_via_partition_root = true)")
        mended = {"snapshot.mode": "no_data", "publish.via.partition.root": "true"}
        with stack.connector(db, properties=mended) as connector:
            db.execute("INSERT INTO orders VALUES (2)")
            check = rows_check(stack, connector, tmp_path, latest=2)
        assert (check.findings, check.note) == ((), f"read from {connector.topic('orders')}")


def test_a_probe_of_postgres_takes_a_field_that_django_added_with_a_default(stack, tmp_path):
    with stack.database("postgres") as db:
        db.execute("CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
        export = {"url": db.url, "table": f"shop.{db.name}.public.orders", "to": f"{tmp_path}/out"}
        config = Config.model_validate({"exports": {"e": export}, "state_dir": tmp_path / "state"})

        def exported():
            with Gate(config, "e") as gate:
                run_export(config, "e", gate)
                return gate.require(export["table"])

        exported()
        db.execute(
            "ALTER TABLE orders ADD paid boolean DEFAULT false NOT NULL",
            "ALTER TABLE orders ALTER paid DROP DEFAULT",
        )
        assert {check.status for check in check_connections(config)} == {0}
        assert [finding.rule for finding in exported().findings] == ["column-added"]
