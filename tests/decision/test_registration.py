"""Baselines in a real (embedded) registry, which goes away or disagrees."""

from random import Random

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.tables import Outcome
from gatekeeper.decision.registration import Outage, Refusal, RegistryAnswer, Unfit
from gatekeeper.model.events import Observation
from gatekeeper.model.terms import Level
from gatekeeper.registry.connect import open_registry
from gatekeeper.registry.subjects import Subjects
from tests.decision.story import TABLE, Story, ddl, row

OLD = "id bigint PRIMARY KEY, qty int NOT NULL"
SUBJECT = f"gatekeeper.{TABLE}"


class Switch:
    def __init__(self, registrar):
        self.registrar, self.up = registrar, True

    def register(self, batch):
        return self.registrar.register(batch) if self.up else [Outage("no answer")] * len(batch)


@pytest.fixture
def registry(tmp_path):
    with open_registry(Config(state_dir=tmp_path)) as registry:
        yield registry


@pytest.fixture
def story(registry):
    return Story(Switch(Subjects(registry, "gatekeeper"))).tell(ddl(10, OLD), row(10, OLD))


def test_one_change_makes_one_version_though_two_routes_show_it(story, registry):
    added = OLD + ", note varchar(20)"
    story.tell(row(21, added), ddl(20, added))
    assert registry.versions(SUBJECT) == [1, 2]


def test_a_held_shape_is_not_registered_and_its_accept_starts_a_generation(story, registry):
    story.tell(ddl(20, OLD.replace("qty int", "qty varchar(9)")))
    assert registry.subjects() == [SUBJECT]
    assert story.command("accept").verdict.subject.name == f"{SUBJECT}.g2"


def test_an_outage_holds_the_table_and_clears_with_every_version_in_order(story, registry):
    story.registrar.up = False
    story.tell(ddl(20, OLD + ", a int NOT NULL DEFAULT 1"), ddl(30, OLD + ", a int NOT NULL"))
    assert (story.verdict.action, story.rules[-1]) == ("pause", "registry-unavailable")
    assert story.ledger.retry_registry(10).verdicts == []

    story.registrar.up = True
    story.note(story.ledger.retry_registry(10))
    assert (story.verdict.action, story.history[-1].cause) == ("resume", "registry")
    assert registry.versions(SUBJECT) == [1, 2, 3]


def test_a_change_that_comes_while_an_outage_is_made_up_for_is_judged(story):
    story.registrar.up = False
    story.tell(ddl(20, OLD + ", a int"), ddl(30, OLD + ", a int, b int"))
    story.registrar.up = True
    (first,) = asked = story.ledger.retry_registry(10).registrations
    second = story.ledger.hear(RegistryAnswer(first, *story.registrar.register(asked)))
    story.tell(ddl(40, "id bigint PRIMARY KEY, a int, b int")).note(second)
    assert (story.verdict.action, story.rules) == ("pause", ["column-dropped"])


@pytest.mark.parametrize("seed", range(30))
def test_every_change_is_judged_and_replied_to_however_the_answers_fall(story, registry, seed):
    random, out = Random(seed), Outcome()
    added = [OLD + "".join(f", c{n} int" for n in range(last + 1)) for last in range(12)]
    changes = [ddl(20 + n, columns) for n, columns in enumerate(added)]
    requests = [str(n) for n in range(len(changes))]

    def answer():
        asked = story.ledger.retry_registry(1).registrations
        for each in map(RegistryAnswer, asked, story.registrar.register(asked)):
            out.extend(story.ledger.hear(each))
        return asked

    for change, request in zip(changes, requests, strict=True):
        observation = Observation(source="shop", events=(change,), request=request)
        out.extend(story.ledger.decide(observation))
        for _ in range(random.randrange(3)):
            story.registrar.up = random.random() < 0.5
            answer()
    story.registrar.up = True
    while answer():
        pass

    judged = [entry.fingerprint for entry in out.history if entry.cause == "change"]
    assert judged == [change.shape.fingerprint for change in changes]
    assert [reply.request for reply in out.replies] == requests
    assert len(registry.versions(SUBJECT)) == 1 + len(changes)
    assert out.verdicts[-1].action == "resume"


