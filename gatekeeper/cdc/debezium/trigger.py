"""The logical messages of our PostgreSQL event trigger, which is in `trigger.sql`."""

from base64 import b64decode
from collections.abc import Container, Iterator, Mapping
from typing import Any, Literal

from gatekeeper.cdc.positions import source_position
from gatekeeper.cdc.record import Document, Origin
from gatekeeper.ddl.native import column_default, column_type
from gatekeeper.ddl.postgres.conversions import conversion
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.types.postgres import Declared, resolve, spelled
from gatekeeper.model.base import Value
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import (
    Dropped,
    Identity,
    IdentityChanged,
    Observation,
    Rewrite,
    RowsAdded,
    Sighting,
    StreamEvent,
    Unpublished,
)
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, table_id
from gatekeeper.model.types import Choice, Field, List, Opaque, Record, Type

PREFIX = "gatekeeper"

_CAUSES = {
    "logging": "{it} was set UNLOGGED",
    "table": "{it} left the publication {publication}",
    "operations": "the publication {publication} no longer sends {names}",
    "rows": "the publication {publication} has a new row filter for it",
    "columns": "the publication {publication} no longer lists it",
}


class _Type(Value):
    """Exactly one member is set."""

    name: str = ""
    element: "_Type | None" = None
    members: tuple[str, ...] | None = None
    fields: "tuple[_Field, ...] | None" = None

    @property
    def labels(self) -> set[str]:
        return self.element.labels if self.element else set(self.members or ())

    def canonical(self) -> Type:
        if self.element:
            return List(self.element.canonical(), optional=True)
        if self.members is not None:
            return Choice("enum", self.members)
        if self.fields is not None:
            return Record(tuple(Field(f.name, f.type.canonical(), True) for f in self.fields))
        return column_type(Dialect.POSTGRES, self.name)[0]


class _Field(Value):
    name: str
    type: _Type


class _Column(_Field):
    number: int
    """A column keeps its number when it is renamed, and a number is never used again."""
    native: str
    nullable: bool
    generated: bool = False
    default: str | None

    def canonical(self, *, listed: bool = True) -> Column:
        type_ = self.type.canonical()
        return Column(
            name=self.name,
            type=type_,
            native=column_type(Dialect.POSTGRES, self.native)[1],
            nullable=self.nullable,
            default=column_default(Dialect.POSTGRES, self.default, type_),
            logged=listed and not self.generated,
        )

    def is_of(self, declared: Declared) -> bool:
        """The statement's search path is not known, so a type is told by its last name."""
        return f".{self.native.removesuffix('[]')}".endswith(f".{spelled(declared.name[-1:])}")


class _Table(Value):
    name: tuple[str, str]
    """The schema's and the table's."""
    columns: tuple[_Column, ...]
    key: tuple[str, ...]
    partitions: tuple[tuple[str, str], ...] | None = None
    """At any depth. The first release's trigger does not say, which is not to say none."""

    def shape(self, unlisted: Container[str] = ()) -> ColumnSet:
        columns = (c.canonical(listed=c.name not in unlisted) for c in self.columns)
        return ColumnSet(columns=tuple(columns), key=self.key)

    def keyed(self, identity: Identity) -> Identity:
        return identity.but(columns=self.key) if identity.kind == "default" else identity


class _IdentityChange(Value):
    """Of the table, or of some of its partitions. Each side has the column names of its time."""

    before: Identity
    after: Identity


class _Loss(Value):
    """What one publication no longer sends of the table."""

    publication: str
    what: Literal["logging", "table", "operations", "rows", "columns"]
    names: tuple[str, ...] = ()
    partition: bool = False

    @property
    def cause(self) -> str:
        it, names = "a partition" if self.partition else "it", ", ".join(self.names)
        return _CAUSES[self.what].format(it=it, publication=self.publication, names=names)


class _Conversion(Value):
    """What the statement did to the values of one column."""

    column: str
    how: Rewrite | None = None
    using: str = ""
    """Given in place of `how` where it is only the column's name in casts and calls."""

    def rewrite(self, old: _Column | None, new: _Column) -> Rewrite | None:
        """The old column is not known after a crash, which empties the trigger's memory."""
        if self.how:
            return self.how
        # Loaded when first used, as `ddl.dialects` loads it.
        from gatekeeper.ddl.postgres.parser import parse_casts

        try:
            casts = parse_casts(self.using, new.name)
        except Unreadable:
            return Rewrite.UNSEEN
        if casts is None:
            return Rewrite.COMPUTED
        types = [_cast_type(cast, old or new, new) for cast in casts]
        return conversion(old.type.canonical() if old else None, types, new.type.canonical())


