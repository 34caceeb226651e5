"""Rows that leave columns out: deletes always, and updates under `partial_rows`."""

from itertools import combinations, count

import pytest

from gatekeeper.decision import trimming
from tests.cdc.records import encoded, source
from tests.decision.scanning import Scanned
from tests.decision.story import TABLE, ddl

PARTIAL = {"tables": {"*": {"partial_rows": True}}}
TYPES = {"id": "int32", "n": "int32"}
_POSITIONS = count(100)


def flattened(op, names, pos, **types):
    added = {"op": op, "db": "sales", "table": "t", "connector": "mysql"}
    added |= {"source_file": "binlog.1", "source_pos": pos}
    kinds = {name: (TYPES | types).get(name, "string") for name in names}
    fields = [{"field": n, "type": of, "optional": n != "id"} for n, of in kinds.items()]
    payload = dict.fromkeys(names, 1) | {f"__{name}": value for name, value in added.items()}
    schema = {"type": "struct", "name": f"{TABLE}.Value", "fields": fields}
    return encoded({"schema": schema, "payload": payload})


def bare(op, names, pos):
    image = {"before" if op == "d" else "after": dict.fromkeys(names, 1)}
    return {"op": op, "source": source("t", pos, file="binlog.1"), **image}


def bare_flattened(op, names, pos):
    added = {"op": op, "db": "sales", "table": "t", "source_file": "binlog.1", "source_pos": pos}
    return dict.fromkeys(names, 1) | {f"__{name}": value for name, value in added.items()}


def send(story, form, op, names, pos=None, **types):
    return story.scan(form(op, names.split(), pos or next(_POSITIONS), **types), {"id": 1})


forms = pytest.mark.parametrize("form", [flattened, bare, bare_flattened])


@forms
@pytest.mark.parametrize("first", [[], ["id"]], ids=["an insert first", "a delete first"])
def test_a_delete_with_only_its_key_is_no_drop(form, first):
    story = Scanned()
    rows = [send(story, form, "d", names) for names in first]
    rows += [send(story, form, op, "id" if op == "d" else "id n note") for op in "cddu"]
    assert [story.obstacle(row) for row in rows] == [""] * len(rows)
    assert (story.actions, story.rules) == (["resume"], [])


@forms
def test_such_a_delete_is_admitted_by_its_position_alone(form):
    story = Scanned().tell(ddl(10, "id int primary key, n int, note varchar(9)"))
    send(story, form, "c", "id n note", 11)
    story.tell(ddl(20, "id int primary key, n int"))
    story.tell(ddl(30, "id int primary key, n int, note varchar(9)"))
    deletes = [send(story, form, "d", "id", pos) for pos in (12, 21, 31)]
    assert [bool(story.obstacle(row)) for row in deletes] == [False, True, False]


def test_a_delete_with_the_tables_own_schema_still_shows_a_drop():
    story = Scanned()
    send(story, flattened, "c", "id n note")
    assert "note: dropped" in story.obstacle(send(story, flattened, "d", "id n"))


@forms
def test_the_hold_names_the_setting_and_ends_with_it(form):
    story = Scanned()
    steps = [("c", "id n note"), ("u", "id n"), ("c", "id n note"), ("u", "id note extra")]
    rows = [send(story, form, *step) for step in steps]
    assert story.obstacle(rows[1])
    assert "partial_rows" in story.verdict.findings[0].hint

    story.restart(**PARTIAL)
    assert (story.verdict.action, story.rules) == ("resume", ["column-added"])
    assert [story.obstacle(row) for row in rows] == [""] * 4


@forms
def test_a_drop_that_an_insert_showed_gets_no_such_hint_and_outlasts_the_setting(form):
    story = Scanned()
    for step in ("c", "id n note"), ("c", "id n"), ("u", "id n extra"):
        row = send(story, form, *step)
    assert "partial_rows" not in story.verdict.findings[0].hint
    assert "note: dropped" in story.restart(**PARTIAL).obstacle(row)


def subsets(names):
    return [" ".join(("id", *some)) for n in (1, 2, 3) for some in combinations(names, n)]


