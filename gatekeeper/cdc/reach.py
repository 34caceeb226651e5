"""Which tables a statement may touch, told without a catalog. It errs towards too many."""

import re
from collections.abc import Callable

from gatekeeper.model.events import DatabaseDropped, Dropped, Event, Script, Sighting, TableEvent
from gatekeeper.model.identity import TableName
from gatekeeper.model.tables import TableId

REACHES_UNNAMED_TABLES = re.compile(
    r"(?i)\b(?:(?:alter|drop)\s+(?:database|schema|type|domain)|cascade|inherits?|partition)\b"
    r"|\bpg_enum\b"
)
_MAY_REACH_OTHERS = re.compile(
    r"(?i)\b(?:drop\s+index|publication|(?:populate_)?geometry_columns"
    r"|(?:update|delete\s+from|insert\s+into)\s+\"?pg_\w+)\b"
)
"""These reach unnamed tables so seldom that they are no reason to ask which database is meant."""
_WORD = re.compile(r"\w+")

Concerns = Callable[[TableName], bool]


def reach_of_event(source: str, event: Event) -> Concerns:
    match event:
        case Script():
            by_text = reach_of_text(event.ddl, event.database)
            by_tool = [reach_of_event(source, sighting) for sighting in event.fallback]
            return lambda name: by_text(name) or any(concerns(name) for concerns in by_tool)
        case DatabaseDropped():
            return lambda name: name.partial or name.id.startswith(f"{event.database}.")
        case TableEvent():
            ids = [event.table]
            if isinstance(event, Sighting):
                ids += event.partitions or ()
            if isinstance(event, Dropped) and event.renamed_to:
                ids.append(event.renamed_to)
            named = [TableName(source, id_, event.partial) for id_ in ids]
            return lambda name: any(name.fits(n.id) or n.fits(name.id) for n in named)
    return lambda _: True


def reach_of_text(sql: str, database: str | None) -> Concerns:
    """By the words in it. `database` is the one that it runs in."""
    words = set(_WORD.findall(f"{database} {sql}".lower()))
    any_table = bool(REACHES_UNNAMED_TABLES.search(sql) or _MAY_REACH_OTHERS.search(sql))

    def named(part: str | None) -> bool:
        return words.issuperset(_WORD.findall((part or "").lower()))

    def concerns(name: TableName) -> bool:
        in_database = name.partial or named(database_of(name.id, name.source))
        return in_database and (any_table or named(name.id.rpartition(".")[2]))

    return concerns


def database_of(table: TableId, source: str) -> str | None:
    database, dot, _ = table.removeprefix(f"{source}.").partition(".")
    return database if dot else None
