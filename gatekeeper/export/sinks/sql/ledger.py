"""The bookkeeping table, which holds the manifest of each exported table in its schema."""

import base64
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import ValidationError

from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.session import Table
from gatekeeper.databases.writer import Writer
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.sinks.sql.renames import Columns
from gatekeeper.export.sinks.sql.server import ensure_table
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError

PREFIX = "_gatekeeper"
"""Begins the name of every table that is not the user's."""

_NAME = f"{PREFIX}_exports"
_VERSION = 1
_MANIFEST = "manifest"
"""Among the names of notes, which are hexadecimal."""


class Record(Value):
    manifest: Manifest
    columns: Columns = Columns()
    """At the last commit. They show whether a rename was made."""
    files: str = ""
    """PostgreSQL's, at the last commit. A TRUNCATE or a restore changes them."""
    stamp: str = ""
    """`Writer.stamp` after our last DDL, if nobody else had altered the table by then."""


class Entry(NamedTuple):
    revision: str = ""
    """New with each write. A run that has not seen the last one may not make the next."""
    record: Record | None = None


@dataclass(frozen=True)
class Ledger:
    """The rows of one exported table."""

    writer: Writer
    table: Table

    @property
    def own(self) -> Table:
        return Table(self.table.namespace, _NAME)

    @property
    def forgetting(self) -> str:
        return f"DELETE FROM {self._source} WHERE {self._ours};"

    def exists(self) -> bool:
        return self.writer.has(self.own)

    def ensure(self) -> None:
        types = {
            "target": "varchar(64) NOT NULL",
            "name": "varchar(64) NOT NULL",
            "version": "integer NOT NULL",
            "revision": "varchar(32) NOT NULL",
            "body": f"{self.writer.long_text} NOT NULL",
        }
        alter = Alterations(self.writer, self.own)
        creating = alter.creating(types, ("target", "name"), self.writer.options)
        ensure_table(self.writer, self.own, creating)

    def read(self) -> Entry:
        return self._entry("") if self.exists() else Entry()

    def claim(self) -> Entry:
        """In a transaction. It waits for any other, such as one whose COMMIT went unanswered."""
        self._insert(_MANIFEST, "")
        return self._entry(" FOR UPDATE")

    def write(self, entry: Entry) -> None:
        """After `claim`."""
        assert entry.record is not None
        revision, body = map(self.writer.literal, (entry.revision, entry.record.model_dump_json()))
        self.writer.change(
            f"UPDATE {self._source} SET revision = {revision}, body = {body}"
            f" WHERE {self._named(_MANIFEST)}"
        )

    def keep(self, name: str, note: bytes) -> None:
        self._insert(name, base64.b64encode(note).decode())

    def kept(self, name: str) -> bytes | None:
        select = f"SELECT body FROM {self._source} WHERE {self._named(name)}"
        found = self.writer.rows(select) if self.exists() else ()
        return base64.b64decode(found[0][0]) if found else None

    def sweep(self, needed: Collection[str]) -> None:
        if not self.exists():
            return
        found = self.writer.rows(f"SELECT name FROM {self._source} WHERE {self._ours}")
        for name in {name for (name,) in found} - {_MANIFEST, *needed}:
            self.writer.change(f"DELETE FROM {self._source} WHERE {self._named(name)}")

    def _entry(self, locking: str) -> Entry:
        found = self.writer.rows(
            f"SELECT version, revision, body FROM {self._source}"
            f" WHERE {self._named(_MANIFEST)}{locking}"
        )
        if not (found and found[0][1]):
            return Entry()
        ((version, revision, body),) = found
        unreadable = InputError(
            f"{self._source} has no record of version {_VERSION} for {self.table.name}, but one "
            "that is damaged or a later release's"
        )
        if int(version) != _VERSION:
            raise unreadable
        try:
            return Entry(revision, Record.model_validate_json(body))
        except ValidationError:
            raise unreadable from None

    def _insert(self, name: str, body: str) -> None:
        target, name, body = map(self.writer.literal, (self.table.name, name, body))
        self.writer.change(
            f"INSERT INTO {self._source} (target, name, version, revision, body)"
            f" VALUES ({target}, {name}, {_VERSION}, '', {body}) {self.writer.unless_there('name')}"
        )

    @property
    def _source(self) -> str:
        return self.writer.source(self.own)

    @property
    def _ours(self) -> str:
        return f"target = {self.writer.literal(self.table.name)}"

    def _named(self, name: str) -> str:
        return f"{self._ours} AND name = {self.writer.literal(name)}"
