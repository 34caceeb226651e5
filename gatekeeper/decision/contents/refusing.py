"""The facts of an outline that each consumer is refused."""

from collections.abc import Iterator
from itertools import chain

from gatekeeper.decision.objections import everyone, is_strict
from gatekeeper.decision.state import LearntContents
from gatekeeper.model.contents import Contents, Excuse, JudgedContents
from gatekeeper.model.findings import Rule, Severity
from gatekeeper.model.outlines import VALUELESS, Fact, Kind, Outline
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.model.types import Type, Union
from gatekeeper.model.verdicts import ANYONE
from gatekeeper.policy.paths import declared_at, read_inside, required_paths, takes
from gatekeeper.policy.rulebook import digest


def as_judged(contents: LearntContents, terms: Terms) -> JudgedContents:
    told = {name: getattr(contents, name) for name in Contents.model_fields}
    told["excuses"] = [_for_today(excuse, contents, terms) for excuse in contents.excuses]
    refused = refusals(contents, terms)
    return JudgedContents(**told, refused=refused, fingerprint=_digest(contents, refused))


def _for_today(excuse: Excuse, contents: Contents, terms: Terms) -> Excuse:
    """Consumers come, and contracts are edited, while the admitted rows are still in Kafka.

    One that was left out would report those rows again, and pause the table anew. So each is denied
    only the kinds that its contract rules out.
    """
    if ANYONE not in excuse.consumers:
        return excuse
    with_them = contents.but(outline=Outline(contents.outline | excuse.facts), contested=Outline())
    withheld = {
        name: excuse.facts & refused
        for name, refused in refusals(with_them, terms).items()
        if name not in excuse.by_name and excuse.facts & refused
    }
    return excuse.but(consumers=[*everyone(terms)], withheld=withheld)


def refusals(contents: Contents, terms: Terms) -> dict[str, Outline]:
    changes, contracts = (
        terms.severity(rule) is Severity.BREAKING for rule in (Rule.TYPE_CHANGED, Rule.CONTRACT)
    )
    refused = {
        name: Outline(
            chain(
                _changes_read(contents, consumer) if changes else (),
                (fact for fact, _ in breaches(contents, consumer)) if contracts else (),
            )
        )
        for name, consumer in everyone(terms).items()
        if is_strict(consumer, terms)
    }
    return {name: facts for name, facts in refused.items() if facts}


def fingerprint(contents: Contents, terms: Terms) -> str | None:
    """Changes with each new kind that there is to answer for."""
    return _digest(contents, refusals(contents, terms))


def _digest(contents: Contents, refused: dict[str, Outline]) -> str | None:
    facts = contents.contested.union(*refused.values())
    open_ = Contents(column=contents.column, event_type=contents.event_type, outline=Outline(facts))
    return digest(open_) if facts else None


def _changes_read(contents: Contents, consumer: Consumer) -> Iterator[Fact]:
    """A reader that declares a union has said which kinds it is ready for."""
    if consumer.contract is None:
        yield from contents.contested
    elif whole := read_inside(consumer, contents.column):
        for path, kind in contents.contested:
            declared = declared_at(whole, path, contents.outline)
            if declared and not (isinstance(declared, Union) and takes(declared, kind)):
                yield path, kind


def breaches(contents: Contents, consumer: Consumer) -> Iterator[tuple[Fact, Type | None]]:
    """A contract is declared, so it needs no learning."""
    if (whole := read_inside(consumer, contents.column)) is None:
        return
    for path, kind in sorted(contents.outline):
        declared = None if kind in VALUELESS else declared_at(whole, path, contents.outline)
        if declared and not takes(declared, kind):
            yield (path, kind), declared
    for path in sorted({*contents.gone}.intersection(required_paths(whole))):
        yield (path, Kind.ABSENT), None
