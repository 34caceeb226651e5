"""Tells where a PostgreSQL script leaves a table's stream carrying less than it found it.

    CREATE TABLE t (...);                  a second dump makes t anew, with the default identity
    ALTER TABLE t REPLICA IDENTITY FULL;   and then says what it had all along

So streams are compared only where rows can be written: outside a transaction, or at a statement
that writes. A table that the script makes is compared at its end. Tables go by name, as topics
do, so one that is swapped in is compared with the one that it replaces.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.catalog.effects import DdlEvent, Effects
from gatekeeper.ddl.catalog.feeds import Feed, feed, feed_now
from gatekeeper.ddl.catalog.partitions import Partitions, Written
from gatekeeper.ddl.catalog.records import Publication, Table
from gatekeeper.model.events import Identity, IdentityChanged, RowsAdded, StreamEvent, Unpublished
from gatekeeper.model.positions import Position

UNLOGGED = "it was set UNLOGGED"


@dataclass(slots=True)
class _Stream:
    """As it was when it was last compared, with its columns under their present names."""

    identity: Identity
    unlogged: bool
    feeds: dict[str, Feed] = field(default_factory=dict)
    """By publication, of those that may have changed."""
    restated: bool = False
    """Whether a statement has set the identity."""
    lapsed: bool = False
    """Whether a block took it out of the stream and may have written to it before it was back."""
    line: int = 0
    """Of the last statement that bore on it."""
    ddl: str | None = None

    def rename(self, renames: Mapping[str, str]) -> None:
        def renamed(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(renames.get(name, name) for name in names)

        self.identity = self.identity.but(columns=renamed(self.identity.columns))
        self.feeds = {id_: f._replace(columns=renamed(f.columns)) for id_, f in self.feeds.items()}


class Streams:
    """For one script."""

    def __init__(self, catalog: Catalog, partitions: Partitions | None) -> None:
        self._catalog, self._partitions = catalog, partitions
        self._before: dict[str, _Stream] = {}
        self._due: dict[str, None] = {}
        self._made: set[str] = set()

    def note(
        self, effects: Effects, written: Written, line: int, ddl: str | None, *, wrote: bool
    ) -> None:
        """Call it after each statement but a rollback."""
        found = {table.id: old for old, new in written if (table := old or new)}
        touched: dict[str, dict[str, Feed]] = {id_: {} for id_ in effects.identities}
        touched |= {id_: {} for id_ in sorted(effects.lapsed)}
        for old, new in written:
            if old and (
                not new or new.id in effects.stated or stream_settings(old) != stream_settings(new)
            ):
                touched[old.id] = dict(self._listed(old))
        for (id_, publication), sent in effects.feeds.items():
            touched.setdefault(id_, {})[publication] = sent
        for id_, feeds in touched.items():
            table = found[id_] if id_ in found else self._catalog.get(Table, id_)
            # Nobody reads a table that is new with this script.
            if table and id_ not in self._made:
                self._before.setdefault(id_, _Stream(table.replica_identity, table.unlogged))
                self._before[id_].restated |= id_ in effects.identities
                self._before[id_].lapsed |= wrote and id_ in effects.lapsed
                self._due[id_] = None
            if stream := self._before.get(id_):
                stream.line, stream.ddl, stream.feeds = line, ddl, feeds | stream.feeds
        self._made.update(
            new.id
            for old, new in written
            if new and not new.unknown and (not old or new.id in effects.stated)
        )
        for table_id, renames in effects.renames.items():
            if table_id in self._before and table_id not in effects.origins:
                self._before[table_id].rename(renames)

    def is_news(self, event: DdlEvent) -> bool:
        """A dump attaches the partitions of a table that it has just made."""
        return not (isinstance(event, RowsAdded) and event.table in self._made)

    def compared(
        self, position: Position, *, last: bool = False
    ) -> Iterator[tuple[int, tuple[DdlEvent, ...]]]:
        """What has become of each stream, with the line of the statement that did it."""
        due = self._before if last else [id_ for id_ in self._due if id_ not in self._made]
        self._due = {}
        for id_ in list(due):
            if table := self._catalog.get(Table, id_):
                stream = self._before.pop(id_)
                changes = self._changes(stream, table, position)
                told = self._partitions.told(changes, ()) if self._partitions else changes
                if events := tuple(told):
                    yield stream.line, events

    def _listed(self, table: Table) -> Iterator[tuple[str, Feed]]:
        for id_ in table.listings:
            publication = self._catalog.get(Publication, id_)
            if publication and (sent := feed(publication, table)):
                yield id_, sent

    def _changes(self, was: _Stream, table: Table, position: Position) -> Iterator[StreamEvent]:
        id_, ddl, identity = table.table_id, was.ddl, table.replica_identity
        if _is_reidentified(was, identity):
            yield IdentityChanged(
                table=id_, before=was.identity, after=identity, position=position, ddl=ddl
            )
        if was.unlogged:
            yield from () if table.unlogged else [RowsAdded(table=id_, position=position, ddl=ddl)]
            return
        losses = [(UNLOGGED, ())] if table.unlogged else list(self._losses(was, table))
        if was.lapsed and all(columns for _, columns in losses):
            losses = [("it was out of the stream while rows may have been written", ())]
        if whole := [cause for cause, columns in losses if not columns]:
            yield Unpublished(table=id_, cause="; ".join(whole), position=position, ddl=ddl)
        elif losses:
            causes, names = zip(*losses, strict=True)
            columns = tuple(dict.fromkeys(name for each in names for name in each))
            cause = "; ".join(causes)
            yield Unpublished(table=id_, cause=cause, columns=columns, position=position, ddl=ddl)

    def _losses(self, was: _Stream, table: Table) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Any publication may be the connector's, so each is compared by itself."""
        for id_, before in was.feeds.items():
            publication = f"the publication {Publication.name_in(id_)}"
            if (after := feed_now(self._catalog, id_, table)) is None:
                yield f"it is no longer in {publication}", ()
                continue
            if silent := [f"{each}s" for each in before.operations if each not in after.operations]:
                yield f"{publication} no longer sends its {' or '.join(silent)}", ()
            if after.row_filter not in (None, before.row_filter):
                yield f"{publication} has a new row filter for it", ()
            if left := [c for c in before.columns if c not in after.columns and table.find(c)]:
                yield f"{publication} leaves it out", tuple(left)


def stream_settings(table: Table) -> object:
    identity = table.identity, table.identity_index, table.identifying, table.key_deferrable
    return identity, table.unlogged, table.listings


def _is_reidentified(was: _Stream, now: Identity) -> bool:
    if was.identity.kind == "unknown":
        return was.restated or now.kind == "nothing"
    # Under the default identity, a new key is a change of key and no more.
    return was.identity != now and not was.identity.kind == now.kind == "default"
