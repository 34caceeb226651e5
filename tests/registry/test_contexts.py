"""One id, two schemas. All of this runs against our model of Confluent's registry."""

import json
import time
from contextlib import closing, suppress
from fractions import Fraction

import httpx
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from gatekeeper.cdc.framing import SchemaRef
from gatekeeper.model.errors import Unavailable
from gatekeeper.registry.cache import SchemaCache
from gatekeeper.registry.ids import Ambiguous
from gatekeeper.registry.rest import Rejected
from gatekeeper.registry.subjects import Subjects
from tests.registry.confluent import Confluent, serving
from tests.registry.contract import baseline
from tests.registry.serving import connect, decimal, record, running_front
from tests.relay.pipeline import TOPIC, Form, pipeline
from tests.stack.servers import wait_until

CENTS, MILLS, PLAIN = (record(total=t) for t in (decimal(10, 2), decimal(10, 3), "long"))
ORDER = record(total="Money")


def money(scale):
    return record("Money", amount=decimal(10, scale))


def scales(text):
    return [int(piece.lstrip(": ")[0]) for piece in text.split('"scale"')[1:]]


@pytest.fixture(params=[(7, 0), (7, 6), (8, 0)], ids=str)
def confluent(request):
    return Confluent(request.param)


@pytest.fixture
def url(confluent):
    with serving(confluent) as url:
        yield url


@pytest.fixture
def registry(url):
    with connect(url, timeout=60) as registry:
        yield registry


def test_an_id_is_of_the_context_that_has_it_under_the_topic_s_subject(confluent, registry):
    subjects = {"a-value": CENTS, ":.eu:b-value": MILLS, ":.us:b-key": PLAIN}
    assert {confluent.add(subject, text).id for subject, text in subjects.items()} == {1}
    refs = [SchemaRef("1", "a"), SchemaRef("1", "b"), SchemaRef("1", "b", "key")]
    for _ in ("searched for", "remembered"):
        assert list(map(registry.schema, refs)) == [CENTS, MILLS, PLAIN]
    assert [registry.find(ref).context for ref in refs] == ["", ":.eu:", ":.us:"]


def test_references_are_of_their_parent_s_context_at_every_depth(confluent, registry):
    for context, scale in (("", 1), (":.eu:", 2), (":.shared:", 3)):
        confluent.add(f"{context}money", money(scale))
    confluent.add(":.shared:line", record("Line", price="Money"), ("Money", "money", 1))
    near = confluent.add(":.eu:a-value", ORDER, ("Money", "money", 1))
    far = confluent.add(":.eu:b-value", record(line="Line"), ("Line", ":.shared:line", 1))
    namesake = confluent.add("c-value", ORDER, ("Money", "money", 1))
    assert (namesake.id, namesake.guid) == (near.id, near.guid)
    for entry, topic, scale in ((near, "a", 2), (far, "b", 3), (namesake, "c", 1)):
        for schema_id in (str(entry.id), entry.guid):
            assert scales(registry.schema(SchemaRef(schema_id, topic))) == [scale]
        assert scales(registry.resolve(registry.version(entry.subject))) == [scale]


def test_a_reference_that_its_parent_s_context_lacks_is_taken_as_written(confluent, registry):
    confluent.add("money", money(1))
    confluent.add(":.eu:a-value", ORDER, ("Money", "money", 1))
    assert scales(registry.schema(SchemaRef("1", "a"))) == [1]


@pytest.mark.parametrize("first", ["", ":.dev:"])
def test_an_id_of_two_schemas_under_one_subject_waits_for_the_config(confluent, url, first):
    confluent.add(f"{first}a-value", CENTS)
    confluent.add(":.prod:a-value", MILLS)
    ref = SchemaRef("1", "a")
    with (
        connect(url, timeout=60) as registry,
        pytest.raises(Ambiguous, match=r"'\.prod'.*registry\.contexts"),
    ):
        registry.schema(ref)
    for settings, text in [
        ({"url": url, "contexts": {"^b": "dev", "^a": "prod", "a": "dev"}}, MILLS),
        ({"url": f"{url}/contexts/.prod/"}, MILLS),
        ({"url": f"{url}/contexts/prod", "contexts": {"a": first.strip(":") or "."}}, CENTS),
    ]:
        with connect(**settings, timeout=60) as registry:
            assert registry.schema(ref) == text


def test_a_copy_in_another_context_is_no_doubt(confluent, registry):
    confluent.add("a-value", CENTS)
    confluent.add(":.linked:a-value", CENTS)
    assert registry.schema(SchemaRef("1", "a")) == CENTS


def test_under_another_naming_strategy_the_schema_s_name_tells(confluent, registry, caplog):
    ours, only = record("my_shop.b.Envelope", id="int"), record("c.Envelope", id="int")
    confluent.add("Order", CENTS)
    confluent.add(":.eu:my_shop.b.Envelope", ours)
    confluent.add(":.eu:c.Envelope", only)
    assert registry.schema(SchemaRef("1", "my-shop.b")) == ours
    assert registry.schema(SchemaRef("2", "c")) == only
    with pytest.raises(Rejected, match="404"):
        registry.schema(SchemaRef("2", "other"))
    assert "registry.contexts" not in caplog.text
    assert registry.schema(SchemaRef("1", "other")) == CENTS
    assert "registry.contexts" in caplog.text


def test_a_context_that_is_not_ours_to_read_stops_nothing(confluent, registry):
    confluent.add("a-value", CENTS)
    confluent.add(":.hr:a-value", MILLS)
    confluent.forbidden.add(".hr")
    assert registry.schema(SchemaRef("1", "a")) == CENTS


