"""`gatekeeper export` beside `rivet run`: one table, to zstd Parquet, in equal chunks and workers.

Both are timed as whole commands, start-up included. It needs the `bench` extra and the stack.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq
import yaml

from benchmarks.report import row
from gatekeeper.config.sections import Config
from gatekeeper.databases.connect import connect
from gatekeeper.databases.session import Table
from gatekeeper.gate.gate import Gate
from tests.stack.lifecycle import running

CHUNK = 100_000
ROUNDS = 3
PROGRAMS = Path(sys.executable).parent

# Name, then type and value for PostgreSQL, then the same for MySQL. `n` is the row's number.
AT = "timestamp '2024-01-01' + n * interval '7.013 second'"
MY_AT = "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n * 7013000 MICROSECOND"
COLUMNS = [
    ("id", "bigint PRIMARY KEY", "n", None, None),
    ("customer", "bigint", "n * 7919 % 500009", None, None),
    ("quantity", "integer", "n % 97", None, None),
    ("shop", "integer", "n * 31 % 1013", None, None),
    ("priority", "smallint", "n % 5", None, None),
    ("paid", "boolean", "n % 3 = 0", None, None),
    ("total", "decimal(12,2)", "n * 37 % 1000003 / 100.0", None, None),
    ("tax", "decimal(10,4)", "n * 13 % 100003 / 10000.0", None, None),
    ("weight", "double precision", "n * 17 % 100019 / 8.0", None, None),
    ("score", "double precision", "NULLIF(n % 1000, 7) / 16.0", None, None),
    ("status", "varchar(16)", "CONCAT('state-', n % 6)", None, None),
    ("country", "varchar(8)", "CONCAT('c', n % 190)", None, None),
    ("email", "varchar(80)", "CONCAT('user', n * 7919 % 500009, '@example.com')", None, None),
    ("token", "varchar(32)", "MD5(CONCAT(n))", None, None),
    ("note", "text", "CASE WHEN n % 4 > 0 THEN REPEAT('some words ', n::int % 7) END", "text",
     "CASE WHEN n % 4 > 0 THEN REPEAT('some words ', n % 7) END"),
    ("due", "date", f"({AT})::date", "date", f"DATE({MY_AT})"),
    ("created", "timestamp", AT, "datetime(6)", MY_AT),
    ("updated", "timestamptz", AT, "timestamp(6) NULL", MY_AT),
    ("reference", "uuid", "MD5(CONCAT(-n))::uuid", "char(32)", "MD5(-n)"),
    ("details", "jsonb", "jsonb_build_object('tier', n % 9, 'gift', n % 2)", "json",
     "JSON_OBJECT('tier', n % 9, 'gift', n % 2)"),
]  # fmt: skip


def fill(database, rows):
    mysql = database.dialect == "mysql"
    columns = [(c[0], c[3], c[4]) if mysql and c[3] else c[:3] for c in COLUMNS]
    create = f"CREATE TABLE wide ({', '.join(f'{name} {type_}' for name, type_, _ in columns)})"
    insert = f"INSERT INTO wide SELECT {', '.join(value for *_, value in columns)} FROM"
    if mysql:
        numbers = "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < {})"
        database.execute(
            f"SET sql_log_bin = 0, cte_max_recursion_depth = {rows}",
            create,
            f"{insert} ({numbers.format(rows)} SELECT n FROM t) numbers",
        )
    else:
        database.execute(
            create.replace("TABLE", "UNLOGGED TABLE"),
            f"{insert} generate_series(1::bigint, {rows}) n",
            "VACUUM (ANALYZE, FREEZE) wide",
        )


def measure(program, *arguments, config, rows):
    """Seconds and peak megabytes of one command, which must have written every row."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(yaml.safe_dump(config))
        log = Path(folder, "log")
        started = time.perf_counter()
        with log.open("w") as output:
            command = [PROGRAMS / program, *arguments, "--config", "config.yaml"]
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        written = sum(pq.read_metadata(part).num_rows for part in Path(folder).rglob("*.parquet"))
        if status or written != rows:
            sys.exit(f"{program} wrote {written} of {rows} rows:\n{log.read_text()}")
    return seconds, usage.ru_maxrss / 1024


