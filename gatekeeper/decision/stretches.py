"""The eras as a verdict tells them: what their rows look like, and who may write them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from gatekeeper.decision.agreement import could_pass_for, respelled
from gatekeeper.decision.inheriting import with_inherited
from gatekeeper.decision.objections import writers
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.decision.timeline.rekeying import record_key
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Rule
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms
from gatekeeper.model.types import Temporal, Type
from gatekeeper.model.verdicts import Stretch
from gatekeeper.schemas.avro.columns import time_unit

_NO_COLUMNS = ColumnSet(columns=())


class _Rows(NamedTuple):
    """What a table's rows have shown, in any era."""

    seen: list[tuple[Route, str, str]]
    """Each route and fingerprint, with the shape of its era."""
    routes: set[Route]
    unsent: tuple[str, ...]

    @classmethod
    def of(cls, state: TableState) -> Self:
        seen = list(state.retired_rows)
        seen += [
            (route, view, era.shape)
            for era in state.eras
            for route, view in era.views.items()
            if route.knows.rows and era.shape
        ]
        return cls(seen, {route for route, _, _ in seen}, state.unsent if seen else ())


def stretches(state: TableState, terms: Terms, oldest: int | None = None) -> list[Stretch]:
    """One for each era, or at least for so many of the `oldest`."""
    told: list[Stretch] = []
    rows, keyed = _Rows.of(state), not state.has_statements
    heritage = tuple(shape for era in state.eras for shape in era.inherited)
    shapes = [state.shapes.get(era.shape or "", _NO_COLUMNS) for era in state.eras]
    steps = zip([shapes[0], *shapes[:-1]], shapes, [*shapes[1:], shapes[-1]], strict=True)
    for era, recounted, step in zip(state.eras, _recounts(state), steps, strict=True):
        before, shape, following = step
        shown: Iterable[str] | None = ()
        if era.shape:
            shown = _appearances(state, era, rows)
        elif era.had(Rule.SHAPE_UNKNOWN):
            let_through = era.standing is not Standing.HELD
            shown = (told[-1].fingerprints if told else ()) if let_through else None
        if heritage:
            shown = with_inherited(state, era, shown, heritage)
        fingerprints = None if shown is None else tuple(shown)
        key, consumers = record_key(state, len(told)) if keyed else None, writers(state, terms, era)
        # To compare each era's columns with its neighbours' at every step would cost the most.
        given = fingerprints, key, consumers, recounted, step, not told
        if not (era.last_told and era.last_told[0][0] == given):
            stretch = Stretch(
                name=era.name,
                starts=era.starts,
                stated=era.stated,
                fingerprints=fingerprints,
                record_key=key,
                consumers=consumers,
                renames=era.renames,
                rewritten=era.rewritten,
                added=_added(before, shape, era.renames) if told else (),
                recounted=recounted,
                outgoing=_outgoing(shape, following),
                outgoing_key=(shape.key or ()) if following.key not in (None, shape.key) else (),
            )
            era.last_told[:] = [(given, stretch)]
        told.append(era.last_told[0][1])
        if oldest and len(told) >= oldest and fingerprints is not None:
            break
    # A shape that was unknown and is known again was, for all that can be told, the next one.
    for index in reversed(range(len(told) - 1)):
        if told[index].fingerprints is None:
            told[index] = told[index + 1].but(starts=told[index].starts, stated=True)
    return told


def _added(before: ColumnSet, shape: ColumnSet, renames: Mapping[str, str]) -> tuple[Column, ...]:
    """A copy's earlier rows need the default of that time, which a later statement may change."""
    had = {renames.get(name, name) for name in respelled(before, shape).by_name}
    return tuple(column for column in shape.columns if had and column.name not in had)


def _outgoing(shape: ColumnSet, following: ColumnSet) -> dict[str, Type | None]:
    """With these, a reader can work back from the present's declarations to any era's."""
    now, then = ({c.name: c.type for c in of.columns if c.native} for of in (shape, following))
    return {name: now.get(name) for name in shape.by_name if now.get(name) != then.get(name)}


def _recounts(state: TableState) -> Iterator[dict[str, int]]:
    """Only rows tell a unit: a connector may send every precision in the same one."""
    last: dict[str, int] = {}
    for era in state.eras:
        if not (last or any(route.knows.rows for route in era.views)):
            yield {}
            continue
        last = {era.renames.get(name, name): unit for name, unit in last.items()}
        views = (state.shapes[view] for route, view in era.views.items() if route.knows.rows)
        units = {
            column.name: time_unit(column.type.precision)
            for view in (views if era.shape else ())
            for column in respelled(view, state.shapes[era.shape or ""]).columns
            if isinstance(column.type, Temporal) and isinstance(column.type.precision, int)
        }
        yield {name: last[name] for name, unit in units.items() if last.get(name, unit) != unit}
        last |= units


def retired_stretches(state: TableState) -> list[Stretch]:
    """The eras that were trimmed away. They began nobody knows where, and before all others."""
    shapes: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for shape, names in state.retired.items():
        shapes[names].append(shape)
    return [
        Stretch(name=alike[0], fingerprints=state.with_aliases(alike), consumers=names)
        for names, alike in shapes.items()
    ]


def _appearances(state: TableState, era: Era, rows: _Rows) -> tuple[str, ...]:
    """The era's own fingerprints, and those of other eras' rows that its rows could have too.

    With `decimal.handling.mode=string`, rows look the same before and after a rescale. So no row
    ever shows the new era, and only this says that a row like the old ones may lie in it.
    """
    if rows.routes <= era.views.keys():
        return state.with_aliases(era.fingerprints) if state.aliases else era.fingerprints
    shape = state.shapes[era.shape or ""]
    seen = {view: of for route, view, of in rows.seen if route not in era.views}
    borrowed = (
        view
        for view, of in seen.items()
        if could_pass_for(shape, state.shapes[of], state.shapes[view], rows.unsent)
    )
    return state.with_aliases((*era.fingerprints, *borrowed))
