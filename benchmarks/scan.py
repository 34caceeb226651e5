"""The scanner beside a bare `Consumer.consume()` loop with the same client settings.

The scanner runs with the garbage collector as `serve` sets it. The loop runs both ways.
"""

import gc
import logging
import sys
import time
from contextlib import contextmanager
from statistics import median

from benchmarks.report import row
from benchmarks.traffic import avro_rows, bare_rate, filled_topic, json_rows, steady_rate
from gatekeeper.cli.logs import configure_logs
from gatekeeper.cli.main import GC_THRESHOLD
from gatekeeper.config.sections import Config
from gatekeeper.registry.connect import open_registry
from gatekeeper.worker import metrics
from gatekeeper.worker.scanner.scanner import Scanner
from gatekeeper.worker.worker import Worker
from tests.stack.lifecycle import running

SIZES = {"--quick": (4, 1), "--small": (10, 1)}
"""What the number of rows is divided by, and the rounds. `--small` only shows that it runs."""

TARGET = "at least 0.85"


@contextmanager
def collecting_as_serve_does():
    before = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def scanned():
    return next(iter(metrics.RECORDS.collect())).samples[0].value


def scanning_rate(config, registry, count):
    before = scanned()

    def advance():
        time.sleep(0.02)
        return scanned() - before

    with Worker([Scanner(config, registry)]):
        return steady_rate(advance, count)


def main():
    configure_logs(logging.ERROR)
    scale, rounds = next((SIZES[flag] for flag in SIZES if flag in sys.argv), (1, 5))
    with running() as stack:
        config = Config.model_validate(stack.settings())
        with open_registry(config) as registry:
            for work, rows, count in (
                ("Scanning Avro rows", avro_rows(registry), 4_000_000 // scale),
                ("Scanning JSON rows with schemas", json_rows(), 600_000 // scale),
            ):
                with filled_topic(config, rows, count) as topic:
                    ours, bare, tuned = [], [], []
                    for _ in range(rounds):
                        watching = Config.model_validate(stack.settings(topics=[topic]))
                        bare.append(bare_rate(config, topic, count))
                        with collecting_as_serve_does():
                            ours.append(scanning_rate(watching, registry, count))
                            tuned.append(bare_rate(config, topic, count))
                row(work, median(ours), median(bare), "records/s", TARGET)
                alike = f"{work}, beside a loop that collects garbage as seldom"
                row(alike, median(ours), median(tuned), "records/s", "none")


if __name__ == "__main__":
    main()
