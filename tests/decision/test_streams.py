"""A stream that tells less than it did: who is held, from where, and until when."""

from itertools import permutations

import pytest

from gatekeeper.model.events import Identity, IdentityChanged, RowsAdded, Unfollowed, Unpublished
from gatekeeper.model.positions import SUBMITTED, Position
from tests.decision.story import TABLE, Story, binlog, ddl, row

A = "id int primary key, code int, note text"
LESS = "id int primary key, code int"
MORE = f"{A}, extra int"
FULL, NOTHING = Identity(kind="full"), Identity(kind="nothing")
KEY, NO_KEY = Identity(columns=("id",)), Identity()
READERS = {
    "consumers": {
        name: {"table": TABLE, "columns": columns}
        for name, columns in {"ids": {"id": "int32"}, "notes": {"note": "string?"}}.items()
    }
}
RELAY = {"relays": {"w": {"topics": ["^shop\\..*"], "translate": True}}}


def index(*columns):
    return Identity(kind="index", columns=columns)


def identity(offset, before, after):
    return IdentityChanged(table=TABLE, position=binlog(offset), before=before, after=after)


def unpublished(offset, *columns):
    return Unpublished(table=TABLE, position=binlog(offset), cause="it left", columns=columns)


def submitted(event, at_ms=None):
    return event.but(position=Position(text="sent", log=SUBMITTED, order=(1,), at_ms=at_ms))


def begun(**config):
    return Story(**config).tell(ddl(10, A), row(11, A))


def found(story):
    return [(f.rule, f.severity, f.column) for f in story.verdict.findings]


def writers(story):
    return [(era.starts[0].order[-1], bool(era.consumers)) for era in story.verdict.eras]


@pytest.mark.parametrize(
    ("before", "after", "severity"),
    [
        (FULL, KEY, "breaking"),
        (FULL, index("code"), "breaking"),
        (FULL, NOTHING, "breaking"),
        (KEY, index("code"), "breaking"),
        (index("code"), KEY, "breaking"),
        (index("id", "code"), KEY, "breaking"),
        (index("code"), NOTHING, "breaking"),
        (FULL, NO_KEY, "breaking"),
        (FULL, index("id", "code", "note"), "notice"),
        (KEY, FULL, "notice"),
        (KEY, index("code", "id"), "notice"),
        (NOTHING, KEY, "notice"),
    ],
)
def test_an_identity_is_breaking_only_where_events_carry_less(before, after, severity):
    story = begun(**READERS).tell(identity(20, before, after))
    assert found(story) == [("identity-changed", severity, None)]
    assert set(story.verdict.consumers.values()) == {
        "pause" if severity == "breaking" else "resume"
    }
    assert story.tell(ddl(30, MORE)).verdict.paused is (severity == "breaking")


@pytest.mark.parametrize(("baseline", "severity"), [("id int", "notice"), (A, "breaking")])
def test_a_default_identity_between_two_keys_counts_as_the_baselines_key(baseline, severity):
    story = Story().tell(ddl(10, baseline), identity(20, NO_KEY, NOTHING))
    assert found(story) == [("identity-changed", severity, None)]


def test_only_an_identity_that_carries_as_much_as_before_ends_the_hold():
    story = begun().tell(identity(20, FULL, NOTHING), ddl(25, MORE), identity(30, NOTHING, KEY))
    assert "from FULL to the key (id)" in story.verdict.findings[0].message
    story.tell(identity(40, KEY, FULL))
    assert story.actions == ["resume", "pause", "pause", "pause", "resume"]
    assert writers(story) == [(10, True), (20, False), (25, False), (30, False), (40, True)]


def test_an_accept_of_another_change_does_not_admit_rows_of_a_weaker_identity():
    story = begun().tell(identity(20, FULL, KEY), identity(30, KEY, FULL), ddl(40, LESS))
    assert writers(story.command("accept")) == [(10, True), (20, False), (30, True), (40, True)]


def test_the_accepted_identity_is_what_the_next_is_held_to():
    story = begun().tell(identity(20, FULL, NOTHING)).command("accept")
    assert not story.tell(identity(30, NOTHING, KEY)).verdict.paused


