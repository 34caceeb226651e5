import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from gatekeeper.model import types as t
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.positions import Position
from gatekeeper.model.type_text import parse_type

sizes = st.integers(0, 70) | st.just(t.UNKNOWN)
leaves = st.one_of(
    st.builds(t.Plain, st.sampled_from(["boolean", "date", "uuid"])),
    st.builds(t.Int, st.sampled_from([8, 24, 64]), st.booleans()),
    st.builds(t.Decimal, sizes, sizes | st.just(-2)) | st.just(t.Decimal()),
    st.builds(t.Sized, st.sampled_from(["string", "bits"]), sizes | st.none()),
    st.builds(t.Temporal, st.sampled_from(["time", "timestamp"]), sizes, st.booleans()),
    st.builds(t.Choice, st.just("enum"), st.lists(st.text()).map(tuple) | st.just(t.UNKNOWN)),
    st.builds(t.Opaque, st.text()),
)


def containers(inner):
    field = st.builds(t.Field, st.text(), inner, st.booleans(), st.none() | st.text())
    return st.one_of(
        st.builds(t.List, inner, st.booleans()),
        st.builds(t.Map, inner, inner, st.booleans()),
        st.builds(t.Record, st.lists(field, max_size=3).map(tuple)),
        st.builds(t.Union, st.tuples(inner, inner)),
    )


@given(st.recursive(leaves, containers, max_leaves=6))
def test_every_type_is_read_back_from_its_text(kind):
    assert parse_type(str(kind)) == kind


def test_case_and_spaces_do_not_matter():
    assert str(parse_type(" DECIMAL( 10, 2 ) ")) == "decimal(10,2)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("varchar(10)", "expected a type such as"),
        ("decimal(10,", "expected a number and found the end"),
        ("int32 int32", "expected the end"),
        ("list<" * 100, "nested more than 64 deep"),
    ],
)
def test_a_wrong_type_says_what_was_expected(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_type(text)


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(ValidationError, match="'a' appears twice"):
        ColumnSet(columns=[Column(name="a"), Column(name="a")])


def test_the_fingerprints_recipe_never_changes():
    column = Column(name="größe", type="decimal(10,2)", native="decimal(10,2)", nullable=False)
    shape = ColumnSet(columns=[column], key=["größe"])
    assert shape.fingerprint == "58ad54ed8cce3814"
    assert shape.but(key=None).fingerprint != shape.fingerprint


def test_binlog_positions_compare_within_a_server_or_by_gtid():
    def at(offset, server, gtid=None):
        return Position(text="", log="binlog", order=(1, offset), server=server, gtid=gtid)

    assert at(9, "1").compare(at(5, None)) > 0
    assert at(9, "1").compare(at(5, "2")) is None
    assert at(9, "1", ("a", 1)).compare(at(5, "2", ("a", 2))) < 0
