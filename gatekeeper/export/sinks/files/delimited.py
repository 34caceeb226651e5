"""CSV: a header, every value quoted, and a null left bare."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pydantic import TypeAdapter

from gatekeeper.databases.texts import arrow_text, clock_text, each, is_clock, parsed, with_elements
from gatekeeper.databases.values import batch_of, unfit
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Spelling, Spellings
from gatekeeper.export.sinks.sink import Load
from gatekeeper.model.types import Decimal

FORMULA = "[-=+@\t\r\n\uff0d\uff1d\uff0b\uff20]"
"""What makes a spreadsheet evaluate a cell. Some take the full-width signs too."""
# Text that has such an apostrophe already gets another, so that one can always be taken off.
_TO_GUARD, _GUARDED = f"^('*{FORMULA})", f"^'('*{FORMULA})"
_BLOCK_BYTES = 1 << 20
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097


def text_columns(load: Load) -> list[str]:
    """A decimal that Arrow has no type for is a string, and still a number."""
    numbers = {column.name for column in load.shape.columns if isinstance(column.type, Decimal)}
    texts = (field.name for field in load.schema if field.type in (pa.string(), pa.json_()))
    return [name for name in texts if name not in numbers]


def write_csv(file: Any, load: Load, batches: Batches, spellings: Spellings) -> None:
    names, guarded = load.schema.names, []
    if Spelling.SPREADSHEET in spellings:
        names, guarded = [re.sub(_TO_GUARD, r"'\1", name) for name in names], text_columns(load)
    stored = pa.schema((name, pa.string()) for name in names)
    with pyarrow.csv.CSVWriter(file, stored) as writer:
        for batch in batches:
            cells = {field.name: _cells(batch[field.name], field) for field in load.schema}
            for name in guarded:
                cells[name] = pc.replace_substring_regex(cells[name], _TO_GUARD, r"'\1")
            writer.write_batch(pa.record_batch(list(cells.values()), schema=stored))


def read_csv(
    file: IO[bytes], schema: pa.Schema, spellings: Spellings, names: Sequence[str]
) -> Batches:
    wanted = pa.schema(map(schema.field, names))
    # Arrow's own reader of streams gives up on a row that is longer than its blocks.
    for block in _blocks(file):
        for batch in _parse(block, schema).select(names).to_batches():
            yield _typed(batch, wanted, spellings)


def _cells(values: pa.Array, field: pa.Field) -> pa.Array:
    """Times keep all six digits."""
    of = values.type
    if is_clock(of):
        return clock_text(values)
    if not (pa.types.is_temporal(of) or pa.types.is_decimal(of)):
        return batch_of([values], pa.schema([field.with_type(pa.string())]))[0]
    try:
        return arrow_text(values)
    except ValueError:
        raise unfit(field) from None


def _blocks(file: IO[bytes]) -> Iterator[bytearray]:
    """Whole rows, without the header. A line ends one if the quotes before it are even."""
    block, quotes, header = bytearray(), 0, True
    for line in file:
        block += line
        quotes += line.count(b'"')
        if quotes % 2 == 0 and (header or len(block) >= _BLOCK_BYTES):
            if not header:
                yield block
            block, header = bytearray(), False
    if block:
        yield block


def _parse(block: bytearray, schema: pa.Schema) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(
            column_names=schema.names, block_size=len(block) + 1, use_threads=False
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(schema.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _typed(batch: pa.RecordBatch, schema: pa.Schema, spellings: Spellings) -> pa.RecordBatch:
    columns = batch.columns
    if Spelling.SPREADSHEET in spellings:
        columns = [pc.replace_substring_regex(text, _GUARDED, r"\1") for text in columns]
    values = (_values(text, of, spellings) for text, of in zip(columns, schema.types, strict=True))
    return batch_of(values, schema)


def _values(text: pa.Array, of: pa.DataType, spellings: Spellings) -> pa.Array:
    """What `batch_of` can convert."""
    if pa.types.is_list(of):
        lists = each(text, _items, pa.list_(pa.string()))
        return with_elements(lists, lambda items: _values(items, of.value_type, spellings))
    if pa.types.is_binary(of):
        return each(text, bytes.fromhex, of)
    if pa.types.is_floating(of):
        return text.cast(of)
    if is_clock(of) and Spelling.CLOCK not in spellings:
        return _first_clocks(text, of)
    is_dated = pa.types.is_date(of) or pa.types.is_timestamp(of)
    if is_dated and pc.match_substring_regex(text, r"^\d{4}-").false_count:
        return _in_any_year(text, of)
    return text


def _in_any_year(text: pa.Array, of: pa.DataType) -> pa.Array:
    """Arrow prints the years 12026 and -0043, and parses only those of four digits.

    The calendar repeats, so each is parsed some whole cycles away, and then moved back.
    """
    digits, rest = pc.extract_regex(text, r"^(?P<year>-?\d+)(?P<rest>-.*)$").flatten()
    years = digits.cast(pa.int64())
    cycles = pc.subtract(pc.divide(years, _CYCLE_YEARS), 5)  # To within a cycle of the year 2000.
    near = pc.subtract(years, pc.multiply(cycles, _CYCLE_YEARS)).cast(pa.string())
    moments = parsed(pc.binary_join_element_wise(near, rest, ""), of)
    shift = pc.multiply(cycles, _CYCLE_DAYS * 86_400).view(pa.duration("s"))
    return pc.add(moments, shift).cast(of)


def _items(text: str) -> list[str | None]:
    items = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    return [item if isinstance(item, str | None) else json.dumps(item) for item in items]


def _first_clocks(text: pa.Array, of: pa.DataType) -> pa.Array:
    """The first release wrote durations as microseconds, or in lists by ISO 8601."""
    if pa.types.is_time(of):
        return pc.replace_substring(text, "<value out of range: 86400000000>", "24:00:00")
    if pc.match_substring(text, "P").true_count:
        return each(text, TypeAdapter(timedelta).validate_python, of)
    return text.cast(pa.int64())
