"""One commit: the table is made or evolved, and takes the staged rows, in one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema, schema_text
from gatekeeper.databases.writer import Adoption, Duplicate, Target, Writer
from gatekeeper.export.manifest import Manifest, PartFile
from gatekeeper.export.sinks.sql.delivery import Delivery
from gatekeeper.export.sinks.sql.fit import OURS, Fit, Unfit
from gatekeeper.export.sinks.sql.ledger import Record
from gatekeeper.export.sinks.sql.loading import Loading
from gatekeeper.export.sinks.sql.renames import Columns
from gatekeeper.export.sinks.sql.staging import Staging
from gatekeeper.model.errors import GatekeeperError, InputError


class Lost(GatekeeperError):
    """An outage that no retry of the commit can ride out."""

    exit_status = 3


class Staged(NamedTuple):
    rows: Sequence[PartFile]
    deletes: Sequence[PartFile]
    fills: Sequence[PartFile]


@dataclass(frozen=True)
class Commit:
    """Inside a transaction that has claimed the ledger."""

    delivery: Delivery
    writer: Writer
    staging: Staging
    staged: Staged
    claim: Callable[[], object]
    """Claims it again."""

    def run(self, manifest: Manifest) -> Record:
        writer, table, earlier = self.writer, self.delivery.table, self.delivery.record
        fit, stamp = self.delivery.fit(writer, lock=True), earlier.stamp if earlier else ""
        # Our own DDL renews the stamp. It must not pass off somebody else's as ours.
        altered = fit is None or bool(fit.gained and stamp and stamp == writer.stamp(table))
        if self._require_staged() and self._adopt(fit, stamp):
            rows, altered = sum(part.rows for part in self.staged.rows), True
        else:
            rows = self._copy(self._prepared(fit), new=fit is None)
        schema = schema_text(self.delivery.load.schema)
        described = writer.describe(table)
        return Record(
            manifest=manifest.but(parts=(), table_rows=rows, arrow_schema=schema),
            columns=Columns.of(described),
            files=described.storage.files if described.storage else "",
            stamp=writer.stamp(table) if altered else stamp,
        )

    def _require_staged(self) -> bool:
        """Also says whether the staging tables hold nothing else."""
        parts = [part for parts in self.staged for part in parts]
        counts = self.staging.counts(self.writer, parts)
        if not all(map(counts.has, parts)):
            export = self.delivery.export
            raise Lost(
                f"rows that were staged for {export.place} are gone, as after a crash of its "
                f"server. Run: {export.command('export', '--resume')}"
            )
        return counts.rows == sum(part.rows for part in self.staged.rows)

    def _adopt(self, fit: Fit | None, stamp: str) -> bool:
        delivery, writer = self.delivery, self.writer
        key, form = delivery.layout.primary_key, delivery.form(writer, fit)
        staging = self.staging.table(form)
        tables = [group.table for group in self.staging.groups(self.staged.rows)]
        if not form.lasting or tables != [staging]:
            return False
        if fit:
            old, new = fit.target.described.shape, writer.describe(staging).shape
            had, has = ([(c.name, c.native) for c in shape.columns] for shape in (old, new))
            if had != has[: len(form.types)] or (old.key or ()) != key:
                return False
        return writer.adopt(
            Adoption(staging, form.numbers, key, delivery.table, OURS, stamp if fit else "")
        )

    def _prepared(self, fit: Fit | None) -> Fit:
        """On MySQL, the empty table or the null columns are committed ahead of the rows."""
        delivery, writer, layout = self.delivery, self.writer, self.delivery.layout
        if fit is None:
            types = writer.declared(layout.columns, layout.primary_key)
            writer.create(delivery.table, types, layout.primary_key, OURS)
        elif fit.gained:
            for name in fit.gained:
                writer.rows(fit.adding(name))
        else:
            return fit
        if not writer.alters_in_transaction:
            writer.begin()
            self.claim()
        target = writer.look(delivery.table, lock=True)
        assert target is not None
        return delivery.fit_of(writer, target)

    def _copy(self, fit: Fit, *, new: bool) -> int:
        """Counts the table's rows."""
        load, record = self.delivery.load, self.delivery.record
        loading = Loading(self.writer, fit.target, fit.layout, fit.own, fit.match or fit.layout.key)
        groups, deletes, fills = (list(self.staging.groups(parts)) for parts in self.staged)
        delivered = record.manifest if record and record.manifest.arrow_schema else None
        try:
            if new:
                return loading.load_empty(groups)
            if fit.replaces_in_place and groups and self.writer.has_rows(fit.target.table):
                former = _former(fit.target, delivered, load.schema.names)
                return loading.replace_in_place(groups, former)
            if load.write is Write.REPLACE:
                return loading.replace(groups)
            rows = delivered.rows if delivered else self.writer.count(fit.target.table)
            identity = load.evolution.identity if load.evolution.lookup else None
            for group in fills:
                loading.fill(group, self.delivery.filled, identity)
            if load.write is Write.APPEND:
                return rows + loading.append(groups)
            return max(rows - sum(map(loading.delete, deletes)) + loading.merge(groups), 0)
        except Duplicate as error:
            if obstacle := fit.refusal(error.index):
                raise Unfit(fit.export, [obstacle]) from None
            raise InputError(
                f"{fit.export.table}: two rows have one key ({', '.join(fit.layout.key)}). Name a "
                "`key` that is unique, and chunk by a column that is never updated"
            ) from None


def _former(target: Target, delivered: Manifest | None, written: Sequence[str]) -> list[str]:
    names = (
        parse_schema(delivered.arrow_schema).names if delivered and delivered.arrow_schema else []
    )
    columns = target.described.shape.by_name.keys() - target.generated.keys()
    return [name for name in names if name in columns and name not in written]
