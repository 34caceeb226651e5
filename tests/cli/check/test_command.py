import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gatekeeper.model.errors import InputError
from tests.cli.checking import ORDERS, answer, in_an_empty_directory, record, run, written  # noqa: F401

ROOT = Path(__file__).parents[3]
DROP_NOTE = "ALTER TABLE orders DROP COLUMN note;\n"
CONSUMERS = {
    "billing": {"table": "shop.sales.orders", "columns": {"id": "int64", "total": "decimal(10,2)"}},
    "support": {"table": "shop.sales.orders", "columns": ["id", "note"]},
}


def check(migration, *options, schema=ORDERS):
    return answer("check", written("schema.sql", schema), written("new.sql", migration), *options)


def findings(report, *members):
    members = members or ("rule", "column", "line")
    return [tuple(f[m] for m in members) for table in report["tables"] for f in table["findings"]]


def test_every_finding_is_reported_at_its_own_line():
    report = check(
        "ALTER TABLE orders ADD tip INT;\n\n"
        "ALTER TABLE orders MODIFY total DECIMAL(10,4) NOT NULL;\n"
        f"{DROP_NOTE}ALTER TABLE orders ADD tax INT NOT NULL;"
    )
    assert findings(report) == [
        ("column-added", "tip", 1),
        ("decimal-rescaled", "total", 3),
        ("column-dropped", "note", 4),
        ("column-added", "tax", 5),
        ("level", "tax", 5),
    ]
    assert set(findings(report, "file")) == {("new.sql",)}
    assert (report["ok"], report["level_ok"]) == (False, False)


def test_only_those_who_read_a_dropped_column_would_pause():
    written("gatekeeper.yaml", {"consumers": CONSUMERS})
    (table,) = check(DROP_NOTE)["tables"]
    assert table["table"] == "shop.sales.orders"
    assert table["consumers"] == {"billing": "resume", "support": "pause"}
    shown = run("check", "schema.sql", "new.sql").stdout
    assert "new.sql:1" in shown
    assert "Would pause: support, every unlisted consumer." in shown
    assert "gatekeeper accept shop.sales.orders" in shown


def test_a_broken_contract_blocks_although_level_and_rules_pass():
    written("gatekeeper.yaml", {"consumers": CONSUMERS})
    report = check("ALTER TABLE orders MODIFY total DECIMAL(14,2) NOT NULL")
    assert (report["ok"], report["level_ok"], report["tables"][0]["action"]) == (
        False,
        True,
        "resume",
    )


def test_statements_are_judged_one_by_one():
    add = "ALTER TABLE orders ADD n INT NOT NULL DEFAULT 0; ALTER TABLE orders ALTER n DROP DEFAULT"
    assert check(add)["ok"]
    assert not check(add, "--level", "backward_transitive")["level_ok"]


def test_a_break_that_the_file_undoes_is_still_told():
    report = check(f"{DROP_NOTE}ALTER TABLE orders ADD note TEXT")
    assert report["ok"]
    assert findings(report, "rule", "severity", "line") == [("column-dropped", "notice", 1)]
    assert "comes back without its values" in report["tables"][0]["findings"][0]["hint"]


def test_what_earlier_files_broke_is_history():
    history = (
        f"{ORDERS}{DROP_NOTE}CREATE TABLE gone (a INT); DROP TABLE gone; ALTER TABLE x ADD a INT"
    )
    report = check("ALTER TABLE orders ADD tip INT", schema=history)
    assert report["ok"]
    assert findings(report) == [("column-added", "tip", 1)]


@pytest.mark.parametrize(
    ("migration", "rule"),
    [
        ("\nDROP TABLE orders", "table-dropped"),
        ("\nRENAME TABLE orders TO sales;\nCREATE TABLE later (a INT)", "table-dropped"),
        ("\nALTER TABLE unseen ADD a INT", "shape-unknown"),
    ],
)
def test_a_table_that_is_gone_or_unknown_blocks(migration, rule):
    report = check(migration)
    assert not report["ok"]
    assert findings(report) == [(rule, None, 2)]


@pytest.mark.parametrize(
    ("policy", "rules"),
    [
        ({"on_drift": "warn"}, ["column-added", "level"]),
        ({"on_drift": "continue"}, ["column-added", "level"]),
        ({"rules": {"level": "off"}}, ["column-added"]),
    ],
)
def test_level_ok_is_the_levels_answer_whatever_the_policy_makes_of_it(policy, rules):
    written("gatekeeper.yaml", {"policy": policy})
    report = check("ALTER TABLE orders ADD n INT NOT NULL")
    assert (report["ok"], report["level_ok"]) == (True, False)
    assert [rule for (rule,) in findings(report, "rule")] == rules


