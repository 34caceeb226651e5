"""The fold against catalogs that real servers showed."""

import json
import re
from pathlib import Path

import pytest

from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.model.types import Choice
from tests.ddl.folding import Folder, described

LINES = (Path(__file__).parents[1] / "data/cases/ddl.jsonl").read_text(encoding="utf-8")
CASES = [json.loads(line) for line in LINES.splitlines()]


def from_catalog(dialect, column):
    type_, native = column_type(dialect, column["type"])
    default = column_default(dialect, column["default"], type_)
    return column["name"], native, column["nullable"], default


def assert_matches(folder, tables, enums):
    ours = {table.removeprefix("public."): shape for table, shape in folder.tables.items()}
    assert ours.keys() == tables.keys()
    for table, columns in tables.items():
        shape = ours[table]
        assert described(shape) == [from_catalog(folder.dialect, c) for c in columns]
        assert set(shape.key) == {c["name"] for c in columns if c["pk"]}
        for column, raw in zip(shape.columns, columns, strict=True):
            # With no help from our own normaliser, the text is the server's but for display widths.
            assert column.native in (raw["type"], re.sub(r"\(\d+\)| /\*.*", "", raw["type"]))
            if column.native in enums:
                assert column.type == Choice("enum", tuple(enums[column.native]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_fold_ends_where_the_server_did(case):
    one_by_one = Folder(case["dialect"])
    one_by_one.run(*case["setup"])
    assert_matches(one_by_one, case["before"], case.get("enums_before", {}))
    one_by_one.run(*case["change"])
    assert_matches(one_by_one, case["after"], case.get("enums_after", {}))

    as_one_script = Folder(case["dialect"])
    as_one_script.run(";\n".join(case["setup"] + case["change"]))
    assert as_one_script.records == one_by_one.records
