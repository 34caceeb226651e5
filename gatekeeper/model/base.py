"""The pydantic settings that the project's models share."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

_Words = TypeVar("_Words")
Open: TypeAlias = Annotated[_Words | str, Field(union_mode="left_to_right")]
"""A vocabulary that later releases may add to. A word that this one lacks stays plain text."""

ABSENT_IF_EMPTY = Field(exclude_if=lambda value: value is False or value in (None, (), {}))
"""For a member that few records need. Readers take its absence as its default."""


class Value(BaseModel):
    """An immutable value. Unknown members are ignored, so an older reader takes a newer record."""

    # Building validators on first use keeps the start-up of offline commands short.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: object) -> Self:
        """A validated copy with these fields changed, and without any cached property."""
        held = vars(self)
        fields = {name: held[name] for name in self.__pydantic_fields__}
        return type(self)(**fields | changes)


class Section(Value):
    """A part of the config, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: object) -> object:
        return with_known_keys(given, [f.alias or name for name, f in cls.model_fields.items()])


def with_known_keys(given: object, known: Sequence[str]) -> object:
    """Raises ValueError for a mapping with any other key."""
    for key in given if isinstance(given, dict) else ():
        if key not in known:
            nearest = get_close_matches(str(key).lower(), known, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key {key!r}; the nearest known one is {nearest!r}")
    return given
