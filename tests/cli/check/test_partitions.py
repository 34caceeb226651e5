"""`check` judges a partition as the worker does: as its parent."""

import pytest

from tests.cli.checking import answer, in_an_empty_directory, written  # noqa: F401

SALES = """
CREATE TABLE sales (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sales_23 PARTITION OF sales FOR VALUES FROM ('2023-01-01') TO ('2024-01-01');
"""


@pytest.mark.parametrize(
    ("statements", "rules", "ok"),
    [
        ("DROP TABLE sales_23", ["rows-removed"], True),
        (
            "ALTER TABLE sales DETACH PARTITION sales_23; DROP TABLE sales_23",
            ["rows-removed"],
            True,
        ),
        ("ALTER TABLE sales_23 RENAME TO sales_old", [], True),
        ("ALTER TABLE sales_23 SET UNLOGGED", ["unpublished"], False),
    ],
)
def test_what_is_done_to_a_partition_is_found_on_its_parent(statements, rules, ok):
    files = written("old.sql", SALES), written("new.sql", statements)
    report = answer("check", *files, "--dialect", "postgres")
    found = [(t["table"], f["rule"]) for t in report["tables"] for f in t["findings"]]
    assert (report["ok"], found) == (ok, [("public.sales", rule) for rule in rules])
