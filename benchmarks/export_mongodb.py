"""`gatekeeper export` beside `rivet run`: one MongoDB collection, to zstd Parquet.

Both write `_id` and the document as canonical extended JSON, and are timed as whole commands.
It needs the `bench` extra, and starts a server of its own.
"""

import shutil
import sys
from datetime import datetime, timedelta
from hashlib import md5
from statistics import median

from bson import Binary, Decimal128, Int64

from benchmarks.export import PROGRAMS, measure
from benchmarks.report import row
from tests.stack.mongodb import running_mongodb

CHUNK = 25_000
ROUNDS = 3


def order(n):
    at = datetime(2024, 1, 1) + timedelta(seconds=n * 7.013)
    token = md5(str(n).encode())
    return {
        "customer": Int64(n * 7919 % 500009),
        "quantity": n % 97,
        "paid": n % 3 == 0,
        "total": Decimal128(f"{n * 37 % 10003}.{n % 100:02}"),
        "weight": n * 17 % 100019 / 8,
        "status": f"state-{n % 6}",
        "email": f"user{n * 7919 % 500009}@example.com",
        "token": token.hexdigest(),
        "note": "some words " * (n % 7) if n % 4 else None,
        "created": at,
        "reference": Binary(token.digest(), 4),
        "details": {"tier": n % 9, "gift": n % 2 == 0},
        "tags": ["new", "sale", "bulk"][: n % 4],
    }


def ours(url, rows, workers, **sections):
    export = {"url": url, "table": "orders", "to": "out"}
    export |= {"chunk": {"size": CHUNK}, "parallel": workers}
    config = {"exports": {"orders": export}, **sections}
    return measure("gatekeeper", "export", "orders", config=config, rows=rows)


def rivet(url, rows, workers):
    source = {
        "type": "mongo",
        "url": url,
        "tls": {"mode": "disable"},
        "mongo": {"json": "canonical", "page_size": CHUNK},
        # Its default profile sleeps between batches, to spare the source.
        "tuning": {"profile": "fast"},
    }
    export = {
        "name": "orders",
        "table": "orders",
        "mode": "full",
        "parallel": workers,
        "format": "parquet",
        "compression": "zstd",
        "destination": {"type": "local", "path": "out"},
    }
    return measure("rivet", "run", config={"source": source, "exports": [export]}, rows=rows)


def compare(url, rows, workers):
    """rivet does not look inside the documents, so ours also runs with that turned off."""
    runs = [
        (
            rivet(url, rows, workers)[0],
            ours(url, rows, workers, tables={"orders": {"inside": []}})[0],
            *ours(url, rows, workers),
        )
        for _ in range(ROUNDS)
    ]
    peer, unjudged, judged, peak = map(median, zip(*runs, strict=True))
    work = f"export from mongodb, {workers} at a time"
    row(work, rows / judged, rows / peer, "documents/s", "none")
    row(f"{work}, with `inside: []`", rows / unjudged, rows / peer, "documents/s", "none")
    row(f"peak memory of that {work}", peak, 250, "MB allowed", "under 1")


def main():
    if not shutil.which("rivet", path=PROGRAMS):
        sys.exit("rivet is missing; run: pip install -e '.[bench]'")
    rows = 10_000 if "--quick" in sys.argv else 150_000
    with running_mongodb(cache_gb=1) as mongodb:
        database = mongodb.database()
        # A little at a time, as a child's peak memory is never less than this process's.
        for start in range(0, rows, 1000):
            database.orders.insert_many(map(order, range(start, start + 1000)))
        for workers in (1, 2):
            compare(mongodb.url(database), rows, workers)


if __name__ == "__main__":
    main()
