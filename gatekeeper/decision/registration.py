"""Brings the registry up to date with the baselines, and its answers back into the states."""

from gatekeeper.decision.judging import settle
from gatekeeper.decision.registrar import Outage, Refusal, Registrar, Registration
from gatekeeper.decision.state import Standing, TableState, Unregistered
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import Subject


def register(
    states: dict[TableId, TableState], terms: dict[TableId, Terms], registrar: Registrar | None
) -> dict[TableId, TableState]:
    """Each table's baselines go in order. One that meets an outage keeps them for a later call."""
    states = {table: _due(state, terms[table], registrar) for table, state in states.items()}
    due = [table for table, state in states.items() if state.unregistered]
    while due and registrar:
        answers = registrar.register([_request(states[table], terms[table]) for table in due])
        for table, answer in zip(due, answers, strict=True):
            states[table] = _answered(states[table], answer, terms[table])
        due = [table for table in due if states[table].unregistered and not states[table].outage]
    return states


def _due(state: TableState, terms: Terms, registrar: Registrar | None) -> TableState:
    # Names alone make no Avro schema.
    due = tuple(
        pending
        for pending in state.unregistered
        if registrar and all(column.type for column in state.shapes[pending.shape].columns)
    )
    if registrar and not due and state.registered and state.subject_level is not terms.level:
        due = (Unregistered(shape=state.registered, forced=True),)
    if due == state.unregistered:
        return state
    return state.but(unregistered=due, outage=state.outage if due else None)


def _request(state: TableState, terms: Terms) -> Registration:
    pending = state.unregistered[0]
    return Registration(
        table=state.table,
        shape=state.shapes[pending.shape],
        level=terms.level,
        previous=state.subject,
        forced=pending.forced or terms.severity(Rule.LEVEL) is not Severity.BREAKING,
        level_changed=state.subject_level not in (None, terms.level),
    )


def _answered(state: TableState, answer: Subject | Refusal | Outage, terms: Terms) -> TableState:
    match answer:
        case Subject():
            return state.but(
                subject=answer,
                subject_level=terms.level,
                registered=state.unregistered[0].shape,
                unregistered=state.unregistered[1:],
                outage=None,
            )
        case Outage(message):
            # The first message stands, so that each retry is not another record.
            return state.but(outage=state.outage or message)
        case Refusal(message):
            refusal = Finding(
                rule=Rule.LEVEL,
                severity=Severity.BREAKING,
                message=f"the registry refused the shape: {message}",
                hint="Its subject may have a stricter level. Accepting starts a new generation.",
            )
            state = state.but(baseline=state.registered, unregistered=(), outage=None)
            incidents = (*state.present.incidents, refusal)
            return settle(state.with_era(-1, incidents=incidents, standing=Standing.HELD), terms)
