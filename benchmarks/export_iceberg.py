"""`gatekeeper export` into Iceberg beside the same into Parquet, and what a merge costs.

The exports are timed as whole commands, start-up included. It needs the stack.
"""

import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.export import CHUNK, ROUNDS, fill, measure, plain_url
from benchmarks.report import row
from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from tests.stack.lifecycle import running

CHANGED = 1_000
SMALL_RUNS = 100


def parquet(database, workers=1):
    chunk = {"column": "id", "size": CHUNK}
    source = {"url": plain_url(database), "table": "wide", "chunk": chunk, "parallel": workers}
    return source | {"to": "out"}


def iceberg(database, workers=1, home=".", **more):
    catalog = {"type": "sql", "uri": f"sqlite:///{home}/catalog.db", "warehouse": f"{home}/lake"}
    table = {"format": "iceberg", "catalog": catalog, "to": "lake.wide"}
    return parquet(database, workers) | table | more


def command(export, rows):
    return measure("gatekeeper", "export", "wide", config={"exports": {"wide": export}}, rows=rows)


def compare(database, rows):
    for workers, write in (1, "replace"), (2, "replace"), (2, "merge"):
        exports = parquet(database, workers), iceberg(database, workers, write=write)
        runs = [[n for export in exports for n in command(export, rows)] for _ in range(ROUNDS)]
        peer_seconds, _, seconds, peak = map(median, zip(*runs, strict=True))
        work = f"first {write} into Iceberg and Parquet, {workers} at a time"
        row(work, seconds, peer_seconds, "s", "at most 1.15")
    tenth = f"SELECT * FROM wide WHERE id <= {rows // 10}"
    database.execute(f"CREATE VIEW tenth AS {tenth}")
    _, few = command(iceberg(database, 2, write="merge", table="tenth", key="id"), rows // 10)
    row(f"peak memory of that merge at {rows:,} rows and at a tenth", peak, few, "MB", "about 1")
    database.execute("DROP VIEW tenth")


class Merges:
    """An incremental export of the first so many rows, run in this process."""

    def __init__(self, database, rows, home):
        self.database, self.rows, self.table = database, rows, f"first_{rows}"
        database.execute(
            f"CREATE UNLOGGED TABLE {self.table} AS "
            f"SELECT *, id AS version FROM wide WHERE id <= {rows}",
            f"ALTER TABLE {self.table} ADD PRIMARY KEY (id)",
            f"CREATE INDEX ON {self.table} (version)",
            f"CREATE SEQUENCE {self.table}_version START {rows + 1}",
            f"ANALYZE {self.table}",
        )
        export = iceberg(database, home=home, table=self.table, cursor="version", write="merge")
        settings = {"state_dir": Path(home, "state"), "exports": {"wide": export}}
        self.config = Config.model_validate(settings)
        self.run()

    def run(self):
        started = time.perf_counter()
        with Gate(self.config, "wide") as gate:
            manifest = run_export(self.config, "wide", gate)
        assert manifest.rows == self.rows
        return time.perf_counter() - started

    def after_changing(self, ids):
        self.database.execute(
            f"UPDATE {self.table} SET version = nextval('{self.table}_version') "
            f"WHERE id IN ({', '.join(map(str, ids))})"
        )
        return self.run()

    def among(self, ids, count=CHANGED):
        return self.after_changing(random.sample(ids, count))


def merges(database, rows):
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        large, small = Merges(database, rows, one), Merges(database, max(rows // 10, CHUNK), other)
        sizes = f"in {large.rows:,} rows and in {small.rows:,}"
        newest = [
            median(each.among(range(each.rows - CHUNK // 2, each.rows)) for _ in range(ROUNDS))
            for each in (large, small)
        ]
        row(f"merging {CHANGED:,} keys of one file, {sizes}", *newest, "s", "about 1")
        spread = [each.among(range(1, each.rows)) for each in (large, small)]
        files = f"at most {large.rows // small.rows}, as the files touched"
        row(f"merging {CHANGED:,} keys of every file, {sizes}", *spread, "s", files)
        runs = [small.among(range(1, CHUNK // 2), 10) for _ in range(SMALL_RUNS)]
        last, first = median(runs[-16:]), median(runs[:16])
        row(f"the last and first of {SMALL_RUNS} small merges", last, first, "s", "about 1")


def main():
    rows = 200_000 if "--quick" in sys.argv else 2_000_000
    with running() as stack, stack.database("postgres") as database:
        fill(database, rows)
        compare(database, rows)
        merges(database, rows)


if __name__ == "__main__":
    main()
