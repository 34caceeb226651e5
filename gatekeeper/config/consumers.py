"""The `consumers` section, and the contract that each entry declares."""

from gatekeeper.model.base import Section
from gatekeeper.model.columns import Column, ColumnSet, TypeText
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import Match, OnDrift


class ConsumerSettings(Section):
    table: TableId
    columns: dict[str, TypeText] | None = None
    match: Match = Match.READABLE
    cursor: str | None = None
    on_drift: OnDrift | None = None

    def contract(self) -> ColumnSet | None:
        """The columns that it reads, if it declares any."""
        if self.columns is None:
            return None
        return ColumnSet(columns=tuple(Column(name=n, type=t) for n, t in self.columns.items()))
