"""Shows an export's watermark, and moves it with a record of why."""

import math
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.config.sections import Config
from gatekeeper.databases.conditions import EVERY_ROW, Bound, Key, Not, Ranked, all_of
from gatekeeper.databases.definitions import is_lifted
from gatekeeper.databases.mongodb.cursors import respelled
from gatekeeper.databases.session import Relation, Session
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.texts import printed
from gatekeeper.databases.values import batch_of
from gatekeeper.export.definition import Definition
from gatekeeper.export.manifest import Manifest, Move, Watermark
from gatekeeper.export.planning.chunks import between, strays
from gatekeeper.export.planning.lookback import behind
from gatekeeper.export.planning.plan import key_columns, refuse_edits, standing_watermark
from gatekeeper.export.sinks.connect import open_sink
from gatekeeper.export.source import Locked, Source
from gatekeeper.export.topic import offsets
from gatekeeper.model import types
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import Held, InputError
from gatekeeper.model.tables import Dialect
from gatekeeper.operations.remedies import counted

Warn = Callable[[str], object]
_DATE_LENGTH = len("2000-01-01")


def position(manifest: Manifest | None) -> str | None:
    """As `--set` takes it."""
    if manifest and manifest.offsets:
        return offsets.describe(manifest)
    return str(manifest.watermark.values[0]) if manifest and manifest.watermark else None


def move(
    config: Config, export: Definition, value: str, *, reason: str, actor: str, warn: Warn
) -> Manifest:
    """Under the lock of a run. The next one reads the rows that are strictly past the value."""
    if not export.settings.incremental:
        raise InputError(f"{export.table} is exported with no `cursor`, and so has no watermark")
    if export.settings.topic and not config.kafka:
        raise InputError(f"{export.name} reads a topic, so the config needs `kafka`")
    moving = partial(_in_topic, config) if export.settings.topic else _in_table
    with closing(open_sink(export)) as sink:
        if sink.manifest is None:  # A value that is refused must not leave a directory behind.
            moving(export, export.blank_manifest(), value)
        with sink.writing(config.state_dir):
            earlier = sink.manifest or export.blank_manifest()
            if export.member and earlier.table != export.table:
                raise InputError(f"{export.place} holds the rows of {earlier.table}")
            refuse_edits(export, earlier)
            moved, costs = moving(export, earlier, value)
            was, to = position(earlier), position(moved) or ""
            record = Move(at=datetime.now(UTC), actor=actor, reason=reason, was=was, to=to)
            sink.save(moved := moved.but(write=export.write, moves=(*earlier.moves, record)))
            sink.sweep()
    for cost in costs:
        warn(cost)
    return moved


def require_fit(export: Definition, manifest: Manifest, locked: Locked) -> None:
    """Raises `Held` if the next run could not go on from the watermark, or would miss rows."""
    mark = standing_watermark(export, manifest, locked.described)
    if mark and (overshoot := _overshoot(locked, mark)):
        move = export.command("watermark", "--set", "VALUE", "--reason", "...")
        raise Held(
            f"{export.table}: {overshoot}. Unless the newest rows were only deleted, run: {move}"
        )


def _overshoot(locked: Locked, mark: Watermark) -> str | None:
    session, relation, _ = locked
    cursor = mark.columns[:1]
    reached = between(Bound(cursor, ">=", mark.values[:1]), None)
    if session.has_rows(relation, reached):
        return None
    if not session.last(relation, cursor, EVERY_ROW):
        return None
    name = cursor[0].name
    return f"the watermark is beyond the greatest {name!r}, so new rows below it will be missed"


def _in_topic(
    config: Config, export: Definition, earlier: Manifest, value: str
) -> tuple[Manifest, list[str]]:
    moved = offsets.moved(export, config, earlier, value)
    if earlier.topic and moved.topic and earlier.topic.id != moved.topic.id:
        return moved, ["the topic was made again, and what the old one had left is not read"]
    steps = [moved.offsets[n] - was for n, was in earlier.offsets.items() if n in moved.offsets]
    back = -sum(step for step in steps if step < 0) * (export.write is Write.APPEND)
    return moved, _worded("record", sum(step for step in steps if step > 0), back)


def _in_table(export: Definition, earlier: Manifest, value: str) -> tuple[Manifest, list[str]]:
    with closing(Source(export)) as source:
        mark, costs = source.reconnecting(partial(_weighed, export, source, earlier, value))
    kept = earlier if earlier.delivered else export.blank_manifest()
    # With no plan and no notes, the next run takes every row up to the mark as written.
    return kept.but(watermark=mark, plan=None, notes=(), checkpoint=None), costs


def _weighed(
    export: Definition, source: Source, earlier: Manifest, value: str
) -> tuple[Watermark, list[str]]:
    with source.locked() as locked:
        mark = _checked(export, locked, value)
        costs = [*_costs(export, locked, earlier, mark), _overshoot(locked, mark)]
    return mark, list(filter(None, costs))


