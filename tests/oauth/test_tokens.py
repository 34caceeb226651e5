import threading

import pytest

from gatekeeper.model.errors import Unavailable
from gatekeeper.oauth import tokens
from gatekeeper.oauth.tokens import Token, Tokens
from tests.stack.servers import wait_until


class Source:
    """Its tokens last 100 seconds of a clock that the test sets, and are numbered by the call."""

    def __init__(self):
        self.now, self.calls, self.down = 0, 0, False
        self.answering = threading.Event()
        self.answering.set()
        self.tokens = Tokens(self, "a server", lambda: self.now)

    def __call__(self):
        self.calls += 1
        self.answering.wait()
        if self.down:
            raise Unavailable("it is down")
        return Token(str(self.calls), self.now + 100)

    def valid(self, at, refused=None):
        self.now = at
        return self.tokens.valid(refused).value


@pytest.fixture
def source():
    source = Source()
    assert source.valid(0) == "1"
    return source


def test_a_token_is_renewed_at_half_its_life_and_nobody_waits_for_that(source):
    assert (source.valid(49), source.calls) == ("1", 1)
    source.answering.clear()
    assert [source.valid(51), source.valid(52)] == ["1", "1"]
    source.answering.set()
    wait_until(lambda: source.valid(52) == "2", "the new token")
    assert source.calls == 2


def test_a_token_serves_until_it_expires_while_its_source_is_down(source, caplog):
    source.down = True
    assert source.valid(90) == "1"
    wait_until(lambda: "not renewed" in caplog.text, "the failure")
    assert (source.valid(91), source.calls) == ("1", 2)
    for at, refused in (91, "1"), (101, None):
        with pytest.raises(Unavailable, match="no token for a server: it is down"):
            source.valid(at, refused)
    assert source.tokens.latest().value == "1"
    source.down = False
    assert source.valid(104) == "4"
    assert caplog.text.count("a server is not renewed") == 1


def test_a_server_that_refuses_every_token_does_not_have_us_flood_their_source(source):
    assert [source.valid(1, "1"), source.valid(2, "2"), source.valid(4, "2")] == ["2", "2", "3"]


def test_the_latest_is_given_while_its_source_hangs(source, monkeypatch):
    monkeypatch.setattr(tokens, "RENEWAL_PATIENCE", 0)
    source.answering.clear()
    source.now = 500
    assert source.tokens.latest().value == "1"
    source.answering.set()
    wait_until(lambda: source.tokens.latest().value == "2", "the new token")
