"""Workers, relays and gated consumers on three brokers, which fail in turn."""

import argparse
import logging
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from random import Random

from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition

from gatekeeper import Gate, GatedConsumer
from gatekeeper.kafka import clients
from gatekeeper.kafka.tail import Tail
from tests.faults.brokers import Brokers
from tests.faults.checker import by_table, check
from tests.faults.deliveries import Deliveries
from tests.faults.rows import PARTITIONS, SOURCE, Shop, Table
from tests.faults.trial import Trial, quick_client
from tests.processes import Relaying
from tests.stack.lifecycle import running
from tests.stack.servers import StackError

FAULTS = "kill_broker", "wipe_broker", "stop_broker", "freeze_broker", "kill_two_brokers"
CHANGES_A_FAULT = 60
STEP = 0.1
"""Seconds between the rows of a partition."""

RELAY, GROUP = "lake", "billing"


class Replicated(Trial):
    spread = 20

    def __init__(self, stack, brokers, home, seed):
        tables = [Table(f"orders{n}") for n in range(3)]
        self._row_topics = [table.id for table in tables]
        settings = stack.settings(
            kafka=quick_client(brokers.bootstrap, session=6),
            topics=[SOURCE, *self._row_topics],
            relays={RELAY: {"topics": self._row_topics}},
            worker={"partitions": 3},
        )
        super().__init__(settings, home, seed=seed, tables=20, sources=4)
        self.brokers, self.shop = brokers, Shop(tables, self, Random(self.random.random()))
        self.relayed, self.consumed = (Deliveries(self.shop.admitted) for _ in range(2))
        self._relays, self._threads = [], []
        self._closing_time, self._over, self._restart = (threading.Event() for _ in range(3))

    def play(self, faults):
        """Gives the findings by name, each of which says whether it is `clean`."""
        self.create_topics({SOURCE: 1} | dict.fromkeys(self._row_topics, PARTITIONS))
        self.begin(workers=2)
        self.shop.open()
        self._start_relay()
        self._start_relay()
        pool = self.enter_context(ThreadPoolExecutor(4))
        self.callback(self._over.set)
        self.callback(self._closing_time.set)
        jobs = self._trade, self._read_copies, self._consume, self._consume
        self._threads = trading, *_ = list(map(pool.submit, jobs))
        self._flow()
        for fault in faults:
            began = time.monotonic()
            self.endure(fault, CHANGES_A_FAULT)
            print(f"  {fault}: {time.monotonic() - began:.0f} s", flush=True)
        self._closing_time.set()
        trading.result()
        self.shop.close()
        self.settle()
        with suppress(StackError):  # The tallies tell what never came.
            self._flow()
        verdicts = check(self.config, self.inputs, self.workload.sources, self.home)
        history = by_table(self.config, self.topics.history, [SOURCE])
        verdicts.misjudged = len(self.shop.misjudged(history))
        self._over.set()
        for thread in self._threads:
            thread.result()
        self.done["break"] = sum(table.breaks for table in self.shop.tables)
        due, stored = self.shop.due(), self._stored_rows()
        return {
            "verdicts": verdicts,
            "relays": self.relayed.tally(due, stored),
            "consumers": self.consumed.tally(due, stored),
        }

    def kill_broker(self):
        number = self.brokers.coordinator(f"{self.config.namespace}.relay.{RELAY}")
        self.brokers.nodes[number].kill()
        self._do_without(number)
        self._recover(number)

    def wipe_broker(self):
        number = self.brokers.coordinator(GROUP)
        self.brokers.nodes[number].kill()
        self.brokers.wipe(number)
        self._do_without(number)
        self._recover(number)

    def stop_broker(self):
        number = self.random.choice(list(self.brokers.nodes))
        self.brokers.nodes[number].stop()
        self._do_without(number)
        self._recover(number)

    def freeze_broker(self):
        """It wakes as the leader and coordinator that it no longer is."""
        number = self.random.choice(list(self.brokers.nodes))
        frozen = self.brokers.nodes[number].server.process
        frozen.send_signal(signal.SIGSTOP)
        self.brokers.wait_replaced(number)
        frozen.send_signal(signal.SIGCONT)
        self._recover()

    def kill_two_brokers(self):
        """The third has too few replicas to take a write."""
        numbers = self.random.sample(list(self.brokers.nodes), 2)
        for number in numbers:
            self.brokers.nodes[number].kill()
        self._recover(*numbers)

    def require_alive(self):
        super().require_alive()
        for relay in self._relays:
            assert relay.process.poll() is None, relay.log.read_text()[-3000:]
        for thread in self._threads:
            if thread.done():
                thread.result()

    def _do_without(self, number):
        """One of ours fails too, and everything must go on before the broker is back."""
        self.random.choice([self.kill, self._kill_relay, self._restart.set])()
        self.brokers.wait_replaced(number)
        self._flow()

    def _recover(self, *numbers):
        self.brokers.revive(*numbers)
        self.brokers.wait_in_sync()
        self.brokers.wait_restored()
        self._flow()

    def _flow(self):
        self.catch_up()
        due = self.shop.due()
        self.until(lambda: self.relayed.have(due), "the relays to catch up")
        self.until(lambda: self.consumed.have(due), "the gated consumers to catch up")

    def _start_relay(self):
        self._relays.append(relay := Relaying(self.home, self.settings, RELAY))
        self.callback(relay.end)

    def _kill_relay(self):
        self._relays.pop(self.random.randrange(len(self._relays))).end()
        self._start_relay()

    def _trade(self):
        while not self._closing_time.wait(STEP):
            self.shop.step()

    def _stored_rows(self):
        places = product(self._row_topics, range(PARTITIONS), [OFFSET_BEGINNING])
        with closing(Tail(self.config)) as tail:
            return [int(row.key()) for row in tail.read([TopicPartition(*at) for at in places])]

    def _read_copies(self):
        sources = {f"gated.{topic}": topic for topic in self._row_topics}
        with closing(clients.consumer(self.config, "plain")) as reader:
            while not (self._over.wait(0.5) or sources.keys() <= _topics(reader)):
                pass
            places = ((copy, n) for copy in sources for n in range(PARTITIONS))
            reader.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
            while not self._over.is_set():
                for message in reader.consume(1000, 0.05):
                    if not message.error():
                        place = sources[message.topic()], message.partition()
                        self.relayed.add(place, int(message.key()))

    def _consume(self):
        with Gate(self.config) as gate:
            while not self._over.is_set():
                self._consume_until_restarted(gate)

    def _consume_until_restarted(self, gate):
        """As docs/kafka-consumers.md has it."""
        settings = {"group.id": GROUP, "enable.auto.offset.store": False, "log_level": 0}
        assignments = []
        with GatedConsumer(gate, settings | {"auto.commit.interval.ms": 500}) as consumer:
            consumer.subscribe(self._row_topics, lambda *_: assignments.append(object()))
            while not (self._over.is_set() or self._restart.is_set()):
                for message in consumer.consume(1000, 0.1):
                    if not message.error():
                        place = message.topic(), message.partition()
                        self.consumed.add(place, int(message.key()), assignments[-1])
                        consumer.store_offsets(message)
            self._restart.clear()


def _topics(client):
    with suppress(KafkaException):
        return client.list_topics(timeout=5).topics.keys()
    return set()


def run(stack, home, seed, faults):
    with Brokers(home) as brokers:
        brokers.start()
        with Replicated(stack, brokers, home, seed) as trial:
            return trial.play(faults), trial.done


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.replicated", description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many to run")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--faults", type=int, default=len(FAULTS), help="how many in each seed")
    arguments, failed = parser.parse_args(), []
    home = Path(tempfile.mkdtemp(prefix="gatekeeper-faults-"))
    print(f"logs are in {home}")
    logging.basicConfig(filename=home / "readers.log", format="%(asctime)s %(name)s %(message)s")
    with running() as stack:
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            print(f"seed {seed}", flush=True)
            order = Random(seed).sample(FAULTS, len(FAULTS))
            faults = [order[n % len(order)] for n in range(arguments.faults)]
            findings, done = run(stack, home / f"seed-{seed}", seed, faults)
            for name, found in {"done": dict(done), **findings}.items():
                print(f"  {name}: {found}", flush=True)
            if not all(found.clean for found in findings.values()):
                failed.append(seed)
    sys.exit(f"these seeds failed: {failed}" if failed else 0)


if __name__ == "__main__":
    main()
