"""From events to the table's own values, with a warning wherever that cannot be vouched for."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.cdc.connect.schema import Schema
from gatekeeper.cdc.debezium import mongodb
from gatekeeper.cdc.debezium.rows import Layout, names_only
from gatekeeper.cdc.debezium.stand_ins import Doubt, Placeholder, StandIns, is_unsigned
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Row
from gatekeeper.config.exports import Write
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Mark
from gatekeeper.export.topic import rows
from gatekeeper.export.topic.events import Event, committed_us, position_text
from gatekeeper.export.topic.history import History
from gatekeeper.export.topic.rows import Change, Form
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.excerpts import Excerpt
from gatekeeper.model.routes import Route

_STATEMENTS = [route for route in Route if route.knows.statements]
_DOCUMENT_KEY = Layout("other", shape=ColumnSet(columns=(mongodb.SHAPE.by_name[mongodb.ID],)))


@dataclass(frozen=True)
class Kind:
    """The rows of one shape in one era."""

    form: Form
    mark: Mark
    stand_ins: StandIns
    whole: bool
    """False if they do not show the table's columns: truncates, tombstones and some deletes."""

    @cached_property
    def group(self) -> object:
        """Equal for kinds that can share a part, as a table's partitions do."""
        return self.mark.era, frozenset(self.form.read), self.form.shape.key, self.whole


