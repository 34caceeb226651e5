"""A load as a table sees it: the columns that are written, and whether a key can occur twice."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import arrow_type
from gatekeeper.databases.writer import Incoming
from gatekeeper.databases.writers import family
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.sink import Load
from gatekeeper.model.columns import Column
from gatekeeper.model.types import List, Opaque, Plain, Sized, Temporal, Type
from gatekeeper.schemas.arrow import canonical_type


@dataclass(frozen=True)
class Layout:
    columns: tuple[Incoming, ...]
    """Without the retired ones."""
    key: tuple[str, ...]
    merges: bool
    """Of two rows with one key, the later is kept. That is so in a merge's full refresh too."""
    appends: bool
    alike: bool
    """The source is the same kind of database."""

    @classmethod
    def of(cls, export: Definition, load: Load) -> Self:
        settings, key = export.settings, load.shape.key or ()
        write = export.write if load.write is Write.REPLACE else load.write
        url = settings.url.get_secret_value() if settings.url else ""
        alike = family(url) == family(settings.to)
        columns = []
        for field in load.schema:
            if field.name not in load.evolution.retired:
                declared = load.shape.by_name.get(field.name) or Column(name=field.name)
                required = write is Write.MERGE and field.name in key
                nullable = False if required else declared.nullable
                columns.append(_incoming(field, declared, alike)._replace(nullable=nullable))
        return cls(tuple(columns), key, write is Write.MERGE, write is Write.APPEND, alike)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def primary_key(self) -> tuple[str, ...]:
        """Of a new table. An append adds a row again each time that it is updated."""
        nullable = any(column.nullable for column in self.columns if column.name in self.key)
        return () if self.appends or nullable else self.key

    def only(self, names: Collection[str]) -> list[Incoming]:
        return [column for column in self.columns if column.name in names]


def _incoming(field: pa.Field, declared: Column, alike: bool) -> Incoming:
    of, native = _carried(field.type, declared.type), declared.native or ""
    # A topic has these as Debezium spells them, which is not as the database does.
    if not alike and (of == Plain("interval") or (isinstance(of, Sized) and of.kind == "bits")):
        of = Sized("string")
    kept = of == declared.type and (alike or native == "jsonb")
    return Incoming(field.name, of, field.type, native=native if kept else "")


def _carried(arrow: pa.DataType, declared: Type | None) -> Type:
    """The declared type with its facets, unless the rows are in another, such as a wider one."""
    if pa.types.is_list(arrow):
        element = declared.element if isinstance(declared, List) else None
        return List(_carried(arrow.value_type, element), optional=True)
    if pa.types.is_duration(arrow):
        return declared if isinstance(declared, Temporal) else Temporal("time", 6)
    if isinstance(declared, Opaque) and arrow == pa.binary():
        return declared
    exact = pa.types.is_decimal(arrow) or arrow == pa.json_()
    if declared and not exact and arrow_type(declared) == arrow:
        return declared
    return canonical_type(arrow)
