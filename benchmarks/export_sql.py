"""`gatekeeper export` beside dlt: one table, from PostgreSQL into PostgreSQL.

Both are timed as whole commands, start-up included. dlt brings an LGPL driver, so it is installed
into an environment of its own, on first use. It needs the stack.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import yaml

from benchmarks.export import CHUNK, PROGRAMS, ROUNDS, fill
from benchmarks.report import row
from tests.stack.lifecycle import running

PEER = Path(__file__).parent.parent / ".stack" / "dlt"
PACKAGES = (
    "dlt[postgres,parquet,sql-database]==1.31.0",
    "connectorx==0.4.6",
    "adbc-driver-postgresql",
)
QUIET = {"RUNTIME__DLTHUB_TELEMETRY": "false"}
MERGED = 1000


def peer_python():
    if not (PEER / "done").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", PEER], check=True)
        subprocess.run([PEER / "bin" / "pip", "install", "-q", *PACKAGES], check=True)
        (PEER / "done").touch()
    return PEER / "bin" / "python"


def measure(command, folder, target, rows):
    """Seconds and peak megabytes of one command, which must have left that many rows."""
    target.execute("CHECKPOINT")  # Or one run would pay for the writes of the one before.
    log = Path(folder, "log")
    started = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, env=os.environ | QUIET
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if process.returncode or target.execute("SELECT count(*) FROM mart.wide") != [(rows,)]:
        sys.exit(f"{command[0]} did not write {rows} rows:\n{log.read_text()}")
    return seconds, usage.ru_maxrss / 1024


def ours(source, target, folder, rows, **settings):
    export = {
        "url": source.url,
        "table": "wide",
        "chunk": {"column": "id", "size": CHUNK},
        "parallel": 2,
        "format": "sql",
        "to": target.url,
        "into": "mart.wide",
    }
    config = {"exports": {"wide": export | settings}}
    Path(folder, "gatekeeper.yaml").write_text(yaml.safe_dump(config))
    command = [PROGRAMS / "gatekeeper", "export", "wide", "--config", "gatekeeper.yaml"]
    return measure(command, folder, target, rows)


def dlt(source, target, folder, rows):
    to = target.url.replace("@", ":unused@")  # It insists on a password.
    command = [peer_python(), Path(__file__).with_name("dlt_load.py"), source.url, to]
    return measure(command, folder, target, rows)


def three_loads(program, stack, source, rows):
    """Into a new table, over its own rows, and over those with a view on them."""
    with stack.database("postgres") as target, tempfile.TemporaryDirectory() as folder:
        seconds = [program(source, target, folder, rows)[0] for _ in range(2)]
        target.execute("CREATE VIEW report AS SELECT id FROM mart.wide")
        return [*seconds, program(source, target, folder, rows)[0]]


def compare(stack, source, rows, rounds):
    runs = [[three_loads(each, stack, source, rows) for each in (ours, dlt)] for _ in range(rounds)]
    cases = {
        "into a new table": "at least 1.8",
        "replacing its rows": "at least 1.8",
        "replacing them under a view": "none",
    }
    for at, (case, target) in enumerate(cases.items()):
        seconds, peer_seconds = (median(run[side][at] for run in runs) for side in (0, 1))
        row(
            f"PostgreSQL to PostgreSQL, {case}",
            rows / seconds,
            rows / peer_seconds,
            "rows/s",
            target,
        )


def merging(stack, source, rows):
    """Peak megabytes of the first load, and seconds to merge rows from all over the table."""
    source.execute(
        f"CREATE UNLOGGED TABLE part AS SELECT *, id AS seen FROM wide WHERE id <= {rows}",
        "ALTER TABLE part ADD PRIMARY KEY (id)",
        "CREATE INDEX ON part (seen, id)",
        "ANALYZE part",
    )
    settings = {"table": "part", "cursor": "seen", "write": "merge"}
    with stack.database("postgres") as target, tempfile.TemporaryDirectory() as folder:
        _, peak = ours(source, target, folder, rows, **settings)
        seconds = []
        for _ in range(ROUNDS):
            source.execute(f"UPDATE part SET seen = seen + {rows} WHERE id % {rows // MERGED} = 0")
            seconds.append(ours(source, target, folder, rows, **settings, chunk=None)[0])
    source.execute("DROP TABLE part")
    return peak, median(seconds)


def main():
    rows, rounds = (200_000, 1) if "--quick" in sys.argv else (2_000_000, ROUNDS)
    with running() as stack, stack.database("postgres") as source:
        fill(source, rows)
        compare(stack, source, rows, rounds)
        (peak, seconds), (few_peak, few_seconds) = (
            merging(stack, source, size) for size in (rows, rows // 10)
        )
        sizes = f"{rows:,} rows and a tenth"
        row(f"merging {MERGED:,} rows into {sizes}", seconds, few_seconds, "s", "about 1")
        row(f"peak memory at {sizes}", peak, few_peak, "MB", "about 1")


if __name__ == "__main__":
    main()
