"""Whatever a broker accepts on the worker's inputs, one worker reads past it and is not fooled."""

import json
import random

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics, ensure_topics
from gatekeeper.model.events import Observation
from tests.decision.story import ddl
from tests.harness import records
from tests.processes import Serving
from tests.stack.handle import unique
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

CODECS = "gzip", "snappy", "lz4", "zstd"
LARGEST = 8 * 1024 * 1024
SCRIPT = {"source": "ci", "database": "sales", "dialect": "mysql"}
NOTHING = Observation(source="shop", events=()).model_dump_json()


class Feed:
    """Each record creates a table, named for what is odd about the record."""

    def __init__(self, config):
        self.config, self.topics, self.expected = config, Topics(config), []
        self.admin = clients.admin(config)
        self.plain = self.producer()

    def producer(self, **settings):
        dotted = {name.replace("_", "."): value for name, value in settings.items()}
        producer = Producer(self.config.kafka | {"message.max.bytes": LARGEST} | dotted)
        for topic in self.topics.observations, self.topics.ddl:
            producer.list_topics(topic, 60)
        return producer

    def send(self, name, producer=None, *, padding=1000, counts=True, **record):
        """The padding is for the codecs, since a batch that would not shrink is sent as it is."""
        sighting = ddl(10, "id int", table=f"shop.sales.{name}")
        values = {
            self.topics.observations: Observation(
                source="shop", events=[sighting]
            ).model_dump_json(),
            self.topics.ddl: json.dumps(SCRIPT | {"ddl": f"CREATE TABLE {name} (id int)"}),
        }
        producer = self.plain if producer is None else producer
        for topic, value in values.items():
            producer.produce(topic, value + " " * padding, **record)
        assert producer.flush(60) == 0
        self.expected += [f"shop.sales.{name}", f"ci.sales.{name}"] if counts else []

    def send_script(self, table, label):
        """It is too large for the observations as it is. An enum's labels are never blanked."""
        labels = ", ".join(f"'{label(n)}'" for n in range(3000))
        script = f"CREATE TABLE {table} (e enum({labels}))"
        self.plain.produce(self.topics.ddl, json.dumps(SCRIPT | {"ddl": script}))
        self.expected.append(f"ci.sales.{table}")

    def configure(self, name, value, topics=()):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resources = [
            ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
            for topic in topics or (self.topics.observations, self.topics.ddl)
        ]
        for answer in self.admin.incremental_alter_configs(resources).values():
            answer.result()

        def in_force():
            answers = self.admin.describe_configs(resources).values()
            return all(answer.result()[name].value == value for answer in answers)

        wait_until(in_force, f"{name} to change")

    def judged(self):
        return sorted(table for table, _ in records(self.config, self.topics.history))


def test_no_record_stops_the_worker_or_fools_it(stack, tmp_path):
    settings = stack.settings(registry={}, worker={"partitions": 1})
    config = Config.model_validate(settings)
    ensure_topics(config)
    feed = Feed(config)
    observations = feed.topics.observations
    feed.configure("max.message.bytes", "100000", [observations])
    feed.send("before_the_start", feed.producer(compression_type="zstd"))

    with Serving(tmp_path, settings) as worker:

        def all_is_judged():
            wait_until(lambda: worker.ready() and {*feed.judged()} >= {*feed.expected}, "verdicts")
            assert feed.judged() == sorted(feed.expected)

        feed.send_script("squeezed", lambda n: f"{n:064}")
        feed.send_script("too_large", lambda n: random.Random(n).randbytes(48).hex())
        all_is_judged()
        actions = {table: entry["action"] for table, entry in records(config, feed.topics.history)}
        assert (actions["ci.sales.squeezed"], actions["ci.sales.too_large"]) == ("resume", "pause")
        feed.configure("max.message.bytes", str(LARGEST))

        for codec in CODECS:
            feed.send(f"by_producer_{codec}", feed.producer(compression_type=codec))
        for codec in (*CODECS, "producer"):
            feed.configure("compression.type", codec)
            feed.send(f"by_broker_{codec}")
        feed.send("larger_than_a_fetch", padding=3_000_000)
        feed.send("odd_key", key=b"\xff\0")
        feed.send("null_header", headers=[("trace", None), ("", b"")])
        feed.send("no_time", timestamp=-1)
        feed.send("impossible_time", timestamp=-(2**62))
        for topic in observations, feed.topics.ddl:
            for value in None, b"", b"\xff":
                feed.plain.produce(topic, value)
        feed.send("after_no_values")
        all_is_judged()

        for outcome in "abort", "commit":
            pipeline = feed.producer(transactional_id=unique(), transaction_timeout_ms=600_000)
            pipeline.init_transactions(60)
            pipeline.begin_transaction()
            feed.send(f"{outcome}_1", pipeline, counts=outcome == "commit")
            feed.send(f"amid_{outcome}")
            feed.send(f"{outcome}_2", pipeline, counts=outcome == "commit")
            getattr(pipeline, f"{outcome}_transaction")(60)
        feed.send("after_markers")
        all_is_judged()
        assert "cannot decode" not in worker.log.read_text()

        feed.send("header_not_utf8", headers=[(b"\xff", b"")])
        all_is_judged()

        def faust_has_caught_up():
            feed.plain.produce(observations, NOTHING)
            feed.plain.flush(60)
            return group.committed([TopicPartition(observations, 0)], 60)[0].offset > end

        group = clients.consumer(config, f"{config.namespace}.decider")
        try:
            _, end = group.get_watermark_offsets(TopicPartition(observations, 0), 60)
            wait_until(faust_has_caught_up, "Faust to deliver again, and commit")
        finally:
            group.close()
        assert "expired undecided" not in worker.log.read_text()

        def buried():
            letters = records(config, feed.topics.dead_letters)
            found = {(letter["topic"], letter["offset"]) for _, letter in letters}
            return sorted(topic for topic, _ in found)

        # The script that is too large, and each value that is no JSON. A tombstone is no DDL.
        expected = 2 * [feed.topics.ddl] + 3 * [observations]
        wait_until(lambda: len(buried()) >= len(expected), "the dead letters")
        assert buried() == expected
