"""An Iceberg table as its Connect sink writes it, altered in Spark SQL."""

from collections.abc import Sequence
from typing import Any

from gatekeeper.databases.alterations import spare_for
from gatekeeper.databases.definitions import Description
from gatekeeper.databases.target import holds
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Decimal, Float, Int, List, Temporal, Type
from gatekeeper.relay.targets.needs import SCALED_VALUE, Need
from gatekeeper.relay.targets.table import UNITS, TargetTable
from gatekeeper.schemas.iceberg import MOST_DIGITS, canonical_type, from_iceberg, iceberg_type

_IN_SPARK = {
    "long": "bigint",
    "timestamp": "timestamp_ntz",
    "timestamptz": "timestamp",
    # Spark can declare neither in an Iceberg table.
    "uuid": "string",
    "time": "string",
}
_PROMOTIONS: set[tuple[Type | None, Type]] = {(Int(32), Int(64)), (Float(32), Float(64))}


class IcebergTable(TargetTable):
    most_digits = MOST_DIGITS
    relaxes = True

    def __init__(self, path: Sequence[str], schema: dict[str, Any] | None) -> None:
        self.name = ".".join(map(_quoted, path))
        self._namespace = ".".join(map(_quoted, path[:-1]))
        self.described = _described(schema) if schema else None

    def holds(self, own: Column, form: Type) -> bool:
        return holds(own.type, form, _nearest)

    def is_evolved(self, own: Column, need: Need) -> bool:
        return (own.type, _nearest(self.advised(need))) in _PROMOTIONS

    def caution(self, own: Column, need: Need) -> str | None:
        if not (isinstance(own.type, Temporal) and need.unit and need.unit > 3):
            return None
        return (
            f"{own.name} is a {own.native} and is sent as {UNITS[need.unit]}, which Iceberg's"
            " Connect sink takes for milliseconds; for that sink, make it a long"
        )

    def advised(self, need: Need) -> Type | None:
        return _as_sent(need.sent, need.unit)

    def creating(self, needs: Sequence[Need]) -> list[str]:
        columns = ", ".join(map(self._definition, needs))
        return [
            f"CREATE NAMESPACE IF NOT EXISTS {self._namespace};",
            f"CREATE TABLE {self.name} ({columns}) USING iceberg;",
        ]

    def adding(self, need: Need) -> list[str]:
        return [self._alter(f"ADD COLUMN {self._definition(need)}")]

    def renaming(self, old: str, new: str) -> list[str]:
        return [self._alter(f"RENAME COLUMN {_quoted(old)} TO {_quoted(new)}")]

    def rekeying(self, key: Sequence[str]) -> list[str]:
        own = self.described.shape.key if self.described else None
        verb, names = ("SET", key) if key else ("DROP", own or ())
        return [self._alter(f"{verb} IDENTIFIER FIELDS {', '.join(map(_quoted, names))}")]

    def altering(self, own: Column, to: Type | None, *, relax: bool) -> list[str]:
        name, changes = _quoted(own.name), []
        if to:
            spark = _spark(iceberg_type(to))
            if not _is_promotion(own.type, _nearest(to)):
                comment = self.described.comments.get(own.name) if self.described else None
                return self._replacing(own, spark, f"CAST({name} AS {spark})", comment)
            changes.append(f"TYPE {spark}")
        changes += ["DROP NOT NULL"] * relax
        return [self._alter(f"ALTER COLUMN {name} {change}") for change in changes]

    def recounting(self, own: Column, finer_by: int, comment: str) -> list[str]:
        value = f"CAST({_quoted(own.name)} AS bigint)"
        scaled = f"{value} {'*' if finer_by > 0 else 'div'} {10 ** abs(finer_by)}"
        return self._replacing(own, "bigint", scaled, comment)

    def _replacing(self, own: Column, spark: str, value: str, comment: str | None) -> list[str]:
        """Iceberg has no other way: a decimal that is given a new scale keeps its stored digits.

        The column has its name only once it is filled, so a mend that stops halfway lets no row in.
        """
        name, spare = _quoted(own.name), spare_for(own.name)
        return [
            self._alter(f"ADD COLUMN {_quoted(spare)} {spark}{_comment(comment)} AFTER {name}"),
            f"UPDATE {self.name} SET {_quoted(spare)} = {value};",
            self._alter(f"DROP COLUMN {name}"),
            *self.renaming(spare, own.name),
        ]

    def _definition(self, need: Need) -> str:
        spark = _spark(iceberg_type(self.advised(need)))
        return f"{_quoted(need.name)} {spark}{_comment(UNITS.get(need.unit or 0))}"

    def _alter(self, change: str) -> str:
        return f"ALTER TABLE {self.name} {change};"


def _described(schema: dict[str, Any]) -> Description:
    shape, fields = from_iceberg(schema), schema["fields"]
    natives = (f["type"] if isinstance(f["type"], str) else _spark(f["type"]) for f in fields)
    columns = [c.but(native=native) for c, native in zip(shape.columns, natives, strict=True)]
    comments = {field["name"]: field["doc"] for field in fields if field.get("doc")}
    key = [f["name"] for f in fields if f["id"] in schema.get("identifier-field-ids", ())]
    return Description(shape.but(columns=columns, key=key), comments=comments)


def _as_sent(sent: Type | None, unit: int | None) -> Type | None:
    """The sink takes any number for a timestamp as milliseconds, so counts stay integers."""
    match sent:
        case Temporal(kind) if unit:
            return Int(32 if (kind, unit) == ("time", 3) else 64)
        case List(Temporal(_, int(), False), optional):
            return List(Int(64), optional)
        case Decimal(None, None):
            return SCALED_VALUE
    return sent


def _nearest(of: Type | None) -> Type:
    return canonical_type(iceberg_type(of))


def _is_promotion(old: Type | None, new: Type) -> bool:
    if isinstance(old, Decimal) and isinstance(new, Decimal):
        return old.scale == new.scale
    return (old, new) in _PROMOTIONS


def _spark(iceberg: Any) -> str:
    match iceberg:
        case {"type": "struct", "fields": fields}:
            members = (f"{_quoted(field['name'])}: {_spark(field['type'])}" for field in fields)
            return f"struct<{', '.join(members)}>"
        case {"type": "list", "element": element}:
            return f"array<{_spark(element)}>"
        case {"type": "map", "key": key, "value": value}:
            return f"map<{_spark(key)}, {_spark(value)}>"
    return _IN_SPARK.get(iceberg, str(iceberg))


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _comment(text: str | None) -> str:
    escaped = (text or "").replace("\\", "\\\\").replace("'", "\\'")
    return f" COMMENT '{escaped}'" if escaped else ""
