"""The types in which an export writes its columns: `types`, and `portable`."""

from difflib import get_close_matches

import pyarrow as pa

from gatekeeper.config.exports import ExportFormat, ExportSettings
from gatekeeper.databases.texts import is_clock
from gatekeeper.databases.values import arrow_type
from gatekeeper.export.definition import Definition
from gatekeeper.model.errors import InputError
from gatekeeper.schemas.arrow import canonical_type

TEXT_AND_BINARY = {pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.json_()}

_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}

# What a kind of value may become, besides text. Whether a given value does is `batch_of`'s to say.
# A number is no moment, and a moment with no zone is no instant: either would take a guess.
_CASTS = {
    "boolean": {"integer"},
    "integer": {"boolean", "integer", "fraction"},
    "fraction": {"integer", "fraction"},
    "calendar": {"calendar"},
    "instant": {"instant"},
    "clock": {"clock"},
    "text": {"boolean", "integer", "fraction", "calendar", "clock", "uuid"},
    "list": {"json"},
}
_KINDS = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "fraction": lambda of: pa.types.is_floating(of) or pa.types.is_decimal(of),
    "instant": lambda of: pa.types.is_timestamp(of) and of.tz,
    "calendar": lambda of: pa.types.is_timestamp(of) or pa.types.is_date(of),
    "clock": is_clock,
    "text": pa.types.is_string,
    "list": pa.types.is_list,
    "uuid": pa.uuid().equals,
    "json": pa.json_().equals,
}


def written_schema(settings: ExportSettings, read: pa.Schema) -> pa.Schema:
    """`batch_of` converts to it, and refuses a value that would be altered. It is idempotent.

    A cast that `require_casts` refuses is left out.
    """
    types = {field.name: field.type for field in read}
    for name in types.keys() & settings.types.keys():
        if _is_cast(types[name], wanted := arrow_type(settings.types[name])):
            types[name] = wanted
    # A CSV has no types to open.
    portable = settings.portable and settings.format is not ExportFormat.CSV
    return pa.schema((name, portable_type(of) if portable else of) for name, of in types.items())


def require_casts(export: Definition, read: pa.Schema, *, all_named: bool = True) -> None:
    """Without `all_named`, and for one table of several, `types` may name other columns too."""
    where = f"exports.{export.name}.types"
    for name, wanted in export.settings.types.items():
        if name in read.names:
            if not _is_cast(of := read.field(name).type, arrow_type(wanted)):
                raise InputError(
                    f"{where}: {name} is {canonical_type(of)} in {export.table}, and as {wanted} "
                    "it would mean something else. Cast it to string, or convert it in a `query`"
                )
        elif all_named and not export.member:
            nearest = get_close_matches(name, read.names, n=1, cutoff=0)
            advice = "".join(f"; the nearest is {other!r}" for other in nearest)
            raise InputError(f"{where}: no column {name!r} is read from {export.table}{advice}")


def portable_type(of: pa.DataType) -> pa.DataType:
    """One in which Spark, Polars, pandas and DuckDB all find the same values."""
    if pa.types.is_list(of):
        return pa.list_(portable_type(of.value_type))
    as_text = is_clock(of) or isinstance(of, pa.BaseExtensionType) or pa.types.is_decimal256(of)
    return pa.string() if as_text else _SIGNED.get(of, pa.float32() if of == pa.float16() else of)


def _is_cast(of: pa.DataType, to: pa.DataType) -> bool:
    if pa.types.is_list(of) and pa.types.is_list(to):
        return _is_cast(of.value_type, to.value_type)
    return to in (of, pa.string()) or _kind(to) in _CASTS.get(_kind(of), ())


def _kind(of: pa.DataType) -> str:
    return next((kind for kind, holds in _KINDS.items() if holds(of)), "other")
