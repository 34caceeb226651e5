"""Offsets that were committed for another observations topic, or by the first release."""

from contextlib import closing
from unittest.mock import Mock

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from gatekeeper.kafka import clients
from gatekeeper.kafka.identity import TopicIds
from gatekeeper.worker.scanner.rescans import Rescans
from tests.cdc.records import ID, json_row
from tests.stack.servers import wait_until
from tests.worker.scanner.test_scanner import Rig


def test_a_slow_broker_skips_no_rescan_and_a_quiet_partition_gets_the_id(
    embedded_kafka, monkeypatch
):
    rig, assign = Rig(embedded_kafka), Rescans.assign
    slow = Mock(**{"committed.side_effect": KafkaException(KafkaError(KafkaError._TIMED_OUT))})
    monkeypatch.setattr(Rescans, "assign", lambda self, _, places: assign(self, slow, places))
    monkeypatch.setattr(TopicIds, "of", lambda _, topics: dict.fromkeys(topics, "new"))
    for name in ("void", "quiet"):
        rig.send(name, json_row([ID], name))
    places = [TopicPartition("void", 0, 1, "lost"), TopicPartition("quiet", 0, 1)]
    with closing(clients.consumer(rig.config, "gatekeeper.scanner")) as group:
        group.commit(offsets=places, asynchronous=False)

        def stamps():
            return [(each.offset, each.metadata) for each in group.committed(places, 60)]

        with rig.scanning():
            wait_until(lambda: stamps() == [(1, "new")] * 2, "both offsets to have the id")
    assert {event.table for event in rig.events("shop")} == {"shop.sales.void"}
