"""The quick looks at a whole batch, against Python's own look at each text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.cdc.prefixes import Prefixes, any_zero_pair


def texts(least=0, most=12):
    """Of few bytes, so that they often agree, and of zeros, which padding could pass for."""
    return st.lists(st.sampled_from(b"\0\1\xff"), min_size=least, max_size=most).map(bytes)


@given(st.data(), st.integers(0, 10), st.integers(0, 2))
def test_texts_are_covered_just_when_each_starts_with_a_prefix(data, length, spread):
    prefixes = data.draw(st.lists(texts(length, length + spread), min_size=1, max_size=8))
    near = st.builds(
        lambda prefix, cut, rest: prefix[: len(prefix) - cut] + rest,
        st.sampled_from(prefixes),
        st.sampled_from([0, 0, 0, 1]),
        texts(most=2),
    )
    batch = data.draw(st.lists(near, max_size=4))
    expected = all(text.startswith(tuple(prefixes)) for text in batch)
    assert Prefixes(prefixes).cover(batch) == expected


@pytest.mark.parametrize("changed", [0, 500, -1])
def test_a_long_prefix_is_compared_whole(changed):
    schemas = [b"%s t%d.Envelope}" % (b"column " * 100, n) for n in range(200)]
    other = bytearray(schemas[7])
    other[changed] ^= 1
    known = Prefixes(schemas)
    assert known.cover([schema + b" row" for schema in schemas])
    assert not known.cover([*schemas, bytes(other) + b" row"])


def test_no_prefixes_cover_nothing():
    assert not Prefixes([]).cover([b"text"])


@given(st.lists(texts(), max_size=4), st.integers(0, 9))
def test_a_pair_of_zeros_is_found_within_one_text_alone(batch, at):
    assert any_zero_pair(batch, at) == any(not any(text[at : at + 2]) for text in batch)
