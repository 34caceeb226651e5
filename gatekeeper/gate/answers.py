"""A verdict, as it bears on one consumer and one shape."""

from dataclasses import dataclass

from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.verdicts import Action, Verdict


@dataclass(frozen=True)
class Answer:
    open: bool
    reason: str
    """Why not, for a person. Empty when open."""
    verdict: Verdict | None

    def __bool__(self) -> bool:
        return self.open


def answer(
    table: str, verdict: Verdict | None, shape: ColumnSet | None, consumer: str | None
) -> Answer:
    reason = _obstacle(verdict, shape, consumer)
    return Answer(not reason, reason and f"{table} {reason}", verdict)


def why_paused(verdict: Verdict, consumer: str | None) -> str:
    ours = (f for f in verdict.findings if f.breaking and f.consumer in (None, consumer))
    return "; ".join(finding.message for finding in ours)


def _obstacle(verdict: Verdict | None, shape: ColumnSet | None, consumer: str | None) -> str:
    if verdict is None:
        return "has no verdict yet; check its id, or adopt it"
    if verdict.action_for(consumer) is Action.PAUSE:
        return f"is paused: {why_paused(verdict, consumer)}"
    if shape is None or verdict.admits(shape.fingerprint, consumer):
        return ""
    if shape.fingerprint in verdict.admitted:
        return f"was read in the shape {shape.fingerprint}, which is not admitted"
    return f"was read in the shape {shape.fingerprint}, which is not judged yet"
