"""Finds the rows that a merge takes out of files, which are then written again without them.

Only keys are read, and only from the files whose ranges can hold one of the merge's. Memory holds
a bounded number of keys, and one bit for each row that was looked at.
"""

import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from itertools import accumulate, chain
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.model.errors import InputError

KEYS_IN_MEMORY = 250_000

Ranges: TypeAlias = Mapping[str, tuple[Any, Any]]
"""By column, two values that no other lies outside. A column that is left out may hold any.

Text and UUIDs are given as bytes, and dates and times as their counts.
"""


@dataclass(frozen=True, eq=False)
class KeyedFile:
    rows: int
    read: Callable[[Sequence[str]], Batches]
    """Gives at least these columns, in the same types from every file, and in the file's order."""
    ranges: Ranges = field(default_factory=dict)


def superseded(
    key: Sequence[str],
    earlier: Sequence[KeyedFile],
    staged: Sequence[KeyedFile],
    deletes: pa.Table | None = None,
) -> dict[KeyedFile, pa.BooleanArray]:
    """The files that lose any rows, each with which. Raises `InputError` for a null in a new key.

    An earlier row is lost to a delete or a staged row of its key, and a staged row to a later one.
    """
    if deletes:
        staged = [KeyedFile(len(deletes), lambda _: deletes.to_batches()), *staged]
    surveyed, met = _survey(key, earlier, [file for file in staged if file.rows])
    given = {seen: file for file, seen in surveyed.items()}
    lost: dict[KeyedFile, pa.BooleanArray] = {}
    for group in _overlapping(key[0], [*met, *given]):
        new = [file for file in group if file in given]
        found = _lost(key, [file for file in group if file not in given], new)
        lost |= {given.get(file, file): rows for file, rows in found.items()}
    if deletes:
        lost.pop(staged[0], None)
    return lost


def without(batches: Batches, lost: pa.BooleanArray) -> Iterator[pa.RecordBatch]:
    """A file's rows, less those that `superseded` found."""
    at = 0
    for batch in batches:
        yield batch.filter(pc.invert(lost.slice(at, len(batch))))
        at += len(batch)


def having(batches: Batches, keys: pa.Table) -> Iterator[pa.RecordBatch]:
    """The rows that have one of these keys, whose columns are of the same types as theirs."""
    names = keys.schema.names
    wanted = [_joined(batch, names) for batch in keys.to_batches()]
    for batch in batches if wanted else ():
        found = pc.is_in(_joined(batch, names), pa.chunked_array(wanted), skip_nulls=True)
        if found.true_count:
            yield batch.filter(found)


def may_hold(ranges: Ranges, keys: pa.RecordBatch) -> bool:
    inside = pa.repeat(True, len(keys))
    for name in ranges.keys() & keys.schema.names:
        values = _ordered(keys[name])
        low, high = (pa.scalar(bound, values.type) for bound in ranges[name])
        within = pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high))
        inside = pc.and_(inside, within)
    return bool(inside.true_count)


def footer_ranges(footer: pq.FileMetaData) -> Ranges:
    """Of a Parquet file. Floats have none, as their statistics leave out NaN."""
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    ranges = {}
    for at in range(footer.num_columns):
        column = footer.schema.column(at)
        if column.max_repetition_level or column.physical_type in ("FLOAT", "DOUBLE"):
            continue
        each = ((group.column(at).statistics, group.num_rows) for group in groups)
        valued = [of for of, rows in each if of is None or of.null_count != rows]
        if valued and all(of is not None and of.has_min_max for of in valued):
            bounds = [_bound(column, raw) for of in valued for raw in (of.min_raw, of.max_raw)]
            ranges[column.name] = min(bounds), max(bounds)
    return ranges


def _bound(column: pq.ColumnSchema, raw: Any) -> Any:
    if column.converted_type == "DECIMAL":
        digits = int.from_bytes(raw, signed=True) if isinstance(raw, bytes) else raw
        return Decimal(digits).scaleb(-column.scale, Context(column.precision))
    if column.converted_type.startswith("UINT"):
        return raw % 2 ** int(column.converted_type.removeprefix("UINT_"))
    return raw


def _survey(
    key: Sequence[str], earlier: Sequence[KeyedFile], staged: Sequence[KeyedFile]
) -> tuple[dict[KeyedFile, KeyedFile], list[KeyedFile]]:
    """Each staged file with the range of its first key column, and the earlier files it meets."""
    surveyed, unmet = {}, list(earlier)
    for file in staged:
        bounds = []
        for batch in filter(len, file.read(key)):
            _require_keys(batch, key)
            leading, near = _ordered(batch[key[0]]), unmet
            if not pa.types.is_floating(leading.type):
                bounds += (span := [bound.as_py() for bound in pc.min_max(leading).values()])
                near = [old for old in unmet if _meet(old.ranges.get(key[0], span), span)]
            met = {old for old in near if may_hold(old.ranges, batch.select(key))}
            unmet = [old for old in unmet if old not in met]
        ranges = {key[0]: (min(bounds), max(bounds))} if bounds else {}
        surveyed[file] = replace(file, ranges=ranges)
    spared = set(unmet)
    return surveyed, [file for file in earlier if file not in spared]


def _require_keys(batch: pa.RecordBatch, key: Sequence[str]) -> None:
    for name in key:
        if batch[name].null_count or pa.types.is_nested(batch[name].type):
            what = "a null" if batch[name].null_count else "a list"
            raise InputError(
                f"the key column {name!r} holds {what}, so its rows cannot be merged; "
                "name other columns in `key`, or use `write: append`"
            )


