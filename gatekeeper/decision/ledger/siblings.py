"""Finds the shapes that a topic carries, for a shard whose rows come to it."""

from collections.abc import Iterator

from gatekeeper.decision.kinship import MAX_COMPARED, kinship, some_of, stem
from gatekeeper.decision.ledger.records import MARK, StateRecords
from gatekeeper.decision.ledger.tables import Tables
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.events import Sighting
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId


class Siblings:
    def __init__(self, records: StateRecords, tables: Tables) -> None:
        self._records, self._tables = records, tables

    def introduced(self, source: str, seen: Sighting) -> Sighting:
        """With the shapes beside it if it may bring something new to a routed topic, else none.

        It may come with some already: those of the shards that other deciders have.
        """
        state = self._tables.foreseen(seen.table)
        partial_rows = self._tables.rulebook.has_partial_rows(seen.table)
        for key in (keys := kinship(seen, partial_rows=partial_rows)):
            self._records.section("kin", key)[seen.table] = MARK
        if not ((keys or state.kin) and _brings_news(state, seen)):
            return seen.but(beside=()) if seen.beside else seen
        topic = TableId(seen.position.topic if keys else state.topics[-1])
        named = self._tables.index().owners(TableName(source, topic, partial=True), None)
        residents = (table for table in named if stem(table) == stem(seen.table))
        most = MAX_COMPARED // 2 + 1  # One of them may be the table itself.
        members = (self._records.section("kin", k).ends(most) for k in (*keys, *state.kin))
        kin = (TableId(table) for each in (residents, *members) for table in each)
        states = map(self._tables.foreseen, some_of(t for t in kin if t != seen.table))
        shapes = [*(shape for s in states for shape in _carried(s, seen.position)), *seen.beside]
        return seen.but(beside=tuple({shape.fingerprint: shape for shape in shapes}.values()))


def _brings_news(state: TableState, seen: Sighting) -> bool:
    """A first row in the topic, a new column, or types that its rows did not show."""
    if seen.route.knows.rows and seen.position.topic not in state.topics:
        # The first release kept no topics, so its tables may have been in this one all along.
        return bool(state.topics) or not state.has_rows
    if not state.eras or any(seen.shape.fingerprint in era.fingerprints for era in state.eras):
        return False
    present = state.shapes.get(state.present.shape or "")
    sharper = seen.route.knows.rank > state.present.knows.rank
    return sharper or present is None or not seen.shape.by_name.keys() <= present.by_name.keys()


def _carried(state: TableState, at: Position) -> Iterator[ColumnSet]:
    """The table's baselines, latest first, back to the last break that came before `at`."""
    if state.forgotten or not (state.eras and state.present.shape):
        return
    for era in reversed(state.eras):
        if era.stood and era.shape:
            yield state.shapes[era.shape]
            if era.standing is not Standing.PASSED and not any(map(at.precedes, era.starts)):
                return
