"""Today's names, flags and config keys include the released ones, and ask for nothing more."""

import json

import pytest

import gatekeeper
from tests.released.opening import SCHEMAS, surface
from tests.released.surface import commands, config_keys, members


def assert_still_takes(today, before):
    """Of two tables of parameters, flags or keys."""
    assert before.keys() <= today.keys()
    for name, facts in before.items():
        for fact, value in facts.items():
            if fact == "choices":
                assert set(value) <= set(today[name].get(fact, value)), name
            elif (name, fact) == ("policy.helper_tables", "default"):  # More tools are known.
                assert set(value) <= set(today[name][fact])
            elif fact != "required":
                assert today[name].get(fact) == value, f"the {fact} of {name}"
    assert required(today) <= required(before)


def required(table):
    return {name for name, facts in table.items() if facts.get("required")}


def test_the_public_names_keep_their_members_and_signatures():
    assert set(surface("names")) <= set(gatekeeper.__all__)
    today = members(surface("names"))
    for name, parameters in surface("python").items():
        assert_still_takes(today[name], parameters)


@pytest.mark.parametrize("command", surface("commands"))
def test_a_command_keeps_its_arguments_and_flags(command):
    assert_still_takes(commands()[command], surface("commands")[command])


def test_the_config_keeps_its_keys_defaults_and_choices():
    before = surface("config")
    today = config_keys(json.loads((SCHEMAS / "config.schema.json").read_text()))
    # A new section may have keys that it requires.
    sections = {"", *before, *(f"{key}.*" for key in before)}
    known = {key: facts for key, facts in today.items() if key.rpartition(".")[0] in sections}
    # More tools' scratch tables are known, and none of the released ones is forgotten.
    helpers, released = known["policy.helper_tables"], before["policy.helper_tables"]["default"]
    helpers["default"] = [pattern for pattern in helpers["default"] if pattern in released]
    assert_still_takes(known, before)
