import asyncio
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import trustme
import yaml
from aiokafka import AIOKafkaClient
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from pyarrow import parquet

from gatekeeper.config.sections import Config
from gatekeeper.gate.consumer.consumer import GatedConsumer
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.events import Command, Observation
from gatekeeper.operations.validation import check_connections
from gatekeeper.worker.decider.credentials import faust_credentials
from tests.cdc.records import ID, NOTE, json_row
from tests.harness import publish, records, running_worker
from tests.processes import write_config
from tests.server.serving import TOKENS
from tests.stack.handle import unique
from tests.stack.issuer import Account, running_issuer
from tests.stack.provision import provision
from tests.stack.repetitions import repetitions
from tests.stack.secured import PASSWORD, prepare, secured_broker, with_tokens
from tests.stack.servers import wait_until
from tests.stack.token_trial import TokenTrial
from tests.worker.certificates import certificate_pem, key_pem

pytestmark = pytest.mark.stack

AUTHORITY = trustme.CA()
CA = {"ssl.ca.pem": AUTHORITY.cert_pem.bytes().decode()}
TABLE = "shop.sales.orders"
SIGNING = {
    "worker": {"signing": {"key": "the-workers-0123456789abcdef"}, "http": {"tokens": TOKENS}},
    "operator": {"signing": {"token": TOKENS["on-call"]["token"]}},
    "reader": {},
}


def variants(short, more):
    """The long run adds `more`."""
    return [*short, *more[: repetitions(short=0, long=len(more))]]


@pytest.fixture(scope="module")
def issuer():
    with running_issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def broker(tmp_path_factory, issuer):
    provision()
    with secured_broker(tmp_path_factory.mktemp("kafka"), AUTHORITY, issuer) as broker:
        yield broker


def tls(broker, user, folder):
    return {"bootstrap.servers": broker.addresses["TLS"], "security.protocol": "SSL", **CA}


def mtls_text(broker, user, folder):
    leaf = AUTHORITY.issue_cert(f"{user}.test", common_name=user)
    return tls(broker, user, folder) | {
        "bootstrap.servers": broker.addresses["MTLS"],
        "ssl.certificate.pem": certificate_pem(leaf),
        "ssl.key.pem": key_pem(leaf, PASSWORD),
        "ssl.key.password": PASSWORD,
    }


def mtls_files(broker, user, folder):
    settings = mtls_text(broker, user, folder)
    for part in ("ca", "certificate", "key"):
        file = folder / f"{user}-{part}.pem"
        file.write_text(settings.pop(f"ssl.{part}.pem"))
        settings[f"ssl.{part}.location"] = str(file)
    return settings


def scram_256(broker, user, folder):
    return {
        "bootstrap.servers": broker.addresses["LOGIN"],
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": user,
        "sasl.password": PASSWORD,
    }


def scram_512_over_tls(broker, user, folder):
    return scram_256(broker, user, folder) | {
        "bootstrap.servers": broker.addresses["TLSLOGIN"],
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        **CA,
    }


def plain_over_tls(broker, user, folder):
    return scram_512_over_tls(broker, user, folder) | {"sasl.mechanism": "PLAIN"}


