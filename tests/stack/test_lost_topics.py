"""The worker's own topics are deleted on the real broker, under it and behind its back."""

from contextlib import ExitStack, closing, suppress

import pytest
from confluent_kafka import TopicPartition

from gatekeeper import Gate, InputError, Unavailable
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics, ensure_topics, settings
from gatekeeper.model.events import Command, Observation
from gatekeeper.operations.validation import check_connections
from gatekeeper.registry.connect import open_registry
from gatekeeper.verdicts.connect import losses, read_verdicts
from gatekeeper.worker.decider.recovery import recover
from gatekeeper.worker.scanner.scanner import Scanner
from gatekeeper.worker.worker import Worker
from tests.cdc.records import ID, NOTE, json_row
from tests.harness import publish, publish_ddl, records, running_worker
from tests.processes import Serving
from tests.stack.handle import unique
from tests.stack.losing import back_up, delete, make, restore
from tests.stack.repetitions import repetitions
from tests.stack.servers import wait_until

pytestmark = [pytest.mark.stack, pytest.mark.repeated]

ORDERS, PEOPLE = "shop.sales.orders", "shop.sales.people"
ALL = [topic.rpartition(".")[2] for topic in settings(Topics(Config()))]
MENDED = [role for role in ALL if role != "state"]


@pytest.fixture
def given(stack, tmp_path):
    given = stack.settings(worker={"partitions": 1}, topics=[unique("shop.rows")], registry={})
    given["kafka"]["session.timeout.ms"] = 3000
    return given | {"state_dir": str(tmp_path)}


def hold_orders(config, gate):
    publish_ddl(
        config,
        "CREATE TABLE orders (id BIGINT PRIMARY KEY, total DECIMAL(10,2))",
        "CREATE TABLE people (id BIGINT PRIMARY KEY)",
        "ALTER TABLE orders MODIFY total DECIMAL(12,4)",
    )
    wait_until(lambda: (v := gate.verdict(ORDERS)) and v.paused, "the hold")
    gate.wait(PEOPLE, 120)


def add_column(config, gate, name):
    """The worker judges a new statement, and the gate hears of it and opens again."""
    publish_ddl(config, f"ALTER TABLE people ADD {name} INT")
    wait_until(lambda: name in {c.name for c in gate.verdict(PEOPLE).columns or ()}, name, 120)
    gate.wait(PEOPLE, 120)


def standing(config):
    """None while the verdicts are lost."""
    with suppress(Unavailable):
        return {each.table: (each.revision, each.action) for each in read_verdicts(config)}


def test_a_running_worker_mends_all_but_its_state_which_is_then_recovered(given, tmp_path):
    config = Config(**given)
    with ExitStack() as running:
        worker = running.enter_context(Serving(tmp_path, given))
        gate = running.enter_context(Gate(config))
        hold_orders(config, gate)
        losses_in_turn = [MENDED, *([role] for role in MENDED)][: repetitions(short=1, long=11)]
        for number, roles in enumerate(losses_in_turn, 1):
            delete(config, *roles)
            wait_until(lambda n=number: worker.log.read_text().count('"serving"') > n, roles, 120)
            add_column(config, gate, f"c{number}")
            assert standing(config) == {ORDERS: (2, "pause"), PEOPLE: (1 + number, "resume")}
            assert all(f"{config.namespace}.{role}" in worker.log.read_text() for role in roles)

        before = standing(config)
        delete(config, "state")
        assert worker.process.wait(120) == 2
        assert "run gatekeeper recover" in worker.log.read_text()
        assert standing(config) == before
        assert "state is lost" in losses(config)

        (tables,) = recover(config)
        assert {table: paused for table, _, paused in tables} == {ORDERS: True, PEOPLE: False}
        assert not list(recover(config))
        running.enter_context(running_worker(config))
        publish_ddl(config, "ALTER TABLE orders ADD note INT")
        wait_until(lambda: gate.verdict(ORDERS).revision == 3, "the next revision")
        assert gate.verdict(ORDERS).paused
        assert [column.native for column in gate.verdict(ORDERS).baseline][1] == "decimal(10,2)"


def test_a_copy_with_other_ids_and_offsets_goes_on_where_the_original_was(given):
    config = Config(**given)
    with running_worker(config), Gate(config) as gate:
        hold_orders(config, gate)
        for kind in ("pause", "resume"):
            command = Command(kind=kind, table=PEOPLE, actor="ops")
            gate.store.request(Observation(source="shop", events=(command,)), 120)
    before, backup = standing(config), back_up(config, *ALL)
    copy = config.but(namespace=unique("copy"))
    make(copy, *ALL)
    # The padding moves the offsets of the topics that have no transaction markers to lose.
    publish(copy, Topics(copy).observations, *[{"source": "shop", "events": []}] * 20)
    publish(copy, Topics(copy).ddl, None)
    restore(copy, [m for m in backup if m.topic() != Topics(config).verdicts])
    with pytest.raises(Unavailable, match="verdicts was lost"):
        read_verdicts(copy)
    with running_worker(copy):
        assert wait_until(lambda: standing(copy), "the verdicts") == before
        with Gate(copy) as gate:
            add_column(copy, gate, "age")
    told = [(e["table"], e["revision"]) for _, e in records(copy, Topics(copy).history)]
    assert sorted(told) == [(ORDERS, 1), (ORDERS, 2), *((PEOPLE, n) for n in range(1, 5))]


def test_a_row_that_was_lost_undecided_is_scanned_again(given):
    config = Config(**given)
    (rows,) = config.topics
    publish(config, rows, json_row([ID, NOTE]))
    with running_worker(config), Gate(config) as gate:
        (table,) = wait_until(gate.store.tables, "the baseline")
    publish(config, rows, json_row([ID], pos=900))
    scanned(config, rows, 2)
    delete(config, "observations")
    with running_worker(config), Gate(config) as gate:
        wait_until(lambda: gate.verdict(table).paused, "the hold")

    delete(config, *ALL)
    with pytest.raises(InputError, match="shows that a worker has run"):
        ensure_topics(config)
    kafka, *_ = check_connections(config)
    assert kafka.status == 2 and "shows that a worker has run" in kafka.note
    make(config, *ALL)
    with pytest.raises(InputError, match="shows that a worker has run"):
        ensure_topics(config)


def scanned(config, topic, count):
    """By a scanner alone."""
    with (
        open_registry(config) as registry,
        Worker([Scanner(config, registry)]),
        closing(clients.consumer(config, f"{config.namespace}.scanner")) as group,
    ):
        place = [TopicPartition(topic, 0)]
        wait_until(lambda: group.committed(place, 60)[0].offset == count, "the scanner's offset")
