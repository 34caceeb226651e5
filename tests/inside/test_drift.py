"""What pauses whom, and at which row."""

import json
import uuid
from base64 import b64encode

import pytest
from pydantic import BaseModel

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.model.outlines import MAX_PATHS, MAX_STEPS
from tests.decision.story import TABLE
from tests.inside.stream import ATTRS, NULL, Stream

USUAL = {"size": 3, "color": "red", "tags": ["a"], "box": {"width": 1.5}}
SIZE_CHANGED = ("type-changed", "attrs.size", None)


class Box(BaseModel):
    width: float


class Attrs(BaseModel):
    box: Box
    tags: list[str] = []


class Packing(BaseModel):
    id: int
    attrs: Attrs


def learnt(settings=None, **config):
    return Stream(settings, **config).write(*[USUAL] * 10)


def reading(**contracts):
    return {name: {"table": TABLE, "columns": columns} for name, columns in contracts.items()}


@pytest.mark.parametrize("scanned", [True, False])
@pytest.mark.parametrize(
    ("change", "path", "to"),
    [
        ({"size": "3"}, "attrs.size", "string"),
        ({"size": True}, "attrs.size", "boolean"),
        ({"size": {"cm": 3}}, "attrs.size", "object"),
        ({"size": {"$numberDecimal": "3"}}, "attrs.size", "decimal"),
        ({"color": {"$oid": "0" * 24}}, "attrs.color", "objectid"),
        ({"tags": ["a", 7]}, "attrs.tags[]", "number"),
        ({"tags": "a"}, "attrs.tags", "string"),
        ({"box": {"width": []}}, "attrs.box.width", "list"),
    ],
)
def test_a_new_kind_holds_its_own_row_until_it_is_accepted(change, path, to, scanned):
    stream = learnt().write(USUAL, USUAL | change, USUAL, scanned=scanned)
    assert stream.stop_of() == 11
    (finding,) = stream.verdict.findings
    assert (finding.rule, finding.column, finding.to) == ("type-changed", path, to)
    assert stream.verdict.held_from.record[1] == 11
    assert stream.story.actions == ["resume", "pause"]
    assert stream.command("accept").write(USUAL | change).stop_of() is None
    assert stream.story.actions == ["resume", "pause", "resume"]


@pytest.mark.parametrize("text", [b"[]", b'"text"', b"{cut", b"[" * 5000])
def test_the_whole_value_has_a_kind_too(text):
    stream = learnt().write(text)
    assert (stream.stop_of(), stream.findings) == (10, [("type-changed", "attrs", None)])


def test_what_only_widens_pauses_nobody_and_earns_no_revision():
    stream = learnt().write(
        {},
        None,
        {"size": None, "tags": [], "box": None},
        {"size": 2.5, "box": {"width": 2}, "tags": [None]},
        {"size": {"$numberLong": "9"}},
        {"later": None, "none_yet": []},
        {"later": {"deep": [1]}, "none_yet": [True]},
    )
    assert (stream.stop_of(), stream.verdict.findings, stream.verdict.revision) == (None, (), 1)


@pytest.mark.parametrize("scanned", [True, False])
@pytest.mark.parametrize(("before", "stop"), [(9, None), (10, 10)])
def test_learning_ends_at_the_stated_row_whoever_reads_first(before, stop, scanned):
    stream = Stream().write(*[USUAL] * before, {"size": "3"}, scanned=scanned)
    assert stream.stop_of() == stop


@pytest.mark.parametrize(("rounds", "paused"), [(2, False), (3, True)])
def test_rows_count_once_across_restarts_and_readers(rounds, paused):
    stream = Stream()
    for _ in range(rounds):
        stream.write(*({"size": n, f"new_{len(stream.rows)}": 1} for n in range(4)))
        stream.stop_of()
        stream.restart_scanner()
    assert stream.write({"size": "3"}).verdict.paused is paused


def test_an_admit_lets_the_written_rows_through_and_the_next_is_a_change_again():
    odd = {"size": {"cm": 3}}
    stream = learnt().write(odd, odd, USUAL).admit()
    assert (stream.stop_of(), stream.verdict.paused) == (None, False)
    assert stream.story.history[-1].cause == "admit"
    assert "cm" not in str(stream.verdict.contents[0].outline)
    assert (stream.write(odd).findings, stream.stop_of()) == ([SIZE_CHANGED], 13)


