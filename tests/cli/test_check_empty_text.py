"""The statements are Django 5.2's for MySQL 8.4, without and with `db_default=""`."""

import json

import pytest

from tests.cli.checking import in_an_empty_directory, run, written  # noqa: F401


@pytest.mark.parametrize(("default", "held"), [("", True), ("DEFAULT ('')", False)])
def test_an_empty_text_that_is_held_is_told_the_way_out(default, held):
    old = written("old.sql", "CREATE TABLE t (id int PRIMARY KEY);")
    added = f"ALTER TABLE `t` ADD COLUMN `a` longtext {default} NOT NULL; UPDATE `t` SET `a` = '';"
    result = run("check", old, written("new.sql", added), "--dialect", "mysql", "--json")
    assert result.exit_code == held
    assert any("db_default" in note for note in json.loads(result.stdout)["notes"]) == held
