"""What the trigger's messages say of stored values, of streams and of transactions."""

from base64 import b64encode

import pytest

from tests.cdc.records import encoded, read

SOURCE = {"connector": "postgresql", "name": "pg", "db": "sales", "sequence": '["1","2"]'}


def table(native, number=1):
    column = {"number": number, "name": "a", "native": native, "type": {"name": native}}
    columns = [column | {"nullable": True, "default": None}]
    return {"name": ["public", "t"], "columns": columns, "key": []}


def told(before, after, **more):
    content = encoded({"version": 1, "before": before, "after": after, **more})
    message = {"prefix": "gatekeeper", "content": b64encode(content).decode()}
    return read({"op": "m", "source": SOURCE, "message": message})


def rewritten(before, after, **more):
    (sighting,) = told(before, after, **more).events
    return sighting.rewritten


def test_a_column_with_a_new_number_was_made_again():
    assert rewritten(table("text"), table("text", 2)) == {"a": "replaced"}
    assert rewritten(table("text"), table("text")) == {}


@pytest.mark.parametrize(
    ("before", "conversion", "how"),
    [
        (table("varchar(4)"), {"using": "a :: varchar ( 5 )"}, None),
        (table("varchar(6)"), {"using": "a :: varchar ( 5 )"}, "truncated"),
        (None, {"using": "a :: varchar ( 5 )"}, "truncated"),
        (None, {"how": "computed"}, "computed"),
        (table("text"), {"using": "a ::"}, "unseen"),
        (table("text"), {"using": "a; SELECT a"}, "unseen"),
        (table("text"), {"using": ""}, "unseen"),
    ],
)
def test_a_conversion_passes_only_if_it_is_shown_to_keep_the_values(before, conversion, how):
    conversions = [conversion | {"column": "a"}]
    assert rewritten(before, table("varchar(5)"), conversions=conversions).get("a") == how


def test_a_table_that_the_trigger_has_forgotten_is_not_taken_for_a_new_one():
    (forgotten,) = told(None, table("text"), writes=0).events
    (made,) = told(None, table("text"), writes=0, created=True).events
    assert (forgotten.before, made.before.columns) == (None, ())


def test_the_renaming_of_its_column_is_no_change_of_identity():
    renamed = table("text")
    renamed["columns"][0]["name"] = "b"
    before, after = ({"kind": "index", "columns": [name]} for name in "ab")
    events = told(table("text"), renamed, identities=[{"before": before, "after": after}]).events
    assert [event.kind for event in events] == ["sighting"]
