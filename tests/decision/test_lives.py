"""A log that is numbered anew, beside one that is only sent again, whatever the clocks say."""

import json
from itertools import count
from pathlib import Path

import pytest

from gatekeeper.cli.records import located
from gatekeeper.config.sections import Config
from tests.decision.story import Story, binlog, ddl, row

A, B, C = "id int, a int", "id int, a int, b int", "id int"
DATA = Path(__file__).parents[1] / "data"
HOUR = 3_600_000
CLOCKS = pytest.mark.parametrize("later", [HOUR, 0, -HOUR], ids=["right", "stopped", "slow"])


class Topic:
    """Gives each event the next offset, and a Kafka timestamp that rises with it."""

    def __init__(self, kind):
        self._kind, self._offsets = kind, count()

    def __call__(self, pos, columns, at_ms=0, partition=0, server=None):
        offset = next(self._offsets)
        arrival = {"record": (f"t/{partition}", offset), "record_ms": 10 * HOUR + offset}
        position = binlog(pos, at_ms=10 * HOUR + at_ms, server=server, **arrival)
        return self._kind(0, columns, position=position)


@CLOCKS
@pytest.mark.parametrize("kind", [row, ddl])
@pytest.mark.parametrize("server", [None, "2"], ids=["reset", "failover after a snapshot"])
def test_a_drop_at_a_lower_position_pauses(kind, later, server):
    sent = Topic(kind)
    story = Story().tell(sent(900, A), sent(7, C, later, server=server))
    assert (story.actions, story.rules) == (["resume", "pause"], ["column-dropped"])
    assert story.tell(sent(8, A, later, server=server)).verdict.action == "resume"


@CLOCKS
@pytest.mark.parametrize("kind", [row, ddl])
def test_so_does_a_return_to_a_known_shape(kind, later):
    sent = Topic(kind)
    story = Story().tell(sent(900, A), sent(950, B), sent(7, A, later))
    assert story.actions == ["resume", "resume", "pause"]


@pytest.mark.parametrize("kind", [row, ddl])
def test_what_is_sent_again_after_the_clock_stepped_back_is_no_change(kind):
    sent = Topic(kind)
    history = [(100, A, HOUR), (200, B, 0)]
    story = Story().tell(*(sent(*each) for each in history * 3))
    assert story.actions == ["resume", "resume"]


def test_an_older_shape_in_a_lagging_partition_is_history():
    sent = Topic(row)
    older, newer = sent(100, A, partition=1), sent(200, B)
    story = Story().tell(newer, older)
    assert (story.actions, story.admits(older)) == (["resume"], True)


def test_a_straggler_from_the_former_log_ends_no_hold():
    sent = Topic(row)
    first, straggler, drop = sent(900, A), sent(910, A, partition=1), sent(7, C, HOUR)
    assert Story().tell(first, drop, straggler).actions == ["resume", "pause"]


def test_a_column_that_only_a_lagging_partition_shows_was_dropped_since():
    sent = Topic(row)
    first, between, last = sent(100, A), sent(200, B, partition=1), sent(300, A + ", c int")
    story = Story().tell(first, last, between)
    assert (story.verdict.action, story.verdict.findings[0].column) == ("pause", "b")


@pytest.mark.parametrize("change_lsn", [True, False])
def test_the_row_whose_position_an_alter_of_sql_server_carries_is_no_revert(tmp_path, change_lsn):
    records = DATA / "cases/reports/sqlserver-alter-then-last-old-row.jsonl"
    create, alter, last_row = map(json.loads, records.read_text().splitlines())
    if not change_lsn:
        alter.get("payload", alter)["source"]["change_lsn"] = None
    (records := tmp_path / "records.json").write_text(json.dumps([create, alter, last_row]))
    story = Story()
    for _, observation in located([records], Config()):
        story.note(story.ledger.decide(observation))
    assert [entry.action for entry in story.history] == ["resume", "pause"]
    assert "decimal-rescaled" in [finding.rule for finding in story.records[-1].findings]


@CLOCKS
@pytest.mark.parametrize("kind", [row, ddl])
@pytest.mark.parametrize("pos", [7, 500, 5000])
def test_a_return_to_the_snapshots_shape_on_a_new_server_pauses(kind, later, pos):
    sent = Topic(kind)
    story = Story().tell(sent(100, A), sent(900, B, server="1"), sent(pos, A, later, server="2"))
    assert story.actions == ["resume", "resume", "pause"]


@pytest.mark.parametrize("kind", [row, ddl])
def test_so_does_one_on_a_server_that_has_come_back(kind):
    sent = Topic(kind)
    story = Story().tell(sent(100, A, server="1"), sent(50, B, HOUR, server="2"))
    assert story.tell(sent(900, A, 2 * HOUR, server="1")).verdict.action == "pause"


def test_a_new_servers_row_that_is_sent_again_across_a_change_is_no_change():
    sent = Topic(row)
    story = Story().tell(sent(900, A, server="1"), sent(40, B, HOUR, server="2"))
    assert story.tell(sent(15, A, HOUR, server="2")).actions == ["resume", "resume"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_schema_history_beside_its_ddl_topic_tells_nothing_twice(order):
    def revisions(*names):
        story = Story()
        for _, observation in located([DATA / "captures" / name for name in names], Config()):
            story.note(story.ledger.decide(observation))
        return [
            (entry.table, entry.action) for entry in story.history if "customers" in entry.table
        ]

    first, second = ["mysql-ddl.jsonl", "mysql-history.json"][::order]
    assert revisions(first, second) == revisions(first)


def test_an_early_row_that_is_sent_again_is_no_change_though_its_first_copy_was_never_seen():
    sent = Topic(row)
    story = Story().tell(sent(110, A, 1000), sent(200, B, 2000), early := sent(100, A))
    assert (story.actions, story.admits(early)) == (["resume", "resume"], True)


@CLOCKS
def test_the_former_servers_row_is_no_change_after_a_failover_to_below_the_snapshot(later):
    sent, wider = Topic(row), B + ", c int"
    snapshot, first = sent(900, A), sent(910, B, 100_000, partition=1, server="1")
    second, again = sent(920, wider, 200_000, server="1"), sent(910, B, 100_000, server="1")
    moved = sent(7, wider + ", d int", later, server="2")
    assert Story().tell(snapshot, first, second, moved, again).actions == ["resume"] * 4
