"""Two relays under faults and constant writes: `python -m tests.faults.relays`."""

import argparse
import hashlib
import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from gatekeeper.config.sections import Config
from tests.faults.relaying import Cluster, Table, priced
from tests.harness import running_worker
from tests.processes import Relaying
from tests.stack.lifecycle import running
from tests.stack.servers import wait_until

FAULTS = "kill", "freeze", "rebalance"
PARTITIONS = 4
ROWS_BEFORE = 2
"""Of each partition, before two of the tables change."""


@dataclass
class Report:
    faults: Counter
    records: int
    lost: int
    doubled: int
    unequal: list[str]
    """The partitions whose digest is not that of their admitted input."""
    stalls: dict[str, list[float]]
    """By fault: the longest that a plain reader of one partition got nothing, in seconds."""


class Run:
    def __init__(self, cluster, home, settings, resources, seed, module, pace):
        self._cluster, self._home, self._settings, self._pace = cluster, home, settings, pace
        self._resources, self._random, self._module = resources, random.Random(seed), module
        self.plain, self.translated, self.held = (
            Table(cluster, name, PARTITIONS) for name in ("plain", "translated", "held")
        )
        self._flowing = [(t, n) for t in (self.plain, self.translated) for n in range(PARTITIONS)]
        self._sent, self._read, self._read_at = {}, defaultdict(int), {}
        self._stall, self._done = 0.0, threading.Event()

    def play(self, faults):
        for table in (self.plain, self.translated, self.held):
            for number in range(PARTITIONS):
                table.write(ROWS_BEFORE, number)
        self._copies = self._start(2)
        for table in (self.plain, self.translated, self.held):
            for number in range(PARTITIONS):
                table.copied(ROWS_BEFORE, number)
        stalls = defaultdict(list)
        with ThreadPoolExecutor() as pool:
            stop_writing = threading.Event()
            reading = pool.submit(self._follow)
            try:
                writing = pool.submit(self._write, stop_writing)
                wait_until(lambda: len(self._sent) == len(self._flowing), "the first writes")
                self._settle()
                for fault in faults:
                    self._stall = 0.0
                    time.sleep(self._random.random())
                    getattr(self, f"_{fault}")(self._random.randrange(2))
                    self._settle()
                    stalls[fault].append(round(self._stall, 1))
                stop_writing.set()
                writing.result()
                self._catch_up()
            finally:
                stop_writing.set()
                self._done.set()
            reading.result()
        for copy in self._copies:
            assert copy.end(signal.SIGTERM) == 0
        return self._compare(Counter(faults), dict(stalls))

    def _kill(self, which):
        self._copies[which].end()
        (self._copies[which],) = self._start()

    def _freeze(self, which):
        """Until the other has its partitions. It wakes with rows that are copied by then."""
        frozen, other = self._copies[which], self._copies[1 - which]
        frozen.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: _share(other) == 3 * PARTITIONS, "the other copy to take over")
        frozen.process.send_signal(signal.SIGCONT)

    def _rebalance(self, which):
        leaving, (self._copies[which],) = self._copies[which], self._start()
        assert leaving.end(signal.SIGTERM) == 0

    def _start(self, count=1):
        arguments = self._home, self._settings, "lake"
        copies = [Relaying(*arguments, module=self._module) for _ in range(count)]
        for copy in copies:
            self._resources.callback(copy.end)
        return list(map(self._resources.enter_context, copies))

    def _settle(self):
        half = 3 * PARTITIONS // 2
        wait_until(lambda: all(_share(copy) == half for copy in self._copies), "even shares")
        self._catch_up()

    def _catch_up(self):
        goals = dict(self._sent)
        wait_until(lambda: all(self._read[p] >= goals[p] for p in goals), "the reader to catch up")

    def _write(self, stop):
        while not stop.wait(self._pace):
            for number in range(PARTITIONS):
                self._sent[self.plain.output, number] = self.plain.send(number)
                self._sent[self.translated.output, number] = self.translated.send(number, scale=4)
                self.held.send(number, scale=None)
            self.plain.send(self._random.randrange(PARTITIONS), value=None)
            self._cluster.producer.poll(0)
        assert self._cluster.producer.flush(60) == 0
        for number in range(PARTITIONS):  # So that no tombstone is last.
            (self._sent[self.plain.output, number],) = self.plain.write(1, number)

    def _follow(self):
        with closing(self._cluster.consumer(**{"fetch.wait.max.ms": 100})) as consumer:
            consumer.assign(
                [TopicPartition(t.output, n, OFFSET_BEGINNING) for t, n in self._flowing]
            )
            while not self._done.is_set():
                for message in consumer.consume(1000, 0.1):
                    if not message.error():
                        place, now = (message.topic(), message.partition()), time.monotonic()
                        self._stall = max(self._stall, now - self._read_at.get(place, now))
                        self._read_at[place] = now
                        self._read[place] = max(self._read[place], int(message.key()))

    def _compare(self, faults, stalls):
        report = Report(faults, 0, 0, 0, [], stalls)
        for table in (self.plain, self.translated, self.held):
            for number in range(PARTITIONS):
                admitted, copy = self._admitted(table, number), table.copy(number)
                due, found = (Counter(record.key for record in each) for each in (admitted, copy))
                report.records += len(admitted)
                report.lost += (due - found).total()
                report.doubled += (found - due).total()
                if _digest(admitted) != _digest([_unmarked(record) for record in copy]):
                    report.unequal.append(f"{table.name}[{number}]")
        return report

    def _admitted(self, table, number):
        """A translated row is the very one that its source would have sent without the change."""
        source = table.source(number)
        if table is self.translated:
            return [record._replace(value=priced(table.name, int(record.key))) for record in source]
        return source[:ROWS_BEFORE] if table is self.held else source


def run(stack, home, faults, *, seed=1, session_ms=None, module="gatekeeper", pace=0.03):
    """`pace` is the seconds between the rows of a partition."""
    cluster = Cluster(stack.settings(worker={"partitions": 1}))
    settings = cluster.relay(translate=True)
    with running_worker(Config.model_validate(settings)), ExitStack() as resources:
        if session_ms:
            settings |= {"kafka": settings["kafka"] | {"session.timeout.ms": session_ms}}
        return Run(cluster, home, settings, resources, seed, module, pace).play(faults)


def _share(copy):
    """How many partitions it has, by its log."""
    assert copy.process.poll() is None, copy.log.read_text()[-3000:]
    lines = [line for line in copy.log.read_text().splitlines() if '"assigned"' in line]
    return json.loads(lines[-1])["partitions"] if lines else 0


def _unmarked(record):
    return record._replace(headers=[h for h in record.headers if h[0] != "gatekeeper.translated"])


def _digest(records):
    return hashlib.sha256(repr(records).encode()).hexdigest()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.relays", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=8, help="how often each fault is injected")
    parser.add_argument(
        "--unfenced", action="store_true", help="turn fencing off, and expect doubles"
    )
    arguments = parser.parse_args()
    faults = list(FAULTS * arguments.rounds)
    random.Random(arguments.seed).shuffle(faults)
    home = Path(tempfile.mkdtemp(prefix="gatekeeper-faults-"))
    print(f"logs are in {home}")
    module = "tests.faults.unfenced" if arguments.unfenced else "gatekeeper"
    with running() as stack:
        print(report := run(stack, home, faults, seed=arguments.seed, module=module))
    sys.exit(not report.doubled if arguments.unfenced else bool(report.unequal))


if __name__ == "__main__":
    main()
