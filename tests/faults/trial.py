"""Workers that are fed seeded changes and commands, and what can befall them."""

import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from random import Random

from confluent_kafka.admin import NewTopic

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics, ensure_topics
from gatekeeper.model.events import Command, Observation
from gatekeeper.verdicts.connect import open_verdicts
from tests.faults.checker import OUTAGE
from tests.faults.workload import PIPELINE, Workload
from tests.processes import Serving
from tests.stack.servers import wait_until

PATIENCE = 300
"""Seconds. Only a run that has failed waits this long."""

GARBAGE = (b"\x00\x01", b"{not json", b"\xff" * 100, b"[1, 2]")


def quick_client(bootstrap, session):
    """A `kafka` section under which a silent member is replaced after this many seconds."""
    return {
        "bootstrap.servers": bootstrap,
        "session.timeout.ms": session * 1000,
        "heartbeat.interval.ms": 500,
        "reconnect.backoff.max.ms": 1000,
    }


class Trial(ExitStack):
    """A fault is a method. It lasts until it has had its effect, however slow the machine is."""

    spread = 8
    """Seconds over which a fault's changes are sent, unless it is over sooner."""

    def __init__(self, settings, home, *, seed, tables, sources, module="gatekeeper"):
        super().__init__()
        self.home, self.random, self.module = home, Random(seed), module
        self.workload = Workload(Random(self.random.random()), tables, sources)
        self._luck = Random(self.random.random())
        self._ddl_topics = [source for source in self.workload.sources if source != PIPELINE]
        self.settings = settings | {"topics": [*self._ddl_topics, *settings.get("topics", ())]}
        self.config = Config.model_validate(self.settings)
        self.topics = Topics(self.config)
        self.producer, self.admin = clients.producer(self.config), clients.admin(self.config)
        self.workers, self.inputs, self.done = [], [], Counter()
        self._changes, self._probes, self._sending = [], count(), threading.Lock()

    def begin(self, workers):
        self.create_topics(dict.fromkeys(self._ddl_topics, 1))
        ensure_topics(self.config)
        self.store = self.enter_context(closing(open_verdicts(self.config)))
        self.callback(self.kill_workers)
        self.start(workers)

    def create_topics(self, widths):
        for made in self.admin.create_topics([NewTopic(*each) for each in widths.items()]).values():
            made.result()

    def endure(self, fault, changes):
        """Changes flow while the fault lasts, and the rest of them after it."""
        over = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(self._feed, changes, over)
            try:
                over.wait(0.5)
                getattr(self, fault)()
            finally:
                over.set()
            feeding.result()
        self.done[fault] += 1

    def probe(self, source):
        """Makes a table, and gives its id. Its verdict shows that all before it is decided."""
        table = f"probe{next(self._probes)}"
        with self._sending:
            self._send(*self.workload.create(source, table))
        return f"{source}.app.{table}"

    def catch_up(self):
        probes = list(map(self.probe, self.workload.sources))
        self.until(lambda: all(map(self.store.verdict, probes)), "every change to be decided")

    def settle(self):
        assert self.producer.flush(PATIENCE) == 0
        self.catch_up()
        self.until(lambda: not any(map(self.in_outage, self.store.tables())), "outages to clear")

    def in_outage(self, table):
        verdict = self.store.verdict(table)
        return verdict and any(finding.rule == OUTAGE for finding in verdict.findings)

    def until(self, condition, what):
        def met():
            self.require_alive()
            return condition()

        return wait_until(met, f"{what}; see {self.home}", PATIENCE)

    def require_alive(self):
        for worker in self.workers:
            assert worker.process.poll() is None, worker.log.read_text()[-3000:]

    def start(self, count=1):
        new = [Serving(self.home, self.settings, module=self.module) for _ in range(count)]
        self.workers += new
        for worker in new:
            self.until(worker.ready, f"the worker in {worker.home.name}")

    def kill_workers(self):
        while self.workers:
            self.workers.pop().end()

    def kill(self):
        self._victim().end(signal.SIGKILL)
        self.start()

    def terminate(self):
        self._dismiss()
        self.start()

    def scale(self):
        self.start()
        self._dismiss()

    def freeze(self):
        """It wakes with changes that the others have decided by then."""
        frozen = self.random.choice(self.workers).process
        frozen.send_signal(signal.SIGSTOP)
        self.catch_up()
        frozen.send_signal(signal.SIGCONT)

    def _victim(self):
        return self.workers.pop(self.random.randrange(len(self.workers)))

    def _dismiss(self):
        victim = self._victim()
        assert victim.end(signal.SIGTERM) == 0, victim.log.read_text()[-3000:]

    def _feed(self, changes, over):
        for _ in range(changes):
            over.wait(self.spread / changes)
            with self._sending:
                self._changes.append(self.workload.change())
                self._send(*self._changes[-1])
                self.done["change"] += 1
                self._meddle()

    def _meddle(self):
        luck = self._luck.random()
        if luck < 0.15:
            source, table = self.workload.known_table()
            kind = self._luck.choice(["accept"] * 4 + ["pause", "resume", "resume"])
            command = Command(kind=kind, table=table, actor="ops", reason="a drill")
            sent = Observation(source=source, events=(command,)).model_dump_json()
            self.producer.produce(self.topics.observations, sent, source)
            self.done["command"] += 1
        elif luck < 0.17:
            for source, record in self._changes[-self._luck.randint(1, 20) :]:
                self._send(source, record)
                self.done["redelivered"] += 1
        elif luck < 0.18:
            topic = self._luck.choice([*self._ddl_topics, self.topics.ddl])
            self.producer.produce(topic, self._luck.choice(GARBAGE))
            self.producer.produce(self.topics.observations, b"{}", "garbage")
            self.done["garbage"] += 2

    def _send(self, source, record):
        self.producer.produce(self.topics.ddl if source == PIPELINE else source, record, source)
        self.inputs.append(record)