def _meet(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return bool(one[0] <= other[1] and other[0] <= one[1])


def _overlapping(column: str, files: Sequence[KeyedFile]) -> list[list[KeyedFile]]:
    """Groups that share no key, each in the given order. Chunks that were cut by key are apart."""
    if not all(column in file.ranges for file in files):
        return [list(files)]
    groups: list[list[int]] = []
    reach = None
    for (low, high), at in sorted((file.ranges[column], at) for at, file in enumerate(files)):
        if reach is None or low > reach:
            groups.append([])
        groups[-1].append(at)
        reach = high if reach is None else max(reach, high)
    return [[files[at] for at in sorted(group)] for group in groups]


def _lost(
    key: Sequence[str], old: Sequence[KeyedFile], new: Sequence[KeyedFile]
) -> dict[KeyedFile, pa.BooleanArray]:
    files = [*old, *new]
    starts = list(accumulate((file.rows for file in files), initial=0))
    marks = bytearray(starts[-1] // 8 + 1)
    olds, news = _numbered(key, old, 0), _numbered(key, new, starts[len(old)])
    buckets = -(-sum(file.rows for file in new) // KEYS_IN_MEMORY)
    for some_old, some_new in _spilled(olds, news, buckets) if buckets > 1 else [(olds, news)]:
        for at in _outlived(some_old, list(some_new)):
            marks[at >> 3] |= 1 << (at & 7)
    lost = pa.Array.from_buffers(pa.bool_(), starts[-1], [None, pa.py_buffer(marks)])
    by_file = ((file, lost.slice(at, file.rows)) for file, at in zip(files, starts, strict=False))
    return {file: rows for file, rows in by_file if rows.true_count}


def _numbered(key: Sequence[str], files: Sequence[KeyedFile], at: int) -> Iterator[pa.RecordBatch]:
    for batch in chain.from_iterable(file.read(key) for file in files):
        yield pa.record_batch({"key": _joined(batch, key), "at": pa.arange(at, at + len(batch))})
        at += len(batch)


def _outlived(old: Batches, new: list[pa.RecordBatch]) -> Iterator[int]:
    """The numbers of the rows whose key a later new row has."""
    if not new:
        return
    latest_first = pa.concat_batches(new).sort_by([("at", "descending")])
    for rows in _gathered(chain(old, new)):
        latest = latest_first["at"].take(pc.index_in(rows["key"], latest_first["key"]))
        yield from rows["at"].filter(pc.less(rows["at"], latest)).to_pylist()


def _gathered(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Each lookup builds its hash table anew, so there should be few."""
    waiting, rows = [], 0
    for batch in batches:
        waiting.append(batch)
        if (rows := rows + len(batch)) >= KEYS_IN_MEMORY:
            yield pa.concat_batches(waiting)
            waiting, rows = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def _spilled(old: Batches, new: Batches, buckets: int) -> Iterator[tuple[Batches, Batches]]:
    """Deals the rows out by a hash of their keys, through a file that dies with the process."""
    with tempfile.TemporaryFile() as file:
        places: defaultdict[tuple[bool, int], list[tuple[int, int]]] = defaultdict(list)
        for is_new, batches in (False, old), (True, new):
            for batch in _gathered(batches):
                schema = batch.schema
                for bucket, rows in _dealt(batch, buckets):
                    places[is_new, bucket].append((file.tell(), file.write(rows.serialize())))

        def read(pieces: Iterable[tuple[int, int]]) -> Iterator[pa.RecordBatch]:
            for start, size in pieces:
                file.seek(start)
                yield pa.ipc.read_record_batch(pa.py_buffer(file.read(size)), schema)

        for bucket in range(buckets):
            yield read(places[False, bucket]), read(places[True, bucket])


def _dealt(rows: pa.RecordBatch, buckets: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    keys = rows["key"].fill_null(b"").to_pylist()
    dealt = pa.array([zlib.crc32(key) % buckets for key in keys], pa.int32())
    order, at = pc.sort_indices(dealt), 0
    for each in pc.value_counts(dealt.take(order)).to_pylist():
        yield each["values"], rows.take(order.slice(at, each["counts"]))
        at += each["counts"]


def _joined(batch: pa.RecordBatch, key: Sequence[str]) -> pa.Array:
    """Each key as bytes. They are the values themselves and no hash, so two keys never collide."""
    *first, last = (_as_bytes(_ordered(batch[name])) for name in key)
    # With its length before it, no value can run over into the next.
    pieces = (piece for values in first for piece in (_as_bytes(pc.binary_length(values)), values))
    return pc.binary_join_element_wise(*pieces, last, b"") if first else last


def _as_bytes(values: pa.Array) -> pa.Array:
    if values.type == pa.binary():
        return values
    if values.type == pa.bool_():
        values = values.cast(pa.int8())
    elif pa.types.is_floating(values.type):
        values = pc.add(values, pa.scalar(0, values.type))  # So that -0 is 0, as in a database.
    return values.view(pa.binary(values.type.byte_width)).cast(pa.binary())


def _ordered(values: pa.Array) -> pa.Array:
    """In a type that Arrow compares, and whose values are those of `Ranges`."""
    of = values.type
    if isinstance(values, pa.ExtensionArray):
        return _ordered(values.storage)
    if pa.types.is_temporal(of):
        return values.view(pa.int32() if of.bit_width == 32 else pa.int64())
    is_bytes = pa.types.is_string(of) or pa.types.is_fixed_size_binary(of)
    return values.cast(pa.binary()) if is_bytes else values
