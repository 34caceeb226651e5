"""Small cases from public bug reports and other tools' source.

Each says in `oracle` where its facts come from. Whether it should block is model-labelled.
"""

import json
from pathlib import Path

import pytest

from tests.cli.checking import in_an_empty_directory, run, written  # noqa: F401

REPORTS = Path(__file__).parents[1] / "data" / "cases" / "reports"
CASES = list(map(json.loads, (REPORTS / "cases.jsonl").read_text("utf-8").splitlines()))


def cases_with(member):
    chosen = [case for case in CASES if member in case]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def script(case, part):
    return written(f"{part}.sql", "".join(f"{statement};\n" for statement in case[part]))


def rules_of(verdicts):
    return {finding["rule"] for verdict in verdicts for finding in verdict["findings"]}


def own_name(table):
    return table.rpartition(".")[2]


@cases_with("change")
def test_check_gives_what_the_report_expects(case):
    expected, dialect = case["expect"], ("--dialect", case["dialect"])
    files = script(case, "before"), script(case, "change")
    result = run("check", *files, *dialect, "--json")
    tables = {own_name(table["table"]): table for table in json.loads(result.stdout)["tables"]}
    assert result.exit_code == expected["exit"]
    assert set(expected["rules"]) <= rules_of(tables.values())
    if "finding_on" in expected:
        assert tables[own_name(expected["finding_on"])]["findings"]

    shapes = json.loads(run("columns", *files, *dialect, "--json").stdout)["tables"]
    shapes = {own_name(table): shape for table, shape in shapes.items()}
    assert {table: [c["name"] for c in shape["columns"]] for table, shape in shapes.items()} == {
        own_name(table): names for table, names in expected["columns"].items()
    }
    for table, key in expected.get("key", {}).items():
        assert shapes[table]["key"] == key


@cases_with("events")
def test_replay_gives_what_the_report_expects(case):
    config = written("gatekeeper.yaml", case.get("config", {}))
    result = run("replay", REPORTS / case["events"], "--config", config, "--json")
    verdicts = list(map(json.loads, result.stdout.splitlines()))
    assert result.exit_code == case["expect"]["exit"]
    assert set(case["expect"]["rules"]) <= rules_of(verdicts)
    assert verdicts
