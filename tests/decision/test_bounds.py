"""What is stored stays small over a long life, by its bytes, and no answer changes for that."""

from types import SimpleNamespace

import pytest

from gatekeeper.decision import archiving, judging, trimming
from gatekeeper.decision.ledger import applied
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.admission import Claim, admit
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Script, Unfollowed
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import SUBMITTED, Position
from tests.decision.story import TABLE, Story, binlog, ddl, row

KEY = "id bigint PRIMARY KEY"


@pytest.fixture
def _short_memory(monkeypatch):
    monkeypatch.setattr(trimming, "MAX_ERAS", 6)
    monkeypatch.setattr(trimming, "_ROWS_KEPT", 1)
    monkeypatch.setattr(judging, "MAX_LINEAGE", 6)
    monkeypatch.setattr(archiving, "MAX_RETIRED", 3)
    monkeypatch.setattr(applied, "MAX_RECENT", 8)


def widened(n):
    return ddl(100 + n, f"{KEY}, name varchar({100 + n})")


def narrowed(n):
    return ddl(100 + n, f"{KEY}, name varchar({900 - n})")


def test_ten_times_the_changes_write_at_most_twelve_times_the_history():
    sizes = [len(entry.text) for entry in Story().tell(*map(widened, range(150))).history]
    assert sum(sizes) <= 12 * sum(sizes[:15])


def test_an_entry_grows_with_its_tables_columns_and_not_with_its_past():
    shapes = (", ".join([KEY, *(f"c{c} int" for c in range(10, n))]) for n in range(11, 50))
    history = Story().tell(*(ddl(100 + n, shape) for n, shape in enumerate(shapes))).history
    rest = [len(entry.but(columns=()).text) for entry in history]
    assert rest[-1] <= 1.05 * rest[8]


@pytest.mark.usefixtures("_short_memory")
@pytest.mark.parametrize("change", [widened, narrowed])
def test_a_verdict_stops_growing(change):
    sizes = [len(record.text) for record in Story().tell(*map(change, range(60))).records]
    assert sizes[-1] <= sizes[20] + 20


@pytest.mark.usefixtures("_short_memory")
def test_an_old_row_is_reported_and_then_has_the_answer_that_it_always_had():
    whole, cut = f"{KEY}, note text", KEY
    story = Story().tell(ddl(10, whole), row(11, whole), ddl(20, cut), row(21, cut), ddl(30, whole))
    for n in range(20):  # Each of these is refused too, and pushes the first ones out.
        story.tell(ddl(100 + 2 * n, f"{KEY}, c{n} int"), ddl(101 + 2 * n, f"{whole}, d int"))
    for n in range(20):
        grown = ", ".join([whole, "d int", *(f"e{e} int" for e in range(n + 1))])
        story.tell(ddl(200 + 2 * n, grown), row(201 + 2 * n, grown))
    revision, old = story.verdict.revision, [row(12, whole), row(22, cut)]
    assert not {each.shape.fingerprint for each in old} & story.verdict.admitted.keys()
    # A row that leaves columns out is refused by any retired era that is.
    assert any(not era.starts and not era.consumers for era in story.verdict.eras)

    story.restart().tell(*old)
    assert [story.verdict.admitted[each.shape.fingerprint] for each in old] == [("*",), ()]
    assert story.verdict.revision == revision
    first = ddl(0, f"{KEY}, c0 int")
    assert story.command("accept", first.shape.fingerprint, only="earlier").admits(first)


@pytest.mark.usefixtures("_short_memory")
def test_a_refused_shape_that_returns_admitted_still_has_its_refused_era():
    story = Story().tell(*map(narrowed, range(30))).command("accept")
    again = narrowed(1).but(position=narrowed(40).position)
    eras = story.tell(again).verdict.eras
    assert [era.consumers for era in eras if again.shape.fingerprint in era.fingerprints] == [
        (),
        ("*",),
    ]


def sent(n, *, named, ms=1000, text=None):
    at = Position(
        text=f"ddl/0@{n}", log=SUBMITTED, order=(n,), record=("ddl/0", n), record_ms=ms + n
    )
    text = text or (f"ALTER TABLE t MODIFY c varchar({n + 1})" if n else "CREATE TABLE t (c char)")
    id_ = f"V{n}" if named else f"{n} at {ms}"
    return Script(
        id=id_, dialect="mysql", database="sales", ddl=text, position=at, unnamed=not named
    )


