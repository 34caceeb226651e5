"""Made-up Debezium tables on real Kafka, and their topics as a plain consumer reads them."""

import time
from base64 import b64encode
from contextlib import closing
from itertools import count
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicCollection, TopicPartition
from confluent_kafka.admin import NewTopic

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from tests.cdc.records import ID, json_row
from tests.harness import records
from tests.stack.handle import unique
from tests.stack.servers import wait_until


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list | None
    timestamp: int


def priced(table, number, scale=2):
    """The row of this number, whose total is as many cents. With no scale, the total is text."""
    total = {"field": "total", "type": "string", "optional": False}
    value = "unknown"
    if scale:
        parameters = {"scale": str(scale), "connect.decimal.precision": str(8 + scale)}
        decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters}
        total |= {"type": "bytes", **decimal}
        unscaled = number * 10 ** (scale - 2)
        value = b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1)).decode()
    return json_row([ID, total], table, number, values={"total": value})


class Cluster:
    def __init__(self, settings):
        self.prefix = unique("src")
        self.settings = settings | {"topics": [rf"^{self.prefix}\..*"]}
        self.config = Config.model_validate(self.settings)
        self.admin = clients.admin(self.config)
        self.producer = clients.producer(self.config, linger_ms=5)

    def relay(self, name="lake", stem="", **options):
        """Settings with a relay of the tables whose names start with the stem."""
        relay = {"topics": [rf"^{self.prefix}\.{stem}.*"], **options}
        return self.settings | {"relays": {name: relay}}

    def create(self, topic, partitions=1, settings=None):
        new = NewTopic(topic, partitions, 1, config=settings or {})
        self.admin.create_topics([new])[topic].result()
        wait_until(lambda: self.width(topic) == partitions, topic)

    def delete(self, topic):
        """Returns once the broker has heard of it. A relay may have made a new one by then."""

        def topic_id():
            answer = self.admin.describe_topics(TopicCollection([topic]))[topic]
            return None if answer.exception() else str(answer.result().topic_id)

        old = wait_until(topic_id, topic)
        self.admin.delete_topics([topic])[topic].result()
        wait_until(lambda: topic_id() != old, f"{topic} to go")

    def width(self, topic):
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def consumer(self, group="plain", **settings):
        plain = {"group.id": group, "isolation.level": "read_committed", "log_level": 0}
        quick = {"enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer(self.config.kafka | plain | quick | settings)

    def read(self, topic, partition=0):
        """As far as the first open transaction."""
        found = []
        if partition >= self.width(topic):
            return found
        with closing(self.consumer(**{"enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
            while (m := consumer.poll(60)).error() is None:
                found.append(Record(m.key(), m.value(), m.headers(), m.timestamp()[1]))
            assert m.error().code() == KafkaError._PARTITION_EOF, m.error()
        return found

    def holds(self, relay):
        """By topic and partition, in the relay's last report."""
        reports = records(self.config, f"{self.config.namespace}.relays")
        last = next((report for name, report in reversed(reports) if name == relay), {})
        return {(hold["topic"], hold["partition"]): hold for hold in last.get("holds", ())}


class Table:
    def __init__(self, cluster, name, partitions=1, settings=None):
        self.cluster, self.name, self.id = cluster, name, f"shop.sales.{name}"
        self.topic = f"{cluster.prefix}.{name}"
        self.output = f"gated.{self.topic}"
        self._numbers = count(1)
        cluster.create(self.topic, partitions, settings)

    def send(self, partition=0, scale=2, producer=None, **given):
        """Gives the row's number, which is its key too."""
        number = next(self._numbers)
        record = {
            "key": b"%d" % number,
            "value": priced(self.name, number, scale),
            "headers": [("number", b"%d" % number)],
            "timestamp": int(time.time() * 1000) - 1000,
        }
        (producer or self.cluster.producer).produce(
            self.topic, partition=partition, **record | given
        )
        return number

    def write(self, rows=1, partition=0, **given):
        numbers = [self.send(partition, **given) for _ in range(rows)]
        assert self.cluster.producer.flush(60) == 0
        return numbers

    def source(self, partition=0):
        return self.cluster.read(self.topic, partition)

    def copy(self, partition=0):
        return self.cluster.read(self.output, partition)

    def copied(self, rows, partition=0):
        """The copy, once it is this long."""

        def long_enough():
            return len(copy := self.copy(partition)) >= rows and copy

        return wait_until(long_enough, f"{rows} records in {self.output}")

    def delete_before(self, offset):
        request = [TopicPartition(self.topic, 0, offset)]
        for answer in self.cluster.admin.delete_records(request).values():
            answer.result()
