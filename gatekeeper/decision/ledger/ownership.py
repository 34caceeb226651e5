"""Gives what rows show to the table that they belong to, whichever id they came under."""

from collections.abc import Iterator
from typing import TypeVar, cast

from gatekeeper.decision.ledger.tables import Tables
from gatekeeper.decision.state import Standing
from gatekeeper.model.events import Command, ContentsSighting, RowsRemoved, Sighting
from gatekeeper.model.identity import TableName

_OfRows = TypeVar("_OfRows", bound=Sighting | ContentsSighting | RowsRemoved)


class Ownership:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def redirected(self, source: str, event: _OfRows) -> list[_OfRows]:
        if isinstance(event, Sighting) and not event.route.knows.rows:
            return [event]
        name = TableName(source, event.table, event.partial)
        owner, *others = self._tables.index().owners(name, event.position)
        if others or owner == event.table:
            return [event]
        marks = {"partition": not name.fits(owner)} if isinstance(event, Sighting) else {}
        owned = cast(_OfRows, event.but(table=owner, **marks))
        if isinstance(event, ContentsSighting) and not name.fits(owner):
            return [owned]  # A partition has no outlines of its own.
        # The id that the row gives is still judged for consumers that the config puts there.
        return [owned, event] if self._tables.rulebook.reads_apart(event.table, owner) else [owned]

    def superseded_holds(self, source: str, statement: Sighting) -> Iterator[Command]:
        """Accepts for the ids that rows gave before this statement told whose rows they were.

        Only a hold that began within the table's own history is ended, since the table answers for
        that. An older one is all that is known of its change, and stays for an operator.
        """
        table = statement.table
        aliases = self._tables.index().absorbed(source, table, statement.partitions or ())
        for alias in sorted(a for a in aliases if not self._tables.rulebook.reads_apart(a, table)):
            own = self._tables.foreseen(alias)
            by_rows = (
                own.eras and not own.forgotten and all(route.knows.rows for route in own.routes)
            )
            if by_rows and own.present.standing is Standing.HELD:
                began = self._tables.foreseen(table).eras[0].starts[0]
                if own.eras[own.hold_start].starts[0].arrived_after(began):
                    reason = f"its rows are judged as those of {table}"
                    yield Command(kind="accept", table=alias, actor="gatekeeper", reason=reason)
