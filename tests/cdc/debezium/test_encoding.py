import pytest

from gatekeeper.cdc.debezium.encoding import carries, spellings
from gatekeeper.model.columns import Column


@pytest.mark.parametrize(
    ("declared", "encoded", "expected"),
    [
        ("int8", "boolean", True),
        ("uint32", "int64", True),
        ("uint64", "decimal(20,0)", True),
        ("int32", "int64", False),
        ("int32", "string(?)", False),
        ("decimal(10,2)", "float64", True),
        ("decimal(10,2)", "string(?)", True),
        ("decimal(19,2)", "decimal(?,2)", True),
        ("decimal(10,2)", "decimal(12,4)", False),
        ("decimal(9,0)", "int32", False),
        ("string(40)", "string(?)", True),
        ("string(40)", "string(10)", False),
        ("bytes(8)", "string(?)", True),
        ("timestamp(0)", "timestamp(6)", True),
        ("timestamp(6)", "timestamptz(?)", False),
        ("enum('a','b')", "enum('b','a')", False),
        ("list<uint32?>", "list<int64?>", True),
        ("list<int32?>", "int32", False),
        ("decimal(5,-2)", "decimal(5,2046)", True),
        ("enum('a','b')", "enum('a','b ')", True),
        ("record<x:int32?>", "bytes(?)", True),
        ("opaque('inet')", "string(?)", True),
    ],
)
def test_which_encodings_carry_a_type(declared, encoded, expected):
    column = Column(name="c", type=declared, native="x")
    assert carries(column, Column(name="c", type=encoded)) is expected


def test_oracle_sends_small_whole_numbers_as_integers():
    declared = Column(name="c", type="decimal(9,0)", native="number(9,0)")
    assert carries(declared, Column(name="c", type="int32"))


def test_a_name_is_known_in_every_adjustment_mode():
    assert spellings("2_a-b") == {"2_a-b", "_2_a_b", "_u0032_u005fa_u002db", "_x0032__a_x002d_b"}
    assert "__" in spellings("\N{GRINNING FACE}")
