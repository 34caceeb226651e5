"""One load, and the table that it is for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.databases.session import Table
from gatekeeper.databases.target import is_free_text
from gatekeeper.databases.writer import Incoming, Obstacle, Target, Writer
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.sink import Load
from gatekeeper.export.sinks.sql.checks import require_storable
from gatekeeper.export.sinks.sql.fit import OURS, Fit, Unfit
from gatekeeper.export.sinks.sql.layout import Layout
from gatekeeper.export.sinks.sql.ledger import PREFIX, Ledger, Record
from gatekeeper.export.sinks.sql.renames import Columns
from gatekeeper.export.sinks.sql.staging import PART, ROW, Form
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.tables import Dialect


@dataclass(frozen=True)
class Delivery:
    export: Definition
    table: Table
    load: Load
    record: Record | None

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.export, self.load)

    @property
    def filled(self) -> list[str]:
        """The added columns that have values in the earlier rows."""
        evolution = self.load.evolution
        names = evolution.added if evolution.lookup else evolution.fills
        return [name for name in self.layout.names if name in names and evolution.before]

    def fit(self, writer: Writer, *, lock: bool = False) -> Fit | None:
        """None if the table is yet to be made. Raises `Held`."""
        self._require_names(writer)
        target = writer.look(self.table, lock=lock)
        if self.load.write is not Write.REPLACE:
            self._require_earlier_rows(writer, target)
        fit = self.fit_of(writer, target) if target else None
        obstacles = list(fit.obstacles()) if fit else []
        if writer.encoding and any(is_free_text(c.type) for c in self.layout.columns):
            reason = f"its database is in {writer.encoding}, and must be one in UTF8"
            obstacles.append(Obstacle(reason, []))
        if obstacles:
            raise Unfit(self.export, obstacles)
        return fit

    def notices(self, writer: Writer) -> list[str]:
        target = writer.look(self.table) if self.load.evolution.before else None
        return list(self.fit_of(writer, target).notices()) if target else []

    def fit_of(self, writer: Writer, target: Target) -> Fit:
        recorded = self.record.columns if self.record else Columns()
        return Fit(self.export, writer, target, self.load, self.layout, recorded)

    def form(self, writer: Writer, fit: Fit | None) -> Form:
        """Of the staged rows. A lasting table costs more, and is of use only if it is adopted."""
        columns, key = self.layout.columns, self.layout.primary_key
        types = writer.staged(columns, key)
        untouched = bool(self.record and self.record.stamp) and self.load.write is Write.REPLACE
        lasting = (fit is None or untouched) and types == writer.declared(columns, key)
        if lasting and writer.may_adopt(self.table):
            return Form(types, lasting=True, numbers=(ROW, PART) if self.layout.merges else (PART,))
        if fit and fit.replaces_in_place:
            return Form(writer.staged(columns, sorted({*key, *fit.match})), indexed=fit.match)
        return Form(types)

    def checker(
        self, writer: Writer, form: Form, fit: Fit | None
    ) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        """It gives the form's columns, if each value would pass unaltered into both tables."""
        checks = list(self._checks(writer, form, fit))
        mysql = writer.dialect is not Dialect.POSTGRES

        def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
            for column, own in checks:
                require_storable(batch[column.name], column, own, mysql=mysql)
            return batch.select(list(form.types))

        return checked

    def _checks(
        self, writer: Writer, form: Form, fit: Fit | None
    ) -> Iterator[tuple[Incoming, Column]]:
        for column in self.layout.only(form.types):
            of, required = form.types[column.name], column.name in self.layout.primary_key
            staged = writer.definitions.canonical(of)
            yield column, Column(name=column.name, type=staged, native=of, nullable=not required)
            if fit and (own := fit.own.get(column.name)):
                yield column, own

    def _require_names(self, writer: Writer) -> None:
        seen: dict[str, str] = {}
        for name in self.layout.names:
            writer.require_name(name)
            other = seen.setdefault(writer.definitions.folded(name), name)
            if other != name or name.startswith(f"{PREFIX}_"):
                why = f"is {other!r} to the target" if other != name else "has a name of ours"
                raise InputError(f"the column {name!r} {why}; export a query that renames it")

    def _require_earlier_rows(self, writer: Writer, target: Target | None) -> None:
        """To go on from the watermark would leave out for good the rows that are behind it."""
        export, manifest = self.export, self.record and self.record.manifest
        filled = bool(target and writer.has_rows(self.table))
        if manifest and manifest.rows and (not filled or self._was_refilled(writer, target)):
            what = f"was {'emptied' if target else 'dropped'}, with the rows of earlier runs"
            forgetting = Ledger(writer, self.table).forgetting
            otherwise = f"\nOr, to have the export forget that it ever ran: {forgetting}"
        elif filled and target and target.comment == OURS and not manifest and self.layout.appends:
            what, otherwise = "has an export's rows, and no record of how far that had got", ""
        else:
            return
        refresh = export.command("export", "--full-refresh")
        raise Held(f"{export.place} {what}. To fill it again: {refresh}{otherwise}")

    def _was_refilled(self, writer: Writer, target: Target | None) -> bool:
        """With fewer rows. To count them costs the whole table, so it takes a sign of that."""
        storage, record = target and target.described.storage, self.record
        if not (storage and record and storage.files != record.files):
            return False
        return writer.count(self.table) < record.manifest.rows
