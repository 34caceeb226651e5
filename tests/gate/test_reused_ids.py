"""A registry that lost its disk gives id 1 to another schema, under a running consumer."""

import json
import threading
import time

import pytest

from gatekeeper.gate.consumer import screen
from gatekeeper.model.errors import Unavailable
from gatekeeper.registry import cache
from gatekeeper.registry.rest import Rejected
from tests.cdc.records import avro_row, avro_schema
from tests.gate.test_consumer import NARROW, WIDE, held, rig, take
from tests.stack.servers import wait_until

__all__ = ["rig"]


class Registry:
    has_contexts = False

    def __init__(self):
        self.answer, self.asked = lambda: json.dumps(avro_schema(WIDE)), 0
        self.closed = threading.Event()

    def schema(self, _):
        self.asked += 1
        return self.answer()

    def close(self):
        pass


@pytest.fixture
def registry(monkeypatch):
    registry = Registry()
    monkeypatch.setattr(screen, "open_registry", lambda _: registry)
    return registry


def outlast_the_last_check():
    time.sleep(cache.CHECK_EVERY)


def test_rows_under_a_reused_id_are_judged_by_the_new_schema(rig, registry, caplog, monkeypatch):
    monkeypatch.setattr(cache, "PATIENCE", 60)
    rig.send(*(avro_row(1, WIDE, pos=pos) for pos in (1, 2)))
    with rig.consumer() as consumer:
        assert take(consumer, 2) == [1, 2]
        registry.answer = lambda: json.dumps(avro_schema(NARROW))
        outlast_the_last_check()
        rig.send(avro_row(1, NARROW, pos=3))
        assert held(consumer, "note: dropped").offset == 2
        rig.command("accept")
        assert consumer.row(consumer.poll(30)).values() == {"id": 3}
    assert caplog.text.count("gave a known id to another schema schema_id='1'") == 1


@pytest.mark.parametrize("failure", [Unavailable("refused"), Rejected(404, 40403, "gone"), None])
def test_a_registry_that_is_down_or_empty_or_hangs_pauses_nobody(rig, registry, failure):
    def fail():
        if failure is None:
            registry.closed.wait()
        raise failure or Unavailable("timed out")

    rig.send(avro_row(1, WIDE, pos=1))
    with rig.consumer() as consumer:
        assert take(consumer, 1) == [1]
        registry.answer, registry.asked = fail, 0
        try:
            for pos in (2, 3):
                outlast_the_last_check()
                rig.send(avro_row(1, WIDE, pos=pos))
                assert (take(consumer, 1), consumer.holds()) == ([pos], [])
            wait_until(lambda: registry.asked, "a check")
        finally:
            registry.closed.set()


def test_a_backlog_is_not_checked_again_however_slowly_it_is_read(rig, registry):
    rig.ddl(40, pos=0)
    rig.send(*(avro_row(1, WIDE, pos=pos) for pos in range(1, 6)))
    with rig.consumer() as consumer:
        assert take(consumer, 1) == [1]
        registry.asked = 0
        for pos in range(2, 6):
            outlast_the_last_check()
            assert take(consumer, 1) == [pos]
    assert registry.asked == 0
