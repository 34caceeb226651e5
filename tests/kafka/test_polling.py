from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.kafka.polling import next_batch, origin, subscribe, unknown_schemas
from tests.cdc.records import ID, NOTE, encoded, json_row


def test_a_call_that_fails_in_a_rebalance_callback_raises_the_clients_usual_error(embedded_kafka):
    producer = Producer(embedded_kafka)
    producer.produce("t", b"x")
    producer.flush()
    with closing(Consumer(embedded_kafka | {"group.id": "g"})) as consumer:
        subscribe(consumer, ["t"], on_assign=lambda c, _: c.seek(TopicPartition("absent", 0, 0)))
        with pytest.raises(KafkaException, match="seek"):
            while True:
                next_batch(consumer, 10, 0.1)


ROUTED = [f"t{n}" for n in range(30)]


def keyed_row(table, at, fields=(ID, NOTE), key=ID, **more):
    schema = {"type": "struct", "fields": [key], "name": f"shop.sales.{table}.Key"}
    record_key = encoded({"schema": schema, "payload": {key["field"]: None}})
    value = json_row(list(fields), table, pos=at + 1, **more)
    return Message("routed", 0, at, record_key, value, timestamp=(1, 1))


@pytest.mark.parametrize(
    "change", [{"key": NOTE}, {"fields": [ID]}, {"op": "t"}], ids=["key", "shape", "truncate"]
)
def test_one_change_is_found_among_many_known_tables(change):
    reader, changes = Reader({}), ChangeFilter()

    def read(run):
        indexes = []
        for index in unknown_schemas(run, changes.known):
            changes.sift(reader.read(run[index].value(), origin(run[index])))
            indexes.append(index)
        return indexes

    run = [keyed_row(table, at, op="cud"[at % 3]) for at, table in enumerate(ROUTED)]
    assert len(read(run)) == len(ROUTED)
    assert read(run) == []
    assert read([*run[:20], keyed_row("t7", 99, **change), *run[20:]]) == [20]
