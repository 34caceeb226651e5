"""The findings that a table's outlines give."""

from collections.abc import Iterator

from gatekeeper.decision.contents.refusing import breaches, fingerprint
from gatekeeper.decision.judging import breaking, weighed
from gatekeeper.decision.state import TableState
from gatekeeper.inside.columns import is_same_column
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.contents import MAX_OUTLINES, Contents, Inside
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.outlines import (
    ELEMENT,
    ENTRY,
    MAX_STEPS,
    Kind,
    Path,
    in_words,
    is_field,
    path_text,
)
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.model.types import List, Plain
from gatekeeper.policy.diff import brief
from gatekeeper.policy.paths import read_inside, required_paths

MAX_NOTICES = 20

_MEND_OR_EDIT = "Mend the writer, or change the consumer and then its contract."
_ACCEPT_OR_ADMIT = (
    "If that is meant, ready its readers and accept. If not, mend the writer; then let through the "
    "rows that it wrote with gatekeeper admit --fingerprint {}."
)
_PLACEHOLDER = "If the connector sets unavailable.value.placeholder, give it as `placeholder`."


def findings_inside(state: TableState, terms: Terms) -> list[Finding]:
    found: list[Finding] = []
    for contents in state.contents:
        found += weighed(_changes(contents, terms), terms)
        for name, consumer in terms.consumers.items():
            found += weighed(_broken(contents, name, consumer), terms)
        found += _gone(contents) if terms.severity(Rule.COLUMN_DROPPED) is not Severity.OFF else ()
    found = [finding.but(inside=True) for finding in (*found, *_unjudged(state, terms))]
    return [*breaking(found), *_first([finding for finding in found if not finding.breaking])]


def _first(notices: list[Finding]) -> list[Finding]:
    """Each new one makes a revision, so with them all a history would grow as their square."""
    if not (rest := len(notices[MAX_NOTICES:])):
        return notices
    message = f"{rest} more notices about what its columns hold are left out"
    more = Finding(rule=Rule.CONTENTS_UNJUDGED, severity=Severity.NOTICE, message=message)
    return [*notices[:MAX_NOTICES], more.but(inside=True)]


def _changes(contents: Contents, terms: Terms) -> Iterator[Finding]:
    if not contents.contested:
        return
    usual, hint = contents.usual, _ACCEPT_OR_ADMIT.format(fingerprint(contents, terms))
    for path, kinds in contents.contested.kinds.items():
        was, now = (" or ".join(of.families(path)) for of in (usual, contents.contested))
        message = f"was {was} and is now {now}; readers that expect {was} fail, or load nulls"
        also = f" {_PLACEHOLDER}" if Kind.UNREADABLE in kinds else ""
        yield _finding(contents, path, Rule.TYPE_CHANGED, message, hint=hint + also).but(to=now)


def _broken(contents: Contents, name: str, consumer: Consumer) -> Iterator[Finding]:
    for (path, kind), declared in breaches(contents, consumer):
        message = "the contract reads it, and the documents no longer have it"
        if declared:
            message = f"a document has {in_words(kind)} and the contract {brief(declared)}"
        finding = _finding(contents, path, Rule.CONTRACT, message, hint=_MEND_OR_EDIT)
        yield finding.but(consumer=name, message=f"{name}: {finding.message}")


def _gone(contents: Contents) -> Iterator[Finding]:
    """Only a notice, since the rows that showed it were delivered as sparse ones."""
    for path in contents.gone:
        if (path, Kind.ABSENT) not in contents.outline:
            message = "was always there, and the latest rows all lack it"
            hint = "If it is gone for good, accept that."
            yield _finding(contents, path, Rule.COLUMN_DROPPED, message, Severity.NOTICE, hint)


