"""A contract names a column's type as it is declared, or as the rows carry it."""

import pytest

from tests.decision.story import TABLE, Story, ddl, row

DECIMAL, AS_TEXT = "id int, total decimal(10,2)", "id int, total text"


def reading(type_, match="readable"):
    columns = {"id": "int32", "total": type_}
    return Story(consumers={"billing": {"table": TABLE, "columns": columns, "match": match}})


def actions(story):
    return [entry.consumers["billing"] for entry in story.history]


@pytest.mark.parametrize("match", ["readable", "backward"])
def test_a_contract_written_for_the_rows_outlives_the_first_statement(match):
    story = reading("string", match).tell(row(10, AS_TEXT), ddl(20, DECIMAL))
    story.tell(ddl(30, f"{DECIMAL}, note text"), later := row(31, f"{AS_TEXT}, note text"))
    assert set(actions(story)) == {"resume"}
    assert story.admits(later, "billing")
    assert {name: str(type_) for name, type_ in story.verdict.carried.items()} == {
        "total": str(later.shape.by_name["total"].type)
    }


def test_one_written_for_the_declaration_outlives_the_first_row():
    story = reading("decimal(10,2)").tell(ddl(10, DECIMAL), row(11, AS_TEXT))
    assert set(actions(story)) == {"resume"}
    story.tell(ddl(20, "id int, total decimal(12,4)"))
    assert actions(story)[-1] == "pause"


def test_rows_that_stop_being_text_break_a_contract_for_text():
    story = reading("string").tell(row(10, AS_TEXT), ddl(20, DECIMAL), later := row(30, DECIMAL))
    assert actions(story)[-1] == "pause"
    assert not story.admits(later, "billing")


def test_so_does_a_declared_type_that_is_never_sent_as_text():
    story = reading("string").tell(row(10, AS_TEXT), ddl(20, DECIMAL))
    assert actions(story.tell(ddl(30, "id int, total int")))[-1] == "pause"


@pytest.mark.parametrize(
    ("wanted", "was", "becomes"),
    [("string(40)", "varchar(40)", "varchar(99)"), ("int64", "bigint", "bigint unsigned")],
)
def test_rows_that_say_less_than_the_declaration_excuse_nothing(wanted, was, becomes):
    story = reading(wanted).tell(ddl(10, f"id int, total {was}"), row(11, f"id int, total {was}"))
    assert actions(story) == ["resume"]
    assert actions(story.tell(ddl(20, f"id int, total {becomes}")))[-1] == "pause"
