"""Picks out the few records that may show a change. This is what runs for every row.

`KnownSchemas` passes over records by their schema's bytes alone, unread. `ChangeFilter` sifts those
that had to be read, and tells it which schemas to pass over next. Where a table's documents are
judged, its schema comes with a `Precheck`, and a record is passed over only if that passes it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, count, repeat
from operator import gt, not_
from typing import TypeAlias

from gatekeeper.cdc.framing import (
    ID_BYTES,
    PAYLOAD,
    WIDE_BYTES,
    WIDE_START,
    Headers,
    header_signature,
    is_reference,
)
from gatekeeper.cdc.prefixes import Prefixes, any_zero_pair
from gatekeeper.cdc.reader import Reading
from gatekeeper.cdc.record import KeyForm, Row
from gatekeeper.model.columns import Column
from gatekeeper.model.events import Observation
from gatekeeper.model.excerpts import omits
from gatekeeper.model.record_keys import RecordKey, keys_differ
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import TableId

Precheck: TypeAlias = Callable[[bytes, Headers], bool]
"""Whether the record with this `Frame.body` need not be read. If so, it counts as dealt with."""

_TAIL = 64
"""JSON schemas are looked up by this many last bytes, where the name is, to hash less."""

# A truncate has the schema of its table's rows, and neither `before` nor `after`.
_AVRO_TRUNCATE = b"\0\0"
_JSON_TRUNCATE = (
    PAYLOAD + b'{"before":null,"after":null',
    PAYLOAD + b' {"before": null, "after": null',
)
_JSON_ROW = PAYLOAD + b'{"before":null,"after":{', PAYLOAD + b'{"before":{'


class KeyForms:
    """Those of a partition's tables."""

    def __init__(self, forms: Iterable[KeyForm]) -> None:
        self.distinct = set(forms)
        self.starts = tuple(form.start for form in self.distinct)
        self.prefixes = Prefixes(self.starts)
        self.by_table = any(
            form.header or (form.pattern and len(self.distinct) > 1) for form in self.distinct
        )
        """Whether a key must be held to its own table's form. A key's schema is named for its
        table, so among those no table's can pass for another's."""


class KnownSchemas:
    """A set of `Frame.signature`s."""

    def __init__(self) -> None:
        self._ids: set[bytes] = set()
        self._schemas: dict[bytes, tuple[bytes, ...]] = {}
        self._shortest = 0
        """No JSON schema here is shorter, so the search for one's end can start there."""
        self.key_forms: dict[bytes, KeyForm] = {}
        """By signature. A record with another form of key must be read all the same."""
        self.key_edits = 0
        self.checks: dict[bytes, Precheck] = {}
        """By signature. `strangers` gives these records too, and `passes` is then to be asked."""
        self._shortest_checked = 0

    @cached_property
    def keys(self) -> KeyForms:
        return KeyForms(self.key_forms.values())

    def add(
        self, signature: bytes, key: KeyForm | None = None, check: Precheck | None = None
    ) -> None:
        if self.key_forms.get(signature) != key:
            self.key_edits += 1
            self.key_forms.pop(signature, None)
            self.key_forms |= {signature: key} if key else {}
            self._outdate("keys")
        if check:
            if signature not in self.checks:
                self._read_again(signature)
            self.checks[signature] = check
            if not is_reference(signature):
                length = len(signature)
                self._shortest_checked = min(self._shortest_checked or length, length)
        elif is_reference(signature):
            if signature not in self._ids:
                self._ids.add(signature)
                self._outdate("_avro")
        elif signature + PAYLOAD not in (alike := self._schemas.get(signature[-_TAIL:], ())):
            self._shortest = min(self._shortest or len(signature), len(signature))
            self._schemas[signature[-_TAIL:]] = (*alike, signature + PAYLOAD)
            self._outdate("_json")

    def discard(self, signature: bytes) -> None:
        self.key_forms.pop(signature, None)
        self.checks.pop(signature, None)
        self._read_again(signature)
        self._outdate("keys")

    def forget_ids(self) -> None:
        """A schema that is in the record stays, since it can mean nothing else."""
        self._ids.clear()
        self.checks = {each: of for each, of in self.checks.items() if not is_reference(each)}
        self._outdate("_avro")

    def passes(self, value: bytes, headers: Headers) -> bool:
        """Ask once for each record, in order. It cuts as `frame` does, at a third of the cost."""
        if headers and (signature := header_signature(headers)):
            body = value
        elif end := ID_BYTES.get(value[0]):
            end = WIDE_BYTES if value.startswith(WIDE_START) else end
            signature, body = value[:end], value[end:]
        else:
            end = value.find(PAYLOAD, self._shortest_checked)
            signature, body = value[:end], b"{" + value[end:]
        check = self.checks.get(signature)
        return check is not None and check(body, headers)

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
        if self._json.cover(rows):
            return ()
        return compress(indexes, map(not_, self._known_as_json(rows)))

    def _are_all_avro(self, rows: list[bytes]) -> bool:
        return any(ids.cover(rows) and not any_zero_pair(rows, at) for at, ids in self._avro)

    @cached_property
    def _avro(self) -> list[tuple[int, Prefixes]]:
        """The ids that stand in front of their data, by length."""
        ids = [each for each in self._ids if each[0] in ID_BYTES]
        return [(n, Prefixes([i for i in ids if len(i) == n])) for n in set(map(len, ids))]

    @cached_property
    def _json(self) -> Prefixes:
        """Each schema with enough of its payload to show that it is no truncate."""
        schemas = (s.removesuffix(PAYLOAD) for alike in self._schemas.values() for s in alike)
        starts = [
            s + rest for s in schemas for rest in (_JSON_ROW if b'"before"' in s else [PAYLOAD])
        ]
        return Prefixes(starts, self._shortest)

    def _read_again(self, signature: bytes) -> None:
        self._ids.discard(signature)
        alike = self._schemas.pop(signature[-_TAIL:], ())
        if others := tuple(s for s in alike if s != signature + PAYLOAD):
            self._schemas[signature[-_TAIL:]] = others
        self._outdate("_avro", "_json")

    def _outdate(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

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

    def sift(self, reading: Reading, check: Precheck | None = None) -> Observation | None:
        """With `check`, later rows of its signature are passed over only if they pass that."""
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
            self.known.add(signature, row.key_form, check)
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