def test_a_redelivery_that_finds_the_registry_back_is_no_second_change(story):
    story.registrar.up = False
    story.tell(added := ddl(20, OLD + ", a int"))
    story.registrar.up = True
    assert [entry.cause for entry in story.tell(added).history] == [
        "baseline",
        "change",
        "registry",
    ]


def test_a_subject_made_stricter_by_hand_holds_the_table_until_an_accept(story, registry):
    registry.set_level(SUBJECT, Level.FULL)
    story.tell(ddl(20, OLD.replace("qty int", "qty bigint")))
    assert (story.actions, story.rules[0]) == (["resume", "pause"], "level")
    assert story.command("accept").verdict.subject.generation == 2


def test_a_new_level_in_the_config_reaches_the_subject(story, registry):
    story.restart(policy={"compatibility": "NONE"}).tell(ddl(20, OLD + ", a int NOT NULL"))
    assert (story.verdict.action, registry.versions(SUBJECT)) == ("resume", [1, 2])


class Picky(Switch):
    """It will not store a shape with the column `odd`."""

    answer = Unfit("the registry answered 413: too large")

    def register(self, batch):
        (asked,) = batch
        return (
            [self.answer] if self.up and "odd" in asked.shape.by_name else super().register(batch)
        )


ODD = OLD + ", odd int"


@pytest.fixture
def picky(registry):
    return Story(Picky(Subjects(registry, "gatekeeper")))


@pytest.mark.parametrize("earlier", [[], [ddl(10, OLD)]], ids=["a new table", "a change"])
def test_a_refusal_is_asked_once_and_an_accept_ends_it_for_good(picky, registry, earlier):
    picky.tell(*earlier, ddl(20, ODD), row(21, ODD))
    refusal = picky.verdict.findings[0]
    assert (picky.verdict.action, refusal.rule) == ("pause", "registry-refused")
    assert "413: too large" in refusal.message
    assert picky.ledger.retry_registry(10).registrations == []

    picky.command("accept")
    assert (picky.verdict.action, picky.verdict.subject) == ("resume", None)
    assert picky.admits(row(21, ODD))
    picky.tell(ddl(30, ODD + ", a int"))
    assert (picky.verdict.action, picky.rules) == ("resume", ["column-added", "registry-refused"])

    assert picky.tell(ddl(40, OLD + ", a int")).rules[0] == "column-dropped"
    picky.command("accept")
    assert (picky.rules, picky.verdict.subject.name) == ([], SUBJECT)


def test_a_revert_ends_a_refusal(picky):
    assert picky.tell(ddl(10, OLD), ddl(20, ODD), ddl(30, OLD)).actions[1:] == ["pause", "resume"]


@pytest.mark.parametrize(
    "policy", [{"rules": {"registry-refused": "notice"}}, {"on_drift": "warn"}]
)
def test_the_config_ends_a_refusal_and_a_new_level_does_not_bring_it_back(picky, policy):
    picky.tell(ddl(10, OLD), ddl(20, ODD)).restart(policy=policy)
    assert picky.actions[1:] == ["pause", "resume"]
    picky.restart(policy=policy | {"compatibility": "FULL"}).tell(ddl(30, ODD + ", a int"))
    assert (picky.verdict.action, picky.verdict.subject) == ("resume", None)


def test_an_accept_stands_though_every_generation_refuses_the_shape(picky):
    picky.registrar.answer = Refusal("all refuse the schema")
    assert picky.tell(ddl(10, OLD), ddl(20, ODD)).rules[0] == "level"
    assert picky.command("accept").verdict.action == "resume"


def test_an_outage_that_ends_in_a_refusal_can_be_accepted(picky):
    picky.tell(ddl(10, OLD)).registrar.up = False
    picky.tell(ddl(20, ODD), ddl(30, ODD + ", a int"), row(31, ODD + ", a int"))
    picky.registrar.up = True
    picky.note(picky.ledger.retry_registry(10))
    assert [f.rule for f in picky.verdict.findings if f.breaking] == ["registry-refused"]
    assert picky.command("accept").verdict.action == "resume"
    assert picky.verdict.blocked == ()
