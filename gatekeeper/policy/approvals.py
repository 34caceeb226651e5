"""Which findings an approval covers."""

from collections.abc import Iterable, Sequence
from typing import Final

from gatekeeper.model.approvals import Approval
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.facets import agree
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.outlines import VALUELESS, Kind, family
from gatekeeper.model.rules import Trait
from gatekeeper.model.terms import Level
from gatekeeper.model.type_text import parse_type
from gatekeeper.policy.judge import shape_violations

KINDS_ALONE: Final = frozenset(map(family, set(Kind) - VALUELESS)).difference(
    (Kind.STRING, Kind.BOOLEAN, Kind.DATE, Kind.DECIMAL, Kind.TIMESTAMP)
)
"""The words for a document's values that are not also a column's type, such as `number`."""


def as_outcome(to: str) -> str:
    """A type, or a kind of value, as an approval keeps it. Raises ValueError."""
    return to if to in KINDS_ALONE else str(parse_type(to))


def naming(
    findings: Iterable[Finding], approvals: Sequence[Approval], *, roughly: bool = False
) -> dict[Finding, Approval]:
    """The findings that are named, each with the first approval that does.

    With `roughly`, a facet that the finding's type leaves unknown may be anything.
    """

    def names(approval: Approval, finding: Finding) -> bool:
        if finding.consumer or (approval.rule, approval.column) != (finding.rule, finding.column):
            return False
        typed = Trait.OF_A_TYPE in approval.rule.traits and approval.to not in KINDS_ALONE
        if roughly and approval.to and finding.to and typed:
            return agree(parse_type(approval.to), parse_type(finding.to))
        return approval.to in (None, finding.to)

    first = ((f, next((a for a in approvals if names(a, f)), None)) for f in findings)
    return {finding: approval for finding, approval in first if approval}


def to_be_named(
    findings: Sequence[Finding],
    named: Sequence[Finding],
    old: ColumnSet | None,
    new: ColumnSet | None,
    level: Level,
) -> list[Finding]:
    """The breaking findings, without those of the level that only follow from `named` ones.

    A column that goes from int to text fails the level for that reason, which is approved with it.
    If it was also made NOT NULL, it would fail without the new type, and so that needs naming.
    """
    causes = [finding for finding in named if finding.rule is not Rule.LEVEL]
    explained = {path for cause in causes for path in _paths(cause)}
    told = {cause.column for cause in causes if cause.rule is Rule.NULLABILITY_CHANGED}
    renames = {c.column: c.to for c in causes if c.rule is Rule.COLUMN_RENAMED}
    for name in _failing_by_nullability(old, new, renames, level) - told if old and new else ():
        explained -= {name, renames.get(name)}
    return [
        finding
        for finding in findings
        if finding.breaking
        and not (finding.rule is Rule.LEVEL and any(map(finding.concerns, explained)))
    ]


def may_foretell(finding: Finding, approval: Approval, shape: ColumnSet, *, stated: bool) -> bool:
    """Whether a statement could yet turn what rows of this shape show into the approved finding.

    `stated` says that the table has had statements. A rename is worth a wait even if it has not.
    """
    if approval.rule is Rule.COLUMN_RENAMED:
        moved = approval.to is None or approval.to in shape.by_name
        # With no `to`, the level's finding may be on any new name.
        anywhere = approval.to is None and finding.rule is Rule.LEVEL
        return anywhere or (moved and any(map(finding.concerns, _paths(approval))))
    return stated and any(map(finding.concerns, _paths(approval)))


def _paths(change: Finding | Approval) -> list[str]:
    """Where its column was, and where it now is."""
    renamed = change.to if change.rule is Rule.COLUMN_RENAMED else None
    return [path for path in (change.column, renamed) if path]


def _failing_by_nullability(
    old: ColumnSet, new: ColumnSet, renames: dict[str | None, str | None], level: Level
) -> set[str]:
    successors = ((c, new.by_name.get(renames.get(c.name) or c.name, c)) for c in old.columns)
    changed = old.but(columns=[was.but(nullable=now.nullable) for was, now in successors])
    return {violation.path for violation in shape_violations(level, changed, [old])}
