"""Today's worker on the topics, registry and topic export that the released one left."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import httpx
import pyarrow.dataset
import pytest
import yaml
from confluent_kafka import Consumer, TopicPartition

from gatekeeper import Gate, GatedConsumer
from gatekeeper.config.loading import load_config
from tests.cdc.records import ID, NOTE, json_row
from tests.harness import publish, publish_ddl, records
from tests.processes import Serving, write_config
from tests.released.opening import (
    CLOCK,
    PROSE,
    SAMPLES,
    assert_fits,
    assert_kept,
    by_table,
    copied,
    reported,
    restore,
    rules,
    run,
    stored,
)
from tests.stack.servers import wait_until

TOPICS = [file.stem for file in (SAMPLES / "topics").glob("*.jsonl")]


def values(topic):
    texts = (record["value"] for record in stored(f"gatekeeper.{topic}"))
    return [json.loads(text) for text in texts if text != "not JSON"]


def histories(entries):
    found = defaultdict(list)
    for entry in entries:
        found[entry["table"]].append(entry)
    return found


VERDICTS = by_table(values("verdicts"))
HISTORY = histories(values("history"))


@pytest.fixture
def settings(tmp_path, monkeypatch, embedded_kafka):
    monkeypatch.chdir(copied("topics", tmp_path))
    settings = yaml.safe_load((tmp_path / "gatekeeper.yaml").read_text())
    settings |= {"kafka": embedded_kafka, "state_dir": str(tmp_path / "state")}
    write_config(tmp_path, settings)
    return settings


@contextmanager
def upgraded(home, settings):
    restore(settings["kafka"], *TOPICS)
    offsets = json.loads((home / "scanner-offsets.json").read_text())
    with Consumer(settings["kafka"] | {"group.id": "gatekeeper.scanner"}) as scanner:
        scanner.commit(offsets=[TopicPartition(*each) for each in offsets], asynchronous=False)
    with Serving(home, settings) as worker, Gate() as gate:
        yield worker, gate


def assert_as_released(but, without=None):
    verdicts, history = (
        {t: v for t, v in old.items() if t != without} for old in (VERDICTS, HISTORY)
    )
    today = by_table(verdict for _, verdict in records(load_config(None), "gatekeeper.verdicts"))
    assert today.keys() == verdicts.keys()
    assert_kept(today, verdicts, but)
    assert_kept(
        histories(e for _, e in records(load_config(None), "gatekeeper.history")), history, but
    )


@pytest.mark.parametrize(
    ("topic", "schema"),
    {
        "ddl": "ddl",
        "observations": "observation",
        "verdicts": "verdict",
        "history": "history-entry",
        "replies": "reply",
        "heartbeats": "heartbeat",
        "dead-letters": "dead-letter",
    }.items(),
)
def test_the_published_schemas_take_the_released_records(topic, schema):
    assert_fits(schema, *values(topic))


def test_verdicts_history_and_heartbeats_are_read_with_no_worker(settings):
    restore(settings["kafka"], *TOPICS)
    status = run("status", "--json", status=1)
    assert_kept(by_table(json.loads(status.stdout)["tables"]), VERDICTS)
    assert "heard yet" not in status.stderr
    assert_kept(reported("history", "app.crm.stock")["history"], HISTORY["app.crm.stock"])


def test_the_released_observations_give_the_released_verdicts(settings, tmp_path):
    partition = "pg.sales.public.scans_1"  # The release took it for a table of its own.
    restore(settings["kafka"], "gatekeeper.observations")
    with Serving(tmp_path, settings, "--role", "decider"), Gate() as gate:
        wait_until(
            lambda: all(
                (now := gate.verdict(table))
                and now.revision >= verdict["revision"]
                and len(now.routes) >= len(verdict["routes"])
                for table, verdict in VERDICTS.items()
                if table != partition
            ),
            "every table's last verdict",
        )
        assert_as_released(but=PROSE + CLOCK, without=partition)
        assert partition in gate.verdict("pg.sales.public.scans").partitions
        # A reply waits for its own tables alone, so replies to different tables may pass.
        replied = dict(records(load_config(None), "gatekeeper.replies"))
        replies = [replied[reply["request"]] for reply in values("replies")]
        assert_kept(replies, values("replies"), but=["refusal"])
        assert [bool(reply["refusal"]) for reply in replies] == [False] * 4 + [True]


def test_an_upgrade_changes_no_verdict_and_the_story_goes_on(settings, tmp_path):
    with (
        upgraded(tmp_path, settings) as (worker, gate),
        httpx.Client(base_url=worker.url, timeout=60) as http,
    ):
        wait_until(lambda: all(gate.verdict(t).eras for t in VERDICTS), "every verdict's eras")
        assert_as_released(but=PROSE)
        assert len(records(load_config(None), "gatekeeper.dead-letters")) == 2
        # Side by side, as the embedded broker takes over a second to answer each command.
        with ThreadPoolExecutor(len(SEQUELS)) as pool:
            operator = Operator(gate, http)
            sequels = [pool.submit(sequel, operator) for sequel in SEQUELS]
        for sequel in sequels:
            sequel.result()

        publish(load_config(None), "shop.sales.orders", json_row([ID, NOTE], pos=62))
        run("export", "changes")
        exported = pyarrow.dataset.dataset("changes").to_table()
        assert sorted(exported["id"].to_pylist()) == [60, 61, 62]
        assert gate.verdict("shop.sales.orders").revision == 1


class Operator:
    def __init__(self, gate, http):
        self.gate, self.http = gate, http

    def post(self, path, **body):
        return self.http.post(path, json=body, timeout=60).raise_for_status().json()

    def ddl(self, ddl, source="app", database="crm", dialect="mysql", **more):
        sent = {"source": source, "database": database, "dialect": dialect, "ddl": ddl}
        return self.post("/api/v1/ddl", **sent, **more)["tables"]

    def accept(self, table, fingerprint=None):
        """By the fingerprint that an operator saw before the upgrade."""
        seen = fingerprint or VERDICTS[table]["fingerprint"]
        verdict = self.post(f"/api/v1/tables/{table}/accept", fingerprint=seen, reason="ready")
        assert verdict["revision"] == VERDICTS[table]["revision"] + 1
        return verdict


def a_contract_outlasts_an_accept(operator):
    invoices = operator.accept("app.crm.invoices")
    assert invoices["action"] == "resume"
    assert invoices["consumers"] == {"billing": "pause", "search": "resume"}


def a_breaking_change_is_accepted(table, operator):
    verdict = operator.accept(table)
    assert (verdict["action"], rules(verdict)) == ("resume", [])


def a_blocked_shape_is_admitted(table, operator):
    (blocked,) = VERDICTS[table]["blocked"]
    verdict = operator.accept(table, blocked["fingerprint"])
    assert (verdict["blocked"], verdict["admitted"][blocked["fingerprint"]]) == ([], ["*"])


def a_manual_pause_is_lifted(operator):
    stock = operator.post("/api/v1/tables/app.crm.stock/resume")
    assert (stock["revision"], stock["action"]) == (6, "resume")


def an_unknown_shape_is_shown(operator):
    (mystery,) = operator.ddl("CREATE TABLE mystery (id INT, note TEXT)")
    assert (mystery["revision"], mystery["action"]) == (2, "resume")


def a_script_is_not_applied_twice(operator):
    assert operator.ddl("ALTER TABLE stock ADD n INT", id="V1") == []


def the_ddl_topic_is_read_on(operator):
    table, ddl = "app.crm.customers", "ALTER TABLE customers ADD age INT"
    publish_ddl(load_config(None), ddl, source="app", database="crm")
    wait_until(lambda: operator.gate.verdict(table).revision == 4, "the DDL", 60)
    customers = operator.gate.verdict(table).model_dump(mode="json")
    assert_kept(customers["columns"][:-1], VERDICTS[table]["columns"])
    assert (customers["action"], rules(customers)) == ("resume", ["column-added"])


def types_and_partitions_are_remembered(operator):
    ddl = """
        ALTER TYPE stage ADD VALUE 'lost';
        ALTER TABLE parcels ADD fee price, ADD comes_from place;
        ALTER TABLE scans ADD n int;
    """
    changed = by_table(operator.ddl(ddl, "pg", "sales", "postgres"))
    types = {c["name"]: c["type"] for c in changed["pg.sales.public.parcels"]["columns"]}
    assert types["stage"] == "enum('new','sent','lost')"
    assert (types["fee"], types["comes_from"]) == ("decimal(10,2)", types["goes_to"])
    assert rules(changed["pg.sales.public.scans_1"]) == ["column-added"]


def a_constraints_name_is_remembered(operator):
    (items,) = operator.ddl("ALTER TABLE items DROP CONSTRAINT df_n", "erp", "sales", "sqlserver")
    assert rules(items) == ["default-changed"]


def a_table_renamed_away_is_gone_once_its_source_moves_on(operator):
    changed = by_table(operator.ddl("CREATE TABLE baskets (id INT)", "swap", "sales"))
    assert rules(changed["swap.sales.carts"]) == ["table-dropped"]


def the_registry_keeps_its_ids_and_takes_another_version(operator):
    before = [verdict["subject"] for verdict in VERDICTS.values() if verdict["subject"]]
    for subject in before:
        entry = operator.http.get(f"/subjects/{subject['name']}/versions/{subject['version']}")
        assert entry.json()["id"] == subject["id"]
    (staff,) = operator.ddl("ALTER TABLE staff ADD age INT")
    subject = staff["subject"]
    assert (subject["name"], subject["version"]) == ("gatekeeper.app.crm.staff.g2", 2)
    assert subject["id"] > max(each["id"] for each in before)
    level = operator.http.get(f"/config/{subject['name']}").json()
    assert level == {"compatibilityLevel": "FULL_TRANSITIVE"}


def an_outage_clears_by_itself(operator):
    assert operator.gate.verdict("app.crm.outage").paused
    operator.http.delete("/mode/gatekeeper.app.crm.outage").raise_for_status()
    outage = operator.gate.wait("app.crm.outage", 60)
    assert (outage.revision, outage.subject.version) == (2, 1)


def held_avro_rows_are_let_through(operator):
    with GatedConsumer(operator.gate, {"group.id": "reader"}) as consumer:
        consumer.assign([TopicPartition("shop.sales.payments", 0, 0)])
        assert consumer.row(consumer.poll(60)).values() == {"id": 70, "note": "x"}
        wait_until(lambda: consumer.poll(0.05) or consumer.holds(), "the hold", 60)
        assert [hold.offset for hold in consumer.holds()] == [1]
        operator.accept("shop.sales.payments")
        assert consumer.row(consumer.poll(60)).values() == {"id": 71}


SEQUELS = (
    a_contract_outlasts_an_accept,
    partial(a_breaking_change_is_accepted, "app.crm.people"),  # A renamed column.
    partial(a_breaking_change_is_accepted, "app.crm.legacy"),  # A dropped table.
    partial(a_breaking_change_is_accepted, "app.crm.audit"),  # One that only warned.
    partial(a_blocked_shape_is_admitted, "app.crm.notes"),
    partial(a_blocked_shape_is_admitted, "app.crm.churn"),  # Its era was trimmed away.
    a_manual_pause_is_lifted,
    an_unknown_shape_is_shown,
    a_script_is_not_applied_twice,
    the_ddl_topic_is_read_on,
    types_and_partitions_are_remembered,
    a_constraints_name_is_remembered,
    a_table_renamed_away_is_gone_once_its_source_moves_on,
    the_registry_keeps_its_ids_and_takes_another_version,
    an_outage_clears_by_itself,
    held_avro_rows_are_let_through,
)
