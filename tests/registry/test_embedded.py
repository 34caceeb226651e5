import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import fastavro
import pytest

from gatekeeper.config.sections import Config
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.terms import Level
from gatekeeper.registry.connect import open_registry
from gatekeeper.registry.rest import Call, Rejected
from tests.registry.contract import RETYPED, V1, WIDER
from tests.registry.serving import record


@pytest.fixture
def registry(tmp_path):
    with open_registry(Config(state_dir=tmp_path)) as registry:
        yield registry


@pytest.fixture
def ask(registry):
    """The answer to a line such as `GET subjects deleted=true`, or its error code."""

    def ask(line, **body):
        method, path, *query = line.split()
        call = Call(method, tuple(path.split("/")), body, dict(q.split("=") for q in query))
        try:
            return json.loads(registry.endpoint.send(call))
        except Rejected as rejection:
            return rejection.code

    return ask


def test_nothing_is_created_until_it_is_used_and_then_it_lasts(tmp_path):
    config = Config(state_dir=tmp_path / "state")
    with open_registry(config) as registry:
        assert not config.state_dir.exists()
        schema_id = registry.register("orders", V1).id
    with open_registry(config) as registry:
        assert registry.version("orders").id == schema_id


def test_two_connections_to_one_file_hand_out_distinct_versions(tmp_path):
    def register(index):
        with open_registry(Config(state_dir=tmp_path)) as registry:
            return registry.register("orders", record(**{f"c{index}": ["null", "int"]})).version

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(register, range(12))) == list(range(1, 13))


def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path, registry):
    (tmp_path / "registry.sqlite").write_text("not a database " * 20)
    with pytest.raises(Unavailable, match=r"registry\.sqlite: file is not a database"):
        registry.ping()
    assert (tmp_path / "registry.sqlite").read_text() == "not a database " * 20


