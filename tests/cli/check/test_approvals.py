"""From a blocked check, through the entry that it prints, to a worker that pauses nobody."""

import random
from contextlib import closing
from datetime import UTC, date, datetime
from urllib.parse import unquote

import pytest
import yaml

from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin
from gatekeeper.config.loading import load_config
from gatekeeper.config.rulebook import rulebook
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Observation, Script, Sighting
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.verdicts.connect import open_verdicts
from tests.cli.checking import ORDERS, answer, in_an_empty_directory, record, run, submit, written  # noqa: F401

DROP_NOTE = "ALTER TABLE orders DROP COLUMN note;\n"
PLACE = "--source", "shop", "--database", "sales"
NOTE_DROPPED = {"rule": "column-dropped", "column": "note"}
APPROVAL = {"table": "shop.sales.orders", "findings": [NOTE_DROPPED], "reason": "unread"}


def check(migration, *options, schema=ORDERS):
    return answer("check", written("schema.sql", schema), written("new.sql", migration), *options)


def paste(report):
    written("gatekeeper.yaml", report["approvals_yaml"])


def worker_pauses(*statements, dialect="mysql"):
    """Each comes by itself, at a position of its own, as from a server's log."""
    ledger, now, history = Ledger(rulebook(load_config())), datetime.now(UTC), []
    for n, ddl in enumerate(statements):
        at = Position(text=str(n), log="binlog", order=(n,), at_ms=int(now.timestamp() * 1000))
        script = Script(id=str(n), dialect=dialect, database="sales", ddl=ddl, position=at)
        history += ledger.decide(Observation(source="shop", events=(script,)), now).history
    return any(entry.paused for entry in (*history, *ledger.expire(None, now).history))


def migration(rng):
    columns = ["a", "b", "c"]
    types = "INT", "BIGINT", "DECIMAL(10,2)", "DECIMAL(10,4)", "VARCHAR(9)", "ENUM('x','y')", "DATE"
    for _ in range(rng.randint(2, 7)):
        column, type_ = rng.choice(columns), rng.choice(types) + rng.choice(["", " NOT NULL"])
        free = [name for name in "abcde" if name not in columns]
        match rng.choice(["modify", "modify", "add", "drop", "rename", "key"]):
            case "add" if free:
                columns.append(free[0])
                yield f"ALTER TABLE t ADD {free[0]} {type_};"
            case "drop" if len(columns) > 1:
                columns.remove(column)
                yield f"ALTER TABLE t DROP {column};"
            case "rename" if free:
                columns[columns.index(column)] = free[0]
                yield f"ALTER TABLE t CHANGE {column} {free[0]} {type_};"
            case "key":
                key = rng.choice(["id", "id, k", "k"])
                yield f"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY ({key});"
            case _:
                yield f"ALTER TABLE t MODIFY {column} {type_};"
    yield rng.choice(["DROP TABLE u;", "RENAME TABLE u TO v;", "ALTER TABLE u DROP x;"])


@pytest.mark.parametrize("seed", range(60))
def test_the_printed_entry_allows_this_migration_and_no_other(seed):
    rng = random.Random(seed)
    schema = (
        "CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, a INT, b DECIMAL(10,2) NOT NULL, "
        "c VARCHAR(20), spare INT); CREATE TABLE u (id INT, x INT);"
    )
    steps, options = list(migration(rng)), rng.choice([PLACE, PLACE[:2], PLACE[2:], ()])
    level = rng.choice(["BACKWARD", "FORWARD", "FULL", "FULL_TRANSITIVE", "NONE"])
    policy = f"policy: {{compatibility: {level}}}\n"
    written("gatekeeper.yaml", policy)
    blocked = check("\n".join(steps), *options, schema=schema)
    assert not blocked["ok"]
    assert worker_pauses(schema, *steps)

    written("gatekeeper.yaml", policy + blocked["approvals_yaml"])
    passed = check("\n".join(steps), *options, schema=schema)
    assert (passed["ok"], passed["approvals"]) == (True, [])
    assert not worker_pauses(schema, *steps)

    steps.insert(rng.randrange(len(steps)), "ALTER TABLE t DROP spare;")
    assert worker_pauses(schema, *steps)
    other = check("\n".join(steps), *options, schema=schema)
    assert not other["ok"]


