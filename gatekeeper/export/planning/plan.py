"""Makes an export's plan from the source's keys and from what earlier runs left."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from gatekeeper.config.exports import Write
from gatekeeper.databases.conditions import Key, Ranked
from gatekeeper.databases.definitions import Description, field_of_documents, is_lifted
from gatekeeper.databases.mongodb.cursors import STRINGS, bracket_of
from gatekeeper.databases.session import Relation, Session
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest, Plan, Provenance, Watermark
from gatekeeper.export.planning.chunks import Survey, between, to_read
from gatekeeper.export.planning.lookback import behind
from gatekeeper.export.source import Source
from gatekeeper.model import types
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Held, InputError
from gatekeeper.policy import fit

_Columns = tuple[Column, ...]


class MissingColumn(InputError):
    """The settings name a column that the source lacks: a mistake in them, or drift."""


def make_plan(
    export: Definition, source: Source, earlier: Manifest | None, *, full_refresh: bool
) -> Plan:
    """Reads keys and metadata, and no row's other values."""
    if full_refresh:
        refuse_duplicates(export, earlier)
    return source.reconnecting(partial(_surveyed, export, source, earlier, full_refresh)).sealed()


def _surveyed(
    export: Definition, source: Source, earlier: Manifest | None, full_refresh: bool
) -> Plan:
    with source.locked() as (session, relation, described):
        shape = described.shape
        after = None if full_refresh else standing_watermark(export, earlier, described)
        columns, order = key_columns(export, described)
        if order and not after:
            require_cursor(export, session, relation, order[0])
        plan = Plan(
            export=export.name,
            definition=export.digest,
            follows=earlier.watermark if earlier else None,
            after=after,
            text_order=described.text_order,
            full_refresh=full_refresh,
        )
        # Not yet with `since`: if the last row was deleted, the watermark must not move back.
        last = order and session.last(relation, order, between(plan.start, None))
        upto = Watermark(columns=order, values=last, text_order=plan.text_order) if last else after
        since, recent = (_look_again_from(export, shape, mark) for mark in (after, upto))
        plan = plan.but(upto=upto, since=since, recent=recent)
        where, chunk = to_read(plan.start, upto), export.settings.chunk
        empty = not session.has_rows(relation, where)
        cuts = Survey(session, relation, where).cuts(columns, chunk) if chunk and not empty else ()
    return plan.but(columns=columns[: len(cuts[0])] if cuts else (), cuts=cuts, empty=empty)


def key_columns(export: Definition, described: Description) -> tuple[_Columns, _Columns]:
    """The columns that chunks are cut by, and those that the watermark is in."""
    chunk, cursor, shape = export.settings.chunk, export.settings.cursor, described.shape
    key = _named(export, shape, export.key(shape))
    if chunk and not (chunk.column or key):
        raise MissingColumn(f"{export.table} has no primary key, so `chunk` must name a column")
    cut_by = (_named(export, shape, chunk.column) or key) if chunk else ()
    if cursor and described.has_fields:
        return cut_by, (field_of_documents(cursor),)
    # A row with a null in a key that the settings name would compare with no watermark.
    order = dict.fromkeys((cursor, *(shape.key or ()))) if cursor else {}
    return cut_by, _named(export, shape, tuple(order))


def require_cursor(
    export: Definition, session: Session, relation: Relation, cursor: Column
) -> None:
    if is_lifted(cursor) and lacks(session, relation, cursor):
        raise MissingColumn(
            f"no document of {export.table} has a date, timestamp, ObjectId, number or string in "
            f"{cursor.name!r}, which is the `cursor`"
        )


def lacks(session: Session, relation: Relation, field: Column) -> bool:
    """Whether there are documents, and the field could order none of them."""
    return session.has_rows(relation) and not session.has_rows(relation, Ranked(field))


def fits(plan: Plan, now: Provenance) -> bool:
    """Whether the plan's keys still mean what they did when it was made."""
    marks = [c for mark in (plan.after, plan.upto) if mark for c in mark.columns]
    unchanged = all(_unchanged(column, now.shape) for column in (*plan.columns, *marks))
    return unchanged and plan.text_order == now.text_order


def write_of(export: Definition, plan: Plan, earlier: Manifest) -> Write:
    """How the plan's rows join those of earlier runs."""
    if plan.full_refresh:
        return export.write if export.settings.refresh == "append" else Write.REPLACE
    # The export has been given a cursor, and its first run reads the rows that are there again.
    anew = export.settings.cursor and plan.after is None and earlier.rows
    return Write.REPLACE if anew and export.write is Write.APPEND else export.write


