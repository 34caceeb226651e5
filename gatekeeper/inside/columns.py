"""Which of a row's columns are judged, though a converter may send `my-attrs` as `my_attrs`."""

from functools import lru_cache

from gatekeeper.cdc.debezium.encoding import spellings
from gatekeeper.cdc.record import Row
from gatekeeper.model.contents import Inside


def judged_columns(row: Row, inside: Inside | None) -> dict[str, str]:
    """From the row's name for each to its outline's.

    The same for all rows with one schema, so none of those may pass without a check.
    """
    if inside is None:
        return {column: column for column in row.documents}
    columns = row.shape.by_name if row.shape else row.image
    judged = {column: column for column in inside.among(columns, row.documents)}
    for name, adjusted in _adjustable(inside.columns or ()):
        if not any(name.casefold() == column.casefold() for column in judged):
            judged = {c: name for c in columns if c.casefold() in adjusted} | judged
    return judged


def is_same_column(one: str, other: str) -> bool:
    return one.casefold() in _spellings(other) or other.casefold() in _spellings(one)


@lru_cache(maxsize=4096)
def _spellings(name: str) -> frozenset[str]:
    return frozenset(spelling.casefold() for spelling in spellings(name))


@lru_cache
def _adjustable(names: tuple[str, ...]) -> list[tuple[str, frozenset[str]]]:
    return [(name, _spellings(name)) for name in names if len(_spellings(name)) > 1]
