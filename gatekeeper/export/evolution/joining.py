"""Decides how earlier rows join those of another shape, or that they cannot.

Earlier rows cannot be read again: the source may have changed or deleted them since. So a column
that the source has dropped stays, to keep its values, and no value is converted on a guess.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, count

import pyarrow as pa

from gatekeeper.databases.values import batch_of, parse_schema
from gatekeeper.export.casts import written_schema
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.changes import Changes
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.evolution.widening import wider
from gatekeeper.export.manifest import Manifest
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Held, InputError
from gatekeeper.schemas.arrow import canonical_type

_EXPRESSION = re.compile(r"\(|^(current_|local|session_)\w+$", re.IGNORECASE)


def join(
    export: Definition,
    earlier: Manifest,
    shape: ColumnSet,
    schema: pa.Schema,
    changes: Changes,
    set_aside: Collection[str] = (),
) -> Evolution:
    """For new rows in `schema`, read in `shape`. Raises `Held`. Added columns are left null."""
    if not (earlier.arrow_schema and earlier.delivered and earlier.rows):
        return Evolution.afresh(schema)
    before, new = parse_schema(earlier.arrow_schema), {field.name: field.type for field in schema}
    moved = {old: name for old, name in changes.renames.items() if old in before.names}
    renames, types, objections = {}, {}, {}
    for field in before:
        name = moved.get(field.name, field.name)
        (was,) = written_schema(export.settings, pa.schema([field.with_name(name)])).types
        column = shape.by_name.get(name)
        joined = wider(was, new.get(name, was), column.type if column else None)
        displaced = field.name not in moved and name in moved.values()
        stale = name in new and changes.stale.get(name)
        if displaced or ((stale or not joined) and name in set_aside):
            name, joined = next(_spare_names(name, {*before.names, *new})), was
        elif stale or not joined:
            objections[name] = stale or _retyped(was, new[name], column)
        renames[field.name], types[name] = name, joined
    if objections:
        raise _held(export, objections, set_aside)
    return Evolution(
        before,
        pa.schema((types | {name: of for name, of in new.items() if name not in types}).items()),
        renames={old: name for old, name in renames.items() if old != name},
        retired=frozenset(types.keys() - new.keys()),
    )


def declared_default(column: Column, field: pa.Field) -> pa.Scalar | None:
    """The column's default, if that is plainly a constant of the field's type."""
    if column.default is None or _EXPRESSION.search(column.default):
        return None
    try:
        return batch_of([pa.array([column.default])], pa.schema([field]))[0][0]
    except InputError:
        return None


def _spare_names(name: str, taken: Collection[str]) -> Iterator[str]:
    return (spare for n in count(1) if (spare := f"{name}__{n}") not in taken)


def _retyped(was: pa.DataType, now: pa.DataType, column: Column | None) -> str:
    declared = column.type if column and column.type else canonical_type(now)
    return f"was {canonical_type(was)} and is now {declared}, which is no exact widening"


def _held(export: Definition, objections: Mapping[str, str], set_aside: Collection[str]) -> Held:
    flags = (("--set-aside", column) for column in sorted({*objections, *set_aside}))
    aside = export.command("export", *chain.from_iterable(flags))
    ways = [f"To keep the earlier values in a column of their own: {aside}"]
    if not export.settings.topic:
        refresh = export.command("export", "--full-refresh")
        ways.append(f"To replace the earlier rows with those that the source has now: {refresh}")
    causes = "; ".join(f"{column} {why}" for column, why in objections.items())
    cause = f"{export.table}: {causes}, so new rows cannot join those in {export.place}"
    return Held("\n".join([cause, *ways]))
