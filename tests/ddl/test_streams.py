"""Statements that leave a table's shape alone, and make its stream carry less."""

import pytest

from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation
from gatekeeper.model.tables import Dialect
from gatekeeper.operations.adoption import from_dump
from tests.ddl.folding import Folder
from tests.ddl.streams import BY_INDEX, CASES, FOR, FULL, LOST, TABLES, USING, P, told
from tests.decision.story import Story

EVERY_TABLE = "t: leaves; u: leaves; v: leaves"
TREE = """CREATE TABLE s (id int NOT NULL) PARTITION BY RANGE (id);
CREATE TABLE a PARTITION OF s FOR VALUES FROM (0) TO (9); CREATE TABLE b (id int NOT NULL)"""


def after(before):
    folder = Folder("postgres")
    folder.run(TABLES + before)
    return folder


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.change[:70])
def test_only_a_stream_that_changes_is_told_of(case):
    events = after(case.before).run(case.change)
    assert told(events) == case.told
    assert not any("hunter2" in getattr(event, "cause", "") for event in events)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (f"{P} DROP TABLE u", "u: leaves"),
        (f"{P} DROP TABLE never_seen", "never_seen: leaves"),
        (f"{P} ADD TABLE t (id), never_seen; {P} OWNER TO app", ""),
        (f"{P} SET TABLE t (id, code), u", "t: leaves note; v: leaves"),
        (f"{P} DROP TABLES IN SCHEMA app", "v: leaves"),
        (f"{P} DROP TABLE u; {P} SET (publish = 'insert')", EVERY_TABLE),
        (f"BEGIN; {P} DROP TABLE u; {P} ADD TABLE u; COMMIT", ""),
        ("DROP PUBLICATION p", EVERY_TABLE),
        ("DROP PUBLICATION IF EXISTS dbz_publication", EVERY_TABLE),
        (f"DROP PUBLICATION IF EXISTS p; {FOR} TABLE t", ""),
    ],
)
def test_a_publication_that_was_made_elsewhere_is_presumed_to_send_everything(change, expected):
    assert told(after("").run(change)) == expected


def test_generated_columns_leave_with_the_option_that_sent_them():
    folder = after(f"""ALTER TABLE u ADD g int GENERATED ALWAYS AS (id + 1) STORED;
        {FOR} TABLE u WITH (publish_generated_columns = stored)""")
    assert told(folder.run(f"{P} SET (publish_generated_columns = none)")) == "u: leaves g"


@pytest.mark.parametrize(("between", "expected"), [("DELETE FROM t", "t: leaves"), ("NULL", "")])
def test_a_block_may_write_while_a_table_is_out(between, expected):
    body = f"ALTER TABLE t SET UNLOGGED; {between}; ALTER TABLE t SET LOGGED"
    assert told(after("").run(f"DO $$ BEGIN {body}; END $$")) == expected


@pytest.mark.parametrize("between", ["UPDATE t SET note = ''", "COMMIT; BEGIN"])
def test_a_table_that_is_out_while_rows_are_written_has_lost_them(between):
    script = f"BEGIN; {P} DROP TABLE t; {between}; {P} ADD TABLE t; COMMIT"
    assert told(after(f"{FOR} TABLE t").run(script)) == "t: leaves"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("DROP INDEX i", LOST),
        (f"{P} DROP TABLE u", "u: leaves"),
        ("ALTER TABLE t SET UNLOGGED", "t: leaves"),
        ("DROP INDEX i; ELSE CREATE UNIQUE INDEX j ON t (id)", LOST),
        (f"{FOR} TABLE t", ""),
        (f"{P} ADD TABLE u (id)", ""),
    ],
)
def test_a_branch_that_may_run_counts(statement, expected):
    block = f"DO $$ BEGIN IF random() > 0.5 THEN {statement}; END IF; END $$"
    assert told(after(f"{BY_INDEX}; {FOR} TABLE u").run(block)) == expected


@pytest.mark.parametrize(
    ("change", "paused"),
    [
        (FULL, False),
        ("ALTER TABLE t REPLICA IDENTITY DEFAULT", True),
        (f"{USING} never_seen", True),
        ("DROP INDEX never_seen; ALTER TABLE t ADD n int", False),
        (TABLES, False),
    ],
)
def test_the_identity_of_an_adopted_table_may_have_been_full(change, paused):
    story, found = Story(), from_dump({"dump": TABLES}, Dialect.POSTGRES, "shop", "sales")
    story.ledger.decide(Observation(source="shop", events=tuple(found.sightings.values())))
    story.sql(change, dialect="postgres")
    assert story.ledger.verdict("shop.sales.public.t").paused is paused


def test_a_table_that_was_never_seen_is_told_of_and_stays_out_of_the_catalog():
    folder = Folder("postgres")
    events = folder.run("ALTER TABLE t REPLICA IDENTITY NOTHING, SET UNLOGGED")
    assert (told(events), folder.records) == ("t: leaves; t: unknown > nothing", {})


def test_what_is_rolled_back_was_never_lost():
    undone = "BEGIN; ALTER TABLE t SET UNLOGGED; DELETE FROM t; ROLLBACK"
    story = Story().sql(TABLES, undone, dialect="postgres")
    assert not story.ledger.verdict("shop.sales.public.t").findings


def test_what_was_lost_before_an_error_is_still_told():
    story = Story().sql(TABLES, dialect="postgres")
    with pytest.raises(InputError):
        story.sql("BEGIN; ALTER TABLE t SET UNLOGGED; nonsense", dialect="postgres")
    assert story.ledger.verdict("shop.sales.public.t").paused


@pytest.mark.parametrize(
    ("change", "rules", "paused"),
    [
        ("ALTER TABLE s ATTACH PARTITION b DEFAULT", ["rows-added"], False),
        (
            "CREATE TABLE c PARTITION OF s DEFAULT; ALTER TABLE c REPLICA IDENTITY NOTHING",
            [],
            False,
        ),
        ("ALTER TABLE a SET UNLOGGED", ["unpublished"], True),
        ("DROP INDEX whole", ["identity-changed"], True),
    ],
)
def test_a_partitioned_table_answers_for_its_partitions(change, rules, paused):
    keyed = (
        "CREATE UNIQUE INDEX whole ON s (id); ALTER TABLE a REPLICA IDENTITY USING INDEX a_id_idx"
    )
    story = Story().sql(f"{TREE}; {keyed}", change, dialect="postgres")
    verdict = story.ledger.verdict("shop.sales.public.s")
    assert ([finding.rule for finding in verdict.findings], verdict.paused) == (rules, paused)


def test_the_rows_of_a_table_that_is_logged_again_came_with_no_events():
    (event,) = after("ALTER TABLE t SET UNLOGGED").run("ALTER TABLE t SET LOGGED")
    assert event.kind == "rows-added"
