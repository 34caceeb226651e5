"""How a CSV spells times and formulas. Python's `csv` reads what was written."""

import csv
import json
from datetime import timedelta
from hashlib import sha256

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.databases.values import DAY_MICROSECONDS
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.progress import Warned
from gatekeeper.model.errors import InputError
from tests.export.sinks.destination import Destination, load_of, stage

CLOCKS = pa.record_batch(
    {
        "id": [1, 2],
        "span": [-timedelta(hours=838, seconds=1.5), timedelta(hours=9, minutes=30)],
        "clock": pa.array([DAY_MICROSECONDS, 1], pa.time64("us")),
        "spans": [[timedelta(hours=25), None], None],
        "clocks": pa.array([[DAY_MICROSECONDS], []], pa.list_(pa.time64("us"))),
    }
)
PRINTED = [
    ["1", "-838:00:01.500000", "24:00:00.000000", '["25:00:00",null]', '["24:00:00"]'],
    ["2", "09:30:00.000000", "00:00:00.000001", "", "[]"],
]


def directory(home, format_="csv", **more):
    return Destination(home, {"to": str(home / "out"), "format": format_, **more}, dict, dict)


def lines(home):
    """Each part's, with its header."""
    found = []
    for part in sorted((home / "out").glob("*.csv")):
        with part.open(newline="", encoding="utf-8") as file:
            found.append(list(csv.reader(file)))
    return found


def read_back(place):
    with place.reading() as sink:
        return pa.Table.from_batches(sink.read())


def warnings(shop, **export):
    events = []
    shop.export(shop.config(format="csv", **export), on_progress=events.append)
    return [event.message for event in events if isinstance(event, Warned)]


def test_durations_and_the_end_of_a_day_are_printed_as_times(tmp_path):
    place = directory(tmp_path)
    place.run(load_of("replace", CLOCKS.schema), CLOCKS)
    assert lines(tmp_path) == [[CLOCKS.schema.names, *PRINTED]]
    assert read_back(place) == pa.table(CLOCKS)


@settings(max_examples=20, deadline=None)
@given(st.lists(st.integers(-2_400_000, 11_000_000), max_size=20))
def test_years_before_1_and_after_9999_are_read_back(tmp_path_factory, days):
    days = [*days, -735_160, 3_672_880]
    moments = [*(day * DAY_MICROSECONDS + 1 for day in days), None]
    batch = pa.record_batch(
        {
            "id": range(len(moments)),
            "day": pa.array([*days, None], pa.date32()),
            "moment": pa.array(moments, pa.timestamp("us")),
            "instant": pa.array(moments, pa.timestamp("us", "UTC")),
        }
    )
    place = directory(tmp_path_factory.mktemp("years"))
    place.run(load_of("replace", batch.schema), batch)
    assert read_back(place) == pa.table(batch)


def test_avro_refuses_the_end_of_a_day_and_parquet_warns_of_it(tmp_path):
    load, told = load_of("replace", CLOCKS.schema), []
    with pytest.raises(InputError, match=r"types: \{clock: string\}"):
        directory(tmp_path / "avro", "avro").run(load, CLOCKS)
    place = directory(tmp_path, "parquet")
    with place.writing() as sink:
        sink.warn = told.append
        sink.commit(load, [stage(sink, load, CLOCKS)], place.manifest())
    assert "clock holds 24:00:00" in told[1] and read_back(place) == pa.table(CLOCKS)


def test_the_first_releases_microseconds_are_read_and_rewritten_as_times(tmp_path):
    batch, place, told = CLOCKS.drop_columns("clocks"), directory(tmp_path), []
    (part,) = place.run(load_of("append", batch.schema), batch).parts
    released = (
        b'"id","span","clock","spans"\n'
        b'"1","-3016801500000","<value out of range: 86400000000>","[""P1DT1H"",null]"\n'
        b'"2","34200000000","00:00:00.000001",\n'
    )
    (tmp_path / "out" / part.file).write_bytes(released)
    manifest = json.loads((path := tmp_path / "out" / "_manifest.json").read_text())
    manifest["parts"][0] |= {"size": len(released), "sha256": sha256(released).hexdigest()}
    del manifest["parts"][0]["spellings"]
    path.write_text(json.dumps(manifest))
    assert read_back(place) == pa.table(batch)

    load = load_of("append", Evolution(batch.schema, batch.schema))
    for _ in range(2):
        with place.writing() as sink:
            sink.warn = told.append
            manifest = sink.commit(load, [stage(sink, load, batch)], place.manifest())
    assert manifest.parts[0].file == part.file
    assert [rows[1:] for rows in lines(tmp_path)] == [[row[:4] for row in PRINTED]] * 3
    assert len(told) == 1 and "durations are now written as times" in told[0]


def test_under_spreadsheet_text_stays_text_and_numbers_stay_numbers(shop):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "'=1", "it's", "'plain", "a=b"]
    shop.sql('ALTER TABLE orders ADD "=head" NUMERIC; UPDATE orders SET total = -1.5, seen = -2')
    shop.sql("""UPDATE orders SET "=head" = -3""")
    for number, text in enumerate(texts, 1):
        quoted = text.replace("'", "''")
        shop.sql(f"UPDATE orders SET note = '{quoted}' WHERE id = {number}")
    assert warnings(shop, chunk=None, spreadsheet=True) == []
    ((header, *rows),) = lines(shop.home)
    assert header == ["id", "total", "note", "seen", "'=head"]
    assert [row[2] for row in rows] == [f"'{text}" for text in texts[:7]] + texts[7:]
    assert {(row[1], row[3], row[4]) for row in rows} == {("-1.50", "-2", "-3")}


def test_a_plain_csv_warns_once_of_formulas_and_does_not_show_them(shop):
    shop.sql("UPDATE orders SET total = -1")
    assert warnings(shop) == []
    shop.sql("UPDATE orders SET note = '=hunter2'")
    (warning,) = warnings(shop, parallel=2)
    assert "a value of note" in warning and "spreadsheet: true" in warning
    assert "hunter2" not in warning and lines(shop.home)[0][1][2] == "=hunter2"


def test_switching_spreadsheet_on_guards_the_earlier_parts_too(shop):
    shop.sql("UPDATE orders SET note = '=1'")
    warnings(shop, cursor="seen")
    shop.sql("INSERT INTO orders (id, note, seen) VALUES (11, '=1', 11)")
    (warning,) = warnings(shop, cursor="seen", spreadsheet=True)
    assert "rewritten to match" in warning
    assert [row[2] for rows in lines(shop.home) for row in rows[1:]] == ["'=1"] * 11


@settings(max_examples=30)
@given(st.lists(st.none() | st.text("'=-@\t\r\n\",a\ufeff", max_size=4), min_size=1), st.booleans())
def test_any_text_reads_back_as_it_was(tmp_path_factory, texts, spreadsheet):
    place = directory(tmp_path_factory.mktemp("csv"), spreadsheet=spreadsheet)
    batch = pa.record_batch({'=a\n"b': pa.array(texts, pa.string())})
    place.run(load_of("replace", batch.schema, key=()), batch)
    assert read_back(place) == pa.table(batch)


def test_a_row_of_several_megabytes_reads_back(tmp_path):
    batch, place = (
        pa.record_batch({"id": [1, 2], "body": ['"\n' * 1_500_000, ""]}),
        directory(tmp_path),
    )
    place.run(load_of("replace", batch.schema), batch)
    assert read_back(place) == pa.table(batch)
