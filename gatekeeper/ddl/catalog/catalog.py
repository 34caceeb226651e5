"""One source's tables and types, kept as JSON text in a mapping that the caller owns."""

import json
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from gatekeeper.ddl.catalog.records import Attribute, Record, Table, UserType
from gatekeeper.ddl.catalog.search import WordIndex, as_stored
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.tables import Dialect, TableId, table_id
from gatekeeper.model.types import Choice, List

R = TypeVar("R", bound=Record)
Journal = dict[str, str | None]
"""The text that each changed key had before, or None if it was absent."""


class Catalog:
    """All state is in `records`, so that a catalog costs nothing to build and is saved with it.

    Once they have been written by another way, make a new catalog: this one may have indexed them.
    """

    def __init__(
        self, records: MutableMapping[str, str], source: str, *, lower_case: bool = False
    ) -> None:
        self.source, self.lower_case = source, lower_case
        self._records = records
        self._journals: list[Journal] = []
        self._word_index = WordIndex(records)

    def spelled(self, name: str) -> str:
        """The name of a table, a schema or a database, as its server knows it."""
        return name.lower() if self.lower_case else name

    def shape(self, table: TableId) -> ColumnSet | None:
        """None for a table that was never seen, or that could not be followed."""
        found = self.get(Table, table)
        return found.shape if found else None

    def partitions(self, table: TableId) -> list[TableId]:
        found = self.get(Table, table)
        return list(map(TableId, found.partitions)) if found else []

    def define(
        self,
        table: TableId,
        shape: ColumnSet,
        dialect: Dialect,
        partitions: Sequence[str] | None = None,
    ) -> None:
        """Seeds a table from another route's view of it, so that later DDL folds on top."""
        earlier = self.get(Table, table)
        # What a column set does not carry is kept from the definition that it replaces.
        seed = earlier or Table(id=table, dialect=dialect)
        if partitions is not None and seed.partitions != list(partitions):
            seed.partitions = list(partitions)
            self.put(seed)
        if earlier and earlier.shape == shape:
            return
        known = {column.name: vars(column) | {"encoding": None} for column in seed.columns}
        seed.columns = [Attribute(**known.get(c.name, {}) | vars(c)) for c in shape.columns]
        key = None if shape.key is None else list(shape.key)
        seed.key_name = seed.key_name if key == seed.key else None
        seed.key, seed.unknown, seed.seeded = key, None, True
        if dialect is Dialect.POSTGRES:
            for column in seed.columns:
                self._learn_enum(table, column)
        self.put(seed)

    def forget(self, table: TableId) -> None:
        self.remove(Table, table)

    def get(self, kind: type[R], id_: str) -> R | None:
        key = self._key(kind, id_)
        return None if key is None else kind.model_validate_json(self._records[key])

    def text(self, key: str) -> str | None:
        """A record as it is stored, under a key that a journal gave."""
        return self._records.get(key)

    def has(self, kind: type[Record], id_: str) -> bool:
        return self._key(kind, id_) is not None

    def put(self, record: Record) -> None:
        fields = {"version": record.version} | record.model_dump(exclude_defaults=True)
        blind = isinstance(record, Table) and record.dialect is Dialect.SQLSERVER
        key = (record.id.lower() if blind else record.id) + record.suffix
        self._write(key, json.dumps(fields, separators=(",", ":")))

    def remove(self, kind: type[Record], id_: str) -> None:
        if (key := self._key(kind, id_)) is not None:
            self._write(key, None)

    def mentioning(self, kind: type[R], *names: str) -> list[R]:
        """The records that hold each of these names anywhere, and perhaps some longer name's."""
        needles = list(map(as_stored, names))
        found = ((key, self._records[key]) for key in self._word_index.candidates(*names))
        return [
            kind.model_validate_json(record)
            for key, record in found
            if all(map(record.__contains__, needles)) and kind_of(key) is kind
            if self._is_ours(key)
        ]

    def remove_under(self, prefix: str) -> None:
        """Removes a database or a schema, with all that is in it."""
        for key in self._word_index.candidates(prefix):
            if key.startswith((f"{prefix}.", f"{prefix}#")):
                self._write(key, None)

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """Notes what the block changes, and undoes it if the block raises."""
        journal: Journal = {}
        self._journals.append(journal)
        try:
            yield journal
        except BaseException:
            self.restore(journal)
            raise
        finally:
            self._journals.pop()

    def restore(self, journal: Journal) -> None:
        for key, text in list(journal.items()):
            self._write(key, text)

    def tables_in(self, journal: Journal) -> Iterator[tuple[Table | None, Table | None]]:
        """Each table that was written, before and after."""
        for key, text in list(journal.items()):
            if kind_of(key) is Table:
                yield Table.model_validate_json(text) if text else None, self.get(Table, key)

    def _write(self, key: str, text: str | None) -> None:
        before = self._records.get(key)
        for journal in self._journals:
            journal.setdefault(key, before)
        if text is None:
            self._records.pop(key, None)
        elif text != before:
            self._records[key] = text
        self._word_index.written(key)

    def _key(self, kind: type[Record], id_: str) -> str | None:
        if (key := id_ + kind.suffix) in self._records:
            return key
        # SQL Server's names match in any case, so its tables are kept under lower-case keys.
        text = self._records.get(key.lower()) if kind is Table else None
        return key.lower() if text and json.loads(text)["dialect"] == Dialect.SQLSERVER else None

    def _is_ours(self, key: str) -> bool:
        return not self.source or key.lower().startswith(f"{self.source.lower()}.")

    def _learn_enum(self, table: TableId, column: Attribute) -> None:
        """A column shows its enum's members, which a later ALTER TYPE builds on."""
        element = column.type.element if isinstance(column.type, List) else column.type
        if isinstance(element, Choice) and isinstance(element.members, tuple) and column.native:
            name = column.native.removesuffix("[]").replace('"', "")
            database = ".".join(table.split(".")[:-2])
            id_ = table_id(database, None if "." in name else "public", name)
            known = self.get(UserType, id_)
            if not known or known.members is not None:
                self.put(UserType(id=id_, members=list(element.members)))


_KINDS = {kind.suffix: kind for kind in Record.__subclasses__()}


def kind_of(key: str) -> type[Record]:
    return _KINDS.get(key[key.rfind("#") :], Table)
