"""Topics of Debezium rows for the reading benchmarks, and the bare loop that they are held to."""

import json
import time
from contextlib import closing, contextmanager

from confluent_kafka.admin import NewTopic

from gatekeeper.kafka import clients
from gatekeeper.worker.scanner.scanner import BATCH
from tests.cdc.records import ID, avro_row, avro_schema, encoded, envelope, json_row
from tests.stack.handle import unique

TABLES = 200
PARTITIONS = 4
FIELDS = [ID, *({"field": f"column_{n}", "type": "string", "optional": True} for n in range(15))]
VALUES = {field["field"]: "some text" for field in FIELDS[1:]}


def avro_rows(registry):
    """One row of each table: about 200 bytes."""
    subject, rows = unique("bench"), []
    for n in range(TABLES):
        schema = json.dumps(avro_schema(FIELDS, f"shop.sales.t{n}"))
        schema_id = registry.register(f"{subject}.t{n}-value", schema).id
        rows.append(avro_row(schema_id, FIELDS, f"t{n}", values=VALUES))
    return rows


def json_rows():
    """One row of each table: about 3 kB, most of it the schema."""
    return [json_row(FIELDS, f"t{n}", values=VALUES) for n in range(TABLES)]


def bare_json_rows():
    """One row of each table: about 600 bytes, with no schema to know it by."""
    return [encoded(envelope(FIELDS, f"t{n}", values=VALUES)) for n in range(TABLES)]


@contextmanager
def filled_topic(config, rows, count):
    """The rows in turn, so that no two neighbours are of one table."""
    topic, admin = unique("bench"), clients.admin(config)
    admin.create_topics([NewTopic(topic, PARTITIONS, 1)])[topic].result()
    try:
        producer = clients.producer(config, linger_ms=50)
        for n in range(count):
            producer.produce(topic, rows[n % len(rows)], partition=n // TABLES % PARTITIONS)
            if n % 20_000 == 0:
                producer.flush()
        producer.flush()
        yield topic
    finally:
        admin.delete_topics([topic])[topic].result()


def steady_rate(advance, count):
    """Records a second after the first tenth, which pays for joining and for meeting the tables.

    `advance` does some work, and returns how many records have been read in all.
    """
    while (warm := advance()) < count // 10:
        pass
    started = time.perf_counter()
    while advance() < count:
        pass
    return (count - warm) / (time.perf_counter() - started)


def consuming_rate(consumer, topic, count):
    read = 0

    def advance():
        nonlocal read
        read += len(consumer.consume(min(BATCH, count - read), 1))
        return read

    with closing(consumer):
        consumer.subscribe([topic])
        return steady_rate(advance, count)


def bare_rate(config, topic, count):
    return consuming_rate(clients.consumer(config, unique()), topic, count)
