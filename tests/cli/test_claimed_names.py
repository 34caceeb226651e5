"""The worker's key proves no name, and the history says so."""

import json

import pytest

from tests.cli.checking import in_an_empty_directory, run, written  # noqa: F401

TABLE = "shop.sales.orders"


@pytest.mark.parametrize(
    ("signing", "name"), [({}, "bob"), ({"key": "key-0123456789abcdef"}, "bob (claimed)")]
)
def test_a_name_that_is_given_with_the_key_is_marked(signing, name):
    written("gatekeeper.yaml", {"signing": signing})
    written("dump.sql", "CREATE TABLE orders (id int)")
    run("adopt", "dump.sql", "--source", "shop", "--database", "sales", "--dialect", "mysql")
    run("pause", TABLE, "--reason", "drill", "--actor", "bob")
    history = json.loads(run("history", TABLE, "--json").stdout)["history"]
    assert history[-1]["actor"] == name
