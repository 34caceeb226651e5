"""One export as the config defines it."""

import hashlib
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self
from urllib.parse import quote

from pydantic_core import to_json

from gatekeeper.config.exports import ExportFormat, ExportSettings, Write
from gatekeeper.config.sections import Config
from gatekeeper.databases.definitions import field_of_documents
from gatekeeper.export.manifest import Manifest
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Match
from gatekeeper.model.types import Sized

# The other matches refuse a producer's extra columns, so they leave nothing to prune.
_PRUNING = (Match.READABLE, Match.BACKWARD, Match.ANY)
_ID_PART = re.compile(r"\{(table|schema|database|source)\}")


@dataclass(frozen=True)
class Definition:
    name: str
    settings: ExportSettings
    table: TableId
    """The id under which it is judged."""
    reads: tuple[str, ...] | None
    """The columns of its contract."""
    member: bool = False
    """It is one of the tables that the export's pattern matches."""

    @classmethod
    def of(cls, config: Config, name: str, **member: object) -> Self:
        """`member` makes it that of one table of a pattern: its `table`, and other settings."""
        if name not in config.exports:
            nearest = get_close_matches(name, config.exports, n=1, cutoff=0)
            advice = f"the nearest is {nearest[0]!r}" if nearest else "it has no `exports`"
            raise InputError(f"the config defines no export {name!r}; {advice}")
        settings = config.exports[name].but(**member)
        table = settings.table or TableId(name)
        consumer = config.consumers.get(name)
        reads = None
        if consumer and consumer.reads(table) and consumer.match in _PRUNING:
            contract = consumer.contract()
            reads = tuple(contract.by_name) if contract else None
        return cls(name, settings, table, reads, bool(member))

    def columns(self, shape: ColumnSet) -> tuple[Column, ...]:
        """What is read of a table in this shape."""
        names = shape.by_name if self.reads is None else _columns_in(shape, self.reads)
        lifted = self.settings.types.items() if self.settings.of_documents else ()
        return (
            *(shape.by_name[name] for name in names),
            *(field_of_documents(path, of) for path, of in lifted if path not in shape.by_name),
        )

    @property
    def as_text(self) -> list[str]:
        """The columns that the database is to print, as it has values that Arrow's types lack."""
        return [name for name, of in self.settings.types.items() if of == Sized("string")]

    def key(self, shape: ColumnSet) -> tuple[str, ...]:
        return self.settings.key or shape.key or ()

    def blank_manifest(self) -> Manifest:
        return Manifest(
            export=self.name,
            table=self.table,
            format=self.settings.format,
            lineage=self.lineage,
            write=self.write,
        )

    def command(self, verb: str, *arguments: str) -> str:
        """As an operator would type it."""
        one = ("--table", self.table) if self.member else ()
        return shlex.join(("gatekeeper", verb, self.name, *one, *arguments))

    @property
    def write(self) -> Write:
        return self.settings.write or (Write.APPEND if self.settings.incremental else Write.REPLACE)

    @property
    def directory(self) -> str:
        """`to`, for files. A table's name is one folder's, whatever is in it."""
        return _ID_PART.sub(lambda part: _folder(self._id_part(part)), self.settings.to)

    @property
    def path(self) -> tuple[str, ...]:
        """The name of an Iceberg or SQL table. It is split first, as a part may have a dot."""
        s = self.settings
        template = (s.into or "{table}") if s.format is ExportFormat.SQL else s.to
        return tuple(_ID_PART.sub(self._id_part, piece) for piece in template.split("."))

    @property
    def place(self) -> str:
        """Where it writes, without any credentials."""
        if self.settings.format is ExportFormat.ICEBERG:
            return ".".join(self.path)
        if self.settings.format is ExportFormat.SQL:
            return f"{_database(self.settings.to)}/{'.'.join(self.path)}"
        return re.sub(r"(?<=://)[^/]*:[^/]*@", "", self.directory).partition("?")[0]

    @property
    def lineage(self) -> str:
        """Survives a move to another host, and a change in how the rows are chunked."""
        s = self.settings
        rows = self._address.partition("/")[2], s.topic, s.table, s.query, s.relation
        return _digest(*rows, *s.key)

    @property
    def digest(self) -> str:
        """Changes with anything that decides which rows go into which file."""
        s = self.settings
        first = self.lineage, self._address, self.place, s.format, s.chunk, s.cursor, s.refresh
        # These count only where they are set, so that the first release's plans still run.
        later = s.model_dump(include={"write", "lookback", "spreadsheet"}, exclude_defaults=True)
        return _digest(*first, *later.items())

    def _id_part(self, placeholder: re.Match[str]) -> str:
        name = self.settings.relation[-1] if self.member else self.table.rpartition(".")[2]
        source, *above = self.table.removesuffix(f".{name}").split(".")
        database, schema = (above[0], above[-1]) if above else (source, source)
        parts = {"source": source, "database": database, "schema": schema, "table": name}
        return parts[placeholder[1]]

    @property
    def _address(self) -> str:
        """Host and database. Rotating a password must not make a checkpoint stale."""
        url = self.settings.url.get_secret_value() if self.settings.url else ""
        return url.partition("://")[2].partition("?")[0].rpartition("@")[2]


def _columns_in(shape: ColumnSet, reads: Iterable[str]) -> Iterable[str]:
    """A contract that names `attrs.size` reads `attrs`."""

    def holders(path: str) -> list[str]:
        if path in shape.by_name:
            return [path]
        return [name for name in shape.by_name if path.startswith((f"{name}.", f"{name}["))]

    return dict.fromkeys(name for path in reads for name in holders(path))


def _database(url: str) -> str:
    """A password is before the last `@`, or in the options. In doubt, nothing is shown."""
    found = re.fullmatch(r"(\w+://)(?:[^?]*@)?([^?@]*)(?:\?[^@]*)?", url)
    return found[1] + found[2] if found else "..."


def _folder(name: str) -> str:
    """Escapes what a path or URL would take for its own, and a leading dot, as in `..`."""
    escaped = re.sub(r"[^\w .$-]", lambda found: quote(found[0], safe=""), name)
    return re.sub(r"^\.", "%2E", escaped)


def _digest(*facts: object) -> str:
    return hashlib.sha256(to_json(facts)).hexdigest()[:16]
