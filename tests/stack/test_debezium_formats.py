"""What real connectors send, in each of their modes, against what the DDL declares."""

import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache

import pytest
from confluent_kafka import TopicPartition

from gatekeeper.cdc.debezium.encoding import carries
from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin, Row
from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import fold
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.kafka import clients
from gatekeeper.kafka.polling import origin
from gatekeeper.model.sources import SourceSettings
from gatekeeper.model.tables import Dialect
from gatekeeper.registry.connect import open_registry
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

MYSQL = """CREATE TABLE samples (
    id INT PRIMARY KEY, price DECIMAL(8,2) NOT NULL DEFAULT 1.5, day DATE, span TIME(2),
    at DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3), zoned TIMESTAMP NULL, fine DATETIME(6),
    flag BOOLEAN DEFAULT true, tiny TINYINT UNSIGNED, medium MEDIUMINT, padded INT(5) ZEROFILL,
    huge BIGINT UNSIGNED, single FLOAT, sized FLOAT(7,2), wide DOUBLE, one BIT DEFAULT b'1',
    few BIT(5) DEFAULT b'101', y YEAR, code CHAR(2) DEFAULT 'it', name VARCHAR(20) DEFAULT 'it''s',
    body TEXT, doc JSON, hash BINARY(4), data BLOB, state ENUM('a','b,c') DEFAULT 'a',
    tags SET('x','y'), place POINT, whole DECIMAL)"""
POSTGRES = """CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN zip AS varchar(5);
CREATE TABLE samples (
    id int PRIMARY KEY, price numeric(8,2) NOT NULL DEFAULT 1.5, day date DEFAULT '2020-01-02',
    at timestamp(3) DEFAULT now(), zoned timestamptz, fine timestamp, clock time(2), local timetz,
    span interval, flag boolean DEFAULT true, small smallint, n bigserial, any_scale numeric,
    cash money, single real, one bit, few bit(5), name varchar(20) DEFAULT 'it''s', body text,
    doc jsonb, token uuid, data bytea, ns int[], prices numeric(5,1)[], state mood DEFAULT 'sad',
    states mood[], postcode zip, address inet, twice int GENERATED ALWAYS AS (id * 2) STORED)"""
INSERT = """INSERT INTO samples (id, price, day, at, zoned)
    VALUES ({}, -12.34, '2021-03-04', '2021-03-04 05:06:07.891', '2021-03-04 05:06:07{}')"""
VALUES = {
    "day": date(2021, 3, 4),
    "at": datetime(2021, 3, 4, 5, 6, 7, 891000),
    "zoned": datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC),
}
FLATTEN = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.add.headers": "op,source.ts_ms",
}


def modes(time, decimal="precise", binary="bytes", **more):
    return {
        "time.precision.mode": time,
        "decimal.handling.mode": decimal,
        "binary.handling.mode": binary,
        **more,
    }


class Feed:
    """Reads a connector's topics as the scanner does, and decides as the worker does."""

    def __init__(self, stack, connector):
        self.config = Config.model_validate(stack.settings())
        self.connector = connector
        self.ledger = Ledger(rulebook(self.config))
        self.history = []

    def read(self, topic, done):
        """The topic's contents, up to the first that `done` accepts."""
        sources = {self.connector.prefix: SourceSettings(database=self.connector.database.name)}
        consumer = clients.consumer(self.config, "unused")
        with closing(consumer), open_registry(self.config) as registry:
            wait_until(lambda: topic in consumer.list_topics(timeout=30).topics, topic)
            consumer.assign([TopicPartition(topic, 0, 0)])
            reader, changes, contents = Reader(sources, cache(registry.schema)), ChangeFilter(), []
            while not (contents and done(contents[-1])):
                message = consumer.poll(60)
                reading = reader.read(message.value(), origin(message))
                contents += filter(None, [reading.content])
                if observation := changes.sift(reading):
                    self.history += self.ledger.decide(observation).history
            return contents

    def rows(self, table, last_id):
        def done(row):
            return isinstance(row, Row) and row.values().get("id") == last_id

        return self.read(self.connector.topic(table), done)

    def events(self, topic):
        """Those before the table `last` was created."""
        observations = self.read(topic, lambda o: o.events and o.events[-1].table.endswith(".last"))
        return [event for observation in observations[:-1] for event in observation.events]

    def rules(self, table):
        revisions = [e for e in self.history if e.table == self.connector.table_id(table)]
        return [[finding.rule for finding in entry.findings] for entry in revisions]


def declared(dialect):
    script = POSTGRES if dialect == "postgres" else MYSQL
    *_, step = fold(script, Dialect(dialect), Catalog({}, ""), Origin().position())
    return step.events[0].shape


