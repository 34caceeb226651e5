"""Picks out the few records that may show a change. This is what runs for every row.

`KnownSchemas` passes over records by their schema's bytes alone, unread. `ChangeFilter` sifts those
that had to be read, and tells it which schemas to pass over next.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from operator import gt, itemgetter, not_

from gatekeeper.cdc.framing import ID_BYTES, PAYLOAD, WIDE_BYTES, WIDE_START, is_reference
from gatekeeper.cdc.reader import Reading
from gatekeeper.cdc.record import KeyForm, Row
from gatekeeper.model.columns import Column
from gatekeeper.model.events import Observation
from gatekeeper.model.excerpts import omits
from gatekeeper.model.record_keys import RecordKey, keys_differ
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
        self.key_forms: dict[bytes, KeyForm] = {}
        """By signature. A record with another form of key must be read all the same."""
        self.key_edits = 0

    def add(self, signature: bytes, key: KeyForm | None = None) -> None:
        if self.key_forms.get(signature) != key:
            self.key_edits += 1
            self.key_forms.pop(signature, None)
            self.key_forms |= {signature: key} if key else {}
        if is_reference(signature):
            self._ids.add(signature)
            self._id_bytes = len(signature) if signature[0] in ID_BYTES else self._id_bytes
            return
        self._shortest = min(self._shortest or len(signature), len(signature))
        self._remove(signature)
        self._schemas[signature[-_TAIL:]] += (signature + PAYLOAD,)

    def discard(self, signature: bytes) -> None:
        self.key_forms.pop(signature, None)
        self._remove(signature)

    def _remove(self, signature: bytes) -> None:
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
    fingerprint: str | None
    """None once a row that leaves columns out has shown a change."""
    columns: Mapping[str, Column]
    key: RecordKey
    schema_ids: set[str | None] = field(default_factory=set)
    signatures: set[bytes] = field(default_factory=set)

    def fits(self, row: Row) -> bool:
        """In all but its columns. The first key that is seen gets through too."""
        first_key = self.key is None and row.record_key is not None
        return self.route is row.route and not (first_key or keys_differ(self.key, row.record_key))


class ChangeFilter:
    """For one partition. It remembers only each table's latest shape, so a revert gets through."""

    def __init__(self, partial_rows: Callable[[TableId], bool] = lambda _: False) -> None:
        self.known = KnownSchemas()
        """The signatures of records that would not get through, and so need not be read."""
        self._partial_rows = partial_rows
        self._latest: dict[TableId, _Latest] = {}

    def sift(self, reading: Reading) -> Observation | None:
        row, signature = reading
        if not isinstance(row, Row):
            if signature:
                self.known.add(signature)
            return row
        if row.op == "t":
            return row.observation()
        latest, shape = self._latest.get(row.table), row.shape
        if not (shape and latest and latest.fingerprint == shape.fingerprint and latest.fits(row)):
            if shape is None or omits(row.excerpt, self._partial_rows(row.table)):
                return self._sift_excerpt(row, latest)
            latest = self._renew(row, shape.fingerprint, shape.by_name)
        if signature:
            latest.signatures.add(signature)
            self.known.add(signature, row.key_form)
        # Verdicts list the ids of each shape, for consumers that go by the id alone.
        if row.schema_id in latest.schema_ids:
            return None
        latest.schema_ids.add(row.schema_id)
        return row.observation()

    def _sift_excerpt(self, row: Row, latest: _Latest | None) -> Observation | None:
        """Only a column that is new or changed gets it through.

        Its schema never becomes known: after a drop, an insert may have the very same.
        """
        shown = row.shape.by_name if row.shape else {}
        had = latest.columns if latest and latest.route is row.route else {}
        if latest and latest.fits(row) and shown.items() <= had.items():
            return None
        self._renew(row, None, {**had, **shown})
        return row.observation()

    def _renew(self, row: Row, fingerprint: str | None, columns: Mapping[str, Column]) -> _Latest:
        key = row.record_key
        if former := self._latest.get(row.table):
            key = former.key if key is None else key
            for outdated in former.signatures:
                self.known.discard(outdated)
        latest = self._latest[row.table] = _Latest(row.route, fingerprint, columns, key)
        return latest
