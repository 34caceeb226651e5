"""The decision: a table's state and one event give its next state, and what must be done.

Nothing is called from here. A harmless change, for instance, takes two steps:

    step(state, Sighting(...), terms)        -> (awaiting, [Registration(...)])
    step(awaiting, RegistryAnswer(...), terms) -> (settled, [Publication(verdict, revision)])

Its verdict waits for the answer because the registry may refuse the shape, and a verdict that
admitted rows cannot be taken back. In between, the caller keeps the table's other events back.
A breaking change moves no baseline, so its pause is published by the first step.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from gatekeeper.decision.accepting import approval_between, as_approved, awaits_statement
from gatekeeper.decision.commands import obey
from gatekeeper.decision.contents.answering import approve_contents
from gatekeeper.decision.contents.findings import findings_inside
from gatekeeper.decision.contents.learning import under_terms, with_sighting
from gatekeeper.decision.forgetting import revived
from gatekeeper.decision.hearsay import releases
from gatekeeper.decision.hindsight import resettle
from gatekeeper.decision.publishing import Publication, publish
from gatekeeper.decision.registration import (
    Outage,
    Registration,
    RegistryAnswer,
    answered,
    next_registration,
    with_due_baselines,
)
from gatekeeper.decision.state import Occasion, TableState
from gatekeeper.decision.timeline.aliasing import shows_untold_nulls
from gatekeeper.decision.timeline.backfills import awaits_default
from gatekeeper.decision.timeline.completing import apply_whole, without_false_drops
from gatekeeper.decision.timeline.incidents import Incident, apply_incident
from gatekeeper.decision.timeline.joining import joined
from gatekeeper.decision.timeline.presuming import presumes
from gatekeeper.decision.timeline.succession import as_retype, is_midway
from gatekeeper.model.base import Value
from gatekeeper.model.errors import Refused
from gatekeeper.model.events import Command, ContentsSighting, Dropped, Sighting, Unfollowed
from gatekeeper.model.terms import Terms


class NewTerms(Value):
    """The config has changed, so whatever is held is judged again."""

    kind: Literal["new-terms"] = "new-terms"
    edits: str | None = None
    """What changed for this table, in words."""


class Overdue(Value):
    """No statement has come for what waits for one, so that is judged as it looks."""

    kind: Literal["overdue"] = "overdue"


@dataclass(frozen=True, slots=True)
class Rejection:
    """A command did not fit the table's state, and changed nothing."""

    message: str


Happening: TypeAlias = Sighting | ContentsSighting | Incident | Command | NewTerms | Overdue
Effect: TypeAlias = Registration | Publication | Rejection

_NOTHING_NEW = Occasion(cause="change")


def step(
    state: TableState,
    event: Happening | RegistryAnswer,
    terms: Terms,
    now: datetime | None = None,
    room: int | None = None,
) -> tuple[TableState, list[Effect]]:
    """While `state.unpublished` is set, the event must be the registry's answer.

    `room` is the most bytes that a published record may have, if there is a limit.
    """
    if now and (terms.approvals or state.contents):
        terms = terms.but(today=now)
    try:
        state, occasion = apply(state, event, terms)
    except Refused as refusal:
        return state, [Rejection(str(refusal))]
    if not state.eras:
        return state, []
    state = with_due_baselines(state, terms)
    registration = next_registration(state, terms)
    if registration and not state.outage:
        return state.but(unpublished=occasion), [registration]
    # A table that an outage holds already has nothing to wait for.
    state, publication = publish(state.but(unpublished=None), terms, occasion, now, room)
    just_failed = isinstance(event, RegistryAnswer) and isinstance(event.result, Outage)
    return state, [effect for effect in (publication, not just_failed and registration) if effect]


