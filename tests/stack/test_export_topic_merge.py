"""Real Debezium topics, merged and appended. The database is the truth."""

from contextlib import ExitStack, suppress
from datetime import date
from importlib.resources import files

import duckdb
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka.clients import require_broker
from gatekeeper.model.errors import Held, InputError, Unavailable
from tests.export.topic.exports import Export, iceberg
from tests.harness import running_worker
from tests.stack.handle import unique
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

TRIGGER = files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text()
PROPERTIES = {
    "skipped.operations": "none",
    "topic.creation.default.replication.factor": 1,
    "topic.creation.default.partitions": 1,
    "topic.creation.groups": "rows",
    "topic.creation.rows.include": r".*\.t",
    "topic.creation.rows.partitions": 3,
}


class Scene:
    """A table `t` with its connector, and a worker that lets every change through."""

    def __init__(self, stack, home, cleanup):
        self.stack, self.home, self.cleanup, self.prefix = stack, home, cleanup, unique("src")

    def start(self, dialect, encoding, *statements, **properties):
        self.db = self.cleanup.enter_context(self.stack.database(dialect))
        self.db.execute(*statements)
        self.encoding, self.properties = encoding, PROPERTIES | properties
        self.connect()
        self.table, self.topic = self.connector.table_id("t"), self.connector.topic("t")
        settings = self.stack.settings(topics=self.connector.topics, state_dir=self.home)
        config = Config.model_validate(settings | {"policy": {"on_drift": "continue"}})
        self.cleanup.enter_context(running_worker(config))
        self.gate = self.cleanup.enter_context(Gate(config, "t"))
        self.gate.wait(self.table, 120)
        wait_until(lambda: self.topic in require_broker(config).topics, "the table's topic")

    def connect(self, **properties):
        self.connector = self.cleanup.enter_context(
            self.stack.connector(
                self.db, self.encoding, prefix=self.prefix, properties=self.properties | properties
            )
        )

    def alter(self, *actions):
        """Each is judged before any row shows it, as it is when statements are not in a burst."""
        for action in actions:
            before = self.gate.verdict(self.table).fingerprint
            self.db.execute(f"ALTER TABLE t {action}")
            wait_until(lambda was=before: self.gate.verdict(self.table).fingerprint != was, action)

    def export(self, name, **settings):
        given = {"topic": self.topic, "table": self.table, "to": str(self.home / name)}
        return Export(self.gate, given | settings)

    def catches_up(self, export, columns, read=None, **options):
        def equal():
            # A new topic may have no leader yet, and a new column no row.
            with suppress(Unavailable, duckdb.BinderException, duckdb.IOException):
                export.run(wait=True, timeout=60, **options)
                found = read() if read else export.rows(columns)
                return found == self.db.execute(f"SELECT {columns} FROM t ORDER BY 1")

        wait_until(equal, "the export to equal the table", 60)


@pytest.fixture
def scene(stack, tmp_path):
    with ExitStack() as cleanup:
        yield Scene(stack, tmp_path, cleanup)


def stops(export, error):
    def raised():
        try:
            with suppress(Unavailable):
                export.run(wait=True, timeout=60)
        except error as stop:
            return str(stop)

    return wait_until(raised, "the export to stop", 60)


LARGE = {
    "body text": "repeat(g::text, 5000)",
    "blob bytea": "repeat(g::text, 5000)::bytea",
    "doc jsonb": "to_jsonb(repeat(g::text, 5000))",
    "tags text[]": "array_fill(g::text, '{900}')",
    "counts int[]": "array_fill(g, '{900}')",
    "ids uuid[]": "array_fill(gen_random_uuid(), '{300}')",
    "attrs hstore": "hstore('a', repeat(g::text, 5000))",
}
NAMES = [column.split()[0] for column in LARGE]


