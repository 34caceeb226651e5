"""Real Debezium output gives the same holds however its topics are interleaved."""

import json
import random
from collections import defaultdict
from pathlib import Path

import pytest

from gatekeeper.cli.records import located
from gatekeeper.config.sections import Config
from gatekeeper.model.events import Sighting
from tests.decision.story import Story
from tests.decision.test_routes import interleaved

CAPTURES = Path(__file__).parents[1] / "data" / "captures"


def outcomes(events):
    story, actions = Story().tell(*events), defaultdict(list)
    for entry in story.note(story.ledger.expire()).history:
        actions[entry.table.rpartition(".")[2]].append(entry.action)
    return {
        table: {"action": told[-1], "holds": " ".join(["resume", *told]).count("resume pause")}
        for table, told in actions.items()
    }


@pytest.mark.parametrize("name", ["mysql-ddl-and-rows.jsonl", "mysql-ddl-and-bare-rows.jsonl"])
def test_any_order_of_topics_gives_the_expected_holds(name):
    stories = map(json.loads, (CAPTURES / "expected.jsonl").read_text().splitlines())
    expected = next(story["tables"] for story in stories if story["file"] == name)
    topics = defaultdict(list)
    for _, observation in located([CAPTURES / name], Config()):
        for event in observation.events:
            in_rows = isinstance(event, Sighting) and event.route.endswith("rows")
            topics[event.table if in_rows else "ddl"].append(event)
    statements = topics.pop("ddl")
    rows = [event for topic in topics.values() for event in topic]
    assert outcomes(rows + statements) == outcomes(statements + rows) == expected
    for seed in range(10):
        assert (
            outcomes(interleaved([statements, *topics.values()], random.Random(seed))) == expected
        )
