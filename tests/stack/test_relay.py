"""Relays on real Kafka. The truth is what a plain consumer reads from the source."""

import signal
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from confluent_kafka import OFFSET_END, KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource, NewPartitions
from prometheus_client import REGISTRY

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.offsets import Offsets
from gatekeeper.kafka.polling import Partition
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.registry.connect import open_registry
from gatekeeper.relay import hanging, reporter
from gatekeeper.relay.member import Member
from gatekeeper.relay.outlet import RelayOutlet
from gatekeeper.relay.places import Places
from gatekeeper.relay.relay import Relay
from gatekeeper.relay.takeover import take_over
from gatekeeper.relay.transactions import Transactions
from gatekeeper.worker.worker import Worker
from tests.faults.relaying import Cluster, Table, priced
from tests.harness import running_worker
from tests.processes import Relaying, gatekeeper, write_config
from tests.stack.broker import Broker
from tests.stack.handle import unique
from tests.stack.reading import operate
from tests.stack.repetitions import repetitions
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def cluster(stack):
    cluster = Cluster(stack.settings(worker={"partitions": 1}))
    with running_worker(cluster.config):
        yield cluster


class Scene:
    """One test's relay, and the tables that it alone copies."""

    def __init__(self, cluster, home):
        self.cluster, self.home, self.name = cluster, home, unique("r")
        self.settings = cluster.relay(self.name, stem=self.name)

    def table(self, name, *arguments, **options):
        return Table(self.cluster, f"{self.name}_{name}", *arguments, **options)

    @property
    def config(self):
        return Config.model_validate(self.settings)

    def process(self, *arguments):
        return Relaying(self.home, self.settings, self.name, *arguments)

    @contextmanager
    def relay(self, resume_at=None):
        """On threads, which start in a fraction of the time that a process takes."""
        config = self.config
        with open_registry(config) as registry:
            relay = Relay(config, self.name, registry, resume_at)
            with Worker([relay, reporter.Reporter(config, relay)]):
                yield

    @contextmanager
    def member(self):
        """The core of a relay, for the test to drive step by step."""
        config, name = self.config, self.name
        with ExitStack() as parts:
            gate, registry = map(parts.enter_context, (Gate(config, name), open_registry(config)))

            def closed(part):
                return parts.enter_context(closing(part))

            outlet = closed(RelayOutlet(config.relays[name], gate, registry))
            transactions = closed(Transactions(config, unique(), lambda *_: None))
            transactions.open()
            member = closed(
                Member(gate, name, outlet, closed(Places(config, name, {})), transactions, {})
            )
            parts.callback(transactions.abort)
            yield member

    def take_over(self, group):
        take_over(self.config, self.name, group)

    def metric(self, name):
        return REGISTRY.get_sample_value(f"gatekeeper_relay_{name}", {"relay": self.name})

    def hold(self, table, saying="", partition=0):
        def reported():
            hold = self.cluster.holds(self.name).get((table.topic, partition))
            return hold if hold and saying in hold["reason"] else None

        return wait_until(reported, f"a hold of {table.topic} that says {saying!r}")

    def accept(self, table):
        with Gate(self.cluster.config) as gate:
            operate(gate, table.id)

    def committed(self, table):
        """None while the group has no coordinator."""
        group = f"{self.cluster.config.namespace}.relay.{self.name}"
        with closing(self.cluster.consumer(group)) as consumer, suppress(KafkaException):
            return consumer.committed([TopicPartition(table.topic, 0)], 60)[0].offset


@pytest.fixture
def scene(cluster, tmp_path):
    return Scene(cluster, tmp_path)


@pytest.fixture(autouse=True)
def _prompt_reports(monkeypatch):
    monkeypatch.setattr(reporter, "REPORT_EVERY", 0.5)