def test_each_output_has_the_same_entry_and_shows_it_approved():
    report = check(f"{DROP_NOTE}ALTER TABLE orders MODIFY total DECIMAL(12,4) NOT NULL", *PLACE)
    (entry,) = report["approvals"]
    rescaled = {"rule": "decimal-rescaled", "column": "total", "to": "decimal(12,4)"}
    assert (entry["table"], entry["findings"]) == ("shop.sales.orders", [NOTE_DROPPED, rescaled])
    until = date.fromisoformat(entry["until"])
    assert yaml.safe_load(report["approvals_yaml"]) == {"approvals": [entry | {"until": until}]}
    command = "check", "schema.sql", "new.sql", *PLACE
    for shown in (run(*command).stdout, unquote(run(*command, "--format", "github").stdout)):
        assert f"\n{report['approvals_yaml'].partition('reason')[0]}" in shown

    paste(report)
    (table,) = answer(*command)["tables"]
    assert [(f["column"], f["line"], f["reason"]) for f in table["approved"]] == [
        ("note", 1, entry["reason"]),
        ("total", 2, entry["reason"]),
    ]
    assert "approved column-dropped note" in run(*command).stdout
    assert "::notice file=new.sql,line=1" in run(*command, "--format", "github").stdout


@pytest.mark.parametrize(
    "name",
    [
        "null",
        "on",
        "007",
        "a: b #c",
        '"\\',
        "${HOME}",
        "$${x}",
        "a\nb\x1b",
        "é😀\u2028",
        "[x]",
        "a,b)",
    ],
)
def test_any_name_can_be_pasted(name):
    schema = f"CREATE TABLE `{name}` (id INT PRIMARY KEY, `{name}` INT NOT NULL, z INT NOT NULL);"
    change = f"ALTER TABLE `{name}` CHANGE `{name}` y INT, CHANGE z `{name}` INT NOT NULL"
    change += f", DROP PRIMARY KEY, ADD PRIMARY KEY (`{name}`)"
    paste(check(change, *PLACE, schema=schema))
    assert check(change, *PLACE, schema=schema)["ok"]
    assert not worker_pauses(schema, change)


def test_a_finding_that_comes_twice_is_approved_twice():
    steps = DROP_NOTE, "ALTER TABLE orders ADD note TEXT;\n", DROP_NOTE
    report = check("".join(steps), *PLACE)
    assert [entry["findings"] for entry in report["approvals"]] == [[NOTE_DROPPED]] * 2
    paste(report)
    assert not worker_pauses(ORDERS, *steps)


@pytest.mark.parametrize(
    ("dialect", "table"), [("mysql", "*.orders"), ("postgres", "*.public.orders")]
)
def test_an_unknown_place_is_left_open_and_replay_agrees(dialect, table):
    report = check(DROP_NOTE, "--dialect", dialect)
    assert report["approvals"][0]["table"] == table
    assert "give --source and --database" in run("check", "schema.sql", "new.sql").stdout
    paste(report)
    assert not worker_pauses(ORDERS, DROP_NOTE, dialect=dialect)
    assert run("replay", "schema.sql", "new.sql", "--dialect", dialect).exit_code == 0


@pytest.mark.parametrize("change", [DROP_NOTE, "DROP TABLE orders"])
def test_nothing_is_offered_over_a_contract(change):
    support = {"table": "shop.sales.orders", "columns": ["note"]}
    written("gatekeeper.yaml", {"consumers": {"support": support}})
    report = check(change)
    assert (report["approvals"], report["approvals_yaml"]) == ([], None)
    assert "consumers.support" in report["tables"][0]["advice"][0]


def test_nothing_is_offered_for_what_was_not_followed():
    assert check("ALTER TABLE unseen DROP a")["approvals"] == []


def test_an_expired_approval_is_named_and_replaced():
    written("gatekeeper.yaml", {"approvals": [APPROVAL | {"until": "2001-02-03"}]})
    report = check(DROP_NOTE)
    assert report["tables"][0]["advice"] == [
        "The approval of column-dropped note expired on 2001-02-03."
    ]
    assert report["approvals"][0]["table"] == "shop.sales.orders"


def test_an_approval_for_another_table_of_that_name_is_noted():
    written("gatekeeper.yaml", {"approvals": [APPROVAL]})
    assert not check(DROP_NOTE, "--source", "shop", "--database", "hr")["ok"]
    result = run("check", "schema.sql", "new.sql", "--source", "shop", "--database", "hr")
    assert "is for shop.sales.orders, and not for shop.hr.orders" in result.stderr


def test_old_approvals_of_two_databases_make_nothing_ambiguous():
    old = [APPROVAL | {"table": f"shop.{db}.orders", "until": "2001-02-03"} for db in ("eu", "us")]
    written("gatekeeper.yaml", {"approvals": old})
    assert check("ALTER TABLE orders ADD tip INT")["ok"]


