"""Topics of Debezium's MongoDB connector."""

import json
from itertools import count

import pytest

from gatekeeper.model.errors import InputError
from tests.cdc.debezium.documents import TOPIC, event
from tests.export.topic.streams import tombstone

_CLOCK = count(1_700_000_000_000)


@pytest.fixture
def stream(stream):
    stream.topic = stream.table = TOPIC
    return stream


def sent(op, id_, n=None, **more):
    """The document is as the default `json.serialization.mode` has it, and the key is not."""
    document = None if n is None else {"_id": {"$numberLong": str(id_)}, "n": n}
    return 0, *event(op, id_, document, ts_ms=next(_CLOCK), **more), {}


def contents(export):
    return {id_: json.loads(document)["n"] for id_, document in export.rows("_id, document")}


def test_a_merge_has_each_document_as_it_is_now(stream):
    stream.send(*(sent("r", id_, 0) for id_ in range(1, 6)))
    export = stream.export(write="merge")
    export.run()
    assert export.warned("dropped collection") and not export.warned("DDL")
    gone, compacted = sent("d", 2), sent("d", 3)
    deleted_at_once = sent("u", 4, updated={"n": 1}), sent("d", 4)
    stream.send(sent("u", 1, 9), gone, tombstone(gone), *deleted_at_once, sent("c", 6, 6))
    stream.send(tombstone(compacted))
    export.run()
    assert contents(export) == {"1": 9, "5": 0, "6": 6}


def test_a_merge_fails_at_an_update_with_no_document_until_a_snapshot_has_sent_it(stream):
    stream.send(sent("c", 1, 0), sent("u", 1, updated={"n": 1}), sent("r", 2, 0), sent("u", 2, 2))
    stream.send(sent("c", 3, 3))
    export = stream.export(write="merge")
    for _ in range(2):
        with pytest.raises(InputError, match=r"at offset 1: .*capture\.mode"):
            export.run()
        assert contents(export) == {"1": 0, "2": 2, "3": 3}
        assert not export.manifest["complete"]
    stream.send(sent("r", 1, 1))
    export.run()
    assert contents(export) == {"1": 1, "2": 2, "3": 3}


def test_an_append_says_that_such_an_update_has_no_document(stream):
    stream.send(sent("c", 1, 0), sent("u", 1, updated={"n": 1}, before={"_id": 1}), sent("d", 1))
    export = stream.export()
    export.run()
    assert export.rows("__op, _id, document IS NULL, __unchanged", "__offset") == [
        ("c", "1", False, None),
        ("u", "1", True, '["document"]'),
        ("d", "1", True, '["document"]'),
    ]
    assert export.warned("at offset 1", "capture.mode")
