"""Warns of rows that may be a partition's, and so escape the contract on their parent."""

import logging

from gatekeeper.cdc.record import Row
from gatekeeper.gate.gate import Gate
from gatekeeper.model.identity import TableName
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import TableId

_log = logging.getLogger("gatekeeper.gate")


class StrayWatch:
    """Debezium names a PostgreSQL partition in its rows, and says nothing of the parent."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._seen: set[TableId] = set()
        # A relay is listed for every table that it copies, and has no contract to lose.
        self._silent = gate.consumer in (None, *(gate.config.relays.keys() - gate.config.consumers))
        self._own: TableId | None = None
        self._sources: set[str] = set()
        """Those in whose verdicts the consumer's table was looked for."""

    def note(self, row: Row, table: TableId) -> None:
        """For an admitted row, and the table that it was taken to be of."""
        if self._silent or table in self._seen:
            return
        self._seen.add(table)
        # A row with no position may be any database's, but a MySQL table's id has no schema.
        may_be_postgres = row.position.log == "lsn" or row.position.in_kafka
        own = self._own_table(row.source) if may_be_postgres else None
        verdict = self._gate.verdict(table)
        in_family = verdict is not None and self._gate.consumer in verdict.consumers
        if own and not in_family and self._may_be_partition(row, table, own):
            self._silent = True
            _log.warning(
                "%s is a consumer of %s, and reads rows of %s, which are not judged for it. If "
                "that is a partition of it, set publish.via.partition.root=true on the connector, "
                "or install this release's trigger: gatekeeper trigger | psql",
                *(self._gate.consumer, own, table),
            )

    def _own_table(self, source: str) -> TableId | None:
        gate, name = self._gate, self._gate.consumer or ""
        if (declared := gate.config.consumers.get(name)) and declared.only_table:
            return declared.only_table
        if (export := gate.config.exports.get(name)) and not export.by_pattern:
            return export.table
        if not self._own and source not in self._sources:  # `Gate.connect` has no contracts.
            self._sources.add(source)
            verdicts = (gate.verdict(t) for t in gate.store.tables() if t.startswith(f"{source}."))
            self._own = next((v.table for v in verdicts if v and name in v.consumers), None)
        return self._own

    def _may_be_partition(self, row: Row, table: TableId, own: TableId) -> bool:
        path = own.removeprefix(f"{row.source}.").split(".")
        database = table.removeprefix(f"{row.source}.").split(".")[:-2]
        related = own.startswith(f"{row.source}.") and database in ([], path[:-2])
        related &= len(path) > 2 or row.position.log == "lsn"
        if not related or TableName(row.source, table, row.partial).fits(own):
            return False
        # The trigger announces no partition as a table.
        if (verdict := self._gate.verdict(table)) and Route.TRIGGER in verdict.routes:
            return False
        if (parent := self._gate.verdict(own)) is None:
            return True
        if parent.partitions:
            return False
        # Rows under the parent's own name prove nothing: a snapshot reads it as well as its
        # partitions. Columns may have come or gone since.
        seen = set(row.shape.by_name if row.shape else ())
        shapes = ({c.name for c in shape} for shape in (parent.columns, parent.baseline) if shape)
        return any(names >= seen or names <= seen for names in shapes)
