"""Every hold has a way out: the ones that an operator is shown work, and no other is shown."""

from typing import NamedTuple

import pytest

from gatekeeper.decision.registration import Outage, Unfit
from gatekeeper.model.changes import changes
from gatekeeper.model.findings import Rule
from gatekeeper.model.verdicts import Subject
from gatekeeper.operations.remedies import awaits_accept, revertible
from tests.decision.story import Story

MARIADB = (
    "CREATE TABLE t (id int PRIMARY KEY, n int, d decimal(9,2), at datetime, s varchar(9),"
    " e enum('a','b'), g int AS (n + 1) STORED)"
)
POSTGRES = "CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL"


class Hold(NamedTuple):
    rule: Rule
    change: str
    revert: str | None = None
    table: str = MARIADB


def altered(rule, change, revert=None, table=MARIADB):
    return Hold(rule, f"ALTER TABLE t {change}", revert and f"ALTER TABLE t {revert}", table)


def retyped(rule, column, new, old):
    return altered(rule, f"MODIFY {column} {new}", f"MODIFY {column} {old}")


HOLDS = [
    altered(Rule.COLUMN_DROPPED, "DROP s", "ADD s varchar(9) AFTER at"),
    altered(Rule.COLUMN_RENAMED, "RENAME COLUMN s TO z", "RENAME COLUMN z TO s"),
    altered(Rule.COLUMN_ADDED, "ADD z int", "DROP z"),
    altered(Rule.COLUMN_MOVED, "MODIFY n int FIRST", "MODIFY n int AFTER id"),
    altered(Rule.LEVEL, "ADD z int NOT NULL", "DROP z"),
    altered(Rule.REGISTRY_REFUSED, "ADD refused int", "DROP refused"),
    altered(Rule.KEY_CHANGED, "DROP PRIMARY KEY", "ADD PRIMARY KEY (id)"),
    altered(Rule.KEY_CHANGED, "ADD SYSTEM VERSIONING", "DROP SYSTEM VERSIONING"),
    retyped(Rule.TYPE_NARROWED, "s", "varchar(5)", "varchar(9)"),
    retyped(Rule.TYPE_WIDENED, "s", "varchar(20)", "varchar(9)"),
    retyped(Rule.TYPE_CHANGED, "s", "int", "varchar(9)"),
    retyped(Rule.NATIVE_TYPE_CHANGED, "s", "char(9)", "varchar(9)"),
    retyped(Rule.NULLABILITY_CHANGED, "s", "varchar(9) NOT NULL", "varchar(9)"),
    retyped(Rule.DEFAULT_CHANGED, "n", "int DEFAULT 1", "int"),
    retyped(Rule.DECIMAL_RESCALED, "d", "decimal(11,4)", "decimal(9,2)"),
    retyped(Rule.TIME_UNIT_CHANGED, "at", "datetime(6)", "datetime"),
    retyped(Rule.TIME_ZONE_CHANGED, "at", "timestamp", "datetime"),
    retyped(Rule.ENUM_MEMBER_REMOVED, "e", "enum('a')", "enum('a','b')"),
    retyped(Rule.ENUM_MEMBER_ADDED, "e", "enum('a','b','c')", "enum('a','b')"),
    retyped(Rule.ENUM_REORDERED, "e", "enum('b','a')", "enum('a','b')"),
    altered(Rule.VALUES_REWRITTEN, "MODIFY g int AS (n + 2) STORED"),
    altered(Rule.ROWS_REMOVED, "DROP PARTITION p"),
    altered(Rule.ROWS_ADDED, "IMPORT TABLESPACE"),
    altered(Rule.SHAPE_UNKNOWN, "ADD z"),
    Hold(Rule.TABLE_DROPPED, "DROP TABLE t"),
    altered(Rule.IDENTITY_CHANGED, "REPLICA IDENTITY NOTHING", "REPLICA IDENTITY FULL", POSTGRES),
    altered(Rule.UNPUBLISHED, "SET UNLOGGED", table=POSTGRES),
]
every_hold = pytest.mark.parametrize("hold", HOLDS, ids=lambda hold: hold.change)


