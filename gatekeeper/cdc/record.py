"""What the readers are given, and what they give back."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from json import JSONDecodeError
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from gatekeeper.cdc.connect.schema import Schema, python_value
from gatekeeper.model.admission import Claim
from gatekeeper.model.backfills import vouched_for
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.events import Observation, RowsRemoved, Sighting, Unfollowed
from gatekeeper.model.excerpts import Excerpt
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import Position
from gatekeeper.model.record_keys import RecordKey
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, TableId

Document: TypeAlias = Mapping[str, Any]
"""A decoded JSON object or Avro record."""


@dataclass(frozen=True, slots=True)
class Origin:
    """All of a Kafka record but its value. A file's records have an offset and no topic."""

    topic: str = ""
    partition: int = 0
    offset: int = 0
    timestamp_ms: int | None = None
    key: bytes | None = field(default=None, repr=False)
    headers: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)

    def position(self, at_ms: int | None = None) -> Position:
        """Stands in for the source's own position, where the record has none."""
        log = f"{self.topic}/{self.partition}"
        return Position(
            text=f"{log}@{self.offset}" if self.topic else f"record {self.offset + 1}",
            log=log,
            order=(self.offset,),
            at_ms=at_ms or self.timestamp_ms,
            record=(log, self.offset),
            record_ms=self.timestamp_ms,
        )


class KeyForm(NamedTuple):
    """What the keys that have the same columns have in common, without their being decoded."""

    start: bytes = b""
    """Their schema, or its id."""
    header: str | None = None
    """The one that has `start`, unless the key itself has."""
    pattern: re.Pattern[bytes] | None = None
    """For those with no schema."""

    def fits(self, key: bytes, headers: Mapping[str, bytes | None]) -> bool:
        if self.pattern:
            return self.pattern.match(key) is not None
        return headers.get(self.header) == self.start if self.header else key.startswith(self.start)