@pytest.mark.usefixtures("_short_memory")
@pytest.mark.parametrize(("named", "bytes_each"), [(True, 40), (False, 0)])
def test_old_scripts_take_little_room_and_none_is_applied_twice(named, bytes_each):
    story, durable, sizes = Story(), {}, []
    scripts = [sent(n, named=named) for n in range(48)]
    for part in scripts[:24], scripts[24:]:
        durable |= story.tell(*part).store.drain()
        kept = {key: text for key, text in durable.items() if text and key.startswith("script")}
        sizes.append((sum(map(len, kept.values())), len(kept)))
    (few, records), (many, more_records) = sizes
    assert many - few <= 24 * bytes_each + 25 * (more_records - records) + 40

    story.store = StateRecords()
    for key, text in durable.items():
        story.store.load(key, text)
    assert len(story.restart().tell(*scripts).history) == 48
    assert [entry.position.order[0] for entry in story.history] == list(range(1, 49))
    # The topic was made anew: the offset is an old one, and the record is not.
    anew = sent(1, named=False, ms=9000, text="ALTER TABLE t ADD d int")
    assert len(story.tell(anew).history) == 49


@pytest.mark.usefixtures("_short_memory")
def test_an_old_id_stays_taken_and_an_old_failure_can_be_corrected():
    story = Story().sql("CREATE TABLE t (c int)", id="V1").sql("ALTER TABLE t ADD", id="V2")
    story.sql(*(f"CREATE TABLE u{n} (c int)" for n in range(20)))
    assert story.sql("ALTER TABLE t ADD d int", id="V2").verdict.action == "resume"
    with pytest.raises(InputError, match="is that of another script"):
        story.sql("ALTER TABLE t DROP c", id="V1")


def test_the_hold_for_a_lost_script_is_not_taken_for_history_nor_made_twice():
    story = Story().sql("CREATE TABLE t (c int)", "ALTER TABLE t ADD d int")
    lost = Unfollowed(table=TABLE, position=sent(0, named=False).position, cause="too large")
    story.tell(lost).sql("CREATE TABLE t (c int, d int)").tell(lost)
    assert story.actions == ["resume", "resume", "pause", "resume"]


def refuses(verdict, seen, at):
    known = SimpleNamespace(
        unjudged=lambda _: (), owners=lambda *_: [TABLE], verdict=lambda _: verdict
    )
    claim = Claim(TableName("shop", TABLE), seen.shape.fingerprint, at)
    return bool(admit(claim, None, known).obstacle)


@pytest.mark.usefixtures("_short_memory")
@pytest.mark.parametrize("rows_were_seen", [True, False])
def test_a_late_row_of_a_retired_era_lets_no_refused_one_through(rows_were_seen):
    """A shortened varchar leaves rows as they look."""
    long, short = f"{KEY}, name varchar(100)", f"{KEY}, name varchar(9)"
    story = Story().tell(ddl(10, long), *[row(11, long)] * rows_were_seen, ddl(20, short))
    story.tell(*map(widened, range(6)), row(15, long))
    assert refuses(story.verdict, row(25, short), binlog(25))
    assert not refuses(story.tell(row(200, long)).verdict, row(200, long), binlog(200))


@pytest.mark.usefixtures("_short_memory")
def test_a_refused_era_looks_like_rows_that_only_a_retired_one_had():
    long, short = f"{KEY}, name varchar(100)", f"{KEY}, name varchar(9)"
    story = Story().tell(ddl(10, long), row(11, long))
    story.tell(*(ddl(20 + n, f"{long}, more varchar({n + 1})") for n in range(6)))
    story.tell(ddl(40, short), ddl(50, f"{long}, more text"))
    unplaced = Position(text="rows/0@7", log="rows/0", order=(7,))
    assert refuses(story.verdict, row(0, short), unplaced)


@pytest.mark.usefixtures("_short_memory")
def test_a_late_row_ends_no_hold_that_has_outlasted_the_kept_eras():
    def without_note(n):
        return ", ".join([KEY, *(f"c{c} int" for c in range(n))])

    story = Story().tell(ddl(10, f"{without_note(20)}, note text"))
    story.tell(*(row(100 + 10 * n, without_note(20 - 2 * n)) for n in range(8)))
    late = row(145, without_note(11))
    assert story.tell(late).verdict.action == "pause"
    assert not any(era.consumers for era in story.verdict.eras if era.starts)
