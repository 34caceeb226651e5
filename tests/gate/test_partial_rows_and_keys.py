"""Records that pass unread must not carry a new key or a real drop past the gate."""

import pytest
from confluent_kafka import Message, Producer

from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka.polling import origin, unknown_schemas
from tests.cdc.records import ID, NOTE, encoded, json_row
from tests.gate.test_consumer import NARROW, TOPIC, WIDE, Rig, held, take
from tests.harness import publish, running_worker
from tests.stack.servers import wait_until


def bare_key(*fields):
    return encoded({field["field"]: 'a,"b"' for field in fields}) if fields else None


def key_with_schema(*fields):
    schema = {"type": "struct", "name": f"{TOPIC}.Key", "fields": fields}
    payload = {field["field"]: 1 for field in fields}
    return encoded({"schema": schema, "payload": payload}) if fields else None


@pytest.fixture
def rig(embedded_kafka, tmp_path):
    with Gate(Config(state_dir=tmp_path, tables={"*": {"partial_rows": True}})) as gate:
        yield Rig(embedded_kafka, gate)


@pytest.mark.parametrize("key", [bare_key, key_with_schema])
@pytest.mark.parametrize("new", [(ID, NOTE), (NOTE,), ()])
def test_only_the_records_at_which_the_key_changes_are_read(key, new):
    keys = [key(ID)] * 3 + [key(*new)] * 3 + [key(ID)] * 3
    run = [
        Message(TOPIC, 0, at, each, json_row(WIDE, pos=at + 1), timestamp=(1, 1))
        for at, each in enumerate(keys)
    ]
    reader, changes, read = Reader({}), ChangeFilter(), []
    for index in unknown_schemas(run, changes.known):
        assert changes.sift(reader.read(run[index].value(), origin(run[index])))
        read.append(index)
    assert read == [0, 3, 6]


def test_an_edit_of_the_config_reaches_the_scanner(embedded_kafka, tmp_path):
    """Sifted as under `partial_rows`, an update that lacks a column would not be forwarded."""
    tables = {"*": {"partial_rows": True}}
    config = Config(kafka=embedded_kafka, topics=[TOPIC], state_dir=tmp_path, tables=tables)
    publish(config, TOPIC, json_row(WIDE, pos=1), json_row(NARROW, pos=2, op="u"))
    with running_worker(config) as worker, Gate(config) as gate:
        assert not wait_until(lambda: gate.verdict(TOPIC), "a verdict").paused
        scanner, decider = worker.services
        scanner.amend(edited := rulebook(config.but(tables={})))
        decider.proposer.propose(edited, None)
        wait_until(lambda: not gate.verdict(TOPIC).partial_rows, "the new terms")
        publish(config, TOPIC, json_row(NARROW, pos=3, op="u"))
        wait_until(lambda: gate.verdict(TOPIC).paused, "the hold")


def test_the_row_with_a_new_key_is_not_delivered(rig):
    producer = Producer({"bootstrap.servers": rig.kafka["bootstrap.servers"], "log_level": 0})
    for pos, key in enumerate([bare_key(ID)] * 4 + [bare_key(ID, NOTE)] * 2, 1):
        producer.produce(TOPIC, json_row(WIDE, pos=pos), key, partition=0)
    assert producer.flush(30) == 0
    with rig.consumer() as consumer:
        assert take(consumer, 4) == [1, 2, 3, 4]
        assert held(consumer, "the key (id) became (id, note)").offset == 4
        rig.command("accept")
        assert take(consumer, 2) == [5, 6]


def test_an_insert_does_not_pass_for_an_update_with_the_same_schema(rig):
    updates = (json_row(NARROW, pos=pos, op="u") for pos in (2, 3, 4))
    rig.send(json_row(WIDE, pos=1), *updates, json_row(NARROW, pos=5))
    with rig.consumer() as consumer:
        assert take(consumer, 4) == [1, 2, 3, 4]
        assert held(consumer, "note: dropped").offset == 4
