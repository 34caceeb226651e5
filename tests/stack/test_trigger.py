"""What the trigger tells of a table's stream and of its transactions.

The truth is what pgoutput sends, which all but the last test read straight from a slot.
"""

import json
import re
import struct
from base64 import b64encode
from contextlib import ExitStack
from importlib.resources import files

import psycopg
import pytest

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from tests.cdc.records import read
from tests.decision.story import Story
from tests.harness import running_worker
from tests.stack.handle import unique
from tests.stack.reading import Sink, operate
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

TRIGGER = files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text()
PLAIN = "CREATE TABLE @.t (id int PRIMARY KEY, code int NOT NULL, note text)"
PARTED = f"""{PLAIN} PARTITION BY RANGE (id);
    CREATE TABLE @.low PARTITION OF @.t FOR VALUES FROM (0) TO (10);
    CREATE TABLE @.high (note text, code int NOT NULL, id int NOT NULL);
    ALTER TABLE @.t ATTACH PARTITION @.high FOR VALUES FROM (10) TO (20)"""
FEED = "CREATE PUBLICATION @ FOR TABLE @.t"
ALTER, PUBLISH = "ALTER TABLE @.t", "ALTER PUBLICATION @"
FULL = f"{ALTER} REPLICA IDENTITY FULL"
INDEX = f"CREATE UNIQUE INDEX codes ON @.t (code); {ALTER} REPLICA IDENTITY USING INDEX codes"
BY_SCHEMA = "CREATE PUBLICATION @ FOR TABLES IN SCHEMA @"
VIA_ROOT = "WITH (publish_via_partition_root)"
LEAVES = "ALTER TABLE @.low REPLICA IDENTITY FULL; ALTER TABLE @.high REPLICA IDENTITY FULL"
WEAK = "ALTER TABLE @.low REPLICA IDENTITY DEFAULT; ALTER TABLE @.high REPLICA IDENTITY DEFAULT"
IDENTITY, GONE, NO_NOTE = ("identity-changed", None), ("unpublished", None), ("unpublished", "note")
SWAP = (
    f"CREATE TABLE @.n (LIKE @.t INCLUDING ALL); {ALTER} RENAME TO o; ALTER TABLE @.n RENAME TO t"
)
REKEY = f"{ALTER} DROP CONSTRAINT t_pkey; {ALTER} ADD PRIMARY KEY (id)"