class _Change(Value):
    version: Literal[1]
    before: _Table | None
    after: _Table | None
    conversions: tuple[_Conversion, ...] = ()
    identities: tuple[_IdentityChange, ...] = ()
    unpublished: tuple[_Loss, ...] = ()
    restated: bool = False
    """That list stands for those that its transaction has sent of the table so far."""
    unlisted: tuple[str, ...] = ()
    """The columns that its publications' column lists leave out."""
    attached: bool = False
    """It has a new partition that is not empty."""
    created: bool = False
    """Without this, a table with no `before` may only be one that the trigger has forgotten."""
    writes: int | None = None
    transaction: str | None = None
    commits: bool = False
    """It ends the transaction, and its tables stand only for the first release's sake."""

    @property
    def found(self) -> ColumnSet | None:
        """The shape from which its transaction's later statements may be judged, if known."""
        before, after = self.before, self.after
        if self.writes is None:
            return None
        if before and after and before.name == after.name:
            return before.shape()
        return ColumnSet(columns=()) if self.created else None


def logical_message(event: Document, origin: Origin) -> Observation | None:
    """None for another application's message."""
    if event["message"].get("prefix") != PREFIX:
        return None
    source = event["source"]
    change = _Change.model_validate_json(_content(event["message"]["content"]))
    database, position = table_id(source["name"], source["db"]), source_position(source, origin)
    return Observation(
        source=source["name"],
        events=() if change.commits else tuple(_events(change, database, position)),
        transaction=change.transaction,
        commits=change.commits,
    )


def _events(
    change: _Change, database: str, position: Position
) -> Iterator[Sighting | Dropped | StreamEvent]:
    before, after = change.before, change.after
    left = None
    if before and (after is None or after.name != before.name):
        left, renamed_to = (
            table_id(database, *before.name),
            after and table_id(database, *after.name),
        )
        yield Dropped(table=left, position=position, renamed_to=renamed_to)
    if after:
        old_names = {column.number: column.name for column in before.columns} if before else {}
        sighting = Sighting(
            table=table_id(database, *after.name),
            position=position,
            route=Route.TRIGGER,
            shape=after.shape(change.unlisted),
            renamed_from=left,
            before=change.found,
            writes=change.writes,
            republished=change.restated,
            renames={
                old: column.name
                for column in after.columns
                if (old := old_names.get(column.number, column.name)) != column.name
            },
            rewritten=dict(_rewrites(before, after, change.conversions)),
            dialect=Dialect.POSTGRES,
            partitions=after.partitions and tuple(table_id(database, *p) for p in after.partitions),
        )
        yield sighting
        yield from _of_the_stream(change, sighting)


def _of_the_stream(change: _Change, seen: Sighting) -> Iterator[StreamEvent]:
    where: dict[str, Any] = {"table": seen.table, "position": seen.position, "writes": seen.writes}
    if change.attached:
        yield RowsAdded(**where)
    for before, after in _identities(change, seen.renames):
        yield IdentityChanged(**where, before=before, after=after)
    of_columns = [loss for loss in change.unpublished if loss.what == "columns"]
    if of_events := [loss for loss in change.unpublished if loss not in of_columns]:
        yield Unpublished(**where, cause=_causes(of_events))
    if of_columns:
        columns = dict.fromkeys(name for loss in of_columns for name in loss.names)
        yield Unpublished(**where, cause=_causes(of_columns), columns=tuple(columns))


def _identities(change: _Change, renames: Mapping[str, str]) -> Iterator[tuple[Identity, Identity]]:
    """Not one whose columns were only renamed."""
    if change.before and change.after:
        for each in change.identities:
            before, after = change.before.keyed(each.before), change.after.keyed(each.after)
            before = before.but(columns=[renames.get(name, name) for name in before.columns])
            if before != after:
                yield before, after


def _causes(losses: list[_Loss]) -> str:
    return "; ".join(dict.fromkeys(loss.cause for loss in losses))


def _rewrites(
    before: _Table | None, after: _Table, conversions: tuple[_Conversion, ...]
) -> Iterator[tuple[str, Rewrite]]:
    olds = {column.name: column for column in before.columns} if before else {}
    news = {column.name: column for column in after.columns}
    for each in conversions:
        old, new = olds.get(each.column), news.get(each.column)
        if new and (old or not before) and (how := each.rewrite(old, new)):
            yield new.name, how
    numbers = {column.number for column in after.columns}
    converted = {each.column for each in conversions}
    for name in (name for name in olds if name in news):
        old, new = olds[name], news[name]
        if old.number not in numbers:
            yield name, Rewrite.REPLACED
        # PostgreSQL cannot drop a member, so one that the same type has lost was renamed.
        elif (
            old.type.labels - new.type.labels and old.native == new.native and name not in converted
        ):
            yield name, Rewrite.RELABELLED


def _cast_type(cast: Declared, *columns: _Column) -> Type:
    """A type that users defined is known only if the column has it, or had it."""
    type_, _ = resolve(cast)
    if isinstance(type_.element if isinstance(type_, List) else type_, Opaque):
        return next((column.type.canonical() for column in columns if column.is_of(cast)), type_)
    return type_


def _content(encoded: bytes | str) -> bytes:
    """Undoes `binary.handling.mode`. The content starts with `{`, which tells hex from base64."""
    if isinstance(encoded, bytes):
        return encoded
    return bytes.fromhex(encoded) if encoded[:2].lower() == "7b" else b64decode(encoded, b"-_")
