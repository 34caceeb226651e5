"""Records against a real broker's limits, and one table's history among many."""

import random
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.capacity import capacity
from gatekeeper.kafka.tail import Tail
from gatekeeper.kafka.topics import Topics, ensure_topics
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Observation, Script
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.verdicts import HistoryEntry
from gatekeeper.verdicts.connect import open_verdicts
from tests.harness import records, running_worker
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

BIG, SMALL = "shop.sales.big", "shop.sales.small"


@pytest.fixture
def config(stack, tmp_path):
    settings = stack.settings(registry={}, state_dir=str(tmp_path), worker={"partitions": 1})
    return Config.model_validate(settings)


def enum(members):
    """Labels that do not compress."""
    noise = random.Random(0)
    return f"e enum({','.join(repr(noise.randbytes(12).hex()) for _ in range(members))})"


def limit(config, most, *topics):
    entry = ConfigEntry("max.message.bytes", str(most), incremental_operation=AlterConfigOpType.SET)
    admin = clients.admin(config)
    resources = [ConfigResource("topic", name, incremental_configs=[entry]) for name in topics]
    for altered in admin.incremental_alter_configs(resources).values():
        altered.result()
    wait_until(lambda: all(most - 2000 < capacity(config, t) <= most for t in topics), "the limit")


def run(store, ddl):
    at = Position(text="sent", log=SUBMITTED, order=())
    script = Script(id=str(hash(ddl)), dialect="mysql", database="sales", ddl=ddl, position=at)
    store.request(Observation(source="shop", events=(script,)), timeout=120)


def test_a_huge_enum_lives_on_a_default_broker_and_is_held_alone_on_a_smaller_one(config):
    topics = Topics(config)
    ensure_topics(config)
    limit(config, 1_048_588, topics.observations, *topics.decided)
    with closing(open_verdicts(config)) as store:
        with running_worker(config) as worker:
            run(store, f"CREATE TABLE small (id int); CREATE TABLE big (id int, {enum(3000)})")
            for more in range(1, 8):
                run(store, f"ALTER TABLE big MODIFY {enum(3000 + more)}")
            assert [entry.action for entry in store.history(BIG)] == ["resume"] * 8
            assert any(key.startswith("part/") for key, _ in records(config, topics.state))
            with pytest.raises(InputError, match="too large"):
                run(store, f"ALTER TABLE small ADD {enum(120_000)}")

            # The running decider learns of it only from a refusal.
            limit(config, 40_000, topics.verdicts, topics.history, topics.state)
            run(store, "ALTER TABLE big ADD n int; ALTER TABLE small ADD n int")
            assert "too large" in store.verdict(BIG).findings[0].message
            assert (store.verdict(SMALL).revision, store.verdict(SMALL).paused) == (2, False)
            assert list(wait_until(worker.services[-1].troubled, "the trouble")) == [BIG]

        limit(config, 1_048_588, *topics.decided)
        with running_worker(config):
            run(store, "ALTER TABLE big DROP n")
        actions = [entry.action for entry in store.history(BIG)]
        assert actions[8:] == ["pause", "resume", "pause"]
        assert [finding.rule for finding in store.verdict(BIG).findings] == ["column-dropped"]


@pytest.mark.parametrize("trouble", [None, "an entry of the first release", "a slow broker clock"])
def test_a_history_is_read_whole_without_reading_its_neighbours(config, monkeypatch, trouble):
    topics, producer, others = Topics(config), clients.producer(config, linger_ms=50), 3000
    ensure_topics(config)
    ms, previous = int(datetime.now(UTC).timestamp() * 1000), None
    for revision in range(1, 7):
        told = {"table": BIG, "source": "shop", "action": "resume", "fingerprint": ""}
        at = datetime.fromtimestamp((ms := ms + 10) / 1000, UTC)
        odd = trouble if revision == 4 else None
        entry = HistoryEntry(**told, revision=revision, cause="change", at=at, previous_at=previous)
        entry = entry.but(previous_at=None) if odd == "an entry of the first release" else entry
        stamp = ms - 60_000 if odd == "a slow broker clock" else ms + 1
        producer.produce(topics.history, entry.text, BIG, 0, timestamp=stamp)
        for _ in range(others if revision % 3 != 2 else 0):
            producer.produce(topics.history, "{}", SMALL, 0, timestamp=ms + 2)
        previous = at
    producer.produce(topics.verdicts, entry.text, BIG, 0)
    assert producer.flush(60) == 0

    with closing(open_verdicts(config)) as store:
        passed, real = [], Tail.passed
        monkeypatch.setattr(Tail, "passed", lambda *given: (passed.append(1), real(*given)))
        assert [entry.revision for entry in store.history(BIG)] == [1, 2, 3, 4, 5, 6]
    assert trouble or len(passed) < others