@pytest.mark.parametrize("inserts", [1, 20])
def test_the_setting_ends_a_hold_of_more_steps_than_there_are_eras(inserts, monkeypatch):
    monkeypatch.setattr(trimming, "MAX_ERAS", 8)
    monkeypatch.setattr(trimming, "_UPDATES_KEPT", 2)
    story, names, rows = Scanned(), "abcdefgh", []
    for step, some in enumerate(subsets(names)[:20]):
        rows += [send(story, bare, "c", " ".join(("id", *names)))] if step < inserts else []
        rows.append(send(story, bare, "u", some))
    story.restart(**PARTIAL)
    assert not any(map(story.obstacle, rows))


@forms
def test_subsets_leave_no_trace_and_need_no_answer(form):
    story = Scanned(**PARTIAL)
    send(story, form, "c", "id a b c d e")
    rows = [send(story, form, "u", some) for some in subsets("abcde")]
    assert {story.admission(row)[1:3] for row in rows} == {("", False)}
    assert (story.forwarded, len(story.records)) == (1, 1)


@forms
def test_a_real_drop_is_judged_though_updates_had_that_very_shape(form):
    story = Scanned(**PARTIAL)
    send(story, form, "c", "id n note")
    assert not story.obstacle(send(story, form, "u", "id n"))
    rows = (
        send(story, form, "u", "id note"),
        send(story, form, "c", "id n"),
        send(story, form, "u", "id n"),
    )
    assert story.rules == ["column-dropped"]
    assert [bool(story.obstacle(row)) for row in rows] == [False, True, True]


def test_an_update_shows_a_new_column_and_another_type():
    story = Scanned(**PARTIAL)
    send(story, flattened, "c", "id n note")
    assert not story.obstacle(send(story, flattened, "u", "id extra"))
    assert story.rules == ["column-added"]
    assert "paused" in story.obstacle(send(story, flattened, "u", "id n", n="string"))
    assert not story.obstacle(send(story, flattened, "u", "id n"))
    send(story, flattened, "c", "id n note extra")
    assert story.actions == ["resume", "resume", "pause", "resume"]


@forms
@pytest.mark.parametrize("described", ["first", "later", "never"])
def test_updates_may_come_before_any_insert(form, described):
    story, columns = Scanned(**PARTIAL), "id int primary key, n int, note text, memo text"
    story.tell(*[ddl(10, columns)] * (described == "first"))
    rows = [send(story, form, "u", "id note"), send(story, form, "u", "id n")]
    story.tell(*[ddl(10, columns)] * (described == "later"))
    rows.append(send(story, form, "c", "id n note memo"))
    assert [story.obstacle(row) for row in rows] == [""] * 3
    assert (story.actions, story.rules) == (["resume"], [])
    send(story, form, "c", "id n note")
    assert story.rules == ["column-dropped"]


@forms
def test_updates_after_a_statement_give_no_second_verdict(form):
    story = Scanned(**PARTIAL).tell(ddl(10, "id int primary key, n int"))
    send(story, form, "c", "id n", 11)
    story.tell(ddl(20, "id int primary key, n int, note text, memo text"))
    steps = ("u", "id n", 21), ("u", "id note", 22), ("c", "id n note memo", 23)
    assert [story.obstacle(send(story, form, *step)) for step in steps] == [""] * 3
    assert (story.actions, len(story.verdict.eras)) == (["resume"] * 2, 2)


@forms
@pytest.mark.parametrize(("between", "held"), [("n int, extra text", False), ("extra text", True)])
def test_a_statement_that_an_update_overtook_is_not_undone_by_it(form, between, held):
    story = Scanned(**PARTIAL).tell(ddl(10, "id int primary key, n int"))
    send(story, form, "c", "id n", 11)
    update = send(story, form, "u", "id memo", 31)
    story.tell(ddl(20, f"id int primary key, {between}"))
    assert bool(story.obstacle(update)) == held
    story.tell(ddl(30, f"id int primary key, {between}, memo text"))
    assert bool(story.obstacle(update)) == held


