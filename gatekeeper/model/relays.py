"""What each running copy of a relay says of itself."""

from datetime import datetime
from typing import Literal, Self

from gatekeeper.model.base import Value
from gatekeeper.model.limits import clipped
from gatekeeper.model.tables import TableId

REPORT_EVERY = 2.0
"""Seconds. A copy that has been silent for several of these is gone."""

MAX_LISTED = 100
"""Of the holds in one report, and of its targets."""


class RelayHold(Value):
    topic: str
    partition: int
    offset: int | None
    """Of the first record that was not copied. Null if the relay has no place in the partition."""
    table: TableId | None = None
    reason: str
    since: datetime
    """Since when this copy has been stopped there."""
    expires_in: float | None = None
    """Seconds until `retention.ms` may delete that record, or 0 if it is deleted."""


class UnreadyTarget(Value):
    """A target that cannot hold a table's new shape. Rows may still flow, in the old one."""

    table: TableId
    target: str
    reason: str
    """What it cannot hold."""
    statements: tuple[str, ...]
    """What would mend it, in order. Empty if that is too long for a report."""


class RelayReport(Value):
    version: Literal[1] = 1
    relay: str
    copy_id: str
    """New with each process."""
    at: datetime
    running: bool = True
    """False in the last report of a copy that was stopped."""
    trouble: str | None = None
    """Why it copies nothing at present, such as a broker that refuses it."""
    partitions: int = 0
    lag: int = 0
    """Offsets between its place and the ends of its partitions, held ones included."""
    copied: int = 0
    translated: int = 0
    """Of the records that it has copied since it started."""
    held: int = 0
    """How many of its partitions are stopped."""
    holds: tuple[RelayHold, ...] = ()
    targets: tuple[UnreadyTarget, ...] = ()

    def within(self, room: int) -> Self:
        """In at most so many bytes. A report that the broker refused would read as a dead relay."""
        if len(self.model_dump_json().encode()) <= room:
            return self
        report = self.but(
            trouble=self.trouble and clipped(self.trouble),
            holds=[hold.but(reason=clipped(hold.reason)) for hold in self.holds],
            targets=[target.but(reason=clipped(target.reason)) for target in self.targets],
        )
        while (report.holds or report.targets) and len(report.model_dump_json().encode()) > room:
            # A target's statements go whole or not at all: half of them would mend nothing.
            if wordy := [target for target in report.targets if target.statements]:
                longest = max(wordy, key=lambda target: sum(map(len, target.statements)))
                targets = [t.but(statements=()) if t is longest else t for t in report.targets]
                report = report.but(targets=targets)
            else:
                report = report.but(holds=report.holds[:-1], targets=report.targets[:-1])
        return report
