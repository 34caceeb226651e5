"""The statements that make a table fit for some rows. Relays and exports advise the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from gatekeeper.databases.definitions import Description, Redefinition
from gatekeeper.databases.session import Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Choice, Decimal, Float, Int, List, Sized, Temporal, Type


def spare_for(name: str) -> str:
    """What a column's replacement is called while it is being filled."""
    return f"{name}_new"


def roomier(own: Type | None, wanted: Type | None, most_digits: int) -> Type | None:
    """The wanted type, with room for the numbers that the column has stored."""
    match own, wanted:
        case Decimal(int(digits), int(scale)), Decimal(precision, int(wanted_scale)):
            whole = precision - wanted_scale if isinstance(precision, int) else 0
            fraction = max(scale, wanted_scale)
            roomy = min(max(digits - scale, whole) + fraction, most_digits)
            return Decimal(max(roomy, whole + fraction), fraction)
        case Int(bits, signed), Int() if signed != wanted.signed:
            needed = max(bits + (not signed), wanted.bits + (not wanted.signed))
            return next((Int(b) for b in (16, 32, 64) if b >= needed), Decimal(20, 0))
    return wanted


def converts(own: Type | None, to: Type) -> bool:
    """Whether to retype a column keeps what its values mean, given room enough."""
    match own, to:
        case (Int() | Decimal(), Int() | Decimal()) | (Float(), Float()):
            return True
        case Temporal(), Temporal():
            return (own.kind, own.zoned) == (to.kind, to.zoned)
        case List(element), List(wanted):
            return converts(element, wanted)
        case Sized(), Sized():
            return own.kind == to.kind
        case Choice(), Sized("string"):
            return True
    return own == to


@dataclass(frozen=True)
class Alterations:
    """It runs none of them. Types are given as SQL."""

    session: SqlSession
    table: Table

    @property
    def name(self) -> str:
        return self.session.source(self.table)

    def creating_namespace(self) -> list[str]:
        if not (name := self.table.namespace):
            return []
        named = f"schema_name = {self.session.literal(name)}"
        found = self.session.rows(f"SELECT 1 FROM information_schema.schemata WHERE {named}")
        return [] if found else [f"CREATE SCHEMA IF NOT EXISTS {self.session.quote(name)};"]

    def creating(
        self,
        types: dict[str, str],
        key: Sequence[str],
        options: str = "",
        indexes: Sequence[str] = (),
    ) -> str:
        parts = [f"{self.session.quote(name)} {of}" for name, of in types.items()]
        parts += [self.primary_key(key)] * bool(key) + list(indexes)
        return f"CREATE TABLE {self.name} ({', '.join(parts)}){options and f' {options}'};"

    def adding(self, name: str, of: str) -> str:
        return f"ALTER TABLE {self.name} ADD COLUMN {self.session.quote(name)} {of};"

    def dropping(self, name: str) -> str:
        return f"ALTER TABLE {self.name} DROP COLUMN {self.session.quote(name)};"

    def renaming(self, old: str, new: str) -> str:
        quote = self.session.quote
        return f"ALTER TABLE {self.name} RENAME COLUMN {quote(old)} TO {quote(new)};"

    def rekeying(self, within: Description, key: Sequence[str]) -> str:
        clause = self.primary_key(key) if key else ""
        constraint = self.session.quote(within.key_name)
        return self.session.definitions.rekeying(self.name, clause, constraint)

    def altering(
        self, within: Description, own: Column, to: str | None, *, relax: bool = False
    ) -> list[str]:
        """Gives the column another type, or lets it be null, or both."""
        sql, column = self.session.definitions, self.redefined(within, own, to, relax=relax)
        if not (sql.alters_columns or own.name in (within.shape.key or ())):
            return self.replacing(own.name, column.type)
        steps = [sql.retyping(column)] * bool(to) + [sql.relaxing(column)] * relax
        return list(dict.fromkeys(steps))

    def replacing(self, name: str, of: str) -> list[str]:
        """Moves the values to a new column of the same name, where ALTER cannot do the job."""
        quote, spare = self.session.quote, spare_for(name)
        return [
            self.adding(spare, of),
            f"UPDATE {self.name} SET {quote(spare)} = {quote(name)};",
            self.dropping(name),
            self.renaming(spare, name),
        ]

    def redefined(
        self, within: Description, own: Column, to: str | None, *, relax: bool = False
    ) -> Redefinition:
        return Redefinition(
            table=self.name,
            name=self.session.quote(own.name),
            type=to or own.native or "",
            required=not (own.nullable or relax),
            was=own,
            within=within,
        )

    def primary_key(self, key: Sequence[str]) -> str:
        return f"PRIMARY KEY ({', '.join(map(self.session.quote, key))})"
