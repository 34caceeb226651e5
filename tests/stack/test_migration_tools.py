"""The real Django and Alembic migrate under writes, and `check` foretells what the worker does.

With `-s` it prints the table in docs/benchmarks.md.
"""

import json
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.resources import files
from multiprocessing import get_context
from typing import NamedTuple

import pytest
from confluent_kafka import Consumer, TopicPartition

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.events import Command, Observation
from gatekeeper.model.verdicts import ANYONE, Verdict
from tests.cli.check.projects import write
from tests.cli.checking import run
from tests.harness import records, running_worker
from tests.stack.debezium import Connector
from tests.stack.migrations import tools
from tests.stack.migrations.histories import ALEMBIC, DJANGO, Judge, Migration
from tests.stack.migrations.traffic import Traffic
from tests.stack.repetitions import repetitions
from tests.stack.servers import wait_until

pytestmark = [pytest.mark.stack, pytest.mark.repeated]

TRIGGER = files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text()
STEPS = repetitions(short=6, long=max(len(DJANGO), len(ALEMBIC)))
DIALECTS = {Judge.MYSQL: "mysql", Judge.TRIGGER: "postgres", Judge.ROWS: "postgres"}
TOOLS = {"sales": (DJANGO, tools.with_django), "crm": (ALEMBIC, tools.with_alembic)}
"""By how the names of their tables start."""


class Result(NamedTuple):
    app: str
    migration: Migration
    route: Judge
    blocked_for: list[str]
    paused_for: list[str]

    @property
    def as_expected(self):
        harms, blind = self.migration.harms, self.migration.blind
        check = Judge.CHECK_MYSQL if self.route is Judge.MYSQL else Judge.CHECK_POSTGRES
        expected = harms != (check in blind), harms != (self.route in blind)
        return (bool(self.blocked_for), bool(self.paused_for)) == expected


def harms(findings):
    return sorted({f"{f['rule']} {f['column']}" for f in findings if f["severity"] == "breaking"})


def checked(folder, number, sql, dialect):
    """For what `check` blocks this migration, after the earlier ones."""
    write(folder, {f"{number}.sql": sql})
    result = run("check", folder, "--dialect", dialect, "--json")
    assert result.exit_code in (0, 1), result.stderr
    held = (table for table in json.loads(result.stdout)["tables"] if table["action"] == "pause")
    return harms(finding for table in held for finding in table["findings"])


class Production:
    """The worker, and an operator who accepts whatever it holds."""

    def __init__(self, config: Config, gate: Gate, connectors: list[Connector]):
        self._config, self._gate, self._connectors = config, gate, connectors
        group = {"group.id": f"{config.namespace}.scanner", "enable.auto.commit": False}
        self._scanner = Consumer(config.kafka | group)
        self._beats, self._told, self._refused = 0, set(), Counter()

    def close(self):
        self._scanner.close()

    def pauses(self) -> dict[str, list[dict]]:
        """The findings of each table that was paused since the last call, however briefly."""
        self._catch_up()
        self._accept_all()
        found = defaultdict(list)
        for table, entry in records(self._config, Topics(self._config).history):
            if entry["action"] == "pause" and (table, entry["revision"]) not in self._told:
                self._told.add((table, entry["revision"]))
                found[table] += entry["findings"]
        # Rows can also be left waiting in an era that was over before it could pause anyone.
        for table, verdict in self._verdicts().items():
            refused = sum(ANYONE not in era.consumers for era in verdict.stretches)
            if refused > self._refused[table] and table not in found:
                found[table] = [{"rule": "refused rows", "column": None, "severity": "breaking"}]
            self._refused[table] = refused
        return found

    def _verdicts(self):
        latest = dict(records(self._config, Topics(self._config).verdicts))
        return {table: Verdict.model_validate(verdict) for table, verdict in latest.items()}

    def _catch_up(self):
        """A later statement shows that a table which was renamed away is not coming back."""
        self._beats += 1
        for connector in self._connectors:
            connector.database.execute(
                f"ALTER TABLE beat ALTER n SET DEFAULT {self._beats}",
                "INSERT INTO beat VALUES (DEFAULT)",
            )
        beats = [connector.topic("beat") for connector in self._connectors]
        wait_until(lambda: all(self._ends().get(t) == self._beats for t in beats), "Debezium")
        ends = self._ends()
        partitions = [TopicPartition(topic, 0) for topic in ends]
        wait_until(
            lambda: all(p.offset >= ends[p.topic] for p in self._scanner.committed(partitions, 60)),
            "the scanner",
        )

    def _ends(self):
        sources = {connector.prefix for connector in self._connectors}
        topics = (
            t for t in self._scanner.list_topics(timeout=60).topics if t.split(".")[0] in sources
        )
        ends = {t: self._scanner.get_watermark_offsets(TopicPartition(t, 0), 60)[1] for t in topics}
        return {topic: end for topic, end in ends.items() if end}

    def _accept_all(self):
        """A command is decided after all that came before it, so the replies end the waiting."""
        for connector in self._connectors:
            self._gate.store.request(Observation(source=connector.prefix, events=()), 120)
        known = self._verdicts()
        for connector in self._connectors:
            tables = (table for table in known if table.startswith(f"{connector.prefix}."))
            accepts = [Command(kind="accept", table=t, actor="ops", reason="on") for t in tables]
            self._gate.store.request(Observation(source=connector.prefix, events=accepts), 120)


