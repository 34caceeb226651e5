"""How holds begin and end."""

import pytest

from gatekeeper.model.events import DatabaseDropped, Dropped, RowsRemoved, Unfollowed
from tests.decision.story import TABLE, Story, binlog, ddl, probe, row

OLD = "id bigint PRIMARY KEY, total decimal(10,2), note varchar(40)"
RESCALED = OLD.replace("10,2", "12,4")
NO_NOTE = OLD.replace(", note varchar(40)", "")
BILLING = {"billing": {"table": TABLE, "columns": {"id": "int64", "total": "decimal(10,2)"}}}


def held(**config):
    return Story(**config).tell(ddl(10, OLD), row(11, OLD), ddl(20, RESCALED), row(21, RESCALED))


def test_a_breaking_change_pauses_and_names_its_column_and_position():
    verdict = held().verdict
    assert (verdict.action, verdict.revision) == ("pause", 2)
    assert [(f.rule, f.column) for f in verdict.findings] == [("decimal-rescaled", "total")]
    assert verdict.position == verdict.held_from == binlog(20)


def test_a_later_harmless_change_ends_no_hold():
    story = held().tell(ddl(30, RESCALED + ", extra int"))
    assert story.actions == ["resume", "pause", "pause"]
    assert story.verdict.held_from == binlog(20)


def test_a_revert_ends_the_hold_and_leaves_the_rows_between_blocked():
    story = held().tell(ddl(30, OLD))
    assert story.actions == ["resume", "pause", "resume"]
    assert not story.admits(row(21, RESCALED))
    (blocked,) = story.verdict.blocked
    assert blocked.consumers == ("*",)

    story.command("accept", blocked.fingerprint)
    assert story.admits(row(21, RESCALED))
    assert story.verdict.blocked == ()
    assert story.tell(ddl(40, RESCALED)).verdict.action == "pause", "the baseline did not move"


def test_an_accept_admits_every_route_and_the_steps_on_the_way():
    story = held().tell(ddl(30, RESCALED + ", extra int")).command("accept")
    assert story.verdict.action == "resume"
    assert story.admits(row(21, RESCALED))
    assert story.admits(row(11, OLD))
    assert (story.history[-1].actor, story.history[-1].reason) == ("ops", "why")


def test_an_accept_leaves_blocked_a_step_with_another_scale():
    story = held().tell(ddl(30, OLD.replace("10,2", "14,6"))).command("accept")
    assert not story.admits(row(21, RESCALED))


def test_an_accept_is_refused_once_the_table_has_changed_again():
    story = held()
    seen = story.verdict.fingerprint
    story.tell(ddl(30, RESCALED + ", extra int")).command("accept", seen)
    assert f"no longer {seen}" in story.refusal
    assert story.verdict.action == "pause"


def test_resume_lifts_only_a_manual_pause():
    story = held().command("pause").command("resume").command("resume")
    assert story.actions == ["resume", "pause", "pause", "pause"]
    story.command("pause").command("accept")
    assert (story.verdict.action, story.rules) == ("pause", ["manual-pause"])
    assert story.command("resume").verdict.action == "resume"


def test_only_the_consumers_that_read_a_dropped_column_pause():
    notes = {"notes": {"table": TABLE, "columns": {"note": "string"}}}
    story = Story(consumers=BILLING | notes).tell(ddl(10, OLD), ddl(20, NO_NOTE))
    assert story.verdict.action == "pause"
    assert story.verdict.consumers == {"billing": "resume", "notes": "pause"}
    assert story.verdict.admitted[story.verdict.fingerprint] == ("billing",)


def test_a_broken_contract_outlasts_an_accept_until_the_config_is_edited():
    story = held(consumers=BILLING).command("accept")
    assert (story.verdict.action, story.verdict.consumers) == ("resume", {"billing": "pause"})
    story.restart(consumers={"billing": {"table": TABLE, "columns": {"total": "decimal(12,4)"}}})
    assert story.verdict.consumers == {"billing": "resume"}
    assert story.history[-1].cause == "config"


