"""What a table has yet to tell the registry, and what the registry's answer does to it."""

from dataclasses import dataclass
from typing import TypeAlias

from gatekeeper.decision.judging import settle
from gatekeeper.decision.state import Standing, TableState, Unregistered
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Level, Terms
from gatekeeper.model.verdicts import Subject


@dataclass(frozen=True, slots=True)
class Registration:
    """A shape that has become a table's baseline. It is sent again when the level changes.

    Sending one twice must make no second version, since a crash may lose the answer.
    """

    table: TableId
    shape: ColumnSet
    level: Level
    previous: Subject | None
    """Where the baseline before it is registered."""
    forced: bool
    """An operator or `on_drift` let it through, so a refusal starts a new generation instead."""
    level_changed: bool = False
    """The existing subject's level must be set anew."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """The registry holds the shape incompatible with the previous baseline."""

    message: str


@dataclass(frozen=True, slots=True)
class Unfit:
    """The registry will not store the shape at all: it finds the schema invalid, or too large.

    To ask again would get the same answer. The message quotes nothing of the schema.
    """

    message: str


@dataclass(frozen=True, slots=True)
class Outage:
    """The registry gave no answer that can be used. The message holds no credential."""

    message: str


Result: TypeAlias = Subject | Refusal | Unfit | Outage


@dataclass(frozen=True, slots=True)
class RegistryAnswer:
    asked: Registration
    result: Result | None
    """None where there is no registry to ask, as in `check` and `replay`."""


def with_due_baselines(state: TableState, terms: Terms) -> TableState:
    """Leaves in `unregistered` exactly what the registry must hear."""
    # Names alone make no Avro schema.
    due = tuple(
        pending
        for pending in state.unregistered
        if all(column.type for column in state.shapes[pending.shape].columns)
    )
    relevelled = state.subject_level is not terms.level and not state.unstored
    if not due and state.registered and relevelled:
        due = (Unregistered(shape=state.registered, forced=True),)
    if due == state.unregistered:
        return state
    return state.but(unregistered=due, outage=state.outage if due else None)


def next_registration(state: TableState, terms: Terms) -> Registration | None:
    """A table's baselines go one at a time, oldest first."""
    if not state.unregistered:
        return None
    pending = state.unregistered[0]
    # Where it lacks the baseline, the registry would judge again what has been accepted since.
    forced = pending.forced or state.unstored is not None
    return Registration(
        table=state.table,
        shape=state.shapes[pending.shape],
        level=terms.level,
        previous=state.subject,
        forced=forced or terms.severity(Rule.LEVEL) is not Severity.BREAKING,
        level_changed=state.subject_level not in (None, terms.level),
    )


def answered(state: TableState, answer: RegistryAnswer, terms: Terms) -> TableState:
    if answer.asked != next_registration(state, terms):
        return state
    match answer.result:
        case None:
            return state.but(unregistered=(), outage=None, unstored=None, registered=None)
        case Subject() as subject:
            return _without_refusal(state).but(
                subject=subject,
                subject_level=terms.level,
                registered=state.unregistered[0].shape,
                unregistered=state.unregistered[1:],
                outage=None,
                unstored=None,
            )
        case Outage(message):
            # The first message stands, so that each retry is not another record.
            return state.but(outage=state.outage or message)
        case Refusal(message) if not answer.asked.forced:
            hint = "Its subject may have a stricter level. Accepting starts a new generation."
            return _held(state, Rule.LEVEL, message, hint, terms)
        case Unfit(message) if _is_news(state, terms):
            return _held(state, Rule.REGISTRY_REFUSED, message, Rule.REGISTRY_REFUSED.hint, terms)
        case Refusal(message) | Unfit(message):
            # To hold it would undo the accept that sent it, and so would every later one.
            first, *rest = state.unregistered
            unstored = state.unstored if rest and not first.forced else message
            return _without_refusal(state).but(unregistered=rest, outage=None, unstored=unstored)


def _is_news(state: TableState, terms: Terms) -> bool:
    """Whether it is the present that the registry will not store, and nobody has let that be."""
    first, *later = state.unregistered
    answered_for = state.unstored or first.forced
    return (
        not (later or answered_for) and terms.severity(Rule.REGISTRY_REFUSED) is Severity.BREAKING
    )


def _held(state: TableState, rule: Rule, why: str, hint: str | None, terms: Terms) -> TableState:
    message = f"the registry refused the shape: {why}"
    refusal = Finding(rule=rule, severity=Severity.BREAKING, message=message, hint=hint)
    state = state.but(baseline=state.registered, unregistered=(), outage=None)
    incidents = (*state.present.incidents, refusal)
    return settle(state.with_era(-1, incidents=incidents, standing=Standing.HELD), terms)


def _without_refusal(state: TableState) -> TableState:
    """Where the config has made a notice of it, the registry's later answer takes its place."""
    era = state.present
    kept = [f for f in era.findings if f.breaking or f.rule is not Rule.REGISTRY_REFUSED]
    return state if len(kept) == len(era.findings) else state.with_era(-1, findings=kept)