CHANGES = [
    # What there is, the change, and the stream's rule that holds the table for it.
    ((PLAIN, FEED), FULL, None),
    ((PLAIN, FEED, FULL), f"{ALTER} REPLICA IDENTITY DEFAULT", IDENTITY),
    ((PLAIN, FEED, FULL), f"{ALTER} REPLICA IDENTITY NOTHING", IDENTITY),
    ((PLAIN, FEED), INDEX, IDENTITY),
    ((PLAIN, FEED, INDEX), "DROP INDEX @.codes", IDENTITY),
    ((PLAIN, FEED, INDEX), "DROP INDEX CONCURRENTLY @.codes", IDENTITY),
    ((PLAIN, FEED, INDEX), f"{ALTER} ALTER code TYPE bigint", None),
    ((PLAIN, FEED, INDEX), "REINDEX TABLE CONCURRENTLY @.t", None),
    ((PLAIN, FEED), f"{ALTER} DROP CONSTRAINT t_pkey", ("key-changed", None)),
    ((PARTED, FEED, LEAVES), "ALTER TABLE @.high REPLICA IDENTITY DEFAULT", IDENTITY),
    ((PARTED, FEED, LEAVES), f"{WEAK}; COMMIT; ALTER TABLE @.low REPLICA IDENTITY FULL", IDENTITY),
    ((PARTED, FEED, LEAVES), f"{WEAK}; COMMIT; {LEAVES}", None),
    ((PARTED, FEED, LEAVES), "CREATE TABLE @.rest PARTITION OF @.t DEFAULT", None),
    ((PLAIN, BY_SCHEMA), f"{ALTER} SET UNLOGGED", GONE),
    ((PARTED, BY_SCHEMA), "ALTER TABLE @.high SET UNLOGGED", GONE),
    ((PLAIN, FEED), f"{PUBLISH} DROP TABLE @.t", GONE),
    ((PLAIN, FEED), f"CREATE TABLE @.other (); {PUBLISH} SET TABLE @.other", GONE),
    ((PLAIN, FEED), f"CREATE TABLE @.other (); {PUBLISH} SET TABLE @.other, @.t", None),
    ((PLAIN, FEED), "DROP PUBLICATION @", GONE),
    ((PLAIN, FEED), f"DROP PUBLICATION @; {FEED}", None),
    ((PLAIN, FEED), f"{PUBLISH} DROP TABLE @.t; {PUBLISH} ADD TABLE @.t (id, code)", NO_NOTE),
    ((PLAIN, FEED), f"{PUBLISH} RENAME TO @_old", GONE),
    ((PLAIN, FEED), f"{PUBLISH} SET (publish = 'insert, update, truncate')", GONE),
    ((PLAIN, f"{FEED} WITH (publish = '')"), f"{PUBLISH} SET (publish = 'delete')", None),
    ((PLAIN, FEED), f"{PUBLISH} SET TABLE @.t WHERE (id > 86753)", GONE),
    ((PLAIN, f"{FEED} WHERE (id > 9)"), f"{PUBLISH} SET TABLE ONLY @.t WHERE ((id>9))", None),
    ((PLAIN, f"{FEED} WHERE (id > 9)"), f"{PUBLISH} SET TABLE @.t", None),
    ((PLAIN, FEED), f"{PUBLISH} SET TABLE @.t (id, code)", NO_NOTE),
    ((PLAIN, f"{FEED} (id)"), f"{PUBLISH} SET TABLE @.t (id, code)", None),
    ((PLAIN, f"{FEED} (id, note, code)"), f"{ALTER} DROP note CASCADE", GONE),
    ((PLAIN, BY_SCHEMA), f"{PUBLISH} DROP TABLES IN SCHEMA @", GONE),
    ((PLAIN, f"{BY_SCHEMA}, TABLE @.t"), f"{PUBLISH} DROP TABLE @.t", None),
    ((PLAIN, BY_SCHEMA), f"{PUBLISH} SET TABLE @.t", None),
    ((PLAIN, BY_SCHEMA), f"CREATE SCHEMA @_2; {ALTER} SET SCHEMA @_2", GONE),
    ((PARTED, BY_SCHEMA), "CREATE SCHEMA @_2; ALTER TABLE @.low SET SCHEMA @_2", None),
    ((PARTED, FEED), f"{PUBLISH} SET TABLE @.low", GONE),
    ((PARTED, FEED), f"{PUBLISH} SET TABLE @.low, @.high", None),
    ((PARTED, f"{FEED} {VIA_ROOT}"), f"{PUBLISH} SET TABLE @.t (id, code)", NO_NOTE),
    ((PLAIN, FEED), REKEY, None),
    ((PLAIN, FEED), f"{REKEY} DEFERRABLE", IDENTITY),
    ((PLAIN, FEED), SWAP, GONE),
    ((PLAIN, BY_SCHEMA, FULL), SWAP, IDENTITY),
    ((PLAIN, FEED, FULL), f"{SWAP}; {FULL}; {PUBLISH} ADD TABLE @.t", None),
    ((PLAIN, FEED, FULL), f"{ALTER} RENAME TO o; COMMIT; ALTER TABLE @.o RENAME TO t", None),
    ((PLAIN, FEED), f"DROP TABLE @.t; COMMIT; {PLAIN}", GONE),
    ((PLAIN, BY_SCHEMA, FULL), f"DROP TABLE @.t; {PLAIN}", IDENTITY),
    ((PLAIN, BY_SCHEMA, FULL), f"DROP TABLE @.t; COMMIT; {PLAIN}; COMMIT; {FULL}", None),
]  # fmt: skip