@pytest.mark.parametrize(
    ("encoding", "placeholder"), [("json", "__debezium_unavailable_value"), ("avro", "~kept~")]
)
def test_postgresql_is_mirrored_with_its_large_values(scene, encoding, placeholder):
    def insert(first, last):
        values = ", ".join(LARGE.values())
        return f"INSERT INTO t SELECT g, g, 'x', {values} FROM generate_series({first}, {last}) g"

    scene.start(
        "postgres",
        encoding,
        "CREATE EXTENSION hstore",
        f"CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, s text NOT NULL, {', '.join(LARGE)})",
        *(f"ALTER TABLE t ALTER {name} SET STORAGE EXTERNAL" for name in NAMES),
        insert(1, 6),
        **{"unavailable.value.placeholder": placeholder},
    )
    db, shared = scene.db, {"placeholder": placeholder, "write": "merge"}
    columns = "id, n, s, body, blob, tags, counts"
    merged = scene.export("merged", **shared, chunk={"size": 5})
    if encoding == "json":
        other, read = scene.export("lake", **shared, **iceberg(scene.home)), None
    else:
        mart = scene.cleanup.enter_context(scene.stack.database("postgres"))
        other = scene.export("mart", **shared, format="sql", to=mart.url, into="t")

        def read():
            return mart.execute(f"SELECT {columns} FROM t ORDER BY 1")

    for statements in (
        ["UPDATE t SET n = -n", "UPDATE t SET id = id + 10 WHERE id < 4"],
        [
            "UPDATE t SET id = id + 10 WHERE id > 4",
            "UPDATE t SET body = NULL WHERE id = 4",
            "UPDATE t SET n = 0",
            "DELETE FROM t WHERE id = 21",
            insert(1, 2),
        ],
    ):
        db.execute(*statements)
        scene.catches_up(merged, columns)
        scene.catches_up(other, columns, read)
    assert merged.rows("id, ids[1]::text, len(doc) > 5000, len(attrs) > 5000") == db.execute(
        "SELECT id, ids[1]::text, true, true FROM t ORDER BY 1"
    )
    for warning in (*merged.warnings, *other.warnings):
        assert "Spark" in warning or "none of its DDL is watched" in warning

    db.execute("TRUNCATE t", insert(3, 5))
    scene.catches_up(merged, columns)
    scene.catches_up(other, columns, read)

    log = scene.export("log", placeholder=placeholder)
    log.run()
    events = log.rows(
        f"__op, id, n, s, __unchanged, coalesce({', '.join(f'{n}::text' for n in NAMES)})",
        "__position, __op DESC",
    )
    assert "".join(event[0] for event in events[:18]) == "r" * 6 + "u" * 6 + "dc" * 3
    names = str(NAMES).replace("'", '"')
    assert events[6] == ("u", 1, -1, "x", names, None)
    assert events[12] == ("d", 1, None, None, names.replace("[", '["n", "s", '), None)
    assert log.rows("DISTINCT abs(epoch(now() - __committed_at)) < 3600") == [(True,)]


def test_ddl_on_postgresql_is_followed_or_held_and_a_snapshot_mends_a_gap(scene):
    scene.start(
        "postgres",
        "json",
        "CREATE TABLE t (id int PRIMARY KEY, note text, price int, seen timestamp)",
        "INSERT INTO t SELECT g, 'n' || g, g, '2024-01-01' FROM generate_series(1, 9) g",
    )
    db, merged = scene.db, scene.export("merged", write="merge")
    db.execute(TRIGGER)
    wait_until(lambda: scene.gate.verdict(scene.table).has_statements, "the trigger's first word")
    scene.alter("RENAME note TO remark", "ADD tier int DEFAULT 0", "ALTER tier SET DEFAULT 5")
    db.execute("INSERT INTO t (id) VALUES (10)")
    scene.catches_up(merged, "id, remark, price, seen, tier")

    db.execute(
        "UPDATE t SET remark = 'new' WHERE id = 1", "UPDATE t SET seen = 'infinity' WHERE id = 1"
    )
    stop = stops(merged, InputError)
    assert f"{scene.topic}[" in stop and "at offset" in stop and "types: {seen: string}" in stop
    assert merged.rows("remark", "id")[0] == ("new",)
    merged.settings["types"] = {"seen": "string"}
    scene.catches_up(merged, "id, left(seen::text, 10)")

    scene.alter("ALTER price TYPE bigint USING price * 100")
    db.execute("UPDATE t SET id = 11 WHERE id = 3")
    assert "--set-aside price" in stops(merged, Held)
    scene.catches_up(merged, "id", set_aside={"price"})
    assert merged.rows("id, price, price__1")[-3:] == [
        (9, None, 9),
        (10, None, None),
        (11, 300, None),
    ]

    scene.connector.delete()
    db.execute("DELETE FROM t WHERE id < 5")
    admin = AdminClient({"bootstrap.servers": scene.stack.bootstrap})
    admin.delete_topics([scene.topic])[scene.topic].result()
    wait_until(lambda: scene.topic not in admin.list_topics().topics, "the topic to go")
    scene.connect(**{"snapshot.mode": "when_needed"})
    wait_until(lambda: scene.topic in admin.list_topics().topics, "the new topic")
    stop = stops(merged, InputError)
    assert "was made again" in stop and "--set earliest" in stop and "refresh" not in stop
    with pytest.raises(Held, match="only copy"):
        merged.run(full_refresh=True)
    merged.move("earliest")
    scene.catches_up(merged, "id, remark, price, tier")
    assert merged.warned("snapshot did not have 3 of the rows")


