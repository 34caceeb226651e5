"""States inside a transaction that no row ever had."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.events import Dropped, Identity, IdentityChanged, Observation
from gatekeeper.model.routes import Route
from tests.decision.story import TABLE, Story, binlog, ddl, declared, row

T = "shop.sales.public.t"
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
START = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE t (id int PRIMARY KEY, m mood, price numeric(10,4), note text);
    CREATE TABLE log (line text)"""
TO_TEXT, BACK = "ALTER TABLE t ALTER m TYPE text", "ALTER TABLE t ALTER m TYPE mood USING m::mood"


def revisions(*statements, table=T, end="COMMIT"):
    """What the transaction adds to the table's history: each action, with its findings."""
    story = Story().sql(START, dialect="postgres")
    known = len(story.history)
    story.sql(";\n".join(("BEGIN", *statements, end)), dialect="postgres")
    return [
        (entry.action, sorted((f.rule, f.column) for f in entry.findings))
        for entry in story.history[known:]
        if entry.table == table
    ]


def paused(told):
    return any(action == "pause" for action, _ in told)


def test_a_new_table_may_get_its_key_in_the_next_statement():
    made = "CREATE TABLE n (id int)", "ALTER TABLE n ADD PRIMARY KEY (id)"
    assert revisions(*made, table="shop.sales.public.n") == [("resume", [])]


@pytest.mark.parametrize(
    "between",
    [
        "INSERT INTO t VALUES (1)",
        "update only public.t set note = ''",
        "SELECT backfill()",
        "WITH x AS (DELETE FROM t) SELECT 1",
        "DO $$ BEGIN UPDATE t SET note = ''; END $$",
    ],
)
def test_a_state_in_which_a_row_may_have_been_written_is_judged(between):
    assert paused(revisions(TO_TEXT, between, BACK))


@pytest.mark.parametrize(
    "between",
    [
        "INSERT INTO log VALUES ('x')",
        "CREATE INDEX ON t (m)",
        "SET LOCAL role = a",
        "SELECT setval('s', (SELECT max(id) FROM t))",
    ],
)
def test_a_state_in_which_none_was_is_skipped(between):
    assert revisions(TO_TEXT, between, BACK) == []


def test_statements_outside_a_transaction_are_each_judged():
    assert paused(revisions(TO_TEXT, "COMMIT", BACK, end="SELECT 1"))


@pytest.mark.parametrize(
    ("statements", "found"),
    [
        (
            ["DROP note", "ADD note text"],
            {("column-dropped", "note"), ("values-rewritten", "note")},
        ),
        (
            ["ADD memo text", "DROP note", "RENAME memo TO note"],
            {("column-dropped", "note"), ("values-rewritten", "note")},
        ),
        (
            ["ALTER price TYPE numeric(10,4) USING price * 100", "ADD a int"],
            {("values-rewritten", "price")},
        ),
        (
            ["ALTER price TYPE numeric(10,2)", "ALTER price TYPE numeric(10,4)"],
            {("values-rewritten", "price")},
        ),
        (["RENAME note TO a", "RENAME a TO b"], {("column-renamed", "note")}),
    ],
)
def test_what_a_skipped_state_did_to_stored_rows_counts(statements, found):
    ((action, findings),) = revisions(*(f"ALTER TABLE t {each}" for each in statements))
    assert action == "pause"
    assert found <= set(findings)


@pytest.mark.parametrize(
    ("harm", "undoing", "column"),
    [
        ("DROP note", "ADD note text", "note"),
        ("ALTER price TYPE int", "ALTER price TYPE numeric(10,4)", "price"),
    ],
)
def test_a_write_in_between_does_not_make_a_loss_of_values_a_revert(harm, undoing, column):
    told = revisions(f"ALTER TABLE t {harm}", "UPDATE t SET m = 'sad'", f"ALTER TABLE t {undoing}")
    action, findings = told[-1]
    assert action == "pause"
    assert ("values-rewritten", column) in findings


@pytest.mark.parametrize(
    "statements",
    [
        ["ADD a int", "DROP a"],
        ["RENAME note TO a", "RENAME a TO note"],
        ["ALTER price TYPE numeric(20,8)", "ALTER price TYPE numeric(10,4)"],
        ["DROP CONSTRAINT t_pkey", "ADD PRIMARY KEY (id)"],
        ["ALTER note TYPE varchar(255)", "ALTER note TYPE text"],
    ],
)
def test_a_round_trip_that_harms_no_value_is_no_change(statements):
    assert revisions(*(f"ALTER TABLE t {each}" for each in statements)) == []


def test_a_columns_first_default_counts():
    added = "ALTER TABLE t ADD a int NOT NULL DEFAULT 7"
    assert revisions(TO_TEXT, added, BACK, "ALTER TABLE t ALTER a DROP DEFAULT") == [
        ("resume", [("column-added", "a")]),
        ("resume", [("default-changed", "a")]),
    ]