def test_records_are_copied_unchanged_to_topics_like_their_sources(cluster, scene):
    kept = {"cleanup.policy": "compact", "min.compaction.lag.ms": str(HOUR_MS)}
    stamped = scene.table("stamped", 3, kept | {"message.timestamp.type": "LogAppendTime"})
    stamped.write(2, partition=2)
    stamped.write(partition=2, value=None)
    odd = scene.table("odd")
    odd.write(headers=[("a", b"1"), ("ü", None), ("a", b""), ("a", b"\xff\0")])
    odd.write(key=None, headers=None)
    odd.write(key=b"", value=None)
    odd.write(key=b"\xff\0", timestamp=int(time.time() * 1000) - HOUR_MS)

    with scene.process() as relay:
        assert odd.copied(4) == odd.source()
        assert stamped.copied(3, 2) == stamped.source(2)
        assert (cluster.width(stamped.output), stamped.copy(0), stamped.copy(1)) == (3, [], [])
        (answer,) = cluster.admin.describe_configs(
            [ConfigResource("topic", stamped.output)]
        ).values()
        settings = {name: entry.value for name, entry in answer.result().items()}
        assert settings.items() >= (kept | {"message.timestamp.type": "CreateTime"}).items()

        late = scene.table("late")
        late.write(2)
        cluster.admin.create_partitions([NewPartitions(odd.topic, 2)])[odd.topic].result()
        wait_until(
            lambda: len(cluster.producer.list_topics(odd.topic).topics[odd.topic].partitions) == 2,
            "the new partition",
        )
        odd.write(2, partition=1)
        assert late.copied(2) == late.source()
        assert odd.copied(2, 1) == odd.source(1)
        assert odd.copy() == odd.source()
        wait_until(lambda: relay.metric("gatekeeper_relay_records_total") == 11, "the count")
        assert relay.end(signal.SIGTERM) == 0


def test_a_held_table_waits_over_a_restart_and_warns_of_retention(scene, caplog):
    limits = {"delete": "retention.ms", "compact": "delete.retention.ms"}
    tables = [
        scene.table(policy, settings={"cleanup.policy": policy, limit: str(3 * HOUR_MS)})
        for policy, limit in limits.items()
    ]
    for held in tables:
        held.write(3)
        held.write(scale=4, timestamp=int(time.time() * 1000) - 2 * HOUR_MS)
        held.write(2, scale=4)
    free = scene.table("free")
    free.write(2)

    with scene.relay():
        wait_until(lambda: scene.metric("expiring_partitions") == 2, "the metric")
        wait_until(lambda: 3000 < scene.metric("retention_left_seconds") <= 3600, "the time left")
        for held in tables:
            hold = scene.hold(held, "paused")
            assert (hold["offset"], hold["table"]) == (3, held.id)
            assert f"{held.topic}[0] is held at offset 3, which retention may" in caplog.text
    with scene.relay():
        for held in tables:
            held.write(scale=4)
        free.write(2)
        assert free.copied(4) == free.source()
        for held in tables:
            assert held.copied(3) == held.source()[:3]
            scene.accept(held)
            assert held.copied(7) == held.source()


def test_a_gap_stops_its_partition_until_the_operator_says_where_to_go_on(cluster, scene, caplog):
    behind, first, marked = map(scene.table, ("behind", "first", "marked"))
    behind.write(2)
    first.write(3, value=b"no event, so it is held before anything is copied")
    writer = clients.producer(cluster.config, transactional_id=unique())
    writer.init_transactions(60)
    for end in (writer.commit_transaction, writer.abort_transaction):
        writer.begin_transaction()
        marked.send(producer=writer)
        writer.flush(60)
        end(60)
    with scene.relay():
        before = behind.copied(2)
        assert marked.copied(1) == marked.source()
        wait_until(lambda: scene.committed(marked) == 4, "a place behind both markers")
        wait_until(lambda: scene.committed(first) == 0, "a place before the first record")
    behind.write(4)
    first.write(2)
    for table, offset in ((behind, 4), (first, 3), (marked, OFFSET_END)):
        table.delete_before(offset)

    flags = f"--resume-at {behind.topic}:0:4", f"--resume-at {first.topic}:0:3"
    with scene.relay():
        assert scene.hold(behind, flags[0])["offset"] == 2
        assert scene.hold(first, flags[1])["offset"] == 0
        marked.write()
        assert marked.copied(2)[1:] == marked.source()
        assert (behind.copy(), first.copy()) == (before, [])
        wait_until(lambda: scene.metric("gaps") == 2, "the metric")
        assert "records were deleted before they were copied" in caplog.text
    with scene.process(*" ".join(flags).split()) as relay:
        assert behind.copied(4) == before + behind.source()
        assert first.copied(2) == first.source()
        assert relay.end(signal.SIGTERM) == 0
    # A flag that is left in place moves nothing back.
    with scene.relay({Partition(behind.topic, 0): 4}):
        behind.write()
        assert behind.copied(5) == before + behind.source()


