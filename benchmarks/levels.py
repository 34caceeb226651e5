"""The Avro level beside the `avro` package's checker, and how soon `gatekeeper check` answers."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from benchmarks.report import row
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.terms import Level
from gatekeeper.policy.levels import violations
from gatekeeper.schemas.avro.columns import to_avro
from gatekeeper.schemas.avro.graph import parse_schema

QUICK = "--quick" in sys.argv
LIBRARIES = "import typer, pydantic; pydantic.create_model('Model', a=int)"
TYPES = ["int32", "string(40)", "decimal(10,2)", "timestamptz(6)", "int64", "boolean", "float64"]


def schema_text(first_type, count):
    """A table of mixed types, with every other column nullable."""
    types = [first_type, *(TYPES[i % len(TYPES)] for i in range(1, count))]
    columns = [Column(name=f"column_{i}", type=t, nullable=i % 2 == 0) for i, t in enumerate(types)]
    return json.dumps(to_avro(ColumnSet(columns=columns), "shop.sales.orders"))


def ours(new, old):
    return not violations(Level.BACKWARD, new, [old])


def theirs(new, old):
    result = ReaderWriterCompatibilityChecker().get_compatibility(new, old)
    return result.compatibility is SchemaCompatibilityType.compatible


def per_second(*works):
    """The best of turns taken. Nothing is remembered from one call to the next, on either side."""
    assert all(work() for work in works)
    turns = [[timeit.timeit(w, number=10) for w in works] for _ in range(5 if QUICK else 100)]
    return [10 / min(times) for times in zip(*turns, strict=True)]


def compare_checkers():
    texts = schema_text("int64", 101), schema_text("int32", 100)
    mine, other = ([*map(parse, texts)] for parse in (parse_schema, avro.schema.parse))
    assert not ours(*mine[::-1])
    assert not theirs(*other[::-1])
    from_text = per_second(
        lambda: ours(*map(parse_schema, texts)), lambda: theirs(*map(avro.schema.parse, texts))
    )
    once_parsed = per_second(lambda: ours(*mine), lambda: theirs(*other))
    row("Two 100-column schemas, from their text", *from_text, "checks/s", "at least 5")
    row("Two 100-column schemas, once parsed", *once_parsed, "checks/s", "at least 10")


def seconds(command, directory):
    start = time.perf_counter()
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - start


def time_the_command():
    program = Path(sys.executable).with_name("gatekeeper")
    with tempfile.TemporaryDirectory() as directory:
        tables = (
            f"CREATE TABLE t{n} (id INT PRIMARY KEY, total DECIMAL(10,2));" for n in range(10)
        )
        Path(directory, "schema.sql").write_text("\n".join(tables))
        Path(directory, "migration.sql").write_text("ALTER TABLE t1 ADD COLUMN note TEXT;")
        for dialect in ("mysql", "postgres"):
            command = [program, "check", "schema.sql", "migration.sql", "--dialect", dialect]
            runs = [
                [seconds(each, directory) for each in (command, [sys.executable, "-c", LIBRARIES])]
                for _ in range(3 if QUICK else 25)
            ]
            ours, floor = map(statistics.median, zip(*runs, strict=True))
            work = f"gatekeeper check on 10 {dialect} tables, beside loading typer and pydantic"
            row(work, ours, floor, "s", "at most 1.4")


if __name__ == "__main__":
    compare_checkers()
    time_the_command()
