"""One text's fold, kept track of so that a corrected text can go on from where it failed.

ALTER TABLE a ADD x int;   applied, so the correction passes over it
ALTER TABLE b ADD;         spoils b, which the correction first gets back as it was
ALTER TABLE b ADD y int;   touches what is spoiled, so it is run again
"""

from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import replace

from gatekeeper.ddl.catalog.catalog import Catalog, Journal, kind_of
from gatekeeper.ddl.catalog.effects import DdlEvent
from gatekeeper.ddl.catalog.records import Migrations, Routine, Session, Table
from gatekeeper.ddl.fold import Ran, Step, fold
from gatekeeper.model.base import Value
from gatekeeper.model.errors import InputError
from gatekeeper.model.events import Dropped, RowsRemoved, Script, Sighting, Unfollowed
from gatekeeper.model.positions import Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import TableId


class Failure(Value):
    applied: tuple[str, ...] = ()
    """The identities of the statements that stand."""
    again: tuple[str, ...] = ()
    """Those of the statements that failed, or touched what a failed one had."""
    before: Journal = {}
    """The catalog's records that those wrote, as they found them."""
    left: Journal = {}
    """The same records, as the script left them."""
    session: str | None = None
    """The connection's state when the script began."""


class Attempt:
    def __init__(
        self,
        script: Script,
        catalog: Catalog,
        claims: MutableMapping[str, str],
        earlier: Failure | None,
    ) -> None:
        """`claims` says for each spoiled record which script's correction may restore it."""
        self._script, self._catalog, self._claims = script, catalog, claims
        self._session_key = catalog.source + Session.suffix
        self._earlier = earlier or Failure(session=catalog.text(self._session_key))
        self._skips = Counter(self._earlier.applied)
        self._applied: list[Ran] = []
        self._again: list[str] = []
        self._spoiled: Journal = {}
        self._replayed: Journal = {}
        """Routines and histories as the script found them. A correction writes them all again."""
        self._written: set[str] = set()
        self._failed = False
        self._last: Ran | None = None

    def steps(
        self, position: Position, judged_apart: Callable[[TableId], bool] | None = None
    ) -> Iterator[Step]:
        """As `fold`. Read it to its end."""
        script, restored = self._script, self._restore()
        left = {key: _table(key, self._earlier.left[key]) for key in restored}
        tables = {key: left[key] or _table(key, restored[key]) for key in restored}
        # The verdicts of these tables are past the failure, and must not be walked back.
        ahead = {t.id for key, t in tables.items() if t and not (left[key] and t.unknown)}
        told: dict[str, DdlEvent] = {}
        withheld: dict[str, Dropped] = {}
        error = None
        try:
            for step in fold(
                script.ddl,
                script.dialect,
                self._catalog,
                position,
                database=script.database,
                log=self,
                judged_apart=judged_apart,
            ):
                events = []
                for event in step.events:
                    if isinstance(event, Sighting | Dropped | Unfollowed):
                        if event.table in ahead and self._is_detour(event):
                            told.pop(event.table, None)
                            withheld |= {event.table: event} if isinstance(event, Dropped) else {}
                            continue
                        told[event.table] = event
                    events.append(event)
                if events or not step.events:  # A rollback may have none of its own.
                    yield replace(step, events=tuple(events))
        except InputError as raised:
            error, self._failed = raised, True
        for key in restored.keys() - self._written if self._failed else ():
            # The part of the script that changes it may be the part that failed.
            self._catalog.restore({key: self._earlier.left[key]})
            self._spoiled[key] = restored[key]
        untold = [
            table.table_id
            for key, table in tables.items()
            if table and table.id not in told and (key in self._written or not self._failed)
        ]
        if closing := tuple(self._as_they_are(untold, withheld, position)):
            yield Step(self._last.line if self._last else 1, closing)
        if error:
            raise error

    def claim(self) -> Failure | None:
        """What a correction will need, if the script failed."""
        if not self._failed:
            return None
        before = self._spoiled | self._replayed
        self._claims.update(dict.fromkeys(before, self._script.id))
        return Failure(
            applied=(*self._earlier.applied, *(ran.identity for ran in self._applied)),
            again=tuple(self._again),
            before=before,
            left={key: self._catalog.text(key) for key in before},
            session=self._earlier.session,
        )

    def was_applied(self, identity: str) -> bool:
        self._skips[identity] -= 1
        return self._skips[identity] >= 0

    def note(self, ran: Ran) -> None:
        self._last = ran
        self._written.update(ran.before)
        for key in ran.before:
            # A change to an unknown table is lost, so its old shape would now be a guess.
            self._claims.pop(key, None)
        replayed = {
            k: text for k, text in ran.before.items() if kind_of(k) in (Routine, Migrations)
        }
        self._replayed = replayed | self._replayed
        ran = ran._replace(before={k: text for k, text in ran.before.items() if k not in replayed})
        if ran.undone:
            undone = set(map(id, ran.undone))
            self._applied = [kept for kept in self._applied if id(kept.within) not in undone]
            return
        failed = any(isinstance(event, Unfollowed) for event in ran.events)
        emptied = {event.table for event in ran.events if isinstance(event, RowsRemoved)}
        if failed or not self._spoiled.keys().isdisjoint({*ran.before, *emptied}):
            self._failed = True
            self._again.append(ran.identity)
            self._spoiled = ran.before | self._spoiled
        elif ran.before or ran.events:
            self._applied.append(ran)

    def _restore(self) -> Journal:
        """Of what the failure spoiled, the records that nothing else has touched since."""
        earlier, restored = self._earlier, {}
        for key, text in earlier.before.items():
            if self._claims.get(key) == self._script.id:
                del self._claims[key]
                if self._catalog.text(key) == earlier.left[key]:
                    restored[key] = text
        self._catalog.restore(restored | {self._session_key: earlier.session})
        return restored

    def _is_detour(self, event: Sighting | Dropped | Unfollowed) -> bool:
        """Whether the table's shape at the script's end says all that this does."""
        if self._last and self._last.identity in self._earlier.again:
            return not isinstance(event, Unfollowed)
        return isinstance(event, Sighting) and not (event.renames or event.rewritten)

    def _as_they_are(
        self, tables: list[TableId], withheld: dict[str, Dropped], position: Position
    ) -> Iterator[Sighting | Dropped]:
        """A restored table that no statement reshaped would otherwise stay unknown."""
        end = position.but(order=(*position.order, self._last.number + 1 if self._last else 0))
        for id_ in tables:
            table = self._catalog.get(Table, id_)
            if table and (shape := table.shape):
                yield Sighting(
                    table=id_,
                    route=Route.SQL,
                    shape=shape,
                    dialect=table.dialect,
                    position=end,
                    partitions=self._catalog.partitions(id_) or None,
                )
            elif not table and id_ in withheld:
                yield withheld[id_].but(position=end)


def _table(key: str, text: str | None) -> Table | None:
    return Table.model_validate_json(text) if text and kind_of(key) is Table else None
