import json
import re
from decimal import Decimal

import httpx
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.registry.serving import decimal, record, running_front
from tests.stack.servers import free_port

SUBJECT = "shop.sales.orders-value"
OLD = record(id="long", total=decimal(10, 2))
RESCALED = record(id="long", total=decimal(10, 4))
TOKENS = {
    role: {"token": f"{role}-0123456789abcdef", "role": role} for role in ("reader", "producer")
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    consumers = {"billing": {"table": "shop.sales.orders", "columns": {"total": "decimal(10,2)"}}}
    sections = {"consumers": consumers, "front": {"enforce": ["strict.*"]}}
    with running_front(tmp_path_factory.mktemp("front"), **sections) as (url, _):
        yield url


@pytest.fixture
def client(url):
    with SchemaRegistryClient({"url": url}) as client:
        yield client


@pytest.fixture
def http(url):
    with httpx.Client(base_url=url, timeout=60) as http:
        yield http


def test_confluent_s_serializers_need_only_the_url(client, url):
    context = SerializationContext("payments", MessageField.VALUE)
    row = {"id": 1, "total": Decimal("19.99")}
    framed = AvroSerializer(client, OLD)(row, context)
    with SchemaRegistryClient({"url": url}) as uncached:
        assert AvroDeserializer(uncached)(framed, context) == row
        for setting in ({}, {"use.latest.version": True}):
            serializer = AvroSerializer(
                uncached, OLD, conf={"auto.register.schemas": False} | setting
            )
            assert serializer(row, context) == framed


def test_confluent_s_client_manages_a_subject(client):
    subject = "odd/name +é"
    schema_id = client.register_schema(subject, Schema(OLD))
    assert subject in client.get_subjects()
    assert client.get_latest_version(subject).schema_id == schema_id
    client.set_compatibility(subject, "FULL")
    assert client.get_compatibility(subject) == "FULL"
    assert client.get_versions(subject) == [1]
    assert client.delete_subject(subject) == [1]


def test_a_check_names_the_column_and_the_consumer(client, http):
    client.register_schema(SUBJECT, Schema(OLD))
    assert client.test_compatibility(SUBJECT, Schema(OLD))
    assert not client.test_compatibility(SUBJECT, Schema(RESCALED))
    for version in ("latest", "1", ""):
        path = f"/compatibility/subjects/{SUBJECT}/versions/{version}?verbose=true"
        messages = "\n".join(http.post(path, json={"schema": RESCALED}).json()["messages"])
        assert "decimal-rescaled: total: " in messages
        assert "contract: billing: total: " in messages


def test_a_check_keeps_the_level_s_answer(client, http):
    client.register_schema("level", Schema(OLD))
    new = record(id="long", total=decimal(10, 2), required="int")
    path = "/compatibility/subjects/level/versions/latest?verbose=true"
    answer = http.post(path, json={"schema": new}).json()
    assert not answer["is_compatible"]
    assert answer["messages"][0].startswith("READER_FIELD_MISSING_DEFAULT_VALUE")


def test_an_invalid_schema_is_an_error_or_if_verbose_a_message(http):
    path, body = "/compatibility/subjects/new/versions/latest", {"schema": '"nothing"'}
    assert http.post(path, json=body).json()["error_code"] == 42201
    answer = http.post(f"{path}?verbose=true", json=body).json()
    assert (answer["is_compatible"], len(answer["messages"])) == (False, 1)


def passes_before_7_6(answer):
    """What Confluent's Java client makes of a verbose check, and so whether Maven's goal passes."""
    return not answer.get("messages")


def test_a_warning_fails_no_client_and_is_in_a_header_and_the_log(tmp_path, caplog):
    new = record(id="long")
    sections = {"policy": {"on_drift": "warn"}, "front": {"enforce": ["*"]}}
    with (
        running_front(tmp_path, **sections) as (url, _),
        httpx.Client(base_url=url, timeout=60) as http,
    ):
        register, check = f"/subjects/{SUBJECT}/versions", f"/compatibility/subjects/{SUBJECT}"
        http.post(register, json={"schema": record(id="long", note="string")}).raise_for_status()
        checks = [
            http.post(f"{check}/versions/{version}?verbose=true", json={"schema": new})
            for version in ("latest", "1", "")
        ]
        terse = http.post(f"{check}/versions/latest", json={"schema": new})
        refused = http.post(f"{check}/versions/1?verbose=true", json={"schema": record(id="int")})
        registered = http.post(register, json={"schema": new})
    assert [each.json() for each in checks] == [{"is_compatible": True, "messages": []}] * 3
    assert all(passes_before_7_6(each.json()) for each in checks)
    assert terse.json() == {"is_compatible": True}
    for reply in (*checks, terse, registered):
        assert reply.headers["gatekeeper-warning"].startswith("column-dropped: note")
    assert re.search(r"check let through .*column-dropped: note", caplog.text)
    assert not passes_before_7_6(refused.json())
    assert refused.json()["messages"][-1].startswith("warning: ")


def test_only_a_listed_subject_s_registration_is_judged(client):
    for subject in ("lenient.orders-value", "strict.orders-value"):
        client.register_schema(subject, Schema(OLD))
    client.register_schema("lenient.orders-value", Schema(RESCALED))
    with pytest.raises(SchemaRegistryError, match="decimal-rescaled: total") as refused:
        client.register_schema("strict.orders-value", Schema(RESCALED))
    assert refused.value.http_status_code == 409
    assert client.get_versions("strict.orders-value") == [1]


@pytest.mark.parametrize(
    ("path", "extra"),
    [
        ("/subjects/strict.paths/versions/", {}),
        ("/subjects/strict%2Epaths/versions?force=true", {}),
        ("/contexts/.a/subjects/strict.paths/versions", {}),
        ("/contexts/%2E/subjects/strict.paths/versions", {}),
        ("/subjects/:.b:strict.paths/versions", {}),
        ("/subjects/strict.paths/versions", {"schemaType": "avro"}),
    ],
)
def test_every_spelling_of_a_registration_is_judged(http, path, extra):
    assert http.post(path, json={"schema": OLD, **extra}).status_code == 200
    assert http.post(path, json={"schema": RESCALED, **extra}).status_code == 409


def test_a_serializer_with_an_earlier_schema_still_gets_its_id(http):
    newer = record(id="long", total=decimal(10, 2), note=["null", "string"])
    path = "/subjects/strict.restart/versions"
    first, _, again = (http.post(path, json={"schema": s}).json()["id"] for s in (OLD, newer, OLD))
    assert again == first


def test_a_body_saved_on_windows_is_read_like_any_other(http):
    body = json.dumps({"schema": OLD}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert http.post("/subjects/windows/versions", content=body).json()["version"] == 1


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 300, b'{"schema": NaN}'])
def test_a_body_that_is_no_json_object_is_a_bad_request(http, body):
    assert http.post("/subjects/a/versions", content=body).json()["error_code"] == 400


