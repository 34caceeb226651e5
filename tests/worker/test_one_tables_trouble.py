"""A record that does not fit, or an error of ours, costs one table. What is gone is let go."""

import json
from unittest.mock import Mock

import pytest

from gatekeeper.decision import publishing, step
from gatekeeper.decision.ledger import attempts
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.events import Command, Dropped, Reply, Script
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.verdicts import Verdict
from gatekeeper.operations.commanding import carry_out
from gatekeeper.worker.decider.room import Room, TooLarge
from tests.decision.story import TABLE, binlog, ddl
from tests.worker.test_partition_decider import ADDED, OLD, OTHER, RESCALED, desk

__all__ = ["desk"]

ROOM, MONTH = 20_000, 30 * 24 * 3600


def narrow(desk, room=ROOM):
    desk.room = Room(desk.topics, dict.fromkeys(desk.topics.decided, room))
    desk.restart()
    return desk


def with_enum(members):
    return f"{OLD}, e enum({','.join(repr(f'member {n}') for n in range(members))})"


def last(desk, table=TABLE):
    return next(v for v in reversed(desk.read("verdicts")) if v["table"] == table)


def largest(desk):
    return max(len(f"{each.key}{each.value}".encode()) for each in desk.committed)


def command(kind):
    return Command(kind=kind, table=TABLE, actor="ops", reason="why")


def script(text):
    at = Position(text="sent", log=SUBMITTED, order=())
    return Script(id=text, dialect="mysql", database="sales", ddl=text, position=at)


def test_a_verdict_sheds_its_oldest_eras_and_nobody_is_paused(desk):
    narrow(desk)
    changes = [ddl(20 + n, with_enum(100 + n)) for n in range(14)]
    desk.send(*changes).let_the_registry_answer()
    assert desk.history() == [("change", "resume")] * 14
    assert largest(desk) <= ROOM
    assert all(last(desk)["admitted"][each.shape.fingerprint] == ["*"] for each in changes)


def test_a_verdict_that_cannot_fit_is_a_hold_until_the_topics_take_more(desk):
    huge = ddl(20, with_enum(1000))
    narrow(desk).send(huge, ddl(30, ADDED, table=OTHER), request="r").let_the_registry_answer()
    hold = last(desk)
    assert (hold["action"], hold["admitted"], hold["revision"]) == ("pause", {}, 2)
    assert "too large" in hold["findings"][0]["message"]
    assert desk.history(OTHER) == [("change", "resume")]
    assert [reply["tables"] for reply in desk.read("replies")] == [{TABLE: 2, OTHER: 2}]
    assert largest(desk) <= ROOM

    assert narrow(desk).turn().history() == [("change", "pause")]
    assert desk.decider.troubled() == {TABLE: "its verdict is too large for Kafka"}
    assert narrow(desk, 10 * ROOM).turn().history()[1:] == [("config", "resume")]
    assert not desk.decider.troubled()
    assert last(desk)["admitted"][huge.shape.fingerprint] == ["*"]


def test_a_breaking_change_outlasts_the_hold_for_its_size(desk):
    narrow(desk).send(ddl(20, with_enum(1000).replace("10,2", "12,4")))
    assert [f["rule"] for f in last(desk)["findings"]] == ["shape-unknown", "decimal-rescaled"]
    assert narrow(desk, 10 * ROOM).turn().history() == [("change", "pause")]
    assert last(desk)["findings"][0]["rule"] != "shape-unknown"


def test_an_accept_under_the_hold_for_its_size_is_not_said_to_leave_the_baseline(desk):
    def request(observation, _):
        desk.send(*observation.events, request="r").let_the_registry_answer()
        return Reply(**desk.read("replies")[-1])

    narrow(desk).send(ddl(20, with_enum(1000).replace("10,2", "12,4")))
    store = Mock(verdict=lambda _: Verdict(**last(desk)), request=request)
    assert carry_out(store, "accept", TABLE, actor="ops", reason="why").note == "accepted"
    assert narrow(desk, 10 * ROOM).turn().history()[-1] == ("config", "resume")


def test_long_words_and_names_stop_nothing(desk):
    long = "x" * 2 * ROOM
    narrow(desk).send(ddl(20, RESCALED)).send(command("accept").but(reason=long))
    desk.send(ddl(30, OLD, table=f"shop.{long}")).send(command("pause").but(table=f"shop.y{long}"))
    desk.send(ddl(40, RESCALED, table=OTHER), request=long).let_the_registry_answer()
    assert desk.history() == [("change", "pause"), ("accept", "resume")]
    assert desk.history(OTHER) == [("change", "pause")]
    assert largest(desk) <= ROOM


def test_a_reply_for_very_many_tables_names_the_last_and_counts_the_rest(desk):
    names = [f"shop.sales.{n:0200}" for n in range(50)]
    narrow(desk, 8192).send(*(ddl(20, OLD, table=name) for name in names), request="r")
    (reply,) = desk.let_the_registry_answer().read("replies")
    assert 0 < reply["omitted"] < 50
    assert list(reply["tables"]) == names[reply["omitted"] :]


