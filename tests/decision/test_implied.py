"""Debezium's words on a key or a period beside the server's, in every order of arrival.

tests/stack/test_mysql_changes.py has the real connector say them.
"""

import pytest

from tests.decision.story import Story, ddl, probe, row

KEY = "id int PRIMARY KEY", "id bigint PRIMARY KEY", "id bigint PRIMARY KEY, a int"
BOUNDS = "id int NOT NULL, s timestamp(6) {0}, e timestamp(6) {0}, PRIMARY KEY ({1})"


def lax(sighting):
    columns = [column.but(nullable=True) for column in sighting.shape.columns]
    return sighting.but(shape=sighting.shape.but(columns=columns))


def interleavings(one, other):
    if not (one and other):
        return [[*one, *other]]
    return [
        *([one[0], *rest] for rest in interleavings(one[1:], other)),
        *([other[0], *rest] for rest in interleavings(one, other[1:])),
    ]


@pytest.mark.parametrize(
    "events",
    interleavings(
        [ddl(10, KEY[0]), lax(ddl(20, KEY[1])), lax(ddl(30, KEY[2]))],
        [row(11, KEY[0]), lax(row(21, KEY[1]))],
    ),
)
def test_a_key_that_debezium_calls_nullable_pauses_no_export(events):
    export = probe(1, KEY[2])
    story = Story().tell(*events, export, lax(ddl(40, f"{KEY[2]}, b int")))
    assert set(story.actions) == {"resume"}
    assert story.admits(export)
    assert story.verdict.blocked == ()


def test_it_breaks_no_contract_and_any_other_column_still_does():
    wanted = {"id": "int64", "a": "int32"}
    columns = "id int PRIMARY KEY, a int NOT NULL"
    story = Story(consumers={"c": {"table": "shop.sales.t", "columns": wanted}})
    story.tell(ddl(10, columns), lax(ddl(20, columns)))
    assert {finding.column for finding in story.verdict.findings} == {"a"}


TOLD, STORED = BOUNDS.format("NULL", "id"), BOUNDS.format("NOT NULL", "id, e")


@pytest.mark.parametrize(
    "events",
    interleavings(
        [ddl(10, TOLD, period=("s", "e")), ddl(20, f"{TOLD}, a int")],
        [row(11, TOLD), row(21, f"{TOLD}, a int")],
    ),
)
def test_a_period_that_debezium_leaves_out_of_the_key_pauses_no_export(events):
    story = Story().tell(*events, probe(1, f"{STORED}, a int"), ddl(30, f"{TOLD}, a int, b int"))
    assert set(story.actions) == {"resume"}
    assert story.verdict.key == ("id", "e")
