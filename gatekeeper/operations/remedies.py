"""The commands to suggest for a verdict. Each names the revision, so a stale paste is refused."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime

from gatekeeper.model.changes import Change, changes, open_findings
from gatekeeper.model.contents import JudgedContents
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
    past = (finding.rule in _PAST_REVERTING or finding.inside for finding in change.findings)
    return change.unlisted and not any(past)


def accepts_contents(verdict: Verdict) -> bool:
    """Whether an accept would answer for something inside a column, if only for a notice."""
    ends = Rule.TYPE_CHANGED, Rule.COLUMN_DROPPED
    lost = any(f.inside and f.column in verdict.lost_outlines for f in verdict.findings)
    return lost or any(finding.inside and finding.rule in ends for finding in verdict.findings)


def admissions_inside(verdict: Verdict, contents: JudgedContents) -> list[str | None]:
    """As `admissions`, in the order to run them. The plain one leaves the others nothing to name.

    One that was run already comes after it, and is for rows that were written since.
    """
    broken = (finding for finding in open_findings(verdict) if finding.consumer)
    bound = (f.consumer for f in broken if contents.stops(f.consumer or "", f))
    ways = [*dict.fromkeys(bound), *([None] if contents.contested else [])]
    return sorted(ways, key=lambda name: name is not None and contents.is_waived(name))


def still_stopped(verdict: Verdict, contents: JudgedContents) -> list[str]:
    """Those whose contracts would stop them at the rows that a plain admit lets through."""
    bound = filter(None, admissions_inside(verdict, contents))
    return [name for name in bound if not contents.is_waived(name)]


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
        # The fingerprint names no kind of value, and could be taken for a blocked shape's.
        of_shape = any(not finding.inside for finding in open_findings(verdict))
        seen = ("--fingerprint", verdict.fingerprint) if of_shape or not verdict.contents else ()
        ways.append((_lead_to_accept(*changes([verdict])), _line("accept", verdict, *seen)))
    elif accepts_contents(verdict) and not verdict.paused:
        ways.append(("To take its documents as they are now, run", _line("accept", verdict)))
    for contents in verdict.contents:
        ways += _ways_past(verdict, contents)
    if awaits_resume(verdict):
        ways.append(("To lift the manual pause, run", _line("resume", verdict)))
    return ways


def ways_to_settle(change: Change) -> list[tuple[str, str]]:
    """As `ways_out`, for all of a change's tables. Its id names what was seen."""
    accept = f"gatekeeper accept --change {change.id} --reason ..."
    entries = ", ".join(dict.fromkeys(f.consumer for f in change.findings if f.consumer))
    if any(finding.inside for finding in change.findings):
        lead = "If it was a fault, mend the writer, and admit each table's rows as this shows"
        admit = (lead, shlex.join(["gatekeeper", "status", change.tables[0]]))
        ways = [("To accept it, run", accept)] if change.acceptable else []
        edit = [("No accept overrides a contract. If it is meant, edit the entry of", entries)]
        return [*ways, *(edit if entries else []), admit]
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


def _ways_past(verdict: Verdict, contents: JudgedContents) -> Iterator[tuple[str, str]]:
    named, rows = (
        ("--fingerprint", contents.fingerprint or ""),
        f"the {contents.name()} written so far",
    )
    for consumer in admissions_inside(verdict, contents):
        if consumer is None:
            lead = f"If its writer is mended, let through {rows} with"
            yield lead, _line("admit", verdict, *named)
        else:
            lead = f"If {consumer} can take {rows} in spite of its contract, run"
            yield lead, _line("admit", verdict, *named, "--consumer", consumer)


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
