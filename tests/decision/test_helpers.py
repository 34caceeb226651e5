"""Online schema changes, in the statements that each tool's source builds."""

import pytest

from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.routes import Route
from tests.decision.story import Story, ddl, declared, row

T = "shop.sales.public.t"
UUID = "6ace8bce_f732_11ea_87e9_f875a4d24e90"


@pytest.mark.parametrize(
    ("dialect", "shadow", "archive", "beside"),
    [
        ("mysql", "_t_gho", "_t_20260101120000_del", "_t_ghk"),
        ("mysql", "_t_new", "_t_old_20260101_120000", "_spirit_sentinel"),
        ("mysql", "lhmn_t", "lhma_2026_01_01_12_00_00_000_t", "_t_chkpnt"),
        ("mysql", f"_{UUID}_20260101120000_vrepl", "_vt_HOLD_6ace8bce_20260101120000", "_vt_drp_6"),
        ("postgres", "pgosc_st_t_714a8b", "pgosc_op_table_t", "pgosc_at_t_714a8b"),
        ("postgres", "_t_new", "_pgroll_del_t", "repack.log_16400"),
    ],
)
@pytest.mark.parametrize(
    ("columns", "action"), [("id int, n bigint", "resume"), ("id int", "pause")]
)
def test_only_the_table_itself_is_judged(dialect, shadow, archive, beside, columns, action):
    story = Story().sql(
        "CREATE TABLE t (id int, n int)",
        f"CREATE TABLE {beside} (id int)",
        f"CREATE TABLE {shadow} ({columns})",
        f"ALTER TABLE t RENAME TO {archive}; ALTER TABLE {shadow} RENAME TO t",
        f"DROP TABLE {archive}, {beside}",
        dialect=dialect,
    )
    story.note(story.ledger.expire())
    told = [(entry.table.rpartition(".")[2], entry.action) for entry in story.history]
    assert told == [("t", "resume"), ("t", action)]


def test_a_users_table_in_a_schema_of_the_same_name_is_no_helper():
    story = Story().sql("CREATE TABLE repack.orders (id int); CREATE TABLE migrations (id int)")
    assert len(story.history) == 2


def pgroll(was, becomes, *then, upto=None):
    steps = [
        f"ADD _pgroll_new_note {becomes}",
        "ADD IF NOT EXISTS _pgroll_needs_backfill boolean DEFAULT true",
        "DROP IF EXISTS note",
        "DROP IF EXISTS _pgroll_needs_backfill",
        "RENAME _pgroll_new_note TO note",
        *then,
    ]
    reader = {"table": T, "columns": ["id", "note"]}
    story = Story(consumers={"reader": reader})
    story.sql(f"CREATE TABLE t (id int PRIMARY KEY, note {was})", dialect="postgres")
    story.sql(*(f"ALTER TABLE t {step}" for step in steps[:upto]), dialect="postgres")
    return story


def last_rules(story):
    return [finding.rule for finding in story.history[-1].findings]


def anyone_paused(story):
    return any("pause" in (entry.action, *entry.consumers.values()) for entry in story.history)


def test_pgroll_widens_a_column_with_no_pause_and_warns_of_its_up():
    story = pgroll("varchar(10)", "text")
    assert (last_rules(story), anyone_paused(story)) == (["type-widened"], False)
    assert "refresh copies of note" in story.history[1].findings[0].hint
    assert not any(era.renames for era in story.ledger.verdict(T).stretches)


def test_a_column_that_pgroll_makes_required_again_was_never_optional():
    story = pgroll("varchar(10) NOT NULL", "text", "ALTER note SET NOT NULL")
    assert (last_rules(story), anyone_paused(story)) == (["type-widened"], False)


def test_a_harmful_change_through_pgroll_is_named_for_what_it_is():
    story = pgroll("numeric(10,2)", "numeric(12,4)")
    assert story.history[-1].action == "pause"
    assert "decimal-rescaled" in last_rules(story)
    assert "column-dropped" not in last_rules(story)


def test_a_replacement_that_stops_halfway_is_a_drop():
    story = pgroll("varchar(10)", "text", upto=4)
    assert not anyone_paused(story)
    story.note(story.ledger.expire())
    assert story.history[-1].action == "pause"
    assert "column-dropped" in last_rules(story)


def test_a_rollback_and_a_new_column_pause_nobody():
    story = pgroll("varchar(10)", "text", upto=2).sql(
        "ALTER TABLE t DROP _pgroll_new_note",
        "ALTER TABLE t DROP _pgroll_needs_backfill",
        "ALTER TABLE t ADD _pgroll_new_memo text",
        "ALTER TABLE t RENAME _pgroll_new_memo TO memo",
        dialect="postgres",
    )
    assert (last_rules(story), anyone_paused(story)) == (["column-added"], False)


BOTH, GAP = "id int, n int, _pgroll_new_n bigint", "id int, _pgroll_new_n bigint"


def test_rows_alone_show_the_change_of_type():
    story = Story().tell(row(10, "id int, n int"), row(20, BOTH), row(30, "id int, n bigint"))
    assert (story.actions, story.rules) == (["resume"] * 3, ["type-widened"])


def test_a_row_that_is_written_between_the_drop_and_the_rename_is_refused():
    def stated(offset, columns, **more):
        return ddl(offset, columns, **more).but(route=Route.TRIGGER)

    lacking, whole = row(31, GAP), row(41, "id int, n bigint")
    story = Story().tell(stated(10, "id int, n int"), stated(20, BOTH), stated(30, GAP), lacking)
    story.tell(stated(40, "id int, n bigint", renames={"_pgroll_new_n": "n"}), whole)
    assert (story.verdict.action, story.admits(lacking), story.admits(whole)) == (
        "resume",
        False,
        True,
    )
    assert ColumnSet(columns=story.verdict.columns).columns == declared("id int, n bigint").columns
