"""What a database's folder says of its SQL: how a column is declared, and how one is altered."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gatekeeper.model.base import Value
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.types import Choice, Size, Sized, Type

LONGEST_VARCHAR = 16_383
"""MySQL's limit. Every database is advised its unbounded text above it."""
_FIELD = "field"


class Storage(Value):
    """What PostgreSQL's catalog remembers of DDL that a shape does not show."""

    table: str
    """Which table of which cluster. It outlasts a rename, but not a drop."""
    files: str
    """Changes when the table or a partition is rewritten, also by TRUNCATE and VACUUM FULL."""
    numbers: dict[str, int]
    """By column. A renamed one keeps its number, and one that is added again gets a new one."""
    versions: dict[str, str]
    """By column. Changes with any DDL on it, even a retype to the type that it had."""


@dataclass(frozen=True)
class Description:
    shape: ColumnSet
    filled: frozenset[str] = frozenset()
    """The columns that the database fills by itself: identity and generated ones."""
    comments: Mapping[str, str] = field(default_factory=dict)
    key_name: str = ""
    """Of the primary key's constraint, where a statement needs it."""
    collations: Mapping[str, str] = field(default_factory=dict)
    """Likewise."""
    storage: Storage | None = None
    """Only PostgreSQL's tables have it."""
    row_security: bool = False
    """Whether policies may hide rows from this reader. Of a view, known only while it is held."""
    has_fields: bool = False
    """Whether its rows are documents, whose fields can order them as columns would."""
    text_order: str | None = None
    """A collection's collation, which no shape shows. None for the order of the bytes."""

    def renamed(self, old: str, new: str) -> "Description":
        def now(name: str) -> str:
            return new if name == old else name

        shape = self.shape.but(
            columns=[column.but(name=now(column.name)) for column in self.shape.columns],
            key=self.shape.key and tuple(map(now, self.shape.key)),
        )
        comments, collations = (
            {now(name): text for name, text in of.items()}
            for of in (self.comments, self.collations)
        )
        filled = frozenset(map(now, self.filled))
        return replace(self, shape=shape, filled=filled, comments=comments, collations=collations)


class Redefinition(NamedTuple):
    """A column as it should be."""

    table: str
    name: str
    """Quoted, as is the table."""
    type: str
    required: bool
    was: Column
    within: Description
    """The table as it is, which has what else there is to keep."""

    @property
    def definition(self) -> str:
        return f"{self.name} {self.type}{' NOT NULL' * self.required}"


class Definitions(ABC):
    alters_columns = True

    def folded(self, name: str) -> str:
        """Equal for two names of one column."""
        return name.casefold()

    @abstractmethod
    def sql_type(self, of: Type | None) -> str:
        """The nearest type that can hold the canonical one."""

    @abstractmethod
    def canonical(self, sql_type: str) -> Type: ...

    def key_type(self, of: Type | None) -> str:
        """The same as `sql_type`, among the types that a primary key may have."""
        return self.sql_type(of)

    def nearest(self, of: Type) -> Type:
        """What a column that is declared for this type holds."""
        return self.canonical(self.sql_type(of))

    @abstractmethod
    def commenting(self, column: Redefinition, literal: str) -> str:
        """The statement that sets the column's comment, or else what to do."""

    @abstractmethod
    def retyping(self, column: Redefinition) -> str:
        """The statement that gives the column its new type, or else what to do."""

    @abstractmethod
    def rekeying(self, table: str, key: str, constraint: str) -> str:
        """The same, for putting this `PRIMARY KEY` clause, if any, in that constraint's place."""

    def relaxing(self, column: Redefinition) -> str:
        """As `retyping`, for letting the column be null."""
        return self.retyping(column)


def field_of_documents(path: str, of: Type | None = None) -> Column:
    """It is in no shape, as any document may lack it, or have it in any type."""
    return Column(name=path, type=of, native=_FIELD)


def is_lifted(column: Column) -> bool:
    return column.native == _FIELD


def is_text(of: Type | None) -> bool:
    return isinstance(of, Choice) or (isinstance(of, Sized) and of.kind == "string")


def fraction_digits(precision: Size) -> int:
    return min(precision, 6) if isinstance(precision, int) else 6
