"""A second route may explain a change in what rows carry, and never hides one."""

import random
from itertools import combinations, pairwise

import pytest

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import fold
from gatekeeper.model.admission import Claim, admit
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import RowsRemoved, Sighting
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import CLOCK, SUBMITTED, Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect
from tests.cli.checking import answer, in_an_empty_directory, written  # noqa: F401
from tests.decision.story import TABLE, Story, bare_row, binlog, probe

SENT = {
    "bool": "boolean",
    "tinyint(1)": "int8",
    "smallint": "int16",
    "bit(1)": "boolean",
    "bit(2)": "bits(2)",
    "real": "float32",
    "double": "float64",
    "float": "float32",
    "float(7,2)": "float64",
    "int unsigned": "int64",
    "bigint unsigned": "decimal(20,0)",
    "datetime(3)": "timestamp(3)",
    "datetime(6)": "timestamp(6)",
    "decimal(10,2)": "decimal(10,2)",
    "varchar(20)": "string(?)",
}
"""As real Debezium sends them, in tests/stack/test_encodings.py."""
CONVERTED = SENT | {
    "tinyint(1)": "boolean",
    "smallint": "string(?)",
    "datetime(3)": "string(?)",
    "datetime(6)": "int64",
}
CHANGES = [
    ("bool", "tinyint(1)"),
    ("tinyint(1)", "bool"),
    ("bool", "smallint"),
    ("tinyint(1)", "smallint"),
    ("bit(1)", "bit(2)"),
    ("double", "real"),
    ("float", "real"),
    ("float(7,2)", "float"),
    ("int unsigned", "bigint unsigned"),
    ("datetime(3)", "datetime(6)"),
    ("decimal(10,2)", "varchar(20)"),
]
"""By their declared types, all but the last two are harmless."""
ROUTES = [Route.TABLE_CHANGES, Route.TRIGGER, Route.TABLE_CHANGES, Route.SQL, Route.PROBE]


def ddl(offset, spelling, *more, **members):
    columns = ", ".join(["id int", f"a {spelling}", *(f"{name} int" for name in more)])
    (step,) = fold(f"CREATE TABLE t ({columns})", Dialect.MYSQL, Catalog({}, ""), binlog(offset))
    return step.events[0].but(
        **{"position": binlog(offset), **members}, table=TABLE, route=Route.TABLE_CHANGES
    )


def row(offset, sent, *more, position=None):
    types = {"id": "int32", "a": sent, **dict.fromkeys(more, "int32")}
    shape = ColumnSet(columns=[Column(name=n, type=t, nullable=True) for n, t in types.items()])
    at = position or binlog(offset)
    return Sighting(table=TABLE, position=at, route=Route.JSON_ROWS, shape=shape)


def overdue(story):
    return story.note(story.ledger.expire())


def delivers(story, sighting, consumer=None):
    class Published:
        owners = staticmethod(lambda name, at: [TABLE])
        verdict = staticmethod(story.ledger.verdict)
        unjudged = staticmethod(lambda source: ())

    claim = Claim(TableName("shop", TABLE), sighting.shape.fingerprint, sighting.position)
    return not admit(claim, consumer, Published).obstacle


def interleavings(one, other):
    size = len(one) + len(other)
    for places in combinations(range(size), len(one)):
        lanes = iter(one), iter(other)
        yield [next(lanes[at not in places]) for at in range(size)]


def history(seed):
    """Three statements, each followed by a row or not. Some were stored before encodings were."""
    chance = random.Random(seed)
    (old, new), sent = CHANGES[seed % len(CHANGES)], chance.choice([SENT, SENT, CONVERTED])
    spellings = chance.choice([(old, new, old), (old, new, new), (old, old, new)])
    quiet, spelled = chance.choice([None, 1]), chance.random() < 0.7
    statements, rows, more = [], [], []
    for n, spelling in enumerate(spellings):
        more += [f"x{n}"] if n and chance.random() < 0.3 else []
        statement = ddl(100 * (n + 1), spelling, *more)
        statements.append(statement if spelled else statement.but(encodings={}))
        rows += [row(100 * (n + 1) + 1, sent[spelling], *more)] if n != quiet else []
    return statements, rows


def is_a_break(one, other):
    """What rows alone would say of the two."""
    return Story().tell(one, other).verdict.paused


def through(route, statement):
    """Only the connector's own routes have a place in its log, and only DDL has spellings."""
    offset = statement.position.order[1]
    log = {Route.SQL: SUBMITTED, Route.PROBE: CLOCK}.get(route)
    position = Position(text=str(offset), log=log, order=(offset,)) if log else statement.position
    spelled = route in (Route.SQL, Route.TABLE_CHANGES)
    return statement.but(
        route=route, position=position, encodings=statement.encodings if spelled else {}
    )