def test_an_admit_names_the_kinds_that_were_seen():
    stream = learnt().write({"size": "3"})
    seen = stream.verdict.contents[0].fingerprint
    stream.write({"color": 7}).story.command("accept", seen, only="earlier")
    assert "no earlier shape" in stream.story.refusal


def test_only_the_readers_of_a_path_are_paused():
    consumers = reading(
        sizes={"id": "int64", "attrs.size": "int64"},
        colors=["attrs.color", "attrs.tags[]"],
        either={"attrs.size": "union<int64,string>"},
        whole=["id", "attrs"],
        ids=["id"],
    ) | {"packing": {"table": TABLE, "model": f"{__name__}:Packing"}}
    stream = learnt(column=ATTRS | {"optional": False}, consumers=consumers)
    assert not stream.verdict.findings
    stream.write(USUAL | {"size": "3"}, USUAL | {"box": {"width": "wide"}})
    stops = {name: stream.stop_of(name) for name in consumers}
    assert stops == dict.fromkeys(consumers) | {"sizes": 10, "whole": 10, "packing": 11}
    assert {n for n, action in stream.verdict.consumers.items() if action == "pause"} == {
        name for name, stop in stops.items() if stop
    }

    stream.command("accept")
    assert stream.findings == [
        ("contract", "attrs.size", "sizes"),
        ("contract", "attrs.box.width", "packing"),
    ]
    assert [stream.stop_of(name) for name in ("sizes", "whole", "packing")] == [10, None, 11]
    stream.configure(consumers=consumers | reading(sizes=["attrs.size"]))
    assert stream.stop_of("sizes") is None


def test_a_fraction_stops_a_reader_of_whole_numbers_alone():
    stream = learnt(consumers=reading(whole={"attrs.size": "int32"})).write({"size": 4.0})
    assert stream.stop_of("whole") is None
    assert (stream.write({"size": 4.5}).stop_of("whole"), stream.stop_of()) == (11, None)


def test_an_admit_overrides_a_contract_only_by_name():
    stream = learnt(consumers=reading(sizes={"attrs.size": "int64"})).write({"size": "3"}).admit()
    assert (stream.stop_of(), stream.stop_of("sizes")) == (None, 10)
    assert stream.admit(consumer="sizes").stop_of("sizes") is None
    assert not stream.admit().verdict.paused
    assert (stream.stop_of("sizes"), stream.verdict.paused) == (None, False)


@pytest.mark.parametrize("settings", [{"on_drift": "warn"}, {"rules": {"type-changed": "notice"}}])
def test_lenient_terms_tell_of_it_and_pause_nobody(settings):
    stream = learnt(settings).write({"size": "3"})
    assert (stream.stop_of(), stream.verdict.paused) == (None, False)
    assert [finding.column for finding in stream.verdict.findings] == ["attrs.size"]


def test_a_column_that_is_no_longer_named_is_forgotten():
    stream = learnt().write({"size": "3"})
    stream.configure({"inside": []})
    assert (stream.verdict.paused, stream.verdict.contents, stream.stop_of()) == (False, (), None)


def test_a_field_is_gone_after_the_stated_rows_on_end_even_across_a_restart():
    without = {name: value for name, value in USUAL.items() if name != "color"}
    consumers = reading(needs=["attrs.color"], copes={"attrs.color": "string?"})
    stream = learnt({"absent_rows": 5}, consumers=consumers).write(*[without] * 4, USUAL)
    stream.restart_scanner()
    assert not stream.write(*[without] * 4).verdict.findings
    assert stream.write(without).notices == [("column-dropped", "attrs.color")]
    assert [stream.stop_of(name, 14) for name in (None, "copes", "needs")] == [None, None, 15]
    stream.restart_scanner()
    assert (stream.write(USUAL).verdict.findings, stream.stop_of("needs")) == ((), None)


def test_rows_without_its_object_say_nothing_of_a_field():
    stream = Stream({"absent_rows": 3}).write(*[{"box": {"width": 1, "depth": 1}}, {}] * 5)
    assert not stream.write({"box": {"width": 1}}, {}, {}, {}, {"box": {"width": 1}}).notices
    assert stream.write({}, {"box": {"width": 1}}).notices == [
        ("column-dropped", "attrs.box.depth")
    ]
    assert not stream.command("accept").notices


