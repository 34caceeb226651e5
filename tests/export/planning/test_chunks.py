import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.databases.connect import connect
from gatekeeper.export.planning.chunks import chunk_condition
from gatekeeper.export.run import plan_export
from gatekeeper.model.errors import InputError
from tests.export.shop import Shop

NUMBERS = st.integers(-20, 20) | st.integers(-(2**63) + 1, 2**63 - 1)
WORDS = st.text("ab'\"\\%é", max_size=3)
DAYS = st.datetimes().map(str) | st.dates().map(str)
ROWS = st.lists(st.tuples(*(st.none() | each for each in (NUMBERS, WORDS, DAYS))), max_size=25)
CHUNKS = [
    {"column": "n", "size": 4},
    {"column": "n", "size": 2, "by": "keyset"},
    {"column": "odd `name", "size": 1},
    {"column": ["odd `name", "n"], "size": 3},
    {"column": "day", "days": 30},
]


def chunks_of(shop, chunk):
    plan = plan_export(shop.config(chunk=chunk), "orders")
    with connect(shop.url) as session:
        conditions = (session.condition(chunk_condition(plan, n)) for n in range(plan.chunks))
        return [
            [n for (n,) in session.rows(f"SELECT rowid FROM orders WHERE {condition}")]
            for condition in conditions
        ]


@settings(max_examples=40)
@given(ROWS)
def test_every_row_is_in_exactly_one_chunk(tmp_path_factory, rows):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    values = (", ".join("NULL" if v is None else quoted(v) for v in row) for row in rows)
    shop.sql(
        'PRAGMA synchronous = OFF; CREATE TABLE orders (n INT, "odd `name" TEXT, day DATETIME);'
        + "".join(f"INSERT INTO orders VALUES ({each});" for each in values)
    )
    for chunk in CHUNKS:
        found = [n for ids in chunks_of(shop, chunk) for n in ids]
        assert sorted(found) == list(range(1, len(rows) + 1)), chunk


def quoted(value):
    return "'" + str(value).replace("'", "''") + "'"


def test_sparse_keys_give_full_chunks(shop):
    shop.sql("UPDATE orders SET id = id * 1000000000000")
    assert [len(ids) for ids in chunks_of(shop, {"size": 4})] == [4, 4, 2]


def test_days_without_rows_get_no_chunk(shop):
    shop.sql("UPDATE orders SET note = iif(id < 4, '1999-12-31 23:59:59', '2024-02-29')")
    assert [len(ids) for ids in chunks_of(shop, {"column": "note", "days": 1})] == [3, 7]


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        ({"column": "note", "by": "range"}, "need one integer column"),
        ({"column": "total", "size": 1}, "over 5 chunks"),
    ],
)
def test_chunks_that_cannot_be_cut_are_refused(shop, monkeypatch, chunk, message):
    monkeypatch.setattr("gatekeeper.export.planning.chunks.MAX_CHUNKS", 5)
    with pytest.raises(InputError, match=message):
        chunks_of(shop, chunk)
