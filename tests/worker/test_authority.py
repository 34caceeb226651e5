"""What each writer of observations can do to a held table, once the worker has a key."""

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.kafka.signatures import signed
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.events import (
    Command,
    Dropped,
    Gap,
    Observation,
    RowsRemoved,
    Script,
    Unfollowed,
)
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.worker.decider.authority import Authority
from gatekeeper.worker.decider.batch import Batch
from gatekeeper.worker.decider.journal import Input
from gatekeeper.worker.decider.registrar import Registrar
from gatekeeper.worker.decider.room import Room
from gatekeeper.worker.decider.routing import home
from tests.decision.story import TABLE, bare_row, binlog, ddl, probe, row
from tests.server.serving import TOKENS

KEY, FORMER, STRANGE = (f"{name}-0123456789abcdef" for name in ("key", "former", "strange"))
ELSEWHERE = {"token": "elsewhere-0123456789abcdef", "role": "producer", "sources": ["other"]}
OLD = "id bigint PRIMARY KEY, total decimal(10,2), note int"
CUT = OLD.removesuffix(", note int")
ACCEPT = Command(kind="accept", table=TABLE, actor="anyone", reason="why")
REVERT = Script(
    id="r",
    dialect="mysql",
    database="sales",
    ddl="ALTER TABLE t ADD note int",
    position=binlog(900),
)


class Decider:
    def __init__(self, *events, **signing):
        self.config = Config(
            signing={"key": KEY, "other_keys": [FORMER]} | signing,
            http={"tokens": TOKENS | {"elsewhere": ELSEWHERE}},
        )
        self.ledger, self.topics = Ledger(Rulebook()), Topics(self.config)
        self.send(*events, secret=KEY)

    def record(self, *events, secret=None):
        text = Observation(source="shop", events=events, request="r").model_dump_json()
        secret = Config(signing={"token": secret}).signing.token
        return signed(text, secret, self.topics.observations).encode()

    def send(self, *events, secret=None):
        return self.take(self.record(*events, secret=secret))

    def take(self, record):
        batch = Batch(self.ledger, Registrar(list, None, None), Room(self.topics), 0, 1)
        batch.decide(Input(0, record, 0), None, lambda each: each, Authority(self.config))
        self.said = " ".join(output.value for output in batch.outputs)
        return self.ledger.verdict(TABLE)


def held(**signing):
    return Decider(ddl(100, OLD), row(110, OLD), ddl(500, CUT), **signing)


def token(name):
    return (TOKENS | {"elsewhere": ELSEWHERE})[name]["token"]


@pytest.mark.parametrize("secret", [None, STRANGE, token("dashboard"), token("elsewhere")])
@pytest.mark.parametrize(
    "event",
    [
        ACCEPT,
        ACCEPT.but(kind="forget"),
        REVERT,
        ddl(900, OLD),
        ddl(900, OLD, adopt=True),
        row(900, OLD),
        row(900, OLD).but(reported=False, renames={"note": "total"}),
        bare_row(900, OLD),
        probe(10**13, OLD),
        Dropped(table=TABLE, position=binlog(900)),
        Gap(position=binlog(900), first=1),
    ],
    ids=lambda event: event.kind,
)
def test_nothing_that_a_reporter_sends_ends_a_hold(event, secret):
    decider = held()
    before = decider.ledger.verdict(TABLE)
    after = decider.send(event, secret=secret)
    assert (after.action, after.findings, after.revision) == (
        "pause",
        before.findings,
        before.revision,
    )


@pytest.mark.parametrize(
    ("event", "secret"),
    [
        (ACCEPT, KEY),
        (ACCEPT, FORMER),
        (ACCEPT, token("on-call")),
        (REVERT, token("pipeline")),
        (row(900, OLD), KEY),
    ],
)
def test_those_with_the_role_end_it(event, secret):
    assert held().send(event, secret=secret).action == "resume"


@pytest.mark.parametrize("signing", [{"key": None}, {"enforce": False}])
@pytest.mark.parametrize("event", [ACCEPT, REVERT, row(900, OLD)])
def test_by_default_anyone_does(signing, event):
    assert held(**signing).send(event).action == "resume"


def test_a_token_gives_its_own_name_and_a_producer_is_told_what_it_lacks():
    decider = held()
    decider.send(ACCEPT, secret=token("pipeline"))
    assert "pipeline has the role producer for this source, and this needs operator" in decider.said
    decider.send(ACCEPT, secret=token("on-call"))
    assert '"actor":"on-call"' in decider.said
    assert "anyone" not in decider.said


@pytest.mark.parametrize(("secret", "action"), [(token("on-call"), "resume"), (None, "pause")])
def test_a_forwarded_record_is_its_writers_and_not_the_forwarders(secret, action):
    decider, elsewhere = held(), 1 - home("shop", 2)
    batch = Batch(
        Ledger(Rulebook()), Registrar(list, None, None), Room(decider.topics), elsewhere, 2
    )
    record = Input(0, decider.record(ACCEPT, secret=secret), 0)
    batch.decide(record, None, lambda each: each, Authority(decider.config))
    (forward,) = batch.forwards
    assert decider.take(forward.value).action == action
    assert ('"actor":"on-call"' in decider.said) == bool(secret)


def test_a_signature_does_not_cover_another_record():
    decider = held()
    pause = decider.record(ACCEPT.but(kind="resume"), secret=KEY)
    assert decider.take(pause.replace(b'"resume"', b'"accept"')).action == "pause"
    assert "not signed" in decider.said


def test_a_report_still_holds_a_table_and_still_admits_a_harmless_shape():
    decider = Decider(row(100, OLD))
    assert decider.send(wider := row(200, f"{OLD}, more int")).admits(wider.shape.fingerprint, None)
    assert decider.send(row(300, CUT)).action == "pause"


def test_a_probe_of_the_present_is_admitted_although_earlier_rows_are_refused():
    decider = held()
    assert decider.send(ddl(900, OLD), secret=KEY).blocked
    seen = probe(10**13, OLD)
    assert decider.send(seen).admits(seen.shape.fingerprint, None)


def test_a_report_does_not_move_a_revert_back_over_the_refused_rows():
    decider = held()
    before = decider.send(ddl(900, OLD), secret=KEY)
    assert decider.send(probe(1, OLD).but(position=binlog(501))).eras == before.eras


def test_a_report_does_not_give_the_schema_id_of_refused_rows_to_an_admitted_shape():
    decider = held()
    before = decider.send(row(510, CUT).but(schema_id="7"), secret=KEY)
    assert decider.send(row(120, OLD).but(schema_id="7")).schema_ids == before.schema_ids


def test_a_made_up_shape_is_nothing_to_fold_the_next_statement_on():
    decider = Decider(ddl(100, OLD), Unfollowed(table=TABLE, position=binlog(200), cause="lost"))
    decider.send(probe(10**13, CUT))
    assert decider.send(REVERT, secret=KEY).action == "pause"


@pytest.mark.parametrize("event", [ddl(500, CUT), RowsRemoved(table=TABLE, position=binlog(500))])
def test_ddl_of_a_scanner_that_lacks_the_key_pauses_its_table(event):
    (finding,) = Decider(ddl(100, OLD)).send(event).findings
    assert "DDL for it was not judged" in finding.message