@pytest.mark.parametrize(
    ("sql", "options", "known", "expected"),
    [
        ("orders", [], "shop.sales.orders", "shop.sales.orders"),
        ("sales.orders", [], "a.b.sales.orders", "a.b.sales.orders"),
        ("crm.orders", [], "shop.sales.orders", "crm.orders"),
        ("orders", [], "shop.sales.public.orders", "shop.sales.public.orders"),
        ("orders", ["--source", "shop"], "shop.sales.orders", "shop.sales.orders"),
        ("orders", ["--database", "crm"], "shop.sales.orders", "crm.orders"),
        ("orders", ["--source", "a", "--database", "b"], "shop.sales.orders", "a.b.orders"),
    ],
)
def test_ids_are_completed_from_the_config(sql, options, known, expected):
    written("gatekeeper.yaml", {"consumers": {"c": {"table": known}}})
    report = check("", *options, schema=f"CREATE TABLE {sql} (a INT)")
    assert [table["table"] for table in report["tables"]] == [expected]


@pytest.mark.parametrize(
    ("pattern", "ok"), [("shop.sales.ord*", True), ("*.orders", True), ("shop.crm.*", False)]
)
def test_a_pattern_that_names_the_table_applies(pattern, ok):
    written("gatekeeper.yaml", {"tables": {pattern: {"rules": {"column-dropped": "notice"}}}})
    assert check(DROP_NOTE)["ok"] == ok


def test_an_id_that_could_be_either_of_two_is_not_guessed():
    both = {name: {"table": f"{name}.sales.orders"} for name in ("eu", "us")}
    written("gatekeeper.yaml", {"consumers": both})
    with pytest.raises(InputError, match=r"eu\.sales or us\.sales; say which with --source"):
        check(DROP_NOTE)
    assert check(DROP_NOTE, "--source", "us")["tables"][0]["consumers"] == {"us": "pause"}


@pytest.mark.parametrize(
    ("migration", "table"),
    [
        ("ALTER TABLE t MODIFY a BIGINT", "t"),
        ("ALTER TABLE t ALTER COLUMN a TYPE bigint", "public.t"),
        ("ALTER TABLE dbo.t ALTER COLUMN a bigint\nGO", "dbo.t"),
    ],
)
def test_the_dialect_is_told_from_the_sql(migration, table):
    report = check(migration, schema="CREATE TABLE t (a INT)")
    assert (report["tables"][0]["table"], findings(report)) == (table, [("type-widened", "a", 1)])


@pytest.mark.parametrize(
    "names",
    [
        ["V1__a.sql", "V1_1__b.sql", "V2__c.sql", "V10__d.sql"],
        ["1_a.up.sql", "2_b.up.sql", "10_c.up.sql", "11_d.up.sql"],
        [f"2024-0{month}-01_x/up.sql" for month in "1234"],
    ],
)
def test_a_directory_is_read_in_order_without_its_undo_steps(names):
    steps = [
        ORDERS,
        DROP_NOTE,
        "ALTER TABLE orders ADD a INT",
        "ALTER TABLE orders MODIFY a BIGINT",
    ]
    for name, step in zip(names, steps, strict=True):
        written(f"db/{name}", f"{step};\n-- +goose Down\nDROP TABLE orders;")
    for undo in ("U10__d.sql", "99_z.down.sql", "2024-04-01_x/down.sql"):
        written(f"db/{undo}", "DROP TABLE orders")
    assert findings(answer("check", "db"), "rule", "file") == [("type-widened", f"db/{names[3]}")]
    assert not answer("check", "--changed", f"db/{names[1]}")["ok"]


def test_the_shipped_hook_checks_the_staged_migrations():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    written("migrations/1.sql", ORDERS)
    staged = written("migrations/2.sql", DROP_NOTE), written("migrations/3.sql", "")
    assert findings(answer(*hook["entry"].split()[1:], *staged), "file") == [staged[:1]]


def test_annotations_are_escaped_for_github():
    written("schema.sql", "CREATE TABLE t (`a%\n::b` INT, c INT)")
    written("a,b.sql", "\nALTER TABLE t DROP `a%\n::b`")
    annotation, _summary = run(
        "check", "schema.sql", "a,b.sql", "--format", "github"
    ).stdout.splitlines()
    assert annotation.startswith(
        "::error file=a%2Cb.sql,line=2,title=column-dropped::t: a%25%0A::b"
    )


def test_live_baselines_stand_in_for_the_old_files():
    ids = "--source", "shop", "--database", "sales", "--dialect", "mysql"
    with pytest.raises(InputError, match="knows no table"):
        answer("check", "--live", written("new.sql", DROP_NOTE))
    assert run("adopt", written("dump.sql", f"{ORDERS}CREATE TABLE t (a INT)"), *ids).exit_code == 0
    report = answer("check", "--live", "new.sql")
    assert [(t["table"], t["action"]) for t in report["tables"]] == [("shop.sales.orders", "pause")]
    assert findings(report) == [("column-dropped", "note", 1)]
    assert run("status").exit_code == 0


