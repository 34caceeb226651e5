"""A snapshot until every table is judged, beside registering the same schemas one by one."""

import json
import sys

import httpx

from benchmarks.report import row
from benchmarks.rig import rig, stopwatch
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin
from gatekeeper.schemas.avro.columns import to_avro

TABLES = 500 if "--quick" in sys.argv else 10_000
ROUNDS = 5
"""The two sides take turns, because the registry slows down as it fills."""


def main():
    with rig() as bench, httpx.Client(base_url=bench.stack.registry_url, timeout=60) as registry:
        (source,) = bench.sources
        bench.worker()
        shape = (
            Reader({})
            .read(bench.record(source, "t").encode(), Origin(offset=0))
            .content.events[0]
            .shape
        )
        ours, theirs = [], []
        for turn in range(ROUNDS):
            tables = [f"t{turn}_{n}" for n in range(TABLES // ROUNDS)]
            schemas = {
                f"bare.{source}.{t}": json.dumps(to_avro(shape, f"bare.{source}.{t}"))
                for t in tables
            }
            with stopwatch(theirs):
                for subject, schema in schemas.items():
                    registry.post(
                        f"/subjects/{subject}/versions", json={"schema": schema}
                    ).raise_for_status()
            with stopwatch(ours):
                bench.judged(bench.send(source, tables))
        row(f"A snapshot of {TABLES:,} tables", sum(ours), sum(theirs), "s", "at most 1.1")


if __name__ == "__main__":
    main()
