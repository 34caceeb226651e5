"""Picks out the few records that may show a change. This is what runs for every row.

`KnownSchemas` passes over records by their schema's bytes alone, unread. `ChangeFilter` sifts those
that had to be read, and tells it which schemas to pass over next.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from operator import gt, itemgetter, not_

from gatekeeper.cdc.framing import ID_BYTES, PAYLOAD, WIDE_BYTES, WIDE_START, is_reference
from gatekeeper.cdc.reader import Reading
from gatekeeper.cdc.record import Row
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.events import Observation
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import TableId

_TAIL = 64
"""JSON schemas are looked up by this many last bytes, where the name is, to hash less."""

# A truncate has the schema of its table's rows, and neither `before` nor `after`.
_AVRO_TRUNCATE = b"\0\0"
_JSON_TRUNCATE = (
    PAYLOAD + b'{"before":null,"after":null',
    PAYLOAD + b' {"before": null, "after": null',
)


class KnownSchemas:
    """A set of `Frame.signature`s."""

    def __init__(self) -> None:
        self._ids: set[bytes] = set()
        self._id_bytes = ID_BYTES[0]
        """The length of the latest id, which is nearly always that of them all."""
        self._schemas: dict[bytes, tuple[bytes, ...]] = {}
        self._shortest = 0
        """No JSON schema here is shorter, so the search for one's end can start there."""

    def add(self, signature: bytes) -> None:
        if is_reference(signature):
            self._ids.add(signature)
            self._id_bytes = len(signature) if signature[0] in ID_BYTES else self._id_bytes
            return
        self._shortest = min(self._shortest or len(signature), len(signature))
        self.discard(signature)
        self._schemas[signature[-_TAIL:]] += (signature + PAYLOAD,)

    def discard(self, signature: bytes) -> None:
        if is_reference(signature):
            self._ids.discard(signature)
            return
        alike = self._schemas.get(signature[-_TAIL:], ())
        self._schemas[signature[-_TAIL:]] = tuple(s for s in alike if s != signature + PAYLOAD)

    def forget_ids(self) -> None:
        """A schema that is in the record stays, since it can mean nothing else."""
        self._ids.clear()

    def strangers(
        self, values: Sequence[bytes | None], header_id: Callable[[int], bytes | None]
    ) -> Iterator[int]:
        """The indexes of the values that must be read. It sees changes to the set as it goes.

        `header_id` gives a record's `header_signature`. It is asked last, as it costs the most.
        """
        ids, start = self._ids, 0
        while True:
            shortest = self._shortest
            for index in self._suspects(values[start:] if start else values, start):
                value = values[index] or b""
                end = WIDE_BYTES if value.startswith(WIDE_START) else ID_BYTES.get(value[0])
                if end and value[:end] in ids and not value.startswith(_AVRO_TRUNCATE, end):
                    continue
                if not ids or header_id(index) not in ids or value.startswith(_AVRO_TRUNCATE):
                    yield index
                    if self._shortest != shortest:
                        # The rest were searched from too far in to find the schema just added.
                        start = index + 1
                        break
            else:
                return

    def _suspects(self, values: Sequence[bytes | None], start: int) -> Iterable[int]:
        """Settles the commonest cases with the looping left to C, which is much faster."""
        rows = list(filter(None, values))
        if self._ids and self._are_all_avro(rows):
            return ()
        indexes = compress(count(start), values)
        if not self._shortest:
            return indexes
        if all(self._known_as_json(rows)):
            return ()
        return compress(indexes, map(not_, self._known_as_json(rows)))

    def _are_all_avro(self, rows: list[bytes]) -> bool:
        id_of, second_datum_byte = itemgetter(slice(self._id_bytes)), itemgetter(self._id_bytes + 1)
        with suppress(IndexError):
            return self._ids.issuperset(map(id_of, rows)) and all(map(second_datum_byte, rows))
        return False

    def _known_as_json(self, rows: list[bytes]) -> Iterator[bool]:
        """Each schema is looked up only when its row is reached, so a discard takes effect."""
        cuts = list(map(bytes.find, rows, repeat(PAYLOAD), repeat(self._shortest)))
        tails = [row[cut - _TAIL : cut] for row, cut in zip(rows, cuts, strict=True)]
        known = map(bytes.startswith, rows, map(self._schemas.get, tails, repeat(())))
        truncates = list(map(bytes.startswith, rows, repeat(_JSON_TRUNCATE), cuts))
        return map(gt, known, truncates) if any(truncates) else known  # known and no truncate


@dataclass(slots=True)
class _Latest:
    route: Route
    shape: ColumnSet
    schema_ids: set[str | None] = field(default_factory=set)
    signatures: set[bytes] = field(default_factory=set)


class ChangeFilter:
    """For one partition. It remembers only each table's latest shape, so a revert gets through."""

    def __init__(self) -> None:
        self.known = KnownSchemas()
        """The signatures of records that would not get through, and so need not be read."""
        self._latest: dict[TableId, _Latest] = {}

    def sift(self, reading: Reading) -> Observation | None:
        row, signature = reading
        if not isinstance(row, Row):
            if signature:
                self.known.add(signature)
            return row
        if row.shape is None:
            return row.observation()
        latest = self._latest.get(row.table)
        seen = row.route, row.shape.fingerprint
        if latest is None or (latest.route, latest.shape.fingerprint) != seen:
            for outdated in latest.signatures if latest else ():
                self.known.discard(outdated)
            latest = self._latest[row.table] = _Latest(row.route, row.shape)
        if signature:
            latest.signatures.add(signature)
            self.known.add(signature)
        # Verdicts list the ids of each shape, for consumers that go by the id alone.
        if row.schema_id in latest.schema_ids:
            return None
        latest.schema_ids.add(row.schema_id)
        return row.observation()
