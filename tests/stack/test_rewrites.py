"""The trigger tells which ALTERs changed stored values. The values themselves are the truth."""

import json
from base64 import b64decode
from contextlib import ExitStack
from importlib.resources import files

import pytest
from psycopg.rows import dict_row

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from tests.ddl.conversions import CASES, COLUMNS, ROW, SECRETS, TYPES
from tests.harness import records, running_worker
from tests.stack.reading import Sink, operate
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

TRIGGER = files("gatekeeper.cdc.debezium").joinpath("trigger.sql").read_text()
PLAIN, SCALED = "ALTER n TYPE bigint USING n::bigint", "ALTER n TYPE bigint USING n * 86753"
IN_SQL = "CREATE FUNCTION f_@() RETURNS void LANGUAGE sql AS 'ALTER TABLE @ {}'; SELECT f_@()"
SCRIPTS = [
    *((f"ALTER TABLE @ {case.actions}", case.rewritten) for case in CASES),
    (f"DO $$ BEGIN ALTER TABLE @ {PLAIN}; END $$", None),
    (f"DO $$ BEGIN ALTER TABLE IF EXISTS ONLY public.@ {SCALED}; END $$", "n"),
    (f"DO $$ BEGIN EXECUTE 'ALTER TABLE @ {SCALED}'; END $$", "n"),
    (f"BEGIN; ALTER TABLE @ {SCALED}; ROLLBACK; ALTER TABLE @ ADD x int", None),
    (f"ALTER TABLE @ {PLAIN}; CREATE TABLE o_@ (n int); ALTER TABLE o_@ {SCALED}", None),
    (f"ALTER TABLE @ {SCALED}; ALTER TABLE @ ALTER total TYPE numeric(12,4)", "n"),
    ("ALTER TABLE @ ALTER m TYPE text; ALTER TABLE @ ALTER m TYPE humour USING m::humour", None),
    (f"ALTER TABLE @ {SCALED}; ALTER TABLE @ ALTER n TYPE text", "n"),
    (f"ALTER TABLE @ ALTER n TYPE int8; ALTER TABLE @ {SCALED}", "n"),
    ("ALTER TABLE @ ALTER name TYPE text; ALTER TABLE @ ALTER name TYPE code USING 'a'", "name"),
    (IN_SQL.format(SCALED), "n"),
    (IN_SQL.format("ALTER name TYPE varchar(20)"), None),
]


def stored(connection, table):
    """As text, without the padding that a longer char or a finer scale adds."""
    row = connection.cursor(row_factory=dict_row).execute(f"SELECT * FROM {table}").fetchone()
    texts = {name: str(value).rstrip() for name, value in row.items()}
    return {n: text.rstrip("0").rstrip(".") if "." in text else text for n, text in texts.items()}


def rewritten(gate, table):
    """Once the harmless change that follows each script has been judged too."""

    def done():
        verdict = gate.verdict(table)
        return verdict and verdict.columns[-1].name == "done" and verdict

    return [f.column for f in wait_until(done, table).findings if f.rule == "values-rewritten"]


def test_a_table_is_held_if_and_only_if_its_values_changed(stack):
    with ExitStack() as resources:
        db = resources.enter_context(stack.database("postgres"))
        tables = {f"t{number}": script for number, script in enumerate(SCRIPTS)}
        db.execute(
            TYPES,
            *(f"CREATE TABLE {table} ({COLUMNS})" for table in tables),
            *(f"INSERT INTO {table} VALUES ({ROW})" for table in tables),
            "CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)",
            "CREATE TABLE part PARTITION OF parted DEFAULT",
            "CREATE TABLE prices (id int PRIMARY KEY, n int)",
            "INSERT INTO parted VALUES (1, 1); INSERT INTO prices VALUES (1, 1)",
        )
        only = {"table.include.list": "public.prices"}
        connector = resources.enter_context(stack.connector(db, properties=only))
        connection, notices = resources.enter_context(db.connect()), []
        connection.execute(TRIGGER)
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        for table, (script, column) in tables.items():
            before = stored(connection, table)
            connection.execute(script.replace("@", table))
            after = stored(connection, table)
            changed = [name for name in before if after.get(name, before[name]) != before[name]]
            assert changed == [column] * bool(column), script
            connection.execute(f"ALTER TABLE {table} ADD done int")
        connection.execute(f"ALTER TABLE parted {SCALED}; ALTER TABLE parted ADD done int")
        connection.execute("ALTER TABLE prices ALTER n TYPE int USING n * 100")
        connection.execute("INSERT INTO prices VALUES (2, 200)")
        connection.execute("CREATE TYPE kind AS ENUM ('a'); CREATE TABLE kinds (k kind)")
        connection.execute(
            "ALTER TYPE kind RENAME VALUE 'a' TO 'b'; ALTER TABLE kinds ADD done int"
        )
        assert not [notice for notice in notices if notice.startswith("gatekeeper")]

        config = Config.model_validate(stack.settings(topics=connector.topics))
        resources.enter_context(running_worker(config))
        gate, prices = resources.enter_context(Gate(config)), connector.table_id("prices")
        wait_until(lambda: (verdict := gate.verdict(prices)) and verdict.paused, "the last hold")
        told = {s: rewritten(gate, connector.table_id(t)) for t, (s, _) in tables.items()}
        assert told == {script: [column] * bool(column) for script, column in SCRIPTS}
        assert rewritten(gate, connector.table_id("parted")) == ["n"]
        assert rewritten(gate, connector.table_id("kinds")) == ["k"]

        # The rows on both sides look the same, and only the later one waits.
        sink = resources.enter_context(Sink(gate, [connector.topic("prices")]))
        wait_until(lambda: sink.read()["prices"] == [1] and sink.held_at("prices") == 1, "a hold")
        assert gate.verdict(prices).revision == 2
        operate(gate, prices)
        wait_until(lambda: sink.read()["prices"] == [1, 2], "the row after the accept")

        sent = [value["payload"] for _, value in records(config, f"{connector.prefix}.message")]
        contents = [json.loads(b64decode(each["message"]["content"])) for each in sent]
        assert contents
        assert not [secret for secret in SECRETS if secret in json.dumps(contents)]
