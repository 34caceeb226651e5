"""One table of a target, as it is defined at one moment, and the statements that alter it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from gatekeeper.databases.definitions import Description
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Type
from gatekeeper.relay.targets.needs import Need

UNITS = {3: "milliseconds", 6: "microseconds", 9: "nanoseconds"}
"""An integer's type does not say what it counts, so its comment does, with one of these words."""


class TargetTable(ABC):
    """It runs none of the statements that it gives."""

    name: str
    described: Description | None
    """None if there is no such table. Once a rename is advised, it has the new name."""
    most_digits: int
    relaxes = False
    """Whether a sink that evolves tables lets a required column be null."""

    def folded(self, name: str) -> str:
        """Equal for two names of one column."""
        return name

    def is_evolved(self, own: Column, need: Need) -> bool:
        """Whether a sink that evolves tables gives the column the type that it needs."""
        return False

    def caution(self, own: Column, need: Need) -> str | None:
        """How some sink would alter the values, although the column could hold them."""
        return None

    @abstractmethod
    def holds(self, own: Column, form: Type) -> bool: ...

    @abstractmethod
    def advised(self, need: Need) -> Type | None:
        """The type for a new column."""

    @abstractmethod
    def creating(self, needs: Sequence[Need]) -> list[str]: ...

    @abstractmethod
    def adding(self, need: Need) -> list[str]: ...

    @abstractmethod
    def renaming(self, old: str, new: str) -> list[str]: ...

    @abstractmethod
    def rekeying(self, key: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def altering(self, own: Column, to: Type | None, *, relax: bool) -> list[str]:
        """Gives the column another type, or lets it be null, or both."""

    @abstractmethod
    def recounting(self, own: Column, finer_by: int, comment: str) -> list[str]:
        """Multiplies each stored value by that power of ten, and sets the column's comment."""


class Place(Protocol):
    """A database or a catalog. Each call connects anew, and so sees every change."""

    def table(self, path: Sequence[str]) -> AbstractContextManager[TargetTable]: ...

    def ping(self) -> None: ...