def plain_url(database):
    """Neither side uses TLS."""
    return database.url + "?ssl_disabled=true" * (database.dialect == "mysql")


def ours(database, rows, workers, table="wide", chunk=CHUNK):
    export = {
        "url": plain_url(database),
        "table": table,
        "chunk": {"column": "id", "size": chunk},
        "parallel": workers,
        "to": "out",
    }
    return measure("gatekeeper", "export", "wide", config={"exports": {"wide": export}}, rows=rows)


def rivet(database, rows, workers):
    source = {
        "type": database.dialect,
        "url": database.url,
        "tls": {"mode": "disable"},
        # Its default profile sleeps between batches, to spare the source.
        "tuning": {"profile": "fast"},
    }
    export = {
        "name": "wide",
        "table": "wide",
        "mode": "chunked",
        "chunk_column": "id",
        "chunk_size": CHUNK,
        "parallel": workers,
        "format": "parquet",
        "compression": "zstd",
        "destination": {"type": "local", "path": "out"},
    }
    return measure("rivet", "run", config={"source": source, "exports": [export]}, rows=rows)


def gate_seconds(database, chunks):
    """What gating adds: opening the gate, each lock and catalog read, and each question."""
    table = Table(None, "wide")
    with tempfile.TemporaryDirectory() as folder, connect(plain_url(database)) as session:
        started = time.perf_counter()
        with Gate(Config(state_dir=Path(folder)), "wide") as gate:
            for _ in range(chunks + 1):
                with session.holding(table) as described:
                    session.describe(table)
                assert gate.check("wide", described.shape, dialect=session.dialect)
        return time.perf_counter() - started


def compare(database, rows, *targets):
    """Each target is the least ratio for one more worker."""
    name = database.dialect
    for workers, target in enumerate(targets, 1):
        runs = [
            (rivet(database, rows, workers)[0], *ours(database, rows, workers))
            for _ in range(ROUNDS)
        ]
        peer_seconds, seconds, peak = map(median, zip(*runs, strict=True))
        work = f"export from {name}, {workers} at a time"
        row(work, rows / seconds, rows / peer_seconds, "rows/s", f"at least {target}")
    row(f"peak memory from {name}, 2 at a time", peak, 250, "MB allowed", "under 1")
    gate_seconds(database, 1)  # Imports are counted with the command's start-up.
    gating = gate_seconds(database, rows // CHUNK)
    row(f"gating in that export from {name}", gating, seconds, "s", "under 0.02")


def memory_growth(database, rows):
    """The larger view repeats each row ten times, so its chunks span a tenth of the keys."""
    database.execute(
        f"CREATE VIEW few AS SELECT * FROM wide WHERE id <= {rows}",
        "CREATE VIEW many AS SELECT few.* FROM few, generate_series(1, 10)",
    )
    _, few = ours(database, rows, 2, "few")
    _, many = ours(database, 10 * rows, 2, "many", CHUNK // 10)
    row(f"peak memory at {10 * rows:,} rows and at a tenth", many, few, "MB", "about 1")


def main():
    if not shutil.which("rivet", path=PROGRAMS):
        sys.exit("rivet is missing; run: pip install -e '.[bench]'")
    rows = 200_000 if "--quick" in sys.argv else 2_000_000
    with running() as stack:
        with stack.database("postgres") as database:
            fill(database, rows)
            compare(database, rows, 3, 1.6)
            memory_growth(database, rows)
        with stack.database("mysql") as database:
            fill(database, rows)
            compare(database, rows, 1.5, 1.5)


if __name__ == "__main__":
    main()
