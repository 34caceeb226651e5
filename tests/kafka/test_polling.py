from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from gatekeeper.kafka.polling import next_batch, subscribe


def test_a_call_that_fails_in_a_rebalance_callback_raises_the_clients_usual_error(embedded_kafka):
    producer = Producer(embedded_kafka)
    producer.produce("t", b"x")
    producer.flush()
    with closing(Consumer(embedded_kafka | {"group.id": "g"})) as consumer:
        subscribe(consumer, ["t"], on_assign=lambda c, _: c.seek(TopicPartition("absent", 0, 0)))
        with pytest.raises(KafkaException, match="seek"):
            while True:
                next_batch(consumer, 10, 0.1)
