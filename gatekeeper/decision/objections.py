"""Who may not write an era's rows, and why."""

from functools import cache, partial

from gatekeeper.decision.carriage import carried
from gatekeeper.decision.hindsight import renames_since
from gatekeeper.decision.judging import breaking, weighed
from gatekeeper.decision.recoding import unmet_in_rows
from gatekeeper.decision.state import Era, Standing, TableState
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import Consumer, OnDrift, Terms
from gatekeeper.model.verdicts import ANYONE
from gatekeeper.policy.contracts import conform

_HURT_EVERY_CONTRACT = rules_with(Trait.HURTS_EVERY_CONTRACT)


def everyone(terms: Terms) -> dict[str, Consumer]:
    return {ANYONE: _unlisted(), **terms.consumers}


@cache
def _unlisted() -> Consumer:
    return Consumer()


def writers(state: TableState, terms: Terms, era: Era) -> tuple[str, ...]:
    """Who may write rows that lie in the era.

    An edit of a contract does not reach back: rows with no position may lie in any era that looks
    like them, so one old era that the new contract does not fit would hold them all for ever.
    """
    if not terms.consumers:
        return () if objections(state, era, ANYONE, _unlisted(), terms) else (ANYONE,)

    def as_it_was(name: str, consumer: Consumer) -> bool:
        broken = era is state.present or name in era.breached
        found = objections(state, era, name, consumer, terms)
        return not any(broken or finding.rule is not Rule.CONTRACT for finding in found)

    return tuple(sorted(n for n, consumer in everyone(terms).items() if as_it_was(n, consumer)))


def with_breaches(state: TableState, index: int, terms: Terms) -> TableState:
    era = state.eras[index]
    broken = tuple(
        name
        for name, consumer in terms.consumers.items()
        if breaking(breaches(state, era, name, consumer, terms))
    )
    return state if broken == era.breached else state.with_era(index, breached=broken)


def objections(
    state: TableState, era: Era, name: str, consumer: Consumer, terms: Terms
) -> list[Finding]:
    """The findings for which this consumer may not write the era's rows."""
    if era.standing is Standing.PASSED and consumer.contract is None:
        return []
    if name in era.waived or not is_strict(consumer, terms):
        return []
    insists = consumer.on_drift is OnDrift.FAIL and era.standing is Standing.TOLERATED
    unanswered = breaking(era.findings) if era.standing is Standing.HELD or insists else []
    if consumer.contract is None:
        return unanswered
    read = consumer.contract.by_name
    own = *breaches(state, era, name, consumer, terms), *displaced(state, era, name, consumer)
    unmet = unmet_in_rows(state, era, consumer) if unanswered else set()
    return breaking(own) + [
        finding
        for finding in unanswered
        if finding.rule in _HURT_EVERY_CONTRACT
        or (consumer.cursor and finding.concerns(consumer.cursor))
        or (finding.column in unmet and not any(f.column == finding.column for f in own))
        # The contract may still find the name, on what is now another column.
        or (finding.rule is Rule.COLUMN_RENAMED and finding.column in read)
        or (finding.rule is Rule.VALUES_REWRITTEN and _reads(consumer, finding.column or ""))
        or (finding.rule is Rule.UNPUBLISHED and _misses(state, era, consumer, finding.column))
    ]


def displaced(state: TableState, era: Era, name: str, consumer: Consumer) -> list[Finding]:
    """The names that an accepted rename took from a contract, and a held one gave away."""
    held = breaking(era.findings) if era.standing is Standing.HELD else []
    renamed = {finding.column for finding in held if finding.rule is Rule.COLUMN_RENAMED}
    if not (renamed and era.shape and consumer.contract):
        return []
    read = consumer.contract.by_name.keys() & state.shapes[era.shape].by_name.keys() - renamed
    index = state.eras.index(era)
    met = [
        i for i, each in enumerate(state.eras[:index]) if each.stood and name not in each.breached
    ]
    moved = renames_since(state, met[-1], index) if met else {}
    return [
        Finding(
            rule=Rule.COLUMN_RENAMED,
            severity=Severity.BREAKING,
            column=old,
            consumer=name,
            message=f"{name}: {old} is now another column, and the one that it read is {new}",
        )
        for old, new in moved.items()
        if old in read
    ]


def _misses(state: TableState, era: Era, consumer: Consumer, unpublished: str | None) -> bool:
    """With no column named, whole events are gone. Whoever upserts needs the key."""
    key = state.shapes[era.shape].key if era.shape else None
    return unpublished is None or unpublished in (key or ()) or _reads(consumer, unpublished)


def _reads(consumer: Consumer, column: str) -> bool:
    """In any letter case, as some kinds of match take it."""
    names = consumer.contract.by_name if consumer.contract else ()
    return column.casefold() in map(str.casefold, names)


def breaches(
    state: TableState, era: Era, name: str, consumer: Consumer, terms: Terms
) -> list[Finding]:
    """How the era fails the consumer's contract. No accept overrides these."""
    if consumer.contract is None:
        return []
    if era.shape:
        judged = partial(conform, _as_published(state, era), consumer.contract, consumer.match)
        found = judged() and judged(carried=carried(state, era))
    elif (
        era.had(Rule.TABLE_DROPPED)
        and era.standing is Standing.ACCEPTED
        and not consumer.by_pattern
    ):
        message, hint = "the table is gone", "Remove the consumer from the config."
        found = (
            Finding(rule=Rule.CONTRACT, severity=Severity.BREAKING, message=message, hint=hint),
        )
    elif era.inherited and name in era.breached:
        message = "it was refused these rows, and their shape was lost with the worker's state"
        found = (Finding(rule=Rule.CONTRACT, severity=Severity.BREAKING, message=message),)
    else:
        return []
    return weighed((f.but(consumer=name, message=f"{name}: {f.message}") for f in found), terms)


def _as_published(state: TableState, era: Era) -> ColumnSet:
    shape = state.shapes[era.shape or ""]
    if not any(each.stream for each in state.eras):
        return shape
    withheld = state.withheld(state.eras.index(era))
    return shape.but(columns=[column for column in shape.columns if column.name not in withheld])


def is_strict(consumer: Consumer, terms: Terms) -> bool:
    return (consumer.on_drift or terms.on_drift) is OnDrift.FAIL
