"""One partition's decider, with the clock, the registry's thread and Kafka in the test's hands."""

import json
from concurrent.futures import Executor, Future
from datetime import UTC, datetime, timedelta

import pytest

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision import step
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.registration import Outage
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.events import Command, Dropped, Observation
from gatekeeper.policy.amendments import Amendment
from gatekeeper.registry.connect import open_registry
from gatekeeper.registry.subjects import Subjects
from gatekeeper.worker.decider.inbox import Inbox
from gatekeeper.worker.decider.journal import Input, Progress
from gatekeeper.worker.decider.partition import Clock, PartitionDecider
from gatekeeper.worker.decider.registrar import Registrar
from gatekeeper.worker.decider.room import Room
from tests.decision.story import TABLE, binlog, ddl, row

OLD = "id bigint PRIMARY KEY, total decimal(10,2)"
RESCALED, ADDED = OLD.replace("10,2", "12,4"), OLD + ", note int"
OTHER = "shop.sales.other"
START = datetime(2026, 1, 1, tzinfo=UTC)


class Desk(Executor):
    """Stands for Kafka, the clock and the registry's thread. Only what is committed survives."""

    partition, topics = 0, Topics(Config())
    room = Room(topics)

    def __init__(self, subjects):
        self.subjects, self.registry_up, self.seconds = subjects, True, 0
        self.observations, self.committed, self.durable = [], [], {}
        self.progress = Progress(partitions=1)
        self.amendments = []
        self.restart()

    def amend(self, **config):
        rules = rulebook(Config.model_validate(config))
        self.amendments.append(Amendment.after(self.current, rules, START, START))
        return self

    @property
    def current(self):
        return self.amendments[-1] if self.amendments else None

    def edits(self, since):
        return [edit for amendment in self.amendments[since:] for edit in amendment.edits]

    def restart(self, **config):
        self.records, self.inbox, self.jobs = StateRecords(), Inbox(), []
        for key, text in self.durable.items():
            self.records.load(key, text)
        clock = Clock(lambda: START + timedelta(seconds=self.seconds), lambda: self.seconds)
        registrar = Registrar(self._register, self, self.inbox.wake)
        self.amend(**config)
        self.decider = PartitionDecider(self, self.inbox, registrar, self, Config().worker, clock)

    def send(self, *events, request=None, delivered=True):
        value = Observation(source="shop", events=events, request=request).model_dump_json()
        self.observations.append(Input(len(self.observations), value.encode(), 0))
        if delivered:
            self.inbox.offer(self.observations[-1])
        return self.turn()

    def turn(self, after=0):
        self.seconds += after
        self.inbox.wake()
        self.decider.turn()
        return self

    def let_the_registry_answer(self):
        while self.jobs:
            future, job = self.jobs.pop(0)
            future.set_result(job())
            self.turn()
        return self

    def read(self, topic):
        name = getattr(self.topics, topic)
        return [json.loads(output.value) for output in self.committed if output.topic == name]

    def history(self, table=TABLE):
        return [(e["cause"], e["action"]) for e in self.read("history") if e["table"] == table]

    def submit(self, job):
        self.jobs.append((future := Future(), job))
        return future

    def inputs(self, start, most):
        return self.observations[start : start + most]

    def input_end(self):
        return len(self.observations)

    def commit(self, outputs, progress):
        self.committed += outputs
        self.durable |= self.records.drain()
        self.progress = progress

    def _register(self, batch):
        return self.subjects.register(batch) if self.registry_up else [Outage("down")] * len(batch)


@pytest.fixture
def desk(tmp_path):
    with open_registry(Config(state_dir=tmp_path)) as registry:
        desk = Desk(Subjects(registry, "gatekeeper"))
        desk.send(ddl(10, OLD), ddl(11, OLD, table=OTHER)).let_the_registry_answer()
        desk.committed.clear()
        yield desk


def test_a_registry_that_hangs_delays_no_other_tables_pause(desk):
    desk.send(ddl(20, ADDED)).send(ddl(30, RESCALED, table=OTHER))
    assert (desk.history(), desk.history(OTHER)) == ([], [("change", "pause")])
    assert desk.let_the_registry_answer().history() == [("change", "resume")]


