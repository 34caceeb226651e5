"""librdkafka is the judge: it refuses to make a client whose settings contradict each other."""

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.settings import for_admin, for_consumer, layered
from gatekeeper.model.errors import InputError

SHARED = [
    {"group.protocol": "consumer"},
    {"group.protocol": "consumer", "session.timeout.ms": "45000", "heartbeat.interval.ms": "3000"},
    {"group.protocol": "consumer", "partition.assignment.strategy": "range"},
    {"group.protocol": "consumer", "group.remote.assignor": "uniform"},
    {"delivery.timeout.ms": "900000"},
    {"message.timeout.ms": 120_000, "transaction.timeout.ms": 900_000},
    {"message.timeout.ms": 0},
    {"socket.timeout.ms": "60000"},
    {"linger.ms": "30000"},
    {"queue.buffering.max.ms": 30_000.5},
    {"acks": "1", "enable.idempotence": False},
    {"request.required.acks": "0", "message.send.max.retries": "0"},
    {"max.in.flight": "100", "enable.idempotence": True},
    {"max.in.flight.requests.per.connection": "100"},
    {"transactional.id": "theirs", "delivery.timeout.ms": "120000"},
    {"group.instance.id": "one", "client.rack": "a", "group.id": "theirs"},
    {"max.poll.interval.ms": "6000", "session.timeout.ms": "6000"},
    {"fetch.max.bytes": "500000"},
    {"message.max.bytes": "8388608", "fetch.max.bytes": "1048576"},
    {"queue.buffering.backpressure.threshold": 10, "queuing.strategy": "lifo"},
    {
        "socket.keepalive.enable": True,
        "metadata.max.age.ms": 180_000,
        "connections.max.idle.ms": 180_000,
        "request.timeout.ms": 60_000,
        "session.timeout.ms": 30_000,
        "partitioner": "consistent_random",
        "compression.codec": "none",
        "retries": 2,
    },
]


@pytest.mark.parametrize("shared", SHARED, ids="+".join)
def test_settings_that_a_team_shares_suit_each_kind_of_client(shared):
    config = Config(kafka=shared | {"log_level": 0})
    clients.admin(config)
    clients.producer(config)
    clients.producer(config, message_timeout_ms=10_000)
    clients.producer(config, transactional_id="ours", transaction_timeout_ms=10_000)
    clients.consumer(config, "ours", partition_assignment_strategy="cooperative-sticky").close()
    gated = for_consumer(layered(config.kafka, {"group.id": "theirs"}))
    Consumer(gated).close()
    AdminClient(for_admin(gated))


@pytest.fixture
def given(monkeypatch):
    """What a client would be made with."""
    for kind in ("Producer", "Consumer"):
        monkeypatch.setattr(clients, kind, dict)
    return lambda make, shared, *group, **extra: make(Config(kafka=shared), *group, **extra)


def test_another_name_for_a_setting_does_not_get_past_ours(given):
    shared = {"request.required.acks": 1, "compression.codec": "zstd", "delivery.timeout.ms": 9}
    made = given(clients.producer, shared, message_timeout_ms=0)
    assert (made["acks"], made["compression.type"], made["message.timeout.ms"]) == (
        "all",
        "none",
        0,
    )
    assert made.keys().isdisjoint(shared)


@pytest.mark.parametrize(("named", "used"), [("none", "none"), ("gzip", "gzip"), ("zstd", "lz4")])
def test_a_config_can_keep_lz4_from_a_broker_that_refuses_it(given, named, used):
    made = given(clients.producer, {"compression.codec": named}, compression_type="lz4")
    assert made["compression.type"] == used


def test_what_names_one_client_reaches_none_of_ours(given):
    shared = {"transactional.id": "theirs", "group.instance.id": "theirs", "group.id": "theirs"}
    assert "transactional.id" not in given(clients.producer, shared)
    assert "theirs" not in given(clients.consumer, shared, "ours").values()


@pytest.mark.parametrize(
    ("shared", "session"),
    [
        ({}, 10_000),
        ({"session.timeout.ms": "45000"}, 45_000),
        ({"heartbeat.interval.ms": "15000"}, 45_000),
        ({"max.poll.interval.ms": "7000"}, 7000),
    ],
)
def test_our_short_session_gives_way_to_the_settings_beside_it(given, shared, session):
    assert int(given(clients.consumer, shared, "ours")["session.timeout.ms"]) == session


@pytest.mark.parametrize(
    "shared",
    [
        {"heartbeat.interval.ms": 9000, "session.timeout.ms": 6000},
        {"max.poll.interval.ms": 6000, "session.timeout.ms": 9000},
        {"session.timeout.ms": "long"},
        {"max.request.size": 1_000_000},
    ],
    ids="+".join,
)
def test_what_cannot_work_is_refused_by_name(shared):
    with pytest.raises(InputError, match=next(iter(shared))):
        clients.consumer(Config(kafka=shared), "ours")
