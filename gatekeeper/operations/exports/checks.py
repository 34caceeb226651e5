"""Whether each export could run, and whether what it has written is still whole. It only reads."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
from pydantic_core import to_json

from gatekeeper.config.exports import ExportFormat, Write
from gatekeeper.config.sections import Config
from gatekeeper.databases.conditions import EVERY_ROW
from gatekeeper.export.casts import written_schema
from gatekeeper.export.declaring import load_of
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.changes import Changes
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.evolution.joining import join
from gatekeeper.export.family import manifest_of, require_pattern
from gatekeeper.export.manifest import Manifest, Provenance, Watermark
from gatekeeper.export.options import Options
from gatekeeper.export.planning.lookback import behind
from gatekeeper.export.planning.plan import MissingColumn, key_columns, refuse_edits, require_cursor
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.source import Source
from gatekeeper.export.table.shrinkage import require_visible
from gatekeeper.export.topic import offsets
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import GatekeeperError, Held, InputError
from gatekeeper.model.tables import Dialect, TableId
from gatekeeper.operations.checks import Check, attempt, passed
from gatekeeper.operations.exports import watermark
from gatekeeper.operations.exports.tables import database_of
from gatekeeper.operations.remedies import counted

_MOST_TOLD = 5


def check_definitions(config: Config) -> Check:
    """With no connection."""
    writers = defaultdict(list)
    for name, settings in config.exports.items():
        if settings.by_pattern:
            require_pattern(Definition(name, settings, settings.table or TableId(name), None))
        else:
            place = Definition(name, settings, settings.table or TableId(name), None).place
            writers[_kind(settings.format), place.rstrip("/"), to_json(settings.catalog)].append(
                name
            )
    clashes = [
        f"{' and '.join(names)} write to one {kind}"
        for (kind, *_), names in writers.items()
        if len(names) > 1
    ]
    if clashes:
        raise InputError("; ".join(clashes))
    return passed(f"{len(config.exports)} defined")


@dataclass
class Inspection:
    """Of one export. Over a pattern, each check is told once, with the tables that fail it."""

    config: Config
    name: str
    shapes: dict[TableId, ColumnSet] = field(default_factory=dict)
    """As the database has them."""
    dialect: Dialect | None = None
    """Of that database, once it has answered."""
    _sources: dict[TableId, tuple[Provenance, pa.Schema]] = field(default_factory=dict)
    _manifests: dict[TableId, Manifest] = field(default_factory=dict)

    def checks(self) -> list[Check]:
        try:
            export = Definition.of(self.config, self.name)
            if export.settings.by_pattern:
                return self._of_pattern(export)
        except GatekeeperError as error:
            return [self._failed(error)]
        with closing(Source(export)) as source:
            return self._of_table(export, source)

    def _of_pattern(self, pattern: Definition) -> list[Check]:
        by_subject: defaultdict[str, dict[TableId, Check]] = defaultdict(dict)
        with database_of(self.config, pattern) as database:
            shared = database.source.connections
            found = database.each(lambda m: self._of_table(m.export, Source(m.export, shared)))
            for export, checks in found:
                for check in checks if isinstance(checks, list) else [self._failed(checks)]:
                    by_subject[check.subject][export.table] = check
        return [_together(subject, checks) for subject, checks in by_subject.items()]

    def _of_table(self, export: Definition, source: Source) -> list[Check]:
        checks = []

        def check(subject: str, probe: Callable[[], Check]) -> None:
            checks.append(attempt(f"{subject} of {self.name}", probe))

        if export.settings.url:
            check("source", partial(self._source, export, source))
        check(_kind(export.settings.format), partial(self._destination, export))
        manifest = self._manifests.get(export.table)
        if manifest and manifest.watermark and export.table in self.shapes:
            check("watermark", partial(_watermark, export, source, manifest))
        elif manifest and manifest.offsets and self.config.kafka and export.settings.topic:
            check("watermark", partial(self._offsets, export, manifest))
        return checks

    def _offsets(self, export: Definition, manifest: Manifest) -> Check:
        left = offsets.unread(export, manifest, offsets.Topic(export, self.config).extent())
        return passed(f"{counted(sum(map(len, left.values())), 'offset')} left to read")

    def _source(self, export: Definition, source: Source) -> Check:
        with source.locked() as (session, relation, described):
            self.shapes[export.table] = shape = described.shape
            self.dialect = session.dialect
            self._sources[export.table] = (
                Provenance(shape=shape, row_security=described.row_security),
                session.schema(export.columns(shape), export.as_text),
            )
            session.require_readable(relation, export.columns(shape) if export.reads else None)
            cut_by, order = key_columns(export, described)
            for columns in filter(None, (cut_by, order)):
                session.require_readable(relation, columns)
            try:
                if order:
                    require_cursor(export, session, relation, order[0])
            except MissingColumn:
                # A run goes on from its watermark, also if the documents that had it have expired.
                if not ((manifest := manifest_of(export)) and manifest.watermark):
                    raise
            # Whether `lookback` can count in a cursor, such as one of text, shows in its values.
            if (lookback := export.settings.lookback) and order:
                last = session.last(relation, order, EVERY_ROW)
                if last:
                    behind(Watermark(columns=order, values=last), lookback)
        hidden = "; row-level security may hide rows from its user" * described.row_security
        return passed(f"{len(shape.columns)} columns{hidden}")

    def _destination(self, export: Definition) -> Check:
        with closing(open_sink(export)) as sink:
            manifest = sink.manifest or export.blank_manifest()
            if export.member and manifest.table != export.table:
                raise InputError(f"{export.place} holds the rows of {manifest.table}")
            self._manifests[export.table] = manifest
            sink.require_writable()
            if damage := sink.damage():
                raise Held(f"{_some(damage)}. Run: {export.command('verify', '--repair')}")
            if export.table in self._sources:
                now, read = self._sources[export.table]
                refuse_edits(export, manifest)
                require_visible(export, Options(), manifest, now)
                shape, schema = now.shape, written_schema(export.settings, read)
                evolution = Evolution.afresh(schema)
                if export.write is not Write.REPLACE:
                    evolution = join(export, manifest, shape, schema, Changes())
                sink.require_fit(load_of(export, export.write, shape, read, evolution))
            return passed(f"{manifest.rows} rows" if sink.manifest else "empty")

    def _failed(self, error: GatekeeperError) -> Check:
        return Check(subject=f"source of {self.name}", status=error.exit_status, note=str(error))


def _watermark(export: Definition, source: Source, manifest: Manifest) -> Check:
    with source.locked() as locked:
        watermark.require_fit(export, manifest, locked)
    return passed()


def _together(subject: str, checks: Mapping[TableId, Check]) -> Check:
    failures = [
        check.note if table in (check.note or "") else f"{table}: {check.note}"
        for table, check in checks.items()
        if check.status
    ]
    note = _some(list(dict.fromkeys(map(str, failures)))) or counted(len(checks), "table")
    return Check(subject=subject, status=max(c.status for c in checks.values()), note=note)


def _some(lines: Sequence[str]) -> str:
    rest = len(lines) - _MOST_TOLD
    return "; ".join([*lines[:_MOST_TOLD], *[f"and {rest:,} more"] * (rest > 0)])


def _kind(format_: ExportFormat) -> str:
    return "table" if format_.is_table else "directory"
