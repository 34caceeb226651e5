"""What others may have done to an export's table, and whether a run can go on after it."""

from collections.abc import Iterator

from gatekeeper.config.exports import Write
from gatekeeper.export.sinks.iceberg.layout import Layout
from gatekeeper.export.sinks.iceberg.record import EXPORT, SNAPSHOT, columns_of
from gatekeeper.export.sinks.iceberg.table import ExportTable
from gatekeeper.export.sinks.sink import Load
from gatekeeper.model.errors import Held

_MANY_SNAPSHOTS = 1_000


def require_fit(found: ExportTable, load: Load, layout: Layout) -> None:
    export, table, replaces = found.export, found.table, load.write is Write.REPLACE
    sorted_by = {field.source_id for field in table.sort_order().fields}
    extra = [f.name for f in table.schema().fields if f.name not in load.schema.names]
    adopted = EXPORT not in table.properties
    obstacles = {
        f"is of format version {table.format_version}, and exports write version 2": (
            table.format_version != 2
        ),
        "is partitioned, and exports write no partitions. Drop its partition fields": (
            not table.spec().is_unpartitioned()
        ),
        "is sorted by a column that this run would replace. Remove its sort order": (
            not sorted_by <= layout.schema.field_ids
        ),
        f"has columns that the source lacks ({', '.join(extra)}). Drop them, or the table": (
            adopted and extra
        ),
    }
    for obstacle in filter(obstacles.get, obstacles):
        raise Held(f"{export.place} {obstacle}")
    # An incremental export replaces its rows only when an operator asks for just that.
    if not (replaces and export.write is not Write.REPLACE):
        require_readable(found, rows=not replaces and _reads(load, layout))
        standing = found.standing
        if standing.foreign if replaces else standing.lost:
            raise _untraced(found, standing.lost or "has rows that others have written")


def require_readable(found: ExportTable, *, rows: bool = True) -> None:
    export = found.export
    if altered := _altered(found):
        refresh = f", or replace the table's rows: {export.command('export', '--full-refresh')}"
        way = refresh if export.write is not Write.REPLACE else ", or drop the table"
        raise Held(f"{export.place} was altered by someone else: {altered}. Undo that{way}")
    if rows and found.contents.has_deletes:
        raise Held(
            f"{export.place} has another engine's delete files, which exports do not read. Have "
            "them applied, as by Spark's rewrite_data_files with `delete-file-threshold` 1 and "
            "`remove-dangling-deletes`"
        )


def notices(found: ExportTable, load: Load) -> Iterator[str]:
    export, standing, replaces = found.export, found.standing, load.write is Write.REPLACE
    if standing.notice and not replaces:
        yield f"{export.place} {standing.notice}"
    if standing.strangers:
        fate = "this run replaces them" if replaces else "their changes stay"
        latest = standing.strangers[0].snapshot_id
        yield f"others have changed the rows of {export.place}, in snapshot {latest}; {fate}"
    if altered := _altered(found):
        yield f"this run undoes what others have altered in {export.place}: {altered}"
    if (count := len(found.table.snapshots())) > _MANY_SNAPSHOTS:
        yield f"{export.place} has {count:,} snapshots, which slow each run; expire the old ones"


def _reads(load: Load, layout: Layout) -> bool:
    return load.write is Write.MERGE or layout.rewrites


def _altered(found: ExportTable) -> str:
    was, now = found.record.columns, columns_of(found.table.schema())
    changed = [number for number in was | now if was.get(number) != now.get(number)]
    spelled = (f"{was.get(n, 'nothing')} became {now.get(n, 'nothing')}" for n in changed)
    return ", ".join(spelled) if found.record.commits else ""


def _untraced(found: ExportTable, why: str) -> Held:
    ours, now = found.standing.snapshot_id, found.table.metadata.current_snapshot_id
    export, ways = found.export, []
    if ours and found.table.snapshot_by_id(ours):
        ways.append(f"To return to the export's last commit, make snapshot {ours} current")
    if export.write is Write.REPLACE:
        ways.append(f"To have them replaced, set the table's property {SNAPSHOT} to {now}")
    else:
        ways.append(f"If no exported row is missing, set the table's property {SNAPSHOT} to {now}")
        ways.append(f"To replace the rows: {export.command('export', '--full-refresh')}")
    return Held("\n".join([f"{export.place} {why}", *ways]))