def standing_watermark(
    export: Definition, earlier: Manifest | None, described: Description
) -> Watermark | None:
    """The manifest's, in the columns as they are now. Raises if it no longer fits."""
    if earlier is None:
        return None
    if (mark := earlier.watermark) is None:
        refuse_edits(export, earlier)
        return None
    cursor, shape = mark.columns[0], described.shape
    now = _now(cursor, shape)
    if export.settings.cursor != cursor.name:
        change = f"is now {export.settings.cursor!r}" if export.settings.cursor else "was removed"
    elif now is None:
        change = "was renamed or dropped"
    elif not _sorts_alike(cursor, shape):
        change = f"was {cursor.native} and is now {now.native}"
    elif mark.text_order != described.text_order and bracket_of(str(mark.values[0])) is STRINGS:
        change = "is now sorted by another collation"
    else:
        refuse_edits(export, earlier)
        # A key column that changed can no longer break ties; the cursor before it still holds.
        kept = takewhile(partial(_sorts_alike, shape=shape), mark.columns)
        columns = tuple(_now(column, shape) or column for column in kept)
        return mark.but(columns=columns, values=mark.values[: len(columns)])
    raise Held(
        f"{export.table}: the cursor {cursor.name!r} {change}, so the watermark no longer says "
        f"which rows are new. Run: {export.command('export', '--full-refresh')}"
    )


def refuse_edits(export: Definition, earlier: Manifest) -> None:
    """Rows that were gathered over many runs give way to nothing but a full refresh."""
    was = earlier.written_by
    gathered = was is not Write.REPLACE and (earlier.rows or earlier.watermark or earlier.offsets)
    kept = export.write is not Write.REPLACE and earlier.rows and not export.settings.cursor
    edits = {
        "`write`": gathered and was is not export.write,
        "`format`": earlier.format != export.settings.format,
        "database, `table`, `query`, `topic` or `key`": earlier.lineage != export.lineage,
    }
    for edit in filter(edits.get, edits) if earlier.delivered and (gathered or kept) else ():
        raise InputError(
            f"{export.name} was edited: with another {edit}, it cannot add to its earlier rows. "
            f"Undo that, or run: {export.command('export', '--full-refresh')}"
        )


def refuse_duplicates(export: Definition, earlier: Manifest | None) -> None:
    settings = export.settings
    if export.write is Write.REPLACE or settings.refresh != "append" or earlier is None:
        return
    if earlier.format != settings.format:
        raise InputError(f"{settings.format} parts cannot be added to {earlier.format} ones")
    doubles = export.write is Write.APPEND and earlier.rows and earlier.delivered
    if doubles and settings.duplicates != "accept":
        raise InputError(
            f"a full refresh of {export.name} would append rows that it has already written. "
            "Set `duplicates: accept`, or `refresh: replace`"
        )


def _look_again_from(export: Definition, shape: ColumnSet, mark: Watermark | None) -> Key | None:
    """No row can tie with a watermark in a cursor that is a table's key."""
    if mark is None:
        return None
    cursor, lookback = mark.columns[0], export.settings.lookback
    is_key = shape.key == (cursor.name,) and not is_lifted(cursor)
    return None if is_key and not lookback else behind(mark, lookback)


def _now(column: Column, shape: ColumnSet) -> Column | None:
    return column if is_lifted(column) else shape.by_name.get(column.name)


def _unchanged(column: Column, shape: ColumnSet) -> bool:
    now = _now(column, shape)
    return now is not None and (now.type, now.native) == (column.type, column.native)


def _sorts_alike(column: Column, shape: ColumnSet) -> bool:
    """Numbers and times keep their order when they widen. Text may gain another collation."""
    now = _now(column, shape)
    if now and now.type and isinstance(column.type, types.Int | types.Decimal | types.Temporal):
        return not isinstance(now.type, types.Float) and fit.fits(column.type, now.type)
    return _unchanged(column, shape)


def _named(export: Definition, shape: ColumnSet, names: Sequence[str]) -> _Columns:
    for name in names:
        if name not in shape.by_name:
            known = ", ".join(shape.by_name)
            raise MissingColumn(f"{export.table} has no column {name!r}; it has {known}")
    return tuple(shape.by_name[name] for name in names)
