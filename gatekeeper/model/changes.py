"""A change: the findings that hold some tables, however many those are."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from gatekeeper.model.base import Value
from gatekeeper.model.findings import Finding, Rule
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import ANYONE, Action, Verdict

NOT_OF_THE_SHAPE = Rule.MANUAL_PAUSE, Rule.REGISTRY_UNAVAILABLE
"""These pause even a consumer that can take the present shape, and are no part of a change."""


class Change(Value):
    id: str
    tables: tuple[TableId, ...]
    findings: tuple[Finding, ...]
    """The breaking ones, as the first of the tables has them."""
    consumers: tuple[str, ...]
    """Who is paused on any of the tables. Unlisted ones are not named."""
    unlisted: bool
    """Whether those are paused too."""
    owners: tuple[str, ...]
    """Of the tables, and of the consumers that are paused."""
    since: datetime | None

    @property
    def acceptable(self) -> bool:
        """False if only contracts are broken, which no accept overrides."""
        return any(finding.consumer is None for finding in self.findings)

    @property
    def pauses(self) -> bool:
        """False where the terms only warn, or every consumer reads around it."""
        return self.unlisted or bool(self.consumers)


class Share(NamedTuple):
    """What one table adds to its change. It is small enough to keep for every table."""

    table: TableId
    change: str
    findings: list[Finding]
    paused: list[str]
    owners: set[str]
    since: datetime | None


def open_findings(verdict: Verdict) -> list[Finding]:
    found = verdict.findings if verdict.readable else ()
    return [
        finding for finding in found if finding.breaking and finding.rule not in NOT_OF_THE_SHAPE
    ]


def change_id(verdict: Verdict) -> str | None:
    """The same for all tables with these open findings, and None for a table that has none."""
    # Each shard that is renamed gets a new name in its own database.
    own = f"{verdict.table.rpartition('.')[0]}."
    told = {
        json.dumps([f.rule, f.column, f.consumer, f.to, f.message.replace(f" {own}", " ")])
        for f in open_findings(verdict)
    }
    return hashlib.sha256("".join(sorted(told)).encode()).hexdigest()[:12] if told else None


def share_of(verdict: Verdict) -> Share | None:
    if (change := change_id(verdict)) is None:
        return None
    # Not those who could take this shape, and are only paused by hand.
    present = verdict.eras[-1] if verdict.eras else None
    able = (*present.consumers, *present.translations) if present else ()
    refused = {name for contents in verdict.contents for name in contents.refused}
    paused = [name for name in paused_consumers(verdict) if name not in able or name in refused]
    owners = set(filter(None, (verdict.owner, *map(verdict.owners.get, paused))))
    found = open_findings(verdict)
    return Share(verdict.table, change, found, paused, owners, verdict.paused_since)


def changes(verdicts: Iterable[Verdict]) -> list[Change]:
    """The one with the most tables first."""
    return gathered(filter(None, map(share_of, verdicts)))


def gathered(shares: Iterable[Share]) -> list[Change]:
    """As `changes`."""
    members = defaultdict(list)
    for share in sorted(shares, key=lambda share: share.table):
        members[share.change].append(share)
    return sorted(map(_change, members.values()), key=lambda change: -len(change.tables))


def paused_consumers(verdict: Verdict) -> list[str]:
    return [n for n in (*verdict.consumers, ANYONE) if verdict.action_for(n) is Action.PAUSE]


def _change(shares: Sequence[Share]) -> Change:
    paused = {name for share in shares for name in share.paused}
    return Change(
        id=shares[0].change,
        tables=tuple(share.table for share in shares),
        findings=tuple(shares[0].findings),
        consumers=tuple(sorted(paused - {ANYONE})),
        unlisted=ANYONE in paused,
        owners=tuple(sorted({owner for share in shares for owner in share.owners})),
        since=min((share.since for share in shares if share.since), default=None),
    )