def test_a_file_of_a_later_format_is_refused(tmp_path, registry):
    with closing(sqlite3.connect(tmp_path / "registry.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer gatekeeper"):
        registry.ping()


def test_spacing_makes_no_new_schema_and_a_doc_does(registry):
    tree = json.loads(V1)
    first = registry.register("a", V1).id
    assert registry.register("b", json.dumps(tree, indent=2, sort_keys=True)).id == first
    assert registry.register("a", json.dumps(tree | {"doc": "orders"})).id != first


def test_a_schema_is_found_by_its_guid(registry, ask):
    guid = ask("POST subjects/a/versions", schema=V1)["guid"]
    assert json.loads(registry.schema(guid.upper())) == json.loads(V1)


def test_references_are_put_in_place_once_and_keep_their_own_namespace(registry, ask):
    def reference(name, subject):
        return {"name": name, "subject": subject, "version": 1}

    registry.register("unit", json.dumps({"type": "enum", "name": "Unit", "symbols": ["EUR"]}))
    money = record("bank.Money", unit="Unit")
    ask("POST subjects/money/versions", schema=money, references=[reference("Unit", "unit")])
    order = record("bank.Order", net="Money", all={"type": "array", "items": "bank.Money"})
    references = [reference("any name", "money")]
    schema_id = ask("POST subjects/order/versions", schema=order, references=references)["id"]

    named = {}
    fastavro.parse_schema(json.loads(registry.schema(str(schema_id))), named)
    assert set(named) == {"bank.Order", "bank.Money", "Unit"}
    assert ask("GET subjects/money/versions/1/referencedby") == [schema_id]
    assert ask("DELETE subjects/money") == 42206


def test_a_deleted_version_stops_counting_and_its_id_is_never_reused(registry, ask):
    first = registry.register("a", V1).id
    assert ask("DELETE subjects/a permanent=true") == 40405
    assert ask("DELETE subjects/a/versions/1 permanent=true") == 40407
    assert ask("DELETE subjects/a/versions/latest") == 1
    assert ask("DELETE subjects/a/versions/1") == 40406
    assert ask("DELETE subjects/a") == 40404
    assert (ask("GET subjects"), ask("GET subjects deletedOnly=true")) == ([], ["a"])
    assert registry.schema(str(first))
    assert registry.register("a", RETYPED).version == 2
    assert ask("DELETE subjects/a") == [2]
    assert ask("DELETE subjects/a permanent=true") == [1, 2]
    assert ask(f"GET schemas/ids/{first}") == 40403
    again = registry.register("a", WIDER)
    assert (again.version, again.id) == (1, 3)


def test_a_subject_inherits_the_level_until_it_has_its_own(ask):
    assert ask("GET config") == {"compatibilityLevel": "BACKWARD"}
    assert ask("GET config/a") == 40408
    assert ask("PUT config", compatibility="full") == {"compatibility": "FULL"}
    assert ask("GET config/a defaultToGlobal=true") == {"compatibilityLevel": "FULL"}
    ask("PUT config/a", compatibility="NONE")
    assert ask("DELETE config/a") == {"compatibilityLevel": "NONE"}
    assert ask("DELETE config/a") == 40401


def test_read_only_mode_still_answers_for_a_known_schema(registry, ask):
    schema_id = registry.register("a", V1).id
    ask("PUT mode", mode="READONLY")
    assert registry.register("a", V1).id == schema_id
    assert ask("POST subjects/a/versions", schema=WIDER) == 42205
    assert ask("DELETE subjects/a") == 42205


def test_only_the_check_without_a_version_is_transitive(registry, ask):
    registry.set_level("a", Level.BACKWARD_TRANSITIVE)
    registry.register("a", record(id="int", note=["null", "string"]))
    registry.register("a", V1)
    new = record(id="int", note=["null", "int"])
    assert ask("POST compatibility/subjects/a/versions/latest", schema=new)["is_compatible"]
    answer = ask("POST compatibility/subjects/a/versions verbose=true", schema=new)
    assert not answer["is_compatible"]
    assert "version 1" in answer["messages"][0]


def test_lists_are_filtered_and_paged(registry, ask):
    for subject, text in [("a1", V1), ("a1", WIDER), ("a2", V1), ("b", V1)]:
        registry.register(subject, text)
    assert ask("GET subjects offset=1 limit=1") == ["a2"]
    latest = ask("GET schemas subjectPrefix=a latestOnly=true")
    assert [(entry["subject"], entry["version"]) for entry in latest] == [("a1", 2), ("a2", 1)]
    assert ask("GET schemas/ids/1/subjects") == ["a1", "a2", "b"]
    assert ask("GET subjects/a1/versions/-1/schema") == json.loads(WIDER)


@pytest.mark.parametrize(
    ("line", "body", "code"),
    [
        ("GET subjects/none/versions", {}, 40401),
        ("GET subjects/a/versions/2", {}, 40402),
        ("GET subjects/a/versions/0", {}, 42202),
        ("GET subjects/a/versions/first", {}, 42202),
        ("GET schemas/ids/99999999999999999999999", {}, 40403),
        ("GET subjects limit=many", {}, 400),
        ("POST subjects/a", {"schema": WIDER}, 40403),
        ("POST compatibility/subjects/none/versions/1", {"schema": V1}, 40402),
        ("POST subjects/__GLOBAL/versions", {"schema": V1}, 42208),
        ("POST subjects/a/versions", {"schema": RETYPED}, 409),
        ("POST subjects/b/versions", {}, 42201),
        ("POST subjects/b/versions", {"schema": "[" * 100_000}, 42201),
        ("POST subjects/b/versions", {"schema": record(**{"no-dash": "int"})}, 42201),
        ("POST subjects/b/versions", {"schema": "{}", "schemaType": "JSON"}, 42201),
        ("PUT config", {"compatibility": "SIDEWAYS"}, 42203),
        ("PUT mode", {"mode": "IMPORT"}, 42204),
    ],
)
def test_errors_have_confluent_s_codes(registry, ask, line, body, code):
    registry.register("a", V1)
    assert ask(line, **body) == code


def test_empty_braces_are_the_schema_that_was_registered_with_no_escape(registry):
    field = {"name": "attrs", "type": "string", "default": "{}"}
    text = json.dumps({"type": "record", "name": "t", "fields": [field]})
    before = registry.ask(dict, Call("POST", ("subjects", "s", "versions"), {"schema": text}))
    assert (registry.register("s", text).id, registry.versions("s")) == (before["id"], [1])
