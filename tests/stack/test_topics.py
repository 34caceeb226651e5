"""The worker's topics on a real broker."""

import pytest
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic

from gatekeeper import Gate, InputError, Unavailable
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics, ensure_topics
from gatekeeper.operations.validation import check_connections
from gatekeeper.worker.decider.journal import Journal
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack


@pytest.fixture
def config(stack):
    return Config.model_validate(stack.settings(worker={"partitions": 2}))


def administer(config, call, requests):
    admin = clients.admin(config)
    return [answer.result() for answer in getattr(admin, call)(requests).values()]


def resized(config, sizes):
    def done():
        topics = clients.require_broker(config).topics
        return all(
            name in topics and len(topics[name].partitions) == n for name, n in sizes.items()
        )

    wait_until(done, "the broker's metadata")


def test_a_config_can_be_validated_before_any_worker_has_run(config):
    kafka, *others = check_connections(config)
    assert {check.status for check in (kafka, *others)} == {0}
    assert "no worker has run yet" in kafka.note
    assert Topics(config).internal.isdisjoint(clients.require_broker(config).topics)


def test_topics_are_made_once_with_the_right_settings(config):
    topics = Topics(config)
    with pytest.raises(Unavailable, match="gatekeeper serve creates it"):
        Gate(config)
    assert ensure_topics(config) == ensure_topics(config.but(worker={"partitions": 5})) == 2
    resources = [ConfigResource("topic", name) for name in (topics.verdicts, topics.state)]
    described = administer(config, "describe_configs", resources)
    assert [found["cleanup.policy"].value for found in described] == ["compact"] * 2


@pytest.mark.parametrize(
    ("topic", "policy", "message"),
    [
        ("verdicts", "delete", "verdicts has cleanup.policy=delete, .* set cleanup.policy=compact"),
        ("state", "compact,delete", "state has cleanup.policy=compact,delete"),
        ("observations", "compact", "observations has cleanup.policy=compact, .* compacted away"),
    ],
)
def test_a_topic_that_would_lose_state_is_refused(config, topic, policy, message):
    name = getattr(Topics(config), topic)
    administer(config, "create_topics", [NewTopic(name, 2, config={"cleanup.policy": policy})])
    resized(config, {name: 2})
    with pytest.raises(InputError, match=message):
        ensure_topics(config)


def test_partitions_added_later_are_refused(config):
    topics = Topics(config)
    ensure_topics(config)
    with Journal(config, 0, 2) as journal:
        journal.commit([], journal.progress.but(rulebook="any"))
    administer(config, "create_partitions", [NewPartitions(topics.observations, 3)])
    resized(config, {topics.observations: 3})
    with pytest.raises(InputError, match=r"observations has 3 partitions and .*state 2"):
        ensure_topics(config)
    with pytest.raises(InputError, match="written with 2 partitions"), Journal(config, 0, 3):
        pass


def test_a_setting_that_the_broker_refuses_is_named_with_the_way_out(config):
    refused = config.but(worker={"topic_settings": {"state": {"no.such.setting": 1}}})
    with pytest.raises(InputError, match=r"state was not created .*no.such.*topic_settings"):
        ensure_topics(refused)


def test_a_topic_that_is_made_with_too_little_is_warned_of_or_refused(config):
    """The broker's defaults stand for a platform that takes no settings."""
    warnings, topics = [], Topics(config)
    ensure_topics(config.but(worker={"topic_settings": {"history": None}}), warnings.append)
    assert [line.partition("=")[0] for line in warnings] == [f"{topics.history} has retention.ms"]
    bare = config.but(namespace=f"{config.namespace}-2", worker={"topic_settings": {"*": None}})
    with pytest.raises(InputError, match=r"state has cleanup.policy=delete"):
        ensure_topics(bare)
