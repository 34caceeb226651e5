"""What Debezium 1 leaves out of MySQL's `tableChanges`: defaults, and the members of enums.

Taken at its word, `ADD n INT NOT NULL DEFAULT 0` adds a required column with no default, and
`MODIFY state ENUM('new')` changes nothing. So both are read from the statement.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from gatekeeper.cdc.record import Document
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.records import Attribute
from gatekeeper.ddl.fold import fold
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Sighting
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Choice

_NOWHERE = Position(text="", log="", order=())


def is_version_1(document: Document) -> bool:
    """The history names no version. It gained both in 1.8, together with `hasDefaultValue`."""
    if version := document["source"].get("version"):
        return str(version).startswith(("0.", "1."))
    tables = (change.get("table") or {} for change in document.get("tableChanges") or ())
    columns = [column for table in tables for column in table.get("columns") or ()]
    if "position" in document:
        return bool(columns) and not any("hasDefaultValue" in column for column in columns)
    return any(c.get("typeName") in ("ENUM", "SET") and "enumValues" not in c for c in columns)


def created_columns(ddl: str, dialect: Dialect) -> tuple[Column, ...]:
    """Empty unless the statement defines a table by itself, as `CREATE ... LIKE` does not."""
    with suppress(InputError):
        for step in fold(ddl, dialect, Catalog({}, ""), _NOWHERE):
            for event in step.events:
                if isinstance(event, Sighting):
                    return event.shape.columns
    return ()


def completed(shape: ColumnSet, stated: Iterable[Column | Attribute]) -> ColumnSet:
    by_name = {column.name.lower(): column for column in stated}
    return shape.but(columns=[_completed(column, by_name) for column in shape.columns])


def _completed(column: Column, stated: Mapping[str, Column | Attribute]) -> Column:
    if (whole := stated.get(column.name.lower())) is None:
        return column
    if isinstance(column.type, Choice) and isinstance(whole.type, Choice):
        column = column.but(type=whole.type, native=whole.native)
    return column.but(default=whole.default)
