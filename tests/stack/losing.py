"""Loses, copies and restores the worker's topics on the real broker."""

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import NewTopic

from gatekeeper.kafka import clients
from gatekeeper.kafka.identity import TopicIds
from gatekeeper.kafka.tail import Tail
from gatekeeper.kafka.topics import layout
from tests.stack.servers import wait_until


def names(config, roles):
    return [f"{config.namespace}.{role}" for role in roles]


def delete(config, *roles):
    topics, ids, admin = names(config, roles), TopicIds(config), clients.admin(config)
    before = ids.of(topics)
    for answer in admin.delete_topics(topics).values():
        answer.result()
    wait_until(lambda: not before.items() & ids.of(topics).items(), "the topics to go")


def make(config, *roles):
    """Empty, as someone else would: by hand, or an operator of Kubernetes."""
    topics, admin = names(config, roles), clients.admin(config)
    new = [
        NewTopic(s.name, s.partitions, config=s.needs) for s in layout(config) if s.name in topics
    ]
    for answer in admin.create_topics(new).values():
        answer.result()
    ids = TopicIds(config)
    wait_until(lambda: len(ids.of(topics)) == len(topics), "the new topics")


def back_up(config, *roles):
    """The committed records alone, so that each gets another offset when it is restored."""
    cluster = clients.require_broker(config)
    starts = [
        TopicPartition(topic, number, OFFSET_BEGINNING)
        for topic in names(config, roles)
        for number in cluster.topics[topic].partitions
    ]
    with Tail(config) as tail:
        return list(tail.read(starts))


def restore(config, backup):
    producer = clients.producer(config)
    for m in backup:
        topic = names(config, [m.topic().rpartition(".")[2]])[0]
        producer.produce(topic, m.value(), m.key(), m.partition(), timestamp=m.timestamp()[1])
    assert producer.flush(60) == 0
