"""Django's AddField, by the routes that cannot see the default with which it adds a column."""

import pytest

from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin
from gatekeeper.model.backfills import vouched_for
from gatekeeper.model.tables import Dialect
from gatekeeper.model.terms import Level
from gatekeeper.policy.levels import violations
from gatekeeper.schemas.avro.columns import to_avro
from gatekeeper.schemas.avro.graph import build_schema
from tests.decision.story import Story, ddl, row

OLD = "id int NOT NULL, note text"
NEW = f"{OLD}, paid int NOT NULL"


def postgres_row(offset, columns):
    seen = row(offset, columns)
    return seen.but(backfilled=vouched_for(seen.shape, Dialect.POSTGRES))


def test_postgres_rows_with_a_new_required_column_pass_and_a_registry_would_take_them():
    story = Story().tell(postgres_row(10, OLD), postgres_row(20, NEW), postgres_row(21, NEW))
    assert (story.actions, story.rules) == (["resume", "resume"], ["column-added"])
    assert story.admits(postgres_row(21, NEW))
    shapes = (row(0, OLD).shape.but(columns=entry.columns) for entry in story.history)
    old, new = (build_schema(to_avro(shape, "t")) for shape in shapes)
    assert violations(Level.BACKWARD, new, [old]) == []


def test_the_column_is_not_held_against_the_table_when_another_harm_is_reverted():
    story = Story().tell(postgres_row(10, OLD))
    story.tell(postgres_row(20, "id int NOT NULL, paid int NOT NULL"))
    assert story.rules == ["column-dropped", "column-added"]
    assert story.tell(postgres_row(30, NEW)).verdict.action == "resume"


@pytest.mark.parametrize(
    ("level", "shapes"),
    [
        ("BACKWARD", (OLD, "id int NOT NULL, note text NOT NULL")),
        ("BACKWARD_TRANSITIVE", (OLD, NEW)),
        ("FORWARD", (OLD, NEW, OLD)),
    ],
    ids=["made required", "transitive", "dropped again"],
)
def test_what_a_first_default_would_not_have_helped_still_fails_the_level(level, shapes):
    story = Story(policy={"compatibility": level, "rules": {"column-dropped": "off"}})
    story.tell(*(postgres_row(10 * n, columns) for n, columns in enumerate(shapes, 1)))
    assert story.actions == [*["resume"] * (len(shapes) - 1), "pause"]
    assert "level" in story.rules


def test_mysql_rows_alone_cannot_tell_and_hold():
    assert Story().tell(row(10, OLD), row(20, NEW)).actions == ["resume", "pause"]


def test_mysql_rows_that_run_ahead_wait_for_the_statements():
    story = Story().tell(ddl(10, OLD), row(10, OLD), row(31, NEW))
    assert not story.admits(row(31, NEW))
    story.tell(ddl(20, f"{NEW} DEFAULT 0"), ddl(30, NEW))
    assert set(story.actions) == {"resume"} and story.admits(row(31, NEW))


def test_a_statement_that_gives_no_default_holds_the_rows_that_waited():
    story = Story().tell(ddl(10, OLD), row(10, OLD), row(31, NEW), ddl(20, NEW))
    assert story.actions == ["resume", "pause"] and not story.admits(row(31, NEW))


def test_a_default_that_came_and_went_during_a_hold_still_counts():
    held = "id int NOT NULL, paid int NOT NULL"
    story = Story().tell(ddl(10, OLD), ddl(20, f"{held} DEFAULT 0"), ddl(30, held))
    assert story.rules == ["column-dropped", "column-added"]
    assert story.tell(ddl(40, NEW)).verdict.action == "resume"


@pytest.mark.parametrize(("default", "action"), [("DEFAULT ('{}')", "resume"), ("", "pause")])
def test_the_statement_tells_of_a_default_that_table_changes_leave_out(default, action):
    def record(offset, kind, text, **types):
        columns = [{"name": n, "typeName": t, "optional": False} for n, t in types.items()]
        source = {"name": "shop", "db": "sales", "file": "binlog.1", "pos": offset}
        change = {"type": kind, "id": '"sales"."t"', "table": {"columns": columns}}
        document = {"source": source, "ddl": text, "tableChanges": [change]}
        return Reader({}).read_json(document, Origin()).content.events

    added = f"ALTER TABLE t ADD COLUMN `Attrs` json {default} NOT NULL"
    story = Story().tell(*record(10, "CREATE", "CREATE TABLE t (id int NOT NULL)", id="INT"))
    story.tell(*record(20, "ALTER", added, id="INT", Attrs="JSON"))
    assert story.actions == ["resume", action]
