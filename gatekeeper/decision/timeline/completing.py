"""Makes a whole row of one that may leave columns out, so that it is judged as any other.

With rows of `id, total, note`, an update of `id, total` is taken to have `note` as it was. So the
subsets leave no trace, and one that brings a new column or another type is a change of just that.
A column that no row has shown yet stands in the view by its name alone, until one does.
"""

from collections.abc import Iterator

from gatekeeper.decision.agreement import alike, respelled
from gatekeeper.decision.hindsight import baseline_at, follow_through, settle_past
from gatekeeper.decision.judging import rebased, settle
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.decision.timeline.aliasing import misleads
from gatekeeper.decision.timeline.placement import Within, compare, place
from gatekeeper.decision.timeline.sightings import apply_sighting
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.eras import order, possible
from gatekeeper.model.events import Sighting
from gatekeeper.model.excerpts import Excerpt, as_taken, omits, shows
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms

_NO_COLUMNS = ColumnSet(columns=())


def apply_whole(state: TableState, seen: Sighting, terms: Terms) -> tuple[TableState, bool]:
    """As `apply_sighting`, for any sighting."""
    if seen.excerpt:
        seen = seen.but(excerpt=as_taken(seen.excerpt, state.has_statements))
    partial = omits(seen.excerpt, terms.partial_rows)
    if not state.eras:
        if seen.excerpt is Excerpt.KEY:
            return state, False  # A key alone makes no baseline.
        return apply_sighting(state.but(pieced=partial), seen, terms)
    if state.pieced:
        state = _pieced_together(state, seen, partial)
    if seen.route.knows.rows and seen.route.knows.facets != "names":
        state = _with_encodings(state, seen)
    carried = tuple(seen.shape.by_name) if partial else ()
    if partial and (whole := _completed(state, seen)).shape.fingerprint != seen.shape.fingerprint:
        state, seen = state.but(has_excerpts=True), whole.but(schema_id=None, wire_schema=())
    after, news = apply_sighting(state, seen, terms)
    grown = len(after.eras) > len(state.eras)
    for index, era in enumerate(after.eras):
        if carried and grown and era.by_updates and era.starts[0].order == seen.position.order:
            after = after.with_era(index, carried=carried)
        elif era.carried and seen.route.knows.rows and not partial:
            confirmed = seen.shape.fingerprint in after.with_aliases(era.views.values())
            after = after.with_era(index, carried=()) if confirmed else after
        if grown and index and after.eras[index].carried and era.knows.rows:
            after = _completed_anew(after, index, terms)
    return after, news


def without_false_drops(state: TableState, terms: Terms) -> TableState:
    """Once `partial_rows` is on, takes back the eras that updates alone made by lacking columns.

    Should one of those drops be real, the next insert shows it again, and waits for its verdict.
    """
    false = [
        era
        for era in state.eras[1:]
        if terms.partial_rows and era.lacks_by_updates and era.standing is Standing.HELD
    ]
    updates = [
        Sighting(
            table=state.table,
            position=era.starts[0],
            route=route,
            shape=state.shapes[view],
            excerpt=Excerpt.CHANGES,
            record_key=era.record_key,
        )
        for era in false
        for route, view in era.views.items()
    ]
    state = state.but(eras=[era for era in state.eras if era not in false]) if false else state
    for update in updates:
        state, _ = apply_whole(state, update, terms)
    return state


def _completed(state: TableState, row: Sighting) -> Sighting:
    """From the first era that it fits, and else from the one that it changes."""
    places = _places(state, row)
    wholes = (row.but(shape=_overlaid(_view(state, at, row.route), row.shape)) for at in places)
    fitting = (whole for whole in wholes if isinstance(place(state, whole), Within))
    if whole := next(fitting, None):
        return whole
    return row.but(shape=_overlaid(_view(state, _home(state, row), row.route), row.shape))


def _completed_anew(state: TableState, index: int, terms: Terms) -> TableState:
    """For an era that a partial row began, as the one before it may have turned up only now.

    An update at 60 shows a new `memo`, and is taken to have `note` too. A statement at 50 then
    tells that `note` was dropped. Left as it is, the era at 60 would read as that drop's revert.
    """
    era, before = state.eras[index], state.eras[index - 1]
    if not (era.route and era.shape and before.shape):
        return state
    guess = state.shapes[era.views[era.route]]
    shown = guess.but(columns=[column for column in guess.columns if column.name in era.carried])
    view = _overlaid(_view(state, index - 1, era.route), shown)
    if view.fingerprint == guess.fingerprint:
        return state
    row = Sighting(table=state.table, position=era.starts[0], route=era.route, shape=view)
    shape = compare(state, index - 1, row, state.shapes[before.shape], None).merged()
    shape = shape if state.has_statements else shape.but(key=state.shapes[era.shape].key)
    state = state.knowing(view, shape).with_era(
        index,
        shape=shape.fingerprint,
        views={era.route: view.fingerprint},
        former=(*era.former, era.shape),
    )
    if index < len(state.eras) - 1:
        return follow_through(settle_past(state, index, terms), index, terms)
    if era.standing is not Standing.ACCEPTED and (baseline := baseline_at(state, index)):
        state = state.knowing(baseline).but(baseline=baseline.fingerprint)
        state = state.with_era(index, standing=Standing.HELD)
    return settle(state, terms)


