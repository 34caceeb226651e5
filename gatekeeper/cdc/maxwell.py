"""Maxwell's DDL and rows."""

from collections import defaultdict, deque

from pydantic import Field

from gatekeeper.cdc.debezium.rows import names_only
from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin, Row, holding
from gatekeeper.cdc.statements import changes_tables, script_id
from gatekeeper.ddl.native import column_type
from gatekeeper.model.base import Value
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Observation, Script, Sighting
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, TableId, table_id
from gatekeeper.model.types import UNKNOWN, Choice, Decimal, Sized, Type

_MAX_FORMER = 16
_OPS = {"insert": "c", "update": "u", "delete": "d", "bootstrap-insert": "r"}
_SIZE_NOT_SENT: dict[str, Type] = {
    **dict.fromkeys(("char", "varchar"), Sized("string", UNKNOWN)),
    **dict.fromkeys(("binary", "varbinary"), Sized("bytes", UNKNOWN)),
    "bit": Sized("bits", UNKNOWN),
    "decimal": Decimal(UNKNOWN, UNKNOWN),
}


class _Column(Value):
    name: str
    type: str
    signed: bool = True
    charset: str | None = None
    members: tuple[str, ...] | None = Field(None, alias="enum-values")
    fraction: int | None = Field(None, alias="column-length")

    def canonical(self) -> Column:
        text = self.type + f"({self.fraction})" * bool(self.fraction)
        type_, native = column_type(Dialect.MYSQL, text + " unsigned" * (not self.signed))
        if self.type in _SIZE_NOT_SENT:
            type_, native = _SIZE_NOT_SENT[self.type], self.type
        elif isinstance(type_, Choice) and self.members:
            type_ = Choice(type_.kind, self.members)
            native = str(type_)
        return Column(name=self.name, type=type_, native=native)


class _Table(Value):
    database: str
    table: str
    columns: tuple[_Column, ...]
    key: tuple[str, ...] | None = Field(None, alias="primary-key")

    def sighting(self, source: str, position: Position) -> Sighting:
        shape = ColumnSet(columns=tuple(c.canonical() for c in self.columns), key=self.key)
        table = table_id(source, self.database, self.table)
        return Sighting(table=table, position=position, route=Route.MAXWELL, shape=shape)


class _Ddl(Value):
    database: str
    sql: str
    definition: _Table | None = Field(None, alias="def")
    old: _Table | None = None


class Maxwell:
    """With `output_nulls=false` a null column is left out of a row, just as a dropped one is.

    So it remembers each table's columns, and what the stream has shown of that setting.
    """

    def __init__(self) -> None:
        self._defined: dict[TableId, tuple[str, ...]] = {}
        self._former: defaultdict[TableId, deque[tuple[Position, tuple[str, ...]]]] = defaultdict(
            lambda: deque(maxlen=_MAX_FORMER)
        )
        """Each table's columns before its latest statements, with where those are."""
        self._seen: dict[TableId, tuple[object, tuple[str, ...]]] = {}
        self._writes_nulls: dict[str, bool] = {}

    def message(self, message: Document, source: str, origin: Origin) -> Row | Observation | None:
        if message["type"].startswith(("table-", "database-")):
            return self._ddl(message, source, origin)
        if message["type"] not in _OPS:
            return None
        table = table_id(source, message["database"], message["table"])
        position = _position(message, 1000 * int(message["ts"]), origin)
        # Under a minimal row image a delete has only its key, which tells nothing of nulls.
        deletes = message["type"] == "delete"
        names = (
            tuple(message["data"]) if deletes else self._columns(message, source, table, position)
        )
        return Row(
            source=source,
            table=table,
            op=_OPS[message["type"]],
            position=position,
            route=Route.BARE_ROWS,
            shape=names_only(names),
            image=message["data"],
            earlier_images=(message["old"],) if message.get("old") else (),
            metadata={"connector": "maxwell", "ts_ms": position.at_ms},
        )

    def _ddl(self, message: Document, source: str, origin: Origin) -> Observation | None:
        position = _position(message, int(message["ts"]), origin)
        name = message.get("table")
        named = [table_id(source, message["database"], name)] if name else []
        with holding(source, named, position):
            ddl = _Ddl.model_validate(message)
            fallback = [ddl.definition.sighting(source, position)] if ddl.definition else []
            # A table that is first met in an ALTER is judged against what it was before.
            before = [ddl.old.sighting(source, position).but(adopt=True)] if ddl.old else []
        for defined in fallback:
            old = tuple(before[0].shape.by_name) if before else ()
            self._former[defined.table].append((position, old))
            self._defined[defined.table] = tuple(defined.shape.by_name)
            self._seen.pop(defined.table, None)
        if not changes_tables(ddl.sql, charsets=True):
            return None
        # A statement on several tables comes once for each, and must be folded once.
        identity = message.get("position") or message.get("gtid") or position.at_ms
        script = Script(
            id=script_id(identity, ddl.sql, None if "position" in message else ddl.database),
            dialect=Dialect.MYSQL,
            database=ddl.database,
            ddl=ddl.sql,
            position=position,
            fallback=tuple(fallback),
            found={old.table: old.shape for old in before},
        )
        return Observation(source=source, events=(*before, script))

    def _columns(self, row: Document, source: str, table: TableId, at: Position) -> tuple[str, ...]:
        names, old = tuple(row["data"]), row.get("old") or {}
        schema_id, before = self._seen.get(table, (None, self._defined.get(table, ())))
        if (earlier := self._columns_when(table, at)) is not None:
            before = earlier
        same_schema = schema_id is not None and schema_id == row.get("schema_id")
        if None in row["data"].values():
            self._writes_nulls[source] = True
        elif old.keys() - names or (same_schema and names != before):
            self._writes_nulls[source] = False
        # Where Maxwell sends DDL, that tells of a drop, and a missing column is taken for a null.
        if not self._writes_nulls.get(source, table not in self._defined):
            names = tuple(dict.fromkeys((*before, *names, *old)))
        if earlier is None:
            self._seen[table] = row.get("schema_id"), names
        return names

    def _columns_when(self, table: TableId, at: Position) -> tuple[str, ...] | None:
        """For a row that may be older than a statement read before it, from another topic.

        Those that the table surely had then. A later one, filled in, would read as its own change.
        """
        possible: list[tuple[str, ...]] = []
        for statement, columns in reversed(self._former.get(table, ())):
            order = at.compare(statement)
            order = (
                (at.at_ms or 0) // 1000 - (statement.at_ms or 0) // 1000 if order is None else order
            )
            if order > 0:
                break
            possible = [columns] if order < 0 else [*(possible or [self._defined[table]]), columns]
        if not possible:
            return None
        return tuple(name for name in possible[0] if all(name in each for each in possible))


def _position(message: Document, at_ms: int, origin: Origin) -> Position:
    file, _, pos = (message.get("position") or "").rpartition(":")
    known = {name: message.get(name) for name in ("server_id", "gtid")}
    return source_position({"file": file, "pos": pos, "ts_ms": at_ms, **known}, origin)