@pytest.mark.parametrize(
    "changed", [OLD.replace(" PRIMARY KEY", " NOT NULL"), OLD.replace("varchar(40)", "int")]
)
def test_a_changed_key_or_cursor_pauses_a_consumer_whose_columns_still_fit(changed):
    consumers = {"billing": BILLING["billing"] | {"cursor": "note"}}
    story = Story(consumers=consumers).tell(ddl(10, OLD), ddl(20, changed))
    assert story.verdict.consumers == {"billing": "pause"}
    assert story.command("accept").verdict.consumers == {"billing": "resume"}


def test_warn_runs_everyone_and_shows_the_finding_until_it_is_accepted():
    story = held(policy={"on_drift": "warn"}, consumers=BILLING)
    story.tell(ddl(30, RESCALED + ", extra int"))
    assert not story.verdict.paused
    assert "decimal-rescaled" in story.rules
    assert "decimal-rescaled" not in story.command("accept").rules


def test_continue_keeps_the_finding_for_the_history_alone():
    story = held(tables={"shop.*": {"on_drift": "continue"}})
    assert (story.verdict.action, story.rules) == ("resume", [])
    assert [f.rule for f in story.history[-1].findings] == ["decimal-rescaled"]


def test_a_consumers_own_on_drift_wins_over_the_tables():
    def consumer(on_drift):
        return {"own": {"table": TABLE, "on_drift": on_drift}}

    assert held(consumers=consumer("warn")).verdict.consumers == {"own": "resume"}
    strict = held(policy={"on_drift": "warn"}, consumers=consumer("fail"))
    assert (strict.verdict.action, strict.verdict.consumers) == ("resume", {"own": "pause"})
    assert strict.command("accept").verdict.consumers == {"own": "resume"}


def test_a_relaxed_rule_ends_a_hold_without_an_event():
    story = held().restart(policy={"rules": {"decimal-rescaled": "notice"}})
    assert story.actions == ["resume", "pause", "resume"]


def test_a_restart_on_the_same_config_publishes_nothing():
    story = held().command("accept").tell(ddl(30, RESCALED + ", extra int"))
    records = len(story.records)
    assert len(story.restart().records) == records


def test_a_probe_proves_a_revert_only_where_there_is_no_log():
    alone = Story().tell(probe(1, OLD), probe(2, RESCALED), probe(3, OLD))
    assert alone.actions == ["resume", "pause", "resume"]
    assert held().tell(probe(2, RESCALED), probe(3, OLD)).actions == ["resume", "pause"]


def test_a_table_made_again_is_compared_with_its_earlier_shape():
    drop = Dropped(table=TABLE, position=binlog(20))
    story = Story().tell(ddl(10, OLD), drop, ddl(30, OLD), drop)
    assert (story.actions, story.rules) == (["resume", "pause", "resume"], ["rows-removed"])
    assert "column-dropped" in Story().tell(ddl(10, OLD), drop, ddl(30, NO_NOTE)).rules


def test_a_dropped_database_drops_its_tables_and_no_others():
    story = Story().tell(ddl(10, OLD), ddl(11, OLD, table="shop.sales_eu.t"))
    story.tell(DatabaseDropped(database="shop.sales", position=binlog(20)))
    assert [(e.table, e.action) for e in story.history[2:]] == [(TABLE, "pause")]


def test_a_truncate_is_told_once():
    truncate = RowsRemoved(table=TABLE, position=binlog(20))
    story = Story().tell(ddl(10, OLD), truncate, truncate, row(21, OLD))
    assert (story.actions, story.rules) == (["resume", "resume"], ["rows-removed"])


@pytest.mark.parametrize("complete", [ddl(40, OLD), probe(1, OLD)])
def test_an_unknown_shape_is_cleared_by_a_complete_sighting_and_not_by_rows(complete):
    lost = Unfollowed(table=TABLE, position=binlog(20), cause="line 1: unreadable")
    story = Story().tell(ddl(10, OLD), probe(0, OLD), lost, row(30, OLD))
    assert (story.verdict.action, story.verdict.columns) == ("pause", None)
    assert story.tell(complete).verdict.action == "resume"


