from contextlib import closing

import pytest
from confluent_kafka import OFFSET_END

from gatekeeper.config.sections import Config
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.model.errors import Unavailable
from tests.harness import publish


def test_a_new_partition_is_given_time_to_get_its_leader(embedded_kafka, monkeypatch):
    config, partition, ask = Config(kafka=embedded_kafka), Partition("orders", 0), Offsets._list
    refusals = [Unavailable("Not leader for partition")] * 2

    def leaderless_at_first(*arguments):
        if refusals:
            raise refusals.pop()
        return ask(*arguments)

    publish(config, "orders", b"1", b"2")
    monkeypatch.setattr(Offsets, "_list", leaderless_at_first)
    with closing(Offsets(config)) as offsets:
        assert offsets.of_new([partition], OFFSET_END) == {partition: 2}


def test_a_leader_that_does_not_answer_is_looked_up_again(embedded_kafka, monkeypatch):
    config, partition = Config(kafka=embedded_kafka), Partition("orders", 0)
    ask, describe, described = Offsets._list, Offsets._describe, []

    def dead_until_described(*arguments):
        if not described:
            raise Unavailable("Timed out")
        return ask(*arguments)

    publish(config, "orders", b"1", b"2")
    monkeypatch.setattr(Offsets, "_list", dead_until_described)
    monkeypatch.setattr(Offsets, "_describe", lambda *a: described.append(a) or describe(*a))
    with closing(Offsets(config)) as offsets:
        with pytest.raises(Unavailable):
            offsets.ends([partition], 60)
        assert offsets.ends([partition], 60) == {partition: 2}