def test_mysql_is_mirrored_without_its_stand_ins(scene):
    rows = "({}, 1, 0, 0, '1970-01-01', 0), ({}, NULL, '1970-01-01', 20240101, 0, 1999)"
    scene.start(
        "mysql",
        "json",
        "SET sql_mode = ''",
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, level int DEFAULT 7, born date,"
        " stamp timestamp NOT NULL, due date NOT NULL, made year, total decimal(8,3))",
        f"INSERT INTO t VALUES ({2**64 - 1}, 1, 0, 0, 20200101, 2001, 1.005)",
        **{"tombstones.on.delete": "false"},
    )
    db, merged = scene.db, scene.export("merged", write="merge")
    db.execute(
        "SET sql_mode = ''",
        f"INSERT INTO t (id, level, born, stamp, due, made) VALUES {rows.format(2**63, 2)}",
        "ALTER TABLE t CHANGE made built year, ADD kind varchar(5) NOT NULL DEFAULT 'plain'",
        f"UPDATE t SET id = id + 1 WHERE id = {2**63}",
    )
    scene.catches_up(merged, "id, total, kind")
    assert merged.rows("born, year(stamp), built", "id") == [
        (date(1970, 1, 1), 2024, 1999),
        (None, None, 0),
        (None, None, 2001),
    ]
    assert merged.warned("due holds 1970-01-01") and not merged.warned("born")
    assert merged.warned("level holds its default")

    db.execute(
        "SET sql_mode = ''", "ALTER TABLE t MODIFY total decimal(8,1)", "DELETE FROM t WHERE id = 2"
    )
    assert "total was narrowed" in stops(merged, Held)

    admin = AdminClient({"bootstrap.servers": scene.stack.bootstrap})
    ends = [TopicPartition(scene.topic, number, -1) for number in range(3)]
    for deleted in admin.delete_records(ends).values():
        deleted.result()
    stop = stops(merged, InputError)
    assert "were deleted before they were read" in stop and "refresh" not in stop
    with pytest.raises(Held, match="only copy"):
        merged.run(full_refresh=True)
    merged.move(stop.partition("--set ")[2].split()[0])
    assert merged.run().rows == 3


def test_a_deferrable_key_is_shifted_and_reversed(scene):
    scene.start(
        "postgres",
        "json",
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, n int)",
        "ALTER TABLE t REPLICA IDENTITY FULL",
        "INSERT INTO t SELECT g, g FROM generate_series(1, 6) g",
    )
    merged = scene.export("merged", write="merge")
    for statement in ("SELECT 1", "UPDATE t SET id = id + 1", "UPDATE t SET id = 9 - id"):
        scene.db.execute(statement)
        scene.catches_up(merged, "id, n")


def test_what_mysql_gives_earlier_rows_is_filled_in_held_or_warned_of(scene):
    scene.start(
        "mysql",
        "json",
        "CREATE TABLE t (id int PRIMARY KEY, n int, s text)",
        "INSERT INTO t VALUES (1, 1, 'a'), (2, 2, NULL)",
    )
    wait_until(lambda: "table-changes" in scene.gate.verdict(scene.table).routes, "its DDL")
    merged = scene.export("merged", write="merge")
    scene.catches_up(merged, "id")
    scene.alter(
        "ADD a decimal(5, 2) NOT NULL, ADD COLUMN `b` varchar(5) NOT NULL COMMENT 'DEFAULT 1', "
        "ADD c int DEFAULT NULL, ADD d bit(1) NOT NULL DEFAULT b'1'"
    )
    scene.db.execute("UPDATE t SET n = 3 WHERE id = 1")
    scene.catches_up(merged, "id, n, a, b, c, d = 1")
    assert not merged.warnings

    scene.alter("ADD (e int, f int)")
    scene.db.execute("UPDATE t SET e = 1 WHERE id = 1")
    scene.catches_up(merged, "id, e, f")
    assert merged.warned("f was added", "taken to be null")

    scene.alter("ADD j json DEFAULT (json_array()), ADD k int NOT NULL AUTO_INCREMENT UNIQUE")
    scene.db.execute(
        "SET sql_mode = ''",
        "ALTER TABLE t MODIFY s text NOT NULL",
        "UPDATE t SET n = 4 WHERE id = 1",
    )
    assert "--set-aside j --set-aside k" in stops(merged, Held)
    scene.catches_up(merged, "id, n", set_aside={"j", "k"})
    assert merged.warned("s became NOT NULL")