@pytest.mark.parametrize("restart", [False, True])
def test_events_behind_a_registration_keep_their_order_and_their_reply(desk, restart):
    accept = Command(kind="accept", table=TABLE, actor="ops")
    desk.send(ddl(20, ADDED)).send(ddl(30, RESCALED)).send(accept, request="r")
    assert (desk.progress.next_offset, desk.read("replies")) == (4, [])
    if restart:
        desk.restart()
    desk.turn().let_the_registry_answer()
    assert desk.history() == [("change", "resume"), ("change", "pause"), ("accept", "resume")]
    assert [(r["request"], r["tables"]) for r in desk.read("replies")] == [("r", {TABLE: 4})]
    kept = {key.partition("/")[0] for key, text in desk.durable.items() if text}
    assert kept == {"table", "catalog:shop"}


def test_an_outage_holds_its_table_and_is_tried_again_each_second(desk):
    desk.registry_up = False
    assert desk.send(ddl(20, ADDED)).let_the_registry_answer().history() == [("change", "pause")]
    desk.registry_up = True
    assert desk.turn(after=0.9).jobs == []
    assert desk.turn(after=0.1).let_the_registry_answer().history()[1:] == [("registry", "resume")]


def test_a_table_renamed_away_is_dropped_when_the_timeout_is_over(desk):
    desk.send(Dropped(table=TABLE, position=binlog(20), renamed_to="shop.sales.u"))
    assert desk.turn(after=4).history() == []
    assert desk.turn(after=1).history() == [("change", "pause")]
    assert desk.read("history")[0]["at"] == "2026-01-01T00:00:05Z"


def test_what_faust_skipped_is_read_from_the_topic_and_what_it_repeats_is_not(desk):
    desk.send(ddl(20, RESCALED), delivered=False).send(ddl(30, OLD))
    desk.inbox.offer(desk.observations[1])
    assert desk.turn().history() == [("change", "pause"), ("change", "resume")]


def test_a_last_record_that_faust_never_delivers_is_found_by_the_chores(desk):
    desk.send(ddl(20, RESCALED), delivered=False)
    assert desk.turn(after=1).turn(after=1).turn().history() == [("change", "pause")]


def test_heartbeats_come_every_five_seconds(desk):
    for _ in range(11):
        desk.turn(after=1)
    assert [beat["at"][-3:] for beat in desk.read("heartbeats")] == ["05Z", "10Z"]


def test_another_config_judges_the_tables_again(desk):
    desk.send(ddl(20, RESCALED)).restart(policy={"rules": {"decimal-rescaled": "notice"}})
    assert desk.turn().let_the_registry_answer().history()[1:] == [("config", "resume")]


def test_a_fault_of_our_own_holds_one_table_and_the_rest_is_decided(desk, monkeypatch):
    def faulty(state, sighting, terms):
        return real(state, sighting, terms) if sighting.table == OTHER else 1 / 0

    real = step.apply_whole
    monkeypatch.setattr(step, "apply_whole", faulty)
    desk.send(ddl(20, ADDED), ddl(30, RESCALED, table=OTHER), request="r")
    rules = {entry["table"]: entry["findings"][0]["rule"] for entry in desk.read("history")}
    assert rules == {TABLE: "shape-unknown", OTHER: "decimal-rescaled"}
    assert [(d["offset"], d["table"]) for d in desk.read("dead_letters")] == [(1, TABLE)]
    assert ["ZeroDivisionError" in reply["refusal"] for reply in desk.read("replies")] == [True]


def test_new_terms_judge_every_table_again_and_the_history_says_what_changed(desk):
    desk.send(ddl(200, RESCALED))
    desk.amend(policy={"rules": {"decimal-rescaled": "notice"}}).turn().let_the_registry_answer()
    last = desk.read("history")[-1]
    assert (last["cause"], last["action"]) == ("config", "resume")
    assert last["reason"] == "policy.rules.decimal-rescaled is now notice"


def test_rows_wait_for_an_approved_statement_only_so_long_even_over_a_restart(desk):
    rename = {"rule": "column-renamed", "column": "total", "to": "sum"}
    approvals = [{"table": TABLE, "findings": [rename], "reason": "agreed"}]
    desk.amend(approvals=approvals).send(row(201, OLD.replace("total", "sum"))).restart(
        approvals=approvals
    )
    assert desk.turn(after=29).history() == []
    assert desk.turn(after=2).history() == [("change", "pause")]