def test_a_source_that_is_made_again_is_not_taken_for_the_old_one(cluster, scene):
    again, free = scene.table("again"), scene.table("free")
    source = Partition(again.topic, 0)
    again.write(2)
    with scene.member() as member:

        def has_noticed():
            """At its next commit; or at a rebalance, if its client looked between the two."""
            try:
                member.work()
            except Unavailable as error:
                assert "was deleted" in str(error)
                return True
            return any(stop.partition == source and not stop.table for stop in member.stops())

        wait_until(lambda: member.work() or member.committed.get(source) == 2, "a commit")
        before = again.copied(2)
        # Unseen, and longer than it was, so that the old offset is a valid one of the new topic.
        member._consumer.pause([source.plain()])
        cluster.delete(again.topic)
        cluster.create(again.topic)
        again.write(5, producer=(writer := clients.producer(cluster.config)))
        assert writer.flush(60) == 0
        member._consumer.resume([source.plain()])
        wait_until(has_noticed, "the relay to notice")
    with scene.relay():
        scene.hold(again, "made again")
        free.write()
        assert free.copied(1) == free.source()
        assert again.copy() == before
    with scene.relay({source: 0}):
        assert again.copied(7) == before + again.source()


def test_a_copy_that_is_deleted_or_named_anew_is_made_whole(cluster, scene):
    table = scene.table("orders")
    table.write(2)
    with scene.relay():
        table.copied(2)
        cluster.delete(table.output)
        assert table.copied(2) == table.source()
        table.write()
        assert table.copied(3) == table.source()
    scene.settings["relays"][scene.name]["to"], table.output = "v2.{topic}", f"v2.{table.topic}"
    with scene.relay():
        assert table.copied(3) == table.source()


@pytest.fixture(params=["a stranger's", "its marker lost"][: repetitions(short=1, long=2)])
def stranding(request, stack, cluster, tmp_path):
    """A cluster, and a way to leave a transaction open at the end of a table's copy."""

    def by_a_stranger(table):
        stranger.init_transactions(60)
        stranger.begin_transaction()
        stranger.produce(table.output, b"", partition=0)
        assert stranger.flush(60) == 0

    if request.param == "a stranger's":
        lasting = {"transaction_timeout_ms": 600_000}
        stranger = clients.producer(cluster.config, transactional_id=unique(), **lasting)
        yield cluster, by_a_stranger
        return
    with Broker(tmp_path / "kafka") as broker:
        own = Cluster(stack.settings(kafka={"bootstrap.servers": broker.bootstrap}))
        with running_worker(own.config):
            yield own, lambda table: broker.lose_markers([table.output])


@pytest.mark.repeated
def test_a_transaction_that_never_ends_is_told_and_never_published(
    stranding, tmp_path, monkeypatch
):
    cluster, strand = stranding
    scene, commit = Scene(cluster, tmp_path), Transactions.commit
    table = scene.table("orders")
    output, stranded = Partition(table.output, 0), threading.Event()

    def abort_once(transactions, *arguments):
        if stranded.is_set() or not (transactions.has_copied and transactions.sources):
            return commit(transactions, *arguments)
        transactions.producer.flush(60)
        transactions.abort()
        with closing(Offsets(cluster.config, committed=True)) as offsets:
            wait_until(lambda: offsets.of_new([output], OFFSET_END)[output], "the abort's marker")
        strand(table)
        stranded.set()
        raise Unavailable("a drill")

    monkeypatch.setattr(Transactions, "commit", abort_once)
    monkeypatch.setattr(hanging, "HANGING_AFTER", 1)
    table.write(2)
    with scene.relay():
        wait_until(stranded.is_set, "the fault")
        wait_until(lambda: scene.committed(table) == 2, "the second attempt")
        assert "Delete that copy" in scene.hold(table, "has left open")["reason"]
        assert table.copy() == []
        cluster.delete(table.output)
        assert table.copied(2) == table.source()


def test_a_relay_waits_for_a_worker_that_has_never_run(stack, tmp_path, caplog):
    scene = Scene(Cluster(stack.settings(worker={"partitions": 1})), tmp_path)
    table = scene.table("orders")
    table.write()
    with scene.relay():
        wait_until(lambda: "gatekeeper serve creates it" in caplog.text, "its warning")
        with running_worker(scene.cluster.config):
            assert table.copied(1) == table.source()


