"""What a table's page explains: the two shapes side by side, and why each consumer is paused."""

from collections import defaultdict
from dataclasses import dataclass

from gatekeeper.model.changes import NOT_OF_THE_SHAPE
from gatekeeper.model.columns import Column
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.verdicts import ANYONE, Action, Verdict


@dataclass(frozen=True)
class Pair:
    """A column in the baseline and in the present shape. One side may be missing."""

    before: Column | None
    after: Column | None
    findings: tuple[Finding, ...]
    keyed: tuple[bool, bool] = False, False
    """Whether it is in the primary key, before and after."""

    @property
    def changed(self) -> set[str]:
        """The facets that differ. One that either side does not know is not among them."""
        if not (self.before and self.after):
            return set()
        old, new = dict(self.before), dict(self.after)
        facets = [f for f in ("type", "native", "nullable") if None not in (old[f], new[f])]
        facets += ["default"] if "nullable" in facets else []
        return {facet for facet in facets if old[facet] != new[facet]}

    @property
    def breaking(self) -> bool:
        return any(finding.breaking for finding in self.findings)

    @property
    def name(self) -> str:
        return next(column.name for column in (self.after, self.before) if column)

    @property
    def notable(self) -> bool:
        return bool(
            self.findings or self.changed or not (self.before and self.after) or self.rekeyed
        )

    @property
    def rekeyed(self) -> bool:
        return self.keyed[0] != self.keyed[1]


def side_by_side(verdict: Verdict) -> list[Pair]:
    """In the present order, with each column that is gone after the one that it used to follow."""
    present = {column.name: column for column in verdict.columns or ()}
    before = present if verdict.baseline is None else {c.name: c for c in verdict.baseline}
    gone: defaultdict[str | None, list[str]] = defaultdict(list)
    neighbour = None
    for name in before:
        if name in present:
            neighbour = name
        else:
            gone[neighbour].append(name)
    names = gone[None] + [name for kept in present for name in (kept, *gone[kept])]
    old_key, new_key = _baseline_key(verdict), verdict.key or ()
    return [
        Pair(
            before.get(name),
            present.get(name),
            tuple(finding for finding in verdict.findings if finding.concerns(name)),
            (name in old_key, name in new_key),
        )
        for name in names
    ]


def _baseline_key(verdict: Verdict) -> tuple[str, ...]:
    """A verdict has the present key, and the key of each era that the next one does not share."""
    eras = verdict.stretches
    if verdict.baseline is None or not verdict.eras:
        return verdict.key or ()
    stood = max((n for n, era in enumerate(eras[:-1]) if ANYONE in era.consumers), default=0)
    if outgoing := next((era.outgoing_key for era in eras[stood:] if era.outgoing_key), None):
        return outgoing
    gained = any(finding.rule is Rule.KEY_CHANGED for finding in verdict.findings)
    return () if gained else verdict.key or ()


def paused_for(verdict: Verdict) -> dict[str, list[Finding] | None]:
    """Each consumer, and last the unlisted ones: what pauses it, or None if it runs."""
    breaking = [finding for finding in verdict.findings if finding.breaking and not finding.inside]

    def causes(name: str) -> list[Finding]:
        return [*by_shape(name), *(finding for finding in verdict.causes(name) if finding.inside)]

    def by_shape(name: str) -> list[Finding]:
        if verdict.eras and name in (*verdict.eras[-1].consumers, *verdict.eras[-1].translations):
            return [finding for finding in breaking if finding.rule in NOT_OF_THE_SHAPE]
        if any(finding.consumer == name for finding in breaking):
            return [f for f in breaking if f.consumer == name or f.rule is Rule.MANUAL_PAUSE]
        return [finding for finding in breaking if finding.consumer is None]

    return {
        name: causes(name) if verdict.action_for(name) is Action.PAUSE else None
        for name in (*sorted(verdict.consumers), ANYONE)
    }
