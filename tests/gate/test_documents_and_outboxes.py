"""The formats that mark their own documents: MongoDB's events, and outboxes that tell their types.

Each is taken through a relay's screen, which is a gated consumer's, and through `replay`.
"""

import json

import pytest
from confluent_kafka import Message
from typer.testing import CliRunner

from gatekeeper.cli.app import app
from tests.cdc.debezium import documents
from tests.cdc.debezium.documents import as_avro, as_json, event
from tests.cdc.debezium.outboxes import ROUTERS, Router
from tests.relay.pipeline import TOPIC, pipeline

LEARNING = {"*": {"learning_rows": 2}}


def relayed(home, records, tables=LEARNING):
    """How many of these (key, value, headers) go out, each as it came, and the findings' paths."""
    with pipeline(home, tables=tables) as relay:
        sent = [
            Message(
                TOPIC,
                0,
                at,
                _known(key, relay),
                _known(value, relay),
                [*headers.items()],
                timestamp=(1, 5),
            )
            for at, (key, value, headers) in enumerate(records)
        ]
        relay.waiting = sent.copy()
        out = relay.relayed()
        assert [(m.key(), m.value()) for m in out] == [(m.key(), m.value()) for m in sent][
            : len(out)
        ]
        verdicts = map(relay.gate.verdict, relay.gate.store.tables())
        return len(out), [(f.rule, f.column) for v in verdicts for f in v.findings]


def _known(data, relay):
    """With the id that its schema has in the relay's registry."""
    if not (data and data.startswith(b"\0")):
        return data
    number = int.from_bytes(data[1:5])
    registered = relay.registry.register(f"s{number}", list(documents.REGISTRY)[number - 1])
    return b"\0" + registered.id.to_bytes(4) + data[5:]


def replayed(home, records):
    """The exit status, and the last findings' paths."""
    lines = (
        {"topic": TOPIC, "key": key.decode(), "payload": value and value.decode()}
        | {"headers": {name: text.decode() for name, text in headers.items()}}
        for key, value, headers in records
    )
    (dump := home / "dump.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (config := home / "config.yaml").write_text(json.dumps({"tables": LEARNING}))
    result = CliRunner().invoke(app, ["replay", str(dump), "--config", str(config), "--json"])
    findings = json.loads(result.stdout.splitlines()[-1])["findings"]
    return result.exit_code, [(f["rule"], f["column"]) for f in findings]


def orders(router):
    """The last but one is the first that has another kind than its own type's."""
    events = [("Placed", 1), ("Placed", 2), *[("Voided", "none")] * 3, ("Placed", 2.5)]
    events += [("Placed", "none"), ("Voided", "none")]
    return [router.event(name, {"total": total}) for name, total in events]


def path_of(router):
    """With no schema, a whole envelope is the one column."""
    whole = router.placement == "envelope" and router.convert not in (as_json, as_avro)
    return "payload.payload.total" if whole else "payload.total"


@pytest.mark.parametrize("router", [r for r in ROUTERS if r.convert is not as_avro], ids=str)
def test_a_field_may_differ_between_types_of_event_and_not_within_one(tmp_path, router):
    assert replayed(tmp_path, orders(router)[:6]) == (0, [])
    assert replayed(tmp_path, orders(router)) == (1, [("type-changed", path_of(router))])


@pytest.mark.parametrize(
    "router",
    [
        Router("jsonb", "envelope", as_json),
        Router("text", "header", as_avro),
        Router("expanded", "envelope", as_avro),
    ],
    ids=str,
)
def test_a_consumer_stops_at_the_event_that_shows_it(tmp_path, router):
    assert relayed(tmp_path, orders(router)) == (6, [("type-changed", path_of(router))])


def test_events_that_tell_no_type_are_judged_only_if_the_payload_is_named(tmp_path):
    events = [ROUTERS[0].event(None, {"total": total}) for total in (1, 2, "none")]
    assert relayed(tmp_path / "unnamed", events) == (3, [])
    named = {"*": {"learning_rows": 2, "inside": ["payload"]}}
    assert relayed(tmp_path / "named", events, named) == (2, [("type-changed", "payload.total")])


def test_an_envelope_whose_type_is_null_does_not_let_the_next_ones_pass_unread(tmp_path):
    router = Router("jsonb", "envelope", as_json)
    key, value, headers = orders(router)[0]
    untold = key, value.replace(b'"Placed"', b"null"), headers
    assert relayed(tmp_path, [untold, untold, *orders(router)])[0] == 8


def collection(convert=as_json):
    """Its last events come after the learning, and show nothing new that matters."""
    strict = {
        "_id": {"$oid": "ab" * 12},
        "size": {"$numberLong": "1"},
        "at": {"$date": 0},
        "blob": {"$binary": "aGk=", "$type": "00"},
        "lines": [{"sku": "a", "n": 1}],
        "by_year": {"2026": True},
    }
    relaxed = {
        "at": {"$date": "1970-01-01T00:00:00Z"},
        "blob": {"$binary": {"base64": "aGk=", "subType": "00"}},
        "size": 2,
        "lines.1": {"sku": "b"},
        "lines.0.n": 2,
        "by_year.2027": False,
        "unseen.3": 1,
    }
    id_ = strict["_id"]
    events = [event(op, id_, strict, convert=convert) for op in "rc"]
    events += [
        event("u", id_, {"_id": id_, "note": "sparse"}, convert=convert),
        event("u", id_, updated=relaxed, convert=convert),
        event("d", id_, convert=convert),
        (events[0][0], None),
    ]
    return [(key, value, {}) for key, value in events]


@pytest.mark.parametrize(("convert", "member"), [(as_json, "after"), (as_avro, "updated")])
def test_a_collection_is_held_at_the_event_that_shows_a_new_kind(tmp_path, convert, member):
    changed = *event("u", 1, convert=convert, **{member: {"at": "today"}}), {}
    records, finding = [*collection(convert), changed], ("type-changed", "document.at")
    assert relayed(tmp_path, records) == (6, [finding])
    if convert is not as_avro:
        assert replayed(tmp_path, records[:6]) == (0, [])
        assert replayed(tmp_path, records) == (1, [finding])


@pytest.mark.parametrize(
    ("updated", "path"),
    [
        ({"size": "large"}, "size"),
        ({"lines.4.sku": 7}, "lines[].sku"),
        ({"lines.4": {"n": "two"}}, "lines[].n"),
        ({"by_year.2027": "yes"}, "by_year.*"),
        ({"size.width": 1}, "size"),
    ],
)
def test_an_update_with_no_document_is_judged_by_the_paths_that_it_set(tmp_path, updated, path):
    records = [*collection(), (*event("u", 1, updated=updated), {})]
    assert replayed(tmp_path, records) == (1, [("type-changed", f"document.{path}")])