def test_an_operator_clears_an_unknown_shape_and_later_rows_are_judged():
    lost = Unfollowed(table=TABLE, position=binlog(20), cause="line 1: unreadable")
    story = Story().tell(ddl(10, OLD), lost).command("accept")
    assert story.verdict.action == "resume"
    assert "decimal-rescaled" in story.tell(row(30, RESCALED)).rules


def test_a_table_first_met_in_an_alter_is_held_until_it_is_adopted():
    story = Story().sql("ALTER TABLE t ADD extra int")
    assert story.rules == ["shape-unknown"]
    story.tell(probe(1, OLD).but(adopt=True)).sql("ALTER TABLE t ADD extra int")
    assert (story.actions, story.rules) == (["pause", "resume", "resume"], ["column-added"])


def test_a_table_renamed_away_is_dropped_only_once_a_later_position_shows_it():
    away = Dropped(table=TABLE, position=binlog(20), renamed_to="shop.sales.u")
    story = Story().tell(ddl(10, OLD), away, row(25, OLD))
    assert story.actions == ["resume"]
    story.tell(ddl(30, OLD, table="shop.sales.other"))
    assert "renamed to shop.sales.u" in story.verdict.findings[0].message


def test_the_first_half_of_a_swap_delivered_again_drops_nothing():
    away = Dropped(table=TABLE, position=binlog(20), renamed_to="shop.sales._t_old")
    story = Story().tell(ddl(10, OLD), away, ddl(20, OLD), away)
    assert story.note(story.ledger.expire()).actions == ["resume"]


def test_a_script_is_folded_once_however_often_it_comes():
    story = Story().sql(f"CREATE TABLE t ({OLD})").sql(*["ALTER TABLE t ADD x int"] * 2, id="m1")
    assert story.actions == ["resume", "resume"]


def test_columns_that_trade_names_pause_the_table():
    story = Story().sql("CREATE TABLE t (a int, b int)")
    story.sql("ALTER TABLE t CHANGE a b int, CHANGE b a int FIRST")
    assert story.verdict.action == "pause"


def test_a_long_life_keeps_every_admission_in_a_bounded_state():
    shapes = [OLD.replace("40", str(40 + n)) for n in range(80)]
    story = Story().tell(*(ddl(10 + n, shape) for n, shape in enumerate(shapes)))
    assert all(story.admits(ddl(0, shape)) for shape in shapes)
    assert story.store.section("table")[TABLE].count('"standing"') == 64
    assert len(story.tell(ddl(10, shapes[0])).history) == 80


@pytest.mark.parametrize("on_drift", ["warn", "continue"])
def test_a_harmless_change_ends_no_hold_of_a_consumer_that_insists(on_drift):
    story = held(
        policy={"on_drift": on_drift}, consumers={"x": {"table": TABLE, "on_drift": "fail"}}
    )
    assert story.tell(ddl(30, RESCALED + ", extra int")).verdict.consumers == {"x": "pause"}


def test_the_steps_of_a_hold_are_not_offered_for_accepting_until_it_ends():
    story = held().tell(ddl(30, NO_NOTE))
    assert story.verdict.blocked == ()
    assert len(story.tell(ddl(40, OLD)).verdict.blocked) == 2


def test_a_relaxed_rule_admits_the_rows_that_it_had_blocked():
    story = held().tell(ddl(30, OLD))
    records = len(story.records)
    assert len(story.restart().records) == records
    assert story.restart(policy={"rules": {"decimal-rescaled": "notice"}}).admits(row(21, RESCALED))


@pytest.mark.parametrize(
    "later",
    [
        lambda n: RowsRemoved(table=TABLE, position=binlog(100 + n)),
        lambda n: ddl(100 + n, OLD.replace("40", str(41 + n))),
    ],
)
def test_blocked_rows_stay_blocked_however_long_ago_and_can_still_be_accepted(later):
    story = Story().tell(ddl(10, OLD), row(21, NO_NOTE), ddl(20, NO_NOTE), ddl(30, OLD))
    story.tell(*map(later, range(70)), row(22, NO_NOTE))
    assert not story.admits(row(22, NO_NOTE))
    for blocked in story.verdict.blocked:
        story.command("accept", blocked.fingerprint)
    assert story.admits(row(22, NO_NOTE))
