"""The sequences behind serial columns, whose names show in the columns' defaults."""

from itertools import count

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Attribute, Other, Table
from gatekeeper.ddl.defaults import next_value
from gatekeeper.ddl.syntax.cursor import POSTGRES_NAME_BYTES, Name, clip
from gatekeeper.ddl.types.postgres import printed


def implicit_name(table: str, column: str, label: str) -> str:
    """The name that the server makes up. To make it fit, the longer part loses a byte at a time."""
    room = POSTGRES_NAME_BYTES - len(label) - 1 - bool(column)
    first, second = len(table.encode()), len(column.encode())
    while first + second > room:
        first, second = (first - 1, second) if first > second else (first, second - 1)
    return "_".join(filter(None, (clip(table, first), clip(column, second), label)))


def create(change: Change, table: Name, column: Attribute) -> Name:
    schema = change.scope.pieces(table, Table)[1] or ""
    names = ((schema, implicit_name(table[-1], column.name, f"seq{n or ''}")) for n in count())
    column.sequence = next(n for n in names if not change.catalog.has(Other, change.scope.id(n)))
    change.catalog.put(Other(id=change.scope.id(column.sequence)))
    return column.sequence


def release(change: Change, columns: list[Attribute]) -> None:
    """A sequence goes with the column that owns it, and frees its name."""
    for column in columns:
        if column.sequence:
            change.catalog.remove(Other, change.scope.id(column.sequence))


def move(change: Change, old: Name, new: Name | None) -> None:
    """Renames a sequence or a view; or drops it, with the defaults that draw on it."""
    change.catalog.remove(Other, change.scope.id(old))
    if new:
        change.catalog.put(Other(id=change.scope.id(new)))
    for table in change.catalog.mentioning(Table, *printed(old)):
        for column in table.columns:
            if column.sequence == old[-2:]:
                column.sequence = new and new[-2:]
            if column.default == next_value(old):
                column.default = next_value(new) if new else None
        if table.id.startswith(change.scope.prefix()):
            change.catalog.put(table)
