"""Events that give no new shape: a drop, a truncate, DDL that was not followed."""

from gatekeeper.decision.judging import breaking, settle, weighed
from gatekeeper.decision.state import Era, Standing, StreamChange, TableState
from gatekeeper.decision.timeline import lives, rewrites
from gatekeeper.decision.timeline.partitions import with_partitions
from gatekeeper.decision.timeline.streams import apply_stream_change
from gatekeeper.model.eras import order
from gatekeeper.model.events import Dropped, RowsRemoved, StreamEvent, Unfollowed
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.terms import Terms

Incident = Dropped | Unfollowed | StreamEvent

_BACKFILL = "Copies of the table keep those rows: refresh them in full."


def apply_incident(state: TableState, event: Incident, terms: Terms) -> tuple[TableState, bool]:
    """The next state, and whether the incident is news."""
    if not state.eras and not isinstance(event, Unfollowed):
        return state, False
    if not isinstance(event, RowsRemoved):
        state, position = lives.follow(state, event)
        event = event.but(position=position)
    if isinstance(event, StreamChange):
        return apply_stream_change(state, event, outlasting(state, Route.BARE_ROWS), terms)
    finding = _finding(event)
    if _is_repeat(state, event, finding.rule):
        return state, False
    if overtakers := _overtakers(state, event, finding.rule):
        if all(era.knows.rows for era in overtakers) and not isinstance(event, Unfollowed):
            remade = isinstance(event, Dropped)
            state = state.but(last_statement=event.position) if remade else state
            for each in (_REMADE, *_undescribed(state)) if remade else (finding,):
                state = overlooked(state, each, event.position, terms)
            return state, False
        return state, False
    rewritten = event.rewritten if isinstance(event, Unfollowed) else {}
    stale = rewrites.of_new_era(state, len(state.eras), {}, rewritten)
    era = Era(starts=(event.position,), ddl=event.ddl, incidents=(finding, *stale))
    if state.eras and state.present.had(finding.rule) and not isinstance(event, RowsRemoved):
        # The first cause stands, and an operator who has not answered is not asked again.
        repeated = isinstance(event, Dropped) or state.present.standing is not Standing.ACCEPTED
        if repeated and not state.present.shape:
            state = rewrites.charged(state, len(state.eras) - 1, rewritten, terms)
            return state.but(last_statement=event.position), False
    if isinstance(event, RowsRemoved):
        present = state.present
        if not present.shape:
            return state, False
        lasting = [i for i in outlasting(state, Route.BARE_ROWS) if i.rule is not finding.rule]
        incidents = (*lasting, finding, *stale)
        era = era.but(
            shape=present.shape, route=present.route, views=present.views, incidents=incidents
        )
    else:
        state = state.but(last_statement=event.position)
    if isinstance(event, Dropped):
        state = with_partitions(state, (), event.position)
    return settle(state.but(eras=(*state.eras, era)), terms), True


def overlooked(state: TableState, incident: Finding, at: Position, terms: Terms) -> TableState:
    """Charges the present with what a statement did, when rows that could not show it ran ahead.

    A row at 31 shows a new column, and then a truncate at 20 arrives. It is older than the present
    era, but no row told of it, so to drop it as history would lose it.
    """
    incident = incident.but(message=f"{incident.message}, at {at.text}")
    era = state.present
    if any(incident in past.incidents for past in state.eras):
        return state
    found = weighed([incident], terms)
    if era.standing is Standing.HELD:
        return settle(state.with_era(-1, incidents=(*era.incidents, incident)), terms)
    if breaking(found):
        kept = [past for past in era.incidents if not breaking(weighed([past], terms))]
        return settle(
            state.with_era(-1, incidents=(*kept, incident), standing=Standing.HELD), terms
        )
    findings = (*era.findings, *found)
    return state.with_era(-1, incidents=(*era.incidents, incident), findings=findings)


def outlasting(state: TableState, route: Route) -> tuple[Finding, ...]:
    """The incidents that still stand once this route has shown the table's next shape."""
    if not state.eras:
        return ()
    era = state.present
    if era.had(Rule.TABLE_DROPPED):
        return (_REMADE,) if route.knows.complete else (_REMADE, *_undescribed(state))
    if era.standing is not Standing.HELD:
        return ()
    # Rows hide much of what DDL can change, unless they are all that was ever known.
    known_better = any(past.knows.complete for past in state.eras)
    blind = not route.knows.complete and (known_better or route.knows.facets == "names")
    lasting = {Rule.ROWS_REMOVED, Rule.COLUMN_RENAMED} | ({Rule.SHAPE_UNKNOWN} if blind else set())
    lasting &= {finding.rule for finding in breaking(era.findings)}
    return tuple(incident for incident in era.incidents if incident.rule in lasting)


def _undescribed(state: TableState) -> tuple[Finding, ...]:
    """Rows alone do not bring back a dropped table whose description may still be to come."""
    return (_AWAITED,) if any(route.knows.trails_rows for route in state.routes) else ()


def despite_complete_sighting(era: Era) -> tuple[Finding, ...]:
    return tuple(incident for incident in era.incidents if incident.rule is not Rule.SHAPE_UNKNOWN)


def _is_repeat(state: TableState, event: Incident, rule: str) -> bool:
    if not isinstance(event, RowsRemoved) and state.last_statement:
        since = event.position.compare(state.last_statement)
        # A swap renames a table away and another into its place at one position.
        passing_through = len(state.eras) == 1 and order(event.position, state.present) == 0
        if since is not None and (since < 0 or (since == 0 and not passing_through)):
            return True
    orders = (order(event.position, era) for era in state.eras if era.had(rule))
    return any(found is not None and found <= 0 for found in orders)


def _overtakers(state: TableState, event: Incident, rule: str) -> list[Era]:
    """The eras that began after it. Rows do not make up for DDL that was not followed."""
    later = (era for era in state.eras if (order(event.position, era) or 0) < 0)
    return [era for era in later if rule is not Rule.SHAPE_UNKNOWN or not era.knows.rows]


def _finding(event: Dropped | Unfollowed | RowsRemoved) -> Finding:
    """An era with no shape is named by a digest of these words, so they never change."""
    match event:
        case Dropped(renamed_to=None):
            return _notice(Rule.TABLE_DROPPED, "the table was dropped", "Retire its consumers.")
        case Dropped(renamed_to=name):
            message = f"the table was renamed to {name}"
            return _notice(Rule.TABLE_DROPPED, message, "Point its consumers at the new name.")
        case Unfollowed(cause=cause):
            hint = "Send its CREATE TABLE, or run gatekeeper adopt, so that it can be judged."
            return _notice(Rule.SHAPE_UNKNOWN, f"the table's shape is unknown: {cause}", hint)
    return _notice(Rule.ROWS_REMOVED, "rows were removed with no delete events", _BACKFILL)


def _notice(rule: Rule, message: str, hint: str) -> Finding:
    """Its real severity is the terms' to say, each time that it is judged."""
    return Finding(rule=rule, severity=Severity.NOTICE, message=message, hint=hint)


_REMADE = _notice(Rule.ROWS_REMOVED, "the table was dropped and made again", _BACKFILL)
_AWAITED = _notice(
    Rule.SHAPE_UNKNOWN,
    "the table is being made again, and the trigger has yet to describe it",
    "This clears by itself once the connector has sent all of that transaction.",
)
