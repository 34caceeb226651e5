"""Apicurio's own framings and Debezium's CloudEvents, as the real converters write them."""

from contextlib import ExitStack, closing
from decimal import Decimal
from io import BytesIO
from typing import NamedTuple

import fastavro
import httpx
import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.consumer.screen import Screen
from gatekeeper.kafka.polling import Partition, headers
from gatekeeper.kafka.tail import Tail
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.errors import InputError
from gatekeeper.registry.connect import open_registry
from gatekeeper.relay.outlet import RelayOutlet
from tests.export.shop import dataset
from tests.harness import records, running_worker
from tests.stack.reading import Sink, operate
from tests.stack.repetitions import repetitions
from tests.stack.servers import wait_until

pytestmark = [pytest.mark.stack, pytest.mark.repeated]

AVRO = "io.apicurio.registry.utils.converter.AvroConverter"
EXT_JSON = "io.apicurio.registry.utils.converter.ExtJsonConverter"
CLOUD_EVENTS = "io.debezium.converters.CloudEventsConverter"
IN_FRONT = {"headers.enabled": "false"}
CONTENT = {"use-id": "contentId"}


class SetUp(NamedTuple):
    converter: str = AVRO
    apicurio: dict | None = None
    cloud_events: dict | None = None

    def properties(self, stack):
        url = {"url": f"{stack.apicurio_url}/apis/registry/v2", "auto-register": "true"}
        own = {f"apicurio.registry.{k}": v for k, v in (url | (self.apicurio or {})).items()}
        key = value = {"": self.converter} | {f".{name}": v for name, v in own.items()}
        if self.cloud_events is not None:
            given = {f"avro.{name}": v for name, v in own.items()} | self.cloud_events
            value = {"": CLOUD_EVENTS} | {f".{name}": v for name, v in given.items()}
        return {
            "schema.name.adjustment.mode": "avro",
            **{f"key.converter{name}": v for name, v in key.items()},
            **{f"value.converter{name}": v for name, v in value.items()},
        }


AVRO_DATA = {"data.serializer.type": "avro"}
REFERENCES = SetUp(apicurio={"dereference-schema": "false"})
"""Apicurio 2.3 gives its envelope the old id after a change, so it is refused."""

SHORT = {
    # The next registers some of its schemas again, so that the two numberings part.
    "header": SetUp(),
    "wide": SetUp(apicurio=IN_FRONT),
    "avro_events": SetUp(AVRO, IN_FRONT, AVRO_DATA | {"serializer.type": "avro"}),
}
LONG = SHORT | {
    "json_events": SetUp(cloud_events={}),
    "content_header": SetUp(apicurio=CONTENT),
    "content_wide": SetUp(apicurio=CONTENT | IN_FRONT),
    "avro_data": SetUp(AVRO, IN_FRONT, AVRO_DATA),
    "no_attributes": SetUp(cloud_events={"extension.attributes.enable": "false"}),
    "ext_json": SetUp(EXT_JSON),
}


def asked(stack, path):
    return httpx.get(f"{stack.apicurio_url}/apis/registry/v2/{path}", timeout=60).json()


def schema_at(stack, path, named):
    for each in asked(stack, f"{path}/references"):
        if each["name"] not in named:
            artifact = f"groups/{each.get('groupId') or 'default'}/artifacts/{each['artifactId']}"
            schema_at(stack, f"{artifact}/versions/{each['version']}", named)
    return fastavro.parse_schema(asked(stack, path), named)


def as_apicurio_reads(stack, set_up, message):
    """The `total` of a relayed record, by the id that its converter's settings say it has."""
    kind = (set_up.apicurio or {}).get("use-id", "globalId")
    reference, value = headers(message).get(f"apicurio.value.{kind}"), message.value()
    if reference is None:
        reference, value = value[1:9], value[9:]
    schema = schema_at(stack, f"ids/{kind}s/{int.from_bytes(reference)}", {})
    return str(fastavro.schemaless_reader(BytesIO(value), schema)["after"]["total"])


