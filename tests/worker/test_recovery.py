"""`recover` on the embedded broker, with the topics that a loss leaves."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from gatekeeper.cdc.record import Origin
from gatekeeper.cli.app import app
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.kafka import clients
from gatekeeper.kafka.losses import Remains
from gatekeeper.kafka.topics import Topics, ensure_topics
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Command, Observation, Script
from gatekeeper.model.positions import SUBMITTED
from gatekeeper.model.verdicts import Heartbeat
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.worker.decider.recovery import recover
from gatekeeper.worker.decider.resubmissions import Resubmissions
from gatekeeper.worker.decider.routing import home
from tests.harness import records
from tests.processes import write_config

HOUR_AGO = int(time.time() - 3600) * 1000
LOST_AT = HOUR_AGO + 60_000


def script(offset, ddl):
    at = Origin("gatekeeper.ddl", 0, offset, HOUR_AGO + offset).position().but(log=SUBMITTED)
    return Script(id=str(offset), dialect="mysql", database="sales", ddl=ddl, position=at)


P = script(0, "CREATE TABLE p (id int PRIMARY KEY, note varchar(40))")
Q = script(1, "CREATE TABLE q (id int PRIMARY KEY, y int, z int)")
SHORTENED = script(2, "ALTER TABLE p MODIFY note varchar(10)")
DROP_Y, DROP_Z = script(3, "ALTER TABLE q DROP y"), script(4, "ALTER TABLE q DROP z")
ACCEPT = Command(kind="accept", table="shop.sales.q", actor="ops", reason="ready")


def decided(*events):
    now = datetime.fromtimestamp(HOUR_AGO / 1000 + 1, UTC)
    return Ledger(Rulebook()).decide(Observation(source="shop", events=events), now)


class Remnants:
    def __init__(self, config):
        self.config, self.topics = config, Topics(config)
        self.number = home("shop", ensure_topics(config))
        self._producer = clients.producer(config)

    def observe(self, *events, at=HOUR_AGO):
        text = Observation(source="shop", events=events).model_dump_json()
        self._put(self.topics.observations, "shop", text, at)

    def tell(self, topic, verdicts):
        for verdict in verdicts:
            self._put(topic, verdict.table, verdict.text, HOUR_AGO + 1000)

    def beat(self, **told):
        at = datetime.fromtimestamp(LOST_AT / 1000, UTC)
        beat = Heartbeat(partition=self.number, at=at, **told)
        self._put(self.topics.heartbeats, str(self.number), beat.model_dump_json(), LOST_AT)

    def recover(self, **how):
        return {t.table: t.paused for tables in recover(self.config, **how) for t in tables}

    def _put(self, topic, key, text, at):
        self._producer.produce(topic, text, key, self.number, timestamp=at)
        assert self._producer.flush(60) == 0


@pytest.fixture
def left(embedded_kafka, tmp_path):
    return Remnants(Config(kafka=embedded_kafka, state_dir=tmp_path))


def test_news_among_what_was_scanned_again_is_left_for_the_worker(left):
    left.tell(left.topics.verdicts, decided(P, Q, DROP_Y, ACCEPT).verdicts)
    left.beat(next_offset=2, tables=2)
    left.observe(P, Q, DROP_Y, DROP_Z, at=LOST_AT + 10_000)
    assert left.recover() == {"shop.sales.p": False, "shop.sales.q": False}
    assert dict(records(left.config, left.topics.state))["progress"]["next_offset"] == 0


def test_with_no_verdict_left_a_hold_stands_before_anything_is_published(left):
    left.observe(P)
    left.observe(SHORTENED)
    left.beat(next_offset=2, tables=1)
    left.number ^= 1  # One that only ever had a mistyped command is no reason to refuse.
    left.beat(next_offset=1, tables=0)
    assert left.recover() == {"shop.sales.p": True}
    with closing(Remains(left.config)) as remains:
        assert "was lost" in remains.loss_of_verdicts()


@pytest.mark.parametrize(("first", "tables"), [(0, 2), (1, None)])
def test_a_table_that_the_history_lacks_is_not_forgotten_unasked(left, first, tables):
    left.tell(left.topics.history, decided(Q, DROP_Y).history[first:])
    left.beat(next_offset=9, tables=tables)
    with pytest.raises(InputError, match="recover --partial"):
        left.recover()
    assert left.recover(partial=True) == {"shop.sales.q": True}


def test_no_command_answers_from_half_of_the_verdicts(left, tmp_path):
    left.tell(left.topics.verdicts, decided(Q).verdicts)
    left.number ^= 1
    left.tell(left.topics.history, decided(P, SHORTENED).history)
    config = write_config(tmp_path, {"kafka": dict(left.config.kafka)})
    for command in (["changes"], ["status", "--consumer", "*", "--ignore-silence"]):
        failure = CliRunner().invoke(app, [*command, "--config", str(config)]).exception
        assert "does not show which tables are paused" in str(failure)


def test_a_verdict_of_the_first_release_tells_which_scripts_were_decided():
    last = decided(Q, DROP_Y).verdicts[-1]
    old = json.loads(last.but(eras=()).text)
    del old["position"]["record"], old["position"]["record_ms"]
    resubmissions = Resubmissions(StateRecords())
    resubmissions.close_past([last.model_validate(old)])
    again = Observation(source="shop", events=(Q, DROP_Y, DROP_Z))
    assert resubmissions.sift(again).events == (DROP_Z,)
