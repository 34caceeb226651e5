"""Collapses a run of events to one row a key, with the values that they left unchanged."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.topic.rows import OP, UNCHANGED, names_in, names_text

_Key: TypeAlias = tuple[object, ...]
_BATCH_ROWS = 10_000


class _Version(NamedTuple):
    """A row as some event left it. Events go by their index."""

    event: int
    borrowed: Mapping[str, int] = {}
    """The columns whose values an earlier event has."""
    lacking: Sequence[str] = ()
    """Those whose values no event has."""
    stored: int | None = None
    """An event with the key under which the destination has them."""


class Collapse:
    def __init__(
        self,
        events: pa.RecordBatch,
        key: Sequence[str],
        moves: Mapping[int, int],
        read: Callable[[pa.Table], Batches],
        void: Collection[int],
    ) -> None:
        """`moves` leads from the insert of each change of key to its delete.

        `read` gives the destination's rows with these keys, in the events' schema. The events in
        `void` are passed over.
        """
        self._events, self._key, self._read = events, list(key), read
        self._keys = self._keys_of(events)
        self._rows: dict[_Key, _Version | None] = {}
        self._deleted: dict[_Key, int] = {}
        self.lacking: set[str] = set()
        """The columns that are null in some row of `rows` for want of its earlier value."""
        self._apply({to: at for to, at in moves.items() if at not in void}, void)

    @property
    def deletes(self) -> pa.Table:
        return self._key_table(at for key, at in self._deleted.items() if self._rows[key] is None)

    def rows(self) -> Iterator[pa.RecordBatch]:
        """Unchanged values are large, so those of the destination are streamed."""
        whole, waiting = [], defaultdict(list)
        for version in filter(None, self._rows.values()):
            if version.lacking and version.stored is not None:
                waiting[self._keys[version.stored]].append(version)
            else:
                whole.append(version)
        wanted = self._key_table(versions[0].stored for versions in waiting.values())
        for batch in self._read(wanted) if waiting else ():
            keys = enumerate(self._keys_of(batch))
            if found := [(version, at) for at, key in keys for version in waiting.pop(key, ())]:
                yield self._built([v for v, _ in found], batch.take([at for _, at in found]))
        whole += (version for versions in waiting.values() for version in versions)
        for start in range(0, len(whole), _BATCH_ROWS):
            yield self._built(whole[start : start + _BATCH_ROWS], None)

    def _apply(self, moves: Mapping[int, int], void: Collection[int]) -> None:
        unchanged = self._events[UNCHANGED].to_pylist()
        # A row is under its new key already if the change of key is being sent again.
        arrivals = self._key_table(at for at in moves if unchanged[at])
        arrived = {k for b in (self._read(arrivals) if arrivals else ()) for k in self._keys_of(b)}
        departed: dict[int, _Version | None] = {}
        for at, (key, op) in enumerate(zip(self._keys, self._events[OP].to_pylist(), strict=True)):
            if at in void:
                continue
            earlier = self._rows.get(key, _Version(-1, stored=at))
            if op == "d":
                departed[at], self._rows[key], self._deleted[key] = earlier, None, at
                continue
            if at in moves and not (earlier and (key in self._rows or key in arrived)):
                earlier = departed[moves[at]]
            self._rows[key] = _following(earlier, at, names_in(unchanged[at]))

    def _built(self, versions: Sequence[_Version], stored: pa.RecordBatch | None) -> pa.RecordBatch:
        """`stored` has the destination's row for each version."""
        batch, count = self._events.take([version.event for version in versions]), len(versions)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in {
            name for version in versions for name in (*version.borrowed, *version.lacking)
        }:
            columns[name] = self._events[name].take(
                [v.borrowed.get(name, v.event) for v in versions]
            )
            if stored is not None:
                picks = [at + count * (name in v.lacking) for at, v in enumerate(versions)]
                columns[name] = pa.concat_arrays([columns[name], stored[name]]).take(picks)
        lacking = [version.lacking for version in versions]
        if stored is not None:
            before = map(names_in, stored[UNCHANGED].to_pylist())
            lacking = [
                [n for n in now if n in was] for now, was in zip(lacking, before, strict=True)
            ]
        self.lacking.update(*lacking)
        columns[UNCHANGED] = pa.array(map(names_text, lacking), pa.string())
        return pa.RecordBatch.from_arrays(list(columns.values()), schema=batch.schema)

    def _keys_of(self, batch: pa.RecordBatch) -> list[_Key]:
        return list(zip(*(batch[name].to_pylist() for name in self._key), strict=True))

    def _key_table(self, events: Iterable[int | None]) -> pa.Table:
        return pa.table(self._events.select(self._key).take(pa.array(events, pa.int64())))


def _following(earlier: _Version | None, event: int, unchanged: Sequence[str]) -> _Version:
    if not unchanged:
        return _Version(event)
    if earlier is None or earlier.event < 0:
        return _Version(event, {}, unchanged, earlier.stored if earlier else None)
    lacking = [name for name in unchanged if name in earlier.lacking]
    borrowed = {n: earlier.borrowed.get(n, earlier.event) for n in unchanged if n not in lacking}
    return _Version(event, borrowed, lacking, earlier.stored)
