"""What an operator's commands do to a table's state. Each does that, and nothing more."""

from gatekeeper.decision.accepting import accept
from gatekeeper.decision.contents.answering import accept_contents, admit_contents, is_of_contents
from gatekeeper.decision.objections import everyone, objections
from gatekeeper.decision.state import OPEN, Era, Occasion, Standing, TableState
from gatekeeper.decision.verdict import verdict
from gatekeeper.model.changes import change_id
from gatekeeper.model.errors import Refused
from gatekeeper.model.events import Command
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.terms import Terms
from gatekeeper.model.verdicts import Cause


def obey(state: TableState, command: Command, terms: Terms) -> tuple[TableState, Occasion]:
    """Raises `Refused`."""
    if not state.published or state.forgotten:
        raise Refused(f"{command.table} is not a known table")
    if command.revision not in (None, revision := state.published.revision):
        raise Refused(
            f"{state.table} is no longer at revision {command.revision}, but at {revision}; "
            "look at it again"
        )
    if command.change and command.change != change_id(verdict(state, terms)):
        raise Refused(f"{state.table} is no longer held by the change {command.change}")
    if command.consumer is not None and command.only != "earlier":
        raise Refused("only the rows of an earlier shape can be admitted for one consumer")
    cause: Cause = command.kind
    match command.kind:
        case "accept" if is_of_contents(state, command, terms):
            after, cause = admit_contents(state, command, terms), "admit"
        case "accept" if _means_the_present(state, command):
            after = _accept(state, command, terms)
        case "accept":
            after, cause = _admit(state, command, terms), "admit"
        case "pause":
            pause = Finding(
                rule=Rule.MANUAL_PAUSE,
                severity=Severity.BREAKING,
                message=f"paused by {command.actor}: {command.reason}",
                hint="It stays paused until someone resumes it.",
            )
            after = state.but(manual_pause=pause)
        case "resume":
            after = state.but(manual_pause=None)
        case "forget":
            after = state.but(forgotten=True, early=())
    news = after != state
    return after, Occasion(cause=cause, news=news, actor=command.actor, reason=command.reason)


def _means_the_present(state: TableState, command: Command) -> bool:
    """Without `only`, a fingerprint names the present if it can, and else an earlier shape."""
    seen, present = command.fingerprint, state.present
    if command.only == "earlier" or seen is None:
        return command.only != "earlier"
    # Several eras can look alike to one route, and then only the first is what it showed.
    shown = next((e for e in state.eras if e.standing in OPEN and seen in e.views.values()), None)
    named = _is_named(present, seen) or (
        shown is present and not any(_is_named(era, seen) for era in state.eras)
    )
    if command.only and not named:
        raise _changed(state, seen)
    waiting = present.standing in OPEN or not _blocked(state, seen)
    return named and (bool(command.only) or waiting)


def _accept(state: TableState, command: Command, terms: Terms) -> TableState:
    """A new kind leaves the table's fingerprint as it was, so only the revision can name it."""
    accepted = accept(state, terms)
    if command.fingerprint is None or command.revision is not None or command.change:
        return accept_contents(accepted, terms)
    if accepted == state and any(contents.contested for contents in state.contents):
        raise Refused(
            f"the fingerprint of {state.table} does not name the new kinds inside its columns; "
            "look at its status, and accept with the revision that you saw"
        )
    return accepted


def _admit(state: TableState, command: Command, terms: Terms) -> TableState:
    """Lets through the rows of an earlier shape. The baseline stays where it is."""
    seen, consumer = command.fingerprint or "", command.consumer
    if consumer is not None and consumer not in terms.consumers:
        raise Refused(f"{consumer} is not among the consumers of {state.table}")
    if command.only and not (seen in state.retired or _earlier(state, seen)):
        raise _not_earlier(state, seen)
    if not (command.only or seen in state.retired or _blocked(state, seen)):
        raise _changed(state, seen)
    if consumer is None:
        for index in _blocked(state, seen):
            state = state.with_era(index, standing=Standing.ADMITTED)
    else:
        for index in _earlier(state, seen):
            era = state.eras[index]
            if objections(state, era, consumer, terms.consumers[consumer], terms):
                state = state.with_era(index, waived=sorted({*era.waived, consumer}))
    if seen in state.retired:
        # Its columns are no longer kept, so no contract can be shown to take it.
        free = (n for n, c in everyone(terms).items() if not (command.only and c.contract))
        names = {*state.retired[seen], *([consumer] if consumer else free)}
        state = state.but(retired=state.retired | {seen: tuple(sorted(names))})
    return state


def _earlier(state: TableState, seen: str) -> list[int]:
    """The eras before the present hold that the fingerprint names."""
    past = list(enumerate(state.eras[: state.hold_start]))
    named = [index for index, era in past if _is_named(era, seen)]
    shown = [index for index, era in past if era.standing in OPEN and seen in era.views.values()]
    return named or shown[:1]


def _blocked(state: TableState, seen: str) -> list[int]:
    """Those of them that nobody has accepted."""
    return [index for index in _earlier(state, seen) if state.eras[index].standing in OPEN]


def _is_named(era: Era, seen: str) -> bool:
    return seen == era.name or seen in era.former


def _changed(state: TableState, seen: str) -> Refused:
    return Refused(
        f"{state.table} is no longer {seen}, but {state.present.name}; "
        "look at it again before accepting"
    )


def _not_earlier(state: TableState, seen: str) -> Refused:
    if _is_named(state.present, seen) and state.present.standing not in OPEN and state.contents:
        return Refused(
            f"{seen} is the present shape of {state.table}; "
            "its status has the fingerprint of any new kinds inside its columns"
        )
    if _is_named(state.present, seen):
        return Refused(f"{seen} is the present shape of {state.table}; accept it instead")
    if any(_is_named(era, seen) for era in state.eras):
        return Refused(
            f"{seen} is a step of the present hold on {state.table}; accept or revert that first"
        )
    if state.contents:
        return Refused(
            f"{state.table} has no earlier shape {seen}, nor new kinds by that name; "
            "its status lists what can be admitted now"
        )
    return Refused(f"{state.table} has no earlier shape {seen}; its status lists the blocked ones")
