"""A new primary key, where only the records' keys show it."""

from itertools import count

import pytest

from tests.cdc.records import ID, NOTE, envelope, json_row
from tests.decision.scanning import Scanned
from tests.decision.story import ddl, probe

COLUMNS = "id bigint not null, note text"
_POSITIONS = count(100)


def key(names):
    return dict.fromkeys(names.split(), 1) or None


def send(story, names, **more):
    return story.scan(json_row([ID, NOTE], "t", next(_POSITIONS), **more), key(names))


@pytest.mark.parametrize(("old", "new"), [("id", "id note"), ("id", ""), ("", "id")])
def test_it_holds_the_rows_with_the_new_key_until_it_is_accepted(old, new):
    story = Scanned()
    before, after = send(story, old), send(story, new)
    assert story.rules == ["key-changed"]
    assert [bool(story.obstacle(row)) for row in (before, after)] == [False, True]
    story.command("accept")
    assert not any(map(story.obstacle, (before, after, send(story, new))))


def test_a_revert_ends_the_hold_and_leaves_the_rows_between_refused():
    story = Scanned()
    rows = [send(story, names) for names in ("id", "note", "id")]
    assert story.actions == ["resume", "pause", "resume"]
    assert [bool(story.obstacle(row)) for row in rows] == [False, True, False]


def test_a_truncate_does_not_hide_it():
    story = Scanned()
    send(story, "id"), send(story, "", op="t"), send(story, "note")
    assert story.rules == ["key-changed"]


def test_a_delete_that_shows_no_shape_shows_its_key():
    def bare(op):
        record = envelope([ID, NOTE], "t", next(_POSITIONS), op)
        return record | {"source": record["source"] | {"connector": "postgresql"}}

    story = Scanned()
    story.scan(bare("c"), key("id"))
    assert "the key (id) became (note)" in story.obstacle(story.read(bare("d"), key("note"))[0])


@pytest.mark.parametrize(
    "keys",
    [
        [None, None],
        [key("id note"), key("note id")],
        [key("id"), key("id __dbz__physicalTableIdentifier")],
        [key("id"), 7, "text", {"other": 1}, key("id")],
    ],
    ids=["no key", "another order", "a router's field", "a transform's"],
)
def test_what_is_no_new_key_pauses_nobody(keys):
    story = Scanned()
    rows = [story.scan(json_row([ID, NOTE], "t", next(_POSITIONS)), each) for each in keys]
    assert not any(map(story.obstacle, rows))
    assert story.actions == ["resume"]


def test_the_first_key_after_an_upgrade_keeps_the_stored_fingerprint():
    story = Scanned()
    row = story.read(json_row([ID, NOTE], "t", 50), key("id")).content
    stored = story.tell(row.sighting().but(record_key=None)).verdict
    assert not story.admission(row).obstacle
    send(story, "id")
    assert (story.verdict.revision, story.verdict.current) == (1, stored.current)
    send(story, "note")
    assert story.rules == ["key-changed"]


@pytest.mark.parametrize("told", [ddl, probe])
def test_a_records_key_is_not_compared_with_a_declared_one(told):
    story = Scanned().tell(told(10, f"{COLUMNS}, primary key (id)"))
    assert not story.obstacle(send(story, "note"))
    assert story.actions == ["resume"]


def test_a_statement_tells_of_it_once():
    story = Scanned().tell(ddl(10, f"{COLUMNS}, primary key (id)"))
    send(story, "id")
    position = next(_POSITIONS)
    row = send(story, "id note")
    story.tell(ddl(position, f"{COLUMNS}, primary key (id, note(4))"))
    assert story.actions == ["resume", "pause"]
    assert story.obstacle(row)
