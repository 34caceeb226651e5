"""Where a worker reads the DDL, it tells an export what became of rows that the source has lost."""

from contextlib import ExitStack
from importlib.resources import files

import pytest

from gatekeeper import Gate, Held
from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from tests.export.shop import accept, dataset
from tests.harness import running_worker
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

TRIGGER = files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text()


@pytest.mark.parametrize("dialect", ["mysql", "postgres"])
def test_a_rename_carries_values_over_and_a_rewrite_outlasts_its_accept(stack, tmp_path, dialect):
    with ExitStack() as resources:
        db = resources.enter_context(stack.database(dialect))
        db.execute("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 10)")
        connector = resources.enter_context(stack.connector(db))
        if dialect == "postgres":
            db.execute(TRIGGER)
        table = connector.table_id("t")
        export = {"url": db.url, "table": table, "cursor": "id", "to": str(tmp_path / "out")}
        config = Config.model_validate(
            stack.settings(topics=connector.topics, exports={"t": export})
        )
        resources.enter_context(running_worker(config))
        gate = resources.enter_context(Gate(config, "t"))

        def run(**options):
            run_export(config, "t", gate, timeout=120, **options)
            return dataset(tmp_path / "out").sort_by("id").to_pydict()

        def accepted(rule, *statements):
            db.execute("DELETE FROM t", *statements)
            wait_until(lambda: rule in [f.rule for f in gate.verdict(table).findings], rule)
            accept(gate, table)

        wait_until(lambda: gate.verdict(table), "the baseline")
        run()
        accepted("column-renamed", "ALTER TABLE t RENAME COLUMN v TO w")
        db.execute("INSERT INTO t VALUES (2, 20)")
        assert run() == {"id": [1, 2], "w": [10, 20]}

        scaled = (
            "ALTER w TYPE bigint USING w * 100" if dialect == "postgres" else "DROP w, ADD w int"
        )
        accepted("values-rewritten", f"ALTER TABLE t {scaled}")
        db.execute("INSERT INTO t VALUES (3, 3000)")
        with pytest.raises(Held, match="w had its stored values rewritten"):
            run()
        assert run(full_refresh=True) == {"id": [3], "w": [3000]}

        db.execute("ALTER TABLE t ADD x int", "INSERT INTO t VALUES (4, 4000, 4)")
        assert run() == {"id": [3, 4], "w": [3000, 4000], "x": [None, 4]}