class Source:
    """A database with the trigger, and what a worker makes of its messages."""

    def __init__(self, connection):
        self._connection, self._slot = connection, unique("slot")
        self.warnings, self.contents, self.story = [], [], Story()
        connection.add_notice_handler(self._hear)
        self.run("CREATE PUBLICATION nothing")
        self.run(f"SELECT pg_create_logical_replication_slot('{self._slot}', 'pgoutput')")
        self.run(TRIGGER)

    def run(self, *scripts, name=""):
        for script in scripts:
            cursor = self._connection.execute(re.sub("@(?!>)", name, script))
        return cursor

    def decoded(self, publication="nothing"):
        """pgoutput's messages since the last call. The trigger's are told to the worker too."""
        options = f"'proto_version', '1', 'publication_names', '{publication}', 'messages', 'true'"
        changes = f"pg_logical_slot_get_binary_changes('{self._slot}', NULL, NULL, {options})"
        messages = [data for (data,) in self.run(f"SELECT data FROM {changes}")]
        for data in (data for data in messages if data.startswith(b"M")):
            (lsn,) = struct.unpack_from(">Q", data, 2)
            content = data[len(b"gatekeeper\0") + 14 :]
            self.contents.append(json.loads(content))
            source = {"name": "pg", "db": "d", "sequence": f'[null,"{lsn}"]'}
            message = {"prefix": "gatekeeper", "content": b64encode(content).decode()}
            told = read({"op": "m", "source": source, "message": message})
            self.story.note(self.story.ledger.decide(told))
        return messages

    def findings(self, table):
        self.decoded()
        verdict = self.story.ledger.verdict(f"pg.d.{table}")
        return [(f.rule, f.column) for f in verdict.findings if f.breaking]

    def _hear(self, notice):
        if notice.message_primary.startswith("gatekeeper"):
            self.warnings.append(notice.message_primary)


@pytest.fixture(scope="module")
def source(stack):
    with stack.database("postgres") as db, db.connect() as connection:
        yield (source := Source(connection))
        assert not source.warnings


@pytest.fixture
def name(source):
    source.run("CREATE SCHEMA @", name=(name := unique("s")))
    return name


def carried(source, name, table):
    """What the stream tells of two rows' lives: the kinds of event, with each value in them."""
    source.decoded()
    if not source.run(f"SELECT 1 FROM pg_publication WHERE pubname = '{name}'").fetchall():
        return set()
    told = set()
    for id_ in (3, 14):
        values = {"id": id_, "code": 70 + id_, "note": f"note {id_}"}
        names = [c.name for c in source.run(f"SELECT * FROM {table}").description]
        source.run(f"INSERT INTO {table} VALUES {tuple(values[n] for n in names)}")
        try:
            source.run(f"DELETE FROM {table}")
        except psycopg.errors.ObjectNotInPrerequisiteState:
            source.run(f"TRUNCATE {table}")
        for data in source.decoded(name):
            texts = (str(value).encode() for value in values.values())
            sent = (t for t in texts if b"t" + struct.pack(">I", len(t)) + t in data)
            told |= {(data[:1], text) for text in sent if data[:1] in b"ID"}
    return told


@pytest.mark.parametrize(("setup", "change", "harm"), CHANGES, ids=[c[1] for c in CHANGES])
def test_a_table_is_held_if_and_only_if_its_stream_tells_less(source, name, setup, change, harm):
    source.run(*setup, name=name)
    source.decoded()
    source.story.command("accept", table=f"pg.d.{name}.t")
    before = carried(source, name, f"{name}.t")
    source.run(change, name=name)
    table = f"{name}_2.t" if f"{ALTER} SET SCHEMA" in change else f"{name}.t"
    assert bool(before - carried(source, name, table)) == bool(harm)
    found = [each for each in source.findings(table) if each[0] not in ("column-dropped", "level")]
    assert found == [harm] * bool(harm)
    assert "86753" not in json.dumps([each.get("unpublished") for each in source.contents])


