"""The registry client and the front, on Apicurio 2 and 3."""

import json
from dataclasses import replace
from itertools import product
from math import inf

import httpx
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from gatekeeper.model.errors import InputError
from gatekeeper.registry.ids import Ambiguous
from gatekeeper.registry.rest import Reference
from tests.registry.contract import RegistryContract
from tests.registry.serving import connect, decimal, record, running_front
from tests.stack.handle import Stack, unique
from tests.stack.lifecycle import apicurio_3
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack


class WithApicurio3(Stack):
    @property
    def registry_url(self):
        return f"{self.apicurio_url}/apis/ccompat/v7"


@pytest.fixture(scope="module", params=["apicurio-2", "apicurio-3"])
def stack(request, stack, tmp_path_factory):
    if request.param == "apicurio-2":
        yield stack
        return
    with apicurio_3(tmp_path_factory.mktemp("apicurio")) as port:
        yield WithApicurio3(**vars(replace(stack, ports=stack.ports | {"apicurio": port})))


@pytest.fixture
def apicurio(stack):
    with connect(stack.registry_url, timeout=30) as registry:
        yield registry


class TestApicurio(RegistryContract):
    @pytest.fixture
    def registry(self, apicurio):
        return apicurio


def test_each_of_apicurio_s_own_ids_gives_its_schema(stack, apicurio):
    subject, shared, own = unique(), record(**{unique(): "int"}), record(**{unique(): "long"})
    for each in (unique(), unique()):  # Two global ids for one content, so the numberings part.
        apicurio.register(each, shared)
    apicurio.register(subject, own)
    path = f"/apis/registry/v2/groups/default/artifacts/{subject}/meta"
    ids = httpx.get(stack.apicurio_url + path, timeout=60).json()
    for kind in ("global", "content"):
        schema_id = apicurio.apicurio.id_of(subject, 1, own, kind)
        assert schema_id == f"{kind}:{ids[f'{kind}Id']}"
        assert json.loads(apicurio.schema(schema_id)) == json.loads(own)


def test_an_envelope_that_kept_its_id_when_its_row_changed_is_not_read(
    stack, apicurio, monkeypatch
):
    """The calls are those that converter 2.6 makes around an ALTER, and then a later one's."""

    def envelope(version):
        reference = Reference(name=row, subject=row, version=version)
        return str(apicurio.register(f"{topic}-value", text, [reference]).id)

    topic = unique()
    row, text = f"{topic}.Value", record(after=f"{topic}.Value")
    apicurio.register(row, record(row, total=decimal(10, 2)))
    first = envelope(1)
    ids = first, f"content:{first}"
    if not isinstance(stack, WithApicurio3):
        for schema_id in ids:
            with pytest.raises(InputError, match=r"converter of Apicurio 2\.3"):
                apicurio.schema(schema_id)
        return
    assert [scale(apicurio.schema(schema_id)) for schema_id in ids] == [2, 2]
    apicurio.register(row, record(row, total=decimal(12, 4)))
    for (patience, error), schema_id in product([(inf, Ambiguous), (0, InputError)], ids):
        monkeypatch.setattr("gatekeeper.registry.apicurio.ENVELOPE_WITHIN", patience)
        with pytest.raises(error, match="dereference-schema=true"):
            apicurio.schema(schema_id)
    assert [scale(apicurio.schema(schema_id)) for schema_id in (envelope(2), *ids)] == [4, 2, 2]


def scale(envelope):
    return json.loads(envelope)["fields"][0]["type"]["fields"][0]["type"]["scale"]


@pytest.fixture
def front(stack, tmp_path):
    def front(**sections):
        upstream = {"url": stack.registry_url, "timeout": 30}
        return running_front(tmp_path, registry=upstream, **sections)

    return front


def test_the_front_adds_the_rules_to_an_upstream_and_fills_its_gaps(front, apicurio):
    subject = f"{unique()}-value"
    old, new = Schema(record(total=decimal(10, 2))), Schema(record(total=decimal(10, 4)))
    with front(front={"enforce": [subject]}) as (url, _), SchemaRegistryClient({"url": url}) as sr:
        assert sr.test_compatibility(subject, old)
        assert sr.register_schema(subject, old) == apicurio.version(subject).id
        sr.set_compatibility(subject, "BACKWARD_TRANSITIVE")
        assert sr.test_compatibility_all_versions(subject, old)
        stricter = Schema(record(total=decimal(10, 2), required="int"))
        assert not sr.test_compatibility_all_versions(subject, stricter)
        assert not sr.test_compatibility(subject, new)
        with pytest.raises(SchemaRegistryError, match="decimal-rescaled: total"):
            sr.register_schema(subject, new)
    assert apicurio.versions(subject) == [1]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("JSON", '{"$schema": "http://json-schema.org/draft-07/schema#",  "type": "object"}'),
        ("PROTOBUF", 'syntax = "proto3";\nmessage Order { int64 id = 1; }'),
    ],
)
def test_other_schema_types_reach_the_upstream_untouched(front, apicurio, kind, text):
    subject, body = unique(), {"schema": text, "schemaType": kind}
    with front(front={"enforce": ["*"]}) as (url, _):
        assert httpx.post(f"{url}/subjects/{subject}/versions", json=body, timeout=60).is_success
        check = f"{url}/compatibility/subjects/{subject}/versions/latest"
        assert httpx.post(check, json=body, timeout=60).json()["is_compatible"]
    assert apicurio.version(subject).text == text


def test_the_front_reads_the_columns_in_a_real_debezium_envelope(stack, front, apicurio):
    with stack.database("mysql") as db:
        db.execute(
            "CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(10,2), at TIMESTAMP NULL,"
            " flag TINYINT, note TEXT)",
            "INSERT INTO orders (id) VALUES (1)",
        )
        with stack.connector(db, "avro") as connector:
            subject = f"{connector.topic('orders')}-value"
            db.execute(
                "ALTER TABLE orders MODIFY total DECIMAL(12,4), DROP note",
                "INSERT INTO orders (id) VALUES (2)",
            )
            wait_until(lambda: apicurio.versions(subject) == [1, 2], "the connector's schemas")
    columns = {"id": "int64", "at": "timestamptz", "flag": "int8", "note": "string"}
    consumers = {"billing": {"table": connector.table_id("orders"), "columns": columns}}
    with front(consumers=consumers) as (url, _):
        same, changed = (
            httpx.post(
                f"{url}/compatibility/subjects/{subject}/versions/1",
                json={"schema": apicurio.resolve(apicurio.version(subject, version))},
                timeout=60,
            ).json()
            for version in (1, 2)
        )
    assert same == {"is_compatible": True}
    assert not changed["is_compatible"]
    named = {": ".join(message.split(": ")[:2]) for message in changed["messages"]}
    assert {"decimal-rescaled: total", "column-dropped: note", "contract: billing"} <= named
