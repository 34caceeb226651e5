"""One real Apache Kafka broker."""

import base64
import signal
import socket
import struct
import subprocess
import time
import uuid
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.stack.provision import CLASSPATH
from tests.stack.servers import HOST, Server, StackError, free_port, java, write_properties

_MARKER_BYTES = 78
_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 4,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 4,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    "log.index.size.max.bytes": 1024 * 1024,
    # After a kill, the controller refuses the broker until its old session has run out.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    # Readers wait behind a killed producer's transaction until the broker next looks for such.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}


class Broker:
    """A broker that keeps its ports and data over a restart. As a context manager it runs.

    `listeners` adds listeners by name and security protocol, such as `{"TLS": "SSL"}`; `addresses`
    then has each one's `host:port`. `bootstrap` is always a plain-text listener.
    """

    heap_mb = 768

    def __init__(
        self, home: Path, properties: dict | None = None, listeners: dict[str, str] | None = None
    ):
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.home = home
        self.addresses = {name: f"{HOST}:{free_port()}" for name in protocols}
        self.bootstrap = self.addresses["PLAINTEXT"]
        self.server = None
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        home.mkdir(parents=True, exist_ok=True)
        own = {
            "listeners": ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "log.dirs": home / "data",
        }
        self.properties = _SINGLE_NODE | own | (properties or {})

    def start(self) -> None:
        """Blocks until it answers."""
        self.launch()
        self.wait()

    def launch(self) -> None:
        file = write_properties(self.home / "server.properties", self.properties)
        if not (self.home / "data" / "meta.properties").exists():
            self._format(file)
        self.server = Server(self.home, java(self.heap_mb, "-cp", CLASSPATH, "kafka.Kafka", file))

    def wait(self) -> None:
        admin = AdminClient(
            {"bootstrap.servers": self.bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 200}
        )
        self.server.wait_ready(lambda: _answers(admin))

    def stop(self) -> None:
        """A clean shutdown."""
        self.server.stop(signal.SIGTERM)

    def kill(self) -> None:
        if self.server:
            self.server.stop(signal.SIGKILL)

    def fade(self) -> None:
        """Draws out the last moment of a shutdown, in which it answers that there is no broker and
        no partition has a leader. Then it is killed."""
        unregister_broker_1 = struct.pack(">hhihbib", 64, 0, 1, -1, 0, 1, 0)
        host, port = self.bootstrap.split(":")
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(len(unregister_broker_1).to_bytes(4) + unregister_broker_1)
            connection.recv(1024)
        time.sleep(3)
        self.kill()

    def lose_markers(self, topics: list[str]) -> None:
        """Restarts without the marker that ends partition 0 of each topic, as when a coordinator
        that is shutting down confirms a transaction's end and then skips its markers."""
        self.kill()
        for topic in topics:
            segment = max((self.home / "data" / f"{topic}-0").glob("*.log"))
            stored = segment.read_bytes()
            assert stored[-_MARKER_BYTES + 22] & 0x20, f"{topic} does not end in a control batch"
            segment.write_bytes(stored[:-_MARKER_BYTES])
        self.start()

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.kill()

    def _format(self, properties: Path) -> None:
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}"]
        command = java(256, "-cp", CLASSPATH, *tool, "-c", properties)
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise StackError(f"could not format {self.home}:\n{done.stderr[-3000:]}")


def _answers(admin):
    try:
        return admin.list_topics(timeout=1).brokers
    except KafkaException:
        return False
