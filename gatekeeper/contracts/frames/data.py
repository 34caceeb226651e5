"""What a check needs of a frame, whichever library holds it."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from gatekeeper.contracts.frames.conditions import Condition
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.types import Opaque, Type

OBJECTS = Opaque("Python objects")
"""The type of a column whose values each have their own."""


class Misfit(Opaque):
    """The type of objects, by their class's name, of which some do not fit the contract."""

    def __str__(self) -> str:
        return self.name


class Inside(enum.Enum):
    ELEMENTS = enum.auto()
    KEYS = enum.auto()
    VALUES = enum.auto()


Place: TypeAlias = tuple[str | int | Inside, ...]
"""The way down to some values: by fields' names, unions' branches and containers' insides."""


class Claim(NamedTuple):
    """That each value in a place meets one of the conditions, or with none, that none is null."""

    place: Place
    conditions: tuple[Condition, ...] = ()


class Data(ABC):
    """Rows of one schema: a frame, a slice of one, or one file of a dataset."""

    shape: ColumnSet
    file: str | None = None
    declares_elements = True
    """Whether its library can say that a list's elements or a map's values are never null."""

    @abstractmethod
    def stored_as(self, type_: Type) -> Type:
        """The library's nearest type to a contract's, as it has no `string(40)` or enum."""

    @abstractmethod
    def refuted(self, claims: Collection[Claim]) -> set[Claim]:
        """Reads the values at most once."""

    def inferred(self, place: Place) -> bool:
        """Whether the type there was guessed from the values, and not chosen."""
        return False

    def type_of_objects(self, place: Place, wanted: Type) -> Type:
        """For a place of OBJECTS. What they contain is OBJECTS again."""
        return OBJECTS
