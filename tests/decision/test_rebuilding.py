"""A state that is lost, and worked back from the verdicts and the history alone."""

from collections import defaultdict

import pytest

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.rebuilding import Rebuilder
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.tables import Dialect
from tests.decision.story import TABLE, Story, ddl, row

OLD = "id bigint PRIMARY KEY, total decimal(10,2), note varchar(40)"
RESCALED, SHORTENED = OLD.replace("10,2", "12,4"), OLD.replace("40", "10")


def lose(story, *, history=True):
    entries = defaultdict(list)
    for entry in story.history if history else ():
        entries[entry.table].append(entry)
    story.store, before = StateRecords(), story.verdict
    dialects = {"shop": Dialect.MYSQL}
    Rebuilder(rulebook(Config()), story.store, {TABLE: before}, entries, dialects).finish()
    after = story.restart().verdict
    assert (after.revision, after.action) == (before.revision, before.action)
    return story


@pytest.mark.parametrize("history", [True, False])
def test_a_hold_outlasts_the_next_change_and_ends_with_a_revert(history):
    story = lose(Story().tell(ddl(10, OLD), ddl(20, RESCALED)), history=history)
    assert story.tell(ddl(30, RESCALED + ", more int")).verdict.paused
    assert not story.tell(ddl(40, OLD)).verdict.paused


@pytest.mark.parametrize("history", [True, False])
def test_the_baseline_keeps_its_own_key(history):
    rekeyed = OLD.replace(" PRIMARY KEY", " NOT NULL") + ", PRIMARY KEY (id, note)"
    story = lose(Story().tell(ddl(10, OLD), ddl(20, rekeyed)), history=history)
    assert "key-changed" in story.tell(ddl(30, rekeyed + ", more int")).rules


@pytest.mark.parametrize("history", [True, False])
def test_refused_rows_that_look_like_the_others_stay_refused_until_admitted(history):
    story = Story().tell(ddl(10, OLD), row(11, OLD), ddl(20, SHORTENED), ddl(30, OLD))

    def eras():
        shown = row(0, OLD).shape.fingerprint
        return [(e.starts[0].order, e.may_show(shown), e.consumers) for e in story.verdict.eras]

    before = eras()
    lose(story, history=history).tell(row(21, OLD), row(31, OLD))
    assert (
        eras() == before == [((1, 10), True, ("*",)), ((1, 20), True, ()), ((1, 30), True, ("*",))]
    )
    story.command("accept", story.verdict.blocked[0].fingerprint, only="earlier")
    assert all(consumers for _, _, consumers in eras())


def test_a_manual_pause_stays():
    story = lose(Story().tell(ddl(10, OLD)).command("pause"))
    assert not story.command("resume").verdict.paused


def test_a_script_after_the_loss_is_later_than_those_before_it():
    story = Story().sql(
        f"CREATE TABLE t ({OLD})", "ALTER TABLE t ADD a int", "ALTER TABLE t ADD b int"
    )
    assert lose(story).sql("ALTER TABLE t DROP note").rules == ["column-dropped"]


def test_a_forgotten_table_comes_back_with_its_refused_rows():
    story = Story().tell(ddl(10, OLD), row(11, OLD), ddl(20, RESCALED)).command("forget")
    assert lose(story).verdict.forgotten
    assert story.tell(row(21, RESCALED)).verdict.paused