def test_earlier_files_spend_no_approval_and_the_live_table_does():
    written("gatekeeper.yaml", {"approvals": [APPROVAL]})
    history = f"{ORDERS}{DROP_NOTE}ALTER TABLE orders ADD note TEXT;"
    assert check(DROP_NOTE, schema=history)["ok"]
    submit(history)
    report = answer("check", "--live", "new.sql")
    assert "is spent" in report["tables"][0]["advice"][0]
    paste(report)
    assert answer("check", "--live", "new.sql")["ok"]


def test_a_hold_that_stands_already_is_not_swept_along():
    submit(ORDERS + DROP_NOTE)
    report = answer("check", "--live", written("new.sql", "ALTER TABLE orders DROP total"))
    (table,) = report["tables"]
    assert {(f["column"], f["file"]) for f in table["findings"]} == {
        ("note", None),
        ("total", "new.sql"),
    }
    assert (report["approvals"], "held already" in table["advice"][0]) == ([], True)


@pytest.mark.parametrize("options", [(), ("--table", "shop.sales.orders")])
def test_a_schema_is_approved_too(options):
    versions = record(a="int", b="long", c="int"), record(b="int", c="int", d="int")
    command = "check", *(written(f"{n}.avsc", v) for n, v in enumerate(versions)), *options
    paste(answer(*command))
    report = answer(*command)
    assert (report["ok"], report["level_ok"]) == (True, False)
    written("1.avsc", record(b="int", d="int"))
    assert answer(*command)["approvals"][0]["findings"] == [NOTE_DROPPED | {"column": "c"}]


def paused_by_a_row(offset, column, nullable):
    columns = (
        Column(name="id", type="int64", nullable=False),
        Column(name=column, type="string", nullable=nullable),
    )
    row = Sighting(
        table="shop.sales.orders",
        route=Route.AVRO_ROWS,
        shape=ColumnSet(columns=columns),
        position=Position(text=str(offset), log="binlog", order=(offset,)),
    )
    with closing(open_verdicts(load_config())) as store:
        store.request(Observation(source="shop", events=(row,)))
        verdict = store.verdict(row.table)
    return verdict.paused or verdict.columns[-1].name != column


@pytest.mark.parametrize("nullable", [True, False])
def test_a_rename_that_only_rows_will_show_is_approved_as_the_drop_that_they_show(nullable):
    assert not paused_by_a_row(1, "note", nullable)
    rename = "ALTER TABLE orders RENAME COLUMN note TO memo"
    live = "check", "--live", written("new.sql", rename)
    renamed = {"rule": "column-renamed", "column": "note", "to": "memo"}
    blocked = answer(*live)
    (entry,) = blocked["approvals"]
    level = [] if nullable else [{"rule": "level", "column": "memo"}]
    assert entry["findings"] == [NOTE_DROPPED, *level, renamed]

    written("gatekeeper.yaml", {"approvals": [APPROVAL | {"findings": [renamed]}]})
    assert not answer(*live)["ok"]
    paste(blocked)
    assert answer(*live)["ok"]
    assert check(rename, *PLACE)["ok"]
    assert not paused_by_a_row(2, "memo", nullable)


@pytest.mark.parametrize(("dialect", "ok"), [("mysql", False), ("postgres", True)])
def test_a_dropped_first_default_blocks_where_the_rows_alone_would_pause(dialect, ok):
    table = "shop.sales.public.orders" if dialect == "postgres" else "shop.sales.orders"

    def paused_by(offset, *names):
        fields = [{"field": name, "type": "int32", "optional": False} for name in names]
        members = {"after": fields, "source": [], "op": []}
        schema = [{"field": name, "type": "struct", "fields": of} for name, of in members.items()]
        source = {"name": "shop", "db": "sales", "table": "orders", "connector": "mysql"}
        source |= {"schema": "public", "connector": "postgresql"} if dialect == "postgres" else {}
        payload = {"after": dict.fromkeys(names, 1), "source": source, "op": "c"}
        document = {"schema": {"type": "struct", "fields": schema}, "payload": payload}
        row = Reader({}).read_json(document, Origin(offset=offset)).content
        with closing(open_verdicts(load_config())) as store:
            store.request(row.observation())
            return store.verdict(table).paused

    assert not paused_by(1, "id")
    add = "ALTER TABLE orders ADD n int DEFAULT 0 NOT NULL; ALTER TABLE orders ALTER n DROP DEFAULT"
    assert answer("check", "--live", written("new.sql", add), "--dialect", dialect)["ok"] == ok
    assert paused_by(2, "id", "n") != ok
