"""The rows that a merge leaves, against a dictionary."""

import datetime as dt
import io
import random
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gatekeeper.export.sinks import merging
from gatekeeper.export.sinks.merging import KeyedFile, footer_ranges, having, superseded, without
from gatekeeper.model.errors import InputError

KEYS = {
    "int": [(pa.int64(), lambda n: n - 20)],
    "unsigned": [(pa.uint64(), lambda n: 2**63 - 20 + n)],
    "text": [(pa.string(), lambda n: "é" * (n % 3) + str(n))],
    "uuid": [(pa.uuid(), lambda n: UUID(int=n << 122).bytes)],
    "binary": [(pa.binary(), lambda n: b"\xff" * (n % 2) + b"\0" * n)],
    "small decimal": [(pa.decimal128(9, 2), lambda n: Decimal(n - 20) / 4)],
    "wide decimal": [(pa.decimal256(60, 2), lambda n: Decimal(f"{n - 20}{'1' * 40}.25"))],
    "float": [(pa.float64(), lambda n: n / 8)],
    "date": [(pa.date32(), lambda n: dt.date(1969, 12, 1) + dt.timedelta(n))],
    "boolean and time": [
        (pa.bool_(), lambda n: n % 2 == 0),
        (pa.timestamp("us"), lambda n: n // 2),
    ],
    "texts that run together": [
        (pa.string(), lambda n: "a" * (n // 8)),
        (pa.string(), lambda n: "a" * (n % 8)),
    ],
}


def table(columns, numbers, tag=""):
    keys = {f"k{i}": pa.array(map(value, numbers), of) for i, (of, value) in enumerate(columns)}
    rows = [f"{n} {tag} {at}" for at, n in enumerate(numbers)]
    return pa.table(keys | {"row": pa.array(rows, pa.string())})


def keyed(rows, reads=None):
    file = io.BytesIO()
    pq.write_table(rows, file, row_group_size=4, store_decimal_as_integer=True)

    def read(names=None):
        if reads is not None:
            reads.append(rows)
        return pq.ParquetFile(file).iter_batches(3, columns=names)

    return KeyedFile(len(rows), read, footer_ranges(pq.read_metadata(file)))


@pytest.mark.parametrize("in_memory", [5, 1000])
@pytest.mark.parametrize("columns", KEYS.values(), ids=KEYS)
def test_the_last_row_of_each_key_stays_unless_it_was_deleted(columns, in_memory, monkeypatch):
    monkeypatch.setattr(merging, "KEYS_IN_MEMORY", in_memory)
    key = [f"k{i}" for i in range(len(columns))]
    for seed in range(6):
        rng = random.Random(seed)
        old = [range(at, at + 10) for at in (0, 10, 20, 30)]
        starts = rng.choices(range(50), k=rng.randrange(4))
        new = [rng.choices(range(at, at + 12), k=rng.randrange(12)) for at in starts]
        deleted = rng.choices(range(60), k=rng.randrange(4))
        tables = [table(columns, numbers, tag) for tag, numbers in enumerate([*old, *new])]
        expected = {}
        for at, rows in enumerate(tables):
            found = {int(row.split()[0]): row for row in rows["row"].to_pylist()}
            expected |= {n: row for n, row in found.items() if at >= len(old) or n not in deleted}

        files = [keyed(rows) for rows in tables]
        lost = superseded(key, files[:4], files[4:], table(columns, deleted).select(key))

        left = (without(f.read(), lost[f]) if f in lost else f.read() for f in files)
        rows = [row for batches in left for batch in batches for row in batch["row"].to_pylist()]
        assert sorted(rows) == sorted(expected.values())
        assert lost.keys() <= set(files)


@pytest.mark.parametrize("kind", ["int", "uuid", "small decimal", "wide decimal", "date"])
def test_a_file_that_lies_between_the_new_keys_is_not_read(kind):
    reads, columns = [], KEYS[kind]
    tables = [table(columns, range(at, at + 10)) for at in (0, 10, 20)]
    old = [keyed(rows, reads) for rows in tables]
    assert list(superseded(["k0"], old, [keyed(table(columns, [3, 25]))])) == [old[0], old[2]]
    assert tables[1] not in reads


def test_earlier_rows_that_share_a_key_stay_until_that_key_is_merged():
    old = keyed(table(KEYS["int"], [1, 1, 2, 2, 3]))
    lost = superseded(["k0"], [old], [keyed(table(KEYS["int"], [2]))])
    assert lost[old].to_pylist() == [False, False, True, True, False]


def test_a_null_key_is_refused():
    with pytest.raises(InputError, match="'id' holds a null"):
        superseded(["id"], [], [keyed(pa.table({"id": [1, None]}))])


@pytest.mark.parametrize("columns", KEYS.values(), ids=KEYS)
def test_rows_are_found_by_their_keys(columns):
    keys = table(columns, [9, 2, 50]).drop_columns("row")
    found = having(table(columns, range(20)).to_batches(7), keys)
    assert [row for batch in found for row in batch["row"].to_pylist()] == ["2  2", "9  9"]
