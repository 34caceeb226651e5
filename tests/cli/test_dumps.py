import json

import pytest

from tests.cdc.records import ID, NOTE, json_row
from tests.cli.checking import in_an_empty_directory, run, written  # noqa: F401

KEYS = {"id": 1}, {"id": 2}, {"id": 3, "note": "x"}


def as_kcat_json(key, value):
    place = {"topic": "shop.sales.orders", "partition": 0, "offset": key["id"], "ts": 1}
    return json.dumps(place | {"headers": ["a", "b"], "key": json.dumps(key), "payload": value})


@pytest.mark.parametrize(
    ("line", "found"),
    [
        (as_kcat_json, ["key-changed"]),
        (lambda key, value: f"{json.dumps(key)}\t{value}", ["key-changed"]),
        (lambda _, value: f"{value}\t", []),
    ],
    ids=["kcat -J", "a key and a tab", "no keys"],
)
def test_a_replay_sees_a_new_key_where_the_file_has_keys(line, found):
    lines = [line(key, json_row([ID, NOTE], pos=key["id"]).decode()) for key in KEYS]
    lines.insert(1, line(KEYS[0], ""))  # A tombstone.
    result = run("replay", written("dump.jsonl", "\n".join(lines)), "--json")
    last = json.loads(result.stdout.splitlines()[-1])
    assert [finding["rule"] for finding in last["findings"]] == found