def test_a_consumer_that_is_past_a_change_is_not_moved_back_behind_it(cluster, tmp_path):
    scene = Scene(Cluster(cluster.settings | {"namespace": unique("gk")}), tmp_path)
    scene.settings["relays"][scene.name]["translate"] = True
    table, groups = scene.table("orders"), {1: unique("stuck"), 2: unique("past")}
    quiet, unseen = scene.table("quiet"), unique("unseen")
    quiet.write()
    quiet.write(scale=4)
    with closing(cluster.consumer(unseen)) as consumer:
        consumer.commit(offsets=[TopicPartition(quiet.topic, 0, 2)], asynchronous=False)
    table.write()
    table.write(2, scale=4)
    for at, group in groups.items():
        with closing(cluster.consumer(group)) as consumer:
            consumer.commit(offsets=[TopicPartition(table.topic, 0, at)], asynchronous=False)
    config = Config.model_validate(scene.settings)
    with running_worker(config), Gate(config) as gate:
        wait_until(lambda: (verdict := gate.verdict(quiet.id)) and verdict.translated, "the change")
        quiet.delete_before(2)
        with pytest.raises(InputError, match="may have read"):
            scene.take_over(unseen)
        with pytest.raises(InputError, match="accept the change first"):
            scene.take_over(groups[2])
        scene.take_over(groups[1])
        with scene.relay():
            assert [r.value for r in table.copied(2)] == [priced(table.name, n) for n in (2, 3)]


def test_a_record_that_the_output_refuses_stops_only_its_partition(cluster, scene):
    table = scene.table("keyless", 2)
    cluster.create(table.output, 2, {"cleanup.policy": "compact"})
    table.write(key=None)
    table.write(2)
    table.write(2, partition=1)
    with scene.relay():
        assert scene.hold(table, f"{table.output} does not take")["offset"] == 0
        table.write(partition=1)
        assert table.copied(3, 1) == table.source(1)
        assert table.copy() == []


def test_a_consumer_that_moves_over_loses_and_repeats_nothing(cluster, scene):
    table, group, keys = scene.table("orders", 2), unique("group"), []
    written = table.write(3) + table.write(2, partition=1)
    unread = scene.table("unread")

    def reader(topic, reset):
        consumer = cluster.consumer(group, **{"auto.offset.reset": reset})
        consumer.subscribe([topic])
        return closing(consumer)

    def read_all(consumer):
        def more():
            keys.extend(int(message.key()) for message in consumer.consume(100, 0.1))
            return set(keys) >= set(written)

        wait_until(more, "all rows")
        consumer.commit(asynchronous=False)

    with pytest.raises(InputError, match="has no offset"):
        scene.take_over(group)
    with reader(table.topic, "earliest") as consumer:
        read_all(consumer)
        with pytest.raises(InputError, match="is still running"):
            scene.take_over(group)
    written += table.write(2) + table.write(1, partition=1)

    copies = [scene.process("--from-group", group) for _ in range(2)]
    with copies[0], copies[1]:
        assert table.copied(2) == table.source()[3:]
        assert [copy.end(signal.SIGTERM) for copy in copies] == [0, 0]
    written += table.write(2)
    with reader(table.output, "latest") as consumer, scene.relay():
        scene.take_over(group)  # The flag may stay in place.
        read_all(consumer)
    assert sorted(keys) == written

    with closing(cluster.consumer(group)) as consumer:
        assert consumer.committed([TopicPartition(unread.output, 0)], 60)[0].offset == 0
    with closing(cluster.consumer(second := unique("group"))) as consumer:
        consumer.commit(offsets=[TopicPartition(table.topic, 0, 1)], asynchronous=False)
    with pytest.raises(InputError, match="a relay of its own"):
        scene.take_over(second)


@pytest.mark.parametrize(
    ("to", "reason"), [("{topic}.gated", "which `topics` watches"), ("x.{topic}", "reads itself")]
)
def test_a_loop_is_refused_at_the_start(cluster, scene, to, reason):
    table = scene.table("orders")
    # No name can be made up from this pattern, so only the broker's topics show the loop.
    topics = [rf"^(x\.)?{cluster.prefix}\.{scene.name}_[a-z]{{6}}$"]
    scene.settings["relays"][scene.name] = {"topics": topics, "to": to}
    with pytest.raises(InputError, match=reason), scene.relay():
        pass
    assert cluster.width(to.format(topic=table.topic)) == 0


def test_a_place_to_resume_at_must_be_one_of_the_relays(scene):
    table = scene.table("orders")
    write_config(scene.home, scene.settings)
    done = gatekeeper(scene.home, "relay", scene.name, "--resume-at", f"{table.topic}:1:0")
    assert (done.returncode, "copies no such partition" in done.stderr) == (2, True), done.stderr