def cli(folder, settings, *arguments):
    (folder / "gatekeeper.yaml").write_text(yaml.safe_dump(settings))
    command = [sys.executable, "-m", "gatekeeper", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.repeated
@pytest.mark.parametrize(
    "way", variants([mtls_files, scram_512_over_tls], [tls, mtls_text, plain_over_tls, scram_256])
)
def test_the_worker_the_gate_and_the_cli_work_with_the_documented_acls(broker, way, tmp_path):
    namespace, topic = unique("gk"), unique("shop")
    prepare(broker, namespace, topic)

    def settings(user):
        own = {"namespace": namespace, "topics": [topic], "worker": {"partitions": 1}}
        own |= SIGNING[user] if way is scram_512_over_tls else {}
        return own | {"kafka": way(broker, user, tmp_path), "state_dir": str(tmp_path)}

    def alter(ddl):
        record = {"source": "shop", "database": "sales", "dialect": "mysql", "ddl": ddl}
        publish(Config(kafka={"bootstrap.servers": broker.bootstrap}), topic, record)

    reader = Config(**settings("reader"))
    with running_worker(Config(**settings("worker"))), Gate(reader, "a_query") as gate:
        alter("CREATE TABLE orders (id BIGINT PRIMARY KEY, total DECIMAL(10,2))")
        alter("ALTER TABLE orders DROP total")
        wait_until(lambda: (found := gate.verdict(TABLE)) and found.paused, "the pause")
        if way is scram_512_over_tls:  # The broker takes the reader's accept, and the worker not.
            accept = Command(kind="accept", table=TABLE, actor="anyone")
            gate.store.send(Observation(source="shop", events=(accept,)))
            letters = partial(records, Config(**settings("operator")), f"{namespace}.dead-letters")
            wait_until(letters, "the refusal")
            assert gate.verdict(TABLE).paused

        accepted = cli(tmp_path, settings("operator"), "accept", TABLE, "--reason", "ok", "--json")
        assert accepted.returncode == 0, accepted.stderr
        assert json.loads(accepted.stdout)
        assert not gate.wait(TABLE, 60).paused

        shape = ColumnSet(columns=[Column(name="id", type="int64")])
        assert gate.admit("a_query", shape, 60).revision == 1
        wait_until(lambda: gate.store.silence() is not None, "a heartbeat")


@pytest.mark.repeated
@pytest.mark.timeout(900)
@pytest.mark.parametrize("way", variants([Account.oidc], [Account.callback]))
def test_every_client_outlasts_its_tokens_and_an_outage_of_their_source(
    broker, issuer, way, tmp_path, monkeypatch, caplog, capfd
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    caplog.set_level("DEBUG", "gatekeeper")
    expiries = repetitions(short=0, long=3)  # Besides the one that the outage spans.
    with TokenTrial(broker, issuer, way, tmp_path) as trial:
        trial.start()
        for _ in range(expiries):
            trial.outlive_tokens()
            trial.send(NOTE)
            trial.await_rows()

        trial.set_down(True)
        trial.outlive_tokens()
        trial.send(NOTE)
        trial.send()
        trial.set_down(False)
        trial.await_pause()
        trial.accept()
        trial.await_rows()

        if expiries:
            trial.export()
            trial.set_down(True)
            trial.outlive_tokens()
            trial.stop()
    trial.assert_no_secret_in(caplog.text + "".join(capfd.readouterr()))


def test_both_libraries_log_in_with_one_token_of_a_callback(broker, issuer):
    account = issuer.account("operator")
    kafka = with_tokens(broker, account.callback())

    async def brokers_of_aiokafka():
        login = credentials_to_aiokafka_auth(faust_credentials(kafka))
        client = AIOKafkaClient(bootstrap_servers=kafka["bootstrap.servers"], **login)
        await client.bootstrap()
        await client.close()
        return client.cluster.brokers()

    assert len(clients.require_broker(Config(kafka=kafka)).brokers) == 1
    assert len(asyncio.run(brokers_of_aiokafka())) == 1
    assert len(account.tokens) == 1


def test_a_wrong_client_secret_gives_a_short_message_without_it(broker, issuer, tmp_path):
    wrong = issuer.account("operator").oidc() | {"sasl.oauthbearer.client.secret": "wrong-s3cret"}
    done = cli(tmp_path, {"kafka": with_tokens(broker, wrong)}, "status")
    assert done.returncode == 3
    assert "sasl.oauthbearer.token.endpoint.url gave no token (invalid_client)" in done.stderr
    assert "s3cret" not in done.stdout + done.stderr


def test_a_hold_moves_with_its_partition_under_the_consumer_protocol(broker, tmp_path):
    namespace, topic = unique("gk"), unique("shop")
    kafka = {"bootstrap.servers": broker.bootstrap, "group.protocol": "consumer"}
    own = {"namespace": namespace, "topics": [topic], "worker": {"partitions": 1}}
    config = Config(kafka=kafka | {"session.timeout.ms": 45_000}, state_dir=tmp_path, **own)
    admin, producer = clients.admin(config), clients.producer(config)
    admin.create_topics([NewTopic(topic, 2)])[topic].result(30)
    for number in (0, 1):
        for pos, fields in enumerate([[ID, NOTE], [ID], [ID]], 1):
            producer.produce(topic, json_row(fields, f"t{number}", pos), partition=number)
    assert producer.flush(30) == 0
    delivered = []

    def holding(*members):
        for member in members:
            if batch := [m for m in member.consume(10, 0.05) if not m.error()]:
                delivered.extend((m.partition(), m.offset()) for m in batch)
                member.commit(asynchronous=False)
        return [[hold.offset for hold in member.holds()] for member in members]

    group = {"group.id": namespace}
    with running_worker(config), Gate(config) as gate, GatedConsumer(gate, group) as first:
        first.subscribe([topic])
        wait_until(lambda: holding(first) == [[1, 1]], "both holds")
        with GatedConsumer(gate, group) as second:
            second.subscribe([topic])
            wait_until(lambda: holding(first, second) == [[1], [1]], "a hold each")
        wait_until(lambda: holding(first) == [[1, 1]], "both holds again")
        assert sorted(delivered) == [(0, 0), (1, 0)]
        assert (
            admin.describe_consumer_groups([namespace])[namespace].result(30).type.name
            == "CONSUMER"
        )

        tables = "shop.sales.t0", "shop.sales.t1"
        wait_until(
            lambda: all((found := gate.verdict(t)) and found.paused for t in tables), "the pauses"
        )
        for table in tables:
            accept = Command(kind="accept", table=table, actor="test", reason="test")
            gate.store.request(Observation(source="shop", events=(accept,)), 120)
        wait_until(lambda: holding(first) == [[]] and len(delivered) >= 6, "the rest")
    assert sorted(delivered) == [(number, offset) for number in (0, 1) for offset in range(3)]


@pytest.mark.repeated
@pytest.mark.parametrize(("takes_over", "copies"), variants([(True, [2, 1])], [(False, [2, 2])]))
def test_a_relay_works_with_the_documented_acls(broker, takes_over, copies, tmp_path):
    namespace, source = unique("gk"), unique("shop")
    group = f"{namespace}-sink"
    prepare(broker, namespace, source, from_group=group if takes_over else None)
    fresh, moved, pattern = f"{source}.fresh", f"{source}.moved", rf"^{source}\..*"
    own = {"namespace": namespace, "topics": [pattern], "worker": {"partitions": 1}}
    own |= {"relays": {"lake": {"topics": [pattern]}}}
    anyone = Config(kafka={"bootstrap.servers": broker.bootstrap}, state_dir=tmp_path, **own)
    admin = clients.admin(anyone)
    for topic, width in ((fresh, 2), (moved, 1)):
        admin.create_topics([NewTopic(topic, width)])[topic].result(30)
        publish(anyone, topic, *(json_row([ID], topic[-5:], pos) for pos in (100, 200)))
    admin.create_topics([NewTopic(f"gated.{fresh}", 1)])[f"gated.{fresh}"].result(30)
    with clients.consumer(anyone, group) as sink:
        sink.commit(offsets=[TopicPartition(moved, 0, 1)], asynchronous=False)

    def settings(user):
        return own | {"kafka": scram_256(broker, user, tmp_path)}

    def copied():
        (lake,) = json.loads(cli(tmp_path, settings("operator"), "status", "--json").stdout)[
            "relays"
        ]
        return (lake["state"], lake["copied"]) == ("running", sum(copies))

    (home := tmp_path / "relay").mkdir()
    write_config(home, settings("relay"))
    command = [sys.executable, "-m", "gatekeeper", "relay", "lake"]
    command += ["--from-group", group] if takes_over else []
    with running_worker(anyone), subprocess.Popen(command, cwd=home) as relay:
        try:
            wait_until(lambda: relay.poll() is not None or copied(), "the copies")
            assert relay.poll() is None
        finally:
            relay.terminate()
    assert [len(records(anyone, f"gated.{topic}")) for topic in (fresh, moved)] == copies
    assert len(admin.list_topics(timeout=30).topics[f"gated.{fresh}"].partitions) == 2


def test_a_takeover_that_lacks_a_grant_names_the_topic(broker, tmp_path):
    namespace, source = unique("gk"), unique("shop")
    topic, group = f"{source}.orders", f"{namespace}-sink"
    prepare(broker, namespace, source, [f"gated.{source}.*"], group)
    own = {"namespace": namespace, "topics": [topic], "relays": {"lake": {"topics": [topic]}}}
    anyone = Config(kafka={"bootstrap.servers": broker.bootstrap}, state_dir=tmp_path, **own)
    admin = clients.admin(anyone)
    admin.create_topics([NewTopic(topic, 1)])[topic].result(30)
    publish(anyone, topic, json_row([ID], "orders", 100))
    with clients.consumer(anyone, group) as sink:
        sink.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)

    settings = own | {"kafka": scram_256(broker, "relay", tmp_path)}
    refused = cli(tmp_path, settings, "relay", "lake", "--from-group", group)

    assert refused.returncode == 3
    assert f"gated.{topic}: Broker: Topic authorization failed" in refused.stderr


@pytest.mark.repeated
@pytest.mark.parametrize("lacking", variants(["judged", "ddl"], ["source", None]))
def test_a_gate_that_lacks_a_grant_for_ddl_works_and_is_told_once(
    broker, lacking, tmp_path, caplog
):
    namespace, topic = unique("gk"), unique("shop")
    withheld = topic if lacking == "source" else f"{namespace}.{lacking}"
    prepare(broker, namespace, topic, [withheld])
    own = {"namespace": namespace, "topics": [topic], "worker": {"partitions": 1}}
    anyone = Config(kafka={"bootstrap.servers": broker.bootstrap}, state_dir=tmp_path, **own)
    reader = anyone.but(kafka=scram_256(broker, "reader", tmp_path))

    def alter(ddl):
        publish(anyone, topic, {"source": "shop", "database": "sales", "dialect": "mysql"} | ddl)

    def marks():
        return [mark["offset"] for mark in dict(records(anyone, f"{namespace}.judged")).values()]

    with running_worker(anyone):
        alter({"ddl": "CREATE TABLE orders (id BIGINT PRIMARY KEY, total DECIMAL(10,2))"})
        wait_until(lambda: sorted(marks()) == [0, 1], "the marks")
    alter({"ddl": "ALTER TABLE orders DROP total"})
    with Gate(reader) as gate:
        for _ in range(3):
            wait_until(lambda: not gate.store.look("shop", time.monotonic()), "a look")
        protected = lacking in ("ddl", None)
        wait_until(lambda: gate.check(TABLE).open is not protected, "the answer")
    told = [line.rpartition("; ")[2] for line in caplog.messages if "outrun" in line]
    assert told == [f"grant this consumer Read on the topic {withheld}"] * bool(lacking)


def test_topics_that_may_not_be_read_are_not_taken_for_a_first_start(broker, tmp_path):
    config = Config(kafka=scram_256(broker, "operator", tmp_path), namespace=unique("gk"))
    kafka, *_ = check_connections(config)
    assert kafka.status == 3 and "may not be read" in kafka.note


@pytest.mark.parametrize(("way", "command"), [(plain_over_tls, "serve"), (scram_256, "status")])
def test_a_wrong_password_gives_a_short_message_without_it(broker, way, command, tmp_path):
    login = way(broker, "worker", tmp_path) | {"sasl.password": "wrong-s3cret"}
    done = cli(tmp_path, {"kafka": login, "http": {"listen": "127.0.0.1:0"}}, command)
    assert done.returncode == 3
    assert "Authentication failed" in done.stderr
    assert "s3cret" not in done.stdout + done.stderr
    assert len(done.stderr.splitlines()) <= 2


def test_a_broker_of_an_unknown_authority_is_not_trusted(broker, tmp_path, monkeypatch):
    def is_distrusted():
        """A busy broker may not get to its handshake within one attempt."""
        with pytest.raises(Unavailable) as raised:
            clients.require_broker(Config(kafka=tls(broker, "worker", tmp_path) | stranger))
        return "certificate verify failed" in str(raised.value)

    monkeypatch.setattr(clients, "TIMEOUT", 1)
    stranger = {"ssl.ca.pem": trustme.CA().cert_pem.bytes().decode()}
    wait_until(is_distrusted, "the handshake to fail")


@pytest.mark.parametrize(
    ("dialect", "account"), [("mysql", "USER"), ("mariadb", "USER"), ("postgres", "ROLE")]
)
def test_an_export_needs_only_select_on_its_table(stack, dialect, account, tmp_path):
    user = unique("exporter")
    grantee = f"{user} LOGIN" if dialect == "postgres" else f"{user}@'127.0.0.1'"
    with stack.database(dialect) as db:
        db.execute(
            "CREATE TABLE orders (id BIGINT PRIMARY KEY)",
            "INSERT INTO orders VALUES (1), (2), (3)",
            f"CREATE {account} {grantee}",
            f"GRANT SELECT ON orders TO {grantee.removesuffix(' LOGIN')}",
        )
        export = {
            "url": db.url.replace(f"{db.user}@", f"{user}@"),
            "table": f"shop.{db.name}{'.public' * (dialect == 'postgres')}.orders",
            "chunk": {"column": "id", "size": 2},
            "to": "out",
        }
        done = cli(tmp_path, {"exports": {"orders": export}}, "export", "orders")
    assert done.returncode == 0, done.stderr
    assert sum(parquet.read_metadata(part).num_rows for part in tmp_path.rglob("*.parquet")) == 3