def _places(state: TableState, row: Sighting) -> list[int]:
    return list(possible(row.position.in_its_life(state.restarts), state.eras)) or [0]


def _home(state: TableState, row: Sighting) -> int:
    """The latest era that may have begun before the row."""
    places = _places(state, row)
    begun = (at for at in places if (order(row.position, state.eras[at]) or 0) >= 0)
    return max(begun, default=places[0])


def _view(state: TableState, index: int, route: Route) -> ColumnSet:
    """What the era's rows look like, as far as that is known. A lost table's are as they were."""
    eras = [era for era in state.eras[: index + 1] if era.shape]
    if not eras:
        return _NO_COLUMNS
    if route in eras[-1].views:
        return state.shapes[eras[-1].views[route]]
    shape = state.shapes[eras[-1].shape or ""]
    last = next((era for era in reversed(eras) if route in era.views), None)
    then = state.shapes[last.shape or ""].by_name if last else {}
    rows = _by_names_of(state.shapes[last.views[route]] if last else _NO_COLUMNS, shape)

    def carried() -> Iterator[Column]:
        for column in shape.columns:
            name, was = column.name, then.get(column.name)
            if was and (was.type, was.nullable) == (column.type, column.nullable):
                yield from [rows[name]] if name in rows else ()
            elif name in rows or (column.logged and name not in state.unsent):
                yield Column(name=rows[name].name if name in rows else name)

    return ColumnSet(columns=tuple(carried()))


def _overlaid(view: ColumnSet, excerpt: ColumnSet) -> ColumnSet:
    seen = _by_names_of(excerpt, view)
    if seen.keys() >= view.by_name.keys():
        return excerpt
    kept = {name: c for name, c in view.by_name.items() if name in seen and shows(c, seen[name])}
    return ColumnSet(
        columns=tuple((view.by_name | seen | kept).values()), key=excerpt.key or view.key
    )


def _with_encodings(state: TableState, row: Sighting) -> TableState:
    """Fills in the columns that stand in views by name alone, where the row could be showing them.

    Otherwise the first row with such a column would read as a change of its type.
    """
    for index, era in enumerate(state.eras):
        view = state.shapes.get(era.views.get(row.route, ""), _NO_COLUMNS)
        if not era.shape or all(column.type for column in view.columns):
            continue
        shape = state.shapes[era.shape]
        home = state.shapes.get(state.eras[_home(state, row)].shape or "", shape).by_name
        seen, columns = _by_names_of(row.shape, shape), _by_names_of(view, shape)
        blurred = {"nullable": None, "default": None} if misleads(state, row) else {}
        for name, declared in shape.by_name.items():
            unseen = name in columns and columns[name].type is None
            if unseen and declared == home.get(name) and alike(declared, seen.get(name)):
                columns[name] = seen[name].but(**blurred)
        view = view.but(columns=tuple(columns.values()))
        state = state.knowing(view).with_era(index, views=era.views | {row.route: view.fingerprint})
    return state


def _pieced_together(state: TableState, seen: Sighting, partial: bool) -> TableState:
    """While only updates have shown the table, a column that they had left out is not new."""
    era = state.present
    if len(state.eras) > 1 or not (era.route and era.shape):
        return state.but(pieced=False)
    known, encoded = state.shapes[era.shape], seen.route is era.route
    had = _by_names_of(known, seen.shape)
    sent = (c for c in seen.shape.columns if c.logged and c.name not in state.unsent)
    columns = {c.name: c if encoded else Column(name=c.name) for c in sent} | had
    shape = ColumnSet(columns=tuple(columns.values()), key=known.key)
    if partial and len(columns) == len(had):
        return state
    name = shape.fingerprint
    state = state.knowing(shape).with_era(0, shape=name, views={era.route: name})
    return rebased(state, name).but(pieced=partial)


def _by_names_of(shape: ColumnSet, like: ColumnSet) -> dict[str, Column]:
    """Its columns as they are, under the names that a converter has not adjusted."""
    return dict(zip(respelled(shape, like).by_name, shape.columns, strict=True))
