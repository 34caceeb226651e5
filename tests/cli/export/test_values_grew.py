import pytest

from tests.cli.export.commands import configure, files

PATTERN = {"table": "shop.*", "to": "out/{table}"}
BREAKING = {"policy": {"rules": {"values-grew": "breaking"}}}


def lengthen(shop, times):
    shop.sql(f"UPDATE orders SET note = '{'secret' * times}' WHERE id = 2")


@pytest.mark.parametrize("settings", [{}, PATTERN])
def test_a_notice_is_in_the_summary_and_the_report_with_no_value(shop, run, settings):
    configure(shop, **settings)
    run("export", "orders")
    lengthen(shop, 10)
    status, text = run("export", "orders")
    assert status == 0 and "; values-grew in note" in text and "from 3 to 60 bytes" in text
    lengthen(shop, 30)
    status, report = run("export", "orders", "--json")
    for told in (report, *report.get("tables", ())):
        (finding,) = told["findings"]
        assert (status, finding["rule"], finding["severity"]) == (0, "values-grew", "notice")
    assert "secret" not in text + str(report)


@pytest.mark.parametrize("settings", [{}, PATTERN])
def test_a_breaking_growth_ends_with_the_command_that_it_names(shop, run, settings):
    configure(shop, BREAKING, chunk=None, **settings)
    run("export", "orders")
    lengthen(shop, 10)
    before = {path: data for path, data in files().items() if path.suffix == ".parquet"}
    assert run("verify", "orders", "--source", "--repair")[0] == 1
    status, report = run("export", "orders", "--json")
    assert (status, [finding["column"] for finding in report["findings"]]) == (1, ["note"])
    assert before == {path: data for path, data in files().items() if path.suffix == ".parquet"}
    reason = report.get("tables", [report])[0]["reason"]
    assert run(*reason.partition("run: gatekeeper ")[2].split())[0] == 0
    assert run("verify", "orders", "--source")[0] == 0
