"""A broker with TLS, client certificates, SASL and OAuth, and the ACLs of docs/security.md."""

import os
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import trustme
from confluent_kafka import admin

from tests.stack.broker import Broker
from tests.stack.issuer import AUDIENCE, ISSUER, Issuer
from tests.stack.servers import wait_until
from tests.worker.certificates import certificate_pem, key_pem

PASSWORD = "right-s3cret"
USERS = ("worker", "operator", "reader", "relay")

_LISTENERS = {
    "TLS": "SSL",
    "MTLS": "SSL",
    "LOGIN": "SASL_PLAINTEXT",
    "TLSLOGIN": "SASL_SSL",
    "OAUTH": "SASL_SSL",
}
_OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearer"
_SCRAM = (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512)


def grants(namespace: str, source: str, from_group: str | None) -> list[tuple[str, str, str, str]]:
    """User, resource type, name and operations. A name that ends in `*` is a prefix."""
    granted = [
        ("worker", "TOPIC", f"{namespace}.*", "CREATE READ WRITE DESCRIBE_CONFIGS"),
        ("worker", "TOPIC", f"{source}*", "READ"),
        ("worker", "GROUP", f"{namespace}.*", "READ"),
        ("worker", "TRANSACTIONAL_ID", f"{namespace}.*", "WRITE"),
        ("operator", "TOPIC", f"{namespace}.*", "READ"),
        ("operator", "TOPIC", f"{namespace}.observations", "WRITE"),
        ("operator", "GROUP", f"{namespace}.reader", "DESCRIBE"),
        ("reader", "TOPIC", f"{namespace}.verdicts", "READ"),
        ("reader", "TOPIC", f"{namespace}.heartbeats", "READ"),
        ("reader", "TOPIC", f"{namespace}.judged", "READ"),
        ("reader", "TOPIC", f"{namespace}.ddl", "READ"),
        ("reader", "TOPIC", source, "READ"),
        ("reader", "TOPIC", f"{namespace}.observations", "WRITE"),
        ("reader", "GROUP", f"{namespace}.reader", "DESCRIBE"),
        ("relay", "TOPIC", f"{source}.*", "READ DESCRIBE_CONFIGS"),
        ("relay", "TOPIC", f"gated.{source}*", "CREATE WRITE ALTER DESCRIBE_CONFIGS"),
        ("relay", "TOPIC", f"{namespace}.relays", "WRITE"),
        ("relay", "GROUP", f"{namespace}.relay.lake", "READ"),
        ("relay", "TRANSACTIONAL_ID", f"{namespace}.relay.lake.*", "WRITE"),
    ]
    if from_group:
        granted += [
            ("relay", "GROUP", from_group, "READ"),
            ("relay", "TOPIC", f"gated.{source}.*", "READ"),
        ]
    return granted + [("relay", *grant) for user, *grant in granted if user == "reader"]


@contextmanager
def secured_broker(home: Path, authority: trustme.CA, issuer: Issuer) -> Iterator[Broker]:
    leaf = authority.issue_cert("127.0.0.1")
    (home / "broker.pem").write_text(key_pem(leaf) + certificate_pem(leaf))
    authority.cert_pem.write_to_path(home / "ca.pem")
    accounts = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
    plain = f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        # The broker itself, and clients of the two listeners that ask for no identity.
        "super.users": "User:ANONYMOUS",
        "auto.create.topics.enable": "false",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": home / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": home / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT",
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f'{_OAUTH}LoginModule required unsecuredLoginStringClaim_sub="unused";'
        ),
        "listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": (
            f"{_OAUTH}ValidatorCallbackHandler"
        ),
        # With any such limit, the broker ends a connection when its token expires.
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "sasl.oauthbearer.jwks.endpoint.url": f"{issuer.url}/keys",
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.clock.skew.seconds": 0,
        # Or clients with expired tokens keep the machine busy with handshakes.
        "connection.failed.authentication.delay.ms": 1000,
        "group.consumer.heartbeat.interval.ms": 300,
        "group.consumer.min.heartbeat.interval.ms": 300,
    }
    for listener in ("login", "tlslogin"):
        modules = {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}
        for mechanism, module in modules.items():
            properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.url}/keys"
    with ExitStack() as running:
        with patch.dict(os.environ, JDK_JAVA_OPTIONS=allowed):
            broker = running.enter_context(Broker(home, properties, _LISTENERS))
        client = admin.AdminClient({"bootstrap.servers": broker.bootstrap})
        for mechanism in _SCRAM:
            info = admin.ScramCredentialInfo(mechanism, 4096)
            logins = [admin.UserScramCredentialUpsertion(u, info, PASSWORD.encode()) for u in USERS]
            _finish(client.alter_user_scram_credentials(logins))
        yield broker


def with_tokens(broker: Broker, source: dict) -> dict:
    """The `kafka` section of a client that gets its tokens as `source` says."""
    return source | {
        "bootstrap.servers": broker.addresses["OAUTH"],
        "security.protocol": "SASL_SSL",
        "sasl.mechanisms": "OAUTHBEARER",
        "ssl.ca.location": str(broker.home / "ca.pem"),
    }


def prepare(
    broker: Broker,
    namespace: str,
    source: str,
    withheld: Container[str] = (),
    from_group: str | None = None,
) -> None:
    """Grants the ACLs, and makes the source's topic, as a connector would.

    Grants on the names in `withheld` are left out. The relay may take over `from_group`.
    """
    client = admin.AdminClient({"bootstrap.servers": broker.bootstrap})
    patterns = admin.ResourcePatternType
    bindings = [
        admin.AclBinding(
            kind,
            name.rstrip("*"),
            patterns.PREFIXED if name.endswith("*") else patterns.LITERAL,
            f"User:{user}",
            "*",
            operation,
            "ALLOW",
        )
        for user, kind, name, operations in grants(namespace, source, from_group)
        if name not in withheld
        for operation in operations.split()
    ]
    _finish(client.create_acls(bindings))
    # The broker learns of the topic after the ACLs, so once it lists the topic it has them too.
    _finish(client.create_topics([admin.NewTopic(source, 1)]))
    wait_until(lambda: source in client.list_topics(timeout=30).topics, "the ACLs")


def _finish(futures):
    for future in futures.values():
        future.result(60)
