import httpx
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from tests.registry.contract import RegistryContract
from tests.registry.serving import connect, decimal, record, running_front
from tests.stack.handle import unique
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack


@pytest.fixture
def apicurio(stack):
    with connect(stack.registry_url, timeout=30) as registry:
        yield registry


class TestApicurio(RegistryContract):
    @pytest.fixture
    def registry(self, apicurio):
        return apicurio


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
