"""Entries of one contract that overlap, and unions: no declared type may be lost."""

from itertools import permutations

import pytest
from pydantic import BaseModel, ValidationError

from tests.decision.story import TABLE
from tests.inside.stream import ATTRS, Stream
from tests.inside.test_drift import USUAL, learnt, reading

JSON = ATTRS | {"name": "io.debezium.data.Json", "optional": False}


class Card(BaseModel):
    last4: str


class Bank(BaseModel):
    iban: str


class Tagged(BaseModel):
    ids: list[int] | str


class Payment(BaseModel):
    attrs: Card | Bank


class Payments(BaseModel):
    attrs: Card | list[Card]


class Post(BaseModel):
    attrs: Tagged


@pytest.mark.parametrize(
    ("entries", "good", "bad"),
    [
        ({"attrs": None, "attrs.n": "int64"}, {"n": 1, "o": "a"}, {"n": 1.5}),
        ({"attrs.d": None, "attrs.d.n": "int64"}, {"d": {"n": 1, "o": "a"}}, {"d": {"n": "a"}}),
        ({"attrs.t": None, "attrs.t[]": "int64"}, {"t": [1]}, {"t": ["a"]}),
        ({"attrs.*": "int64", "attrs.unit": "string"}, {"7": 1, "unit": "a"}, {"8": "a"}),
        ({"attrs.*": "int64", "attrs.unit": "string"}, {"ann": 1, "unit": "a"}, {"unit": 1}),
        ({"attrs.*.n": "int64", "attrs.d.o": "string"}, {"d": {"o": "a"}}, {"d": {"n": "a"}}),
        ({"attrs.t[]": "int64", "attrs.t.n": "string"}, {"t": [1]}, {"t": {"n": 1}}),
        ({"attrs": None, "attrs.n": "int64", "attrs.d.n": "int64"}, {"n": 1}, {"d": {"n": "a"}}),
    ],
)
def test_a_type_holds_from_the_first_row_beside_an_entry_that_overlaps(entries, good, bad):
    orders = {f"order{n}": dict(each) for n, each in enumerate(permutations(entries.items()))}
    stream = Stream(consumers=reading(**orders)).write(good, bad)
    assert {stream.stop_of(name) for name in orders} == {1}


@pytest.mark.parametrize("change", [{"color": 1}, {"box": {"width": 1, "unit": 1}}])
def test_a_reader_of_the_whole_and_of_a_path_is_paused_for_the_rest(change):
    entries = [("attrs", None), ("attrs.box.width", "float64")]
    stream = learnt(consumers=reading(one=dict(entries), two=dict(entries[::-1])))
    stream.write(USUAL | {"box": {"width": 1, "unit": "cm"}}, change)
    assert (stream.stop_of("one"), stream.stop_of("two")) == (11, 11)


@pytest.mark.parametrize(
    ("model", "documents"),
    [
        (Payment, [{"last4": "1"}, {"iban": "a"}, [1]]),
        (Payments, [{"last4": "1"}, [{"last4": "1"}], [{"last4": 1}]]),
        (Post, [{"ids": [1]}, {"ids": "all"}, {"ids": ["a"]}]),
    ],
)
def test_a_model_with_a_union_stops_where_pydantic_would_fail(model, documents):
    def fails(document):
        try:
            model(attrs=document)
        except ValidationError:
            return True
        return False

    consumers = {"one": {"table": TABLE, "model": f"{__name__}:{model.__name__}"}}
    stream = Stream(column=JSON, consumers=consumers).write(*documents[:-1])
    assert stream.findings == []
    assert stream.write(documents[-1]).stop_of("one") == [*map(fails, documents)].index(True)
