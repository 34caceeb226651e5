"""What a sighting does to a table's state."""

from gatekeeper.decision.hindsight import follow_through, settle_past
from gatekeeper.decision.inheriting import absorbed, doubts, is_inherited
from gatekeeper.decision.judging import renamed, settle
from gatekeeper.decision.kinship import kinship
from gatekeeper.decision.objections import with_breaches
from gatekeeper.decision.recoding import recodings
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.decision.timeline import incidents, lives, placement, rewrites
from gatekeeper.decision.timeline.aliasing import by_names_and_types, misleads
from gatekeeper.decision.timeline.backfills import with_backfills
from gatekeeper.decision.timeline.encodings import heeded, rejudged, with_encodings
from gatekeeper.decision.timeline.implied import with_implied, with_period
from gatekeeper.decision.timeline.partitions import with_partitions
from gatekeeper.decision.timeline.placement import After, Before, Within
from gatekeeper.decision.timeline.presuming import with_presumption, withdrawn
from gatekeeper.decision.timeline.rekeying import rekeyed
from gatekeeper.decision.timeline.restating import restate
from gatekeeper.decision.timeline.untying import untied
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.eras import order
from gatekeeper.model.events import Sighting
from gatekeeper.model.findings import Rule
from gatekeeper.model.positions import CLOCK
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import MAX_TOPICS


def apply_sighting(state: TableState, sighting: Sighting, terms: Terms) -> tuple[TableState, bool]:
    """The next state, and whether the sighting showed a change that was not known."""
    state, rows = withdrawn(state, sighting) if sighting.route.knows.statements else (state, [])
    news = False
    for each in (sighting, *rows):
        state, is_news = _applied(state, each, terms)
        news |= is_news
    return state, news


def _applied(state: TableState, sighting: Sighting, terms: Terms) -> tuple[TableState, bool]:
    if sighting.adopt and sighting.partitions and not state.partitions:
        state = with_partitions(state, sighting.partitions, sighting.position)
    if sighting.adopt and state.eras and not state.present.had(Rule.SHAPE_UNKNOWN):
        return state, False
    state = state.recalling(sighting.shape.fingerprint)
    if misleads(state, sighting):
        state, shape = by_names_and_types(state, sighting.shape)
        state, sighting = (
            _with_encoding(state, sighting),
            sighting.but(shape=shape, schema_id=None, wire_schema=()),
        )
    if not sighting.adopt:
        state, position = lives.follow(state, sighting)
        sighting = sighting.but(position=position)
    if sighting.route.knows.statements:
        state = placement.without_early_probes(untied(state, sighting, terms), sighting)
    state, sighting = heeded(state, with_backfills(state, sighting))
    before, state = state, _noted(state, sighting, terms)
    if is_inherited(state, sighting):
        return state, False
    match placement.place(state, sighting):
        case Within(0, _) if _predates_all(state, sighting):
            return _among_the_retired(state, sighting), False
        case Within(index, unexpected):
            tied = with_encodings(_tied(state, index, sighting, terms), index, sighting)
            tied = with_presumption(state, tied, index, sighting) if unexpected else tied
            judged = rejudged(state, tied, index, terms)
            news = not set(judged.present.findings) <= set(tied.present.findings)
            return _with_rewrites(judged, index, sighting, terms), news
        case Before(index):
            return absorbed(state, index, sighting) or _inserted(
                state, index, sighting, terms
            ), False
        case After():
            state = _appended(state, sighting, terms)
    if not before.eras:
        return state, True
    if _ends_hold(before, state) and not _proves_reverts(before, sighting.route):
        return before, False
    old, new = before.present, state.present
    if old.had(Rule.TABLE_DROPPED) and new.lost and old.standing is Standing.HELD:
        return state, False  # The hold goes on, and its statement will give the verdict.
    same = old.shape == new.shape and old.incidents == new.incidents
    same = same and not recodings(state, len(state.eras) - 1)
    return state, not same or before.renames != state.renames or bool(new.rewritten)


