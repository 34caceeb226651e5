import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.stack.handle import unique
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack


@pytest.mark.parametrize(
    ("dialect", "encoding", "is_encoded"),
    [
        ("mysql", "avro", lambda value: value[0] == 0),
        ("mariadb", "json", lambda value: json.loads(value)["payload"]["op"] == "c"),
        ("postgres", "bare-json", lambda value: json.loads(value)["op"] == "c"),
    ],
)
def test_a_row_written_after_the_snapshot_reaches_kafka(stack, dialect, encoding, is_encoded):
    reader = Consumer({"bootstrap.servers": stack.bootstrap, "group.id": unique()})
    with closing(reader), stack.database(dialect) as database:
        database.execute("CREATE TABLE notes (id INT PRIMARY KEY)")
        with stack.connector(database, encoding) as connector:
            database.execute("INSERT INTO notes VALUES (1)")
            topic = connector.topic("notes")
            wait_until(lambda: topic in reader.list_topics(timeout=30).topics, topic)
            reader.assign([TopicPartition(topic, 0, 0)])
            assert is_encoded(reader.poll(60).value())