@pytest.mark.parametrize("between", ["COMMIT", "INSERT INTO @.t VALUES (1, 1)"])
def test_a_table_that_is_published_again_is_held_if_it_may_have_missed_rows(source, name, between):
    source.run(PLAIN, FEED, f"DROP PUBLICATION @; {between}; {FEED}", name=name)
    assert source.findings(f"{name}.t") == [GONE]


def test_publishing_it_again_does_not_make_up_for_an_unlogged_table(source, name):
    source.run(PARTED, BY_SCHEMA, name=name)
    source.run(f"ALTER TABLE @.low SET UNLOGGED; DROP PUBLICATION @; {BY_SCHEMA}", name=name)
    assert GONE in source.findings(f"{name}.t")


@pytest.mark.parametrize("rows", [0, 1])
def test_an_attached_partition_is_noted_if_it_has_rows(source, name, rows):
    source.run(
        PARTED,
        "CREATE TABLE @.late (LIKE @.t)",
        f"INSERT INTO @.late SELECT 20, 0 LIMIT {rows}",
        f"{ALTER} ATTACH PARTITION @.late DEFAULT",
        name=name,
    )
    assert source.findings(f"{name}.t") == []
    verdict = source.story.ledger.verdict(f"pg.d.{name}.t")
    assert [finding.rule for finding in verdict.findings] == ["rows-added"] * rows


def test_a_new_column_that_no_publication_lists_is_not_expected_in_rows(source, name):
    source.run(PLAIN, f"{FEED} (id, code, note)", f"{ALTER} ADD extra int", name=name)
    assert source.findings(f"{name}.t") == []
    columns = source.story.ledger.verdict(f"pg.d.{name}.t").columns
    assert [column.name for column in columns if not column.logged] == ["extra"]


WRITE = "INSERT INTO @.t VALUES (1, 1)"


