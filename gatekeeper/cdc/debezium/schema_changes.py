"""Debezium's schema-change records, and those of its internal schema history."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from gatekeeper.cdc.debezium import version_1
from gatekeeper.cdc.debezium.table_changes import DIALECTS, CamelCase, TableChange, id_pieces
from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin, holding
from gatekeeper.cdc.statements import changes_tables, script_id, tables_named
from gatekeeper.ddl.blanking.script import for_display
from gatekeeper.ddl.fold import DDL_CHARS
from gatekeeper.ddl.hints import Hints, hints
from gatekeeper.model.columns import Column
from gatekeeper.model.events import (
    DatabaseDropped,
    Dropped,
    Event,
    Observation,
    RowsAdded,
    RowsRemoved,
    Script,
    Sighting,
    Unfollowed,
    VersioningChanged,
)
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.sources import SourceSettings
from gatekeeper.model.tables import Dialect, TableId, table_id

_Hint = TypeVar("_Hint")
_STREAMING = (None, False, "false", "incremental")
_STAMPED_WITH_THE_ROW_BEFORE = ("sqlserver", "db2")
"""Their ALTER has the position of the last row in the old shape, so it is put just after that."""
_LAST = 1 << 52
_NO_HINTS = Hints({}, {}, (), ())
_MAY_SAY_MORE = re.compile(r"(?i)\b(?:srid|ref_system_id|as)\b")
"""A snapshot has a CREATE for every table, and only these are worth parsing."""
_ORACLE_NAME = r'(?:"[^"]+"|[\w$#]+)'
_ORACLE_RENAME = re.compile(
    rf"(?is)\s*(?:ALTER\s+TABLE\s+(?:{_ORACLE_NAME}\.)?(?P<table>{_ORACLE_NAME})\s+)?"
    rf"RENAME\s+(?P<column>COLUMN\s+)?(?:(?P<old>{_ORACLE_NAME})\s+)??TO\s+(?P<new>{_ORACLE_NAME})"
)


class _Record(CamelCase):
    database_name: str | None = None
    ddl: str | None = None
    table_changes: tuple[TableChange, ...] | None = None


def schema_change(
    document: Document, origin: Origin, sources: Mapping[str, SourceSettings]
) -> Observation | None:
    source = document["source"]
    database = document.get("databaseName") or source.get("db") or source.get("database")
    if "position" in document:
        # The history names no connector, and its `source` is only the connector's partition.
        place = {"db": database, **document["position"]}
        place.setdefault("ts_sec", (document.get("ts_ms") or 0) // 1000)
        name, connector = source["server"], _connector(place)
    else:
        place, name, connector = source, source["name"], source.get("connector") or "mysql"
    position, snapshot = source_position(place, origin), place.get("snapshot") not in _STREAMING
    if connector in _STAMPED_WITH_THE_ROW_BEFORE and position.in_source and not snapshot:
        # With no change's LSN, all that is known of that row is its commit.
        known = position.order if place.get("change_lsn") else position.order[:3]
        position = position.but(order=(*known, _LAST))
    settings = sources.get(name, SourceSettings())
    if connector == "db2":
        # Its snapshot says `TESTDB`, its stream says nothing, and its rows say `testdb`.
        database = source.get("db") or settings.database
    context = _Context(name, connector, database or None, position, settings)
    with holding(name, context.tables_of(document), context.position):
        record = _Record.model_validate(document)
        change = _Change(context, record, context.is_mysql and version_1.is_version_1(document))
        events = tuple(change.events(snapshot))
    return Observation(source=name, events=events) if events else None


def _connector(position: Document) -> str:
    match position:
        case {"scn": _}:
            return "oracle"
        case {"commit_lsn": lsn}:
            return "db2" if len(lsn or "") > len("00000027:00000758:0005") else "sqlserver"
        case {"gtids": str(gtids)} if gtids and ":" not in gtids:
            return "mariadb"
    return "mysql"


@dataclass(frozen=True)
class _Context:
    source: str
    connector: str
    database: str | None
    position: Position
    settings: SourceSettings

    @property
    def is_mysql(self) -> bool:
        return self.dialect in (Dialect.MYSQL, Dialect.MARIADB)

    @property
    def dialect(self) -> Dialect | None:
        return DIALECTS.get(self.connector)

    def table(self, quoted_id: str) -> TableId:
        pieces = id_pieces(quoted_id)
        whole = 2 if self.is_mysql else 3
        if self.connector == "db2":
            pieces = pieces[-2:]
        return table_id(self.source, self.database if len(pieces) < whole else None, *pieces)

    def tables_of(self, document: Document) -> Iterator[TableId]:
        """Whatever tables a record names, however malformed the rest of it is."""
        changes, ddl, source = document.get("tableChanges"), document.get("ddl"), document["source"]
        for change in changes if isinstance(changes, list) else ():
            if isinstance(change, dict) and isinstance(change.get("id"), str):
                yield self.table(change["id"])
        if self.dialect and isinstance(ddl, str):
            yield from tables_named(ddl, self.dialect, self.source, self.database)
        elif isinstance(names := source.get("table"), str):
            for name in names.split(","):
                yield table_id(self.source, self.database, source.get("schema"), name)


class _Change:
    def __init__(self, context: _Context, record: _Record, of_version_1: bool) -> None:
        self._context, self._of_version_1 = context, of_version_1
        self._changes = record.table_changes
        self._text = "" if record.ddl in (None, "N/A") else record.ddl or ""
        self._at = context.position
        # The lexer of PostgreSQL is the nearest to the standard's, and so to Oracle's and Db2's.
        shown = for_display(self._text, context.dialect or Dialect.POSTGRES)
        self._ddl = shown.strip()[:DDL_CHARS] or None

    def events(self, snapshot: bool) -> Iterator[Event]:
        changes = self._changes or ()
        described = [c for c in changes if c.type == "DROP" or (c.table and c.table.columns)]
        if snapshot and (self._text.lstrip()[:4].upper() == "DROP" or _only_drops(changes)):
            return  # A snapshot starts by dropping whatever it is about to describe.
        if not described or len(described) < len(changes):
            yield from self._from_text()
            return
        if self._builds_on_the_past(described):
            yield from self._from_text(told := tuple(map(self._sighting, described)))
            # The fold passes over a new index, which may be all that has shown the table yet.
            yield from (each.but(adopt=True) for each in told if not each.renamed_from)
            return
        # A departure comes before the arrival that may undo it.
        yield from filter(None, map(self._departure, described))
        sightings = (self._sighting(change) for change in described if change.type != "DROP")
        yield from (each.but(snapshot=True) if snapshot else each for each in sightings)
        if any(change.type == "ALTER" for change in described):
            for table in self._hints.rows_removed:
                yield RowsRemoved(table=table, position=self._at, ddl=self._ddl)
            for table in self._hints.rows_added:
                yield RowsAdded(table=table, position=self._at, ddl=self._ddl)
            for table, on in self._hints.versioned.items():
                yield VersioningChanged(table=table, versioned=on, position=self._at, ddl=self._ddl)

    def _builds_on_the_past(self, described: list[TableChange]) -> bool:
        """Whether only a fold can tell the defaults and members of the columns that it leaves."""
        context = self._context
        if not (self._of_version_1 and context.dialect and self._text) or self._created:
            return False
        tables = {context.table(change.id) for change in described if change.type != "DROP"}
        named = set(tables_named(self._text, context.dialect, context.source, context.database))
        # If the server's names are not the statement's, the fold would change another table.
        misspelled = {id_.lower() for id_ in named - tables} & {id_.lower() for id_ in tables}
        return len(tables) == len(described) and (
            context.settings.lower_case_table_names or not misspelled
        )

    def _departure(self, change: TableChange) -> Dropped | None:
        table = self._context.table(change.id)
        if change.type == "DROP":
            return Dropped(table=table, position=self._at, ddl=self._ddl)
        old = self._context.table(change.previous_id) if change.previous_id else None
        if old is None and change.type == "ALTER":
            for before, after in self._hints.table_renames.items():
                if after.lower() == table.lower():
                    # With `lower_case_table_names`, the server's names are not the statement's.
                    source = len(self._context.source)
                    old = (
                        before
                        if after == table
                        else TableId(table[:source] + before[source:].lower())
                    )
        if old in (None, table):
            return None
        return Dropped(table=old, position=self._at, ddl=self._ddl, renamed_to=table)

    def _sighting(self, change: TableChange) -> Sighting:
        assert change.table
        table, shape = self._context.table(change.id), change.table.shape(self._context.connector)
        telling = change.type == "ALTER" or _MAY_SAY_MORE.search(self._text)
        told, departure = self._hints if telling else _NO_HINTS, self._departure(change)
        rewritten = _of_table(told.rewritten, table)
        if self._of_version_1:
            shape = version_1.completed(shape, self._created or told.defined.values())
        return Sighting(
            table=table,
            position=self._at,
            ddl=self._ddl,
            route=Route.TABLE_CHANGES,
            encodings=change.table.encodings(self._context.connector, shape),
            shape=told.with_srids(shape),
            expressions=told.expressions(shape),
            period=told.period,
            renamed_from=departure.table if departure else None,
            renames=_of_table(told.column_renames, table),
            rewritten={name: how for name in shape.by_name if (how := rewritten.get(name.lower()))},
            # The connector reports no default for an expression, such as `DEFAULT ('{}')`.
            backfilled=tuple(
                column.name
                for column in shape.columns
                if column.default is None and column.name.lower() in told.defaulted
            ),
            dialect=self._context.dialect,
        )

    def _from_text(self, fallback: tuple[Sighting, ...] = ()) -> Iterator[Event]:
        context, at, ddl = self._context, self._at, self._ddl
        if not (context.dialect and self._text):
            yield from self._undescribed()
        elif not changes_tables(self._text, context.dialect):
            return
        elif databases := self._hints.dropped_databases:
            yield from (DatabaseDropped(database=name, position=at, ddl=ddl) for name in databases)
        elif not self._of_version_1 and (spare := self._step_of_a_swap()):
            yield Dropped(table=spare[0], position=at, ddl=ddl, renamed_to=spare[1])
        else:
            yield Script(
                id=script_id(at.log, at.order, at.server, context.database, self._text),
                dialect=context.dialect,
                database=context.database,
                ddl=self._text,
                position=at,
                fallback=fallback,
            )

    def _undescribed(self) -> Iterator[Event]:
        for change in self._changes or ():
            table, cause = self._context.table(change.id), "the record does not describe the table"
            yield Unfollowed(table=table, position=self._at, ddl=self._ddl, cause=cause)

    def _step_of_a_swap(self) -> tuple[TableId, TableId] | None:
        """A rename to a name that the same statement gives up again, which is why it has no table.

        The other rename with no table is that of a shadow copy which the connector never saw. A
        shadow is named after its original, and is left to the fold, which may know its shape.
        """
        match self._changes, list(self._hints.table_renames.items()):
            case (), [(old, new)] if new.rpartition(".")[2] not in old.rpartition(".")[2]:
                return old, new
        return None

    @cached_property
    def _created(self) -> tuple[Column, ...]:
        dialect = self._context.dialect
        return version_1.created_columns(self._text, dialect) if dialect else ()

    @cached_property
    def _hints(self) -> Hints:
        context = self._context
        if context.dialect:
            return hints(
                self._text, context.dialect, source=context.source, database=context.database
            )
        found = _ORACLE_RENAME.match(self._text)
        if not (found and self._changes):
            return _NO_HINTS
        table = context.table(self._changes[0].id)
        old, new = _oracle_name(found["old"] or found["table"] or ""), _oracle_name(found["new"])
        if found["column"]:
            return Hints({table: {old: new}}, {}, (), ())
        return Hints({}, {table_id(table.removesuffix(f".{new}"), old): table}, (), ())


def _of_table(hinted: dict[TableId, dict[str, _Hint]], table: TableId) -> dict[str, _Hint]:
    return next((hint for id_, hint in hinted.items() if id_.lower() == table.lower()), {})


def _only_drops(changes: tuple[TableChange, ...]) -> bool:
    return {change.type for change in changes} == {"DROP"}


def _oracle_name(written: str) -> str:
    return written[1:-1] if written.startswith('"') else written.upper()