@pytest.mark.parametrize(
    "path",
    [
        "/associations/resources/-/orders",
        "/subjects/%2E%2E/versions",
        "/contexts/.a",
        "/contexts/.a/contexts/.b/subjects",
        "/contexts/.a:b/subjects",
    ],
)
def test_other_paths_are_not_found(http, path):
    assert http.get(path).json()["error_code"] == 404


def test_each_call_needs_its_role(tmp_path):
    def statuses(role):
        body = {"schema": OLD, "compatibility": "NONE"}
        with httpx.Client(base_url=url, auth=("any", TOKENS[role]["token"])) as http:
            return [
                http.post("/subjects/a/versions", json=body).status_code,
                http.post("/subjects/a", json=body).status_code,
                http.post("/compatibility/subjects/a/versions/1", json=body).status_code,
                http.put("/config/a", json=body).status_code,
                http.delete("/subjects/a").status_code,
            ]

    with running_front(tmp_path, tokens=TOKENS) as (url, _):
        assert statuses("producer") == [200, 200, 200, 403, 403]
        assert statuses("reader") == [403, 200, 200, 403, 403]
        assert httpx.get(f"{url}/subjects").status_code == 401


def test_the_upstream_gets_the_front_s_credentials_and_not_the_caller_s(tmp_path):
    with running_front(tmp_path / "upstream", tokens=TOKENS) as (upstream, _):
        registry = {"url": upstream, "token": TOKENS["reader"]["token"]}
        with running_front(tmp_path, tokens=TOKENS, registry=registry) as (url, _):
            auth = ("any", TOKENS["producer"]["token"])
            assert httpx.get(f"{url}/subjects", auth=auth).json() == []
            denied = httpx.post(f"{url}/subjects/a/versions", auth=auth, json={"schema": OLD})
            assert "reader has the role reader" in denied.json()["message"]


def test_an_upstream_that_is_down_is_never_taken_for_a_yes(tmp_path):
    with running_front(tmp_path, registry={"url": f"http://127.0.0.1:{free_port()}"}) as (url, _):
        path = f"{url}/compatibility/subjects/a/versions/latest"
        reply = httpx.post(path, content=json.dumps({"schema": OLD}))
    assert reply.status_code == 503
    assert "cannot reach the registry" in reply.json()["message"]