def _checked(export: Definition, locked: Locked, value: str) -> Watermark:
    session, relation, described = locked
    cursor = key_columns(export, described)[1][0]
    try:
        values = _spelled(locked, cursor, value)
        mark = Watermark(columns=(cursor,), values=values, text_order=described.text_order)
        session.has_rows(relation, between(None, mark))
    except (InputError, ValueError):
        kind = "extended JSON, of the type that its documents have" if is_lifted(cursor) else None
        raise InputError(
            f"--set: the database does not take that for a value of {cursor.name!r}, which is "
            f"{kind or cursor.native}. Spell it as this does: {export.command('watermark')}"
        ) from None
    behind(mark, export.settings.lookback)
    return mark


def _spelled(locked: Locked, cursor: Column, value: str) -> Key:
    session, relation, _ = locked
    if not isinstance(session, SqlSession):
        return _by_documents(session, relation, cursor, value)
    read = _by_postgres if session.dialect is Dialect.POSTGRES else _by_type
    return read(session, relation, cursor, value)


def _by_documents(session: Session, relation: Relation, cursor: Column, value: str) -> Key:
    """MongoDB would compare a date in quotes with the documents' dates, and find it less."""
    alike = session.has_rows(relation, Ranked(cursor, (value,)))
    if not alike and session.has_rows(relation, Ranked(cursor)):
        raise ValueError
    return (respelled(value),)


def _by_postgres(session: SqlSession, relation: Relation, cursor: Column, value: str) -> Key:
    """It is stored as the server prints it, or `yesterday` would move on with the days."""
    given = session.literal(value)
    match cursor.type:
        case types.Temporal("timestamp", zoned=False):
            # It would drop an offset, and so take 10:00+02 for 10:00.
            if session.rows(f"SELECT 1 WHERE {given}::timestamp <> {given}::timestamptz"):
                raise ValueError
    typed = f"SELECT {session.quote(cursor.name)} FROM {session.source(relation)} WHERE false"
    (found,) = session.rows(
        f"SELECT {session.key(cursor)} FROM ({typed} UNION ALL SELECT {given}) one"
    )
    return found


def _by_type(session: SqlSession, relation: Relation, cursor: Column, value: str) -> Key:
    """MySQL would take `banana` for 0, and SQLite compares anything with anything."""
    of, in_sqlite = cursor.type, session.dialect is None
    if isinstance(of, types.Int | types.Decimal | types.Float | types.Temporal):
        text = pa.array([value.removesuffix("Z" * in_sqlite)])
        (typed,) = batch_of([text], session.schema([cursor])).columns
    match of:
        case types.Int():
            return (int(value),)
        case types.Float() if not math.isfinite(float(value)):
            raise ValueError
        case types.Decimal() | types.Float() if in_sqlite:
            return (float(value),)
        case types.Sized("bytes"):
            return (bytes.fromhex(value).hex(),)
        case types.Temporal() if in_sqlite:
            # Times are text there, and a `T` sorts after the space that the rows may have.
            (last,) = session.last(relation, [cursor], EVERY_ROW) or (value,)
            separators = {text[_DATE_LENGTH : _DATE_LENGTH + 1] for text in (str(last), value)}
            if separators == {"T", " "}:
                raise ValueError
        case types.Temporal("timestamp", zoned=True):
            # In UTC, as the session is: MariaDB would drop an offset.
            return (printed(typed.cast(pa.timestamp("us")))[0].as_py(),)
    return (value,)


def _costs(export: Definition, locked: Locked, earlier: Manifest, mark: Watermark) -> list[str]:
    session, relation, described = locked

    def count(after: Watermark | None, upto: Watermark) -> int:
        start = Bound(after.columns, ">", after.values) if after else None
        unranked = strays(upto)
        return session.count(relation, all_of(between(start, upto), unranked and Not(unranked)))

    try:
        was = standing_watermark(export, earlier, described)
    except Held:
        return [
            "the old watermark is of another column or type, so nothing tells whether this one "
            "skips rows or writes some twice"
        ]
    if was is None and earlier.delivered and earlier.rows:
        return [f"every row up to that value is taken to be in {export.place} already"]
    twice = 0
    if was and export.write is Write.APPEND:
        # The notes by which strays are known go with the old watermark.
        unranked = strays(mark)
        twice = count(mark, was) + (session.count(relation, unranked) if unranked else 0)
    return _worded("row", count(was, mark), twice)


def _worded(noun: str, skipped: int, twice: int) -> list[str]:
    costs = {"will be skipped": skipped, "will be written twice": twice}
    return [f"{counted(number, noun)} {cost}" for cost, number in costs.items() if number]
