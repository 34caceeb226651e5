"""Folds a source's scripts onto its catalog, each once however often it is delivered."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from operator import ne

from gatekeeper.cdc.statements import digest_of, script_id
from gatekeeper.ddl.blanking.needs import Inputs
from gatekeeper.ddl.blanking.script import inputs
from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.records import Routine
from gatekeeper.ddl.fold import Step
from gatekeeper.decision.ledger import generated
from gatekeeper.decision.ledger.applied import Applied, Folded
from gatekeeper.decision.ledger.attempts import Attempt
from gatekeeper.decision.ledger.netting import netted
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import DatabaseDropped, Inquiry, Script, Unfollowed
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.tables import TableId
from gatekeeper.model.types import Decimal, Int, Temporal


class Scripts:
    def __init__(self, records: StateRecords, source: str, catalog: Catalog) -> None:
        self._applied = Applied(records, source)
        self._claims = records.section("spoiled", source)
        self._catalog = catalog

    def is_applied(self, script: Script) -> bool:
        """False for the correction of a failed one. Raises `InputError` if the id is taken."""
        if (earlier := self._applied.get(script.id)) is None:
            return self._applied.is_read_again(script)
        digest = digest_of(script)
        if digest.startswith(earlier.text or "") or self._applied.get(digest):
            return True
        if earlier.failure:
            return False
        raise InputError(
            f"the id {script.id!r} is that of another script, which was applied; "
            "this one was not: send it with an id of its own"
        )

    def inputs(self, inquiry: Inquiry) -> Inputs:
        """Of those of its routines that the catalog has."""
        routines = self._catalog.mentioning(Routine, "")
        if not any(r.id.rpartition(".")[2].upper() in inquiry.routines for r in routines):
            return {}
        return inputs(routines, inquiry.dialect)

    def fold(
        self, script: Script, judged_apart: Callable[[TableId], bool] | None = None
    ) -> Iterator[tuple[Position, Step]]:
        """Each statement that affected a table, with the position of the whole script."""
        earlier, position = self._applied.get(script.id), script.position
        # One more record for each text, since their count is the position, which must rise.
        number = self._applied.add(digest_of(script) if earlier else script.id)
        submitted = position.log == SUBMITTED
        if submitted:
            position = position.but(order=(number,))
        for table, found in script.found.items():
            if (folded_so_far := self._catalog.shape(table)) is None:
                self._catalog.define(table, found, script.dialect)
            elif _belies(found, folded_so_far):
                # A filter hid a swap, as of gh-ost's table. The tool's definition then stands in.
                self._catalog.forget(table)
        attempt = Attempt(script, self._catalog, self._claims, earlier.failure if earlier else None)
        fallback = {sighting.table: sighting for sighting in script.fallback}
        error = None
        try:
            for step in _by_transaction(attempt.steps(position, judged_apart)):
                events = tuple(
                    fallback[event.table].but(position=event.position, rewritten=event.rewritten)
                    if isinstance(event, Unfollowed) and event.table in fallback
                    else event
                    for event in step.events
                )
                if script.omits_generated:
                    events = tuple(generated.unlogged(event, self._catalog) for event in events)
                for told in fallback.values():
                    # The table's next statement then has something to be folded on.
                    if told.dialect and self._catalog.shape(told.table) is None:
                        self._catalog.define(told.table, told.shape, told.dialect)
                yield position, replace(step, events=events)
        except InputError as raised:
            error = raised
        # A server's log is never corrected, and its ids are made from its statements.
        if submitted:
            first = earlier.text if earlier else digest_of(script)
            unnamed = script.position if script.unnamed else None
            folded = Folded(text=first, failure=attempt.claim(), unnamed=unnamed)
            self._applied.describe(script.id, folded)
        if error:
            raise error

    def numbered(self, lost: Unfollowed) -> Unfollowed | None:
        """The hold for a submitted script that was lost, in that script's place. None if it was.

        Its sender knows only its offset. As a position, that could put it before the table's last
        statement, and it would be dropped as history.
        """
        id_ = script_id(lost.table, lost.position.text, lost.position.at_ms)
        if self._applied.get(id_):
            return None
        return lost.but(position=lost.position.but(order=(self._applied.add(id_),)))


def _by_transaction(steps: Iterator[Step]) -> Iterator[Step]:
    """Nets each transaction. What is rolled back is left out, since nobody ever saw it."""
    kept: list[Step] = []
    try:
        for step in steps:
            if kept and _transaction(kept[0]) != _transaction(step):
                yield from _netted(kept)
                kept = []
            if step.within and (since := step.within.undoes) is not None:
                kept = [
                    replace(each, events=()) if each.within and each.within.number > since else each
                    for each in kept
                ]
            kept.append(step)
            # The tables of a dropped schema must be gone before the fold makes any of them again.
            if not step.within or any(isinstance(e, DatabaseDropped) for e in step.events):
                yield from _netted(kept)
                kept = []
    except InputError:
        yield from _netted(kept)
        raise
    yield from _netted(kept)


def _transaction(step: Step) -> int | None:
    return step.within.began if step.within else None


def _netted(steps: list[Step]) -> Iterator[Step]:
    left = iter(netted([event for step in steps for event in step.events]))
    for step in steps:
        yield replace(step, events=tuple(filter(None, islice(left, len(step.events)))))


def _belies(found: ColumnSet, known: ColumnSet) -> bool:
    """By names, keys, numbers and times alone. To a tool, MariaDB's `JSON` may not be a text."""

    def outline(shape: ColumnSet) -> dict[str, object]:
        return {
            c.name.casefold(): c.type
            if isinstance(c.type, Int | Temporal)
            else isinstance(c.type, Decimal)
            for c in shape.columns
        }

    keys = ({name.casefold() for name in shape.key or ()} for shape in (found, known))
    return outline(found) != outline(known) or (found.key is not None and ne(*keys))
