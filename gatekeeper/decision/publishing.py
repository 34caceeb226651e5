"""Numbers a table's verdicts, and keeps its state to a bounded size."""

from dataclasses import dataclass
from datetime import datetime

from gatekeeper.decision.rulebook import digest
from gatekeeper.decision.state import Published, Standing, TableState
from gatekeeper.decision.verdict import admissions, verdict
from gatekeeper.model.terms import OnDrift, Terms
from gatekeeper.model.verdicts import ANYONE, Action, Cause, HistoryEntry, Verdict

MAX_ERAS = 64
MAX_STORED_COLUMNS = 50_000
"""Over all of a table's shapes. It keeps the widest table's record well inside one message."""


@dataclass(frozen=True)
class Occasion:
    """Why a table's state changed."""

    cause: Cause
    news: bool = False
    """It earns a revision even if nobody's action changes."""
    actor: str | None = None
    reason: str | None = None


def publish(
    state: TableState, terms: Terms, occasion: Occasion, now: datetime | None
) -> tuple[TableState, Verdict | None, HistoryEntry | None]:
    """The state to store, the record to publish if it differs, and the revision if it is one."""
    state = _trimmed(state, terms)
    last = state.published or Published()
    full = verdict(state, terms)
    actions = {ANYONE: full.action, **full.consumers}
    entry = None
    if occasion.news or actions != last.actions:
        before = tuple(name for name, action in last.actions.items() if action is Action.PAUSE)
        since = (last.paused_since or now) if full.paused else None
        last = Published(revision=last.revision + 1, actions=actions, at=now, paused_since=since)
        full = full.but(revision=last.revision, at=now, paused_since=since)
        entry = HistoryEntry(
            **dict(full),
            cause=occasion.cause,
            actor=occasion.actor,
            reason=occasion.reason,
            paused_before=before,
        )
    record = shown(full, terms)
    if (mark := digest(record)) == last.digest:
        return state, None, None
    return state.but(published=last.but(digest=mark)), record, entry


def shown(full: Verdict, terms: Terms) -> Verdict:
    """Under `on_drift: continue`, breaking findings that pause nobody are for the history alone."""
    if terms.on_drift is not OnDrift.CONTINUE or full.paused:
        return full
    return full.but(findings=[finding for finding in full.findings if not finding.breaking])


def _trimmed(state: TableState, terms: Terms) -> TableState:
    """Retires the oldest eras, keeping their admissions, and drops shapes that nothing names."""
    while True:
        named = {state.baseline, state.registered, *state.lineage}
        named.update(pending.shape for pending in state.unregistered)
        named.update(shape for era in state.eras for shape in era.fingerprints)
        shapes = {name: shape for name, shape in state.shapes.items() if name in named}
        bulky = sum(len(shape.columns) for shape in shapes.values()) > MAX_STORED_COLUMNS
        if len(state.eras) <= (2 if bulky else MAX_ERAS):
            return state if len(shapes) == len(state.shapes) else state.but(shapes=shapes)
        # A shape that was never admitted is forgotten, so that it is judged anew if it is met.
        cleared = tuple(era for era in state.eras[:1] if era.standing is not Standing.HELD)
        state = state.but(
            retired=admissions(state, cleared, terms),
            eras=state.eras[1:],
            lineage=state.lineage[bulky:],
        )
