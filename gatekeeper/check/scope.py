"""Where an SQL file runs: its source, database and schema, which the file does not say."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from gatekeeper.cdc.reach import database_of, reach_of_text
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.fold import fold
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Sighting, TableEvent
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import Dialect, TableId, is_named, table_id
from gatekeeper.model.verdicts import Verdict
from gatekeeper.policy.rulebook import Rulebook


class SqlText(NamedTuple):
    name: str
    text: str
    unchanged: bool = False
    """It is among the new files only because it follows one that changed, and may have run."""


class Scope(NamedTuple):
    """A part that is a pattern stays one in the ids, which then stand for all that it matches."""

    source: str | None = None
    database: str | None = None
    schema: str | None = None
    """PostgreSQL's, where that is not `public`."""

    def __str__(self) -> str:
        return table_id(*self) or "no source"

    def covers(self, other: "Scope") -> bool:
        parts = zip(self, other._replace(schema=other.schema or "public"), strict=True)
        return all(ours is None or is_named(theirs or "", [ours]) for ours, theirs in parts)

    def entered(self, sql: str) -> str:
        """The SQL as it runs in this schema, with its lines where they were."""
        if self.schema is None:
            return sql
        name = self.schema.replace('"', '""')
        return f'SET search_path TO "{name}", public; {sql}'

    def widened(self, table: TableId, dialect: Dialect) -> str:
        """The id with `*` for the parts that are not known, so that it fits the worker's."""
        if self.source is None:
            return f"*.{table}"
        local = table.removeprefix(f"{self.source}.")
        in_schemas = dialect in (Dialect.POSTGRES, Dialect.SQLSERVER)
        return table if local.count(".") > in_schemas else table_id(self.source, "*", local)

    def narrowed(self, rulebook: Rulebook) -> Rulebook:
        """The approvals for `widened` ids then name the short ones too."""
        known = f"{self.source}." if self.source else ""
        unknown = f"{known}*."

        def shorter(entries: Sequence[str]) -> Iterator[str]:
            return (known + e.removeprefix(unknown) for e in entries if e.startswith(unknown))

        approvals = [a.but(tables=(*a.tables, *shorter(a.tables))) for a in rulebook.approvals]
        return rulebook.but(approvals=approvals)


def home(table: TableId, source: str) -> Scope:
    _, *schema, _ = f".{table}".removeprefix(f".{source}").split(".")
    named = schema[1] if len(schema) > 1 and schema[1] != "public" else None
    return Scope(source, database_of(table, source), named)


@dataclass
class Survey:
    """What SQL does by itself, with no table known beforehand. The ids have no source."""

    affected: set[str] = field(default_factory=set)
    made: set[str] = field(default_factory=set)
    """Those of them whose shape it tells."""
    skipped: list[tuple[str, int, TableId]] = field(default_factory=list)
    """The file, line and table of each `IF EXISTS` that would alter a table that is not there."""

    def skip(self, file: str, line: int, table: TableId) -> None:
        self.skipped.append((file, line, table))


def survey(scripts: Sequence[SqlText], dialect: Dialect, scope: Scope) -> Survey:
    catalog, nowhere, found = Catalog({}, ""), Position(text="", log="", order=()), Survey()
    for script in scripts:
        sql, skip = scope.entered(script.text), partial(found.skip, script.name)
        # The rehearsal itself reports what cannot be read, with its place.
        with suppress(InputError):
            for step in fold(sql, dialect, catalog, nowhere, database=scope.database, on_skip=skip):
                found.affected.update(e.table for e in step.events if isinstance(e, TableEvent))
                found.made.update(e.table for e in step.events if isinstance(e, Sighting))
    return found


def tables_in(scripts: Sequence[SqlText], dialect: Dialect, scope: Scope) -> set[str]:
    """The ids, without a source, of the tables that the SQL affects."""
    return survey(scripts, dialect, scope).affected


def reachable(
    live: Sequence[Verdict], scripts: Sequence[SqlText], scopes: Sequence[Scope]
) -> Iterator[list[Verdict]]:
    """For each scope, the live tables that the SQL could touch, as thousands may be others'."""
    sql = "\n".join(script.text for script in scripts)
    concerns = reach_of_text(sql, " ".join(scope.database or "" for scope in scopes))
    words, members = set(re.findall(r"\w+", sql)), set(scopes)
    own: defaultdict[Scope, list[Verdict]] = defaultdict(list)
    shared: defaultdict[str, list[Verdict]] = defaultdict(list)
    for verdict in live:
        if concerns(TableName(verdict.source, verdict.table)):
            place = home(verdict.table, verdict.source)
            apart = place in members and (place.schema or place.database) not in words
            (own[place] if apart else shared[verdict.source]).append(verdict)
    for scope in scopes:
        sources = list(shared) if scope.source is None else [scope.source]
        yield own[scope] + [verdict for source in sources for verdict in shared[source]]
