"""One worker with a key, real Debezium and a webhook: no value is stored, no reporter accepts."""

from contextlib import ExitStack
from functools import partial

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from gatekeeper import Gate
from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import producer, require_broker
from gatekeeper.kafka.tail import Tail
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.errors import Refused
from tests.ddl.canaries import NUMBER, SCRIPTS, SETUPS, WORD
from tests.harness import publish
from tests.processes import Serving, gatekeeper, write_config
from tests.server.serving import TOKENS, Client, webhook
from tests.stack.reading import operate
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

MADE = f"""CREATE TABLE t (id int PRIMARY KEY COMMENT '{WORD}', note varchar(9) DEFAULT 'kept',
    total int, CHECK (total <> {NUMBER})) CONNECTION 'mysql://u:{WORD}@h/d/t'"""
CUT = f"ALTER TABLE t /* {WORD} */ DROP note, CONNECTION 'mysql://u:{WORD}@h/d/u', COMMENT '{WORD}'"


def read(config, topic):
    partitions = require_broker(config).topics[topic].partitions
    with Tail(config) as tail:
        return list(tail.read([TopicPartition(topic, n, OFFSET_BEGINNING) for n in partitions]))


def stored_in(config, topic):
    return b" ".join((m.key() or b"") + (m.value() or b"") for m in read(config, topic)).decode()


def test_no_value_is_stored_and_only_an_operator_ends_the_hold(stack, tmp_path):
    with ExitStack() as resources:
        db = resources.enter_context(stack.database("mysql"))
        db.execute(MADE)
        connector = resources.enter_context(stack.connector(db))
        db.execute(f"INSERT INTO t VALUES (1, '{WORD}', 2)", CUT)
        hook, table = resources.enter_context(webhook()), connector.table_id("t")
        shared = stack.settings(topics=connector.topics)
        config = Config.model_validate(shared)
        own = {
            "signing": {"key": "the-workers-0123456789abcdef"},
            "http": {"tokens": TOKENS},
            "webhook": {"url": hook.url, "group_wait": 0},
        }
        worker = resources.enter_context(Serving(tmp_path, shared | own))
        api = resources.enter_context(Client(base_url=worker.url, timeout=120))
        api.sign_in("pipeline")

        # Each routine is defined by one way in, and called by the other.
        api.apply(SETUPS["postgres"], source="pg", dialect="postgres")
        sent = {"source": "pg", "database": "sales", "dialect": "postgres"}
        calls = [script for script in SCRIPTS["postgres"] if "tenant" in script or "DO " in script]
        mysql = sent | {"source": "my", "dialect": "mysql", "ddl": SETUPS["mysql"]}
        last = sent | {"ddl": "CREATE TABLE last (id int)"}
        publish(config, Topics(config).ddl, mysql, *(sent | {"ddl": s} for s in calls), last)
        gate = resources.enter_context(Gate(config))
        wait_until(lambda: gate.verdict("pg.sales.public.last"), "the last script")
        wait_until(lambda: gate.verdict("my.sales.t"), "the routine's script")
        api.apply(f"CALL tenant('acme', '{WORD}')", source="my")
        wait_until(lambda: gate.verdict("pg.sales.public.acme"), "the table that a call made")
        assert api.verdict("my.sales.acme")

        wait_until(lambda: (found := gate.verdict(table)) and found.paused, "the pause")
        wait_until(lambda: any(table in text for text in hook.texts), "the webhook")
        shown = api.get("/").text + api.get(f"/api/v1/tables/{table}/history").text
        with pytest.raises(Refused, match="may only report a shape"):
            operate(gate, table)
        assert api.command("accept", table, revision=2, reason="why").status_code == 403
        write_config(
            tmp_path,
            shared | {"signing": {"token": TOKENS["on-call"]["token"]}},
        )
        accepted = gatekeeper(tmp_path, "accept", table, "--reason", "why", "--actor", "the boss")
        assert accepted.returncode == 0, accepted.stderr
        # The API signs each command with the revision that it has seen.
        wait_until(lambda: api.verdict(table)["action"] == "resume", "the API to see the accept")
        wait_until(lambda: not gate.verdict(table).paused, "the gate to see it")
        assert gate.store.history(table)[-1].actor == "on-call"

        # Whoever can read a signed command cannot use it again.
        api.sign_in("on-call")
        api.command("resume", table).raise_for_status()
        api.command("pause", table, reason="why").raise_for_status()
        observations = Topics(config).observations
        (resume,) = (m for m in read(config, observations) if b'"kind":"resume"' in m.value())
        sender = producer(config)
        sender.produce(observations, resume.value(), resume.key(), resume.partition())
        assert not sender.flush(60)
        replies = partial(stored_in, config, Topics(config).replies)
        wait_until(lambda: "is no longer at revision" in replies(), "the copy's refusal")

        stored = " ".join(stored_in(config, topic) for topic in Topics(config).internal)
        everything = stored + shown + str(hook.texts) + worker.log.read_text()
    assert "DEFAULT 'kept'" in stored
    assert "CONNECTION '<blanked>'" in stored
    assert "part/" not in stored  # Those are compressed, and could hide one.
    assert WORD not in everything
    assert NUMBER not in everything