@pytest.mark.parametrize(
    "key",
    [
        lambda n: str(n),
        lambda n: str(uuid.UUID(int=n * 7919**9)),
        lambda n: f"2026-01-{n:02}",
        lambda n: f"{'ab'[n % 2] * n}@example.com",
        lambda n: f"10.0.0.{n}",
        lambda n: f"{n} Mill Lane",
        lambda n: f"user_{n}",
        lambda n: "".join(chr(ord("g") + int(digit)) for digit in f"{n:04}"),
    ],
)
def test_keys_that_are_data_make_a_map_whose_values_are_judged(key):
    stream = Stream().write(*({"name": "x", "by": {key(n): {"count": n}}} for n in range(1, 130)))
    assert (stream.stop_of(), stream.verdict.paused) == (None, False)
    assert sorted(json.loads(stream.verdict.text)["contents"][0]["outline"]) == [
        *("$", "$.by", "$.by.*", "$.by.*.count", "$.name")
    ]
    stream.write({"by": {key(500): {"count": "7"}}})
    assert (stream.stop_of(), stream.findings) == (
        129,
        [("type-changed", "attrs.by.*.count", None)],
    )
    assert not any(key(77) + '"' in entry.text for entry in stream.story.history)


def test_each_limit_is_kept_and_told():
    deep = 1
    for _ in range(MAX_STEPS + 3):
        deep = [deep]
    names = ["".join(chr(ord("g") + int(digit)) for digit in f"{n:04}") for n in range(3000)]
    stream = Stream().write(*[{"deep": deep, "wide": dict.fromkeys(names, 1)}] * 2)
    assert stream.stop_of() is None
    assert len(stream.verdict.contents[0].outline.kinds) <= MAX_PATHS
    assert stream.notices == [
        ("contents-unjudged", "attrs.deep" + "[]" * (MAX_STEPS - 1)),
        ("contents-unjudged", "attrs.wide"),
    ]


def test_a_path_that_no_row_has_is_pointed_out_to_its_reader():
    stream = learnt(consumers=reading(typo=["attrs.sizes"]))
    assert (stream.notices, stream.verdict.paused) == (
        [("contents-unjudged", "attrs.sizes")],
        False,
    )


def test_no_value_is_published():
    stream = learnt().write({"size": "s3cret", "http.path": "/s3cret"}, {"http.path": 4242424})
    assert stream.findings == [("type-changed", r"attrs.http\.path", None), SIZE_CHANGED]
    stored = [record.text for record in (*stream.story.records, *stream.story.history)]
    assert not any(value in text for text in stored for value in ("s3cret", "4242424"))


def test_nulls_do_not_use_up_the_learning_period():
    stream = Stream().write(*[NULL] * 20, *[{"size": 1}] * 9, {"size": "3"})
    assert stream.stop_of() is None
    assert stream.write(NULL, {"size": True}).stop_of() == 31


def test_half_an_emoji_is_still_json():
    stream = learnt().write(rb'{"color": "cut \ud83d", "\ud83d": 1}')
    assert (stream.stop_of(), stream.findings) == (None, [])


@pytest.mark.parametrize("setting", ["not sent", "hex:6e6f742073656e74"])
def test_the_connectors_own_placeholder_is_no_document(setting):
    assert learnt({"placeholder": setting}).write(b"not sent").stop_of() is None
    assert "`placeholder`" in learnt().write(b"not sent").verdict.findings[0].hint


def test_a_binary_column_is_judged_by_its_bytes():
    stream = Stream(column=ATTRS | {"type": "bytes"})
    stream.write(*[b64encode(b'{"size": 1}')] * 10, b64encode(b"__debezium_unavailable_value"))
    assert stream.write(b64encode(b'{"size": "3"}')).stop_of() == 11
    assert stream.findings == [SIZE_CHANGED]


def test_a_column_that_never_held_json_gets_a_notice():
    assert Stream().write(b"plain words").notices == [("contents-unjudged", "attrs")]


@pytest.mark.parametrize(("named", "judged"), [(["attrs"], ["document"]), ([], [])])
def test_only_an_empty_list_turns_off_the_documents_of_a_format(named, judged):
    book = rulebook(Config.model_validate({"tables": {"shop.*": {"inside": named}}}))
    assert book.inside("shop.sales.orders").among(["_id", "document"], ["document"]) == judged
