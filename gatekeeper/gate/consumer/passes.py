"""Remembers which rows pass wherever they stand, for as long as the grounds for that stand."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.cdc.prefilter import KnownSchemas, Precheck
from gatekeeper.cdc.record import KeyForm
from gatekeeper.gate.gate import Gate
from gatekeeper.kafka.polling import Partition
from gatekeeper.model.admission import Claim
from gatekeeper.model.identity import TableName
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import Verdict

_SHAPES_KEPT = 10_000
"""Of one table, whose updates may have any subset of its columns."""


class _Grounds(NamedTuple):
    """All that `admit` asks the store about a table's new rows."""

    owners: list[TableId]
    verdicts: list[Verdict | None]
    unjudged: bool


@dataclass(slots=True)
class _Table:
    grounds: _Grounds
    shapes: set[tuple[object, ...]] = field(default_factory=set)
    signatures: set[tuple[Partition, bytes]] = field(default_factory=set)


class Passes:
    """Each partition earns its own, since the worker may need to see a shape arrive in each."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._tables: dict[TableName, _Table] = {}
        self.unread: defaultdict[Partition, KnownSchemas] = defaultdict(KnownSchemas)
        """The signatures of the records that need not even be read."""

    def cover(self, partition: Partition, claim: Claim) -> bool:
        """Ask before `admit`, so that the grounds kept are never newer than its answer."""
        if (table := self._tables.get(claim.table)) is None:
            table = self._tables[claim.table] = _Table(self._grounds(claim.table))
        return _likeness(partition, claim) in table.shapes

    def verdict(self, claim: Claim) -> Verdict | None:
        """Of the table whose row it is, as `cover` went by it."""
        grounds = self._tables[claim.table].grounds
        return grounds.verdicts[-1]

    def grant(
        self,
        partition: Partition,
        claim: Claim,
        owner: TableId,
        signature: bytes | None,
        key: KeyForm | None,
        check: Precheck | None = None,
    ) -> None:
        """To rows like one that was admitted wherever it stands, as a row of `owner`."""
        table = self._tables[claim.table]
        # A row from before its table left a parent does not speak for the rows after that.
        if table.grounds.unjudged or table.grounds.owners != [owner]:
            return
        if signature:
            table.signatures.add((partition, signature))
            verdict = table.grounds.verdicts[-1]
            stated = verdict is not None and verdict.has_statements  # They tell of a new key.
            self.unread[partition].add(signature, None if stated else key, check)
        else:
            if len(table.shapes) >= _SHAPES_KEPT:
                table.shapes.clear()
            table.shapes.add(_likeness(partition, claim))

    def review(self) -> None:
        """For a new generation of verdicts. Tables that it did not touch keep their passes."""
        for name, table in list(self._tables.items()):
            if table.grounds != self._grounds(name):
                for partition, signature in table.signatures:
                    self.unread[partition].discard(signature)
                del self._tables[name]

    def revoke(self, partition: Partition) -> None:
        self.unread.pop(partition, None)
        for table in self._tables.values():
            table.shapes.clear()

    def _grounds(self, name: TableName) -> _Grounds:
        store = self._gate.store
        statements = store.unjudged(name.source)  # First, as in `admit`.
        owners = store.owners(name, None)
        names = name, *(TableName(name.source, owner) for owner in owners)
        unjudged = any(s.concerns(each) for s in statements for each in names)
        return _Grounds(
            owners, list(map(store.verdict, dict.fromkeys((name.id, *owners)))), unjudged
        )


def _likeness(partition: Partition, claim: Claim) -> tuple[object, ...]:
    return partition, claim.fingerprint, claim.record_key, claim.excerpt
