"""Every Arrow type that a source gives, with its awkward values."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

_ID = UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
_MOMENTS = [datetime(1000, 1, 1), datetime(2024, 2, 29, 23, 59, 59, 123456), datetime.max]
_LONGEST = timedelta(hours=838, minutes=59, seconds=59)

PLAIN = {
    "flag": (pa.bool_(), [True, False]),
    **{
        f"i{n}": (pa.type_for_alias(f"i{n // 8}"), [-(2 ** (n - 1)), 2 ** (n - 1) - 1])
        for n in (8, 16, 32, 64)
    },
    **{f"u{n}": (pa.type_for_alias(f"u{n // 8}"), [0, 2**n - 1]) for n in (8, 16, 32)},
    "f64": (pa.float64(), [0.1, -1.7976931348623157e308, 1e-300]),
    "money": (pa.decimal128(10, 2), [Decimal("-99999999.99"), Decimal("0.10")]),
    "fine": (pa.decimal128(38, 18), [Decimal(f"{'9' * 20}.{'9' * 18}"), Decimal("1E-18")]),
    "words": (pa.string(), ["", "a,\"b\"\r\n\t\\N 'ü' 😀 ", "=1+1", "'=1", "NULL"]),
    "day": (pa.date32(), [date(1000, 1, 1), date(2024, 2, 29), date.max]),
}
"""Those that any engine gives back as they are."""

SAMPLES = PLAIN | {
    "u64": (pa.uint64(), [0, 2**64 - 1]),
    "f32": (pa.float32(), [0.1, 16777215.0, -3.4028234663852886e38]),
    "unreal": (pa.float64(), [float("inf"), float("-inf"), float("nan")]),
    "vast": (pa.decimal256(65, 30), [Decimal(f"-{'9' * 35}.{'9' * 30}"), Decimal("1E-30")]),
    "nul": (pa.string(), ["a\0b"]),
    "raw": (pa.binary(), [b"", b"\x00\xff\\"]),
    "moment": (pa.timestamp("us"), _MOMENTS),
    "instant": (pa.timestamp("us", "UTC"), [at.replace(tzinfo=UTC) for at in _MOMENTS]),
    "clock": (pa.time64("us"), [time.min, time(9, 30), time.max]),
    "span": (pa.duration("us"), [-_LONGEST, timedelta(microseconds=-1), _LONGEST]),
    "uid": (pa.uuid(), [_ID.bytes, bytes(16)]),
    "doc": (pa.json_(), ['{"a": [1, null]}', '"ü"', "null"]),
    "numbers": (pa.list_(pa.int32()), [[], [1, None, -3]]),
    "reals": (pa.list_(pa.float64()), [[0.1, 1.0, None]]),
    "flags": (pa.list_(pa.bool_()), [[True, None, False]]),
    "texts": (pa.list_(pa.string()), [["", None, "NULL", 'a,"b"\\{}']]),
    "amounts": (pa.list_(pa.decimal128(10, 2)), [[Decimal("1.10"), None]]),
    "vasts": (pa.list_(pa.decimal256(50, 2)), [[Decimal(f"{'9' * 48}.01"), None]]),
    "blobs": (pa.list_(pa.binary()), [[b"", None, b"\x00\xff"]]),
    "days": (pa.list_(pa.date32()), [[date(2024, 2, 29), None]]),
    "moments": (pa.list_(pa.timestamp("us")), [[_MOMENTS[1], None]]),
    "instants": (pa.list_(pa.timestamp("us", "UTC")), [[_MOMENTS[1].replace(tzinfo=UTC), None]]),
    "clocks": (pa.list_(pa.time64("us")), [[time(9, 30), None, time.max]]),
    "spans": (pa.list_(pa.duration("us")), [[-_LONGEST, None]]),
    "uids": (pa.list_(pa.uuid()), [[_ID.bytes, None]]),
    "docs": (pa.list_(pa.json_()), [['{"a": 1}', None]]),
}  # fmt: skip


def sample(names) -> pa.RecordBatch:
    """These columns and an `id`. The last row is null in all of them."""
    rows = 1 + max(len(values) for _, values in SAMPLES.values())
    columns = {"id": pa.array(range(rows))}
    for name in names:
        of, values = SAMPLES[name]
        columns[name] = pa.array([*values, *[None] * (rows - len(values))], _stored(of)).cast(of)
    return pa.record_batch(columns)


def _stored(of):
    if pa.types.is_list(of):
        return pa.list_(_stored(of.value_type))
    return getattr(of, "storage_type", of)