class Decoder:
    def __init__(self, export: Definition, reader: Reader, history: History) -> None:
        self._export, self._reader = export, reader
        self._merges = export.write is Write.MERGE
        self._placeholder = Placeholder(export.settings.placeholder)
        self._doubts: dict[tuple[str, Doubt], str] = {}
        """Each with the first place where it arose."""
        self._keeps_nulls = False
        self._flattened = False
        self._of_documents = False
        self._unsent_document = ""
        """Where a MongoDB update first came without its document."""
        self._fields: Mapping[str, Schema] = {}
        """Of the latest rows, for a key that comes with no schema."""
        self._written: dict[str, Column] = {}
        self._unsent_defaults: dict[str, str] = {}
        """Where an insert first left out each column that has a default."""
        self.follow(history)

    def recall(self, shape: ColumnSet) -> None:
        """Rows were written in this shape."""
        self._written |= shape.by_name

    def follow(self, history: History) -> None:
        self.history = history
        self._kinds: dict[object, Kind] = {}
        self._declared_keys: dict[tuple[int, str], tuple[str, ...]] = {}

    def tombstone(self, event: Event, table: ColumnSet) -> Row | None:
        """As the delete of its key. None if that is no row's key."""
        if not (found := self._reader.read_key(event.origin)):
            return None
        layout, image = found
        if table.by_name.keys() == mongodb.FIELDS.keys() and (id_ := mongodb.id_in(image)):
            layout, image = _DOCUMENT_KEY, {mongodb.ID: id_}
        fields = layout.fields or {name: of for name, of in self._fields.items() if name in image}
        return Row(
            source="",
            table=self._export.table,
            op="d",
            position=event.origin.position(),
            route=layout.route,
            shape=layout.shape or names_only(tuple(image)),
            image=image,
            fields=fields,
        )

    def kind(self, event: Event, row: Row) -> Kind:
        shape, whole = row.shape or names_only(tuple(row.image)), bool(event.row and row.shape)
        if whole and row.fields is not self._fields:
            self._fields = {**self._fields, **row.fields} if row.excerpt else row.fields
        history, fingerprint = self.history, shape.fingerprint
        era = history.era_of(row) if whole else history.present
        key = (self._export.settings.key or self._key(event, row, era)) if self._merges else ()
        if (kind := self._kinds.get((fingerprint, era, key))) is None:
            carried = self._export.columns(shape)
            if whole:
                self.recall(shape := history.completed(shape, era, self._written))
            declared = history.types(era, shape.by_name)
            unsigned = frozenset(
                c.name
                for c in shape.columns
                if is_unsigned(c, row.fields.get(c.name) or self._fields.get(c.name, {}), declared)
            )
            kind = self._kinds[fingerprint, era, key] = Kind(
                Form(self._export, shape.but(key=key), declared, unsigned),
                history.mark(row.position, fingerprint, era),
                StandIns(row, carried, declared, self._placeholder),
                whole,
            )
        return kind

    def change(self, event: Event, row: Row, kind: Kind) -> Change:
        key = self._key(event, row, self.history.find(kind.mark)) if row.op == "d" else ()
        moved = row.op == "c" and event.half == "new"
        values, unchanged, doubts = kind.stand_ins.cleared(row, key, moved=moved)
        if kind.whole and row.excerpt and len(values) < len(kind.form.shape.columns):
            left_out = _left_out(row, kind.form.shape, values)
            if row.excerpt is Excerpt.GIVEN:
                for name in self.history.defaulted(left_out):
                    self._unsent_defaults.setdefault(name, event.place)
            else:
                unchanged += left_out
        self._of_documents |= row.shape is mongodb.SHAPE
        if row.shape is mongodb.SHAPE and values[mongodb.DOCUMENT] is None:
            unchanged.append(mongodb.DOCUMENT)
            if row.op == "u":
                self._unsent_document = self._unsent_document or event.place
        self._keeps_nulls |= kind.stand_ins.keeps_nulls
        for name, doubt in doubts:
            if (choice := self._export.settings.ambiguous.get(name)) is None:
                self._doubts.setdefault((name, doubt), event.place)
            elif choice == "nullify":
                values[name] = None
        if event.row and row.metadata.get("connector") not in ("canal", "maxwell"):
            self._flattened |= "version" not in row.metadata
        reads = self._export.reads
        values |= {
            rows.OP: row.op,
            rows.PARTITION: event.origin.partition,
            rows.OFFSET: event.origin.offset,
            rows.COMMITTED_AT: committed_us(row),
            rows.POSITION: position_text(row.position),
            rows.UNCHANGED: rows.names_text([n for n in unchanged if reads is None or n in reads]),
        }
        return Change(event, values)

    def tell_doubts(self, warn: Callable[[str], None]) -> None:
        """The same one is told in the same words each time."""
        if any(kind.stand_ins.blind for kind in self._kinds.values()):
            warn(
                "its rows have no schema, so their values are written as text, just as they were "
                "encoded, and a default may stand for a null. Give the converter "
                "`schemas.enable=true`"
            )
        for name, place in self._unsent_defaults.items():
            warn(
                f"{place}: an insert lacks {name}, which has a default. It is written as null, "
                "which is wrong under `binlog_row_image=MINIMAL`; set that to `FULL`"
            )
        if place := self._unsent_document:
            warn(
                f"{place}: an update does not carry its document, which is written as null and "
                f"named in {rows.UNCHANGED}. Unless that was deleted at once, {mongodb.SEND_WHOLE}"
            )
        for (name, doubt), place in self._doubts.items():
            if not (doubt is Doubt.DEFAULT and self._keeps_nulls):
                choice = f"`ambiguous: {{{name}: keep}}` or `nullify`"
                warn(f"{place}: {name} {doubt.value}. It is written as sent; say {choice}")

    def tell_blind_spots(self, warn: Callable[[str], None]) -> None:
        """What a merge of this topic will miss, with nothing to show for it when it does."""
        verdict = self.history.verdict
        if self._flattened:
            warn("its rows are flattened, which drops truncates, so the merge will not see one")
        if self._of_documents:
            warn(
                "MongoDB's connector sends nothing for a dropped collection, and does not mark a "
                "snapshot's end, so the merge removes a document only for its own delete"
            )
        elif verdict and not any(route in _STATEMENTS for route in verdict.routes):
            warn(
                "none of its DDL is watched, so the merge will keep values that a statement "
                "rewrites. Watch the connector's schema topic, or on PostgreSQL run: "
                "gatekeeper trigger"
            )

    def _key(self, event: Event, row: Row, era: int) -> tuple[str, ...]:
        """The primary key. A record's is second best, as a connector may be told to use another."""
        shape = row.shape or names_only(tuple(row.image))
        if (at := (era, shape.fingerprint)) not in self._declared_keys:
            self._declared_keys[at] = shape.key or self.history.key(era, shape.by_name)
        if declared := self._declared_keys[at]:
            return declared
        layout, image = self._reader.read_key(event.origin) or (None, {})
        names = (layout and layout.fields) or image
        return tuple(name for name in names if name in shape.by_name)


def _left_out(row: Row, shape: ColumnSet, values: Container[str]) -> list[str]:
    """Under `output_nulls=false`, Maxwell shows a change to null only by the value before it."""
    maxwell = row.earlier_images and row.metadata.get("connector") == "maxwell"
    nulled = row.earlier_images[0] if maxwell else {}
    return [name for name in shape.by_name if name not in values and name not in nulled]
