"""Rows that may show only some of their table's columns."""

from collections.abc import Iterable
from enum import StrEnum

from gatekeeper.model.columns import Column, ColumnSet


class Excerpt(StrEnum):
    """Why a column that a row lacks may be there all the same."""

    KEY = "key"
    """It is a delete, which may carry only its key."""
    CHANGES = "changes"
    """It is no insert, so under `partial_rows` it may carry only what it changed."""
    GIVEN = "given"
    """It is an insert from MySQL's log, whose minimal image has only the columns that it set."""


def as_taken(excerpt: Excerpt | None, stated: bool) -> Excerpt | None:
    """Such an insert counts as whole unless the table is `stated`, or nothing would show a drop."""
    return excerpt if excerpt is not Excerpt.GIVEN else Excerpt.CHANGES if stated else None


def omits(excerpt: Excerpt | None, partial_rows: bool) -> bool:
    """Whether the columns that such a row lacks are no sign of a drop."""
    return excerpt is Excerpt.KEY or (excerpt is Excerpt.CHANGES and partial_rows)


def shows(known: Column, seen: Column) -> bool:
    """Whether a row's column is this one, in every facet that was kept of it."""
    if known.name != seen.name or seen.type is None:
        return known.name == seen.name
    same = (known.type, known.native) == (seen.type, seen.native)
    return same and (known.nullable, known.default) in ((seen.nullable, seen.default), (None, None))


def is_among(shape: ColumnSet, known: Iterable[Column]) -> bool:
    """`known` may have several forms of one column."""
    seen = shape.by_name
    return len({c.name for c in known if c.name in seen and shows(c, seen[c.name])}) == len(seen)
