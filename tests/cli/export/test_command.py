"""`export`, `plan`, `apply`, `validate` and `adopt`, on local state."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import InputError
from tests.cli.export.commands import configure
from tests.export.shop import TABLE
from tests.harness import running_worker

DUMP = """
CREATE TABLE orders (id bigint PRIMARY KEY, total decimal(10,2));
CREATE TABLE gone (id int);
CREATE TABLE _orders_gho (id int);
ALTER TABLE orders ADD note text;
DROP TABLE gone;
"""
ADOPT_DUMP = ("adopt", "dump.sql", "--source", "shop", "--dialect", "MySQL", "--database", "sales")


def test_drift_holds_an_export_until_it_is_accepted(shop, run):
    status, report = run("export", "orders", "--json")
    assert (status, report["ok"], report["rows"], len(report["parts"])) == (0, True, 10, 4)
    shop.sql("ALTER TABLE orders DROP note")
    status, report = run("export", "orders", "--no-wait", "--json")
    assert (status, report["ok"], report["findings"][0]["rule"]) == (1, False, "column-dropped")
    assert "--revision 2 --reason" in run("export", "orders", "--no-wait")[1]
    assert run("status")[0] == 1
    assert run("accept", TABLE, "--reason", "planned")[0] == 0
    status, text = run("export", "orders", "--resume")
    assert status == 0 and "exported 10 rows" in text and "replaces the one before" in text
    assert shop.column() == list(range(1, 11))


def test_a_plan_is_applied_from_its_file_even_with_a_bom_and_crlf(shop, run):
    assert run("plan", "orders", "-o", "plan.json", "--json")[1]["chunks"] == 4
    plan = Path("plan.json")
    plan.write_text(plan.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert run("apply", "plan.json")[0] == 0
    assert shop.column() == list(range(1, 11))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"version": 2}, "version"),
        ({"cuts": [[float("nan")]]}, "is not a plan"),
        ({"cuts": [[7], [4]]}, "changed after it was made"),
        ({"cuts": [[]]}, "one value for each column"),
        ({"export": "order"}, "the nearest is 'orders'"),
    ],
)
def test_a_damaged_plan_is_refused(shop, run, edit, message):
    run("plan", "orders", "-o", "plan.json")
    Path("plan.json").write_text(json.dumps(json.loads(Path("plan.json").read_text()) | edit))
    status, text = run("apply", "plan.json")
    assert status == 2 and message in text


def test_a_missing_driver_names_its_extra(shop, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    monkeypatch.delitem(sys.modules, "gatekeeper.databases.mysql.session", raising=False)
    configure(shop, url="mysql://reader@db.invalid/sales")
    status, text = run("export", "orders")
    assert status == 2 and "[mysql] extra" in text


def test_validate_reports_every_problem_together_and_changes_no_verdict(shop, run):
    shop.sql(
        "ALTER TABLE orders ADD name VARCHAR(40);"
        "CREATE TABLE sink (own INTEGER PRIMARY KEY, ID BIGINT, tenant INT NOT NULL, spare TEXT)"
    )
    run("export", "orders")
    shop.retype("VARCHAR(40)", "NVARCHAR(40)")
    contract = {"id": "int64", "total": "int32", "name": "string(40)", "gone": "string"}
    target = {"url": shop.url, "table": "sink"}
    consumers = {
        "billing": {"table": TABLE, "columns": contract},
        "mirror": {"table": TABLE, "columns": ["id", "note"], "target": target},
    }
    configure(shop, {"consumers": consumers})
    assert run("validate")[0] == 0

    status, report = run("validate", "--connect", "--json")
    checks = {check["subject"]: check for check in report["checks"]}

    def found(subject):
        return [(finding["column"], finding["rule"]) for finding in checks[subject]["findings"]]

    assert status == 1
    assert found("shape for billing") == [
        ("gone", "contract"),
        ("total", "contract"),
        ("name", "native-type-changed"),
    ]
    assert found("target of mirror") == [("note", "contract"), ("tenant", "contract")]
    hint = checks["target of mirror"]["findings"][0]["hint"]
    assert hint == "ALTER TABLE `sink` ADD COLUMN `note` text;"
    assert checks["shape for orders"]["columns"][-1]["native"] == "nvarchar(40)"
    assert run("status", "--json")[1]["tables"][0]["columns"][-1]["native"] == "varchar(40)"


def test_validate_goes_on_past_a_source_that_fails(shop, run):
    settings = shop.settings({"consumers": {"orders": {"table": "shop.other"}}})
    settings["exports"]["lost"] = settings["exports"]["orders"] | {"url": "sqlite:///lost.db"}
    Path("gatekeeper.yaml").write_text(yaml.safe_dump(settings))
    status, text = run("validate", "--connect")
    assert status == 2
    for expected in ("no SQLite file lost.db", "write to one directory", "it is for shop.other"):
        assert expected in text
    assert "source of orders 4 columns" in text


def test_adopt_seeds_the_tables_that_a_dump_ends_with_and_never_pauses(shop, run):
    Path("dump.sql").write_text(DUMP)
    assert run(*ADOPT_DUMP, "--dry-run", "--json")[1]["adopted"] == ["shop.sales.orders"]
    assert run("status", "--json")[1]["tables"] == []
    assert run(*ADOPT_DUMP, "--json")[1]["adopted"] == ["shop.sales.orders"]

    Path("dump.sql").write_text("CREATE TABLE orders (id text);\nALTER TABLE unseen ADD n int;")
    status, report = run(*ADOPT_DUMP, "--json")
    assert (status, report["adopted"], report["kept"]) == (1, [], ["shop.sales.orders"])
    assert report["skipped"]["shop.sales.unseen"].startswith("dump.sql:2: ")
    status, report = run("status", "--json")
    (verdict,) = report["tables"]
    assert (status, [column["name"] for column in verdict["columns"]]) == (
        0,
        ["id", "total", "note"],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give one of"),
        (("dump.sql",), "needs --dialect"),
        (("dump.sql", "--dialect", "mysql"), "dump.sql: No such file"),
        (("--url", "sqlite:///shop.db", "--table", "*.user*"), "found no table"),
        (("--subjects",), "found no table"),
    ],
)
def test_adopt_says_what_it_lacks(shop, run, arguments, message):
    status, text = run("adopt", "--source", "shop", *arguments)
    assert status == 2 and message in text


def test_with_a_broker_a_table_must_be_adopted_before_it_is_exported(shop, run, embedded_kafka):
    configure(shop, {"kafka": embedded_kafka})
    config = Config.model_validate(shop.settings({"kafka": embedded_kafka}, table="shop.order"))
    every = shop.settings({"kafka": embedded_kafka}, table="shop.*", to="all/{table}")
    Path("all.yaml").write_text(yaml.safe_dump(every))
    with running_worker(config), Gate(config, "orders") as gate:
        assert "gatekeeper adopt" in run("export", "orders", "--config", "all.yaml")[1]
        assert f"adopted {TABLE}" in run("adopt", "--source", "shop", "--url", shop.url)[1]
        assert run("export", "orders")[0] == 0
        gate.wait(TABLE, 60)
        with pytest.raises(InputError, match=r"the nearest is shop\.orders"):
            run_export(config, "orders", gate)
        # Once its source is known, a pattern adopts new tables by itself.
        shop.sql("CREATE TABLE tags (name TEXT); INSERT INTO tags VALUES ('a')")
        assert "2 exported; 11 rows" in run("export", "orders", "--config", "all.yaml")[1]
    assert shop.column() == list(range(1, 11))
