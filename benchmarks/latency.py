"""From a breaking DDL's being produced to its pause's being read, beside two bare Kafka hops."""

import multiprocessing
import statistics
import sys
import threading
import time

from benchmarks.report import row
from benchmarks.rig import RESCALED, rig, stopwatch
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics

SIZES = {"--quick": 50, "--small": 10}
SAMPLES = next((SIZES[flag] for flag in SIZES if flag in sys.argv), 500)
BURST = 4 * SAMPLES


def hop(config, source, sink, transactional):
    consumer = clients.consumer(config, sink)
    consumer.subscribe([source])
    extra = {"transactional_id": sink, "retry_backoff_ms": 10} if transactional else {}
    producer = clients.producer(config, **extra)
    if transactional:
        producer.init_transactions()
    while True:
        if (message := consumer.poll(1)) is None or message.error():
            continue
        if transactional:
            producer.begin_transaction()
        producer.produce(sink, message.value())
        (producer.commit_transaction if transactional else producer.flush)()


def hops(config, first, second, third):
    threading.Thread(target=hop, args=(config, first, second, False), daemon=True).start()
    hop(config, second, third, True)


def percentile(times, n):
    return 1000 * statistics.quantiles(times, n=100)[n - 1]


def main():
    with rig(sources=12) as bench:
        bare = [f"{bench.config.namespace}_hop{n}" for n in range(3)]
        bench.create_topics(*bare)
        peer = multiprocessing.get_context("spawn").Process(
            target=hops, args=(bench.config, *bare), daemon=True
        )
        peer.start()
        end, quiet = bench.reader(bare[2]), bench.sources[0]
        bench.worker()
        tables = [f"t{n}" for n in range(SAMPLES + 40)]
        bench.judged(bench.send(quiet, tables))

        def pause(times):
            time.sleep(0.03)
            with stopwatch(times):
                bench.judged(bench.send(quiet, [tables.pop()], RESCALED), "pause")

        ours, theirs = [], []
        for _ in range(SAMPLES + 20):
            pause(ours)
            time.sleep(0.03)
            with stopwatch(theirs):
                bench.producer.produce(bare[0], bench.record(quiet, "t", RESCALED))
                bench.producer.flush()
                while (message := end.poll(1)) is None or message.error():
                    pass
        ours, theirs = ours[20:], theirs[20:]  # Connections and caches are cold in these.
        for n, target in (50, "at most 1.75"), (99, "at most 2"):
            row(f"DDL to pause, p{n}", percentile(ours, n), percentile(theirs, n), "ms", target)
        late, early = (
            percentile(part, 50) for part in (ours[-SAMPLES // 5 :], ours[: SAMPLES // 5])
        )
        row("DDL to pause with most tables held, beside few", late, early, "ms", "about 1")

        during, burst = [], []
        with stopwatch(burst):
            noisy = bench.send(other_partition(bench, quiet), [f"b{n}" for n in range(BURST)])
            for _ in range(10):
                pause(during)
            bench.judged({max(noisy, key=lambda table: int(table.rpartition("b")[2]))})
        work = f"Slowest pause during another source's burst of {BURST:,}, beside the burst"
        row(work, max(during), burst[0], "s", "far below 1")


def other_partition(bench, quiet):
    """A source that does not share the quiet one's partition, and so its order."""
    partitions = {}
    for source in bench.sources:
        bench.producer.produce(
            Topics(bench.config).replies,
            key=source,
            on_delivery=lambda _, sent: partitions.update({sent.key().decode(): sent.partition()}),
        )
    bench.producer.flush()
    return next(source for source in bench.sources if partitions[source] != partitions[quiet])


if __name__ == "__main__":
    main()
