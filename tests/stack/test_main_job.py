"""An ALTER on a real MySQL pauses a running export, and accepting it resumes the export."""

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pyarrow.dataset
import pytest

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.export.progress import Committed, Waiting
from gatekeeper.export.run import run_export
from gatekeeper.kafka.topics import Topics
from tests.harness import records
from tests.processes import Serving, gatekeeper, reported, write_config
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

ROWS = 200_000
SETUP = (
    "CREATE TABLE orders (id BIGINT PRIMARY KEY, total DECIMAL(10,2) NOT NULL)",
    "CREATE TABLE customers (id BIGINT PRIMARY KEY, email VARCHAR(120) NOT NULL)",
    "INSERT INTO customers VALUES (1, 'a@example.com')",
    "INSERT INTO orders VALUES (1, 0.01)",
)
# Kept out of the binlog, so that the test does not wait for Debezium to send them.
FILL = (
    f"SET sql_log_bin = 0, cte_max_recursion_depth = {ROWS}",
    "INSERT INTO orders WITH RECURSIVE n (i) AS"
    f" (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS}) SELECT i, i / 100 FROM n",
)


@pytest.mark.parametrize("encoding", ["avro", "json"])
def test_the_main_job(stack, tmp_path, encoding):
    with stack.database("mysql") as db:
        db.execute(*SETUP)
        with stack.connector(db, encoding) as connector:
            db.execute(*FILL)
            export = {
                "url": db.url,
                "table": connector.table_id("orders"),
                "chunk": {"column": "id", "size": 20_000},
                "to": str(tmp_path / "orders"),
            }
            settings = stack.settings(
                topics=connector.topics,
                exports={"orders": export},
                state_dir=str(tmp_path / "state"),
            )
            settings["kafka"]["session.timeout.ms"] = 3000
            write_config(tmp_path, settings)
            main_job(stack, db, connector, settings, tmp_path)


def main_job(stack, db, connector, settings, home):
    config, orders = Config.model_validate(settings), connector.table_id("orders")
    subject = f"{stack.registry_url}/subjects/{config.namespace}.{orders}/versions"

    with Serving(home, settings) as worker, Gate(config, "orders") as gate:

        def revision(number):
            wait_until(lambda: gate.require(orders).revision >= number, f"revision {number}")
            return reported(home, "status", orders)["tables"][0]

        # The snapshot seeds baselines and pauses nothing.
        for table in ("orders", "customers"):
            verdict = lambda table=table: gate.verdict(connector.table_id(table))  # noqa: E731
            wait_until(lambda v=verdict: v() and len(v().routes) == 2, "the snapshot")
        tables = reported(home, "status")["tables"]
        assert [(v["revision"], v["action"]) for v in tables] == [(1, "resume")] * 2
        assert httpx.get(subject, timeout=60).json() == [1]

        # A nullable column gives `resume` and a new registry version.
        db.execute("ALTER TABLE orders ADD note VARCHAR(40)", "UPDATE orders SET note = '' LIMIT 1")
        assert revision(2)["action"] == "resume"
        assert httpx.get(subject, timeout=60).json() == [1, 2]

        paused, log = threading.Event(), []

        def alter_between_chunks(event):
            if isinstance(event, Committed) and event.done == 3 and not log:
                log.extend(db.execute("SHOW BINARY LOG STATUS")[0][:2])
                db.execute("ALTER TABLE orders MODIFY total DECIMAL(12,4) NOT NULL")
            if isinstance(event, Waiting) and event.verdict.paused:
                paused.set()

        pool = ThreadPoolExecutor(1)
        export = pool.submit(run_export, config, "orders", gate, on_progress=alter_between_chunks)
        pool.shutdown(wait=False)
        try:
            # The rescale pauses the export, and no part of the new shape is committed.
            wait_until(lambda: paused.is_set() or (export.done() and export.result()), "the pause")
            wait_until(lambda: gate.require(orders).position.log == "binlog", "the DDL")
            held = revision(3)
            assert (held["action"], held["consumers"]) == ("pause", {"orders": "pause"})
            assert [(f["rule"], f["column"]) for f in held["findings"]] == [
                ("decimal-rescaled", "total")
            ]
            file, _, position = held["position"]["text"].partition(":")
            assert (file, int(position) > log[1]) == (log[0], True)
            parts = list(pyarrow.dataset.dataset(home / "orders").get_fragments())
            assert [part.physical_schema.field("total").type.scale for part in parts] == [2] * 3

            # Killed and restarted with an empty disk, it still holds and publishes nothing twice.
            published = records(config, Topics(config).verdicts)
            worker.end()
            with Serving(home, settings):
                assert gatekeeper(home, "status").returncode == 1
                assert not export.done()
                assert sorted(records(config, Topics(config).verdicts), key=str) == sorted(
                    published, key=str
                )

                # The accept resumes it, and the parts hold every row exactly once.
                accept = gatekeeper(home, "accept", orders, "--reason", "readers are ready")
                assert accept.returncode == 0, accept.stderr
                assert export.result(120).rows == ROWS
        finally:
            gate.check = None  # Ends an export that a failure above has left waiting.

    table = pyarrow.dataset.dataset(home / "orders").to_table().sort_by("id")
    assert table.column("id").to_pylist() == list(range(1, ROWS + 1))
    assert table.column("total").to_pylist() == [Decimal(n) / 100 for n in range(1, ROWS + 1)]
    history = reported(home, "history", orders)["history"]
    assert [(entry["revision"], entry["cause"], entry["action"]) for entry in history] == [
        (1, "baseline", "resume"),
        (2, "change", "resume"),
        (3, "change", "pause"),
        (4, "accept", "resume"),
    ]
