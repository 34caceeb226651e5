"""Decides how a part's events join the destination's rows. It may hold the run."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import pyarrow as pa

from gatekeeper.config.exports import Write
from gatekeeper.databases.values import parse_schema
from gatekeeper.export.declaring import load_of
from gatekeeper.export.definition import Definition
from gatekeeper.export.evolution.changes import Changes
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.evolution.joining import join
from gatekeeper.export.evolution.widening import wider
from gatekeeper.export.manifest import Aside, Manifest, Mark, TopicState
from gatekeeper.export.sinks.sink import Load
from gatekeeper.export.topic.decoding import Kind
from gatekeeper.export.topic.defaults import Fill, fill_of
from gatekeeper.export.topic.history import Crossing, History
from gatekeeper.export.topic.rows import EVENT_COLUMNS, Form
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Held

_AGAIN = "was dropped and added again"
_SNAPSHOT = "A new snapshot by the connector then gives every row its present values."


class Joining(NamedTuple):
    load: Load
    events: Evolution
    """Brings the events to the load's schema."""
    shape: ColumnSet
    """Of the destination's latest rows, once these have joined them."""
    state: TopicState


@dataclass(frozen=True)
class Loader:
    export: Definition
    earlier: Manifest
    history: History
    set_aside: Collection[str]
    warn: Callable[[str], None]

    def joining(self, kind: Kind, schema: pa.Schema) -> Joining:
        """For events that are in `schema`."""
        shape, state = kind.form.shape, self._state
        if not self.earlier.rows:
            load = self._load(self.export.write, shape, Evolution.afresh(schema), kind.mark)
            state = state.but(latest=kind.mark if kind.whole else state.latest)
            return Joining(load, Evolution(schema, schema), shape, state)
        start, end = self._era, self.history.find(kind.mark)
        if start is not None and (end < start or not kind.whole):
            return self._late(kind, schema, min(start, end) if kind.whole else start, start)
        if not kind.whole:
            return self._late(kind, schema, end, end)
        return self._onward(kind, schema, end if start is None else start, end)

    def standing(self, write: Write) -> Load:
        """For the destination's columns as they are."""
        before = self._before
        evolution = (
            Evolution.afresh(before) if write is Write.REPLACE else Evolution(before, before)
        )
        return self._load(write, self._shape, evolution, self._state.latest)

    def warn_if_behind(self) -> None:
        """A merge hears of DDL only with the next row, and a quiet table has none."""
        start, verdict = self._era, self.history.verdict
        if start is None or start == self.history.present or not (verdict and verdict.columns):
            return
        now = ColumnSet(columns=verdict.columns)
        found = self.history.crossing(self._shape.but(key=None), start, now, self.history.present)
        self._warn_of_lost_rows(found)
        changed = {*found.renames.values(), *found.rewritten, *found.rounded}
        changed |= {name for name, added in found.added.items() if added.stated}
        if names := [c.name for c in self.export.columns(now) if c.name in changed and c.logged]:
            self.warn(
                f"DDL has changed {', '.join(names)} since the last row in the topic, and "
                f"{self.export.place} is as the table was before. It follows with the next row"
            )

    def warn_of_former_partitions(self, since: Mark | None) -> None:
        """PostgreSQL's leave their table with no event, and begin no era."""
        verdict, at = self.history.verdict, since.position if since else None
        for name, left in verdict.partitions.items() if verdict else ():
            if left and not (at and left.precedes(at)):
                self.warn(
                    f"{name} is no longer its partition. If that was dropped or detached, its rows "
                    f"stay in {self.export.place}. A new snapshot by the connector removes them"
                )

    def _onward(self, kind: Kind, schema: pa.Schema, start: int, end: int) -> Joining:
        then, now = self._shape, kind.form.shape
        crossing = self.history.crossing(then, start, now, end)
        had = {crossing.renames.get(name, name) for name in self._before.names}
        # Maxwell may leave a null out, and so show a column in one row and not in the next.
        again = [n for n, a in crossing.added.items() if n in had and (a.stated or a.column.type)]
        stale = dict(crossing.rewritten)
        if self._merges:
            stale = crossing.rounded | dict.fromkeys(again, _AGAIN) | stale
            self._require_key(then, now, crossing, stale)
            self._warn_of_lost_rows(crossing)
        # That is how a drop is reverted, and the earlier events are still what happened.
        for name in sorted(set(again) - stale.keys()):
            self.warn(f"{name} {_AGAIN}, so the source has lost the values of the earlier events")
        changes = Changes(crossing.renames, stale)
        evolution = join(self.export, self.earlier, now, schema, changes, self.set_aside)
        spares = {old: new for old, new in evolution.renames.items() if new in evolution.retired}
        for old, new in spares.items():
            self.warn(f"the earlier values of {old} are kept as {new}. {_SNAPSHOT * self._merges}")
        if self._merges and spares.keys() & set(then.key or ()):
            raise self._rekeyed(then)
        moved = {crossing.renames.get(old, old) for old in spares} - crossing.added.keys()
        added = [name for name in evolution.added if name not in (*EVENT_COLUMNS, *moved)]
        fills = self._fills(added, then, kind.form, crossing, evolution.after)
        self._warn_of_untold(then, now, crossing)
        until, state = self._state.latest or kind.mark, self._state
        asides = (Aside(column=old, spare=new, until=until) for old, new in spares.items())
        return Joining(
            self._load(self.export.write, now, replace(evolution, fills=fills), kind.mark),
            Evolution(schema, evolution.after),
            now,
            state.but(
                latest=state.latest if state.latest and start == end else kind.mark,
                asides=(*state.asides, *asides),
            ),
        )

    def _late(self, kind: Kind, schema: pa.Schema, start: int, end: int) -> Joining:
        """The events are of an era that the destination has left, so it is they that evolve."""
        then, now, before = kind.form.shape, self._shape, self._before
        crossing = self.history.crossing(then, start, now, end)
        names = {name: crossing.renames.get(name, name) for name in schema.names}
        asides = list(self._state.asides)
        for field in schema if kind.whole else ():
            name = names[field.name]
            spare = self._spare(field.name, then, start)
            joins = name not in before.names or wider(before.field(name).type, field.type)
            displaced = field.name not in crossing.renames and name in crossing.renames.values()
            if not spare and (
                displaced or not joins or name in (*crossing.rewritten, *crossing.added)
            ):
                spares = (f"{name}__{n}" for n in count(1))
                spare = next(n for n in spares if n not in (*before.names, *names.values()))
                asides.append(Aside(column=field.name, spare=spare, until=kind.mark))
                self.warn(f"rows from before {name} changed came late; their values are in {spare}")
            names[field.name] = spare or name
        renamed = pa.schema(field.with_name(names[field.name]) for field in schema)
        if not kind.whole:  # A key may have come with no schema.
            renamed = pa.schema(
                before.field(f.name) if f.name in before.names else f for f in schema
            )
        evolution = join(self.export, self.earlier, now, renamed, Changes())
        added = [n for n in crossing.added if kind.whole and n in evolution.after.names]
        fills = self._fills(
            added, then, Form(self.export, now, {}), crossing, evolution.after, late=True
        )
        return Joining(
            self._load(self.export.write, now, evolution, self._state.latest),
            Evolution(schema, evolution.after, names, fills),
            now,
            self._state.but(asides=asides),
        )

    def _spare(self, name: str, shape: ColumnSet, era: int) -> str | None:
        """Where the destination keeps what this column held in that era, if it was set aside."""
        for aside in self._state.asides:
            if (until := self.history.find(aside.until)) >= era:
                only = ColumnSet(columns=(Column(name=aside.column),))
                renames = self.history.crossing(shape, era, only, until).renames
                if renames.get(name, name) == aside.column:
                    return aside.spare
        return None

    def _fills(
        self,
        added: Collection[str],
        then: ColumnSet,
        form: Form,
        crossing: Crossing,
        schema: pa.Schema,
        *,
        late: bool = False,
    ) -> dict[str, pa.Scalar]:
        lost = {
            crossing.renames.get(name, name) for name in then.by_name
        } - form.shape.by_name.keys()
        found = {
            name: Fill(None, f"may be {min(lost)} under a new name, and no DDL tells")
            if lost and not crossing.stated
            else fill_of(self.export, name, crossing, form, schema.field(name))
            for name in added
        }
        if self._merges and not late:
            self._require_known(found)
        fills = {}
        for name, fill in found.items():
            if fill.value is None:
                self.warn(f"{name} {fill.doubt}, and is null in earlier rows")
            elif fill.doubt and (self._merges or fill.value.is_valid):
                self.warn(f"{name} {fill.doubt}")
            if fill.value is not None and fill.value.is_valid:
                fills[name] = fill.value
        return fills

    def _require_known(self, fills: Mapping[str, Fill]) -> None:
        unknown = [n for n, fill in fills.items() if fill.value is None and n not in self.set_aside]
        if not unknown:
            return
        causes = [
            f"{self.export.table}: {name} {fills[name].doubt}, so its values in the rows of "
            f"{self.export.place} are not known"
            for name in unknown
        ]
        flags = (word for n in (*sorted(self.set_aside), *unknown) for word in ("--set-aside", n))
        way = f"To go on with nulls in them: {self.export.command('export', *flags)}"
        raise Held("\n".join([*causes, way, _SNAPSHOT]))

    def _warn_of_lost_rows(self, crossing: Crossing) -> None:
        if crossing.loses_rows:
            self.warn(
                "DDL has dropped the table or some of its rows, and no event tells which, so "
                f"they stay in {self.export.place}, which also lacks any that took their place. "
                "A new snapshot by the connector mends that"
            )

    def _warn_of_untold(self, then: ColumnSet, now: ColumnSet, crossing: Crossing) -> None:
        if crossing.stated:
            return
        read = {column.name: column.type for column in self.export.columns(now)}
        for was in then.columns:
            name = crossing.renames.get(was.name, was.name)
            if self._merges and was.type and name not in now.by_name:
                self.warn(
                    f"{name} is gone, and no DDL tells whether it took another column's name. If "
                    "it did, earlier rows have that column's old values"
                )
            if was.type and read.get(name, was.type) != was.type and name not in self.set_aside:
                self.warn(
                    f"{name} was {was.type} and is now {read[name]}, and no DDL tells whether its "
                    "values were rewritten. Earlier rows keep theirs"
                )

    def _require_key(
        self, then: ColumnSet, now: ColumnSet, crossing: Crossing, stale: Mapping[str, str]
    ) -> None:
        was = {crossing.renames.get(name, name) for name in then.key or ()}
        if was != set(now.key or ()) or not was.isdisjoint(stale):
            raise self._rekeyed(then)

    def _rekeyed(self, then: ColumnSet) -> Held:
        return Held(
            f"{self.export.table}: the rows in {self.export.place} were merged by "
            f"({', '.join(then.key or ())}), and the key has changed\n"
            "If some columns tell the rows apart both before and after the change, name them in "
            f"`key`, and run: {self.export.command('export', '--full-refresh')}\n"
            "Otherwise give the export a new `to`, run "
            f"{self.export.command('watermark', '--set', 'latest', '--reason', 'WHY')}, "
            "and have the connector take a new snapshot"
        )

    def _load(self, write: Write, shape: ColumnSet, evolution: Evolution, at: Mark | None) -> Load:
        era, after = self.history.find(at) if at else self.history.present, evolution.after
        form = Form(self.export, shape, self.history.types(era, shape.by_name))
        present = {*EVENT_COLUMNS, *(column.name for column in self.export.columns(shape))}
        evolution = replace(evolution, retired=frozenset(after.names) - present)
        return load_of(self.export, write, form.declaring(after), after, evolution)

    @property
    def _merges(self) -> bool:
        return self.export.write is Write.MERGE

    @property
    def _state(self) -> TopicState:
        return self.earlier.topic or TopicState()

    @property
    def _before(self) -> pa.Schema:
        return parse_schema(self.earlier.arrow_schema or "")

    @property
    def _shape(self) -> ColumnSet:
        """The first release kept only the files' schema."""
        if self.earlier.provenance:
            return self.earlier.provenance.shape
        names = (name for name in self._before.names if name not in EVENT_COLUMNS)
        return ColumnSet(columns=tuple(Column(name=name) for name in names))

    @property
    def _era(self) -> int | None:
        """That of the destination's latest rows, if it can be told."""
        if latest := self._state.latest:
            return self.history.find(latest)
        return max(self._eras_of_parts(), default=None)

    def _eras_of_parts(self) -> Iterator[int]:
        verdict = self.history.verdict
        for fingerprint in {part.fingerprint for part in self.earlier.parts}:
            if verdict and fingerprint in verdict.admitted:
                yield self.history.find(Mark(position=None, fingerprint=fingerprint))
