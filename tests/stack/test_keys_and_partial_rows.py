"""Real Debezium on PostgreSQL with no trigger, so that rows and their keys are all there is."""

from contextlib import ExitStack

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from tests.export.topic.exports import Export
from tests.harness import running_worker
from tests.stack.reading import Sink, operate
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

KEYED = "rekeyed", "steady", "keyless", "chosen"
ENCODINGS = "json", "bare-json", "avro"
_DEBEZIUM, _KAFKA = "io.debezium.transforms", "org.apache.kafka.connect.transforms"

CHANGES_ONLY = {
    "table.include.list": "public.looms,public.outbox",
    "transforms": "outbox,changes,flat",
    "transforms.outbox.type": f"{_DEBEZIUM}.outbox.EventRouter",
    "transforms.outbox.route.topic.replacement": "PREFIX.events.${routedByValue}",
    "transforms.outbox.table.expand.json.payload": "true",
    "transforms.outbox.table.fields.additional.placement": "type:header:eventType",
    "transforms.outbox.predicate": "outbox",
    "predicates": "outbox",
    "predicates.outbox.type": f"{_KAFKA}.predicates.TopicNameMatches",
    "predicates.outbox.pattern": ".*[.]outbox",
    "transforms.changes.type": f"{_DEBEZIUM}.ExtractChangedRecordState",
    "transforms.changes.header.unchanged.name": "unchanged",
    "transforms.flat.type": f"{_DEBEZIUM}.ExtractNewRecordState",
    "transforms.flat.drop.fields.header.name": "unchanged",
    "transforms.flat.add.fields": "op,db,schema,table",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
}


@pytest.fixture(scope="module")
def shop(stack):
    with ExitStack() as started:
        db = started.enter_context(stack.database("postgres"))
        db.execute(
            *(f"CREATE TABLE {t} (id int PRIMARY KEY, region int NOT NULL)" for t in KEYED),
            "ALTER TABLE keyless DROP CONSTRAINT keyless_pkey, REPLICA IDENTITY FULL",
            *(f"INSERT INTO {table} VALUES (1, 1)" for table in KEYED),
            "CREATE TABLE looms (id int PRIMARY KEY, width int, note text)",
            "ALTER TABLE looms REPLICA IDENTITY FULL",
            "INSERT INTO looms VALUES (1, 1, 'a'), (2, 1, 'a')",
            "CREATE TABLE outbox (id serial PRIMARY KEY, aggregatetype text DEFAULT 'order',"
            " aggregateid text DEFAULT '7', type text DEFAULT 'Placed', payload jsonb)",
            """INSERT INTO outbox (payload) VALUES ('{"total": 1, "sku": "a"}')""",
        )
        keys = {
            "table.include.list": ",".join(f"public.{table}" for table in KEYED),
            "message.key.columns": "public.chosen:region",
        }
        connectors = {
            encoding: started.enter_context(stack.connector(db, encoding, properties=keys))
            for encoding in ENCODINGS
        }
        prefix = f"{connectors['json'].prefix}x"
        routed = {name: text.replace("PREFIX", prefix) for name, text in CHANGES_ONLY.items()}
        connectors["changes"] = started.enter_context(
            stack.connector(db, prefix=prefix, properties=routed)
        )
        topics = [topic for connector in connectors.values() for topic in connector.topics]
        tables = {"*.looms": {"partial_rows": True}, "*.events.order": {"learning_rows": 1}}
        config = Config.model_validate(stack.settings(topics=topics, tables=tables))
        started.enter_context(running_worker(config))
        yield db, connectors, config


def test_a_new_key_holds_its_row_and_no_other_table(shop):
    db, connectors, config = shop
    db.execute(
        *(f"INSERT INTO {table} VALUES (2, 1)" for table in KEYED),
        "DELETE FROM steady WHERE id = 1",
    )
    with Gate(config) as gate, ExitStack() as opened:
        sinks = {
            connector: opened.enter_context(Sink(gate, list(map(connector.topic, KEYED))))
            for connector in map(connectors.get, ENCODINGS)
        }

        def all_have(rekeyed, others):
            expected = dict.fromkeys(KEYED, others) | {"rekeyed": rekeyed}
            expected["steady"] = [1, 2, 1, *others[2:]]
            return [sink.read() for sink in sinks.values()] == [expected] * len(sinks)

        wait_until(lambda: all_have([1, 2], [1, 2]), "the rows with the old key")
        db.execute(
            "ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (region, id)",
            *(f"INSERT INTO {table} VALUES (3, 1)" for table in KEYED),
        )
        for connector, sink in sinks.items():
            table = connector.table_id("rekeyed")
            verdict = wait_until(lambda t=table: (v := gate.verdict(t)).paused and v, "the scanner")
            assert [(f.rule, f.to) for f in verdict.findings] == [("key-changed", "(region, id)")]
            wait_until(lambda s=sink: s.read() and s.held_at("rekeyed") == 2, "the hold")
        wait_until(lambda: all_have([1, 2], [1, 2, 3]), "the other tables")

        for connector in sinks:
            operate(gate, connector.table_id("rekeyed"))
            assert {gate.verdict(connector.table_id(t)).revision for t in KEYED[1:]} == {1}
        wait_until(lambda: all_have([1, 2, 3], [1, 2, 3]), "the row with the new key")


def test_updates_of_what_changed_and_an_outbox_pause_only_for_a_real_change(shop, tmp_path):
    db, connectors, config = shop
    connector = connectors["changes"]
    db.execute(
        "UPDATE looms SET width = 2",
        "UPDATE looms SET note = 'b' WHERE id = 1",
        "INSERT INTO looms VALUES (3, 3, 'c')",
        "DELETE FROM looms WHERE id = 3",
        """INSERT INTO outbox (type, payload) VALUES ('Voided', '{"total": "none"}')""",
    )
    looms, events = connector.table_id("looms"), f"{connector.prefix}.events.order"
    with Gate(config, "copy") as gate, Sink(gate, [connector.topic("looms"), events]) as sink:
        rows = []

        def all_came(count=9):
            rows.extend(sink.row(m) for m in sink.consume(100, 0) if not m.error())
            return len(rows) == count

        wait_until(all_came, "every row")
        updates = [sorted(row.image) for row in rows if row.op == "u"]
        assert updates == [["id", "width"], ["id", "width"], ["id", "note"]]
        assert gate.verdict(looms).revision == 1 and not gate.verdict(events).findings
        assert [row.event_type for row in rows if row.table == events] == ["Placed", "Voided"]

        settings = {"topic": connector.topic("looms"), "table": looms, "write": "merge"}
        export = Export(gate, settings | {"to": str(tmp_path / "looms")})
        export.run()
        assert export.rows("id, width, note") == list(db.execute("TABLE looms ORDER BY id"))

        db.execute("ALTER TABLE looms DROP note", "INSERT INTO looms VALUES (4, 4)")
        wait_until(lambda: gate.verdict(looms).paused, "the real drop")
        wait_until(lambda: all_came() and sink.held_at("looms") == 7, "the hold")

        db.execute(
            """INSERT INTO outbox (payload) VALUES ('{"total": 2.5}'), ('{"total": "2.5"}')"""
        )
        wait_until(lambda: all_came(10) and sink.held_at("order") == 3, "the text among numbers")
        verdict = wait_until(lambda: (v := gate.verdict(events)).paused and v, "its verdict")
        assert [(f.rule, f.column) for f in verdict.findings] == [("type-changed", "payload.total")]