def relayed(config, gate, topic):
    """What a relay writes of the whole topic, and why it stops."""
    with (
        Tail(config) as tail,
        open_registry(config) as registry,
        closing(RelayOutlet(config.relays["lake"], gate, registry)) as outlet,
        closing(Screen(gate, "hold", outlet)) as screen,
    ):
        waiting, written = list(tail.read([TopicPartition(topic, 0, OFFSET_BEGINNING)])), []

        def at_rest():
            admitted, done, hold = screen.screen(Partition(topic, 0), waiting, 0.0)
            written.extend(admitted)
            del waiting[:done]
            return "done" if not hold else "cannot be translated" in hold.reason and hold.reason

        return written, wait_until(at_rest, f"the relay of {topic}")


def test_every_reader_reads_them_and_holds_at_a_rescale(stack, tmp_path):
    set_ups = repetitions(short=SHORT, long=LONG)
    with ExitStack() as running:
        db = running.enter_context(stack.database("mysql"))
        db.execute(
            "CREATE TABLE t (id int PRIMARY KEY, total decimal(10,2), here point, there point)",
            "INSERT INTO t (id, total) VALUES (1, 1.25)",
        )
        with stack.connector(db, properties=REFERENCES.properties(stack)) as referring:
            subject = f"groups/default/artifacts/{referring.topic('t')}-value/versions/1"
            wait_until(lambda: isinstance(asked(stack, f"{subject}/references"), list), subject)
            ids = asked(stack, f"{subject}/meta")
        connectors = {
            name: running.enter_context(stack.connector(db, properties=each.properties(stack)))
            for name, each in set_ups.items()
        }
        topics = {name: connector.topic("t") for name, connector in connectors.items()}
        tables = {name: connector.table_id("t") for name, connector in connectors.items()}
        settings = stack.settings(
            topics=[topic for connector in connectors.values() for topic in connector.topics],
            relays={"lake": {"topics": list(topics.values()), "translate": True}},
            exports={
                name: {"topic": topics[name], "table": tables[name], "to": str(tmp_path / name)}
                for name in set_ups
            },
        )
        config = Config.model_validate(settings | {"state_dir": tmp_path})
        with open_registry(config) as registry:
            for schema_id in f"global:{ids['globalId']}", str(ids["contentId"]):
                with pytest.raises(InputError, match="dereference-schema=true"):
                    registry.schema(schema_id)
        running.enter_context(running_worker(config))
        gate, relay = (running.enter_context(Gate(config, name)) for name in (None, "lake"))
        sink = running.enter_context(Sink(gate, list(topics.values())))
        first_rows = [1] * len(set_ups)
        wait_until(lambda: sink.read()["t"] == first_rows, "the snapshots' rows")
        assert not any(gate.verdict(table).findings for table in tables.values())

        db.execute(
            "ALTER TABLE t MODIFY total decimal(12,4)",
            "INSERT INTO t (id, total) VALUES (2, 2.5)",
            "ALTER TABLE t ADD note text",
            "INSERT INTO t (id, total) VALUES (3, 3.75)",
        )
        for table in tables.values():
            wait_until(lambda t=table: len(gate.verdict(t).columns or ()) == 5, table)
            assert "decimal-rescaled" in {f.rule for f in gate.verdict(table).findings}
        wait_until(lambda: sink.read() and len(sink.holds()) == len(set_ups), "the holds")
        assert sink.ids["t"] == first_rows

        for name, set_up in set_ups.items():
            written, end = relayed(config, relay, topics[name])
            if set_up.converter == AVRO and set_up.cloud_events is None:
                totals = [as_apicurio_reads(stack, set_up, message) for message in written]
                assert totals == ["1.25", "2.50", "3.75"], end
            else:
                assert len(written) == 1
                assert ("not Avro" if set_up.cloud_events is None else "CloudEvents") in end

        for name in repetitions(short=["wide", "avro_events"], long=list(set_ups)):
            operate(gate, tables[name])
            with Gate(config, name) as own:
                assert run_export(config, name, own).rows == 3
            totals = dataset(tmp_path / name).sort_by("id")["total"].to_pylist()
            assert totals == [Decimal("1.25"), Decimal("2.5"), Decimal("3.75")]
        assert not records(config, Topics(config).dead_letters)
