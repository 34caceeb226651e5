"""Outlines, once the worker's state is lost."""

import pytest

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.rebuilding import Rebuilder
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.events import Observation
from gatekeeper.model.verdicts import HistoryEntry
from tests.decision.story import TABLE, Story, ddl
from tests.inside.stream import at
from tests.inside.test_answers import COLUMNS, NAMED, held_by_size, shown
from tests.inside.test_drift import SIZE_CHANGED, USUAL, learnt, reading

SETTINGS = {TABLE: {"inside": ["attrs"], "learning_rows": 10}}
LOST = ("contents-unjudged", "attrs")


def lose(story, *, verdict=True, kept=(), **config):
    """`kept` are the events whose observations have not expired."""
    history = {TABLE: [HistoryEntry.model_validate_json(entry.text) for entry in story.history]}
    verdicts = {TABLE: story.verdict} if verdict else {}
    story.store, config = StateRecords(), {"tables": SETTINGS} | config
    rebuilder = Rebuilder(rulebook(Config(**config)), story.store, verdicts, history, {})
    for event in kept:
        rebuilder.replay(Observation(source="shop", events=(event,)), at(0), decided=True)
    rebuilder.finish()
    return story.restart(**config)


def test_a_verdict_gives_back_its_outline_its_hold_and_its_excuses():
    consumers = reading(sizes={"attrs.size": "int32"})
    stream = learnt(consumers=consumers).write({"size": 1.5}).admit(consumer="sizes")
    before = stream.write({"tags": 1}).admit().write({"color": 7}).verdict
    lose(stream.story, consumers=consumers)
    same = "revision", "findings", "contents", "consumers", "by_contents", "held_from"
    assert [getattr(stream.verdict, n) for n in same] == [getattr(before, n) for n in same]
    assert (stream.stop_of(), stream.stop_of("sizes")) == (12, None)
    assert not stream.command("accept").verdict.findings


@pytest.mark.parametrize("on_drift", ["fail", "warn"])
def test_the_history_alone_keeps_the_hold_and_tells_of_the_lost_outline(on_drift):
    policy = {"on_drift": on_drift}
    stream = learnt(policy=policy).write(USUAL | {"size": "3"})
    lose(stream.story, verdict=False, policy=policy)
    stream.restart_scanner()
    assert (stream.write(USUAL).findings, stream.notices) == ([SIZE_CHANGED], [LOST])
    assert stream.stop_of() == (10 if on_drift == "fail" else None)
    assert lose(stream.story, policy=policy).verdict.findings == stream.verdict.findings
    assert not stream.command("accept").verdict.findings


def test_an_outline_that_no_history_entry_showed_is_not_learnt_anew_in_silence():
    stream = learnt()
    lose(stream.story, verdict=False)
    assert (stream.notices, stream.verdict.paused) == ([LOST], False)


def test_a_column_that_only_has_the_name_of_a_document_gets_no_notice():
    story = Story().tell(ddl(10, "id int, payload text"))
    assert not lose(story, verdict=False, tables={}).verdict.findings


@pytest.mark.parametrize("verdict", [True, False])
def test_a_hold_outlasts_the_observation_that_showed_it(verdict):
    story = lose(held_by_size(), verdict=verdict, kept=[ddl(10, COLUMNS)], tables=NAMED)
    assert story.verdict.contents[0].refused == {"*": {(("size",), "string")}}


def test_the_observations_give_back_what_the_history_lacks():
    events = ddl(10, COLUMNS), shown(11, {"size": "integer", "color": "string"})
    story = lose(Story(tables=NAMED).tell(*events), verdict=False, kept=events, tables=NAMED)
    assert story.tell(shown(12, {"color": "integer"})).rules == ["type-changed"]
