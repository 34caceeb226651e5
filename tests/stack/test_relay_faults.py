"""Whatever befalls the relays or the broker, each admitted record is copied once and in order."""

import signal
from contextlib import ExitStack

import pytest

from gatekeeper import Gate
from tests.faults.relaying import Cluster, Table
from tests.faults.relays import FAULTS, PARTITIONS, ROWS_BEFORE, run
from tests.harness import running_worker
from tests.processes import Relaying
from tests.stack.broker import Broker
from tests.stack.repetitions import repetitions
from tests.stack.servers import wait_until

pytestmark = [pytest.mark.stack, pytest.mark.repeated, pytest.mark.timeout(1200)]


def test_the_output_has_the_digest_of_the_admitted_input(stack, tmp_path):
    # A session shorter than a transaction's timeout: only the group's generation stops a zombie.
    faults, pace = FAULTS * repetitions(short=1, long=8), 1 / repetitions(short=8, long=33)
    report = run(stack, tmp_path, faults, session_ms=3000, pace=pace)
    assert (report.lost, report.doubled, report.unequal) == (0, 0, []), report
    assert report.records > 3 * PARTITIONS * ROWS_BEFORE


def test_a_relay_outlives_its_broker(stack, tmp_path):
    with Broker(tmp_path / "kafka") as broker, ExitStack() as resources:
        kafka = {"bootstrap.servers": broker.bootstrap, "reconnect.backoff.max.ms": 1000}
        cluster = Cluster(stack.settings(kafka=kafka, worker={"partitions": 1}))
        table = Table(cluster, "orders")
        rows = len(table.write())
        relay = Relaying(tmp_path, cluster.relay(), "lake")
        resources.callback(relay.end)
        with running_worker(cluster.config):
            table.copied(rows)
        wait_until(relay.ready, "the relay")
        with Gate(cluster.config) as gate:
            for end in (broker.fade, broker.kill, broker.stop)[: repetitions(short=1, long=3)]:
                rows += len(table.write(500))
                if end != broker.kill:  # A shutdown may skip the markers of a commit under way.
                    table.copied(rows)
                end()
                wait_until(lambda: not relay.ready(), "the relay to notice")
                broker.start()
                rows += len(table.write(500))
                assert table.copied(rows) == table.source()
                wait_until(relay.ready, "the relay to be ready again")
                wait_until(lambda: gate.staleness < 1, "a gate to have its broker back")
            table.write(500)
            broker.kill()
            assert relay.end(signal.SIGTERM) == 0
