import asyncio
import logging
import ssl
import time

import pytest
import trustme
from aiokafka.protocol.admin import SaslAuthenticateRequest
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.model.errors import InputError
from gatekeeper.worker.decider.credentials import faust_credentials
from tests.stack import issuer
from tests.stack.servers import wait_until
from tests.worker.certificates import certificate_pem, key_pem

SECRET = "s3cret-value"
AUTHORITY = trustme.CA()
LEAF = AUTHORITY.issue_cert("worker.test")
TLS = {"security.protocol": "ssl"}
LOGIN = {"security.protocol": "SASL_PLAINTEXT", "sasl.username": "me", "sasl.password": SECRET}
OAUTH = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
OIDC = OAUTH | issuer.Account("http://127.0.0.1", "worker", 0).oidc()
JWT_BEARER = {"sasl.oauthbearer.grant.type": "urn:ietf:params:oauth:grant-type:jwt-bearer"}
LOCKED_KEY = TLS | {
    "ssl.certificate.pem": certificate_pem(LEAF),
    "ssl.key.pem": key_pem(LEAF, SECRET),
}


def reaching_aiokafka(kafka):
    return credentials_to_aiokafka_auth(faust_credentials(kafka))


def test_without_a_protocol_the_other_settings_are_idle_as_in_librdkafka():
    assert reaching_aiokafka({"sasl.username": "me"}) == {"security_protocol": "PLAINTEXT"}


@pytest.mark.parametrize("name", ["sasl.mechanism", "sasl.mechanisms"])
def test_a_login_arrives_as_text_under_either_name_of_the_mechanism(name):
    assert reaching_aiokafka(LOGIN | {name: "SCRAM-SHA-512", "sasl.password": 1234}) == {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_plain_username": "me",
        "sasl_plain_password": "1234",
        "ssl_context": None,
    }


@pytest.mark.parametrize(
    ("settings", "checks_name", "mode"),
    [
        ({}, True, ssl.CERT_REQUIRED),
        ({"enable.ssl.certificate.verification": True}, True, ssl.CERT_REQUIRED),
        ({"ssl.endpoint.identification.algorithm": "none"}, False, ssl.CERT_REQUIRED),
        ({"enable.ssl.certificate.verification": False}, False, ssl.CERT_NONE),
    ],
)
def test_the_broker_is_verified_unless_a_setting_says_otherwise(settings, checks_name, mode):
    context = reaching_aiokafka(TLS | settings)["ssl_context"]
    assert (context.check_hostname, context.verify_mode) == (checks_name, mode)


def test_a_private_authority_replaces_the_system_s(tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    given = {
        "ssl.ca.location": tmp_path / "ca.pem",
        "ssl.ca.pem": AUTHORITY.cert_pem.bytes().decode(),
    }
    for name, value in given.items():
        assert len(reaching_aiokafka(TLS | {name: value})["ssl_context"].get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("kafka", "named"),
    [
        ({"security.protocol": "TLS"}, "security.protocol"),
        (LOGIN, "sasl.mechanism"),
        (LOGIN | {"sasl.mechanism": "OAUTHBEARER"}, "sasl.mechanism"),
        (LOGIN | {"sasl.mechanism": "PLAIN", "sasl.username": ""}, "sasl.username"),
        (OIDC | {"sasl.oauthbearer.client.secret": ""}, "sasl.oauthbearer.client.secret"),
        (OIDC | {"sasl.oauthbearer.extensions": SECRET}, "sasl.oauthbearer.extensions"),
        (OIDC | JWT_BEARER, "sasl.oauthbearer.assertion.file"),
        (
            OIDC | JWT_BEARER | {"sasl.oauthbearer.assertion.private.key.pem": SECRET},
            "sasl.oauthbearer.assertion.private.key.pem",
        ),
        (OIDC | {"https.ca.pem": SECRET}, "https.ca.*"),
        (TLS | {"ssl.keystore.password": SECRET}, "ssl.keystore.password"),
        (TLS | {"ssl.ca.location": "missing.pem"}, "ssl.ca.*"),
        (TLS | {"ssl.ca.pem": SECRET}, "ssl.ca.*"),
        (TLS | {"ssl.cipher.suites": "NO-SUCH-CIPHER"}, "ssl.cipher.suites"),
        (TLS | {"ssl.key.location": SECRET}, "ssl.certificate.* and ssl.key.*"),
        (LOCKED_KEY, "ssl.certificate.* and ssl.key.*"),
        (LOCKED_KEY | {"ssl.key.password": f"not {SECRET}"}, "ssl.certificate.* and ssl.key.*"),
    ],
)
def test_what_cannot_be_honoured_is_named_without_its_value(kafka, named):
    with pytest.raises(InputError) as raised:
        faust_credentials(kafka)
    assert str(raised.value).startswith(f"kafka.{named}: ")
    assert SECRET not in str(raised.value)


@pytest.fixture(scope="module")
def provider():
    with issuer.running_issuer() as running:
        yield running


def token_for(kafka):
    tokens = reaching_aiokafka(kafka)["sasl_oauth_token_provider"]
    return asyncio.run(tokens.token()), tokens.extensions()


@pytest.mark.parametrize("grant", [{}, JWT_BEARER], ids=["client_credentials", "jwt-bearer"])
def test_the_token_endpoint_is_asked_as_librdkafka_asks_it(provider, grant, tmp_path):
    account = provider.account("worker")
    (file := tmp_path / "assertion").write_text(f"{account.id}.{issuer.SECRET}")
    kafka = OAUTH | account.oidc() | grant | {"sasl.oauthbearer.scope": "api://a b", "log_level": 0}
    kafka |= {"sasl.oauthbearer.assertion.file": str(file)} if grant else {}

    token, extensions = token_for(kafka)
    with clients.consumer(Config(kafka=kafka), "none"):
        wait_until(lambda: len(account.tokens) > 1, "librdkafka's request")

    assert (token, account.requests[0]) == (account.tokens[0], account.requests[1])
    assert extensions == {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}


def test_a_refusal_is_one_that_aiokafka_retries_and_quotes_no_secret(provider):
    wrong = provider.account("worker").oidc() | {"sasl.oauthbearer.client.secret": SECRET}
    with pytest.raises(ConnectionError, match=r"answered 401 \(invalid_client\)$"):
        token_for(OAUTH | wrong)


def test_a_callback_wins_over_the_endpoint_as_in_librdkafka():
    assert token_for(OIDC | {"oauth_cb": lambda _: ("token", time.time() + 3600)})[0] == "token"


def test_aiokafka_s_debug_log_leaves_out_the_login(caplog):
    request = SaslAuthenticateRequest(SECRET.encode()).prepare({36: (0, 1)})
    with caplog.at_level("DEBUG", "aiokafka"):
        logging.getLogger("aiokafka.conn").debug("Request: %s", request)
    assert SECRET in str(request)
    assert SECRET not in caplog.text