@forms
def test_nor_is_one_that_came_after_the_statement_of_its_new_column(form):
    story = Scanned(**PARTIAL).tell(ddl(10, "id int primary key, n int"))
    update = send(story, form, "u", "id memo", 31)
    story.tell(ddl(20, "id int primary key, n int, memo text"))
    story.tell(ddl(30, "id int primary key, memo text"))
    assert "n: dropped" in story.obstacle(update)


def outbox_schema(*names):
    fields = [{"field": name, "type": "string", "optional": True} for name in names]
    return {"type": "struct", "name": "payload", "optional": True, "fields": fields}


@pytest.mark.parametrize(
    "event",
    [
        lambda name: {"schema": outbox_schema(name), "payload": {name: "x"}},
        lambda name: {"schema": {"type": "string"}, "payload": name},
        lambda name: {name: "x"},
        lambda name: name.encode(),
    ],
    ids=["expanded", "as text", "with no schema", "as bytes"],
)
def test_an_outboxs_events_are_one_column_whatever_their_fields(event):
    story, headers = Scanned(), {"id": b"7", "__debezium.context.connectorName": b"postgresql"}
    rows = [story.scan(event(name), "order-1", headers=headers) for name in ("total", "reason")]
    assert [story.obstacle(row) for row in rows] == ["", ""]
    assert "reason" in rows[1].values()["payload"]
    assert story.actions == ["resume"]


@forms
def test_a_tables_row_with_such_a_header_and_key_is_judged_all_the_same(form):
    story = Scanned()
    for names in ["id", "note"], ["id"]:
        story.scan(form("c", names, next(_POSITIONS)), 1, headers={"id": b"1"})
    assert story.rules == ["column-dropped"]


def maxwell(kind, pos, **members):
    place = {"database": "sales", "table": "t", "ts": 1, "position": f"binlog.1:{pos}"}
    return {"type": kind, **place, **members}


def minimal_inserts(story):
    """MySQL's minimal image of an insert has the columns that the statement names."""
    images = {"id": 1, "n": None, "note": "a"}, {"id": 2, "n": 1}, {"id": 3}
    return [story.scan(maxwell("insert", 20 + at, data=data)) for at, data in enumerate(images)]


def hint_of(story, row):
    return story.ledger.verdict(row.table).findings[0].hint


@pytest.mark.parametrize("at_first", [PARTIAL, {}], ids=["set before", "set at the hold"])
def test_minimal_inserts_pass_where_ddl_would_tell_of_a_drop(at_first):
    story = Scanned(**at_first)
    story.scan(maxwell("table-create", 10, sql="CREATE TABLE t (id int, n int, note text)"))
    rows = minimal_inserts(story)
    if not at_first:
        assert "partial_rows" in hint_of(story, rows[0])
        story.restart(**PARTIAL)
    assert not any(map(story.obstacle, rows))
    story.scan(maxwell("table-alter", 30, sql="ALTER TABLE t DROP note"))
    assert "note: dropped" in story.obstacle(story.scan(maxwell("insert", 31, data={"id": 4})))


def test_with_no_ddl_they_are_held_and_the_hints_way_out_works():
    story = Scanned(**PARTIAL)
    rows = minimal_inserts(story)
    assert [bool(story.obstacle(row)) for row in rows] == [False, True, True]
    assert "MINIMAL" in hint_of(story, rows[0])

    created = "CREATE TABLE t (id int, n int, note text)"
    story.scan({"source": rows[0].source, "dialect": "mysql", "database": "sales", "ddl": created})
    story.command("accept", table=rows[0].table)
    rows += [
        story.scan(maxwell("insert", 30 + len(n), data={"id": 4, n: 1})) for n in ("n", "note")
    ]
    assert not any(map(story.obstacle, rows))


def test_an_outbox_that_was_judged_by_its_fields_says_what_changed():
    story = Scanned()
    story.scan({"total": 1, "__op": "c"})
    event = story.scan({"total": 1}, "order-1", headers={"id": b"7"})
    assert "its events have not changed" in hint_of(story, event)
