import sys
import time

import pytest
from confluent_kafka import Consumer

from gatekeeper.config.loading import checked_config
from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients, oauth
from gatekeeper.model.errors import InputError, Unavailable
from tests.stack.issuer import SECRET, running_issuer
from tests.stack.servers import wait_until

OAUTH = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
LATER = time.time() + 86400


def handed_over(callback, **more):
    return oauth.with_tokens(OAUTH | {"oauth_cb": callback} | more)["oauth_cb"](None)


@pytest.mark.parametrize("expiry", [int(LATER), int(LATER) * 1000], ids=["seconds", "AWS's"])
def test_a_time_of_expiry_may_be_in_milliseconds(expiry):
    assert handed_over(lambda _: ("token", expiry)) == ("token", int(LATER), "", {})


def test_a_callback_gets_its_setting_and_adds_to_the_configured_extensions():
    more = {"sasl.oauthbearer.config": "eu-west-1", "sasl.oauthbearer.extensions": "a=1, b=2"}
    found = handed_over(lambda region: (region, LATER, "me", {"b": "3"}), **more)
    assert found == ("eu-west-1", LATER, "me", {"a": "1", "b": "3"})


def test_a_callback_is_found_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "our_tokens.py").write_text(f"def fetch(_):\n    return 'token', {LATER}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert handed_over("our_tokens:fetch")[0] == "token"


def test_clients_share_a_token_and_one_that_is_never_polled_asks_for_the_next():
    calls = []

    def callback(_):
        calls.append(None)
        return "token", LATER if len(calls) > 1 else time.time() + 3

    config = Config(kafka=OAUTH | {"oauth_cb": callback, "log_level": 0})
    producer = clients.producer(config, transactional_id="idle")
    wait_until(lambda: len(calls) > 1, "the second token")
    wait_until(lambda: handed_over(callback)[1] == LATER, "it to be handed over")
    assert (len(calls), len(producer)) == (2, 0)


def raises(_):
    raise PermissionError(SECRET)


@pytest.mark.parametrize(
    ("callback", "cause"),
    [
        (raises, "oauth_cb raised PermissionError"),
        (lambda _: SECRET, "must return"),
        (lambda _: (SECRET, LATER, "me", {"a": 1}), "must return"),
        (lambda _: (SECRET, 3600), "time of expiry has passed"),
    ],
)
def test_a_callback_that_gives_no_token_is_an_outage_told_without_its_words(callback, cause):
    with pytest.raises(Unavailable, match=cause) as raised:
        clients.admin(Config(kafka=OAUTH | {"oauth_cb": callback}))
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("kafka", "named"),
    [
        ({}, "sasl.mechanism"),
        ({"oauth_cb": SECRET}, "oauth_cb"),
        ({"oauth_cb": "no_such_module:fetch"}, "oauth_cb"),
        ({"oauth_cb": "time:timezone"}, "oauth_cb"),
    ],
)
def test_a_source_that_is_none_is_refused_by_name(kafka, named):
    with pytest.raises(InputError, match=f"^kafka.{named}: ") as raised:
        clients.admin(Config(kafka=OAUTH | kafka))
    assert SECRET not in str(raised.value)


def test_no_other_setting_is_a_function():
    with pytest.raises(InputError, match="kafka: error_cb must be text"):
        checked_config({"kafka": {"error_cb": print}}, "Gate.connect")


def test_what_an_endpoint_echoes_reaches_no_error_and_no_log(caplog):
    def is_told(consumer):
        consumer.poll(0)
        return all("gave no token (invalid_client)" in text for text in (str(errors), caplog.text))

    errors = []
    with running_issuer() as issuer:
        wrong = issuer.account("worker").oidc() | {"sasl.oauthbearer.client.secret": f"no-{SECRET}"}
        settings = OAUTH | wrong | {"group.id": "none", "error_cb": errors.append}
        with Consumer(oauth.with_tokens(settings)) as consumer:
            wait_until(lambda: is_told(consumer), "the refusal")
    assert SECRET not in caplog.text + str(errors)
