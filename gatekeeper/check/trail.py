"""How a table's revisions add up to its findings, each at the statement that caused it."""

from collections.abc import Iterable

from gatekeeper.check.report import ApprovedFinding, Place, PlacedFinding
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.verdicts import Action, HistoryEntry, Verdict

_NOT_UNDONE: dict[str, str] = {
    Rule.COLUMN_DROPPED: (
        " The column comes back without its values, and no row event says so: refresh the copies."
        " If your tool runs the file in a transaction, the table stays held until an accept."
    ),
    Rule.DECIMAL_RESCALED: " Digits that a smaller scale rounded away do not come back.",
}


class Trail:
    """A hold restates its findings in each revision, so one keeps its place while it lasts."""

    def __init__(self) -> None:
        self.approved: list[ApprovedFinding] = []
        self._present: dict[Finding, PlacedFinding] = {}
        self._seen: dict[PlacedFinding, bool] = {}
        """In order, each with whether it is shown whatever follows."""
        self._standing: list[PlacedFinding] = []
        """Those that the next revision restates: a hold's, and broken contracts."""

    def recall(self, revision: Verdict, place: Place) -> None:
        """A revision from before the new files, of which only what still stands is shown."""
        self._place((f for f in revision.findings if f.breaking), place, earlier=True)

    def note(self, revision: HistoryEntry, place: Place) -> None:
        self._place((*revision.findings, *revision.approved), place)
        still = set(map(_subject, self._present))
        for placed in self._standing:
            if placed.breaking and placed.rule is not Rule.LEVEL and _subject(placed) not in still:
                hint = f"This is superseded at {place[0]}:{place[1]}; consumers pause in between."
                hint += _NOT_UNDONE.get(placed.rule, "")
                self._seen[placed.but(severity=Severity.NOTICE, hint=hint)] = True
        self._standing = []
        for finding in revision.findings:
            placed = self._present[finding]
            stands = revision.action is Action.PAUSE or finding.rule is Rule.CONTRACT
            self._seen[placed] = self._seen.get(placed) or not stands
            self._standing += [placed] if stands else []
        for finding in revision.approved:
            placed = self._present[finding]
            self.approved.append(ApprovedFinding(**dict(placed), reason=revision.reason or ""))
        self._place(revision.findings, place)

    def findings(self, last: Verdict, place: Place) -> list[PlacedFinding]:
        """`place` is for a finding that no revision has told of."""
        lasting = (f for f in last.findings if f.breaking and last.paused)
        open_ = [*self._standing, *(self._present.get(f) or _at(f, place) for f in lasting)]
        return [f for f, shown in (self._seen | dict.fromkeys(open_, True)).items() if shown]

    def _place(self, findings: Iterable[Finding], place: Place, *, earlier: bool = False) -> None:
        self._present = {f: self._present.get(f) or _at(f, place, earlier) for f in findings}


def _at(finding: Finding, place: Place, earlier: bool = False) -> PlacedFinding:
    return PlacedFinding(**dict(finding), file=place[0], line=place[1], earlier=earlier)


def _subject(finding: Finding) -> tuple[str, str | None, str | None]:
    return finding.rule, finding.column, finding.consumer
