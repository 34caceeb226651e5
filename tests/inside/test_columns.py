"""A named column is judged however its rows spell it and wrap it, and from when it is named."""

import pytest

from tests.inside.stream import ATTRS, Stream
from tests.inside.test_drift import SIZE_CHANGED, USUAL, reading

JSON_ARRAY = {
    "field": "attrs",
    "type": "array",
    "optional": True,
    "items": {"type": "string", "optional": True, "name": "io.debezium.data.Json"},
}


@pytest.mark.parametrize("scanned", [True, False])
@pytest.mark.parametrize(
    ("named", "sent"),
    [("my-attrs", "My_Attrs"), ("user_data", "user_u005fdata"), ("2fa", "_2fa")],
)
def test_a_column_is_judged_under_the_name_that_a_converter_adjusted(named, sent, scanned):
    stream = Stream({"inside": [named]}, ATTRS | {"field": sent}, consumers=reading(one=[sent]))
    stream.write(*[USUAL] * 10, {"size": "XL"}, scanned=scanned)
    assert (stream.stop_of(), stream.stop_of("one")) == (10, 10)
    assert (stream.findings, stream.notices) == ([("type-changed", f"{named}.size", None)], [])


def test_the_documents_of_an_array_are_judged():
    stream = Stream(column=JSON_ARRAY).write(*[[USUAL, USUAL]] * 10, [])
    stream.write([b"__debezium_unavailable_value"], [USUAL, {"size": "XL"}])
    assert (stream.stop_of(), stream.findings) == (12, [("type-changed", "attrs[].size", None)])


def test_an_array_whose_documents_come_as_texts_gets_a_notice():
    stream = Stream(column=JSON_ARRAY).write(['{"size": 1}'])
    assert stream.notices == [("contents-unjudged", "attrs")]


def test_a_scanner_that_takes_up_an_edit_before_the_decider_learns_again():
    stream = Stream({"inside": []}).write(USUAL)
    stream.configure_scanner()
    stream.write(*[USUAL] * 12).configure_decider()
    assert stream.write(*[USUAL] * 10, {"size": "XL"}).findings == [SIZE_CHANGED]


def test_a_key_like_those_of_bson_beside_another_is_a_field():
    stream = Stream().write(*[{"event": {"$os": "a"}}] * 10, {"event": {"$date": 1, "$os": "a"}})
    assert stream.stop_of() is None
