"""The expressions of generated columns, for a tool whose descriptions leave them out.

`MODIFY total bigint AS (price * qty) STORED` works every stored total out anew, and the statement
alone cannot show that they come out as before. The catalog can, if it saw the same expression.
"""

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.effects import DdlEvent
from gatekeeper.ddl.catalog.records import Table
from gatekeeper.model.events import Rewrite, Sighting


def without_repeats(sighting: Sighting, catalog: Catalog) -> Sighting:
    """It claims no rewrite for a column whose expression is only written out again."""
    claimed = sighting.expressions and Rewrite.COMPUTED in sighting.rewritten.values()
    if not (claimed and (table := catalog.get(Table, sighting.table))):
        return sighting
    former = {new.lower(): old for old, new in sighting.renames.items()}

    def repeats(name: str) -> bool:
        column = None if table.unknown else table.find(former.get(name.lower(), name))
        return bool(column and column.expression == sighting.expressions.get(name, ""))

    told = sighting.rewritten.items()
    return sighting.but(
        rewritten={n: how for n, how in told if how is not Rewrite.COMPUTED or not repeats(n)}
    )


def unlogged(event: DdlEvent, catalog: Catalog) -> DdlEvent:
    """It says that rows may lack the table's generated columns."""
    if not (isinstance(event, Sighting) and (table := catalog.get(Table, event.table))):
        return event
    names = {column.name for column in table.columns if column.expression}
    columns = [c.but(logged=False) if c.name in names else c for c in event.shape.columns]
    return event.but(shape=event.shape.but(columns=columns))


def remember(sighting: Sighting, catalog: Catalog) -> None:
    """Call it once the catalog has the sighting's shape."""
    if table := catalog.get(Table, sighting.table):
        known = {column.name: column.expression or "" for column in table.columns}
        if news := dict(sighting.expressions.items() - known.items()):
            for column in table.columns:
                column.expression = news.get(column.name, column.expression) or None
            catalog.put(table)