@pytest.mark.parametrize(
    ("migration", "rule"),
    [
        ("ALTER TYPE stage RENAME VALUE 'new' TO 'open'", "enum-member-removed"),
        ("DROP SCHEMA public CASCADE", "table-dropped"),
    ],
)
def test_live_tables_are_reached_by_sql_that_does_not_name_them(migration, rule):
    dump = written("dump.sql", "CREATE TYPE stage AS ENUM ('new'); CREATE TABLE t (s stage)")
    written("new.sql", migration)
    for source in ("eu", "us"):
        run("adopt", dump, "--source", source, "--database", "sales", "--dialect", "postgres")
    with pytest.raises(InputError, match="say which with --source"):
        answer("check", "--live", "new.sql")
    report = answer("check", "--live", "new.sql", "--source", "us")
    assert [table["table"] for table in report["tables"]] == ["us.sales.public.t"]
    assert (rule,) in findings(report, "rule")


def test_sql_is_folded_on_top_of_recorded_events():
    recorded = ROOT / "tests/data/captures/mysql-ddl.jsonl"
    report = answer("check", recorded, written("new.sql", "ALTER TABLE customers DROP PRIMARY KEY"))
    assert findings(report) == [("key-changed", None, 1)]
    assert all(line for (line,) in findings(answer("check", recorded), "line"))


def versions(*schemas, options=()):
    return answer("check", *(written(f"v{i}.avsc", s) for i, s in enumerate(schemas)), *options)


def test_the_level_of_avro_files_is_asked_of_the_schemas_as_written():
    report = versions(
        record(a="int", b="int"), record(a="int", c={"type": "int", "aliases": ["b"]})
    )
    assert (report["level_ok"], findings(report, "rule", "column")) == (
        True,
        [("column-renamed", "b")],
    )
    report = versions(record(a="int"), record("Other", a="int"))
    assert (report["ok"], report["level_ok"]) == (False, False)
    assert findings(versions(record(a="int", b="long"), record(a="int", b="int"))) == [
        ("level", "b", 10),
        ("type-narrowed", "b", 10),
    ]


def test_any_avro_schema_is_a_version():
    chain = '"string"', '["int", "null"]', '["long", "null"]'
    assert versions(*chain)["ok"]
    assert not versions(*chain, options=["--level", "BACKWARD_TRANSITIVE"])["level_ok"]


def test_a_schema_may_use_the_names_of_a_reference():
    options = "--reference", written("money.avsc", record("Money", cents="long"))
    assert versions(record(a="Money"), record(a=["null", "Money"]), options=options)["ok"]


def test_a_connectors_schema_is_judged_as_its_row():
    def at(name):
        row = record("Value", at={"type": {"type": "long", "connect.name": name}})
        return record("Envelope", after=["null", row], source={"type": record("S")}, op="string")

    report = versions(at("io.debezium.time.Timestamp"), at("io.debezium.time.MicroTimestamp"))
    assert (report["level_ok"], findings(report, "rule")) == (True, [("time-unit-changed",)])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.sql", "\n\nALTER TABLE orders ADD (", r"bad\.sql:3: "),
        ("bad.sql", "\nALTER TABLE orders ADD a TEXT DEFAULT 'x", r"bad\.sql:2: "),
        ("bad.sql", "this is not SQL", r"bad\.sql:1: "),
        ("bad.jsonl", "{}\n{", r"bad\.jsonl:\d: "),
        ("bad.txt", "", r"bad\.txt: expected \.sql"),
        ("bad.avsc", '"int"', "cannot be judged with Avro"),
    ],
)
def test_unreadable_input_never_passes(name, content, message):
    written("gatekeeper.yaml", {"policy": {"on_drift": "continue"}})
    for files in ([written("schema.sql", ORDERS), written(name, content)], [name, "schema.sql"]):
        with pytest.raises(InputError, match=message):
            run("check", *files)


def test_a_bad_avro_file_is_named_with_its_line():
    with pytest.raises(InputError, match=r"v1\.avsc:10: .* field b: the type 'lnog'"):
        versions(record(), record(a="int", b="lnog"))


def test_a_byte_order_mark_and_crlf_change_nothing():
    clean = f"-- tidy up\n\n{DROP_NOTE}"
    assert check("\ufeff" + clean.replace("\n", "\r\n")) == check(clean)


def test_check_imports_nothing_heavy():
    files = written("schema.sql", ORDERS), written("new.sql", DROP_NOTE)
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("gatekeeper")]
    result = subprocess.run([*command, "check", *files], capture_output=True, text=True)
    loaded = {line.split()[-1].partition(".")[0] for line in result.stderr.splitlines()}
    heavy = {
        "confluent_kafka",
        "fastapi",
        "fastavro",
        "faust",
        "httpx",
        "postgast",
        "pyarrow",
        "rich",
    }
    assert (result.returncode, "pydantic" in loaded, loaded & heavy) == (1, True, set())
