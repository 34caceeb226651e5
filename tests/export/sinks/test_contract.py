"""What `Sink` promises, of every kind of destination. Another engine reads what was written."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from hashlib import sha256

import pyarrow as pa
import pytest

from gatekeeper.databases.values import batch_of, parse_schema, schema_text
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.manifest import Checkpoint, Plan
from gatekeeper.model.errors import Held, InputError, Refused
from tests.export.sinks.destination import load_of, stage, tuples
from tests.export.sinks.files import destinations as files
from tests.export.sinks.iceberg import destinations as iceberg
from tests.export.sinks.samples import PLAIN, SAMPLES, sample
from tests.export.sinks.sql import destinations as sql

# Each takes pytest's `request` and a scratch folder, and yields a `Destination`.
DESTINATIONS = [
    pytest.param(files.parquet, id="parquet"),
    pytest.param(files.csv, id="csv"),
    pytest.param(files.avro_, id="avro"),
    pytest.param(files.s3, id="s3", marks=pytest.mark.stack),
    pytest.param(iceberg.on_sqlite, id="iceberg"),
    pytest.param(iceberg.on_rest, id="iceberg-rest", marks=pytest.mark.stack),
    pytest.param(sql.postgres, id="postgres", marks=pytest.mark.stack),
    pytest.param(sql.mysql, id="mysql", marks=pytest.mark.stack),
    pytest.param(sql.mariadb, id="mariadb", marks=pytest.mark.stack),
]

ID, NOTE = ("id", pa.int64()), ("note", pa.string())
ORDERS = pa.schema([ID, NOTE])
SAME = Evolution(ORDERS, ORDERS)
FIRST = [(1, "a"), (2, "b"), (3, None)]


@pytest.fixture(params=DESTINATIONS)
def place(request, tmp_path):
    with contextmanager(request.param)(request, tmp_path) as destination:
        yield destination


def holds(place, schema, rows):
    """The other engine, a new sink and its manifest agree on these rows."""
    assert place.rows(schema) == rows
    with place.reading() as sink:
        batches = list(sink.read())
        assert all(batch.schema == schema for batch in batches) and tuples(batches) == rows
        assert (parse_schema(sink.manifest.arrow_schema), sink.manifest.rows) == (schema, len(rows))


def checkpoint(parts=(), notes=()):
    plan = Plan(export="orders", definition="", cuts=())
    done = [part.chunk for part in parts]
    schema = schema_text(ORDERS)
    return Checkpoint(plan=plan, arrow_schema=schema, done=done, parts=parts, notes=notes)


def test_a_look_at_a_new_destination_creates_nothing(place):
    with place.reading() as sink:
        sink.require_writable()
        sink.require_fit(load_of("replace", ORDERS))
        assert (sink.manifest, list(sink.read()), sink.damage()) == (None, [], [])
    with place.reading() as sink:
        assert (sink.manifest, place.columns()) == (None, {})


def test_with_no_rows_the_columns_still_come_into_being(place):
    place.run(load_of("append", ORDERS))
    assert place.columns() == {"id": [], "note": []}
    holds(place, ORDERS, [])
    place.run(load_of("append", ORDERS), FIRST)
    holds(place, ORDERS, FIRST)


def test_replace_leaves_only_the_new_rows_and_append_adds_to_them(place):
    place.run(load_of("replace", ORDERS), FIRST[:2], FIRST[2:])
    holds(place, ORDERS, FIRST)
    place.run(load_of("replace", ORDERS), [(2, "x")])
    holds(place, ORDERS, [(2, "x")])
    manifest = place.run(load_of("append", SAME), [(4, "y")], offsets={0: 7})
    holds(place, ORDERS, [(2, "x"), (4, "y")])
    with place.reading() as sink:
        assert sink.manifest == manifest and manifest.offsets == {0: 7}
    place.run(load_of("replace", ORDERS))
    holds(place, ORDERS, [])


@pytest.mark.parametrize("key", [("id",), ()])
def test_append_keeps_every_version_of_a_row(place, key):
    place.run(load_of("append", ORDERS, key), [(1, "a"), (1, "a")])
    place.run(load_of("append", SAME, key), [(1, "b")])
    holds(place, ORDERS, [(1, "a"), (1, "a"), (1, "b")])


def test_a_merge_deletes_first_and_then_keeps_the_later_row_of_each_key(place):
    place.run(load_of("merge", ORDERS), [(1, "old"), *FIRST, (4, "old")], [(4, "d"), (5, "e")])
    holds(place, ORDERS, [*FIRST, (4, "d"), (5, "e")])
    chunks = [(1, "x"), (6, "x"), (1, None)], [(6, "y"), (2, "back")]
    place.run(load_of("merge", SAME), *chunks, deletes=pa.table({"id": [2, 4, 99]}))
    holds(place, ORDERS, [(1, None), (2, "back"), (3, None), (5, "e"), (6, "y")])
    place.run(load_of("merge", SAME), deletes=pa.table({"id": [1, 2, 3, 5, 6]}))
    holds(place, ORDERS, [])
    assert place.columns() == {"id": [], "note": []}


def test_random_merges_by_a_key_of_two_columns_give_what_a_dictionary_does(place):
    schema, key = pa.schema([ID, NOTE, ("n", pa.int32())]), ("note", "id")
    draw, expected = random.Random(15), {}

    def some_keys():
        # No collation may take these for one another.
        names = ["a", "A", "a ", "ä", "'"]
        return [(draw.randrange(4), draw.choice(names)) for _ in range(draw.randrange(1, 8))]

    for turn in range(4):
        gone = some_keys()
        chunks = [[(*k, draw.randrange(1000)) for k in some_keys()] for _ in range(2)]
        deletes = pa.table({"note": [k[1] for k in gone], "id": [k[0] for k in gone]})
        evolution = Evolution(schema, schema) if turn else schema
        place.run(load_of("merge", evolution, key), *chunks, deletes=deletes)
        expected = {k: row for k, row in expected.items() if k not in gone}
        expected |= {row[:2]: row for chunk in chunks for row in chunk}
        holds(place, schema, sorted(expected.values()))


def test_read_gives_only_the_rows_of_the_keys(place):
    place.run(load_of("merge", ORDERS), FIRST, [(4, "a"), (5, "b")])
    with place.reading() as sink:
        assert tuples(sink.read(pa.table({"id": [5, 3, 5, 99]}))) == [(3, None), (5, "b")]
        pairs = pa.table({"note": ["a", "b"], "id": [1, 4]})
        assert tuples(sink.read(pairs)) == [(1, "a")]
        assert tuples(sink.read(pairs.slice(0, 0))) == []


def _halves(batch):
    return pa.record_batch({"zone": [f"z{n // 2}" for n in batch["id"].to_pylist()]})


_SMALL = pa.schema([("id", pa.int32()), NOTE, ("total", pa.decimal128(6, 2)), ("tag", pa.string())])
_EARLIER = [(1, "a", Decimal("12.34"), "s"), (2, None, Decimal("-0.01"), "t")]
_ZONED = _SMALL.append(pa.field("zone", pa.string()))


def _with(**fields):
    return pa.schema(fields.get(field.name, field) for field in _SMALL)


EVOLUTIONS = {
    "added": (Evolution(_SMALL, _ZONED), [(*row, None) for row in _EARLIER]),
    "filled": (
        Evolution(_SMALL, _ZONED, fills={"zone": pa.scalar("it's")}),
        [(*row, "it's") for row in _EARLIER],
    ),
    "looked up": (
        Evolution(_SMALL, _ZONED, lookup=_halves, identity=("id",)),
        [(*_EARLIER[0], "z0"), (*_EARLIER[1], "z1")],
    ),
    "renamed": (
        Evolution(_SMALL, _with(note=("remark", pa.string())), {"note": "remark"}),
        _EARLIER,
    ),
    "swapped": (
        Evolution(
            _SMALL,
            _with(note=("tag", pa.string()), tag=NOTE),
            {"note": "tag", "tag": "note"},
        ),
        _EARLIER,
    ),
    "widened": (
        Evolution(_SMALL, _with(id=ID, total=("total", pa.decimal128(12, 4)))),
        _EARLIER,
    ),
    "retired": (Evolution(_SMALL, _SMALL, retired=frozenset({"tag"})), _EARLIER),
    "set aside": (
        Evolution(
            _SMALL,
            _with(tag=("tag__1", pa.string())).append(pa.field("tag", pa.int32())),
            {"tag": "tag__1"},
            retired=frozenset({"tag__1"}),
        ),
        [(*row, None) for row in _EARLIER],
    ),
}


@pytest.mark.parametrize("change", EVOLUTIONS)
def test_earlier_rows_evolve_and_keep_their_values(place, change):
    evolution, evolved = EVOLUTIONS[change]
    write = "merge" if change in ("looked up", "swapped", "widened") else "append"
    place.run(load_of(write, _SMALL), _EARLIER[:1], _EARLIER[1:])
    values = {
        pa.int32(): 3,
        pa.int64(): 2**40,
        pa.decimal128(6, 2): Decimal("5.67"),
        pa.decimal128(12, 4): Decimal("56.7891"),
    }
    new = tuple(
        None if field.name in evolution.retired else values.get(field.type, field.name)
        for field in evolution.after
    )
    place.run(load_of(write, evolution), [new])
    holds(place, evolution.after, [*evolved, new])


def test_an_evolution_needs_no_new_rows_and_a_merge_follows_a_renamed_key(place):
    after = pa.schema([("ref", pa.int64()), NOTE])
    place.run(load_of("merge", ORDERS), FIRST)
    place.run(load_of("merge", Evolution(ORDERS, after, {"id": "ref"}), ("ref",)))
    holds(place, after, FIRST)
    back = load_of("merge", Evolution(after, ORDERS, {"ref": "id"}))
    place.run(back, [(1, "x")], deletes=pa.table({"id": [2]}))
    holds(place, ORDERS, [(1, "x"), (3, None)])


def test_a_commit_that_fails_leaves_every_row_as_it_was(place):
    def lookup(batch):
        if 3 in batch["id"].to_pylist():
            raise InputError("no such value")
        return _halves(batch)

    manifest = place.run(load_of("merge", ORDERS), FIRST[:2], FIRST[2:])
    after = ORDERS.append(pa.field("zone", pa.string()))
    load = load_of("merge", Evolution(ORDERS, after, lookup=lookup, identity=("id",)))
    with pytest.raises(InputError, match="no such value"):
        place.run(load, [(1, "x", "z")], deletes=pa.table({"id": [2]}))
    with place.writing() as sink:
        assert sink.manifest == manifest and tuples(sink.read()) == FIRST
    found = place.columns()
    assert sorted(zip(found["note"], map(int, found["id"]), strict=True), key=lambda r: r[1]) == [
        (note, number) for number, note in FIRST
    ]


def test_every_type_of_a_source_reads_back_equal(place):
    batch = sample(name for name in SAMPLES if name not in place.lacks)
    place.run(load_of("replace", batch.schema), batch)
    with place.reading() as sink:
        found = pa.Table.from_batches(sink.read())
    assert found.schema == batch.schema
    for row, written in zip(
        sorted(found.to_pylist(), key=lambda row: row["id"]), batch.to_pylist(), strict=True
    ):
        assert {n: repr(v) for n, v in row.items()} == {n: repr(v) for n, v in written.items()}

    seen = place.columns()
    order = sorted(range(len(batch)), key=lambda at: int(seen["id"][at]))
    for field in batch.schema:
        values = [seen[field.name][at] for at in order]
        assert field.name == "id" or (values[0] is not None and values[-1] is None)
        if field.name in PLAIN:
            assert batch_of([pa.array(values)], pa.schema([field]))[0] == batch[field.name]


def test_a_value_that_would_be_altered_is_refused(place):
    for name in sorted(place.lacks):
        batch = sample([name])
        with pytest.raises((InputError, Held), match=name):
            place.run(load_of("replace", batch.schema), batch)
    assert not any(place.columns().values())


def test_staged_parts_stay_out_of_sight_and_a_later_run_commits_them(place):
    earlier, load = place.run(load_of("append", ORDERS), FIRST), load_of("append", SAME)
    with place.writing() as sink, ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda n: stage(sink, load, [(10 + n, "new")], n), range(3)))
        sink.save(saved := earlier.but(checkpoint=checkpoint(parts[:2])))
        assert [(part.chunk, part.rows) for part in parts] == [(0, 1), (1, 1), (2, 1)]
        assert sink.manifest == saved and tuples(sink.read()) == FIRST
    holds(place, ORDERS, FIRST)
    with place.writing() as sink:
        sink.sweep()
        assert sink.manifest == saved
        assert [sink.intact(part) for part in parts] == [True, True, False]
        manifest = sink.commit(load, parts[:2], place.manifest())
        sink.sweep()
        assert sink.manifest == manifest and all(map(sink.intact, manifest.parts))
    holds(place, ORDERS, [*FIRST, (10, "new"), (11, "new")])


def test_a_first_run_is_resumed_from_its_checkpoint(place):
    load = load_of("merge", ORDERS)
    with place.writing(write="merge") as sink:
        first = stage(sink, load, [(1, "old"), (2, "b")])
        sink.save(place.manifest().but(complete=False, checkpoint=checkpoint([first])))
        assert list(sink.read()) == []
    with place.writing(write="merge") as sink:
        assert sink.manifest.checkpoint.parts == (first,) and sink.intact(first)
        sink.commit(load, [first, stage(sink, load, [(1, "a"), (3, None)], 1)], place.manifest())
    holds(place, ORDERS, FIRST)


def test_notes_last_for_as_long_as_the_manifest_or_its_checkpoint_names_them(place):
    notes = [random.Random(1).randbytes(1_000_000), b"\0", b"spare"]
    names = [sha256(note).hexdigest()[:32] for note in notes]
    load = load_of("append", ORDERS)
    with place.writing() as sink:
        for name, note in [*zip(names, notes, strict=True), (names[0], notes[0])]:
            sink.keep(name, note)
        manifest = sink.commit(load, [stage(sink, load, FIRST)], place.manifest(notes=names[:1]))
        sink.keep(names[1], notes[1])
        sink.save(manifest.but(checkpoint=checkpoint(notes=names[1:2])))
        sink.sweep()
    with place.writing() as sink:
        assert list(map(sink.kept, names)) == [*notes[:2], None]
        sink.save(manifest.but(notes=()))
        sink.sweep()
        assert list(map(sink.kept, names)) == [None] * 3
    holds(place, ORDERS, FIRST)


def test_what_is_lost_is_told(place):
    place.run(load_of("append", ORDERS), FIRST[:2], FIRST[2:])
    with place.reading() as sink:
        assert sink.damage() == []
    place.lose()
    with place.reading() as sink:
        assert len(sink.damage()) == 1


def test_a_second_writer_is_refused_and_then_finds_the_firsts_manifest(place):
    place.run(load_of("append", ORDERS), FIRST)
    load = load_of("append", SAME)
    with place.reading() as second:
        with place.writing() as first:
            part = stage(first, load, [(4, "d")])
            with pytest.raises(Refused), second.writing(place.home / "state"):
                pass
            manifest = first.commit(load, [part], place.manifest())
        with second.writing(place.home / "elsewhere"):
            assert second.manifest == manifest
    holds(place, ORDERS, [*FIRST, (4, "d")])


def test_another_exports_rows_are_left_alone(place):
    place.run(load_of("append", ORDERS), FIRST)
    with pytest.raises((InputError, Held), match="orders"), place.writing(name="other") as sink:
        sink.require_fit(load_of("replace", ORDERS))
    holds(place, ORDERS, FIRST)
