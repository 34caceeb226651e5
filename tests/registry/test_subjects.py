"""A batch of new tables, on a registry that answers a registration with an id alone."""

import json
from collections import Counter

import pytest

from gatekeeper.model.terms import Level
from gatekeeper.registry.embedded import Embedded
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import Call, Rejected
from gatekeeper.registry.subjects import Subjects
from tests.registry.contract import baseline


class Terse(Embedded):
    """As Apicurio, Karapace and Confluent before 8."""

    def __init__(self, path):
        super().__init__(path, Level.NONE)
        self.calls, self.edit_list = [], lambda names: names

    def send(self, call):
        self.calls.append((call.method, *call.path[::2]))
        answer = json.loads(super().send(call))
        if call.method == "POST" and call.writes:
            answer = {"id": answer["id"]}
        return json.dumps(self.edit_list(answer) if call.path == ("subjects",) else answer).encode()


def forbidden(_):
    raise Rejected(403, 40301, "not yours")


@pytest.fixture
def registry(tmp_path):
    with Registry(Terse(tmp_path / "registry.sqlite")) as registry:
        yield registry


@pytest.fixture
def subjects(registry):
    """It has learnt that versions are not told."""
    subjects = Subjects(registry, "gk")
    subjects.register([baseline(table="shop.first", id="int32")])
    registry.endpoint.calls.clear()
    return subjects


def tables(count):
    return [baseline(table=f"shop.t{n:02}", id="int32", note="string?") for n in range(count)]


def test_new_tables_take_two_calls_each(registry, subjects):
    subjects.register(tables(30))
    assert Counter(registry.endpoint.calls) == {
        ("GET", "subjects"): 2,
        ("PUT", "config"): 30,
        ("POST", "subjects", "versions"): 30,
    }


@pytest.mark.parametrize(
    "edit_list", [list, lambda names: names[:1], forbidden], ids=["whole", "cut", "forbidden"]
)
def test_subjects_that_outlived_the_state_are_not_taken_for_new(registry, subjects, edit_list):
    for table in ("shop.t05", "shop.t06", "shop.t07"):
        subjects.register([baseline(table=table, id="int32")])
    registry.endpoint.send(Call("DELETE", ("subjects", "gk.shop.t07")))
    registry.endpoint.edit_list = edit_list
    answers = subjects.register(tables(30))
    assert [answer.version for answer in answers] == [1] * 5 + [2] * 3 + [1] * 22
    assert [registry.version(a.name, a.version).id for a in answers] == [a.id for a in answers]


def test_a_registry_that_cut_a_list_short_is_not_asked_for_another(registry, subjects):
    registry.endpoint.edit_list = lambda names: names[:1]
    subjects.register(tables(60)[:30])
    subjects.register(tables(60)[30:])
    assert registry.endpoint.calls.count(("GET", "subjects")) == 2
