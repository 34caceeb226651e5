import json
import time
import uuid
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest
from confluent_kafka import Producer, TopicPartition
from prometheus_client import REGISTRY

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics, ensure_topics
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.events import DeadLetter, Observation
from gatekeeper.registry.cache import CHECK_EVERY
from gatekeeper.registry.fetcher import SchemaFetcher
from gatekeeper.registry.rest import Rejected
from gatekeeper.worker.scanner.scanner import Scanner
from gatekeeper.worker.worker import Worker
from tests.cdc.records import ID, NOTE, avro_row, avro_schema, encoded, json_row
from tests.stack.servers import wait_until
from tests.worker.scanner.replies import replying

ROWS = "shop.sales.orders"


class Schemas(dict):
    """A registry that is down for every id that it lacks."""

    has_contexts = False

    def schema(self, ref):
        if ref.id not in self:
            raise Unavailable("connection refused")
        return json.dumps(self[ref.id])


class Rig:
    def __init__(self, settings):
        self.config = Config(kafka=settings, topics=("^.*",))
        self.topics = Topics(self.config)
        self.schemas = Schemas()
        self._producer = Producer(
            {"bootstrap.servers": settings["bootstrap.servers"], "log_level": 0}
        )
        ensure_topics(self.config)

    def send(self, topic, *values, partition=0, **more):
        for value in values:
            self._producer.produce(topic, value, partition=partition, **more)
        assert self._producer.flush(30) == 0

    def read(self, topic):
        with closing(clients.consumer(self.config, "test")) as reader:
            partitions = [TopicPartition(topic, number, 0) for number in range(4)]
            count = sum(reader.get_watermark_offsets(p, 30)[1] for p in partitions)
            reader.assign(partitions)
            return [message.value() for message in reader.consume(count, 30)] if count else []

    def observations(self):
        return list(map(Observation.model_validate_json, self.read(self.topics.observations)))

    def events(self, source):
        return [e for o in self.observations() if o.source == source for e in o.events]

    def committed(self, topic, partition=0):
        with closing(clients.consumer(self.config, "gatekeeper.scanner")) as reader:
            return reader.committed([TopicPartition(topic, partition)], 30)[0].offset

    def scanned(self, topic, count, partition=0):
        wait_until(lambda: self.committed(topic, partition) == count, f"{count} of {topic}")

    @contextmanager
    def scanning(self):
        scanner = Scanner(self.config, self.schemas)
        with Worker([scanner]) as worker, replying(self.config):
            worker.wait_until_ready()
            yield scanner


@pytest.fixture
def rig(embedded_kafka):
    return Rig(embedded_kafka)


def story(events):
    return [(e.table.rpartition(".")[2], e.kind, e.position.order[1]) for e in events]


def test_half_a_surrogate_pair_anywhere_costs_one_record_and_holds_what_it_can(rig):
    script = {"source": "etl", "dialect": "mysql", "ddl": "ALTER TABLE t ADD a int"}
    broken = [
        script | {"source": "e\ud800"},
        {"type": "table-alter", "database": "d", "table": "t\ud800", "ts": 1},
        script | {"ddl": "ALTER TABLE t ADD `\ud800` int"},
    ]
    rig.send(rig.topics.ddl, *map(encoded, [*broken, script]))
    with rig.scanning():
        rig.scanned(rig.topics.ddl, 4)
    assert [event.kind for event in rig.events("etl")] == ["unfollowed", "script"]


def test_only_changes_are_forwarded_and_bad_records_do_not_stop_the_stream(rig):
    rig.schemas |= {"1": avro_schema([ID]), "2": avro_schema([ID, NOTE])}
    rig.schemas["3"] = avro_schema([ID], "shop.sales.shards")
    shapes = [[ID], [ID], [ID, NOTE], [ID, NOTE], [ID], [ID]]
    rig.send(
        ROWS,
        *(json_row(fields, "j", pos) for pos, fields in enumerate(shapes, 1)),
        json_row([ID], "j", 7, op="t"),
        None,
        b'{"card": 4111',
        *(avro_row(len(fields), fields, pos=pos) for pos, fields in enumerate(shapes, 11)),
        avro_row(1, [ID], pos=17, op="t"),
        *(avro_row(3, [ID], shard, pos) for pos, shard in enumerate("aaba", 21)),
    )
    rig.send(ROWS, json_row([ID], "\ud800"))
    guid = uuid.uuid4()
    rig.schemas[str(guid)] = avro_schema([ID], "shop.sales.h")
    bodies = (avro_row(0, [ID], "h", pos)[5:] for pos in (31, 32))
    rig.send(ROWS, *bodies, headers={"__value_schema_id": b"\1" + guid.bytes})
    script = {"source": "etl", "dialect": "mysql", "ddl": "DROP TABLE t"}
    rig.send(rig.topics.ddl, *[encoded(script)] * 450)

    with rig.scanning() as scanner:
        rig.scanned(ROWS, 23)
        rig.scanned(rig.topics.ddl, 450)
        assert {p.topic for p in scanner.assignment()} == {ROWS, rig.topics.ddl}

    assert story(rig.events("shop")) == [
        *[("j", "sighting", pos) for pos in (1, 3, 5)],
        ("j", "rows-removed", 7),
        *[("orders", "sighting", pos) for pos in (11, 13, 15)],
        ("orders", "rows-removed", 17),
        *[("a", "sighting", 21), ("b", "sighting", 23), ("h", "sighting", 31)],
    ]
    packs = [len(o.events) for o in rig.observations() if o.source == "etl"]
    assert (sum(packs), max(packs)) == (450, 200)
    raw, not_unicode = rig.read(rig.topics.dead_letters)
    assert b"not valid Unicode" in not_unicode
    letter = DeadLetter.model_validate_json(raw)
    assert (letter.topic, letter.partition, letter.offset) == (ROWS, 0, 8)
    assert b"4111" not in raw