def test_a_broker_that_refuses_is_believed_if_it_says_less_and_else_halved(desk):
    topics = desk.topics
    room, refusal = Room(topics, {topics.state: 400_000}), TooLarge(topics.state)
    assert room.after(refusal, Room(topics, {topics.state: 300_000})).of(topics.state) == 300_000
    assert room.after(refusal, room).of(topics.state) == 200_000


def fail_for_the_table(monkeypatch, module, name):
    real = getattr(module, name)

    def faulty(state, *rest):
        return 1 / 0 if state.table == TABLE else real(state, *rest)

    monkeypatch.setattr(module, name, faulty)


@pytest.mark.parametrize(
    ("module", "name"), [(step, "answered"), (step, "_judged"), (publishing, "verdict")]
)
def test_a_table_that_cannot_be_decided_waits_for_a_release_that_can(
    desk, monkeypatch, module, name
):
    fail_for_the_table(monkeypatch, module, name)
    desk.send(ddl(20, ADDED), request="r").send(ddl(30, RESCALED), ddl(31, ADDED, table=OTHER))
    desk.let_the_registry_answer().send(command("accept"), request="s").restart()
    assert desk.turn().let_the_registry_answer().history() == [("change", "pause")]
    assert "ZeroDivisionError" in last(desk)["findings"][0]["message"]
    assert desk.history(OTHER) == [("change", "resume")]
    assert [bool(reply["refusal"]) for reply in desk.read("replies")] == [True, True]
    assert desk.decider.troubled() == {TABLE: "it cannot be decided"}

    monkeypatch.undo()
    desk.restart()
    desk.turn().let_the_registry_answer()
    assert "decimal-rescaled" in [finding["rule"] for finding in last(desk)["findings"]]
    revisions = [entry["revision"] for entry in desk.read("history") if entry["table"] == TABLE]
    assert revisions == list(range(2, 2 + len(revisions)))
    assert {action for _, action in desk.history()} == {"pause"}
    assert desk.send(command("accept")).let_the_registry_answer().history()[-1][1] == "resume"


def test_a_state_that_cannot_be_read_holds_its_table_until_it_is_given_up(desk):
    key = f"table/{TABLE}"
    desk.durable[key] = json.dumps(json.loads(desk.durable[key]) | {"eras": "damaged"})
    desk.restart(policy={"rules": {"column-added": "off"}})
    desk.turn().send(ddl(20, ADDED), ddl(21, RESCALED, table=OTHER))
    assert (desk.history(), desk.history(OTHER)) == ([("change", "pause")],) * 2
    desk.send(command("forget")).send(ddl(30, ADDED)).let_the_registry_answer()
    assert desk.history()[1:] == [("forget", "resume"), ("baseline", "resume")]
    assert last(desk)["revision"] == 4


def test_a_script_that_breaks_the_fold_holds_the_tables_that_it_names(desk, monkeypatch):
    desk.send(script("CREATE TABLE u (id int)")).let_the_registry_answer()
    with monkeypatch.context() as patch:
        patch.setattr(attempts, "fold", lambda *_, **__: 1 / 0)
        desk.send(script("ALTER TABLE u DROP id"))
    assert last(desk, "shop.sales.u")["action"] == "pause"
    desk.send(script("CREATE TABLE u (id int, n int)")).let_the_registry_answer()
    assert last(desk, "shop.sales.u")["action"] == "resume"


def stored(desk):
    records = StateRecords()
    for key, text in desk.durable.items():
        records.load(key, text)
    return set(records.section("table"))


def test_an_accepted_drop_is_forgotten_then_erased_and_its_revisions_go_on(desk):
    desk.send(Dropped(table=TABLE, position=binlog(20))).send(command("accept"))
    assert desk.turn(after=MONTH - 100).history()[2:] == []
    assert desk.turn(after=100).history()[2:] == [("forget", "resume")]
    desk.turn(after=MONTH)
    assert [each.key for each in desk.committed if each.value is None] == [TABLE]
    assert stored(desk) == {OTHER}

    desk.committed.clear()
    desk.restart()
    desk.send(command("pause"), request="r").send(ddl(30, "other text")).let_the_registry_answer()
    assert "not a known table" in desk.read("replies")[0]["refusal"]
    assert (last(desk)["revision"], last(desk)["action"]) == (5, "resume")


@pytest.mark.parametrize(
    "events",
    [
        [Dropped(table=TABLE, position=binlog(30))],
        [ddl(20, RESCALED), command("forget")],
        [
            ddl(20, RESCALED),
            ddl(25, OLD),
            Dropped(table=TABLE, position=binlog(30)),
            command("accept"),
        ],
        [command("pause"), command("forget")],
    ],
)
def test_a_table_with_a_hold_or_refused_rows_is_never_let_go(desk, events):
    before = desk.send(*events).let_the_registry_answer().history()
    assert desk.turn(after=MONTH).turn(after=MONTH).turn(after=MONTH).history() == before
    assert stored(desk) == {TABLE, OTHER}