class Registrar:
    def register(self, batch):
        answers = {"refused": Unfit("no"), "unanswered": Outage("down")}
        stored = Subject(name="s", version=1, id=1, generation=1)
        return [answers.get(each.shape.columns[-1].name, stored) for each in batch]


class Scene:
    def __init__(self, hold, **config):
        self._rule = hold.rule
        self._dialect = "postgres" if hold.table is POSTGRES else "mariadb"
        settable = hold.rule is not Rule.MANUAL_PAUSE
        policy = {"rules": {hold.rule: "breaking"} if settable else {}}
        self.story = Story(Registrar(), policy=policy, **config)
        self.run(hold.table)
        assert not self.verdict.paused
        self.run(hold.change)

    def run(self, script):
        self.story.sql(script, dialect=self._dialect)

    def command(self, kind):
        self.story.command(kind, table=self.verdict.table)

    @property
    def verdict(self):
        return self.story.records[-1]

    @property
    def harms(self):
        return {finding.rule: finding for finding in self.verdict.findings if finding.breaking}

    @property
    def hint(self):
        return self.harms[self._rule].hint


def test_no_rule_is_left_out():
    apart = {Rule.CONTRACT, Rule.MANUAL_PAUSE, Rule.REGISTRY_UNAVAILABLE}
    apart |= {Rule.VALUES_GREW, Rule.CONTENTS_UNJUDGED}
    assert {hold.rule for hold in HOLDS} | apart == set(Rule)


@every_hold
def test_an_accept_is_offered_and_ends_it_for_good(hold):
    scene = Scene(hold)
    assert scene.verdict.paused
    assert scene.hint or hold.rule.default == "notice"
    assert awaits_accept(scene.verdict)
    scene.command("accept")
    assert not scene.verdict.paused
    scene.story.restart()
    assert not scene.verdict.paused


@every_hold
def test_a_revert_is_offered_only_where_there_is_one_and_ends_it(hold):
    scene = Scene(hold)
    assert revertible(*changes([scene.verdict])) == bool(hold.revert)
    if hold.revert:
        scene.run(hold.revert)
        assert not scene.verdict.paused
    elif hold.rule.default == "breaking":
        assert ("adopt" if hold.rule is Rule.SHAPE_UNKNOWN else "accept") in scene.hint


@every_hold
@pytest.mark.parametrize("severity", ["notice", "off"])
def test_relaxing_its_rules_ends_it(hold, severity):
    scene = Scene(hold)
    scene.story.restart(policy={"rules": dict.fromkeys(scene.harms, severity)})
    assert not scene.verdict.paused


@every_hold
def test_tolerating_drift_ends_it(hold):
    scene = Scene(hold)
    scene.story.restart(policy={"on_drift": "warn"})
    assert not scene.verdict.paused


def test_a_broken_contract_ends_with_the_edit_that_its_hint_names():
    def reading(*columns):
        return {"own": {"table": "shop.sales.t", "columns": dict.fromkeys(columns, "int64")}}

    scene = Scene(altered(Rule.CONTRACT, "DROP n"), consumers=reading("id", "n"))
    scene.command("accept")
    assert (scene.verdict.paused, awaits_accept(scene.verdict)) == (True, False)
    assert "contract" in scene.hint
    scene.story.restart(consumers=reading("id"))
    assert not scene.verdict.paused


def test_a_manual_pause_ends_with_the_resume_that_its_hint_names():
    scene = Scene(altered(Rule.MANUAL_PAUSE, "FORCE"))
    scene.command("pause")
    assert (scene.verdict.paused, awaits_accept(scene.verdict)) == (True, False)
    assert "resume" in scene.hint
    scene.command("resume")
    assert not scene.verdict.paused


def test_a_registry_that_never_answers_is_left_by_the_setting_that_the_hint_names():
    scene = Scene(altered(Rule.REGISTRY_UNAVAILABLE, "ADD unanswered int"))
    scene.command("accept")
    assert (scene.verdict.paused, awaits_accept(scene.verdict)) == (True, False)
    assert "registry-unavailable to notice" in scene.hint
    scene.story.restart(policy={"rules": {"registry-unavailable": "notice"}})
    assert not scene.verdict.paused
