import json
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from confluent_kafka.admin import NewTopic

from gatekeeper.config.sections import Config
from gatekeeper.gate.consumer.consumer import GatedConsumer
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import ensure_topics
from gatekeeper.model.events import Command, Observation
from tests.cdc.records import ID, NOTE, json_row
from tests.stack.handle import unique
from tests.stack.repetitions import repetitions
from tests.stack.servers import free_port, wait_until

pytestmark = pytest.mark.stack

# With this seed, the short run meets every pair of a fault and a change that the long one does.
ROUNDS, FREEZES = repetitions(short=20, long=50), repetitions(short=7, long=12)
QUICK_REBALANCE = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}


def accept(gate, source, table):
    command = Command(kind="accept", table=table, actor="test", reason="test")
    gate.store.send(Observation(source=source, events=(command,)))


class WorkerProcess:
    def __init__(self, settings, folder):
        self._config, self._log = folder / "gatekeeper.yaml", folder / "worker.log"
        self._settings = settings
        self.start()

    def start(self):
        listen = {"http": {"listen": f"127.0.0.1:{free_port()}"}}
        self._config.write_text(json.dumps(self._settings | listen))
        main = [sys.executable, "-c", "from gatekeeper.cli.main import main; main()"]
        with self._log.open("a") as log:
            command = [*main, "serve", "--config", self._config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    @contextmanager
    def suffering(self, fault):
        if fault:
            self.process.send_signal(fault)
        if fault in (signal.SIGTERM, signal.SIGKILL):
            self.process.wait(60)
        yield
        if fault == signal.SIGSTOP:
            self.process.send_signal(signal.SIGCONT)
        elif fault:
            self.start()

    def end(self):
        self.process.kill()
        self.process.wait()


def read_with_restarts(gate, topic, delivered, stop, check):
    """With auto-commit, and a new consumer every so often."""
    chance = random.Random(2)
    settings = {"group.id": unique(), "fetch.wait.max.ms": 20}
    while not stop.is_set():
        with GatedConsumer(
            gate, settings | {"topic.metadata.refresh.interval.ms": 200}
        ) as consumer:
            consumer.subscribe([topic])
            until = time.monotonic() + chance.uniform(0.5, 2)
            while time.monotonic() < until and not stop.is_set():
                for message in consumer.consume(chance.choice([1, 3, 100]), 0.05):
                    if not message.error():
                        row = consumer.row(message)
                        assert gate.verdict(row.table).admits(row.shape.fingerprint, None)
                        delivered.append(check(row.values()["id"]))


@pytest.mark.repeated
def test_no_unadmitted_row_is_delivered_lost_or_doubled_whatever_befalls_the_worker(
    stack, tmp_path
):
    chance = random.Random(1)
    faults = [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, *[signal.SIGSTOP] * FREEZES]
    faults += [None] * (ROUNDS - len(faults))
    chance.shuffle(faults)
    written, delivered, stop = [], [], threading.Event()
    embargo = [None]
    """The first row that the test itself knows cannot have been admitted yet."""

    def check(row_id):
        assert embargo[0] is None or row_id < embargo[0]
        return row_id

    def write_some():
        for _ in range(chance.randint(1, 8)):
            written.append(len(written))
            sql.execute(f"INSERT INTO orders (id) VALUES ({written[-1]})")

    def until(condition, what):
        wait_until(lambda: reading.result() if reading.done() else condition(), what)

    with stack.database("mysql") as database, database.connect() as link, link.cursor() as sql:
        sql.execute("CREATE TABLE orders (id INT PRIMARY KEY, c0 DECIMAL(9,2))")
        with stack.connector(database) as connector, ThreadPoolExecutor(1) as pool:
            settings = stack.settings(topics=connector.topics)
            settings["kafka"] |= QUICK_REBALANCE
            config, table = Config.model_validate(settings), connector.table_id("orders")
            ensure_topics(config)
            with Gate(config) as gate:
                worker = WorkerProcess(settings, tmp_path)
                topic = connector.topic("orders")
                reading = pool.submit(read_with_restarts, gate, topic, delivered, stop, check)
                try:
                    for n, fault in enumerate(faults, 1):
                        breaking = chance.choice(
                            ["", "", "DROP c{}, ", "MODIFY c{} DECIMAL(9,4), "]
                        )
                        write_some()
                        with worker.suffering(fault):
                            embargo[0] = len(written) if fault or breaking else None
                            change = f"{breaking.format(n - 1)}ADD c{n} DECIMAL(9,2)"
                            sql.execute(f"ALTER TABLE orders {change}")
                            write_some()
                            time.sleep(chance.uniform(0.1, 0.3) if fault else 0)
                            embargo[0] = embargo[0] if breaking else None
                        if breaking:
                            until(lambda n=n: is_held_with(gate.verdict(table), f"c{n}"), "a hold")
                            time.sleep(chance.uniform(0, 0.1))
                            embargo[0] = None
                            accept(gate, connector.prefix, table)
                    until(lambda: len(delivered) >= len(written), "every row")
                finally:
                    stop.set()
                    worker.end()
                    reading.result()
    assert delivered == written


def is_held_with(verdict, column):
    return verdict and verdict.paused and verdict.columns[-1].name == column


def test_a_hold_moves_with_its_partition_and_warns_of_retention(stack, tmp_path, caplog):
    config = Config.model_validate(stack.settings())
    topic, admin, producer = unique("rows"), clients.admin(config), clients.producer(config)
    hour = 3_600_000
    admin.create_topics([NewTopic(topic, 1, 1, config={"retention.ms": hour})])[topic].result()
    for pos, fields in enumerate([[ID, NOTE], [ID], [ID]], 1):
        written = int(time.time() * 1000) - hour * 3 // 4
        producer.produce(topic, json_row(fields, pos=pos), timestamp=written)
    assert producer.flush(30) == 0
    # The usual session: a member that lost a short one would be given its first row again.
    settings = config.kafka | {"group.id": unique(), "heartbeat.interval.ms": 200}
    delivered = []

    def poll_until(condition, what, *consumers):
        def polled():
            for consumer in consumers:
                delivered.extend(m.offset() for m in consumer.consume(10, 0.1))
            return condition()

        wait_until(polled, what)

    with Gate(Config(state_dir=tmp_path)) as gate, GatedConsumer(gate, settings) as second:
        with GatedConsumer(gate, settings) as first:
            revoked = []
            first.subscribe([topic], on_revoke=lambda _, partitions: revoked.extend(partitions))
            poll_until(lambda: "retention may delete" in caplog.text, "the warning", first)
            second.subscribe([topic])
            poll_until(lambda: revoked and first.holds() + second.holds(), "a hold", first, second)
        poll_until(second.holds, "the hold to move", second)
        assert (delivered, second.holds()[0].offset) == ([0], 1)
        accept(gate, "shop", "shop.sales.orders")
        poll_until(lambda: len(delivered) >= 3, "the held rows", second)
    assert delivered == [0, 1, 2]
