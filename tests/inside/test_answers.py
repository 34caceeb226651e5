"""What accepts, admits, approvals and unsigned reports do to a hold on contents."""

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.decision.contents.findings import MAX_NOTICES
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.model.events import Command, ContentsSighting, Observation
from gatekeeper.policy.rulebook import Override, Rulebook
from tests.decision.story import TABLE, Story, binlog, ddl, row
from tests.inside.stream import Stream, at
from tests.inside.test_drift import SIZE_CHANGED, USUAL, learnt, reading
from tests.worker.test_authority import KEY, Decider

COLUMNS = "id bigint PRIMARY KEY, attrs json, note text"
NAMED = {TABLE: {"inside": ["attrs"], "learning_rows": 1}}


def shown(offset, facts, **more):
    """The first that a table is sent ends its learning."""
    tallies = {"rows": {"first": 0, "last": offset, "rows": 1}}
    facts = {"$": "object"} | {f"$.{path}": kinds for path, kinds in facts.items()}
    told = {"table": TABLE, "column": "attrs", "position": binlog(offset)} | more
    return ContentsSighting(facts=facts, tallies=tallies, **told)


def held_by_size(**config):
    first = ddl(10, COLUMNS), shown(11, {"size": "integer"}), shown(12, {"size": "string"})
    return Story(tables=NAMED, **config).tell(*first)


def approving(column="attrs.size", rule="type-changed", **more):
    until = {"until": more.pop("until")} if "until" in more else {}
    finding = {"rule": rule, "column": column, **more}
    return [{"table": TABLE, "findings": [finding], "reason": "planned", **until}]


def words(count):
    return ["".join(chr(ord("g") + int(digit)) for digit in f"{n:03}") for n in range(count)]


def test_the_tables_fingerprint_alone_accepts_no_kind():
    story = held_by_size()
    assert "with the revision" in story.command("accept", story.verdict.fingerprint).refusal
    story.tell(ddl(20, "id bigint PRIMARY KEY, attrs json"))
    story.command("accept", story.verdict.fingerprint)
    assert [(f.rule, f.column) for f in story.verdict.findings] == [SIZE_CHANGED[:2]]
    story.command("accept", story.verdict.fingerprint, revision=story.verdict.revision)
    assert not story.verdict.paused


def test_an_admit_by_name_frees_a_contract_that_alone_refuses_a_kind():
    whole = {"attrs.size": "int32"}
    stream = learnt(consumers=reading(one=whole, two=whole)).write({"size": 4.5}, USUAL)
    stream.admit(consumer="one")
    assert [stream.stop_of(name) for name in ("one", "two")] == [None, 10]
    stream.admit(consumer="two").restart_scanner()
    assert [stream.stop_of(name) for name in ("one", "two", None)] == [None] * 3
    assert (stream.verdict.paused, stream.verdict.findings) == (False, ())

    stream.write({"size": 5.5})
    assert [stream.stop_of(name) for name in ("one", "two", None)] == [12, 12, None]
    assert stream.admit(consumer="one").verdict.consumers["two"] == "pause"


def test_a_kind_that_was_admitted_by_name_is_still_usual_for_the_others():
    stream = Stream(consumers=reading(sizes={"attrs.size": "int64"}))
    stream.write({"size": {"cm": 3}}, *[USUAL] * 9).admit(consumer="sizes")
    assert (stream.stop_of("sizes"), stream.stop_of(), stream.verdict.paused) == (None, None, False)
    stream.write({"size": {"cm": 4}})
    assert (stream.findings, stream.stop_of()) == ([("contract", "attrs.size", "sizes")], None)


@pytest.mark.parametrize("scanned", [True, False])
@pytest.mark.parametrize(
    ("value", "to"),
    [("3", "string"), ([3], "list"), ({"$timestamp": {"t": 1, "i": 1}}, "timestamp"), (True, None)],
)
def test_an_approval_accepts_its_kind_in_the_step_that_finds_it(value, to, scanned):
    stream = learnt(approvals=approving(to=to)).write({"size": value}, scanned=scanned)
    assert (stream.stop_of(), stream.story.actions) == (None, ["resume", "resume"])
    entry = stream.story.history[-1]
    assert (entry.cause, entry.actor, entry.reason) == ("accept", "approvals", "planned")
    assert [finding.column for finding in entry.approved] == ["attrs.size"]
    assert stream.write({"size": {"cm": 3}}).stop_of() == 11


@pytest.mark.parametrize(
    "config",
    [
        {"approvals": approving(to="boolean")},
        {"approvals": approving("attrs.color")},
        {"approvals": approving(until="1969-12-31")},
        {"approvals": approving(), "consumers": reading(sizes={"attrs.size": "int64"})},
    ],
)
def test_an_approval_covers_no_other_kind_nor_a_late_one_nor_a_contract(config):
    stream = learnt(**config).write({"size": "3"})
    assert (stream.stop_of(), stream.verdict.spent) == (10, ())


def test_an_approval_that_is_added_ends_the_hold_and_an_accept_spends_one():
    story = held_by_size().restart(tables=NAMED, approvals=approving(to="string"))
    assert (story.verdict.paused, story.history[-1].actor) == (False, "approvals")

    stream = learnt(approvals=approving()).write({"size": "3", "color": 7})
    assert stream.command("accept").write({"size": True}).findings == [SIZE_CHANGED]


def test_a_contract_on_a_path_does_not_block_the_approval_of_a_column():
    consumers = reading(sizes={"attrs.size": "int64"})
    story = held_by_size(consumers=consumers, approvals=approving("note", "column-dropped"))
    story.tell(ddl(20, "id bigint PRIMARY KEY, attrs json"))
    assert story.rules == ["type-changed", "contract"]


