from pathlib import Path

import duckdb
import pytest

from gatekeeper.model.errors import InputError
from tests.cli.checking import ORDERS, answer, in_an_empty_directory, record, run, written  # noqa: F401


def test_the_match_decides():
    memo = {"type": ["null", "string"], "default": None}
    files = written("p.avsc", record(id="int")), written("c.avsc", record(id="long", memo=memo))
    assert answer("conform", *files) == {"ok": True, "findings": []}
    found = answer("conform", *files, "--match", "EXACT")["findings"]
    assert [(f["rule"], f["column"]) for f in found] == [("contract", "id"), ("contract", "memo")]
    assert "does not conform" in run("conform", *files, "--match", "exact").stdout


def test_a_table_is_held_to_a_class():
    written("read_rows.py", "import typing\nclass Row(typing.TypedDict):\n  id: int\n  note: str")
    written("s.sql", f"{ORDERS}CREATE TABLE t (a INT)")
    with pytest.raises(InputError, match="found orders, t; choose with --table"):
        run("conform", "s.sql", "read_rows:Row")
    (finding,) = answer("conform", "s.sql", "read_rows:Row", "--table", "orders")["findings"]
    assert finding["message"] == "note: may be null, and the contract allows no null"


def test_a_consumers_name_brings_its_table_contract_and_match():
    billing = {"table": "shop.sales.orders", "columns": {"id": "int64"}, "match": "backward"}
    written("gatekeeper.yaml", {"consumers": {"billing": billing}})
    assert answer("conform", written("s.sql", f"{ORDERS}CREATE TABLE t (a INT)"), "billing")["ok"]


def test_a_misspelt_consumer_or_table_is_named():
    written("gatekeeper.yaml", {"consumers": {"billing": {"table": "order", "columns": ["id"]}}})
    with pytest.raises(InputError, match="the nearest consumer is billing"):
        run("conform", written("s.sql", ORDERS), "biling")
    with pytest.raises(InputError, match="order is not there; it holds orders"):
        run("conform", "s.sql", "billing")


@pytest.mark.parametrize("producer", ["out", "out/b.parquet", "out/*.parquet"])
def test_parquet_files_are_held_to_a_consumers_contract(producer):
    billing = {"table": "orders", "columns": {"total": "decimal"}}
    written("gatekeeper.yaml", {"consumers": {"billing": billing}})
    Path("out").mkdir()
    for name, total in {"a": "1.50", "b": "banana"}.items():
        duckdb.sql(f"COPY (SELECT '{total}' AS total) TO 'out/{name}.parquet'")
    assert answer("conform", "out/a.parquet", "billing")["ok"]
    (finding,) = answer("conform", producer, "billing")["findings"]
    assert finding["message"].endswith("does not fit the contract's decimal (in out/b.parquet)")