def apply(
    state: TableState, event: Happening | RegistryAnswer, terms: Terms
) -> tuple[TableState, Occasion]:
    """What the event does, before anything is registered or published. Raises `Refused`."""
    match event:
        case Command():
            return obey(state.recalling(event.fingerprint or ""), event, terms)
        case RegistryAnswer():
            state, occasion = answered(state, event, terms), state.unpublished
            own = occasion and (occasion.news or not state.outage)
            return state, occasion if occasion and own else Occasion(cause="registry")
        case Sighting() if state.forgotten:
            state, occasion = apply(under_terms(revived(state, event), terms), event, terms)
            return state, occasion.but(news=True)
        case _ if state.forgotten:
            return state, _NOTHING_NEW
        case NewTerms():
            return _in_turn(under_terms(state, terms), (event, *state.early), terms)
        case ContentsSighting():
            return _looked_inside(state, event, terms)
        case Overdue():
            waiting = filter(None, (state.midway, *state.early))
            return _in_turn(state.but(midway=None), waiting, terms, patient=False)
        case Sighting() if not event.route.knows.statements:
            return _in_turn(state, (*state.early, event), terms)
        case Sighting() if is_midway(state, event):
            return state.but(midway=as_retype(state, event)), _NOTHING_NEW
        case Sighting():
            return _in_turn(state.but(midway=None), (as_retype(state, event), *state.early), terms)
        case Dropped() | Unfollowed():
            return _in_turn(state.but(midway=None), (event, *state.early), terms)
        case _:
            return _in_turn(state, (event, *state.early), terms)


def _looked_inside(
    state: TableState, seen: ContentsSighting, terms: Terms
) -> tuple[TableState, Occasion]:
    """An outline that only widens earns no revision."""
    after = with_sighting(state, seen, terms)
    if after == state or (seen.reported and releases(state, after, terms)):
        return state, _NOTHING_NEW
    news = findings_inside(after, terms) != findings_inside(state, terms)
    approved = approve_contents(after, terms)
    return approved, approval_between(after, approved, terms) or Occasion(cause="change", news=news)


def _in_turn(
    state: TableState,
    events: Iterable[Sighting | Incident | NewTerms],
    terms: Terms,
    *,
    patient: bool = True,
) -> tuple[TableState, Occasion]:
    """Judges each, except the rows that had better wait for their statement.

    To leave a row unjudged is safe, since no consumer is given a shape that has no verdict.
    """
    early: dict[str, Sighting] = {}
    before, occasions, in_doubt = state, [], False
    for event in events:
        after, occasion = _judged(state, event, terms)
        seen = event if patient and isinstance(event, Sighting) else None
        row = seen if seen and not seen.route.knows.statements else None
        # Later rows queue behind a first one, or they would be taken for the first themselves.
        in_doubt = bool(row and (in_doubt or presumes(state, after)))
        if row and (in_doubt or (occasion.news and _awaits_statement(state, after, row, terms))):
            early.setdefault(row.shape.fingerprint, row)
        else:
            state = as_approved(after, terms)
            occasions.append(occasion)
    if early or state.early:
        state = state.but(early=tuple(early.values()))
    first_news = max(occasions, key=lambda occasion: occasion.news, default=_NOTHING_NEW)
    return state, approval_between(before, state, terms) or first_news


def _awaits_statement(state: TableState, after: TableState, row: Sighting, terms: Terms) -> bool:
    return (
        shows_untold_nulls(state, row)
        or awaits_default(state, after)
        or awaits_statement(after, terms)
    )


def _judged(
    state: TableState, event: Sighting | Incident | NewTerms, terms: Terms
) -> tuple[TableState, Occasion]:
    match event:
        case NewTerms():
            state = approve_contents(without_false_drops(state, terms), terms)
            return resettle(state, terms), Occasion(cause="config", reason=event.edits)
        case Sighting():
            after, news = apply_whole(state, event, terms)
            after = (
                joined(state, after, event, terms) if event.beside and not after.pieced else after
            )
            if event.reported and releases(state, after, terms):
                return state, _NOTHING_NEW
        case _:
            after, news = apply_incident(state, event, terms)
    first = not state.eras and after.baseline
    return after, Occasion(cause="baseline" if first else "change", news=news)