def test_checking_a_known_id_again_is_one_request():
    confluent, paths = Confluent(), []
    for context in "abc":
        confluent.add(f":.{context}:{context}-value", record(**{context: "int"}))
    with (
        serving(lambda r: paths.append(r.path) or confluent(r)) as url,
        connect(url, timeout=60) as registry,
    ):
        registry.schema(SchemaRef("1", "b"))
        paths.clear()
        assert registry.schema(SchemaRef("1", "b")) == record(b="int")
    assert paths == ["/schemas/ids/1?subject=b-value"]


def test_the_cache_keeps_topics_apart_and_drops_an_id_that_became_doubtful(
    confluent, registry, monkeypatch
):
    def asked(topic):
        schemas.begin(arrived_at=time.monotonic())
        with suppress(Unavailable):
            return schemas(SchemaRef("1", topic))

    def is_doubted():
        schemas.begin(arrived_at=time.monotonic())
        try:
            schemas(SchemaRef("1", "a"))
        except Unavailable as error:
            return "differs between the contexts" in str(error)

    monkeypatch.setattr("gatekeeper.registry.ids.SEARCH_EVERY", 0)
    confluent.add("a-value", CENTS)
    confluent.add(":.eu:b-value", MILLS)
    with closing(SchemaCache(registry)) as schemas:
        assert [wait_until(lambda t=t: asked(t), t) for t in "aba"] == [CENTS, MILLS, CENTS]
        confluent.add(":.new:a-value", PLAIN)
        wait_until(is_doubted, "the doubt")
        assert asked("a") is None


def test_a_url_with_a_context_keeps_our_subjects_in_it(confluent, url):
    confluent.add("Order", PLAIN)
    confluent.add(":.eu:Order", CENTS)
    with connect(f"{url}/contexts/.eu", timeout=60) as registry:
        assert registry.schema(SchemaRef("1", "a")) == registry.schema("1") == CENTS
        (subject,) = Subjects(registry, "gk").register([baseline(id="int32")])
        assert registry.subjects("gk.") == [subject.name]
        assert registry.version(subject.name).id == subject.id == 2
    assert confluent.entries[-1].subject == ":.eu:gk.shop.orders"


def test_a_subject_s_namesake_in_another_context_is_not_its_version(confluent, registry):
    confluent.add(":.eu:a-value", CENTS)
    assert registry.version("a-value") is registry.lookup("a-value", CENTS) is None
    assert registry.version(":.eu:a-value").text == CENTS


def test_the_front_judges_each_context_by_its_own_schemas(tmp_path):
    confluent = Confluent((7, 6))
    for context, scale in (("", 2), (":.eu:", 2), (":.eu:", 4)):
        confluent.add(f"{context}money", money(scale))
    confluent.add("a-value", CENTS)
    confluent.add(":.eu:a-value", MILLS)
    confluent.add(":.eu:b-value", ORDER, ("Money", "money", 2))
    confluent.add("money", money(3))
    with (
        serving(confluent) as upstream,
        running_front(
            tmp_path, registry={"url": upstream, "timeout": 60}, front={"enforce": ["*"]}
        ) as (url, _),
        SchemaRegistryClient({"url": f"{url}/contexts/.eu", "timeout": 60}) as eu,
        connect(url, timeout=60) as ours,
    ):
        assert eu.test_compatibility("a-value", Schema(MILLS))
        assert not eu.test_compatibility("a-value", Schema(CENTS))
        assert eu.get_schema(1).schema_str == money(2)
        assert ":.eu:b-value" in eu.get_subjects()
        assert scales(ours.schema(SchemaRef("4", "b"))) == [4]

        def passes(version):
            references = [{"name": "Money", "subject": "money", "version": version}]
            path = f"{url}/compatibility/subjects/:.eu:b-value/versions/latest"
            body = {"schema": ORDER, "references": references}
            return httpx.post(path, json=body, timeout=60).json()["is_compatible"]

        assert [passes(2), passes(1)] == [True, False]
        # Confluent's lookup finds this schema, but in `.eu`. Here it is a change.
        reply = httpx.post(f"{url}/subjects/a-value/versions", json={"schema": MILLS}, timeout=60)
        assert "decimal-rescaled" in json.loads(reply.text)["message"]


def test_a_relay_translates_into_its_source_s_context(tmp_path):
    confluent, key, finer = Confluent((7, 6)), "id int PRIMARY KEY", "total decimal(12,4)"
    for number in range(5):
        confluent.add("other-value", record(**{f"n{number}": "int"}))
    with (
        serving(confluent) as url,
        connect(f"{url}/contexts/.eu", timeout=60) as connector_s,
        pipeline(tmp_path, Form("avro"), registry={"url": url, "timeout": 60}) as relay,
    ):
        relay.registry = connector_s
        relay.create(key, "total decimal(10,2)")
        relay.write(1, Fraction("12.34"))
        relay.alter(f"MODIFY {finer}", key, finer)
        relay.write(1, Fraction("12.34"))
        relay.alter("ADD code int NOT NULL", key, finer, "code int NOT NULL")
        relay.write(1, Fraction("12.34"), 7)
        rows = relay.seen()
        assert [row.after["total"] for row in rows] == [Fraction("12.34")] * 3, relay.hold
        assert [row.translated for row in rows] == [False, True, True]
        for row in rows:  # As a reader of the output asks, who knows of no context.
            asked = f"{url}/schemas/ids/{row.schema}?subject=gated.{TOPIC}-value"
            assert httpx.get(asked, timeout=60).json()["schema"] == connector_s.schema(
                str(row.schema)
            )
