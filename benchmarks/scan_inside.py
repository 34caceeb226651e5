"""The scanner on rows with a named JSON column, beside a bare loop that parses the same JSON."""

import json
import logging
import random
import sys
from contextlib import closing
from io import BytesIO
from statistics import median

import fastavro
from pydantic_core import from_json

from benchmarks.report import row
from benchmarks.scan import collecting_as_serve_does, scanning_rate
from benchmarks.traffic import FIELDS, VALUES, filled_topic, steady_rate
from gatekeeper.cdc.framing import PAYLOAD
from gatekeeper.cli.logs import configure_logs
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.registry.connect import open_registry
from gatekeeper.worker.scanner.scanner import BATCH
from tests.cdc.records import avro_row, avro_schema, json_row
from tests.stack.handle import unique
from tests.stack.lifecycle import running

SIZES = {"--quick": (2, 1), "--small": (5, 1)}
"""What the number of rows is divided by, and the rounds. `--small` only shows that it runs."""

TABLES = 10
DISTINCT = 1000 * TABLES
COLUMNS = [*FIELDS, {"field": "attrs", "type": "string", "optional": True}]
NAMED = {"shop.sales.*": {"inside": ["attrs"], "learning_rows": 200}}
"""Learning is over within the first tenth of the rows, which is not timed."""

TARGET = "at least 0.7"


def document(draw):
    """About 350 bytes, as PostgreSQL prints a `jsonb`."""
    sparse = {
        "color": draw.choice(["red", "green", "blue", None]),
        "note": "Ships from the warehouse in Rotterdam",
        "discount": {"percent": draw.randrange(50), "code": f"SALE{draw.randrange(99)}"},
    }
    return {
        "sku": f"SKU-{draw.randrange(10**8):08}",
        "price": round(draw.uniform(1, 500), 2),
        "in_stock": draw.random() < 0.9,
        "size": {"width": draw.randrange(99), "height": draw.randrange(99), "unit": "cm"},
        "tags": draw.sample(["sale", "new", "outdoor", "kids", "eco", "gift"], draw.randrange(5)),
        "offers": [
            {"seller": draw.randrange(10**6), "days": draw.randrange(9)}
            for _ in range(draw.randint(1, 3))
        ],
        "sold_by_day": {f"2026-01-{draw.randint(1, 31):02}": draw.randrange(99) for _ in range(3)},
        **{name: value for name, value in sparse.items() if draw.random() < 0.4},
    }


def values(draw, fading):
    """With `fading`, half of the rows after the learnt ones lack two fields that those all had."""
    for n in range(DISTINCT):
        attrs = document(draw)
        if fading and n > DISTINCT // 4 and draw.random() < 0.5:
            del attrs["in_stock"], attrs["size"]["unit"]
        yield f"t{n % TABLES}", VALUES | {"attrs": json.dumps(attrs)}


def avro_rows(registry, fading=False):
    """The rows, and what takes the column's text from one."""
    subject, ids, schemas = unique("bench"), {}, {}
    for table in (f"t{n}" for n in range(TABLES)):
        schema = avro_schema(COLUMNS, f"shop.sales.{table}")
        ids[table] = registry.register(f"{subject}.{table}-value", json.dumps(schema)).id
        schemas[ids[table].to_bytes(4)] = fastavro.parse_schema(schema)

    def column(value):
        envelope = fastavro.schemaless_reader(BytesIO(value[5:]), schemas[value[1:5]], None)
        return envelope["after"]["attrs"]

    drawn = values(random.Random(1), fading)
    return [avro_row(ids[table], COLUMNS, table, values=each) for table, each in drawn], column


def json_rows(fading=False):
    """The loop does not parse the schema, which is most of a record, since the scanner does not."""

    def column(value):
        return from_json(b"{" + value[value.find(PAYLOAD) :])["payload"]["after"]["attrs"]

    drawn = values(random.Random(1), fading)
    return [json_row(COLUMNS, table, values=each) for table, each in drawn], column


def parsing_rate(config, topic, count, column):
    read = 0

    def advance():
        nonlocal read
        batch = consumer.consume(min(BATCH, count - read), 1)
        for message in batch:
            from_json(column(message.value()))
        read += len(batch)
        return read

    with closing(clients.consumer(config, unique())) as consumer:
        consumer.subscribe([topic])
        return steady_rate(advance, count)


def main():
    configure_logs(logging.ERROR)
    scale, rounds = next((SIZES[flag] for flag in SIZES if flag in sys.argv), (1, 3))
    with running() as stack, collecting_as_serve_does():
        config = Config.model_validate(stack.settings())
        with open_registry(config) as registry:
            for work, (rows, column), count, target in (
                ("Avro rows", avro_rows(registry), 100_000, TARGET),
                ("JSON rows with schemas", json_rows(), 200_000, TARGET),
                ("JSON rows that often lack two regular fields", json_rows(True), 200_000, "none"),
            ):
                with filled_topic(config, rows, count // scale) as topic:
                    ours, bare = [], []
                    for _ in range(rounds):
                        named = Config.model_validate(stack.settings(topics=[topic], tables=NAMED))
                        bare.append(parsing_rate(config, topic, count // scale, column))
                        ours.append(scanning_rate(named, registry, count // scale))
                row(f"Scanning inside {work}", median(ours), median(bare), "records/s", target)


if __name__ == "__main__":
    main()
