"""A `jsonb` field changes its kind, on real PostgreSQL and Debezium, with the default learning."""

from contextlib import ExitStack

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from tests.harness import running_worker
from tests.stack.reading import FLATTEN, Sink, operate
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

NAMED = {"transforms.flat.add.fields": "db"}
USUAL = """
INSERT INTO products SELECT n, CASE WHEN mod(n, 50) > 0 THEN jsonb_strip_nulls(jsonb_build_object(
    'size', CASE mod(n, 7) WHEN 0 THEN n + 0.5 ELSE n END,
    'color', CASE mod(n, 3) WHEN 0 THEN 'red' END,
    'tags', CASE mod(n, 2) WHEN 0 THEN '[]'::jsonb ELSE '["sale"]' END,
    'sold', jsonb_build_object((date '2026-01-01' + n)::text, n)
)) END FROM generate_series({}, {}) n
"""
# Stored out of line, so that an update of another column sends a stand-in for it.
LARGE = """
INSERT INTO products SELECT 1101, jsonb_build_object('manual', string_agg(md5(n::text), ''))
FROM generate_series(1, 2000) n
"""


def test_a_consumer_stops_at_the_row_where_a_field_changes_its_kind(stack):
    with ExitStack() as started:
        db = started.enter_context(stack.database("postgres"))
        db.execute(
            "CREATE TABLE products (id int PRIMARY KEY, attrs jsonb, stock int)",
            USUAL.format(1, 600),
        )
        connectors = [
            started.enter_context(stack.connector(db, "avro")),
            started.enter_context(stack.connector(db, "json", properties=FLATTEN | NAMED)),
        ]
        settings = stack.settings(
            topics=[topic for connector in connectors for topic in connector.topics],
            tables={"*.products": {"inside": ["attrs"]}},
            consumers={"colors": {"table": "*.products", "columns": ["id", "attrs.color"]}},
        )
        config = Config.model_validate(settings)
        started.enter_context(running_worker(config))
        anyone, colors = (started.enter_context(Gate(config, name)) for name in (None, "colors"))
        sinks = {
            (gate, connector): started.enter_context(Sink(gate, [connector.topic("products")]))
            for gate in (anyone, colors)
            for connector in connectors
        }

        def have(gate, ids):
            return all(sinks[gate, each].read()["products"] == ids for each in connectors)

        wait_until(lambda: have(anyone, [*range(1, 601)]), "the snapshot")
        db.execute(
            USUAL.format(601, 1100),
            LARGE,
            "UPDATE products SET stock = 1 WHERE id = 1101",
            """INSERT INTO products VALUES (1102, '{"size": "XL", "color": "red"}')""",
            USUAL.format(1103, 1110),
        )
        [(odd,)] = db.execute(
            "SELECT id FROM products WHERE jsonb_typeof(attrs->'size') = 'string'"
        )
        before, every = [*range(1, odd), 1101], [*range(1, odd), *range(1101, 1111)]
        wait_until(lambda: have(colors, every), "the reader of another path")
        for connector in connectors:
            sink, table = sinks[anyone, connector], connector.table_id("products")
            verdict = wait_until(lambda t=table: (v := anyone.verdict(t)).paused and v, "the hold")
            wait_until(lambda s=sink: s.read() and s.held_at("products") == len(before), "the stop")
            assert [(f.rule, f.column) for f in verdict.findings] == [
                ("type-changed", "attrs.size")
            ]
            assert verdict.held_from.record[1] == len(before)
            assert "XL" not in verdict.text
            assert "2026-01-05" not in str(verdict.contents[0].outline)
        assert have(anyone, before)

        for connector in connectors:
            operate(anyone, connector.table_id("products"))
        wait_until(lambda: have(anyone, every), "the rows that waited")
