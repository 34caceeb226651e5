"""`watermark`, and what `validate --connect` says of one."""

from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.cli.export.commands import configure


@pytest.fixture
def shop(shop):
    configure(shop, cursor="seen")
    return shop


@pytest.fixture
def move(run):
    def move(value):
        return run(
            "watermark", "orders", "--set", value, "--reason", "r", "--actor", "al", "--json"
        )

    return move


@pytest.mark.parametrize("lookback", [0, 3])
def test_the_next_run_reads_strictly_past_a_moved_watermark(shop, run, move, lookback):
    configure(shop, cursor="seen", lookback=lookback)
    run("export", "orders")
    assert move("8")[1]["warnings"] == ["2 rows will be written twice"]
    assert run("export", "orders", "--json")[1]["rows"] == 2
    shop.add(11, 15)
    assert move("13")[1]["warnings"] == ["3 rows will be skipped"]
    run("export", "orders")
    assert shop.column() == [*range(1, 10), 9, 10, 10, 14, 15]
    report = run("watermark", "orders", "--json")[1]
    moves = [(each["was"], each["to"], each["actor"]) for each in report["moves"]]
    assert (report["watermark"], moves) == ("15", [("10", "8", "al"), ("10", "13", "al")])


@pytest.mark.parametrize(("start", "first"), [("3", 4), ("10", 11)])
def test_a_first_run_starts_from_a_value(shop, run, move, start, first):
    assert move(start)[1]["warnings"] == [f"{start} rows will be skipped"]
    assert not Path("out/_SUCCESS").exists()
    run("export", "orders")
    shop.add(11, 12)
    run("export", "orders")
    assert shop.column() == list(range(first, 13))
    assert f"from none to {start} by al" in run("watermark", "orders")[1]


@pytest.mark.parametrize("value", ["banana", "1 OR 1=1", "1.5", "", "9" * 30])
def test_a_value_of_another_type_is_refused(shop, move, value):
    assert (move(value)[0], Path("out").exists()) == (2, False)


def test_text_stays_text(shop, run, move):
    configure(shop, cursor="note")
    assert move("n8' OR '1'='1")[0] == 0
    run("export", "orders")
    assert shop.column() == [9]


def test_a_move_needs_a_reason_and_a_cursor(shop, run, move):
    assert run("watermark", "orders", "--set", "3", "--reason", " ")[0] == 2
    configure(shop)
    assert "no `cursor`" in move("3")[1]["reason"]


def test_a_renamed_cursor_fails_validation_until_the_watermark_is_set(shop, run, move):
    run("export", "orders")
    shop.sql("ALTER TABLE orders RENAME seen TO at; INSERT INTO orders (id, at) VALUES (11, 11)")
    configure(shop, cursor="at", on_drift="warn")
    status, text = run("validate", "--connect")
    assert status == 1 and "failed watermark of orders" in text
    assert "another column" in move("10")[1]["warnings"][0]
    assert run("validate", "--connect")[0] == run("export", "orders")[0] == 0
    assert shop.column() == list(range(1, 12))


def test_a_watermark_beyond_every_row_fails_validation(shop, run):
    run("export", "orders")
    assert run("validate", "--connect")[0] == 0
    shop.sql("UPDATE orders SET seen = seen - 100")
    status, text = run("validate", "--connect")
    assert status == 1 and "beyond the greatest 'seen'" in text


def test_a_move_beyond_every_row_warns(shop, move):
    assert "beyond the greatest 'seen'" in move("11")[1]["warnings"][1]


def test_a_lookback_that_cannot_count_in_its_cursor_fails_validation(shop, run):
    configure(shop, cursor="note", lookback=5)
    status, text = run("validate", "--connect")
    assert status == 2 and "`lookback` needs a cursor of numbers" in text


def test_a_topics_offsets_are_shown_and_moved(shop, run, move, embedded_kafka):
    producer = Producer(embedded_kafka)
    for _ in range(3):
        producer.produce("changes", b"{}", partition=0)
    assert producer.flush(60) == 0
    configure(shop, {"kafka": embedded_kafka}, url=None, topic="changes")
    assert move("earliest")[1]["watermark"].startswith("0:0")
    assert move("0:2")[1]["warnings"] == ["2 records will be skipped"]
    assert move("0:4")[0] == 2
    assert "offsets at 0:2" in run("watermark", "orders")[1]
    assert "watermark of orders 1 offset left" in run("validate", "--connect")[1]
