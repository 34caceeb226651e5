"""A table whose name goes to another table of the same shape."""

import pytest

from gatekeeper.model.events import Dropped
from tests.decision.story import TABLE, Story, binlog, ddl

COLUMNS = "id int PRIMARY KEY"


@pytest.mark.parametrize(
    ("renames", "told"),
    [
        ("RENAME TABLE t TO spare, u TO t, spare TO u", [["rows-removed"]]),
        ("RENAME TABLE t TO old; ALTER TABLE u RENAME TO t", [["rows-removed"]]),
        ("RENAME TABLE t TO spare, spare TO t", []),
        ("RENAME TABLE t TO spare; RENAME TABLE spare TO t", []),
        ("CREATE TABLE _t_gho LIKE t; RENAME TABLE t TO _t_del, _t_gho TO t", []),
    ],
)
def test_it_is_told_if_the_rows_are_other_ones(renames, told):
    story = Story().sql(f"CREATE TABLE t ({COLUMNS}); CREATE TABLE u LIKE t", renames)
    _, *later = (entry for entry in story.history if entry.table == TABLE)
    assert [[finding.rule for finding in entry.findings] for entry in later] == told
    assert not story.verdict.paused


def test_debezium_s_halves_of_it_are_told_once_however_often_they_come():
    away = Dropped(table=TABLE, position=binlog(20), renamed_to="shop.sales.spare")
    swap = away, ddl(20, COLUMNS, renamed_from="shop.sales.u")
    story = Story().tell(ddl(10, COLUMNS), *swap, *swap)
    assert (story.actions, story.rules) == (["resume", "resume"], ["rows-removed"])
