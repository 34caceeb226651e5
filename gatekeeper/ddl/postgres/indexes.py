"""Unique indexes, which may become a table's key or its replica identity."""

from itertools import count

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Table
from gatekeeper.ddl.postgres.family import descendants
from gatekeeper.ddl.postgres.sequences import implicit_name
from gatekeeper.ddl.syntax.cursor import Cursor, Name


def create(change: Change, cursor: Cursor) -> None:
    def note(table: Table) -> None:
        called = index or made_up(table, name[-1], columns + included, "idx")
        if not (if_absent and called in table.unique_indexes):
            add(table, called, columns, included)

    cursor.take("CONCURRENTLY")
    if_absent = cursor.take("IF", "NOT", "EXISTS")
    index = "" if cursor.at("ON") else cursor.name()
    cursor.expect("ON")
    cursor.take("ONLY")
    name = cursor.dotted()
    cursor.until(("(",))
    pieces = cursor.group().split()
    if not any(piece.holds("(") for piece in pieces):
        columns = [piece.name() for piece in pieces]
        included = [p.name() for p in cursor.group().split()] if cursor.take("INCLUDE") else []
        change.alter(change.scope.table(name), note, if_known=True)


def add(table: Table, name: str, columns: list[str], included: list[str]) -> None:
    table.unique_indexes[name] = list(columns)
    include(table, name, included)


def include(table: Table, name: str, included: list[str]) -> None:
    if included:
        table.included[name] = list(included)


def made_up(table: Table, table_name: str, columns: list[str], label: str) -> str:
    names = (implicit_name(table_name, "_".join(columns), f"{label}{n or ''}") for n in count())
    return next(n for n in names if n not in table.unique_indexes and not table.has_constraint(n))


def drop(change: Change, name: Name) -> None:
    for table in _owners(change, name):
        columns = table.unique_indexes.get(name[-1])
        if RUN_TIME in name[-1]:
            change.lose(table.table_id, "an index is dropped that may be its replica identity")
            continue
        table.drop_index(name[-1])
        change.catalog.put(table)
        for partition in descendants(change, table):
            release(partition, columns)
            change.catalog.put(partition)


def release(partition: Table, columns: list[str] | None) -> None:
    """A partition loses its part of an index that the table above it drops."""
    index = partition.identity_index
    if partition.partition and index and partition.identifying in (None, columns):
        partition.drop_index(index)


def rename(change: Change, old: Name, new: str) -> bool:
    """Says whether it was an index. A key's constraint has the name of its index."""
    for table in _in_schema(change, old):
        if table.rename_constraint(old[-1], new):
            change.catalog.put(table)
            return True
    return old[-1].endswith(("_pkey", "_idx", "_key"))


def _owners(change: Change, index: Name) -> list[Table]:
    """The table with this index, or those whose identity it may be if it is named at run time."""
    if RUN_TIME in index[-1]:
        tables = change.catalog.mentioning(Table, "identity_index")
        return [t for t in tables if t.identity_index and t.id.startswith(change.scope.prefix())]
    tables = _in_schema(change, index)
    return [t for t in tables if index[-1] in (t.identity_index, *t.unique_indexes)][:1]


def _in_schema(change: Change, name: Name) -> list[Table]:
    """Those that mention the name and are where it may be, in the search path's order."""
    path: list[Name] = [(schema,) for schema in change.scope.session.search_path] or [()]
    places = [name[:-1]] if len(name) > 1 else path
    prefixes = [change.scope.id((*place, "t")).removesuffix("t") for place in places]
    return [
        table
        for prefix in prefixes
        for table in change.catalog.mentioning(Table, prefix, name[-1])
        if table.id.startswith(prefix)
    ]
