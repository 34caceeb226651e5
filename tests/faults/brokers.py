"""Three real brokers that replicate every partition, and a controller beside them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ctypes import c_int32
from functools import reduce

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.stack.broker import Broker
from tests.stack.servers import wait_until

_CONTROLLER = 100
_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "auto.create.topics.enable": "false",
    "leader.imbalance.check.interval.seconds": 2,
    # Kafka's defaults. For this long a dead broker still leads, while the other two work on.
    "broker.session.timeout.ms": 9000,
    "broker.heartbeat.interval.ms": 2000,
}


class Brokers(ExitStack):
    """The controller is a process of its own, since a voter must never lose its disk."""

    def __init__(self, home):
        super().__init__()
        self._controller = controller = _node(home, _CONTROLLER, "controller", "CONTROLLER")
        self.nodes = {number: _node(home, number, "broker", "PLAINTEXT") for number in (1, 2, 3)}
        voters = f"{_CONTROLLER}@{controller.addresses['CONTROLLER']}"
        for node in (controller, *self.nodes.values()):
            node.cluster_id = controller.cluster_id
            node.properties["controller.quorum.voters"] = voters
        self.bootstrap = ",".join(node.bootstrap for node in self.nodes.values())

    def start(self):
        everyone = [self._controller, *self.nodes.values()]
        for node in everyone:
            self.callback(node.kill)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.launch, everyone))
        for node in self.nodes.values():
            node.wait()
        self._admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        self.wait_in_sync()

    def wipe(self, number):
        """Of one that is not running. It comes back empty, under the same id."""
        shutil.rmtree(self.nodes[number].home / "data")

    def revive(self, *numbers):
        for number in numbers:
            self.nodes[number].launch()
        for number in numbers:
            self.nodes[number].wait()

    def coordinator(self, group):
        """By Kafka's own rule. An admin call to a coordinator can abort librdkafka's process."""
        java_hash = c_int32(reduce(lambda code, char: 31 * code + ord(char), group, 0)).value
        topic = "__consumer_offsets"
        partitions = self._admin.list_topics(topic, timeout=60).topics[topic].partitions
        return partitions[abs(java_hash) % len(partitions)].leader

    def wait_in_sync(self):
        """Only then may another replica be lost without Kafka itself losing records."""
        self._wait_for(lambda partition: len(partition.isrs) == 3, "every replica to be in sync")

    def wait_replaced(self, number):
        self._wait_for(lambda partition: partition.leader not in (number, -1), "other leaders")

    def wait_restored(self):
        """The controller gives each partition back to its first replica, once that is in sync."""
        self._wait_for(lambda partition: partition.leader == partition.replicas[0], "the leaders")

    def _wait_for(self, holds, what):
        def met():
            found = self._partitions()
            return found is not None and all(map(holds, found))

        wait_until(met, what, timeout=300)

    def _partitions(self):
        with suppress(KafkaException):
            topics = self._admin.list_topics(timeout=2).topics.values()
            return [partition for topic in topics for partition in topic.partitions.values()]


def _node(home, number, role, listener):
    node = Broker(home / f"{role}-{number}", _REPLICATED)
    node.heap_mb = 320
    node.properties |= {
        "node.id": number,
        "process.roles": role,
        "listeners": f"{listener}://{node.addresses[listener]}",
    }
    return node