def migrated(stack, home):
    with ExitStack() as resources:
        enter = resources.enter_context
        databases = {route: enter(stack.database(dialect)) for route, dialect in DIALECTS.items()}
        project = home, list(databases.values()), DJANGO[:STEPS], ALEMBIC[:STEPS]
        process = enter(ProcessPoolExecutor(1, get_context("spawn"), tools.set_up, project))
        process.submit(int)  # It starts while the connectors do.

        def connected(db):
            db.execute("CREATE TABLE beat (n int PRIMARY KEY)")
            return enter(stack.connector(db))

        with ThreadPoolExecutor() as threads:
            connectors = dict(
                zip(databases, threads.map(connected, databases.values()), strict=True)
            )
        databases[Judge.TRIGGER].execute(TRIGGER)
        topics = [topic for connector in connectors.values() for topic in connector.topics]
        config = Config.model_validate(stack.settings(topics=topics, worker={"partitions": 1}))
        enter(running_worker(config))
        production = enter(closing(Production(config, enter(Gate(config)), [*connectors.values()])))
        traffic = {route: Traffic(db) for route, db in databases.items()}

        for number in range(1, STEPS + 1):
            due = {app: tool for app, tool in TOOLS.items() if number <= len(tool[0])}
            blocked = {}
            for route, db in databases.items():
                with traffic[route].flowing():
                    printed = {
                        app: process.submit(apply, home, db, number).result()
                        for app, (_, apply) in due.items()
                    }
                traffic[route].write()
                for app, sql in printed.items():
                    if (app, db.dialect) not in blocked:
                        folder = home / f"{app}-{db.dialect}"
                        blocked[app, db.dialect] = checked(folder, number, sql, db.dialect)
            pauses = production.pauses()
            for route, connector in connectors.items():
                for app, (history, _) in due.items():
                    own, migration = connector.table_id(app), history[number - 1]
                    paused = harms(f for t in pauses if t.startswith(own) for f in pauses[t])
                    if paused or migration.only in (None, DIALECTS[route]):
                        yield Result(app, migration, route, blocked[app, DIALECTS[route]], paused)


def table_of(results):
    yield "| Judge | Routine | Needless pauses | Harmful | Misses | Differs from `check` |"
    for route in DIALECTS:
        own = [result for result in results if result.route is route]
        differing = sum(bool(r.blocked_for) != bool(r.paused_for) for r in own)
        for judge, answer in (("check", "blocked_for"), ("the worker", "paused_for")):
            n = Counter((r.migration.harms, bool(getattr(r, answer))) for r in own)
            routine, harmful = (n[harm, False] + n[harm, True] for harm in (False, True))
            cells = routine, n[False, True], harmful, n[True, False], differing
            yield f"| {route}, {judge} | {' | '.join(map(str, cells))} |"


@pytest.mark.timeout(repetitions(short=600, long=3000))
def test_check_and_the_worker_are_right_about_each_migration_that_they_can_see(stack, tmp_path):
    results, wrong = [], []
    for result in migrated(stack, tmp_path):
        results.append(result)
        if not result.as_expected:
            wrong.append((result.app, result.migration.name, *result[2:]))
            print(*wrong[-1])
    print("", *table_of(results), sep="\n")
    assert wrong == []
