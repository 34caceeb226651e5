"""The columns of a Kafka record's key. A connector may be told to use others than the table's."""

from typing import Annotated, TypeAlias

from pydantic import Field

RecordKey: TypeAlias = Annotated[tuple[str, ...] | None, Field(exclude_if=lambda key: key is None)]
"""Empty if the record has no key. None, and then absent, if its columns cannot be told."""


def keys_differ(one: RecordKey, other: RecordKey) -> bool:
    """A key that is not known differs from none, and the order of its columns does not count."""
    return one is not None and other is not None and {*one} != {*other}