@pytest.mark.parametrize(
    ("table", "between", "written"),
    [
        (PLAIN, "SELECT FROM @.t", False),
        (PLAIN, "INSERT INTO @.other VALUES (1)", False),
        (PLAIN, "SET CONSTRAINTS ALL IMMEDIATE", False),
        (PLAIN, "SET LOCAL session_replication_role = replica", False),
        (PLAIN, f"SAVEPOINT s; {ALTER} DROP note; ROLLBACK TO s", False),
        (PARTED, "SELECT FROM @.t", False),
        (PLAIN, WRITE, True),
        (PLAIN, "UPDATE @.t SET note = 'a'", True),
        (PLAIN, "DELETE FROM @.t", True),
        (PLAIN, f"SAVEPOINT s; {WRITE}; RELEASE s", True),
        (PLAIN, f"SET LOCAL track_counts = off; {WRITE}", True),
        (PARTED, "INSERT INTO @.low VALUES (1, 1)", True),
        (PARTED, f"{WRITE}; DROP TABLE @.low", True),
    ],
)
def test_a_passing_state_is_judged_only_if_it_had_rows(source, name, table, between, written):
    source.run(table, "CREATE TABLE @.other (n int); INSERT INTO @.t VALUES (15, 1)", name=name)
    source.decoded()
    source.contents.clear()
    there, back = f"{ALTER} ALTER code TYPE text", f"{ALTER} ALTER code TYPE int USING code::int"
    source.run("BEGIN", there, between, back, "COMMIT", name=name)
    source.decoded()
    history = [entry for entry in source.story.history if entry.table == f"pg.d.{name}.t"]
    assert any(entry.paused for entry in history) == written
    *statements, last = source.contents
    assert last["commits"]
    assert not any("commits" in each for each in statements)
    assert len({each["transaction"] for each in source.contents}) == 1


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE gatekeeper.closing REPLICA IDENTITY FULL",
        "DO $$ BEGIN ALTER TABLE gatekeeper.closing OWNER TO current_user; END $$",
        "DO $$ BEGIN ALTER TABLE @.t ADD id int; EXCEPTION WHEN duplicate_column THEN END $$",
        "CREATE MATERIALIZED VIEW @.v AS SELECT 1; REFRESH MATERIALIZED VIEW @.v",
        "CREATE TEMP TABLE scratch () ON COMMIT DROP",
        "CREATE EXTENSION hstore SCHEMA @",
        "SET LOCAL ROLE pg_monitor",
        TRIGGER,
        f"DROP SCHEMA gatekeeper CASCADE; COMMIT; {TRIGGER}",
    ],
    ids=lambda script: script[:40],
)
def test_the_wait_for_the_commit_fails_no_statement(source, name, script):
    source.run(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {PLAIN}; {script}; COMMIT", name=name)
    assert source.findings(f"{name}.t") == []
    assert source.contents[-1]["commits"]
    assert source.run("SELECT * FROM gatekeeper.closing").fetchall() == []


def test_a_worker_behind_debezium_holds_those_that_are_hurt(stack):
    key = "CREATE TABLE {0} (id int, note text); {1}; ALTER TABLE {0} ADD PRIMARY KEY (id)"
    detour = "ALTER TABLE {0} ALTER m TYPE text; {1}; ALTER TABLE {0} ALTER m TYPE new USING m::new"
    tables = "weak, listed, unread, detoured, written"
    with ExitStack() as resources:
        db = resources.enter_context(stack.database("postgres"))
        db.execute("CREATE TYPE old AS ENUM ('a'); CREATE TYPE new AS ENUM ('a', 'b')")
        for table in tables.split(", "):
            db.execute(
                f"CREATE TABLE {table} (id int PRIMARY KEY, m old, note text)",
                f"INSERT INTO {table} VALUES (1, 'a', 'x')",
            )
        db.execute(
            "ALTER TABLE weak REPLICA IDENTITY FULL",
            f"CREATE PUBLICATION feed FOR TABLE {tables}",
            f"CREATE PUBLICATION other FOR TABLE {tables}",
        )
        own = {"publication.name": "feed", "publication.autocreate.mode": "disabled"}
        connector = resources.enter_context(stack.connector(db, properties=own))
        config = Config.model_validate(stack.settings(topics=connector.topics))
        resources.enter_context(running_worker(config))
        gate = resources.enter_context(Gate(config))
        db.execute(
            TRIGGER,
            "ALTER PUBLICATION other DROP TABLE unread",
            "ALTER PUBLICATION feed SET TABLE weak, listed (id, m), unread, detoured, written",
            "ALTER TABLE weak REPLICA IDENTITY DEFAULT",
            "INSERT INTO weak VALUES (2); INSERT INTO listed VALUES (2)",
            key.format("keyed", "SELECT"),
            key.format("keyed_late", "INSERT INTO keyed_late VALUES (1)"),
            detour.format("detoured", "SELECT"),
            detour.format("written", "INSERT INTO written VALUES (2, 'b')"),
            "CREATE TABLE done ()",
        )
        wait_until(lambda: gate.verdict(connector.table_id("done")), "the last statement")

        def harms(table):
            history = gate.store.history(connector.table_id(table))
            return {(f.rule, f.column) for entry in history for f in entry.findings if f.breaking}

        assert not harms("unread") | harms("keyed") | harms("detoured")
        assert harms("keyed_late") >= {("key-changed", None)}
        assert harms("written") >= {("type-narrowed", "m")}
        assert harms("weak") == {IDENTITY}

        sink = resources.enter_context(Sink(gate, [connector.topic(t) for t in ("weak", "listed")]))
        for table in ("weak", "listed"):
            wait_until(lambda t=table: sink.read()[t] == [1] and sink.held_at(t) == 1, "a hold")
        findings = gate.verdict(connector.table_id("listed")).findings
        assert [(f.rule, f.column) for f in findings] == [NO_NOTE]
        for table in ("weak", "listed"):
            operate(gate, connector.table_id(table))
            wait_until(lambda t=table: sink.read()[t] == [1, 2], "the row after the accept")
