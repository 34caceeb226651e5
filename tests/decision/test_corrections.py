"""A script that failed is sent again, corrected, under its id."""

from contextlib import suppress

import pytest

from gatekeeper.decision.ledger.records import MARK
from gatekeeper.model.errors import InputError
from tests.ddl.guarded import entity_framework
from tests.decision.story import Story

TABLE = "shop.sales.orders"
TABLES = "CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY)"


def sent(story, *texts, id="V2", **more):
    for text in texts:
        with suppress(InputError):
            story.sql(text, id=id, **more)
        story.restart()
    return story


def actions(story):
    return [entry.action for entry in story.history if entry.table == TABLE]


def state(story, table=TABLE):
    verdict = story.ledger.verdict(table)
    return verdict.action, verdict.columns and [column.name for column in verdict.columns]


@pytest.mark.parametrize("dialect", ["mysql", "postgres", "sqlserver"])
@pytest.mark.parametrize(
    "fault",
    [
        "ALTER TABLE orders ADD",
        "ALTER TABLE orders DROP COLUMN x",
        "ALTR orders ADD b int",
        "ALTER TABLE orders ADD b varchar(9) DEFAULT 'x",
    ],
)
def test_a_correction_ends_as_if_it_had_been_sent_first(dialect, fault):
    script = (
        "ALTER TABLE items ADD a int; ALTER TABLE orders ADD a int; {};"
        " ALTER TABLE orders ADD c int; ALTER TABLE items ADD c int"
    )
    broken, mended = script.format(fault), script.format("ALTER TABLE orders ADD b int")
    story = sent(Story().sql(TABLES, dialect=dialect), broken, dialect=dialect)
    seen = len(story.history)
    story.sql(f"-- mended\n{mended}", id="V2", dialect=dialect)
    items, orders = sorted(story.ledger.tables())
    assert state(story, orders) == ("resume", ["id", "a", "b", "c"])
    assert state(story, items) == ("resume", ["id", "a", "c"])
    assert {entry.action for entry in story.history[seen:]} == {"resume"}

    story.store.drain()
    story.sql(broken, f"-- mended\n{mended}", id="V2", dialect=dialect)
    assert story.store.drain() == {}


def test_a_correction_that_fails_too_keeps_the_hold_until_one_does_not():
    story = sent(
        Story().sql(TABLES), "ALTER TABLE orders ADD", "ALTR orders", "ALTER TABLE orders DROP x"
    )
    assert actions(story) == ["resume", "pause"]
    assert state(sent(story, "ALTER TABLE orders ADD b int")) == ("resume", ["id", "b"])


def test_a_correction_that_leaves_the_statement_out_ends_the_hold():
    story = sent(Story().sql(TABLES), "ALTER TABLE items ADD a int; ALTER TABLE orders ADD")
    assert state(sent(story, "ALTER TABLE items ADD a int")) == ("resume", ["id"])


def test_a_breaking_correction_never_resumes_the_table_on_its_way():
    story = Story().sql(TABLES, "ALTER TABLE orders ADD a int")
    seen = len(actions(story))
    sent(story, "ALTER TABLE orders DROP", "ALTER TABLE orders DROP a")
    assert (actions(story)[seen:], [f.rule for f in story.ledger.verdict(TABLE).findings]) == (
        ["pause", "pause"],
        ["column-dropped"],
    )


def test_use_runs_again_and_tells_like_statements_apart():
    story = Story().sql(TABLES, "CREATE TABLE eu.orders (id int)")
    script = "ALTER TABLE orders ADD a int; USE eu; {}; ALTER TABLE orders ADD a int"
    sent(story, script.format("ALTR"), script.format("ALTER TABLE orders ADD b int"))
    assert state(story) == ("resume", ["id", "a"])
    assert state(story, "shop.eu.orders") == ("resume", ["id", "b", "a"])


def test_a_correction_runs_the_guarded_statement_that_failed_and_no_other():
    def script(action):
        altered = ("items ADD a int", f"orders {action}", "items ADD b int")
        return entity_framework("mysql", [f"ALTER TABLE {each}" for each in altered])

    story = sent(Story().sql(TABLES), script("ADD"), script("ADD c int"))
    assert state(story) == ("resume", ["id", "c"])
    assert state(story, "shop.sales.items") == ("resume", ["id", "a", "b"])


def test_a_statement_that_was_rolled_back_is_run_again():
    script = "BEGIN; ALTER TABLE items ADD a int; ALTER TABLE orders ADD {}"
    story = Story().sql(TABLES, dialect="postgres")
    sent(story, script.format("; ROLLBACK"), script.format("b int; COMMIT"), dialect="postgres")
    assert state(story, "shop.sales.public.items")[1] == ["id", "a"]


def test_a_table_that_the_failed_script_made_whole_again_is_not_walked_back():
    script = (
        "CREATE TABLE orders (id int PRIMARY KEY{});"
        " CREATE TABLE orders (id int PRIMARY KEY, a int); ALTER TABLE orders ADD b int"
    )
    story = sent(Story().sql(TABLES), script.format(", id int"))
    before = actions(story)
    assert state(sent(story, script.format(""))) == ("resume", ["id", "a", "b"])
    assert actions(story) == before


def test_a_table_that_another_script_altered_meanwhile_stays_unknown():
    story = sent(Story().sql(TABLES), "ALTER TABLE orders ADD")
    story.sql("ALTER TABLE orders MODIFY id text")
    assert state(sent(story, "ALTER TABLE orders ADD b int")) == ("pause", None)


def test_positions_rise_through_a_correction():
    story = sent(Story().sql(TABLES), "ALTER TABLE orders ADD", "ALTER TABLE orders ADD b int")
    story.sql("ALTER TABLE orders ADD c int")
    assert [e.position.order[0] for e in story.history if e.table == TABLE] == [1, 2, 3, 4]


def test_another_text_under_the_id_of_a_script_that_applied_is_refused():
    story = Story().sql(TABLES).sql("ALTER TABLE orders ADD a int", id="V2")
    with pytest.raises(InputError, match="'V2' is that of another script"):
        story.sql("ALTER TABLE orders ADD b int", id="V2")
    assert state(story) == ("resume", ["id", "a"])


def test_an_id_that_the_release_recorded_is_still_applied_once():
    story = Story().sql(TABLES)
    story.store.load("script:shop/V2", MARK)
    assert state(story.sql("ALTER TABLE orders ADD a int", id="V2")) == ("resume", ["id"])
