"""An export's table in its catalog: the state that a run found, and each step on from there."""

import re
import secrets
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from pyiceberg import exceptions as failures
from pyiceberg.io import load_file_io
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot

from gatekeeper.databases.iceberg.catalog import CatalogAccess
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.iceberg import record as properties
from gatekeeper.export.sinks.iceberg.record import Record, Standing, standing
from gatekeeper.export.sinks.iceberg.snapshots import Contents
from gatekeeper.export.sinks.iceberg.storage import Folder, local_path
from gatekeeper.model.errors import InputError, OutcomeUnknown, Refused, Unavailable
from gatekeeper.retries import retrying

_NEW_TABLE = {
    "format-version": "2",
    # Each commit writes all the metadata again, so to keep every version grows as a square.
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
}


class Overtaken(Unavailable):
    """Someone else committed first, and this commit has certainly not taken effect."""


@dataclass(frozen=True)
class ExportTable:
    """One version of the table."""

    export: Definition
    table: Table
    record: Record

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.table, self.table.current_snapshot())

    @cached_property
    def standing(self) -> Standing:
        return standing(self.table.metadata, self.record, self.contents.rows)

    @property
    def turn(self) -> str | None:
        return self.table.properties.get(properties.TURN)

    @property
    def state(self) -> str:
        """Differs once the table is no longer what a run had built on. Compaction keeps it."""
        facts = self.table.metadata.table_uuid, self.record.packed(), self.standing.snapshot_id
        return sha256(repr(facts).encode()).hexdigest()

    def staging(self, commits: int) -> Folder:
        """For the files of the commit that follows so many."""
        return self._folder(f"{self.id}-{commits:08}")

    @cached_property
    def aside(self) -> Folder:
        """Iceberg's removal of orphans passes over such a name. Table buckets allow only `data`."""
        return self._folder(f"_gatekeeper-{self.id}")

    @property
    def id(self) -> str:
        """A table that was renamed keeps its location, which a new one of that name then shares."""
        return self.table.metadata.table_uuid.hex[-12:]

    def _folder(self, name: str) -> Folder:
        location = f"{self.table.location_provider().data_path}/{name}"
        return Folder(self.table.io, location, self.export.settings.storage_timeout)