def _unjudged(state: TableState, terms: Terms) -> Iterator[Finding]:
    """Each thing that is not judged, lest it hide a change in silence."""
    shape = state.shapes.get(state.present.shape or "")
    with_outline = {contents.column for contents in state.contents}
    # Whether a `payload` that is not named held documents is not known until a row shows it.
    for column in (terms.inside or Inside()).among(state.lost_outlines, with_outline):
        message = (
            "its outline was lost with the worker's state, so a kind that is new since may have "
            "been taken as usual"
        )
        hint = "Look at gatekeeper status --outlines, and accept if the kinds are right."
        yield _notice(Contents(column=column), (), message, hint)
    for contents in state.contents:
        if shape and contents.named and not _has_column(shape, contents.column):
            message = "is no column any more; if it was renamed, `inside` must name the new one"
            yield _notice(contents, (), message)
        if shape and _came_as_texts(shape, contents):
            message = "has only texts; in rows with no schema its documents are not judged"
            yield _notice(contents, (), message)
        yield from _blind_spots(contents)
        if not (contents.learning or contents.column in state.lost_outlines):
            yield from _never_seen(contents, terms)
    if len(state.contents) >= MAX_OUTLINES:
        message = f"it has {MAX_OUTLINES} outlines; a further column or type of event is not judged"
        yield Finding(rule=Rule.CONTENTS_UNJUDGED, severity=Severity.NOTICE, message=message)


def _has_column(shape: ColumnSet, name: str) -> bool:
    return name in shape.by_name or any(is_same_column(name, other) for other in shape.by_name)


def _came_as_texts(shape: ColumnSet, contents: Contents) -> bool:
    match shape.by_name.get(contents.column):
        case Column(type=List(Plain("json"))):
            return contents.outline.families((ELEMENT,)) == [Kind.STRING]
    return False


def _blind_spots(contents: Contents) -> Iterator[Finding]:
    outline, usual = contents.outline, contents.usual
    if contents.event_type == ENTRY:
        yield _notice(contents, (), "its events have ids for types, so they are judged together")
    if outline.families(()) == [Kind.UNREADABLE]:
        yield _notice(contents, (), "no row has had JSON in it")
    for path, kinds in outline.kinds.items():
        mixed = len(usual.families((*path, ENTRY))) > 1
        if Kind.MAP in kinds:
            message = "has too many keys to name, so their values are judged together"
            yield _notice(contents, path, message)
        elif mixed:
            message = "has keys that look like data, so their values are judged together"
            hint = "If one is a field, name it in a contract."
            yield _notice(contents, path, message, hint)
        if len(path) == MAX_STEPS and kinds & {Kind.OBJECT, Kind.LIST}:
            message = f"is {MAX_STEPS} steps deep, so what it holds is not judged"
            yield _notice(contents, path, message)


def _never_seen(contents: Contents, terms: Terms) -> Iterator[Finding]:
    """Such as a misspelled path. Each type of event has fields of its own."""
    facts = contents.outline | contents.set_aside
    seen = {path for path, kind in facts if kind not in (Kind.ABSENT, Kind.PINNED)}
    for name, consumer in terms.consumers.items() if not contents.event_type else ():
        whole = read_inside(consumer, contents.column)
        required = ((path, Kind.NULL) for path in (required_paths(whole) if whole else ()))
        for path in contents.outline.placed(required).kinds:
            if path not in seen and is_field(path[-1]):
                yield _notice(contents, path, f"{name} reads it, but no row has had it")


def _notice(contents: Contents, path: Path, message: str, hint: str | None = None) -> Finding:
    return _finding(contents, path, Rule.CONTENTS_UNJUDGED, message, Severity.NOTICE, hint)


def _finding(
    contents: Contents,
    path: Path,
    rule: Rule,
    message: str,
    severity: Severity = Severity.BREAKING,
    hint: str | None = None,
) -> Finding:
    column, message = path_text(contents.column, path), f"{contents.name(path)}: {message}"
    return Finding(rule=rule, severity=severity, column=column, message=message, hint=hint)