@dataclass(frozen=True, slots=True)
class Row:
    """A change to a table's data."""

    source: str
    table: TableId
    op: str
    """Debezium's letter: `c` insert, `u` update, `d` delete, `r` snapshot read, `t` truncate."""
    position: Position
    route: Route
    shape: ColumnSet | None
    """Null if the record does not show one: a truncate, or a delete that holds only a key."""
    image: Document = field(repr=False)
    """The row as it was encoded: after the change, or before a delete."""
    fields: Mapping[str, Schema] = field(default_factory=dict, repr=False)
    """Each column's Connect schema, where the record has one."""
    schema_id: str | None = None
    dialect: Dialect | None = None
    further_images: tuple[Document, ...] = field(default=(), repr=False)
    partial: bool = False
    """Its record names no database, so `table` may be short of its table's whole id."""
    earlier_images: tuple[Document, ...] = field(default=(), repr=False)
    """For an update, what each image was before, if that is logged. Some hold only what changed."""
    metadata: Document = field(default_factory=dict, repr=False)
    """Debezium's `source` block, or what the record has of it."""

    tells_op: bool = True
    """A flattened row may not, and then an update reads as an insert."""
    record_key: RecordKey = None
    key_form: KeyForm | None = field(default=None, repr=False)
    documents: tuple[str, ...] = ()
    """The columns that the format itself says hold JSON, which are judged with no config."""
    event_type: str = ""
    """An outbox event's type, if its record tells. Each type's documents have their own outline."""
    updated_fields: str | None = field(default=None, repr=False)
    """What a MongoDB update set, as JSON by dotted path, where it does not carry its document."""
    unfolded: str | None = field(default=None, repr=False)
    """What is judged of an outbox's envelope whose payload is JSON within a string.

    `{"payload": "{\\"total\\": 1}"}` is judged as `{"payload": {"total": 1}}`."""

    @property
    def excerpt(self) -> Excerpt | None:
        if self.op == "d" and self._may_be_its_key():
            return Excerpt.KEY
        if self.op == "c" and self.metadata.get("connector") in ("maxwell", "canal"):
            return Excerpt.GIVEN
        return Excerpt.CHANGES if self.op in ("u", "d") or not self.tells_op else None

    def _may_be_its_key(self) -> bool:
        """A delete's schema is otherwise the table's, even where its values are not logged."""
        if self.shape is None or self.route is Route.BARE_ROWS:
            return True
        if self.record_key:
            return self.shape.by_name.keys() <= {*self.record_key}
        return all(column.nullable is False for column in self.shape.columns)

    def each(self) -> list["Row"]:
        """Itself, and the other rows of its record. Only Canal puts several in one."""
        if not self.further_images:
            return [self]
        return [
            replace(self, image=image, further_images=(), earlier_images=earlier)
            for at, image in enumerate((self.image, *self.further_images))
            for earlier in [self.earlier_images[at : at + 1]]
        ]

    def values(self) -> dict[str, object]:
        """The image by column name, with decimals, dates, times and bytes as Python's own."""
        if not self.fields or not self.image:
            return dict(self.image)
        return {
            name: python_value(schema, self.image.get(schema["field"]))
            for name, schema in self.fields.items()
        }

    def claim(self) -> Claim:
        name = TableName(self.source, self.table, self.partial)
        fingerprint = self.shape.fingerprint if self.shape else None
        return Claim(name, fingerprint, self.position, self.record_key, self.excerpt, self.shape)

    def sighting(self) -> Sighting | None:
        """Of a delete that shows no shape, that is its key."""
        if (shape := self.shape) is None and self.op == "d" and self.record_key:
            shape = ColumnSet(columns=tuple(Column(name=name) for name in self.record_key))
        if shape is None:
            return None
        inline = self.route is Route.JSON_ROWS
        postgres = self.metadata.get("connector") == "postgresql" or self.position.log == "lsn"
        return Sighting(
            table=self.table,
            position=self.position,
            route=self.route,
            shape=shape,
            excerpt=self.excerpt,
            record_key=self.record_key,
            backfilled=vouched_for(shape, Dialect.POSTGRES if postgres else None),
            schema_id=self.schema_id,
            wire_schema=tuple(map(dict, self.fields.values() if inline else ())),
            dialect=self.dialect,
            partial=self.partial,
        )

    def observation(self) -> Observation | None:
        event: RowsRemoved | Sighting | None = self.sighting()
        if self.op == "t":
            event = RowsRemoved(table=self.table, position=self.position, partial=self.partial)
        return Observation(source=self.source, events=(event,)) if event else None


class Unreadable(InputError):
    """A record that cannot be used. The message quotes none of its values."""

    def __init__(
        self, cause: str, source: str = "", tables: Mapping[TableId, Position] | None = None
    ) -> None:
        """`tables` are those that the record is known to have changed, and where."""
        super().__init__(cause)
        events = tuple(
            Unfollowed(table=table, position=position, cause=cause)
            for table, position in (tables or {}).items()
        )
        self.table = events[0].table if events else None
        self.holds = Observation(source=source, events=events) if events else None
        """Says that those tables changed, so that the lost record never reads as no change."""


@contextmanager
def holding(
    source: str = "", tables: Iterable[TableId] = (), position: Position | None = None
) -> Iterator[None]:
    """Turns whatever goes wrong in reading a record into `Unreadable`, holding these tables."""
    try:
        yield
    except (Unreadable, Unavailable):
        raise
    except Exception as error:  # Even a bug of ours must cost one record, and not the stream.
        held = dict.fromkeys(tables, position) if position else None
        raise Unreadable(_cause(error), source, held) from None


def _cause(error: Exception) -> str:
    """Python's and pydantic's own messages can quote a row's values, so none is passed on."""
    match error:
        case InputError():
            return str(error)
        case JSONDecodeError():
            return f"not JSON: {error.msg} at character {error.pos}"
        case UnicodeError():
            return "neither JSON text nor Avro in Confluent's wire format"
        case RecursionError():
            return "the value is nested too deeply"
        case ValidationError():
            problem = error.errors(include_input=False)[0]
            where = ".".join(map(str, problem["loc"]))
            return f"{where}: " * bool(where) + problem["msg"].removeprefix("Value error, ")
    return f"a member that its format needs is missing or malformed ({type(error).__name__})"
