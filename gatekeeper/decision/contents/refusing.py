"""What a table's outlines give: the findings, and the facts that each consumer is refused."""

from collections.abc import Iterator
from itertools import chain

from gatekeeper.decision.judging import breaking, weighed
from gatekeeper.decision.objections import everyone, is_strict
from gatekeeper.decision.state import LearntContents, TableState
from gatekeeper.model.contents import MAX_OUTLINES, Contents, Inside, JudgedContents
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.outlines import (
    MAX_STEPS,
    VALUELESS,
    Fact,
    Kind,
    Outline,
    Path,
    family,
    is_field,
    path_text,
)
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.model.types import Type, Union
from gatekeeper.policy.diff import brief
from gatekeeper.policy.paths import declared_at, read_inside, required_paths, takes
from gatekeeper.policy.rulebook import digest

MAX_NOTICES = 20

_MEND_OR_EDIT = "Mend the writer, or change the consumer and then its contract."


def as_judged(contents: LearntContents, terms: Terms) -> JudgedContents:
    told = {name: getattr(contents, name) for name in Contents.model_fields}
    refused = refusals(contents, terms)
    return JudgedContents(**told, refused=refused, fingerprint=fingerprint(contents, terms))


def refusals(contents: Contents, terms: Terms) -> dict[str, Outline]:
    changes, contracts = (
        terms.severity(rule) is Severity.BREAKING for rule in (Rule.TYPE_CHANGED, Rule.CONTRACT)
    )
    refused = {
        name: Outline(
            chain(
                _changes_read(contents, consumer) if changes else (),
                (fact for fact, _ in _breaches(contents, consumer)) if contracts else (),
            )
        )
        for name, consumer in everyone(terms).items()
        if is_strict(consumer, terms)
    }
    return {name: facts for name, facts in refused.items() if facts}


def fingerprint(contents: Contents, terms: Terms) -> str | None:
    """Changes with each new kind that there is to answer for."""
    facts = contents.contested.union(*refusals(contents, terms).values())
    open_ = Contents(column=contents.column, event_type=contents.event_type, outline=Outline(facts))
    return digest(open_) if facts else None


def findings(state: TableState, terms: Terms) -> list[Finding]:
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


def _changes_read(contents: Contents, consumer: Consumer) -> Iterator[Fact]:
    """A reader that declares a union has said which kinds it is ready for."""
    if consumer.contract is None:
        yield from contents.contested
    elif whole := read_inside(consumer, contents.column):
        for path, kind in contents.contested:
            declared = declared_at(whole, path, contents.outline)
            if declared and not (isinstance(declared, Union) and takes(declared, kind)):
                yield path, kind


def _breaches(contents: Contents, consumer: Consumer) -> Iterator[tuple[Fact, Type | None]]:
    """A contract is declared, so it needs no learning."""
    if (whole := read_inside(consumer, contents.column)) is None:
        return
    for path, kind in sorted(contents.outline):
        declared = None if kind in VALUELESS else declared_at(whole, path, contents.outline)
        if declared and not takes(declared, kind):
            yield (path, kind), declared
    for path in sorted({*contents.gone}.intersection(required_paths(whole))):
        yield (path, Kind.ABSENT), None


def _changes(contents: Contents, terms: Terms) -> Iterator[Finding]:
    usual = contents.usual
    for path in contents.contested.kinds:
        was, now = (" or ".join(of.families(path)) for of in (usual, contents.contested))
        yield _finding(
            contents,
            path,
            Rule.TYPE_CHANGED,
            f"was {was} and is now {now}; readers that expect {was} fail, or load nulls",
            hint="If that is meant, ready its readers and accept. If not, mend the writer; then "
            "let through the rows that it wrote with gatekeeper admit --fingerprint "
            f"{fingerprint(contents, terms)}.",
        ).but(to=now)


def _broken(contents: Contents, name: str, consumer: Consumer) -> Iterator[Finding]:
    for (path, kind), declared in _breaches(contents, consumer):
        message = "the contract reads it, and the documents no longer have it"
        if declared:
            seen = kind if kind == Kind.FRACTION else family(kind)
            message = f"a document has {seen} and the contract {brief(declared)}"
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
    """Each limit that was reached, lest it hide a change in silence."""
    notice, rule = Severity.NOTICE, Rule.CONTENTS_UNJUDGED
    shape = state.shapes.get(state.present.shape or "")
    with_outline = {contents.column for contents in state.contents}
    # Whether a `payload` that is not named held documents is not known until a row shows it.
    for column in (terms.inside or Inside()).among(state.lost_outlines, with_outline):
        message = (
            "its outline was lost with the worker's state, so a kind that is new since may have "
            "been taken as usual"
        )
        hint = "Look at gatekeeper status --outlines, and accept if the kinds are right."
        yield _finding(Contents(column=column), (), rule, message, notice, hint)
    for contents in state.contents:
        if shape and contents.named and contents.column not in shape.by_name:
            message = "is no column any more; if it was renamed, `inside` must name the new one"
            yield _finding(contents, (), rule, message, notice)
        for path, kinds in contents.outline.kinds.items():
            if Kind.MAP in kinds:
                message = "has too many keys to name, so their values are judged together"
                yield _finding(contents, path, rule, message, notice)
            if len(path) == MAX_STEPS and kinds & {Kind.OBJECT, Kind.LIST}:
                message = f"is {MAX_STEPS} steps deep, so what it holds is not judged"
                yield _finding(contents, path, rule, message, notice)
        learnt = not (contents.learning or contents.column in state.lost_outlines)
        for name, consumer in terms.consumers.items() if learnt else ():
            for path in _never_seen(contents, consumer):
                yield _finding(
                    contents, path, rule, f"{name} reads it, but no row has had it", notice
                )
    if len(state.contents) >= MAX_OUTLINES:
        message = f"it has {MAX_OUTLINES} outlines; a further column or type of event is not judged"
        yield Finding(rule=rule, severity=notice, message=message)


def _never_seen(contents: Contents, consumer: Consumer) -> list[Path]:
    """Such as a misspelled one. Each type of event has fields of its own."""
    whole = None if contents.event_type else read_inside(consumer, contents.column)
    read = contents.outline.placed((p, Kind.NULL) for p in (required_paths(whole) if whole else ()))
    seen = {*contents.outline.kinds, *contents.set_aside.kinds}
    return [path for path in read.kinds if path not in seen and is_field(path[-1])]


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