def _noted(state: TableState, sighting: Sighting, terms: Terms) -> TableState:
    state = state.knowing(sighting.shape).but(filtered=terms.filtered_columns)
    if sighting.adopt:
        return state
    position, last = sighting.position, state.last_statement
    stale = position.in_former_life or (last and position.precedes(last))
    if sighting.route.knows.statements and not stale:
        state = with_period(state.but(last_statement=position), sighting)
        if sighting.partitions is not None:
            state = with_partitions(state, sighting.partitions, position)
    routes = dict.fromkeys((*state.routes, sighting.route))
    state = state.but(routes=tuple(routes))
    if sighting.route.knows.rows and position.topic:
        state = state.but(
            topics=tuple(dict.fromkeys((*state.topics, position.topic)))[-MAX_TOPICS:],
            kin=tuple(dict.fromkeys((*state.kin, *kinship(sighting))))[-MAX_TOPICS:],
        )
    return _with_encoding(state, sighting)


def _with_encoding(state: TableState, sighting: Sighting) -> TableState:
    shape = sighting.shape.fingerprint
    if sighting.schema_id:
        return state.but(schema_ids=state.schema_ids | {sighting.schema_id: shape})
    if sighting.wire_schema:
        return state.but(wire_schemas=state.wire_schemas | {shape: sighting.wire_schema})
    return state


def _predates_all(state: TableState, sighting: Sighting) -> bool:
    """Whether it is of a retired era, although it looks like the oldest that is kept.

    Eras from 10 and from 20 are retired, the second refused, and the next began at 30. Were a late
    row at 15 to move that start, the refused rows from 20 on would lie in an admitted era.
    """
    oldest, at = state.eras[0], sighting.position
    if not (state.retired and oldest.stated) or sighting.adopt or at.log == CLOCK:
        return False
    return (order(at, oldest) or 0) < 0 or at.is_from_before(oldest.starts[0])


def _among_the_retired(state: TableState, sighting: Sighting) -> TableState:
    """Rows that no retired era had shown may be of any of them."""
    if not sighting.route.knows.rows or (shape := sighting.shape.fingerprint) in state.retired:
        return state
    first, *others = state.retired.values()
    writers = tuple(name for name in first if all(name in each for each in others))
    return state.but(retired=state.retired | {shape: writers})


def _tied(state: TableState, index: int, sighting: Sighting, terms: Terms) -> TableState:
    """The era is one and the same, and a route that knows more may find harm in it after all.

    A row shows a new column, which passes. Its statement then shows that a varchar was shortened
    too. That pauses the table if the era is the present, and else blocks the era's own rows.
    """
    era = state.eras[index]
    sharper = sighting.route.knows.rank > era.knows.rank
    told = {"route": sighting.route, "renames": sighting.renames or era.renames}
    if sharper and era is state.present and era.shape:
        state, shape = restate(state, sighting, era.shape, tied=True)
        if era.standing is not Standing.ACCEPTED:
            state = _renamed(state, sighting.renames, shape)
        former = (*era.former, era.shape)
        state = state.with_era(-1, shape=shape.fingerprint, former=former, **told)
        if sighting.route.knows.complete:
            state = state.with_era(-1, incidents=incidents.despite_complete_sighting(era))
        state = settle(state, terms)
        exact = era.by_approval or any(past.knows.complete for past in state.eras[:-1])
        if sighting.route.knows.complete and exact:
            state = follow_through(state, index, terms)
    elif sharper and era.shape and sighting.route.knows.complete:
        state, shape = with_implied(state, sighting, sighting.shape, era.shape)
        former = (*era.former, era.shape)
        state = state.with_era(index, shape=shape.fingerprint, former=former, **told)
        state = follow_through(settle_past(state, index, terms), index, terms)
    if sighting.route.knows.rows and era.first_row and sighting.position.precedes(era.first_row):
        state = state.with_era(index, first_row=sighting.position)
    # A row in another log may be of a retired era too, so it tells no start of the oldest.
    doubtful = index == 0 and state.retired and era.stated and sighting.route.knows.rows
    return state.with_era(
        index,
        views=era.views | {sighting.route: sighting.shape.fingerprint},
        starts=era.starts if doubtful else placement.with_start(era, sighting),
        ddl=era.ddl or sighting.ddl,
        record_key=sighting.record_key if era.record_key is None else era.record_key,
        by_updates=era.by_updates and sighting.excerpt is not None,
    )


