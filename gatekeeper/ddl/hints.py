"""What DDL says that a tool's description of the whole table leaves out. Needs no catalog."""

from contextlib import suppress
from dataclasses import dataclass, field

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.effects import Effects
from gatekeeper.ddl.catalog.records import SYSTEM_TIME, Attribute
from gatekeeper.ddl.catalog.scope import Scope
from gatekeeper.ddl.dialects import follow, statements
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Rewrite
from gatekeeper.model.facets import filled
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.model.types import Opaque


@dataclass(frozen=True, slots=True)
class Hints:
    column_renames: dict[TableId, dict[str, str]]
    """Old names to new, as the DDL spells them, under the id that the table ends with."""
    table_renames: dict[TableId, TableId]
    """Old ids to new, net of the text: the spare name of a swap is in neither."""
    dropped_databases: tuple[str, ...]
    """The start of their tables' ids."""
    rows_removed: tuple[TableId, ...]
    rewritten: dict[TableId, dict[str, Rewrite]] = field(default_factory=dict)
    defaulted: frozenset[str] = frozenset()
    """The lower-case names of the columns that it adds with a default."""
    rows_added: tuple[TableId, ...] = ()
    versioned: dict[TableId, bool] = field(default_factory=dict)
    defined: dict[str, Attribute] = field(default_factory=dict)
    """By lower-case name: columns that it redefines, and new generated, spatial or enum ones."""

    @property
    def period(self) -> tuple[str, ...]:
        """The first and last column of a new table's system period."""
        bounds = {column.period: column.name for column in self.defined.values()}
        return tuple(bounds[SYSTEM_TIME, n] for n in (0, 1) if (SYSTEM_TIME, n) in bounds)

    def with_srids(self, shape: ColumnSet) -> ColumnSet:
        stated = {n: c.type for n, c in self.defined.items() if isinstance(c.type, Opaque)}
        if not stated:
            return shape
        return shape.but(
            columns=[
                c.but(type=filled(c.type, stated.get(c.name.lower(), c.type)))
                for c in shape.columns
            ]
        )

    def expressions(self, shape: ColumnSet) -> dict[str, str]:
        """As a sighting has them."""
        found = ((name, self.defined.get(name.lower())) for name in shape.by_name)
        return {name: column.expression or "" for name, column in found if column}


def hints(text: str, dialect: Dialect, *, source: str = "", database: str | None = None) -> Hints:
    """Never raises: text that cannot be read gives no hint."""
    scope = Scope(Catalog({}, source), dialect, database)
    effects = Effects()
    for statement in statements(text, dialect):
        change = Change(scope, statement.line, statements, follow)
        change.effects = effects
        with suppress(InputError):
            change.attempt(statement)
        effects = change.effects
    columns = {
        table: {old: new for old, new in renames.items() if old != new}
        for table, renames in effects.renames.items()
    }
    return Hints(
        {table: renames for table, renames in columns.items() if renames},
        {old: new for new, old in effects.origins.items() if old != new},
        tuple(effects.databases),
        tuple(dict.fromkeys(effects.emptied)),
        {table: columns for table, columns in effects.rewritten.items() if columns},
        defaulted=frozenset(name for _, name in effects.defaulted),
        rows_added=tuple(dict.fromkeys(effects.loaded)),
        versioned=effects.versioned,
        defined=effects.defined,
    )