@pytest.mark.parametrize("seed", range(22))
def test_in_any_order_no_reader_gets_two_rows_that_rows_alone_would_have_parted(seed):
    route = ROUTES[seed % len(ROUTES)]
    statements, rows = history(seed)
    statements = [through(route, statement) for statement in statements]
    breaks = [(one, other) for one, other in combinations(rows, 2) if is_a_break(one, other)]
    harmless = not breaks and "pause" not in Story().tell(*statements).actions
    for order in interleavings(statements, rows):
        story = Story()
        for event in order:
            story.tell(event)
        delivered = [each for each in rows if delivers(overdue(story), each)]
        assert not any(pair in breaks for pair in pairwise(delivered)), order
        if harmless and route.knows.sent_with_rows:
            assert ("pause" in story.actions, delivered) == (False, rows), order


@pytest.mark.parametrize("seed", range(22, 33))
def test_in_any_order_an_operator_is_told_of_each_change_and_accepts_end_every_hold(seed):
    statements, rows = history(seed)
    types = {each.shape.by_name["a"].type for each in rows}
    for order in interleavings(statements, rows):
        story = Story()
        for event in (*order, None):
            if (story.tell(event) if event else overdue(story)).verdict.paused:
                story.command("accept")
        told = [f for v in story.records for of in (v, *v.blocked) for f in of.findings]
        assert len(types) == 1 or any(finding.column == "a" for finding in told), order
        for blocked in story.verdict.blocked:
            story.command("accept", blocked.fingerprint)
        revision = story.verdict.revision
        assert overdue(story.tell(*order)).verdict.revision == revision, order
        assert all(delivers(story, each) for each in rows), order


@pytest.mark.parametrize(
    ("old", "new"), [("bool", "tinyint(1)"), ("tinyint(1)", "bool"), ("double", "real")]
)
def test_a_spelling_is_one_change_in_any_order_and_its_revert_ends_the_hold(old, new):
    for change in interleavings([ddl(20, new)], [row(21, SENT[new])]):
        for revert in interleavings([ddl(30, old)], [row(31, SENT[old])]):
            story = Story().tell(ddl(10, old), row(11, SENT[old]), *change)
            assert story.verdict.fingerprint == ddl(10, old).shape.fingerprint
            assert story.tell(*revert).actions == ["resume", "pause", "resume"]
            assert delivers(story, row(32, SENT[old]))
            assert not delivers(story, row(22, SENT[new]))


def test_rows_with_no_schema_are_held_by_the_statement_alone():
    earlier, later = bare_row(11, "id int, a bool"), bare_row(21, "id int, a bool")
    story = Story().tell(ddl(10, "bool"), earlier, ddl(20, "tinyint(1)"))
    assert (story.rules[0], delivers(story, later)) == ("type-changed", False)


def test_the_hold_outlasts_other_statements_and_an_accept_is_asked_once():
    story = Story().tell(ddl(10, "bool"), row(11, "boolean"), ddl(20, "tinyint(1)"))
    story.tell(RowsRemoved(table=TABLE, position=binlog(25)), ddl(30, "tinyint(1)", "x"))
    assert story.actions == ["resume", "pause", "pause", "pause"]
    story.command("accept").tell(row(21, "int8"), row(31, "int8", "x"))
    assert story.tell(ddl(40, "tinyint(1)", "x", "y")).actions[4:] == ["resume", "resume"]
    assert not story.verdict.blocked


def test_an_accept_of_something_else_does_not_admit_the_rows_of_a_reverted_spelling():
    story = Story().tell(ddl(10, "bool", "x"), row(11, "boolean", "x"), ddl(20, "tinyint(1)", "x"))
    story.tell(between := row(21, "int8", "x"), ddl(30, "bool")).command("accept")
    assert (story.verdict.action, delivers(story, between)) == ("resume", False)


def test_a_converter_that_keeps_the_encoding_ends_the_hold_with_its_first_row():
    story = Story().tell(ddl(10, "bool"), row(11, "boolean"), ddl(20, "tinyint(1)"))
    assert story.tell(row(21, "boolean")).actions == ["resume", "pause", "resume"]
    assert story.tell(ddl(30, "bool")).verdict.action == "resume"


def test_a_catalog_knows_no_spelling_and_so_only_rows_can_tell():
    for first in (probe(1, "id int, a bool").but(adopt=True), ddl(10, "bool", encodings={})):
        story = Story().tell(first, row(11, "boolean"), ddl(20, "tinyint(1)"))
        assert story.actions == ["resume"]
        assert story.tell(row(21, "int8")).rules[0] == "type-changed"


def test_a_new_snapshot_pauses_only_if_its_rows_differ():
    story = Story().tell(ddl(10, "bool"), row(11, "boolean"), ddl(15, "bool", "x"))
    story.tell(ddl(20, "tinyint(1)", "x", snapshot=True), ddl(10, "bool"))
    assert "pause" not in story.tell(ddl(30, "tinyint(1)", "x", "y")).actions
    assert story.tell(row(31, "int8", "x", "y")).verdict.paused


@pytest.mark.parametrize(
    ("columns", "action"),
    [({"a": "boolean"}, "pause"), ({"a": "int32"}, "resume"), ({"id": "int32"}, "resume")],
)
def test_a_contract_is_held_against_what_rows_now_carry(columns, action):
    story = Story(consumers={"lamps": {"table": TABLE, "columns": columns}})
    story.tell(ddl(10, "bool"), row(11, "boolean"), ddl(20, "tinyint(1)"))
    assert story.verdict.consumers["lamps"] == action