def test_a_later_default_is_not_taken_for_what_old_rows_hold():
    told = revisions("ALTER TABLE t ADD a int", "ALTER TABLE t ALTER a SET DEFAULT 7")
    assert [findings for _, findings in told] == [
        [("column-added", "a")],
        [("default-changed", "a")],
    ]


def test_what_is_rolled_back_is_never_judged():
    harm = "ALTER TABLE t ALTER price TYPE int USING price * 100", "INSERT INTO t VALUES (1)"
    assert revisions(*harm, end="ROLLBACK") == []
    kept = "ALTER TABLE t ADD a int", "SAVEPOINT s", *harm, "ROLLBACK TO s"
    assert revisions(*kept) == [("resume", [("column-added", "a")])]


def test_a_schema_that_is_made_again_keeps_its_new_tables():
    again = "DROP SCHEMA public CASCADE", "CREATE TABLE t (id int PRIMARY KEY)", "COMMIT"
    story = Story().sql(START, ";".join(("BEGIN", *again)), dialect="postgres")
    story.sql("ALTER TABLE t ADD a int", dialect="postgres")
    assert [c.name for c in story.ledger.verdict(T).columns] == ["id", "a"]


def stated(offset, before, after, writes=0, **more):
    found = declared(before) if before else ColumnSet(columns=())
    return ddl(offset, after, **more).but(route=Route.TRIGGER, before=found, writes=writes)


def send(story, *events, transaction="7", now=NOON, **more):
    observation = Observation(source="shop", events=events, transaction=transaction, **more)
    outcome = story.ledger.decide(observation, now)
    story.note(outcome)
    return outcome


A, TEXT, WIDE = "id int, n int", "id int, n text", "id int, n bigint"
DETOUR = stated(20, A, TEXT), stated(21, TEXT, WIDE)


@pytest.fixture
def story():
    return Story().tell(stated(10, None, A))


def test_a_request_is_answered_only_with_the_verdict_even_across_a_restart(story):
    assert not send(story, DETOUR[0], request="first").replies
    story.restart()
    assert not send(story, DETOUR[1], request="second").replies
    outcome = send(story, commits=True, request="third")
    assert [reply.request for reply in outcome.replies] == ["first", "second", "third"]
    assert (story.actions, story.rules) == (["resume", "resume"], ["type-widened"])


def test_a_row_between_two_statements_has_the_first_judged(story):
    send(story, DETOUR[0], DETOUR[1].but(writes=1), commits=True)
    assert story.actions == ["resume", "pause", "resume"]


def test_the_next_transaction_ends_one_whose_end_was_not_told(story):
    send(story, DETOUR[0])
    send(story, DETOUR[1], transaction="8")
    assert story.actions == ["resume", "pause"]


def test_so_does_a_silence(story):
    send(story, DETOUR[0], request="asked")
    assert not story.ledger.expire(NOON - timedelta(seconds=1)).history
    outcome = story.ledger.expire(NOON)
    assert [entry.action for entry in outcome.history] == ["pause"]
    assert [reply.request for reply in outcome.replies] == ["asked"]


def test_a_swap_may_take_three_statements(story):
    new, old = f"{TABLE}2", f"{TABLE}1"
    send(
        story,
        Dropped(table=TABLE, renamed_to=old, position=binlog(20)),
        stated(20, A, A, table=old),
        stated(21, A, WIDE, table=new),
        Dropped(table=new, renamed_to=TABLE, position=binlog(22)),
        stated(22, WIDE, WIDE),
        commits=True,
    )
    story.note(story.ledger.expire())
    assert story.actions == ["resume", "resume"]


def test_an_identity_that_comes_back_never_changed(story):
    full, nothing = Identity(kind="full"), Identity(kind="nothing")
    lost = IdentityChanged(table=TABLE, position=binlog(20), before=full, after=nothing, writes=0)
    back = lost.but(position=binlog(21), before=nothing, after=full)
    send(story, lost, back, commits=True)
    assert story.actions == ["resume"]


@pytest.mark.parametrize("seed", range(30))
def test_redelivery_and_early_rows_change_nothing(story, seed):
    rng, last = random.Random(seed), f"{WIDE}, a int"
    statements = [*DETOUR, stated(22, WIDE, last)]
    story.tell(row(11, A))
    for _ in range(rng.randrange(3)):
        send(story, *statements[: rng.randint(1, 3)])
    for statement in statements:
        send(story, statement)
        if rng.random() < 0.4:
            story.tell(row(30, last))
    send(story, commits=True)
    send(story, *statements[rng.randrange(3) :], commits=True)
    assert story.actions == ["resume", "resume"]
    assert sorted(story.rules) == ["column-added", "type-widened"]