def test_a_kind_is_no_type_for_any_other_rule_or_for_a_column():
    with pytest.raises(ValueError, match="expected a type"):
        Config(approvals=approving(rule="type-narrowed", to="number"))
    story = Story(approvals=approving("note", to="number"))
    assert story.tell(row(1, COLUMNS), row(2, COLUMNS.replace("text", "int"))).verdict.paused


@pytest.mark.parametrize(
    "report",
    [
        shown(20, {"size": "integer string"}),
        shown(20, {}, returned=["$.color"]),
        shown(20, {"color": "absent"}),
        shown(20, dict.fromkeys(words(120), "string absent") | {"size": "absent"}),
    ],
)
def test_an_unsigned_report_of_contents_ends_no_part_of_a_hold(report):
    decider = Decider()
    decider.ledger = Story(tables=NAMED, consumers=reading(colors=["attrs.color"])).ledger
    first = ddl(10, COLUMNS), shown(11, {"size": "integer", "color": "string"})
    held = decider.send(*first, shown(12, {"size": "string"}, gone=["$.color"]), secret=KEY)
    assert held.contents[0].refused.keys() == {"*", "colors"}
    assert decider.send(report).contents[0].refused == held.contents[0].refused


def test_an_unsigned_report_may_hold():
    decider = Decider()
    decider.ledger = Story(tables=NAMED).ledger
    decider.send(ddl(10, COLUMNS), shown(11, {"size": "integer"}), secret=KEY)
    assert decider.send(shown(12, {"size": "string"})).paused


def test_a_forgotten_table_comes_back_with_its_hold_unless_the_column_is_no_longer_named():
    for tables, paused in ((NAMED, True), ({}, False)):
        story = held_by_size().tell(row(13, COLUMNS)).command("forget").restart(tables=tables)
        assert story.tell(ddl(20, COLUMNS + ", more int")).verdict.paused is paused


def test_a_forgotten_table_is_not_erased_while_a_kind_is_contested():
    for story, erased in ((held_by_size(), []), (held_by_size().command("accept"), [TABLE])):
        forget = Command(kind="forget", table=TABLE, actor="ops")
        story.ledger.decide(Observation(source="shop", events=(forget,)), at(1))
        assert story.ledger.retire(at(10), at(10), 10).erased == erased


def test_a_partitions_documents_are_its_tables_and_a_contract_on_its_paths_is_refused():
    part = f"{TABLE}_p0"
    consumers = {"sizes": {"table": part, "columns": {"attrs.size": "int64"}}}
    story = Story(tables={"*": NAMED[TABLE]}, consumers=consumers)
    story.tell(ddl(10, COLUMNS, partitions=(part,)), row(11, COLUMNS).but(table=part))
    story.tell(*(shown(12, {"size": kind}, table=part) for kind in ("integer", "string")))
    assert story.rules == ["type-changed"]
    own = story.ledger.verdict(part)
    assert (own.contents, own.consumers) == ((), {"sizes": "pause"})
    assert "give that and the contract to its parent" in own.findings[0].hint


def test_a_history_entry_stays_small_however_many_fields_go():
    fields = words(60)
    story = Story(tables=NAMED).tell(ddl(10, COLUMNS), shown(11, dict.fromkeys(fields, "string")))
    story.tell(*(shown(12, {}, gone=[f"$.{name}"]) for name in fields))
    assert len(story.verdict.findings) == MAX_NOTICES + 1
    assert story.verdict.findings[-1].message.startswith("40 more notices")
    assert len(story.history[-1].text) < len(story.history[MAX_NOTICES + 1].text) + 10


def test_outlines_that_are_too_large_hold_their_table_until_the_column_is_left_out():
    ledger = Ledger(Rulebook(overrides=[Override(pattern="*", inside=["attrs"])]), room=10_000)
    wide = shown(11, dict.fromkeys((f"{word}_of_the_product" for word in words(400)), "string"))
    outcome = ledger.decide(Observation(source="shop", events=(ddl(10, COLUMNS), wide)))
    assert outcome.verdicts[-1].paused
    assert "name fewer columns under `inside`" in outcome.verdicts[-1].findings[0].hint
    ledger.amend(Rulebook())
    assert not ledger.rejudge([TABLE]).verdicts[-1].paused


@pytest.mark.parametrize("columns", [["attrs"], ["attrs.size"], ["attrs.color"]])
def test_an_admit_is_also_for_a_consumer_that_is_added_later(columns):
    stream = learnt().write({"size": "XL"}, USUAL).admit()
    stream.configure(consumers=reading(late=columns))
    assert (stream.stop_of("late"), stream.findings) == (None, [])


@pytest.mark.parametrize(
    ("before", "after", "stop"),
    [("int64", "union<int64,string>", None), ("union<int64,string>", "int64", 10)],
)
def test_a_plain_admit_goes_by_the_contract_of_today(before, after, stop):
    stream = learnt(consumers=reading(one={"attrs.size": before})).write({"size": "XL"}).admit()
    stream.configure(consumers=reading(one={"attrs.size": after}))
    assert (stream.stop_of("one"), bool(stream.findings)) == (stop, bool(stop))


def test_a_contract_that_refuses_one_admitted_kind_still_takes_the_others():
    stream = learnt(consumers=reading(one={"attrs": None, "attrs.size": "int64"}))
    stream.write({"color": 7}, {"size": "XL"}).admit()
    assert stream.stop_of("one") == 11
    assert {column for _, column, _ in stream.findings} == {"attrs.size"}


def test_an_admit_of_fractions_is_also_of_the_whole_numbers_among_them():
    stream = learnt().write({"color": 2.5}, {"color": 3}).admit()
    assert (stream.stop_of(), stream.findings) == (None, [])
    assert stream.write({"color": 4}).stop_of() == 12
