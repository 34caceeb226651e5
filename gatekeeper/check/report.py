"""What `check` answers."""

from collections.abc import Sequence
from typing import Annotated, Self, TypeAlias

from gatekeeper.check.entries import ApprovalEntry, as_yaml
from gatekeeper.model.base import ABSENT_IF_EMPTY, Value
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Terms
from gatekeeper.model.translations import Translation
from gatekeeper.model.verdicts import Action, Verdict

Place: TypeAlias = tuple[str | None, int | None]
"""A file and a line."""


def translations_of(verdict: Verdict) -> dict[str, Translation]:
    """Those by which relays run at present. A manual pause stops a relay that has one."""
    present = verdict.stretches[-1].translations
    return {name: present[name] for name in verdict.translated if name in present}


class PlacedFinding(Finding):
    file: str | None = None
    line: int | None = None
    """Of the statement, record or field that caused it."""
    earlier: Annotated[bool, ABSENT_IF_EMPTY] = False
    """It stood before the new files: an old one caused it, or with no `file` the live table."""


class ApprovedFinding(PlacedFinding):
    reason: str


class TableReport(Value):
    table: TableId
    action: Action
    """For a consumer that `consumers` does not list."""
    findings: tuple[PlacedFinding, ...]
    consumers: dict[str, Action]
    fingerprint: str
    """What an accept will have to quote."""
    level_ok: bool
    translated: tuple[str, ...] = ()
    """The relays that `resume` only because they would write the earlier shape."""
    translations: dict[str, Translation] = {}
    """How each of those would."""
    untranslatable: dict[str, str] = {}
    """Why each of these relays would pause, although it translates."""
    approved: tuple[ApprovedFinding, ...] = ()
    """What approvals would accept. These are not among `findings`."""
    advice: tuple[str, ...] = ()
    """Why an approval did not apply, or why none would help."""
    on_the_way: Annotated[tuple[PlacedFinding, ...], ABSENT_IF_EMPTY] = ()
    """It is new, and passes as the files leave it. Step by step, it would be held for these."""

    @classmethod
    def of(
        cls,
        verdict: Verdict,
        findings: Sequence[PlacedFinding],
        terms: Terms,
        approved: Sequence[ApprovedFinding] = (),
    ) -> Self:
        """`findings` has the level's even where `terms` turn that rule off, for `level_ok`."""
        return cls(
            table=verdict.table,
            action=verdict.action,
            findings=tuple(f for f in findings if terms.severity(f.rule) is not Severity.OFF),
            consumers=verdict.consumers,
            fingerprint=verdict.fingerprint,
            level_ok=all(finding.rule is not Rule.LEVEL for finding in (*findings, *approved)),
            translated=verdict.translated,
            translations=translations_of(verdict),
            untranslatable=verdict.untranslatable,
            approved=tuple(approved),
        )

    @property
    def paused(self) -> bool:
        return Action.PAUSE in (self.action, *self.consumers.values())


class CheckReport(Value):
    ok: bool
    """Nobody would be paused."""
    level_ok: bool
    """The Avro level's answer alone, as a registry would give it."""
    tables: tuple[TableReport, ...]
    approvals: tuple[ApprovalEntry, ...] = ()
    """The entries of the config that would allow what blocks."""
    approvals_yaml: str | None = None
    """The same, ready to paste."""
    notes: tuple[str, ...] = ()
    """What may make the answer mean less than it seems to, such as an empty file."""

    @classmethod
    def of(cls, tables: Sequence[TableReport], approvals: Sequence[ApprovalEntry] = ()) -> Self:
        return cls(
            ok=not any(table.paused for table in tables),
            level_ok=all(table.level_ok for table in tables),
            tables=tuple(tables),
            approvals=tuple(approvals),
            approvals_yaml=as_yaml(approvals) if approvals else None,
        )
