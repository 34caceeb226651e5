"""Numbers a table's verdicts, and publishes only those that differ from the last."""

import hashlib
from datetime import datetime
from typing import NamedTuple

from gatekeeper.decision.contents.restoring import for_history
from gatekeeper.decision.fitting import abridged, budget, fits, oversized
from gatekeeper.decision.objections import with_breaches
from gatekeeper.decision.state import Occasion, Published, TableState
from gatekeeper.decision.trimming import FEWEST_ERAS, trimmed
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.limits import MAX_MESSAGE_BYTES
from gatekeeper.model.terms import OnDrift, Terms
from gatekeeper.model.verdicts import ANYONE, Action, HistoryEntry, Verdict


class Publication(NamedTuple):
    verdict: Verdict
    revision: HistoryEntry | None
    """None if the verdict only adds knowledge to the last revision."""


def publish(
    state: TableState, terms: Terms, occasion: Occasion, now: datetime | None, room: int | None
) -> tuple[TableState, Publication | None]:
    """The state to store, and the verdict if it differs from the last.

    `room` is the most bytes that a record may have. With None, a verdict is kept as small as Kafka
    would need it, but no table is held for its size.
    """
    last, most = state.published or Published(), room or MAX_MESSAGE_BYTES
    state = shorter = trimmed(with_breaches(state, -1, terms), terms)
    full = told = numbered(verdict(state, terms), last, occasion, now)
    while not fits(told, budget(most)) and len(shorter.eras) > FEWEST_ERAS:
        shorter = trimmed(shorter, terms, max(FEWEST_ERAS, len(shorter.eras) * 3 // 4))
        told = numbered(verdict(shorter, terms), last, occasion, now)
    if fits(told, budget(most)):
        state, full = shorter, told
    elif room:  # The eras stay, since to retire them would gain nothing.
        full = numbered(oversized(told, room), last, occasion, now)
    record = shown(full, terms)
    if (published := as_published(record)).digest == last.digest:
        return state, None
    entry = None if full.revision == last.revision else entry_of(full, last, occasion, most)
    return state.but(published=published), Publication(record, entry)


def numbered(full: Verdict, last: Published, occasion: Occasion, now: datetime | None) -> Verdict:
    """As the next revision, if it earns one, and else as the last."""
    if not occasion.news and _actions(full) == last.actions:
        return full.but(revision=last.revision, at=last.at, paused_since=last.paused_since)
    since = (last.paused_since or now) if full.paused else None
    return full.but(revision=last.revision + 1, at=now, paused_since=since)


def as_published(record: Verdict) -> Published:
    return Published(
        revision=record.revision,
        actions=_actions(record),
        digest=hashlib.sha256(record.text.encode()).hexdigest()[:16],
        at=record.at,
        paused_since=record.paused_since,
    )


def entry_of(full: Verdict, last: Published, occasion: Occasion, room: int) -> HistoryEntry:
    entry = HistoryEntry(
        **dict(full) | {"contents": [*map(for_history, full.contents)]},
        cause=occasion.cause,
        actor=occasion.actor,
        reason=occasion.reason,
        paused_before=tuple(n for n, action in last.actions.items() if action is Action.PAUSE),
        approved=occasion.approved,
        previous_at=last.at,
    )
    return abridged(entry, room)


def shown(full: Verdict, terms: Terms) -> Verdict:
    """Under `on_drift: continue`, breaking findings that pause nobody are for the history alone."""
    if terms.on_drift is not OnDrift.CONTINUE or full.paused:
        return full
    return full.but(findings=[finding for finding in full.findings if not finding.breaking])


def _actions(full: Verdict) -> dict[str, Action]:
    return {ANYONE: full.action, **full.consumers}