def _with_rewrites(state: TableState, index: int, sighting: Sighting, terms: Terms) -> TableState:
    """Only those that no route has told of yet, so that an accept stands against a redelivery."""
    known = state.eras[index].rewritten
    news = {column: how for column, how in sighting.rewritten.items() if column not in known}
    if not news:
        return state
    return rewrites.charged(state.with_era(index, rewritten=(*known, *news)), index, news, terms)


def _inserted(state: TableState, index: int, sighting: Sighting, terms: Terms) -> TableState:
    """An era that the faster routes skipped. It gives no verdict, but its rows need one.

    A statement at 20 rescales a decimal that rows carry as text, and one at 30 adds a column. A row
    at 31 arrives first. Unless the one at 20 gets its era, the rows up to 30 pass as old ones.
    """
    if index == 0 and (
        sighting.route.knows.statements or sighting.shape.fingerprint in state.retired
    ):
        return state  # It is from before all that is kept.
    shape = sighting.shape
    neighbour = max(index - 1, 0)
    if (known := state.eras[neighbour].shape) and not sighting.route.knows.complete:
        shape = placement.compare(state, neighbour, sighting, state.shapes[known], None).merged()
        state, shape = rekeyed(state, neighbour, sighting, shape)
    state, shape = with_implied(state, sighting, shape, known)
    era = _era(sighting, shape).but(
        incidents=(*rewrites.of_new_era(state, index, sighting.renames, {}), *doubts(state, index))
    )
    eras = (*state.eras[:index], era, *state.eras[index:])
    state = settle_past(state.knowing(shape).but(eras=eras), index, terms)
    state = follow_through(with_breaches(state, index, terms), index, terms)
    return _with_rewrites(state, index, sighting, terms)


def _appended(state: TableState, sighting: Sighting, terms: Terms) -> TableState:
    shape = sighting.shape
    if known := next((era.shape for era in reversed(state.eras) if era.shape), None):
        state, shape = restate(state, sighting, known, tied=False)
        state, shape = rekeyed(state, len(state.eras) - 1, sighting, shape)
        state = _renamed(state, sighting.renames, shape)
    else:
        state, shape = with_implied(state, sighting, shape, None)
    era = _era(sighting, shape).but(
        incidents=(
            *incidents.outlasting(state, sighting.route),
            *rewrites.of_new_era(state, len(state.eras), sighting.renames, sighting.rewritten),
        ),
        rewritten=tuple(sighting.rewritten),
    )
    return settle(state.but(eras=(*state.eras, era)), terms)


def _era(sighting: Sighting, shape: ColumnSet) -> Era:
    return Era(
        shape=shape.fingerprint,
        route=sighting.route,
        views={sighting.route: sighting.shape.fingerprint},
        starts=(sighting.position,),
        ddl=sighting.ddl,
        renames=sighting.renames,
        first_row=sighting.position if sighting.route.knows.rows else None,
        encodings=sighting.encodings,
        record_key=sighting.record_key,
        by_updates=sighting.excerpt is not None,
    )


def _renamed(state: TableState, step: dict[str, str], shape: ColumnSet) -> TableState:
    if not state.baseline or not (step or state.renames):
        return state
    return state.but(renames=renamed(state.shapes[state.baseline], state.renames, step, shape))


def _ends_hold(before: TableState, after: TableState) -> bool:
    held = before.present.standing is Standing.HELD and not before.present.had(Rule.SHAPE_UNKNOWN)
    return held and after.present.standing is not Standing.HELD


def _proves_reverts(state: TableState, route: Route) -> bool:
    """A route that proves none is believed all the same where no better one will speak."""
    others = (other for other in state.routes if other is not route)
    return route.knows.proves_reverts or all(other.knows.told_by == "reads" for other in others)
