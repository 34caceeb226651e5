from gatekeeper.export.progress import Waiting
from gatekeeper.export.table import documents
from gatekeeper.operations.exports import whole
from tests.cli.export.commands import by_table, configure
from tests.export.test_documents import inside, sizes, write


def test_a_repair_lets_no_refused_kind_in(shop, run):
    write(shop, *range(1, 11), size=1)
    configure(shop, inside())
    run("export", "orders")
    write(shop, 8, size="XL")
    status, text = run("verify", "orders", "--source", "--repair")
    assert (status, sizes(shop)) == (1, [1] * 10) and "note.size is string" in text
    status, report = run("export", "orders", "--no-wait", "--json")
    assert (status, [finding["rule"] for finding in report["findings"]]) == (1, ["type-changed"])
    write(shop, 8, size=8)
    assert run("verify", "orders", "--source", "--repair")[0] == 0 and sizes(shop)[7] == 8


def test_a_table_of_a_pattern_waits_until_its_row_is_mended(shop, run, when, monkeypatch):
    monkeypatch.setattr(documents, "_LEAST_REST_SECONDS", 0)
    monkeypatch.setattr(whole, "PROBE_SECONDS", 0.01)
    write(shop, *range(1, 11), size=1)
    write(shop, 8, size="XL")
    configure(shop, inside(), table="shop.*", to="out/{table}")
    when("orders", Waiting, lambda: write(shop, 8, size=8))
    status, report = run("export", "orders", "--timeout", "60", "--json")
    assert (status, by_table(report, "total_rows")) == (0, {"orders": 10})
