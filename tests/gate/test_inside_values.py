"""Rows that pass unread must not carry a new kind of value past the gate, or past the scanner."""

import json

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from tests.cdc.records import ID, json_row
from tests.gate.test_consumer import TOPIC, Rig, held, take
from tests.harness import publish, running_worker
from tests.inside.stream import ATTRS
from tests.stack.servers import wait_until

TABLES = {"*": {"inside": ["ATTRS"], "learning_rows": 3}}


def sized(sizes, start=1):
    texts = (json.dumps({"size": size}) for size in sizes)
    return [json_row([ID, ATTRS], pos=n, values={"attrs": t}) for n, t in enumerate(texts, start)]


def test_a_partition_stops_at_the_row_and_the_others_flow(embedded_kafka, tmp_path):
    with Gate(Config(state_dir=tmp_path, tables=TABLES)) as gate:
        rig = Rig(embedded_kafka, gate)
        rig.send(*sized([1, 2, 3, 4.5, "5", 6]))
        with rig.consumer() as consumer:
            assert take(consumer, 4) == [1, 2, 3, 4]
            assert held(consumer, "attrs.size is string").offset == 4
            assert not gate.check(TOPIC)
            rig.send(*sized([7], start=7), partition=1)
            assert take(consumer, 1) == [7]
            rig.command("accept")
            assert take(consumer, 2) == [5, 6]


def test_a_column_is_judged_from_the_edit_that_names_it(embedded_kafka, tmp_path):
    config = Config(kafka=embedded_kafka, topics=[TOPIC], state_dir=tmp_path)
    publish(config, TOPIC, *sized([1]))
    with running_worker(config) as worker, Gate(config) as gate:
        assert not wait_until(lambda: gate.verdict(TOPIC), "a verdict").contents
        scanner, decider = worker.services
        scanner.amend(edited := rulebook(Config(tables=TABLES)))
        decider.proposer.propose(edited, None)
        wait_until(lambda: gate.verdict(TOPIC).inside, "the new terms")
        publish(config, TOPIC, *sized([2, 3, 4, 5, 6, 7, 8, 9, "10"], start=2))
        verdict = wait_until(lambda: (v := gate.verdict(TOPIC)).paused and v, "the hold")
        assert [(f.rule, f.column) for f in verdict.findings] == [("type-changed", "attrs.size")]
        assert verdict.held_from.record[1] == 9
