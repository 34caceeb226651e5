"""The tables that inherit from one, or are its partitions."""

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Table


def descendants(change: Change, table: Table) -> list[Table]:
    found = {table.id: table}
    pending = [table]
    while pending:
        children = [child for child in change.children(pending.pop()) if child.id not in found]
        found |= {child.id: child for child in children}
        pending += children
    return list(found.values())[1:]