def test_a_schema_that_cannot_be_fetched_stops_only_its_partition(rig):
    rig.send(
        ROWS, json_row([ID], "before", 1), avro_row(9, [ID], pos=2), json_row([ID], "after", 3)
    )
    with rig.scanning():
        rig.scanned(ROWS, 1)
        rig.send(ROWS, json_row([ID], "later", 4))
        rig.send(ROWS, json_row([ID], "beside", 5), partition=1)
        rig.scanned(ROWS, 1, partition=1)
        assert rig.committed(ROWS) == 1
        assert REGISTRY.get_sample_value("gatekeeper_scanner_waiting_partitions") == 1

        rig.schemas["9"] = avro_schema([ID])
        rig.scanned(ROWS, 4)
    tables = [table for table, _, _ in story(rig.events("shop"))]
    assert tables == ["before", "beside", "orders", "after", "later"]
    assert not rig.read(rig.topics.dead_letters)


def test_an_id_that_the_registry_keeps_denying_becomes_an_error():
    class Empty:
        def schema(self, _):
            raise Rejected(404, 40403, "Schema not found")

    def outcome():
        with pytest.raises((Unavailable, InputError)) as raised:
            fetch("5")
        return raised.type

    with closing(SchemaFetcher(Empty(), unknown_for=0.2)) as fetch:
        assert issubclass(outcome(), Unavailable)
        wait_until(lambda: outcome() is InputError, "the fetcher to give up")


def test_a_pattern_that_the_kafka_client_cannot_read_is_refused(embedded_kafka):
    config = Config(kafka=embedded_kafka, topics=("^(?P<python>only)",))
    with pytest.raises(InputError, match="topics:"), Worker([Scanner(config, Schemas())]) as worker:
        worker.stop.wait(30)


def test_an_id_that_the_registry_gave_to_another_schema_shows_the_new_shape(rig, monkeypatch):
    monkeypatch.setattr("gatekeeper.registry.cache.PATIENCE", 60)
    rig.schemas["1"] = avro_schema([ID, NOTE])
    rig.send(ROWS, avro_row(1, [ID, NOTE], pos=1))
    with rig.scanning():
        rig.scanned(ROWS, 1)
        rig.schemas["1"] = avro_schema([ID])
        time.sleep(CHECK_EVERY)
        rig.send(ROWS, avro_row(1, [ID], pos=2))
        rig.scanned(ROWS, 2)
    assert [list(event.shape.by_name) for event in rig.events("shop")] == [["id", "note"], ["id"]]


def test_unknown_ids_are_waited_for_from_their_arrival_and_not_one_after_another():
    class Empty:
        def schema(self, _):
            raise Rejected(404, 40403, "Schema not found")

    def is_given_up(schema_id):
        with pytest.raises((Unavailable, InputError)) as raised:
            fetch(schema_id, time.monotonic() - 3600)
        return raised.type is InputError

    with closing(SchemaFetcher(Empty(), unknown_for=3600)) as fetch:
        for schema_id in "123":
            wait_until(lambda each=schema_id: is_given_up(each), "the fetcher to give up")
        with pytest.raises(Unavailable):
            fetch("4", time.monotonic())


def test_a_denial_says_nothing_of_a_record_that_arrived_after_it():
    class Filling(dict):
        def schema(self, schema_id):
            if schema_id not in self:
                raise Rejected(404, 40403, "Schema not found")
            return self[schema_id]

    def outcome(arrived_at):
        with suppress(Unavailable):
            return fetch("5", arrived_at)

    with closing(SchemaFetcher(registry := Filling(), unknown_for=0)) as fetch:
        with pytest.raises(InputError):
            wait_until(partial(outcome, time.monotonic()), "the denial")
        registry["5"] = "its text"
        assert wait_until(partial(outcome, time.monotonic()), "the schema") == "its text"