@dataclass(frozen=True)
class CatalogEntry:
    """The export's name in the catalog, whether or not there is a table under it."""

    export: Definition
    access: CatalogAccess

    def load(self) -> ExportTable | None:
        """Raises `InputError` unless the table is this export's, or has no rows."""
        if (table := self.access.table(self.export.path)) is None:
            return None
        place, owner = self.export.place, table.properties.get(properties.EXPORT)
        if owner not in (None, self.export.name):
            raise InputError(f"{place} belongs to the export {owner!r}")
        try:
            packed = table.properties.get(properties.RECORD)
            found = ExportTable(self.export, table, Record.unpacked(packed) if packed else Record())
        except (ValueError, zlib.error):
            raise InputError(f"{place}: {properties.RECORD} is not a record of version 1") from None
        with self.access.errors():
            if not found.record.commits and found.contents.manifests:
                raise InputError(
                    f"{place} holds rows that no export wrote; an export needs a table of its own"
                )
            _ = found.standing, found.aside  # Here, where a failure is translated.
        return found

    def warehouse(self) -> Folder | None:
        """Where a SQL catalog puts new tables. Any other keeps that to itself."""
        given = self.access.properties
        if not (self.access.is_sql and (location := given.get("warehouse"))):
            return None
        with self.access.errors():
            files = load_file_io(given, location)
            return Folder(files, location, self.export.settings.storage_timeout)

    def create(self, schema: Schema) -> ExportTable:
        if warehouse := self.warehouse():
            warehouse.prepare()
        path, ours = self.export.path, _NEW_TABLE | {properties.EXPORT: self.export.name}

        def namespaces() -> None:
            with self.access.creating() as catalog:
                for end in range(1, len(path)):
                    if not catalog.namespace_exists(path[:end]):
                        catalog.create_namespace_if_not_exists(path[:end])

        # Several exports may be making the same namespace, or the catalog's own tables.
        retrying("namespace", lambda e: isinstance(e, Unavailable), attempts=3, jitter=0.1)(
            namespaces
        )
        with self.access.creating() as catalog:
            try:
                made = catalog.create_table(path, schema, self._location(), properties=ours)
            except failures.TableAlreadyExistsError:
                raise Refused(f"another run has just created {self.export.place}") from None
        found = self.load()
        if not found or found.table.metadata.table_uuid != made.metadata.table_uuid or found.turn:
            raise self._taken_over()
        return found

    def renewed(self, known: ExportTable) -> ExportTable:
        """With what other engines have done since. Raises `Refused` if a run cannot build on it."""
        now = self.load()
        if now and now.turn != known.turn:
            raise self._taken_over()
        if not now or now.state != known.state:
            raise Refused(
                f"{self.export.place} was dropped or rolled back during this run; run it again"
            )
        return now

    def commit(
        self,
        base: ExportTable,
        changed: Mapping[str, str],
        snapshot: Snapshot | None = None,
        schema: Schema | None = None,
    ) -> ExportTable:
        """One step, and only if the rows and the columns are still as in `base`."""
        table, turn = base.table, secrets.token_hex(8)
        changed = {**changed, properties.EXPORT: self.export.name, properties.TURN: turn}
        updates = (*_updates(table, snapshot, schema), update.SetPropertiesUpdate(updates=changed))
        after = Table(
            table.name(), table.metadata, table.metadata_location, table.io, table.catalog
        )
        after.config = table.config
        try:
            with self.access.errors():
                try:
                    after._do_commit(updates, _unchanged(table))
                except failures.CommitFailedException:
                    raise Overtaken(f"{self.export.place} keeps changing; try again") from None
        except Unavailable as error:
            # The answer may have been lost, or a proxy may have sent the request twice.
            reachable = False
            with suppress(Unavailable):
                now, reachable = self.load(), True
                if now and now.turn == turn:
                    return now
            if reachable and isinstance(error, Overtaken):
                raise
            raise OutcomeUnknown(
                f"{error}, so the commit to {self.export.place} may or may not have been made. "
                "The next run will tell, and writes no row twice"
            ) from None
        packed = after.properties.get(properties.RECORD)
        return ExportTable(self.export, after, Record.unpacked(packed) if packed else Record())

    def _taken_over(self) -> Refused:
        return Refused(f"another run has written to {self.export.place} since this one began")

    def _location(self) -> str | None:
        """A SQL catalog makes a path of a name just as it is, be that `../x` or `a#b`."""
        given = self.access.properties.get("warehouse")
        if not (self.access.is_sql and given):
            return None
        names = [".".join(self.export.path[:-1]), self.export.path[-1]]
        plain = [re.sub(r"[^\w.$-]|^\.", lambda odd: f"_{ord(odd[0]):x}_", each) for each in names]
        # Other engines would take a relative path from their own directory.
        relative = local_path(given) and not given.removeprefix("file://").startswith("/")
        if plain == names and not relative:
            return None
        return "/".join([f"file://{local_path(given)}" if relative else given.rstrip("/"), *plain])


def _updates(
    table: Table, snapshot: Snapshot | None, schema: Schema | None
) -> list[update.TableUpdate]:
    updates: list[update.TableUpdate] = []
    if schema is not None and schema.schema_id != table.metadata.current_schema_id:
        if schema.schema_id in table.schemas():
            updates.append(update.SetCurrentSchemaUpdate(schema_id=schema.schema_id))
        else:
            updates += update.AddSchemaUpdate(schema_=schema), update.SetCurrentSchemaUpdate()
    if snapshot:
        main = table.refs().get(MAIN_BRANCH)
        kept = main.model_dump(exclude={"snapshot_id", "snapshot_ref_type"}) if main else {}
        moved = update.SetSnapshotRefUpdate(
            ref_name=MAIN_BRANCH,
            type=SnapshotRefType.BRANCH,
            snapshot_id=snapshot.snapshot_id,
            **kept,
        )
        updates += update.AddSnapshotUpdate(snapshot=snapshot), moved
    return updates


def _unchanged(table: Table) -> tuple[update.TableRequirement, ...]:
    metadata = table.metadata
    return (
        update.AssertTableUUID(uuid=metadata.table_uuid),
        update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=metadata.current_snapshot_id),
        update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
        update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
        update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
    )
