"""A worker, a webhook, a relay and a gated consumer, all with tokens that last seconds."""

import signal
import time
from contextlib import ExitStack, suppress
from functools import partial

from confluent_kafka.admin import NewTopic
from pyarrow import parquet

from gatekeeper import Gate, GatedConsumer
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.model.errors import Unavailable
from tests.cdc.records import ID, NOTE, json_row
from tests.harness import publish, records
from tests.processes import Relaying, Serving, gatekeeper, write_config
from tests.server.serving import webhook
from tests.stack import signer
from tests.stack.handle import unique
from tests.stack.issuer import SECRET
from tests.stack.secured import prepare, with_tokens
from tests.stack.servers import wait_until

LIFETIME = 12
"""Seconds. librdkafka renews at 80%, up to a second late, and logs in again at 90%."""

TABLE = "shop.sales.orders"

SHARED = {
    "group.protocol": "consumer",
    "group.instance.id": "pod-0",
    "session.timeout.ms": 6000,
    "partition.assignment.strategy": "range",
    "delivery.timeout.ms": 900_000,
    "socket.timeout.ms": 60_000,
    "request.required.acks": 1,
    "max.in.flight.requests.per.connection": 100,
    "compression.codec": "none",
    "client.rack": "a",
    "reconnect.backoff.max.ms": 1000,
}
"""What a team may give all its clients. The trial runs under these too."""


class TokenTrial(ExitStack):
    def __init__(self, broker, issuer, way, home):
        """`way` is `Account.oidc` or `Account.callback`."""
        super().__init__()
        self._broker, self._issuer, self._way, self._home = broker, issuer, way, home
        namespace, self._source = unique("gk"), unique("shop")
        self._topic, self._group = f"{self._source}.orders", f"{namespace}-sink"
        prepare(broker, namespace, self._source, from_group=self._group)
        patterns = [rf"^{self._source}\."]  # The broker would match this against whole names.
        self._own = {"namespace": namespace, "topics": patterns, "worker": {"partitions": 1}}
        self._own |= {"relays": {"lake": {"topics": patterns}}}
        self._anyone = Config(kafka={"bootstrap.servers": broker.bootstrap}, **self._own)
        admin = clients.admin(self._anyone)
        for made in admin.create_topics([NewTopic(t, 1) for t in self._both_topics]).values():
            made.result(60)
        self._accounts = [issuer.account(user, LIFETIME) for user in ("worker", "relay", "relay")]
        self._sent, self._delivered = 0, {}
        self._processes, self._starting = {}, True
        """Each process, with how to start it again."""

    @property
    def _both_topics(self):
        return self._topic, f"gated.{self._topic}"

    def start(self):
        worker, relay, reader = map(self._settings, self._accounts)
        self._hook = self.enter_context(webhook())
        worker["webhook"] = {"url": self._hook.url, "group_wait": 0}
        self._launch(partial(Serving, self._home, worker))
        verdicts = f"{self._anyone.namespace}.verdicts"
        wait_until(
            lambda: self._running() and verdicts in clients.require_broker(self._anyone).topics,
            "the worker's topics",
        )
        self._launch(partial(Relaying, self._home, relay, "lake"))
        if "oauth_cb" in reader["kafka"]:
            reader["kafka"]["oauth_cb"] = signer.generate_auth_token

        def opened():
            with suppress(Unavailable):
                return Gate.connect(kafka=reader["kafka"], namespace=reader["namespace"])

        gate = self.enter_context(wait_until(opened, "the gate"))
        self._consumer = self.enter_context(GatedConsumer(gate, {"group.id": self._group}))
        self._consumer.subscribe([self._topic])
        self.send(NOTE)
        self.await_rows()
        self._starting = False

    def send(self, *fields):
        self._sent += 1
        publish(self._anyone, self._topic, json_row([ID, *fields], pos=100 * self._sent))

    def await_rows(self):
        """Every row so far, in order, from the gated consumer and from the relay.

        The relay's come once. The consumer repeats what it could not commit, if an outage outlasts
        its place in the group.
        """
        sent = [100 * number for number in range(1, self._sent + 1)]

        def copied():
            rows = records(self._anyone, self._both_topics[1])
            return [row["payload"]["source"]["pos"] for _, row in rows]

        self._wait(lambda: len(self._delivered) >= self._sent, "the rows")
        self._wait(lambda: len(copied()) >= self._sent, "the copies")
        found = list(self._delivered), copied()
        assert found == (list(range(self._sent)), sent), found

    def outlive_tokens(self):
        last = max(account.valid_until for account in self._accounts)
        self._wait(lambda: time.time() > last + 1, "every token so far to expire")

    def set_down(self, down):
        for account in self._accounts:
            account.down = down

    def await_pause(self):
        self._wait(lambda: any("Paused" in text for text in self._hook.texts), "the webhook")
        self._wait(self._consumer.holds, "the hold")

    def accept(self):
        self._command("operator", "accept", TABLE, "--reason", "ok")

    def export(self):
        self._own["exports"] = {"all": {"topic": self._topic, "table": TABLE, "to": "out"}}
        self._command("worker", "export", "all")
        parts = (self._home / "out").rglob("*.parquet")
        assert sum(parquet.read_metadata(part).num_rows for part in parts) == self._sent

    def stop(self):
        for each in self._processes:
            each.process.send_signal(signal.SIGTERM)
        statuses = [each.process.wait(120) for each in self._processes]
        assert statuses == [0, 0], statuses

    def assert_no_secret_in(self, text):
        text += "".join(each.log.read_text() for each in self._processes)
        secrets = [SECRET, *(token for account in self._accounts for token in account.tokens)]
        assert [secret for secret in secrets if secret in text] == []

    def _settings(self, account):
        return self._own | {"kafka": with_tokens(self._broker, self._way(account)) | SHARED}

    def _command(self, user, *arguments):
        write_config(self._home, self._settings(self._issuer.account(user)))
        done = gatekeeper(self._home, *arguments)
        assert done.returncode == 0, done.stderr

    def _launch(self, start):
        self._processes[self.push(start())] = start

    def _running(self):
        """On a slow machine a token can expire on its way, and a refused start ends with 3."""
        for each in list(self._processes):
            if self._starting and each.process.poll() == Unavailable.exit_status:
                self._launch(self._processes.pop(each))
        for each in self._processes:
            assert each.process.poll() is None, (each.process.poll(), each.log.read_text()[-3000:])
        return True

    def _wait(self, condition, what):
        def reached():
            batch = self._consumer.consume(100, 0.1)
            self._delivered |= dict.fromkeys(m.offset() for m in batch if not m.error())
            return self._running() and condition()

        wait_until(reached, f"{what}; see {self._home}")
