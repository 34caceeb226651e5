"""What ends the hold on some tables, and whom an accept would and would not free."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, takewhile

from gatekeeper.model.changes import NOT_OF_THE_SHAPE, changes, open_findings
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import ANYONE, Verdict
from gatekeeper.operations.remedies import awaits_accept, awaits_resume, revertible
from gatekeeper.server.page.comparison import paused_for


@dataclass(frozen=True)
class Hold:
    """Consumers go by name, with `*` for the unlisted ones."""

    tables: list[TableId]
    findings: list[Finding]
    """Those that an accept ends."""
    rules: set[str]
    """Of every breaking finding."""
    revertible: bool
    """Whether a revert at the source ends the findings."""
    waiting: list[str]
    """The consumers that wait for an accept and for no contract."""
    contracts: dict[str, list[Finding]]
    """The consumers whose contracts are broken, which no accept mends."""
    bound: list[str]
    """Those of them that are paused for it. The rest only warn, or translate."""
    cutting_over: list[str]
    """The relays that translate until an accept."""
    blocked: list[str]
    """The consumers that stop at the rows of an earlier shape."""
    halfway: list[str]
    """Those that may not write the rows of the hold's earlier steps, which an accept may leave."""
    paused_by_hand: list[TableId]
    owners: dict[str, str]
    """Of the consumers."""

    @property
    def of_shape(self) -> bool:
        """Whether an accept would answer for more than what documents hold."""
        return any(not finding.inside for finding in self.findings)

    @property
    def inside(self) -> bool:
        found = chain(self.findings, *self.contracts.values())
        return any(finding.inside for finding in found)


def hold_on(verdicts: Sequence[Verdict]) -> Hold:
    """For one table, or for the tables of one change, which have the same open findings."""
    contracts: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in open_findings(verdicts[0]):
        if finding.rule is Rule.CONTRACT and finding.consumer:
            contracts[finding.consumer].append(finding)
    hurt = {
        name
        for verdict in verdicts
        for name, why in paused_for(verdict).items()
        if any(finding.rule not in NOT_OF_THE_SHAPE for finding in why or ())
    }
    acceptable = open_findings(verdicts[0]) if awaits_accept(verdicts[0]) else []
    bound_by_shape = {n for n, broken in contracts.items() if any(not f.inside for f in broken)}
    return Hold(
        tables=[verdict.table for verdict in verdicts],
        findings=[finding for finding in acceptable if finding.rule is not Rule.CONTRACT],
        rules={f.rule for verdict in verdicts for f in verdict.findings if f.breaking},
        revertible=any(map(revertible, changes(verdicts))),
        waiting=_in_order(hurt - contracts.keys()),
        contracts=dict(contracts),
        bound=_in_order(hurt & contracts.keys()),
        cutting_over=_in_order({n for v in verdicts for n in v.translated} - bound_by_shape),
        blocked=_in_order({n for v in verdicts for shape in v.blocked for n in shape.consumers}),
        halfway=_in_order({name for verdict in verdicts for name in _halfway(verdict)}),
        paused_by_hand=[verdict.table for verdict in verdicts if awaits_resume(verdict)],
        owners={name: owner for verdict in verdicts for name, owner in verdict.owners.items()},
    )


def statements_of(verdict: Verdict, history: Sequence[Verdict]) -> list[str]:
    """Those since the findings began, oldest first. With no history at hand, the latest alone."""
    earlier = [entry for entry in history if entry.revision < verdict.revision]
    steps = takewhile(_awaits_accept_of_shape, [verdict, *reversed(earlier)])
    return [ddl for ddl, _ in groupby(step.ddl for step in steps if step.ddl)][::-1]


def _awaits_accept_of_shape(verdict: Verdict) -> bool:
    return awaits_accept(verdict) and any(not f.inside for f in open_findings(verdict))


def _halfway(verdict: Verdict) -> Iterator[str]:
    """A verdict lists a step as blocked only once its hold is over.

    After rescales to (12,3) and to (12,4), an accept is of the second, and the first's rows stay
    refused. Which steps it covers is for the decider to say, so this has all of them.
    """
    listed = {shape.fingerprint for shape in verdict.blocked}
    for era in verdict.eras[:-1]:
        if era.fingerprints and era.name not in listed:
            yield from {ANYONE, *verdict.consumers}.difference(era.consumers, era.translations)


def _in_order(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: (name == ANYONE, name))
