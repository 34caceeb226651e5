"""What a rehearsal can tell of a live table's past from its verdict alone."""

from collections.abc import Iterator, Sequence
from glob import escape
from typing import NamedTuple

from gatekeeper.check.report import translations_of
from gatekeeper.model.approvals import Approval
from gatekeeper.model.backfills import lacks_default
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Sighting, TableEvent
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect, is_named
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.model.translations import Translation
from gatekeeper.model.types import Later, Opaque
from gatekeeper.model.verdicts import ANYONE, Action, Stretch, Verdict
from gatekeeper.policy.rulebook import Rulebook


class Stage(NamedTuple):
    shape: ColumnSet
    renames: dict[str, str]
    """Since the stage before."""
    accepted: bool


def stages(verdict: Verdict, terms: Terms) -> Iterator[Stage]:
    """The shapes that relays still write, the baseline and the present, oldest first."""
    eras = verdict.stretches
    now = len(eras) - 1
    baseline = now if verdict.baseline is None else _last_for(ANYONE, eras[:now])
    known: dict[int, Sequence[Column] | None] = {
        _last_for(relay, eras[:now], way.into): _undone(way, verdict.columns or (), consumer)
        for relay, way in translations_of(verdict).items()
        if (consumer := terms.consumers.get(relay))
    }
    known |= {baseline: verdict.baseline} | {now: verdict.columns}
    last: tuple[int, ColumnSet] | None = None
    for index, columns in sorted(known.items()):
        if columns is None:
            continue
        names = {column.name for column in columns}
        key = verdict.key if names.issuperset(verdict.key or ()) else None
        shape = ColumnSet(columns=tuple(map(_storable, columns)), key=key)
        renames = _renames(last[1], eras[last[0] + 1 : index + 1], names) if last else {}
        yield Stage(shape, renames, accepted=last is not None and index <= baseline)
        last = index, shape


def in_service(live: Sequence[Verdict]) -> Iterator[Verdict]:
    """Without the shards that were dropped whole, on which no more migrations will run."""
    standing = [v for v in live if v.columns is not None or v.baseline is None or v.paused]
    places, names = ({v.table.rpartition(".")[end] for v in standing} for end in (0, 2))
    for verdict in live:
        place, _, name = verdict.table.rpartition(".")
        if place in places or name not in names:
            yield verdict


def with_routed_relays(rulebook: Rulebook, live: Sequence[Verdict]) -> Rulebook:
    """A router may send a table's rows to a relay's topics, and only the worker has seen that."""
    consumers = dict(rulebook.consumers)
    for verdict in live:
        if relays := {name: Consumer() for name in verdict.consumers if name in rulebook.relays}:
            consumers[verdict.table] = relays | consumers.get(verdict.table, {})
    return rulebook.but(consumers=consumers)


def unspent(approvals: Sequence[Approval], live: Sequence[Verdict]) -> Iterator[Approval]:
    """Each approval, without the tables that have used it."""
    for approval in approvals:
        left = [verdict.table for verdict in live if approval.key not in verdict.spent]
        if len(left) == len(live):
            yield approval
        else:
            yield approval.but(tables=[escape(t) for t in left if is_named(t, approval.tables)])


def as_spoiled(rehearsed: Verdict, live: Verdict) -> Verdict:
    """The stages skip the middle of a hold, where a step may have rounded every stored value."""
    skipped = live.stretches[-2:-1]
    spoiled = {
        relay: why
        for relay, why in live.untranslatable.items()
        if relay in rehearsed.translated and any(relay not in era.consumers for era in skipped)
    }
    return rehearsed.but(
        consumers=rehearsed.consumers | dict.fromkeys(spoiled, Action.PAUSE),
        translated=[relay for relay in rehearsed.translated if relay not in spoiled],
        untranslatable=rehearsed.untranslatable | spoiled,
    )


def without_statements(events: Sequence[TableEvent], live: Verdict) -> list[TableEvent]:
    """A table's events, as rows or a probe show them.

    A rename is a drop and an add. One whose old name another column takes is kept: nothing would
    show it, and it harms no less. A new column never had a default that was dropped again, and
    only in PostgreSQL is it known to have had a value for the old rows all the same.
    """
    sightings = [event for event in events if isinstance(event, Sighting)]
    names_only = all(isinstance(r, Route) and r.knows.facets == "names" for r in live.routes)
    ending = sightings[-1].shape.columns if sightings and not names_only else ()
    bare = {c.name for c in ending if lacks_default(c)} - {c.name for c in live.columns or ()}

    def shown(stated: Sighting) -> Sighting:
        shape = stated.shape
        taken = {old: new for old, new in stated.renames.items() if old in shape.by_name}
        if stated.dialect is Dialect.POSTGRES:
            return stated.but(renames=taken)
        columns = [c.but(default=None) if c.name in bare else c for c in shape.columns]
        return stated.but(renames=taken, shape=shape.but(columns=columns))

    return [shown(event) if isinstance(event, Sighting) else event for event in events]


def _last_for(consumer: str, eras: Sequence[Stretch], name: str | None = None) -> int:
    fitting = (n for n, e in enumerate(eras) if consumer in e.consumers and name in (None, e.name))
    return max(fitting, default=-1)


def _undone(translation: Translation, present: Sequence[Column], relay: Consumer) -> list[Column]:
    earlier = {now: name for name, now in translation.renames.items()}
    columns = [column.but(name=earlier.get(column.name, column.name)) for column in present]
    columns = [
        c.but(type=retype.was, native=None) if (retype := translation.retypes.get(c.name)) else c
        for c in columns
    ]
    # The verdict does not keep a filled column. It met the contract, and text takes any fill.
    declared = relay.contract.by_name if relay.contract else {}
    filled = (declared.get(name, Column(name=name)) for name in translation.fill)
    return columns + [column.but(type=column.type or "string") for column in filled]


def _renames(shape: ColumnSet, eras: Sequence[Stretch], present: set[str]) -> dict[str, str]:
    names = {name: name for name in shape.by_name}
    for era in eras:
        # A column whose name another one takes, and that gets no new name, is gone.
        taken = set(era.renames.values()) - set(era.renames)
        names = {old: era.renames.get(now, now) for old, now in names.items() if now not in taken}
    return {old: now for old, now in names.items() if old != now and now in present}


def _storable(column: Column) -> Column:
    """The ledger reads back what it stores, and could not parse a type of a later release."""
    return column.but(type=Opaque(column.type.name)) if isinstance(column.type, Later) else column