def test_a_finding_that_a_contract_can_bear_does_not_hide_an_encoding_that_it_cannot():
    story = Story(consumers={"lamps": {"table": TABLE, "columns": {"a": "int32"}}})
    story.tell(ddl(10, "smallint"), row(11, "int16"), ddl(20, "bool"))
    assert (story.rules[0], story.verdict.consumers["lamps"]) == ("type-narrowed", "pause")


def test_a_type_that_the_connector_leaves_out_is_no_drop_unless_rows_had_the_column():
    def stated(offset, type_, native):
        columns = (
            *without.shape.columns,
            Column(name="b", type=type_, native=native, nullable=True),
        )
        return through(Route.TRIGGER, ddl(offset, "int")).but(shape=ColumnSet(columns=columns))

    without = row(21, "int32")
    domains = stated(20, "list<int32?>", "tally[]")
    assert Story().tell(domains, without).actions == ["resume"]
    with_it = without.but(
        position=binlog(11),
        shape=domains.shape.but(columns=[c.but(native=None) for c in domains.shape.columns]),
    )
    for order in interleavings([domains], [without]):
        story = Story().tell(stated(10, "list<int32?>", "integer[]"), with_it, *order)
        assert (story.verdict.paused, "column-dropped" in story.rules) == (True, True)


DUMP = "CREATE TABLE `t` (`a` tinyint(1)) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;"


@pytest.mark.parametrize(
    ("before", "change", "ok"),
    [
        ("CREATE TABLE t (a bool);", "MODIFY a tinyint(1)", False),
        ("CREATE TABLE t (a tinyint(1));", "MODIFY a boolean", False),
        ("CREATE TABLE t (a bool);", "MODIFY a smallint", False),
        ("CREATE TABLE t (a bit);", "MODIFY a bit(2)", False),
        ("CREATE TABLE t (a bool);", "MODIFY a boolean DEFAULT true", True),
        ("CREATE TABLE t (a real);", "MODIFY a double", True),
        (DUMP, "MODIFY a bool", True),
    ],
)
def test_check_knows_the_spellings_that_its_files_show(before, change, ok):
    files = written("before.sql", before), written("change.sql", f"ALTER TABLE t {change};")
    assert answer("check", *files, "--dialect", "mysql")["ok"] is ok


def test_a_first_row_in_an_unknown_encoding_waits_for_a_statement_and_then_passes():
    for order in interleavings([ddl(10, "datetime(3)")], [first := row(11, "string(?)")]):
        story = overdue(Story().tell(*order))
        assert (story.actions, delivers(story, first)) == (["resume"], True)
        story.tell(ddl(20, "datetime(3)", "x"), row(21, "string(?)", "x"))
        assert story.actions == ["resume", "resume"]
    assert not delivers(Story().tell(ddl(10, "datetime(3)"), first), first)


def test_it_need_not_wait_where_no_statement_can_lie_between():
    snapshot, logged = row(10, "string(?)"), row(11, "string(?)")
    assert delivers(Story().tell(ddl(10, "datetime(3)"), snapshot), snapshot)
    assert delivers(
        Story().tell(ddl(10, "datetime(3)"), logged, ddl(20, "datetime(3)", "x")), logged
    )


def test_a_first_row_with_no_position_may_be_in_an_unknown_encoding_too():
    first = row(0, "string(?)", position=Position(text="", log="t/0", order=(0,)))
    story = overdue(Story().tell(ddl(10, "datetime(3)"), first))
    assert (story.actions, delivers(story, first)) == (["resume"], True)


@pytest.mark.parametrize("in_time", [True, False])
def test_a_first_row_that_ran_ahead_of_a_real_change_is_that_change(in_time):
    story = Story().tell(ddl(10, "datetime(3)"), first := row(21, "string(?)"))
    (story if in_time else overdue(story)).tell(ddl(20, "varchar(20)"))
    assert (story.actions, delivers(story, first)) == (["resume", "pause"], False)
    assert story.tell(row(11, "timestamp(3)")).command("accept").verdict.blocked == ()


@pytest.mark.parametrize(
    "events",
    [
        (ddl(10, "datetime(3)"), row(11, "timestamp(3)"), row(21, "string(?)")),
        (ddl(10, "datetime(3)"), row(11, "string(?)"), row(21, "timestamp(3)")),
        (ddl(10, "decimal(10,2)"), row(21, "decimal(12,4)")),
        (ddl(10, "datetime(3)"), row(21, "string(?)", "x")),
        (probe(1, "id int, a datetime(3)").but(adopt=True), row(21, "string(?)")),
    ],
    ids=["a later row", "the converter's end", "a scale", "with a column", "no statements"],
)
def test_a_change_that_only_rows_show_is_not_taken_for_an_encoding(events):
    story = overdue(Story().tell(*events))
    assert (story.verdict.paused, delivers(story, events[-1])) == (True, False)
