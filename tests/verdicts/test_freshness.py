"""A gate stops looking at the DDL only when no broker answers. `make faults` kills real ones."""

import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.kafka.polling import Partition
from gatekeeper.model.errors import Unavailable
from gatekeeper.verdicts import freshness
from tests.stack.servers import wait_until


@pytest.mark.parametrize(
    ("dead_leaders", "metadata", "lost"),
    [({0}, False, False), ({2}, False, False), ({0, 1, 2}, True, False), ({0, 1, 2}, False, True)],
)
def test_the_brokers_are_lost_only_if_none_answers(
    monkeypatch, caplog, dead_leaders, metadata, lost
):
    def ends(partitions, _):
        if dead_leaders & {partition.number for partition in partitions}:
            raise Unavailable("Timed out")
        return dict.fromkeys(partitions, 0)

    refusal = Mock(return_value=None, side_effect=None if metadata else Unavailable("Timed out"))
    monkeypatch.setattr(freshness, "Offsets", Mock(return_value=Mock(ends=ends, refusal=refusal)))
    monkeypatch.setattr(freshness, "TopicWatch", Mock())
    partitions, long_ago = [Partition("verdicts", n) for n in range(3)], time.monotonic() - 60
    with closing(freshness.Freshness(Config(), partitions, Mock(), long_ago, Mock())) as watch:
        wait_until(lambda: "verdicts are stale" in caplog.text, "the warning")
        assert watch.lost == lost