def test_a_table_that_left_is_held_for_everyone_until_an_accept():
    story = begun(**READERS, **RELAY).tell(unpublished(20), ddl(30, MORE), ddl(40, A), row(41, A))
    assert set(story.verdict.consumers.values()) == {"pause"}
    assert "then accept" in story.verdict.findings[0].hint
    assert writers(story) == [(10, True), (20, False), (30, False), (40, False)]
    assert all(admitted for _, admitted in writers(story.command("accept")))


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize("accepted_after", [1, 2, 3])
def test_a_column_that_left_is_one_decision_in_any_order(order, accepted_after):
    events = unpublished(20, "note"), row(21, LESS), row(22, LESS)
    story = begun()
    for number, each in enumerate(order, 1):
        story.tell(events[each])
        if number == accepted_after:
            assert story.verdict.paused
            story.command("accept")
    assert not story.tell(*events).verdict.paused
    assert story.admits(events[1])


@pytest.mark.parametrize("rows_first", [False, True])
def test_a_column_that_left_pauses_only_its_readers(rows_first):
    events = [unpublished(20, "note"), row(21, LESS)]
    story = begun(**READERS).tell(*(reversed(events) if rows_first else events))
    assert found(story) == [("unpublished", "breaking", "note"), ("contract", "breaking", "note")]
    assert story.verdict.consumers == {"ids": "resume", "notes": "pause"}
    story.command("accept").tell(ddl(30, MORE), row(31, f"{LESS}, extra int"))
    assert story.verdict.action == "resume"
    assert story.verdict.consumers == {"ids": "resume", "notes": "pause"}
    assert not story.tell(row(41, MORE)).verdict.paused


def test_a_column_that_came_back_is_missed_again_if_rows_lose_it():
    story = begun().tell(unpublished(20, "note"), row(21, LESS)).command("accept")
    assert not story.tell(row(31, A)).verdict.paused
    assert "column-dropped" in story.tell(row(41, LESS)).rules


def test_a_column_that_the_connector_filters_is_not_missed():
    story = begun(tables={TABLE: {"filtered_columns": ["note"]}}).tell(unpublished(20, "note"))
    assert story.actions == ["resume"]


@pytest.mark.parametrize("event", [unpublished(20), identity(20, FULL, KEY)], ids=lambda e: e.kind)
class TestOneStatement:
    @pytest.mark.parametrize("text_first", [False, True])
    def test_gives_one_verdict_by_both_routes_however_often_it_comes(self, event, text_first):
        first, second = (submitted(event), event) if text_first else (event, submitted(event))
        story = begun().tell(first, first).command("accept").tell(second, first, second)
        assert story.actions == ["resume", "pause", "resume"]
        assert story.tell(event.but(position=binlog(50))).verdict.paused

    def test_is_not_taken_for_one_that_was_submitted_long_ago(self, event):
        story = begun().tell(submitted(event, at_ms=1)).command("accept")
        assert story.tell(event.but(position=binlog(20, at_ms=10**10))).verdict.paused

    def test_holds_the_rows_that_ran_ahead_and_no_earlier_ones(self, event):
        story = begun().tell(row(31, MORE), event)
        assert writers(story) == [(10, True), (20, False), (31, False)]

    def test_shares_the_era_of_its_own_change_of_shape(self, event):
        assert writers(begun().tell(ddl(20, MORE), event)) == [(10, True), (20, False)]

    def test_outlasts_an_unknown_shape(self, event):
        lost = Unfollowed(table=TABLE, position=binlog(15), cause="?")
        assert begun().tell(lost, event, ddl(30, A)).rules == [event.kind]

    @pytest.mark.parametrize("ahead", [(), (row(31, MORE),)], ids=["in order", "behind rows"])
    def test_spends_an_approval(self, event, ahead):
        approval = {"table": TABLE, "findings": [{"rule": event.kind}], "reason": "planned"}
        story = begun(approvals=[approval]).tell(*ahead, event)
        assert "pause" not in story.actions
        assert all(admitted for _, admitted in writers(story))
        assert story.tell(event.but(position=binlog(50))).verdict.paused

    def test_is_let_through_by_a_config_that_makes_it_a_notice(self, event):
        story = begun().tell(event).restart(policy={"rules": {event.kind: "notice"}})
        assert found(story) == [(event.kind, "notice", None)]


def test_added_rows_are_a_notice_that_pushes_out_no_real_era():
    nightly = [RowsAdded(table=TABLE, position=binlog(offset)) for offset in range(30, 100)]
    story = begun().tell(ddl(20, MORE), *nightly, nightly[-1])
    assert found(story) == [("rows-added", "notice", None)]
    assert story.actions == ["resume"] * 72
    assert writers(story)[:2] == [(10, True), (20, True)]
