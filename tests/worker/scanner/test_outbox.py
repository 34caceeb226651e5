"""The scanner packs events into fewer observations, and keeps their transactions apart."""

from types import SimpleNamespace

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.events import Inquiry, Observation, RowsRemoved
from gatekeeper.worker.scanner.outbox import MAX_EVENTS, Outbox
from tests.decision.story import TABLE, binlog


def sent(*observations, room=1_000_000):
    """Each is a transaction, a number of events, and whether it commits."""
    values, event = [], RowsRemoved(table=TABLE, position=binlog(1))
    sender = SimpleNamespace(room=room, send=lambda topic, key, value: values.append(value))
    outbox = Outbox(sender, Topics(Config()))
    for id_, count, commits in observations:
        outbox.add(
            Observation(source="s", events=[event] * count, transaction=id_, commits=commits)
        )
    outbox.send((), lambda requests: None)
    assert max(map(len, values)) < room
    found = map(Observation.model_validate_json, values)
    return [(each.transaction, len(each.events), each.commits) for each in found]


def test_a_transaction_and_its_end_go_as_one():
    told = ("7", 1, False), ("7", 2, False), ("7", 0, True), (None, 1, False), (None, 1, False)
    assert sent(*told) == [("7", 3, True), (None, 2, False)]


@pytest.mark.parametrize(
    ("source", "routine", "fits"),
    [("s", "P", True), ("s" * 5000, "P", False), ("s", "P" * 5000, False)],
    ids=["short", "source", "routine"],
)
def test_an_inquiry_that_the_broker_would_refuse_is_not_sent(source, routine, fits):
    values = []
    sender = SimpleNamespace(room=4000, send=lambda topic, key, value: values.append(value))
    inquiry = Inquiry(dialect="mysql", routines=[routine])
    assert Outbox(sender, Topics(Config())).inquire(source, "r", inquiry) == bool(values) == fits


def test_an_end_that_comes_alone_is_sent():
    told = [("7", 0, True), ("7", 1, False), ("8", 1, False)]
    assert sent(*told) == told


def test_only_the_last_part_of_a_long_transaction_ends_it():
    assert sent(("7", MAX_EVENTS + 1, True)) == [("7", MAX_EVENTS, False), ("7", 1, True)]


def test_events_are_packed_to_fit_a_topic_with_a_low_limit():
    assert sum(count for _, count, _ in sent(("7", MAX_EVENTS, True), room=4000)) == MAX_EVENTS
