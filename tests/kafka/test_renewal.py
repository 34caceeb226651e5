"""Real clients that know no broker, while a new one finds it."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from gatekeeper.config.sections import Config
from gatekeeper.gate.consumer import consumer as gated
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients, renewal
from gatekeeper.kafka.topics import Topics
from gatekeeper.server.notify.webhook import Notifier
from gatekeeper.worker.scanner.scanner import Scanner
from gatekeeper.worker.worker import Worker
from tests.cdc.records import ID, json_row
from tests.gate import test_consumer
from tests.gate.test_consumer import NARROW, TOPIC, WIDE, held, rows, take
from tests.harness import publish
from tests.server.notify.test_webhook import paused
from tests.server.serving import webhook
from tests.stack.servers import wait_until
from tests.worker.scanner import test_scanner


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(renewal, "RENEW_AFTER", 0.05)
    monkeypatch.setattr(renewal, "_LOOKS", 1)


@pytest.fixture
def strand_first(monkeypatch):
    """Gives a function by which the next client of a kind, with these settings, has no broker."""

    def strand(module, kind, having):
        make, left = getattr(module, kind), [{"bootstrap.servers": "", "log_level": 0}]

        def made(settings):
            chosen = left and having.items() <= settings.items()
            return make(settings | left.pop() if chosen else settings)

        monkeypatch.setattr(module, kind, made)
        return left

    return strand


@pytest.mark.parametrize(
    ("kind", "having"),
    [("Consumer", {"enable.auto.offset.store": False}), ("Producer", {"message.timeout.ms": 0})],
)
def test_the_scanner_starts_again_and_loses_nothing(embedded_kafka, strand_first, kind, having):
    rig = test_scanner.Rig(embedded_kafka)
    rig.send("rows", json_row([ID]))
    left = strand_first(clients, kind, having)
    with Worker([Scanner(rig.config, rig.schemas)]):
        rig.scanned("rows", 1)
    assert not left
    assert {event.table for event in rig.events("shop")} == {"shop.sales.orders"}


def test_the_webhook_is_told_all_the_same(embedded_kafka, strand_first, monkeypatch):
    monkeypatch.setattr(clients, "TIMEOUT", 1)
    with webhook() as hook:
        config = Config(kafka=embedded_kafka, webhook={"url": hook.url, "group_wait": 0})
        publish(config, Topics(config).history, paused("news").model_dump(mode="json"))
        left = strand_first(clients, "Consumer", {})
        with Worker([Notifier(config)]):
            wait_until(lambda: hook.texts, "the message")
    assert not left


def test_a_producer_whose_record_timed_out_is_replaced(embedded_kafka, strand_first):
    reports = []
    strand_first(clients, "Producer", {})
    producer = renewal.RenewableProducer(
        Config(kafka=embedded_kafka), message_timeout_ms=500, allow_auto_create_topics=True
    )

    def delivered():
        producer.send("rows", [("key", "value")], lambda error, _: reports.append(error)).flush()
        return reports[-1] is None

    wait_until(delivered, "a delivery")
    assert reports[0].code() == KafkaError._MSG_TIMED_OUT


@pytest.fixture
def rig(embedded_kafka, tmp_path):
    with Gate(Config(state_dir=tmp_path)) as gate:
        yield test_consumer.Rig(embedded_kafka, gate)


def test_a_gated_consumer_subscribes_again(rig, strand_first):
    rig.send(*rows(WIDE, 1, 2))
    left = strand_first(gated, "Consumer", {})
    with gated.GatedConsumer(rig.gate, rig.kafka | {"group.id": "sink"}) as consumer:
        consumer.subscribe([TOPIC])
        assert (take(consumer, 2), left) == ([1, 2], [])


def test_an_assigned_gated_consumer_keeps_its_place_its_hold_and_its_pause(rig, monkeypatch):
    made = []

    class Strandable(Consumer):
        def __init__(self, settings):
            super().__init__(settings)
            self.asked = super()
            made.append(self)

        def list_topics(self, *arguments, **more):
            return self.asked.list_topics(*arguments, **more)

    monkeypatch.setattr(gated, "Consumer", Strandable)
    rig.send(*rows(WIDE, 1, 2), *rows(NARROW, 3))
    other = TopicPartition(TOPIC, 1)
    with (
        closing(Consumer({"group.id": "none", "log_level": 0})) as lost,
        rig.consumer() as consumer,
    ):
        assert take(consumer, 2) == [1, 2]
        held(consumer, "dropped")
        consumer.pause([other])
        rig.send(*rows(WIDE, 9, table="other"), partition=1)
        made[-1].asked, before = lost, len(made)
        wait_until(lambda: held(consumer, "dropped") and len(made) > before, "a new client")
        rig.send(*rows(NARROW, 4))
        rig.command("accept")
        assert take(consumer, 2) == [3, 4]
        consumer.resume([other])
        assert take(consumer, 1) == [9]


def test_an_outage_replaces_no_client(monkeypatch):
    monkeypatch.setattr(clients, "TIMEOUT", 0.2)
    config, witnesses = Config(kafka={"log_level": 0}), []

    def witness():
        witnesses.append(None)
        return clients.admin(config)

    with (
        clients.consumer(config, "none") as lost,
        closing(renewal.StrandingWatch(witness)) as stranding,
    ):
        wait_until(lambda: stranding.check("rows", lost) or len(witnesses) > 1, "two looks")
