import json

from tests.cli.checking import ORDERS, in_an_empty_directory, record, run, written  # noqa: F401


def columns(*arguments):
    result = run("columns", *arguments, "--json")
    return result.exit_code, json.loads(result.stdout)["tables"]


def test_the_files_are_read_in_order():
    later = "ALTER TABLE orders DROP note, DROP total; CREATE TABLE t (a INT); DROP TABLE t"
    status, tables = columns(written("1.sql", ORDERS), written("2.sql", later), "--database", "db")
    id_ = {"name": "id", "type": "int64", "native": "bigint", "nullable": False, "default": None}
    assert (status, list(tables)) == (0, ["db.orders"])
    assert tables["db.orders"] | {"fingerprint": ""} == {
        "columns": [id_],
        "key": ["id"],
        "fingerprint": "",
    }
    assert "total  decimal(10,2) not null" in run("columns", "1.sql").stdout


def test_a_table_that_cannot_be_followed_has_a_cause_and_no_columns():
    status, tables = columns(written("1.sql", f"{ORDERS}ALTER TABLE unseen ADD a INT"))
    assert (status, tables["unseen"]["columns"]) == (1, None)
    assert "never seen" in tables["unseen"]["cause"]
    assert tables["orders"]["columns"]


def test_schemas_and_classes_have_columns():
    written("shown_rows.py", "import typing\nprint('hi')\nclass Row(typing.TypedDict):\n  id: int")
    _, tables = columns(written("o.avsc", record(id="long")), "shown_rows:Row")
    assert tables["Order"] == tables["shown_rows.Row"]
