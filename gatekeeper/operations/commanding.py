"""Sends an operator's command and says what came of it, for the command line and the API alike."""

from typing import Literal

from gatekeeper.model.changes import open_findings
from gatekeeper.model.contents import JudgedContents
from gatekeeper.model.errors import Refused
from gatekeeper.model.events import Command, Observation, Reply
from gatekeeper.model.findings import Rule
from gatekeeper.model.verdicts import ANYONE, Verdict
from gatekeeper.operations.approvals import some
from gatekeeper.operations.remedies import accepts_contents, awaits_accept, still_stopped
from gatekeeper.verdicts.store import VerdictStore, known

Request = Literal["accept", "admit", "pause", "resume"]
Outcome = Literal["accepted", "admitted", "paused", "resumed", "unchanged"]

_DONE: dict[Request, tuple[Outcome, str]] = {
    "accept": ("accepted", "accepted the present shape, which is now the baseline"),
    "admit": ("admitted", "admitted the rows of an earlier shape; the baseline has not moved"),
    "pause": ("paused", "paused every consumer"),
    "resume": ("resumed", "lifted the manual pause"),
}
_WITH_NO_SHAPE: dict[str, str] = {
    Rule.TABLE_DROPPED: "accepted that the table is gone",
    Rule.SHAPE_UNKNOWN: "accepted that the shape is unknown; the baseline has not moved",
}
_IN_VAIN: dict[Request, str] = {
    "accept": "there was nothing to accept",
    "admit": "there was nothing to admit",
    "pause": "it was paused so already",
    "resume": "it was not paused by hand; a hold ends with a revert or an accept",
}


class Receipt(Verdict):
    """The table's verdict after a command, with what the command did."""

    outcome: Outcome
    """`unchanged` if it had nothing left to do. Then the history has neither it nor its reason."""
    note: str
    """The same, for people."""


def carry_out(
    store: VerdictStore,
    request: Request,
    table: str,
    *,
    actor: str,
    reason: str | None,
    fingerprint: str | None = None,
    revision: int | None = None,
    consumer: str | None = None,
    timeout: float = 30,
) -> Receipt:
    """Blocks until it is decided. Raises `Refused`, and whatever `VerdictStore.request` does.

    An accept with a fingerprint may be of the present shape or of an earlier one. With none it is
    of the present shape, as it is read here.
    """
    seen = known(store, table)
    command = Command(
        kind="accept" if request == "admit" else request,
        table=seen.table,
        actor=actor,
        reason=reason,
        fingerprint=fingerprint,
        revision=revision,
        consumer=consumer,
    )
    # Pinned, so that one which waits for a decider takes no later change with it.
    if request == "admit":
        command = command.but(only="earlier", revision=seen.revision)
    elif request == "accept" and fingerprint is None:
        command = command.but(only="present", revision=seen.revision, fingerprint=seen.fingerprint)
    _require_fit(command, seen, revision)

    reply = store.request(Observation(source=seen.source, events=(command,)), timeout)
    verdict = known(store, table)
    outcome, note = _DONE[_taken_as(command, seen, reply)]
    if outcome == "accepted" and seen.columns is None:
        # A verdict with no position stands in for one that is too large, as its first finding says.
        rules = {finding.rule for finding in seen.findings[0 if seen.position else 1 :]}
        note = next((words for rule, words in _WITH_NO_SHAPE.items() if rule in rules), "accepted")
    if inside := next(
        (c for c in seen.contents if fingerprint and c.fingerprint == fingerprint), None
    ):
        note = _admitted_inside(inside, seen, verdict, consumer)
    elif outcome == "accepted":
        note = _accepted_inside(note, seen, verdict)
    if not reply.tables:
        outcome, note = "unchanged", f"nothing changed: {_IN_VAIN[request]}"
        if inside and not consumer:
            note += f", except for {', '.join(inside.refused)} by name: give --consumer"
        note += "; the reason was not recorded" if reason else ""
    if outcome != "accepted" and fingerprint and consumer is None:
        note += _still_blocked(verdict, fingerprint)
    return Receipt(**dict(verdict), outcome=outcome, note=note)


def _require_fit(command: Command, seen: Verdict, revision: int | None) -> None:
    """A worker of the first release ignores `revision`, `only` and `consumer`, and would obey."""
    table = seen.table
    if not seen.readable and (command.kind == "accept" or revision is not None):
        raise Refused(f"the verdict of {table} cannot be read by this release; use a later one")
    if revision not in (None, seen.revision):
        raise Refused(
            f"{table} is no longer at revision {revision}, but at {seen.revision}; look at it again"
        )
    if command.only != "earlier" or seen.eras:
        return
    if command.consumer or (command.fingerprint == seen.fingerprint and awaits_accept(seen)):
        raise Refused(
            f"the verdict of {table} is from a worker of the first release, which would take this "
            "admit for more than it is. Upgrade the worker; if you have, pause and resume the "
            "table to get a new verdict"
        )


def _taken_as(command: Command, seen: Verdict, reply: Reply) -> Request:
    if command.kind in ("pause", "resume"):
        return "pause" if command.kind == "pause" else "resume"
    if cause := reply.causes.get(command.table):
        return "admit" if cause == "admit" else "accept"
    # A worker of the first release does not say. It accepts the present if that is what waits.
    earlier = any(shape.fingerprint == command.fingerprint for shape in seen.blocked)
    present = command.fingerprint == seen.fingerprint and awaits_accept(seen)
    return "admit" if earlier and not present else "accept"


def _accepted_inside(note: str, seen: Verdict, verdict: Verdict) -> str:
    """`note` is what an accept of the shape would say."""
    if any(contents.contested for contents in verdict.contents):
        return f"{note}. New kinds inside its columns still wait: see its status"
    if not accepts_contents(seen):
        return note
    paths = dict.fromkeys(c.name(path) for c in seen.contents for path in c.contested.kinds)
    own = f"the new kinds at {some([*paths])}" if paths else "its documents as they are now"
    of_shape = any(not (f.inside or f.consumer) for f in open_findings(seen))
    note = f"{note}, and {own}" if of_shape else f"accepted {own}"
    if bound := sorted({name for contents in verdict.contents for name in contents.refused}):
        note += f". Still paused: {some(bound)}, since no accept overrides a contract"
    return note


def _admitted_inside(
    contents: JudgedContents, seen: Verdict, verdict: Verdict, consumer: str | None
) -> str:
    note = f"admitted the {contents.name()} of the rows that are in Kafka by now"
    note += f" for {consumer}" if consumer else ""
    note += "; the next row like them holds again, as does one that an export finds in the database"
    if consumer:
        now = (each for each in verdict.contents if each.key == contents.key)
        if any(consumer in each.refused for each in now):
            note += f". {consumer} is given those rows, and shows as paused while a finding stands"
        return note
    if bound := still_stopped(seen, contents):
        note += (
            f". They will still stop {some(bound)}: "
            "only an admit that names a consumer overrides that consumer's contract"
        )
    return note


def _still_blocked(verdict: Verdict, fingerprint: str) -> str:
    shapes = (shape for shape in verdict.blocked if shape.fingerprint == fingerprint)
    if names := sorted({name for shape in shapes for name in shape.consumers} - {ANYONE}):
        return (
            f". Its rows stay blocked for {', '.join(names)}: "
            "only an admit that names a consumer overrides that consumer's contract"
        )
    return ""
