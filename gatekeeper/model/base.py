"""The pydantic settings that the project's models share."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable value. Unknown members are ignored, so an older reader takes a newer record."""

    # Building validators on first use keeps the start-up of offline commands short.
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


class Section(Value):
    """A part of the config, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)
