"""Keys that are data are judged together, and that must neither hide a change nor make one."""

from itertools import product
from random import Random
from string import ascii_letters, ascii_lowercase, digits

import pytest

from gatekeeper.model.outlines import DATA, MAX_PATHS
from tests.decision.story import TABLE
from tests.inside.stream import Stream

WORDS = ["".join(letters) for letters in product(ascii_lowercase, repeat=2)]
SIZES = [120, MAX_PATHS + 1]


def crowd(value, size=120):
    return dict.fromkeys(WORDS[:size], value)


def reading(path):
    return {"reader": {"table": TABLE, "columns": {path: "int64"}}}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("together", [True, False])
def test_a_hold_outlasts_its_object_turning_into_a_map(size, together):
    stream = Stream().write({}, *[{"size": 1}] * 11)
    odd = {"size": "XL"}
    stream.write(*([odd | crowd("a", size)] if together else [odd, crowd("a", size)]))
    assert (stream.stop_of(), stream.findings) == (12, [("type-changed", "attrs.size", None)])
    assert stream.command("accept").stop_of() is None


def test_a_hold_on_a_maps_values_outlasts_fields_of_that_kind_joining_them():
    stream = Stream().write({"note": "a"}, *[{"2026-01-05": 1}] * 11, {"2026-01-06": "a"})
    assert stream.write(crowd("a")).stop_of(start=1) == 12
    assert stream.findings == [("type-changed", "attrs.*", None)]


@pytest.mark.parametrize("size", SIZES)
def test_new_fields_of_another_kind_are_no_change_when_they_make_a_map(size):
    stream = Stream().write({}, *[{"size": 1}] * 11, crowd("a", size))
    assert (stream.stop_of(), stream.findings) == (None, [])


@pytest.mark.parametrize("scanned", [True, False])
def test_a_contract_refuses_its_field_among_the_entries_of_a_map(scanned):
    stream = Stream(consumers=reading("attrs.size"))
    stream.write(crowd("a"), {"size": "XL"}, scanned=scanned)
    assert (stream.stop_of("reader"), stream.stop_of()) == (1, None)


@pytest.mark.parametrize("declared_first", [True, False])
def test_a_name_that_looks_like_data_is_a_field_if_a_contract_has_it(declared_first):
    consumers = reading("attrs.price_2024")
    stream = Stream(consumers=consumers if declared_first else {})
    stream.write(*[{"sku": "a", "price_2024": 1, "note_2024": "a"}] * 12)
    stream.configure(consumers=consumers)
    assert stream.write({"price_2024": 2}, {"price_2024": "free"}).stop_of("reader") == 13
    assert ("contract", "attrs.price_2024", "reader") in stream.findings


@pytest.mark.parametrize("fields", [{"sku": "a"}, {}])
def test_keys_like_data_of_several_kinds_get_a_notice(fields):
    stream = Stream().write(*[fields | {"price_2024": 1, "note_2024": "a"}] * 12)
    assert stream.notices == [("contents-unjudged", "attrs")]
    assert "2024" not in stream.verdict.text


def test_the_names_of_standards_are_fields():
    stream = Stream().write(*[{"sha256": "a", "u256": "a"}] * 12, {"top100": True, "p999": 1.5})
    assert stream.stop_of() is None
    assert stream.write({"file_sha512": "a"}, {"file_sha512": 1}).stop_of() == 14
    assert stream.findings == [("type-changed", "attrs.file_sha512", None)]
    assert "u256" not in stream.verdict.text


@pytest.mark.parametrize("key", ["cus_KqrxTbWmHZa7Lp", "pXq4RtZwKbNvJcHdLmGsYfTeUoIa", "/home/ann"])
def test_an_id_with_few_digits_is_not_published(key):
    stream = Stream().write(*[{key: 1}] * 10, {key: "a"})
    assert stream.findings == [("type-changed", "attrs.*", None)]
    assert key not in stream.verdict.text


@pytest.mark.parametrize(("prefix", "length"), [("cus_", 14), ("", 21), ("", 28)])
def test_nine_random_ids_in_ten_are_data(prefix, length):
    draw = Random(length).choices
    ids = [prefix + "".join(draw(ascii_letters + digits, k=length)) for _ in range(1000)]
    assert sum(bool(DATA.search(each)) for each in ids) > 900


@pytest.mark.parametrize(
    "name", ["iOSAppId", "userIdToDbId", "getURLsByID", "KmsMasterKeyId", "stripe_PaymentIntentId"]
)
def test_a_name_in_camel_case_is_a_field(name):
    stream = Stream().write(*[{name: 1}] * 10, {name: "a"})
    assert stream.findings == [("type-changed", f"attrs.{name}", None)]


@pytest.mark.parametrize("held_first", [True, False])
@pytest.mark.parametrize(("usual", "odd"), [(1, "free"), ({"net": 1}, {"net": "free"})])
def test_a_contract_that_names_a_maps_key_lets_no_new_kind_in(usual, odd, held_first):
    stream = Stream().write(*[{"price_2024": usual}] * 10)
    stream.write({"price_2024": odd}, scanned=held_first)
    stream.configure(consumers={"reader": {"table": TABLE, "columns": ["attrs.price_2024"]}})
    assert (stream.stop_of(start=10), stream.stop_of("reader")) == (10, 10)
    assert stream.command("accept").stop_of("reader") is None


def test_an_admit_outlasts_a_contract_that_names_the_key():
    stream = Stream().write(*[{"price_2024": 1}] * 10, {"price_2024": "free"}).admit()
    stream.configure(consumers={"reader": {"table": TABLE, "columns": ["attrs.price_2024"]}})
    assert (stream.stop_of("reader"), stream.findings) == (None, [])
    assert stream.write({"price_2024": "free"}).stop_of("reader") == 11


def test_a_key_that_is_named_among_entries_of_several_kinds_is_judged_by_itself():
    stream = Stream().write(*[{"price_2024": 1, "note_2024": "a"}] * 10)
    stream.configure(consumers={"reader": {"table": TABLE, "columns": ["attrs.price_2024"]}})
    assert ("contents-unjudged", "attrs.price_2024") in stream.notices
    stream.write({"price_2024": True}, {"price_2024": 2}, {"price_2024": "free"})
    assert (stream.stop_of("reader", start=10), stream.stop_of("reader", start=11)) == (10, 12)
