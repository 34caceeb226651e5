"""Which rows are meant, in no database's language. Each session says it in its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pydantic import FiniteFloat

from gatekeeper.model.columns import Column

Key: TypeAlias = tuple[int | FiniteFloat | str, ...]
"""Values of some columns, as the database prints them. Bytes are in hexadecimal."""


@dataclass(frozen=True)
class Bound:
    """The rows whose columns compare so with the values, in dictionary order."""

    columns: Sequence[Column]
    operator: str
    values: Key


@dataclass(frozen=True)
class Ranked:
    """The rows that have a place in the column's order. In SQL, those where it is not NULL."""

    column: Column
    like: Key | None = None
    """A document's field can be of any type. Its order is among those of this value's type."""


@dataclass(frozen=True)
class Not:
    term: "Condition"


@dataclass(frozen=True)
class AllOf:
    terms: tuple["Condition", ...]


@dataclass(frozen=True)
class AnyOf:
    terms: tuple["Condition", ...]


Condition: TypeAlias = Bound | Ranked | Not | AllOf | AnyOf

EVERY_ROW = AllOf(())


def all_of(*terms: Condition | None) -> Condition:
    kept = tuple(term for term in terms if term and term != EVERY_ROW)
    return kept[0] if len(kept) == 1 else AllOf(kept)


def any_of(first: Condition, *others: Condition | None) -> Condition:
    kept = tuple(filter(None, others))
    return AnyOf((first, *kept)) if kept else first
