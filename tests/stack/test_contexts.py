"""Two topics on real Kafka whose rows carry one id, in our model of Confluent's registry."""

import json

import pytest

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from tests.cdc.records import ID, NOTE, avro_row, avro_schema
from tests.export.shop import dataset
from tests.harness import publish, running_worker
from tests.registry.confluent import Confluent, serving
from tests.stack.handle import unique
from tests.stack.reading import Sink
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

REMARK = NOTE | {"field": "remark"}
"""The data of either fits the other's schema."""


def test_the_worker_a_consumer_and_an_export_read_each_by_its_own_schema(stack, tmp_path):
    confluent, prefix = Confluent(), unique("topic")
    ours, theirs = f"{prefix}.orders", f"{prefix}.carts"

    def write(topic, subject, table, fields, pos):
        schema_id = confluent.add(
            subject, json.dumps(avro_schema(fields, f"shop.sales.{table}"))
        ).id
        publish(config, topic, avro_row(schema_id, fields, table, pos))
        return schema_id

    with serving(confluent) as url:
        export = {"topic": ours, "table": "shop.sales.orders", "to": str(tmp_path / "out")}
        settings = stack.settings(topics=[ours, theirs], exports={"orders": export})
        registry = {"url": url, "timeout": 60}
        config = Config.model_validate(settings | {"state_dir": tmp_path, "registry": registry})
        assert write(theirs, f"{theirs}-value", "carts", [ID, NOTE], 1) == 1
        assert write(ours, f":.eu:{ours}-value", "orders", [ID, REMARK], 2) == 1
        with running_worker(config), Gate(config) as gate, Sink(gate, [ours, theirs]) as sink:
            wait_until(lambda: sink.read()["orders"] and sink.ids["carts"], "both rows")
            names = [
                [c.name for c in gate.require(f"shop.sales.{t}").columns]
                for t in ("carts", "orders")
            ]
            assert names == [["id", "note"], ["id", "remark"]]
            with Gate(config, "orders") as own:
                assert run_export(config, "orders", own).rows == 1
            assert "remark" in dataset(tmp_path / "out").column_names

            # The default context has given this id to a baseline by now.
            assert write(ours, f":.eu:{ours}-value", "orders", [ID], 3) == 2
            wait_until(lambda: gate.require("shop.sales.orders").action == "pause", "the verdict")
            wait_until(lambda: sink.read() and sink.holds(), "the hold")
            assert len(sink.ids["orders"]) == 1