@pytest.mark.parametrize(
    ("dialect", "encoding", "properties"),
    [
        ("mysql", "avro", {"column.propagate.source.type": ".*"}),
        ("mysql", "json", modes("microseconds", "string", "hex") | FLATTEN),
        ("mariadb", "json", modes("connect", "double", "base64")),
        ("postgres", "avro", modes("nanoseconds")),
        ("postgres", "json", modes("structured", "double")),
        ("postgres", "json", modes("isostring", "string") | FLATTEN),
    ],
    ids=[
        "mysql-avro",
        "mysql-micros",
        "mariadb-connect",
        "pg-avro-nanos",
        "pg-structured",
        "pg-isostring",
    ],
)
def test_every_mode_shows_the_declared_table_and_no_drift(stack, dialect, encoding, properties):
    postgres, shape = dialect == "postgres", declared(dialect)
    zone = "" if dialect == "mariadb" else "+00:00"
    with stack.database(dialect) as database:
        database.execute(POSTGRES if postgres else MYSQL)
        with stack.connector(database, encoding, properties=properties) as connector:
            feed = Feed(stack, connector)
            if not postgres:
                # The log has the statement as it was typed, and the snapshot as the server has it.
                database.execute(MYSQL.replace("samples", "typed"), "CREATE TABLE last (id INT)")
                snapshot, typed = feed.events(connector.prefix)
                assert set(snapshot.shape.columns) == set(typed.shape.columns) == set(shape.columns)
            database.execute(INSERT.format(1, zone))
            (row,) = feed.rows("samples", 1)

    assert row.table == connector.table_id("samples")
    assert shape.by_name.keys() - row.shape.by_name.keys() <= {"twice"}
    assert [c for c in row.shape.columns if not carries(shape.by_name[c.name], c)] == []
    assert row.values().items() >= VALUES.items()
    assert Decimal(str(row.values()["price"])) == Decimal("-12.34")
    assert feed.rules("samples") == [[]]


def test_the_postgres_trigger_reports_quiet_tables(stack):
    command = [sys.executable, "-c", "from gatekeeper.cli.main import main; main()", "trigger"]
    install = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    with stack.database("postgres") as database:
        database.execute(POSTGRES, *(f"CREATE TABLE {t} (id int, a text)" for t in "abcd"))
        with stack.connector(database) as connector:
            database.execute(install, install, INSERT.format(1, "Z"))
            database.execute(
                "CREATE INDEX ON samples (day); CREATE TEMP TABLE scratch (id int)",
                "BEGIN; ALTER TABLE samples DROP body; ROLLBACK",
                "ALTER TYPE mood ADD VALUE 'mad'",
                "BEGIN; SET LOCAL session_replication_role = replica; "
                "ALTER TABLE a RENAME a TO b; COMMIT",
                "CREATE TABLE _b_new (id int, a text, c int)",
                "BEGIN; ALTER TABLE b RENAME TO _b_old; ALTER TABLE _b_new RENAME TO b; COMMIT",
                "DROP TABLE c, _b_old",
                "ALTER TABLE d ADD z zip",
                "DROP DOMAIN zip CASCADE",
                "CREATE TABLE last (id int)",
            )
            feed = Feed(stack, connector)
            events = feed.events(f"{connector.prefix}.message")
            feed.rows("samples", 1)
            database.execute("DROP SCHEMA gatekeeper CASCADE")

    assert (events[0].route, events[0].shape) == ("trigger", declared("postgres"))
    added = ["enum-member-added"] * 2
    assert feed.rules("samples") == [[], added, ["column-dropped"]]
    assert feed.rules("a") == [[], ["column-renamed"]]
    assert feed.rules("b") == [[], ["column-added"]]
    assert feed.rules("c") == [[], ["table-dropped"]]
    assert feed.rules("d") == [[], ["column-added"], ["column-dropped"]]


def test_an_online_schema_change_is_judged_once_with_ddl_and_rows_both_watched(stack):
    with stack.database("mysql") as database:
        database.execute("CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1)")
        with stack.connector(database) as connector:
            where = f"h={database.host},P={database.port},u={database.user},D={database.name}"
            options = ["--execute", "--recursion-method=none", "--no-version-check"]
            alter = ["--alter", "ADD note VARCHAR(9)", f"{where},t=users"]
            tool = stack.program("pt-online-schema-change")
            subprocess.run([tool, *options, *alter], check=True, capture_output=True)
            database.execute("INSERT INTO users VALUES (2, 'x')", "CREATE TABLE last (id INT)")
            ddl_first, rows_first = Feed(stack, connector), Feed(stack, connector)
            ddl_first.events(connector.prefix)
            for feed in (ddl_first, rows_first):
                feed.rows("_users_new", 1)
                feed.rows("users", 2)
            rows_first.events(connector.prefix)

    for feed in (ddl_first, rows_first):
        assert not feed.ledger.expire().history
        assert feed.rules("users") == [[], ["column-added"]]
        assert set(feed.ledger.tables()) == {connector.table_id(t) for t in ("users", "last")}
