"""The commands to suggest for a verdict. Each names the revision, so a stale paste is refused."""

import shlex
from datetime import UTC, datetime

from gatekeeper.model.changes import Change, changes
from gatekeeper.model.findings import Rule
from gatekeeper.model.positions import CLOCK, SUBMITTED, Position
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.verdicts import ANYONE, BlockedShape, Verdict

_NOT_FOR_ACCEPTING = rules_with(Trait.OUTLASTS_ACCEPT)
_PAST_REVERTING = (
    Rule.TABLE_DROPPED,
    Rule.SHAPE_UNKNOWN,
    Rule.VALUES_REWRITTEN,
    Rule.UNPUBLISHED,
    Rule.ROWS_REMOVED,
    Rule.ROWS_ADDED,
)


def awaits_accept(verdict: Verdict) -> bool:
    """A rule of a later release is taken to be one that an accept ends, as most are."""
    ends = (f.breaking and f.rule not in _NOT_FOR_ACCEPTING for f in verdict.findings)
    return verdict.readable and any(ends)


def awaits_resume(verdict: Verdict) -> bool:
    return any(finding.rule is Rule.MANUAL_PAUSE for finding in verdict.findings)


def revertible(change: Change) -> bool:
    """Where drift only warns, unlisted consumers run and the baseline has moved already.

    A revert is then one more change, and the warning stays.
    """
    return change.unlisted and not any(f.rule in _PAST_REVERTING for f in change.findings)


def admissions(shape: BlockedShape) -> list[str | None]:
    """The admits that may open the shape: None is a plain one, and a name is one for that consumer.

    A plain admit overrides no contract. A shape too old to be kept has no findings to tell by.
    """
    if not shape.findings:
        return [None, *(name for name in shape.consumers if name != ANYONE)]
    plain = [None] if any(f.rule is not Rule.CONTRACT for f in shape.findings) else []
    return [*plain, *dict.fromkeys(f.consumer for f in shape.findings if f.consumer)]


def extent(shape: BlockedShape) -> str:
    """The blocked range of positions, in words."""
    if shape.since is None:
        return "at positions that are no longer kept"
    return f"from {_place(shape.since)}" + (f" until {_place(shape.until)}" if shape.until else "")


def ways_out(verdict: Verdict) -> list[tuple[str, str]]:
    """What an operator can do about the present hold: a lead-in, and the command."""
    ways = []
    if awaits_accept(verdict):
        accept = _line("accept", verdict, "--fingerprint", verdict.fingerprint)
        ways.append((_lead_to_accept(*changes([verdict])), accept))
    if awaits_resume(verdict):
        ways.append(("To lift the manual pause, run", _line("resume", verdict)))
    return ways


def ways_to_settle(change: Change) -> list[tuple[str, str]]:
    """As `ways_out`, for all of a change's tables. Its id names what was seen."""
    accept = f"gatekeeper accept --change {change.id} --reason ..."
    entries = ", ".join(dict.fromkeys(f.consumer for f in change.findings if f.consumer))
    if not change.acceptable:
        return [
            ("No accept overrides a contract. Revert the change, or edit the entry of", entries)
        ]
    edit = [("An accept overrides no contract, so also edit the entry of", entries)]
    return [(_lead_to_accept(change), accept), *(edit if entries else [])]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ways_through(verdict: Verdict, shape: BlockedShape) -> list[tuple[str, str]]:
    """As `ways_out`, for the rows of a blocked shape."""
    named = "--fingerprint", shape.fingerprint
    return [
        ("To let them through, run", _line("admit", verdict, *named))
        if consumer is None
        else (
            f"If {consumer} can take them in spite of its contract, run",
            _line("admit", verdict, *named, "--consumer", consumer),
        )
        for consumer in admissions(shape)
    ]


def _lead_to_accept(*open_: Change) -> str:
    return "Revert the change, or run" if any(map(revertible, open_)) else "To accept it, run"


def _place(position: Position) -> str:
    """A probe, or DDL that was sent to us, has no place in a log. Its time says more."""
    if position.log in (CLOCK, SUBMITTED) and position.at_ms:
        return f"{datetime.fromtimestamp(position.at_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}Z"
    return position.text


def _line(command: str, verdict: Verdict, *options: str) -> str:
    pinned = "--revision", str(verdict.revision), "--reason", "..."
    return shlex.join(["gatekeeper", command, verdict.table, *options, *pinned])
